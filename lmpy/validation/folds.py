"""Dealing the rows of a fit into folds, or reading those of a scikit-learn splitter."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import Way, covers_fit_only, one_way, read_grouping, source_grouping
from lmpy.support.arrays import Array
from lmpy.support.checks import SeedLike, check_count, random_generator
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups

USUAL_FOLDS = 10


class Splitter(Protocol):
    """A cross-validator of scikit-learn, such as KFold."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[Any]:
        """The positions of the training rows and of the test rows of each split."""


FoldsLike: TypeAlias = int | str | Splitter | Iterable[Any] | None


@dataclass(eq=False)
class Folds:
    """`codes[r, i]` is the fold that holds out kept row i in repeat r, as a place in `labels`.

    `members` is each row's fold for all rows of the source, or -1, where the user said so.
    Given splits may hold a row out in no fold, with the code -1. Then, or if a fold trains on less
    than all the other rows, `training` has the kept rows that it trains on, by repeat and fold.
    """

    codes: Array
    labels: Sequence[Any]
    members: Array | None = None
    leave_one_out: bool = False
    training: dict[tuple[int, int], Array] | None = None

    @property
    def count(self) -> int:
        """The number of folds in each repeat."""
        return len(self.labels)

    def held_out(self, repeat: int = 0) -> list[Array]:
        """For each fold, the positions of its rows among the kept rows, in order."""
        return Groups(self.codes[repeat] + 1, self.count + 1).members()[1:]


def assign_folds(
    frame: ModelFrame,
    folds: Any = 10,
    *,
    groups: Any = None,
    repeats: int = 1,
    seed: SeedLike = None,
    any_splits: bool = False,
) -> Folds:
    """Folds for the kept rows of a frame.

    `folds` is a number of random folds, "loo", or each row's fold as an array or an expression.
    It may also be a scikit-learn splitter, or its pairs of training and test rows. Unless
    `any_splits` is set, these must be one partition into folds that each train on all the others.
    None means ten folds, or one for each row or group if there are fewer.
    Rows with the same value of `groups` stay together, so that "loo" leaves out a whole group.
    """
    check_count("repeats", repeats, 1)
    if _are_splits(folds):
        if repeats != 1:
            raise LmpyError("repeats is for random folds. Use a splitter that repeats itself.")
        return _read_splits(frame, folds, _units(frame, groups), any_splits)
    leave_one_out = isinstance(folds, str) and folds == "loo"
    given = not leave_one_out and (isinstance(folds, str) or pd.api.types.is_list_like(folds))
    if (leave_one_out or given) and repeats != 1:
        raise LmpyError("repeats is for random folds; these folds would be the same each time.")
    if given and groups is not None:
        raise LmpyError("Give either each row's fold or groups, not both.")
    if given or (leave_one_out and groups is not None):
        name, labelling = ("folds", folds) if given else ("groups", groups)
        return _read_folds(frame, name, labelling)
    if leave_one_out:
        return Folds(np.arange(len(frame.y))[None], range(1, len(frame.y) + 1), None, True)
    if folds is not None:
        check_count("folds", folds, 2)
    units = _units(frame, groups)
    weighted = _carry_weight(frame, units)
    available = int(np.count_nonzero(weighted))
    count = max(2, min(USUAL_FOLDS, available)) if folds is None else int(folds)
    if count > available:
        noun = "rows" if units is None else "groups"
        raise LmpyError(f"{count:,} folds need as many {noun}, but there are {available:,}.")
    rng = random_generator(seed)
    codes = np.array([_deal(weighted, count, rng) for _ in range(repeats)])
    return Folds(codes if units is None else codes[:, units], range(1, count + 1))


def _units(frame: ModelFrame, groups: Any) -> Array | None:
    """Each kept row's number among the groups that must stay together, if there are any."""
    return None if groups is None else _read_folds(frame, "groups", groups).codes[0]


def _carry_weight(frame: ModelFrame, units: Array | None) -> Array:
    """For each row, or each group, whether it counts in the fit."""
    rows = frame.every_weight > 0
    return rows if units is None else np.bincount(units, rows) > 0


def _deal(weighted: Array, count: int, rng: np.random.Generator) -> Array:
    """Folds of equal size, in random order. Those without weight are dealt apart."""
    size = np.count_nonzero(weighted)
    shuffled = rng.permutation(size) % count
    if len(shuffled) == len(weighted):
        return shuffled
    codes = np.arange(len(weighted)) % count
    codes[weighted] = shuffled
    return codes


def _read_folds(frame: ModelFrame, name: str, given: Any) -> Folds:
    """A fold for each distinct value that the kept rows have, in sorted order."""
    by_value = name == "folds" and isinstance(given, str)  # an expression, and not a formula
    way = Way(given, (given,), name) if by_value else one_way(frame.source, given, name)
    found = read_grouping(frame, way, weightless=True).in_order()
    if found.count < 2:
        raise LmpyError(f"{name} has one value only, which leaves no rows to train on.")
    labels = [int(x) if isinstance(x, float) and x % 1 == 0 else x for x in found.labels.tolist()]
    folds = Folds(found.codes[None], labels)
    if frame.rows is not None and not covers_fit_only(frame, way):
        everywhere = source_grouping(frame.source, way)
        folds.members = np.append(found.labels.get_indexer(everywhere.labels), -1)[everywhere.codes]
    return folds


def mean_and_error(sizes: Array, sums: Array) -> tuple[Any, Any]:
    """The mean squared error over the folds, and its standard error.

    `sums` has each fold's sum of squared errors, or a row of them for several models.
    """
    sizes, sums = sizes[sizes > 0], sums[sizes > 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, shares = sums.sum(axis=0) / sizes.sum(), sizes / sizes.sum()
        return mean, np.sqrt(shares @ ((sums.T / sizes).T - mean) ** 2 / (len(sizes) - 1))


def _are_splits(folds: Any) -> bool:
    """Whether this is a splitter, or the pairs of training and test rows that one gives."""
    if isinstance(folds, list | tuple):
        return any(isinstance(pair, list | tuple) and len(pair) == 2 for pair in folds[:1])
    return hasattr(folds, "get_n_splits") or isinstance(folds, Iterator)


def _read_splits(frame: ModelFrame, given: Any, units: Array | None, any_splits: bool) -> Folds:
    """A fold for each test set. One that overlaps an earlier one starts another repeat."""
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
    is_partial = bool(training or (codes < 0).any())
    if not any_splits and (is_partial or len(codes) > 1):
        raise LmpyError(
            "These folds must hold out each row once and train on all the others, as KFold does. "
            "cv() and compare() take other splitters."
        )
    return Folds(codes, range(1, codes.max() + 2), training=training if is_partial else None)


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
