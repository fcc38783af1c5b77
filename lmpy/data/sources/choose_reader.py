"""Choosing the reader for a source. A library is imported only when the source is its own."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from lmpy.data.sources.arrow_datasets import dataset_reader
from lmpy.data.sources.batches import Batch, Reader, Sequential, batch_rows, numbered, reading
from lmpy.data.sources.dask_partitions import DaskReader
from lmpy.data.sources.parquet import ParquetReader
from lmpy.support.errors import LmpyError


def open_source(source: Any) -> Reader:
    """The reader for anything that lm_chunked takes."""
    library, kind = type(source).__module__.lstrip("_").split(".")[0], type(source).__name__
    with reading("the source"):
        if isinstance(source, str | os.PathLike):
            return ParquetReader(os.fspath(source))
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
        "The source must be a Parquet file, folder or glob, a pyarrow Dataset, a DuckDB relation, "
        f"a polars LazyFrame, a Dask DataFrame or a function that yields frames, not {kind}."
    )


def _from_duckdb(relation: Any, columns: list[str]) -> Iterator[Batch]:
    import pyarrow as pa

    quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in columns)
    return numbered(lambda: pa.RecordBatchReader.from_stream(relation.project(quoted)))


def _from_polars(frame: Any, columns: list[str]) -> Iterator[Batch]:
    import polars as pl

    # Earlier versions end the batches without an error when a file cannot be read.
    if tuple(map(int, re.findall(r"\d+", pl.__version__))) < (1, 37, 1):
        raise LmpyError(f"Reading a LazyFrame needs polars 1.37.1 or later, not {pl.__version__}.")
    # By position, because polars reads some names as patterns.
    chosen = pl.nth([frame.collect_schema().names().index(name) for name in columns])
    return numbered(lambda: frame.select(chosen).collect_batches(chunk_size=batch_rows(columns)))
