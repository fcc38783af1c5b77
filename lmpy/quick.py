"""Shortcuts through pandas. Its ordinary constructors cost more than a small fit's algebra.

Every use of a private pandas name is in this file. Each gives just what the public route
gives, which tests/test_quick.py checks.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas._libs.internals import BlockPlacement
from pandas.core.internals.blocks import new_block_2d
from pandas.core.internals.managers import BlockManager

from lmpy.arrays import Array


def label_index(labels: Sequence[Any]) -> pd.Index:
    """An index of labels, of object dtype."""
    return pd.Index._simple_new(np.array(labels, dtype=object))


def float_frame(values: Array, index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    """A DataFrame over a float matrix of the right shape, which is not copied."""
    block = new_block_2d(values.T, BlockPlacement(slice(0, values.shape[1])))
    axes = [columns.view(), index.view()]
    return pd.DataFrame._from_mgr(BlockManager((block,), axes, verify_integrity=False), axes)


def column_array(frame: pd.DataFrame, position: int) -> Any:
    """A column's NumPy or extension array, without making a Series."""
    return frame._get_column_array(position)


def column_names(frame: pd.DataFrame) -> list[str]:
    """The columns' labels as text."""
    labels = frame.columns._values
    if isinstance(labels, pd.arrays.ArrowExtensionArray):
        return list(map(str, labels.__arrow_array__().to_pylist()))
    return list(map(str, labels.tolist()))
