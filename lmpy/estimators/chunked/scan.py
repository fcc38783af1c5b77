"""Passes over a source, each checked against the others.

The columns are taken to have the types of the first chunk. If a later one widens a type (more
categories, a date that is not a midnight), the pass ends in `Widened` and the work starts again.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from lmpy.data.columns import ColumnType
from lmpy.data.source import Source
from lmpy.data.sources.batches import MAX_BATCH_ROWS, Batch, Reader, merged
from lmpy.estimators.chunked.columns import Types, checksum, read_batch, widened
from lmpy.support.errors import LmpyError, NewLevelError, collected_warnings, warn

T = TypeVar("T")

_NAMED_CHUNKS = 10_000
_CHANGED = "The source changed between passes"
# Where a warning stops describing its cause and starts on the rows of one chunk.
_ROWS_IN_WARNING = re.compile(r" in rows? | cost ")


class Widened(Exception):
    """A pass found that the columns' types were not those it had assumed."""


@dataclass
class Fingerprint:
    """The count and checksum of the rows, and the name, count and checksum of the first chunks."""

    rows: int = 0
    checksum: int = 0
    chunks: list[tuple[str, int, int]] = field(default_factory=list)

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        chunks = self.chunks + other.chunks if len(self.chunks) < _NAMED_CHUNKS else self.chunks
        return Fingerprint(self.rows + other.rows, (self.checksum + other.checksum) % 2**64, chunks)

    def check(self, later: "Fingerprint") -> None:
        """Refuse a pass that read other rows than this one."""
        if (self.rows, self.checksum) == (later.rows, later.checksum):
            return
        sizes = f"it had {self.rows:,} rows, and then {later.rows:,}"
        problem = "its values differ" if self.rows == later.rows else sizes
        differing = (a[0] for a, b in zip(self.chunks, later.chunks) if a[1:] != b[1:])
        where = f", starting in {name}" if (name := next(differing, None)) else ""
        raise LmpyError(f"{_CHANGED}: {problem}{where}. It must give the same rows every time.")


@dataclass
class _Report:
    """What some chunks gave. `cautions` holds, by cause, the first warning and all its chunks."""

    result: Any
    types: Types
    fingerprint: Fingerprint
    cautions: dict[str, tuple[str, str, int]]


class Scan:
    """Some columns of a source, with its first rows as `head`.

    With `earlier`, the columns of that scan must still be as they were.
    """

    def __init__(self, reader: Reader, columns: list[str], earlier: "Scan | None" = None) -> None:
        self.reader = reader
        self.columns: list[str] = list(
            dict.fromkeys([*(earlier.columns if earlier else ()), *columns])
        )
        self._watched = len(earlier.columns if earlier else self.columns)
        self._fingerprint: Fingerprint | None = earlier._fingerprint if earlier else None
        if (batch := reader.first(self.columns)) is None:
            (self._fingerprint or Fingerprint()).check(Fingerprint())
            raise LmpyError("The source has no rows.")
        with _within(batch):
            source, types, _ = read_batch(batch, self.columns, {})
        self._types: Types = widened(earlier._types, types) if earlier else types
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
        visit = partial(_visit, work, self.columns, self._watched, self._types)
        report = self.reader.reduce(self.columns, visit, partial(_combine, merge), label)
        report = report or _Report(None, self._types, Fingerprint(), {})
        self._fingerprint = self._fingerprint or report.fingerprint
        self._fingerprint.check(report.fingerprint)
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


@contextmanager
def _within(batch: Batch) -> Iterator[None]:
    try:
        yield
    except NewLevelError as error:
        raise LmpyError(f"{_CHANGED}: in {batch.name}, {error}") from error
    except LmpyError as error:
        raise type(error)(f"{batch.name}: {error}") from error.__cause__


def _visit(
    work: Callable[[Source], Any], columns: list[str], watched: int, assumed: Types, batch: Batch
) -> _Report:
    with _within(batch):
        source, found, values = read_batch(batch, columns, assumed)
    types, source.name, n = widened(assumed, found), batch.name, len(source.index)
    total = checksum(values[:watched], n)
    with _within(batch), collected_warnings() as messages:
        result = work(source) if types == assumed else None
    cautions = {_ROWS_IN_WARNING.split(text)[0]: (text, batch.name, 1) for text in messages}
    return _Report(result, types, Fingerprint(n, total, [(batch.name, n, total)]), cautions)


def _combine(merge: Callable[[Any, Any], Any], first: _Report, second: _Report) -> _Report:
    cautions = dict(first.cautions)
    for cause, (message, where, count) in second.cautions.items():
        message, where, before = cautions.get(cause, (message, where, 0))
        cautions[cause] = message, where, before + count
    result = merged(merge, [first.result, second.result])
    types = widened(first.types, second.types)
    return _Report(result, types, first.fingerprint + second.fingerprint, cautions)


def _nothing(*_: Any) -> None:
    return None
