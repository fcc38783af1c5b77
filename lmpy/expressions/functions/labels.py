"""Values as labels, and the functions that work on text and on dates."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.values import (
    Factor,
    Logical,
    Time,
    Value,
    cells,
    count,
    exact_labels,
    match_key,
    string,
    vector,
)
from lmpy.expressions.functions.maths import check_lengths
from lmpy.formula.algebra import MAX_COLUMNS
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, NewLevelError, listing, suggestion

MAX_LEVELS = 5 * MAX_COLUMNS
_LAST_DAY = 2_932_896  # the end of the year 9999


def as_labels(x: Value, label: Callable[[Any], str] = match_key) -> Factor:
    """Any vector as a factor of its distinct values, in their natural order."""
    if isinstance(x := exact_labels(x), Factor):
        return x
    if isinstance(x, Logical):
        return Factor(np.nan_to_num(x.values, nan=-1).astype(np.int8), ("FALSE", "TRUE"))
    values = cells(x) if cells(x).ndim == 1 else vector(x)
    codes, distinct = pd.factorize(values, sort=True)
    check_level_count(len(distinct))
    if isinstance(x, Time) and not x.duration:
        stamps = replace(x, values=distinct).stamps().tz_localize(None)
        labels = tuple(str(stamp).removesuffix(" 00:00:00") for stamp in stamps)
    else:
        labels = tuple(map(label, distinct.tolist()))
    # Numbers that agree to 15 digits are one level, as in R.
    return merged(Factor(codes, labels))


def merged(x: Factor) -> Factor:
    """The factor with levels of the same label made one."""
    return x.recoded(tuple(dict.fromkeys(x.levels)))


def check_level_count(size: int) -> None:
    """Refuse an identifier used as a factor, before its levels are sorted and labelled."""
    if size > MAX_LEVELS:
        raise LmpyError(
            f"It has {size:,} levels; the limit is {MAX_COLUMNS:,} design columns. To absorb "
            'the levels as fixed effects, write feols("y ~ x | id", data).'
        )


def with_levels(name: str, x: Factor, levels: tuple[str, ...]) -> Factor:
    """Code against the levels of the fit, and refuse any other."""
    known = set(levels)
    if not known.issuperset(x.levels) and (new := [s for s in x.used_levels() if s not in known]):
        raise NewLevelError(
            f"{name} has the new level {listing(new, quote=True)}; "
            f"the fit knows {listing(levels, quote=True)}.{suggestion(new[0], levels)}"
        )
    return x.recoded(levels)


def strings_of(x: Value, label: Callable[[Any], str]) -> list[str]:
    """The labels of the values that are not missing."""
    labelled = as_labels(x, label)
    return [labelled.levels[code] for code in labelled.codes.tolist() if code >= 0]


def cross(factors: list[Factor], separator: str, first_fastest: bool = True) -> Factor:
    """The factor with a level for every combination of the factors' levels."""
    check_lengths(*factors)
    check_level_count(math.prod(len(f.levels) for f in factors))
    slow_to_fast = factors[::-1] if first_fastest else factors
    codes, missing = np.zeros(1, dtype=np.intp), np.zeros(1, dtype=bool)
    for f in slow_to_fast:
        codes, missing = codes * len(f.levels) + f.codes, missing | (f.codes < 0)
    combinations = itertools.product(*(f.levels for f in slow_to_fast))
    levels = tuple(separator.join(c[::-1] if first_fastest else c) for c in combinations)
    return Factor(np.where(missing, -1, codes), levels)


def as_character(x: Value) -> Factor:
    labelled = as_labels(x)
    return Factor(labelled.codes, labelled.levels, text=True)


def on_labels(change: Callable[[str], str], x: Value) -> Factor:
    """Text with a function of a string applied to each label."""
    text = as_character(x)
    return merged(replace(text, levels=tuple(map(change, text.levels))))


def substr(x: Value, start: Value, stop: Value) -> Factor:
    part = slice(count(start, "start") - 1, count(stop, "stop", 0, 10**9))
    return on_labels(lambda label: label[part], x)


def paste(x: Value, *values: Value, sep: Any = " ") -> Factor:
    """paste or paste0. A missing value stays missing, where R would write "NA"."""
    crossed = cross([as_character(value) for value in (x, *values)], string(sep, "sep"))
    return merged(replace(crossed, text=True))


def _of_labels(x: Value, measure: Callable[[str], float]) -> Array:
    text = as_labels(x)
    return np.array([*map(measure, text.levels), np.nan], dtype=float)[text.codes]


def nchar(x: Value) -> Array:
    return _of_labels(x, len)


def starts_with(x: Value, prefix: Value) -> Logical:
    start = string(prefix, "prefix")
    return Logical(_of_labels(x, lambda label: label.startswith(start)))


def as_date(x: Value, format_: Value = None) -> Value:
    if isinstance(x, Time) and x.zone is not None and x.unit == "seconds":
        return _days(x.stamps().tz_localize(None))
    if not isinstance(x, Factor):
        days = np.floor(x.in_unit("days") if isinstance(x, Time) else vector(x))
        if (np.abs(days) > _LAST_DAY).any():
            raise LmpyError("A number counts days since 1970. Divide seconds by 86400.")
        return Time(days, "days")
    if format_ is None:  # the time of day is left unread, as its offset changes in summer
        dates = parsed_dates([re.sub(r"[T ]\d\d?:.*", "", level) for level in x.levels])
    else:
        dates = parsed_dates(x.levels, string(format_, "format"))
    if unread := [level for level, failed in zip(x.levels, dates.isna()) if failed]:
        raise LmpyError(f"{listing(unread, 5, quote=True)} cannot be read as a date; give format=.")
    return _days(dates.tz_localize(None).take(x.codes, fill_value=pd.NaT))


def parsed_dates(texts: Sequence[str], layout: str = "ISO8601") -> pd.DatetimeIndex:
    """Text as dates, with NaT for what does not have the layout."""
    try:
        return pd.DatetimeIndex(pd.to_datetime(list(texts), format=layout, errors="coerce"))
    except (ValueError, re.error) as error:
        raise LmpyError(f"The text cannot be read as dates: {error}") from None


def _days(dates: pd.DatetimeIndex) -> Time:
    return Time(np.asarray((dates - pd.Timestamp(0)).days, dtype=float), "days")


def format_date(x: Value, format_: Any = "%Y-%m-%d") -> Factor:
    """A date as text. Names of days and months are English, whatever the machine's locale."""
    if not isinstance(x, Time) or x.duration:
        raise LmpyError("Only a date can be formatted; for other values, use as.character().")
    distinct, layout = as_labels(x), string(format_, "format")
    pieces: list[str] = re.split("(%.)", layout)
    labels = []
    for stamp in map(pd.Timestamp, distinct.levels):
        day, month = stamp.day_name(), stamp.month_name()
        names = {"%A": day, "%a": day[:3], "%B": month, "%b": month[:3]}
        labels.append(stamp.strftime("".join(names.get(s, s) for s in pieces)))
    return merged(Factor(distinct.codes, tuple(labels), text=True))


def named_part(layout: str, x: Value) -> Factor:
    """weekdays or months."""
    return format_date(x, layout)
