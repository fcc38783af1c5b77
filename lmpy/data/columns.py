"""Reading a column of any dtype as an R value, without copying where that can be avoided."""

import datetime
import re
import uuid
import zoneinfo
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from lmpy.data.arrow_and_polars import from_arrow
from lmpy.data.categories import code_arrow_text, code_objects, from_categories
from lmpy.data.collation import collation_order
from lmpy.data.values import (
    SECONDS,
    Factor,
    Logical,
    Matrix,
    Time,
    Value,
    Wholes,
    exact_labels,
    is_missing,
    match_key,
    wholes,
)
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

_NUMBER_OBJECTS = {"floating", "mixed-integer-float", "empty"}
_DATE_OBJECTS = {"date", "datetime", "datetime64"}
_FLOAT = np.dtype(float)
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MIXED = "Dates with a time zone cannot be mixed with dates that have none."


@dataclass(slots=True)
class ColumnType:
    """What a column was when the model was fitted, so that new data can be held to it.

    `epsilon` is the relative spacing of the numbers, if they were stored in less than float64.
    """

    kind: str
    levels: tuple[str, ...] = ()
    ordered: bool = False
    unit: str | None = None
    zone: str | None = None
    epsilon: float = 0.0

    @property
    def in_words(self) -> str:
        """The type as a message names it."""
        if self.kind == "matrix":
            return f"a matrix of {len(self.levels)} columns"
        if self.ordered:
            return f"an ordered factor ({' < '.join(self.levels[:8])})"
        noun = f"a {self.kind}" if self.kind in ("factor", "date", "duration") else self.kind
        return f"{noun} in the zone {self.zone}" if self.zone else noun

    def counted(self, values: Array) -> Array | Time:
        """The dates or durations that these numbers count, or else the numbers themselves."""
        if self.unit is None:
            return values
        return Time(values, self.unit, self.kind == "duration", self.zone)


_NUMERIC = ColumnType("numeric")


def read_column(name: str, raw: Any, like: ColumnType | None = None) -> Value:
    """A NumPy or pandas array as a value. Dates take their unit from `like`, if it is given."""
    if isinstance(raw, (Factor, Matrix, Time, Logical, Wholes)):
        return raw
    dtype = raw.dtype
    if isinstance(raw, np.ndarray) and dtype.kind in "fiub" and raw.ndim <= 2:
        if raw.ndim == 2:
            return Matrix.numbered(np.asarray(raw, dtype=float))
        if dtype.kind == "b":
            return Logical(raw.astype(float))
        return raw.astype(_FLOAT if dtype.kind == "f" else dtype.newbyteorder("="), copy=False)
    if isinstance(dtype, pd.CategoricalDtype):
        return from_categories(raw.codes, dtype.categories.tolist(), bool(dtype.ordered))
    if (text := coded_text(raw)) is not None:
        return text
    if isinstance(dtype, pd.ArrowDtype):
        return read_column(name, from_arrow(name, raw.__arrow_array__()), like)
    if isinstance(dtype, pd.SparseDtype):
        return read_column(name, _dense(raw), like)
    if isinstance(raw, pd.arrays.NumpyExtensionArray):
        return read_column(name, raw.to_numpy(), like)
    if raw.ndim != 1 or getattr(dtype, "names", None):
        raise LmpyError(f"{name} must be a vector or a numeric matrix.")
    if str(dtype) in ("timedelta64[M]", "timedelta64[Y]"):
        raise LmpyError(f"{name} holds spans of months, whose length varies. Give it in days.")
    try:
        return _read_series(name, _as_series(raw), like)
    except LmpyError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise LmpyError(f"{name} cannot be read as a column: {error}") from error


def coded_text(raw: Any) -> Factor | None:
    """A NumPy or pandas array of strings as a value, and None for any other column."""
    dtype = getattr(raw, "dtype", None)
    if isinstance(dtype, pd.StringDtype):
        if dtype.storage != "python":
            return code_arrow_text(raw.__arrow_array__())
        return code_objects(np.asarray(raw)) or Factor(np.full(len(raw), -1), (), text=True)
    if isinstance(raw, np.ndarray) and raw.dtype.kind in "OU" and raw.ndim == 1:
        return code_objects(raw.astype(object, copy=False))
    return None


def _dense(raw: Any) -> Any:
    if raw.dtype.subtype.kind in "iub" and pd.isna(raw.fill_value):
        values = np.full(len(raw), None)
        values[~raw.isna()] = raw.sp_values
        return values
    return np.asarray(raw)


def _as_series(raw: Any) -> pd.Series:
    # Naming the dtype stops pandas from converting objects to its own strings first.
    if isinstance(raw, np.ndarray) and raw.dtype.kind in "OUST":
        return pd.Series(raw.astype(object, copy=False), dtype=object, copy=False)
    return pd.Series(raw, copy=False)


def _read_series(name: str, series: pd.Series, like: ColumnType | None) -> Value:
    dtype = series.dtype
    content = dtype.kind
    if content in "OV":
        content = types.infer_dtype(series.dropna())
    unit = None if like is None else like.unit
    if content in ("b", "boolean"):
        return Logical(_floats(series))
    if content in ("i", "u"):
        return wholes(series.to_numpy(dtype.numpy_dtype, na_value=0), series.isna().to_numpy())
    if content == "integer" or (content == "decimal" and all(map(_is_whole, series.dropna()))):
        return _whole_objects(series)
    if content in ("f", "decimal") or content in _NUMBER_OBJECTS:
        return _floats(series)
    if content in ("M", "period") or content in _DATE_OBJECTS:
        fitted = like is not None and like.kind == "date"
        return read_dates(series, unit, like.zone if like else None, fitted)
    if content in ("m", "timedelta", "timedelta64"):
        return read_durations(series, unit)
    if content in ("c", "complex"):
        raise LmpyError(f"{name} holds complex numbers, which cannot be modelled.")
    return _objects(name, series)


def _is_whole(number: Decimal) -> bool:
    """Whether it is written without decimals, as the types of scale 0 are."""
    return number.as_tuple().exponent == 0


def _whole_objects(series: pd.Series) -> Array:
    missing, exact = series.isna().to_numpy(), np.zeros(len(series), dtype=object)
    exact[~missing] = list(map(int, series.to_numpy()[~missing]))
    return wholes(exact, missing)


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
    if any(isinstance(item, str | bytes | uuid.UUID) for item in items):
        return from_categories(codes, items, text=True)
    if items and all(isinstance(item, pd.Interval) for item in items):
        codes, distinct = pd.factorize(series, sort=True)
        return from_categories(codes, distinct.tolist())
    # Mixed kinds of number, or missing values of several spellings.
    if all(isinstance(item, bool | np.bool_) for item in items):
        return Logical(_floats(series))
    if all(hasattr(item, "__float__") for item in items):
        return _floats(series)
    raise LmpyError(f"{name} holds values of type {type(items[0]).__name__}: {listing(items, 3)}.")


def stored_epsilon(raw: Any) -> float:
    """The relative spacing of a column's numbers if it is float32 or coarser, and else 0."""
    dtype: Any = getattr(raw, "dtype", _FLOAT)
    if dtype is _FLOAT:
        return 0.0
    dtype = dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else 0.0


def type_of(value: Value, raw: Any = None) -> ColumnType:
    """The type to remember for a column, which was read from `raw`."""
    if isinstance(value, np.ndarray):
        epsilon = stored_epsilon(raw)
        return ColumnType("numeric", epsilon=epsilon) if epsilon else _NUMERIC
    if isinstance(value, Factor):
        if value.text:
            return ColumnType("text")
        return ColumnType("factor", value.levels, value.ordered)
    if isinstance(value, Time):
        return ColumnType(
            "duration" if value.duration else "date", unit=value.unit, zone=value.zone
        )
    if isinstance(value, Matrix):
        return ColumnType("matrix", value.names, epsilon=stored_epsilon(raw))
    return ColumnType("logical") if isinstance(value, Logical) else _NUMERIC


def conform(name: str, raw: Any, fitted: ColumnType) -> Value:
    """A column of new data as the type that it had in the fit. Levels match by label."""
    value = read_column(name, raw, fitted)
    found = type_of(value)
    if found.kind != fitted.kind and is_missing(value).all():
        return _all_missing(len(is_missing(value)), fitted)
    if fitted.kind == "factor" and found.kind in ("numeric", "logical"):
        value = _numbers_as_levels(value, fitted.levels) or value
    if fitted.kind == "factor" and isinstance(value, Time) and value is not raw:
        codes, times = pd.factorize(_as_series(raw))  # as a row of a categorical of dates has them
        value = from_categories(codes, times.tolist())
    if fitted.kind in ("factor", "text") and isinstance(value, Factor):
        if fitted.kind == "text":
            return Factor(value.codes, value.levels, text=True)
        known = set(fitted.levels)
        extra = collation_order([level for level in value.levels if level not in known])
        coded = value.recoded((*fitted.levels, *extra))
        has_order = fitted.ordered and coded.codes.max(initial=-1) < len(fitted.levels)
        return Factor(coded.codes, coded.levels, has_order)
    if found.kind != fitted.kind or len(found.levels) != len(fitted.levels):
        raise LmpyError(f"{name} was {fitted.in_words} in the fit, but is {found.in_words} here.")
    return value


def _numbers_as_levels(value: Value, levels: tuple[str, ...]) -> Factor | None:
    """A categorical of numbers or booleans may be given again as the plain values."""
    if isinstance(value, Logical):
        codes = np.nan_to_num(value.values, nan=-1).astype(np.intp)
        return Factor(codes, ("FALSE", "TRUE")) if {"FALSE", "TRUE"} >= set(levels) else None
    try:
        by_key = {match_key(_parsed(level)): level for level in levels}
    except ValueError:
        return None
    if len(by_key) < len(levels):
        return None
    if not isinstance(keyed := exact_labels(value), Factor):
        codes, distinct = pd.factorize(value)
        keyed = Factor(codes, tuple(map(match_key, distinct.tolist())))
    return Factor(keyed.codes, tuple(by_key.get(key, key) for key in keyed.levels))


def _parsed(label: str) -> float:
    return int(label) if label.removeprefix("-").isdecimal() else float(label)


def _all_missing(n: int, fitted: ColumnType) -> Value:
    if fitted.kind in ("factor", "text"):
        return Factor(np.full(n, -1), fitted.levels, fitted.ordered, fitted.kind == "text")
    if fitted.kind == "matrix":
        return Matrix(np.full((n, len(fitted.levels)), np.nan), fitted.levels)
    values = np.full(n, np.nan)
    return Logical(values) if fitted.kind == "logical" else fitted.counted(values)


def read_durations(series: pd.Series, unit: str | None) -> Time:
    """Durations in `unit`, or else in days if all are whole days."""
    return _counted(_seconds(pd.to_timedelta(series)), unit, duration=True)


def read_dates(series: pd.Series, unit: str | None, zone: str | None, fitted: bool) -> Time:
    """Dates in `unit`, or else in days if all are midnights. If `fitted`, `zone` is the fit's.

    A day is a calendar day on the wall clock; a second is a second everywhere.
    """
    clock, instants, own = _clock_and_instants(series)
    if fitted and (own is None) != (zone is None):
        raise LmpyError(_MIXED)
    if own is None:
        return _counted(_seconds(clock), unit)
    if fitted and not (_is_offset(own) and _is_offset(zone) and _midnights(clock)):
        clock = instants.dt.tz_convert(zone).dt.tz_localize(None)
    local = _counted(_seconds(clock), unit)
    values = local.values if local.unit == "days" else _seconds(instants.dt.tz_convert(None))
    return Time(values, local.unit, zone=zone if fitted else own)


def _clock_and_instants(series: pd.Series) -> tuple[pd.Series, pd.Series, str | None]:
    """The times on the wall clock, the same with their time zone, and its name if there is one."""
    if series.dtype.kind != "M":
        present = series.dropna()
        if isinstance(
            present.iloc[0] if len(present) else series.dtype, pd.Period | pd.PeriodDtype
        ):
            series = pd.Series(pd.PeriodIndex(series).to_timestamp())
        elif any(aware := [getattr(item, "tzinfo", None) is not None for item in present]):
            if not all(aware):
                raise LmpyError(_MIXED)
            clock = series.map(lambda item: item.replace(tzinfo=None), na_action="ignore")
            instants = series.map(lambda item: item.astimezone(datetime.UTC), na_action="ignore")
            name = _zone_name(present.iloc[0].tzinfo)
            return pd.to_datetime(clock), pd.to_datetime(instants, utc=True), name
        try:
            series = pd.to_datetime(series)
        except pd.errors.OutOfBoundsDatetime:  # pandas 2 counts in nanoseconds unless it is told
            series = series.astype("datetime64[us]")
    if series.dt.tz is None:
        return series, series, None
    return series.dt.tz_localize(None), series, _zone_name(series.dt.tz)


def _zone_name(zone: datetime.tzinfo) -> str:
    """A name that pandas reads again: IANA's if the zone has one, else its offset in January."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    # dateutil's older zones show their name only as the path of their file.
    if not name and (path := re.search(r"zoneinfo/([\w/+-]+)", repr(zone))):
        name = path.group(1) if path.group(1) in zoneinfo.available_timezones() else None
    offset = datetime.datetime(2020, 1, 15, tzinfo=zone).utcoffset()
    return str(name or datetime.timezone(offset or datetime.timedelta()))


def _is_offset(zone: str | None) -> bool:
    """Whether the name is a mere offset, which may stand for a zone that has summer time."""
    return zone is not None and zone.startswith("UTC")


def _midnights(clock: pd.Series) -> bool:
    return _counted(_seconds(clock), None).unit == "days"


def _seconds(series: pd.Series) -> Array:
    whole, part = np.divmod(series.to_numpy().view(np.int64), _TICKS[series.dt.unit])
    return np.where(series.isna(), np.nan, whole + part / _TICKS[series.dt.unit])


def _counted(seconds: Array, unit: str | None, duration: bool = False) -> Time:
    unit = unit or ("seconds" if (seconds % SECONDS["days"] > 0).any() else "days")
    return Time(seconds / SECONDS[unit], unit, duration)
