"""The elastic net's path, by guessing which slopes are zero.

Given the slopes' signs, the solution is one linear system, no larger than the number of rows. The
path so far predicts those signs well. A wrong guess is corrected in all its wrong places at once
(block pivoting), which is quick but can cycle; then single steps downhill take over, which cannot.
Of many more columns than rows, only those that are near entering take part, and the rest are
checked for several penalties in one product.
"""

import numpy as np
from scipy.linalg import lapack

from lmpy.support.arrays import Array, column_squares

_RUN = 16
_PIVOTS = 4
# With so few columns, signs hold for many penalties, so a guess is tried on all that are left.
_FEW_COLUMNS = 16
_SLACK = 1e-10
# On columns of length 1, this ridge lets a singular system show which way is downhill.
_NUDGE = 1e-11


def solve_path(x: Array, y: Array, sharp: Array, smooth: Array) -> tuple[Array, Array | slice]:
    """The b that minimizes |y - x b|^2 / 2 + sharp |b|_1 + smooth |b|^2 / 2, for each pair.

    The penalties decrease. A point that could not be reached is left as near as it got. The second
    result marks the columns that took part; at every point the others were seen to stay out.
    """
    columns, slopes = np.ascontiguousarray(x.T), np.zeros(x.shape[1])
    if len(columns) <= 2 * len(y):
        return _ActiveSet(columns, y).follow(sharp, smooth, slopes), slice(None)
    path, done = np.zeros((len(sharp), len(slopes))), 0
    pulls, missed = columns @ y, np.zeros(len(slopes), dtype=bool)
    involved = missed.copy()
    while done < len(sharp):
        chosen = missed | (slopes != 0)
        near = int(chosen.sum()) + 2 * len(y)
        chosen[np.argpartition(-np.abs(pulls), min(near, len(pulls) - 1))[:near]] = True
        involved |= chosen
        run = slice(done, done + _RUN)
        some = columns[chosen]
        found = _ActiveSet(some, y).follow(sharp[run], smooth[run], slopes[chosen])
        all_pulls = (y - found @ some) @ x
        outside = (np.abs(all_pulls) > sharp[run, None] * (1 + _SLACK)) & ~chosen
        good = int(np.argmax([*outside.any(axis=1), True]))
        missed = outside.any(axis=0) | (missed if not good else False)
        if good:
            path[done : done + good, chosen] = found[:good]
            done, pulls = done + good, all_pulls[good - 1]
            slopes = path[done - 1]
    return path, involved


class _ActiveSet:
    """The problem on some columns, which are given as rows. Penalties are given as columns."""

    def __init__(self, columns: Array, y: Array) -> None:
        self.columns, self.y, self.xy = columns, y, columns @ y
        self.gram = columns @ columns.T if len(columns) <= len(y) else None

    def follow(self, sharp: Array, smooth: Array, slopes: Array) -> Array:
        """The slopes at each pair of penalties, given those at the pair before."""
        found, sharp, smooth = np.empty((len(sharp), len(slopes))), sharp[:, None], smooth[:, None]
        reach = len(sharp) if len(slopes) <= _FEW_COLUMNS else 1
        # A slope times its column's squares, plus its pull, passes the penalty exactly where the
        # slope is not zero. Extrapolating that sum predicts the next signs.
        squares = column_squares(self.columns.T)
        now = slopes * squares + self.columns @ (self.y - slopes @ self.columns)
        signs, done, tries = np.sign(now) * (np.abs(now) > sharp[0]), 0, 0
        while done < len(sharp):
            is_stuck = tries == _PIVOTS or (not smooth[done, 0] and signs @ signs > len(self.y))
            part = slice(done, done + (1 if is_stuck else reach))
            if is_stuck:
                last = found[done - 1] if done else slopes
                signs = self._downhill(last, sharp[part], smooth[part])
            trial, pulls = self._solve(signs, sharp[part], smooth[part])
            wrong = np.where(signs, trial * signs <= 0, np.abs(pulls) > sharp[part] * (1 + _SLACK))
            good = len(trial) if is_stuck or not wrong.any() else int(wrong.any(axis=1).argmax())
            found[done : done + good] = trial[:good]
            done, tries = done + good, 0 if good else tries + 1
            if good < len(trial):  # the wrong slopes leave, and the wrong zeros enter
                signs = np.where(wrong[good], np.sign(pulls[good]) * (signs == 0), signs)
            elif done < len(sharp):
                now, before = trial[-1] * (squares - smooth[done - 1]) + pulls[-1], now
                signs = np.sign(ahead := 2 * now - before) * (np.abs(ahead) > sharp[done])
        return found

    def _solve(self, signs: Array, sharp: Array, smooth: Array) -> tuple[Array, Array]:
        """For each pair of penalties, the slopes if they had these signs, and the pulls on them."""
        active, slopes = signs.nonzero()[0], np.zeros((len(sharp), len(signs)))
        some, push = self.columns.take(active, axis=0), sharp * signs[active]
        if len(active) > len(self.y) and smooth.all():  # a system in the rows is smaller
            dual = _ridge_solve(some.T @ some, smooth * self.y + push @ some, smooth)
            own = (dual @ some.T - push) / smooth
        else:
            system = (
                some @ some.T if self.gram is None else self.gram.take(active, 0).take(active, 1)
            )
            own = _ridge_solve(system, self.xy[active] - push, smooth)
        slopes[:, active] = own
        return slopes, (self.y - own @ some) @ self.columns.T

    def _downhill(self, start: Array, sharp: Array, smooth: Array) -> Array:
        """The signs at one pair of penalties, by steps that stop where a slope reaches zero."""
        slopes, signs = start.copy(), np.sign(start)
        for _ in range(4 * len(slopes)):
            (target,), (pulls,) = self._solve(signs, sharp, smooth)
            if len(crossing := np.flatnonzero((target * signs <= 0) & (signs != 0))):
                # A slope that has just entered may stay at zero, beside an identical column.
                steps = (slopes - target)[crossing]
                shares = slopes[crossing] / np.where(steps == 0, 1.0, steps)
                slopes += shares.min() * (target - slopes)
                first = crossing[shares.argmin()]
                slopes[first] = signs[first] = 0.0
                continue
            slopes, steepest = target, np.abs(pulls * (signs == 0)).argmax()
            if signs[steepest] or abs(pulls[steepest]) <= sharp.item() * (1 + _SLACK):
                break
            signs[steepest] = np.sign(pulls[steepest])
        return signs


def _ridge_solve(system: Array, right: Array, ridges: Array) -> Array:
    """For each row of `right`, the solution with its own ridge added to the system's diagonal."""
    if not len(system):
        return right
    if len(ridges) > 1:
        values, axes, _ = lapack.dsyevd(system)
        return np.asarray(right @ axes / (np.maximum(values, _NUDGE) + ridges) @ axes.T)
    for ridge in (ridges.item(), _NUDGE):
        system.flat[:: len(system) + 1] += ridge
        _, solution, failed = lapack.dposv(system.T, right[0])
        if not failed:
            break
    return np.asarray(solution[None])
