"""Dealing the rows of a fit into folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.design.arguments import read_rows
from lmpy.design.columns import read_column
from lmpy.design.evaluate import Evaluator
from lmpy.design.frame import ModelFrame
from lmpy.design.tables import as_raw
from lmpy.design.values import Factor, Value, cells, is_missing, label_of, take
from lmpy.errors import LmpyError


@dataclass(eq=False)
class Folds:
    """`codes[r, i]` is the fold that holds out kept row i in repeat r, as a place in `labels`."""

    codes: Array
    labels: Sequence[Any]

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
    frame: ModelFrame, folds: Any = 10, *, groups: Any = None, repeats: int = 1, seed: Any = None
) -> Folds:
    """Folds for the kept rows of a frame.

    `folds` is a number of random folds, "loo", or each row's fold as an array or an expression.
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
        codes, labels = _read_labels(frame, name, labelling)
        if len(labels) < 2:
            raise LmpyError(f"{name} has one value only, which leaves no rows to train on.")
        return Folds(_narrow(codes, len(labels))[None], labels)
    if leave_one_out:
        return Folds(np.arange(len(frame.y))[None], range(1, len(frame.y) + 1))
    check_count("folds", folds, 2)
    units = None if groups is None else _read_labels(frame, "groups", groups)[0]
    rng = random_generator(seed)
    dealt = [_deal(frame, int(folds), units, rng) for _ in range(repeats)]
    return Folds(np.array(dealt), range(1, folds + 1))


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse a value that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise LmpyError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def random_generator(seed: Any) -> np.random.Generator:
    """NumPy's generator for a seed, or an error that names the argument."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise LmpyError(f"seed must be a whole number of at least 0, not {seed!r}.") from error


def _narrow(codes: Array, count: int) -> Array:
    """Small integers sort by radix, in linear time."""
    return codes.astype(np.min_scalar_type(-count - 1))


def _deal(frame: ModelFrame, count: int, units: Array | None, rng: np.random.Generator) -> Array:
    """Shuffle the rows or groups that carry weight, and deal them round like cards."""
    weighted = None if frame.n_obs == len(frame.y) else frame.weights != 0
    size = len(frame.y) if units is None else int(units.max()) + 1
    if weighted is not None and units is not None:
        weighted = np.bincount(units, weighted, size) > 0
    dealt = size if weighted is None else int(np.count_nonzero(weighted))
    if count > dealt:
        noun = "rows" if units is None else "groups"
        raise LmpyError(f"{count:,} folds need as many {noun}, but there are {dealt:,}.")
    cards = np.tile(_narrow(np.arange(count), count), size // count + 1)[:size]
    codes = cards[:dealt].take(rng.permutation(dealt))
    if weighted is not None:
        cards[~weighted], cards[weighted] = cards[: size - dealt].copy(), codes
        codes = cards
    return codes if units is None else codes[units]


def _read_labels(frame: ModelFrame, name: str, given: Any) -> tuple[Array, list[Any]]:
    """The kept rows' values as codes into the sorted distinct values."""
    value = _kept_values(frame, name, given)
    if cells(value).ndim != 1:
        raise LmpyError(f"{name} must have one value for each row.")
    if (gaps := np.flatnonzero(is_missing(value))).size:
        raise LmpyError(f"{name} is missing in {frame.name_rows(gaps)}.")
    if isinstance(value, Factor):
        levels = value.used_levels()
        return value.recoded(levels).codes, list(levels)
    codes, distinct = pd.factorize(cells(value), sort=True)
    return codes, [int(x) if x == int(x) else label_of(x) for x in distinct.tolist()]


def _kept_values(frame: ModelFrame, name: str, given: Any) -> Value:
    """Values for every row of the data, or for the kept rows only, on the kept rows."""
    if frame.rows is not None and pd.api.types.is_list_like(given) and len(given) == len(frame.y):
        if not isinstance(given, pd.Series) or given.index.equals(frame.index):
            return read_column(name, as_raw(given))
    value = read_rows(Evaluator(frame.source), name, given)
    return value if frame.rows is None else take(value, frame.rows)
