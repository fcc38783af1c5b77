"""Choosing the reader for a source, and the batches of a Dataset, a relation or a LazyFrame.

A library is imported only when the source is its own.
"""

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from lmpy.data.sources.batches import (
    Batch,
    Batches,
    Reader,
    Sequential,
    batch_rows,
    check_columns,
    numbered,
    reading,
    stored_index,
)
from lmpy.data.sources.dask_partitions import DaskReader
from lmpy.data.sources.parquet import ParquetReader
from lmpy.support.errors import LmpyError

Kinds = dict[str, tuple[str, str]]
"""For each column, its kind and the first file that has it."""


def open_source(source: Any) -> Reader:
    """The reader for anything that lm_chunked takes."""
    library, kind = type(source).__module__.lstrip("_").split(".")[0], type(source).__name__
    with reading("the source"):
        if _is_path(source):
            return ParquetReader([os.fspath(source)])
        if isinstance(source, list | tuple) and source and all(map(_is_path, source)):
            return ParquetReader([os.fspath(path) for path in source])
        if library == "pyarrow" and hasattr(source, "scanner"):
            schema = source.schema
            return Sequential(partial(_from_dataset, source), schema.names, stored_index(schema))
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


def _from_dataset(dataset: Any, columns: list[str]) -> Batches:
    """Batches that keep the Dataset's own filter, format and file system."""
    import pyarrow as pa

    with reading("the dataset"):
        try:
            yield from _scanned(dataset, columns)
        except pa.ArrowException:
            # Arrow does not say in which file a cast failed.
            kinds: Kinds = {}
            for path in getattr(dataset, "files", ()):
                _check_kinds(path, dataset.format.inspect(path, dataset.filesystem), columns, kinds)
            raise


def _scanned(dataset: Any, columns: list[str]) -> Iterator[Batch]:
    import pyarrow as pa
    from pyarrow.dataset import get_partition_keys

    start, name, kinds = 0, "", Kinds()
    scanner = dataset.scanner(
        columns=columns, batch_size=batch_rows(columns), batch_readahead=2, fragment_readahead=1
    )
    for batch, fragment in scanner.scan_batches():
        if not len(batch):
            continue
        if name != (name := getattr(fragment, "path", "the dataset")):
            # A Dataset would silently fill a missing column with nulls, and cast numbers to text.
            schema, keys = fragment.physical_schema, fragment.partition_expression
            check_columns(name, columns, [*schema.names, *get_partition_keys(keys)])
            _check_kinds(name, schema, columns, kinds)
            _check_widths(name, schema, batch.schema)
        yield Batch(name, pa.Table.from_batches([batch]).replace_schema_metadata(), start)
        start += len(batch)


def _check_kinds(name: str, schema: Any, columns: list[str], kinds: Kinds) -> None:
    for field in schema:
        if field.name in columns and (found := _kind(field.type)) != "null":
            kind, where = kinds.setdefault(field.name, (found, name))
            if kind != found:
                raise LmpyError(f"{field.name} is {kind} in {where}, but {found} in {name}.")


def _check_widths(name: str, stored: Any, read: Any) -> None:
    """Arrow refuses any other cast that loses digits, but rounds floats without a word."""
    from pyarrow.types import is_floating

    for field in read:
        own = stored.field(field.name).type if field.name in stored.names else field.type
        if is_floating(own) and is_floating(field.type) and own.bit_width > field.type.bit_width:
            raise LmpyError(
                f"{field.name} is {own} in {name}, which the dataset would round to {field.type}. "
                "Give the dataset a schema=, or pass the path itself."
            )


def _kind(arrow_type: Any) -> str:
    from pyarrow import types

    if types.is_dictionary(arrow_type) or "string" in str(arrow_type):
        return "text"
    if types.is_integer(arrow_type) or types.is_floating(arrow_type):
        return "numeric"
    return str(arrow_type).split("[")[0]
