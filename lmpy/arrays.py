"""The array type that every layer shares."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

EPSILON = float(np.finfo(float).eps)
_ONES = np.ones(50)


def column_squares(matrix: Array) -> Array:
    """The squared length of each column."""
    if len(matrix) <= len(_ONES):  # where einsum takes longer to start than to finish
        squares: Array = _ONES[: len(matrix)].dot(matrix * matrix)
        return squares
    return np.asarray(np.einsum("ij,ij->j", matrix, matrix))
