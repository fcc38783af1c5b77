"""The meat of the Newey-West covariance, over periods of time.

Bartlett's weight on two rows is the share of the windows of lag + 1 rows that hold both. So the
meat is a sum of squares of moving sums, which costs the same whatever the lag. Two runs of rows
merge by adding the windows that straddle their join.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from lmpy.covariance.cluster_sums import group_sums
from lmpy.covariance.periods import Periods
from lmpy.covariance.scores import Scores
from lmpy.design.matrix import Chunk
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_CELLS


@dataclass
class SerialMeat:
    """The meat of a run of rows, with the scores of up to `lag` rows at each of its ends."""

    lag: int
    total: Array
    head: Array
    tail: Array

    @classmethod
    def of(cls, scores: Array, lag: int) -> "SerialMeat":
        """From scores that are written out, one in each row."""
        n = len(scores)
        running = np.zeros((n + lag, scores.shape[1]))
        np.cumsum(scores, axis=0, out=running[:n])
        running[n:] = running[n - 1 : n] if n else 0.0
        first, moving = running[: lag + 1], running[lag + 1 :] - running[: max(n - 1, 0)]
        total = (first.T @ first + moving.T @ moving) / (lag + 1)
        return cls(lag, total, scores[:lag].copy(), scores[max(n - lag, 0) :].copy())

    def __add__(self, later: "SerialMeat") -> "SerialMeat":
        lag = self.lag
        across = _running(self.tail[::-1], lag).T @ _running(later.head, lag)[::-1] / (lag + 1)
        head, tail = np.vstack([self.head, later.head]), np.vstack([self.tail, later.tail])
        total = self.total + later.total + across + across.T
        return SerialMeat(lag, total, head[:lag], tail[max(len(tail) - lag, 0) :])


def _running(scores: Array, lag: int) -> Array:
    """The sums of the first 1, 2, ..., lag scores."""
    return np.cumsum(np.pad(scores, ((0, lag - len(scores)), (0, 0))), axis=0)


def serial_meat(scores: Scores, periods: Periods, lag: int) -> SerialMeat:
    """The meat of these scores, a run of periods at a time."""
    design, places = scores.design, periods.places
    times = design.multiplier(scores.basis)
    if places is not None:
        order = Groups(places, periods.count).order()
        places = places[order]

    def run(part: slice) -> SerialMeat:
        if places is None:
            return SerialMeat.of(times(Chunk(design, part)) * scores.values[part, None], lag)
        rows, count = (
            slice(*np.searchsorted(places, [part.start, part.stop])),
            part.stop - part.start,
        )
        return SerialMeat.of(
            group_sums(scores.take(order[rows]), places[rows] - part.start, count), lag
        )

    size = max(CACHED_CELLS // (design.p + 1), 2 * lag, 256)
    return reduce(add, ordered_map(run, row_slices(periods.count, size)))


def automatic_lag(scores: Scores, periods: Periods) -> int:
    """The lag of Newey and West (1994), from the sum of the scores of all but the intercept."""
    model, n = scores.model, int(np.count_nonzero(periods.filled()))
    summed = model.factorization.spread(np.ones(model.rank))
    if model.spec.terms.intercept and model.rank > 1:
        summed[0] = 0.0
    series = (scores.design.dot(summed) + model.factorization.shift @ summed) * scores.values
    if periods.places is not None:
        series = np.bincount(periods.places, series)
    lags = np.arange(1, min(int(4 * (n / 100) ** (2 / 9)), n - 1) + 1)
    products = np.array([series[j:] @ series[:-j] for j in lags])
    level, slope = series @ series + 2 * products.sum(), 2 * lags @ products
    if level == 0:
        return 0
    return int(min(1.1447 * ((slope / level) ** 2 * n) ** (1 / 3), n - 1))
