"""Learning from rows that are spread over many frames.

A formula function takes each statistic of its rows through `pooled`, saying how two frames'
statistics merge. For data in memory, that is all. For data in chunks, the function is run again
and again under `answering`: it gets the statistics that are already known, and stops at the first
that is not, with this frame's share of it. So each function is written once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lmpy.data.values import Factor, Value, Wholes, cells, length, take, wholes, with_cells
from lmpy.expressions.functions.labels import MAX_LEVELS
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

T = TypeVar("T")

_answers: ContextVar[list[Any] | None] = ContextVar("answers", default=None)


@dataclass
class Share:
    """A statistic of some frames, and how to merge it with that of the frames after them."""

    value: Any
    merge: Callable[[Any, Any], Any]


class Unanswered(Exception):
    """A function needs a statistic of all the frames before it can go on."""

    def __init__(self, share: Share) -> None:
        super().__init__()
        self.share = share


@contextmanager
def answering(answers: Sequence[Any]) -> Iterator[None]:
    """Give these answers, in order, to the statistics that are asked for."""
    token = _answers.set(list(reversed(answers)))
    try:
        yield
    finally:
        _answers.reset(token)


def in_chunks() -> bool:
    """Whether the rows at hand are only some of those to learn from."""
    return _answers.get() is not None


def pooled(statistic: Callable[[], T], merge: Callable[[T, T], T]) -> T:
    """A statistic of all the rows. It must be defined for a frame with none."""
    answers = _answers.get()
    if answers is None:
        return statistic()
    if not answers:
        raise Unanswered(Share(statistic(), merge))
    answer: T = answers.pop()
    return answer


def check_some(count: float) -> None:
    """Refuse to learn from nothing."""
    if not count:
        raise LmpyError("All the values are missing.")


def each(merge: Callable[[T, T], T]) -> Callable[[list[T], list[T]], list[T]]:
    """The merge of lists of statistics, which are then all taken in one pass."""
    return lambda first, second: list(map(merge, first, second))


def all_distinct(x: Value, advice: str) -> Value:
    """`x`, with the values of the other frames too. Repeats may be left out."""
    if not in_chunks():
        return x
    return pooled(partial(few_distinct, x, advice), partial(merge_distinct, advice=advice))


def distinct(x: Value) -> Value:
    """The first of each value."""
    array = cells(x)
    if isinstance(x, Wholes):
        array = np.column_stack([_exact(x), np.isnan(array)])
    if array.ndim == 2:
        return take(x, ~pd.DataFrame(array).duplicated().to_numpy())
    return with_cells(x, pd.unique(array))


def few_distinct(x: Value, advice: str) -> Value:
    """The first of each value, if there are few enough to hold."""
    found = distinct(x)
    if length(found) > MAX_LEVELS:
        raise LmpyError(f"There are over {MAX_LEVELS:,} distinct values. {advice}")
    if isinstance(found, Factor) and found.text:
        return found.recoded(tuple(found.levels[c] for c in found.codes.tolist() if c >= 0))
    return found


def merge_distinct(first: Value, second: Value, advice: str) -> Value:
    """The distinct values of two frames together."""
    if isinstance(first, Factor) and isinstance(second, Factor):
        complete = np.count_nonzero(first.codes >= 0) == len(first.levels)
        if complete and first.levels == second.levels and second.codes.min(initial=0) >= 0:
            return first
    return few_distinct(joined(first, second), advice)


def joined(first: Value, second: Value) -> Value:
    """Two values of one type, end to end."""
    if isinstance(first, Factor) and isinstance(second, Factor):
        if not first.text and first.levels != second.levels:
            raise LmpyError("A factor has other levels in each chunk; wrap it in as.character().")
        levels = tuple(dict.fromkeys(first.levels + second.levels))
        first, second = first.recoded(levels), second.recoded(levels)
    both = np.concatenate([cells(first), cells(second)])
    if both.dtype.kind == "f" and _may_be_long(first, second):
        return wholes(np.concatenate([_exact(first), _exact(second)]), np.isnan(both))
    return with_cells(first, both)


def _may_be_long(*values: Value) -> bool:
    """Whether these are whole numbers, of which float64 might make two the same."""
    if not all(isinstance(x, np.ndarray) and x.ndim == 1 for x in values):
        return False
    long = any(isinstance(x, Wholes) or cells(x).dtype.kind in "iu" for x in values)
    return long and not any(np.isinf(x).any() or (x % 1 > 0).any() for x in map(cells, values))


def _exact(x: Value) -> Array:
    """Whole numbers as Python's integers, with 0 for a missing one."""
    kept = x.exact if isinstance(x, Wholes) and x.exact is not None else np.nan_to_num(cells(x))
    return np.array([int(number) for number in kept.tolist()], dtype=object)
