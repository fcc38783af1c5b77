"""The one calendar, by which lags, serial correlation and HAC all count periods.

Times step in a series' own unit, such as a month, a working day or 15 minutes, so that a missing
period shows as a gap. The step is the longest that fits every gap: two years in a biennial survey.
"""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from lmpy.data.collation import collation_order
from lmpy.data.columns import read_column
from lmpy.data.values import SECONDS, Factor, Time, cells
from lmpy.data.written_times import are_date_codes, dates_of_codes, times_of_labels, uncertain_order
from lmpy.support.arrays import Array

_DAY = 86_400_000_000
_OFF_GRID = 0.02  # of a step
# Month ends that move to a working day can be this few days apart.
_SHORTEST_MONTH = 25


Scale: TypeAlias = Literal["numbers", "clock", "days", "working days", "weeks", "months"]

_UNITS: dict[Scale, dict[str, int]] = {
    "numbers": {"step": 1},
    "clock": {"day": _DAY, "hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000},
    "days": {"day": 1},
    "working days": {"working day": 1},
    "weeks": {"week": 1},
    "months": {"year": 12, "quarter": 3, "month": 1},
}


class Calendar(NamedTuple):
    """How times are counted: as ticks on a `scale`, from an `origin` and by a `step` of those.

    `weekmask` marks the working days from Monday. With `is_staggered`, each group of rows has a
    starting point of its own, so only differences within a group are whole steps.
    """

    scale: Scale
    origin: float = 0.0
    step: float = 1.0
    weekmask: str = "1111100"
    is_staggered: bool = False

    @classmethod
    def of(cls, times: Any, groups: Array | None = None, sparse: bool = False) -> "Calendar | None":
        """The calendar of complete `clock_times`, or None if they keep to no grid.

        Each of the `groups` may start on a day or at an hour of its own. A step must be common
        among the gaps, unless the series may be `sparse`.
        """
        if not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
            return _of_numbers(np.asarray(times), sparse)
        common = 0 if sparse else 1 / 20
        is_dated = isinstance(times, pd.DatetimeIndex)
        shared = _fitted(_date_scale(times) if is_dated else cls("clock"), times, common)
        return shared if groups is None else _by_group(times, groups, shared, common) or shared

    def ticks(self, times: Any) -> Array:
        """The times on the scale. They are NaN where missing, or not on a working day."""
        if self.scale == "numbers":
            return np.asarray(times, dtype=float)
        if self.scale == "clock":
            return np.where(times.isna(), np.nan, times.as_unit("us").asi8)
        is_dated, absent = isinstance(times, pd.DatetimeIndex), np.asarray(times.isna())
        wall = times.tz_localize(None) if is_dated else times
        ticks = np.where(absent, 0, wall.as_unit("us").asi8 // _DAY)
        dates = ticks.view("M8[D]")
        if self.scale == "months":
            ticks = dates.astype("M8[M]").astype(np.int64)
        elif self.scale == "weeks":
            ticks = (ticks + 3) // 7  # from Monday
        elif self.scale == "working days":
            absent = absent | ~np.is_busday(dates, self.weekmask)
            ticks = np.busday_count(np.datetime64(0, "D"), dates, self.weekmask)
        return np.where(absent, np.nan, ticks)

    def periods(self, times: Any) -> Array:
        """Each time's period. It is NaN where the time is missing or between two periods."""
        places = (self.ticks(times) - self.origin) / self.step
        if self.is_staggered:
            return np.floor(places)
        return np.where(np.abs(places - (whole := np.round(places))) <= _OFF_GRID, whole, np.nan)

    @property
    def unit(self) -> str:
        """One period in words, such as "month" or "15 minutes"."""
        units = _UNITS[self.scale]
        name = next((name for name, size in units.items() if self.step % size == 0), [*units][-1])
        count = self.step / units[name]
        return name if count == 1 else f"{count:.4g} {name}s"


def clock_times(name: str, raw: Any, dated: bool | None = None) -> Any:
    """Dates as a DatetimeIndex, durations as a TimedeltaIndex, and anything else as numbers.

    `raw` is a column or a value, and a missing time is NaT or NaN. Text must have an order that
    is certain. Numbers such as 202012 are dates if they show it, or else if `dated` says so.
    """
    if isinstance(raw, np.ndarray | pd.api.extensions.ExtensionArray):
        if isinstance(raw.dtype, pd.PeriodDtype):
            return pd.PeriodIndex(raw).to_timestamp()
        if isinstance(raw, pd.arrays.DatetimeArray):
            return pd.DatetimeIndex(raw)
        raw = read_column(name, raw)
    if isinstance(raw, Factor):
        return _of_labels(name, raw, dated)
    if not isinstance(raw, Time):
        times = cells(raw)
        if dated is None:
            dated = times.ndim == 1 and are_date_codes(name, times)
        return dates_of_codes(times) if dated else times
    ticks = np.round(raw.values * SECONDS[raw.unit] * 1e3) * 1e3
    whole = np.where(np.isnan(ticks), np.iinfo(np.int64).min, np.nan_to_num(ticks).astype(np.int64))
    if raw.duration:
        return pd.TimedeltaIndex(whole.view("m8[us]"))
    dates = pd.DatetimeIndex(whole.view("M8[us]"))
    on_wall_clock = raw.zone is None or raw.unit == "days"
    return dates if on_wall_clock else dates.tz_localize("UTC").tz_convert(raw.zone)


def counts_levels(times: Factor, units: Array | None = None) -> bool:
    """Whether each level is one period, since someone has put the categories in their order.

    Categories that merely follow the alphabet have no such order. Nor have those that follow
    their first appearance, unless the rows, or those of each of the `units`, keep to it.
    """
    if times.text:
        return False
    levels, read = list(times.levels), times_of_labels(times.levels)
    if read is not None:
        return times.ordered and not pd.Index(read).is_monotonic_increasing
    if times.ordered or levels in (sorted(levels), list(collation_order(levels))):
        return times.ordered
    codes = times.codes[known := times.codes >= 0]
    if not np.array_equal(pd.unique(codes), np.arange(len(levels))):
        return True
    if units is None:  # a panel's rows go back in time once a unit
        return bool(np.mean(codes[1:] < codes[:-1]) < 1 / min(len(levels), 3))
    order = np.argsort(units[known], kind="stable")
    return not ((np.diff(codes[order]) < 0) & (np.diff(units[known][order]) == 0)).any()


def _of_labels(name: str, times: Factor, dated: bool | None) -> Any:
    if counts_levels(times):
        return np.where(times.codes < 0, np.nan, times.codes)
    times = times.recoded(times.used_levels())
    if (read := times_of_labels(times.levels)) is None:
        raise uncertain_order(name, times.levels)
    read = pd.Index(clock_times(name, read, dated) if isinstance(read, np.ndarray) else read)
    found = read.take(times.codes, fill_value=np.nan)
    return found if isinstance(found, pd.DatetimeIndex) else found.to_numpy()


def distinct(values: Array) -> Array:
    """The values in order, once each. Times are mostly in order, which np.unique ignores."""
    ordered = values if (values[1:] >= values[:-1]).all() else np.sort(values)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(values) else values


def _date_scale(dates: pd.DatetimeIndex) -> Calendar:
    """The scale on which the dates are evenly spaced, if there is one."""
    wall = distinct(dates.tz_localize(None).as_unit("us").asi8)
    days = distinct(wall // _DAY)
    if len(days) < len(wall):
        return Calendar("clock")
    if len(apart := np.diff(days)):
        months = days.view("M8[D]").astype("M8[M]")
        is_monthly = len(distinct(months)) == len(days) and apart.min() >= _SHORTEST_MONTH
        if is_monthly and ((apart % 7).any() or (months == days.view("M8[D]")).all()):
            return Calendar("months")
        if len(distinct((days + 3) // 7)) == len(days) and np.median(apart) % 7 == 0:
            return Calendar("weeks")
    worked = np.bincount((days + 3) % 7, minlength=7) > 0
    # A short series may lack a weekday by chance.
    span = np.ptp(days) if len(days) else 0
    if not worked[5:].any() and span >= 7 and apart.min() == 1:
        return Calendar("working days")
    if 5 <= worked.sum() < 7 and span >= (7 if worked[:5].all() else 56):
        return Calendar("working days", weekmask="".join(str(int(day)) for day in worked))
    return Calendar("days")


def _step(ticks: Array, common: float) -> float | None:
    """The longest step that fits every gap, if it is itself a `common` share of them."""
    apart = np.diff(distinct(ticks)).astype(np.int64)
    step = np.gcd.reduce(distinct(apart)) if len(apart) else 1
    return None if len(apart) and np.mean(apart == step) < common else float(step)


def _fitted(scale: Calendar, times: Any, common: float) -> Calendar | None:
    """The calendar on a scale that starts at the first of the times and has their step."""
    step = _step(ticks := scale.ticks(times), common)
    origin = float(ticks.min()) if len(ticks) else 0.0
    return None if step is None else scale._replace(origin=origin, step=step)


def _by_group(times: Any, groups: Array, shared: Calendar | None, common: float) -> Calendar | None:
    """The calendar of groups that each have their own start, if it improves on the shared one."""
    _, starts, codes = np.unique(groups, return_index=True, return_inverse=True)
    first, scale = starts[codes], Calendar("clock", is_staggered=True)
    if isinstance(times, pd.DatetimeIndex) and times.is_normalized:
        days = np.where(times.is_month_end, 0, times.day)
        is_monthly = (days == days[first]).all() or (times.day == times.day[first]).all()
        scale = scale._replace(scale="months" if is_monthly else "days")
    if shared is not None:
        periods = shared.periods(times)
        is_finer = scale.scale == "months" and shared.scale != "months"
        if not is_finer and np.gcd.reduce((periods - periods[first]).astype(np.int64)) <= 1:
            return None
    step = _step((ticks := scale.ticks(times)) - ticks[first], common)
    return None if step is None else scale._replace(step=step)


def _of_numbers(times: Array, sparse: bool) -> Calendar | None:
    """Whole numbers, or fractions such as the years 1990, 1990.25 and 1990.75."""
    if (np.abs(times) < 2**53).all() and not (times % 1).any():
        return _fitted(Calendar("numbers"), times, 0 if sparse else 1 / 3)
    apart = np.diff(distinct(times))
    if not len(apart) or not np.isfinite(apart).all():
        return Calendar("numbers", float(times[0])) if sparse and not len(apart) else None
    multiples = np.round(apart / apart.min())
    found = Calendar("numbers", float(times.min()), float(apart.sum() / multiples.sum()))
    is_even = not np.isnan(found.periods(distinct(times))).any()
    return found if is_even and (sparse or np.median(multiples) <= 1.5) else None
