"""The column that folders named `key=value` stand for.

A folder's name is text. pandas records the column's type in each file; for other writers it is
the narrowest type that all the values are written in.
"""

import re
from typing import Any

import pandas as pd

from lmpy.support.errors import LmpyError

_MISSING = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = r"-?(0|[1-9][0-9]*)"
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_MOMENT = rf"{_DAY}[ T][0-9]{{2}}:[0-9]{{2}}(:[0-9]{{2}}(\.[0-9]+)?)?"
# By pandas' names for them. A leading zero, as in a postcode, marks text.
_SPELLINGS = {
    "int": _WHOLE,
    "float": rf"{_WHOLE}((\.[0-9]+)(e[-+]?[0-9]+)?|e[-+][0-9]+)?|nan|-?inf(inity)?",
    "bool": "true|false",
    "datetime": f"{_DAY}|{_MOMENT}",
    "datetimetz": rf"{_MOMENT}(Z|[-+][0-9]{{2}}(:?[0-9]{{2}})?)",
}


def key_values(name: str, written: list[str], recorded: dict[str, Any] | None) -> Any:
    """An Arrow array of each file's value. `recorded` is pandas' description of the column."""
    import pyarrow as pa

    texts = [None if text == _MISSING else text for text in written]
    kind = _recorded_kind(recorded) or _spelled_kind(texts)
    if kind == "text":
        return pa.array(texts, pa.string())
    texts = [None if text == "NULL" else text for text in texts]  # as DuckDB used to write it
    if kind.startswith("date"):
        try:
            moments = pd.to_datetime(texts, format="ISO8601", utc=kind == "datetimetz")
        except pd.errors.OutOfBoundsDatetime:  # pandas 2 counts in nanoseconds unless it is told
            unit = "datetime64[us, UTC]" if kind == "datetimetz" else "datetime64[us]"
            moments = pd.DatetimeIndex(texts, dtype=unit)
        zone = ((recorded or {}).get("metadata") or {}).get("timezone")
        return pa.array(moments.tz_convert(zone) if zone else moments)
    if kind.startswith("timedelta"):
        return pa.array(texts, pa.string()).cast(pa.int64()).cast(pa.from_numpy_dtype(kind))
    types = {"int": pa.int64(), "bool": pa.bool_(), "float32": pa.float32()}
    if kind == "int" and any(text and not -(2**63) <= int(text) < 2**63 for text in texts):
        types["int"] = pa.decimal128(38)
    try:
        return pa.array(texts, pa.string()).cast(types.get(kind, pa.float64()))
    except pa.ArrowInvalid as error:
        raise LmpyError(f"The folders' key {name} was written as {kind}: {error}") from error


def _recorded_kind(recorded: dict[str, Any] | None) -> str | None:
    if recorded is None or recorded["pandas_type"] == "categorical":
        return None
    kind, dtype = recorded["pandas_type"], recorded["numpy_type"]
    if kind == "unicode" or dtype.startswith(("str", "large_str")):
        return "text"
    if dtype.startswith("timedelta64"):
        return str(dtype)
    if kind == "decimal":
        return "float"
    return kind if kind.startswith(("float", "date")) else None


def _spelled_kind(texts: list[str | None]) -> str:
    present = {text for text in texts if text not in (None, "NULL")}
    for kind, spelling in _SPELLINGS.items():
        if present and all(re.fullmatch(spelling, str(text), re.IGNORECASE) for text in present):
            return kind
    return "text"
