"""R's statistical layouts: the tables of coefficients, analysis of variance and correlations."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from lmpy.printing.document import Part
from lmpy.printing.grid import Column, Grid
from lmpy.printing.layout import TableLayout
from lmpy.printing.numbers import (
    format_numbers,
    format_p_values,
    round_decimals,
    significance_stars,
    zap_small,
)
from lmpy.printing.table import ResultTable
from lmpy.support.arrays import Array

RESIDUALS = "Residuals"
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


def matrix_grid(table: pd.DataFrame, digits: int = 7) -> Grid:
    """A numeric table as R prints a matrix: each column formatted by itself."""
    columns = [
        Column(str(name), format_numbers(column, digits, nan="NA"))
        for name, column in table.items()
    ]
    return Grid(columns, [str(label) for label in table.index])


@dataclass(frozen=True, kw_only=True)
class AnovaLayout(TableLayout):
    """R's layout of an analysis of variance."""

    label: str | None = "term"
    digits: int = 5
    empty: str | None = "There is no term in this table."
    terms: Mapping[Any, str] = field(default_factory=dict)
    """What a row is about, by its label, where that is only a model's number."""
    shows_nan: bool = False
    """Whether an undefined value prints as NaN, and not as a blank."""
    denominator: float = math.nan
    """The denominator's degrees of freedom of the F tests, where no column has them."""
    n_obs: int | None = None
    """The number of rows of the fit, where the table's degrees of freedom do not add up to it."""

    follows_r = True

    def body(self, table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
        is_test = table.columns.isin(["F value", "Pr(>F)"])
        undefined = ~np.outer(table.index == RESIDUALS, is_test) if self.shows_nan else None
        return anova_parts(table, undefined, digits, stars)

    def keys(self, table: pd.DataFrame) -> dict[str, Any]:
        return {"term": [self.terms.get(label, str(label)) for label in table.index]}


class MainTest(NamedTuple):
    """A test's statistic, its degrees of freedom, which are a pair for F, and its p-value."""

    statistic: float
    df: int | tuple[int, float]
    p_value: float


class TableWithTest(ResultTable):
    """A table that also gives its main test as `statistic`, `df` and `p_value`."""

    _metadata = [*ResultTable._metadata, "_test"]
    _test: MainTest

    def with_test(self, statistic: Any, df: Any, denominator: Any, p_value: Any) -> Self:
        """Name the main test. The `denominator` is None unless it is an F test."""
        tested = abs(int(df))
        pair = tested if denominator is None else (tested, denominator)
        self._test = MainTest(float(statistic), pair, float(p_value))
        return self

    @property
    def statistic(self) -> float:
        """The F or chi-square statistic."""
        return self._test.statistic

    @property
    def df(self) -> int | tuple[int, float]:
        """The degrees of freedom: a pair for F, and one number for chi-square."""
        return self._test.df

    @property
    def p_value(self) -> float:
        """The test's p-value."""
        return self._test.p_value


def correlation_grid(
    table: pd.DataFrame, decimals: int, headers: Sequence[str] | None = None
) -> Grid:
    """The lower triangle of a correlation matrix, under `headers` if the names are shortened."""
    names, below = list(table.index), np.tril_indices(len(table), -1)
    texts = [f"{x + 0.0:.{decimals}f}" for x in table.to_numpy()[below].round(decimals)]
    texts = [text.replace("nan", "NaN") for text in texts]
    width = max(map(len, texts))
    cells = np.full(table.shape, "", dtype=object)
    cells[below] = [text.rjust(width) for text in texts]
    shown = (names if headers is None else headers)[:-1]
    return Grid([Column(h, list(cells[1:, j]), left=True) for j, h in enumerate(shown)], names[1:])
