"""Where a formula's names are found: the data, then `env`, else the caller's scope.

Whatever is taken from outside the data is copied in when it is first used, so a model never
changes with the caller's variables. `reading_anew` lets go of some, for text that is typed later.
Names are compared in one Unicode form.
"""

import datetime
import numbers
from collections import ChainMap
from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from lmpy.data.arrow_and_polars import foreign_kind
from lmpy.data.columns import read_column
from lmpy.data.copies import private
from lmpy.data.edits import CallersVariable, rows_may_have_moved
from lmpy.data.ownership import (
    REPEATED,
    HeldTable,
    checked_position,
    held_table,
    positions_of,
    reopened,
)
from lmpy.data.tables import DictTable, Table, TakenTable, aligned, as_raw, take_raw
from lmpy.data.text import misread_header_hint
from lmpy.data.values import Value, one_form
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, calling_frame, suggestion

_SCALARS = (numbers.Real, str, np.bool_, np.datetime64, datetime.date, datetime.timedelta)
_VECTORS = (list, tuple, range, np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


@dataclass
class Source:
    """A table, and the per-row `vectors`, `constants` and `functions` found outside it."""

    table: Table | None
    env: Mapping[str, Any] | None = None
    name: str | None = None
    labels: pd.Index | None = None
    vectors: dict[str, Any] = field(default_factory=dict)
    constants: dict[str, Value] = field(default_factory=dict)
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    replaced: dict[str, Any] = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)
    """The names that were not columns when they were used, and stay so if the data gains one."""
    dot_columns: Collection[str] = ()
    """The columns that a dot stands for: those that the data had when it was first given."""
    positions: dict[str, int] = field(init=False)
    lender: HeldTable | None = field(init=False)
    """The table, if the values that are read from it may be views of the user's memory."""

    def __post_init__(self) -> None:
        table = self.table
        self.positions = {} if table is None else positions_of(table.names)
        self.dot_columns = self.dot_columns or self.positions
        if table is not None:
            self.labels = table.index
        self.lender = table if isinstance(table, HeldTable) and table.lends else None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no `env`, and of the user's data only the columns that have been read."""
        if (table := held_table(self.table)) is None:
            return vars(self) | {"env": None if self.env is None else {}}
        return vars(self.only({*table.held, *self.vectors, *self.constants, *self.functions}))

    @classmethod
    def of(cls, data: Any, env: Mapping[str, Any] | None = None) -> "Source":
        """The source for a fit. `data` may be an earlier model's source, which is not changed."""
        if env is not None and not isinstance(env, Mapping):
            raise LmpyError(f"env must be a dict of names, not {type(env).__name__}.")
        if env is not None and not all(type(name) is str and name.isascii() for name in env):
            env = dict(zip(one_form(map(str, env)), env.values()))
        if not isinstance(data, Source):
            if data is None:
                return cls(None, env)
            table = HeldTable(data)
            return cls(table, env, table.variable.name if table.variable else "data")
        made = data._without(() if env is None else env)
        if env is not None:
            made.env = ChainMap(cast(Any, env), dict(data.env)) if data.env else env
            made.functions = {k: v for k, v in data.functions.items() if k not in env}
        return made

    def reading_anew(self, names: Collection[str]) -> "Source":
        """A source that will read these names again, wherever they still have a value."""
        return self._without({name for name in names if self.has_outside(name)}, names)

    def _without(self, outside: Container[str], columns: Collection[str] = ()) -> "Source":
        """A copy that has forgotten some outside names, all it derived from them, and columns."""

        def others(found: dict[str, Any]) -> dict[str, Any]:
            return {k: v for k, v in found.items() if k.partition("$")[0] not in outside}

        absent = self.absent.difference(columns)
        return replace(
            self,
            table=None if self.table is None else reopened(self.table, columns, absent),
            vectors=others(self.vectors),
            constants=others(self.constants),
            functions=dict(self.functions),
            absent=absent,
        )

    def has_changed(self, name: str) -> bool:
        """Whether this is a column that was read, and the user's data now has other values."""
        table = held_table(self.table)
        return table is not None and table.has_changed(name)

    def has_rows_of(self, other: "Source", names: Collection[str]) -> bool:
        """Whether the two have the same rows in the same order, judging by these columns."""
        try:
            pairs = [(self.column(n), other.column(n)) for n in names if n in other.positions]
        except LmpyError:  # a borrowed column was edited, so its earlier values are lost
            return True
        pairs = [pair for pair in pairs if pair[0] is not None]
        # One column alone may be new, or even shuffled, as in a simulation or a permutation test.
        edited = sum(rows_may_have_moved([pair], is_reindexed=False) for pair in pairs)
        return edited < min(2, len(pairs)) or not rows_may_have_moved(pairs, is_reindexed=False)

    def has_outside(self, name: str) -> bool:
        """Whether this is not a column, and has a value now in `env` or the caller's scope."""
        return name not in self.positions and self.outside(name) is not None

    def with_data(self, data: Any) -> "Source":
        """Other data, with the same constants and functions."""
        fresh = Source.of(data)
        if self.env is not None:
            fresh.env = {**fresh.env, **self.env} if fresh.env else self.env
        return replace(fresh, constants=dict(self.constants), functions=dict(self.functions))

    def with_columns(self, changes: Mapping[str, Any]) -> "Source":
        """A source with other values in some columns, index levels or outside vectors."""
        return replace(self._without(()), replaced={**self.replaced, **changes})

    def take(self, rows: Array) -> "Source":
        """The rows at these positions."""
        labels = self.index[rows]
        return replace(
            self,
            table=None if self.table is None else TakenTable(self.table, np.array(rows), labels),
            labels=labels,
            vectors={name: take_raw(raw, rows) for name, raw in self.vectors.items()},
            replaced={name: take_raw(raw, rows) for name, raw in self.replaced.items()},
        )

    def only(self, names: Container[str]) -> "Source":
        """The columns and outside values of these names, and nothing that leads to any other."""

        def named(found: dict[str, Any]) -> dict[str, Any]:
            stems = {key: key.partition("$")[0] for key in found}
            return {
                k: found[k] for k, stem in stems.items() if k in names or not stem or stem in names
            }

        table = self.table
        if table is not None:
            users = held_table(table)
            owned = self.positions if users is None else users.held
            kept = {
                n: j
                for n, j in self.positions.items()
                if n in names and n in owned and j != REPEATED
            }
            table = DictTable(list(kept), [table.column(j) for j in kept.values()], self.index)
        return replace(
            self,
            table=table,
            env=None if self.env is None else {},
            vectors=named(self.vectors),
            constants=named(self.constants),
            functions=named(self.functions),
            dot_columns=[name for name in self.dot_columns if name in names],
            absent={name for name in self.absent if name in names},
        )

    @property
    def index(self) -> pd.Index:
        """The row labels."""
        if self.labels is None:
            raise LmpyError("The formula uses no data: pass data=, or name vectors in scope.")
        return self.labels

    def column(self, name: str) -> Any:
        """The column, else the index level, else the per-row vector of this name, or None."""
        name = name if name.isascii() else one_form([name])[0]
        if name in self.replaced:
            return self.replaced[name]
        if self.table is None:
            return self.vectors.get(name)
        if name in self.positions:
            return self.table.column(checked_position(self.positions, name))
        if (found := self._level_or_vector(name)) is not None:
            self.absent.add(name)
        return found

    def _level_or_vector(self, name: str) -> Any:
        levels = one_form(level if isinstance(level, str) else "" for level in self.index.names)
        if name not in levels:
            return self.vectors.get(name)
        if levels.count(name) > 1:
            raise LmpyError(f"The index has more than one level named {name}; rename one of them.")
        return as_raw(self.index.get_level_values(levels.index(name)))

    def fetch(self, name: str, member: str | None = None) -> None:
        """Look outside the data for `name`, or for `name$member`, and keep what is found."""
        key = name if member is None else f"{name}${member}"
        found = self.outside(name)
        self.absent.add(name)
        if member is not None and found is not None:
            found = member_of(name, found, member)
        if isinstance(found, _SCALARS) or _is_vector(found):
            self.keep(key, [found] if isinstance(found, _SCALARS) else found)

    def keep(self, key: str, found: Any) -> None:
        """Copy in an outside vector: as a column if it has a value for each row."""
        if self.labels is None and len(found) > 1:
            labelled = isinstance(found, pd.Series | pd.DataFrame)
            self.labels = private(found.index) if labelled else pd.RangeIndex(len(found))
        if self.labels is not None and len(found) == len(self.labels) > 1:
            self.vectors[key] = aligned(key, found, self.labels)
        else:
            self.constants[key] = read_column(key, as_raw(found))

    def function(self, name: str) -> Callable[..., Any] | None:
        """A function that was passed in `env`. The caller's own functions are never reached."""
        if name not in self.functions and self.env is not None and callable(self.env.get(name)):
            self.functions[name] = self.env[name]
        return self.functions.get(name)

    def outside(self, name: str) -> Any:
        """The value of a name in `env`, or else in the caller's scope. None if there is none."""
        if self.env is not None:
            return self.env.get(name)
        frame = calling_frame()[0]
        local = frame.f_locals
        return local[name] if name in local else frame.f_globals.get(name)

    def not_found(self, name: str) -> str:
        """Why a name has no value."""
        if (found := self.outside(name)) is not None:
            return f"{name} is a {type(found).__name__}, not a column, number or vector."
        table = held_table(self.table)
        if table and (other := table.namesake()) and name in other.names:
            return (
                f"{name} is a column of the frame that is now called {self.name}, but not of the "
                f"one that the model was fitted to. Use update(model, data={self.name})."
            )
        columns = list(self.positions)
        place = "the caller's scope" if self.env is None else "env"
        hint = misread_header_hint(name, columns) or suggestion(name, columns)
        return f"{name} is not a column of the data, nor a value in {place}.{hint}"


def _is_vector(value: Any) -> bool:
    if isinstance(value, (*_VECTORS, pd.DataFrame)):
        return getattr(value, "ndim", 1) > 0
    return foreign_kind(value) in ("polars column", "arrow column")


def column_names(frame: Any) -> list[Any]:
    """The names of a frame's columns, or the keys of a dict. Anything else has none."""
    if isinstance(frame, Mapping):
        return list(frame)
    return list(getattr(frame, "column_names", getattr(frame, "columns", ())))


def member_of(name: str, frame: Any, member: str) -> Any:
    """R's name$member, where `name` stands for a frame or a dict."""
    if not (isinstance(frame, Mapping) or hasattr(frame, "columns")):
        raise LmpyError(
            f"{name} is a {type(frame).__name__}, not a frame, so $ cannot be used. "
            "Put the vector in a variable first, and use that."
        )
    names = column_names(frame)
    texts = one_form(map(str, names))
    if texts.count(member) != 1:
        problem = "more than one column" if member in texts else "no column"
        hint = "" if member in texts else suggestion(member, texts)
        raise LmpyError(f"{name} has {problem} named {member}.{hint}")
    return frame[names[texts.index(member)]]


def name_in_caller(data: Any) -> str | None:
    """The caller's name for the data, to echo in the call."""
    if data is None:
        return None
    variable = CallersVariable.holding(data)
    return variable.name if variable else "data"
