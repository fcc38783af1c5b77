"""Dealing the rows of a fit into folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.source import Source
from lmpy.data.tables import as_raw
from lmpy.data.values import Factor, Value, cells, is_missing, take
from lmpy.design.frame import ModelFrame
from lmpy.expressions.arguments import read_rows
from lmpy.expressions.evaluate import Evaluator
from lmpy.support.arrays import Array
from lmpy.support.checks import SeedLike, check_count, random_generator
from lmpy.support.errors import LmpyError

USUAL_FOLDS = 10


@dataclass(eq=False)
class Folds:
    """`codes[r, i]` is the fold that holds out kept row i in repeat r, as a place in `labels`.

    `members` is each row's fold for all rows of the source, or -1, where the user said so.
    """

    codes: Array
    labels: Sequence[Any]
    members: Array | None = None
    leave_one_out: bool = False

    @property
    def count(self) -> int:
        """The number of folds in each repeat."""
        return len(self.labels)

    def held_out(self, repeat: int = 0) -> list[Array]:
        """For each fold, the positions of its rows among the kept rows, in order."""
        codes = self.codes[repeat]
        ends = np.cumsum(np.bincount(codes, minlength=self.count))
        return np.split(np.argsort(codes, kind="stable"), ends[:-1])


def assign_folds(
    frame: ModelFrame,
    folds: Any = 10,
    *,
    groups: Any = None,
    repeats: int = 1,
    seed: SeedLike = None,
) -> Folds:
    """Folds for the kept rows of a frame.

    `folds` is a number of random folds, "loo", or each row's fold as an array or an expression.
    None means ten folds, or one for each row or group if there are fewer.
    Rows with the same value of `groups` stay together, so that "loo" leaves out a whole group.
    """
    check_count("repeats", repeats, 1)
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
    units = None if groups is None else _read_folds(frame, "groups", groups).codes[0]
    weighted = _carry_weight(frame, units)
    available = int(np.count_nonzero(weighted))
    count = max(2, min(USUAL_FOLDS, available)) if folds is None else int(folds)
    if count > available:
        noun = "rows" if units is None else "groups"
        raise LmpyError(f"{count:,} folds need as many {noun}, but there are {available:,}.")
    rng = random_generator(seed)
    codes = np.array([_deal(weighted, count, rng) for _ in range(repeats)])
    return Folds(codes if units is None else codes[:, units], range(1, count + 1))


def _narrow(codes: Array, count: int) -> Array:
    """Small integers sort by radix, in linear time."""
    return codes.astype(np.min_scalar_type(-count - 1))


def _carry_weight(frame: ModelFrame, units: Array | None) -> Array:
    """For each row, or each group, whether it counts in the fit."""
    rows = frame.every_weight > 0
    return rows if units is None else np.bincount(units, rows) > 0


def _deal(weighted: Array, count: int, rng: np.random.Generator) -> Array:
    """Folds of equal size, in random order. Those without weight are dealt apart."""
    size = np.count_nonzero(weighted)
    shuffled = _narrow(rng.permutation(size) % count, count)
    if len(shuffled) == len(weighted):
        return shuffled
    codes = _narrow(np.arange(len(weighted)) % count, count)
    codes[weighted] = shuffled
    return codes


def _read_folds(frame: ModelFrame, name: str, given: Any) -> Folds:
    """A fold for each distinct value that the kept rows have, in sorted order."""
    value = _read_values(frame, name, given)
    if cells(value).ndim != 1:
        raise LmpyError(f"{name} must have one value for each row.")
    rows = frame.rows if len(cells(value)) > len(frame.y) else None
    kept = value if rows is None else take(value, rows)
    if (gaps := np.flatnonzero(is_missing(kept))).size:
        raise LmpyError(f"{name} is missing in {frame.name_rows(gaps)}.")
    labels: list[Any]
    if isinstance(value, Factor):
        levels = value.used_levels(rows)
        codes, labels = value.recoded(levels).codes, list(levels)
    else:
        codes, distinct = pd.factorize(cells(kept), sort=True)
        codes = codes if rows is None else pd.Index(distinct).get_indexer(cells(value))
        labels = [int(x) if x % 1 == 0 else x for x in distinct.tolist()]
    if len(labels) < 2:
        raise LmpyError(f"{name} has one value only, which leaves no rows to train on.")
    codes = _narrow(codes, len(labels))
    return Folds(codes[None], labels) if rows is None else Folds(codes[None, rows], labels, codes)


def _read_values(frame: ModelFrame, name: str, given: Any) -> Value:
    """A value for every row of the data, or for the kept rows only."""
    for_kept = pd.api.types.is_list_like(given) and len(given) == len(frame.y)
    if for_kept and (not isinstance(given, pd.Series) or given.index.equals(frame.index)):
        return read_column(name, as_raw(given))
    return read_rows(Evaluator(Source.of(frame.source)), name, given)
