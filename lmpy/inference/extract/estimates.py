"""The coefficients, fitted values, residuals and counts of any fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError, check_choice
from lmpy.fit import Fit
from lmpy.inference.terms import partial_residuals


def fitted_attribute(model: Any, name: str, asked: str) -> Any:
    """An attribute that any fitted model has, or an error that names the function `asked`."""
    if not hasattr(type(model), name) and name not in getattr(model, "__dict__", ()):
        raise LmpyError(f"{asked}() needs a fitted model, not {type(model).__name__}.")
    return getattr(model, name)


def coef(model: Any, /) -> pd.Series:
    """The coefficients, with NaN for aliased columns.

    Parameters
    ----------
    model : fitted model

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
    return fitted_attribute(model, "coefficients", "coef")


def fitted(model: Any, /) -> pd.Series:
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
    return fitted_attribute(model, "fitted_values", "fitted")


def residuals(model: Any, /, type: str = "response") -> Any:
    """The residuals.

    Parameters
    ----------
    model : fitted model
    type : {"response", "working", "pearson", "deviance", "partial"}
        The first two are the response less the fit; the next two multiply that by the square
        root of the weight. Partial residuals add each term's share of the fit back.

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
    if hasattr(model.__class__, "residuals_of_type"):
        return model.residuals_of_type(type)
    check_choice("type", type, ("response", "working", "pearson", "deviance", "partial"))
    if type == "partial":
        if not isinstance(model, Fit):
            kind = model.__class__.__name__
            raise LmpyError(
                f"Partial residuals need a model of one response from lm(), not {kind}."
            )
        return partial_residuals(model)
    plain = fitted_attribute(model, "residuals", "residuals")
    if type in ("response", "working") or model.frame.weights is None:
        return plain
    return plain.mul(model.frame.labelled(np.sqrt(model.frame.weights)).to_numpy(), axis=0)


def nobs(model: Any, /) -> int:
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
    return int(fitted_attribute(model, "counts", "nobs").n_obs)


def df_residual(model: Any, /) -> int:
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
    return int(fitted_attribute(model, "df_residual", "df_residual"))
