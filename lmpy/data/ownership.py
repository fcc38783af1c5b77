"""Keeping a model what it was fitted to, whatever later happens to the caller's data.

A small table is copied. A large one is *borrowed*: its columns stay where they are, and each has
a checksum from the time of the fit. Whatever holds views of them, such as a frame or a design,
hands those out through `guard`, which compares the checksums once in each of the user's calls.

Columns that the fit does not use may be read later, by `update` or `cluster=`. They get checksums
too, as long as that adds little to the fit. Of any further ones, some stretches of rows are
copied, which show a column that has been rescaled, sorted or filled anew.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from lmpy.data.checksums import Checksum, checksum
from lmpy.data.memory import foreign_kind, memory_of, private
from lmpy.support.arrays import Array
from lmpy.support.calls import call_memory
from lmpy.support.errors import LmpyError, listing
from lmpy.support.threads import ordered_map, row_slices

C = TypeVar("C", bound=type)

MAX_COPIED_CELLS = 500_000
# A column this short is copied when it is read, which is quicker than its checksum.
MAX_COPIED_ROWS = 4_000
MAX_UNUSED_CELLS, MAX_UNUSED_COLUMNS = 8_000_000, 64
_STRETCHES, _STRETCH_CELLS = 8, 10_000
_TASK_CELLS = 1_500_000
_CONTAINERS = (list, pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray)


class Table(Protocol):
    """Named columns of equal length, with row labels."""

    @property
    def names(self) -> list[str]: ...

    @property
    def index(self) -> pd.Index: ...

    def column(self, position: int) -> Any:
        """The column as a NumPy array, a pandas array or a value."""


class UsersTable(Table, Protocol):
    """A table over a frame of the user's."""

    def memory(self, position: int) -> list[Array]:
        """The arrays under a column that someone could change in place."""

    def view(self) -> "UsersTable":
        """The same memory, apart from the user's frame, whose columns they may replace."""

    def copy(self, part: slice) -> "UsersTable":
        """A private copy of some rows."""


def held(table: UsersTable) -> Table:
    """The table in a form that is never read after it has changed."""
    small = len(table.index) * len(table.names) <= MAX_COPIED_CELLS
    return table.copy(slice(None)) if small else BorrowedTable(table.view())


@dataclass(eq=False)
class Loan:
    """Memory of the user's, and its checksum when it was borrowed."""

    name: str
    memory: Callable[[], list[Array]]
    cells: int
    stamp: Checksum | None = None


def verify(loans: Iterable[Loan]) -> None:
    """Refuse loans that have changed, and take the checksums of new ones."""
    seen = call_memory()
    due = [loan for loan in loans if loan not in seen]
    if not due:
        return
    changed = []
    for loan, stamp in zip(due, _checksums(due)):
        loan.stamp = loan.stamp or stamp
        if stamp.sums != loan.stamp.sums:
            changed.append(loan.name)
    if changed:
        raise _changed(changed)
    seen.update(dict.fromkeys(due))


def _checksums(loans: Sequence[Loan]) -> list[Checksum]:
    memories = [loan.memory() for loan in loans]
    parts = row_slices(len(loans), max(1, _TASK_CELLS // max(1, loans[0].cells)))
    found = ordered_map(lambda part: list(map(checksum, memories[part])), parts)
    return [stamp for stamps in found for stamp in stamps]


def _changed(names: list[str]) -> LmpyError:
    return LmpyError(
        f"The data has changed since the model was fitted: {listing(names)} was edited in place. "
        "Large data is not copied, so fit the model again, or fit it to a copy of the data."
    )


class BorrowedTable:
    """A large table that is used in place. Columns are checked from the first `verify` on."""

    def __init__(self, table: UsersTable) -> None:
        self._table = table
        self._n = len(table.index)
        self._loans: dict[int, Loan] = {}
        self._read: dict[int, Any] = {}
        self._copied: dict[int, Any] = {}
        self._by_identity: dict[int, Loan] = {}
        self._stretches: list[tuple[slice, UsersTable]] | None = None
        labels = partial(memory_of, table.index)
        self._labels = [Loan("its index", labels, self._n)] if labels() else []

    @property
    def names(self) -> list[str]:
        return self._table.names

    @property
    def index(self) -> pd.Index:
        if self._labels:
            verify(self._labels)
        return self._table.index

    def column(self, position: int) -> Any:
        if position in self._copied:
            return self._copied[position]
        if self._stretches is not None:
            if position not in self._loans:
                self._compare_stretches(position)
            verify([self._loan(position)])
        if self._n <= MAX_COPIED_ROWS:
            return self._copied.setdefault(position, private(self._table.column(position)))
        if position not in self._read:
            loan = self._loan(position)
            raw = self._read.setdefault(position, self._table.column(position))
            self._by_identity[id(raw)] = loan
        return self._read[position]

    def verify(self, array: Array | None = None) -> None:
        """Refuse if a column that has been read has changed; with `array`, only one under it."""
        seen, key = call_memory(), (self, id(array), len(self._read))
        if key in seen:
            return
        if self._stretches is None:
            self._borrow()
        loans = [self._loans[position] for position in list(self._read)]
        if array is not None and id(array) in self._by_identity:
            loans = [self._by_identity[id(array)]]
        elif array is not None and array.base is None:  # computed, unless pandas unwrapped it
            wrapped = [j for j, raw in list(self._read.items()) if not isinstance(raw, np.ndarray)]
            loans = [self._loans[position] for position in wrapped]
        verify(loans)
        seen[key] = array

    def size_of(self, array: Any) -> float:
        """A weighted sum of a column that has been read, if all of it is finite, and else 0."""
        if self._stretches is None:
            self._borrow()
        loan = self._by_identity.get(id(array))
        return 0.0 if loan is None or loan.stamp is None else loan.stamp.size

    def __reduce__(self) -> Any:
        """Whatever is unpickled owns its arrays, and so has no lender."""
        self.verify()
        return type(None), ()

    def _loan(self, position: int) -> Loan:
        if position not in self._loans:
            memory = partial(self._table.memory, position)
            self._loans[position] = Loan(self.names[position], memory, self._n)
        return self._loans[position]

    def _borrow(self) -> None:
        """Take the checksums, now that it is known which columns the fit uses."""
        width = len(self.names)
        spare = max(len(self._read), min(MAX_UNUSED_CELLS // self._n, MAX_UNUSED_COLUMNS))
        unused = (j for j in range(width) if j not in self._read and j not in self._copied)
        for position in itertools.islice(unused, spare):
            self._loan(position)
        verify(list(self._loans.values()))
        covered = len(self._loans) + len(self._copied) == width
        rows = min(self._n // _STRETCHES, _STRETCH_CELLS // width) or 1
        starts = np.linspace(0, self._n - rows, _STRETCHES, dtype=int).tolist()
        parts = [slice(start, start + rows) for start in starts if not covered]
        self._stretches = [(part, self._table.copy(part)) for part in parts]

    def _compare_stretches(self, position: int) -> None:
        for part, then in self._stretches or ():
            now = self._table.copy(part)
            if checksum(now.memory(position)).sums != checksum(then.memory(position)).sums:
                raise _changed([self.names[position]])


@dataclass(eq=False)
class Borrowed:
    """A large vector or frame from `env`."""

    value: Any
    loan: Loan

    def read(self) -> Any:
        """The value, unless it has changed."""
        verify([self.loan])
        return self.value


def held_value(name: str, value: Any) -> Any:
    """A value of `env` as a copy, or as `Borrowed` if it is large. A dict stands for a frame."""
    if not isinstance(value, Mapping):
        members = [value] if _holds_rows(value) else []
    else:
        members = [member for member in value.values() if _holds_rows(member)]
    cells = sum(math.prod(getattr(member, "shape", None) or [len(member)]) for member in members)
    keep = private if cells <= MAX_COPIED_CELLS else _apart
    if not members:
        return value
    if isinstance(value, Mapping):
        value = {key: keep(item) if _holds_rows(item) else item for key, item in value.items()}
        members = [member for member in value.values() if _holds_rows(member)]
    else:
        members = [value := keep(value)]
    if keep is private:
        return value
    loan = Loan(name, lambda: [array for one in members for array in memory_of(one)], cells)
    verify([loan])
    return Borrowed(value, loan)


def _holds_rows(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, _CONTAINERS) or foreign_kind(value) is not None


def _apart(value: Any) -> Any:
    """The same memory in a container of its own, which its library's assignments pass by."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.copy(deep=False)
    if "polars" in (foreign_kind(value) or ""):
        return value.clone()
    return list(value) if isinstance(value, list) else value


def guard(*names: str) -> Callable[[C], C]:
    """Make a dataclass check the data under these fields whenever they are read.

    Its `lender` is the BorrowedTable that they may be views of, or None.
    """

    def guarded(name: str) -> property:
        def read(self: Any) -> Any:
            value = self.__dict__[name]
            if value is not None and (lender := self.lender) is not None:
                lender.verify(value if isinstance(value, np.ndarray) else None)
            return value

        def write(self: Any, value: Any) -> None:
            self.__dict__[name] = value

        return property(read, write)

    def decorate(kind: C) -> C:
        for name in names:
            setattr(kind, name, guarded(name))
        return kind

    return decorate
