"""Bias-corrected and accelerated intervals, as they are and expanded for small samples."""

from typing import Any

import numpy as np
from scipy import special

from lmpy.protocol import HasCovariance, ResampledCovariance, offers
from lmpy.resampling.limit_rules import Quantiles, quantiles
from lmpy.resampling.run import Run, spread
from lmpy.resampling.studentizing import assumes_equal_errors
from lmpy.support.arrays import Array

# The jackknife can overstate the spread of a statistic that is not smooth without limit.
_MAX_JACKKNIFE_RATIO = 1.5


def bca_rule(run: Run, values: Array) -> Quantiles:
    """Efron's BCa interval, with the acceleration from the jackknife."""
    acceleration = 0.0 if run.is_symmetric else acceleration_of(run.influence())
    return _accelerated(
        values, special.ndtri(_share_under(values, run.target.estimate)), acceleration
    )


def expanded_rule(run: Run, values: Array) -> Quantiles:
    """BCa, stretched about its middle for a spread that is too small and is itself uncertain.

    The stretch is from the normal's quantiles to those of t (Hesterberg, The American
    Statistician 69, 2015), and from the bootstrap's standard error up to the jackknife's. The
    degrees of freedom are Satterthwaite's, from the spread of the squared influence values.
    """
    scheme, model, estimate = run.scheme, run.scheme.model, run.target.estimate
    estimated = np.count_nonzero(~np.isnan(model.coef_array))
    left = model.df_residual if offers(model, HasCovariance) else model.frame.n_obs - estimated
    df: Any = max(1, min(left, scheme.units.count - 1))
    count = np.maximum(np.isfinite(values).sum(axis=0), 1)
    bias: Any = special.ndtri(_share_under(values, estimate, margin=1 / (count + 1)))
    acceleration: Any = 0.0
    ratio: Any = 1.0
    if offers(model, ResampledCovariance):  # it jumps as rows go, so neither can be measured
        bias = 0.0
    elif not (model.is_correlated or (run.is_symmetric and assumes_equal_errors(scheme))):
        influence = run.influence()
        acceleration = acceleration_of(influence)
        if not assumes_equal_errors(scheme):
            squares = np.square(influence - influence.mean(axis=0))
            with np.errstate(divide="ignore", invalid="ignore"):
                df = np.fmin(df, 2 * len(squares) * squares.mean(axis=0) ** 2 / squares.var(axis=0))
                ratio = np.sqrt((len(squares) - 1) * squares.mean(axis=0)) / spread(values)
            ratio = np.clip(np.nan_to_num(ratio), 1, _MAX_JACKKNIFE_RATIO)
    rule = _accelerated(
        np.sort(np.where(np.isfinite(values), values, np.nan), 0), bias, acceleration
    )
    shares = np.minimum(np.arange(1, len(values) + 1)[:, None], count) / (count + 1)
    tails = np.clip(0.5 - np.abs(rule.restore(shares) - 0.5), 1e-9, 0.499)
    middle = quantiles(values, rule.adjust(np.full((1, values.shape[1]), 0.5)))
    stretch = ratio * special.stdtrit(df, tails) / special.ndtri(tails)
    rule.sample = middle + (rule.sample - middle) * stretch
    return rule


def acceleration_of(influence: Array) -> Array:
    """BCa's acceleration: a sixth of the skewness of the jackknife's influence values."""
    size = np.linalg.norm(influence, axis=0)
    return np.asarray(((influence / np.where(size > 0, size, 1)) ** 3).sum(axis=0) / 6)


def _share_under(values: Array, estimate: Array, margin: Array | None = None) -> Array:
    """The share of the replicates below the estimate. Without a `margin`, 0 and 1 are NaN."""
    count = np.isfinite(values).sum(axis=0)
    # A resample that repeats the data differs from the estimate only by rounding.
    gaps = np.where(np.abs(values - estimate) <= 1e-10 * spread(values), 0.0, values - estimate)
    share = ((gaps < 0).sum(axis=0) + (gaps == 0).sum(axis=0) / 2) / np.maximum(count, 1)
    if margin is None:
        return np.where((share == 0) | (share == 1), np.nan, share)
    return np.asarray(np.clip(share, margin, 1 - margin))


def _accelerated(values: Array, bias: Any, acceleration: Any) -> Quantiles:
    def bend(z: Array, by: Array) -> Array:
        """z / (1 - by z), which is infinite from its pole onwards."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(np.isinf(z), z, z / np.maximum(1 - by * z, 0.0))

    return Quantiles(
        values,
        lambda tails: special.ndtr(bias + bend(bias + special.ndtri(tails), acceleration)),
        lambda ends: special.ndtr(bend(special.ndtri(ends) - bias, -acceleration) - bias),
    )
