"""Choosing the rows of a fit, and saying so whenever rows are lost for a surprising reason."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import blas

from lmpy.data.values import Factor, Value, cells, is_missing, take
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Literal, Name, Node, names_in
from lmpy.formula.terms import Terms
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, name_rows, suggestion, warn

# Beyond these, sums of squares leave the range of float64.
SMALLEST, LARGEST = 1e-100, 1e100
_NO_ROWS = np.zeros(0, dtype=np.intp)
# BLAS is quickest to start, but wakes its threads for longer vectors.
_SHORT = 10_000
_LEAST_ADDENDS = 3


def is_ordinary(value: Value) -> bool:
    """A quick test that nothing is missing, infinite or extreme. False means: look closer."""
    array = cells(value)
    if array.dtype.kind != "f" or not len(array):
        return not (isinstance(value, Factor) and len(array) and array.min() < 0)
    if array.ndim == 1 and len(array) < _SHORT:
        return bool(SMALLEST < math.sqrt(blas.ddot(array, array)) < LARGEST)
    if np.isnan(array[:_SHORT]).any():  # a column with gaps usually has an early one
        return False
    # This is the sum of all cells, in fewer passes than np.sum takes.
    return bool(SMALLEST < abs(np.einsum(array, range(array.ndim), ())) < LARGEST)


def choose_rows(
    terms: Terms,
    evaluator: Evaluator,
    values: list[Value],
    extra: dict[str, Array | None],
    subset: Array | None,
    na_action: str,
) -> tuple[Array | None, Array]:
    """The positions of the kept rows (None for all), and of those dropped as incomplete."""
    index = evaluator.source.index
    if not len(index) and not evaluator.frozen:
        raise LmpyError("The data has no rows.")
    named = [(node.text, value) for node, value in zip(terms.variables, values)]
    named += [(name, value) for name, value in extra.items() if value is not None]
    if (lender := evaluator.source.lender) is not None:  # its checksums have seen every value
        named = [pair for pair in named if not SMALLEST < abs(lender.size_of(pair[1])) < LARGEST]
    suspects = [(name, value) for name, value in named if not is_ordinary(value)]
    if not suspects and subset is None:
        return None, _NO_ROWS
    chosen = None if subset is None else subset != 0
    missing = [(name, is_missing(value)) for name, value in suspects]
    missing += [] if subset is None else [("subset", np.isnan(subset))]
    gaps: dict[str, Array] = {}
    for name, mask in missing:
        mask = mask if chosen is None else mask & chosen
        if mask.any():  # a variable may have the name of an argument, such as weights
            gaps[name] = gaps[name] | mask if name in gaps else mask
    incomplete = _any(list(gaps.values()), len(index))
    keep = ~incomplete if chosen is None else chosen & ~incomplete
    if gaps and na_action == "fail":
        where = name_rows(index, np.flatnonzero(incomplete))
        raise LmpyError(f'{listing(list(gaps))} is missing in {where}, and na_action is "fail".')
    if not keep.any() and not evaluator.frozen:
        raise LmpyError(_why_no_rows(gaps, keep | incomplete))
    for name, value in suspects:
        if _is_extreme(value):
            _check_magnitudes(name, cells(value), keep, evaluator)
    _warn_of_lost_rows(terms, evaluator, gaps)
    return None if keep.all() else np.flatnonzero(keep), np.flatnonzero(incomplete)


def _is_extreme(value: Value) -> bool:
    if isinstance(value, Factor):
        return False
    array = cells(value)
    largest = max(
        np.fmax.reduce(array, axis=None, initial=0), -np.fmin.reduce(array, axis=None, initial=0)
    )
    return not (largest == 0 or SMALLEST < largest < LARGEST)


def _any(masks: list[Array], n: int) -> Array:
    found = np.zeros(n, dtype=bool)
    for mask in masks:
        found |= mask
    return found


def _why_no_rows(gaps: dict[str, Array], chosen: Array) -> str:
    if not (chosen & ~gaps["subset"] if "subset" in gaps else chosen).any():
        return "The subset chooses no rows, or drop= leaves none."
    if empty := [name for name, mask in gaps.items() if mask[chosen].all()]:
        return f"{listing(empty)} is missing in every row, so nothing is left to fit."
    counts = [f"{name} ({mask.sum():,})" for name, mask in gaps.items()]
    return f"No row is complete. Missing values: {listing(counts)}."


def _check_magnitudes(name: str, array: Array, keep: Array, evaluator: Evaluator) -> None:
    sizes = np.where(keep, np.abs(array).reshape(len(keep), -1).max(axis=1), 0.0)
    if np.isinf(sizes).any():
        where = name_rows(evaluator.source.index, np.flatnonzero(np.isinf(sizes)))
        raise LmpyError(f"{name} is infinite in {where}.")
    if sizes.any() and not SMALLEST < sizes.max() < LARGEST:
        raise LmpyError(
            f"The largest value of {name} is {sizes.max():.3g}; the limits are {SMALLEST:g} and "
            f"{LARGEST:g}. Change its units."
        )


def _warn_of_lost_rows(terms: Terms, evaluator: Evaluator, gaps: dict[str, Array]) -> None:
    index = evaluator.source.index
    if not gaps:
        return
    used = terms.used
    removed = [node.text for v, node in enumerate(terms.variables) if v not in used]
    if costly := [name for name in removed if name in gaps]:
        anyway = _any([mask for name, mask in gaps.items() if name not in removed], len(index))
        lost = np.count_nonzero(_any([gaps[name] for name in costly], len(index)) & ~anyway)
        if lost:
            warn(
                f"{listing(costly)} is not in the model, but its missing values cost {lost:,} "
                "rows, as in R. To keep them, leave it out of the data or list the terms."
            )
    for node in terms.variables:
        if node.text in gaps and (made := _made_missing(node, evaluator, gaps[node.text])).size:
            warn(f"{node.text} is undefined (NaN) in {name_rows(index, made)}, which are dropped.")


def _made_missing(node: Node, evaluator: Evaluator, gap: Array) -> Array:
    """The rows where an expression is missing although its columns are not."""
    if isinstance(node, Name):
        return _NO_ROWS
    parts = list(node.walk())
    if any(isinstance(part, Literal) and part.text.startswith("NA") for part in parts):
        return _NO_ROWS
    rows = np.flatnonzero(gap)
    names = {*names_in(node), *(part.text for part in parts)}
    inputs = [v for key, v in evaluator.columns.items() if {key, key.rpartition("$")[2]} & names]
    return np.asarray(rows[~_any([is_missing(take(value, rows)) for value in inputs], len(rows))])


def read_labels(given: Any) -> list[Any] | None:
    """One row label or several, as a new list. A tuple is one label of a MultiIndex."""
    if given is None:
        return None
    if isinstance(given, Mapping | pd.DataFrame) or getattr(given, "ndim", 1) > 1:
        raise LmpyError(f"drop= takes a row label or a list of them, not a {type(given).__name__}.")
    several = pd.api.types.is_list_like(given) and not isinstance(given, tuple)
    labels = [_plain(label) for label in (given if several else [given])]
    if any(isinstance(label, bool) for label in labels):
        raise LmpyError("drop= takes row labels, not True and False. Give a mask as subset=.")
    if not all(map(pd.api.types.is_hashable, labels)):
        raise LmpyError("drop= takes a flat list of row labels, with tuples for a MultiIndex.")
    return labels or None


def _plain(label: Any) -> Any:
    """A label as Python's own type, where it is a scalar of NumPy or Arrow."""
    if isinstance(label, np.number | np.bool_ | np.str_) and not isinstance(label, np.timedelta64):
        return label.item()
    return label.as_py() if hasattr(label, "as_py") else label


def labelled_rows(index: pd.Index, labels: Sequence[Any]) -> Array:
    """A mask of the rows that have these labels, each of which must occur."""
    mask, absent = np.zeros(len(index), dtype=bool), []
    for label in labels:
        if label in index:
            mask[index.get_loc(label)] = True
        else:
            absent.append(label)
    if absent:
        raise LmpyError(
            f"drop= names {listing(absent)}, which the data's index lacks."
            f"{_label_advice(index, absent[0])}"
        )
    return mask


def _label_advice(index: pd.Index, label: Any) -> str:
    if isinstance(label, tuple) and index.nlevels == 1:
        return " A tuple is one label; give several as a list."
    if isinstance(label, str) and pd.api.types.is_numeric_dtype(index):
        return " The labels are numbers, so write them without quotes."
    if isinstance(label, str):
        return suggestion(label, map(str, index))
    if isinstance(label, int) and not pd.api.types.is_numeric_dtype(index):
        return f' For the row at a position, counted from 1, write subset="-{abs(label)}".'
    return " From a Series of results, pass its .index." if isinstance(label, float) else ""


def check_last_row(evaluator: Evaluator) -> None:
    """Refuse a last row that is the sum of the others in every numeric column used."""
    summed = []
    for name, column in evaluator.columns.items():
        if type(column) is np.ndarray:
            if not _ends_in_its_sum(column):
                return
            summed.append(name)
    # One column alone may end in its sum by chance.
    if len(summed) + any(map(_ends_in_total, evaluator.columns.values())) >= 2:
        index = evaluator.source.index
        raise LmpyError(
            f"The last row, {name_rows(index, np.array([len(index) - 1]))}, holds the totals of "
            f"{listing(summed)}, not an observation. Drop it, as with data[:-1]."
        )


def _ends_in_its_sum(column: Array) -> bool:
    if len(column) <= _LEAST_ADDENDS or abs(column.item(-1)) < abs(column.item(0) + column.item(1)):
        return False
    last, rest = column.item(-1), column[:-1]
    total = rest.sum()
    if math.isnan(total):
        total = np.nansum(rest)
    return bool(
        last and abs(total - last) <= 1e-9 * abs(last) and np.count_nonzero(rest) >= _LEAST_ADDENDS
    )


def _ends_in_total(column: Value) -> bool:
    if not isinstance(column, Factor) or column.codes[-1] < 0:
        return False
    return "total" in column.levels[column.codes[-1]].lower()
