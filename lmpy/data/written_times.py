"""Times that are written as text, such as "2021-01-31", or as codes, such as 202101.

The alphabet puts "Feb" before "Jan" and "wave10" before "wave2", and 202101 is 89 after 202012.
So these are read only where their meaning is certain, and refused with the conversion elsewhere.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

_YEAR_FIRST = re.compile(r"\d{4}([-/])\d\d?(\1\d\d?([ T]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?)?")
_PART_OF_YEAR = re.compile(r"(\d{4})[- ]?([qm])(\d\d?)", re.IGNORECASE)
_NUMBERED = re.compile(r"([^\W\d]+ ?)(\d+)")
_EARLIEST, _LATEST = 1700, 2200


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
