"""Any DataFrame as pandas displays it, but with small numbers' digits, or as a grid."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.printing.grid import Cell, Column, Grid, remembering
from lmpy.support.arrays import Array

# Beyond these, a table is shown by its ends as pandas shows any, with its size below.
MOST_ROWS, MOST_COLUMNS = 1000, 100
_DIGITS = 4
# A Series that holds its own method is freed only by the garbage collector, so it must be small.
_LONGEST_SERIES = 100_000
# Outside this range, a number has an exponent.
_SMALL, _HUGE = 1e-3, 1e15
# A browser would break such a number after the minus sign, and so seem to drop its exponent.
_CELL_WITH_EXPONENT = re.compile(r"<td>(?=-?[\d.]+e-\d+</td>)")


def frame_text(table: pd.DataFrame, by_row: bool) -> str:
    """The table for a console. Columns that do not fit continue below."""
    width = pd.get_option("display.width") or 80
    return str(pd.DataFrame.to_string(table, line_width=width, **_options(table, by_row)))


def frame_html(table: pd.DataFrame, by_row: bool) -> str:
    """The table for a notebook, where MathJax would read between dollar signs."""
    html = pd.DataFrame.to_html(table, **_options(table, by_row)).replace("$", "<span>$</span>")
    html = _CELL_WITH_EXPONENT.sub('<td style="white-space:nowrap">', html)
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{html}</div>'


def shown_grid(table: pd.DataFrame, by_row: bool) -> list[str | Grid]:
    """The rows and columns that a notebook shows, as a grid, and the size if some are left out."""
    options = _options(table, by_row)
    rows, columns = (
        _ends(np.arange(n), options[limit] if (options[limit] or n) < n else None)
        for n, limit in zip(table.shape, ("max_rows", "max_cols"))
    )
    if (len(rows), len(columns)) == table.shape:
        return [frame_grid(table)]
    size = f"[{table.shape[0]} rows x {table.shape[1]} columns]"
    return [frame_grid(table.iloc[rows, columns]), size]


def digit_keepers(table: pd.DataFrame, rows: int | None = None) -> list[Any]:
    """For each column, a formatter if pandas' own would cut a small number short, or else None."""
    return [
        _number_text if _loses_digits(_ends(column.to_numpy(), rows)) else None
        for _, column in table.items()
    ]


def keep_digits(values: pd.Series, by_row: bool = False) -> pd.Series:
    """Make a Series print its digits in full. With `by_row`, pandas still cuts a long one.

    A subclass would fail pandas' `assert_series_equal` against any plain Series, so this one
    Series gets its own `to_string`, which its repr calls, and only if it needs that.
    """
    if len(values) > _LONGEST_SERIES:
        return values
    rows = _row_limit(len(values), by_row)
    is_cut = rows is None and len(values) > (pd.get_option("display.max_rows") or np.inf)
    if is_cut or _loses_digits(_ends(values.to_numpy(), rows)):
        values.to_string = partial(_series_text, values, rows)
    return values


def _series_text(values: pd.Series, rows: int | None, *arguments: Any, **options: Any) -> Any:
    if options.get("float_format") is None and _loses_digits(_ends(values.to_numpy(), rows)):
        options["float_format"] = _number_text
    if rows is None and "min_rows" in options:  # as repr asks
        options["max_rows"] = None
    return pd.Series.to_string(values, *arguments, **options)


def _options(table: pd.DataFrame, by_row: bool) -> dict[str, Any]:
    rows, is_wide = _row_limit(len(table), by_row), table.shape[1] > MOST_COLUMNS
    if is_wide and rows is None:
        rows = _row_limit(len(table), True)
    return {
        "formatters": digit_keepers(table, rows),
        "max_rows": rows,
        "max_cols": pd.get_option("display.max_columns") or 20 if is_wide else None,
        "show_dimensions": "truncate",
    }


def _row_limit(n: int, by_row: bool) -> int | None:
    """How many of the rows are shown, if not all."""
    usual = pd.get_option("display.max_rows")
    if not usual or n <= max(usual, 0 if by_row else MOST_ROWS):
        return None
    return int(pd.get_option("display.min_rows") or usual)


def _ends(values: Array, rows: int | None) -> Array:
    half = max(1, (rows or 0) // 2)
    return values if rows is None else np.concatenate([values[:half], values[-half:]])


def _loses_digits(values: Array) -> bool:
    """Whether pandas would use fixed decimals, and they would cut a number short."""
    if values.dtype.kind != "f" or pd.get_option("display.float_format") is not None:
        return False
    decimals = pd.get_option("display.precision")
    sizes = np.abs(values[values != 0])
    small = sizes[sizes < 10.0 ** (_DIGITS - 1 - max(decimals, 6))]
    if not small.size or small.min() < 10.0**-decimals:
        return False
    return bool((np.abs(small.round(decimals) - small) > 1e-9 * small).any())


def _number_text(value: float) -> str:
    decimals = pd.get_option("display.precision")
    return format(value, f" .{_DIGITS - 1}e" if 0 < abs(value) < 1e-3 else f" .{decimals}f")


def frame_grid(table: pd.DataFrame) -> Grid:
    """The table with its labels, unless they only count its rows. What is missing is blank."""
    index = table.index
    counts = isinstance(index, pd.RangeIndex) and index.start == 0 and index.name is None
    levels = [] if counts else [index.get_level_values(i) for i in range(index.nlevels)]
    stubs = [Column(_header(level.name), _texts(level), left=True) for level in levels]
    columns = [_column(_header(name), values) for name, values in table.items()]
    if len(stubs) == 1 and not stubs[0].header:
        return Grid(columns, stubs[0].cells)
    return Grid([*stubs, *columns])


def with_values(parts: Sequence[str | Grid], table: pd.DataFrame) -> list[str | Grid]:
    """The printout of a table, with cells that know their exact values if it is a single grid."""
    grids = [part for part in parts if isinstance(part, Grid)]
    if len(grids) != 1 or grids[0].height != len(table):
        return list(parts)
    values = {str(name): column for name, column in table.items()}
    columns = [
        replace(column, cells=remembering(column.cells, values.pop(column.header).tolist()))
        if column.header in values
        else column
        for column in grids[0].columns
    ]
    return [replace(part, columns=columns) if isinstance(part, Grid) else part for part in parts]


def _header(name: Any) -> str:
    if isinstance(name, tuple):
        return " ".join(map(str, name)).strip()
    return "" if name is None else str(name)


def _column(header: str, values: pd.Series) -> Column:
    if values.dtype.kind == "f":
        return Column(header, _number_cells(values.to_numpy(float, na_value=np.nan)))
    return Column(header, _texts(values), left=values.dtype.kind not in "iu")


def _texts(values: pd.Series | pd.Index) -> list[str]:
    return [
        "" if missing else Cell(_text(value), value if pd.api.types.is_scalar(value) else None)
        for value, missing in zip(values.tolist(), pd.isna(values))
    ]


def _text(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return _number_cells(np.array([value]))[0] if isinstance(value, float) else str(value)


def _number_cells(values: Array) -> list[str]:
    """A column's numbers, each to four significant digits or more, with the same decimals."""
    sizes = np.abs(values)
    ordinary = (sizes >= _SMALL) & (sizes < _HUGE)
    fixed = f".{_decimals(sizes[ordinary])}f"
    layouts = np.where(ordinary | (sizes == 0), fixed, f".{_DIGITS - 1}e").tolist()
    numbers = (values + 0.0).tolist()
    cells = remembering(map(format, numbers, layouts), numbers)
    for i in np.flatnonzero(~np.isfinite(values)):
        cells[i] = "" if math.isnan(numbers[i]) else "Inf" if numbers[i] > 0 else "-Inf"
    return cells


def _decimals(sizes: Array) -> int:
    """The decimals that the smallest number needs, less any that are zeros in every number."""
    most = max(1, _DIGITS - 1 - math.floor(math.log10(sizes.min(initial=_HUGE))))
    exact = (n for n in range(most) if (np.abs(sizes.round(n) - sizes) <= 1e-14 * sizes).all())
    return next(exact, most)
