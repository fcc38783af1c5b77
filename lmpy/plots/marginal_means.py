"""Drawing means as lines with intervals, and contrasts as a column of intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.data.values import Time, cells, label_of
from lmpy.marginal.axes import Axis
from lmpy.marginal.report import FamilyTable
from lmpy.marginal.tables import EstimateTable
from lmpy.plots import canvas as draw
from lmpy.plots.render import finish
from lmpy.printing.numbers import format_number
from lmpy.printing.table import ResultTable
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A covariate with more values than this is drawn as a curve with a band.
_MAX_MARKED = 12
_MAX_NAMED = 60


def draw_means(
    report: FamilyTable,
    ax: Axes | None,
    members: Array | None = None,
    fixed: tuple[str, ...] = (),
    all_bands: bool = False,
    key: bool = True,
) -> Figure:
    """Means against the first axis, with a trace for each level of the others not `fixed`.

    Curves lose their bands when there are many, unless `all_bands`.
    """
    family, values = report.family, _limits(report)
    if not family.axes:
        return draw.figure_of(_draw_intervals(["overall"], values, _mean_name(report), ax))
    along, *others = (name for name in family.axes if name not in fixed)
    axis, traces = family.axes[along], replace(family, by=others).groups
    if members is not None:
        traces = [shown for rows in traces if len(shown := np.intersect1d(rows, members))]
    measured = axis.is_numeric and cells(axis.values).ndim == 1
    curve = measured and axis.size > _MAX_MARKED
    named = not measured or (axis.discrete and not curve)
    places = np.arange(axis.size) if named else _places(axis)
    ax = draw.panel(ax, names=axis.size * named)
    bounded = report.settings.intervals
    bounded &= all_bands or not curve or len(traces) <= draw.MAX_BANDS
    gap = min(0.08, 0.5 / len(traces)) if named else 0.0
    handles = []
    for i, rows in enumerate(traces):
        x = places[family.codes[along][rows]] + gap * (i - (len(traces) - 1) / 2)
        order = np.argsort(x)
        handles.append(_trace(ax, x[order], values[:, rows[order]], i, curve, bounded))
    if named:
        draw.name_ticks(ax, "x", axis.labels)
        ax.set_xlim(-0.5, axis.size - 0.5)
    elif _is_date(axis):
        draw.date_ticks(ax, "x", "UTC")
    if others and key:
        names = [level_names(report, others, rows[0]) for rows in traces]
        draw.legend(ax, handles, names, ", ".join(others), beside=True)
    draw.titles(ax, x=along, y=_mean_name(report))
    return draw.figure_of(ax)


def level_names(report: FamilyTable, names: list[str], row: int) -> str:
    """One mean's levels of some axes, with numbers kept short."""
    family, shown = report.family, []
    for name in names:
        axis, code = family.axes[name], family.codes[name][row]
        plain = isinstance(axis.values, np.ndarray)
        shown.append(format_number(cells(axis.values)[code], 4) if plain else axis.labels[code])
    return ", ".join(shown)


def _is_date(axis: Axis) -> bool:
    return isinstance(axis.values, Time) and not axis.values.duration


def _places(axis: Axis) -> Array:
    if isinstance(axis.values, Time) and _is_date(axis):
        return axis.values.in_unit("days")
    return cells(axis.values)


def _trace(ax: Axes, x: Array, values: Array, group: int, curve: bool, bounded: bool) -> Any:
    colour, (mean, lower, upper) = draw.colour(group), values
    if bounded and curve:
        draw.band(ax, x, lower, upper, color=colour)
    elif bounded:
        draw.intervals(ax, x, values, upright=True, color=colour, linewidth=1.2, alpha=0.7)
    marks = {} if curve else {"marker": draw.marker(group), "markersize": 5}
    return draw.line(ax, x, mean, color=colour, linestyle=draw.dashes(group), **marks)


def _limits(report: FamilyTable) -> Array:
    estimate = next(iter(report.columns.values()))
    return np.array(
        [estimate, *(report.columns.get(k, estimate) for k in ("lower.CL", "upper.CL"))]
    )


def _mean_name(report: FamilyTable) -> str:
    family = report.family
    response = family.model.spec.terms.variables[0].text
    if family.kind == "trends":
        return f"Slope of {response} in {family.heading.removesuffix('.trend')}"
    return f"Estimated {response if report.scale is None else report.scale.response}"


def _height(rows: int) -> float:
    return 1.6 + 0.22 * min(rows, _MAX_NAMED)


def _draw_intervals(labels: list[str], values: Array, name: str, ax: Axes | None) -> Axes:
    """Rows of estimates, lower and upper limits, drawn from the top down."""
    ax = draw.panel(ax, size=(5.6, _height(len(labels))))
    places = np.arange(len(labels))
    draw.intervals(ax, places, values, color=draw.MAIN, linewidth=1.2)
    draw.points(ax, values[0], places, alpha=1)
    draw.name_ticks(ax, "y", labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    draw.titles(ax, x=name)
    return ax


def draw_tables(tables: Sequence[ResultTable], axes: Any = None) -> Figure:
    """Each table's rows as a column of intervals, in a panel of its own."""
    plans = [table._layout.intervals for table in tables]
    if any(not plan or not set(plan.columns) <= set(t.columns) for plan, t in zip(plans, tables)):
        raise LmpyError("plot() needs estimates with limits. This table's own .plot() is pandas'.")
    size = 5.6, _height(max(map(len, tables)))
    panels = draw.panels(len(tables), axes, columns=1, size=size)
    for table, plan, ax in zip(tables, filter(None, plans), panels):
        keys = [table[name].tolist() for name in plan.labels if name in table] or [table.index]
        labels = [", ".join(label_of(key).strip() for key in row) for row in zip(*keys)]
        _draw_intervals(labels, table[list(plan.columns)].to_numpy(float).T, plan.axis, ax)
        draw.guide(ax, x=plan.guide)
        draw.titles(ax, plan.title)
    return finish(panels[-1], axes, [c for table in tables for c in table.cautions])


def draw_estimates(table: EstimateTable, ax: Axes | None = None) -> Figure:
    """A table of means, or of contrasts, with intervals whether or not it shows them."""
    is_whole = table._is_whole()
    if is_whole and "lower.CL" not in table:
        table = table.confint()
    if table._report.family.contrasts or not is_whole:
        return draw_tables([table], ax)
    figure = draw_means(table._report, ax)
    return finish(figure.axes[0] if ax is None else ax, ax, table.cautions)
