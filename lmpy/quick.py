"""Shortcuts through pandas. Its ordinary constructors cost more than a small fit's algebra.

Every use of a private pandas name is in this file. Each gives just what the public route
gives, which tests/test_quick.py checks.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pandas._libs.internals import BlockPlacement
from pandas.core.internals.blocks import new_block, new_block_2d
from pandas.core.internals.managers import BlockManager, SingleBlockManager

from lmpy.arrays import Array

F = TypeVar("F", bound=pd.DataFrame)


def label_index(labels: Sequence[Any]) -> pd.Index:
    """An index of labels, of object dtype."""
    return pd.Index._simple_new(np.array(labels, dtype=object))


def float_frame(
    values: Array, index: pd.Index, columns: pd.Index, kind: type[F] = pd.DataFrame
) -> F:
    """A DataFrame over a float matrix of the right shape, which is not copied."""
    if not values.size:
        return kind(values, index=index.view(), columns=columns.view())
    block = new_block_2d(values.T, BlockPlacement(slice(0, values.shape[1])))
    axes = [columns.view(), index.view()]
    return kind._from_mgr(BlockManager((block,), axes, verify_integrity=False), axes)


def float_series(values: Array, index: pd.Index, name: str | None = None) -> pd.Series:
    """A Series over a float vector of the right length, which is not copied."""
    block = new_block(values, BlockPlacement(slice(0, len(values))), ndim=1)
    series = pd.Series._from_mgr(SingleBlockManager(block, index.view()), [index])
    series._name = name
    return series


def labelled(values: Array, index: pd.Index, columns: Any = None, name: str | None = None) -> Any:
    """A Series, or a DataFrame if there are `columns`. `values` is not copied."""
    if columns is None and values.dtype == float and values.shape == index.shape:
        return float_series(values, index, name)
    if columns is None:
        return pd.Series(values, index=index.view(), name=name, copy=False)
    columns = columns if isinstance(columns, pd.Index) else label_index(list(columns))
    if values.dtype == float and values.shape == (len(index), len(columns)):
        return float_frame(values, index, columns)
    return pd.DataFrame(values, index=index.view(), columns=columns.view(), copy=False)


def shallow_copy(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame.copy(deep=False)`, without its attrs and flags."""
    frame._mgr.blknos  # noqa: B018  (pandas' map of the columns, which the copy then inherits)
    manager = frame._mgr.copy(deep=False)
    return pd.DataFrame._from_mgr(manager, manager.axes)


def column_array(frame: pd.DataFrame, position: int) -> Any:
    """A column's NumPy or extension array, without making a Series."""
    return frame._mgr.iget_values(position)


def index_items(index: pd.Index) -> list[Any]:
    """`index.tolist()`."""
    labels = index._values
    in_arrow = isinstance(labels, pd.arrays.ArrowStringArray)
    return list(labels.__arrow_array__().to_pylist() if in_arrow else index.tolist())
