"""The one calendar, by which lags, serial correlation and HAC all count periods.

Times step in a series' own unit, such as a month, a working day or 15 minutes, so that a missing
period shows as a gap. The step is the longest that fits every gap: two years in a biennial survey.

Times may be written as text, such as "2021-01-31", or as codes, such as 202101. The alphabet puts
"Feb" before "Jan" and "wave10" before "wave2", and 202101 is 89 after 202012. So these are read
only where their meaning is certain, and refused with the conversion elsewhere.
"""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from lmpy.data.collation import collation_order
from lmpy.data.columns import read_column
from lmpy.data.values import SECONDS, Factor, Time, cells
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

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
_YEAR_FIRST = re.compile(r"\d{4}([-/])\d\d?(\1\d\d?([ T]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?)?")
_PART_OF_YEAR = re.compile(r"(\d{4})[- ]?([qm])(\d\d?)", re.IGNORECASE)
_NUMBERED = re.compile(r"([^\W\d]+ ?)(\d+)")
_EARLIEST, _LATEST = 1700, 2200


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


def times_of_labels(labels: Sequence[str]) -> Any:
    """Distinct labels as numbers or as a DatetimeIndex, or None if their order is not certain."""
    texts = [label.strip() for label in labels]
    try:
        return np.array(texts, dtype=float)
    except ValueError:
        pass
    if all(map(_YEAR_FIRST.fullmatch, texts)):
        return _iso_dates(texts)
    if (parts := _groups(_PART_OF_YEAR, texts)) is not None:
        quarterly = np.array([letter.lower() == "q" for _, letter, _ in parts])
        years, counts = np.array([(year, count) for year, _, count in parts], dtype=int).T
        dates = _dates(years, np.where(quarterly, 3 * counts - 2, counts))
        return None if dates.hasnans else dates
    if (parts := _groups(_NUMBERED, texts)) is not None and len({stem for stem, _ in parts}) == 1:
        numbers = np.array([digits for _, digits in parts], dtype=float)
        # "FY99" may come before "FY00".
        may_wrap = numbers.max() < 100 and np.diff(np.sort(numbers)).max(initial=0) > 50
        return None if may_wrap else numbers
    return None


def _groups(pattern: re.Pattern[str], texts: Sequence[str]) -> list[tuple[str, ...]] | None:
    found = [match.groups() for text in texts if (match := pattern.fullmatch(text))]
    return found if len(found) == len(texts) else None


def _iso_dates(texts: Sequence[str]) -> pd.DatetimeIndex | None:
    has_offset = any(re.search(r":.*[Z+-]", text) for text in texts)
    try:
        dates = pd.DatetimeIndex(pd.to_datetime(texts, format="ISO8601", utc=has_offset))
    except ValueError:  # such as the school year "2012-13"
        return None
    # Up to "2011-12", school years are valid months too.
    are_seasons = all(len(t) == 7 and int(t[5:]) == (int(t[:4]) + 1) % 100 for t in texts)
    return dates - pd.to_timedelta(dates.dayofyear - 1, unit="D") if are_seasons else dates


def uncertain_order(name: str, labels: Sequence[str]) -> LmpyError:
    """The error for labels that `times_of_labels` cannot read."""
    column = f'data["{name}"]' if name.isidentifier() else "times"
    return LmpyError(
        f"The time in {name} is text whose order is not certain: {listing(labels, 4, quote=True)}. "
        f"Convert dates with pd.to_datetime({column}), giving format= if the day comes first, "
        f"and other labels with pd.Categorical({column}, [all the periods in order], ordered=True)."
    )


def _dates(years: Array, months: Array, days: Any = 1) -> pd.DatetimeIndex:
    """Dates from whole numbers, NaT where there is no such date."""
    valid = (years >= _EARLIEST) & (years <= _LATEST) & (months >= 1) & (months <= 12)
    month = np.where(valid, (years - 1970) * 12 + months - 1, 0).astype("M8[M]")
    dates = month.astype("M8[D]") + (days - 1)
    valid &= dates.astype("M8[M]") == month
    return pd.DatetimeIndex(np.where(valid, dates, np.datetime64("NaT", "D")).astype("M8[s]"))


def dates_of_codes(codes: Array) -> pd.DatetimeIndex:
    """Days such as 20201231, months such as 202012 and quarters such as 20204; else NaT."""
    whole = np.where((np.abs(codes) < 1e8) & (codes == np.round(codes)), codes, 0).astype(np.int64)
    daily, monthly = whole >= 10**7, whole >= 10**5
    years, rest = np.divmod(whole, np.select([daily, monthly], [10_000, 100], 10))
    months = np.select([daily, monthly], [rest // 100, rest], 3 * rest - 2)
    return _dates(years, months, np.where(daily, rest % 100, 1))


def are_date_codes(name: str, times: Array) -> bool:
    """Whether numbers are for `dates_of_codes`. A year with any other count after it is refused."""
    first = next((t for t in times[:1000].tolist() if t == t), None)
    if first is not None and not _EARLIEST <= first < (_LATEST + 1) * 10_000:
        return False
    values = np.unique(pd.unique(times)).astype(float)
    if len(values := values[np.isfinite(values)]) < 2:
        return False
    is_even = np.allclose(gaps := np.diff(values), gaps[0], rtol=1e-6, atol=0)
    dates = dates_of_codes(values)
    if not dates.hasnans:
        if values[0] >= 10**7:
            return True
        # A year must be seen to end where a year of months or quarters does.
        ends = dates.month.max() == (12 if values[0] >= 10**5 else 10)
        if not is_even and (ends or np.ptp(np.diff(12 * dates.year + dates.month)) == 0):
            return True
    if not is_even and _count_within_years(values):
        raise LmpyError(
            f"The time in {name} looks like a year and a count within it, which jumps at each new "
            f"year: {listing([f'{v:.10g}' for v in values], 6)}. Number the periods, as in "
            'times.rank(method="dense") if none is absent, or convert them to dates.'
        )
    return False


def _count_within_years(values: Array) -> bool:
    """Whether sorted numbers read as weeks such as 202053, terms such as 20202, or as 2020.12."""
    for scale, base, most in ((1, 100, 53), (1, 10, 4), (10, 10, 4), (100, 100, 53)):
        whole = np.round(values * scale)
        years, counts = np.divmod(whole, base)
        in_range = _EARLIEST <= years[0] < years[-1] <= _LATEST
        if in_range and np.abs(values * scale - whole).max() < 1e-2:
            recur = len(np.unique(counts)) < len(counts) or len(counts) > 3
            if recur and 1 <= counts.min() < counts.max() <= most:
                return True
    return False
