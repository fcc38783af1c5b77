"""The size of the errors, the likelihood and the criteria that are built on it."""

import math
from numbers import Real
from typing import cast

from lmpy.protocol import HasLikelihood, HasScale, HasSquares, Model, needs
from lmpy.support.errors import LmpyError


@needs(HasScale)
def sigma(model: Model, /) -> float:
    """The residual standard error.

    Parameters
    ----------
    model : fitted model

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
    return cast(float, model.error_scale)


@needs(HasSquares)
def deviance(model: HasSquares, /) -> float:
    """The weighted residual sum of squares.

    Parameters
    ----------
    model : fitted model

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
    return float(model.rss)


@needs(HasLikelihood)
def log_lik(model: HasLikelihood, /, reml: bool | None = None) -> float:
    """The Gaussian log-likelihood at its maximum.

    Parameters
    ----------
    model : fitted model
    reml : bool, optional
        Whether to give the restricted likelihood. By default, only after a fit by REML.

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
    return model.likelihood(reml).value


@needs(HasLikelihood)
def aic(model: HasLikelihood, /, k: float = 2.0) -> float:
    """Akaike's information criterion, counting sigma as a parameter.

    Parameters
    ----------
    model : fitted model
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
    if not isinstance(k, Real):
        raise LmpyError("aic() takes one model; compare(m1, m2) sets several side by side.")
    return model.likelihood().criterion(k)


@needs(HasLikelihood)
def bic(model: HasLikelihood, /) -> float:
    """The Bayesian information criterion.

    Parameters
    ----------
    model : fitted model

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
    found = model.likelihood()
    return found.criterion(math.log(found.n))
