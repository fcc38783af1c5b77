"""Private copies of the user's vectors and frames, whichever library they come from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.arrow_and_polars import as_arrow, copy_arrow, foreign_kind

_FEW = 100


def private(value: Any) -> Any:
    """A copy that no edit of the original reaches. What holds no data is given back as it is."""
    if isinstance(value, np.ndarray | set):
        return value.copy()
    if isinstance(value, pd.Index):
        return _private_index(value)
    if type(value) in (list, tuple):
        nested = value and pd.api.types.is_list_like(value[0] if len(value) > _FEW else value)
        return type(value)(map(private, value) if nested else value)
    if isinstance(value, Mapping):
        return {key: private(item) for key, item in value.items()}
    if isinstance(value, pd.DataFrame):
        return _private_frame(value)
    if isinstance(value, pd.Series):
        made = pd.Series(private(value.array), private(value.index), value.dtype, value.name)
        made.attrs = value.attrs
        return made
    if isinstance(getattr(value, "dtype", None), pd.ArrowDtype) and hasattr(value, "isna"):
        return type(value)(copy_arrow(value.__arrow_array__()))
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return value.copy()
    kind = foreign_kind(value)
    if kind == "arrow frame":
        table = as_arrow(value)
        return type(table).from_arrays(list(map(copy_arrow, table.columns)), schema=table.schema)
    if kind == "arrow column":
        return copy_arrow(as_arrow(value))
    return value if kind is None else value[np.arange(len(value))]


def _private_index(index: pd.Index) -> pd.Index:
    if isinstance(index, pd.RangeIndex | pd.MultiIndex):
        return index.view()  # these make their own arrays
    if isinstance(index.dtype, pd.ArrowDtype):
        return pd.Index(private(index.array), name=index.name)
    return index.copy(deep=True)


def _private_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas' own deep copy shares the index, and the buffers of Arrow's columns."""
    made = frame.copy()
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype):
            made.isetitem(position, private(made.iloc[:, position].array))
    made.index = _private_index(frame.index)
    return made
