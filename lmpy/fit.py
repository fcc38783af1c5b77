"""A least-squares fit, and the driver that picks a solver for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, column_sums, interpolated_quantiles
from lmpy.caching import cached_property
from lmpy.design.frame import ModelFrame
from lmpy.design.gram import gram, mixed_gram
from lmpy.design.matrix import Chunk, DesignMatrix
from lmpy.design.newdata import NewRows
from lmpy.design.spec import DesignSpec
from lmpy.errors import LmpyError, listing, warn
from lmpy.linalg.crossproducts import factor_cross_products
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.householder import factor_columns, factor_dense
from lmpy.linalg.rank import RankRule
from lmpy.linalg.refine import needs_refinement, refine
from lmpy.model import Model
from lmpy.parallel import blas_for

F = TypeVar("F", bound=Callable[..., Any])

MAX_DENSE_CELLS = 30_000
_SHIFT_SAMPLE = 256
_LEVERAGE_NOISE = 1e-10


@dataclass(slots=True)
class Counts:
    """What inference needs to know about the rows, so that it can do without them."""

    n_obs: int
    n_dropped: int
    weighted: bool
    sum_log_weights: float
    residual_spread: tuple[bool, Array] | None = None

    @classmethod
    def of(cls, frame: ModelFrame) -> "Counts":
        """Count the rows of a frame."""
        w, n_obs = frame.weights, frame.n_obs
        log_sum = 0.0 if w is None else float(np.log(w if n_obs == len(w) else w[w > 0]).sum())
        return cls(n_obs, len(frame.dropped), w is not None, log_sum)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Model):
    """A linear model fitted by least squares."""

    factorization: Factorization
    counts: Counts
    tol: float
    path: pd.DataFrame | None = field(default=None, kw_only=True)
    """The moves by which step() reached this model, if it did."""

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

    @cached_property
    def variance(self) -> float:
        """The estimate of the error variance, NaN if there are no degrees of freedom for it."""
        df = self.df_residual
        return self.factorization.rss / df if df > 0 else np.nan

    @cached_property
    def centred_design(self) -> DesignMatrix:
        """The design with the factorization's shift, for products that must not lose digits."""
        return self.design.shifted(self.factorization.shift)

    def _centred_predictor(self, centred: DesignMatrix) -> Array:
        return centred.dot(self.factorization.spread(self.factorization.centred_coef))

    def linear_predictor(self, design: DesignMatrix) -> Array:
        solved = self.factorization
        return self._centred_predictor(design.shifted(solved.shift)) + solved.y_shift

    @cached_property
    def residual_array(self) -> Array:
        residuals = self.frame.target - self.factorization.y_shift
        residuals -= self._centred_predictor(self.centred_design)
        if self.df_residual == 0:  # the fit is exact, and the rest is rounding noise
            residuals[slice(None) if self.frame.weights is None else self.frame.weights > 0] = 0.0
        return residuals

    @property
    def weighted_residuals(self) -> Array:
        """The residuals times the square roots of the weights. Never write to it."""
        weights = self.frame.weights
        return self.residual_array if weights is None else self.residual_array * np.sqrt(weights)

    @property
    def residual_spread(self) -> tuple[bool, Array] | None:
        """Whether the weights vary, and the weighted residuals' quartiles, if these are known."""
        if self.rows is None:
            return self.counts.residual_spread
        weights = self.rows.weights
        varied = weights is not None and bool(weights.min() != weights.max())
        return varied, quartiles(self.weighted_residuals)

    @cached_property
    def leverage(self) -> Array:
        """The hat values of the kept rows: 0 at zero weight, and exactly 1 where a row is fitted
        by a coefficient of its own. Never write to it."""
        solved = self.factorization
        hat = self.centred_design.row_norms(solved.spread(solved.centred_inverse))
        if self.frame.weights is not None:
            hat *= self.frame.weights
        hat[hat > 1 - _LEVERAGE_NOISE] = 1.0
        return hat

    def variance_ratio(self, rows: ModelFrame | NewRows, mean: Array) -> Array | None:
        """New observations' variances as multiples of `variance`, if the model estimates them."""
        return None

    def on_columns(self, columns: Array) -> Factorization:
        """The fit to some of the design's columns, in the given order, without the rows."""
        return factor_columns(self.factorization, columns, self.spec.rank_rule(self.tol, columns))


def quartiles(values: Array) -> Array:
    """The minimum, quartiles and maximum."""
    return interpolated_quantiles(values, np.arange(5) / 4)


def generic(function: F) -> F:
    """Let a function of a least-squares fit defer to any other result's method of its name."""
    name = function.__name__

    @wraps(function)
    def dispatch(model: Any, /, *arguments: Any, **options: Any) -> Any:
        if isinstance(model, Fit):
            return function(model, *arguments, **options)
        method = getattr(model, name, None) if type(model).__module__.startswith("lmpy.") else None
        if not callable(method):
            hint = " Take one response from its .responses." if hasattr(model, "responses") else ""
            raise LmpyError(f"{name}() needs a model from lm(), not {type(model).__name__}.{hint}")
        return method(*arguments, **options)

    return cast(F, dispatch)


def least_squares(
    design: DesignMatrix, y: Array, weights: Array | None, rule: RankRule
) -> tuple[list[Factorization], Array]:
    """Fit each column of `y`, or `y` itself if it is a vector, on the design.

    Gives a factorization for each, and the columns dropped for an approximate dependence.
    """
    whole = design.append([y] if y.ndim == 1 else list(y.T))
    if whole.n * whole.p <= MAX_DENSE_CELLS or whole.n <= whole.p:
        with blas_for(whole.n * whole.p**2):
            return _by_householder(whole, design.p, weights, rule)
    shift = choose_shift(whole, weights, rule.intercept)
    shifted = whole.shifted(shift)
    remix = partial(mixed_gram, shifted, weights)
    return factor_cross_products(gram(shifted, weights), remix, shift, design.p, rule)


def choose_shift(design: DesignMatrix, weights: Array | None, intercept: bool) -> Array:
    """Roughly the means of the numeric columns, from a sample of the rows."""
    if not intercept:
        return np.zeros(design.p)
    counted = None if weights is None or weights.all() else np.flatnonzero(weights)
    size = design.n if counted is None else len(counted)
    rows = np.arange(0, size, size // _SHIFT_SAMPLE + 1)
    rows = rows if counted is None else counted[rows]
    sample = design.take(rows)
    shift = np.zeros(design.p)
    plain = Chunk(sample, slice(None)).plain
    shift[design.plain] = _means(plain.T, None if weights is None else weights[rows])
    return _numeric_only(design, shift)


def _means(matrix: Array, weights: Array | None) -> Array:
    if weights is None:
        return column_sums(matrix) / len(matrix)
    return np.dot(weights, matrix) / weights.sum()


def _numeric_only(design: DesignMatrix, shift: Array) -> Array:
    shift[0] = 0.0
    for block in design.coded:
        shift[block.columns] = 0.0
    return shift


def _by_householder(
    whole: DesignMatrix, p: int, weights: Array | None, rule: RankRule
) -> tuple[list[Factorization], Array]:
    raw = whole.dense()
    shift = _numeric_only(whole, _means(raw, weights)) if rule.intercept else np.zeros(whole.p)
    matrix = raw - shift
    if weights is not None:
        matrix *= np.sqrt(weights)[:, None]
    fits, approximate = factor_dense(matrix, shift, p, rule)
    for j, fit in enumerate(fits):
        if needs_refinement(fit):
            fits[j] = refine(fit, raw[:, fit.kept], raw[:, p + j], weights)
    return fits, approximate


def check_tol(tol: float) -> None:
    """Refuse a rank tolerance that cannot be one."""
    if not (isinstance(tol, (int, float, np.floating)) and 0 <= tol < 1):
        raise LmpyError(f"tol must be a number from 0 to below 1, not {tol!r}.")


def report_rank(
    spec: DesignSpec, solved: Factorization, approximate: Array, tol: float, singular_ok: bool
) -> None:
    """Refuse a singular fit if asked to, and warn of columns dropped for a near dependence."""
    if not singular_ok and solved.rank < spec.p:
        names = listing(spec.names[solved.aliased])
        raise LmpyError(f"The fit is singular: {names} can be made from the columns before it.")
    if len(approximate):
        warn(
            f"{listing(spec.names[approximate])} was dropped: it is nearly, but not exactly, a "
            f"combination of the columns before it (tol = {tol:g}). Centring may help."
        )
