"""Functions that make and change factors, and that cut numbers into intervals."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.categories import interval_labels
from lmpy.data.text import why_not_numeric
from lmpy.data.values import (
    Factor,
    Logical,
    Time,
    Value,
    count,
    flag,
    is_missing,
    label_of,
    length,
    match_key,
    number,
    string,
    vector,
)
from lmpy.expressions.functions.calling import Learn, State
from lmpy.expressions.functions.labels import (
    as_labels,
    check_level_count,
    cross,
    merged,
    strings_of,
    with_levels,
)
from lmpy.expressions.functions.pooling import all_distinct
from lmpy.expressions.functions.summaries import extremes
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, suggestion


def factor(
    learn: Learn,
    x: Value,
    levels: Value = None,
    labels: Value = None,
    exclude: Any = math.nan,
    ordered: Any = None,
) -> Factor:
    is_default = isinstance(exclude, float)
    keeps_na = exclude is None or not (is_default or is_missing(exclude).any())
    keyed = _keyed(x, False)
    excluded = [] if exclude is None or is_default else strings_of(exclude, match_key)

    def compute() -> State:
        if levels is None:
            whole = all_distinct(x, "That is too many levels for a factor.")
            found = keyed if whole is x and not keeps_na else _keyed(whole, keeps_na)
            keys = list(found.used_levels())
        else:
            whole, keys = x, strings_of(_keyed(levels, keeps_na), match_key)
        if len(set(keys)) < len(keys):
            raise LmpyError("A level is listed twice.")
        if levels is None and keeps_na and "NA" in keys:
            keys.sort(key=lambda key: key == "NA")
        keys = [key for key in keys if key not in excluded]
        return {"keys": keys, "labels": _level_labels(whole, keys, labels)}

    state = learn(compute)
    keys = tuple(state["keys"])
    if keeps_na and "NA" in keys:
        keyed = _with_na_level(keyed)
    if levels is None:
        with_levels(learn.text, keyed, (*keys, *excluded))
    is_ordered = keyed.ordered if ordered is None else flag(ordered, "ordered")
    return merged(Factor(keyed.recoded(keys).codes, tuple(state["labels"]), is_ordered))


def _keyed(x: Value, keeps_na: bool) -> Factor:
    """The values as labels. As in R, NA is one of them whenever `exclude` does not list it."""
    keyed = as_labels(x)
    check_level_count(len(keyed.levels))
    return _with_na_level(keyed) if keeps_na and is_missing(keyed).any() else keyed


def _with_na_level(x: Factor) -> Factor:
    if "NA" in x.levels and "NA" in x.used_levels() and is_missing(x).any():
        raise LmpyError(
            'Missing values would get the label "NA", which other rows already have. '
            'Give them another, as in ifelse(is.na(x), "unknown", as.character(x)).'
        )
    codes = np.where(is_missing(x), len(x.levels), x.codes.astype(np.intp))
    return merged(Factor(codes, (*x.levels, "NA"), x.ordered, x.text))


def _level_labels(x: Value, keys: list[str], labels: Value) -> list[str]:
    if labels is None:
        real = type(x) is np.ndarray and x.dtype.kind == "f"
        # R writes a round double such as 100000 as 1e+05.
        return [label_of(float(k)) if real and k.endswith("0000") else k for k in keys]
    given = strings_of(labels, label_of)
    if len(given) == 1 < len(keys):
        return [f"{given[0]}{i + 1}" for i in range(len(keys))]
    if len(given) != len(keys):
        raise LmpyError(f"There are {len(given)} labels for {len(keys)} levels.")
    return given


def as_factor(learn: Learn, x: Value) -> Factor:
    return x if isinstance(x, Factor) and not x.text else factor(learn, x)


def ordered(learn: Learn, x: Value, levels: Value = None, labels: Value = None) -> Factor:
    return factor(learn, x, levels, labels, ordered=True)


def add_na(learn: Learn, x: Value) -> Factor:
    """A missing value as a level of its own."""
    return _with_na_level(as_factor(learn, x))


def drop_levels(learn: Learn, x: Value, exclude: Any = math.nan) -> Factor:
    return factor(learn, x, exclude=exclude)


def relevel(learn: Learn, x: Value, ref: Value) -> Factor:
    if isinstance(x, Factor) and x.ordered:
        raise LmpyError("An ordered factor cannot be relevelled; use factor(x, ordered = FALSE).")
    if not isinstance(x, Factor):
        level = "".join(strings_of(ref, match_key)[:1])
        raise LmpyError(
            f'Only a factor can be relevelled. Write relevel(factor(x), ref = "{level}").'
        )
    whole = as_factor(learn, x)
    if isinstance(ref, Factor):
        first = string(ref, "ref")
    else:
        position = number(ref, "ref")
        if position not in range(1, len(whole.levels) + 1):
            level = match_key(position)
            raise LmpyError(
                f"As in R, a number is a position among the {len(whole.levels)} levels. "
                f'For the level {level}, write ref = "{level}".'
            )
        first = whole.levels[int(position) - 1]
    if first not in whole.levels:
        raise LmpyError(f'"{first}" is not a level.{suggestion(first, whole.levels)}')
    return whole.recoded((first, *(level for level in whole.levels if level != first)))


def interaction(
    learn: Learn,
    x: Value,
    *values: Value,
    drop: Any = False,
    sep: Any = ".",
    lex_order: Any = False,
) -> Factor:
    parts = [as_factor(learn.part(i), value) for i, value in enumerate((x, *values))]
    crossed = cross(parts, string(sep, "sep"), not flag(lex_order, "lex.order"))
    if len(set(crossed.levels)) < len(crossed.levels):
        raise LmpyError("Two different combinations get the same label; choose another sep.")
    return factor(learn, crossed) if flag(drop, "drop") else crossed


def as_numeric(learn: Learn, x: Value) -> Array:
    if not isinstance(x, Factor):
        return vector(x)
    if not x.text:
        levels = tuple(learn(lambda: {"levels": list(x.levels)})["levels"])
        return np.where(x.codes < 0, np.nan, with_levels(learn.text, x, levels).codes + 1.0)
    parsed = pd.to_numeric(pd.Series([s.strip() for s in x.levels], dtype=object), errors="coerce")
    # R would turn "1,200" into NA and drop the row; only what has no digits can be missing.
    if any(any(map(str.isdigit, s)) for s, failed in zip(x.levels, parsed.isna()) if failed):
        raise LmpyError(why_not_numeric(x.levels, text=True))
    return np.append(parsed.to_numpy(dtype=float), np.nan)[x.codes]


def as_integer(learn: Learn, x: Value) -> Array:
    return np.trunc(as_numeric(learn, x))


def cut(
    learn: Learn,
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: Any = False,
    right: Value = None,
    dig_lab: Any = 3,
    ordered_result: Any = False,
) -> Value:
    values = vector(x)
    state = learn(lambda: _intervals(x, breaks))
    edges, starts = np.array(state["breaks"]), state.get("starts")
    # In R, an interval of dates holds its start and is named for it.
    on_right = starts is None if right is None else flag(right, "right")
    closed = flag(include_lowest, "include.lowest")
    codes = np.searchsorted(edges, values, side="left" if on_right else "right") - 1
    if closed:
        codes[values == edges[0 if on_right else -1]] = 0 if on_right else len(edges) - 2
    codes[codes >= len(edges) - 1] = -1
    if isinstance(labels, Logical) and length(labels) == 1 and not flag(labels, "labels"):
        return np.where(codes < 0, np.nan, codes + 1.0)
    if labels is None:
        names = starts or interval_labels(edges, on_right, closed, count(dig_lab, "dig.lab", 1, 22))
    elif len(names := strings_of(labels, label_of)) != len(edges) - 1:
        raise LmpyError(f"There are {len(names)} labels for {len(edges) - 1} intervals.")
    return merged(Factor(codes, tuple(names), flag(ordered_result, "ordered_result")))


def _intervals(x: Value, breaks: Value) -> State:
    edges = _breaks(vector(x), breaks)
    if not isinstance(x, Time) or x.duration:
        return {"breaks": edges.tolist()}
    if not np.isfinite(edges[:-1]).all():
        raise LmpyError("Each interval of dates must start at a date.")
    whole = np.ceil(edges[:-1])
    starts = replace(x, values=whole if np.diff(whole).all() else edges[:-1])
    return {"breaks": edges.tolist(), "starts": strings_of(starts, label_of)}


def _breaks(values: Array, breaks: Value) -> Array:
    if length(breaks) != 1:
        edges = np.sort(vector(breaks))
        if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
            raise LmpyError(f"The breaks must be distinct numbers: {listing(edges)}.")
        return edges
    low, high = extremes(values[~np.isnan(values)])
    if not 0 < (span := high - low) < np.inf:
        raise LmpyError("The values must have a finite range to be cut into equal parts.")
    edges = np.linspace(low, high, count(breaks, "breaks", 2) + 1)
    edges[[0, -1]] += [-span / 1000, span / 1000]
    return edges
