"""Columns as their writer had them, where Parquet and Arrow alone would give another type."""

from typing import Any

import numpy as np
import pandas as pd

_DAY_MS = 86_400_000


def register_pandas_types() -> None:
    """Until pandas has converted a period for Arrow, Arrow reads one as a bare number."""
    import pyarrow as pa

    pa.array(pd.array([], dtype="period[D]"))


def pandas_columns(schema: Any) -> dict[str, dict[str, Any]]:
    """pandas' description of each column of the frame that it wrote, in order."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    return {column.get("field_name", column["name"]): column for column in columns}


def as_factor(values: Any, levels: Any, ordered: bool) -> Any:
    """Values as codes into these levels."""
    import pyarrow as pa
    import pyarrow.compute as pc

    codes = pc.index_in(values.cast(levels.type), levels)
    if codes.null_count > values.null_count:
        raise ValueError("it has changed, and holds a new category")
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered)


def sorted_levels(parts: list[Any]) -> Any:
    """The distinct values of some arrays, in the order that pandas gives to new categories."""
    import pyarrow as pa

    tables = [pa.table({"level": part}) for part in parts]
    joined = pa.concat_tables(tables, promote_options="permissive")["level"]
    return joined.unique().drop_null().sort()


def interval_columns(footer: Any) -> set[str]:
    """The columns of Parquet's INTERVAL type, which Arrow reads as bytes."""
    return {column.path for column in footer.schema if column.converted_type == "INTERVAL"}


def as_duration(intervals: Any) -> Any:
    """Months, days and milliseconds as one length of time. A month is 30 days, as in DuckDB."""
    import pyarrow as pa

    data = np.frombuffer(intervals.buffers()[1], "<i4", 3 * len(intervals), 12 * intervals.offset)
    lengths = data.reshape(-1, 3) @ np.array([30 * _DAY_MS, _DAY_MS, 1])
    missing = intervals.is_null().to_numpy(zero_copy_only=False)
    return pa.array(lengths, pa.duration("ms"), mask=missing)
