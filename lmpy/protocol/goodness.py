"""How much of the response a fit explains, and when that cannot be told from rounding."""

import math
from typing import Any, NamedTuple

from lmpy.linalg.factorization import Factorization
from lmpy.support.arrays import EPSILON


class FStatistic(NamedTuple):
    """The F test of all terms against none."""

    value: float
    numdf: int
    dendf: float


class Goodness(NamedTuple):
    """R-squared and F, and whether the response is constant or fitted perfectly."""

    r_squared: float
    adj_r_squared: float
    fstatistic: FStatistic | None
    constant: bool
    perfect: bool


UNMEASURED = Goodness(math.nan, math.nan, None, False, False)
"""The goodness of a fit whose sums of squares do not add up."""


def goodness_of(solved: Factorization, intercept: bool, n: int) -> Goodness:
    """R-squared and F of least squares, about the mean only if there is an intercept."""
    effects = solved.effects[int(intercept) :]
    explained, rss, df = float(effects.dot(effects)), solved.rss, n - solved.rank
    level = solved.effects.item(0) + solved.r.item(0, 0) * solved.y_shift if intercept else 0.0
    noise = (2 * EPSILON) ** 2 * (level * level + explained + rss)
    constant, perfect = explained + rss <= noise, df > 0 and rss <= 4 * noise
    numdf = solved.rank - intercept
    if not numdf:
        return Goodness(0.0, 0.0, None, constant, perfect)
    if constant:
        return Goodness(math.nan, math.nan, FStatistic(math.nan, numdf, df), True, perfect)
    variance = rss / df if df > 0 else math.nan
    f = explained / numdf / variance if variance else math.inf
    measures = r_squared(explained, rss, variance, n - intercept)
    return Goodness(*measures, FStatistic(f, numdf, df), False, perfect)


def r_squared(explained: Any, rss: Any, variance: Any, total_df: Any) -> tuple[Any, Any]:
    """R-squared and its adjusted form, for one fit or for arrays of them."""
    total = explained + rss
    return explained / total, 1 - variance * total_df / total
