"""The elastic net's path when there are more columns than rows, by guessing which slopes are zero.

Given the slopes' signs, the solution is one linear system, no larger than the number of rows. The
path so far predicts those signs well. A wrong guess is corrected in all its wrong places at once
(block pivoting), which is quick but can cycle; then single steps downhill take over, which cannot.
Only the columns that are near entering take part, and the rest are checked for several penalties
in one product.
"""

import numpy as np
from scipy.linalg import blas, lapack

from lmpy.support.arrays import Array

_RUN = 16
_PIVOTS = 4
_SLACK = 1e-10
# On columns of length 1, this ridge lets a singular system show which way is downhill.
_NUDGE = 1e-11


def wide_path(
    x: Array, y: Array, sharp: Array, smooth: Array, start: Array | None
) -> tuple[Array, Array]:
    """The b that minimizes |y - x b|^2 / 2 + sharp |b|_1 + smooth |b|^2 / 2, for each pair.

    The penalties decrease. A point that could not be reached is left as near as it got. The second
    result marks the columns that took part; at every point the others were seen to stay out.
    """
    columns, path = np.ascontiguousarray(x.T), np.zeros((len(sharp), x.shape[1]))
    slopes = np.zeros(x.shape[1]) if start is None else start
    pulls, missed, done = columns @ (y - x @ slopes), np.zeros(len(slopes), dtype=bool), 0
    involved = missed.copy()
    while done < len(sharp):
        chosen = missed | (slopes != 0)
        near = int(chosen.sum()) + 2 * len(y)
        chosen[np.argpartition(-np.abs(pulls), min(near, len(pulls) - 1))[:near]] = True
        involved |= chosen
        run = slice(done, done + _RUN)
        found, residuals = _run(columns[chosen], y, sharp[run], smooth[run], slopes[chosen])
        all_pulls = residuals @ x
        outside = (np.abs(all_pulls) > sharp[run, None] * (1 + _SLACK)) & ~chosen
        good = int(np.argmax([*outside.any(axis=1), True]))
        missed = outside.any(axis=0) | (missed if not good else False)
        if good:
            path[done : done + good, chosen] = found[:good]
            done, pulls = done + good, all_pulls[good - 1]
            slopes = path[done - 1]
    return path, involved


def _run(
    columns: Array, y: Array, sharp: Array, smooth: Array, slopes: Array
) -> tuple[Array, Array]:
    """The slopes and residuals at a few penalties, using only these columns."""
    found, residuals = np.empty((len(sharp), len(slopes))), np.empty((len(sharp), len(y)))
    now = before = slopes + columns @ (y - slopes @ columns)
    for i, penalties in enumerate(zip(sharp.tolist(), smooth.tolist())):
        # A slope plus its pull passes the penalty exactly where the slope is not zero.
        ahead = 2 * now - before
        signs = np.sign(ahead) * (np.abs(ahead) > penalties[0])
        point = _Point(columns, y, *penalties)
        solved = point.by_pivots(signs)
        slopes = point.downhill(slopes) if solved is None else solved
        found[i], residuals[i] = slopes, point.residuals
        now, before = slopes + point.pulls - penalties[1] * slopes, now
    return found, residuals


class _Point:
    """The problem at one pair of penalties, with the last solution's `residuals` and `pulls`."""

    def __init__(self, columns: Array, y: Array, sharp: float, smooth: float) -> None:
        self.columns, self.y, self.sharp, self.smooth = columns, y, sharp, smooth
        self.residuals, self.pulls = y, np.zeros(len(columns))

    def _solve(self, active: Array, signs: Array) -> Array:
        """The slopes of the active columns, if they kept these signs."""
        if not len(active):
            self.residuals = self.y
            return np.zeros(0)
        some, few = self.columns.take(active, axis=0), len(active) <= len(self.y) or not self.smooth
        push = self.sharp * signs
        system = blas.dsyrk(1.0, some.T, trans=few)
        right = some @ self.y - push if few else self.smooth * self.y + push @ some
        for ridge in (self.smooth, _NUDGE):
            system.flat[:: len(system) + 1] += ridge
            _, solution, failed = lapack.dposv(system, right)
            if not failed:
                break
        slopes = solution if few else (some @ solution - push) / self.smooth
        self.residuals = self.y - slopes @ some
        return np.asarray(slopes)

    def _entering(self, signs: Array) -> Array:
        self.pulls = self.columns @ self.residuals
        return np.flatnonzero((np.abs(self.pulls) > self.sharp * (1 + _SLACK)) & (signs == 0))

    def by_pivots(self, signs: Array) -> Array | None:
        """The solution, if a few corrections of the guess reach it."""
        for _ in range(_PIVOTS):
            active = np.flatnonzero(signs)
            if not self.smooth and len(active) >= len(self.y):
                break
            slopes = self._solve(active, signs[active])
            leaving, entering = active[slopes * signs[active] <= 0], self._entering(signs)
            if not (len(leaving) or len(entering)):
                signs[active] = slopes
                return signs
            signs[leaving], signs[entering] = 0.0, np.sign(self.pulls[entering])
        return None

    def downhill(self, start: Array) -> Array:
        """The solution by steps that each stop where a slope reaches zero."""
        slopes, signs = start.copy(), np.sign(start)
        for _ in range(4 * len(slopes)):
            active = np.flatnonzero(signs)
            target, current = self._solve(active, signs[active]), slopes[active]
            if len(crossing := np.flatnonzero(target * signs[active] <= 0)):
                # A slope that has just entered may stay at zero, beside an identical column.
                steps = (current - target)[crossing]
                shares = current[crossing] / np.where(steps == 0, 1.0, steps)
                slopes[active] += shares.min() * (target - current)
                first = active[crossing[shares.argmin()]]
                slopes[first] = signs[first] = 0.0
                continue
            slopes[active] = target
            if not len(entering := self._entering(signs)):
                break
            steepest = entering[np.abs(self.pulls[entering]).argmax()]
            signs[steepest] = np.sign(self.pulls[steepest])
        return slopes
