"""The categories of a column, whatever their type, as a factor with R's labels."""

import datetime
from collections.abc import Sequence
from numbers import Real
from typing import Any

import pandas as pd

from lmpy.data.intervals import end_labels
from lmpy.data.values import Factor, factor_of, label_of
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
