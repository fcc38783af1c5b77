"""Numerical derivatives, row by row, of a function that has no known rule.

No one step suits every row: it must be long beside the rounding of the function's values, and
short beside the distance to a kink or to the edge of its domain. So each row starts with a long
step, which shrinks until two central differences agree. Richardson's extrapolation then removes
their leading error.
"""

from collections.abc import Callable

import numpy as np

from lmpy.support.arrays import EPSILON, Array
from lmpy.support.errors import LmpyError

_FIRST_STEP = 1e-3  # as a share of the values' spread
_SHRINK = 16
_MAX_ROUNDS = 40
_AGREEMENT = 1e-5
# Differences this close, which a shorter step makes worse, are limited by the function's noise.
_ROUGH_AGREEMENT = 1e-2


def row_derivatives(function: Callable[[Array, Array | None], Array], x: Array) -> Array:
    """The derivatives at `x`, and NaN where the function jumps or is undefined on one side.

    `function(values, rows)` gives a result for each of the `rows`, or for all if that is None.
    The rows are the last axis of its results, and so of the derivatives.
    """
    finite = x[np.isfinite(x)]
    spread = (finite.std() or np.abs(finite).max() or 1.0) if len(finite) else 1.0
    step = np.maximum(_FIRST_STEP * spread, 64 * np.spacing(np.abs(x)))
    slopes, gaps = _extrapolated(function, x, None, step)
    rows = np.flatnonzero(~(gaps <= _AGREEMENT) & np.isfinite(x))
    if len(rows):
        level = np.median(np.where(gaps <= _AGREEMENT, np.abs(slopes), 0.0), axis=-1, keepdims=True)
    for _ in range(_MAX_ROUNDS):
        size = np.abs(x[rows])
        # The edge of a domain is most often at zero, so a step that left it stops short of zero.
        near_zero = np.isnan(gaps[rows]) & (size > 0)
        step[rows] = np.minimum(step[rows] / _SHRINK, np.where(near_zero, size / 1024, np.inf))
        if not len(rows := rows[step[rows] > 64 * np.spacing(size)]):
            break
        finer, gap = _extrapolated(function, x[rows], rows, step[rows], level)
        is_noise = (gaps[rows] < _ROUGH_AGREEMENT) & ~((gap < gaps[rows]) & (gap > 0))
        rows, finer, gap = rows[~is_noise], finer[..., ~is_noise], gap[~is_noise]
        slopes[..., rows], gaps[rows] = finer, gap
        rows = rows[~(gap <= _AGREEMENT)]
    slopes[..., ~(gaps < _ROUGH_AGREEMENT)] = np.nan
    return slopes


def _extrapolated(
    function: Callable[[Array, Array | None], Array],
    x: Array,
    rows: Array | None,
    step: Array,
    level: Array | float = 0.0,
) -> tuple[Array, Array]:
    """The derivatives from two steps, and each row's relative gap between the two differences.

    A gap is negligible if it is lost in the rounding of `level`, the size of a typical slope.
    """

    def central(half: Array) -> tuple[Array, Array]:
        above, below = x + half, x - half
        high = function(above, rows)
        rise = high - function(below, rows)
        return np.divide(rise, above - below, out=rise), high

    with np.errstate(all="ignore"):
        try:
            (long, height), (short, _) = central(step), central(step / 2)
        except LmpyError:  # the function refuses a value outside its domain
            return np.nan * function(x, rows), np.full(len(x), np.nan)
        change = np.subtract(short, long, out=long)
        gap, size = np.abs(change), np.abs(short)
        # Where the curve is level, the gap is measured against the rounding of its height.
        size += np.abs(height) * (16 * EPSILON / _AGREEMENT / step)
        relative = np.divide(gap, size, out=size)
        relative[gap <= EPSILON * level] = 0.0
        short += np.divide(change, 3, out=change)
    return short, np.atleast_2d(relative).max(axis=0)
