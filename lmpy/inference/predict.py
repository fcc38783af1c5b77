"""Predictions, their standard errors and their intervals."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.design.frame import ModelFrame
from lmpy.design.matrix import DesignMatrix
from lmpy.design.newdata import NewRows, Rows, per_row, rows_to_predict
from lmpy.distributions import t_multiplier
from lmpy.errors import LmpyError, check_choice, check_level, name_rows, warn
from lmpy.fit import Fit, generic
from lmpy.inference.covariance import Covariance, resolve_vcov
from lmpy.inference.estimable import non_estimable
from lmpy.inference.noted import with_notes
from lmpy.inference.response import ResponseScale, response_scale
from lmpy.inference.terms import TermShares
from lmpy.quick import label_index


@generic
def predict(
    model: Fit,
    /,
    newdata: Any = None,
    *,
    interval: str | None = None,
    level: float = 0.95,
    se_fit: bool = False,
    type: str = "response",
    terms: Any = None,
    weights: Any = None,
    offset: Any = None,
    vcov: Any = None,
    scale: str | None = None,
) -> Any:
    """Predict the response, for new rows or for those of the fit.

    Parameters
    ----------
    model : fitted model
    newdata : DataFrame or dict, optional
    interval : {None, "confidence", "prediction"}
        An interval for the mean, or for a new observation.
    level : float
    se_fit : bool
        Add the standard error of the mean.
    type : {"response", "terms"}
        "terms" gives each term's share, less its mean in the fit. The rest of the prediction,
        but for any offset, is in ``attrs["constant"]``.
    terms : str or list of str, optional
        The terms wanted; all by default.
    weights : float, str or array, optional
        The weights of the new observations, for prediction intervals.
    offset : float, str or array, optional
        Needed when the model's ``offset`` argument was an array.
    vcov : str or matrix, optional
        The covariance for `interval` and `se_fit`: a type's name, or a matrix from `vcov`.
    scale : {None, "link", "response"}
        "response" undoes a log, square-root, Box-Cox or similar transformation of the response.
        That gives its conditional median, not its mean.

    Returns
    -------
    Series or DataFrame
        One row for each row of `newdata`, NaN where a value is missing or the prediction is
        not estimable. With `interval` or `se_fit`: columns fit, lwr, upr and se_fit,
        each of which has a column for each term if `type` is "terms".

    Examples
    --------
    >>> from lmpy import datasets, lm, predict
    >>> cats = datasets.load("cats")
    >>> m = lm("Hwt ~ Bwt", data=cats)
    >>> predict(m, {"Bwt": [3.0]}, interval="prediction").round(2)
         fit   lwr    upr
    0  11.75  8.86  14.63
    """
    check_choice("interval", interval, (None, "none", "confidence", "prediction"))
    check_choice("type", type, ("response", "terms"))
    check_choice("scale", scale, (None, "link", "response"))
    check_level(level)
    if type == "terms" and scale == "response":
        raise LmpyError('Terms add up only on the scale of the fit, so scale="response" has none.')
    if terms is not None and type != "terms":
        raise LmpyError('terms= is for type="terms".')
    back = response_scale(model) if scale == "response" else None
    rows, design = rows_to_predict(model, newdata, offset)
    has_spread = se_fit or interval in ("confidence", "prediction")
    covariance = resolve_vcov(model, vcov) if has_spread else None
    mean, variance = _means(model, rows, design, covariance if type == "response" else None)
    columns, shares = {"fit": mean}, None
    if type == "terms":
        shares = TermShares.of(model, design, terms)
        columns["fit"] = _blanked(shares.values(), mean, rows)
        variance = None if covariance is None else shares.variances(covariance)
    if variance is not None:
        variance[np.isnan(columns["fit"])] = np.nan
        if interval == "confidence":
            columns |= _limits(model, columns["fit"], variance, level)
        if interval == "prediction":
            noise = model.variance * relative_variance(model, rows, mean, weights)
            columns |= _limits(model, columns["fit"], (variance.T + noise).T, level)
        if se_fit:
            columns["se_fit"] = np.sqrt(variance)
    notes = [] if covariance is None else covariance.notes
    if shares is not None:
        return with_notes(_terms_table(columns, shares, rows), notes)
    if back is not None:
        columns = _transformed(columns, back)
    if len(columns) == 1:
        return rows.labelled(columns["fit"])
    table = rows.labelled(np.array(list(columns.values())).T, _labels(*columns))
    return with_notes(table, notes)


@cache
def _labels(*names: str) -> pd.Index:
    return label_index(names)


def _means(
    model: Fit, rows: Rows, design: DesignMatrix, covariance: Covariance | None
) -> tuple[Array, Array | None]:
    """The predictions and, given a covariance, their variances."""
    with np.errstate(invalid="ignore"):
        if covariance is None:
            mean, variance = model.linear_predictor(design), None
        else:
            mean, variance = covariance.means_and_variances(design)
    if rows.offset is not None:
        mean += rows.offset
    if model.rank < model.spec.p and isinstance(rows, NewRows):
        _blank_non_estimable(mean, non_estimable(model, design), rows)
    return mean, variance


def _limits(model: Fit, fit: Array, variance: Array, level: float) -> dict[str, Array]:
    margin = np.sqrt(variance)
    margin *= t_multiplier(level, model.df_residual)
    return {"lwr": fit - margin, "upr": fit + margin}


def _blanked(values: Array, mean: Array, rows: Rows) -> Array:
    """Terms are NaN where the whole is not estimable, but need no offset."""
    unknown = np.isnan(mean)
    values[unknown if rows.offset is None else unknown & ~np.isnan(rows.offset)] = np.nan
    return values


def _terms_table(columns: dict[str, Array], shares: TermShares, rows: Rows) -> pd.DataFrame:
    values, labels = columns["fit"], label_index(shares.labels)
    if len(columns) > 1:
        values = np.hstack(list(columns.values()))
        labels = pd.MultiIndex.from_product([list(columns), labels])
    table = rows.labelled(values, labels)
    table.attrs["constant"] = shares.constant
    return table


def _transformed(columns: dict[str, Array], back: ResponseScale) -> dict[str, Array]:
    """Limits go through the inverse, and standard errors by the delta method."""
    result = {"fit": back.inverse(columns["fit"])}
    if "lwr" in columns:
        a, b = back.inverse(columns["lwr"]), back.inverse(columns["upr"])
        result["lwr"], result["upr"] = np.minimum(a, b), np.maximum(a, b)
    if "se_fit" in columns:
        result["se_fit"] = columns["se_fit"] * np.abs(back.slope(columns["fit"]))
    return result


def _blank_non_estimable(mean: Array, broken: Array, rows: Rows) -> None:
    if broken.any():
        mean[broken] = np.nan
        positions = np.flatnonzero(broken) if rows.rows is None else rows.rows[broken]
        warn(
            f"The prediction is NaN in {name_rows(rows.source.index, positions)}: the fit is "
            "rank-deficient, and the data held no such combination of predictors."
        )


def relative_variance(model: Any, rows: Rows, mean: Array, given: Any) -> Array | float:
    """The variance of a new observation, as a multiple of the variance at weight 1."""
    if isinstance(rows, ModelFrame) and given is None and rows.weights is not None:
        return 1 / np.where(rows.weights > 0, rows.weights, np.nan)
    modelled = isinstance(rows, NewRows) and isinstance(model, Fit)
    ratio = model.variance_ratio(rows, mean) if modelled else None
    variance = 1.0 if ratio is None else ratio
    if given is not None:
        weights = per_row(rows.source, "weights", given)
        weights = weights if rows.rows is None else weights[rows.rows]
        if (weights <= 0).any():
            raise LmpyError("The weights of new observations must be positive.")
        return variance / weights
    if model.counts.weighted and (ratio is None or "weights" in model.call.options):
        warn("The fit is weighted; weight 1 is assumed for new rows. Pass weights= to change that.")
    return variance
