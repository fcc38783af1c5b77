"""fixest's l(), f() and d(): lags, leads and differences within a panel's units."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.calendar import Calendar, clock_times, counts_levels
from lmpy.data.values import (
    Factor,
    Value,
    cells,
    length,
    match_key,
    number,
    numbers,
    string,
    take,
    vector,
    with_cells,
)
from lmpy.expressions.functions.calling import Learn, State
from lmpy.expressions.functions.labels import strings_of
from lmpy.expressions.functions.pooling import in_chunks
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError


def shifted(
    operator: str,
    learn: Learn,
    x: Value,
    k: Any = 1,
    fill: Value = None,
    *,
    unit: Value = None,
    time: Value = None,
    name: Any = "the panel",
) -> Value:
    """The value k periods earlier in the same unit for l, or later for f, or the change for d."""
    partners = _partners(learn, unit, time, name, -_periods(k) if operator == "f" else _periods(k))
    if operator == "d":
        return vector(x) - vector(_of_partners(vector(x), partners, fill))
    return _of_partners(x, partners, fill)


def _periods(k: Any) -> int:
    if numbers(k).size != 1:
        raise LmpyError("Write several lags as numbers in a term of their own, as in l(x, 1:3).")
    if not (found := number(k, "k")).is_integer() or abs(found) > 1e9:
        raise LmpyError(f"The number of periods must be whole, not {found:g}.")
    return int(found)


def _partners(learn: Learn, unit: Value, time: Value, name: Any, back: int) -> Array:
    """For each row, the position of its unit's row `back` periods earlier, or -1."""
    if unit is None or time is None or in_chunks():
        raise LmpyError('It needs a panel, as in feols(..., panel=("id", "year")).')
    units = unit.codes if isinstance(unit, Factor) else pd.factorize(cells(unit))[0]
    state = learn(lambda: _learn_calendar(string(name, "name"), time, units))
    calendar = Calendar(*state["calendar"])
    periods = calendar.periods(_times(time, state["levels"], calendar.scale != "numbers"))
    placed = np.flatnonzero((units >= 0) & ~np.isnan(periods))
    partners = np.full(len(units), -1)
    # Only the periods that occur are numbered, so a key cannot overflow.
    codes, distinct = pd.factorize(periods[placed])
    earlier = pd.Index(distinct).get_indexer(distinct - back)[codes]
    first = units[placed].astype(np.int64) * len(distinct)
    keys = pd.Index(first + codes)
    if not keys.is_unique:
        raise _repeated(unit, time, placed[keys.duplicated()])
    found = keys.get_indexer(np.where(earlier < 0, -1, first + earlier))
    partners[placed] = np.where(found < 0, -1, placed[found])
    return partners


def _learn_calendar(name: str, time: Value, units: Array) -> State:
    """The panel's calendar, and the order of its times if they are categories."""
    if isinstance(time, Factor) and counts_levels(time, units):
        return {"levels": list(time.levels), "calendar": list(Calendar("numbers"))}
    times = clock_times(name, replace(time, text=True) if isinstance(time, Factor) else time)
    known = ~times.isna() if isinstance(times, pd.Index) else np.isfinite(times)
    if (calendar := Calendar.of(times[known], units[known], True)) is None:
        raise LmpyError("The panel's times are not whole numbers of one step; number the periods.")
    return {"levels": None, "calendar": list(calendar)}


def _times(time: Value, levels: list[str] | None, dated: bool) -> Any:
    """The times as a `Calendar` takes them."""
    if levels is None or not isinstance(time, Factor):
        return clock_times("the panel", time, dated)
    codes = time.recoded(tuple(levels)).codes
    return np.where(codes < 0, np.nan, codes)


def _repeated(unit: Value, time: Value, rows: Array) -> LmpyError:
    which, when = (strings_of(take(x, rows[:1]), match_key)[0] for x in (unit, time))
    return LmpyError(
        f"The panel has more than one row for the unit {which} at the time {when} "
        f"({len(rows):,} repeated in all), so its lags are not defined."
    )


def _of_partners(x: Value, partners: Array, fill: Value) -> Value:
    if length(x) != len(partners):
        raise LmpyError("It needs a value for each row.")
    absent = partners < 0
    filler = np.nan if fill is None else vector(fill).item(0)
    if isinstance(x, Factor):
        if not np.isnan(filler):
            raise LmpyError("fill= is for numbers, not for a factor.")
        return replace(x, codes=np.where(absent, -1, x.codes[partners]))
    values = numbers(x)[partners]
    values[absent] = filler
    return with_cells(x, values)
