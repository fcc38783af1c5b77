"""Spotting a spreadsheet's row of totals, which would dominate any fit."""

import math

import numpy as np

from lmpy.data.values import Factor, Value
from lmpy.expressions.evaluate import Evaluator
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, name_rows

_LEAST_ADDENDS = 3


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
