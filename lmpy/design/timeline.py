"""Times as whole steps in a series' own unit, so that a missing period shows as a gap."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.values import SECONDS, Factor, Time, cells
from lmpy.support.arrays import Array

_DAY = 86_400_000_000
_CLOCK_UNITS = {"day": _DAY, "hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000}
_MONTH_UNITS = {"year": 12, "quarter": 3, "month": 1}
# Month ends that move to a working day can be this few days apart.
_SHORTEST_MONTH = 25


class Steps(NamedTuple):
    """Each time as a count of `unit`, such as "month" or "15 minutes", from the first."""

    counts: Array
    unit: str


def clock_times(name: str, raw: Any) -> Any:
    """Dates as a DatetimeIndex, durations as a TimedeltaIndex, and anything else as numbers.

    `raw` is a column or a value. A missing time is NaT or NaN, and labels give their ranks.
    """
    if isinstance(raw, np.ndarray | pd.api.extensions.ExtensionArray):
        if isinstance(raw.dtype, pd.PeriodDtype):
            return pd.PeriodIndex(raw).to_timestamp()
        if isinstance(raw, pd.arrays.DatetimeArray):
            return pd.DatetimeIndex(raw)
        raw = read_column(name, raw)
    if isinstance(raw, Factor):
        codes = raw.recoded(raw.used_levels()).codes
        return np.where(codes < 0, np.nan, codes)
    if not isinstance(raw, Time):
        return cells(raw)
    ticks = np.round(raw.values * SECONDS[raw.unit] * 1e3) * 1e3
    whole = np.where(np.isnan(ticks), np.iinfo(np.int64).min, np.nan_to_num(ticks).astype(np.int64))
    if raw.duration:
        return pd.TimedeltaIndex(whole.view("m8[us]"))
    dates = pd.DatetimeIndex(whole.view("M8[us]"))
    on_wall_clock = raw.zone is None or raw.unit == "days"
    return dates if on_wall_clock else dates.tz_localize("UTC").tz_convert(raw.zone)


def steps_of(times: Any) -> Steps | None:
    """Complete `clock_times` in their own unit, or None if they keep to no grid."""
    if isinstance(times, pd.DatetimeIndex):
        return _date_steps(times)
    if isinstance(times, pd.TimedeltaIndex):
        return _in_units(times.as_unit("us").asi8, _CLOCK_UNITS)
    if times.dtype.kind == "f" and (not (np.abs(times) < 2**53).all() or (times % 1).any()):
        return _fraction_steps(times)
    return _in_units(times.astype(np.int64), {"step": 1}, common=1 / 3)


def distinct(values: Array) -> Array:
    """The values in order, once each. Times are mostly in order, which np.unique ignores."""
    ordered = values if (values[1:] >= values[:-1]).all() else np.sort(values)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(values) else values


def _date_steps(dates: pd.DatetimeIndex) -> Steps | None:
    wall = dates.tz_localize(None).as_unit("us").asi8
    days = distinct(wall // _DAY)
    if len(days) < len(distinct(wall)):
        return _in_units(dates.as_unit("us").asi8, _CLOCK_UNITS)
    apart, each_day = np.diff(days), wall // _DAY
    months = each_day.view("M8[D]").astype("M8[M]").astype(np.int64)
    one_a_month = len(distinct(months)) == len(days)
    if one_a_month and len(apart) and apart.min() >= _SHORTEST_MONTH and (apart % 7).any():
        return _in_units(months, _MONTH_UNITS)
    weeks = (each_day + 3) // 7  # from Monday
    if len(apart) and len(distinct(weeks)) == len(days) and np.median(apart) % 7 == 0:
        return _in_units(weeks, {"week": 1})
    worked = np.bincount((days + 3) % 7, minlength=7) > 0
    # A short series may lack a weekday by chance.
    if 5 <= worked.sum() < 7 and np.ptp(days) >= (7 if worked[:5].all() else 56):
        counts = np.busday_count(days[:1].view("M8[D]"), each_day.view("M8[D]"), weekmask=worked)
        return _in_units(counts, {"working day": 1})
    return _in_units(each_day, {"day": 1})


def _fraction_steps(times: Array) -> Steps | None:
    """Such as the years 1990, 1990.25 and 1990.75."""
    apart = np.diff(distinct(times))
    if not len(apart) or not np.isfinite(apart).all():
        return None
    multiples = apart / apart.min()
    if (np.abs(multiples - np.round(multiples)) > 0.02).any() or np.median(multiples) > 1.5:
        return None
    step = apart.sum() / np.round(multiples).sum()
    return Steps(np.round((times - times.min()) / step).astype(np.int64), f"{step:.4g} steps")


def _in_units(ticks: Array, units: dict[str, int], common: float = 1 / 20) -> Steps | None:
    """The step is the longest that fits every gap, and must itself be a `common` share of them."""
    apart = np.diff(distinct(ticks))
    step = int(np.gcd.reduce(distinct(apart))) if len(apart) else min(units.values())
    if len(apart) and np.mean(apart == step) < common:
        return None
    fitting = [(name, step // size) for name, size in units.items() if step % size == 0]
    name, count = fitting[0] if fitting else ("second", step / _CLOCK_UNITS["second"])
    return Steps((ticks - ticks.min()) // step, name if count == 1 else f"{count:g} {name}s")
