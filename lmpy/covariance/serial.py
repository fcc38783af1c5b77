"""Covariances for errors that are correlated in time.

Without a lag it is the equal-weighted cosine estimate (Lazarus, Lewis, Stock and Watson, 2018):
the mean product of the scores' slowest cosine components. These are nearly independent, so tests
use t, and Hotelling's T-squared, on their number. Rows of one period are summed first, as
Driscoll and Kraay (1998) do for panels.
"""

from dataclasses import replace
from operator import add

import numpy as np

from lmpy.covariance.cluster_sums import group_sums
from lmpy.covariance.combinations import Covariance
from lmpy.covariance.freedom import DegreesOfFreedom, WishartDf
from lmpy.covariance.newey_west import SerialMeat, automatic_lag, serial_meat
from lmpy.covariance.periods import Periods, periods_of
from lmpy.covariance.scores import Scores
from lmpy.design.sandwich_request import Sandwich
from lmpy.protocol import HasScores
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import LARGE_CELLS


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
        count = max(1, int(0.4 * len(filled) ** (2 / 3) + 1e-9))
        middle, df = _by_cosines(scores, periods.shortened(-(-len(filled) // count)), count)
        method = f"HAC from {count:,} equal-weighted cosine{'s' * (count > 1)} {over}"
        return _finished(model, sandwich, middle, WishartDf(df), method)
    lag = automatic_lag(scores, periods) if sandwich.lag == "auto" else sandwich.lag
    middle = serial_meat(scores, periods.shortened(lag + 1), lag).total
    freedom = DegreesOfFreedom(len(filled) - 1 if pooled else model.df_residual)
    method = f"Newey-West with lag {lag} {over}"
    return _finished(model, replace(sandwich, lag=lag), middle, freedom, method)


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
    method = f"Newey-West with lag {lag}"
    return _finished(
        model,
        sandwich,
        middle,
        DegreesOfFreedom(model.df_residual),
        f"{method} by the order of the rows",
    )


def _finished(
    model: HasScores, sandwich: Sandwich, middle: Array, freedom: DegreesOfFreedom, method: str
) -> Covariance:
    df = f"{freedom.df:,.0f}" if freedom.df % 1 == 0 else f"{freedom.df:,.1f}"
    kind = f"{method}, with {df} degree{'' if df == '1' else 's'} of freedom"
    middle = middle if model.df_residual else middle * np.nan
    return Covariance(model, freedom, middle, kind, span=model.bread, sandwich=sandwich)


def _by_cosines(scores: Scores, periods: Periods, count: int) -> tuple[Array, float]:
    """The mean product of the first `count` components, and its degrees of freedom."""
    from scipy import fft

    def components(columns: slice) -> Array:
        some = Scores(scores.model, scores.design, scores.values, scores.basis[:, columns])
        if periods.places is None:
            series = some.design.dot(some.basis) * some.values[:, None]
        else:
            series = group_sums(some, periods.places, periods.count)
        # SciPy's transform is twice the sum of the values times the cosines.
        return np.asarray(fft.dct(np.ascontiguousarray(series.T))[:, 1 : count + 1] / np.sqrt(2))

    parts = row_slices(scores.model.rank, max(1, LARGE_CELLS // periods.count))
    found = np.concatenate(list(ordered_map(components, parts, "HAC")))
    return found @ found.T / count, _cosine_freedom(periods.filled(), count)


def _cosine_freedom(filled: Array, count: int) -> float:
    """Satterthwaite's, since gaps make the cosines overlap. With no gaps it is their number."""
    from scipy import fft

    if filled.all():
        return count
    # Over the filled periods, cosines j and k have the product overlap[j - k] + overlap[j + k].
    overlap = np.pad(fft.dct(filled.astype(float)), (0, 2 * count + 1))
    j = np.arange(1, count + 1)
    trace, squares = (overlap[0] + overlap[2 * j]).sum(), 0.0
    for part in row_slices(count, 256):
        k = j[part, None]
        squares += np.square(overlap[np.abs(j - k)] + overlap[j + k]).sum()
    return float(trace**2 / squares)
