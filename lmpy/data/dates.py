"""Dates, periods and durations as numbers of days or seconds."""

import datetime
import re
import zoneinfo

import numpy as np
import pandas as pd

from lmpy.data.values import SECONDS, Time
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MIXED = "Dates with a time zone cannot be mixed with dates that have none."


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
