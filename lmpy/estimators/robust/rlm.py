"""rlm(): robust regression by M-estimation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.design.call import Invocation, lm_options, prepare_design
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.gram import gram
from lmpy.design.least_squares import report_rank
from lmpy.design.matrix import design_of
from lmpy.design.sandwich_request import VcovType
from lmpy.design.spec import DesignSpec
from lmpy.estimators.methods import Result
from lmpy.estimators.robust.absolute import minimize_absolute
from lmpy.estimators.robust.lad import coefficient_lines, rounded_grid
from lmpy.estimators.robust.problem import RobustProblem
from lmpy.estimators.robust.reweighting import PSI, reweight, tuning_constants
from lmpy.inference.summary import Summary, model_notes
from lmpy.inference.summary_layout import FEW_DF, dropped_lines, residual_error_lines
from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_number, format_numbers
from lmpy.protocol import HasScores, hat_values
from lmpy.support.argument_types import ClusterLike, ColumnLike, DataLike, RowLabels
from lmpy.support.arrays import Array, quartiles
from lmpy.support.caching import cached_property
from lmpy.support.calls import one_call
from lmpy.support.cautions import Caution
from lmpy.support.checks import check_choice, check_count, check_positive, check_tol
from lmpy.support.errors import LmpyError, warn

_FLAT = 1e-9
_ZERO_SCALE = Caution(
    "perfect fit",
    "At least half of the rows lie exactly on the fit, so the scale is 0 and the standard errors "
    "are undefined.",
)


@dataclass(frozen=True, eq=False, repr=False)
class RlmResult(Result, HasScores):
    """A robust fit by M-estimation.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
    scale : float
        The robust estimate of the errors' scale: MASS's ``s``.
    w : Series
        The final robustness weights, from 1 for an ordinary row down to 0.
    iterations : int
    stddev_df : int
        The degrees of freedom of its tests and intervals. They are fewer than `df_residual`, since
        a robust standard error is less certain than that of least squares.
    """

    settings: dict[str, Any]
    scale: float
    iterations: int
    weight_array: Array | None = field(metadata={"per_row": True})
    stddev: float
    """The scale that the standard errors use."""
    stddev_df: int

    headers = ("Value", "Std. Error", "t value")
    own_attributes = ("w", "scale", "iterations", "stddev_df")

    @property
    def w(self) -> pd.Series:
        """The final robustness weights, NaN where the prior weight is zero."""
        return self.frame.labelled(self._robustness(np.nan))

    def _robustness(self, uncounted: float) -> Array:
        weights = np.full(len(self.frame.y), uncounted)
        weights[self.frame.counted] = self.weight_array
        return weights

    @property
    def variance(self) -> float:
        return self.stddev**2

    def special_covariance(self) -> Covariance:
        return Covariance(self, DegreesOfFreedom(self.stddev_df))

    @property
    def error_scale(self) -> float:
        return self.scale

    @property
    def residual_spread(self) -> tuple[bool, Array] | None:
        if self.rows is None:
            return self.counts.residual_spread
        return self.counts.weighted, quartiles(self.rows.of_counted(self.weighted_residuals))

    def _at_residuals(self, function: Callable[..., Array]) -> Array:
        if not self.scale:
            raise LmpyError(_ZERO_SCALE)
        return function(np.abs(self.weighted_residuals) / self.scale, **self.settings["tuning"])

    def _products_under(self, weights: Array) -> Array:
        """Q'DQ, where the diagonal D of `weights` may have either sign."""
        basis, weights = self.factorization.to_orthonormal, self.frame.weighted(weights)
        up, down = (gram(self.centred_design, np.maximum(s * weights, 0)) for s in (1, -1))
        return np.asarray(basis.T @ (up - down) @ basis)

    @property
    def score_values(self) -> Array:
        return super().score_values * self._at_residuals(PSI[self.settings["psi"]].weight)

    @cached_property
    def bread(self) -> Array:
        """The inverse slope of the scores, with psi's mean slope in any direction that has none.

        That is so for a level whose rows all lie where psi is flat, as a discordant pair does.
        """
        slopes = self._at_residuals(PSI[self.settings["psi"]].slope)
        values, vectors = np.linalg.eigh(self._products_under(slopes))
        values[np.abs(values) < _FLAT] = self.frame.of_counted(slopes).mean()
        return np.asarray(vectors / values @ vectors.T)

    @cached_property
    def leverage(self) -> Array:
        """The hat values of the last weighted least-squares fit."""
        weights = self._robustness(0.0)
        inverse = np.linalg.inv(self._products_under(weights))
        basis = self.factorization.to_orthonormal @ np.linalg.cholesky(inverse)
        return hat_values(self.centred_design, basis, self.frame.weighted(weights))

    def measures(self) -> dict[str, Any]:
        return {"converged": True}

    def summary_extras(self, covariance: Covariance) -> dict[str, Any]:
        return {"stddev": self.stddev}

    def summary_parts(self, summary: Summary, digits: int, stars: bool) -> list[Part]:
        return [
            *("", f"Call: {self.call.text}"),
            *self._residual_parts(digits),
            *("", "Coefficients:", rounded_grid(summary.coefficients, digits, 7), ""),
            *residual_error_lines(self.scale, self.df_residual, self.counts.n_dropped, digits),
            *note_lines(summary.notes),
        ]

    def _residual_parts(self, digits: int) -> list[Part]:
        if self.rows is not None and self.df_residual <= FEW_DF:
            names = [str(label) for label in self.rows.of_counted(self.rows.index)]
            values = self.rows.of_counted(self.weighted_residuals)
        elif (spread := self.residual_spread) is not None:
            names, values = ["Min", "1Q", "Median", "3Q", "Max"], spread[1]
        else:
            return []
        return ["Residuals:", Grid.vector(names, format_numbers(values, digits))]

    def refit(self, frame: ModelFrame) -> "RlmResult":
        """Fit other rows of this design, with this fit's psi and settings."""
        problem = RobustProblem.of(self.spec, frame, design_of(self.spec, frame), self.tol)
        return _fit(self.call, self.spec, frame, problem, self.settings)

    def _parts(self) -> list[Part]:
        return [
            *("Call:", self.call.text, f"Converged in {self.iterations} iterations"),
            *coefficient_lines(self),
            *dropped_lines(self.counts.n_dropped),
            f"Scale estimate: {format_number(float(f'{self.scale:.3g}'))} ",
            *note_lines(model_notes(self)),
        ]


@one_call
def rlm(
    formula: str,
    data: DataLike | None = None,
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
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
    vcov: VcovType | None = None,
    cluster: ClusterLike | None = None,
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
    drop : label or list of labels, optional
        Rows to leave out, by their index labels.
    vcov, cluster : optional
        The model's default covariance, as the `type` and `cluster` of `vcov`.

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
    shared = lm_options(subset, weights, offset, na_action, contrasts, drop)
    options = shared | settings | constants | {"tol": tol}
    options |= {"vcov": vcov, "cluster": cluster}
    call, spec, frame, design = prepare_design(rlm, formula, data, env, options)
    problem = RobustProblem.of(spec, frame, design, tol)
    report_rank(spec, problem.start, problem.approximate, tol, singular_ok=True)
    model = _fit(call, spec, frame, problem, settings | {"tuning": tuning})
    if not model.scale:
        warn(_ZERO_SCALE.text)
    return model


def _fit(
    call: Invocation,
    spec: DesignSpec,
    frame: ModelFrame,
    problem: RobustProblem,
    settings: dict[str, Any],
) -> RlmResult:
    n, rank = len(problem.y), problem.start.rank
    if n <= rank:
        raise LmpyError(f"rlm needs more rows than coefficients, but has {n} for {rank}.")
    from_lad = settings["init"] == "lad"
    start = minimize_absolute(problem).coef if from_lad else problem.start.centred_coef
    end = reweight(problem, start, spec.names, settings)
    solved = problem.basis(end.coef)
    shared = (call, spec, frame, Counts.of(frame), solved, problem.rule.tol)
    notes = () if end.scale else (_ZERO_SCALE,)
    found = (end.scale, end.iterations, end.weights, end.stddev, end.stddev_df)
    return RlmResult(*shared, settings, *found, notes=notes)
