"""Densities, tails and quantiles without scipy.stats, which is slow to import."""

from typing import Any

import numpy as np
from scipy import special


def gaussian_density(x: Any) -> Any:
    """The density of the standard Gaussian."""
    return np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


def t_p_value(statistic: Any, df: Any) -> Any:
    """The two-sided p-value of a t statistic."""
    return 2 * special.stdtr(df * 1.0, -np.abs(statistic))


def t_multiplier(level: float, df: Any) -> Any:
    """The number of standard errors on each side of a t interval."""
    return -special.stdtrit(df, (1 - level) / 2)


def f_p_value(statistic: Any, df1: Any, df2: Any) -> Any:
    """The upper tail of the F distribution."""
    p = special.fdtrc(df1, df2, statistic)
    if p.all():
        return p
    # fdtrc gives 0 below 1e-308. R goes on to 1e-323, and so does this slower function.
    with np.errstate(all="ignore"):
        share = 1 / (1 + np.divide(df2, np.multiply(df1, statistic)))
    return np.where(p == 0, special.betaincc(np.divide(df1, 2), np.divide(df2, 2), share), p)[()]


def chisq_p_value(statistic: Any, df: Any) -> Any:
    """The upper tail of the chi-square distribution."""
    return special.chdtrc(df, statistic)
