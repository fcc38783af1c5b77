"""The per-row arguments of a fit, each an R expression in a string or else an array."""

from typing import Any

import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.tables import aligned
from lmpy.data.text import why_not_numeric
from lmpy.data.values import Factor, Logical, Matrix, Value, numbers, vector
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.subsets import subset_of
from lmpy.formula.parser import parse
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_ONLY_MASKS = (
    " An array given as subset must be True or False for each row. To leave rows out by label, "
    "pass drop=; to choose them by position, fit data.iloc[positions]."
)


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
