"""Keeping a model what it was fitted to, whatever later happens to the caller's data.

A fit *holds* the columns that it reads. Text is coded, and small columns are copied. A large
numeric column is *borrowed*: it stays where it is, with a checksum from the time of the fit.
Whatever has views of it, such as a frame or a design, hands those out through `guard`, which
compares the checksums once in each of the user's calls.

Of the rest of the data, a fit keeps only a reference. A further column is read from there when
the user names it, with the values that it has then, provided that the rows have not moved.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from lmpy.data.checksums import Checksum, checksum
from lmpy.data.columns import coded_text, read_column
from lmpy.data.memory import private
from lmpy.data.values import Factor, cells, one_form
from lmpy.support.arrays import Array
from lmpy.support.calls import call_memory, is_in_call
from lmpy.support.errors import LmpyError, listing
from lmpy.support.threads import ordered_map, row_slices

C = TypeVar("C", bound=type)

MAX_COPIED_CELLS = 500_000
# A column this short is copied from any table, which is quicker than its checksum.
MAX_COPIED_ROWS = 4_000
_TASK_CELLS = 1_500_000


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

    can_lend: bool
    """Whether the library's own assignments pass by a column while this table is alive."""

    def is_shared(self, column: Any) -> bool:
        """Whether a column that this table gave may lie in the user's memory."""


@dataclass(eq=False, slots=True)
class HeldColumn:
    """A column as it was read. If it is borrowed, `owner` is the table that it lies in."""

    name: str
    raw: Any
    owner: UsersTable | None = None
    stamp: Checksum | None = None


@dataclass(eq=False)
class _Reading:
    """The user's data as one call finds it, and the columns that the call has read."""

    table: UsersTable
    rows_are_checked: bool = False
    columns: dict[str, HeldColumn] = field(default_factory=dict)
    _positions: dict[str, int] | None = None

    def column(self, name: str) -> HeldColumn | None:
        if self._positions is None:
            self._positions = positions_of(self.table.names)
        if name not in self.columns and name in self._positions:
            self.columns[name] = _hold(self.table, name, checked_position(self._positions, name))
        return self.columns.get(name)


REPEATED = -1


def positions_of(labels: Iterable[str]) -> dict[str, int]:
    """The position of each name, in one Unicode form. It is `REPEATED` for one that recurs."""
    names = one_form(labels)
    positions = dict(zip(names, range(len(names))))
    if len(positions) < len(names):
        for position, name in enumerate(names):
            if positions[name] != position:
                positions[name] = REPEATED
    return positions


def checked_position(positions: dict[str, int], name: str) -> int:
    """The position of a column, or an error if several have its name."""
    if positions[name] == REPEATED:
        raise LmpyError(f"The data has more than one column named {name}; rename one of them.")
    return positions[name]


def _lends(table: UsersTable) -> bool:
    """Whether the table's numbers are used where they lie, and not copied."""
    n = len(table.index)
    return table.can_lend and n > MAX_COPIED_ROWS and n * len(table.names) > MAX_COPIED_CELLS


def _hold(table: UsersTable, name: str, position: int) -> HeldColumn:
    raw = table.column(position)
    if not (type(raw) is np.ndarray and raw.dtype.kind in "fiu"):
        if (text := coded_text(raw)) is not None:
            return HeldColumn(name, text)
    elif _lends(table) and table.is_shared(raw):
        return HeldColumn(name, raw, table)
    return HeldColumn(name, private(raw) if table.is_shared(raw) else raw)


class HeldTable:
    """The columns that a fit read, and a reference to the user's `data`, which `wrap` reads.

    It takes on columns only during the call that made it.
    """

    def __init__(self, data: Any, wrap: Callable[[Any], UsersTable]) -> None:
        self._data, self._wrap = data, wrap
        table = wrap(data)
        self.names: list[str] = list(one_form(table.names))
        self.index: pd.Index = private(table.index)
        self.lends = _lends(table)
        self.held: dict[str, HeldColumn] = {}
        self._users_index = table.index
        # Columns that an earlier fit held, which still show whether the rows have moved.
        self._released: dict[str, HeldColumn] = {}
        self._borrowed: dict[int, HeldColumn] = {}
        # The first checksums wait until the formula's columns are known, to be taken together.
        self._defers_checksums = True
        # Tables of the same rows share this key to what a call has read.
        self._rows = object()
        self._call = call_memory() if is_in_call() else None
        call_memory()[self._rows] = _Reading(table, rows_are_checked=True)

    @property
    def is_open(self) -> bool:
        """Whether the call that made this table is still running."""
        return self._call is call_memory()

    def column(self, position: int) -> Any:
        name = self.names[position]
        if (found := self.held.get(name)) is None:
            found = self._read_now(name)
            if self.is_open or self._call is None:
                self.held[name] = found
                if found.owner is not None:
                    self._borrowed[id(found.raw)] = found
        if found.owner is not None and not self._defers_checksums:
            _verify([found])
        return found.raw

    def reopened(self, released: Collection[str] = (), hidden: Collection[str] = ()) -> "HeldTable":
        """The table for a further fit, with any columns that the data has gained, bar `hidden`.

        The `released` columns will be read again, if the data still has them.
        """
        if self.is_open and not any(name in self.held for name in released):
            return self
        made, present = object.__new__(HeldTable), one_form(self._reading().table.names)
        vars(made).update(vars(self))
        known = {*self.names, *hidden}
        made.names = self.names + [name for name in present if name not in known]
        made.held = {
            name: column
            for name, column in self.held.items()
            if name not in released or name not in present
        }
        made._released = self._released | self.held
        made._borrowed = {id(c.raw): c for c in made.held.values() if c.owner is not None}
        made._call = call_memory() if is_in_call() else None
        return made

    def has_changed(self, name: str) -> bool:
        """Whether the data now has other values, or another type, in a column that is held."""
        if name not in self.held or (now := self._reading().column(name)) is None:
            return False
        self.verify(self.held[name].raw)
        return not same_values(self.held[name].raw, now.raw)

    def verify(self, array: Any = None) -> None:
        """Refuse if a borrowed column has changed; with `array`, only one that may lie under it."""
        self._defers_checksums, is_first = False, self._defers_checksums
        if is_first or array is None:
            seen, key = call_memory(), (self, len(self._borrowed))
            if key not in seen:
                _verify(self._borrowed.values())
                seen[key] = True
        elif id(array) in self._borrowed:
            _verify([self._borrowed[id(array)]])
        elif getattr(array, "base", None) is not None:
            self.verify()

    def size_of(self, array: Any) -> float:
        """A weighted sum of a borrowed column, if all of it is finite, and else 0."""
        if self._defers_checksums:
            self.verify()
        column = self._borrowed.get(id(array))
        return 0.0 if column is None or column.stamp is None else column.stamp.size

    def __reduce__(self) -> Any:
        """Whatever is unpickled owns its arrays, and so has no lender."""
        self.verify()
        return type(None), ()

    def _reading(self) -> _Reading:
        memory = call_memory()
        if self._rows not in memory:
            memory[self._rows] = _Reading(self._wrap(self._data))
        reading: _Reading = memory[self._rows]
        return reading

    def _read_now(self, name: str) -> HeldColumn:
        reading = self._reading()
        if not reading.rows_are_checked:
            if self._rows_may_have_moved(reading):
                raise LmpyError(
                    f"{name} cannot be matched to the rows of the fit: the data has been sorted, "
                    "cut, relabelled or rewritten since. Fit the model to the data as it is now, "
                    "with update(model, data=...)."
                )
            reading.rows_are_checked = True
        if (found := reading.column(name)) is None:
            raise LmpyError(
                f"{name} is no longer a column of the data, and the fit did not use it. Fit the "
                "model to data that has it, with update(model, data=...)."
            )
        return found

    def _rows_may_have_moved(self, reading: _Reading) -> bool:
        """Labels cannot tell alone, as a frame can be sorted and numbered again.

        So the columns that are held bear witness. If some were edited, none may be a mere
        rearrangement, another must be intact, and pandas must still have the same index object.
        """
        index = reading.table.index
        if not index.equals(self.index):
            return True
        pairs = [
            (then, now)
            for name, then in (self._released | self.held).items()
            if (now := reading.column(name)) is not None
        ]
        overwritten = _changed_in_place([then for then, _ in pairs if then.owner is not None])
        found = [_comparable(a.raw, b.raw) if a not in overwritten else None for a, b in pairs]
        edited = [pair for pair in found if pair is None or not _equal(*pair)]
        if not edited:
            return False
        is_reindexed = isinstance(self._data, pd.DataFrame) and index is not self._users_index
        rearranged = (_equal(np.sort(a, 0), np.sort(b, 0)) for a, b in filter(None, edited))
        return is_reindexed or len(edited) == len(pairs) or any(rearranged)


def same_values(then: Any, now: Any) -> bool:
    """Whether two columns or values would give a model the same variable."""
    a, b = read_column("", then), read_column("", now)
    if isinstance(a, Factor) and isinstance(b, Factor):
        kinds = [(f.text, f.ordered, () if f.text else f.levels) for f in (a, b)]
        if kinds[0] != kinds[1]:
            return False
    pair = _comparable(a, b)
    return pair is not None and _equal(*pair)


def _comparable(then: Any, now: Any) -> tuple[Array, Array] | None:
    """Two columns as arrays that are equal where the columns are, or None if they are unlike."""
    try:
        a, b = read_column("", then), read_column("", now)
    except LmpyError:
        return None
    if isinstance(a, Factor) and isinstance(b, Factor):
        return a.codes, b.recoded(tuple(dict.fromkeys(a.levels + b.levels))).codes
    are_numbers = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return (cells(a), cells(b)) if are_numbers or type(a) is type(b) else None


def _equal(a: Array, b: Array) -> bool:
    if a.shape != b.shape:
        return False
    if a.__array_interface__ == b.__array_interface__:  # the same memory
        return True
    return bool((a == b).all()) or np.array_equal(a, b, equal_nan=True)


def _verify(columns: Iterable[HeldColumn]) -> None:
    if changed := [column.name for column in _changed_in_place(columns)]:
        raise LmpyError(
            f"The data has changed since the model was fitted: {listing(changed)} was edited in "
            "place. Large data is not copied, so fit the model again, or fit it to a copy of the "
            "data."
        )


def _changed_in_place(columns: Iterable[HeldColumn]) -> list[HeldColumn]:
    """The borrowed columns that no longer match their checksums. A new one gets its checksum."""
    seen = call_memory()
    due = [column for column in columns if column not in seen]
    if not due:
        return []
    parts = row_slices(len(due), max(1, _TASK_CELLS // max(1, len(due[0].raw))))
    found = ordered_map(lambda part: [checksum(column.raw) for column in due[part]], parts)
    changed = []
    for column, stamp in zip(due, (stamp for stamps in found for stamp in stamps)):
        column.stamp = column.stamp or stamp
        if stamp.sums == column.stamp.sums:
            seen[column] = True
        else:
            changed.append(column)
    return changed


def guard(*names: str) -> Callable[[C], C]:
    """Make a dataclass check the data under these fields whenever they are read.

    Its `lender` is the HeldTable whose borrowed columns they may be views of, or None.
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
