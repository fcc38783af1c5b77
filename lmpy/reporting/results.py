"""The tidy rows of results that are not models."""

from functools import singledispatch
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from lmpy.diagnostics.measures import OutlierTable
from lmpy.marginal.tukey import TukeyTable, TukeyTables
from lmpy.printing.annotated import notes_of, result_table, with_notes
from lmpy.printing.tidy_names import tidy_names
from lmpy.resampling.result import Bootstrap
from lmpy.support.errors import LmpyError


@runtime_checkable
class Tidies(Protocol):
    """A result that gives its own rows, with limits if there is a `level`."""

    def _tidy(self, level: float | None) -> pd.DataFrame: ...


@runtime_checkable
class Glances(Protocol):
    """A result that gives its own measures of fit."""

    def _glance(self) -> pd.DataFrame: ...


def rows_of(x: Any, level: float | None) -> pd.DataFrame:
    """What `tidy` gives."""
    table = x._tidy(level) if isinstance(x, Tidies) else _rows(x, level)
    return with_notes(table, notes_of(table))


def measures_row(x: Any) -> pd.DataFrame:
    """What `glance` gives."""
    if isinstance(x, Glances):
        return with_notes(table := x._glance(), notes_of(table))
    if not _is_test(x):
        raise LmpyError(f"glance() needs a fitted model, not {type(x).__name__}.")
    return _of_test(x)


@singledispatch
def _rows(x: Any, level: float | None) -> pd.DataFrame:
    if not _is_test(x):
        raise LmpyError(
            "tidy() needs a model, a summary, an anova table, a test, a bootstrap or marginal "
            f"means, not {type(x).__name__}."
        )
    _refuse_limits(x, level)
    return _of_test(x)


def _refuse_limits(x: Any, level: float | None) -> None:
    if level is not None:
        raise LmpyError(f"conf_int= is for models, bootstraps and means, not {type(x).__name__}.")


def _is_test(x: Any) -> bool:
    return all(np.ndim(getattr(x, name, ())) == 0 for name in ("statistic", "p_value"))


def _of_test(test: Any) -> pd.DataFrame:
    row = {"statistic": test.statistic, "p_value": test.p_value}
    if isinstance(df := getattr(test, "df", None), tuple):
        row |= {"df1": df[0], "df2": df[1]}
    elif df is not None:
        row["parameter"] = df
    for name in ("method", "alternative"):
        if text := getattr(test, name, None):
            row[name] = text
    return result_table([row])


@_rows.register
def _of_bootstrap(boot: Bootstrap, level: float | None) -> pd.DataFrame:
    table = pd.DataFrame({"statistic": boot.estimate, "bias": boot.bias, "std_error": boot.se})
    if level is not None:
        table[["conf_low", "conf_high"]] = boot.confint(level=level).to_numpy()
    return table.reset_index(names="term")


@_rows.register
def _of_outliers(table: OutlierTable, level: float | None) -> pd.DataFrame:
    _refuse_limits(table, level)
    return table.set_axis(tidy_names(table.columns), axis=1).reset_index(names="row")


@_rows.register
def _of_tukey(table: TukeyTable, level: float | None) -> pd.DataFrame:
    _refuse_limits(table, level)
    labels = {"term": table.term, "contrast": table.index, "null_value": 0.0}
    columns = dict(zip(tidy_names(table.columns), table.to_numpy().T))
    return result_table(labels | columns, notes=table.notes)


@_rows.register
def _of_tukeys(tables: TukeyTables, level: float | None) -> pd.DataFrame:
    parts = [rows_of(table, level) for table in tables.values()]
    notes = dict.fromkeys(note for part in parts for note in notes_of(part))
    return with_notes(pd.concat(parts, ignore_index=True), list(notes))
