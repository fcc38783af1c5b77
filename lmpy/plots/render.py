"""Draw panels from their data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.plots import canvas as draw
from lmpy.plots.canvas.style import SMALL_SIZE
from lmpy.plots.canvas.ticks import Which
from lmpy.plots.columns import PlotColumn
from lmpy.plots.panel_data import LEVEL_WIDTH, Scatter
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 64
MAX_COLOURS = 60
_MANY_NAMES = 20
_LABEL_ROOM = (0.08, 0.045)  # as shares of the axes' width and height
_KEY_PLACES = {
    f"{height} {side}": (x, y)
    for height, y in (("lower", 0), ("upper", 1))
    for side, x in (("center", 0.5), ("left", 0.25), ("right", 0.75))
}
_GOLDEN, _SILVER = 0.6180339887498949, 0.4142135623730951


def one_of(ax: Any, axes: Any) -> Any:
    """A plot of several panels takes its axes under either name."""
    if ax is not None and axes is not None:
        raise LmpyError("Pass ax= or axes=, not both.")
    return axes if ax is None else ax


def check_panels(count: int, argument: str) -> None:
    """Refuse a figure with nothing in it, or too much to read."""
    if not 0 < count <= MAX_PANELS:
        raise LmpyError(
            f"This would draw {count:,} panels; choose from 1 to {MAX_PANELS} with {argument}=."
        )


def render(scatters: Sequence[Scatter], axes: Any, notes: Iterable[Note] = ()) -> Figure:
    """Draw each panel on the user's axes, or in a new figure with the notes under it."""
    made = draw.panels(len(scatters), axes, names=[scatter.x_names for scatter in scatters])
    for ax, scatter in zip(made, scatters):
        draw_scatter(ax, scatter, key=ax is made[-1], beside=len(made) > 1)
    return finish(made[0], axes, notes)


def finish(ax: Axes, given: Any, notes: Iterable[Note]) -> Figure:
    """The figure with its notes. Axes that were `given` by the user get only the cautions."""
    draw.footnote(ax, notes, given)
    return draw.figure_of(ax)


def draw_scatter(ax: Axes, scatter: Scatter, key: bool = True, beside: bool = False) -> None:
    """Draw one panel, with the key to its colours if `key`, inside the axes or `beside` them."""
    x, y = places(scatter)
    if scatter.x.log:
        draw.log_scale(ax, "x", x)
    if scatter.y.log:
        draw.log_scale(ax, "y", y)
    if scatter.stems:
        draw.stems(ax, x, y)
    elif scatter.color is None:
        draw.points(ax, x, y)
    else:
        _coloured(ax, x, y, scatter.color, key, beside)
    decorate(ax, scatter)


def decorate(ax: Axes, scatter: Scatter) -> None:
    """Draw all of a panel but its points."""
    if scatter.band is not None:
        draw.band(ax, *scatter.band)
    for curve in scatter.references:
        look: dict[str, Any] = {"linestyle": "--", "linewidth": 1.1, "gid": "reference"}
        draw.line(ax, curve.x, curve.y, color=draw.ink(ax), alpha=0.7, **look)
    grouped = scatter.color is not None
    for curve in scatter.smooths:
        alone = draw.ink(ax) if grouped else draw.ACCENT
        colour = alone if curve.group is None else draw.colour(curve.group)
        draw.line(ax, curve.x, curve.y, color=colour, gid="smooth")
    for at in scatter.x_guides:
        draw.guide(ax, x=at)
    for at in scatter.y_guides:
        draw.guide(ax, y=at)
    if scatter.x_names > _MANY_NAMES:
        ax.set_xmargin(0.01)
    scale_axis(ax, "x", scatter.x)
    scale_axis(ax, "y", scatter.y)
    if scatter.ticks is not None:
        draw.name_ticks(ax, "x", scatter.ticks[1], scatter.ticks[0])
    draw.titles(ax, scatter.title, scatter.x.name, scatter.y.name)
    if len(marked := scatter.marked):
        ax.set_ymargin(0.12)
        x, y = places(scatter)
        draw.label_points(ax, x[marked], y[marked], scatter.names[marked])
    if scatter.contours:
        _contours(ax, scatter)


def places(scatter: Scatter) -> tuple[Array, Array]:
    """Where the rows go. Those of a level are spread out evenly, the same way every time."""
    x, color = _jittered(scatter.x, _GOLDEN), scatter.color
    if scatter.dodged and color is not None:
        count, middle = len(color.levels), scatter.x.values
        x = middle + dodge(color.values, count) + (x - middle) / count
    return x, _jittered(scatter.y, _SILVER)


def dodge(group: Any, count: int) -> Any:
    """How far to one side of its level each of `count` groups stands."""
    return 0.7 * ((group + 0.5) / count - 0.5)


def _jittered(column: PlotColumn, step: float) -> Array:
    if not column.levels:
        return column.values
    spread = (np.arange(len(column.values)) * step + 0.5) % 1 - 0.5
    return np.asarray(column.values + 1.2 * LEVEL_WIDTH * spread)


def scale_axis(ax: Axes, which: Which, column: PlotColumn) -> None:
    """Mark an axis with a column's levels or dates."""
    if column.levels:
        draw.name_ticks(ax, which, column.levels)
    elif column.zone is not None:
        draw.date_ticks(ax, which, column.zone)
    elif column.unmarked:
        draw.name_ticks(ax, which, ())


def _coloured(ax: Axes, x: Array, y: Array, color: PlotColumn, key: bool, beside: bool) -> None:
    if len(color.levels) > MAX_COLOURS:
        raise LmpyError(
            f"{color.name} has {len(color.levels):,} levels, too many to tell apart by colour; "
            f"the limit is {MAX_COLOURS}."
        )
    known = np.isfinite(color.values)
    if not known.all():
        draw.points(ax, x[~known], y[~known], color=draw.MUTED, marker="x", linewidths=0.7)
        x, y = x[known], y[known]
    if color.levels:
        handles = draw.grouped_points(ax, x, y, color.values[known], len(color.levels))
        if key:
            draw.legend(ax, handles, color.levels, color.name, beside=beside)
    elif known.any():
        coloured = draw.graded_points(ax, x, y, color.values[known])
        if key:
            scale_axis(draw.colour_bar(ax, coloured, color.name), "y", color)


def _contours(ax: Axes, scatter: Scatter) -> None:
    """Draw contours without widening the view, and label them where they leave it."""
    from matplotlib.lines import Line2D

    look: dict[str, Any] = {"color": draw.MUTED, "gid": "contour"}
    right, (bottom, top) = ax.get_xlim()[1], ax.get_ylim()
    labelled: list[Array] = []
    for curve in scatter.contours:
        line = ax.add_artist(Line2D(curve.x, curve.y, lw=0.8, ls="--", zorder=0.8, **look))
        height = float(np.interp(right, curve.x, curve.y))
        if bottom <= height <= top:
            at, offset, align = (right, height), (2, 0), {"ha": "left", "va": "center"}
        elif curve.y[0] < top < height:
            at = (float(np.interp(top, curve.y, curve.x)), top)
            offset, align = (-8, 0), {"ha": "right", "va": "top"}
        else:
            continue
        place = ax.transLimits.transform(at)
        if all((np.abs(place - other) > _LABEL_ROOM).any() for other in labelled):
            labelled.append(place)
            text: dict[str, Any] = look | align | {"fontsize": SMALL_SIZE, "annotation_clip": False}
            ax.annotate(curve.label, at, offset, textcoords="offset points", **text)
    if labelled:
        corner = _emptiest(ax, scatter)
        draw.legend(
            ax,
            [line],
            [scatter.contour_name],
            loc=corner,
            borderaxespad=0.1,
            frameon=False,
            labelcolor=draw.MUTED,
        )


def _emptiest(ax: Axes, scatter: Scatter) -> str:
    """Where a key of one line covers least. matplotlib's own search is made at every drawing."""
    across = np.linspace(*ax.get_xlim(), 200)
    parts = [places(scatter)]
    parts += [(across, np.interp(across, c.x, c.y, np.nan, np.nan)) for c in scatter.contours]
    covered = np.zeros(len(_KEY_PLACES))
    for (x, y), weight in zip(parts, [1.0] + [0.1] * len(parts)):
        x, y = ax.transLimits.transform(np.column_stack([x, y])).T
        edge = (np.abs(y - 0.5) > 0.42) & (np.abs(y - 0.5) < 0.5)
        x, y = x[edge], y[edge]
        covered += [
            weight * np.count_nonzero((np.abs(x - at_x) < 0.25) & (np.abs(y - at_y) < 0.5))
            for at_x, at_y in _KEY_PLACES.values()
        ]
    return list(_KEY_PLACES)[covered.argmin()]
