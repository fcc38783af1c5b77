"""rlm(): robust regression by M-estimation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.design.frame import ModelFrame
from lmpy.design.matrix import design_of
from lmpy.design.spec import DesignSpec
from lmpy.distributions import t_multiplier
from lmpy.errors import LmpyError, check_choice, check_count, check_level, warn
from lmpy.fit import Counts, check_tol, quartiles, report_rank
from lmpy.inference.covariance import vcov
from lmpy.inference.intervals import coefficient_positions, interval_table
from lmpy.inference.predict import predict
from lmpy.inference.summary import residual_error_lines
from lmpy.model import Invocation
from lmpy.models.base import FactoredEstimate, check_positive, lm_options, prepare_design
from lmpy.models.robust.absolute import minimize_absolute
from lmpy.models.robust.printout import closing_notes, coefficient_lines, rounded_grid
from lmpy.models.robust.problem import Problem
from lmpy.models.robust.psi import tuning_constants
from lmpy.models.robust.reweighting import reweight
from lmpy.printing.document import Part, Printed, as_text
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_number, format_numbers
from lmpy.quick import float_frame, label_index

_COLUMNS = label_index(["Value", "Std. Error", "t value"])
_FEW_DF = 5
_ZERO_SCALE = (
    "At least half of the rows lie exactly on the fit, so the scale is 0 and the standard errors "
    "are undefined."
)


@dataclass(frozen=True, eq=False, repr=False)
class RlmResult(FactoredEstimate):
    """A robust fit by M-estimation.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
    scale : float
        The robust estimate of the errors' scale: MASS's ``s``.
    w : Series
        The final robustness weights, from 1 for an ordinary row down to 0.
    iterations : int
    """

    settings: dict[str, Any]
    scale: float
    iterations: int
    weight_array: Array | None = field(metadata={"per_row": True})

    @property
    def w(self) -> pd.Series:
        """The final robustness weights, NaN where the prior weight is zero."""
        weights = np.full(len(self.frame.y), np.nan)
        weights[self._counted] = self.weight_array
        return self.frame.labelled(weights)

    @property
    def residual_spread(self) -> tuple[bool, Array] | None:
        """Whether the fit is weighted, and the weighted residuals' quartiles, if they are known."""
        if self.rows is None:
            return self.counts.residual_spread
        return self.counts.weighted, quartiles(self._as_fit.weighted_residuals[self._counted])

    @property
    def _counted(self) -> Array | slice:
        return slice(None) if self.frame.weights is None else self.frame.weights > 0

    @property
    def _errors(self) -> Array:
        return np.asarray(np.sqrt(self._as_fit.variance * self.factorization.unscaled_variances))

    def sigma(self) -> float:
        """The robust estimate of the errors' scale."""
        return self.scale

    def summary(self) -> "RlmSummary":
        """The coefficients with their standard errors and t values."""
        solved = self.factorization
        estimates, errors = solved.coef[solved.kept], self._errors
        names = self.spec.names if self.rank == self.spec.p else self.spec.names[solved.kept]
        values = np.array([estimates, errors, estimates / errors]).T
        table: pd.DataFrame = float_frame(values, names, _COLUMNS)
        return RlmSummary(self, table, self.scale, self._as_fit.variance**0.5)

    def vcov(self) -> pd.DataFrame:
        """The asymptotic covariance matrix of the coefficients."""
        return vcov(self._as_fit)

    def confint(self, parm: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Asymptotic normal intervals for the coefficients."""
        check_level(level)
        chosen = coefficient_positions(self.spec.names, parm)
        margins = t_multiplier(level, np.inf) * self.factorization.spread(self._errors, np.nan)
        lower, upper = self.coef_array - margins, self.coef_array + margins
        return interval_table(lower[chosen], upper[chosen], self.spec.names[chosen], level)

    def predict(
        self,
        newdata: Any = None,
        *,
        interval: str | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        offset: Any = None,
    ) -> Any:
        """Predict the response, with the standard error or normal interval of the fit if asked.

        There is no prediction interval, which would have to assume a shape for the outliers.
        """
        check_choice("interval", interval, (None, "none", "confidence"))
        check_level(level)
        if interval != "confidence":
            return predict(self._as_fit, newdata, se_fit=se_fit, offset=offset)
        table = predict(self._as_fit, newdata, se_fit=True, offset=offset)
        mean, errors = table.to_numpy().T
        table.insert(1, "lwr", mean - t_multiplier(level, np.inf) * errors)
        table.insert(2, "upr", mean + t_multiplier(level, np.inf) * errors)
        return table if se_fit else table.drop(columns="se_fit")

    def measures(self) -> dict[str, Any]:
        """The row that `glance` shows."""
        return {"sigma": self.scale, "converged": True, "nobs": self.counts.n_obs}

    def refit(self, frame: ModelFrame) -> "RlmResult":
        """The same estimator on other rows of the same design."""
        problem = Problem.of(self.spec, frame, design_of(self.spec, frame), self.tol)
        return _fit(self.call, self.spec, frame, problem, self.settings)

    def _parts(self) -> list[Part]:
        return [
            *("Call:", self.call.text, f"Converged in {self.iterations} iterations"),
            *coefficient_lines(self),
            *self._dropped_lines(),
            f"Scale estimate: {format_number(float(f'{self.scale:.3g}'))} ",
            *closing_notes(self),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class RlmSummary(Printed):
    """The summary of a robust fit.

    Attributes
    ----------
    coefficients : DataFrame
        Value, standard error and t for each coefficient that is not aliased.
    sigma, stddev : float
        The robust scale, and the scale that the standard errors use.
    """

    model: RlmResult
    coefficients: pd.DataFrame
    sigma: float
    stddev: float

    def format(self, digits: int = 4) -> str:
        """The printout with other digits."""
        return as_text(self._parts(digits))

    def _parts(self, digits: int = 4) -> list[Part]:
        model = self.model
        return [
            *("", f"Call: {model.call.text}"),
            *self._residual_parts(digits),
            *("", "Coefficients:", rounded_grid(self.coefficients, digits, 7), ""),
            *residual_error_lines(self.sigma, model.df_residual, model.counts.n_dropped, digits),
            *closing_notes(model),
        ]

    def _residual_parts(self, digits: int) -> list[Part]:
        model = self.model
        if model.rows is not None and model.df_residual <= _FEW_DF:
            names = [str(label) for label in model.frame.index[model._counted]]
            values = model._as_fit.weighted_residuals[model._counted]
        elif (spread := model.residual_spread) is not None:
            names, values = ["Min", "1Q", "Median", "3Q", "Max"], spread[1]
        else:
            return []
        return ["Residuals:", Grid.vector(names, format_numbers(values, digits))]


def rlm(
    formula: str,
    data: Any = None,
    *,
    psi: str = "huber",
    k: float | None = None,
    a: float | None = None,
    b: float | None = None,
    c: float | None = None,
    scale_est: str = "MAD",
    k2: float = 1.345,
    init: str = "ls",
    maxit: int = 1000,
    acc: float = 1e-4,
    subset: Any = None,
    weights: Any = None,
    offset: Any = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
) -> RlmResult:
    """Fit a linear model that gives less weight to rows with large residuals, as MASS's rlm.

    Parameters
    ----------
    formula, data
        As for `lm`.
    psi : {"huber", "bisquare", "hampel"}
        Huber's limits the pull of an outlier; the others take it to zero.
    k, a, b, c : float, optional
        Tuning constants: k = 1.345 for Huber; c = 4.685 for bisquare; 2, 4 and 8 for Hampel.
    scale_est : {"MAD", "Huber", "proposal 2"}
        The median absolute residual, or Huber's proposal 2 (under either name).
    k2 : float
        The tuning constant of proposal 2.
    init : {"ls", "lad"}
        Start from least squares, or from least absolute deviations.
    maxit : int
        It is an error to need more iterations than this.
    acc : float
        Stop when the residuals change by less than this share of their length.
    subset, weights, offset, na_action, contrasts, tol, env
        As for `lm`. Weights are inverse variances.

    Returns
    -------
    RlmResult

    Examples
    --------
    >>> from lmpy import datasets, rlm
    >>> prestige = datasets.load("Prestige")
    >>> m = rlm("prestige ~ education + log(income)", data=prestige)
    >>> m.summary().coefficients.round(2)
                  Value  Std. Error  t value
    (Intercept) -100.17       11.33    -8.84
    education      3.97        0.32    12.39
    log(income)   12.03        1.48     8.13
    >>> m.w.idxmin()
    'farmers'
    """
    check_choice("scale_est", scale_est, ("MAD", "Huber", "proposal 2"))
    check_choice("init", init, ("ls", "lad"))
    check_positive("k2", k2)
    check_positive("acc", acc)
    check_count("maxit", maxit, 1)
    check_tol(tol)
    constants = {"k": k, "a": a, "b": b, "c": c}
    tuning = tuning_constants(psi, **constants)
    settings: dict[str, Any] = {"psi": psi, "scale_est": scale_est, "k2": k2}
    settings |= {"init": init, "maxit": maxit, "acc": acc}
    shared = lm_options(subset, weights, offset, na_action, contrasts)
    options = shared | settings | constants | {"tol": tol}
    call, spec, frame, design = prepare_design(rlm, formula, data, env, options)
    problem = Problem.of(spec, frame, design, tol)
    report_rank(spec, problem.start, problem.approximate, tol, singular_ok=True)
    model = _fit(call, spec, frame, problem, settings | {"tuning": tuning})
    if not model.scale:
        warn(_ZERO_SCALE)
    return model


def _fit(
    call: Invocation,
    spec: DesignSpec,
    frame: ModelFrame,
    problem: Problem,
    settings: dict[str, Any],
) -> RlmResult:
    n, rank = len(problem.y), problem.start.rank
    if n <= rank:
        raise LmpyError(f"rlm needs more rows than coefficients, but has {n} for {rank}.")
    from_lad = settings["init"] == "lad"
    start = minimize_absolute(problem).coef if from_lad else problem.start.centred_coef
    end = reweight(problem, start, spec.names, settings)
    solved = problem.factorization(end.coef, end.stddev**2 * (n - rank))
    shared = (call, spec, frame, Counts.of(frame), solved, problem.rule.tol)
    notes = () if end.scale else (_ZERO_SCALE,)
    return RlmResult(*shared, settings, end.scale, end.iterations, end.weights, notes=notes)
