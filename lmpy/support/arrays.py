"""The array type that every layer shares."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

EPSILON = float(np.finfo(float).eps)
_SMALL = 2000
_ONES = np.ones(_SMALL)


def column_sums(matrix: Array) -> Array:
    """The sum of each column. On few rows, a product is quicker to start than a reduction."""
    short = max(len(matrix), matrix.size) <= _SMALL
    sums: Array = _ONES[: len(matrix)].dot(matrix) if short else np.add.reduce(matrix)
    return sums


def column_squares(matrix: Array) -> Array:
    """The squared length of each column."""
    if matrix.size <= _SMALL:  # where einsum takes longer to start than to finish
        return column_sums(matrix * matrix)
    return np.asarray(np.einsum("ij,ij->j", matrix, matrix))


def interpolated_quantiles(values: Array, shares: Array) -> Array:
    """R's default quantiles. One sort is quicker than np.quantile, on few values and on many."""
    places = shares * (len(values) - 1)
    ordered, below = np.sort(values), places.astype(int)
    low, high = ordered[below], ordered[np.ceil(places).astype(int)]
    return np.asarray(low + (places - below) * (high - low))


def quartiles(values: Array) -> Array:
    """The minimum, quartiles and maximum."""
    return interpolated_quantiles(values, np.arange(5) / 4)
