"""Calling a function that the user passed in `env`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lmpy.data.columns import read_column
from lmpy.data.tables import as_raw
from lmpy.data.values import Factor, Logical, Value, cells, length, numbers, take
from lmpy.formula.nodes import Call
from lmpy.support.errors import LmpyError


def call(
    function: Callable[..., Any], node: Call, arguments: list[Value], per_row: list[bool]
) -> Value:
    """Call with NumPy arrays, and with Python scalars for constants of one value."""
    given = [to_python(value, rows) for value, rows in zip(arguments, per_row)]
    positional = [value for name, value in zip(node.names, given) if name is None]
    named = {name: value for name, value in zip(node.names, given) if name is not None}
    try:
        result = function(*positional, **named)
    except Exception as error:
        raise LmpyError(f"{node.function} raised {type(error).__name__}: {error}") from error
    if result is None:
        raise LmpyError(f"{node.function} returned None.")
    return read_column(node.text, as_raw(result if np.ndim(result) else [result]))


def to_python(value: Value, per_row: bool) -> Any:
    """Always a copy, so that the function cannot change the user's data."""
    if value is None:
        return None
    if isinstance(value, Factor):
        array = np.array([*value.levels, None], dtype=object)[value.codes]
    elif isinstance(value, Logical) and not np.isnan(value.values).any():
        array = value.values.astype(bool)
    else:
        array = numbers(value).copy()
    if per_row or array.size != 1:
        return array
    scalar = array.item()
    return int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar


def is_row_by_row(
    function: Callable[..., Any],
    node: Call,
    arguments: list[Value],
    per_row: list[bool],
    whole: Value,
) -> bool:
    """Whether a few rows get the same results apart from the others, and in another order."""
    n = length(whole)
    for rows in (np.arange(n)[: n // 2][:64][::-1], np.array([n - 1]), np.array([n // 2])):
        some = [take(value, rows) if chosen else value for value, chosen in zip(arguments, per_row)]
        try:
            part = call(function, node, some, per_row)
        except LmpyError:
            return False
        if not _same(part, take(whole, rows)):
            return False
    return True


def _same(a: Value, b: Value) -> bool:
    if isinstance(a, Factor) or isinstance(b, Factor):
        return bool(np.array_equal(to_python(a, True), to_python(b, True)))
    return cells(a).shape == cells(b).shape and np.allclose(cells(a), cells(b), 1e-12, 0, True)
