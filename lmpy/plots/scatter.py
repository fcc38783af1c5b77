"""A scatterplot as plain data, the calculations that most of them share, and its drawing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from lmpy.plots import canvas, marks
from lmpy.plots.columns import PlotColumn
from lmpy.smoothers.lowess import lowess_curve
from lmpy.smoothers.spline import SmoothSpline, smooth_spline
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note
from lmpy.support.checks import check_choice, check_count
from lmpy.support.errors import LmpyError

MAX_VERTICES = 2000
LEVEL_WIDTH = 0.3
_MAX_LABELS = 500
_SPLINE_VERTICES = 400

LabelCount: TypeAlias = int | Literal["all"] | None
Smooth: TypeAlias = bool | Literal["lowess", "spline"]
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


@dataclass
class DrawnLine:
    """A line through points; NaN breaks it. `group` is a level of the panel's colour."""

    x: Array
    y: Array
    group: int | None = None
    label: str = ""


@dataclass
class Scatter:
    """One panel. The rows at `marked` are labelled from `names`.

    `smooths` follow the points and `references` are what they are compared with. `contours` are
    labelled at the edge, and never widen the view. `dodged` sets the colours side by side
    within each level of x.
    """

    x: PlotColumn
    y: PlotColumn
    title: str | None = None
    names: Any = ()
    marked: Array = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    color: PlotColumn | None = None
    smooths: list[DrawnLine] = field(default_factory=list)
    references: list[DrawnLine] = field(default_factory=list)
    contours: list[DrawnLine] = field(default_factory=list)
    contour_name: str = ""
    band: tuple[Array, Array, Array] | None = None
    x_guides: tuple[float, ...] = ()
    y_guides: tuple[float, ...] = ()
    ticks: tuple[Any, list[str]] | None = None
    stems: bool = False
    dodged: bool = False

    @property
    def x_names(self) -> int:
        """The number of names along the x axis."""
        return len(self.x.levels if self.ticks is None else self.ticks[1])


def extremes(id_n: LabelCount, *measures: Array) -> Array:
    """The rows with the `id_n` largest magnitudes of each measure; ties go to the earlier row."""
    if id_n == "all" and len(measures[0]) > _MAX_LABELS:
        raise LmpyError(f"{len(measures[0]):,} labels could not be read. Give id_n a number.")
    id_n = len(measures[0]) if id_n == "all" else 0 if id_n is None else id_n
    check_count("id_n", id_n, 0)
    chosen: list[int] = []
    for values in measures if id_n else ():
        sizes = np.abs(values)
        sizes[np.isnan(sizes)] = -1.0
        least = np.partition(sizes, -id_n)[-id_n] if id_n < len(sizes) else 0.0
        rows = np.flatnonzero(sizes >= max(least, 0.0))
        chosen += rows[np.argsort(-sizes[rows], kind="stable")][:id_n].tolist()
    return np.array(list(dict.fromkeys(chosen)), dtype=np.intp)


def smooths(
    x: PlotColumn,
    y: PlotColumn,
    color: PlotColumn | None = None,
    iterations: int = 3,
    kind: Smooth = True,
) -> list[DrawnLine]:
    """A smoother through the points as drawn, or each level's mean; one for each of a few colours.

    `kind` is the user's ``smooth=``, for which True is lowess.
    """
    check_choice("smooth", kind, (True, False, None, "lowess", "spline"))
    if y.levels or not kind:
        return []
    usable = np.isfinite(x.values) & np.isfinite(y.values)
    groups: dict[int | None, Array] = {None: usable}
    if color is not None and 0 < len(color.levels) <= len(marks.PALETTE):
        groups = {g: usable & (color.values == g) for g in range(len(color.levels))}
    curves, every = [], (x.scaled, y.scaled)
    for group, rows in groups.items():
        across, up = every if rows.all() else (every[0][rows], every[1][rows])
        if not len(across) or (not x.levels and is_constant(across)):
            continue
        if x.levels:
            across, up = level_means(across, up)
        else:
            across, up = (
                _spline(across, up) if kind == "spline" else _lowess(across, up, iterations)
            )
        curves.append(DrawnLine(x.unscaled(across), y.unscaled(up), group))
    return curves


def _lowess(x: Array, y: Array, iterations: int) -> tuple[Array, Array]:
    return thinned(*lowess_curve(x, y, iterations=iterations))


def _spline(x: Array, y: Array) -> tuple[Array, Array]:
    """With too few values of x for a spline, the curve joins their means."""
    if len(pd.unique(x)) >= 4:
        return spline_curve(smooth_spline(x, y))
    distinct, codes = np.unique(x, return_inverse=True)
    return distinct, np.bincount(codes, y) / np.bincount(codes)


def spline_curve(spline: SmoothSpline) -> tuple[Array, Array]:
    """A spline over the range of its points."""
    x = np.linspace(spline._distinct[0], spline._distinct[-1], _SPLINE_VERTICES)
    return x, spline.predict(x)


def is_constant(values: Array) -> bool:
    """Whether the values differ only by rounding."""
    low, high = values.min(), values.max()
    return bool(high - low <= 1e-12 * max(abs(low), abs(high)))


def level_means(codes: Array, y: Array) -> tuple[Array, Array]:
    """A short level line at the mean of each level."""
    codes = codes.astype(np.intp)
    counts = np.bincount(codes)
    present = np.flatnonzero(counts)
    means = np.bincount(codes, y)[present] / counts[present]
    return np.add.outer(present, [-LEVEL_WIDTH, LEVEL_WIDTH, np.nan]).ravel(), means.repeat(3)


def thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """A curve with increasing x, on no more vertices than can be told apart."""
    if len(x) <= MAX_VERTICES:
        return x, y
    after = x.searchsorted(np.linspace(x[0], x[-1], MAX_VERTICES // 2))
    kept = np.union1d(after, np.maximum(after - 1, 0))
    return x[kept], y[kept]


def straight(x: Array, intercept: float, slope: float) -> DrawnLine:
    """A line over the range of x."""
    ends = np.array([np.nanmin(x), np.nanmax(x)])
    return DrawnLine(ends, intercept + slope * ends)


def check_panels(count: int, argument: str) -> None:
    """Refuse a figure with nothing in it, or too much to read."""
    if not 0 < count <= MAX_PANELS:
        raise LmpyError(
            f"This would draw {count:,} panels; choose from 1 to {MAX_PANELS} with {argument}=."
        )


def render(scatters: Sequence[Scatter], axes: Any, notes: Iterable[Note] = ()) -> Figure:
    """Draw each panel on the user's axes, or in a new figure with the notes under it."""
    made = canvas.panels(len(scatters), axes, names=[scatter.x_names for scatter in scatters])
    for ax, scatter in zip(made, scatters):
        draw_scatter(ax, scatter, key=ax is made[-1], beside=len(made) > 1)
    return canvas.finish(made[0], axes, notes)


def draw_scatter(ax: Axes, scatter: Scatter, key: bool = True, beside: bool = False) -> None:
    """Draw one panel, with the key to its colours if `key`, inside the axes or `beside` them."""
    x, y = places(scatter)
    if scatter.x.log:
        canvas.log_scale(ax, "x", x)
    if scatter.y.log:
        canvas.log_scale(ax, "y", y)
    if scatter.stems:
        marks.stems(ax, x, y)
    elif scatter.color is None:
        marks.points(ax, x, y)
    else:
        _coloured(ax, x, y, scatter.color, key, beside)
    decorate(ax, scatter)


def decorate(ax: Axes, scatter: Scatter) -> None:
    """Draw all of a panel but its points."""
    if scatter.band is not None:
        marks.band(ax, *scatter.band)
    for curve in scatter.references:
        look: dict[str, Any] = {"linestyle": "--", "linewidth": 1.1, "gid": "reference"}
        marks.line(ax, curve.x, curve.y, color=canvas.ink(ax), alpha=0.7, **look)
    alone = marks.ACCENT if scatter.color is None else canvas.ink(ax)
    for curve in scatter.smooths:
        colour = alone if curve.group is None else marks.colour(curve.group)
        marks.line(ax, curve.x, curve.y, color=colour, gid="smooth")
    for at in scatter.x_guides:
        marks.guide(ax, x=at)
    for at in scatter.y_guides:
        marks.guide(ax, y=at)
    if scatter.x_names > _MANY_NAMES:
        ax.set_xmargin(0.01)
    scale_axis(ax, "x", scatter.x)
    scale_axis(ax, "y", scatter.y)
    if scatter.ticks is not None:
        canvas.name_ticks(ax, "x", scatter.ticks[1], scatter.ticks[0])
    canvas.titles(ax, scatter.title, scatter.x.name, scatter.y.name)
    if len(marked := scatter.marked):
        ax.set_ymargin(0.12)
        x, y = places(scatter)
        canvas.label_points(ax, x[marked], y[marked], scatter.names[marked])
    if scatter.contours:
        _contours(ax, scatter)


def places(scatter: Scatter) -> tuple[Array, Array]:
    """Where the rows go. Those of a level are spread out evenly, the same way every time."""
    x, color = _jittered(scatter.x, _GOLDEN), scatter.color
    if scatter.dodged and color is not None:
        count, middle = len(color.levels), scatter.x.values
        x = middle + marks.dodge(color.values, count) + (x - middle) / count
    return x, _jittered(scatter.y, _SILVER)


def _jittered(column: PlotColumn, step: float) -> Array:
    if not column.levels:
        return column.values
    spread = (np.arange(len(column.values)) * step + 0.5) % 1 - 0.5
    return np.asarray(column.values + 1.2 * LEVEL_WIDTH * spread)


def scale_axis(ax: Axes, which: canvas.Which, column: PlotColumn) -> None:
    """Mark an axis with a column's levels or dates."""
    if column.levels:
        canvas.name_ticks(ax, which, column.levels)
    elif column.zone is not None:
        canvas.date_ticks(ax, which, column.zone)
    elif column.unmarked:
        canvas.name_ticks(ax, which, ())


def _coloured(ax: Axes, x: Array, y: Array, color: PlotColumn, key: bool, beside: bool) -> None:
    if len(color.levels) > MAX_COLOURS:
        raise LmpyError(
            f"{color.name} has {len(color.levels):,} levels, too many to tell apart by colour; "
            f"the limit is {MAX_COLOURS}."
        )
    known = np.isfinite(color.values)
    if not known.all():
        marks.points(ax, x[~known], y[~known], color=marks.MUTED, marker="x", linewidths=0.7)
        x, y = x[known], y[known]
    if color.levels:
        handles = marks.grouped_points(ax, x, y, color.values[known], len(color.levels))
        if key:
            canvas.legend(ax, handles, color.levels, color.name, beside=beside)
    elif known.any():
        coloured = marks.graded_points(ax, x, y, color.values[known])
        if key:
            scale_axis(canvas.colour_bar(ax, coloured, color.name), "y", color)


def _contours(ax: Axes, scatter: Scatter) -> None:
    """Draw contours without widening the view, and label them where they leave it."""
    from matplotlib.lines import Line2D

    look: dict[str, Any] = {"color": marks.MUTED, "gid": "contour"}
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
            text: dict[str, Any] = (
                look | align | {"fontsize": canvas.SMALL_SIZE, "annotation_clip": False}
            )
            ax.annotate(curve.label, at, offset, textcoords="offset points", **text)
    if labelled:
        corner = _emptiest(ax, scatter)
        canvas.legend(
            ax,
            [line],
            [scatter.contour_name],
            loc=corner,
            borderaxespad=0.1,
            frameon=False,
            labelcolor=marks.MUTED,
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
