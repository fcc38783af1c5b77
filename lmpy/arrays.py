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


def interpolated_quantiles(values: Array, shares: Array) -> Array:
    """R's default quantiles. One sort is quicker than np.quantile, on few values and on many."""
    places = shares * (len(values) - 1)
    ordered, below = np.sort(values), places.astype(int)
    low, high = ordered[below], ordered[np.ceil(places).astype(int)]
    return np.asarray(low + (places - below) * (high - low))
