"""C() and the functions that name a contrast scheme."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from lmpy.data.contrasts import SCHEMES, Contrast, find_level
from lmpy.data.source import column_names
from lmpy.data.values import (
    Factor,
    Matrix,
    Value,
    count,
    label_of,
    length,
    match_key,
    number,
    string,
    vector,
)
from lmpy.expressions.derived import is_frame
from lmpy.expressions.functions.calling import Learn
from lmpy.expressions.functions.factors import as_factor, factor
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError


def as_contrast(value: Value) -> Contrast:
    """A scheme, its name, or a matrix with a row for each level."""
    if isinstance(value, Contrast):
        return value
    if isinstance(value, Factor):
        name = string(value, "A contrast's name")
        check_choice("The contrast", name, SCHEMES)
        return Contrast(SCHEMES[name])
    if isinstance(value, Matrix):
        numbered = value.names == Matrix.numbered(value.values).names
        return Contrast("matrix", matrix=value.values, names=() if numbered else value.names)
    return Contrast("matrix", matrix=vector(value)[:, None])


def from_numbers(name: str, given: Any) -> tuple[Contrast, bool]:
    """A copy of the user's vector or matrix, with any labels, and whether it was a matrix."""
    if isinstance(given, Mapping):
        given = pd.DataFrame.from_dict(dict(given), orient="index").squeeze(axis="columns")
    try:
        matrix = np.array(given, dtype=float)
    except (TypeError, ValueError):
        matrix = np.zeros(())
    if matrix.ndim not in (1, 2) or not matrix.size:
        raise LmpyError(
            f'The contrasts of {name} must be a scheme\'s name such as "contr.sum", or a numeric '
            "vector or matrix with a row for each level."
        )
    contrast = Contrast("matrix", matrix=matrix.reshape(len(matrix), -1))
    if isinstance(given, pd.Series | pd.DataFrame):
        labels = tuple(normalize("NFC", label_of(label)) for label in given.index)
        contrast = replace(contrast, labels=labels)
    if is_frame(given) and not isinstance(given.columns, pd.RangeIndex):
        contrast = replace(contrast, names=tuple(map(str, column_names(given))))
    return contrast, matrix.ndim == 2


def with_reference(contrast: Contrast, x: Value) -> Contrast:
    """As in patsy, a number given as the reference is a level if it can be, else a position."""
    if not isinstance(base := contrast.base, float):
        return contrast
    levels = x.levels if isinstance(x, Factor) and not x.text else ()
    if (place := find_level(match_key(base), levels)) is not None:
        return replace(contrast, base=levels[place])
    return replace(contrast, base=int(base) if base.is_integer() else match_key(base))


def with_contrast(
    learn: Learn,
    object_: Value,
    contr: Value = None,
    how_many: Value = None,
    base: Value = None,
    levels: Value = None,
    contrast: Value = None,
) -> Factor:
    """C(): a factor of any column, with its own contrasts."""
    made = as_factor(learn, object_) if levels is None else factor(learn, object_, levels)
    contr = contrast if contr is None else contr
    if contr is None and how_many is None and base is None:
        return made
    usual = made.contrast or Contrast("poly" if made.ordered else "treatment")
    is_text = isinstance(object_, Factor) and object_.text
    chosen = usual if contr is None else as_contrast(contr)
    chosen = with_reference(chosen, object_ if is_text else made)
    if how_many is not None:
        chosen = replace(chosen, keep=count(how_many, "how.many"))
    if base is not None:
        chosen = replace(chosen, base=count(base, "base") - 1)
    return replace(made, contrast=chosen)


def _size(n: Value) -> int | None:
    """The number of levels, unless the levels themselves were given."""
    return None if length(n) != 1 else count(n, "n", 2)


def of_size(scheme: str, n: Value = None) -> Contrast:
    """A scheme whose only argument is the number of levels."""
    return Contrast(scheme, size=_size(n))


def treatment(scheme: str, n: Value = None, base: Value = None) -> Contrast:
    """contr.treatment, or car's contr.Treatment."""
    return Contrast(scheme, None if base is None else count(base, "base") - 1, _size(n))


def contr_poly(n: Value = None, scores: Value = None) -> Contrast:
    return replace(patsy_poly(scores), size=_size(n))


def _patsy_level(level: Value) -> str | float | None:
    """A label, or a number for `with_reference` to settle."""
    if level is None:
        return None
    if isinstance(level, Factor):
        return string(level, "The level")
    return number(level, "The level")


def patsy_treatment(reference: Value = None) -> Contrast:
    return Contrast("treatment", _patsy_level(reference))


def patsy_sum(omit: Value = None) -> Contrast:
    return Contrast("sum", _patsy_level(omit))


def patsy_poly(scores: Value = None) -> Contrast:
    return Contrast("poly", scores=None if scores is None else tuple(vector(scores).tolist()))
