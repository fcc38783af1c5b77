"""Densities, tails and quantiles without scipy.stats, which is slow to import."""

from typing import Any

import numpy as np
from scipy import special

_TAIL_TERMS = 100


def gaussian_density(x: Any) -> Any:
    """The density of the standard Gaussian."""
    return np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


def t_p_value(statistic: Any, df: Any) -> Any:
    """The two-sided p-value of a t statistic."""
    p = 2 * special.stdtr(df * 1.0, -np.abs(statistic))
    return (
        p if np.count_nonzero(p) == p.size else _below_normal_range(p, np.square(statistic), 1, df)
    )


def t_multiplier(level: float, df: Any) -> Any:
    """The number of standard errors on each side of a t interval."""
    return -special.stdtrit(df, (1 - level) / 2)


def f_p_value(statistic: Any, df1: Any, df2: Any) -> Any:
    """The upper tail of the F distribution."""
    p = special.fdtrc(df1, df2, statistic)
    return p if p.all() else _below_normal_range(p, statistic, df1, df2)


def _below_normal_range(p: Any, f: Any, df1: Any, df2: Any) -> Any:
    """SciPy gives 0 below 1e-308, where R goes on to 1e-323; the beta series covers that gap."""
    a, b = np.divide(df2, 2), np.divide(df1, 2)
    with np.errstate(all="ignore"):
        x = a / (a + b * f)
        log_first = a * np.log(x) + b * np.log1p(-x) - np.log(a) - special.betaln(a, b)
        gap = (p == 0) & (log_first > -760)
        if not gap.any():
            return p
        ratios = [(b - k) / (a + k) * x / (1 - x) for k in range(1, _TAIL_TERMS)]
        series = (1 + np.cumprod(ratios, axis=0).sum(axis=0)) / (1 - x)
        return np.where(gap & (series > 0), np.exp(log_first + np.log(series)), p)[()]


def chisq_p_value(statistic: Any, df: Any) -> Any:
    """The upper tail of the chi-square distribution."""
    return special.chdtrc(df, statistic)
