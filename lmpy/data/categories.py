"""A column of categories or of text as a factor: its labels, and a small code for each row.

Categories get R's labels, which for intervals are cut's. Coding text is most of the cost of
reading a frame, so each library's strings are hashed where they lie.
"""

import datetime
import itertools
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.collation import collation_order
from lmpy.data.values import Factor, code_type, factor_of, label_of, text_vector
from lmpy.printing.numbers import format_g
from lmpy.support.arrays import Array
from lmpy.support.threads import ordered_map, row_slices

# Below this many rows, a dict has coded the text before a library has started.
_SHORT = {"arrow": 200, "polars": 2000}
_SAMPLE = 4096
_FEW_LEVELS = 256
_TASK_ROWS = 250_000


def from_categories(
    codes: Array, items: Sequence[Any], ordered: bool = False, text: bool = False
) -> Factor:
    """Codes into `items`, with -1 for missing."""
    if items and all(isinstance(item, pd.Interval) for item in items):
        # pandas marks every result of cut and qcut as ordered, and R's cut is not.
        return factor_of(codes, _interval_labels(items))
    labels = [item if type(item) is str else _label(item) for item in items]
    return factor_of(codes, labels, ordered, text)


def _label(item: Any) -> str:
    if isinstance(item, datetime.datetime) and item.time() == datetime.time():
        return item.date().isoformat()
    return item.decode(errors="backslashreplace") if isinstance(item, bytes) else label_of(item)


def _interval_labels(intervals: Sequence[pd.Interval]) -> list[str]:
    ends = list({end for one in intervals for end in (one.left, one.right)})
    numeric = all(isinstance(end, Real) for end in ends)
    shown = dict(zip(ends, end_labels(ends) if numeric else map(_label, ends)))
    return [
        f"{'(['[one.closed_left]}{shown[one.left]},{shown[one.right]}{')]'[one.closed_right]}"
        for one in intervals
    ]


def end_labels(ends: Sequence[float], least_digits: int = 3) -> list[str]:
    """Distinct numbers, in the fewest digits that tell them apart."""
    for digits in range(least_digits, 23):
        # R pads Inf to the width of -Inf.
        labels = [" Inf" if end == math.inf else format_g(end, digits) for end in ends]
        if len(set(labels)) == len(labels):
            return labels
    return list(map(str, ends))


def interval_labels(edges: Array, right: bool, closed: bool, least_digits: int) -> list[str]:
    """The intervals between edges. With `closed`, the outermost includes both its ends."""
    pairs = itertools.pairwise(end_labels(edges.tolist(), least_digits))
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairs]
    if closed and right:
        labels[0] = "[" + labels[0][1:]
    elif closed:
        labels[-1] = labels[-1][:-1] + "]"
    return labels


def code_arrow_text(column: Any) -> Factor:
    """Code a ChunkedArray of strings."""
    if len(column) < _SHORT["arrow"]:
        return text_vector(column.to_pylist())
    return _in_parts(column, _arrow_part, lambda head: len(head.unique()))


def _arrow_part(column: Any) -> tuple[Array, list[str]]:
    chunks = column.dictionary_encode().chunks  # which all have the same dictionary
    places = [c.indices.fill_null(-1) if c.null_count else c.indices for c in chunks]
    return np.concatenate([p.to_numpy() for p in places]), chunks[-1].dictionary.to_pylist()


def code_polars_text(series: Any) -> Factor:
    """Code a polars Series of strings."""
    if len(series) < _SHORT["polars"]:
        return text_vector(series.to_list())
    return _in_parts(series, _polars_part, lambda head: head.n_unique())


def _polars_part(series: Any) -> tuple[Array, list[str | None]]:
    codes, examples = _code_keys(series.hash().to_numpy())
    distinct = series.gather(examples)
    if distinct.gather(codes).equals(series):  # else two strings have the same hash
        return codes, distinct.to_list()
    coded = text_vector(series.to_list())
    return coded.codes, list(coded.levels)


def code_objects(objects: Array) -> Factor | None:
    """Code an array of Python's strings. None if it holds anything else but missing values."""
    rows = None
    head = objects[:_SAMPLE]
    if len(objects) > _SAMPLE and 2 * len(set(map(id, head))) < _SAMPLE:
        # A reader makes one object of a string that recurs, so few objects need a closer look.
        rows, examples = _code_keys(np.frombuffer(objects.tobytes(), np.uintp))
        objects = objects[examples]
    if pd.api.types.infer_dtype(objects) != "string":
        return None
    codes, distinct = pd.factorize(objects)
    levels = distinct.tolist()
    codes = codes.astype(code_type(len(levels)))
    return factor_of(codes if rows is None else codes.take(rows), levels, text=True)


def take_text(text: Factor, rows: Array) -> Factor:
    """Some rows of coded text. Unlike a factor, it keeps only the levels that they have."""
    taken = Factor(text.codes[rows], text.levels, text=True)
    if len(text.levels) <= _FEW_LEVELS:
        return taken.recoded(taken.used_levels())
    known = taken.codes >= 0
    codes = np.full(len(known), -1)
    codes[known], used = pd.factorize(taken.codes[known])
    return Factor(codes, tuple([text.levels[code] for code in used.tolist()]), text=True)


def _code_keys(keys: Array) -> tuple[Array, Array]:
    """A code for each whole number, and for each code the position of a row that has it."""
    codes, distinct = pd.factorize(keys, size_hint=_SAMPLE)
    examples = np.full(len(distinct), -1)
    for rows in (min(_SAMPLE, len(keys)), len(keys)):  # the first rows often show every code
        if examples.min() < 0:
            examples[codes[:rows]] = np.arange(rows)
    return codes, examples


def _in_parts(
    column: Any, code: Callable[[Any], tuple[Array, list[Any]]], count: Callable[[Any], int]
) -> Factor:
    """Code stretches of rows on several threads, if they have few levels to reconcile.

    Few levels are put in R's order at once, so that the design need not code them again.
    """
    n = len(column)
    is_split = n > _TASK_ROWS and count(column[:_SAMPLE]) < _FEW_LEVELS
    stretches = row_slices(n, _TASK_ROWS if is_split else n)
    parts = list(ordered_map(lambda rows: code(column[rows]), stretches))
    codes, found = parts[0]
    if len(parts) == 1 and len(found) > _FEW_LEVELS and None not in found:
        return factor_of(codes, found, text=True)
    distinct = list({level: 0 for _, found in parts for level in found if level is not None})
    levels = collation_order(distinct) if len(distinct) <= _FEW_LEVELS else distinct
    place = {None: -1} | {level: i for i, level in enumerate(levels)}
    joined = np.empty(n, code_type(len(levels)))
    for rows, (codes, found) in zip(stretches, parts):
        lookup = np.array([*map(place.__getitem__, found), -1], joined.dtype)
        lookup.take(codes, out=joined[rows], mode="wrap")
    return factor_of(joined, levels, text=True)
