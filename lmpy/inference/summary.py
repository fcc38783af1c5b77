"""summary(): the table of coefficients and the measures of fit, printed as R prints them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.distributions import f_p_value, t_p_value
from lmpy.errors import listing
from lmpy.fit import Fit, generic, quartiles
from lmpy.inference.covariance import Covariance, resolve_vcov
from lmpy.inference.goodness import FStatistic, warn_if_degenerate
from lmpy.inference.wald import SINGULAR, chi_square, effects_are_zero
from lmpy.printing.document import Part, Printed, as_text, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import (
    format_g,
    format_number,
    format_numbers,
    format_p_values,
    zap_small,
)
from lmpy.printing.tables import coefficient_parts
from lmpy.quick import float_frame, label_index

COLUMNS = label_index(["Estimate", "Std. Error", "t value", "Pr(>|t|)"])
_FEW_DF = 5


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Printed):
    """What `summary` returns.

    Attributes
    ----------
    coefficients : DataFrame
        Estimate, standard error, t and p for each coefficient that is not aliased.
    sigma, r_squared, adj_r_squared : float
    fstatistic : (value, numdf, dendf) or None
        None when the model has no terms.
    vcov_kind : str or None
        The covariance behind the errors and tests, if it is not the classical one.
    """

    model: Fit
    coefficients: pd.DataFrame
    sigma: float
    r_squared: float
    adj_r_squared: float
    fstatistic: FStatistic | None
    vcov_kind: str | None = None

    @property
    def cov_unscaled(self) -> pd.DataFrame:
        """The inverse of X'WX, for the coefficients that are not aliased."""
        inverse, names = self.model.factorization.inverse, self.coefficients.index
        return float_frame(inverse @ inverse.T, names, names)

    def format(self, digits: int = 4, signif_stars: bool = True) -> str:
        """The printout with other digits, or without significance stars."""
        return as_text(self._parts(digits, signif_stars))

    def _parts(self, digits: int = 4, stars: bool = True) -> list[Part]:
        return [
            *("", "Call:", self.model.call.text, ""),
            *self._residual_parts(digits),
            *self._coefficient_parts(digits, stars),
            "",
            *self._fit_lines(digits),
            *note_lines(self._notes()),
            "",
        ]

    def _residual_parts(self, digits: int) -> list[Part]:
        model = self.model
        if (spread := model.residual_spread) is None:
            return []
        varied, five = spread
        title = "Weighted Residuals:" if varied else "Residuals:"
        if model.df_residual == 0:
            return [title, f"ALL {model.rank} residuals are 0: no residual degrees of freedom!", ""]
        if model.rows is None or model.df_residual > _FEW_DF:
            return [title, _quartile_grid(five, digits), ""]
        grid = residual_grid(model.weighted_residuals, model.frame.index, model.df_residual, digits)
        return [title, grid, ""]

    def _coefficient_parts(self, digits: int, stars: bool) -> list[Part]:
        solved, names = self.model.factorization, self.model.spec.names
        if not len(names):
            return ["No Coefficients"]
        title = "Coefficients:"
        if singular := len(names) - solved.rank:
            title += f" ({singular} not defined because of singularities)"
        table = self.coefficients
        if not table.columns.equals(COLUMNS):  # the user has added a column in place
            table = table[COLUMNS]
        table = float_frame(solved.spread(table.to_numpy(), np.nan), names, COLUMNS)
        return [title, *coefficient_parts(table, solved.aliased, digits, stars)]

    def _fit_lines(self, digits: int) -> list[str]:
        lines = residual_error_lines(
            self.sigma, self.model.df_residual, self.model.counts.n_dropped, digits
        )
        if self.fstatistic is None:
            return lines

        def shown(value: float) -> str:
            return format_g(value, digits).rjust(digits + 1)

        f, numdf, dendf = self.fstatistic
        p_value = format_p_values([f_p_value(f, numdf, dendf)], digits)[0]
        return [
            *lines,
            f"Multiple R-squared:  {shown(self.r_squared)},"
            f"\tAdjusted R-squared:  {shown(self.adj_r_squared)} ",
            f"F-statistic: {shown(f)} on {numdf} and {dendf} DF,  p-value: {p_value}",
        ]

    def _notes(self) -> list[str]:
        model, notes = self.model, []
        if self.vcov_kind is not None:
            notes.append(f"Standard errors, t and F use this covariance: {self.vcov_kind}.")
            if self.fstatistic is not None and math.isnan(self.fstatistic.value):
                has_errors = (self.coefficients["Std. Error"] > 0).any()
                notes += [f"There is no F: {SINGULAR}."] if has_errors else []
        if model.rank < model.spec.p:
            names = listing(model.spec.names[model.factorization.aliased])
            notes.append(f"Aliased, being combinations of the columns before them: {names}.")
        if self.fstatistic is not None and not model.spec.terms.intercept:
            notes.append(
                "With no intercept, R-squared and F are uncentred: they compare with zero."
            )
        return [*notes, *model.spec.notes, *model.notes]


def residual_grid(residuals: Array, index: pd.Index, df: int, digits: int) -> Grid:
    """The residuals' quartiles, or the residuals themselves when they are few."""
    if df <= _FEW_DF:
        return Grid.vector([str(label) for label in index], format_numbers(residuals, digits))
    return _quartile_grid(quartiles(residuals), digits)


def _quartile_grid(five: Array, digits: int) -> Grid:
    cells = format_numbers(zap_small(five, digits + 1), digits)
    return Grid.vector(["Min", "1Q", "Median", "3Q", "Max"], cells)


def residual_error_lines(sigma: float, df: int, dropped: int, digits: int) -> list[str]:
    """The residual standard error, and the count of incomplete rows if there were any."""
    shown = format_number(float(f"{sigma:.{digits}g}"))
    return [f"Residual standard error: {shown} on {df} degrees of freedom", *dropped_lines(dropped)]


def dropped_lines(dropped: int) -> list[str]:
    """R's line on incomplete rows, if there were any."""
    noun = "observation" if dropped == 1 else "observations"
    return [f"  ({dropped} {noun} deleted due to missingness)"] if dropped else []


def coefficient_table(estimates: Array, errors: Array, df: float, names: pd.Index) -> pd.DataFrame:
    """Estimates with their t tests, under R's column names."""
    values = np.empty((4, len(estimates)))
    values[0], values[1] = estimates, errors
    if np.count_nonzero(errors) == len(errors):
        np.divide(estimates, errors, out=values[2])
    else:  # a perfect fit
        with np.errstate(divide="ignore", invalid="ignore"):
            values[2] = estimates / errors
    values[3] = t_p_value(values[2], df)
    return float_frame(values.T, names, COLUMNS)


@generic
def summary(model: Fit, /, *, vcov: Any = None) -> Summary:
    """The coefficients with their tests, and the measures of fit.

    Parameters
    ----------
    model : fitted model
    vcov : str or matrix, optional
        The covariance for the standard errors, t and F: a type's name, such as "HC3", or a
        matrix, such as ``vcov(model, cluster="firm")``.

    Returns
    -------
    Summary
        It prints as in R, and has ``coefficients``, ``sigma``, ``r_squared``,
        ``adj_r_squared``, ``fstatistic`` and ``format(digits=, signif_stars=)``.

    Examples
    --------
    >>> from lmpy import datasets, lm, summary
    >>> cats = datasets.load("cats")
    >>> round(summary(lm("Hwt ~ Sex + Bwt", data=cats)).r_squared, 4)
    0.6468
    """
    solved, names, fit = model.factorization, model.spec.names, warn_if_degenerate(model)
    covariance = resolve_vcov(model, vcov)
    names = names if solved.rank == len(names) else names[solved.kept]
    table = coefficient_table(solved.coef[solved.kept], covariance.errors, model.df_residual, names)
    if fit.constant:
        table.iloc[:, 2:] = np.nan
    f = fit.fstatistic
    if covariance.kind is not None and f is not None and not fit.constant:
        f = _wald_f(covariance, f)
    return Summary(model, table, math.sqrt(model.variance), *fit[:2], f, covariance.kind)


def _wald_f(covariance: Covariance, classical: FStatistic) -> FStatistic:
    slopes = effects_are_zero(covariance.model, slice(-classical.numdf, None))
    return classical._replace(value=chi_square(covariance, slopes) / classical.numdf)
