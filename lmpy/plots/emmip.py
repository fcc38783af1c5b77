"""Means as lines with intervals, in emmip() and their own plot; contrasts as a column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.data.values import cells, label_of, with_cells
from lmpy.marginal.family import marginal_means
from lmpy.marginal.grid import ReferenceGrid
from lmpy.marginal.means import Specs
from lmpy.marginal.report import FamilyTable, Settings
from lmpy.marginal.tables import EstimateTable
from lmpy.plots import canvas, marks
from lmpy.plots.columns import PlotColumn, as_column
from lmpy.plots.scatter import scale_axis
from lmpy.printing.numbers import format_number
from lmpy.printing.table import ResultTable
from lmpy.protocol import HasCovariance, Linear, WholeMean, needs
from lmpy.support.argument_types import ClusterLike, SeveralAxes
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution, cautions_among
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CURVE_POINTS = 100
MAX_PANELS = 36
# A covariate with more values than this is drawn as a curve with a band.
_MAX_MARKED = 12
_MAX_NAMED, _LONGEST_NAME = 60, 60


@needs(HasCovariance, Linear, WholeMean)
def emmip(
    model: HasCovariance,
    /,
    formula: Any,
    *,
    at: Any = None,
    weights: str = "equal",
    type: str = "link",
    cis: bool | None = None,
    level: float = 0.95,
    offset: float | None = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
    ax: Axes | None = None,
    axes: SeveralAxes | None = None,
) -> Figure:
    """Plot marginal means: the effect of one predictor, or the interaction of several.

    Parameters
    ----------
    model : fitted model
    formula : str
        "x" for an effect; "trace ~ x" for a line at each level of `trace`; "trace ~ x | by"
        for a panel at each level of `by` as well. Unless `at` says otherwise, a covariate runs
        over its range as `x`, and takes its quartiles elsewhere in the formula.
    cis : bool, optional
        Draw confidence intervals. By default they are drawn, except around more than five curves.
    at, weights, type, level, offset, vcov, cluster
        As in `emmeans`.
    ax, axes : matplotlib Axes, optional
        Where to draw: one, or one for each panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, emmip, lm
    >>> m = lm("breaks ~ wool * tension", data=datasets.load("warpbreaks"))
    >>> emmip(m, "wool ~ tension").axes[0].get_xlabel()
    'tension'
    """
    vcov = resolve_vcov(model, vcov, cluster)
    given = canvas.one_of(ax, axes)
    asked = Specs.read(formula, None, model.spec.learned.columns)
    if not asked.names:
        raise LmpyError('The plot needs a predictor for its x axis, as in "trace ~ x".')
    asked = replace(asked, names=asked.names + asked.left)
    grid = ReferenceGrid.build(model, asked.names + asked.by, at)
    names, by = asked.on(grid)
    if len(names) == len(by):
        raise LmpyError(f"{by[0]} cannot be both the x axis and the panels.")
    held = {grid.find(name) for name in at or ()}
    for name in names:
        if name not in held:
            grid = _spread_out(grid, name, along=name == names[0])
    family = marginal_means(grid, names, by, weights, offset, vcov)
    if len(family.groups) > MAX_PANELS:
        raise LmpyError(f"That is {len(family.groups):,} panels; the limit is {MAX_PANELS}.")
    report = FamilyTable(family, Settings(cis is None or bool(cis), False, level, type=type))
    along, count = grid.axes[names[0]], len(family.groups)
    named = [0 if along.is_numeric else along.size] * count
    panels = canvas.panels(count, given, share=True, names=named)
    for panel, members in zip(panels, family.groups):
        _draw_means(report, panel, members, tuple(by), bool(cis), key=panel is panels[-1])
        if by:
            levels = [f"{name} = {_level_names(report, [name], members[0])}" for name in by]
            canvas.titles(panel, ", ".join(levels))
    return canvas.finish(panels[0], given, [*cautions_among(report.notes()), *_gaps(report)])


def _spread_out(grid: ReferenceGrid, name: str, along: bool) -> ReferenceGrid:
    """A covariate over its range if it is the x axis, and otherwise at its quartiles."""
    axis = grid.axes[name]
    if axis.discrete or axis.size > 1 or cells(axis.values).ndim == 2:
        return grid
    rows = grid.model.frame.positions
    x = cells(axis.observed)[rows].astype(float)
    if along:
        values = np.linspace(np.nanmin(x), np.nanmax(x), _CURVE_POINTS)
    else:
        values = np.unique(np.nanquantile(x, [0.25, 0.5, 0.75]))
    return grid.replacing(replace(axis, values=with_cells(axis.values, values)))


def _draw_means(
    report: FamilyTable,
    ax: Axes | None,
    members: Array | None = None,
    fixed: tuple[str, ...] = (),
    all_bands: bool = False,
    key: bool = True,
) -> Axes:
    """Means against the first axis, with a trace for each level of the others not `fixed`.

    Curves lose their bands when there are many, unless `all_bands`.
    """
    family, values = report.family, _limits(report)
    if not family.axes:
        return _draw_intervals(["overall"], values, _mean_name(report), ax)
    along, *others = (name for name in family.axes if name not in fixed)
    axis, traces = family.axes[along], replace(family, by=others).groups
    if members is not None:
        traces = [shown for rows in traces if len(shown := np.intersect1d(rows, members))]
    measured = axis.is_numeric and cells(axis.values).ndim == 1
    curve = measured and axis.size > _MAX_MARKED
    named = not measured or (axis.discrete and not curve)
    column = PlotColumn(along, np.arange(axis.size)) if named else as_column(along, axis.values)
    ax = canvas.panel(ax, names=axis.size * named)
    bounded = report.settings.intervals
    bounded &= all_bands or not curve or len(traces) <= marks.MAX_BANDS
    gap = min(0.08, 0.5 / len(traces)) if named else 0.0
    handles = []
    for i, rows in enumerate(traces):
        x = column.values[family.codes[along][rows]] + gap * (i - (len(traces) - 1) / 2)
        order = np.argsort(x)
        handles.append(_trace(ax, x[order], values[:, rows[order]], i, curve, bounded))
    if named:
        canvas.name_ticks(ax, "x", axis.labels)
        ax.set_xlim(-0.5, axis.size - 0.5)
    scale_axis(ax, "x", column)
    if others and key:
        names = [_level_names(report, others, rows[0]) for rows in traces]
        canvas.legend(ax, handles, names, ", ".join(others), beside=True)
    canvas.titles(ax, x=along, y=_mean_name(report))
    return ax


def _level_names(report: FamilyTable, names: list[str], row: int) -> str:
    """One mean's levels of some axes, with numbers kept short."""
    family, shown = report.family, []
    for name in names:
        axis, code = family.axes[name], family.codes[name][row]
        plain = isinstance(axis.values, np.ndarray)
        shown.append(format_number(cells(axis.values)[code], 4) if plain else axis.labels[code])
    return ", ".join(shown)


def _trace(ax: Axes, x: Array, values: Array, group: int, curve: bool, bounded: bool) -> Any:
    colour = marks.colour(group)
    if bounded and curve:
        marks.curve_band(ax, x, values, color=colour)
    elif bounded:
        marks.intervals(ax, x, values, upright=True, color=colour, linewidth=1.2, alpha=0.7)
    dots = {} if curve else {"marker": marks.marker(group), "markersize": 5}
    return marks.line(ax, x, values[0], color=colour, linestyle=marks.dashes(group), **dots)


def _limits(report: FamilyTable) -> Array:
    estimate = next(iter(report.columns.values()))
    return np.array(
        [estimate, *(report.columns.get(k, estimate) for k in ("lower.CL", "upper.CL"))]
    )


def _gaps(report: FamilyTable) -> list[Caution]:
    """Why some of the means are not drawn, lest their lines be taken to lie under the others."""
    text = "Means that the data cannot estimate, as over an empty cell, are not drawn."
    return [Caution("not estimable", text)] if np.isnan(_limits(report)[0]).any() else []


def _mean_name(report: FamilyTable) -> str:
    family = report.family
    response = family.model.spec.terms.variables[0].text
    if family.kind == "trends":
        return f"Slope of {response} in {family.heading.removesuffix('.trend')}"
    return f"Estimated {response if report.scale is None else report.scale.response}"


def _width(names: list[str]) -> float:
    """Inches enough for a title, which stands over the axes alone, beside the names."""
    return max(5.6, 4.0 + 0.07 * min(max(map(len, names), default=0), _LONGEST_NAME))


def _height(rows: int) -> float:
    return 1.6 + 0.22 * min(rows, _MAX_NAMED)


def _draw_intervals(labels: list[str], values: Array, name: str, ax: Axes | None) -> Axes:
    """Rows of estimates, lower and upper limits, drawn from the top down."""
    ax = canvas.panel(ax, size=(5.6, _height(len(labels))))
    places = np.arange(len(labels))
    marks.intervals(ax, places, values, color=marks.MAIN, linewidth=1.2)
    marks.points(ax, values[0], places, alpha=1)
    canvas.name_ticks(ax, "y", labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    canvas.titles(ax, x=name)
    return ax


def draw_tables(tables: Sequence[ResultTable], axes: Any = None) -> Figure:
    """Each table's rows as a column of intervals, in a panel of its own."""
    plans = [table._layout.intervals for table in tables]
    if any(not plan or not set(plan.columns) <= set(t.columns) for plan, t in zip(plans, tables)):
        raise LmpyError("plot() needs estimates with limits. This table's own .plot() is pandas'.")
    names = [_row_names(table, plan.labels) for table, plan in zip(tables, filter(None, plans))]
    size = _width([name for own in names for name in own]), _height(max(map(len, tables)))
    panels = canvas.panels(len(tables), axes, columns=1, size=size)
    for table, plan, labels, ax in zip(tables, filter(None, plans), names, panels):
        values = table[list(plan.columns)].astype(float).to_numpy()
        _draw_intervals(labels, values.T, plan.axis, ax)
        marks.guide(ax, x=plan.guide)
        canvas.titles(ax, plan.title)
    return canvas.finish(panels[-1], axes, [c for table in tables for c in table.cautions])


def _row_names(table: ResultTable, columns: Sequence[str]) -> list[str]:
    keys = [table[name].tolist() for name in columns if name in table] or [table.index]
    return [", ".join(label_of(key).strip() for key in row) for row in zip(*keys)]


def draw_estimates(table: EstimateTable, ax: Axes | None = None) -> Figure:
    """A table of means, or of contrasts, with intervals whether or not it shows them."""
    is_whole = table._is_whole()
    if is_whole and "lower.CL" not in table:
        table = table.confint()
    if table._report.family.contrasts or not is_whole:
        return draw_tables([table], ax)
    return canvas.finish(
        _draw_means(table._report, ax), ax, [*table.cautions, *_gaps(table._report)]
    )
