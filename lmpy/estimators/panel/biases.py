"""Cautions for two models whose bias shows in their formula and data.

One is a treatment that starts at different times beside unit and time effects (Goodman-Bacon,
2021). The other is a lag of the response beside unit effects (Nickell, 1981). The effects may be
absorbed or dummies. Each search tries a few rows first, so an ordinary fit pays almost nothing.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.calendar import counts_levels, times_of_labels
from lmpy.data.values import Factor, Value, cells, match_key
from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import Grouping
from lmpy.design.spec import DesignSpec
from lmpy.formula.lags import Panel
from lmpy.formula.nodes import Call, Name, Node, names_in
from lmpy.formula.parts import PartTerms, is_sunab
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution
from lmpy.support.errors import listing

_FEW_ROWS, _TRIAL_ROWS = 64, 20_000
_MOST_NAMED_PERIODS = 2000
_TIME_NAME = re.compile(r"t|yr|.*(time|period|date|year|quarter|month|week|day|wave)s?", re.I)
# In a smaller table, a 0/1 column forms a staircase by chance.
_LEAST_ROWS = 15
# A bias of under half a standard error leaves a 95% interval covering more than 92%.
_HARMLESS_BIAS = 0.5


@dataclass(eq=False)
class _Effects:
    """A factor of the model. `codes` covers the fit's rows, or with `rows` all of the data's."""

    name: str
    codes: Array
    labels: Any
    count: int
    is_absorbed: bool
    rows: Array | None = None

    def at(self, part: slice) -> Array:
        """The codes of some of the fit's rows."""
        return self.codes[part if self.rows is None else self.rows[part]]


def bias_cautions(
    spec: DesignSpec, frame: ModelFrame, coef: Array, absorbed: Sequence[Grouping] = ()
) -> tuple[Caution, ...]:
    """The cautions that apply to a fit. `absorbed` has each factor after the bar on its rows."""
    factors = [*_absorbed(spec, absorbed), *_dummies(spec, frame)]
    if not factors:
        return ()
    return (*_staggered(spec, frame, coef, factors), *_lagged(spec, frame, coef, factors))


def _absorbed(spec: DesignSpec, groupings: Sequence[Grouping]) -> Iterator[_Effects]:
    """The factors after the bar, and the parts of region^year, whose effects it includes."""
    if not isinstance(terms := spec.terms, PartTerms):
        return
    for label, factor, slope, one in zip(
        terms.factor_labels, terms.factors, terms.slopes, groupings
    ):
        if slope is None:
            yield _Effects(label, one.codes, one.labels, one.count, True)
        if slope is None and isinstance(labels := one.labels, pd.MultiIndex):
            for v, codes, level in zip(factor, labels.codes, labels.levels):
                yield _Effects(terms.variables[v].text, codes, level, len(level), True, one.codes)


def _dummies(spec: DesignSpec, frame: ModelFrame) -> Iterator[_Effects]:
    for v, variable in spec.variables.items():
        if (count := len(variable.levels)) > 2 and (v,) in spec.terms.terms:
            node, value = spec.terms.variables[v], frame.values[v]
            assert isinstance(value, Factor)
            is_wrapped = isinstance(node, Call) and node.function in ("factor", "as.factor", "C")
            name = node.children[0].text if is_wrapped else node.text
            yield _Effects(name, value.codes, value, count, False, frame.rows)


def _panel_of(spec: DesignSpec) -> Panel | None:
    return spec.terms.panel if isinstance(spec.terms, PartTerms) else None


def _exogenous(spec: DesignSpec) -> Iterator[tuple[int, tuple[int, ...]]]:
    """The terms that are not instrumented, each with its position."""
    instruments = spec.terms.instruments if isinstance(spec.terms, PartTerms) else None
    for t, term in enumerate(spec.terms.terms):
        if instruments is None or tuple(sorted(term)) in instruments:
            yield t, term


def _rows_of(value: Value, frame: ModelFrame, part: Array | slice) -> Array:
    return cells(value)[part if frame.rows is None else frame.rows[part]]


# A treatment that starts at different times


def _staggered(
    spec: DesignSpec, frame: ModelFrame, coef: Array, factors: list[_Effects]
) -> Iterator[Caution]:
    if len(factors) < 2 or len(frame.y) < _LEAST_ROWS:
        return
    panel = _panel_of(spec)
    times = [one.name for one in factors if panel and one.name == panel.time]
    pairs = [
        (unit, time)
        for unit, time in permutations(sorted(factors, key=lambda one: -one.count), 2)
        if min(unit.count, time.count) > 2 and time.name in (times or [time.name])
    ]
    for t, term in _exogenous(spec):
        if _treated(spec, frame, t, slice(_FEW_ROWS)) is None:
            continue
        on = _treated(spec, frame, t, slice(None))
        if on is None or np.isnan(coef[spec.columns_of(t)]).all():
            continue
        for unit, time in pairs:
            # A staircase is one either way round, so the roles must not have changed places.
            if not times and _is_dated(unit) and not _is_dated(time):
                continue
            if (periods := _periods(time, on, bool(times) or unit.count >= time.count)) is None:
                continue
            if (ends := _last_untreated(on, unit, time, periods)) is not None:
                when = periods[time.at(slice(None))]
                untreated = _untreated_rows(spec, frame, term, when[on].mean() > when[~on].mean())
                remedy = _cohort_remedy(spec, untreated, unit.name, time.name, when, ends)
                text = (
                    f"The treatment in {spec.terms.labels[t]} starts at different times (staggered "
                    f"adoption). Beside the effects of {unit.name} and {time.name}, units that are "
                    "already treated serve as controls, which biases the estimate if the effect "
                    f"varies over time or between cohorts. {remedy}"
                )
                yield Caution("staggered adoption", text, tuple(spec.names[spec.columns_of(t)]))
                break


def _treated(spec: DesignSpec, frame: ModelFrame, t: int, part: slice) -> Array | None:
    """A mask of the treated among some rows, if a term is a 0/1 column or an event study's."""
    term = spec.terms.terms[t]
    if is_sunab(spec.terms.variables[term[0]]):
        return None
    if spec.starts[t + 1] - spec.starts[t] > 1:
        return _after_event(spec, frame, term[0], part) if len(term) == 1 else None
    product: Any = 1
    for v in term:
        value = frame.values[v]
        column = _rows_of(value, frame, part).ravel()
        if isinstance(value, Factor):
            column = column == value.levels.index(spec.variables[v].levels[-1])
        product = column if len(term) == 1 else product * column
    on = product == 1
    return np.asarray(on) if np.count_nonzero(on) == np.count_nonzero(product) else None


def _after_event(spec: DesignSpec, frame: ModelFrame, v: int, part: slice) -> Array | None:
    """The treated rows under dummies for the time since treatment, which is negative before it."""
    value, state = frame.values[v], spec.learned.states.get(spec.terms.variables[v].text, {})
    if isinstance(value, Factor):
        labels = spec.variables[v].levels
    else:
        labels = () if "second" in state else state.get("levels", ())
    if "-1" not in labels or "0" not in labels:
        return None
    shown = value.levels if isinstance(value, Factor) else state["shown"]
    after, rows = np.array([label[0] != "-" for label in shown]), _rows_of(value, frame, part)
    return np.asarray(after[rows] if isinstance(value, Factor) else rows @ after == 1)


def _is_dated(factor: _Effects) -> bool:
    """Whether the levels are dates or look like years, or the name is that of a time."""
    if _TIME_NAME.fullmatch(factor.name):
        return True
    labels = factor.labels.levels if isinstance(factor.labels, Factor) else factor.labels
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
        return True
    return all(re.match(r"(19|20)\d\d\b", str(label)) for label in labels[:_FEW_ROWS])


def _periods(time: _Effects, on: Array, may_guess: bool) -> Array | None:
    """A number for each level that puts it in order of time, if the levels can be times."""
    labels = time.labels
    if isinstance(labels, pd.MultiIndex):
        return None
    if isinstance(labels, pd.Index) and labels.dtype.kind in "iuf":
        return np.asarray(labels.to_numpy(float))
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return np.argsort(labels.argsort())
    if time.count > _MOST_NAMED_PERIODS:
        return None
    texts = labels.levels if isinstance(labels, Factor) else list(map(match_key, labels))
    if (read := times_of_labels(texts)) is not None:
        return read if isinstance(read, np.ndarray) else np.argsort(read.argsort())
    if not time.is_absorbed:
        return np.arange(len(texts)) if counts_levels(labels) else None
    if not may_guess:
        return None
    # Names such as "Jan" have no certain order, but the share that is treated grows with time.
    codes = time.at(slice(None))
    shares = np.bincount(codes, on, time.count) / np.bincount(codes, None, time.count).clip(1)
    return np.argsort(np.argsort(shares))


def _last_untreated(on: Array, unit: _Effects, time: _Effects, periods: Array) -> Array | None:
    """Each unit's last untreated period, if treatment stays on and no one date starts it for all.

    The labels of a treatment may be either way round, so that its zeros are the treated rows.
    """
    size = len(unit.labels.levels) if isinstance(unit.labels, Factor) else unit.count
    for treated in (on, ~on):
        for part in (slice(_TRIAL_ROWS), slice(None))[len(on) <= _TRIAL_ROWS :]:
            codes, when = unit.at(part), periods.astype(float)[time.at(part)]
            starts, before = np.full(size, np.inf), np.full(size, -np.inf)
            np.minimum.at(starts, codes, np.where(treated[part], when, np.inf))
            np.maximum.at(before, codes, np.where(treated[part], -np.inf, when))
            if (before >= starts).any():
                break
        else:
            # Units that are always treated began earlier, but only ones are sure to be treated.
            earliest = (starts if treated is on else starts[before > -np.inf]).min(initial=np.inf)
            is_staggered = before[starts < np.inf].max(initial=-np.inf) >= earliest
            return before[np.isfinite(starts) | np.isfinite(before)] if is_staggered else None
    return None


def _untreated_rows(
    spec: DesignSpec, frame: ModelFrame, term: tuple[int, ...], rises: bool
) -> str | None:
    """Python for the untreated rows, if the treatment is a column of the data."""
    node, value = spec.terms.variables[term[0]], frame.values[term[0]]
    if len(term) > 1 or not isinstance(node, Name):
        return None
    if not isinstance(value, Factor):
        return f'data["{node.name}"] == {int(not rises)}'
    levels = spec.variables[term[0]].levels
    is_text = value.text and len(levels) == 2
    return f'data["{node.name}"] == {levels[not rises]!r}' if is_text else None


def _cohort_remedy(
    spec: DesignSpec, untreated: str | None, unit: str, time: str, when: Array, ends: Array
) -> str:
    cohort, subset = "each unit's first treated period, and np.inf if it has none", ""
    column = spec.learned.columns.get(time)
    if column and column.kind == "numeric" and when.max() < 10_000 and not (when % 1).any():
        if ends.max() < when.max():  # with no unit left untreated, the last cohort is the control
            subset = f', and subset="{time} <= {ends.max():.0f}"'
        if untreated and unit in spec.learned.columns:
            # Counted from the last untreated row, every cohort has its reference period.
            last = f'data["{time}"].where({untreated}).groupby(data["{unit}"]).transform("max")'
            cohort = f"{last}.add(1)" + f".fillna({when.min():.0f})" * bool(np.isinf(ends).any())
    return (
        f"Use feols() with sunab(cohort, {time}, att = TRUE) in its place{subset}, where the "
        f"column cohort is {cohort}."
    )


# A lag of the response


def _lagged(
    spec: DesignSpec, frame: ModelFrame, coef: Array, factors: list[_Effects]
) -> Iterator[Caution]:
    panel, response = _panel_of(spec), spec.terms.variables[0]
    for unit in factors:
        periods = len(frame.y) / unit.count
        if unit.count < 5 or periods > 200 * unit.count:
            continue
        lags = _copied_lags(spec, frame, unit)
        if panel and panel.unit in unit.name.split("^"):
            lags |= _written_lags(spec, panel)
        if not lags:
            continue
        columns, level = np.concatenate([spec.columns_of(t) for t in sorted(lags)]), lags[min(lags)]
        # With a slope of r, the bias is -(1 + r) / T and the error is the root of (1 - r^2) / NT.
        slope = min(np.nansum(coef[columns]) + (level.text != response.text), 0.98)
        if unit.count / periods * (1 + slope) / (1 - slope) < _HARMLESS_BIAS**2:
            continue
        names, y = tuple(spec.names[columns]), level.text
        keys = panel or (unit.name, next((f.name for f in factors if f is not unit), "time"))
        text = (
            f"Beside the effects of {unit.name}, the slope of a lag of the response, here "
            f"{listing(names)}, is biased by the order of 1/T (Nickell's bias), and T is "
            f"{periods:.3g}. Take differences, and instrument the lag by an earlier one: "
            f'feols("d({y}) ~ 1 | d(l({y})) ~ l({y}, 2)", data, panel=("{keys[0]}", "{keys[1]}")), '
            "with any other regressor as d(x) in place of the 1."
        )
        yield Caution("lagged response", text, names)
        return


def _written_lags(spec: DesignSpec, panel: Panel) -> dict[int, Node]:
    """The terms with l() or f() of the response's own columns, and the series that is shifted."""
    terms = spec.terms
    own = set(names_in(terms.variables[0])) - set(panel)

    def shifted(v: int) -> Node | None:
        calls = (node for node in terms.variables[v].walk() if isinstance(node, Call))
        series = (call.arguments[0] for call in calls if call.function in ("l", "f"))
        return next((node for node in series if set(names_in(node)) - set(panel) == own), None)

    # An instrument removes the bias, unless it is such a lag itself.
    instruments = terms.instruments if isinstance(terms, PartTerms) else None
    if instruments is not None and not any(shifted(v) for term in instruments for v in term):
        return {}
    return {t: node for t, term in enumerate(terms.terms) for v in term if (node := shifted(v))}


def _copied_lags(spec: DesignSpec, frame: ModelFrame, unit: _Effects) -> dict[int, Node]:
    """The terms that hold the response of another row of the same unit, as after .shift().

    It shows in a few units, unless the response takes so few values that they match by chance.
    """
    plain = [
        (t, frame.values[term[0]])
        for t, term in _exogenous(spec)
        if len(term) == 1 and type(frame.values[term[0]]) is np.ndarray
    ]
    if not plain:
        return {}
    codes = unit.at(slice(None))
    rows = np.flatnonzero(codes < int(codes.min()) + max(3, _FEW_ROWS * unit.count // len(codes)))
    # Most of a lag's values are among the responses, and a few rows rule out any other term.
    responses, tried = np.sort(frame.y[rows]), rows[-2 * _FEW_ROWS :]
    x = np.array([_rows_of(value, frame, tried) for _, value in plain])
    matches = responses.take(responses.searchsorted(x), mode="clip") == x
    if not (plain := [one for one, count in zip(plain, matches.sum(axis=1)) if count >= 2]):
        return {}
    units, y = codes[rows].tolist(), frame.y[rows].tolist()
    if len(set(y)) < 0.8 * len(y):
        return {}
    # Each unit's first lag is from before its rows begin.
    known, least = set(zip(units, y)), max(8, 0.75 * (len(rows) - len(set(units))))
    lags = {}
    for t, value in plain:
        pairs = set(zip(units, (x := _rows_of(value, frame, rows)).tolist()))
        if len(pairs & known) >= least and np.count_nonzero(x == y) < len(y) / 4:
            lags[t] = spec.terms.variables[0]
    return lags
