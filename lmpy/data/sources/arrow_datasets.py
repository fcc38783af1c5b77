"""Reading a pyarrow Dataset."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from lmpy.data.sources.batches import Batch, Batches, Sequential, batch_rows, reading
from lmpy.support.errors import LmpyError, listing

Kinds = dict[str, tuple[str, str]]
"""For each column, its kind and the first file that has it."""


def stored_index(schema: Any) -> list[str]:
    """The names in an Arrow schema that hold a pandas index."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name in index]


def check_columns(name: str, wanted: list[str], present: Any) -> None:
    """Refuse a file that lacks a column."""
    if absent := [column for column in wanted if column not in present]:
        raise LmpyError(f"{name} has no column {listing(absent)}.")


def dataset_reader(dataset: Any) -> Sequential:
    """A reader that keeps the Dataset's own filter, format and file system."""
    return Sequential(
        partial(_batches, dataset), dataset.schema.names, stored_index(dataset.schema)
    )


def _batches(dataset: Any, columns: list[str]) -> Batches:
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
