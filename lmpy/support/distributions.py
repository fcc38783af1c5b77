"""Densities, tails and quantiles without scipy.stats, which is slow to import."""

from typing import Any

import numpy as np
from scipy import special


def gaussian_density(x: Any) -> Any:
    """The density of the standard Gaussian."""
    return np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


def t_p_value(statistic: Any, df: Any) -> Any:
    """The two-sided p-value of a t statistic."""
    p = 2 * special.stdtr(df * 1.0, -np.abs(statistic))
    if p.all():
        return p
    with np.errstate(over="ignore"):
        return _beyond_underflow(p, np.square(statistic, dtype=float), 1, df)


def t_multiplier(level: float, df: Any) -> Any:
    """The number of standard errors on each side of a t interval."""
    return -special.stdtrit(df, (1 - level) / 2)


def f_p_value(statistic: Any, df1: Any, df2: Any) -> Any:
    """The upper tail of the F distribution."""
    p = special.fdtrc(df1, df2, statistic)
    return p if p.all() else _beyond_underflow(p, statistic, df1, df2)


def _beyond_underflow(p: Any, f: Any, df1: Any, df2: Any) -> Any:
    """SciPy's usual tails give 0 below 1e-308. R goes on to 1e-323, as does this slower one."""
    with np.errstate(all="ignore"):
        share = 1 / (1 + np.divide(df2, np.multiply(df1, f)))
    tiny = (p == 0) & np.isfinite(df2)
    halves = np.divide(df1, 2), np.divide(df2, 2)
    return special.betaincc(*halves, share, out=np.array(p), where=tiny)[()]


def chisq_p_value(statistic: Any, df: Any) -> Any:
    """The upper tail of the chi-square distribution."""
    return special.chdtrc(df, statistic)
