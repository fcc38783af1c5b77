"""Dates inside a formula."""

import numpy as np
import pandas as pd

from lmpy.design.values import Factor, Time, Value, string, vector
from lmpy.errors import LmpyError, listing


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
