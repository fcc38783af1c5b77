"""polars' frames, and its columns as the arrays that `read_column` takes. It needs no pyarrow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.arrow import UNNAMED_INDEX, from_arrow
from lmpy.data.text_codes import code_polars_text
from lmpy.data.values import Logical, factor_of, wholes
from lmpy.support.caching import cached_property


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
