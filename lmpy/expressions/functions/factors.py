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
    Value,
    count,
    flag,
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
    keyed = _keyed(x, exclude)
    excluded = [] if isinstance(exclude, float | None) else strings_of(exclude, match_key)

    def compute() -> State:
        if levels is None:
            whole = all_distinct(x, "That is too many levels for a factor.")
            keys = list((keyed if whole is x else _keyed(whole, exclude)).used_levels())
        else:
            whole, keys = x, strings_of(levels, match_key)
        if len(set(keys)) < len(keys):
            raise LmpyError("A level is listed twice.")
        if levels is None and exclude is None and "NA" in keys:
            keys.sort(key=lambda key: key == "NA")
        keys = [key for key in keys if key not in excluded]
        return {"keys": keys, "labels": _level_labels(whole, keys, labels)}

    state = learn(compute)
    keys = tuple(state["keys"])
    if levels is None:
        with_levels(learn.text, keyed, (*keys, *excluded))
    is_ordered = keyed.ordered if ordered is None else flag(ordered, "ordered")
    return merged(Factor(keyed.recoded(keys).codes, tuple(state["labels"]), is_ordered))


def _keyed(x: Value, exclude: Any) -> Factor:
    """The values as labels. With exclude = NULL, a missing value is the label NA."""
    keyed = as_labels(x)
    check_level_count(len(keyed.levels))
    if exclude is None and (keyed.codes < 0).any():
        codes = np.where(keyed.codes < 0, len(keyed.levels), keyed.codes.astype(np.intp))
        return replace(keyed, codes=codes, levels=(*keyed.levels, "NA"))
    return keyed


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
    made = as_factor(learn, x)
    levels = (*made.levels, "NA")
    return Factor(made.codes.astype(np.intp) % len(levels), levels, made.ordered)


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
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
) -> Value:
    values = vector(x)
    edges = np.array(learn(lambda: {"breaks": _breaks(values, breaks).tolist()})["breaks"])
    on_right, closed = flag(right, "right"), flag(include_lowest, "include.lowest")
    codes = np.searchsorted(edges, values, side="left" if on_right else "right") - 1
    if closed:
        codes[values == edges[0 if on_right else -1]] = 0 if on_right else len(edges) - 2
    codes[codes >= len(edges) - 1] = -1
    if isinstance(labels, Logical) and length(labels) == 1 and not flag(labels, "labels"):
        return np.where(codes < 0, np.nan, codes + 1.0)
    if labels is None:
        names = interval_labels(edges, on_right, closed, count(dig_lab, "dig.lab", 1, 22))
    elif len(names := strings_of(labels, label_of)) != len(edges) - 1:
        raise LmpyError(f"There are {len(names)} labels for {len(edges) - 1} intervals.")
    return merged(Factor(codes, tuple(names), flag(ordered_result, "ordered_result")))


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
