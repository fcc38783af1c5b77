"""R's two statistical layouts: the table of coefficients and the analysis-of-variance table."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from lmpy.printing.annotated import result_table
from lmpy.printing.document import Part, Printed, as_text, note_lines
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import (
    format_numbers,
    format_p_values,
    round_decimals,
    significance_stars,
    zap_small,
)
from lmpy.printing.tidy_names import tidy_names
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.labels import float_frame, label_index

LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


def coefficient_parts(
    table: pd.DataFrame,
    aliased: Array | None = None,
    digits: int = 4,
    stars: bool = True,
    estimates: int = 2,
) -> list[Part]:
    """`estimates` columns that share their decimals, then statistics, then any p-values."""
    values = table.to_numpy(dtype=float)
    cells = np.empty(values.shape, dtype=object)
    cells[:, :estimates] = _estimate_cells(values[:, :estimates], digits)
    for j in range(estimates, values.shape[1]):
        cells[:, j] = _statistic_cells(values[:, j], digits)
    absent = np.zeros(values.shape, dtype=bool)
    if aliased is not None:
        absent[aliased] = True
    return _finish(table, values, cells, absent, "NA", digits, stars)


def anova_parts(
    table: pd.DataFrame, undefined: Array | None = None, digits: int = 5, stars: bool = True
) -> list[Part]:
    """A table whose missing cells are blank, except those that `undefined` marks as NaN."""
    values = table.to_numpy(dtype=float)
    cells = np.empty(values.shape, dtype=object)
    for j, name in enumerate(map(str, table.columns)):
        if name[1:] == " value" or name in ("F", "Cp", "Chisq"):
            cells[:, j] = _statistic_cells(values[:, j], digits)
        else:
            column = values[:, j] if name.endswith("Df") else zap_small(values[:, j], digits)
            cells[:, j] = format_numbers(column, digits)
    absent = np.isnan(values) if undefined is None else np.isnan(values) & ~undefined
    return _finish(table, values, cells, absent, "", digits, stars)


def _test_digits(digits: int) -> int:
    return max(1, min(5, digits - 1))


def _estimate_cells(values: Array, digits: int) -> Array:
    """Estimates and errors share the decimals that give the smallest of them `digits` digits."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    leading = 1 + math.floor(math.log10(sizes.min())) if sizes.size else 1
    cells = format_numbers(round_decimals(values.ravel(), max(1, digits - leading)), digits)
    width = max(map(len, cells), default=0)
    return np.array([cell.rjust(width) for cell in cells], dtype=object).reshape(values.shape)


def _statistic_cells(values: Array, digits: int) -> list[str]:
    return format_numbers(round_decimals(values, _test_digits(digits)), digits)


def _finish(
    table: pd.DataFrame,
    values: Array,
    cells: Array,
    absent: Array,
    absent_text: str,
    digits: int,
    stars: bool,
) -> list[Part]:
    names = [str(name) for name in table.columns]
    has_p = names[-1].startswith(("Pr(", "P(", "p-value"))
    if has_p:
        cells[:, -1] = format_p_values(values[:, -1], _test_digits(digits), nan="NaN")
    cells[absent] = absent_text
    columns = [Column(name, list(cells[:, j])) for j, name in enumerate(names)]
    legend: list[Part] = []
    if has_p and stars and (values[:, -1] < 0.1).any():
        columns.append(Column("", [significance_stars(p) for p in values[:, -1]], left=True))
        legend = ["---", LEGEND]
    return [Grid(columns, [str(label) for label in table.index]), *legend]


def matrix_grid(table: pd.DataFrame, digits: int = 7, gap: int = 1) -> Grid:
    """A numeric table as R prints a matrix: each column formatted by itself."""
    columns = [
        Column(str(name), format_numbers(column, digits, nan="NA"))
        for name, column in table.items()
    ]
    return Grid(columns, [str(label) for label in table.index], gap)


class AnovaTable(Printed, pd.DataFrame):
    """A DataFrame that prints as R prints an anova. Anything derived from it is a plain one."""

    _metadata = ["heading", "notes", "undefined", "terms", "tidy_names"]
    heading: Sequence[str] = ()
    notes: Sequence[str] = ()
    undefined: Array | None = None
    terms: Sequence[str] | None = None
    """What each row is about, where its label does not say."""
    tidy_names: Mapping[str, str] | None = None
    """The columns' names in `tidy`, by header, where they are not the usual ones."""

    @classmethod
    def build(
        cls,
        columns: dict[str, Any],
        labels: Sequence[Any],
        heading: Sequence[str],
        notes: Sequence[str] = (),
        undefined: Array | None = None,
    ) -> Self:
        """Make a table. `undefined` marks the NaN cells that print as NaN rather than blank."""
        values = np.array(list(columns.values()), dtype=float).T
        table = float_frame(values, label_index(labels), label_index(list(columns)), cls)
        table.heading, table.notes, table.undefined = heading, notes, undefined
        return table

    def _parts(self, digits: int = 5, stars: bool = True) -> list[Part]:
        # The user may have added a column in place.
        undefined = self.undefined if getattr(self.undefined, "shape", ()) == self.shape else None
        numbers = self.select_dtypes("number")
        body = anova_parts(numbers, undefined, digits, stars)
        return [*self.heading, *body, *note_lines(self.notes)]

    def _tidy(self, level: float | None) -> pd.DataFrame:
        if level is not None:
            raise LmpyError("conf_int= is for models, bootstraps and means, not a table of tests.")
        terms = self.terms or [str(label) for label in self.index]
        columns = zip(tidy_names(self.columns, self.tidy_names), self.to_numpy().T)
        return result_table({"term": terms, **dict(columns)}, notes=self.notes)

    def format(self, digits: int = 5, signif_stars: bool = True) -> str:
        """The printout with other digits, or without significance stars."""
        return as_text(self._parts(digits, signif_stars))
