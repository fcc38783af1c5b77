"""The plain facts of a fitted model, under R's names."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from lmpy.design.spec import make_unique
from lmpy.design.values import Factor, Logical, Matrix, Value, cells, take
from lmpy.errors import LmpyError, check_choice
from lmpy.fit import Fit, generic
from lmpy.inference.terms import partial_residuals
from lmpy.model import Model
from lmpy.quick import float_frame, label_index


def _attribute(model: Any, name: str, asked: str) -> Any:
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
    return _attribute(model, "coefficients", "coef")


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
    return _attribute(model, "fitted_values", "fitted")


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
    plain = _attribute(model, "residuals", "residuals")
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
    return int(_attribute(model, "counts", "nobs").n_obs)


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
    return int(_attribute(model, "df_residual", "df_residual"))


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
    if solved.rss == 0:
        return math.inf
    value = (model.counts.sum_log_weights - n * (math.log(2 * math.pi * solved.rss / n) + 1)) / 2
    if reml:
        value -= np.log(np.abs(solved.r[np.arange(solved.rank), solved.kept])).sum()
    return float(value)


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
    return -2 * log_lik(model) + k * (model.rank + 1)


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


def model_matrix(model: Model, /) -> pd.DataFrame:
    """The design matrix, written out in full.

    Parameters
    ----------
    model : fitted model

    Returns
    -------
    DataFrame
        A row for each row of the fit. ``attrs["assign"]`` gives each column's term.

    Examples
    --------
    >>> from lmpy import datasets, lm, model_matrix
    >>> cats = datasets.load("cats")
    >>> list(model_matrix(lm("Hwt ~ Sex * Bwt", data=cats)))
    ['(Intercept)', 'SexM', 'Bwt', 'SexM:Bwt']
    """
    values = _attribute(model, "design", "model_matrix").dense()
    table: pd.DataFrame = float_frame(values, model.frame.index, model.spec.names)
    table.attrs["assign"] = model.spec.assign.tolist()
    return table


def model_frame(model: Model, /) -> pd.DataFrame:
    """The formula's variables, evaluated, on the rows of the fit.

    Parameters
    ----------
    model : fitted model

    Returns
    -------
    DataFrame
        A variable of several columns, such as a spline, has one column for each. Weights come
        last as "(weights)", and the total offset as "(offset)" if one was an argument.

    Examples
    --------
    >>> from lmpy import datasets, lm, model_frame
    >>> mtcars = datasets.load("mtcars")
    >>> list(model_frame(lm("log(mpg) ~ wt", data=mtcars, weights="qsec")))
    ['log(mpg)', 'wt', '(weights)']
    """
    frame = _attribute(model, "frame", "model_frame")
    columns: dict[str, Any] = {}
    for node, value in zip(model.spec.terms.variables, frame.values):
        columns |= _as_columns(getattr(node, "name", node.text), take(value, frame.positions))
    if frame.weights is not None:
        columns["(weights)"] = frame.weights
    if model.spec.offset is not None:
        columns["(offset)"] = frame.offset
    if all(column.dtype == float for column in columns.values()):
        values = np.array(list(columns.values())).T
        return float_frame(values, frame.index, label_index(list(columns)))
    return pd.DataFrame(columns).set_axis(frame.index)


def _as_columns(name: str, value: Value) -> dict[str, Any]:
    if isinstance(value, Factor):
        used = value.recoded(value.used_levels())
        return {name: pd.Categorical.from_codes(used.codes, used.levels, used.ordered)}
    if isinstance(value, Matrix):
        suffixes = value.names if len(value.names) > 1 else [""]
        return {name + s: column for s, column in zip(make_unique(list(suffixes)), value.values.T)}
    if isinstance(value, Logical):
        flags, missing = value.values.astype(bool), np.isnan(value.values)
        return {name: pd.arrays.BooleanArray(flags, missing) if missing.any() else flags}
    return {name: cells(value)}


@generic
def effects(model: Fit, /) -> pd.Series:
    """The response in the orthogonal basis of the QR factorization, with R's signs.

    This builds the design matrix in full.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    Series
        One value for each row of positive weight. The first carry the coefficients' names.

    Examples
    --------
    >>> from lmpy import datasets, effects, lm
    >>> cats = datasets.load("cats")
    >>> effects(lm("Hwt ~ Bwt", data=cats)).head(2).round(2).to_dict()
    {'(Intercept)': -127.57, 'Bwt': 23.41}
    """
    frame, kept = model.frame, model.factorization.kept
    x, y = model.design.dense()[:, kept], frame.target[:, None]
    if frame.weights is not None:
        roots = np.sqrt(frame.weights)[:, None]
        x, y = (x * roots)[frame.weights > 0], (y * roots)[frame.weights > 0]
    if len(kept):
        packed, scales = lapack.dgeqrf(x)[:2]
        y = lapack.dormqr("L", "T", packed, scales, y, 64)[0]
    labels = [*model.spec.names[kept], *[""] * (len(y) - len(kept))]
    return pd.Series(y[:, 0], index=label_index(labels), copy=True)
