"""The values that R expressions take, and the conversions between them.

A numeric vector is a plain NumPy array, and a scalar is a vector of length one. An array may
be a view of the user's column in any numeric dtype: convert with `numbers` before arithmetic,
and never write to it.
"""

import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from lmpy.data.collation import collation_order
from lmpy.data.contrasts import Contrast
from lmpy.data.text import why_not_numeric
from lmpy.printing.numbers import format_number
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

SECONDS = {"days": 86400.0, "seconds": 1.0}
# Whole numbers below this have the same labels as floats; R writes the float 100000 as 1e+05.
_PLAIN_WHOLE = 100_000


@dataclass(slots=True)
class Logical:
    """TRUE, FALSE and NA, held as 1, 0 and NaN."""

    values: Array


@dataclass(slots=True)
class Factor:
    """Integer codes into `levels`, with -1 for missing.

    Text is held the same way with `text` set; its levels are in no order until `used_levels`.
    """

    codes: Array
    levels: tuple[str, ...]
    ordered: bool = False
    text: bool = False
    contrast: Contrast | None = None

    def recoded(self, levels: tuple[str, ...]) -> "Factor":
        """The factor coded against other levels. A label not among them becomes missing."""
        if levels == self.levels:
            return self
        position = {level: i for i, level in enumerate(levels)}
        lookup = [*(position.get(level, -1) for level in self.levels), -1]
        codes = np.array(lookup, dtype=code_type(len(levels))).take(self.codes)
        return replace(self, codes=codes, levels=levels)

    def used_levels(self, rows: Array | None = None) -> tuple[str, ...]:
        """The levels that occur in these rows, in R's order."""
        seen = np.zeros(len(self.levels) + 1, dtype=bool)
        first = max(1024, 20 * len(self.levels))  # these rows usually show every level
        for part in (slice(first), slice(first, None)):
            seen[self.codes[part if rows is None else rows[part]]] = True
            if np.count_nonzero(seen[:-1]) == len(self.levels):
                break
        used = [level for level, present in zip(self.levels, seen.tolist()) if present]
        return tuple(collation_order(used) if self.text else used)


def code_type(levels: int) -> np.dtype[Any]:
    """The narrowest dtype for the codes of so many levels, and -1."""
    return np.min_scalar_type(-levels - 1)


@dataclass(slots=True)
class Matrix:
    """Several numeric columns, with the suffixes that they add to a coefficient's name."""

    values: Array
    names: tuple[str, ...]

    @classmethod
    def numbered(cls, values: Array) -> "Matrix":
        """A matrix whose columns are named 1, 2, and so on."""
        return cls(values, tuple(str(j + 1) for j in range(values.shape[1])))


@dataclass(slots=True)
class Time:
    """Dates (counted from 1970) or durations, in "days" or "seconds"."""

    values: Array
    unit: str
    duration: bool = False
    zone: str | None = None

    def in_unit(self, unit: str) -> Array:
        """The values counted in another unit."""
        return (
            self.values if unit == self.unit else self.values * SECONDS[self.unit] / SECONDS[unit]
        )

    def recounted(self, unit: str, zone: str | None) -> "Time":
        """The times in another unit. Days begin at midnight in their zone, or else in `zone`."""
        if unit == self.unit:
            return self
        if self.duration:
            return Time(self.in_unit(unit), unit, duration=True)
        dates = replace(self, zone=self.zone or zone)
        clock = dates.stamps().tz_localize(None).round("us")
        if unit == "seconds" and dates.zone is not None:
            is_summer = np.ones(len(clock), dtype=bool)
            clock = clock.tz_localize(dates.zone, is_summer, "shift_forward").tz_convert(None)
        seconds = np.asarray((clock - pd.Timestamp(0)).total_seconds())
        return replace(dates, values=seconds / SECONDS[unit], unit=unit)

    def stamps(self) -> pd.DatetimeIndex:
        """The dates in their time zone. Days have none, as they are already on the wall clock."""
        stamps = pd.to_datetime(self.in_unit("seconds"), unit="s")
        is_zoned = self.zone is not None and self.unit == "seconds"
        return stamps.tz_localize("UTC").tz_convert(self.zone) if is_zoned else stamps


class Wholes(np.ndarray[Any, np.dtype[Any]]):
    """Whole numbers that no integer dtype can hold, as some are missing or too long.

    It is a float64 vector that also keeps the `exact` numbers, for when they are used as labels.
    Its rows keep them too, and arithmetic gives a plain array.
    """

    exact: Array | None = None

    def __getitem__(self, rows: Any) -> Any:
        chosen = np.asarray(self)[rows]
        return chosen if self.exact is None or chosen.ndim != 1 else _kept(chosen, self.exact[rows])

    def copy(self, order: Any = "C") -> Any:
        return self[np.arange(len(self))]

    def __array_wrap__(self, result: Any, context: Any = None, scalar: bool = False) -> Any:
        return np.asarray(result)[()]

    def __reduce__(self) -> Any:
        return _kept, (np.asarray(self), self.exact)


def _kept(values: Array, exact: Array | None) -> Wholes:
    made = values.view(Wholes)
    made.exact = exact
    return made


def wholes(exact: Array, missing: Array) -> Array:
    """Whole numbers as a vector. `exact` may hold Python's integers, and has 0 where `missing`."""
    if exact.dtype.kind == "O" and -(2**63) <= exact.min(initial=0) <= exact.max(initial=0) < 2**63:
        exact = exact.astype(np.int64)
    if exact.dtype.kind != "O" and not missing.any():
        return exact
    values = exact.astype(float)
    small = max(values.max(initial=0), -values.min(initial=0)) < _PLAIN_WHOLE
    values[missing] = np.nan
    return values if small else _kept(values, exact)


Value: TypeAlias = Array | Logical | Factor | Matrix | Time | Contrast | None


def cells(value: Value) -> Array:
    """The array under a value, with a row for each of its rows."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, Factor):
        return value.codes
    if isinstance(value, Contrast) or value is None:
        raise LmpyError(f"{'NULL' if value is None else 'A contrast'} cannot be used as data.")
    return value.values


def length(value: Value) -> int:
    """The number of rows."""
    if type(value) is np.ndarray:
        return len(value)
    return 0 if value is None else 1 if isinstance(value, Contrast) else len(cells(value))


def take(value: Value, rows: Any) -> Value:
    """Some rows of a value."""
    return with_cells(value, (value if isinstance(value, Wholes) else cells(value))[rows])


def with_cells(value: Value, array: Array) -> Value:
    """A value of the same type, with another array under it."""
    if isinstance(value, Factor):
        return replace(value, codes=array)
    return replace(value, values=array) if isinstance(value, Logical | Matrix | Time) else array


def first_time(values: Iterable[Value]) -> Time | None:
    """The first of the values that is a date or a duration."""
    return next((value for value in values if isinstance(value, Time)), None)


def counted_like(value: Value, other: Value) -> Value:
    """A time in the unit of another time, and any other value as it is."""
    if isinstance(value, Time) and isinstance(other, Time):
        return value.recounted(other.unit, other.zone)
    return value


def is_missing(value: Value) -> Array:
    """A mask of the rows that are NA."""
    if isinstance(value, Factor):
        return value.codes < 0
    mask = np.isnan(cells(value))
    return np.asarray(mask.any(axis=1)) if mask.ndim == 2 else mask


def numbers(value: Any) -> Array:
    """The value as float64, so that integers cannot overflow. Python scalars pass too."""
    if isinstance(value, Factor):
        raise LmpyError(why_not_numeric(value.levels, value.text))
    if isinstance(value, (int, float)):
        return np.array([value], dtype=float)
    return cells(value).astype(float, copy=False)


def vector(value: Any) -> Array:
    """The value as a single numeric column."""
    values = numbers(value)
    if values.ndim == 1:
        return values
    if values.shape[1] != 1:
        raise LmpyError(f"One column is needed, but this has {values.shape[1]}.")
    return values.reshape(len(values))


def number(value: Any, name: str) -> float:
    """An argument that must be a single number."""
    values = numbers(value)
    if values.size != 1 or math.isnan(values.item()):
        raise LmpyError(f"{name} must be a single number.")
    return float(values.item())


def count(value: Any, name: str, least: int = 1, most: int = 20_000) -> int:
    """An argument that must be a whole number in a range."""
    found = number(value, name)
    if not (least <= found <= most and found.is_integer()):
        raise LmpyError(f"{name} must be a whole number from {least} to {most:,}, not {found:g}.")
    return int(found)


def flag(value: Any, name: str) -> bool:
    """An argument that must be TRUE or FALSE."""
    return bool(number(value, name))


def string(value: Any, name: str) -> str:
    """An argument that must be a single string."""
    if isinstance(value, str):
        return value
    if not (isinstance(value, Factor) and len(value.codes) == 1 and value.codes[0] >= 0):
        raise LmpyError(f"{name} must be a single string.")
    return str(value.levels[value.codes[0]])


def logical(mask: Array, missing: Array | None = None) -> Logical:
    """A mask as a logical vector, NA where `missing` is set."""
    values = mask.astype(float)
    if missing is not None:
        values[np.broadcast_to(missing, values.shape)] = np.nan
    return Logical(values)


def text_vector(strings: list[str | None]) -> Factor:
    """A character vector."""
    distinct = dict.fromkeys(strings)
    distinct.pop(None, None)
    levels: Any = tuple(distinct)
    position = dict(zip((None, *levels), range(-1, len(levels))))
    codes = np.fromiter(map(position.__getitem__, strings), np.intp, len(strings))
    return factor_of(codes, levels, text=True)


def one_form(texts: Iterable[str]) -> tuple[str, ...]:
    """Texts in Unicode's composed form, so that those which look alike are equal."""
    texts = tuple(texts)
    if "".join(texts).isascii():
        return texts
    return tuple(unicodedata.normalize("NFC", text) for text in texts)


def factor_of(
    codes: Array, labels: Iterable[str], ordered: bool = False, text: bool = False
) -> Factor:
    """A factor in which labels that are the same text are one level."""
    factor = Factor(codes, one_form(labels), ordered, text)
    if len(set(factor.levels)) == len(factor.levels):
        return factor
    return factor.recoded(tuple(dict.fromkeys(factor.levels)))


def exact_labels(value: Value) -> Value:
    """`Wholes` as a factor of their exact digits, and any other value as it is."""
    if not isinstance(value, Wholes) or value.exact is None:
        return value
    present, codes = ~np.isnan(value), np.full(len(value), -1)
    codes[present], distinct = pd.factorize(value.exact[present], sort=True)
    return Factor(codes, tuple(map(str, distinct.tolist())))


def label_of(item: Any) -> str:
    """A category as R would write it in a coefficient's name."""
    if isinstance(item, bool | np.bool_):
        return "TRUE" if item else "FALSE"
    return format_number(float(item), 15) if isinstance(item, float | np.floating) else str(item)


def match_key(item: Any) -> str:
    """A label under which equal numbers match whatever their type: 1e5 and 100000."""
    whole = isinstance(item, float) and item.is_integer() and abs(item) <= 2**53
    return str(int(item)) if whole else label_of(item)
