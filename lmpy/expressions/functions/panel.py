"""fixest's formula functions: i() for indicators, and l(), f() and d() within a panel's units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.calendar import Calendar, clock_times, counts_levels
from lmpy.data.values import (
    Factor,
    Logical,
    Matrix,
    Time,
    Value,
    cells,
    length,
    match_key,
    number,
    numbers,
    take,
    vector,
)
from lmpy.expressions.functions.calling import Learn, State
from lmpy.expressions.functions.labels import as_labels, strings_of
from lmpy.expressions.functions.pooling import all_distinct, in_chunks
from lmpy.formula.algebra import MAX_COLUMNS
from lmpy.formula.nodes import Call
from lmpy.formula.parser import parse
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.support.memory import require_memory


@dataclass(slots=True)
class Indicators(Matrix):
    """Columns whose `names` are whole, where a matrix's follow the text of its term."""


def indicators(
    learn: Learn,
    factor_var: Value,
    var: Value = None,
    ref: Value = None,
    keep: Value = None,
    ref2: Value = None,
    keep2: Value = None,
) -> Indicators:
    """A column for each level but `ref`: its dummy, times `var` or crossed with its levels."""
    if var is not None and ref is None and length(var) == 1 < length(factor_var):
        var, ref = None, var

    def compute() -> State:
        names = _argument_texts(learn.text)
        state = _chosen(names[0], factor_var, ref, keep, drops_first=var is None)
        stems = [f"{names[0]}::{level}" for level in state["shown"]]
        if isinstance(var, Factor):
            second = state["second"] = _chosen(names[1], var, ref2, keep2, drops_first=False)
            ends = [f":{names[1]}::{level}" for level in second["shown"]]
        else:
            ends = [""] if var is None else [f":{names[1]}"]
        width = len(stems) * len(ends)
        remedy = "Absorb the factor after the bar instead."
        if width > MAX_COLUMNS:
            raise LmpyError(f"It needs {width:,} columns; the limit is {MAX_COLUMNS:,}. {remedy}")
        require_memory(width * length(factor_var), f"A matrix of {width:,} columns", remedy)
        return state | {"factor": names[0], "names": [a + b for a in stems for b in ends]}

    state = learn(compute)
    column, unknown = _columns(learn.text, factor_var, state)
    values: Any = 1.0
    if "second" in state:
        inner, unknown_inner = _columns(learn.text, var, state["second"])
        crossed = column * len(state["second"]["shown"]) + inner
        column, unknown = np.where((column < 0) | (inner < 0), -1, crossed), unknown | unknown_inner
    elif var is not None:
        values = vector(var)
        unknown |= np.isnan(values)
    # The last row takes the levels that have no column.
    table = np.zeros((len(state["names"]) + 1, len(column)))
    table[column, np.arange(len(column))] = values
    table[:, unknown] = np.nan
    return Indicators(table[:-1].T, tuple(state["names"]))


def _argument_texts(text: str) -> list[str]:
    """The texts of i()'s factor and variable."""
    call = parse(text)
    assert isinstance(call, Call)
    given = list(zip(call.names, call.arguments))
    named = {name.replace(".", "_"): node.text for name, node in given if name}
    rest = iter([node.text for name, node in given if not name])
    return [named.get(name) or next(rest, "") for name in ("factor_var", "var")]


def _chosen(name: str, x: Value, ref: Value, keep: Value, drops_first: bool) -> State:
    """A factor's levels, those that are references, and those that get a column."""
    levels = list(as_labels(all_distinct(x, "That is too many levels.")).used_levels())

    def listed(given: Value, argument: str) -> list[str]:
        if isinstance(given, Logical) and not isinstance(x, Logical):
            return levels[:1] if number(given, argument) else []
        return [] if given is None else strings_of(given, match_key)

    references = listed(ref, "ref")
    if absent := [level for level in references if level not in levels]:
        raise LmpyError(
            f"ref {listing(absent)} is not among the values of {name}: {listing(levels)}."
        )
    if ref is None and keep is None and drops_first:
        references = levels[:1]
    wanted = set(levels if keep is None else listed(keep, "keep")) - set(references)
    if not (shown := [level for level in levels if level in wanted]):
        raise LmpyError(f"No level of {name} is left to have a column.")
    return {"levels": levels, "references": references, "shown": shown}


def _columns(text: str, x: Value, state: State) -> tuple[Array, Array]:
    """Each row's column, -1 for none, and a mask of the rows whose level is missing or new."""
    labelled = as_labels(x)
    unknown = labelled.recoded(tuple(state["levels"])).codes < 0
    if len(new := np.flatnonzero(unknown & (labelled.codes >= 0))):
        levels = listing(labelled.used_levels(new), quote=True)
        warn(f"{text} is NaN at the level {levels}, which the fit never saw.")
    return labelled.recoded(tuple(state["shown"])).codes.astype(np.intp), unknown


def lag(
    learn: Learn,
    x: Value,
    k: Any = 1,
    fill: Value = None,
    *,
    unit: Value = None,
    time: Value = None,
) -> Value:
    """The value k periods earlier in the same unit."""
    return _shifted(x, _partners(learn, unit, time, _periods(k)), fill)


def lead(
    learn: Learn,
    x: Value,
    k: Any = 1,
    fill: Value = None,
    *,
    unit: Value = None,
    time: Value = None,
) -> Value:
    """The value k periods later in the same unit."""
    return _shifted(x, _partners(learn, unit, time, -_periods(k)), fill)


def difference(
    learn: Learn,
    x: Value,
    k: Any = 1,
    fill: Value = None,
    *,
    unit: Value = None,
    time: Value = None,
) -> Array:
    """The change over the last k periods."""
    values = vector(x)
    return np.asarray(values - vector(lag(learn, values, k, fill, unit=unit, time=time)))


def _periods(k: Any) -> int:
    if numbers(k).size != 1:
        raise LmpyError("Write several lags as numbers in a term of their own, as in l(x, 1:3).")
    if not (found := number(k, "k")).is_integer() or abs(found) > 1e9:
        raise LmpyError(f"The number of periods must be whole, not {found:g}.")
    return int(found)


def _partners(learn: Learn, unit: Value, time: Value, back: int) -> Array:
    """For each row, the position of its unit's row `back` periods earlier, or -1."""
    if unit is None or time is None or in_chunks():
        raise LmpyError('It needs a panel, as in feols(..., panel=("id", "year")).')
    units = unit.codes if isinstance(unit, Factor) else pd.factorize(cells(unit))[0]
    state = learn(lambda: _learn_calendar(time, units))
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


def _learn_calendar(time: Value, units: Array) -> State:
    """The panel's calendar, and the order of its times if they are categories."""
    if isinstance(time, Factor) and counts_levels(time):
        return {"levels": list(time.levels), "calendar": list(Calendar("numbers"))}
    times = _times(time, None, None)
    known = ~times.isna() if isinstance(times, pd.Index) else np.isfinite(times)
    if (calendar := Calendar.of(times[known], units[known], True)) is None:
        raise LmpyError("The panel's times are not whole numbers of one step; number the periods.")
    return {"levels": None, "calendar": list(calendar)}


def _times(time: Value, levels: list[str] | None, dated: bool | None) -> Any:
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


def _shifted(x: Value, partners: Array, fill: Value) -> Value:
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
    return replace(x, values=values) if isinstance(x, Logical | Matrix | Time) else values
