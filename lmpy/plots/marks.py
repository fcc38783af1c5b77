"""Points, lines, bands and stems, whose cost of drawing does not grow with the data.

The colours are Okabe and Ito's, which colour-blind readers can tell apart. Background and text
follow the user's matplotlib theme; the marks are mid-tones that show on both white and black.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import Collection, PathCollection
    from matplotlib.lines import Line2D

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F")
MAIN, ACCENT = PALETTE[:2]
MUTED = "#8C8C8C"
# Neither scale comes near white or black, where a point would be lost.
_GRADED = ("#46327E", "#2A788E", "#35B779", "#D8C81E")
_DIVERGING = (MAIN, "#D0D0D0", ACCENT)

_MARKERS = "os^DvPX<>"
_DASHES = ("-", "--", ":", "-.")
MAX_POINTS = 10_000
MAX_BANDS = 5  # more than this in one panel hide each other
ESTIMATE_LOOK: dict[str, Any] = {"s": 28, "alpha": 1, "zorder": 3}
_ARROWS = 8
_RUNS = 1_000
_COLUMNS, _ROWS = 150, 110
_SPARSE = 2


def colour(group: int) -> str:
    """The colour of a group, counting from 0."""
    return PALETTE[group % len(PALETTE)]


def marker(group: int) -> str:
    """The marker of a group. With its colour it tells 63 groups apart."""
    return _MARKERS[group % len(_MARKERS)]


def dashes(group: int) -> str:
    """The line style of a group, which changes each time the colours run out."""
    return _DASHES[group // len(PALETTE) % len(_DASHES)]


def points(ax: Axes, x: Any, y: Any, *, color: str = MAIN, **options: Any) -> PathCollection:
    """A scatter of the finite points; options go to matplotlib's `scatter`.

    Beyond `MAX_POINTS`, crowded places are shaded by their density, in `ax.images`, and only the
    points that stand apart or at an edge are drawn one by one.
    """
    from matplotlib.colors import to_rgb

    x, y = _finite(x, y)
    look = _look(len(x))
    if len(x) > MAX_POINTS:
        crowd = _Crowd.of(ax, x, y)
        crowd.shade(ax, np.outer(1 - 0.45 * crowd.depth**2, to_rgb(color)), crowd.opacity)
        x, y = x[crowd.apart], y[crowd.apart]
    return ax.scatter(x, y, color=color, **(look | options))


def grouped_points(ax: Axes, x: Any, y: Any, groups: Any, count: int) -> list[PathCollection]:
    """`points` in a colour and marker for each of `count` groups. Crowds blend their colours."""
    from matplotlib.colors import to_rgba_array

    x, y, groups = _finite(x, y, groups)
    look = _look(len(x))
    if len(x) > MAX_POINTS:
        crowd, codes = _Crowd.of(ax, x, y), groups.astype(np.intp)
        channels = to_rgba_array([colour(g) for g in range(count)]).T[:3]
        crowd.shade(ax, np.column_stack([crowd.means(c[codes]) for c in channels]), crowd.opacity)
        x, y, groups = x[crowd.apart], y[crowd.apart], groups[crowd.apart]
    return [
        ax.scatter(x[groups == g], y[groups == g], color=colour(g), marker=marker(g), **look)
        for g in range(count)
    ]


def graded_points(
    ax: Axes, x: Any, y: Any, values: Any, *, reach: float | None = None
) -> PathCollection:
    """`points` coloured by a number; a crowd takes the colour of its mean.

    With `reach`, the colours part ways at zero and are at their strongest that far from it.
    """
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    # The scale comes from all the values, so that panels which lack different rows share it.
    scale = Normalize() if reach is None else Normalize(-reach, reach)
    scale.autoscale_None(_finite(values)[0])
    palette = LinearSegmentedColormap.from_list("lmpy", _GRADED if reach is None else _DIVERGING)
    x, y, values = _finite(x, y, values)
    look = _look(len(x))
    look.update(alpha=0.9, s=1.4 * look["s"])
    if len(x) > MAX_POINTS:
        crowd = _Crowd.of(ax, x, y)
        crowd.shade(ax, palette(scale(crowd.means(values)))[:, :3], 1.0)
        x, y, values = x[crowd.apart], y[crowd.apart], values[crowd.apart]
    return ax.scatter(x, y, c=values, cmap=palette, norm=scale, **look)


def _finite(*columns: Any) -> list[Array]:
    arrays = [np.asarray(column, float) for column in columns]
    finite = np.logical_and.reduce([np.isfinite(array) for array in arrays])
    return arrays if finite.all() else [array[finite] for array in arrays]


def _look(count: int) -> dict[str, Any]:
    """Markers get smaller and fainter as they get more numerous."""
    crowding = np.log10(max(count, 1))
    return {
        "s": float(np.interp(crowding, [1.5, 3, 4], [22, 10, 6])),
        "alpha": float(np.interp(crowding, [1.5, 3, 4], [0.75, 0.55, 0.5])),
        "linewidths": 0,
    }


def line(ax: Axes, x: Any, y: Any, *, color: str = ACCENT, **options: Any) -> Line2D:
    """A curve; options go to matplotlib's `plot`."""
    options = {"linewidth": 1.5} | options
    return ax.plot(np.asarray(x, float), np.asarray(y, float), color=color, **options)[0]


def band(
    ax: Axes, x: Any, lower: Any, upper: Any, *, color: str = MAIN, alpha: float = 0.18
) -> Collection:
    """A shaded interval, behind the points."""
    x, lower, upper = (np.asarray(values, float) for values in (x, lower, upper))
    return ax.fill_between(x, lower, upper, color=color, alpha=alpha, linewidth=0, zorder=0.5)


def curve_band(ax: Axes, x: Array, limits: Any, *, color: str, alpha: float = 0.18) -> Collection:
    """The `band` around a curve, given rows of estimates and of both limits.

    Where it is unbounded it cannot be shaded, so a few `intervals` with arrows stand for it.
    """
    limits = np.asarray(limits, dtype=float)
    if len(unbounded := np.flatnonzero(np.isinf(limits[1:]).any(axis=0))):
        some = unbounded[:: -(-len(x) // _ARROWS)]
        intervals(ax, x[some], limits[:, some], upright=True, color=color, linewidth=0.8, alpha=0.6)
    return band(ax, x, *limits[1:], color=color, alpha=alpha)


def intervals(ax: Axes, places: Any, limits: Any, *, upright: bool = False, **look: Any) -> None:
    """A bar from each lower limit to its upper one, given rows of estimates and of both limits.

    An unbounded side runs to the edge of the axes, where it ends in an arrow.
    """
    places, (estimates, *ends) = np.asarray(places), np.asarray(limits, dtype=float)
    finite = np.where(np.isinf(ends), estimates, ends)
    (ax.vlines if upright else ax.hlines)(places, *finite, **look)
    edge = ax.get_xaxis_transform() if upright else ax.get_yaxis_transform()
    arrow, order = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 1, **look}, -1 if upright else 1
    for side, i in zip(*np.nonzero(np.isinf(ends) & np.isfinite(estimates))):
        tip, start = (side, places[i])[::order], (estimates[i], places[i])[::order]
        ax.annotate("", tip, start, edge, "data", arrow, gid="unbounded")


def estimates(
    ax: Axes, places: Array, limits: Array, group: int, *, upright: bool = False
) -> PathCollection:
    """The `intervals` of one of several models, each with a marker at its estimate."""
    intervals(ax, places, limits, upright=upright, color=colour(group), linewidth=1.5)
    x, y = (places, limits[0]) if upright else (limits[0], places)
    return points(ax, x, y, color=colour(group), marker=marker(group), **ESTIMATE_LOOK)


def dodge(group: Any, count: int) -> Any:
    """How far to one side of its level each of `count` groups stands."""
    return 0.7 * ((group + 0.5) / count - 0.5)


def guide(ax: Axes, *, x: float | None = None, y: float | None = None) -> None:
    """A faint reference line across the axes: upright at `x`, level at `y`."""
    look: dict[str, Any] = {"color": MUTED, "linewidth": 0.8, "linestyle": ":", "zorder": 0.8}
    if x is not None:
        ax.axvline(x, **look)
    if y is not None:
        ax.axhline(y, **look)


def stems(ax: Axes, x: Any, y: Any) -> Collection:
    """A line from zero to each value, for increasing `x`.

    Beyond `MAX_POINTS`, each run of neighbours is drawn as its highest and lowest stems, which
    would hide the others.
    """
    from matplotlib.collections import LineCollection

    x, y = _finite(x, y)
    if len(x) > MAX_POINTS:
        run = -(-len(x) // _RUNS)
        runs = np.pad(y, (0, -len(y) % run), mode="edge").reshape(-1, run)
        starts = np.arange(0, len(y), run)
        highest, lowest = starts + runs.argmax(axis=1), starts + runs.argmin(axis=1)
        shown = np.union1d(highest[y[highest] >= 0], lowest[y[lowest] < 0])
        x, y = x[shown], y[shown]
    # vlines() would make a masked array for each stem, which takes longer than drawing them.
    ends = np.stack([x, np.zeros(len(x)), x, y], axis=1).reshape(-1, 2, 2)
    drawn = LineCollection(list(ends), color=MAIN, linewidth=1.5 if len(x) < 80 else 0.8)
    ax.add_collection(drawn)
    ax.autoscale_view()
    return drawn


@dataclass(eq=False)
class _Crowd:
    """Many points as a grid of shaded cells, each about as small as a marker.

    It has each point's cell and each cell's count. `apart` marks the points to draw one by one.
    """

    cell: Array
    counts: Array
    extent: tuple[float, float, float, float]
    apart: Array

    @classmethod
    def of(cls, ax: Axes, x: Array, y: Array) -> _Crowd:
        """Count finite points, in cells that are of one size on the axes' scales."""
        x, y = ax.xaxis.get_transform().transform(x), ax.yaxis.get_transform().transform(y)
        column, left, right = _bins(x, _COLUMNS)
        cell, bottom, top = _bins(y, _ROWS)
        cell *= _COLUMNS
        cell += column
        counts = np.bincount(cell, minlength=_ROWS * _COLUMNS)
        apart = (counts <= _SPARSE)[cell]
        apart[[x.argmin(), x.argmax(), y.argmin(), y.argmax()]] = True
        return cls(cell, counts, (left, right, bottom, top), apart)

    @cached_property
    def depth(self) -> Array:
        """How crowded each cell is, from 0 to 1 on a log scale."""
        excess = np.maximum(self.counts / _SPARSE, 1)
        return np.asarray(np.log(excess) / np.log(max(excess.max(), 8)))

    @property
    def opacity(self) -> Array:
        """Rises with depth, from that of a single marker."""
        return 0.5 + 0.5 * self.depth

    def means(self, values: Array) -> Array:
        """The mean in each cell of a value for each point."""
        return np.bincount(self.cell, values, len(self.counts)) / np.maximum(self.counts, 1)

    def shade(self, ax: Axes, colours: Array, opacity: Any) -> None:
        """Fill the crowded cells. Unlike `imshow`, this leaves margins and aspect to the axes."""
        from matplotlib.image import AxesImage

        pixels = np.column_stack([colours, np.where(self.counts > _SPARSE, opacity, 0)])
        image = AxesImage(ax, origin="lower", extent=self.extent, interpolation="nearest")
        image.set_data(pixels.clip(0, 1).reshape(_ROWS, _COLUMNS, 4))
        image.set_transform(ax.transLimits + ax.transAxes)  # the extent is already scaled
        image.set_clip_path(ax.patch)
        ax.add_image(image)


def _bins(values: Array, count: int) -> tuple[Array, float, float]:
    low, high = float(values.min()), float(values.max())
    if low == high:
        low, high = low - max(abs(low), 1) / 20, high + max(abs(low), 1) / 20
    scaled = values - low
    scaled *= count * (1 - 1e-12) / (high - low)
    return scaled.astype(np.intp), low, high
