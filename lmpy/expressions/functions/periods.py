"""A panel's times as whole numbers of periods, so that a gap is a gap.

The period is the greatest step that all the times are a whole number of: two years in a biennial
survey. Dates that are all on one day of the month, or all at its end, are counted in months.
"""

import numpy as np
import pandas as pd

from lmpy.data.values import Factor, Time, Value, vector
from lmpy.expressions.functions.calling import State
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_OFF_GRID = 0.02


def learn_calendar(time: Value) -> State:
    """How these times are counted: what turns them into numbers, an origin and a step."""
    state: State = {"levels": None, "months": False}
    if isinstance(time, Factor) and _label_numbers(time) is None:
        state["levels"] = list(time.used_levels() if time.text else time.levels)
        return state | {"origin": 0.0, "step": 1.0}
    if isinstance(time, Time) and not time.duration and time.unit == "days":
        dates = pd.to_datetime(_distinct(time.values), unit="D")
        state["months"] = bool(dates.day.nunique() == 1 or dates.is_month_end.all())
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
    if not calendar["months"]:
        return values
    months = np.nan_to_num(values).astype("datetime64[D]").astype("datetime64[M]")
    return np.where(np.isnan(values), np.nan, months.astype(np.int64))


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
