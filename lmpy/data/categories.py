"""The categories of a column as a factor with R's labels, which for intervals are cut's."""

import datetime
import itertools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import pandas as pd

from lmpy.data.values import Factor, factor_of, label_of
from lmpy.printing.numbers import format_g
from lmpy.support.arrays import Array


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
