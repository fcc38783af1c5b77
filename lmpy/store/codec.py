"""A model without its rows as strict JSON, and back.

What JSON lacks becomes an object whose "$" member names its type.
"""

import datetime
import decimal
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.request import with_kept_covariance
from lmpy.data.columns import ColumnType
from lmpy.data.contrasts import Contrast
from lmpy.data.values import Factor, Logical, Matrix, Time
from lmpy.design.call import Invocation
from lmpy.design.frame import Counts
from lmpy.design.layout import Variable
from lmpy.design.spec import DesignSpec
from lmpy.design.trimming import trimmed
from lmpy.expressions.evaluate import Learned
from lmpy.formula.parts import expand_saved, grammar_of
from lmpy.linalg.factorization import Basis, Factorization
from lmpy.protocol import Model
from lmpy.store.migrations import RENAMED_RECORDS, migrated, migrated_states
from lmpy.store.packed import MIN_PACKED, pack, unpack_bands, unpack_bytes
from lmpy.support.errors import LmpyError, listing
from lmpy.support.saveable import RECORDS, saveable

for _record in (ColumnType, Contrast, Variable, Factor, Logical, Matrix, Time, Counts):
    saveable(_record)
saveable(Basis)
saveable(Factorization)

_ARRAY_TYPES = {"f": "float64", "i": "int64", "u": "uint64", "b": "bool"}
_COMMON = ("call", "spec", "rows")
_NAMED_OPTIONS = ("weights", "correlation")  # which a table of models names at its foot
_LEARNED = [f.name for f in fields(Learned) if f.name not in ("functions", "positional")]


def encode(value: Any) -> Any:
    """Any value, with all that it holds, in JSON's own types."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Index([value])[0]
    elif isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "value": repr(value)}
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if isinstance(value, Model):
        # In this order, since `portable` may still need to compute with the covariance.
        return {"$": "model", **_encode_model(with_kept_covariance(value.portable()))}
    if isinstance(value, Invocation):
        return {"$": "call", **_encode_call(value)}
    if isinstance(value, DesignSpec):
        return {"$": "design", **_encode_spec(value)}
    if RECORDS.get(type(value).__name__) is type(value):
        value = value.portable() if hasattr(value, "portable") else value
        return {"$": type(value).__name__, **_encode_fields(value)}
    kind, parts = _taken_apart(value)
    return {"$": kind, **{name: encode(part) for name, part in parts.items()}}


def _encode_fields(record: Any, skip: tuple[str, ...] = ()) -> dict[str, Any]:
    """A record's fields. Those with `per_row` in their metadata are null."""
    if isinstance(record, tuple):
        return dict(zip(record._fields, map(encode, record)))  # type: ignore[attr-defined]
    return {
        f.name: None if f.metadata.get("per_row") else encode(getattr(record, f.name))
        for f in fields(record)
        if f.init and f.name not in skip
    }


def _encode_array(array: Any) -> Any:
    if array.dtype.kind == "f" and array.size >= MIN_PACKED:
        return pack(array)
    kind = _ARRAY_TYPES.get(array.dtype.kind, "object")
    flat = list(array.flat) if array.dtype.kind in "mM" else array.ravel().tolist()
    plain = kind != "object" and np.isfinite(array).all()
    values = flat if plain else encode(flat)
    return {"$": "array", "type": kind, "shape": list(array.shape), "values": values}


def _encode_model(model: Model) -> dict[str, Any]:
    return {
        "class": type(model).__name__,
        "call": _encode_call(model.call),
        "design": _encode_spec(model.spec),
        "fields": _encode_fields(model, skip=_COMMON),
    }


def _encode_spec(spec: DesignSpec) -> dict[str, Any]:
    terms, learned = spec.terms, trimmed(spec).learned
    return {
        # The text as typed keeps every digit of its numbers, but a dot must be written out.
        "formula": terms.source if terms.typed == terms.formula else terms.formula,
        "grammar": grammar_of(terms),
        "names": list(spec.names),
        "variables": encode(
            {terms.variables[v].text: found for v, found in spec.variables.items()}
        ),
        "offset": spec.offset,
        **{name: encode(getattr(learned, name)) for name in _LEARNED},
        "positional": sorted(learned.positional),
        "functions": sorted(learned.functions),
    }


def _encode_call(call: Invocation) -> dict[str, Any]:
    options = {k: v for k, v in call.options.items() if k in _NAMED_OPTIONS and isinstance(v, str)}
    echo = {"name": call.name, "formula": call.formula, "data": call.data_name, "text": call.text}
    return echo | {"options": options}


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


@dataclass
class Decoder:
    """Makes models of the given classes only, from a file of some version of the format."""

    classes: Mapping[str, type[Model]]
    env: Mapping[str, Any]
    version: int

    def decode(self, stored: Any) -> Any:
        """The value that `encode` was given."""
        if isinstance(stored, list):
            return [self.decode(item) if isinstance(item, dict | list) else item for item in stored]
        if not isinstance(stored, dict):
            return stored
        kind: str = stored.get("$", "model")  # in version 1 the outermost model has no "$"
        if kind == "model":
            return self._model(stored)
        if kind == "models":
            return {name: self._model(item) for name, item in stored["items"]}
        if kind == "call":
            return _rebuild_call(stored)
        if kind == "design":
            return self._spec(stored)
        kind = RENAMED_RECORDS.get(kind, kind) if self.version <= 2 else kind
        parts = {key: self.decode(item) for key, item in stored.items() if key != "$"}
        return (_MAKERS.get(kind) or RECORDS[kind])(**parts)

    def _model(self, record: Any) -> Model:
        own = {name: self.decode(value) for name, value in record["fields"].items()}
        kind, own = migrated(record["class"], own, self.version)
        call, spec = _rebuild_call(record["call"]), self._spec(record["design"])
        return self.classes[kind](call, spec, None, **own)

    def _spec(self, stored: Any) -> DesignSpec:
        if absent := [name for name in stored["functions"] if not callable(self.env.get(name))]:
            raise LmpyError(
                f"The model's formula calls {listing(absent)}, and a file holds no code. "
                f'Give it again: load(path, env={{"{absent[0]}": ...}}).'
            )
        learned = Learned(
            **{name: self.decode(stored[name]) for name in _LEARNED if name in stored},
            functions={name: self.env[name] for name in stored["functions"]},
            positional=set(stored["positional"]),
        )
        learned.states = migrated_states(learned.states, self.version)
        terms = expand_saved(stored["formula"], stored.get("grammar"))
        found = self.decode(stored["variables"])
        variables = {v: found[terms.variables[v].text] for v in terms.predictors}
        spec = DesignSpec(terms, learned, variables, stored["offset"])
        if list(spec.names) != stored["names"]:
            raise ValueError("the columns do not match the formula")
        return spec


def _rebuild_call(stored: Any) -> Invocation:
    name, formula, options = stored["name"], stored["formula"], stored.get("options", {})
    return Invocation(name, None, formula, stored["data"], options, stored["text"])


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
