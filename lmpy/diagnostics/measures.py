"""Tables that pick out influential and outlying rows."""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.design.layout import make_unique
from lmpy.diagnostics import deletion
from lmpy.diagnostics.deletion import cook_distances, standardized_residuals
from lmpy.diagnostics.hypothesis_test import check_residuals
from lmpy.diagnostics.influence import estimable_names, warn_if_perfect
from lmpy.printing.abbreviate import abbreviate
from lmpy.printing.document import Part
from lmpy.printing.grid import Column, Grid
from lmpy.printing.layout import TableLayout
from lmpy.printing.numbers import format_number, format_numbers, round_decimals
from lmpy.printing.r_tables import matrix_grid
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import LeastSquares, LocallyLinear, OwnMethods, needs
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_count
from lmpy.support.distributions import t_p_value
from lmpy.support.errors import LmpyError
from lmpy.support.labels import label_index

_MEASURES = ("cooks_distance", "hat", "rstandard", "residual")
_COLUMNS = label_index(list(_MEASURES))


@dataclass(frozen=True, kw_only=True)
class InfluenceLayout(TableLayout):
    """R's layout of the influence measures. A measure outside its `limits` earns its row a star."""

    limits: dict[str, tuple[float, float]]
    by_row: bool = True

    follows_r = True

    def is_inf(self, table: pd.DataFrame) -> pd.DataFrame:
        """Which measures pass R's cutoffs."""
        measures = pd.DataFrame(table).select_dtypes("number")
        low, high = np.array([self.limits.get(name, (np.nan,) * 2) for name in measures]).T
        return measures.lt(low) | measures.gt(high)

    def body(self, table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
        grid = matrix_grid(table, 3)
        marks = ["*" * bool(row.any()) for row in self.is_inf(table).to_numpy()]
        return [Grid([*grid.columns, Column("inf", marks)], grid.labels)]


class InfluentialRowsLayout(InfluenceLayout):
    """R's layout of the rows that pass a cutoff, with a star on each measure that does."""

    def body(self, table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
        texts = format_numbers(round_decimals(table.to_numpy().ravel(), 2), 2)
        cells = np.array(texts, dtype=object).reshape(table.shape)
        columns, width = [], max(map(len, cells.flat))
        for name, column, marks in zip(table.columns, cells.T, self.is_inf(table).to_numpy().T):
            starred = [cell.rjust(width) + "_*" * int(mark) for cell, mark in zip(column, marks)]
            columns.append(Column(name, starred, left=True))
        return ["", Grid(columns, [str(label) for label in table.index])]


class InfluenceTable(ResultTable, OwnMethods):
    """A DataFrame of influence measures that prints as R's."""

    _layout: InfluenceLayout

    @classmethod
    def laid_out(cls, measures: pd.DataFrame, layout: InfluenceLayout) -> "InfluenceTable":
        """The table of some rows' measures, which are too many to keep a second copy of."""
        table = cls(measures)
        table._layout, table._built = layout, dict.fromkeys(layout.limits)
        return table

    @property
    def is_inf(self) -> pd.DataFrame:
        """Which measures pass R's cutoffs."""
        return self._layout.is_inf(self)

    def summary(self) -> "InfluenceTable":
        """The rows that pass any cutoff."""
        heading = ["Potentially influential observations of", self._layout.heading[1]]
        layout = InfluentialRowsLayout(heading=heading, limits=self._layout.limits, empty="NONE")
        return self.laid_out(self[self.is_inf.to_numpy().any(axis=1)], layout)


@needs(LeastSquares)
def influence_measures(model: LeastSquares, /) -> InfluenceTable:
    """DFBETAS, DFFITS, the covariance ratio, Cook's distance and leverage, in one table.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    DataFrame
        With R's column names. Its `is_inf` says which entries pass R's cutoffs, and its
        `summary()` keeps the rows that have one.

    Examples
    --------
    >>> from lmpy import datasets, influence_measures, lm
    >>> table = influence_measures(lm("mpg ~ wt", data=datasets.load("mtcars")))
    >>> list(table)
    ['dfb.1_', 'dfb.wt', 'dffit', 'cov.r', 'cook.d', 'hat']
    >>> list(table.summary().index[:3])
    ['Cadillac Fleetwood', 'Lincoln Continental', 'Chrysler Imperial']
    """
    if not model.df_residual:
        raise LmpyError("influence_measures() needs residual degrees of freedom; there are none.")
    warn_if_perfect(model)
    limits = _cutoffs(model)
    values = np.empty((len(model.frame.y), len(limits)))
    deletion.coefficient_changes(model, scaled=True, out=values[:, :-4])
    measures = (deletion.fit_changes, deletion.covariance_ratios, deletion.cook_distances)
    values[:, -4:] = np.transpose([*(measure(model) for measure in measures), model.leverage])
    heading = ["Influence measures of", f"\t {' '.join(model.call.text.split())} :", ""]
    table = model.frame.labelled(values, label_index(list(limits)))
    return InfluenceTable.laid_out(table, InfluenceLayout(heading=heading, limits=limits))


def _cutoffs(model: LeastSquares) -> dict[str, tuple[float, float]]:
    """For each column of the table, the range outside which an entry is marked."""
    k, df, names = model.rank, model.df_residual, estimable_names(model).tolist()
    if model.spec.terms.intercept:
        names[0] = "1_"
    fit, ratio = 3 * (k / df) ** 0.5, 3 * k / df
    return {f"dfb.{name}": (-1.0, 1.0) for name in make_unique(abbreviate(names))} | {
        "dffit": (-fit, fit),
        "cov.r": (1 - ratio, 1 + ratio),
        "cook.d": (-np.inf, special.fdtri(k, df, 0.5)),
        "hat": (-np.inf, 3 * k / (k + df)),
    }


class OutlierLayout(TableLayout):
    """The layout of R's outlierTest, whose p-values have five digits."""

    follows_r = True

    def body(self, table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
        rounded = {name: [float(f"{p:.5g}") for p in table[name]] for name in table.columns[1:]}
        return [matrix_grid(table.assign(**rounded), digits)]


@needs(LocallyLinear)
def outlier_test(
    model: LocallyLinear, /, cutoff: float = 0.05, n_max: float = 10, order: bool = True
) -> ResultTable:
    """Test each row's studentized residual, with Bonferroni's allowance for trying them all.

    Parameters
    ----------
    model : LmResult or NlsResult
        A nonlinear fit is replaced by its tangent plane, so that the result is approximate.
    cutoff : float
        Report the rows whose adjusted p-value is at most this, or else the most extreme row.
    n_max : int or inf
        The most rows to report.
    order : bool
        Put the most extreme first, rather than keep the data's order.

    Returns
    -------
    DataFrame
        Columns ``rstudent``, ``unadjusted p-value`` and ``Bonferroni p``, which is NaN above 1.

    Examples
    --------
    >>> from lmpy import datasets, lm, outlier_test
    >>> outlier_test(lm("mpg ~ wt + hp", data=datasets.load("mtcars")))
    No Studentized residuals with Bonferroni p < 0.05
    Largest |rstudent|:
                   rstudent unadjusted p-value Bonferroni p
    Toyota Corolla 2.605152            0.01454      0.46528
    """
    if not (isinstance(cutoff, Real) and cutoff > 0):
        raise LmpyError(f"cutoff must be a positive number, not {cutoff!r}.")
    if not (isinstance(n_max, Real) and n_max >= 1):
        raise LmpyError(f"n_max must be 1 or more, not {n_max!r}.")
    check_residuals(model, "outlier_test")
    studentized = deletion.studentized_residuals(model)
    rows, tested = outlying_rows(studentized, model.df_residual, cutoff)
    heading = []
    if not len(rows):
        rows = np.fmax(np.abs(studentized), -1.0).argmax(keepdims=True)  # fmax passes over NaN
        heading = [
            f"No Studentized residuals with Bonferroni p < {format_number(cutoff)}",
            "Largest |rstudent|:",
        ]
    rows = (rows if order else np.sort(rows))[: int(min(n_max, len(rows)))]
    p = t_p_value(studentized[rows], model.df_residual - 1)
    columns = {"rstudent": studentized[rows], "unadjusted p-value": p}
    columns["Bonferroni p"] = np.where(tested * p > 1, np.nan, tested * p)
    layout = OutlierLayout(heading=heading, label="row", by_row=True)
    return ResultTable.of(columns, model.frame.index.take(rows), layout)


def outlying_rows(studentized: Array, df: int, cutoff: float) -> tuple[Array, int]:
    """The rows within the Bonferroni cutoff, worst first, and how many rows were tried."""
    sizes = np.abs(studentized)
    tested = int(np.count_nonzero(sizes >= 0))
    rows = np.flatnonzero(sizes >= -special.stdtrit(df - 1, min(cutoff / tested / 2, 0.5)))
    return rows[np.argsort(-sizes[rows], kind="stable")], tested


@needs(LeastSquares)
def most_influential(
    model: LeastSquares, /, n: int = 10, *, by: str = "cooks_distance"
) -> pd.DataFrame:
    """The n rows that matter most to a fit. A model fitted in chunks reads its source once more.

    Parameters
    ----------
    model : LmResult
    n : int
    by : {"cooks_distance", "hat", "rstandard", "residual"}
        The measure whose absolute value ranks the rows. A row of leverage 1 has no Cook's
        distance, yet alone decides a coefficient, so by that measure it comes first.

    Returns
    -------
    DataFrame
        The four measures, largest first, labelled as the rows are. For a model fitted in
        chunks, the column ``chunk`` names each row's file, chunk or partition.

    Examples
    --------
    >>> from lmpy import datasets, lm_chunked, most_influential
    >>> cats = datasets.load("cats")
    >>> m = lm_chunked("Hwt ~ Bwt", lambda: [cats[:100], cats[100:]])
    >>> most_influential(m, 2).round(3)
         cooks_distance    hat  rstandard  residual    chunk
    143           0.330  0.048      3.616     5.124  chunk 2
    139           0.114  0.035     -2.502    -3.569  chunk 2
    """
    check_choice("by", by, _MEASURES)
    check_count("n", n, 1)
    return model.reduce_frames(
        partial(_most_in_frame, n, by, model.streams), partial(_most_of_both, n, by)
    )


def _most_in_frame(n: int, by: str, streamed: bool, model: LeastSquares) -> pd.DataFrame:
    """The leading rows of one frame, so that no value is held for every row of a source."""
    frame, residuals = model.frame, model.residual_array
    columns = cook_distances(model), model.leverage, standardized_residuals(model), residuals
    sizes = _sizes(by, dict(zip(_MEASURES, columns)))
    sizes[frame.every_weight == 0] = -np.inf
    top = largest_places(min(n, frame.n_obs), sizes)
    values = np.array([column[top] for column in columns]).T
    table = result_table(values, frame.index.take(top), _COLUMNS.view())
    return table.assign(chunk=model.frame.source.name) if streamed else table


def _most_of_both(n: int, by: str, first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    both = pd.concat([first, second])
    return both.take(largest_places(n, _sizes(by, both)))


def _sizes(by: str, measures: Any) -> Array:
    """What the rows are ranked by. One whose measure is undefined comes last."""
    sizes: Array = np.fmax(np.abs(np.asarray(measures[by])), -1.0)
    if by == "cooks_distance":
        sizes[np.asarray(measures["hat"]) == 1] = np.inf
    return sizes


def largest_places(n: int, sizes: Array) -> Array:
    """The positions of the n largest, in order. Of equals, the earlier comes first."""
    n = min(n, len(sizes))
    candidates = np.flatnonzero(sizes >= np.partition(sizes, -n)[-n])
    return candidates[np.argsort(-sizes[candidates], kind="stable")[:n]]
