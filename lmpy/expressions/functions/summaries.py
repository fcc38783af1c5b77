"""Sums, extremes and spreads of the values in all frames, and the functions that reduce a column
to a value, which is then frozen for new data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import add
from typing import Any

import numpy as np

from lmpy.data.values import (
    Factor,
    Time,
    Value,
    cells,
    count,
    flag,
    number,
    numbers,
    text_vector,
    vector,
)
from lmpy.expressions.functions.pooling import (
    all_distinct,
    check_some,
    distinct,
    each,
    in_chunks,
    pooled,
)
from lmpy.expressions.functions.quantiles import quantiles
from lmpy.expressions.functions.vectors import combine
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_QUANTILE_METHODS = (
    *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf"),
    *("hazen", "weibull", "linear", "median_unbiased", "normal_unbiased"),
)


def sum_and_count(values: Array) -> Array:
    """The sum of the values, and their number."""
    both: Array = pooled(lambda: np.array([values.sum(), len(values)]), np.add)
    check_some(both[1])
    return both


def extremes(values: Array) -> Array:
    """The least and the greatest value."""
    ends = pooled(
        lambda: np.array([values.min(initial=np.inf), values.max(initial=-np.inf)]),
        lambda a, b: np.array([min(a[0], b[0]), max(a[1], b[1])]),
    )
    check_some(ends[0] <= ends[1])
    return ends


@dataclass(slots=True)
class Spread:
    """A count, a mean, and the sum of squares about it.

    The mean is held as `origin + drift`, so that merging the spreads of timestamps loses nothing.
    """

    count: int
    origin: float
    drift: float
    squares: float

    @classmethod
    def of(cls, values: Array) -> "Spread":
        if not (n := len(values)):
            return cls(0, 0.0, 0.0, 0.0)
        origin = float(values.sum()) / n
        gaps = values - origin
        drift = float(gaps.sum()) / n
        gaps -= drift
        return cls(n, origin, drift, float(np.square(gaps, out=gaps).sum()))

    def __add__(self, other: "Spread") -> "Spread":
        if not (self.count and other.count):
            return self if self.count else other
        n = self.count + other.count
        gap = (other.origin - self.origin) + (other.drift - self.drift)
        squares = self.squares + other.squares + gap * gap * self.count * other.count / n
        return Spread(n, self.origin, self.drift + gap * other.count / n, squares)

    @property
    def mean(self) -> float:
        return self.origin + self.drift

    def squares_about(self, centre: float) -> float:
        """The sum of squares about any number."""
        gap = self.origin - centre + self.drift
        return self.squares + self.count * gap * gap


def spreads(columns: list[Array]) -> list[Spread]:
    """The spread of each column."""
    found: list[Spread] = pooled(lambda: [Spread.of(column) for column in columns], each(add))
    check_some(min(spread.count for spread in found))
    return found


def of_values(function: Callable[[Array], Any], x: Value, na_rm: Any = False) -> Value:
    """A statistic of one vector."""
    values = numbers(x).ravel()
    missing = np.isnan(values)
    if missing.any():
        if not flag(na_rm, "na.rm"):
            raise LmpyError("The values include NA, so the result is NA; add na.rm = TRUE.")
        values = values[~missing]
    result = np.array(function(values), dtype=float, ndmin=1)
    if isinstance(x, Time):
        return replace(x, values=result, duration=x.duration or function in (sd, iqr, mad))
    return result


def of_x_alone(function: Callable[[Array], Any], x: Value, *, na_rm: Any = False) -> Value:
    """A statistic whose second argument in R is not na.rm, as in var(x, y) and mad(x, center)."""
    return of_values(function, x, na_rm)


def of_all(function: Callable[[Array], Any], x: Value, *values: Value, na_rm: Any = False) -> Value:
    """A statistic of all its arguments together."""
    return of_values(function, combine(x, *values) if values else x, na_rm)


def total(values: Array) -> Any:
    return sum_and_count(values)[0]


def least(values: Array) -> Any:
    return extremes(values)[0]


def greatest(values: Array) -> Any:
    return extremes(values)[1]


def var(values: Array, ddof: int = 1) -> Any:
    [spread] = spreads([values])
    return spread.squares / (spread.count - ddof) if spread.count > ddof else np.nan


def sd(values: Array) -> Any:
    return np.sqrt(var(values))


def std(values: Array) -> Any:
    return np.sqrt(var(values, ddof=0))


def median(values: Array) -> Any:
    return quantiles(values, [0.5])


def iqr(values: Array) -> Any:
    return np.diff(quantiles(values, [0.25, 0.75]))


def mad(values: Array) -> Any:
    return 1.4826 * median(np.abs(values - median(values)))


def mean(x: Value, trim: Any = 0, na_rm: Any = False) -> Value:
    share = min(number(trim, "trim"), 0.5)

    def trimmed(values: Array) -> Any:
        if in_chunks():
            raise LmpyError("A trimmed mean cannot be learned in chunks. Write the number.")
        check_some(len(values))
        cut = min(int(len(values) * share), (len(values) - 1) // 2)
        return np.sort(values)[cut : len(values) - cut].mean()

    return of_values(trimmed if share > 0 else lambda v: np.divide(*sum_and_count(v)), x, na_rm)


def weighted_mean(x: Value, w: Value, na_rm: Any = False) -> Value:
    values, weights = vector(x), vector(w)
    if len(values) != len(weights):
        raise LmpyError("x and w must have the same length.")
    weighted = of_values(total, values * weights, na_rm)
    return numbers(weighted) / total(weights[~np.isnan(values)])


def quantile(
    x: Value, probs: Value = None, na_rm: Any = False, names: Any = True, type_: Any = 7
) -> Value:
    shares = np.linspace(0, 1, 5) if probs is None else vector(probs)
    if not (np.abs(shares - 0.5) <= 0.5 + 1e-14).all():
        raise LmpyError("probs must lie between 0 and 1.")
    method: Any = _QUANTILE_METHODS[count(type_, "type", 1, 9) - 1]
    return of_values(lambda v: quantiles(v, shares.clip(0, 1), method), x, na_rm)


def size(x: Value) -> Value:
    return numbers(pooled(lambda: 0 if x is None else cells(x).size, add))


def unique(x: Value) -> Value:
    return distinct(all_distinct(x, "Write the values, as c(...)."))


def levels(x: Value) -> Value:
    return text_vector(list(x.levels)) if isinstance(x, Factor) and not x.text else None
