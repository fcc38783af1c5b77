"""C() and the functions that name a contrast scheme."""

from collections.abc import Callable
from dataclasses import replace

from lmpy.data.contrasts import SCHEMES, Contrast
from lmpy.data.values import Factor, Matrix, Value, count, length, string, vector
from lmpy.expressions.functions.calling import Learn
from lmpy.expressions.functions.factors import as_factor, factor
from lmpy.support.checks import check_choice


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


def with_contrast(
    learn: Learn,
    object_: Value,
    contr: Value = None,
    how_many: Value = None,
    base: Value = None,
    levels: Value = None,
) -> Factor:
    """C(): a factor of any column, with its own contrasts."""
    made = as_factor(learn, object_) if levels is None else factor(learn, object_, levels)
    if contr is None and how_many is None and base is None:
        return made
    usual = made.contrast or Contrast("poly" if made.ordered else "treatment")
    contrast = usual if contr is None else as_contrast(contr)
    if how_many is not None:
        contrast = replace(contrast, keep=count(how_many, "how.many"))
    if base is not None:
        contrast = replace(contrast, base=count(base, "base") - 1)
    return replace(made, contrast=contrast)


def _size(n: Value) -> int | None:
    """The number of levels, unless the levels themselves were given."""
    return None if length(n) != 1 else count(n, "n", 2)


def of_size(scheme: str) -> Callable[..., Contrast]:
    """A scheme whose only argument is the number of levels."""
    return lambda n=None: Contrast(scheme, size=_size(n))


def contr_treatment(n: Value = None, base: Value = None) -> Contrast:
    return Contrast("treatment", None if base is None else count(base, "base") - 1, _size(n))


def contr_poly(n: Value = None, scores: Value = None) -> Contrast:
    return replace(patsy_poly(scores), size=_size(n))


def _patsy_level(level: Value) -> str | int | None:
    """patsy takes a label, or else a position counted from zero."""
    if level is None:
        return None
    if isinstance(level, Factor):
        return string(level, "The level")
    return count(level, "The level", -(10**9), 10**9)


def patsy_treatment(reference: Value = None) -> Contrast:
    return Contrast("treatment", _patsy_level(reference))


def patsy_sum(omit: Value = None) -> Contrast:
    return Contrast("sum", _patsy_level(omit))


def patsy_poly(scores: Value = None) -> Contrast:
    return Contrast("poly", scores=None if scores is None else tuple(vector(scores).tolist()))
