"""A table of means or contrasts, laid out as R's emmeans prints it."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from lmpy.data.values import label_of
from lmpy.printing.annotated import result_table
from lmpy.printing.cells import remembering
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import format_numbers, round_decimals, zap_small
from lmpy.printing.tidy_names import tidy_names
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_MAX_PRINT = 99_999


def printout(
    table: pd.DataFrame,
    estimate: str,
    by: Sequence[str],
    lines: Sequence[str],
    notes: Sequence[str],
) -> list[Part]:
    """The table in blocks, then R's `lines` and lmpy's `notes`."""
    shown, omitted = printable(table)
    body, below = _blocks(shown, estimate, by), [*lines, *note_lines([*omitted, *notes])]
    return [*body, *below] if below else body[:-1]


class GroupedTable(Printed, pd.DataFrame):
    """A DataFrame that prints as R's emmeans does. Anything derived from it is a plain one."""

    _metadata = ["_layout"]
    _layout: tuple[str, Sequence[str], Sequence[str], Sequence[str]]

    @classmethod
    def of(
        cls, data: Any, estimate: str, by: Sequence[str], lines: Sequence[str], notes: Sequence[str]
    ) -> Self:
        """A table with the arguments of its `printout`."""
        table = cls(data)
        table._layout = estimate, by, lines, notes
        return table

    @property
    def table(self) -> pd.DataFrame:
        """The same as a plain DataFrame."""
        return pd.DataFrame(self, copy=True)

    def _parts(self) -> list[Part]:
        return printout(self, *self._layout)

    def _tidy(self, level: float | None) -> pd.DataFrame:
        if level is not None:
            raise LmpyError("conf_int= cannot add intervals to this table.")
        first = "df1" if "df1" in self else self._layout[0]
        keys = list(self.columns[: self.columns.get_loc(first)])
        names = dict(zip(keys, keys)) | {"model term": "term", "F.ratio": "statistic"}
        table = self.table.set_axis(tidy_names(self.columns, names), axis=1)
        return result_table(table, notes=self._layout[3])


def printable(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows that fit within R's limit on a printout, and a note if there are others."""
    rows = _MAX_PRINT // max(table.shape[1], 1)
    if len(table) <= rows:
        return table, []
    return table.head(rows), [f"{len(table) - rows:,} more rows are not shown."]


def _blocks(table: pd.DataFrame, estimate: str, by: Sequence[str]) -> list[Part]:
    """The table, split into a block for each combination of the `by` columns."""
    digits = 3
    if {estimate, "SE"} <= set(table.columns):
        digits = _digits(table[estimate].to_numpy(float), table["SE"].to_numpy(float))
    columns = {name: _column(str(name), v, digits, name == estimate) for name, v in table.items()}
    blocks: dict[tuple[str, ...], list[int]] = {}
    keys = {name: columns.pop(name).cells for name in by if name in columns}
    codes = [pd.factorize(table[name])[0] for name in keys]
    for row in range(len(table)):
        blocks.setdefault(tuple(str(levels[row]) for levels in codes), []).append(row)
    parts: list[Part] = []
    for rows in blocks.values():
        if keys:
            parts.append(", ".join(f"{k} = {v[rows[0]].rstrip()}" for k, v in keys.items()) + ":")
        shown = [Column(c.header, [c.cells[i] for i in rows], c.left) for c in columns.values()]
        parts += [Grid(shown, [""] * len(rows)), ""]
    return parts


def _digits(values: Array, errors: Array) -> int:
    """Enough digits to tell each estimate from its confidence limits, and at least three."""
    known = np.isfinite(values) & (errors > 0)
    precision = (np.abs(values[known]) / errors[known]).max(initial=0) + 2
    return min(max(3, math.ceil(math.log10(precision) + 0.4074)), 15)


def _column(name: str, values: pd.Series, digits: int, is_estimate: bool) -> Column:
    left = values.dtype.kind not in "fiu"
    if left:
        cells = [label_of(value) for value in values.tolist()]
        cells = [cell.removesuffix(" 00:00:00") for cell in cells]
    else:
        nan = "nonEst" if is_estimate else "NA"
        cells = remembering(
            _number_cells(name, values.to_numpy(float), digits, nan), values.tolist()
        )
    width = max(map(len, cells), default=0)
    flush = left and values.dtype.kind != "b"
    return Column(name, [c.ljust(width) if flush else c.rjust(width) for c in cells], left)


def _number_cells(name: str, values: Array, digits: int, nan: str) -> list[str]:
    if name == "p.value":
        return [nan if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}" for p in values]
    if name in ("t.ratio", "F.ratio"):
        return [nan if math.isnan(t) else f"{t + 0.0:.3f}" for t in round_decimals(values, 3)]
    if name in ("df1", "df2"):
        return format_numbers(round_decimals(values, 2), nan=nan)
    if name == "SE":
        values = np.array([float(f"{error:.3g}") for error in values])
    elif name not in ("df", "null"):
        values = zap_small(values, max(7, digits + 2))
    return format_numbers(values, digits, nan=nan)
