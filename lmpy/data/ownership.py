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
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lmpy.data.columns import coded_text
from lmpy.data.copies import private
from lmpy.data.edits import CallersVariable, Checksum, checksum, rows_may_have_moved, same_values
from lmpy.data.tables import Table, TakenTable, UsersTable, users_table
from lmpy.data.values import one_form
from lmpy.support.calls import call_memory, is_in_call
from lmpy.support.errors import LmpyError, listing
from lmpy.support.threads import ordered_map, row_slices

C = TypeVar("C", bound=type)

MAX_COPIED_CELLS = 500_000
# A column this short is copied from any table, which is quicker than its checksum.
MAX_COPIED_ROWS = 4_000
_TASK_CELLS = 1_500_000


@dataclass(eq=False, slots=True)
class HeldColumn:
    """A column as it was read. If it is borrowed, it gets a checksum as its `stamp`."""

    name: str
    raw: Any
    is_borrowed: bool = False
    stamp: Checksum | None = None


@dataclass(eq=False)
class _Reading:
    """The user's data as one call finds it, and the columns that the call has read."""

    table: UsersTable
    lends: bool
    is_first: bool = False
    rows_are_checked: bool = False
    columns: dict[str, HeldColumn] = field(default_factory=dict)
    _positions: dict[str, int] | None = None

    def column(self, name: str) -> HeldColumn | None:
        if self._positions is None:
            self._positions = positions_of(self.table.names)
        if name not in self.columns and name in self._positions:
            self.columns[name] = self._hold(name, checked_position(self._positions, name))
        return self.columns.get(name)

    def _hold(self, name: str, position: int) -> HeldColumn:
        table = self.table
        raw = table.column(position)
        if not (type(raw) is np.ndarray and raw.dtype.kind in "fiu"):
            if (text := coded_text(raw)) is not None:
                return HeldColumn(name, text)
        elif self.lends and table.is_shared(raw):
            return HeldColumn(name, np.asarray(_LentMemory(raw, table)), is_borrowed=True)
        return HeldColumn(name, private(raw) if table.is_shared(raw) else raw)


class _LentMemory:
    """The base of a borrowed array, by which every view of it keeps the lending table alive."""

    def __init__(self, array: Any, table: UsersTable) -> None:
        self.__array_interface__, self._alive = array.__array_interface__, (array, table)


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


class HeldTable:
    """The columns that a fit read, and a reference to the user's `data`.

    It takes on columns only during the call that made it.
    """

    def __init__(self, data: Any) -> None:
        self._data = data
        self.variable = CallersVariable.holding(data)
        table = users_table(data)
        self.names: list[str] = list(one_form(table.names))
        self.index: pd.Index = private(table.index)
        n = len(self.index)
        is_large = n > MAX_COPIED_ROWS and n * len(self.names) > MAX_COPIED_CELLS
        self.lends = table.can_lend and is_large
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
        call_memory()[self._rows] = _Reading(
            table, self.lends, is_first=True, rows_are_checked=True
        )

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
                if found.is_borrowed:
                    self._borrowed[id(found.raw)] = found
        if found.is_borrowed and not self._defers_checksums:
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
        made._borrowed = {id(c.raw): c for c in made.held.values() if c.is_borrowed}
        made._call = call_memory() if is_in_call() else None
        return made

    def has_changed(self, name: str) -> bool:
        """Whether the data now has other values, or another type, in a column that is held."""
        if (held := self.held.get(name)) is None:
            return False
        self.verify(held.raw)
        now = self._reading().column(name)
        is_edited = now is not None and not same_values(held.raw, now.raw)
        return is_edited or self._differs_in_namesake(name, held)

    def namesake(self) -> UsersTable | None:
        """The other frame that the data's variable now holds, as after d = d.assign(...)."""
        now = self.variable and self.variable.value()
        return users_table(now) if type(now) is type(self._data) and now is not self._data else None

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
            memory[self._rows] = _Reading(users_table(self._data), self.lends)
        reading: _Reading = memory[self._rows]
        return reading

    def _read_now(self, name: str) -> HeldColumn:
        reading = self._reading()
        if not reading.rows_are_checked:
            has_index = isinstance(self._data, pd.DataFrame)
            is_reindexed = has_index and reading.table.index is not self._users_index
            if self._rows_may_have_moved(reading, is_reindexed):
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
        if not reading.is_first and self.variable and self._differs_in_namesake(name, found):
            raise LmpyError(
                f"{name} has other values in the frame that is now called {self.variable.name} "
                "than in the one that the model was fitted to. Say which is meant, as with "
                f"update(model, data={self.variable.name})."
            )
        return found

    def _differs_in_namesake(self, name: str, held: HeldColumn) -> bool:
        """Whether the data's variable now holds the same rows with other values in a column."""
        other = self.namesake()
        if other is None or name not in other.names:
            return False
        reading = call_memory().setdefault((self._rows, "namesake"), _Reading(other, self.lends))
        now = reading.column(name)
        return not (same_values(held.raw, now.raw) or self._rows_may_have_moved(reading))

    def _rows_may_have_moved(self, reading: _Reading, is_reindexed: bool = False) -> bool:
        if not reading.table.index.equals(self.index):
            return True
        pairs = [
            (then, now)
            for name, then in (self._released | self.held).items()
            if (now := reading.column(name)) is not None
        ]
        lost = _changed_in_place([then for then, _ in pairs if then.is_borrowed])
        witnesses = [(None if then in lost else then.raw, now.raw) for then, now in pairs]
        return rows_may_have_moved(witnesses, is_reindexed)


def held_table(table: Table | None) -> HeldTable | None:
    """The user's table whose rows these are, if there is one."""
    while isinstance(table, TakenTable):
        table = table.whole
    return table if isinstance(table, HeldTable) else None


def reopened(table: Table, released: Collection[str], hidden: Collection[str]) -> Table:
    """A table of the same rows for a further fit, in which `released` columns are read anew."""
    if isinstance(table, TakenTable):
        whole = reopened(table.whole, released, hidden)
        return table if whole is table.whole else TakenTable(whole, table.rows, table.index)
    return table.reopened(released, hidden) if isinstance(table, HeldTable) else table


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
