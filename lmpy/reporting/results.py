"""The tidy rows of results that are not models."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.support.errors import LmpyError


@runtime_checkable
class Tidies(Protocol):
    """A result that gives its own rows, with limits if there is a `level`."""

    def _tidy(self, level: float | None) -> ResultTable: ...


@runtime_checkable
class Glances(Protocol):
    """A result that gives its own measures of fit."""

    def _glance(self) -> ResultTable: ...


def rows_of(x: Any, level: float | None) -> ResultTable:
    """What `tidy` gives."""
    if isinstance(x, Tidies):
        return x._tidy(level)
    if not _is_test(x):
        raise LmpyError(
            "tidy() needs a model, a summary, an anova table, a test, a bootstrap or marginal "
            f"means, not {type(x).__name__}."
        )
    if level is not None:
        raise LmpyError(f"conf_int= is for models, bootstraps and means, not {type(x).__name__}.")
    return _of_test(x)


def measures_row(x: Any) -> ResultTable:
    """What `glance` gives."""
    if isinstance(x, Glances):
        return x._glance()
    if not _is_test(x):
        raise LmpyError(f"glance() needs a fitted model, not {type(x).__name__}.")
    return _of_test(x)


def _is_test(x: Any) -> bool:
    return all(np.ndim(getattr(x, name, ())) == 0 for name in ("statistic", "p_value"))


def _of_test(test: Any) -> ResultTable:
    row = {"statistic": test.statistic, "p_value": test.p_value}
    if isinstance(df := getattr(test, "df", None), tuple):
        row |= {"df1": df[0], "df2": df[1]}
    elif df is not None:
        row["parameter"] = df
    for name in ("method", "alternative"):
        if text := getattr(test, name, None):
            row[name] = text
    return result_table([row], notes=notes_of(test))
