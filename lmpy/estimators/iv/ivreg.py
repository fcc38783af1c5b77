"""ivreg(): instrumental variables by two-stage least squares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.data.contrasts import ContrastsLike
from lmpy.design.call import Invocation, lm_options, prepare_design
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.least_squares import least_squares, report_rank
from lmpy.design.matrix import design_of
from lmpy.design.sandwich_request import VcovType
from lmpy.design.spec import DesignSpec
from lmpy.estimators.iv.instrument_tests import Stages
from lmpy.estimators.iv.instrumented import Instrumented, instrumented_fields
from lmpy.estimators.iv.two_stage import Stack, instruments_spec, solve_stages
from lmpy.estimators.methods import Result
from lmpy.estimators.panel.printout import ivreg_layout
from lmpy.formula.parts import expander
from lmpy.inference.summary import Summary
from lmpy.linalg.householder import factor_columns
from lmpy.printing.document import Part
from lmpy.protocol import Goodness, HasSquares
from lmpy.protocol.goodness import goodness_of
from lmpy.support.argument_types import ClusterLike, ColumnLike, DataLike, RowLabels
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.calls import one_call
from lmpy.support.checks import check_tol
from lmpy.support.errors import warn


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IvregResult(Result, Instrumented):
    """A fit by two-stage least squares. Its summary has ``diagnostics``.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
        The residuals are those of the real regressors, not of their projections.
    r_squared, adj_r_squared : float
        They are negative when the residuals vary more than the response.
    """

    total_squares: float

    own_attributes = ("first_stage",)
    residual_spread = HasSquares.residual_spread

    @cached_property
    def stages(self) -> Stages:
        frame = self.frame
        assert self.first is not None
        return Stages(self.first, design_of(self.first.spec, frame), self.design, frame.target)

    @cached_property
    def goodness(self) -> Goodness:
        """F is the Wald test of the slopes."""
        solved, intercept, n = self.factorization, self.spec.terms.intercept, self.counts.n_obs
        fit = goodness_of(solved, intercept, n)
        if fit.fstatistic is None or fit.constant:
            return fit
        adjusted = 1 - self.variance * (n - intercept) / self.total_squares
        return fit._replace(r_squared=1 - self.rss / self.total_squares, adj_r_squared=adjusted)

    def summary_parts(self, summary: Summary, digits: int, stars: bool) -> list[Part]:
        return ivreg_layout(summary, digits, stars, self.instrument_notes(summary.covariance))

    def refit(self, frame: ModelFrame) -> "IvregResult":
        """Fit two-stage least squares to other rows of the design."""
        assert self.first is not None
        return _fit(self.call, self.spec, self.first.spec, frame, self.tol)[0]


@one_call
def ivreg(
    formula: str,
    data: DataLike | None = None,
    *,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: ContrastsLike | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
    vcov: VcovType | None = None,
    cluster: ClusterLike | None = None,
) -> IvregResult:
    """Fit a linear model with instrumental variables, by two-stage least squares.

    Parameters
    ----------
    formula : str
        ``"y ~ x + w | z + w"``: the regressors, then all the instruments, the exogenous
        regressors among them. Or in three parts, ``"y ~ exogenous | endogenous | instruments"``.
    data, subset, weights, offset, na_action, contrasts, tol, env, drop, vcov, cluster
        As for `lm`.

    Returns
    -------
    IvregResult
        Its summary has ``diagnostics``: the weak-instrument, Wu-Hausman and Sargan tests. When
        the instruments are weak, the tests and intervals are Anderson and Rubin's. `confint` takes
        ``type="wald"`` or ``"anderson-rubin"`` to choose. `first_stage` gives the first stage.

    Examples
    --------
    >>> from lmpy import datasets, ivreg
    >>> smoking = datasets.load("CigarettesSW")
    >>> m = ivreg("log(packs) ~ log(price/cpi) | I(tax/cpi)", smoking, subset="year == 1995")
    >>> m.coefficients.round(2).tolist()
    [10.04, -1.15]
    """
    check_tol(tol)
    options = lm_options(subset, weights, offset, na_action, contrasts, drop)
    options |= {"tol": tol, "vcov": vcov, "cluster": cluster}
    call, spec, frame, _ = prepare_design(ivreg, formula, data, env, options, expander("ivreg"))
    return fit_two_stages(call, spec, frame, tol)


def fit_two_stages(
    call: Invocation, spec: DesignSpec, frame: ModelFrame, tol: float
) -> IvregResult:
    """The fit of a prepared formula that has instruments and absorbs nothing."""
    model, approximate = _fit(call, spec, instruments_spec(spec, frame), frame, tol)
    report_rank(spec, model.factorization, approximate, tol, singular_ok=True)
    if not model.endogenous:
        warn("No regressor is endogenous: the instruments hold them all, so this is least squares.")
    return model


def _fit(
    call: Invocation, spec: DesignSpec, instruments: DesignSpec, frame: ModelFrame, tol: float
) -> tuple[IvregResult, Array]:
    stack = Stack.of(spec, instruments, frame, tol)
    whole = least_squares(stack.design, frame.target, frame.weights, stack.rule)[0][0]
    first, solved, approximate = solve_stages(spec, stack, whole, tol)
    constant = np.arange(int(spec.terms.intercept))
    null = factor_columns(whole, stack.places[constant], spec.rank_rule(tol, constant))
    own: dict[str, Any] = instrumented_fields(first) | {"total_squares": null.rss}
    return IvregResult(call, spec, frame, Counts.of(frame), solved, tol, **own), approximate
