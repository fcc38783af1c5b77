"""The variables, design and effects of a fit, written out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from lmpy.data.contrasts import ContrastsLike
from lmpy.data.source import Source
from lmpy.data.values import Factor, Logical, Matrix, Time, Value, Wholes, cells, take
from lmpy.design.frame import evaluate_variables
from lmpy.design.layout import make_unique
from lmpy.design.matrix import DesignMatrix, build_matrix
from lmpy.design.newdata import new_rows
from lmpy.design.rows import choose_rows
from lmpy.design.spec import DesignSpec, check_dense_memory
from lmpy.design.variables import settle_variables
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.terms import check_is_text, expand_formula
from lmpy.protocol import LeastSquares, Linear, Model, needs
from lmpy.support.argument_types import DataLike
from lmpy.support.errors import LmpyError
from lmpy.support.labels import float_frame, float_series, label_index


@needs(Linear, also=str)
def model_matrix(
    model: Model | str,
    /,
    data: DataLike | None = None,
    *,
    contrasts: ContrastsLike | None = None,
    env: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """The design matrix of a fit or of a formula, written out in full.

    Parameters
    ----------
    model : fitted model or str
        A formula needs no response, and nothing is fitted. Incomplete rows are left out.
    data : DataFrame or dict, optional
        The formula's data. With a model, new rows, coded as in the fit and NaN if incomplete.
    contrasts, env : optional
        For a formula, as in `lm`.

    Returns
    -------
    DataFrame
        Labelled by the data's index. ``attrs["assign"]`` gives each column's term.

    Examples
    --------
    >>> from lmpy import datasets, lm, model_matrix
    >>> cats = datasets.load("cats")
    >>> list(model_matrix(lm("Hwt ~ Sex * Bwt", data=cats)))
    ['(Intercept)', 'SexM', 'Bwt', 'SexM:Bwt']
    >>> model_matrix("~ Sex + log(Bwt)", cats, contrasts="contr.sum").head(1).round(2)
       (Intercept)  Sex1  log(Bwt)
    0          1.0   1.0      0.69
    """
    if isinstance(model, str):
        return _of_formula(model, data, contrasts, env)
    if contrasts is not None or env is not None:
        raise LmpyError("A model keeps its own contrasts and env; give them with a formula.")
    if data is None:
        return _written_out(model.spec, model.design, model.frame.index)
    new = new_rows(replace(model.spec, offset=None), data)
    check_dense_memory(model.spec, len(new.source.index), copies=1 if new.rows is None else 2)
    return _with_assign(new.labelled(new.design.dense(), model.spec.names), model.spec)


def _of_formula(
    formula: str, data: Any, contrasts: ContrastsLike | None, env: Mapping[str, Any] | None
) -> pd.DataFrame:
    check_is_text(formula)
    source = Source.of(data, env)
    terms, evaluator = expand_formula(formula, source.positions), Evaluator(source)
    values = evaluate_variables(terms, evaluator)
    rows = choose_rows(terms, evaluator, values, {}, None, "omit")[0]
    spec = settle_variables(terms, values, rows, evaluator.learned, contrasts)
    index = source.index if rows is None else source.index[rows]
    return _written_out(spec, build_matrix(spec, values, rows, len(index)), index)


def _written_out(spec: DesignSpec, design: DesignMatrix, index: pd.Index) -> pd.DataFrame:
    check_dense_memory(spec, design.n)
    return _with_assign(float_frame(design.dense(), index, spec.names), spec)


def _with_assign(table: pd.DataFrame, spec: DesignSpec) -> pd.DataFrame:
    table.attrs["assign"] = spec.assign.tolist()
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
    positions = frame.positions
    for node, value in zip(model.spec.terms.variables, frame.values):
        columns |= _as_columns(getattr(node, "name", node.text), take(value, positions))
    if frame.weights is not None:
        columns["(weights)"] = frame.weights.copy()
    if model.spec.offset is not None and frame.offset is not None:
        offset = frame.offset.copy()
        columns |= _as_columns("(offset)", offset if offset.ndim == 1 else Matrix.numbered(offset))
    if all(column.dtype == float for column in columns.values()):
        values = np.array(list(columns.values())).T
        return float_frame(values, frame.index, label_index(list(columns)))
    return pd.DataFrame(columns, frame.index.view(), copy=False)


def _as_columns(name: str, value: Value) -> dict[str, Any]:
    if isinstance(value, Factor):
        value = replace(value.recoded(value.used_levels()), text=False)
    if isinstance(value, Matrix):
        suffixes = value.names if len(value.names) > 1 else [""]
        return {name + s: column for s, column in zip(make_unique(list(suffixes)), value.values.T)}
    return {name: pandas_column(value if isinstance(value, Factor | Logical) else cells(value))}


def pandas_column(raw: Any) -> Any:
    """A column of any table as pandas holds it, so that a fit would read it in the same way."""
    if isinstance(raw, Factor) and raw.text:
        return np.array([*raw.levels, None], dtype=object)[raw.codes]
    if isinstance(raw, Factor):
        levels = pd.CategoricalDtype(raw.levels, raw.ordered)
        return pd.Categorical.from_codes(raw.codes, dtype=levels, validate=False)
    if isinstance(raw, Logical):
        flags, missing = raw.values.astype(bool), np.isnan(raw.values)
        return pd.arrays.BooleanArray(flags, missing) if missing.any() else flags
    if isinstance(raw, Wholes) and raw.exact is not None:
        return pd.Series(raw.exact).convert_dtypes().mask(np.isnan(raw)).array
    raw = raw.values if isinstance(raw, Matrix | Time) else raw
    return list(raw) if raw.ndim == 2 else raw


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
    check_dense_memory(model.spec, len(frame.y), copies=3)
    x, y = model.design.dense()[:, kept], frame.target[:, None]
    x, y = (frame.of_counted(frame.rooted(values)) for values in (x, y))
    if len(kept):
        packed, scales = lapack.dgeqrf(x)[:2]
        y = lapack.dormqr("L", "T", packed, scales, y, 64)[0]
    labels = [*model.spec.names.values[kept], *[""] * (len(y) - len(kept))]
    return float_series(y[:, 0].copy(), label_index(labels))
