"""Any DataFrame as a grid, for a document."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.printing.cells import Cell, remembering
from lmpy.printing.grid import Column, Grid
from lmpy.support.arrays import Array

_DIGITS = 4
# Outside this range, a number has an exponent.
_SMALL, _HUGE = 1e-3, 1e15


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
        return Column(header, number_cells(values.to_numpy(float, na_value=np.nan)))
    return Column(header, _texts(values), left=values.dtype.kind not in "iu")


def _texts(values: pd.Series | pd.Index) -> list[str]:
    return [
        "" if missing else Cell(_text(value), value if pd.api.types.is_scalar(value) else None)
        for value, missing in zip(values.tolist(), pd.isna(values))
    ]


def _text(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return number_cells(np.array([value]))[0] if isinstance(value, float) else str(value)


def number_cells(values: Array) -> list[str]:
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
