"""Covariances for errors that are correlated in time: by cosines, or with a lag by Newey and West.

Rows of one period are summed first, as Driscoll and Kraay (1998) do for panels.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from lmpy.covariance.cluster_leverage import Meat
from lmpy.covariance.combinations import Covariance
from lmpy.covariance.cosines import CosineDf, cosine_count, cosine_meat, overlap_df
from lmpy.covariance.crossings import HeldCrossing, SweptScores
from lmpy.covariance.freedom import DegreesOfFreedom, WishartDf
from lmpy.covariance.periods import Periods, periods_of
from lmpy.covariance.safeguards import BlindSpot
from lmpy.covariance.scores import Scores
from lmpy.covariance.single_clusters import may_be_singular, null_directions, safeguarded
from lmpy.design.matrix import Chunk
from lmpy.design.sandwich_request import Sandwich
from lmpy.protocol import HasScores, offers
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_CELLS

_ONE_PERIOD = "a single period"
_UNCORRECTED = "With so many coefficients, the cosines are not corrected for trends and steps."


@dataclass
class SerialMeat:
    """The meat of a run of rows, with the scores of up to `lag` rows at each of its ends.

    Bartlett's weight on two rows is the share of the windows of lag + 1 rows that hold both. So
    Newey and West's meat is a sum of squares of moving sums, which costs the same whatever the lag.
    Two runs of rows merge by adding the windows that straddle their join.
    """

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
        rows = slice(*np.searchsorted(places, [part.start, part.stop]))
        by_period = Groups(places[rows] - part.start, part.stop - part.start)
        return SerialMeat.of(scores.take(order[rows]).group_sums(by_period), lag)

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


def serial(model: HasScores, sandwich: Sandwich) -> Covariance:
    """The covariance by cosines, or with a lag that of Newey and West."""
    if isinstance(sandwich.lag, int) and sandwich.lag >= model.counts.n_obs:
        raise LmpyError(f"lag must be below the number of rows, {model.counts.n_obs:,}.")
    if model.streams:
        return _streamed(model, sandwich)
    scores, periods = Scores.of(model), periods_of(model, sandwich.order_by)
    filled = np.flatnonzero(periods.filled())
    if len(filled) < 2:
        raise LmpyError(f"HAC needs two periods or more, but {periods.source} gives one.")
    pooled = len(filled) < model.counts.n_obs
    over = f"over {len(filled):,} periods by {periods.source}"
    if gaps := int(np.count_nonzero(np.diff(filled) > 1)):
        over += f", keeping {gaps:,} gap{'s' * (gaps > 1)}"
    over += ", each period's rows summed" if pooled else ""
    if sandwich.lag is None:
        return _by_cosines(scores, sandwich, periods, over)
    lag = automatic_lag(scores, periods) if sandwich.lag == "auto" else sandwich.lag
    middle = serial_meat(scores, periods.shortened(lag + 1), lag).total
    freedom = DegreesOfFreedom(len(filled) - 1 if pooled else model.df_residual)
    method = f"Newey-West with lag {lag} {over}"
    found = _finished(model, replace(sandwich, lag=lag), middle, freedom, method)
    return safeguarded(found, [_single_periods(scores, periods, middle)], _ONE_PERIOD)


def _by_cosines(scores: Scores, sandwich: Sandwich, periods: Periods, over: str) -> Covariance:
    length = int(np.count_nonzero(periods.filled()))
    count = cosine_count(length)
    periods = periods.shortened(-(-length // count))
    middle = cosine_meat(scores, periods, count)
    by_design = CosineDf.of_design(scores, periods, count) if sandwich.repair else None
    freedom = by_design or WishartDf(overlap_df(periods.filled(), count))
    method = f"HAC from {count:,} equal-weighted cosine{'s' * (count > 1)} {over}"
    found = _finished(scores.model, sandwich, middle, freedom, method)
    spots = [_single_periods(scores, periods, middle)]
    if by_design is None:
        found = replace(found, cautions=(_UNCORRECTED,) * sandwich.repair)
        return safeguarded(found, spots, _ONE_PERIOD)
    unit = f"{_ONE_PERIOD} or a short run of them"
    return safeguarded(found, spots, unit, expected=by_design.expected)


def _single_periods(scores: Scores, periods: Periods, middle: Array) -> BlindSpot | None:
    model = scores.model
    if not offers(model, SweptScores) and not may_be_singular(middle, model.variance):
        return None
    spot = HeldCrossing(scores, periods.grouping()).blind_spot(Meat(middle))
    # Periods are not independent, so the others cannot stand in for those that are fitted exactly.
    return spot and BlindSpot(spot.directions, spot.span)


def _streamed(model: HasScores, sandwich: Sandwich) -> Covariance:
    lag, order_by = sandwich.lag, sandwich.order_by
    if not isinstance(lag, int):
        raise LmpyError("Give lag= as a number: without it, HAC needs the rows in memory.")
    if order_by is not None and order_by is not False:
        raise LmpyError("Chunks are read in the source's order, so sort that and omit order_by=.")

    def of_chunk(chunk: HasScores) -> SerialMeat:
        periods = periods_of(chunk, order_by, follow_index=False)
        return serial_meat(Scores.of(chunk), periods, lag)

    rank = model.rank

    def of_gap(rows: int) -> SerialMeat:
        return SerialMeat.of(np.zeros((0 if order_by is False else min(rows, lag), rank)), lag)

    middle = model.reduce_frames(of_chunk, add, gap=of_gap).total
    method = f"Newey-West with lag {lag} by the order of the rows"
    found = _finished(model, sandwich, middle, DegreesOfFreedom(model.df_residual), method)
    spot = null_directions(middle, model.counts.n_obs).within()
    return safeguarded(found, [spot], _ONE_PERIOD)


def _finished(
    model: HasScores, sandwich: Sandwich, middle: Array, freedom: DegreesOfFreedom, method: str
) -> Covariance:
    df = f"{freedom.df:,.0f}" if freedom.df % 1 == 0 else f"{freedom.df:,.1f}"
    df = "Satterthwaite's" if freedom.by_coefficient else df
    kind = f"{method}, with {df} degree{'' if df == '1' else 's'} of freedom"
    middle = middle if model.df_residual else middle * np.nan
    return Covariance(model, freedom, middle, kind, span=model.bread, sandwich=sandwich)
