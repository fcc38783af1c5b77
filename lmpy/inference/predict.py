"""Predictions, their standard errors and their intervals."""

from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.design.frame import ModelFrame
from lmpy.design.newdata import NewRows, new_rows, per_row
from lmpy.distributions import t_multiplier
from lmpy.errors import LmpyError, check_choice, check_level, name_rows, warn
from lmpy.fit import Fit, generic
from lmpy.inference.estimable import non_estimable
from lmpy.printing.tables import label_index


@generic
def predict(
    model: Fit,
    /,
    newdata: Any = None,
    *,
    interval: str | None = None,
    level: float = 0.95,
    se_fit: bool = False,
    weights: Any = None,
    offset: Any = None,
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
    weights : float, str or array, optional
        The weights of the new observations, for prediction intervals.
    offset : float, str or array, optional
        Needed when the model's ``offset`` argument was an array.

    Returns
    -------
    Series or DataFrame
        One row for each row of `newdata`, NaN where a value is missing or the prediction is
        not estimable. With `interval` or `se_fit`: columns fit, lwr, upr and se_fit.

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
    check_level(level)
    rows: ModelFrame | NewRows
    if newdata is None:
        if offset is not None:
            raise LmpyError("offset= is for new rows, so it needs newdata.")
        rows, design = model.frame, model.design
    else:
        rows = new_rows(model.spec, newdata, offset)
        design = rows.design
    with np.errstate(invalid="ignore"):
        mean = model.linear_predictor(design)
    if rows.offset is not None:
        mean += rows.offset
    if newdata is not None and model.rank < model.spec.p:
        _blank_non_estimable(mean, non_estimable(model, design), rows)
    if interval in (None, "none") and not se_fit:
        return rows.labelled(mean)
    solved = model.factorization
    leverage = design.shifted(solved.shift).row_norms(solved.spread(solved.centred_inverse))
    variance = np.where(np.isnan(mean), np.nan, model.variance * leverage)
    columns = {"fit": mean}
    if interval in ("confidence", "prediction"):
        noise = (
            model.variance / _new_weights(model, rows, weights) if interval == "prediction" else 0
        )
        margin = t_multiplier(level, model.df_residual) * np.sqrt(variance + noise)
        columns |= {"lwr": mean - margin, "upr": mean + margin}
    if se_fit:
        columns["se_fit"] = np.sqrt(variance)
    return rows.labelled(np.array(list(columns.values())).T, label_index(list(columns)))


def _blank_non_estimable(mean: Array, broken: Array, rows: ModelFrame | NewRows) -> None:
    if broken.any():
        mean[broken] = np.nan
        positions = np.flatnonzero(broken) if rows.rows is None else rows.rows[broken]
        warn(
            f"The prediction is NaN in {name_rows(rows.source.index, positions)}: the fit is "
            "rank-deficient, and the data held no such combination of predictors."
        )


def _new_weights(model: Fit, rows: ModelFrame | NewRows, given: Any) -> Array | float:
    if given is not None:
        weights = per_row(rows.source, "weights", given)
        weights = weights if rows.rows is None else weights[rows.rows]
        if (weights <= 0).any():
            raise LmpyError("The weights of new observations must be positive.")
        return weights
    if isinstance(rows, ModelFrame) and rows.weights is not None:
        return np.where(rows.weights > 0, rows.weights, np.nan)
    if model.counts.weighted:
        warn("The fit is weighted; weight 1 is assumed for new rows. Pass weights= to change that.")
    return 1.0
