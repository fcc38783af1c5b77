"""lad(): regression by least absolute deviations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.frame import ModelFrame
from lmpy.design.matrix import design_of
from lmpy.design.spec import DesignSpec
from lmpy.errors import check_choice, check_level
from lmpy.fit import Counts, check_tol, report_rank
from lmpy.inference.intervals import coefficient_positions
from lmpy.inference.summary import coefficient_table
from lmpy.model import Invocation
from lmpy.models.base import FactoredEstimate, lm_options, prepare_design
from lmpy.models.robust.absolute import minimize_absolute
from lmpy.models.robust.printout import closing_notes, coefficient_lines, rounded_grid
from lmpy.models.robust.problem import Problem
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.numbers import format_number
from lmpy.resampling.bootstrap import bootstrap

_NOT_UNIQUE = "Other coefficients may give the same sum of absolute residuals."


@dataclass(frozen=True, eq=False, repr=False)
class LadResult(FactoredEstimate):
    """A fit of the conditional median. Its intervals and errors come from resampling the rows.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
    objective : float
        The weighted sum of absolute residuals.
    """

    objective: float

    def summary(self, se: str | None = None, *, b: int = 200, seed: Any = None) -> "LadSummary":
        """The coefficients; with ``se="boot"``, their errors and tests from `b` resamples."""
        check_choice("se", se, (None, "boot"))
        kept = self.factorization.kept
        estimates, names = self.coef_array[kept], self.spec.names[kept]
        if se is None:
            return LadSummary(self, pd.DataFrame({"Value": estimates}, names))
        errors = bootstrap(self, "cases", b, seed=seed).se.to_numpy()[kept]
        table = coefficient_table(estimates, errors, self.df_residual, names)
        return LadSummary(self, table.rename(columns={"Estimate": "Value"}))

    def confint(
        self,
        parm: Any = None,
        level: float = 0.95,
        *,
        type: str = "percentile",
        b: int = 1000,
        seed: Any = None,
    ) -> pd.DataFrame:
        """Bootstrap intervals for the coefficients, from `b` resamples of the rows."""
        check_level(level)
        coefficient_positions(self.spec.names, parm)  # a wrong name should not wait for the work
        return bootstrap(self, "cases", b, seed=seed).confint(parm, level, type=type)

    def vcov(self, *, b: int = 1000, seed: Any = None) -> pd.DataFrame:
        """The covariance of the coefficients over `b` resamples of the rows."""
        return bootstrap(self, "cases", b, seed=seed).vcov()

    def measures(self) -> dict[str, Any]:
        """The row that `glance` shows."""
        counts = {"df_residual": self.df_residual, "nobs": self.counts.n_obs}
        return {"objective": self.objective, **counts}

    def refit(self, frame: ModelFrame) -> "LadResult":
        """The same estimator on other rows of the same design."""
        return _fit(
            self.call,
            self.spec,
            frame,
            Problem.of(self.spec, frame, design_of(self.spec, frame), self.tol),
        )

    def _parts(self) -> list[Part]:
        return ["Call:", self.call.text, *coefficient_lines(self), *closing_notes(self)]


@dataclass(frozen=True, eq=False, repr=False)
class LadSummary(Printed):
    """The summary of a fit by least absolute deviations.

    Attributes
    ----------
    coefficients : DataFrame
        The value of each coefficient that is not aliased, and any bootstrap error, t and p.
    """

    model: LadResult
    coefficients: pd.DataFrame

    def _parts(self) -> list[Part]:
        model, bare = self.model, self.coefficients.shape[1] == 1
        hint = 'summary(se="boot") adds standard errors, and confint() gives intervals.'
        return [
            *("", f"Call: {model.call.text}", ""),
            *("Coefficients:", rounded_grid(self.coefficients, 5, 7), ""),
            f"Sum of absolute residuals: {format_number(model.objective, 4)} "
            f"on {model.df_residual} degrees of freedom",
            *closing_notes(model),
            *note_lines([hint] if bare else []),
        ]


def lad(
    formula: str,
    data: Any = None,
    *,
    subset: Any = None,
    weights: Any = None,
    offset: Any = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
) -> LadResult:
    """Fit the conditional median, by minimizing the sum of absolute residuals exactly.

    Parameters
    ----------
    formula, data, subset, weights, offset, na_action, contrasts, tol, env
        As for `lm`. A weight multiplies its row's absolute residual, as in quantreg's rq.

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
    options = lm_options(subset, weights, offset, na_action, contrasts) | {"tol": tol}
    call, spec, frame, design = prepare_design(lad, formula, data, env, options)
    problem = Problem.of(spec, frame, design, tol)
    report_rank(spec, problem.start, problem.approximate, tol, singular_ok=True)
    return _fit(call, spec, frame, problem)


def _fit(call: Invocation, spec: DesignSpec, frame: ModelFrame, problem: Problem) -> LadResult:
    best = minimize_absolute(problem)
    solved = problem.factorization(best.coef, np.nan)
    shared = (call, spec, frame, Counts.of(frame), solved, problem.rule.tol)
    return LadResult(*shared, best.objective, notes=() if best.unique else (_NOT_UNIQUE,))
