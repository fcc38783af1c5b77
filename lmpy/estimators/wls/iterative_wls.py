"""iterative_wls(): weighted least squares, with a variance function learned from the residuals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from lmpy.design.call import lm_options, prepare_design
from lmpy.design.frame import Counts
from lmpy.design.least_squares import least_squares, report_rank
from lmpy.design.newdata import NewRows, new_rows
from lmpy.design.sandwich_request import VcovType
from lmpy.diagnostics.variance import suitable_sandwich
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.wls.function import VarianceIndex, VarianceLearner, read_curve, without_data
from lmpy.linalg.rank import NOISE
from lmpy.protocol import LeastSquares
from lmpy.support.argument_types import ClusterLike, ColumnLike, DataLike, RowLabels
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.cautions import Caution, Note
from lmpy.support.checks import check_choice, check_count, check_positive, check_tol
from lmpy.support.errors import LmpyError, name_rows, warn
from lmpy.support.threads import progress

_MIN_DF = 5
_FULL_STEPS = 15
_ADVICE = 'A simple formula as variance=, with method="log", settles most surely.'
_FEW_DF = 50
_TOO_FEW = Caution(
    "few rows",
    "With so few rows the variance function is uncertain, and prediction intervals are too narrow.",
)


@dataclass(frozen=True, eq=False, repr=False)
class IterativeWlsResult(LmResult):
    """The final weighted fit, whose prediction intervals follow its variance function.

    It is an `LmResult`, with weights of one over the estimated variances.

    Attributes
    ----------
    weights : Series
    iterations : int
    """

    index: VarianceIndex | None
    curve: tuple[Array, Array] | None
    log: bool
    factor: float
    iterations: int

    learns_weights = True
    own_attributes = ("weights", "variance_function", "iterations")

    @property
    def covariance_request(self) -> tuple[Any, Any]:
        """A sandwich by default, as the classical errors hold only if the weights are right."""
        vcov, cluster = super().covariance_request
        if vcov is None and cluster is None and self.rows is not None:
            return suitable_sandwich(self), None
        return vcov, cluster

    @property
    def weights(self) -> pd.Series:
        """The final weights: any given weight over the estimated variance."""
        return self.frame.labelled(np.array(self.frame.weights))

    def variance_function(self, newdata: Any = None, *, offset: Any = None) -> pd.Series:
        """The estimated variance of an observation of weight 1, on new rows or those of the fit."""
        if newdata is None:
            frame = self.frame
            rows = NewRows(frame.source.take(frame.positions), self.design, frame.offset, None)
            ratio = self.variance_ratio(rows, self.fitted_array)
            return frame.labelled(self.variance * ratio)
        rows = new_rows(self.spec, newdata, offset)
        mean = self.linear_predictor(rows.design) + (0.0 if rows.offset is None else rows.offset)
        return rows.labelled(self.variance * self.variance_ratio(rows, mean))

    def variance_ratio(self, rows: NewRows, mean: Array) -> Array:
        values = mean if self.index is None else self.index.on_new_rows(rows)
        values = values if self.curve is None else read_curve(self.curve, values)
        if self.log:
            with np.errstate(over="ignore"):
                return np.asarray(self.factor * np.exp(values))
        if len(bad := np.flatnonzero(values <= 0)):
            where = name_rows(rows.source.index, bad if rows.rows is None else rows.rows[bad])
            warn(f"The variance function is not positive in {where}, so it is NaN there.")
        return np.where(values > 0, self.factor * values, np.nan)


@one_call
def iterative_wls(
    formula: str,
    data: DataLike | None = None,
    *,
    variance: str | None = None,
    method: Literal["log", "squared"] = "log",
    maxit: int = 100,
    acc: float = 1e-3,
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
) -> IterativeWlsResult:
    """Fit, estimate the variance from the residuals, reweight, and repeat until the fit settles.

    Parameters
    ----------
    formula, data
        As for `lm`.
    variance : str, optional
        A variable, such as ``"x"``, for a smoothing spline in it; or a one-sided formula, such
        as ``"~ x + g"``, for a regression. By default, a spline in the model's only variable, or
        in the fitted values if it has several.
    method : {"log", "squared"}
        Fit the logs of the squared residuals, which outliers disturb less, or the squared
        residuals themselves. A formula is linear in the log variance or the variance.
    maxit : int
        It is an error to need more iterations than this.
    acc : float
        Stop when no coefficient moves by this share of its standard error.
    subset, weights, offset, na_action, contrasts, tol, env
        As for `lm`. A row's variance is the variance function over its weight.
    drop : label or list of labels, optional
        Rows to leave out, by their index labels.
    vcov, cluster : optional
        The model's default covariance, as the `type` and `cluster` of `vcov`. With neither it is
        HC3, or HC4 if some leverages are high. "const" takes the weights as right and as known.

    Returns
    -------
    IterativeWlsResult
        An `LmResult` that also has ``variance_function(newdata)`` and ``weights``.

    Examples
    --------
    >>> from lmpy import datasets, iterative_wls
    >>> cats = datasets.load("cats")
    >>> m = iterative_wls("Hwt ~ Bwt", data=cats, variance="~ Bwt")
    >>> m.variance_function({"Bwt": [2.0, 3.5]}).round(1).tolist()
    [1.2, 3.4]
    """
    if variance is not None and (not isinstance(variance, str) or "~" in variance.strip()[1:]):
        raise LmpyError(
            'variance must be a string: a variable such as "x", or a one-sided formula such as '
            '"~ x + g".'
        )
    check_choice("method", method, ("log", "squared"))
    check_count("maxit", maxit, 1)
    check_positive("acc", acc)
    check_tol(tol)
    options = lm_options(subset, weights, offset, na_action, contrasts, drop)
    options |= {"variance": variance, "method": method, "maxit": maxit, "acc": acc, "tol": tol}
    options |= {"vcov": vcov, "cluster": cluster}
    call, spec, frame, design = prepare_design(iterative_wls, formula, data, env, options)
    (solved,), approximate = least_squares(design, frame.target, frame.weights, spec.rank_rule(tol))
    report_rank(spec, solved, approximate, tol, singular_ok=True)
    start = LeastSquares(call, spec, frame, Counts.of(frame), solved, tol)
    _check_residuals(start)
    learner = VarianceLearner(call, spec, frame, variance, method)
    return _iterate(start, learner, maxit, acc)


def _check_residuals(fit: LeastSquares) -> None:
    if fit.df_residual < _MIN_DF:
        raise LmpyError(
            f"A variance function needs at least {_MIN_DF} residual degrees of freedom, not "
            f"{fit.df_residual}."
        )
    if fit.goodness.perfect:
        raise LmpyError("The fit is perfect, so there is no variance to estimate.")


def _iterate(
    fit: LeastSquares, learner: VarianceLearner, maxit: int, acc: float
) -> IterativeWlsResult:
    variances = np.full(len(fit.frame.y), fit.variance)
    for iteration in progress(range(1, maxit + 1), None, "iterative_wls"):
        estimate = learner.learn(fit, variances)
        # The mean of logs is biased by a constant, so the level is set to make sigma about 1.
        factor = float((learner.prior / estimate) @ fit.residual_array**2) / fit.df_residual
        before, last, variances = fit, variances, factor * estimate
        if not variances.min() > NOISE * variances.max():
            raise LmpyError(f"iterative_wls did not converge: variances fall to zero. {_ADVICE}")
        steady = np.abs(np.log(variances / last)).mean() < 10 * acc
        fit = fit.refit(replace(fit.frame, weights=learner.prior / variances))
        if steady and not learner.held_back and _distance(before, fit) <= acc:
            shared = (fit.call, fit.spec, fit.rows, fit.counts, fit.factorization, fit.tol)
            curve = learner.curve and without_data(learner.curve)
            notes: tuple[Note, ...] = (_note(learner), *[_TOO_FEW] * (fit.df_residual < _FEW_DF))
            function = (learner.index, curve, learner.log, factor)
            return IterativeWlsResult(*shared, *function, iteration, notes=notes)
        if iteration > _FULL_STEPS:  # half steps break a cycle
            variances = np.sqrt(last) * np.sqrt(variances)
            fit = fit.refit(replace(fit.frame, weights=learner.prior / variances))
    raise LmpyError(f"iterative_wls did not converge in {maxit} iterations. {_ADVICE}")


def _distance(before: LeastSquares, after: LeastSquares) -> float:
    """The most that any combination of the coefficients has moved, in standard errors."""
    moves = after.residual_array - before.residual_array
    return math.sqrt(moves**2 @ np.asarray(after.frame.weights) / after.variance)


def _note(learner: VarianceLearner) -> str:
    subject = "the fitted values" if learner.index is None else learner.index.call.formula
    model = f"the regression {subject}" if learner.by_formula else f"a spline in {subject}"
    squares = "log squared" if learner.method == "log" else "squared"
    return f"The weights come from {model}, fitted to the {squares} residuals."
