"""Linear restrictions on the coefficients: read from text or a matrix, and written as text."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError

from lmpy.inference.coefficient_names import unknown_name, words
from lmpy.inference.intervals import coefficient_positions
from lmpy.printing.numbers import format_number
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError


def read_constraints(names: pd.Index, given: Any, rhs: Any) -> tuple[Array, Array]:
    """A matrix with a column for each coefficient, and the right-hand side of each row."""
    items = [given] if isinstance(given, str) else given
    listed = isinstance(items, list | tuple | pd.Index | np.ndarray) and np.ndim(items[:1]) == 1
    if listed and len(items) and all(isinstance(item, str) for item in items):
        if rhs is not None and any("=" in _symbols(item, names) for item in items):
            raise LmpyError("Give the right-hand side in the hypothesis or as rhs=, not both.")
        matrices, constants = zip(*(_parse(str(item), names) for item in items))
        matrix, target = np.vstack(matrices), np.concatenate(constants)
    else:
        matrix = _read_matrix(names, given)
        target = np.zeros(len(matrix))
    if rhs is not None:
        values = _numbers(rhs, "rhs").ravel()
        if len(values) not in (1, len(matrix)):
            raise LmpyError(f"rhs has {len(values)} values for {len(matrix)} hypotheses.")
        target = target + values
    if not (np.isfinite(matrix).all() and np.isfinite(target).all()):
        raise LmpyError("A hypothesis has a missing or infinite number in it.")
    if len(empty := np.flatnonzero(~matrix.any(axis=1))):
        raise LmpyError(f"Hypothesis {empty[0] + 1} involves no coefficient.")
    return matrix, target


def _numbers(given: Any, what: str) -> Array:
    try:
        return np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise LmpyError(f"{what} must be made of numbers, not {given!r:.80}.") from None


def _read_matrix(names: pd.Index, given: Any) -> Array:
    if isinstance(given, Mapping):
        raise LmpyError('Give a hypothesis as text, such as "x = 1", or as a matrix, not a dict.')
    if isinstance(given, pd.Series):
        given = given.to_frame().T
    values = np.atleast_2d(_numbers(given, "A hypothesis that is not text"))
    if given is None or not values.size:
        raise LmpyError("No hypothesis was given.")
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        matrix = np.zeros((len(values), len(names)))
        np.add.at(matrix.T, coefficient_positions(names, given.columns), values.T)
        return matrix
    if values.ndim != 2 or values.shape[1] != len(names):
        raise LmpyError(
            f"The hypothesis matrix has {values.shape[-1]} columns, but the model has "
            f"{len(names)} coefficients."
        )
    return values


def _symbols(text: str, names: pd.Index) -> set[str]:
    return {word.text for word in words(text, names) if word.kind == "symbol"}


def _parse(text: str, names: pd.Index) -> tuple[Array, Array]:
    """patsy reads the algebra, once the names are plain and "2 x" has its multiplication sign."""
    used: dict[int, str] = {}
    pieces, last = [], ""
    for word in words(text, names):
        if word.kind in ("word", "function"):
            raise unknown_name(text, word.start, names)
        if word.kind == "coefficient":
            pieces += ["*"] * (last == "number")
            pieces.append(used.setdefault(word.position, f"b{len(used)}"))
        elif word.kind == "number":
            pieces.append(repr(float(word.text)))
        elif not (word.text == "=" and pieces[-1:] == ["="]):
            pieces.append(word.text)
        last = word.kind
    if not used:
        raise LmpyError(f"The hypothesis {text!r} involves no coefficient.")
    try:
        coefficients, constants = _solved_form(" ".join(pieces), tuple(used.values()))
    except (PatsyError, ValueError, RecursionError) as error:
        reason = getattr(error, "message", error)
        raise LmpyError(f"The hypothesis {text!r} is not a linear equation: {reason}.") from None
    matrix = np.zeros((len(constants), len(names)))
    matrix[:, list(used)] = coefficients
    return matrix, constants


@lru_cache(maxsize=256)
def _solved_form(text: str, variables: tuple[str, ...]) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        parsed = DesignInfo(list(variables)).linear_constraint(text)
    return parsed.coefs, parsed.constants.ravel()


def constraint_text(names: pd.Index, row: Array, constant: float) -> str:
    """One restriction, spaced as R's car spaces it."""
    text = ""
    for j in np.flatnonzero(row):
        size = "" if abs(row[j]) == 1 else f"{_shown(abs(row[j]))} "
        sign = (" - " if text else "- ") if row[j] < 0 else "  + " if text else ""
        text += f"{sign}{size}{names[j]}"
    return f"{text} = {'- ' if constant < 0 else ''}{_shown(abs(constant))}"


def _shown(number: float) -> str:
    return format_number(number, 15)
