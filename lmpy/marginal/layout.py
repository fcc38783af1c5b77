"""A table of means or contrasts, laid out as R's emmeans prints it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.values import label_of
from lmpy.design.layout import make_unique
from lmpy.printing.document import Part
from lmpy.printing.grid import Column, Grid, remembering
from lmpy.printing.layout import TableLayout
from lmpy.printing.numbers import format_numbers, round_decimals, zap_small
from lmpy.support.arrays import Array


@dataclass(frozen=True, kw_only=True)
class MeansLayout(TableLayout):
    """A block of rows for each combination of the `by` columns, with no row labels.

    `estimate` names the column of estimates. A table of contrasts `has_null` in its tidy form.
    """

    label: str | None = ""
    estimate: str = ""
    by: Sequence[str] = ()
    has_null: bool = False

    follows_r = True

    @classmethod
    def of(cls, keys: Iterable[str], lines: Sequence[str], **fields: Any) -> "MeansLayout":
        """The layout of a table whose `keys` are its columns of labels, above R's `lines`."""
        names = {key: key for key in keys} | fields.pop("tidy_names", {})
        return cls(footer=["", *lines] if lines else (), tidy_names=names, **fields)

    def body(self, table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
        return _blocks(table, self.estimate, self.by)[:-1]

    def tidy(self, table: pd.DataFrame, level: float | None) -> pd.DataFrame:
        tidied = super().tidy(table, level)
        # A predictor gives way to a column of numbers that has its name.
        tidied.columns = make_unique(list(tidied.columns)[::-1])[::-1]
        if self.has_null and "null_value" not in tidied and self.estimate in table:
            tidied.insert(table.columns.get_loc(self.estimate), "null_value", 0.0)
        return tidied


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
