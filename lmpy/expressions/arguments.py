"""The per-row arguments of a fit, each an R expression in a string or else an array.

A subset that is written as an expression may be a mask, R's positions, or row names.
"""

from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.tables import aligned
from lmpy.data.text import why_not_numeric
from lmpy.data.values import Factor, Logical, Matrix, Value, label_of, length, numbers, vector
from lmpy.expressions.derived import is_current, mark
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import strings_of
from lmpy.formula.nodes import Call, Name, Node, Unary
from lmpy.formula.parser import parse
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, suggestion

_ONLY_MASKS = (
    " An array given as subset must be True or False for each row. To leave rows out by label, "
    "pass drop=; to choose them by position, fit data.iloc[positions]."
)
_FIND_POSITIONS = ("which", "which.max", "which.min")


def read_rows(evaluator: Evaluator, name: str, given: Any, advice: str = "") -> Value:
    """An expression or an array as a value with one entry for each row of the source."""
    if isinstance(given, str):
        return evaluator.evaluate(parse(given), given, advice)
    if not pd.api.types.is_list_like(given):
        raise LmpyError(
            f"{name} must be an R expression in a string, or have a value for each row."
        )
    return read_column(name, aligned(name, given, evaluator.source.index, advice))


def read_numbers(
    evaluator: Evaluator, name: str, given: Any, several: bool = False
) -> Array | None:
    """A numeric per-row argument, or None if it was not given. With `several`, also a matrix."""
    if given is None:
        return None
    value = read_rows(evaluator, name, given)
    if isinstance(value, Factor):
        raise LmpyError(f"{name} must be numeric. {why_not_numeric(value.levels, value.text)}")
    wide = several and isinstance(value, Matrix) and len(value.names) > 1
    return numbers(value) if wide else vector(value)


def read_subset(evaluator: Evaluator, given: Any) -> Array | None:
    """The subset as 1, 0 and NaN."""
    if given is None:
        return None
    if isinstance(given, str):
        return subset_of(evaluator, parse(given), given)
    value = read_rows(evaluator, "subset", given, _ONLY_MASKS)
    if not isinstance(value, Logical):
        raise LmpyError(_ONLY_MASKS.lstrip())
    return value.values


def subset_of(evaluator: Evaluator, node: Node, text: str) -> Array:
    """The chosen rows as 1, 0 and NaN.

    The source keeps a choice that depends on the rows' places, so that a refit on some of
    them leaves out the same rows.
    """
    source, learned, key = evaluator.source, evaluator.learned, f"$subset {node.text}"
    if key in source.vectors and is_current(source, node):
        return np.asarray(source.vectors[key])
    earlier, learned.positional = learned.positional, set()
    try:
        value = evaluator.any_length(node, text)
        by_place = bool(learned.positional)
    finally:
        learned.positional = earlier
    n = len(source.index)
    if node.text in ("NULL", "TRUE"):
        return np.ones(n)
    if isinstance(value, Logical):
        if length(value) != n:
            raise LmpyError(
                f"The subset {node.text} has {length(value):,} values, but the data has {n:,} rows."
            )
        if not by_place:
            return value.values
        mask = value.values
    elif evaluator.frozen:
        raise LmpyError(f"In chunks, the subset must be TRUE or FALSE for each row: {node.text}.")
    else:
        mask = _of_places(node, value, source.index)
    source.vectors[key] = mask
    mark(source, node)
    return mask


def _of_places(node: Node, value: Value, index: pd.Index) -> Array:
    if isinstance(value, Factor):
        places, negative = _named_rows(node, value, index), False
    else:
        places, negative = _positions(node, value, index)
    mask = np.full(len(index), float(negative))
    mask[places] = float(not negative)
    return mask


def _positions(node: Node, value: Value, index: pd.Index) -> tuple[Array, bool]:
    """R's positions counted from zero, and whether they are those to leave out."""
    given, n = np.zeros(0) if value is None else vector(value), len(index)
    if not len(given):
        raise LmpyError(f"The subset {node.text} has no positions, so R would choose no rows.")
    negative, sizes = bool(given[0] < 0), np.abs(given)
    if (given == 0).any():
        raise LmpyError(
            f"The subset {node.text} holds 0, but positions count from 1. "
            "For a flag of 0 and 1, compare it with == 1."
        )
    if not ((sizes <= n) & (sizes % 1 == 0) & ((given < 0) == negative)).all():
        raise LmpyError(
            f"The subset {node.text} must be TRUE or FALSE for each row, or positions from 1 to "
            f"{n:,} that are all positive or all negative."
        )
    places = sizes.astype(np.intp) - 1
    if not _is_searched(node) and _could_be_labels(index):
        labels = listing(index[places[:5]].tolist(), 5) + (", ..." if len(places) > 5 else "")
        remedy = f"drop=[{labels}]" if negative else f"data.loc[[{labels}]]"
        raise LmpyError(
            f"The subset {node.text} could mean R's positions, from 1, or the index's labels, "
            f"which are other whole numbers. Use labels, with drop= or data.loc: R's positions "
            f"are {remedy}."
        )
    if not negative:
        _check_choice_only(node, places, n)
    return places, negative


def _check_choice_only(node: Node, places: Array, n: int) -> None:
    """Rows stay in the data's order, once each, so a subset must not be meant to change that."""
    only_reorders = len(places) == n and (isinstance(node, Name) or (np.diff(places) < 0).any())
    if only_reorders or len(np.unique(places)) < len(places):
        raise LmpyError(
            f"The subset {node.text} is a number for every row, or repeats rows. Compare it, as "
            "in x > 0, or to repeat or reorder rows, fit data.iloc[positions]."
        )


def _is_searched(node: Node) -> bool:
    """Whether positions come from which() and its like, and so from no label."""
    if isinstance(node, Unary):
        return _is_searched(node.operand)
    if isinstance(node, Call) and node.function == "c":
        return all(map(_is_searched, node.arguments))
    return isinstance(node, Call) and node.function in _FIND_POSITIONS


def _could_be_labels(index: pd.Index) -> bool:
    labels = index.astype(object).infer_objects() if index.dtype == "category" else index
    if labels.inferred_type not in ("integer", "floating", "mixed-integer-float", "integer-na"):
        return False
    values = labels.to_numpy(dtype=float, na_value=np.nan)
    whole = not (values % 1 > 0).any()
    return whole and not np.array_equal(values, np.arange(1, len(values) + 1))


def _named_rows(node: Node, value: Factor, index: pd.Index) -> Array:
    labels, names = pd.Index(list(map(label_of, index))), strings_of(value, label_of)
    known = set(labels)
    if absent := [name for name in dict.fromkeys(names) if name not in known]:
        raise LmpyError(
            f"The subset {node.text} is text, but no row is named {listing(absent, quote=True)}."
            f"{suggestion(absent[0], known)} To choose by a column, compare it with == or %in%."
        )
    _check_choice_only(node, pd.factorize(pd.Index(names))[0], len(index))
    return np.flatnonzero(labels.isin(names))
