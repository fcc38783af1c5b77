"""Which files a path, a folder, a glob or a list of them means, and their folders' keys.

Folders named `key=value` stand for a column. A folder's name is text. pandas records the column's
type in each file; for other writers it is the narrowest type that all the values are written in.
"""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from lmpy.support.errors import LmpyError

Keys = dict[str, str]

# What marks a table's folder, and how to read the table as its log defines it.
_TABLE_FORMATS = {
    "a Delta": ("_delta_log", 'polars.scan_delta({0!r}) or duckdb.sql("from delta_scan({0!r})")'),
    "an Iceberg": (
        "metadata/*.metadata.json*",
        'polars.scan_iceberg(...) or duckdb.sql("from iceberg_scan({0!r})")',
    ),
    "a Hudi": (
        ".hoodie",
        "polars.scan_parquet or duckdb.read_parquet of the files in its current snapshot",
    ),
}
_MISSING = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = r"-?(0|[1-9][0-9]*)"
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_MOMENT = rf"{_DAY}[ T][0-9]{{2}}:[0-9]{{2}}(:[0-9]{{2}}(\.[0-9]+)?)?"
# By pandas' names for them. A leading zero, as in a postcode, marks text.
_SPELLINGS = {
    "int": _WHOLE,
    "float": rf"{_WHOLE}((\.[0-9]+)(e[-+]?[0-9]+)?|e[-+][0-9]+)?|nan|-?inf(inity)?",
    "bool": "true|false",
    "datetime": f"{_DAY}|{_MOMENT}",
    "datetimetz": rf"{_MOMENT}(Z|[-+][0-9]{{2}}(:?[0-9]{{2}})?)",
}


def find_files(sources: Sequence[str]) -> dict[str, Keys]:
    """Each file in order, with the `key=value` folders between it and what was named."""
    named = [_search(source) for source in sources]
    shared = len(Path(os.path.commonpath([root for root, _ in named])).parts)
    found: dict[str, Keys] = {}
    for root, files in named:
        # In a list, the keys just above each entry count too, where they tell the entries apart.
        depth = len(root.parts)
        while depth > shared and "=" in root.parts[depth - 1]:
            depth -= 1
        for file in files:
            if str(file) in found:
                raise LmpyError(f"The source names {file} twice, so its rows would count twice.")
            pairs = (part.split("=", 1) for part in file.parts[depth:-1] if "=" in part)
            found[str(file)] = {unquote(key): unquote(value) for key, value in pairs}
    return found


def _search(source: str) -> tuple[Path, list[Path]]:
    """The folder in which the search starts, and the files that it finds."""
    if "://" in source:
        raise LmpyError(
            f"{source} is not a local path. Open it with pyarrow.dataset, and pass that."
        )
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if path.is_file():
        return path.parent, [path]
    root = next(folder for folder in (path, *path.parents) if folder.is_dir())
    pattern = path.relative_to(root).parts
    files = sorted(set(_matches(root, pattern) if pattern else _within(root)), key=_in_order)
    for folder in sorted({root, *root.parents, *(up for file in files for up in file.parents)}):
        _refuse_table(folder)
    if not files:
        empty = f"The folder {source} has no files."
        raise LmpyError(f"No file or folder matches {source}." if pattern else empty)
    return root, files


def _in_order(file: Path) -> tuple[str, Path]:
    """part.2 comes before part.10, as they were written."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(file)), file


def _is_hidden(name: str) -> bool:
    """Writers keep logs, checksums and unfinished work under such names."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _within(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if not _is_hidden(entry.name):
            yield from _within(entry) if entry.is_dir() else [entry]


def _matches(root: Path, pattern: tuple[str, ...]) -> Iterator[Path]:
    """A hidden name matches only a part of the pattern that starts as it does."""
    asked = [part for part in pattern if _is_hidden(part)]
    for match in map(Path, glob.glob(os.path.join(*pattern), root_dir=root, recursive=True)):
        hidden = filter(_is_hidden, match.parts)
        if all(any(fnmatch(name, part) for part in asked) for name in hidden):
            yield from _within(root / match) if (root / match).is_dir() else [root / match]


def _refuse_table(folder: Path) -> None:
    for kind, (mark, route) in _TABLE_FORMATS.items():
        if glob.glob(mark, root_dir=folder):
            raise LmpyError(
                f"{folder} is {kind} table, whose folders also hold files that were deleted or "
                f"replaced. Pass {route.format(str(folder))} as the source."
            )


def key_values(name: str, written: list[str], recorded: dict[str, Any] | None) -> Any:
    """An Arrow array of each file's value. `recorded` is pandas' description of the column."""
    import pyarrow as pa

    texts = [None if text == _MISSING else text for text in written]
    kind = _recorded_kind(recorded) or _spelled_kind(texts)
    if kind == "text":
        return pa.array(texts, pa.string())
    texts = [None if text == "NULL" else text for text in texts]  # as DuckDB used to write it
    if kind.startswith("date"):
        try:
            moments = pd.to_datetime(texts, format="ISO8601", utc=kind == "datetimetz")
        except pd.errors.OutOfBoundsDatetime:  # pandas 2 counts in nanoseconds unless it is told
            unit = "datetime64[us, UTC]" if kind == "datetimetz" else "datetime64[us]"
            moments = pd.DatetimeIndex(texts, dtype=unit)
        zone = ((recorded or {}).get("metadata") or {}).get("timezone")
        return pa.array(moments.tz_convert(zone) if zone else moments)
    if kind.startswith("timedelta"):
        return pa.array(texts, pa.string()).cast(pa.int64()).cast(pa.from_numpy_dtype(kind))
    types = {"int": pa.int64(), "bool": pa.bool_(), "float32": pa.float32()}
    if kind == "int" and any(text and not -(2**63) <= int(text) < 2**63 for text in texts):
        types["int"] = pa.decimal128(38)
    try:
        return pa.array(texts, pa.string()).cast(types.get(kind, pa.float64()))
    except pa.ArrowInvalid as error:
        raise LmpyError(f"The folders' key {name} was written as {kind}: {error}") from error


def _recorded_kind(recorded: dict[str, Any] | None) -> str | None:
    if recorded is None or recorded["pandas_type"] == "categorical":
        return None
    kind, dtype = recorded["pandas_type"], recorded["numpy_type"]
    if kind == "unicode" or dtype.startswith(("str", "large_str")):
        return "text"
    if dtype.startswith("timedelta64"):
        return str(dtype)
    if kind == "decimal":
        return "float"
    return kind if kind.startswith(("float", "date")) else None


def _spelled_kind(texts: list[str | None]) -> str:
    present = {text for text in texts if text not in (None, "NULL")}
    for kind, spelling in _SPELLINGS.items():
        if present and all(re.fullmatch(spelling, str(text), re.IGNORECASE) for text in present):
            return kind
    return "text"
