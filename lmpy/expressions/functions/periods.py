"""A panel's times as whole numbers of periods, so that a gap is a gap.

The period is the greatest step that all the times are a whole number of: two years in a biennial
survey. Dates that come at most once a month are counted in months, and daily ones with no weekend
in working days.
"""

import numpy as np
import pandas as pd

from lmpy.data.values import Factor, Time, Value, vector
from lmpy.expressions.functions.calling import State
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_OFF_GRID = 0.02
# Month ends that move to a working day can be this few days apart.
_SHORTEST_MONTH = 25


def learn_calendar(time: Value) -> State:
    """How these times are counted: what turns them into numbers, an origin and a step."""
    state: State = {"levels": None, "unit": None}
    if isinstance(time, Factor) and _label_numbers(time) is None:
        state["levels"] = list(time.used_levels() if time.text else time.levels)
        return state | {"origin": 0.0, "step": 1.0}
    if isinstance(time, Time) and not time.duration and time.unit == "days":
        state["unit"] = _date_unit(_distinct(time.values).astype("datetime64[D]"))
    distinct = _distinct(_as_numbers(time, state))
    origin = float(distinct[0]) if len(distinct) else 0.0
    return state | {"origin": origin, "step": _step(distinct - origin)}


def count_periods(time: Value, calendar: State) -> Array:
    """Each time's period. It is NaN where the time is missing or between two periods."""
    places = (_as_numbers(time, calendar) - calendar["origin"]) / calendar["step"]
    whole = np.round(places)
    return np.where(np.abs(places - whole) <= _OFF_GRID, whole, np.nan)


def _distinct(values: Array) -> Array:
    distinct = np.sort(pd.unique(values))
    return np.asarray(distinct[np.isfinite(distinct)])


def _date_unit(dates: Array) -> str | None:
    apart = np.diff(dates).astype(np.int64)
    if not len(apart):
        return None
    is_weekly = not (apart % 7).any() and not (dates == dates.astype("datetime64[M]")).all()
    months = np.diff(dates.astype("datetime64[M]")).astype(np.int64)
    if apart.min() >= _SHORTEST_MONTH and months.all() and not is_weekly:
        return "months"
    is_daily = apart.min() == 1 and apart.sum() >= 7
    return "working days" if is_daily and np.is_busday(dates).all() else None


def _label_numbers(time: Factor) -> Array | None:
    parsed = pd.to_numeric(pd.Series(time.levels, dtype=object), errors="coerce")
    return None if parsed.hasnans else parsed.to_numpy(dtype=float)


def _as_numbers(time: Value, calendar: State) -> Array:
    if isinstance(time, Factor) and calendar["levels"] is not None:
        codes = time.recoded(tuple(calendar["levels"])).codes
        return np.where(codes < 0, np.nan, codes)
    if isinstance(time, Factor) and (values := _label_numbers(time)) is not None:
        return np.asarray(np.append(values, np.nan)[time.codes])
    values = vector(time)
    if calendar["unit"] is None:
        return values
    dates = np.nan_to_num(values).astype("datetime64[D]")
    if calendar["unit"] == "months":
        return np.where(np.isnan(values), np.nan, dates.astype("datetime64[M]").astype(np.int64))
    counts = np.busday_count(np.datetime64(0, "D"), dates)
    return np.where(np.isnan(values) | ~np.is_busday(dates), np.nan, counts)


def _step(offsets: Array) -> float:
    if len(offsets) < 2:
        return 1.0
    if (offsets == np.round(offsets)).all():
        return float(np.gcd.reduce(offsets.astype(np.int64)))
    gaps = np.diff(offsets)
    step = float(offsets[-1] / np.round(gaps / gaps.min()).sum())
    if np.abs(offsets / step - np.round(offsets / step)).max() > _OFF_GRID:
        raise LmpyError("The panel's times are not whole numbers of one step; number the periods.")
    return step
