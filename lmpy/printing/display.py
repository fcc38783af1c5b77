"""pandas' own display, but with the digits of small numbers, and without an ellipsis."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.printing.frames import frame_grid
from lmpy.printing.grid import Grid
from lmpy.support.arrays import Array

# Beyond these, a table is shown by its ends as pandas shows any, with its size below.
MOST_ROWS, MOST_COLUMNS = 1000, 100
_DIGITS = 4
# A Series that holds its own method is freed only by the garbage collector, so it must be small.
_LONGEST_SERIES = 100_000


def frame_text(table: pd.DataFrame, by_row: bool) -> str:
    """The table for a console. Columns that do not fit continue below."""
    width = pd.get_option("display.width") or 80
    return str(pd.DataFrame.to_string(table, line_width=width, **_options(table, by_row)))


def frame_html(table: pd.DataFrame, by_row: bool) -> str:
    """The table for a notebook, where MathJax would read between dollar signs."""
    html = pd.DataFrame.to_html(table, **_options(table, by_row)).replace("$", "<span>$</span>")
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
