"""Reading Parquet files: runs of row groups on a few threads, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lmpy.data.sources.batches import (
    Batch,
    Reader,
    batch_rows,
    check_columns,
    merged,
    reading,
    stored_index,
)
from lmpy.data.sources.file_search import find_files, key_values
from lmpy.support.errors import LmpyError
from lmpy.support.threads import ordered_map

T = TypeVar("T")

RUN_ROWS = 500_000
_BUFFER_BYTES = 1 << 20
_STRINGS = ("string", "large_string", "string_view")
_DAY_MS = 86_400_000


@dataclass
class _Layout:
    """How one file gives the wanted columns.

    `text` names the columns of plain strings, `keys` holds the folders' values as arrays of one,
    and `restore` turns a column into what its writer had.
    """

    path: str
    text: frozenset[str]
    keys: dict[str, Any]
    restore: dict[str, Callable[[Any], Any]]


@dataclass
class _Run:
    """Consecutive row groups of one file."""

    file: _Layout
    groups: list[int]
    start: int


class ParquetReader(Reader):
    """Files, folders and globs. Folders named `key=value` give their files a column."""

    def __init__(self, sources: Sequence[str]) -> None:
        try:
            register_pandas_types()
        except ImportError as error:
            raise LmpyError('Reading Parquet needs pyarrow: pip install "lmpy[arrow]".') from error
        self._files = find_files(sources)
        self._recorded: dict[str, dict[str, Any]] = {}
        self._keys: dict[str, dict[str, Any]] = {}
        self._levels: dict[str, Any] = {}
        found: dict[str, None] = {}
        index: set[str] = set()
        for path, keys in self._files.items():
            schema = _footer(path)[1]
            found |= dict.fromkeys([*schema.names, *keys])
            self._recorded |= pandas_columns(schema)
            index.update(stored_index(schema))
        # pandas also knows where the keys stood among the other columns.
        self.names = [name for name in self._recorded | found if name in found]
        self.index_names = [name for name in self.names if name in index]

    def first(self, columns: list[str]) -> Batch | None:
        return next((b for run in self._runs(columns) for b in _batches(run, columns)), None)

    def reduce(
        self, columns: list[str], work: Callable[[Batch], T], merge: Callable[[T, T], T], label: str
    ) -> T | None:
        def of_run(run: _Run) -> T | None:
            return merged(merge, map(work, _batches(run, columns)))

        return merged(merge, ordered_map(of_run, list(self._runs(columns)), label))

    def _runs(self, columns: list[str]) -> Iterator[_Run]:
        """Read from the footers on every pass, so that a file that has grown is noticed."""
        start = 0
        for path in self._files:
            footer, schema = _footer(path)
            if not footer.num_rows:
                continue
            layout, groups, size = self._layout(path, footer, schema, columns), [], 0
            for group in range(footer.num_row_groups):
                groups.append(group)
                size += footer.row_group(group).num_rows
                if size >= RUN_ROWS or (size and group == footer.num_row_groups - 1):
                    yield _Run(layout, groups, start)
                    groups, start, size = [], start + size, 0

    def _layout(self, path: str, footer: Any, schema: Any, columns: list[str]) -> _Layout:
        stored, recorded = set(schema.names), pandas_columns(schema)
        check_columns(path, columns, {*stored, *self._files[path]})
        keys = {name: self._key(name)[path] for name in columns if name not in stored}
        fields = [schema.field(name) for name in columns if name in stored]
        restore: dict[str, Callable[[Any], Any]] = {}
        intervals = interval_columns(footer)
        for field in fields:
            if field.name in intervals:
                restore[field.name] = as_duration
            elif _is_categorical(one := recorded.get(field.name)) and _lost_codes(field.type):
                levels, ordered = self._stored_levels(field.name), _is_ordered(one)
                restore[field.name] = partial(as_factor, levels=levels, ordered=ordered)
        text = frozenset(
            f.name for f in fields if str(f.type) in _STRINGS and f.name not in restore
        )
        return _Layout(path, text, keys, restore)

    def _key(self, name: str) -> dict[str, Any]:
        """Each file's value of a folders' key."""
        if name not in self._keys:
            written = {path: keys[name] for path, keys in self._files.items() if name in keys}
            recorded = self._recorded.get(name)
            with reading(f"the folders' key {name}"):
                values = key_values(name, list(written.values()), recorded)
            if _is_categorical(recorded):
                if _is_ordered(recorded) and str(values.type) == "string":
                    raise LmpyError(
                        f"{name} was an ordered categorical, but folders' names do not keep its "
                        'order. Pass pyarrow.dataset.dataset(path, partitioning="hive") as the '
                        f"source, and write ordered({name}, levels = c(...))."
                    )
                values = as_factor(values, sorted_levels([values]), _is_ordered(recorded))
            self._keys[name] = {path: values[i : i + 1] for i, path in enumerate(written)}
        return self._keys[name]

    def _stored_levels(self, name: str) -> Any:
        """Parquet keeps only categories of text. Others are gathered from the column itself."""
        if name not in self._levels:
            parts = []
            for path in self._files:
                with reading(path), _open(path) as file:
                    batches = file.iter_batches(columns=[name])
                    parts += [batch[name].unique() for batch in batches if batch.num_columns]
            with reading(f"the categories of {name}"):
                self._levels[name] = sorted_levels(parts)
        return self._levels[name]


def _is_categorical(recorded: dict[str, Any] | None) -> bool:
    return recorded is not None and recorded["pandas_type"] == "categorical"


def _is_ordered(recorded: Any) -> bool:
    return bool((recorded["metadata"] or {}).get("ordered"))


def _lost_codes(arrow_type: Any) -> bool:
    from pyarrow import types

    return not (types.is_dictionary(arrow_type) or types.is_null(arrow_type))


def _open(path: str, **options: Any) -> Any:
    import pyarrow.parquet as pq

    # In nanoseconds, Spark's INT96 dates would wrap around outside the years 1677 to 2262.
    return pq.ParquetFile(path, coerce_int96_timestamp_unit="us", pre_buffer=False, **options)


def _footer(path: str) -> tuple[Any, Any]:
    with reading(path), _open(path) as file:
        return file.metadata, file.schema_arrow


def _batches(run: _Run, columns: list[str]) -> Iterator[Batch]:
    import pyarrow as pa

    layout, start = run.file, run.start
    stored = [name for name in columns if name not in layout.keys]
    # Parquet stores text as codes, and reading it so spares decoding and hashing each row.
    options = {"read_dictionary": list(layout.text), "buffer_size": _BUFFER_BYTES}
    with reading(layout.path), _open(layout.path, **options) as file:
        for batch in file.iter_batches(batch_rows(columns), run.groups, stored, False):
            if not (n := len(batch)):
                continue
            made = {name: restore(batch[name]) for name, restore in layout.restore.items()}
            made |= {name: key.take(pa.repeat(0, n)) for name, key in layout.keys.items()}
            # A field's own metadata tells a polars Enum from a Categorical, so it stays.
            fields = [field for field in batch.schema if field.name not in made]
            arrays = [*(batch[field.name] for field in fields), *made.values()]
            fields += [pa.field(name, array.type) for name, array in made.items()]
            table = pa.Table.from_arrays(arrays, schema=pa.schema(fields))
            yield Batch(layout.path, table, start, layout.text)
            start += n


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
