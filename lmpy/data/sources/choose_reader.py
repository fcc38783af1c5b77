"""Choosing the reader for a source. A library is imported only when the source is its own."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from lmpy.data.sources.arrow_datasets import dataset_reader
from lmpy.data.sources.batches import Batches, Reader, Sequential, batch_rows, numbered, reading
from lmpy.data.sources.dask_partitions import DaskReader
from lmpy.data.sources.parquet import ParquetReader
from lmpy.support.errors import LmpyError


def open_source(source: Any) -> Reader:
    """The reader for anything that lm_chunked takes."""
    library, kind = type(source).__module__.lstrip("_").split(".")[0], type(source).__name__
    with reading("the source"):
        if _is_path(source):
            return ParquetReader([os.fspath(source)])
        if isinstance(source, list | tuple) and source and all(map(_is_path, source)):
            return ParquetReader([os.fspath(path) for path in source])
        if library == "pyarrow" and hasattr(source, "scanner"):
            return dataset_reader(source)
        if kind == "DuckDBPyRelation":
            return Sequential(partial(_from_duckdb, source), list(source.columns))
        if library == "polars" and kind == "LazyFrame":
            return Sequential(partial(_from_polars, source), source.collect_schema().names())
        if library.startswith("dask") and kind == "DataFrame":
            return DaskReader(source)
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        return Sequential(lambda _: numbered(lambda: [source]))
    if callable(source):
        return Sequential(lambda _: numbered(source))
    if isinstance(source, Iterator) or kind == "RecordBatchReader":
        raise LmpyError(
            f"The source is a {kind}, which can be read only once. Pass a function that makes it "
            "afresh, such as lambda: pd.read_csv(path, chunksize=100_000)."
        )
    raise LmpyError(
        "The source must be a Parquet file, folder or glob, a list of them, a pyarrow Dataset, "
        "a DuckDB relation, a polars LazyFrame, a Dask DataFrame or a function that yields frames, "
        f"not {kind}."
    )


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _from_duckdb(relation: Any, columns: list[str]) -> Batches:
    import pyarrow as pa

    kinds = {name: kind.id for name, kind in zip(relation.columns, relation.types)}
    chosen = ", ".join(_duckdb_column(name, kinds[name]) for name in columns)
    return numbered(lambda: pa.RecordBatchReader.from_stream(relation.project(chosen)))


def _duckdb_column(name: str, kind: str) -> str:
    """The SQL for a column, in a type that keeps its meaning in Arrow."""
    quoted = value = '"' + name.replace('"', '""') + '"'
    if kind in ("uhugeint", "bignum", "varint"):
        value = f"{quoted}::VARCHAR::DECIMAL(38, 0)"
    elif kind == "interval":  # DuckDB writes any 30 days as a month
        value = f"to_microseconds(epoch_us({quoted}))"
    elif kind == "bit":
        value = f"{quoted}::VARCHAR"
    elif kind == "date" or kind.startswith("timestamp"):
        problem = "'" + name.replace("'", "''") + " holds an infinite date'"
        value = f"CASE WHEN isinf({quoted}) THEN error({problem}) ELSE {quoted} END"
    return f"{value} AS {quoted}"


def _from_polars(frame: Any, columns: list[str]) -> Batches:
    import polars as pl

    # Earlier versions end the batches without an error when a file cannot be read.
    if tuple(map(int, re.findall(r"\d+", pl.__version__))) < (1, 37, 1):
        raise LmpyError(f"Reading a LazyFrame needs polars 1.37.1 or later, not {pl.__version__}.")
    # By position, because polars reads some names as patterns.
    chosen = pl.nth([frame.collect_schema().names().index(name) for name in columns])
    return numbered(lambda: frame.select(chosen).collect_batches(chunk_size=batch_rows(columns)))
