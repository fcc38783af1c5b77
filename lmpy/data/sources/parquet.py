"""Reading Parquet files: runs of row groups on a few threads, a batch of rows at a time."""

import glob
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from lmpy.data.sources.arrow_datasets import check_columns, data_columns
from lmpy.data.sources.batches import Batch, batch_rows, merged, reading
from lmpy.support.errors import LmpyError
from lmpy.support.threads import ordered_map

T = TypeVar("T")

RUN_ROWS = 500_000
_BUFFER_BYTES = 1 << 20


@dataclass
class _Run:
    """Consecutive row groups of one file. `text` names the file's columns of plain strings."""

    path: str
    groups: list[int]
    start: int
    text: frozenset[str]


class ParquetReader:
    """A file, a folder or a glob. Folders named `key=value` give their files a column."""

    def __init__(self, path: str) -> None:
        try:
            from pyarrow import dataset as arrow
        except ImportError as error:
            raise LmpyError('Reading Parquet needs pyarrow: pip install "lmpy[arrow]".') from error

        found = _find(os.path.expanduser(path))
        with reading(path):
            layout = None if isinstance(found, str) and os.path.isfile(found) else "hive"
            dataset = arrow.dataset(found, format="parquet", partitioning=layout)
            self._keys = {
                fragment.path: arrow.get_partition_keys(fragment.partition_expression)
                for fragment in dataset.get_fragments()
            }
        if not self._keys:
            raise LmpyError(f"The folder {path} has no files.")
        self.names = data_columns(dataset.schema)

    def first(self, columns: list[str]) -> Batch | None:
        return next((b for run in self._runs(columns) for b in self._batches(run, columns)), None)

    def reduce(
        self, columns: list[str], work: Callable[[Batch], T], merge: Callable[[T, T], T], label: str
    ) -> T | None:
        def of_run(run: _Run) -> T | None:
            return merged(merge, map(work, self._batches(run, columns)))

        return merged(merge, ordered_map(of_run, list(self._runs(columns)), label))

    def _runs(self, columns: list[str]) -> Iterator[_Run]:
        """Read from the footers on every pass, so that a file that has grown is noticed."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        start = 0
        for path, keys in self._keys.items():
            with reading(path), pq.ParquetFile(path) as file:
                footer, schema = file.metadata, file.schema_arrow
            if footer.num_rows:
                check_columns(path, columns, [*schema.names, *keys])
            strings = (pa.string(), pa.large_string())
            text = frozenset(field.name for field in schema if field.type in strings)
            groups, size = [], 0
            for group in range(footer.num_row_groups):
                groups.append(group)
                size += footer.row_group(group).num_rows
                if size >= RUN_ROWS or (size and group == footer.num_row_groups - 1):
                    yield _Run(path, groups, start, text)
                    groups, start, size = [], start + size, 0

    def _batches(self, run: _Run, columns: list[str]) -> Iterator[Batch]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        keys, start = self._keys[run.path], run.start
        stored = [name for name in columns if name not in keys]
        # Parquet stores text as codes, and reading it so spares decoding and hashing each row.
        options = {"read_dictionary": list(run.text), "buffer_size": _BUFFER_BYTES}
        with reading(run.path), pq.ParquetFile(run.path, pre_buffer=False, **options) as file:
            for batch in file.iter_batches(batch_rows(columns), run.groups, stored, False):
                found: dict[str, Any] = {name: batch[name] for name in stored}
                found |= {k: pa.repeat(keys[k], len(batch)) for k in columns if k in keys}
                if len(batch):
                    yield Batch(run.path, pa.table(found), start, run.text)
                start += len(batch)


def _find(path: str) -> str | list[str]:
    if os.path.exists(path):
        return os.path.abspath(path)
    if "://" in path:
        raise LmpyError(f"{path} is not a local path. Open it with pyarrow.dataset, and pass that.")
    matches = sorted(filter(os.path.isfile, glob.glob(path, recursive=True)))
    if not matches:
        raise LmpyError(f"No file or folder matches {path}.")
    return [os.path.abspath(match) for match in matches]
