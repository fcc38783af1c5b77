"""What nls() returns."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.data.values import Value
from lmpy.design.call import Invocation
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.matrix import DesignMatrix
from lmpy.design.newdata import NewRows, new_source
from lmpy.design.spec import DesignSpec
from lmpy.estimators.methods import Result
from lmpy.estimators.nls.curve import (
    CurveExpression,
    Levels,
    evaluate_inputs,
    frame_inputs,
    parameter_names,
)
from lmpy.estimators.nls.solve import CurveProblem, factor_gradient, minimize, profile_limit
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Name, Unary
from lmpy.formula.parser import parse
from lmpy.formula.terms import split_formula
from lmpy.inference.summary import Summary, model_notes
from lmpy.inference.summary_layout import residual_error_lines, titled_coefficients
from lmpy.linalg.factorization import Basis
from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_number, format_numbers
from lmpy.printing.table import ResultTable, notes_of
from lmpy.protocol import LocallyLinear, Model, Points
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.cautions import Caution, cautions_among
from lmpy.support.distributions import t_multiplier
from lmpy.support.errors import LmpyError, collected_warnings, listing, warn

_PERFECT = "perfect fit"
_USUAL_LEVELS = (0.9, 0.95, 0.99)


@dataclass(frozen=True, eq=False, repr=False)
class NlsResult(Result, LocallyLinear):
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
    bounds: Array
    squares: float
    max_iter: int
    iterations: int
    tolerance: float
    kept_limits: dict[float, Array] = field(default_factory=dict, kw_only=True)
    """The profile limits at the usual levels, in a model that no longer has its rows."""

    is_linear = False
    own_attributes = ("iterations",)

    @classmethod
    def build(
        cls,
        call: Invocation,
        spec: DesignSpec,
        frame: ModelFrame,
        curve: CurveExpression,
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
        problem = CurveProblem.of(curve, frame, start, bounds)
        try:
            point = minimize(problem, start, np.ones(len(start), dtype=bool), max_iter)
        except LmpyError:
            problem.check_start(frame)
            raise
        r = factor_gradient(problem, point, np.arange(len(start)))[:-1, :-1]
        notes = []
        if (held := (point.theta == bounds).any(axis=0)).any():
            names = parameter_names(curve.sizes)[held]
            text = f"{listing(names)} is at a bound, where standard errors and tests do not hold."
            notes.append(Caution("at a bound", text, tuple(names)))
        if math.sqrt(point.rss) <= problem.noise:
            text = "The fit is perfect, so standard errors and tests are rounding noise."
            notes.append(Caution(_PERFECT, text))
        shared = (call, spec, frame, Counts.of(frame), Basis.at(point.theta, r), 0.0)
        shape = (curve.source, dict(curve.sizes), levels, bounds, point.rss)
        return cls(*shared, *shape, max_iter, point.iterations, point.offset, notes=tuple(notes))

    def refit(self, frame: ModelFrame) -> "NlsResult":
        """Fit the curve to a resample, starting from this fit's parameters."""
        known = (self._curve, self.levels, self.coef_array, self.bounds, self.max_iter)
        return self.build(self.call, self.spec, frame, *known)

    @cached_property
    def _curve(self) -> CurveExpression:
        right = split_formula(self.text)[1]
        return CurveExpression(self.text, right, self.sizes, self.spec.learned.functions.get)

    @property
    def _inputs(self) -> list[Value]:
        return frame_inputs(self._curve, self.frame)

    @property
    def design(self) -> NoReturn:
        raise LmpyError("This needs a design matrix, which a nonlinear model lacks.")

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

    @cached_property
    def coef_names(self) -> pd.Index:
        return parameter_names(self.sizes)

    @property
    def fitted_array(self) -> Array:
        return self._curve.values(self.coef_array, self._inputs, len(self.frame.y))

    @cached_property
    def residual_array(self) -> Array:
        return self.frame.y - self.fitted_array

    @property
    def rss(self) -> float:
        return self.squares

    @property
    def is_perfect(self) -> bool:
        return any(caution.cause == _PERFECT for caution in cautions_among(self.notes))

    @property
    def pearson_array(self) -> Array:
        return self.weighted_residuals / (self.error_scale or math.nan)

    def _jacobian(self, inputs: list[Value], n: int) -> DesignMatrix:
        theta, zeros = self.coef_array, np.zeros(n)
        problem = CurveProblem(self._curve, inputs, zeros, None, theta, self.bounds)
        with np.errstate(all="ignore"):
            slopes = problem.linearized(theta, inputs, zeros)[1:]
        return DesignMatrix(n, len(theta), [(j, (row,)) for j, row in enumerate(slopes)], [])

    @cached_property
    def centred_design(self) -> DesignMatrix:
        return self._jacobian(self._inputs, len(self.frame.y))

    def points(self, newdata: Any, offset: Any, slopes: bool) -> Points:
        if offset is not None:
            raise LmpyError("A nonlinear model takes no offset; put it in the formula.")
        if newdata is None:
            n, inputs = len(self.frame.y), self._inputs
        else:
            source = new_source(newdata)
            evaluator = Evaluator(source, self.spec.learned)
            n, inputs = len(source.index), evaluate_inputs(self._curve, evaluator, self.levels)
        jacobian = self._jacobian(inputs, n) if slopes else DesignMatrix(n, 0, [], [])
        rows = self.frame if newdata is None else NewRows(source, jacobian, None, None)
        return Points(rows, jacobian, self._curve.values(self.coef_array, inputs, n))

    def interval_types(self, covariance: Covariance | None) -> tuple[str, ...]:
        return ("profile", "wald") if covariance is None else ("wald",)

    def own_limits(self, type: str, chosen: Array, level: float, **options: Any) -> Array:
        if self.rows is not None:
            limits = self._profile_limits(chosen, level)
        elif level in self.kept_limits:
            limits = self.kept_limits[level][:, chosen]
        else:
            raise LmpyError(
                f'Profile intervals at level {level:g} need the rows of the data. Use type="wald".'
            )
        if len(names := self.coef_names[chosen[np.isnan(limits).any(axis=0)]]):
            warn(
                f"A limit of {listing(names)} is NaN: the sum of squares never rises enough on "
                "that side, or cannot be followed. The data may not bound it."
            )
        return limits

    def _profile_limits(self, chosen: Array, level: float) -> Array:
        theta, root = self.coef_array, self.factorization.inverse
        problem = CurveProblem.of(self._curve, self.frame, theta, self.bounds)
        reach = t_multiplier(level, self.df_residual) * self.error_scale
        limits = np.tile(theta[chosen], (2, 1))
        for place, j in enumerate(chosen if math.sqrt(self.rss) > problem.noise else ()):
            wald = reach * root @ root[j] / np.linalg.norm(root[j])
            limits[:, place] = [
                profile_limit(problem, theta, j, side, self.rss, reach**2, self.max_iter)
                for side in (-wald, wald)
            ]
        return limits

    def portable(self) -> Model:
        kept: Any = super().portable()
        every, limits = np.arange(len(self.coef_array)), dict(self.kept_limits)
        for level in _USUAL_LEVELS if self.rows is not None else ():
            # A profile that cannot be followed is left out, and must not stop the save.
            with suppress(LmpyError), collected_warnings(), np.errstate(all="ignore"):
                limits[level] = self._profile_limits(every, level)
        return cast(Model, replace(kept, kept_limits=limits))

    def measures(self) -> dict[str, Any]:
        return {"fin_tol": self.tolerance}

    def summary_parts(self, summary: Summary, digits: int, stars: bool) -> list[Part]:
        error, *dropped = residual_error_lines(
            summary.sigma, self.df_residual, self.counts.n_dropped, digits
        )
        return [
            *("", f"Formula: {self.formula}", ""),
            *titled_coefficients(summary, "Parameters:", digits, stars),
            *("", error, *self._convergence(digits), *dropped),
            *note_lines(summary.notes),
            "",
        ]

    def present_models(self, table: ResultTable, models: Sequence[Any]) -> ResultTable:
        headers = {"RSS": "Res.Sum Sq", "Sum of Sq": "Sum Sq", "F": "F value"}
        columns = {headers.get(name, name): column.to_numpy() for name, column in table.items()}
        return ResultTable.of(columns, table.index, table._layout, notes_of(table))

    def _parts(self) -> list[Part]:
        weighted = "weighted " if self.counts.weighted else ""
        return [
            "Nonlinear regression model",
            f"  model: {self.formula}",
            f"   data: {self.call.data_name or 'parent.frame()'}",
            Grid.vector(list(self.coef_names), format_numbers(self.coef_array, 4)),
            f" {weighted}residual sum-of-squares: {format_number(self.rss, 4)}",
            *self._convergence(4),
            *note_lines(model_notes(self)),
        ]

    def _convergence(self, digits: int) -> list[Part]:
        return [
            "",
            f"Number of iterations to convergence: {self.iterations} ",
            f"Achieved convergence tolerance: {format_number(self.tolerance, digits)}",
        ]
