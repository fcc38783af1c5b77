"""A variable as it goes along an axis or into a colour."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.source import Source
from lmpy.data.values import Factor, Logical, Time, Value, cells, take, vector
from lmpy.expressions.arguments import read_rows
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import as_labels
from lmpy.formula.nodes import Node
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, warn

Log: TypeAlias = Literal["", "x", "y", "xy", "yx"]


@dataclass(frozen=True)
class PlotColumn:
    """Floats, NaN where missing.

    They are positions in `levels` if there are any, and days since 1970 if there is a `zone`.
    Their axis may be `log`, or `unmarked` if its numbers would mean nothing.
    """

    name: str
    values: Array
    levels: tuple[str, ...] = ()
    zone: str | None = None
    log: bool = False
    unmarked: bool = False

    @property
    def scaled(self) -> Array:
        """The values as they are spread along the axis."""
        return np.log(self.values) if self.log else self.values

    def unscaled(self, values: Any) -> Any:
        """Positions along the axis as values of the data, which undoes a log scale."""
        return np.exp(values) if self.log else values

    def take(self, rows: Array) -> "PlotColumn":
        """Some of the rows."""
        return replace(self, values=self.values[rows])


def as_column(name: str, value: Value, rows: Array | None) -> PlotColumn:
    """A value as a column to draw, cut to `rows` if they are given."""
    value = value if rows is None else take(value, rows)
    if isinstance(value, Factor | Logical):
        factor = as_labels(value)
        factor = factor.recoded(factor.used_levels())
        return PlotColumn(name, np.where(factor.codes < 0, np.nan, factor.codes), factor.levels)
    if isinstance(value, Time) and value.duration:
        return PlotColumn(f"{name} ({value.unit})", value.values)
    if isinstance(value, Time):
        # Whole days are already on the wall clock.
        zone = value.zone if value.unit == "seconds" else None
        return PlotColumn(name, value.in_unit("days"), zone=zone or "UTC")
    if width(value) > 1:
        raise LmpyError(f"{name} has {width(value)} columns, so it cannot go on one axis.")
    return PlotColumn(name, vector(value))


def width(value: Value) -> int:
    """The number of columns in a value."""
    return 1 if cells(value).ndim == 1 else int(cells(value).shape[1])


def read(source: Source, argument: str, given: Any, rows: Array | None) -> PlotColumn:
    """A column's name, an R expression or an array with a value for each row of the source."""
    name = given.name if isinstance(given, pd.Series) else given if isinstance(given, str) else None
    value = evaluate(source, argument, given)
    return as_column(argument if name is None else str(name), value, rows)


def evaluate(source: Source, argument: str, given: Any) -> Value:
    """A per-row argument, read through a copy of the source so that the model never changes."""
    if isinstance(given, str) and given in source.positions:  # a name need not be valid R
        return read_column(given, source.column(given))
    return read_rows(Evaluator(Source.of(source)), argument, given)


def inputs(source: Source, node: Node, text: str) -> dict[str, Value]:
    """The columns of the data that an expression reads, by name."""
    evaluator = Evaluator(Source.of(source))
    evaluator.evaluate(node, text)
    return evaluator.columns


def check_log(log: Log | None) -> Log:
    """The letters of the axes that are logarithmic."""
    check_choice("log", log, (None, *get_args(Log)))
    return log or ""


def is_positive(column: PlotColumn) -> bool:
    """Whether a log axis would show all of a column."""
    return not (column.levels or column.zone or (column.values <= 0).any())


def on_log_axis(column: PlotColumn, notes: list[str]) -> PlotColumn:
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
