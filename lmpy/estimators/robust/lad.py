"""lad(): regression by least absolute deviations."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.safeguards import MOST_HIDDEN
from lmpy.design.call import Invocation, lm_options, prepare_design
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.least_squares import report_rank
from lmpy.design.matrix import design_of
from lmpy.design.spec import DesignSpec
from lmpy.estimators.methods import Result
from lmpy.estimators.robust.absolute import minimize_absolute
from lmpy.estimators.robust.problem import RobustProblem
from lmpy.inference.summary import Summary, model_notes
from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import cell_matrix, format_number, format_numbers, round_decimals
from lmpy.protocol import HasCovariance, ResampledCovariance, hat_values
from lmpy.resampling.bootstrap import bootstrap
from lmpy.resampling.intervals import IntervalType
from lmpy.support.argument_types import ColumnLike, DataLike, RowLabels
from lmpy.support.arrays import Array, column_squares
from lmpy.support.calls import one_call
from lmpy.support.cautions import Caution
from lmpy.support.checks import SeedLike, check_tol
from lmpy.support.errors import listing

_ON_FIT = 1e-6
_NOT_UNIQUE = "Other coefficients may give the same sum of absolute residuals."


@dataclass(frozen=True, eq=False, repr=False)
class LadResult(Result, ResampledCovariance):
    """A fit of the conditional median. Its standard errors come from resampling the rows.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
    objective : float
        The weighted sum of absolute residuals.
    """

    objective: float

    headers = ("Value", "Std. Error", "t value", "Pr(>|t|)")
    own_attributes = ("objective",)

    def resampled_covariance(self, b: int, seed: SeedLike) -> Array:
        return np.asarray(bootstrap(self, "cases", b, seed=seed).vcov())

    def interval_types(self, covariance: Covariance | None) -> tuple[str, ...]:
        resampled = [name for name in get_args(IntervalType) if name != "restricted"]
        return ("wald", *resampled) if covariance is None else ("wald",)

    def own_limits(self, type: str, chosen: Array, level: float, **options: Any) -> Array:
        resamples = bootstrap(self, "cases", **options)
        limits = resamples.confint(self.coef_names[chosen], level, cast(IntervalType, type))
        return np.asarray(limits).T

    def measures(self) -> dict[str, Any]:
        return {"objective": self.objective}

    def summary_parts(self, summary: Summary, digits: int, stars: bool) -> list[Part]:
        hint = 'summary(se="boot") adds standard errors, and confint() gives intervals.'
        return [
            *("", f"Call: {self.call.text}", ""),
            *("Coefficients:", rounded_grid(summary.coefficients, digits + 1, 7), ""),
            f"Sum of absolute residuals: {format_number(self.objective, digits)} "
            f"on {self.df_residual} degrees of freedom",
            *note_lines(summary.notes + [hint] * (summary.covariance is None)),
        ]

    def refit(self, frame: ModelFrame) -> "LadResult":
        """Fit least absolute deviations to other rows of this design."""
        problem = RobustProblem.of(self.spec, frame, design_of(self.spec, frame), self.tol)
        return _fit(self.call, self.spec, frame, problem)

    def _parts(self) -> list[Part]:
        return ["Call:", self.call.text, *coefficient_lines(self), *note_lines(model_notes(self))]


@one_call
def lad(
    formula: str,
    data: DataLike | None = None,
    *,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
) -> LadResult:
    """Fit the conditional median, by minimizing the sum of absolute residuals exactly.

    Parameters
    ----------
    formula, data, subset, weights, offset, na_action, contrasts, tol, env
        As for `lm`. A weight multiplies its row's absolute residual, as in quantreg's rq.
    drop : label or list of labels, optional
        Rows to leave out, by their index labels.

    Returns
    -------
    LadResult

    Examples
    --------
    >>> from lmpy import datasets, lad
    >>> mtcars = datasets.load("mtcars")
    >>> lad("mpg ~ wt", data=mtcars).coefficients.round(3).to_dict()
    {'(Intercept)': 34.232, 'wt': -4.539}
    """
    check_tol(tol)
    options = lm_options(subset, weights, offset, na_action, contrasts, drop) | {"tol": tol}
    call, spec, frame, design = prepare_design(lad, formula, data, env, options)
    problem = RobustProblem.of(spec, frame, design, tol)
    report_rank(spec, problem.start, problem.approximate, tol, singular_ok=True)
    model = _fit(call, spec, frame, problem)
    return replace(model, notes=(*model.notes, *_lone_rows(model)))


def _lone_rows(model: LadResult) -> list[Caution]:
    """A caution for the coefficients that rest on a row which every resample fits exactly."""
    design, solved, frame = model.centred_design, model.factorization, model.frame
    basis, sizes = solved.to_orthonormal, np.abs(model.residual_array)
    on_fit = np.flatnonzero(sizes <= _ON_FIT * sizes.max())
    alone = on_fit[hat_values(design.take(on_fit), basis, frame.weights_at(on_fit)) == 1]
    directions = frame.rooted(design.take(alone).dot(basis), alone)
    hidden = column_squares(directions @ solved.inverse.T) / solved.unscaled_variances
    if not len(names := model.coef_names[solved.kept[hidden > MOST_HIDDEN]]):
        return []
    text = (
        f"Resampling cannot show the noise of {frame.name_rows(alone)}, where the leverage is 1, "
        f"so standard errors and intervals are too small for {listing(names)}."
    )
    return [Caution("leverage 1", text, tuple(names))]


def _fit(
    call: Invocation, spec: DesignSpec, frame: ModelFrame, problem: RobustProblem
) -> LadResult:
    best = minimize_absolute(problem)
    solved = problem.basis(best.coef)
    shared = (call, spec, frame, Counts.of(frame), solved, problem.rule.tol)
    return LadResult(*shared, best.objective, notes=() if best.unique else (_NOT_UNIQUE,))


def coefficient_lines(model: HasCovariance) -> list[Part]:
    """The coefficients to seven digits, and the degrees of freedom."""
    cells = format_numbers(model.coef_array, nan="NA")
    total = f"Degrees of freedom: {model.counts.n_obs} total; {model.df_residual} residual"
    return ["", "Coefficients:", Grid.vector(list(model.spec.names), cells), "", total]


def rounded_grid(table: pd.DataFrame, decimals: int, digits: int) -> Grid:
    """A table rounded to some decimals, all cells in one layout, under left-aligned headers."""
    cells = format_numbers(round_decimals(table.to_numpy().T.ravel(), decimals), digits)
    matrix = cell_matrix(cells, table.T.shape)
    columns = [Column(name, list(own), left=True) for name, own in zip(table.columns, matrix)]
    return Grid(columns, list(table.index))
