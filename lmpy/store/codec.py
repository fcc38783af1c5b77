"""Values as strict JSON. What JSON lacks becomes an object whose "$" member names its type."""

import dataclasses
import datetime
import decimal
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import ColumnType
from lmpy.data.contrasts import Contrast
from lmpy.data.values import Factor, Logical, Matrix, Time
from lmpy.design.frame import Counts
from lmpy.design.layout import Variable
from lmpy.linalg.factorization import Basis, Factorization
from lmpy.store.packed import MIN_PACKED, pack, unpack_bands, unpack_bytes
from lmpy.support.errors import LmpyError
from lmpy.support.saveable import RECORDS, saveable

for _record in (ColumnType, Contrast, Variable, Factor, Logical, Matrix, Time, Counts):
    saveable(_record)
saveable(Basis)
saveable(Factorization)

_ARRAY_TYPES = {"f": "float64", "i": "int64", "u": "uint64", "b": "bool"}


class Encoder:
    """Turns values into JSON's own types."""

    def encode(self, value: Any) -> Any:
        """Any value, with all that it holds."""
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = pd.Index([value])[0]
        elif isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": repr(value)}
        if isinstance(value, bool | int | float | str | None):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, np.ndarray):
            return self._array(value)
        if RECORDS.get(type(value).__name__) is type(value):
            value = value.portable() if hasattr(value, "portable") else value
            return {"$": type(value).__name__, **self.fields(value)}
        kind, parts = _taken_apart(value)
        return {"$": kind, **{name: self.encode(part) for name, part in parts.items()}}

    def fields(self, record: Any, skip: tuple[str, ...] = ()) -> dict[str, Any]:
        """A record's fields. Those with `per_row` in their metadata are null."""
        if isinstance(record, tuple):
            return dict(zip(record._fields, map(self.encode, record)))  # type: ignore[attr-defined]
        return {
            f.name: None if f.metadata.get("per_row") else self.encode(getattr(record, f.name))
            for f in dataclasses.fields(record)
            if f.init and f.name not in skip
        }

    def _array(self, array: Any) -> Any:
        if array.dtype.kind == "f" and array.size >= MIN_PACKED:
            return pack(array)
        kind = _ARRAY_TYPES.get(array.dtype.kind, "object")
        flat = list(array.flat) if array.dtype.kind in "mM" else array.ravel().tolist()
        plain = kind != "object" and np.isfinite(array).all()
        values = flat if plain else self.encode(flat)
        return {"$": "array", "type": kind, "shape": list(array.shape), "values": values}


def _taken_apart(value: Any) -> tuple[str, dict[str, Any]]:
    """The name under which `_MAKERS` knows a value, and the arguments that make it."""
    if isinstance(value, tuple):
        return "tuple", {"items": list(value)}
    if isinstance(value, set | frozenset):
        return "set", {"items": sorted(value, key=repr), "frozen": isinstance(value, frozenset)}
    if isinstance(value, Mapping):
        return "dict", {"keys": list(value), "values": list(value.values())}
    if isinstance(value, pd.Index):
        levels = [value.get_level_values(i).tolist() for i in range(value.nlevels)]
        return "Index", {"levels": levels, "names": list(value.names)}
    if isinstance(value, pd.Series):
        return "Series", {"index": value.index, "name": value.name, "values": value.to_numpy()}
    if isinstance(value, pd.DataFrame):
        columns = {name: column.to_numpy() for name, column in value.items()}
        return "DataFrame", {"index": value.index, "columns": columns}
    return _label_apart(value)


def _label_apart(value: Any) -> tuple[str, dict[str, Any]]:
    if value is pd.NA or value is pd.NaT:
        return "missing", {"time": value is pd.NaT}
    if isinstance(value, datetime.datetime):
        # These are zoneinfo's name and pytz's. Any other zone is known by its offset.
        zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
        return "Timestamp", {"value": value.isoformat(), "zone": zone}
    if isinstance(value, datetime.date):
        return "date", {"value": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        return "Timedelta", {"value": str(pd.Timedelta(value))}
    if isinstance(value, pd.Period):
        return "Period", {"ordinal": value.ordinal, "freq": value.freqstr}
    if isinstance(value, pd.Interval):
        return "Interval", {"left": value.left, "right": value.right, "closed": value.closed}
    if isinstance(value, decimal.Decimal):
        return "Decimal", {"value": str(value)}
    raise LmpyError(f"A value of type {type(value).__name__} cannot be saved; use pickle.")


class Decoder:
    """Makes the values that an `Encoder` was given."""

    def decode(self, stored: Any) -> Any:
        """Any value, with all that it holds."""
        if isinstance(stored, list):
            return [self.decode(item) if isinstance(item, dict | list) else item for item in stored]
        if not isinstance(stored, dict):
            return stored
        parts = {key: self.decode(item) for key, item in stored.items() if key != "$"}
        return (_MAKERS.get(stored["$"]) or RECORDS[stored["$"]])(**parts)


def _make_array(type: str, shape: list[int], values: list[Any]) -> Any:
    dtype = {name: name for name in (*_ARRAY_TYPES.values(), "object")}[type]
    return np.fromiter(values, dtype).reshape(shape)


def _make_index(levels: list[list[Any]], names: list[Any]) -> pd.Index:
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], name=names[0], tupleize_cols=False)


def _row_labels(index: Any, index_name: Any) -> pd.Index:
    """Version 1 held the labels as a list."""
    return index if isinstance(index, pd.Index) else pd.Index(index, name=index_name)


def _make_timestamp(value: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(value) if zone is None else pd.Timestamp(value).tz_convert(zone)


_MAKERS: dict[str, Callable[..., Any]] = {
    "float": lambda value: float(value),
    "tuple": lambda items: tuple(items),
    "set": lambda items, frozen: frozenset(items) if frozen else set(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "array": _make_array,
    "packed": unpack_bytes,
    "bands": unpack_bands,
    "Index": _make_index,
    "Series": lambda index, name, values, index_name=None: pd.Series(
        values, index=_row_labels(index, index_name), name=name
    ),
    "DataFrame": lambda index, columns, index_name=None: pd.DataFrame(
        columns, index=_row_labels(index, index_name)
    ),
    "missing": lambda time: pd.NaT if time else pd.NA,
    "Timestamp": _make_timestamp,
    "date": lambda value: datetime.date.fromisoformat(value),
    "Timedelta": lambda value: pd.Timedelta(value),
    "Period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "Interval": lambda left, right, closed: pd.Interval(left, right, closed),
    "Decimal": lambda value: decimal.Decimal(value),
}
