"""One interface over pandas, polars, Arrow and dicts, and the vectors given beside them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Protocol

import numpy as np
import pandas as pd

from lmpy.data.arrow_and_polars import (
    ArrowTable,
    PolarsTable,
    as_arrow,
    foreign_kind,
    from_arrow,
    from_polars,
)
from lmpy.data.categories import take_text
from lmpy.data.copies import private
from lmpy.data.values import Factor, Logical, Matrix, Time, Wholes, length, take, wholes
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, listing

_ALWAYS_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
_LAZY_LIBRARIES = ("dask", "duckdb", "_duckdb", "pyarrow._dataset")
_ROWLESS = set | frozenset | Iterator
_VALUES = (Factor, Matrix, Time, Logical)
_FLOAT = np.dtype(float)
_FEW_COLUMNS, _FEW_ROWS = 12, 2000


class Table(Protocol):
    """Named columns of equal length, with row labels."""

    @property
    def names(self) -> list[str]: ...

    @property
    def index(self) -> pd.Index: ...

    def column(self, position: int) -> Any:
        """The column as a NumPy array, a pandas array or a value."""


class UsersTable(Table, Protocol):
    """A table over a frame of the user's."""

    can_lend: bool
    """Whether the library's own assignments pass by a column while this table is alive."""

    def is_shared(self, column: Any) -> bool:
        """Whether a column that this table gave may lie in the user's memory."""


def users_table(data: Any, argument: str = "data") -> UsersTable:
    """The user's data as it is now. A `HeldTable` is what keeps columns from later edits."""
    if isinstance(data, Mapping):
        return MappingTable(data)
    if isinstance(data, pd.DataFrame):
        return PandasTable(data)
    if foreign_kind(data) == "polars frame":
        return PolarsTable(data)
    if foreign_kind(data) == "arrow frame":
        return ArrowTable(as_arrow(data))
    kind = type(data).__name__
    streamed = isinstance(data, str | Iterator | PathLike) or callable(data)
    lazy = kind == "LazyFrame" or type(data).__module__.startswith(_LAZY_LIBRARIES)
    if streamed or lazy or kind == "RecordBatchReader":
        remedy = "Use lm_chunked to fit it." if argument == "data" else "Read it into one first."
        raise LmpyError(f"{argument} is a {kind}, not a frame in memory. {remedy}")
    import narwhals as nw

    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        native = frame.to_native()
        return users_table(native if foreign_kind(native) else frame.to_pandas(), argument)
    raise LmpyError(
        f"{argument} must be a pandas or polars DataFrame, a pyarrow Table or a dict of columns, "
        f"not {kind}."
    )


class PandasTable:
    """A pandas DataFrame."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.index = frame, frame.index
        labels = frame.columns
        # Arrow lists its strings in half the time that pandas takes.
        in_arrow = getattr(labels.dtype, "storage", None) == "pyarrow" and not labels.hasnans
        self._labels = labels.array.__arrow_array__().to_pylist() if in_arrow else labels.tolist()
        self.names = list(map(str, self._labels))
        # Without copy-on-write, an ordinary assignment edits a column in place.
        self.can_lend = _ALWAYS_COPY_ON_WRITE or pd.options.mode.copy_on_write is True
        self._by_label = labels.is_unique and labels.nlevels == 1
        self._is_narrow = len(self.names) <= 2 * _FEW_COLUMNS
        self._is_tiny = self._is_narrow and len(self.index) <= _FEW_ROWS
        # While these are alive, pandas copies a column before it assigns to it.
        self._handed_out: list[pd.Series | pd.DataFrame] = []

    @cached_property
    def _floats(self) -> dict[int, Array]:
        """The float64 columns by position, if they can be had at once.

        That costs about as much as a dozen Series, or as one if a tiny frame has nothing else.
        """
        frame, bases = self.frame, {id(getattr(s.values, "base", None)) for s in self._handed_out}
        if 2 * len(bases) > _FEW_COLUMNS:  # those read so far lie apart, as after read_csv
            return {}
        floats = [j for j, dtype in enumerate(frame.dtypes.values) if dtype is _FLOAT]
        if self._is_tiny:
            is_plain = len(floats) == len(self.names)
            return dict(enumerate(np.array(frame.to_numpy().T, order="C"))) if is_plain else {}
        part = frame.select_dtypes(_FLOAT)
        # Columns that lie apart would be copied, as the first row shows at no cost.
        first = part.iloc[:1]
        if part.shape[1] != len(floats) or not np.shares_memory(first.values, first.values):
            return {}
        self._handed_out.append(part)
        return dict(zip(floats, part.to_numpy().T))

    def column(self, position: int) -> Any:
        has_many_to_read = len(self._handed_out) >= _FEW_COLUMNS and not self._is_narrow
        if (self._is_tiny or has_many_to_read) and position in self._floats:
            return self._floats[position]
        # A label is several times quicker than a position.
        frame = self.frame
        series = frame[self._labels[position]] if self._by_label else frame.iloc[:, position]
        self._handed_out.append(series)
        return _values(series)

    def is_shared(self, column: Any) -> bool:
        return True


class MappingTable:
    """A dict of columns. Series among them are matched by label, and scalars are repeated."""

    can_lend = False

    def __init__(self, data: Mapping[Any, Any]) -> None:
        self.names, self._values = list(map(str, data)), list(data.values())

    @cached_property
    def index(self) -> pd.Index:
        labelled = [v.index for v in self._values if isinstance(v, pd.Series)]
        columns = filter(pd.api.types.is_list_like, self._values)
        sizes = [len(v) for v in columns if not isinstance(v, _ROWLESS)]
        return private(labelled[0]) if labelled else pd.RangeIndex(max(sizes, default=1))

    def column(self, position: int) -> Any:
        name, given = self.names[position], self._values[position]
        if isinstance(given, _ROWLESS):
            raise LmpyError(f"{name} is a {type(given).__name__}, which has no rows. Pass a list.")
        values = given if pd.api.types.is_list_like(given) else [given] * len(self.index)
        return aligned(name, values, self.index)

    def is_shared(self, column: Any) -> bool:
        return False


@dataclass
class DictTable:
    """Columns that lmpy made or owns."""

    names: list[str]
    columns: list[Any]
    index: pd.Index

    def column(self, position: int) -> Any:
        return self.columns[position]


@dataclass
class TakenTable:
    """Some rows of another table, whose columns are gathered when they are first read."""

    whole: Table
    rows: Array
    index: pd.Index
    _read: dict[int, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return self.whole.names

    def column(self, position: int) -> Any:
        if position not in self._read:
            self._read[position] = take_raw(self.whole.column(position), self.rows)
        return self._read[position]


def _values(series: pd.Series) -> Any:
    dtype = series.dtype
    return series.values if isinstance(dtype, np.dtype) and dtype.kind not in "mM" else series.array


def take_raw(raw: Any, rows: Array) -> Any:
    """Some rows of a column as `Table.column` gives it."""
    if isinstance(getattr(raw, "dtype", None), pd.ArrowDtype):
        raw = from_arrow("The column", raw.__arrow_array__())  # Arrow cannot take from every type
    if isinstance(raw, Factor) and raw.text:
        return take_text(raw, rows)
    return take(raw, rows) if isinstance(raw, _VALUES) else raw[rows]


def as_raw(values: Any) -> Any:
    """A private copy of any vector or matrix, in a form that `read_column` takes."""
    if isinstance(values, _VALUES):
        return values
    if isinstance(values, np.ma.MaskedArray):
        return _unmasked(values)
    if isinstance(values, np.ndarray):
        return values.copy() if isinstance(values, Wholes) else np.array(values, ndmin=1)
    if isinstance(values, pd.DataFrame):
        if others := list(values.select_dtypes(exclude=["number", "bool"])):
            raise LmpyError(f"A frame used as a matrix must be numeric, but has {listing(others)}.")
        matrix = Matrix.numbered(values.to_numpy(dtype=float, na_value=np.nan, copy=True))
        unnamed = isinstance(values.columns, pd.RangeIndex)
        return matrix if unnamed else Matrix(matrix.values, tuple(map(str, values.columns)))
    if (kind := foreign_kind(values)) == "polars column":
        return from_polars(private(values))
    if kind == "arrow column":
        return pd.arrays.ArrowExtensionArray(private(values))
    series = pd.Series(values)
    if series.dtype == _FLOAT and isinstance(values, list | tuple) and series.hasnans:
        # pandas makes floats of whole numbers among which one is missing.
        return np.array(values, dtype=object)
    return private(_values(series))


def _unmasked(values: Any) -> Any:
    missing = np.ma.getmaskarray(values)
    if values.dtype.kind in "iu" and values.ndim == 1:
        return wholes(values.filled(0).copy(), missing)
    if values.dtype.kind == "f" or values.ndim > 1:
        return np.where(missing, np.nan, values.data)
    return _values(pd.Series(values)).copy()


def aligned(name: str, values: Any, index: pd.Index, advice: str = "") -> Any:
    """A copy of a per-row argument in the order of the data. A Series is matched by label."""
    if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(index):
        if values.index.names[0] == "sorted by":
            raise LmpyError(
                f"{name} is in the order of a smoother's sorted x, not of the rows. Use fitted() "
                "of the smoother, which has a value for each row."
            )
        if not (values.index.is_unique and index.is_unique):
            problem = "its index or the data's has repeated labels"
        elif (absent := (positions := values.index.get_indexer(index)) < 0).any():
            problem = f"its index lacks the labels {listing(index[absent], 5)}"
        else:
            return as_raw(values.take(positions))
        remedy = " To match by position, pass .to_numpy()." * (len(values) == len(index))
        raise LmpyError(f"{name} cannot be matched to the data by label: {problem}.{remedy}")
    raw = as_raw(values)
    size = length(raw) if isinstance(raw, _VALUES) else len(raw)
    if size != len(index):
        raise LmpyError(
            f"{name} has {size:,} values, but the data has {len(index):,} rows.{advice}"
        )
    return raw
