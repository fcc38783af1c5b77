"""Covariances for errors that are correlated in time: by cosines, or with a lag by Newey and West.

Rows of one period are summed first, as Driscoll and Kraay (1998) do for panels.
"""

from dataclasses import replace
from operator import add

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.cosines import CosineDf, cosine_count, cosine_meat, overlap_df
from lmpy.covariance.crossings import HeldCrossing, Meat
from lmpy.covariance.freedom import DegreesOfFreedom, WishartDf
from lmpy.covariance.newey_west import SerialMeat, automatic_lag, serial_meat
from lmpy.covariance.periods import Periods, periods_of
from lmpy.covariance.safeguards import BlindSpot
from lmpy.covariance.scores import Scores
from lmpy.covariance.single_clusters import (
    blind_spot,
    may_be_singular,
    null_directions,
    safeguarded,
)
from lmpy.design.sandwich_request import Sandwich
from lmpy.protocol import AbsorbsFactors, HasScores, offers
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_ONE_PERIOD = "a single period"
_UNCORRECTED = "With so many coefficients, the cosines are not corrected for trends and steps."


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
    if not offers(model, AbsorbsFactors) and not may_be_singular(middle, model.variance):
        return None
    spot = HeldCrossing(scores, periods.grouping(), 1, precise=True).blind_spot(Meat(middle))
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
    spot = blind_spot(null_directions(middle, model.counts.n_obs))
    return safeguarded(found, [spot], _ONE_PERIOD)


def _finished(
    model: HasScores, sandwich: Sandwich, middle: Array, freedom: DegreesOfFreedom, method: str
) -> Covariance:
    df = f"{freedom.df:,.0f}" if freedom.df % 1 == 0 else f"{freedom.df:,.1f}"
    df = "Satterthwaite's" if freedom.by_coefficient else df
    kind = f"{method}, with {df} degree{'' if df == '1' else 's'} of freedom"
    middle = middle if model.df_residual else middle * np.nan
    return Covariance(model, freedom, middle, kind, span=model.bread, sandwich=sandwich)
