"""What every source of chunks offers, and the reader for those that give them one by one."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

from lmpy.data.arrow_and_polars import UNNAMED_INDEX
from lmpy.data.tables import users_table
from lmpy.support.errors import LmpyError, listing
from lmpy.support.threads import progress

T = TypeVar("T")

MAX_BATCH_ROWS = 131_072
_BATCH_CELLS = 2_000_000


@dataclass
class Batch:
    """One chunk, as a frame in memory, and what to call it in a message.

    `start` counts the rows before it, where that is known. The columns in `text` hold plain
    text, although they were read as codes.
    """

    name: str
    frame: Any
    start: int = 0
    text: frozenset[str] = frozenset()


Batches = Generator[Batch, None, None]


class Reader:
    """A source that can be read any number of times. It leaves out chunks without rows.

    `index_names` are those of `names` that label the rows, which a formula's dot leaves out.
    """

    names: list[str]
    index_names: list[str]

    def first(self, columns: list[str]) -> Batch | None:
        """The first rows, if there are any."""
        raise NotImplementedError

    def reduce(
        self, columns: list[str], work: Callable[[Batch], T], merge: Callable[[T, T], T], label: str
    ) -> T | None:
        """`work` of every chunk, merged in the order of the data."""
        raise NotImplementedError

    def close(self) -> None:
        """End any reading that `first` began. An open query would block a DuckDB connection."""


def batch_rows(columns: list[str]) -> int:
    """How many rows to ask for at a time, where the choice is ours."""
    return min(MAX_BATCH_ROWS, max(4096, _BATCH_CELLS // len(columns)))


def named_levels(levels: Iterable[Any], columns: list[str]) -> list[str]:
    """The levels of a pandas index that a formula can name."""
    return [name for name in levels if isinstance(name, str) and name not in columns]


def stored_index(schema: Any) -> list[str]:
    """The names in an Arrow schema that hold a pandas index."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name in index]


def check_columns(name: str, wanted: list[str], present: Any) -> None:
    """Refuse a file that lacks a column."""
    if absent := [column for column in wanted if column not in present]:
        raise LmpyError(f"{name} has no column {listing(absent)}.")


def merged(merge: Callable[[T, T], T], parts: Iterable[T | None]) -> T | None:
    """The parts merged from left to right. None stands for no rows."""
    present = (part for part in parts if part is not None)
    first = next(present, None)
    return None if first is None else reduce(merge, present, first)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn another library's failure into an error that says what was being read."""
    try:
        yield
    except LmpyError:
        raise
    except Exception as error:
        raise LmpyError(f"Could not read {name}: {type(error).__name__}: {error}") from error


def numbered(frames: Callable[[], Iterable[Any]]) -> Batches:
    """The frames that have rows, named by their place among all the frames."""
    with reading("the source"):
        given = frames()
    if hasattr(given, "columns") or not isinstance(given, Iterable):
        raise LmpyError(
            f"The source must return an iterator of frames, not {type(given).__name__}."
        )
    remaining, start, end = iter(given), 0, object()
    for number in itertools.count(1):
        with reading(name := f"chunk {number}"):
            frame: Any = next(remaining, end)
            if frame is end:
                return
            size = len(users_table(frame, name).index) if len(frame) else 0
        if size:
            yield Batch(name, frame, start)
            start += size


class Sequential(Reader):
    """A reader of chunks that come in turn. Looking at the first costs no pass of its own.

    Without `names`, the chunks come with all their columns, and the first gives the names.
    """

    def __init__(
        self,
        batches: Callable[[list[str]], Batches],
        names: list[str] | None = None,
        index_names: Iterable[str] = (),
    ) -> None:
        self._batches, self._selects = batches, names is not None
        self._begun: tuple[list[str], Batch, Batches] | None = None
        if names is None:
            if (batch := self.first([])) is None:
                raise LmpyError("The source has no rows.")
            table = users_table(batch.frame)
            index_names = named_levels(table.index.names, table.names)
            names = [*table.names, *index_names]
        # DuckDB and polars read an unnamed index that pandas stored as if it were a column.
        self.index_names = [*index_names, *filter(UNNAMED_INDEX.fullmatch, names)]
        self.names = names

    def _start(self, columns: list[str]) -> tuple[list[Batch], Batches]:
        """Any chunk that has been looked at, and the rest."""
        if self._begun is None or (self._selects and self._begun[0] != columns):
            self.close()
            return [], self._batches(columns)
        (_, batch, rest), self._begun = self._begun, None
        return [batch], rest

    def first(self, columns: list[str]) -> Batch | None:
        seen, rest = self._start(columns)
        if (batch := next(itertools.chain(seen, rest), None)) is not None:
            self._begun = columns, batch, rest
        return batch

    def reduce(
        self, columns: list[str], work: Callable[[Batch], T], merge: Callable[[T, T], T], label: str
    ) -> T | None:
        seen, rest = self._start(columns)
        with closing(rest):
            return merged(merge, progress(map(work, itertools.chain(seen, rest)), None, label))

    def close(self) -> None:
        if self._begun is not None:
            self._begun[2].close()
            self._begun = None
