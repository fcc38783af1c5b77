"""Reading the points that a smoother is given."""

from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.tables import aligned, as_raw
from lmpy.data.values import Factor, vector
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError


def read_vector(name: str, values: Any, like: Any = None) -> Array:
    """Numbers as floats. A Series is matched by label to `like`, if that is a Series too."""
    if not pd.api.types.is_list_like(values) or getattr(values, "ndim", 1) != 1:
        raise LmpyError(f"{name} must be a vector of numbers.")
    labelled = isinstance(values, pd.Series)
    if labelled and isinstance(like, pd.Series) and not values.index.equals(like.index):
        values = aligned(name, values, like.index)
    elif labelled and isinstance(values.dtype, np.dtype):
        values = values.to_numpy()
    elif type(values) is not np.ndarray:
        values = as_raw(values)
    value = read_column(name, values)
    if isinstance(value, Factor):
        raise LmpyError(f"{name} must be numeric, not text or categories.")
    return vector(value)


def complete_points(**given: Any) -> list[Array]:
    """Vectors of one length, without the points at which any is missing."""
    first = next(iter(given.values()))
    columns = [read_vector(name, values, first) for name, values in given.items()]
    if len({len(column) for column in columns}) > 1:
        sizes = ", ".join(f"{name} has {len(c):,}" for name, c in zip(given, columns))
        raise LmpyError(f"The vectors must have the same number of values, but {sizes}.")
    if all(np.isfinite(column).all() for column in columns):
        return columns
    for name, column in zip(given, columns):
        if np.isinf(column).any():
            raise LmpyError(f"{name} has infinite values.")
    complete = ~np.logical_or.reduce([np.isnan(column) for column in columns])
    return [column[complete] for column in columns]


def coordinates(points: Any) -> tuple[Any, Any]:
    """A table's two columns, or a vector's places and values."""
    shape = np.shape(points)
    if len(shape) == 1:
        return np.arange(1.0, shape[0] + 1), points
    if len(shape) != 2 or shape[1] != 2:
        raise LmpyError("Without y, x must be a vector or a table of two columns.")
    first, second = np.asarray(points).T
    return first, second
