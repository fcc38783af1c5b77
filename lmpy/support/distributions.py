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
    return special.fdtrc(df1, df2, statistic)


def chisq_p_value(statistic: Any, df: Any) -> Any:
    """The upper tail of the chi-square distribution."""
    return special.chdtrc(df, statistic)
