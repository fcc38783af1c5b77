"""R's arithmetic, comparison and logic on values, with its rules for NA."""

from collections.abc import Callable

import numpy as np

from lmpy.data.collation import collation_order
from lmpy.data.columns import read_column, type_of
from lmpy.data.values import (
    Factor,
    Logical,
    Matrix,
    Time,
    Value,
    cells,
    is_missing,
    length,
    logical,
    vector,
)
from lmpy.expressions.functions.labels import as_labels, parsed_dates
from lmpy.expressions.functions.maths import check_lengths, elementwise
from lmpy.expressions.functions.vectors import colon
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing


def _power(base: Array, exponent: Array) -> Array:
    # NumPy squares and takes roots quickly only when the exponent is a scalar.
    return base ** (exponent.item() if exponent.size == 1 else exponent)


_ARITHMETIC: dict[str, Callable[[Array, Array], Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}


def unary(operator: str, value: Value) -> Value:
    """The result of a prefix operator."""
    if operator == "!":
        return Logical(1.0 - _truth(value))
    if operator == "~":
        raise LmpyError("A formula has only one ~. For 'not', write !.")
    return elementwise(np.negative if operator == "-" else np.positive, value)


def binary(operator: str, left: Value, right: Value) -> Value:
    """The result of an infix operator."""
    if operator in _ARITHMETIC:
        if isinstance(left, Time) and isinstance(right, Time):
            return _time_arithmetic(operator, left, right)
        result = elementwise(_ARITHMETIC[operator], left, right)
        time = left if isinstance(left, Time) else right
        if isinstance(time, Time) and operator in "+-" and not isinstance(result, Matrix):
            return Time(cells(result), time.unit, time.duration, time.zone)
        return result
    if operator == ":":
        return colon(left, right)
    if operator == "%in%":
        return _member_of(left, right)
    if operator == "%*%" and isinstance(left, Matrix) and len(left.names) == length(right):
        return left.values @ vector(right)
    check_lengths(left, right)
    if operator in _COMPARISONS:
        return _compare(operator, left, right)
    if operator in ("&", "|"):
        return _connect(operator == "|", _truth(left), _truth(right))
    if operator in ("&&", "||"):
        raise LmpyError(f"{operator} is not row by row; write {operator[0]}.")
    raise LmpyError(f"The operator {operator} cannot be used here.")


def _truth(value: Value) -> Array:
    return value.values if isinstance(value, Logical) else np.abs(np.sign(vector(value)))


def _connect(deciding: bool, a: Array, b: Array) -> Logical:
    """TRUE | NA is TRUE and FALSE & NA is FALSE; otherwise NA spreads."""
    return Logical(np.where((a == deciding) | (b == deciding), float(deciding), (a + b) / 2))


def _common_unit(left: Time, right: Time) -> tuple[Array, Array, str]:
    unit = left.unit if left.unit == right.unit else "seconds"
    return left.recounted(unit, right.zone).values, right.recounted(unit, left.zone).values, unit


def _time_arithmetic(operator: str, left: Time, right: Time) -> Value:
    check_lengths(left, right)
    a, b, unit = _common_unit(left, right)
    result = _ARITHMETIC[operator](a, b)
    if operator not in "+-":
        return result
    return Time(result, unit, left.duration == right.duration, left.zone or right.zone)


def _comparable(value: Value, other: Value) -> Value:
    """Text beside a date is read as a date."""
    if not (isinstance(other, Time) and isinstance(value, Factor)):
        return value
    dates = parsed_dates(value.levels)
    if dates.hasnans:
        raise LmpyError(f'Write dates as "2024-03-01", not {listing(value.levels, quote=True)}.')
    if other.zone is not None and dates.tz is None:
        dates = dates.tz_localize(other.zone)
    return read_column("the date", dates.array.take(value.codes, allow_fill=True), type_of(other))


def _as_arrays(left: Value, right: Value, ordering: bool) -> tuple[Array, Array]:
    """Two numeric arrays that compare as the values do."""
    left, right = _comparable(left, right), _comparable(right, left)
    if isinstance(left, Time) and isinstance(right, Time):
        return _common_unit(left, right)[:2]
    if not (isinstance(left, Factor) or isinstance(right, Factor)):
        return vector(left), vector(right)
    a, b = as_labels(left), as_labels(right)
    levels = tuple(dict.fromkeys(a.levels + b.levels))
    if ordering:
        levels = _shared_order(left, right, levels)
    codes = [a.recoded(levels).codes, b.recoded(levels).codes]
    return np.where(codes[0] < 0, np.nan, codes[0]), np.where(codes[1] < 0, np.nan, codes[1])


def _shared_order(left: Value, right: Value, labels: tuple[str, ...]) -> tuple[str, ...]:
    for side in (left, right):
        if isinstance(side, Factor) and side.ordered:
            if unknown := [label for label in labels if label not in side.levels]:
                raise LmpyError(f"{listing(unknown, quote=True)} is not a level of the factor.")
            return side.levels
    if all(isinstance(side, Factor) and side.text for side in (left, right)):
        return tuple(collation_order(list(labels)))
    raise LmpyError(
        "Only numbers, text or an ordered factor can be compared by size, like with like. "
        "In new data, a level that the fit did not know has no place in the order."
    )


def _compare(operator: str, left: Value, right: Value) -> Logical:
    a, b = _as_arrays(left, right, operator not in ("==", "!="))
    return logical(_COMPARISONS[operator](a, b), np.isnan(a) | np.isnan(b))


def _member_of(left: Value, right: Value) -> Logical:
    a, b = _as_arrays(left, right, False)
    found = np.isin(a, b)
    return logical(found | np.isnan(a) if is_missing(right).any() else found)
