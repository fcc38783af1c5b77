"""Predictions, their standard errors and their intervals."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, Literal, TypeAlias, TypeVar, cast, overload

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.estimable import non_estimable
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.design.newdata import NewRows, Rows
from lmpy.inference.estimates import Computed
from lmpy.inference.inference import Inference
from lmpy.inference.new_observations import relative_variance, spread_notes
from lmpy.inference.response_scale import ResponseScale, response_scale
from lmpy.inference.term_shares import TermShares
from lmpy.printing.display import keep_digits
from lmpy.printing.table import result_table
from lmpy.protocol import (
    HasCovariance,
    HasSquares,
    Model,
    OwnMethods,
    Points,
    WholeMean,
    needs,
    offers,
    require,
)
from lmpy.support.argument_types import ClusterLike, ColumnLike, DataLike, Names
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note
from lmpy.support.checks import check_choice, check_level
from lmpy.support.errors import LmpyError, name_rows, warn
from lmpy.support.labels import label_index

Interval: TypeAlias = Literal["none", "confidence", "prediction"]
F = TypeVar("F", bound=Callable[..., Any])


def _refusing_data(function: F) -> F:
    """R ignores data= and predicts the old rows, so it is a habit worth a word."""

    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        if "data" in options:
            raise TypeError("predict() has no argument 'data'. Pass the new rows as newdata=.")
        return function(*arguments, **options)

    return cast(F, checked)


@overload
def predict(model: OwnMethods, /, *arguments: Any, **options: Any) -> Any: ...
@overload
def predict(
    model: Model,
    /,
    newdata: DataLike | None = None,
    *,
    interval: Interval | None = None,
    level: float = 0.95,
    se_fit: bool = False,
    type: Literal["response", "terms"] = "response",
    terms: Names | None = None,
    weights: ColumnLike | float | None = None,
    offset: ColumnLike | float | None = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
    scale: Literal["link", "response"] | None = None,
) -> pd.Series | pd.DataFrame: ...
@_refusing_data
@needs(Model)
def predict(
    model: Any,
    /,
    newdata: DataLike | None = None,
    *,
    interval: Interval | None = None,
    level: float = 0.95,
    se_fit: bool = False,
    type: Literal["response", "terms"] = "response",
    terms: Names | None = None,
    weights: ColumnLike | float | None = None,
    offset: ColumnLike | float | None = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
    scale: Literal["link", "response"] | None = None,
) -> pd.Series | pd.DataFrame:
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
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.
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
    covariance = None
    if se_fit or interval in ("confidence", "prediction"):
        uncertain = require(model, HasCovariance, "A standard error or interval")
        require(model, WholeMean, "A standard error or interval")
        covariance = resolve_vcov(uncertain, vcov, cluster)
    if interval == "prediction":
        noise = require(model, HasSquares, "A prediction interval").variance
    rows, design, _ = points = model.points(newdata, offset, covariance is not None)
    mean, variance = _means(model, points, covariance if type == "response" else None)
    columns, shares = {"fit": mean}, None
    notes: list[Note] = []
    if type == "terms":
        shares = TermShares.of(model, design, terms)
        columns["fit"] = _blanked(shares.values(), mean, rows)
        variance = None if covariance is None else shares.variances(covariance)
    if covariance is not None and variance is not None:
        variance[np.isnan(columns["fit"])] = np.nan
        total, df = variance, cast(Any, np.nan)
        if has_limits := interval in ("confidence", "prediction"):
            df = covariance.df_of_rows(design) if shares is None else shares.df(covariance)
        if interval == "prediction":
            total = (variance.T + noise * relative_variance(model, rows, mean, weights)).T
            df = _df_with_noise(covariance, df, variance, total)
        times = design.dot if shares is None else shares.times
        inference = _inference(covariance, times, level, columns["fit"], np.sqrt(total), df)
        if has_limits:
            columns["lwr"], columns["upr"] = inference.limits.reshape(2, *variance.shape)
        notes = inference.notes(with_df=has_limits)
        if interval == "prediction":
            notes += spread_notes(covariance)
        if se_fit:
            columns["se_fit"] = np.sqrt(variance)
    if shares is not None:
        return _terms_table(columns, shares, rows, notes)
    if back is not None:
        columns = _transformed(columns, back)
    if len(columns) == 1:
        return keep_digits(rows.labelled(columns["fit"]), by_row=True)
    table = rows.labelled(np.array(list(columns.values())).T, _labels(*columns))
    return result_table(table, notes=notes, by_row=True)


def _inference(
    covariance: Covariance, times: Callable[[Array], Array], level: float, *figures: Any
) -> Inference:
    """The inference on predictions. `figures` with a column for each term are flattened."""
    values, errors, df = (np.ravel(one) if np.ndim(one) else one for one in figures)
    return Inference(Computed(covariance, (values, errors, df), lambda b: times(b).ravel()), level)


def _df_with_noise(covariance: Covariance, df: Any, variance: Array, total: Array) -> Any:
    """Satterthwaite's for a mean's variance plus the errors', to which all the clusters add."""
    if not covariance.shows_df:
        return df
    with np.errstate(invalid="ignore"):  # in a perfect fit
        most, share = covariance.freedom.df, np.nan_to_num(variance / total)
    return np.minimum(most, 1 / (share**2 / df + (1 - share) ** 2 / most))


@cache
def _labels(*names: str) -> pd.Index:
    return label_index(names)


def _means(
    model: Model, points: Points, covariance: Covariance | None
) -> tuple[Array, Array | None]:
    """The predictions and, given a covariance, their variances."""
    rows, design, known = points
    mean, variance = known, None
    with np.errstate(invalid="ignore"):
        if covariance is not None:
            mean, variance = covariance.means_and_variances(design)
        elif mean is None:
            mean = model.linear_predictor(design)
    if known is not None:
        mean = known
    elif rows.offset is not None:
        mean += rows.offset
    is_new = known is None and isinstance(rows, NewRows)
    if is_new and offers(model, HasCovariance) and model.rank < design.p:
        _blank_non_estimable(mean, non_estimable(model, design), rows)
    return mean, variance


def _blanked(values: Array, mean: Array, rows: Rows) -> Array:
    """Terms are NaN where the whole is not estimable, but need no offset."""
    unknown = np.isnan(mean)
    values[unknown if rows.offset is None else unknown & ~np.isnan(rows.offset)] = np.nan
    return values


def _terms_table(
    columns: dict[str, Array], shares: TermShares, rows: Rows, notes: list[Note]
) -> pd.DataFrame:
    values, labels = columns["fit"], label_index(shares.labels)
    if len(columns) > 1:
        values = np.hstack(list(columns.values()))
        labels = pd.MultiIndex.from_product([list(columns), labels])
    table = result_table(rows.labelled(values, labels), notes=notes, by_row=True)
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
