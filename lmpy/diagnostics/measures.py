"""Tables that pick out influential and outlying rows."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from lmpy.design.layout import make_unique
from lmpy.diagnostics import deletion
from lmpy.diagnostics.auxiliary import check_residuals
from lmpy.diagnostics.influence import estimable_names, warn_if_perfect
from lmpy.diagnostics.layout import MAX_PRINTED_ROWS, omitted_rows
from lmpy.inference.summary import summary
from lmpy.printing.abbreviate import abbreviate
from lmpy.printing.document import Part, Printed
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import format_number, format_numbers, round_decimals
from lmpy.printing.tables import matrix_grid
from lmpy.protocol import LeastSquares, extend, needs
from lmpy.support.arrays import Array
from lmpy.support.distributions import t_p_value
from lmpy.support.errors import LmpyError
from lmpy.support.labels import float_frame, label_index

_OUTLIER_COLUMNS = label_index(["rstudent", "unadjusted p-value", "Bonferroni p"])


class InfluenceTable(Printed, pd.DataFrame):
    """A DataFrame of influence measures that prints as R's. Anything derived from it is plain."""

    _metadata = ["_call", "_limits"]
    _call: str
    _limits: dict[str, tuple[float, float]]

    @property
    def is_inf(self) -> pd.DataFrame:
        """Which measures pass R's cutoffs."""
        low, high = np.array([self._limits.get(name, (np.nan,) * 2) for name in self.columns]).T
        return self.lt(low) | self.gt(high)

    def summary(self) -> "InfluentialRows":
        """The rows that pass any cutoff."""
        table = InfluentialRows(self[self.is_inf.to_numpy().any(axis=1)])
        table._call, table._limits = self._call, self._limits
        return table

    def _parts(self) -> list[Part]:
        grid = matrix_grid(self.iloc[:MAX_PRINTED_ROWS].select_dtypes("number"), 3)
        marks = ["*" if row.any() else "" for row in self.is_inf.to_numpy()[:MAX_PRINTED_ROWS]]
        body = Grid([*grid.columns, Column("inf", marks)], grid.labels)
        return ["Influence measures of", f"\t {self._call} :", "", body, *omitted_rows(len(self))]


class InfluentialRows(InfluenceTable):
    """The rows of an InfluenceTable that pass a cutoff, with a star on each measure that does."""

    def _parts(self) -> list[Part]:
        heading = ["Potentially influential observations of", f"\t {self._call} :"]
        if self.empty:
            return [*heading, "NONE"]
        shown = self.iloc[:MAX_PRINTED_ROWS]
        texts = format_numbers(round_decimals(shown.to_numpy().ravel(), 2), 2)
        cells = np.array(texts, dtype=object).reshape(shown.shape)
        columns, width = [], max(map(len, cells.flat))
        for name, column, marks in zip(self.columns, cells.T, self.is_inf.to_numpy().T):
            starred = [cell.rjust(width) + "_*" * int(mark) for cell, mark in zip(column, marks)]
            columns.append(Column(name, starred, left=True))
        body = Grid(columns, [str(label) for label in shown.index])
        return [*heading, "", body, *omitted_rows(len(self))]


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
    table = InfluenceTable(model.frame.labelled(values, label_index(list(limits))))
    call = " ".join(model.call.text.split())
    table._call, table._limits = call, limits
    return table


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


class OutlierTable(Printed, pd.DataFrame):
    """A DataFrame of outliers that prints as R's. Anything derived from it is a plain one."""

    _metadata = ["_heading"]
    _heading: Sequence[str] = ()

    def _parts(self) -> list[Part]:
        shown = self.iloc[:MAX_PRINTED_ROWS].select_dtypes("number")
        for name in shown.columns.intersection(_OUTLIER_COLUMNS[1:]):
            shown[name] = [float(f"{p:.5g}") for p in shown[name]]
        return [*self._heading, matrix_grid(shown), *omitted_rows(len(self))]


@needs(LeastSquares)
def outlier_test(
    model: LeastSquares, /, cutoff: float = 0.05, n_max: float = 10, order: bool = True
) -> OutlierTable:
    """Test each row's studentized residual, with Bonferroni's allowance for trying them all.

    Parameters
    ----------
    model : LmResult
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
    values = np.array([studentized[rows], p, np.where(tested * p > 1, np.nan, tested * p)])
    table = float_frame(values.T, model.frame.index.take(rows), _OUTLIER_COLUMNS, OutlierTable)
    table._heading = heading
    return table


def outlying_rows(studentized: Array, df: int, cutoff: float) -> tuple[Array, int]:
    """The rows within the Bonferroni cutoff, worst first, and how many rows were tried."""
    sizes = np.abs(studentized)
    tested = int(np.count_nonzero(sizes >= 0))
    rows = np.flatnonzero(sizes >= -special.stdtrit(df - 1, min(cutoff / tested / 2, 0.5)))
    return rows[np.argsort(-sizes[rows], kind="stable")], tested


extend(summary, InfluenceTable, InfluenceTable.summary)
