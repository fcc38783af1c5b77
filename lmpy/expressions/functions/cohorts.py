"""sunab(): Sun and Abraham's (2021) event study, for treatments that start at different times.

The model has an effect for each cell: a cohort at one time since its treatment. Its coefficients
are those effects' means over the treated rows. The term's columns are sums of the cells' dummies,
and feols() absorbs the cells' deviations from their mean, which makes each slope that mean.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.calendar import Calendar, clock_times, counts_levels
from lmpy.data.values import Factor, Value, flag, is_missing, length, match_key, vector
from lmpy.expressions.functions.calling import Learn, State
from lmpy.expressions.functions.indicators import Indicators, argument_texts, check_width
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, warn

COMPARED, FREE = -2, -1
"""In place of a column: the rows that all others are compared with, and cells in no mean."""

_NEVER = "Give the units that are never treated a cohort after the last period"


@dataclass(slots=True)
class CohortIndicators(Indicators):
    """The means' columns, each row's cell or -1, and for each cell the column that it is in."""

    cells: Array
    columns: Array


def sunab(
    learn: Learn,
    cohort: Value,
    period: Value,
    ref_c: Value = None,
    ref_p: Any = -1,
    *,
    att: Any = False,
    in_feols: Value = None,
) -> CohortIndicators:
    """A column for each time since treatment, or with `att` one for all the treated rows."""
    if in_feols is None:
        raise LmpyError(
            "It must be a term of its own in feols(), with the units and the periods absorbed: "
            'feols("y ~ sunab(cohort, year) | id + year", data).'
        )
    if length(cohort) != length(period):
        raise LmpyError("The cohort and the period each need a value for every row.")
    texts = argument_texts(learn.text, sunab)
    names = [texts["cohort"], texts["period"]]

    def compute() -> State:
        clock = _learn_clock(names, cohort, period)
        starts, since = _times_since(names, clock, cohort, period)
        others = [] if ref_c is None else _starts(names[0], clock, ref_c).tolist()
        cells = _learn_cells(names[0], starts, since, others, vector(ref_p).tolist())
        return clock | cells | _learn_columns(names[1], cells, flag(att, "att"))

    state = learn(compute)
    cells = _cells(learn.text, state, *_times_since(names, state, cohort, period))
    columns = np.array([COMPARED, *state["columns"]])
    check_width(len(state["names"]), len(cells), "Pass att = TRUE.")
    # The last two rows take the cells that have no column.
    table = np.zeros((len(state["names"]) + 2, len(cells)))
    table[columns[cells], np.arange(len(cells))] = 1.0
    table[:, cells < 0] = np.nan
    return CohortIndicators(table[:-2].T, tuple(state["names"]), cells, columns)


def _learn_clock(names: list[str], cohort: Value, period: Value) -> State:
    """How periods are counted, and whether they are already times since treatment."""
    if isinstance(period, Factor) and counts_levels(period):
        raise LmpyError(f"{names[1]} and {names[0]} must be numbers or dates, not categories.")
    times = clock_times(names[1], period)
    if isinstance(times, pd.Index):
        if (calendar := Calendar.of(times.dropna(), sparse=True)) is None:
            raise LmpyError(f"The dates in {names[1]} keep to no step; number the periods.")
        return {"calendar": list(calendar), "first": None, "relative": False}
    clock = {"calendar": None, "first": float(np.nanmin(times)), "relative": False}
    if np.nanmin(times) < 0 <= np.nanmax(times):
        # Cohorts share the calendar's range, but each has its own range of times since treatment.
        ends = pd.Series(times).groupby(_starts(names[0], clock, cohort)).agg(["min", "max"])
        clock["relative"] = bool((ends["max"] < 0).any() or ends["min"].is_unique)
    return clock


def _starts(name: str, clock: State, cohort: Value) -> Array:
    """Each row's first treated period. A code for never, such as 0 among years, is infinite."""
    if isinstance(cohort, Factor) and counts_levels(cohort):
        raise LmpyError(f"{name} must be the first treated period, as a number or a date.")
    starts = clock_times(name, cohort, dated=clock["calendar"] is not None)
    if isinstance(starts, pd.Index) != (clock["calendar"] is not None):
        raise LmpyError(f"{name} holds dates, but the periods are numbers.")
    if clock["calendar"] is None:
        is_code = (starts <= 0) & (starts < clock["first"]) & (not clock["relative"])
        return np.where(is_code, np.inf, starts)
    calendar = Calendar(*clock["calendar"])
    if calendar.scale == "working days":  # a law may start on a Sunday
        days = starts.tz_localize(None).to_numpy("M8[D]")
        starts = pd.DatetimeIndex(np.busday_offset(days, 0, "forward", calendar.weekmask))
    places = np.ceil(np.round((calendar.ticks(starts) - calendar.origin) / calendar.step, 9))
    if np.isnan(places).all() and not is_missing(cohort).all():
        raise LmpyError(f"The periods are dates, but {name} holds none.")
    return np.where(np.isnan(places) & ~is_missing(cohort), np.inf, places)


def _times_since(names: list[str], clock: State, cohort: Value, period: Value) -> tuple[Array, ...]:
    starts, dated = _starts(names[0], clock, cohort), clock["calendar"] is not None
    now = clock_times(names[1], period, dated)
    now = Calendar(*clock["calendar"]).periods(now) if dated else np.asarray(now, dtype=float)
    since = np.where(np.isnan(starts), np.nan, now) if clock["relative"] else now - starts
    return starts, np.round(since, 9) + 0.0


def _pairs(starts: Array, since: Array) -> tuple[Array, pd.DataFrame]:
    """Each row's place among the distinct pairs of a cohort and a time, and those pairs."""
    (a, cohorts), (b, times) = (pd.factorize(x, use_na_sentinel=False) for x in (starts, since))
    codes, keys = pd.factorize(a * len(times) + b)
    pairs = {"cohort": cohorts[keys // len(times)], "since": times[keys % len(times)]}
    return codes, pd.DataFrame(pairs)


def _learn_cells(
    name: str, starts: Array, since: Array, controls: list[float], references: list[float]
) -> State:
    """The cohorts that are controls, those that have no untreated row, and the others' cells."""
    pairs = _pairs(starts, since)[1].dropna().sort_values(["since", "cohort"])
    ends = pairs.groupby("cohort")["since"].agg(["min", "max"])
    controls = [*controls, *ends.index[ends["max"] < 0].tolist()]
    if not controls and np.isnan(starts).any():
        raise LmpyError(
            f"{name} is missing in some rows, which would be dropped, and no other unit is never "
            f'treated. {_NEVER}, as in data["{name}"].fillna(np.inf), or pd.Timestamp("2200") '
            "among dates."
        )
    always = [c for c in ends.index[ends["min"] >= 0].tolist() if c not in controls]
    treated = pairs[~pairs["cohort"].isin([*controls, *always])]
    is_reference = treated["since"].isin(references)
    if is_reference.all():
        raise LmpyError(f"No cohort of {name} has rows both before and after its treatment starts.")
    return {
        "controls": controls,
        "always": always,
        "reference_times": references,
        "unanchored": sorted(set(treated["cohort"]) - set(treated["cohort"][is_reference])),
        "cells": treated[~is_reference].to_numpy(float).tolist(),
    }


def _learn_columns(name: str, cells: State, att: bool) -> State:
    """Each cell's column, with the names that fixest gives them and that `event_study` reads."""
    since = np.array(cells["cells"])[:, 1]
    if att:
        return {"names": ["ATT"], "columns": np.where(since >= 0, 0, FREE).tolist()}
    times, columns = np.unique(since, return_inverse=True)
    shown = list(map(match_key, times.tolist()))
    references = list(map(match_key, cells["reference_times"]))
    return {
        "names": [f"{name}::{time}" for time in shown],
        "columns": columns.tolist(),
        "factor": f"{name} since treatment",
        "levels": sorted([*shown, *references], key=float),
        "shown": shown,
        "references": references,
    }


def _cells(text: str, state: State, starts: Array, since: Array) -> Array:
    """Each row's cell, counted from 1. It is 0 for a row that is compared with, and -1 for none."""
    codes, pairs = _pairs(starts, since)
    known = {(cohort, time): i + 1 for i, (cohort, time) in enumerate(state["cells"])}
    cells = np.array([known.get(pair, -1) for pair in zip(*pairs.to_numpy().T.tolist())], np.intp)
    cohort, time = pairs["cohort"], pairs["since"]
    is_never = cohort.isin(state["controls"]) | (time == -np.inf)
    cells[(is_never | time.isin(state["reference_times"])) & time.notna()] = 0
    if (always := (cohort.isin(state["always"]) & time.notna()).to_numpy()).any():
        warn(
            f"{text} is NaN in the {np.count_nonzero(always[codes]):,} rows of the cohorts that "
            "are treated from their first period, since nothing shows their outcome without it."
        )
    if (new := (cells < 0) & ~always & time.notna().to_numpy()).any():
        count = np.count_nonzero(new[codes])
        warn(f"{text} is NaN in {count:,} rows, at a cohort and a period that the fit never saw.")
    return np.asarray(cells[codes])


def why_unidentified(text: str, state: State) -> LmpyError:
    """The error for a sunab() term whose means the rows do not determine."""
    cohort, period = map(argument_texts(text, sunab).get, ("cohort", "period"))
    in_numbers = state["calendar"] is None
    if lacking := [*state["always"], *state["unanchored"]]:
        values = listing([match_key(one) for one in lacking], len(lacking))
        subset = f', as in subset="!({cohort} %in% c({values}))"' * in_numbers
        references = listing([match_key(time) for time in state["reference_times"]])
        cause = (
            f"Some cohorts have no row in the reference period, {references}. Name a period that "
            f"they have, as in ref.p = c(-2, -1), or leave them out{subset}."
        )
    elif not state["controls"]:
        last = match_key(max(one for one, _ in state["cells"]))
        subset = f', with subset="{period} < {last}"' * (in_numbers and not state["relative"])
        cause = (
            "Every unit is treated in the end, so none can be the control. Make the last cohort "
            f"the control by leaving out the periods in which it is treated{subset}."
        )
    else:
        cause = (
            "Some period has no row of a control, or another term repeats these. Leave out such "
            "periods, or that term."
        )
    return LmpyError(f"The data does not determine {text}. {cause}")
