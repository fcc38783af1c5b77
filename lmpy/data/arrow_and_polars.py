"""The frames of Arrow and polars, and their columns as the arrays that `read_column` takes.

Reading from polars needs no pyarrow.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.categories import code_arrow_text, code_polars_text, from_categories
from lmpy.data.values import Factor, Logical, factor_of, wholes
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError

# The names under which pandas and Dask store an index that has none.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def foreign_kind(value: Any) -> str | None:
    """Which of polars' or Arrow's containers this is, told without importing either."""
    library = type(value).__module__.partition(".")[0]
    if library == "polars":
        return {"DataFrame": "polars frame", "Series": "polars column"}.get(type(value).__name__)
    if library == "pyarrow" and hasattr(type(value), "nbytes"):
        return "arrow frame" if hasattr(value, "schema") else "arrow column"
    return None


def as_arrow(value: Any) -> Any:
    """A RecordBatch as a Table, and an Array as a ChunkedArray."""
    import pyarrow as pa

    if isinstance(value, pa.RecordBatch):
        return pa.Table.from_batches([value])
    return pa.chunked_array([value]) if isinstance(value, pa.Array) else value


@dataclass
class ArrowTable:
    """A pyarrow Table. An index that pandas stored in it labels the rows, and is no column."""

    frame: Any
    can_lend = True

    @cached_property
    def _stored_index(self) -> list[Any]:
        """For each level, the name of its column or the description of a range."""
        described = (self.frame.schema.pandas_metadata or {}).get("index_columns", [])
        held = self.frame.column_names
        return [level for level in described if isinstance(level, dict) or held.count(level) == 1]

    @cached_property
    def _positions(self) -> list[int]:
        names = enumerate(self.frame.column_names)
        return [j for j, n in names if not (n in self._stored_index or UNNAMED_INDEX.fullmatch(n))]

    @cached_property
    def names(self) -> list[str]:
        held = self.frame.column_names
        return [held[j] for j in self._positions]

    @cached_property
    def index(self) -> pd.Index:
        stored, n = self._stored_index, self.frame.num_rows
        if stored and isinstance(span := stored[0], dict):
            index = pd.RangeIndex(span["start"], span["stop"], span["step"], name=span["name"])
            # A slice, a filter or a batch keeps the description of the whole.
            return index if len(index) == n else pd.RangeIndex(n)
        if not stored:
            return pd.RangeIndex(n)
        names = [None if UNNAMED_INDEX.fullmatch(name) else name for name in stored]
        levels = [copy_arrow(self.frame[name]).to_pandas() for name in stored]
        if len(levels) > 1:
            return pd.MultiIndex.from_arrays(levels, names=names)
        return pd.Index(levels[0]).rename(names[0])

    def column(self, position: int) -> Any:
        field = self.frame.field(self._positions[position])
        raw = from_arrow(field.name, self.frame.column(self._positions[position]))
        # polars writes an Enum as ordered, and a Categorical in the order that its values came.
        marks = b" ".join(field.metadata or ())
        if isinstance(raw, Factor) and b"_PL_" in marks:
            return replace(raw, ordered=False, text=b"_PL_CATEGORICAL" in marks)
        return raw

    def is_shared(self, column: Any) -> bool:
        # A view of Arrow's memory is read-only, and a converted column is not.
        if isinstance(column, np.ndarray):
            return not column.flags.writeable
        return isinstance(column, pd.api.extensions.ExtensionArray)


def from_arrow(name: str, column: Any) -> Any:
    """An Array or ChunkedArray as a value, or as an array that is not Arrow's."""
    import pyarrow as pa
    import pyarrow.compute as pc

    column = as_arrow(column)
    kind, types = column.type, pa.types
    if types.is_floating(kind) or (types.is_integer(kind) and not column.null_count):
        return column.to_numpy()
    if types.is_integer(kind):
        return wholes(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if types.is_boolean(kind):
        return Logical(column.cast(pa.float64()).to_numpy())
    if types.is_run_end_encoded(kind):
        return from_arrow(name, pc.run_end_decode(column))
    if types.is_nested(kind.value_type if types.is_dictionary(kind) else kind):
        raise LmpyError(f"{name} holds lists or other containers, not single values.")
    if types.is_dictionary(kind):
        return _from_dictionary(name, column)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return code_arrow_text(column.cast(pa.large_string()))
    if types.is_decimal(kind) and kind.scale > 0:
        # Through text, as the direct cast can miss the nearest float.
        return column.cast(pa.large_string()).cast(pa.float64()).to_numpy()
    if types.is_interval(kind):
        return _from_intervals(name, column)
    if types.is_timestamp(kind) or types.is_duration(kind) or types.is_date(kind):
        return column.to_pandas(date_as_object=False).array
    if getattr(kind, "extension_name", "").startswith("pandas."):
        return kind.to_pandas_dtype().__from_arrow__(column)
    if getattr(kind, "extension_name", "") == "arrow.opaque":
        raise LmpyError(f"{name} has the type {kind.type_name}, which cannot be read; cast it.")
    return np.fromiter(column.to_pylist(), dtype=object, count=len(column))


def _from_dictionary(name: str, column: Any) -> Factor:
    """Each chunk may have a dictionary of its own; their levels are taken as they come."""
    import pyarrow as pa

    positions: dict[Any, int] = {}
    parts, last = [np.zeros(0, dtype=np.intp)], None
    for chunk in column.chunks:
        if last is None or not chunk.dictionary.equals(last):
            last = chunk.dictionary
            items = _items(name, last)
            places = [-1 if pd.isna(i) else positions.setdefault(i, len(positions)) for i in items]
            lookup = np.array([*places, -1])
        parts.append(lookup[chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()])
    return from_categories(np.concatenate(parts), list(positions), column.type.ordered)


def _items(name: str, dictionary: Any) -> list[Any]:
    from_pandas = getattr(dictionary.type, "extension_name", "").startswith("pandas.")
    return list(from_arrow(name, dictionary) if from_pandas else dictionary.to_pylist())


def _from_intervals(name: str, column: Any) -> Any:
    spans = column.to_pylist()
    if any(span.months for span in spans if span is not None):
        raise LmpyError(f"{name} holds spans of months, whose length varies. Give it in days.")
    day = 86_400 * 10**9
    ticks = [None if span is None else span.days * day + span.nanoseconds for span in spans]
    return pd.array([None if t is None else pd.Timedelta(t) for t in ticks], "timedelta64[ns]")


def _may_be_shared(kind: Any) -> bool:
    """Whether Arrow can lay this type over a NumPy array, which its owner may go on to change."""
    from pyarrow import types

    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return True
    kind = getattr(kind, "storage_type", kind)
    return bool(types.is_floating(kind) or types.is_integer(kind) or types.is_temporal(kind))


def copy_arrow(column: Any) -> Any:
    """A ChunkedArray that nobody else can change."""
    import pyarrow as pa

    if not _may_be_shared(column.type):
        return column
    return pa.chunked_array([pa.concat_arrays([chunk]) for chunk in column.chunks], column.type)


@dataclass
class PolarsTable:
    """A polars DataFrame."""

    frame: Any
    can_lend = True

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.frame.columns if not UNNAMED_INDEX.fullmatch(name)]

    @cached_property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.frame.height)

    def column(self, position: int) -> Any:
        return from_polars(self.frame.get_column(self.names[position]))

    def is_shared(self, column: Any) -> bool:
        # A view of polars' memory is read-only, and a converted column is not.
        return isinstance(column, np.ndarray) and not column.flags.writeable


def from_polars(series: Any) -> Any:
    """A Series as a value, or as a NumPy or pandas array."""
    import polars as pl

    dtype = series.dtype
    if dtype.is_float():
        return series.to_numpy()
    if dtype.is_integer() and not _is_128_bit(dtype):
        if not series.null_count():
            return series.to_numpy()
        return wholes(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if dtype == pl.Boolean:
        return Logical(series.cast(pl.Float64).to_numpy())
    if dtype in (pl.String, pl.Categorical):  # a polars Categorical sorts like text
        return code_polars_text(series if dtype == pl.String else series.cast(pl.String))
    if dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return factor_of(codes, dtype.categories.to_list())
    if dtype == pl.Datetime and dtype.time_zone:
        instants = pd.Series(series.to_numpy()).dt.tz_localize("UTC")
        return instants.dt.tz_convert(dtype.time_zone).array
    if dtype in (pl.Datetime, pl.Date, pl.Duration, pl.Array):
        return series.to_numpy()
    if dtype.is_decimal() and dtype.scale:
        return series.cast(pl.String).cast(pl.Float64).to_numpy()
    if type(dtype).__name__ == "Extension":
        return from_arrow(series.name, series.to_frame().to_arrow().column(0))
    return np.fromiter(series.to_list(), dtype=object, count=len(series))


def _is_128_bit(dtype: Any) -> bool:
    return str(dtype).endswith("Int128")
