"""Cutting numbers into intervals."""

from typing import Any

import numpy as np

from lmpy.data.categories import interval_labels
from lmpy.data.values import Factor, Logical, Value, count, flag, label_of, length, vector
from lmpy.expressions.functions.calling import Learn
from lmpy.expressions.functions.labels import merged, strings_of
from lmpy.expressions.functions.moments import extremes
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing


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
