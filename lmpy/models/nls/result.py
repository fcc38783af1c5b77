"""What nls() returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from lmpy.arrays import Array, column_squares
from lmpy.caching import cached_property
from lmpy.design.evaluate import Evaluator
from lmpy.design.frame import ModelFrame
from lmpy.design.layout import make_unique
from lmpy.design.newdata import new_source
from lmpy.design.spec import DesignSpec
from lmpy.design.values import Value
from lmpy.distributions import t_multiplier
from lmpy.errors import LmpyError, check_choice, check_level, listing, warn
from lmpy.fit import Counts
from lmpy.formula.nodes import Name, Unary
from lmpy.formula.parser import parse
from lmpy.formula.terms import split_formula
from lmpy.inference.extract.likelihood import gaussian_log_lik
from lmpy.inference.intervals import coefficient_positions, interval_table
from lmpy.inference.summary import coefficient_table
from lmpy.linalg.factorization import invert_upper
from lmpy.model import Invocation
from lmpy.models.base import Estimate
from lmpy.models.nls import printout
from lmpy.models.nls.curve import Curve
from lmpy.models.nls.inputs import Levels, evaluate_inputs, frame_inputs, take_inputs
from lmpy.models.nls.profile import profile_limit
from lmpy.models.nls.solve import Problem, factor_gradient, minimize
from lmpy.printing.document import Part
from lmpy.printing.tables import AnovaTable
from lmpy.quick import float_frame, float_series, label_index


def parameter_names(sizes: Mapping[str, int]) -> pd.Index:
    """R's names: a parameter's own, numbered if it has several values."""
    names = [
        f"{name}{i + 1 if size else ''}" for name, size in sizes.items() for i in range(size or 1)
    ]
    return label_index(make_unique(names))


@dataclass(frozen=True, eq=False, repr=False)
class NlsResult(Estimate):
    """A nonlinear least-squares fit.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
    df_residual, iterations : int
    formula : str

    Examples
    --------
    >>> from lmpy import datasets, nls
    >>> m = nls("mpg ~ a + b / wt", data=datasets.load("mtcars"), start={"a": 1, "b": 10})
    >>> m.confint("b").round(1)
       2.5 %  97.5 %
    b   37.2    54.5
    """

    text: str
    """The formula as typed, with every digit of its numbers."""
    sizes: dict[str, int]
    levels: Levels
    theta: Array
    bounds: Array
    root: Array
    """This times its transpose is the inverse of J'WJ."""
    rss: float
    max_iter: int
    iterations: int
    tolerance: float

    is_linear = False

    @classmethod
    def build(
        cls,
        call: Invocation,
        spec: DesignSpec,
        frame: ModelFrame,
        curve: Curve,
        levels: Levels,
        start: Array,
        bounds: Array,
        max_iter: int,
    ) -> "NlsResult":
        """Fit a curve to a frame."""
        if frame.n_obs <= len(start):
            raise LmpyError(
                f"nls needs more rows than its {len(start)} parameters, but has {frame.n_obs}."
            )
        problem = _problem(curve, frame, start, bounds)
        try:
            point = minimize(problem, start, np.ones(len(start), dtype=bool), max_iter)
        except LmpyError:
            _check_start(curve, frame, problem)
            raise
        root = invert_upper(factor_gradient(problem, point, np.arange(len(start)))[:-1, :-1])
        notes = []
        if (held := (point.theta == bounds).any(axis=0)).any():
            names = listing(parameter_names(curve.sizes)[held])
            notes.append(f"{names} is at a bound, where standard errors and tests do not hold.")
        if math.sqrt(point.rss) <= problem.noise:
            notes.append("The fit is perfect, so standard errors and tests are rounding noise.")
        shape = (curve.source, dict(curve.sizes), levels, point.theta, bounds, root, point.rss)
        effort = (max_iter, point.iterations, point.offset)
        result = cls(call, spec, frame, Counts.of(frame), *shape, *effort, notes=tuple(notes))
        result.__dict__["_curve"] = curve  # fills the cache
        return result

    def refit(self, frame: ModelFrame) -> "NlsResult":
        """The same curve fitted to a resample, starting from this fit."""
        known = (self._curve, self.levels, self.theta, self.bounds, self.max_iter)
        return self.build(self.call, self.spec, frame, *known)

    @cached_property
    def _curve(self) -> Curve:
        right = split_formula(self.text)[1]
        return Curve(self.text, right, self.sizes, self.spec.learned.functions.get)

    @property
    def design(self) -> NoReturn:
        raise LmpyError("A nonlinear model has no design matrix.")

    @property
    def formula(self) -> str:
        return parse(self.text).text

    def changed_formula(self, change: str) -> str:
        """The formula in which each dot of `change` is that side of this one. Nothing expands."""
        for_dots, text = split_formula(self.text), change
        for side, old in reversed(list(zip(split_formula(change), for_dots))):
            assert old is not None
            if side is None:
                text = f"{old.text} {text}"
                continue
            dots = [n for n in side.walk() if isinstance(n, Name) and n.name == "."]
            for dot in sorted(dots, key=lambda node: node.span, reverse=True):
                piece = old if dot is side or isinstance(old, Name) else Unary("(", old)
                text = text[: dot.span[0]] + piece.text + text[dot.span[1] :]
        return text

    @property
    def coef_array(self) -> Array:
        return self.theta

    @cached_property
    def _names(self) -> pd.Index:
        return parameter_names(self.sizes)

    @property
    def coefficients(self) -> pd.Series:
        return float_series(self.theta.copy(), self._names)

    @property
    def fitted_array(self) -> Array:
        return _values(
            self._curve, self.theta, frame_inputs(self._curve, self.frame), len(self.frame.y)
        )

    @cached_property
    def residual_array(self) -> Array:
        return self.frame.y - self.fitted_array

    def residuals_of_type(self, type: str) -> pd.Series:
        """Residuals of R's types: "response", or "pearson", which have variance 1."""
        check_choice("type", type, ("response", "pearson"))
        if type == "response":
            return self.residuals
        roots = 1.0 if self.frame.weights is None else np.sqrt(self.frame.weights)
        return self.frame.labelled(self.residual_array * roots / (self.sigma() or math.nan))

    @property
    def df_residual(self) -> int:
        return self.counts.n_obs - len(self.theta)

    def predict(self, newdata: Any = None) -> pd.Series:  # type: ignore[override]
        """The curve at new rows, NaN where a value is missing; or at the rows of the fit."""
        if newdata is None:
            return self.fitted_values
        source = new_source(newdata)
        inputs = evaluate_inputs(self._curve, Evaluator(source, self.spec.learned), self.levels)
        return float_series(
            _values(self._curve, self.theta, inputs, len(source.index)), source.index
        )

    def deviance(self) -> float:
        """The weighted residual sum of squares."""
        return self.rss

    def sigma(self) -> float:
        """The residual standard error."""
        return math.sqrt(self.rss / self.df_residual)

    def log_lik(self) -> float:
        """The Gaussian log-likelihood at its maximum."""
        return gaussian_log_lik(self.rss, self.counts.n_obs, self.counts.sum_log_weights)

    def aic(self, k: float = 2.0) -> float:
        """Akaike's information criterion, counting sigma as a parameter."""
        return -2 * self.log_lik() + k * (len(self.theta) + 1)

    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self.aic(math.log(self.counts.n_obs))

    def measures(self) -> dict[str, float]:
        """The row that `glance` shows."""
        return {
            "sigma": self.sigma(),
            "fin_tol": self.tolerance,
            "log_lik": self.log_lik(),
            "aic": self.aic(),
            "bic": self.bic(),
            "deviance": self.rss,
            "df_residual": self.df_residual,
            "nobs": self.counts.n_obs,
        }

    @property
    def _errors(self) -> Array:
        return np.asarray(self.sigma() * np.sqrt(column_squares(self.root.T)))

    def vcov(self) -> pd.DataFrame:
        """The covariance of the parameters, from the curve's linear approximation."""
        matrix = self.sigma() ** 2 * (self.root @ self.root.T)
        return float_frame(matrix, self._names, self._names)

    def summary(self) -> printout.NlsSummary:
        """The parameters with their tests, printed as R prints them."""
        table = coefficient_table(self.theta, self._errors, self.df_residual, self._names)
        return printout.NlsSummary(self, table, self.sigma())

    def confint(self, parm: Any = None, level: float = 0.95, type: str = "profile") -> pd.DataFrame:
        """Intervals from the "profile" of the sum of squares, as in R, or symmetric "wald" ones."""
        check_level(level)
        check_choice("type", type, ("profile", "wald"))
        chosen = coefficient_positions(self._names, parm)
        t = t_multiplier(level, self.df_residual)
        limits = self.theta[chosen] + np.outer([-t, t], self._errors[chosen])
        if type == "profile":
            if self.rows is None:
                raise LmpyError('Profile intervals need the rows of the data. Use type="wald".')
            self._profile(limits, chosen, t * self.sigma())
        return interval_table(limits[0], limits[1], self._names[chosen], level)

    def _profile(self, limits: Array, chosen: Array, reach: float) -> None:
        problem = _problem(self._curve, self.frame, self.theta, self.bounds)
        if math.sqrt(self.rss) <= problem.noise:
            return
        for place, j in enumerate(chosen):
            wald = reach * self.root @ self.root[j] / np.linalg.norm(self.root[j])
            limits[:, place] = [
                profile_limit(problem, self.theta, j, side, self.rss, reach**2, self.max_iter)
                for side in (-wald, wald)
            ]
        if (open_ended := np.isnan(limits).any(axis=0)).any():
            warn(
                f"A limit of {listing(self._names[chosen[open_ended]])} is NaN: the sum of squares "
                "never rises enough on that side, or cannot be followed. The data may not bound it."
            )

    def anova(self, *others: "NlsResult") -> AnovaTable:
        """F tests between nested nonlinear models."""
        if not others or not all(isinstance(other, NlsResult) for other in others):
            raise LmpyError("anova() of a model from nls() compares it with others from nls().")
        return printout.compare([self, *others])

    def _parts(self) -> list[Part]:
        return printout.model_parts(self)


def _values(curve: Curve, theta: Array, inputs: list[Value], n: int) -> Array:
    with np.errstate(all="ignore"):
        return np.full(n, curve(theta, inputs)[0], dtype=float)


def _problem(curve: Curve, frame: ModelFrame, start: Array, bounds: Array) -> Problem:
    inputs, y, weights = frame_inputs(curve, frame), frame.y, frame.weights
    if weights is not None and not weights.all():
        inputs, y, weights = take_inputs(inputs, weights > 0), y[weights > 0], weights[weights > 0]
    roots = None if weights is None else np.sqrt(weights)
    return Problem(curve, inputs, y, roots, list(parameter_names(curve.sizes)), start, bounds)


def _check_start(curve: Curve, frame: ModelFrame, problem: Problem) -> None:
    """If a fit failed because the curve is undefined from the start, say where."""
    bad = ~np.isfinite(_values(curve, problem.start, frame_inputs(curve, frame), len(frame.y)))
    if len(rows := np.flatnonzero(bad if frame.weights is None else bad & (frame.weights > 0))):
        raise LmpyError(
            f"{curve.node.text} is undefined or infinite in {frame.name_rows(rows)} at the start, "
            f"{problem.describe(problem.start)}."
        ) from None
