"""A chunk's columns: their values, and their types beside those of the other chunks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.collation import collation_order
from lmpy.data.columns import ColumnType, read_column, type_of
from lmpy.data.source import Source
from lmpy.data.sources.batches import Batch
from lmpy.data.tables import DictTable, users_table
from lmpy.data.values import Factor, Value, is_missing
from lmpy.expressions.functions.labels import MAX_LEVELS
from lmpy.support.errors import LmpyError


@dataclass
class Seen:
    """A column's type in some chunks, and the name of the first of them."""

    type: ColumnType
    where: str


Types = dict[str, Seen]
"""A column that has shown only missing values has no entry."""


@dataclass
class Read:
    """A chunk as a source for formulas, with its columns' types and values."""

    source: Source
    types: Types
    values: dict[str, Value]


def read_batch(batch: Batch, columns: list[str], known: Types) -> Read:
    """Some columns of a chunk. Those of a `known` type need not be searched for a value."""
    table = users_table(batch.frame, batch.name)
    whole, index = Source(table, {}), table.index
    if not isinstance(batch.frame, pd.DataFrame):
        index = pd.RangeIndex(batch.start, batch.start + len(index))
    raws, types, values = list[Any](), Types(), dict[str, Value]()
    for name in columns:
        if (raw := whole.column(name)) is None:
            raise LmpyError(f"There is no column {name}.")
        value = read_column(name, raw)
        if name in batch.text and isinstance(value, Factor):
            value = replace(value, text=True)
        found = type_of(value, raw)
        if (name in known and found == known[name].type) or not is_missing(value).all():
            types[name] = Seen(found, batch.name)
        else:
            raw = value = np.full(len(index), np.nan)
        # Text is passed on as read, so that it is coded only once.
        raws.append(value if isinstance(value, Factor) else raw)
        values[name] = value
    return Read(Source(DictTable(columns, raws, index), {}), types, values)


def widened(first: Types, second: Types) -> Types:
    """The types that the columns would have if the chunks were one frame."""
    return second | {
        name: Seen(_common_type(name, seen, second[name]), seen.where) if name in second else seen
        for name, seen in first.items()
    }


def _common_type(name: str, first: Seen, second: Seen) -> ColumnType:
    a, b = first.type, second.type
    if a == b:
        return a
    if replace(a, epsilon=0.0) == replace(b, epsilon=0.0):
        return replace(a, epsilon=max(a.epsilon, b.epsilon))
    if replace(a, unit=None) == replace(b, unit=None):
        return replace(a, unit="seconds")
    if {a.kind, b.kind} <= {"text", "factor"} and not (a.ordered or b.ordered):
        levels = list({*a.levels, *b.levels})
        if "text" in (a.kind, b.kind) or len(levels) > MAX_LEVELS:
            return ColumnType("text")
        return ColumnType("factor", _in_order(levels))
    raise LmpyError(
        f"{name} is {_describe(a)} in {first.where}, but {_describe(b)} in {second.where}."
    )


def _in_order(levels: list[str]) -> tuple[str, ...]:
    """Chunks that declare different categories declare no order, so they are sorted."""
    levels = collation_order(levels)
    as_numbers = pd.to_numeric(pd.Series(levels), errors="coerce")
    return tuple(levels if as_numbers.hasnans else [levels[i] for i in as_numbers.argsort()])


def _describe(column: ColumnType) -> str:
    if column.ordered:
        return f"an ordered factor ({' < '.join(column.levels[:8])})"
    return column.kind + (f" in the zone {column.zone}" if column.zone else "")
