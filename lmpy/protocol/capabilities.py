"""What a model may offer. An estimator opts in to a capability by deriving from its class."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeGuard, cast

import numpy as np
import pandas as pd

from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.grouping import Grouping, Way, read_grouping
from lmpy.design.least_squares import solve_frame
from lmpy.design.matrix import DesignMatrix
from lmpy.linalg.factorization import Basis, Factorization
from lmpy.linalg.householder import factor_columns
from lmpy.printing.table import ResultTable
from lmpy.protocol.dispatch import offers, require
from lmpy.protocol.goodness import Goodness, goodness_of
from lmpy.protocol.model import Model
from lmpy.protocol.spread import spread_is_unequal
from lmpy.support.arrays import Array, quartiles
from lmpy.support.caching import cached_property
from lmpy.support.checks import SeedLike
from lmpy.support.tuning import LEVERAGE_NOISE

_UNABSORB = 'Write the absorbed factors before the bar, as in "y ~ x + factor(id)".'


def _has_strata(model: Model) -> bool:
    return "Error(" in model.call.formula


class OneResponse(Model):
    """A vector of coefficients, and one residual for each row."""

    meaning = "a model of one response"

    @classmethod
    def offered_by(cls, model: Model) -> bool:
        return not SeveralResponses.offered_by(model)


class Linear(Model):
    """A mean that is the sum of a formula's terms."""

    meaning = "a linear model's terms and design matrix"
    instead = "predict(), delta_method() and anova() of several fits work without them."

    @classmethod
    def offered_by(cls, model: Model) -> bool:
        return model.is_linear


class AbsorbsFactors(Model):
    """A mean with an effect for each level of some factors, beside the design's coefficients."""

    meaning = "absorbed factors"
    instead = 'Put them after a bar in feols(), as in "y ~ x | id".'

    @classmethod
    def offered_by(cls, model: Model) -> bool:
        return isinstance(model, cls) and bool(model.absorbed_terms)

    @property
    def absorbed_terms(self) -> Sequence[str]:
        """The factors' labels, such as "id" or "state^year"."""
        raise NotImplementedError


def absorbed_terms(model: Model) -> Sequence[str]:
    """The labels of the factors that any model absorbs. Most absorb none."""
    return model.absorbed_terms if offers(model, AbsorbsFactors) else ()


class WholeMean(Model):
    """A mean that the coefficients determine, so that their covariance gives its errors.

    Slopes and differences within a row need no such thing.
    """

    meaning = "a coefficient for every part of the mean"
    instead = _UNABSORB

    @classmethod
    def offered_by(cls, model: Model) -> bool:
        return not AbsorbsFactors.offered_by(model)


class HasScale(Model):
    """An `error_scale`."""

    meaning = "an estimate of the errors' scale"
    instead = "cv() estimates the error of any model."

    @classmethod
    def offered_by(cls, model: Model) -> bool:
        return model.error_scale is not None


@dataclass(frozen=True, eq=False, repr=False)
class SeveralResponses(Model):
    """A model of each response, all on one design."""

    responses: dict[str, Any]
    kept_vcov: Array | None = field(default=None, kw_only=True)
    """The joint sandwich that the fit asked for, in a model that no longer has its rows."""

    meaning = "several responses"
    instead = "Bind them on the left of the formula with cbind()."

    @property
    def residual_products(self) -> Array:
        """The weighted cross-products of the responses' residuals."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class HasCovariance(Model):
    """Coefficients whose classical covariance is `variance` times the inverse of r'r.

    `factorization` holds r, which columns are aliased, and the estimator's own coefficients.
    """

    factorization: Basis
    tol: float
    kept_covariance: Any = field(default=None, kw_only=True)
    """The default covariance of a model that no longer has the rows to compute it."""

    meaning = "a covariance of the coefficients"
    instead = "bootstrap() gives standard errors and intervals for any model."
    tests_intercept: ClassVar[bool] = False
    """Whether R's sequential tests of this estimator start with the intercept."""
    usual_covariance: ClassVar[str | None] = None
    """The kind of its `special_covariance`, which no printout needs to name."""
    has_own_method: ClassVar[bool] = False
    """Whether it may have an `inference_method`."""

    @property
    def variance(self) -> float:
        """The scale of the classical covariance."""
        raise NotImplementedError

    @property
    def coef_array(self) -> Array:
        return self.factorization.coef

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated."""
        return self.factorization.rank

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return self.counts.n_obs - self.factorization.rank

    @property
    def covariance_request(self) -> tuple[Any, Any]:
        """The `vcov=` and `cluster=` that apply when a function is given neither."""
        if self.kept_covariance is not None:
            return cast(tuple[Any, Any], self.kept_covariance.request)
        return self.call.options.get("vcov"), self.call.options.get("cluster")

    @cached_property
    def centred_design(self) -> DesignMatrix:
        """The Jacobian with the factorization's shift, for products that must not lose digits."""
        return self.design.shifted(self.factorization.shift)

    def _centred_predictor(self, centred: DesignMatrix) -> Array:
        return centred.dot(self.factorization.spread(self.factorization.centred_coef))

    def linear_predictor(self, design: DesignMatrix) -> Array:
        solved = self.factorization
        return self._centred_predictor(design.shifted(solved.shift)) + solved.y_shift

    @cached_property
    def residual_array(self) -> Array:
        return self._residuals_from(self._centred_predictor(self.centred_design))

    def _residuals_from(self, centred_fit: Array) -> Array:
        residuals = self.frame.target - self.factorization.y_shift
        residuals -= centred_fit
        if self.df_residual == 0:  # the fit is exact, and the rest is rounding noise
            residuals[self.frame.counted] = 0.0
        return residuals

    def special_covariance(self) -> Any:
        """The `Covariance` under the model's own assumptions, if it is not the classical one."""
        return None

    def inference_method(self, covariance: Any, type: str | None) -> Any:
        """The `OwnMethod` that replaces Wald's tests and intervals, if any does.

        `type` is the one of `interval_types` that the user named, if they named one.
        """
        return None

    def interval_types(self, covariance: Any) -> tuple[str, ...]:
        """The types that `confint` takes, the default first. `covariance` is any that was given."""
        return ("wald",)

    def own_limits(self, type: str, chosen: Array, level: float, **options: Any) -> Array | None:
        """A row of lower and of upper limits, if the type needs no covariance, as a profile does.

        The options are those of `b` and `seed` that the user gave.
        """
        return None

    def present_terms(self, table: ResultTable) -> ResultTable:
        """The Wald tests of the terms, as R lays them out for this estimator."""
        return table

    def present_models(self, table: ResultTable, models: Sequence[Any]) -> ResultTable:
        """Lay out a comparison of fits as R prints it for this estimator."""
        return table


class ResampledCovariance(HasCovariance):
    """A covariance that has no formula, so that it is estimated only when it is asked for."""

    meaning = "a covariance that comes from resampling"
    instead = "Use bootstrap() to resample other models."

    @property
    def variance(self) -> float:
        return math.nan

    def resampled_covariance(self, b: int, seed: SeedLike) -> Array:
        """The covariance of all the coefficients over b resamples."""
        raise NotImplementedError


class SampleSize(NamedTuple):
    """The counts in a sandwich's small-sample factors and degrees of freedom.

    `clusters` has one for each way of clustering. With `by_fewest`, the least of them gives the
    factor G / (G - 1) of every way and crossing. With `clipped`, negative eigenvalues of the
    coefficients' HC1 matrix under several ways are raised to zero. fixest does both.
    """

    rows: int
    df: int
    clusters: tuple[int, ...]
    by_fewest: bool = False
    clipped: bool = False


class HasScores(HasCovariance):
    """Estimating equations that are a sum over the rows, which gives every sandwich.

    A row's score is its row of `score_design` times its entry of `score_values`.
    """

    meaning = "a score for each row"
    instead = "Leave out vcov= and cluster= for its own covariance."

    @property
    def score_design(self) -> DesignMatrix:
        """The shifted columns that `factorization` factors."""
        return self.centred_design

    @property
    def score_values(self) -> Array:
        """Each kept row's pull on the fit."""
        return self.frame.weighted(self.residual_array)

    @property
    def bread(self) -> Array | None:
        """The inverse slope of the summed scores in the orthonormal basis; None if it is I."""
        return None

    @cached_property
    def leverage(self) -> Array:
        """The hat values of the kept rows: 0 at zero weight, and exactly 1 where a row is fitted
        by a coefficient of its own. Never write to it."""
        return hat_values(self.score_design, self.factorization.to_orthonormal, self.frame.weights)

    def grouping(self, way: Way) -> Grouping:
        """The clusters of the counted rows."""
        return read_grouping(self.frame, way)

    def sample_size(self, groupings: Sequence[Grouping]) -> SampleSize | None:
        """The counts under these ways of clustering, or under none, if not the plain ones."""
        return None

    def cluster_geometry(self, grouping: Grouping) -> tuple[DesignMatrix, Array] | None:
        """A design of the counted rows, and the matrix that makes it orthonormal when weighted.

        Their product spans all that is fitted across these clusters, and its first `rank` columns
        are the model's own. None means that a correction for leverage is out of reach.
        """
        return self.frame.of_counted(self.score_design), self.factorization.to_orthonormal

    def nested_levels(self, grouping: Grouping) -> Array | None:
        """The counted rows' levels of the factor that was swept out of that design, if one was."""
        return None


def hat_values(design: DesignMatrix, basis: Array, weights: Array | None) -> Array:
    """Each row's leverage, where `basis` makes the weighted design orthonormal."""
    return _leverage_from(design.row_norms(basis), weights)


def _leverage_from(hat: Array, weights: Array | None) -> Array:
    if weights is not None:
        hat *= weights
    hat[hat > 1 - LEVERAGE_NOISE] = 1.0
    return hat


class Likelihood(NamedTuple):
    """A maximum of a log-likelihood of `n` values. It compares only with those of an equal key."""

    value: float
    parameters: int
    n: int
    key: Hashable

    def criterion(self, k: float) -> float:
        """The information criterion that charges `k` for each parameter."""
        return -2 * self.value + k * self.parameters


class HasLikelihood(HasCovariance):
    """A fit that maximizes a likelihood."""

    meaning = "a likelihood"
    instead = "cv() and compare() rank any models by their errors of prediction."

    def likelihood(self, reml: bool | None = None) -> Likelihood:
        """The restricted or the full likelihood; by default, the one that was maximized."""
        raise NotImplementedError

    def errors_within(self, other: "HasLikelihood") -> bool:
        """Whether the other model can take on this one's correlation of the errors."""
        return not self.is_correlated and not other.is_correlated


def gaussian_maximum(rss: Any, n: Any, sum_log_weights: Any) -> Any:
    """The greatest log-likelihood of n independent Gaussian errors, for one fit or for arrays."""
    return (sum_log_weights - n * (np.log(2 * math.pi * rss / n) + 1)) / 2


def gaussian_likelihood(model: HasCovariance, rss: float, reml: bool) -> Likelihood:
    """The likelihood of independent Gaussian errors, at the variance that maximizes it."""
    counts, spec = model.counts, model.spec
    n, parameters = (model.df_residual if reml else counts.n_obs), counts.n_obs - model.df_residual
    value = float(gaussian_maximum(rss, n, counts.sum_log_weights)) if rss and n else math.inf
    if not reml:
        return Likelihood(value, parameters + 1, n, "ML")
    for capability in (Linear, WholeMean):
        require(model, capability, "A restricted likelihood")
    solved = model.factorization
    value -= float(np.log(np.abs(solved.r[np.arange(solved.rank), solved.kept])).sum())
    # The restricted likelihood changes even with the coding of a factor.
    codings = {spec.terms.variables[v].text: repr(x.contrast) for v, x in spec.variables.items()}
    columns = frozenset([*spec.terms.term_sets, *codings.items(), parameters])
    return Likelihood(value, parameters + 1, n, ("REML", columns))


class HasSquares(HasScores, HasLikelihood):
    """A fit that minimizes a sum of squares, `rss`, of independent errors."""

    meaning = "a sum of squares of independent errors"
    instead = "cv() measures the error of its predictions."

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares."""
        raise NotImplementedError

    @property
    def variance(self) -> float:
        df = self.df_residual
        return self.rss / df if df > 0 else math.nan

    @property
    def error_scale(self) -> float:
        return math.sqrt(self.variance)

    def likelihood(self, reml: bool | None = None) -> Likelihood:
        return gaussian_likelihood(self, self.rss, bool(reml))

    @property
    def residual_spread(self) -> tuple[bool, Array] | None:
        if self.rows is None:
            return self.counts.residual_spread
        weights = self.rows.weights
        varied = weights is not None and bool(weights.min() != weights.max())
        return varied, quartiles(self.weighted_residuals)

    @cached_property
    def has_unequal_spread(self) -> bool:
        """Whether the residuals show that the errors' variance is not the same at every row."""
        return self.counts.unequal_spread if self.rows is None else spread_is_unequal(self)


class LocallyLinear(HasSquares):
    """Residuals that are those of least squares on `centred_design`, so that they can be checked.

    For a nonlinear mean that design is the tangent plane at the fit.
    """

    meaning = "the residuals of least squares, as in a model from lm() or nls()"

    @classmethod
    def remedy_for(cls, model: Model) -> str:
        if not model.is_linear:
            return "diagnose() checks its residuals, and anova() compares it with other fits."
        # Least squares would estimate something else without the instruments or the strata.
        if getattr(model.spec.terms, "instruments", None) is not None or _has_strata(model):
            return ""
        return _UNABSORB if AbsorbsFactors.offered_by(model) else "Fit the same formula with lm()."

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals are only rounding noise."""
        return self.goodness.perfect


@dataclass(frozen=True, eq=False, repr=False)
class LeastSquares(LocallyLinear):
    """The geometry of least squares: `factorization` gives the fit to any of the columns."""

    factorization: Factorization
    path: pd.DataFrame | None = field(default=None, kw_only=True)
    """The moves by which step() reached this model, if it did."""
    search: Callable[[Array], "LeastSquares"] | None = field(
        default=None, kw_only=True, metadata={"per_row": True}
    )
    """The search that chose this model, repeated on some rows of its source."""

    meaning = "the geometry of least squares, as in a model from lm()"

    @staticmethod
    def on_design_of(model: HasCovariance) -> "LeastSquares":
        """The model itself, or else the least-squares fit to its rows and design."""
        if offers(model, LeastSquares):
            return model
        frame, tol = model.frame, model.tol
        solved = solve_frame(model.spec, frame, tol)
        return LeastSquares(model.call, model.spec, frame, model.counts, solved, tol)

    @property
    def rss(self) -> float:
        return self.factorization.rss

    @cached_property
    def leverage(self) -> Array:
        """The hat values. Their pass over the rows gives the residuals too, so ask for it first."""
        solved = self.factorization
        coef = solved.spread(solved.centred_coef)
        fit, norms = self.centred_design.dot_and_norms(coef, solved.to_orthonormal)
        vars(self).setdefault("residual_array", self._residuals_from(fit))
        return _leverage_from(norms, self.frame.weights)

    @cached_property
    def goodness(self) -> Goodness:
        return goodness_of(self.factorization, self.spec.terms.intercept, self.counts.n_obs)

    def refit(self, frame: ModelFrame) -> Self:
        solved = solve_frame(self.spec, frame, self.tol)
        return replace(self, rows=frame, factorization=solved, counts=Counts.of(frame))

    def on_columns(self, columns: Array) -> Factorization:
        """The fit to some of the design's columns, in the given order, without the rows."""
        return factor_columns(self.factorization, columns, self.spec.rank_rule(self.tol, columns))


def is_ordinary_fit(model: Model) -> TypeGuard[LeastSquares]:
    """Whether a fit to other rows would be plain least squares, with the user's weights."""
    return offers(model, LeastSquares) and not model.learns_weights
