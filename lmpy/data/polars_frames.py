"""polars' frames, and its columns as the arrays that `read_column` takes. It needs no pyarrow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.arrow import UNNAMED_INDEX, from_arrow
from lmpy.data.values import Logical, factor_of, text_vector, wholes
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property

# Below this many rows, a dict has coded the text before polars has planned its queries.
_SHORT_TEXT = 2000


@dataclass
class PolarsTable:
    """A polars DataFrame."""

    frame: Any

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.frame.columns if not UNNAMED_INDEX.fullmatch(name)]

    @cached_property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.frame.height)

    def column(self, position: int) -> Any:
        return from_polars(self.frame.get_column(self.names[position]))

    def memory(self, position: int) -> list[Array]:
        return polars_memory(self.frame.get_column(self.names[position]))

    def view(self) -> "PolarsTable":
        return PolarsTable(self.frame.clone())

    def copy(self, part: slice) -> "PolarsTable":
        return PolarsTable(self.frame[np.arange(self.frame.height)[part]])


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
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        # Only an Enum declares an order; a polars Categorical sorts like text.
        declared = dtype == pl.Enum
        if not declared and len(series) < _SHORT_TEXT:
            return text_vector(series.to_list())
        levels = (dtype.categories if declared else series.unique().drop_nulls()).to_list()
        coded = series if declared else series.cast(pl.String).cast(pl.Enum(levels))
        codes = coded.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return factor_of(codes, levels, text=not declared)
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


def polars_memory(series: Any) -> list[Array]:
    """The numbers of a Series that may lie over a NumPy array, whose owner could change them."""
    import polars as pl

    dtype = series.dtype
    numbers = dtype.is_float() or (dtype.is_integer() and not _is_128_bit(dtype))
    if not (numbers or dtype.is_temporal() or dtype == pl.Array):
        return []
    chunks = (series if numbers else series.to_physical()).get_chunks()
    gappy = series.null_count() and not (dtype.is_float() or dtype == pl.Array)
    return [(chunk.fill_null(0) if gappy else chunk).to_numpy() for chunk in chunks]
