"""Many points as a grid of shaded cells, each about as small as a marker."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS, _ROWS = 150, 110
_SPARSE = 2


@dataclass(eq=False)
class Crowd:
    """Each point's cell and each cell's count. `apart` marks the points to draw one by one."""

    cell: Array
    counts: Array
    extent: tuple[float, float, float, float]
    apart: Array

    @classmethod
    def of(cls, ax: Axes, x: Array, y: Array) -> Crowd:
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
