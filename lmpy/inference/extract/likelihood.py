"""The size of the errors, the likelihood and the criteria that are built on it."""

import math

import numpy as np

from lmpy.errors import LmpyError
from lmpy.fit import Fit, generic
from lmpy.model import Model


@generic
def sigma(model: Fit, /) -> float:
    """The residual standard error.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    float

    Examples
    --------
    >>> from lmpy import datasets, lm, sigma
    >>> cats = datasets.load("cats")
    >>> round(sigma(lm("Hwt ~ Bwt", data=cats)), 3)
    1.452
    """
    return math.sqrt(model.variance)


@generic
def deviance(model: Fit, /) -> float:
    """The weighted residual sum of squares.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    float

    Examples
    --------
    >>> from lmpy import datasets, deviance, lm
    >>> cats = datasets.load("cats")
    >>> round(deviance(lm("Hwt ~ Bwt", data=cats)), 2)
    299.53
    """
    return float(model.factorization.rss)


def gaussian_log_lik(rss: float, n: int, sum_log_weights: float) -> float:
    """The log-likelihood of n normal errors, at the variance that maximizes it."""
    if rss == 0:
        return math.inf
    return (sum_log_weights - n * (math.log(2 * math.pi * rss / n) + 1)) / 2


@generic
def log_lik(model: Fit, /, reml: bool = False) -> float:
    """The Gaussian log-likelihood at its maximum.

    Parameters
    ----------
    model : LmResult
    reml : bool
        Give the restricted likelihood instead.

    Returns
    -------
    float

    Examples
    --------
    >>> from lmpy import datasets, lm, log_lik
    >>> cats = datasets.load("cats")
    >>> round(log_lik(lm("Hwt ~ Bwt", data=cats)), 2)
    -257.06
    """
    solved = model.factorization
    n = model.df_residual if reml else model.counts.n_obs
    value = gaussian_log_lik(solved.rss, n, model.counts.sum_log_weights)
    if reml:
        value -= np.log(np.abs(solved.r[np.arange(solved.rank), solved.kept])).sum()
    return float(value)


def penalized(log_likelihood: float, parameters: int, k: float) -> float:
    """An information criterion that charges `k` for each parameter."""
    if isinstance(k, Model):
        raise LmpyError("aic() takes one model; compare(m1, m2) sets several side by side.")
    return -2 * log_likelihood + k * parameters


@generic
def aic(model: Fit, /, k: float = 2.0) -> float:
    """Akaike's information criterion, counting sigma as a parameter.

    Parameters
    ----------
    model : LmResult
    k : float
        The penalty for each parameter.

    Returns
    -------
    float

    Examples
    --------
    >>> from lmpy import aic, datasets, lm
    >>> cats = datasets.load("cats")
    >>> round(aic(lm("Hwt ~ Bwt", data=cats)), 2)
    520.12
    """
    return penalized(log_lik(model), model.rank + 1, k)


@generic
def bic(model: Fit, /) -> float:
    """The Bayesian information criterion.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    float

    Examples
    --------
    >>> from lmpy import bic, datasets, lm
    >>> cats = datasets.load("cats")
    >>> round(bic(lm("Hwt ~ Bwt", data=cats)), 2)
    529.03
    """
    return aic(model, k=math.log(model.counts.n_obs))
