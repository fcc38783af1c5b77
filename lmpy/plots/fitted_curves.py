"""The data with the fitted curve and its bands."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.design.frame import total_offset
from lmpy.inference.predict import Interval, predict
from lmpy.inference.response_scale import response_scale
from lmpy.inference.summary import has_errors
from lmpy.plots import canvas as draw
from lmpy.plots.columns import Column
from lmpy.plots.curve_grid import Profile
from lmpy.plots.panel_data import Scatter
from lmpy.plots.render import MAX_COLOURS, dodge, draw_scatter, finish
from lmpy.plots.shown_rows import Rows
from lmpy.protocol import HasSquares, Model, offers
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_level
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BOTH: tuple[Interval, ...] = ("confidence", "prediction")


def fitted_curve(
    model: Model,
    x: str | None = None,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    interval: str | None = "auto",
    level: float = 0.95,
    scale: str | None = None,
    weights: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the data along one predictor, with the fitted curve and its bands.

    Parameters
    ----------
    model : fitted model
    x : str, optional
        A column of the data that the model uses; the first numeric one by default.
    by : str, optional
        A column with a curve for each of its values; by default the model's first factor of up
        to seven levels. A column that the model does not use only colours the points.
    at : dict, optional
        Values for the other predictors, which are otherwise at their mean or commonest level.
    interval : {"auto", "both", "confidence", "prediction", None}
        "auto" is all that the model has, but only confidence for a weighted fit without `weights`.
    level : float
    scale : {None, "response"}
        "response" undoes a log, square-root or Box-Cox response, as in `predict`.
    weights : float, optional
        The weight of a new observation, for the prediction band.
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
    """
    check_choice("interval", interval, ("auto", "both", *_BOTH, "none", None))
    check_choice("scale", scale, (None, "link", "response"))
    check_level(level)
    rows, at = Rows.of(model, "fitted_curve()"), {} if at is None else at
    profile = Profile(rows)
    x = _first_numeric(profile) if x is None else x
    profile.check("x", x)
    groups, tint = _grouping(profile, x, by, at)
    source, places, codes, held = profile.grid(x, groups, at)
    kinds = _intervals(model, interval, weights)
    y = Column(model.spec.terms.variables[0].text, rows.shown(rows.frame.y))
    curves = _predictions(model, source, kinds, level, weights, _offset(rows))
    if scale == "response" and (back := response_scale(model)):
        y = Column(back.name, back.inverse(y.values))
        curves = {kind: back.inverse(values) for kind, values in curves.items()}
    title = "at " + ", ".join(f"{name} = {value}" for name, value in held.items()) if held else None
    scatter, panel = Scatter(profile.column(x), y, title, color=tint), draw.panel(ax)
    scatter.dodged = bool(groups and scatter.x.levels)
    draw_scatter(panel, scatter)
    count = len(groups.levels) if groups else 1
    for g in range(count):
        own = {kind: values[codes == g] for kind, values in curves.items()}
        colour = draw.colour(g) if groups else draw.ink(panel) if tint else draw.ACCENT
        if scatter.x.levels:
            _draw_levels(panel, places[codes == g] + dodge(g, count), own, colour)
        else:
            _draw_curve(panel, places[codes == g], own, colour, draw.dashes(g))
    note = f"{100 * level:g}% {' and '.join(kinds)} interval{'s' * (len(kinds) > 1)}"
    return finish(panel, ax, [note] if kinds else [])


def _first_numeric(profile: Profile) -> str:
    names = [name for name in profile.predictors if profile.is_single(name)]
    if not names:
        raise LmpyError("The model has no predictor to draw a curve along.")
    return next((name for name in names if not profile.column(name).levels), names[0])


def _grouping(
    profile: Profile, x: str, by: str | None, at: Mapping[str, Any]
) -> tuple[Column | None, Column | None]:
    """What the curves are split by, and what the points are coloured by."""
    if not isinstance(at, Mapping):
        raise LmpyError(f"at must be a dict of values by column, not {type(at).__name__}.")
    for name, value in at.items():
        profile.check("at", name)
        if name in (x, by) or pd.api.types.is_list_like(value):
            raise LmpyError(f"at must give one value for {name}, which is then neither x nor by.")
    if by is None:
        free = (n for n in profile.level_counts if n != x and n not in at and profile.is_single(n))
        found = (c for c in map(profile.column, free) if 0 < len(c.levels) <= len(draw.PALETTE))
        return (groups := next(found, None)), groups
    if not (isinstance(by, str) and by in profile.values):
        return None, profile.rows.column("by", by)
    if by == x:
        raise LmpyError(f"{x} cannot be both x and by.")
    if len((groups := profile.levels(by)).levels) > MAX_COLOURS:
        raise LmpyError(f"{by} has too many values for a curve each; hold it at one with at=.")
    return groups, groups


def _intervals(model: Any, interval: str | None, weights: float | None) -> tuple[Interval, ...]:
    """The bands to draw."""
    offered = _BOTH[: has_errors(model) + offers(model, HasSquares)]
    if interval == "auto":
        return offered[:1] if "weights" in model.call.options and weights is None else offered
    wanted = tuple(kind for kind in _BOTH if interval in (kind, "both"))
    if lacking := [kind for kind in wanted if kind not in offered]:
        raise LmpyError(f"A model from {model.call.name}() has no {lacking[0]} interval.")
    return wanted


def _predictions(
    model: Any,
    source: Source,
    kinds: tuple[Interval, ...],
    level: float,
    weights: float | None,
    offset: dict[str, Any],
) -> dict[str, Array]:
    """The curve under "fit", and two columns of limits under each kind of interval."""
    curves = {"fit": np.asarray(predict(model, source, **offset))}
    for kind in kinds:
        weighted = kind == "prediction" and weights is not None
        options: dict[str, Any] = offset | ({"weights": weights} if weighted else {})
        table = predict(model, source, interval=kind, level=level, **options)
        curves[kind] = np.asarray(table[["lwr", "upr"]])
    return curves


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
            draw.band(ax, x, *curves[kind].T, color=colour, alpha=alpha).set_gid(kind)
    draw.line(ax, x, curves["fit"], color=colour, linestyle=dashes, gid="fit")


def _draw_levels(ax: Axes, x: Array, curves: dict[str, Array], colour: str) -> None:
    for kind, width in (("prediction", 1.0), ("confidence", 3.5)):
        if kind in curves:
            ax.vlines(x, *curves[kind].T, color=colour, linewidth=width, gid=kind)
    look = {"marker": "D", "markersize": 7, "markeredgecolor": draw.ink(ax), "linestyle": ""}
    draw.line(ax, x, curves["fit"], color=colour, gid="fit", **look)
