"""Reading a column of any dtype as an R value, without copying where that can be avoided."""

import datetime
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from lmpy.data.collation import collation_order
from lmpy.data.values import (
    SECONDS,
    SHORT_TEXT,
    Factor,
    Logical,
    Matrix,
    Time,
    Value,
    is_missing,
    label_of,
    match_key,
    text_vector,
)
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DATE_OBJECTS = {"date", "datetime", "datetime64"}
_FLOAT = np.dtype(float)
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(slots=True)
class ColumnType:
    """What a column was when the model was fitted, so that new data can be held to it."""

    kind: str
    levels: tuple[str, ...] = ()
    ordered: bool = False
    unit: str | None = None
    zone: str | None = None


_NUMERIC = ColumnType("numeric")


def read_column(name: str, raw: Any, like: ColumnType | None = None) -> Value:
    """A NumPy or pandas array as a value. Dates take their unit from `like`, if it is given."""
    if isinstance(raw, (Factor, Matrix, Time, Logical)):
        return raw
    dtype = raw.dtype
    if dtype is _FLOAT and type(raw) is np.ndarray and raw.ndim == 1:
        return raw
    if isinstance(raw, np.ndarray) and dtype.kind in "fiub":
        if raw.ndim == 2:
            return Matrix.numbered(raw.astype(float, copy=False))
        if dtype.kind == "b":
            return Logical(raw.astype(float))
        return raw.astype(float, copy=False) if dtype.kind == "f" else raw
    if isinstance(dtype, pd.CategoricalDtype):
        return _factor(raw.codes, dtype.categories.tolist(), ordered=bool(dtype.ordered))
    if isinstance(raw, pd.arrays.ArrowStringArray) and len(raw) < SHORT_TEXT:
        return text_vector(raw.__arrow_array__().to_pylist())
    if isinstance(dtype, pd.StringDtype) or _holds_only_strings(raw):
        codes, levels = pd.factorize(raw)
        return Factor(codes, tuple(levels.tolist()), text=True)
    if raw.ndim != 1:
        raise LmpyError(f"{name} must be a vector or a numeric matrix.")
    # Naming the dtype stops pandas from converting objects to its own strings first.
    objects = isinstance(raw, np.ndarray) and dtype.kind in "OUS"
    return _read_series(name, pd.Series(raw, dtype=object if objects else None, copy=False), like)


def _holds_only_strings(raw: Any) -> bool:
    return isinstance(raw, np.ndarray) and raw.ndim == 1 and types.infer_dtype(raw) == "string"


def _read_series(name: str, series: pd.Series, like: ColumnType | None) -> Value:
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        return read_column(name, series.array.__arrow_array__().to_pandas().array)
    if isinstance(dtype, pd.ArrowDtype) and str(dtype.pyarrow_dtype) == "null":
        return np.full(len(series), np.nan)
    content = types.infer_dtype(series, skipna=True) if dtype.kind in "OV" else dtype.kind
    if content in ("b", "boolean"):
        return Logical(series.to_numpy(dtype=float, na_value=np.nan))
    if content in ("i", "u") and not series.hasnans:
        whole: Array = series.to_numpy(dtype=dtype.numpy_dtype)
        return whole
    if content in ("i", "u", "f") or content in _NUMBER_OBJECTS:
        return _floats(series)
    if content == "M" or content in _DATE_OBJECTS:
        return _dates(series, like)
    if content in ("m", "timedelta", "timedelta64"):
        return _time(_seconds(pd.to_timedelta(series).astype("timedelta64[us]")), like, True)
    if content == "period":
        return _dates(series.dt.to_timestamp(), like)
    if content == "c":
        raise LmpyError(f"{name} holds complex numbers, which cannot be modelled.")
    return _objects(name, series)


def _floats(series: pd.Series) -> Array:
    if series.dtype.kind in "OV":
        series = series.astype(object).where(series.notna(), np.nan)
    values: Array = series.to_numpy(dtype=float, na_value=np.nan)
    return values


def _objects(name: str, series: pd.Series) -> Value:
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise LmpyError(f"{name} holds lists or other containers, not single values.") from error
    items = distinct.tolist()
    if any(isinstance(item, str | bytes) for item in items):
        return _factor(codes, items, text=True)
    # Mixed kinds of number, or missing values of several spellings.
    if all(isinstance(item, bool | np.bool_) for item in items):
        return Logical(_floats(series))
    if all(hasattr(item, "__float__") for item in items):
        return _floats(series)
    raise LmpyError(f"{name} holds values of type {type(items[0]).__name__}: {listing(items, 3)}.")


def _factor(codes: Array, items: list[Any], ordered: bool = False, text: bool = False) -> Factor:
    labels = tuple(item if type(item) is str else _category_label(item) for item in items)
    factor = Factor(codes, labels, ordered, text)
    distinct = tuple(dict.fromkeys(labels))
    return factor if len(distinct) == len(labels) else factor.recoded(distinct)


def _category_label(item: Any) -> str:
    if isinstance(item, datetime.datetime) and item.time() == datetime.time():
        return item.date().isoformat()
    return item.decode() if isinstance(item, bytes) else label_of(item)


def _dates(series: pd.Series, like: ColumnType | None) -> Time:
    if isinstance(series.dtype, pd.ArrowDtype):
        series = series.array.__arrow_array__().to_pandas()
    if series.dtype.kind != "M":
        aware = any(getattr(item, "tzinfo", None) for item in series.dropna().head(1))
        series = pd.to_datetime(series, utc=aware)
    zone = None if series.dt.tz is None else str(series.dt.tz)
    if like is not None and like.kind == "date":
        if (zone is None) != (like.zone is None):
            raise LmpyError("Dates with a time zone cannot be mixed with dates that have none.")
        zone = like.zone
    if zone is None:
        return _time(_seconds(series), like, False)
    # A day is a calendar day on the wall clock; a second is a second everywhere.
    local = _time(_seconds(series.dt.tz_convert(zone).dt.tz_localize(None)), like, False)
    if local.unit == "days":
        return replace(local, zone=zone)
    return Time(_seconds(series.dt.tz_convert(None)), "seconds", zone=zone)


def _seconds(series: pd.Series) -> Array:
    whole, part = np.divmod(series.to_numpy().view(np.int64), _TICKS[series.dt.unit])
    return np.where(series.isna(), np.nan, whole + part / _TICKS[series.dt.unit])


def _time(seconds: Array, like: ColumnType | None, duration: bool) -> Time:
    if like is not None and like.unit is not None:
        unit = like.unit
    else:
        unit = "seconds" if (seconds % SECONDS["days"] > 0).any() else "days"
    return Time(seconds / SECONDS[unit], unit, duration)


def type_of(value: Value) -> ColumnType:
    """The type to remember for a column."""
    if type(value) is np.ndarray:
        return _NUMERIC
    if isinstance(value, Factor):
        if value.text:
            return ColumnType("text")
        return ColumnType("factor", value.levels, value.ordered)
    if isinstance(value, Time):
        return ColumnType(
            "duration" if value.duration else "date", unit=value.unit, zone=value.zone
        )
    if isinstance(value, Matrix):
        return ColumnType("matrix", value.names)
    return ColumnType("logical") if isinstance(value, Logical) else _NUMERIC


def conform(name: str, raw: Any, fitted: ColumnType) -> Value:
    """A column of new data as the type that it had in the fit. Levels match by label."""
    value = read_column(name, raw, fitted)
    found = type_of(value)
    if found.kind != fitted.kind and is_missing(value).all():
        return _all_missing(len(is_missing(value)), fitted)
    if fitted.kind == "factor" and found.kind in ("numeric", "logical"):
        value = _numbers_as_levels(value, fitted.levels) or value
    if fitted.kind in ("factor", "text") and isinstance(value, Factor):
        if fitted.kind == "text":
            return Factor(value.codes, value.levels, text=True)
        known = set(fitted.levels)
        extra = collation_order([level for level in value.levels if level not in known])
        coded = value.recoded((*fitted.levels, *extra))
        return Factor(coded.codes, coded.levels, fitted.ordered)
    if found.kind != fitted.kind or len(found.levels) != len(fitted.levels):
        raise LmpyError(
            f"{name} was {_describe(fitted)} in the fit, but is {_describe(found)} here."
        )
    return value


def _describe(column: ColumnType) -> str:
    if column.kind == "matrix":
        return f"a matrix of {len(column.levels)} columns"
    return f"a {column.kind}" if column.kind in ("factor", "date", "duration") else column.kind


def _numbers_as_levels(value: Value, levels: tuple[str, ...]) -> Factor | None:
    """A categorical of numbers or booleans may be given again as the plain values."""
    if isinstance(value, Logical):
        codes = np.nan_to_num(value.values, nan=-1).astype(np.intp)
        return Factor(codes, ("FALSE", "TRUE")) if {"FALSE", "TRUE"} >= set(levels) else None
    parsed = pd.to_numeric(pd.Series(levels), errors="coerce")
    if parsed.hasnans or not parsed.is_unique:
        return None
    by_key = {match_key(number): level for number, level in zip(parsed.tolist(), levels)}
    codes, distinct = pd.factorize(value)
    keys = map(match_key, distinct.tolist())
    return Factor(codes, tuple(by_key.get(key, key) for key in keys))


def _all_missing(n: int, fitted: ColumnType) -> Value:
    if fitted.kind in ("factor", "text"):
        return Factor(np.full(n, -1), fitted.levels, fitted.ordered, fitted.kind == "text")
    if fitted.kind == "matrix":
        return Matrix(np.full((n, len(fitted.levels)), np.nan), fitted.levels)
    values = np.full(n, np.nan)
    if fitted.unit is not None:
        return Time(values, fitted.unit, fitted.kind == "duration", fitted.zone)
    return Logical(values) if fitted.kind == "logical" else values
