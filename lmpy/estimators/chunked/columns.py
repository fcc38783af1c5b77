"""A chunk's columns: their types beside those of the other chunks, and their checksum."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.collation import collation_order
from lmpy.data.columns import ColumnType, read_column, type_of
from lmpy.data.source import Source
from lmpy.data.sources.batches import Batch
from lmpy.data.tables import DictTable, as_table
from lmpy.data.values import Factor, Time, Value, is_missing, numbers
from lmpy.expressions.functions.labels import MAX_LEVELS
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MISSING = np.array([np.nan]).view(np.uint64)


@dataclass
class Seen:
    """A column's type in some chunks, and the name of the first of them."""

    type: ColumnType
    where: str


Types = dict[str, Seen]
"""A column that has shown only missing values has no entry."""


def read_batch(batch: Batch, columns: list[str], known: Types) -> tuple[Source, Types, list[Value]]:
    """The chunk as a source for formulas, with its columns' types and values."""
    table = as_table(batch.frame, batch.name, keep=False)
    whole, index = Source(table, {}), table.index
    if not isinstance(batch.frame, pd.DataFrame):
        index = pd.RangeIndex(batch.start, batch.start + len(index))
    raws, types, values = list[Any](), Types(), []
    for name in columns:
        if (raw := whole.column(name)) is None:
            raise LmpyError(f"There is no column {name}.")
        value = read_column(name, raw)
        if name in batch.text and isinstance(value, Factor):
            value = replace(value, text=True)
        found = type_of(value)
        if (name in known and found == known[name].type) or not is_missing(value).all():
            types[name] = Seen(found, batch.name)
        else:
            value = np.full(len(index), np.nan)
        # What can be is passed on as read, so that text is coded only once.
        raws.append(value if isinstance(value, Factor | np.ndarray) else raw)
        values.append(value)
    return Source(DictTable(columns, raws, index), {}), types, values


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


def checksum(values: list[Value], n: int) -> int:
    """A sum of hashes of the rows, which depends neither on their order nor on the chunks."""
    hashes, shifted = np.zeros(n, dtype=np.uint64), np.empty(n, dtype=np.uint64)
    for value in values:
        for bits in _bits(value).reshape(n, -1).T:
            hashes += bits
            hashes ^= np.right_shift(hashes, np.uint64(32), out=shifted)
            hashes *= _MIXER
    return int(hashes.sum())


def _bits(value: Value) -> Array:
    if isinstance(value, Factor):
        hashed = pd.util.hash_array(np.array(value.levels, dtype=object), categorize=False)
        return np.append(hashed, _MISSING).take(value.codes)
    return (value.in_unit("seconds") if isinstance(value, Time) else numbers(value)).view(np.uint64)
