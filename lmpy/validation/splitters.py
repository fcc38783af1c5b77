"""scikit-learn's splitters, and lists of their training and test rows, read as folds."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lmpy.design.frame import ModelFrame
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError


def are_splits(folds: Any) -> bool:
    """Whether this is a splitter, or the pairs of training and test rows that one gives."""
    if isinstance(folds, list | tuple):
        return any(isinstance(pair, list | tuple) and len(pair) == 2 for pair in folds[:1])
    return hasattr(folds, "get_n_splits") or isinstance(folds, Iterator)


def read_splits(
    frame: ModelFrame, given: Any, units: Array | None
) -> tuple[Array, dict[tuple[int, int], Array] | None]:
    """The `codes` and `training` of `Folds`. `units` numbers the groups that must stay together.

    A test set that overlaps an earlier one starts another repeat.
    """
    n, fold = len(frame.y), 0
    repeats, training = [np.full(n, -1, dtype=np.int32)], {}
    for train, test in _on_kept_rows(frame, _pairs(frame, given, units)):
        if not (len(train) and len(test)):
            raise LmpyError("Each split needs both training rows and test rows that the fit used.")
        shared = (train, test) if units is None else (units[train], units[test])
        if np.isin(*shared).any():
            raise LmpyError(
                "A split has the same row in training and in test."
                if units is None
                else "A split divides a group. Use a splitter of groups, such as GroupKFold."
            )
        if (repeats[-1][test] >= 0).any():
            repeats.append(np.full(n, -1, dtype=np.int32))
            fold = 0
        repeats[-1][test] = fold
        if len(train) + len(test) < n:
            training[len(repeats) - 1, fold] = train
        fold += 1
    if not fold:
        raise LmpyError("folds holds no splits. A generator of them can be read only once.")
    codes = np.array(repeats)
    return codes, training if training or (codes < 0).any() else None


def _pairs(frame: ModelFrame, given: Any, units: Array | None) -> list[tuple[Array, Array]]:
    try:
        if hasattr(given, "get_n_splits"):
            given = given.split(np.empty((len(frame.y), 1)), frame.y, units)
        return [(_positions(train), _positions(test)) for train, test in given]
    except (TypeError, ValueError) as error:
        raise LmpyError(f"folds could not split the rows: {error}") from error


def _positions(rows: Any) -> Array:
    found = np.asarray(rows)
    if found.ndim != 1 or (len(found) and (found.dtype.kind not in "iu" or found.min() < 0)):
        raise LmpyError("a split must be two arrays of positions, counted from 0.")
    return np.unique(found).astype(np.intp)


def _on_kept_rows(
    frame: ModelFrame, pairs: list[tuple[Array, Array]]
) -> Iterable[tuple[Array, Array]]:
    """Positions count the rows of the fit, or those of the data if they run past those."""
    size = 1 + max((rows[-1] for pair in pairs for rows in pair if len(rows)), default=-1)
    n, total = len(frame.y), len(frame.source.index)
    if size <= n:
        return pairs
    if size > total:
        raise LmpyError(f"The splits cover {size:,} rows, but the data has {total:,}.")
    places = np.full(total, -1)
    places[frame.positions] = np.arange(n)
    return [
        (a[a >= 0], b[b >= 0]) for a, b in ((places[train], places[test]) for train, test in pairs)
    ]
