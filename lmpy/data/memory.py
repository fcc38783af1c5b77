"""The memory under the user's vectors and frames: where it lies, and private copies of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.arrow import ArrowTable, arrow_memory, copy_arrow
from lmpy.data.polars_frames import polars_memory
from lmpy.support.arrays import Array

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_FEW = 100
_TIMES = (pd.arrays.DatetimeArray, pd.arrays.TimedeltaArray, pd.arrays.PeriodArray)


def foreign_kind(value: Any) -> str | None:
    """Which of polars' or Arrow's containers this is, told without importing either."""
    library = type(value).__module__.partition(".")[0]
    if library == "polars":
        return {"DataFrame": "polars frame", "Series": "polars column"}.get(type(value).__name__)
    if library == "pyarrow" and hasattr(value, "nbytes"):
        return "arrow frame" if hasattr(value, "schema") else "arrow column"
    return None


def as_arrow(value: Any) -> Any:
    """A RecordBatch as a Table, and an Array as a ChunkedArray."""
    import pyarrow as pa

    if isinstance(value, pa.RecordBatch):
        return pa.Table.from_batches([value])
    return pa.chunked_array([value]) if isinstance(value, pa.Array) else value


def memory_of(value: Any) -> list[Array]:
    """The arrays under a vector or frame that someone could change in place."""
    if isinstance(value, np.ndarray):
        return [np.asarray(value)]
    if isinstance(value, pd.RangeIndex | pd.MultiIndex):
        return []  # these make their own arrays
    if isinstance(value, pd.Series | pd.Index):
        return memory_of(value.array)
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _under_pandas(value)
    if isinstance(value, pd.DataFrame):
        return [array for _, column in value.items() for array in memory_of(column)]
    kind = foreign_kind(value)
    if kind == "polars column":
        return polars_memory(value)
    if kind == "arrow column":
        return arrow_memory(as_arrow(value))
    columns = () if kind is None else value.get_columns() if "polars" in kind else value.columns
    return [array for column in columns for array in memory_of(column)]


def _under_pandas(array: Any) -> list[Array]:
    if isinstance(array, pd.Categorical):
        return [array.codes]
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return arrow_memory(array.__arrow_array__())
    if isinstance(array, _TIMES):
        return [array.view("i8")]
    if isinstance(array, _MASKED):
        dtype, missing = array.dtype.numpy_dtype, array.isna()
        if not missing.any():
            return [array.to_numpy(dtype)]
        return [array.to_numpy(dtype, na_value=dtype.type(0)), missing]
    if isinstance(array, pd.arrays.SparseArray):
        return [array.sp_values]
    if isinstance(array, pd.arrays.IntervalArray):
        return [*memory_of(array.left), *memory_of(array.right)]
    plain = isinstance(array, pd.arrays.NumpyExtensionArray | pd.arrays.StringArray)
    return [np.asarray(array)] if plain else []


def private(value: Any) -> Any:
    """A copy that no edit of the original reaches. What holds no data is given back as it is."""
    if isinstance(value, np.ndarray | set):
        return value.copy()
    if isinstance(value, pd.Index):
        return value.copy(deep=True) if memory_of(value) else value.view()
    if type(value) in (list, tuple):
        nested = value and pd.api.types.is_list_like(value[0] if len(value) > _FEW else value)
        return type(value)(map(private, value) if nested else value)
    if isinstance(value, Mapping):
        return {key: private(item) for key, item in value.items()}
    if isinstance(value, pd.DataFrame):
        return private_frame(value, value.dtypes.tolist())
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
        return ArrowTable(as_arrow(value)).copy(slice(None)).frame
    if kind == "arrow column":
        return copy_arrow(as_arrow(value))
    return value if kind is None else value[np.arange(len(value))]


def private_frame(frame: pd.DataFrame, dtypes: list[Any]) -> pd.DataFrame:
    """pandas' own deep copy shares the index, and the buffers of Arrow's columns."""
    made = frame.copy()
    for position, dtype in enumerate(dtypes):
        if isinstance(dtype, pd.ArrowDtype):
            made.isetitem(position, private(made.iloc[:, position].array))
    if memory_of(frame.index):
        made.index = frame.index.copy(deep=True)
    return made
