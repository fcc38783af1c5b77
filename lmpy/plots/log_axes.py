"""R's log="x", "y" or "xy"."""

from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from lmpy.plots.columns import Column
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, warn

Log: TypeAlias = Literal["", "x", "y", "xy", "yx"]


def check_log(log: Log | None) -> Log:
    """The letters of the axes that are logarithmic."""
    check_choice("log", log, (None, *get_args(Log)))
    return log or ""


def is_positive(column: Column) -> bool:
    """Whether a log axis would show all of a column."""
    return not (column.levels or column.zone or (column.values <= 0).any())


def on_log_axis(column: Column, notes: list[str]) -> Column:
    """The column for a log axis. Its zeros are left out, which is added to the `notes`."""
    if column.levels or column.zone:
        raise LmpyError(f"{column.name} is not a number, so it cannot have a log axis.")
    zeros = column.values == 0
    if (column.values < 0).any() or not (column.values > 0).any():
        raise LmpyError(f"{column.name} is not positive, so it cannot have a log axis.")
    if count := int(zeros.sum()):
        notes.append(f"Not plotted, as {column.name} is 0: {count:,} row{'s' * (count > 1)}.")
        warn(notes[-1])
    return replace(column, values=np.where(zeros, np.nan, column.values), log=True)
