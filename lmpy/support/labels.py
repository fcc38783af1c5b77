"""pandas objects over arrays that are not copied, each with axes of its own."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lmpy.support.arrays import Array

F = TypeVar("F", bound=pd.DataFrame)


def label_index(labels: Sequence[Any]) -> pd.Index:
    """An index of labels, of object dtype."""
    return pd.Index(np.array(labels, dtype=object), dtype=object, copy=False)


@cache
def header_index(headers: tuple[str, ...]) -> pd.Index:
    """The index of a table's usual headers, made once. Hand out only views of it."""
    return label_index(headers)


def float_frame(
    values: Array, index: pd.Index, columns: pd.Index, kind: type[F] = pd.DataFrame
) -> F:
    """A DataFrame, or a table of another `kind`."""
    return kind(values, index=index.view(), columns=columns.view(), copy=False)


def float_series(values: Array, index: pd.Index, name: str | None = None) -> pd.Series:
    """A Series."""
    return pd.Series(values, index=index.view(), name=name, copy=False)


def labelled(values: Array, index: pd.Index, columns: Any = None, name: str | None = None) -> Any:
    """A Series, or a DataFrame if there are `columns`."""
    if columns is None:
        return float_series(values, index, name)
    columns = columns if isinstance(columns, pd.Index) else label_index(list(columns))
    return float_frame(values, index, columns)
