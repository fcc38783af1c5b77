"""Combining values row by row, and the numeric functions that do so."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from lmpy.data.values import (
    Factor,
    Logical,
    Matrix,
    Value,
    count,
    counted_like,
    first_time,
    flag,
    is_missing,
    length,
    logical,
    numbers,
    vector,
    with_cells,
)
from lmpy.printing.numbers import round_like_r
from lmpy.support.arrays import Array
from lmpy.support.distributions import gaussian_density
from lmpy.support.errors import LmpyError, listing

_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_SAME_NAME = ("abs", "sign", "sqrt", "exp", "expm1", "log2", "log10", "log1p", "floor", "trunc")
PLAIN: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME + _CIRCULAR},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _CIRCULAR},
    "ceiling": np.ceil,
    "is.finite": np.isfinite,
    "is.infinite": np.isinf,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
    "digamma": special.digamma,
    "factorial": lambda x: special.gamma(x + 1),
    "plogis": special.expit,
    "qlogis": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
}
_TRUTHS = {
    **dict.fromkeys(("TRUE", "True", "true", "T"), 1.0),
    **dict.fromkeys(("FALSE", "False", "false", "F"), 0.0),
}


def of_one(function: Callable[..., Any], x: Value) -> Value:
    """Apply a NumPy function of one array."""
    return elementwise(function, x)


def of_several(function: Callable[..., Any], arity: int, *values: Value) -> Value:
    """Apply a NumPy function of a fixed number of arrays."""
    if len(values) != arity:
        raise LmpyError(f"It takes {arity} arguments, not {len(values)}.")
    time = first_time(values)
    try:
        return elementwise(function, *(counted_like(value, time) for value in values))
    except TypeError as error:
        raise LmpyError("It is not defined for real numbers.") from error


def gaussian(is_density: bool, x: Value, mean: Any = 0.0, sd: Any = 1.0) -> Value:
    """The density or the distribution function of any Gaussian: dnorm or pnorm."""

    def compute(q: Array, centre: Array, spread: Array) -> Any:
        spread = np.where(spread > 0, spread, np.nan)
        z = (q - centre) / spread
        return gaussian_density(z) / spread if is_density else special.ndtr(z)

    return elementwise(compute, x, numbers(mean), numbers(sd))


def identity(x: Value) -> Value:
    return x


def log(x: Value, base: Value = None) -> Value:
    if base is None:
        return elementwise(np.log, x)
    exact = {(2.0,): np.log2, (10.0,): np.log10}.get(tuple(numbers(base).flat[:2].tolist()))
    if exact is not None:
        return elementwise(exact, x)
    return elementwise(lambda a, b: np.log(a) / np.log(b), x, base)


def round_(x: Value, digits: Any = 0) -> Value:
    return elementwise(partial(round_like_r, decimals=count(digits, "digits", -308, 308)), x)


def signif(x: Value, digits: Any = 6) -> Value:
    figures = count(digits, "digits", 1, 22)

    def rounded(values: Array) -> Array:
        decimals = figures - 1 - np.floor(np.log10(np.abs(values)))
        scale = 10.0 ** np.abs(decimals)
        up, down = np.rint(values * scale) / scale, np.rint(values / scale) * scale
        return np.where(np.isfinite(decimals), np.where(decimals > 0, up, down), values)

    return elementwise(rounded, x)


def extreme(
    keeping_na: Any, skipping_na: Any, x: Value, *values: Value, na_rm: Any = False
) -> Value:
    """pmin or pmax."""
    pick = skipping_na if flag(na_rm, "na.rm") else keeping_na
    result = of_several(lambda *arrays: reduce(pick, arrays), 1 + len(values), x, *values)
    time = first_time((x, *values))
    return with_cells(time, result) if isinstance(result, np.ndarray) else result


def row_sums(x: Value, na_rm: Any = False) -> Array:
    total = np.nansum if flag(na_rm, "na.rm") else np.sum
    return np.asarray(total(np.atleast_2d(numbers(x).T), axis=0))


def row_means(x: Value, na_rm: Any = False) -> Array:
    return row_sums(x, na_rm) / row_sums(~np.isnan(numbers(x)))


def is_na(x: Value) -> Value:
    return logical(is_missing(x))


def as_logical(x: Value) -> Logical:
    if isinstance(x, Factor):
        return Logical(np.array([*(_TRUTHS.get(s, np.nan) for s in x.levels), np.nan])[x.codes])
    return Logical(np.abs(np.sign(vector(x))))


def xor(x: Value, y: Value) -> Value:
    return as_logical(elementwise(np.subtract, as_logical(x), as_logical(y)))


def elementwise(function: Callable[..., Any], *values: Value) -> Value:
    """Apply a numeric function row by row. A matrix among the arguments keeps its shape."""
    check_lengths(*values)
    matrices = [value for value in values if isinstance(value, Matrix)]
    arrays = [numbers(value) for value in values]
    if not matrices:
        result: Array = function(*arrays)
        return logical(result) if result.dtype == bool else result
    if len({m.values.shape[1] for m in matrices}) > 1:
        raise LmpyError("The matrices have different numbers of columns.")
    result = function(*(a if a.ndim == 2 else a[:, None] for a in arrays))
    return Matrix(result.astype(float, copy=False), matrices[0].names)


def check_lengths(*values: Value) -> None:
    """Refuse to recycle a vector, which R would do in silence."""
    sizes = {length(value) for value in values} - {1}
    if len(sizes) > 1:
        raise LmpyError(
            f"Vectors of lengths {listing(sorted(sizes))} cannot be combined row by row. "
            "To test for one of several values, use %in%."
        )
