"""One interface over pandas, dict and narwhals frames, each safe from the user's later edits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol

import numpy as np
import pandas as pd

from lmpy.data.values import SHORT_TEXT, Factor, Logical, Matrix, Time, length, take, text_vector
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, listing

_ALWAYS_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
_LAZY_LIBRARIES = ("dask", "duckdb", "_duckdb", "pyarrow._dataset")


class Table(Protocol):
    """Named columns of equal length, with row labels."""

    @property
    def names(self) -> list[str]: ...

    @property
    def index(self) -> pd.Index: ...

    def column(self, position: int) -> Any:
        """The column as a NumPy array, a pandas array or a Factor."""

    def take(self, rows: Array) -> "Table":
        """The rows at these positions."""


def as_table(data: Any, argument: str = "data", keep: bool = True) -> Table:
    """Wrap the user's data. With `keep`, it will not change when the original does."""
    if isinstance(data, pd.DataFrame):
        if not keep:
            return PandasTable(data)
        lazy_copy = _ALWAYS_COPY_ON_WRITE or pd.options.mode.copy_on_write is True
        return PandasTable(data.copy(deep=not lazy_copy))
    if isinstance(data, Mapping):
        return DictTable.build(data)
    kind = type(data).__name__
    streamed = isinstance(data, str | Iterator | PathLike) or callable(data)
    lazy = kind == "LazyFrame" or type(data).__module__.startswith(_LAZY_LIBRARIES)
    if streamed or lazy:
        raise LmpyError(f"{argument} is a {kind}, not a frame in memory. Use lm_chunked to fit it.")
    import narwhals as nw

    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return NarwhalsTable(frame.clone() if keep else frame)
    raise LmpyError(
        f"{argument} must be a pandas or polars DataFrame, a pyarrow Table or a dict of columns, "
        f"not {kind}."
    )


@dataclass
class PandasTable:
    """A pandas DataFrame."""

    frame: pd.DataFrame

    @property
    def names(self) -> list[str]:
        return list(map(str, self.frame.columns.tolist()))

    @property
    def index(self) -> pd.Index:
        return self.frame.index

    def column(self, position: int) -> Any:
        labels = self.frame.columns
        by_label = labels.is_unique and labels.nlevels == 1  # several times quicker than iloc
        return _values(self.frame[labels[position]] if by_label else self.frame.iloc[:, position])

    def take(self, rows: Array) -> Table:
        return PandasTable(self.frame.take(rows))


@dataclass
class DictTable:
    """Separate arrays. Series among them are matched by label, and scalars are repeated."""

    names: list[str]
    columns: list[Any]
    index: pd.Index

    @classmethod
    def build(cls, data: Mapping[Any, Any]) -> "DictTable":
        labelled = [v.index for v in data.values() if isinstance(v, pd.Series)]
        sizes = [len(v) for v in data.values() if pd.api.types.is_list_like(v)]
        index = labelled[0] if labelled else pd.RangeIndex(max(sizes, default=1))
        columns = [
            aligned(str(name), v if pd.api.types.is_list_like(v) else [v] * len(index), index)
            for name, v in data.items()
        ]
        return cls([str(name) for name in data], columns, index)

    def column(self, position: int) -> Any:
        return self.columns[position]

    def take(self, rows: Array) -> Table:
        return DictTable(self.names, [take_raw(c, rows) for c in self.columns], self.index[rows])


@dataclass
class NarwhalsTable:
    """A polars DataFrame, a pyarrow Table, or any other eager frame that narwhals knows."""

    frame: Any

    @cached_property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    @cached_property
    def index(self) -> pd.Index:
        return pd.RangeIndex(len(self.frame))

    def column(self, position: int) -> Any:
        return _from_narwhals(self.frame.get_column(self.names[position]))

    def take(self, rows: Array) -> Table:
        return NarwhalsTable(self.frame[rows])


def _values(series: pd.Series) -> Any:
    dtype = series.dtype
    return series.values if isinstance(dtype, np.dtype) and dtype.kind not in "mM" else series.array


def _from_narwhals(series: Any) -> Any:
    import narwhals as nw

    dtype = series.dtype
    if isinstance(dtype, nw.dtypes.FloatType | nw.dtypes.IntegerType):
        return series.to_numpy()
    if series.implementation.is_pyarrow():
        return pd.arrays.ArrowExtensionArray(series.to_native())
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        # Only an Enum declares an order; a polars Categorical sorts like text.
        declared = dtype == nw.Enum
        if not declared and len(series) < SHORT_TEXT:
            return text_vector(series.to_list())
        levels = dtype.categories if declared else series.unique().drop_nulls().to_list()
        coded = series if declared else series.cast(nw.String).cast(nw.Enum(levels))
        codes = coded.to_native().to_physical().cast(int).fill_null(-1).to_numpy()
        return Factor(codes, tuple(levels), text=not declared)
    if dtype == nw.Datetime and dtype.time_zone:
        instants = pd.Series(series.to_numpy()).dt.tz_localize("UTC")
        return instants.dt.tz_convert(dtype.time_zone).array
    return series.to_numpy()


def take_raw(raw: Any, rows: Array) -> Any:
    """Some rows of a column as `Table.column` gives it."""
    return take(raw, rows) if isinstance(raw, Factor | Matrix | Time | Logical) else raw[rows]


def as_raw(values: Any) -> Any:
    """A private copy of any vector or matrix, in a form that `read_column` takes."""
    if isinstance(values, np.ma.MaskedArray):
        values = pd.Series(values)
    if isinstance(values, np.ndarray):
        return np.array(values, ndmin=1)
    if isinstance(values, pd.DataFrame):
        if others := list(values.select_dtypes(exclude=["number", "bool"])):
            raise LmpyError(f"A frame used as a matrix must be numeric, but has {listing(others)}.")
        matrix = Matrix.numbered(values.to_numpy(dtype=float, na_value=np.nan, copy=True))
        unnamed = isinstance(values.columns, pd.RangeIndex)
        return matrix if unnamed else Matrix(matrix.values, tuple(map(str, values.columns)))
    if type(values).__module__.startswith(("polars", "pyarrow")):
        import narwhals as nw

        if hasattr(values, "buffers"):
            return pd.arrays.ArrowExtensionArray(values)
        return _from_narwhals(nw.from_native(values, series_only=True).alias("copy"))
    return _values(pd.Series(values)).copy()


def aligned(name: str, values: Any, index: pd.Index, advice: str = "") -> Any:
    """A copy of a per-row argument in the order of the data. A Series is matched by label."""
    if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(index):
        if not (values.index.is_unique and index.is_unique):
            problem = "its index or the data's has repeated labels"
        elif (absent := (positions := values.index.get_indexer(index)) < 0).any():
            problem = f"its index lacks the labels {listing(index[absent], 5)}"
        else:
            return as_raw(values.take(positions))
        raise LmpyError(
            f"{name} cannot be matched to the data by label: {problem}. "
            "To match by position, pass .to_numpy()."
        )
    raw = as_raw(values)
    size = length(raw) if isinstance(raw, Factor | Matrix) else len(raw)
    if size != len(index):
        raise LmpyError(
            f"{name} has {size:,} values, but the data has {len(index):,} rows.{advice}"
        )
    return raw
