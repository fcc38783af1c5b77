"""Values as strict JSON. What JSON lacks becomes an object whose "$" member names its type."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import ColumnType
from lmpy.data.contrasts import Contrast
from lmpy.data.values import Factor, Logical, Matrix, Time
from lmpy.design.frame import Counts
from lmpy.design.layout import Variable
from lmpy.linalg.factorization import Basis, Factorization
from lmpy.support.errors import LmpyError

# The only classes that a file can make. Their fields are part of the format.
_RECORDS = {
    record.__name__: record
    for record in (
        ColumnType,
        Contrast,
        Variable,
        Factor,
        Logical,
        Matrix,
        Time,
        Counts,
        Basis,
        Factorization,
    )
}
_ARRAY_TYPES = {"f": "float64", "i": "int64", "u": "int64", "b": "bool"}


def encode(value: Any) -> Any:
    """The value as JSON's own types."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "value": repr(value)}
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"$": "tuple", "items": encode(list(value))}
    if isinstance(value, Mapping):
        return {"$": "dict", "keys": encode(list(value)), "values": encode(list(value.values()))}
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if isinstance(value, pd.Series | pd.DataFrame):
        return _encode_labelled(value)
    if _RECORDS.get(type(value).__name__) is type(value):
        fields = {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"$": type(value).__name__, **fields}
    raise LmpyError(f"A value of type {type(value).__name__} cannot be saved; use pickle.")


def _encode_array(array: Any) -> Any:
    kind = _ARRAY_TYPES.get(array.dtype.kind, "object")
    flat = array.ravel().tolist()
    plain = kind != "object" and np.isfinite(array).all()
    return {
        "$": "array",
        "type": kind,
        "shape": list(array.shape),
        "values": flat if plain else encode(flat),
    }


def _encode_labelled(table: Any) -> Any:
    labels = {"index": encode(table.index.tolist()), "index_name": encode(table.index.name)}
    if isinstance(table, pd.Series):
        return {
            "$": "Series",
            **labels,
            "name": encode(table.name),
            "values": encode(table.to_numpy()),
        }
    columns = {name: column.to_numpy() for name, column in table.items()}
    return {"$": "DataFrame", **labels, "columns": encode(columns)}


def decode(stored: Any) -> Any:
    """The value that `encode` was given."""
    if isinstance(stored, list):
        return [decode(item) if isinstance(item, dict | list) else item for item in stored]
    if not isinstance(stored, dict):
        return stored
    kind, parts = stored["$"], {key: decode(item) for key, item in stored.items() if key != "$"}
    if kind == "float":
        return float(parts["value"])
    if kind == "tuple":
        return tuple(parts["items"])
    if kind == "dict":
        return dict(zip(parts["keys"], parts["values"], strict=True))
    if kind == "array":
        dtype = {name: name for name in (*_ARRAY_TYPES.values(), "object")}[parts["type"]]
        return np.fromiter(parts["values"], dtype).reshape(parts["shape"])
    if kind in ("Series", "DataFrame"):
        index = pd.Index(parts["index"], name=parts["index_name"])
        if kind == "Series":
            return pd.Series(parts["values"], index=index, name=parts["name"])
        return pd.DataFrame(parts["columns"], index=index)
    return _RECORDS[kind](**parts)
