"""The data with the fitted curve and its bands."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.design.frame import total_offset
from lmpy.inference.dependence import coding_cautions
from lmpy.inference.intervals import confint
from lmpy.inference.predict import Interval, predict
from lmpy.inference.response_scale import response_scale
from lmpy.inference.summary import has_errors
from lmpy.plots import canvas, marks
from lmpy.plots.columns import Log, PlotColumn, Rows, check_log, on_log_axis
from lmpy.plots.curve_grid import CurveGrid
from lmpy.plots.scatter import MAX_COLOURS, LabelCount, Scatter, draw_scatter, extremes
from lmpy.printing.table import notes_of
from lmpy.protocol import HasSquares, Model, WholeMean, offers
from lmpy.support.argument_types import ColumnLike
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.cautions import Caution, cautions_among
from lmpy.support.checks import check_choice, check_level
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BOTH: tuple[Interval, ...] = ("confidence", "prediction")
_MAX_WIDE_BANDS = 3
_FEW_LABELS, _ALL_LABELLED = 15, 60


@one_call
def fitted_curve(
    model: Model,
    x: str | None = None,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    interval: Literal["auto", "both", "confidence", "prediction", "none"] | None = "auto",
    level: float = 0.95,
    scale: Literal["link", "response"] | None = None,
    weights: float | None = None,
    log: Log = "",
    id_n: LabelCount = None,
    labels_id: ColumnLike | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the data along one predictor, with the fitted curve and its bands.

    Parameters
    ----------
    model : fitted model
    x : str, optional
        A column of the data that the model uses, or an expression of one such as ``"log(hp)"``.
        By default the first numeric one, as its logarithm or root if that is what was fitted.
    by : str, optional
        A column with a curve for each of its values; by default the model's first factor of up
        to seven levels. A column that the model does not use only colours the points.
    at : dict, optional
        Values for the other predictors, which are otherwise at their mean or commonest level.
    interval : {"auto", "both", "confidence", "prediction", None}
        "auto" is all that the model has, but only confidence for a weighted fit without `weights`.
        It keeps to confidence beyond three groups, and to the curves alone beyond five.
    level : float
    scale : {None, "response"}
        "response" undoes a log, square-root or Box-Cox response, as in `predict`.
    weights : float, optional
        The weight of a new observation, for the prediction band.
    log : {"", "x", "y", "xy"}
        Logarithmic axes, in the data's own units: "y" undoes a transformed response first.
    id_n : int or "all", optional
        How many of the rows farthest from the fit to label.
    labels_id : str or array, optional
        A column to label them with, in place of the data's index. Without `id_n`, it labels
        every row if there are up to 60, and otherwise ten.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("Hwt ~ Bwt * Sex", data=datasets.load("cats"))
    >>> legend = plots.fitted_curve(m).axes[0].get_legend()
    >>> [text.get_text() for text in legend.get_texts()]
    ['F', 'M']
    >>> logged = lm("log(tv) ~ log(doctor)", data=datasets.load("tvdoctor"))
    >>> ax = plots.fitted_curve(logged, log="xy", id_n="all").axes[0]
    >>> ax.get_xlabel(), ax.get_ylabel(), len(ax.texts)
    ('doctor', 'tv', 38)
    """
    check_choice("interval", interval, ("auto", "both", *_BOTH, "none", None))
    check_choice("scale", scale, (None, "link", "response"))
    check_level(level)
    rows, log = Rows.of(model, "fitted_curve()"), check_log(log)
    undone = scale == "response" or (scale is None and "y" in log)
    grid = CurveGrid(rows)
    along = grid.usual_x(not undone and "x" not in log) if x is None else grid.along(x)
    if "x" in log:
        along = along._replace(shown=on_log_axis(along.shown, rows.notes))
    at = _held_at(grid, at)
    groups, tint = _grouping(grid, along.name, by, at)
    count = len(groups.levels) if groups else 1
    new = grid.build(along, groups, at)
    kinds = _intervals(model, interval, weights)
    if interval == "auto" and not along.shown.levels:
        kinds = _readable(kinds, count, rows.notes)
    y = PlotColumn(model.spec.terms.variables[0].text, rows.shown(rows.frame.y))
    curves, cautions = _predictions(model, new.source, kinds, level, weights, _offset(rows))
    if undone and (back := response_scale(model)):
        y = PlotColumn(back.name, back.inverse(y.values))
        curves = {kind: back.inverse(values) for kind, values in curves.items()}
    if "y" in log:
        y = on_log_axis(y, rows.notes)
    title = ", ".join(f"{name} = {value}" for name, value in new.held.items())
    scatter = Scatter(
        along.shown, y, f"at {title}" if title else None, *_labels(rows, id_n, labels_id), tint
    )
    scatter.dodged = bool(groups and scatter.x.levels)
    panel = _panel(ax, scatter)
    draw_scatter(panel, scatter, beside=scatter.dodged)  # matplotlib would put a key over the bars
    if "prediction" in kinds:  # the band leaves room for labels
        panel.set_ymargin(0.03)
    for g in range(count):
        own = {kind: values[new.groups == g] for kind, values in curves.items()}
        colour = marks.colour(g) if groups else canvas.ink(panel) if tint else marks.ACCENT
        if scatter.x.levels:
            _draw_levels(panel, new.x[new.groups == g] + marks.dodge(g, count), own, colour)
        else:
            _draw_curve(panel, new.x[new.groups == g], own, colour, marks.dashes(g))
    note = f"{100 * level:g}% {' and '.join(kinds)} interval{'s' * (len(kinds) > 1)}"
    return canvas.finish(panel, ax, [*[note] * bool(kinds), *rows.notes, *cautions])


def _panel(ax: Axes | None, scatter: Scatter) -> Axes:
    """Many labels, or a long legend, need a larger figure."""
    levels = 0 if scatter.color is None else len(scatter.color.levels)
    if len(scatter.marked) > _FEW_LABELS or levels > _FEW_LABELS:
        return canvas.panel(ax, size=(8.0, 5.6), names=scatter.x_names)
    return canvas.panel(ax, names=scatter.x_names)


def _labels(rows: Rows, id_n: LabelCount, labels_id: Any) -> tuple[pd.Index, Array]:
    """Every row's name, and the rows that get theirs."""
    names = rows.names(labels_id)
    if id_n is None and labels_id is not None:
        id_n = "all" if len(names) <= _ALL_LABELLED else 10
    return names, extremes(id_n, rows.residuals(None).values)


def _held_at(grid: CurveGrid, at: Any) -> dict[str, Any]:
    """`at` under the predictors' own names."""
    if not isinstance(at, Mapping | None):
        raise LmpyError(f"at must be a dict of values by column, not {type(at).__name__}.")
    return {grid.find(name): value for name, value in (at or {}).items()}


def _grouping(
    grid: CurveGrid, x: str, by: Any, at: Mapping[str, Any]
) -> tuple[PlotColumn | None, PlotColumn | None]:
    """What the curves are split by, and what the points are coloured by."""
    split = grid.predictor(by)
    for name, value in at.items():
        if name in (x, split) or pd.api.types.is_list_like(value):
            raise LmpyError(f"at must give one value for {name}, which is then neither x nor by.")
    if by is None:
        free = (n for n in grid.level_counts if n != x and n not in at and grid.is_single(n))
        found = (c for c in map(grid.column, free) if 0 < len(c.levels) <= len(marks.PALETTE))
        return (groups := next(found, None)), groups
    if split is None:
        return None, grid.rows.column("by", by)
    if split == x:
        raise LmpyError(f"{x} cannot be both x and by.")
    if len((groups := grid.levels(split)).levels) > MAX_COLOURS:
        raise LmpyError(f"{by} has too many values for a curve each; hold it at one with at=.")
    return groups, groups


def _intervals(model: Any, interval: str | None, weights: float | None) -> tuple[Interval, ...]:
    """The bands that were asked for."""
    uncertain = has_errors(model) and offers(model, WholeMean)
    offered = _BOTH[: 1 + offers(model, HasSquares)] if uncertain else ()
    if interval == "auto":
        return offered[:1] if "weights" in model.call.options and weights is None else offered
    wanted = tuple(kind for kind in _BOTH if interval in (kind, "both"))
    if lacking := [kind for kind in wanted if kind not in offered]:
        raise LmpyError(f"A model from {model.call.name}() has no {lacking[0]} interval.")
    return wanted


def _readable(kinds: tuple[Interval, ...], groups: int, notes: list[str]) -> tuple[Interval, ...]:
    """The kinds of band that would not merge into one wash of colour."""
    if kinds and groups > marks.MAX_BANDS:
        notes.append(f"No bands for {groups} groups; interval= draws them.")
        return ()
    return kinds if groups <= _MAX_WIDE_BANDS else kinds[:1]


def _predictions(
    model: Any,
    source: Source,
    kinds: tuple[Interval, ...],
    level: float,
    weights: float | None,
    offset: dict[str, Any],
) -> tuple[dict[str, Array], list[Caution]]:
    """The curve under "fit", two columns of limits under each kind of interval, and cautions."""
    cautions = []
    curves = {"fit": np.asarray(predict(model, source, **offset))}
    for kind in kinds:
        weighted = kind == "prediction" and weights is not None
        options: dict[str, Any] = offset | ({"weights": weights} if weighted else {})
        table = predict(model, source, interval=kind, level=level, **options)
        curves[kind] = np.asarray(table[["lwr", "upr"]])
        cautions += table.cautions
    return curves, cautions if kinds else _cautions_without_bands(model, source, offset)


def _cautions_without_bands(model: Any, source: Source, offset: dict[str, Any]) -> list[Caution]:
    """A curve has no errors if factors are absorbed, so it then takes those of the coefficients."""
    if has_errors(model) and offers(model, WholeMean):
        return cautions_among(notes_of(predict(model, source, se_fit=True, **offset)))
    return coefficient_cautions(model)


def coefficient_cautions(model: Any) -> list[Caution]:
    """The cautions of all the coefficients, but for those on a coding, which moves no curve."""
    if not has_errors(model):
        return cautions_among(model.notes)
    of_coding = coding_cautions(model)
    return [caution for caution in confint(model).cautions if caution not in of_coding]


def _offset(rows: Rows) -> dict[str, Any]:
    """An offset that was given as an array is held at its mean."""
    spec, frame = rows.model.spec, rows.frame
    if spec.offset is not True or frame.offset is None:
        return {}
    within = total_offset(spec.terms, frame.values, None)
    given = frame.offset if within is None else frame.offset - within[frame.positions]
    return {"offset": float(rows.shown(given).mean())}


def _draw_curve(ax: Axes, x: Array, curves: dict[str, Array], colour: str, dashes: str) -> None:
    for kind, alpha in (("prediction", 0.09), ("confidence", 0.25)):
        if kind in curves:
            limits = curves["fit"], *curves[kind].T
            marks.curve_band(ax, x, limits, color=colour, alpha=alpha).set_gid(kind)
    marks.line(ax, x, curves["fit"], color=colour, linestyle=dashes, gid="fit")


def _draw_levels(ax: Axes, x: Array, curves: dict[str, Array], colour: str) -> None:
    for kind, width in (("prediction", 1.0), ("confidence", 3.5)):
        if kind in curves:
            limits = curves["fit"], *curves[kind].T
            marks.intervals(ax, x, limits, upright=True, color=colour, linewidth=width, gid=kind)
    look = {"marker": "D", "markersize": 7, "markeredgecolor": canvas.ink(ax), "linestyle": ""}
    marks.line(ax, x, curves["fit"], color=colour, gid="fit", **look)
