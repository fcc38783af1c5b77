"""Points, lines, bands and stems. The cost of drawing them does not grow with the data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.arrays import Array
from lmpy.drawing.style import ACCENT, MAIN, MUTED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import Collection, PathCollection
    from matplotlib.lines import Line2D

MAX_POINTS = 10_000
MAX_STEMS = 2_000
_COLUMNS, _ROWS = 150, 110
_SPARSE = 2


def points(ax: Axes, x: Any, y: Any, *, color: str = MAIN, **options: Any) -> PathCollection:
    """A scatter of the finite points; options go to matplotlib's `scatter`.

    Beyond `MAX_POINTS`, crowded places are shaded by their density, in `ax.images`, and only the
    points that stand apart or at an edge are drawn one by one.
    """
    x, y = np.asarray(x, float), np.asarray(y, float)
    finite = np.isfinite(x) & np.isfinite(y)
    if not finite.all():
        x, y = x[finite], y[finite]
    look = point_look(len(x))
    if len(x) > MAX_POINTS:
        apart = _shade(ax, x, y, color)
        x, y = x[apart], y[apart]
    return ax.scatter(x, y, color=color, **(look | options))


def point_look(count: int) -> dict[str, Any]:
    """Markers get smaller and fainter as they get more numerous."""
    crowding = np.log10(max(count, 1))
    return {
        "s": float(np.interp(crowding, [1.5, 3, 4], [22, 10, 5])),
        "alpha": float(np.interp(crowding, [1.5, 3, 4], [0.75, 0.5, 0.45])),
        "linewidths": 0,
    }


def cells(x: Array, y: Array) -> tuple[Array, tuple[int, int], tuple[float, ...]]:
    """Each point's cell in a grid about as fine as a marker; the grid's shape and its extent."""
    column, left, right = _bins(x, _COLUMNS)
    row, bottom, top = _bins(y, _ROWS)
    row *= _COLUMNS
    row += column
    return row, (_ROWS, _COLUMNS), (left, right, bottom, top)


def _bins(values: Array, count: int) -> tuple[Array, float, float]:
    low, high = float(values.min()), float(values.max())
    if low == high:
        low, high = low - max(abs(low), 1) / 20, high + max(abs(low), 1) / 20
    scaled = values - low
    scaled *= count * (1 - 1e-12) / (high - low)
    return scaled.astype(np.intp), low, high


def _shade(ax: Axes, x: Array, y: Array, color: str) -> Array:
    """Shade the crowded cells, and say which points are left to draw."""
    from matplotlib.colors import to_rgb

    cell, shape, extent = cells(x, y)
    counts = np.bincount(cell, minlength=shape[0] * shape[1])
    crowded = counts > _SPARSE
    depth = np.log(np.maximum(counts, 1) / _SPARSE) / np.log(max(counts.max() / _SPARSE, 8))
    pixels = np.empty((len(counts), 4))
    pixels[:, :3] = np.outer(1 - 0.45 * np.clip(depth, 0, 1) ** 2, to_rgb(color))
    pixels[:, 3] = np.where(crowded, 0.45 + 0.55 * depth, 0)
    raster(ax, pixels.reshape(*shape, 4), extent)
    apart = ~crowded[cell]
    apart[[x.argmin(), x.argmax(), y.argmin(), y.argmax()]] = True
    return apart


def raster(ax: Axes, pixels: Array, extent: Any, **options: Any) -> Any:
    """An image that, unlike `imshow`'s, leaves the limits, margins and aspect to the axes."""
    from matplotlib.image import AxesImage

    image = AxesImage(ax, origin="lower", extent=extent, interpolation="nearest", **options)
    image.set_data(pixels)
    image.set_clip_path(ax.patch)
    ax.add_image(image)
    ax.update_datalim([extent[::2], extent[1::2]])
    ax.autoscale_view()
    return image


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


def guide(ax: Axes, *, x: float | None = None, y: float | None = None) -> None:
    """A faint reference line across the axes: upright at `x`, level at `y`."""
    look: dict[str, Any] = {"color": MUTED, "linewidth": 0.8, "linestyle": ":", "zorder": 0.8}
    if x is not None:
        ax.axvline(x, **look)
    if y is not None:
        ax.axhline(y, **look)


def stems(ax: Axes, x: Any, y: Any, *, color: str = MAIN) -> Collection:
    """A line from zero to each value, for increasing `x`.

    Beyond `MAX_STEMS`, each run of neighbours is drawn as its highest and lowest stems, which
    would hide the others.
    """
    x, y = np.asarray(x, float), np.asarray(y, float)
    finite = np.isfinite(y)
    x, y = x[finite], y[finite]
    if len(x) > MAX_STEMS:
        run = -(-2 * len(x) // MAX_STEMS)
        runs = np.pad(y, (0, -len(y) % run), mode="edge").reshape(-1, run)
        starts = np.arange(0, len(y), run)
        shown = np.union1d(starts + runs.argmax(axis=1), starts + runs.argmin(axis=1))
        x, y = x[shown], y[shown]
    return ax.vlines(x, 0, y, color=color, linewidth=1.5 if len(x) < 80 else 0.8)
