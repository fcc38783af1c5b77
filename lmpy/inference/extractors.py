"""What is read off any fitted model: coefficients, residuals, counts, scale and likelihood."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, TypeAlias, cast, get_args, overload

import numpy as np
import pandas as pd

from lmpy.inference.term_shares import partial_residuals
from lmpy.printing.document import Printed
from lmpy.protocol import (
    HasCovariance,
    HasLikelihood,
    HasScale,
    HasSquares,
    Model,
    SeveralResponses,
    needs,
    offers,
    require,
)
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError


@overload
def coef(model: Model, /) -> pd.Series: ...
@overload
def coef(model: Printed, /, size: int = ..., place: int = ...) -> Any: ...
@needs(Model, also=Printed)
def coef(model: Any, /, size: int | None = None, place: int = 1) -> Any:
    """The coefficients, with NaN for aliased columns.

    Parameters
    ----------
    model : fitted model, summary, or the result of `regsubsets`
        A summary gives its table of coefficients, as in R.
    size, place : int
        For best subsets, the number of columns, and the subset's rank among those of that size.

    Returns
    -------
    Series
        Indexed by R's names; a DataFrame if there are several responses.

    Examples
    --------
    >>> from lmpy import coef, datasets, lm
    >>> cats = datasets.load("cats")
    >>> coef(lm("Hwt ~ Sex + Bwt", data=cats)).round(4).to_dict()
    {'(Intercept)': -0.415, 'SexM': -0.0821, 'Bwt': 4.0758}
    """
    if size is not None or place != 1:
        raise TypeError(f"coef() takes no other argument for a {type(model).__name__}.")
    if not isinstance(model, Model) and isinstance(model, Mapping):
        return {label: coef(one) for label, one in model.items()}
    if not hasattr(model, "coefficients"):
        require(model, Model, "coef()")
    return model.coefficients


@needs(Model)
def fitted(model: Model, /) -> pd.Series:
    """The fitted values, including any offset.

    Parameters
    ----------
    model : fitted model

    Returns
    -------
    Series
        Labelled by the data's index.

    Examples
    --------
    >>> from lmpy import datasets, fitted, lm
    >>> mtcars = datasets.load("mtcars")
    >>> fitted(lm("mpg ~ wt", data=mtcars)).head(1).round(2).to_dict()
    {'Mazda RX4': 23.28}
    """
    return model.fitted_values


ResidualType: TypeAlias = Literal[
    "response", "working", "pearson", "deviance", "normalized", "partial"
]


@needs(Model)
def residuals(model: Model, /, type: ResidualType = "response") -> pd.Series | pd.DataFrame:
    """The residuals.

    Parameters
    ----------
    model : fitted model
    type : {"response", "working", "pearson", "deviance", "normalized", "partial"}
        The first two are the response less the fit; the next two multiply that by the square
        root of the weight. As in R, Pearson residuals of `gls` and `nls` are also divided by
        sigma. Normalized ones have their scale and any correlation taken out. Partial
        residuals add each term's share of the fit back.

    Returns
    -------
    Series
        Labelled by the data's index. For partial residuals, a DataFrame with a column a term.

    Examples
    --------
    >>> from lmpy import datasets, lm, residuals
    >>> mtcars = datasets.load("mtcars")
    >>> residuals(lm("mpg ~ wt", data=mtcars)).head(1).round(2).to_dict()
    {'Mazda RX4': -2.28}
    """
    check_choice("type", type, get_args(ResidualType))
    if type in ("response", "working"):
        return model.residuals
    if offers(model, SeveralResponses):
        return pd.concat({y: residuals(fit, type) for y, fit in model.responses.items()}, axis=1)
    if type == "partial":
        return partial_residuals(model)
    if type == "normalized":
        scale = require(model, HasScale, 'type="normalized"').error_scale or np.nan
        return model.frame.labelled(model.decorrelate(model.weighted_residuals / scale))
    values = model.pearson_array if type == "pearson" else model.weighted_residuals
    return model.frame.labelled(values.copy())


@needs(Model)
def nobs(model: Model, /) -> int:
    """The number of rows in the fit, not counting those of zero weight.

    Parameters
    ----------
    model : fitted model

    Returns
    -------
    int

    Examples
    --------
    >>> from lmpy import datasets, lm, nobs
    >>> airquality = datasets.load("airquality")
    >>> nobs(lm("Ozone ~ Wind", data=airquality))
    116
    """
    return int(model.counts.n_obs)


@needs(HasCovariance)
def df_residual(model: HasCovariance, /) -> int:
    """The residual degrees of freedom.

    Parameters
    ----------
    model : fitted model

    Returns
    -------
    int

    Examples
    --------
    >>> from lmpy import datasets, df_residual, lm
    >>> cats = datasets.load("cats")
    >>> df_residual(lm("Hwt ~ Bwt", data=cats))
    142
    """
    return int(model.df_residual)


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
