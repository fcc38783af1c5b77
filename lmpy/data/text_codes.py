"""Coding a column of text: its distinct strings, and a small whole number for each row.

This is most of the cost of reading a frame, so each library's strings are hashed where they lie.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.collation import collation_order
from lmpy.data.values import Factor, code_type, factor_of, text_vector
from lmpy.support.arrays import Array
from lmpy.support.threads import ordered_map, row_slices

# Below this many rows, a dict has coded the text before a library has started.
_SHORT = {"arrow": 200, "polars": 2000}
_SAMPLE = 4096
_FEW_LEVELS = 256
_TASK_ROWS = 250_000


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
