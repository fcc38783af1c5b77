"""The times of an AR(1) series as whole steps, and the unit in which dates take them."""

from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.timeline import steps_of
from lmpy.support.arrays import Array


def counted_steps(times: Any, groups: Array) -> tuple[Array, str | None]:
    """`clock_times` as numbers, NaN where missing, and their unit if they are dates or durations.

    Those that keep to no grid are counted in days, or else in seconds.
    """
    if not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        return np.asarray(times, dtype=float), None
    known, counts = ~np.asarray(times.isna()), np.full(len(times), np.nan)
    if not known.any():
        return counts, None
    times, groups = times[known], groups[known]
    counts[known], unit = grid_steps(times, groups) or _elapsed(times)
    return counts, unit


def grid_steps(times: Any, groups: Array) -> tuple[Array, str] | None:
    """Complete times in their own unit. Each group may start on a day or at an hour of its own."""
    _, starts, codes = np.unique(groups, return_index=True, return_inverse=True)
    first = starts[codes]
    if isinstance(times, pd.DatetimeIndex):
        days = np.where(times.is_month_end, 0, times.day)
        monthly = (days == days[first]).all() or (times.day == times.day[first]).all()
        if monthly and times.is_normalized:
            months = np.asarray(12 * times.year + times.month, dtype=np.int64)
            return steps_of(pd.DatetimeIndex((months - months[first]).view("M8[M]")))
    steps = steps_of(times)
    if steps is None or np.gcd.reduce(steps.counts - steps.counts[first]) > 1:
        return steps_of(times - times[first]) or steps
    return steps


def _elapsed(times: Any) -> tuple[Array, str]:
    seconds = np.asarray((times - times.min()).total_seconds())
    return (seconds, "second") if (seconds % 86_400).any() else (seconds / 86_400, "day")
