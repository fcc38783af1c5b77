"""A smoothing spline of noisy values, kept as a fine table so that it can be saved."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lmpy.smoothers.spline import smooth_spline
from lmpy.support.arrays import Array

_MAX_POINTS = 2000
_BINS = 400
_TABLE = 250
_STRETCHES, _STRETCH_POINTS = 8, 32
_KNOTS = 15
_ROWS_PER_KNOT = 25
_TIED = 1e-5
# Plain GCV now and then chooses a very wiggly curve; Kim and Gu's factor guards against that.
_GCV_PENALTY = 1.4


@dataclass
class VarianceSmoother:
    """Smooths against `x`, with `spar` chosen by generalized cross-validation while it is None."""

    x: Array
    spar: float | None = None

    def __post_init__(self) -> None:
        self.order = self.x.argsort()
        ordered = self.x[self.order]
        gaps = np.diff(ordered)
        # Ties are judged beside the middle of the data, so that one far value makes none.
        quarter = len(ordered) // 4
        spread = ordered[-1 - quarter] - ordered[quarter] or ordered[-1] - ordered[0]
        starts = np.flatnonzero(np.append(True, gaps > _TIED * spread / len(ordered) ** 0.5))
        if len(starts) > _BINS:
            even = np.linspace(0, len(ordered), _BINS, endpoint=False)
            starts = np.unique(starts[np.searchsorted(starts, even, side="right") - 1])
        self.ordered, self.starts = ordered, starts

    def fit(self, z: Array) -> tuple[tuple[Array, Array], float | None]:
        """The curve as a table of points, and the smoothing parameter that was used."""
        x, z, w = self.ordered, z[self.order], None
        if len(x) > _MAX_POINTS or len(self.starts) < 4:
            w = np.diff(self.starts, append=len(x))
            x, z = (np.add.reduceat(v, self.starts) / w for v in (x, z))
        if len(self.starts) < 4:  # too few values for a spline: each keeps its own mean
            return (x, z), None
        knots = min(_KNOTS, len(self.starts), 4 + len(self.x) // _ROWS_PER_KNOT)
        spline = smooth_spline(x, z, w, spar=self.spar, nknots=knots, penalty=_GCV_PENALTY)
        low, high = self.ordered[0], self.ordered[-1]
        grid = np.union1d(np.linspace(low, high, _TABLE), self.ordered[self.starts])
        return (grid, spline.predict(grid)), spline.spar


def without_data(table: tuple[Array, Array]) -> tuple[Array, Array]:
    """Tabulate a curve at round points, so that a saved model does not hold the values of x."""
    grid, values = table
    if len(grid) == 1:
        return np.zeros(1), values
    if len(grid) < 4:  # each value's own mean is kept on a short flat stretch about it
        gap = np.diff(grid).min()
        return np.concatenate([_round_points(x, x, gap / 16) for x in grid]), values.repeat(3)
    # The points are close where those of the table are, which follow the data.
    ends = np.quantile(grid, np.linspace(0, 1, _STRETCHES + 1))
    stretches = [_round_points(a, b, (b - a) / _STRETCH_POINTS) for a, b in pairwise(ends)]
    points = np.unique(np.concatenate(stretches))
    return points, read_curve(table, points)


def _round_points(low: float, high: float, spacing: float) -> Array:
    """Points that enclose a range, midway between the multiples of a power of two."""
    step = 2.0 ** np.floor(np.log2(spacing))
    return np.asarray((np.arange(np.floor(low / step) - 1, np.floor(high / step) + 2) + 0.5) * step)


def read_curve(table: tuple[Array, Array], x: Array) -> Array:
    """The curve at `x`. Beyond its ends it keeps rising if it was rising, but never falls."""
    grid, values = table
    result = np.interp(x, grid, values)
    if len(grid) > 1:
        ends = grid[[0, -1]]
        step = (ends[1] - ends[0]) / _TABLE
        rises = (
            np.maximum(values[[0, -1]] - np.interp(ends + [step, -step], grid, values), 0) / step
        )
        result += rises[0] * np.maximum(ends[0] - x, 0) + rises[1] * np.maximum(x - ends[1], 0)
    return np.asarray(result)
