"""The variables, design and effects of a fit, written out."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from lmpy.data.values import Factor, Logical, Matrix, Value, cells, take
from lmpy.design.layout import make_unique
from lmpy.protocol import LeastSquares, Linear, Model, needs
from lmpy.support.labels import float_frame, float_series, label_index


@needs(Linear)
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
    values = model.design.dense()
    table: pd.DataFrame = float_frame(values, model.frame.index, model.spec.names)
    table.attrs["assign"] = model.spec.assign.tolist()
    return table


@needs(Model)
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
    frame = model.frame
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


@needs(LeastSquares)
def effects(model: LeastSquares, /) -> pd.Series:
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
    x, y = (frame.of_counted(frame.rooted(values)) for values in (x, y))
    if len(kept):
        packed, scales = lapack.dgeqrf(x)[:2]
        y = lapack.dormqr("L", "T", packed, scales, y, 64)[0]
    labels = [*model.spec.names.values[kept], *[""] * (len(y) - len(kept))]
    return float_series(y[:, 0].copy(), label_index(labels))
