"""Combining values row by row."""

from collections.abc import Callable
from typing import Any

from lmpy.data.values import Matrix, Value, length, logical, numbers
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing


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
