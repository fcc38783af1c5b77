"""Dates inside a formula."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.values import Factor, Time, Value, string, vector
from lmpy.expressions.functions.labels import as_labels, merged
from lmpy.support.errors import LmpyError, listing


def as_date(x: Value, format_: Value = None) -> Value:
    if isinstance(x, Time) and x.zone is not None and x.unit == "seconds":
        wall = pd.to_datetime(x.values, unit="s", utc=True).tz_convert(x.zone).tz_localize(None)
        return _days(wall)
    if not isinstance(x, Factor):
        return Time(np.floor(x.in_unit("days") if isinstance(x, Time) else vector(x)), "days")
    layout = "ISO8601" if format_ is None else string(format_, "format")
    dates = pd.to_datetime(list(x.levels), format=layout, errors="coerce")
    if unread := [level for level, failed in zip(x.levels, dates.isna()) if failed]:
        raise LmpyError(f"{listing(unread, 5, quote=True)} cannot be read as a date; give format=.")
    return _days(dates.tz_localize(None).take(x.codes, fill_value=pd.NaT))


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


def named_part(layout: str) -> Callable[..., Factor]:
    """weekdays or months."""
    return lambda x: format_date(x, layout)
