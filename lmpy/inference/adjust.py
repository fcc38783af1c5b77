"""P-values and critical values for a family of t statistics."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from lmpy.inference.multivariate_t import LargestT
from lmpy.inference.studentized_range import range_p_value, range_quantile
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.distributions import f_p_value, t_multiplier, t_p_value
from lmpy.support.threads import progress

STEPWISE = ("holm", "hochberg", "fdr", "BH", "BY")
TWO_SIDED_ONLY = ("tukey", "dunnettx", "scheffe")
EXACT = ("dunnett", "mvt")
METHODS = (*TWO_SIDED_ONLY, *EXACT, "bonferroni", "sidak", *STEPWISE, "none")
_ONE_DF_AT_A_TIME = ("tukey", "dunnettx", *EXACT)
SIDES = {"=": 0, "two.sided": 0, "<": -1, "less": -1, ">": 1, "greater": 1}


def read_method(adjust: Any) -> str:
    """The method's name as R spells it, whatever its case."""
    spellings = {name.lower(): name for name in METHODS}
    method = spellings.get(adjust.lower(), adjust) if isinstance(adjust, str) else adjust
    check_choice("adjust", method, METHODS)
    return str(method)


def means_in_family(comparisons: int) -> float:
    """The number of means that have this many pairs. It need not be whole."""
    return (1 + math.sqrt(1 + 8 * comparisons)) / 2


@dataclass(frozen=True)
class Adjustment:
    """A method applied to families of one `size`: their count of tests, or for Scheffe their rank.

    `side` is 0 for two-sided inference, and otherwise the sign of the alternative. `df` is a
    number, or an array with one for each statistic. The `EXACT` methods need `largest`, which
    knows the statistics' correlations. Scheffe's F is multiplied by `factor`.
    """

    method: str
    size: int
    df: Any
    side: int = 0
    largest: LargestT | None = None
    factor: float = 1.0

    def p_values(self, t: Array) -> Array:
        """Adjusted p-values for statistics with a row for each family."""
        if np.ndim(self.df) and self.method in _ONE_DF_AT_A_TIME:
            return self._for_each_df(lambda one, chosen: one.p_values(t[chosen]))
        if self.largest is not None:
            return self.largest.p_values((self.side or 1) * t.ravel(), self.df).reshape(t.shape)
        if self.method == "tukey":
            return self._tukey(t)
        if self.method == "scheffe":
            return np.asarray(f_p_value(self.factor * t * t / self.size, self.size, self.df))
        if self.method == "dunnettx":
            return self._dunnett(t)
        p = t_p_value(t, self.df)
        if self.side:
            p = np.where(self.side * t > 0, p / 2, 1 - p / 2)
        if self.method in STEPWISE:
            return _stepwise(p, self.method)
        if self.method == "sidak":
            return _sidak(p, self.size)
        return np.asarray(np.minimum(p * self.size, 1.0) if self.method == "bonferroni" else p)

    def multiplier(self, level: float) -> Any:
        """The number of standard errors from an estimate to its confidence limit."""
        if np.ndim(self.df) and self.method in _ONE_DF_AT_A_TIME:
            return self._for_each_df(lambda one, _: one.multiplier(level))
        if self.largest is not None:
            return self.largest.quantile(level, self.df)
        if self.method == "tukey":
            return range_quantile(level, means_in_family(self.size), self.df) / math.sqrt(2)
        if self.method == "scheffe":
            return np.sqrt(self.size * special.fdtri(self.size, self.df, level) / self.factor)
        if self.method == "dunnettx" and self.size > 1 and self.df > 0:
            return self._dunnett_multiplier(level)
        alpha = 1 - level
        if self.method == "sidak":
            alpha = -math.expm1(math.log(level) / self.size)
        elif self.method != "none":
            alpha /= self.size
        return -special.stdtrit(self.df, alpha if self.side else alpha / 2)

    def _for_each_df(self, compute: Callable[["Adjustment", Any], Any]) -> Array:
        """`compute` of the same with one number as `df`, and the positions that have it."""
        found, flat = np.empty(self.df.shape), self.df.ravel()
        order = np.argsort(flat)
        runs = np.split(order, np.flatnonzero(np.diff(flat[order]) > 1e-10 * flat[order][1:]) + 1)
        for run in progress(runs, len(runs), "adjusting"):
            chosen = np.unravel_index(run, self.df.shape)
            found[chosen] = compute(replace(self, df=float(flat[run[0]])), chosen)
        return np.where(np.isnan(self.df), np.nan, found)

    def _tukey(self, t: Array) -> Array:
        q = math.sqrt(2) * np.abs(t).ravel()
        return range_p_value(q, means_in_family(self.size), self.df).reshape(t.shape)

    def _dunnett(self, t: Array) -> Array:
        """emmeans' approximation to Dunnett's test, which lies between Tukey's and Sidak's."""
        independent = _sidak(t_p_value(t, self.df), self.size)
        return ((self.size - 1) * self._tukey(t) + independent) / self.size

    def _dunnett_multiplier(self, level: float) -> float:
        from scipy.optimize import brentq

        def gap(t: float) -> float:
            return math.log(self._dunnett(np.array([t]))[0]) - math.log1p(-level)

        bonferroni = t_multiplier(1 - (1 - level) / self.size, self.df)
        return float(brentq(gap, t_multiplier(level, self.df), bonferroni, xtol=1e-11))


def _sidak(p: Array, size: int) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(-np.expm1(size * np.log1p(-p)))


def _stepwise(p: Array, method: str) -> Array:
    """Holm's step-down method, or one of the step-up methods, along each row."""
    size, order = p.shape[1], np.argsort(p, axis=1)
    ranks = np.arange(1, size + 1)
    factors = size + 1 - ranks if method in ("holm", "hochberg") else size / ranks
    scaled = np.take_along_axis(p, order, axis=1) * factors
    if method == "BY":
        scaled *= (1 / ranks).sum()
    if method == "holm":
        scaled = np.maximum.accumulate(scaled, axis=1)
    else:
        scaled = np.minimum.accumulate(scaled[:, ::-1], axis=1)[:, ::-1]
    adjusted = np.empty(p.shape)
    np.put_along_axis(adjusted, order, np.minimum(scaled, 1.0), axis=1)
    return adjusted
