"""augment(): rows of data with their fitted values, residuals and influence beside them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.data.tables import PandasTable, Table, users_table
from lmpy.data.values import vector
from lmpy.design.frame import ModelFrame
from lmpy.design.newdata import new_source
from lmpy.design.typed_names import names_of
from lmpy.diagnostics.deletion import cook_distances, deleted_sigmas, standardized_residuals
from lmpy.expressions.evaluate import Evaluator
from lmpy.inference.model_matrices import model_frame, pandas_column
from lmpy.inference.predict import Interval, predict
from lmpy.marginal.axes import columns_in
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import LeastSquares, Model, OneResponse, needs, offers
from lmpy.support.argument_types import DataLike
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note
from lmpy.support.checks import check_choice, check_level
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.support.labels import label_index

_PREDICTED = {"fit": "fitted", "lwr": "lower", "upr": "upper", "se_fit": "se_fit"}


@needs(OneResponse)
def augment(
    model: Model,
    /,
    data: DataLike | None = None,
    newdata: DataLike | None = None,
    *,
    se_fit: bool = False,
    interval: Interval | None = None,
    conf_level: float = 0.95,
    **options: Any,
) -> ResultTable:
    """Rows of data with the model's results for each, under broom's names in snake_case.

    Parameters
    ----------
    model : fitted model
    data : DataFrame, optional
        The data that the model was fitted to, to keep all its columns. By default the result
        starts with the model frame.
    newdata : DataFrame or dict, optional
        Rows to predict instead.
    se_fit : bool
        Add the standard error of the fitted value.
    interval : {None, "confidence", "prediction"}
        Add the limits lower and upper.
    conf_level : float
    **options
        For `predict`: `vcov`, `cluster`, `weights` or `offset`.

    Returns
    -------
    DataFrame
        The rows, with fitted and resid; those of a least-squares fit also have hat, sigma,
        cooksd and std_resid. New rows have resid only if they hold the response.

    Examples
    --------
    >>> from lmpy import augment, datasets, lm
    >>> augment(lm("mpg ~ wt", data=datasets.load("mtcars"))).head(1).round(2)
                mpg    wt  fitted  resid   hat  sigma  cooksd  std_resid
    Mazda RX4  21.0  2.62   23.28  -2.28  0.04   3.07    0.01      -0.77
    """
    _check(data, newdata, options)
    check_level(conf_level)
    check_choice("interval", interval, (None, "none", "confidence", "prediction"))
    if se_fit or interval not in (None, "none"):
        options |= {"se_fit": se_fit, "interval": interval, "level": conf_level}
    if newdata is None:
        rows = _frame_rows(model) if data is None else _data_rows(model, data)
        added, notes = _predicted(model, None, options)
        return _joined(rows, added | _residuals(model), notes)
    source = new_source(newdata)
    added, notes = _predicted(model, source, options)
    if (response := _response(model, source)) is not None:
        added["resid"] = response - added["fitted"]
    assert source.table is not None
    return _joined(_as_pandas(source.table), added, notes)


def _check(data: Any, newdata: Any, options: dict[str, Any]) -> None:
    if unknown := options.keys() - {"vcov", "cluster", "weights", "offset"}:
        raise TypeError(f"augment() got an unexpected keyword argument {min(unknown)!r}")
    if data is not None and newdata is not None:
        raise LmpyError("Give data, the rows of the fit, or newdata, but not both.")


def _predicted(
    model: Any, source: Source | None, options: dict[str, Any]
) -> tuple[dict[str, Array], Sequence[Note]]:
    found = predict(model, source, **options)
    if isinstance(found, pd.Series):
        return {"fitted": np.array(found)}, ()
    return {_PREDICTED[name]: np.array(values) for name, values in found.items()}, notes_of(found)


def _residuals(model: Model) -> dict[str, Array]:
    """New arrays, which the table may keep."""
    columns = {}
    if offers(model, LeastSquares):
        columns = {
            "hat": model.leverage.copy(),  # first, as its pass gives the residuals too
            "sigma": deleted_sigmas(model),
            "cooksd": cook_distances(model),
            "std_resid": standardized_residuals(model),
        }
    columns = {"resid": model.residual_array.copy()} | columns
    return {name: _padded(model.frame, values) for name, values in columns.items()}


def _response(model: Model, source: Source) -> Array | None:
    """The response on new rows, if they hold it."""
    terms, learned = model.spec.terms, model.spec.learned
    names = columns_in(terms.variables[0], learned.columns)
    if not names or any(name.rpartition("$")[2] not in source.positions for name in names):
        return None
    if any(node.text in learned.positional for node in terms.variables[0].walk()):
        return None
    return vector(Evaluator(source, learned).evaluate(terms.variables[0], terms.source))


def _shown(frame: ModelFrame) -> Array | None:
    """The positions of the rows that per-row results cover, or None if that is all of them."""
    if frame.exclude and len(frame.dropped):
        return np.union1d(frame.positions, frame.dropped)
    return frame.rows


def _padded(frame: ModelFrame, values: Any) -> Any:
    return np.array(frame.labelled(values)) if frame.exclude and values is not None else values


def _frame_rows(model: Model) -> pd.DataFrame:
    frame = model.frame
    if frame.exclude:
        padded = {name: _padded(frame, getattr(frame, name)) for name in ("y", "weights", "offset")}
        model = replace(model, rows=replace(frame, rows=_shown(frame), **padded))
    return model_frame(model)


def _data_rows(model: Model, data: Any) -> pd.DataFrame:
    """The rows of `data` that the fit used: by label if it has labels, else by position."""
    table, rows = _as_pandas(users_table(data)), _shown(model.frame)
    whole = model.frame.source
    own = whole if rows is None else whole.take(rows)
    if not isinstance(data, pd.DataFrame) and len(table) in (len(whole.index), len(own.index)):
        table = table.set_axis(whole.index if len(table) == len(whole.index) else own.index)
    if table.index.equals(whole.index):
        table = table if rows is None else table.take(rows)
    elif isinstance(data, pd.DataFrame) and table.index.is_unique and whole.index.is_unique:
        table = table.take((places := table.index.get_indexer(own.index))[places >= 0])
    names = names_of(model.spec.terms.variables)
    if not (table.index.equals(own.index) and own.has_rows_of(Source.of(table), names)):
        raise LmpyError(
            "data does not have the rows of the fit, or has renumbered them. For other rows, pass "
            "newdata=."
        )
    return table


def _as_pandas(table: Table) -> pd.DataFrame:
    if isinstance(table, PandasTable):
        return table.frame
    columns = {name: pandas_column(table.column(i)) for i, name in enumerate(table.names)}
    return pd.DataFrame(columns, index=table.index)


def _joined(rows: pd.DataFrame, added: dict[str, Array], notes: Sequence[Note]) -> ResultTable:
    """The rows with more columns. One whose name is taken gets broom's leading dot."""
    taken = set(rows.columns.tolist())
    if clashes := [name for name in added if name in taken]:
        warn(f"The data already has {listing(clashes)}, so the model's take a leading dot.")

    def free(name: str) -> str:
        return free(f".{name}") if name in taken else name

    names = label_index([*rows.columns.tolist(), *map(free, added)])
    more = pd.DataFrame(added, rows.index, copy=False)
    joined = pd.concat([rows, more], axis=1, ignore_index=True)
    joined.columns = names
    return result_table(joined, notes=notes, by_row=True)
