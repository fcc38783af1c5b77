"""Passes over a source, each checked against the others.

The columns are taken to have the types of the first chunk. If a later one widens a type (more
categories, a date that is not a midnight), the pass ends in `Widened` and the work starts again.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lmpy.data.collation import collation_order
from lmpy.data.columns import ColumnType, read_column, type_of
from lmpy.data.source import Source
from lmpy.data.sources.batches import MAX_BATCH_ROWS, Batch, Reader, merged
from lmpy.data.tables import DictTable, users_table
from lmpy.data.values import Factor, Value, is_missing
from lmpy.estimators.chunked.fingerprint import CHANGED, Gauge, SourceDigest
from lmpy.expressions.functions.labels import MAX_LEVELS
from lmpy.support.errors import LmpyError, NewLevelError, collected_warnings, warn

T = TypeVar("T")

# Where a warning stops describing its cause and starts on the rows of one chunk.
_ROWS_IN_WARNING = re.compile(r" in rows? | cost ")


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
    raise LmpyError(f"{name} is {a.in_words} in {first.where}, but {b.in_words} in {second.where}.")


def _in_order(levels: list[str]) -> tuple[str, ...]:
    """Chunks that declare different categories declare no order, so they are sorted."""
    levels = collation_order(levels)
    as_numbers = pd.to_numeric(pd.Series(levels), errors="coerce")
    return tuple(levels if as_numbers.hasnans else [levels[i] for i in as_numbers.argsort()])


class Widened(Exception):
    """A pass found that the columns' types were not those it had assumed."""


@dataclass
class _Watch:
    """Some columns, and their fingerprint in the first pass that read them."""

    gauge: Gauge
    first: SourceDigest | None = None

    def check(self, found: SourceDigest) -> None:
        self.first = self.first or found
        self.first.check(found)


@dataclass
class _Report:
    """What some chunks gave. `cautions` holds, by cause, the first warning and all its chunks."""

    result: Any
    types: Types
    fingerprints: list[SourceDigest]
    cautions: dict[str, tuple[str, str, int]]


class Scan:
    """Some columns of a source, with its first rows as `head`.

    With `earlier`, the columns of that scan must still be as they were.
    """

    def __init__(self, reader: Reader, columns: list[str], earlier: "Scan | None" = None) -> None:
        self.reader = reader
        self._watches: list[_Watch] = [earlier._watches[-1]] if earlier else []
        watched = [name for watch in self._watches for name in watch.gauge.spreads]
        self.columns: list[str] = list(dict.fromkeys([*watched, *columns]))
        if (batch := reader.first(self.columns)) is None:
            for watch in self._watches:
                watch.check(SourceDigest())
            raise LmpyError("The source has no rows.")
        with _within(batch):
            read = read_batch(batch, self.columns, {})
        if set(watched) != set(columns):
            self._watches.append(_Watch(Gauge.of({name: read.values[name] for name in columns})))
        try:
            self._types: Types = widened(earlier._types, read.types) if earlier else read.types
        except LmpyError as error:
            raise LmpyError(f"{CHANGED}: {error}") from None
        source = read.source
        # At least two rows, so that no column can be taken for a constant.
        n = len(source.index)
        self.head = source.take(np.arange(min(max(n, 2), MAX_BATCH_ROWS)) % n)
        if self.blank and not (earlier and set(self.blank) <= set(earlier.blank)):
            self.retrying(lambda: self.run(_nothing, _nothing, "lm_chunked: types"))

    @property
    def blank(self) -> list[str]:
        """The columns that are missing in every row."""
        return [name for name in self.columns if name not in self._types]

    @property
    def types(self) -> dict[str, ColumnType]:
        """The type of each column."""
        known = {name: seen.type for name, seen in self._types.items()}
        return {name: known.get(name, ColumnType("numeric")) for name in self.columns}

    def run(
        self, work: Callable[[Source], T | None], merge: Callable[[T, T], T], label: str
    ) -> Any:
        """One pass: `work` of each chunk, merged in order, leaving out any that is None.

        A chunk's source has the chunk's name.
        """
        gauges = [watch.gauge for watch in self._watches]
        visit = partial(_visit, work, self.columns, gauges, self._types)
        report = self.reader.reduce(self.columns, visit, partial(_combine, merge), label)
        report = report or _Report(None, self._types, [SourceDigest()] * len(gauges), {})
        for watch, found in zip(self._watches, report.fingerprints):
            watch.check(found)
        if report.types != self._types:
            self._types = report.types
            raise Widened
        for cause, (message, where, count) in report.cautions.items():
            others = f" (the first of {count:,} such chunks)" if count > 1 else ""
            warn(message if cause == message else f"{where}{others}: {message}")
        return report.result

    def retrying(self, passes: Callable[[], T]) -> T:
        """Make passes, all over again if the types widen, and give each warning once."""
        while True:
            try:
                with collected_warnings() as messages:
                    result = passes()
            except Widened:
                continue
            for message in dict.fromkeys(messages):
                warn(message)
            return result


def scanning(
    reader: Reader, columns: list[str], earlier: Scan | None, passes: Callable[[Scan], T]
) -> T:
    """The result of some passes, which leave nothing open however they end."""
    with closing(reader):
        scan = Scan(reader, columns, earlier)
        return scan.retrying(partial(passes, scan))


@contextmanager
def _within(batch: Batch) -> Iterator[None]:
    try:
        yield
    except NewLevelError as error:
        raise LmpyError(f"{CHANGED}: in {batch.name}, {error}") from error
    except LmpyError as error:
        raise type(error)(f"{batch.name}: {error}") from error.__cause__


def _visit(
    work: Callable[[Source], Any],
    columns: list[str],
    gauges: list[Gauge],
    assumed: Types,
    batch: Batch,
) -> _Report:
    with _within(batch):
        read = read_batch(batch, columns, assumed)
    types, read.source.name = widened(assumed, read.types), batch.name
    epsilons = {name: seen.type.epsilon for name, seen in types.items()}
    fingerprints = [gauge.measure(batch.name, read.values, epsilons) for gauge in gauges]
    with _within(batch), collected_warnings() as messages:
        result = work(read.source) if types == assumed else None
    cautions = {_ROWS_IN_WARNING.split(text)[0]: (text, batch.name, 1) for text in messages}
    return _Report(result, types, fingerprints, cautions)


def _combine(merge: Callable[[Any, Any], Any], first: _Report, second: _Report) -> _Report:
    cautions = dict(first.cautions)
    for cause, (message, where, count) in second.cautions.items():
        message, where, before = cautions.get(cause, (message, where, 0))
        cautions[cause] = message, where, before + count
    result = merged(merge, [first.result, second.result])
    types = widened(first.types, second.types)
    return _Report(result, types, list(map(add, first.fingerprints, second.fingerprints)), cautions)


def _nothing(*_: Any) -> None:
    return None
