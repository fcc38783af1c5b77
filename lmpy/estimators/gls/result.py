"""What gls() returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.least_squares import solve_frame
from lmpy.estimators.gls import printout
from lmpy.estimators.gls.dense import Given
from lmpy.estimators.gls.likelihood import Profile, Solution
from lmpy.estimators.gls.serial import Serial
from lmpy.estimators.gls.structure import Structure, natural, unbounded
from lmpy.estimators.gls.unbounded import UnboundedCovariance
from lmpy.estimators.methods import Result
from lmpy.inference.extractors import residuals
from lmpy.inference.summary import Summary
from lmpy.linalg.factorization import Factorization
from lmpy.printing.document import Part
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import HasLikelihood, LeastSquares, Likelihood, OwnMethods, gaussian_likelihood
from lmpy.support.arrays import Array, quartiles
from lmpy.support.cautions import Caution, Note
from lmpy.support.checks import check_level
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.support.labels import label_index

_NONE = np.zeros(0)
NOT_STATIONARY = Caution(
    "not stationary",
    "The likelihood is highest in the limit of perfect correlation, so the errors look like a "
    "random walk. The slopes are those of the differences between rows; sigma and the standard "
    'error of the intercept are infinite. Add a missing trend, or try method="ML".',
)


@dataclass(frozen=True, eq=False, repr=False)
class GlsResult(OwnMethods, Result, HasLikelihood):
    """A fit by generalized least squares.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
    parameters : Series
        Phi, or the range and any nugget.
    normalized_residuals : Series
        The residuals with their correlation and scale taken out.
    method : str

    Examples
    --------
    >>> from lmpy import datasets, gls
    >>> m = gls("mpg ~ wt + hp", data=datasets.load("mtcars"), correlation="ar1")
    >>> m.intervals().correlation.round(2)
         lower  est.  upper
    Phi  -0.02  0.37   0.67
    """

    factorization: Factorization
    method: str
    kind: str | None
    form: str
    settings: dict[str, float]
    """The correlation's parameters by name."""
    spread: Array
    """Their covariance, as in `Solution`; empty if none was estimated."""
    log_det: float
    context: dict[str, str]
    """The subset and weights as they were typed, for the printout."""
    structure: Structure | None = field(metadata={"per_row": True})
    unbounded: Array | None = None
    """As in `Solution`."""

    headers = ("Value", "Std.Error", "t-value", "p-value")
    tests_intercept = True
    own_attributes = ("parameters", "normalized_residuals", "method", "intervals")

    @classmethod
    def build(
        cls,
        ordinary: LeastSquares,
        structure: Structure | None,
        held: Array | None,
        method: str,
        kind: str | None,
        form: str,
    ) -> "GlsResult":
        """The generalized fit that corresponds to an ordinary one."""
        found = _solve(ordinary, structure, held, method == "REML")
        call, frame = ordinary.call, ordinary.frame
        settings = dict(zip(structure.searches if structure else (), found.values.tolist()))
        context: dict[str, str] = {
            name: given if isinstance(given := call.options[name], str) else name
            for name in ("subset", "weights")
            if name in call.options
        }
        return cls(
            call,
            ordinary.spec,
            frame,
            ordinary.counts,
            found.factorization,
            ordinary.tol,
            method=method,
            kind=kind,
            form=form,
            settings=settings,
            spread=found.covariance,
            log_det=found.log_det,
            context=context,
            structure=structure,
            unbounded=found.unbounded,
            notes=_notes(frame, kind, structure, call.options, settings, found),
        )

    def refit(self, frame: ModelFrame) -> "GlsResult":
        """The same model of a resample, which must have the same rows if they are correlated."""
        solved = solve_frame(self.spec, frame, self.tol)
        ordinary = LeastSquares(self.call, self.spec, frame, Counts.of(frame), solved, self.tol)
        held = None if self.spread.size else self._values
        return self.build(ordinary, self.structure, held, self.method, self.kind, self.form)

    @property
    def _values(self) -> Array:
        return np.array(list(self.settings.values()))

    @property
    def parameters(self) -> pd.Series:
        return pd.Series(self._values, index=label_index(list(self.settings)))

    def decorrelate(self, errors: Array) -> Array:
        """Errors of the fitted correlation, for the rows of the fit, made independent."""
        if self.structure is None:
            return errors
        columns = errors.reshape(len(errors), -1)
        return self.structure.decorrelate(self._values, columns).reshape(errors.shape)

    def correlate(self, errors: Array) -> Array:
        """The inverse of `decorrelate`."""
        if self.structure is None:
            return errors
        columns = errors.reshape(len(errors), -1)
        return self.structure.correlate(self._values, columns).reshape(errors.shape)

    @property
    def residual_spread(self) -> tuple[bool, Array] | None:
        """The standardized residuals' quartiles, in the form that a saved model keeps."""
        if self.rows is None:
            return self.counts.residual_spread
        return False, quartiles(self.pearson_array[self.rows.counted])

    @property
    def _n(self) -> int:
        """The number of observations in the likelihood."""
        return self.df_residual if self.method == "REML" else self.counts.n_obs

    @property
    def is_correlated(self) -> bool:
        return self.kind is not None

    @property
    def variance(self) -> float:
        return self.factorization.rss / self.df_residual

    @property
    def error_scale(self) -> float:
        return math.sqrt(self.factorization.rss / self._n)

    def sigma(self) -> float:
        """The residual standard error, which is infinite in the limit of perfect correlation."""
        return self.error_scale if self.unbounded is None else math.inf

    @property
    def pearson_array(self) -> Array:
        values = self.weighted_residuals / (self.error_scale or math.nan)
        if isinstance(self.structure, Given):
            lower = self.structure.lower
            values[self.structure.stacks[0][0]] /= np.sqrt(np.einsum("ij,ij->i", lower, lower))
        return values

    @property
    def normalized_residuals(self) -> pd.Series:
        return residuals(self, "normalized")

    def likelihood(self, reml: bool | None = None) -> Likelihood:
        restricted = self.method == "REML" if reml is None else reml
        value, count, n, key = gaussian_likelihood(self, self.factorization.rss, restricted)
        return Likelihood(value - self.log_det / 2, count + max(len(self.spread) - 1, 0), n, key)

    def errors_within(self, other: HasLikelihood) -> bool:
        if not isinstance(other, GlsResult):
            return super().errors_within(other)
        if self.kind is None:
            return other.kind is None or bool(other.spread.size)
        if (self.kind, self.form) != (other.kind, other.form):
            return False
        if other.spread.size:
            return set(self.settings) <= set(other.settings)
        held = (self.settings, self.log_det) == (other.settings, other.log_det)
        return held and not self.spread.size

    def special_covariance(self) -> Covariance | None:
        if self.unbounded is None:
            return None
        return UnboundedCovariance(
            self, DegreesOfFreedom(self.df_residual), directions=self.unbounded
        )

    def summary_parts(self, summary: Summary, digits: int, stars: bool) -> list[Part]:
        return printout.summary_parts(summary)

    def present_terms(self, table: ResultTable) -> ResultTable:
        return printout.terms_table(table)

    def present_models(self, table: ResultTable, models: Sequence[Any]) -> ResultTable:
        return printout.models_table(table, models) if "LogLik" in table else table

    def intervals(self, level: float = 0.95) -> printout.GlsIntervals:
        """Approximate intervals for the coefficients, the correlation's parameters and sigma."""
        check_level(level)
        limits = self.confint(level=level)
        tails = np.array([1 - level, 1 + level]) / 2
        names = tuple(self.settings) if self.spread.size else ()
        if names:
            margins = np.outer(np.sqrt(self.spread.diagonal()), special.ndtri(tails))
            with np.errstate(over="ignore"):
                ends = natural(names, unbounded(names, self._values)[:, None] + margins[:-1])
                factors = np.exp(margins[-1])
            if len(lost := np.array(names)[np.isnan(ends[:, 0])]):
                warn(f"There is no interval for {listing(lost)}: the likelihood has no peak in it.")
        else:
            ends, factors = np.zeros((0, 2)), np.sqrt(self._n / special.chdtri(self._n, tails))
        return printout.GlsIntervals(
            level,
            _with_estimates(limits, self.coef_array, self.spec.names.view()),
            _with_estimates(ends, self._values[: len(names)], label_index(names)),
            pd.Series(self.sigma() * np.insert(factors, 1, 1.0), printout.LIMITS.view()),
        )

    def _parts(self) -> list[Part]:
        return printout.model_parts(self)


def _with_estimates(limits: Any, estimates: Array, names: pd.Index) -> pd.DataFrame:
    values = np.insert(np.asarray(limits), 1, estimates, axis=1)
    return result_table(values, names, printout.LIMITS, notes=notes_of(limits))


def _solve(
    ordinary: LeastSquares, structure: Structure | None, held: Array | None, reml: bool
) -> Solution:
    unknown = 0 if structure is None or held is not None else len(structure.searches)
    if ordinary.df_residual <= unknown:
        raise LmpyError(
            f"gls needs more than {ordinary.rank + unknown} rows for this model, but has "
            f"{ordinary.counts.n_obs}."
        )
    if structure is None:
        return Solution(ordinary.factorization, 0.0, _NONE, np.zeros((0, 0)))
    if unknown and ordinary.goodness.perfect:
        raise LmpyError("The fit is perfect, so there are no errors to learn a correlation from.")
    likelihood = Profile(ordinary, structure, reml)
    return likelihood.maximize() if unknown else likelihood.at(_NONE if held is None else held)


def _notes(
    frame: ModelFrame,
    kind: str | None,
    structure: Structure | None,
    options: dict[str, Any],
    settings: dict[str, float],
    found: Solution,
) -> tuple[Note, ...]:
    notes: list[Note] = []
    if isinstance(structure, Serial) and (unit := structure.unit) is not None:
        step = unit if unit[0].isdigit() else f"one {unit}"
        source = "" if "time" in options else ", by the dates of the index"
        notes.append(f"Phi is the correlation of errors that are {step} apart{source}.")
    elif kind == "ar1" and "time" not in options and len(frame.dropped):
        notes.append(f"The {len(frame.dropped):,} incomplete rows leave gaps in the series.")
    if not found.stationary:
        notes.append(NOT_STATIONARY)
    elif settings and not found.covariance.size:
        notes.append(f"Held fixed, not estimated: {listing(list(settings))}.")
    elif lost := [n for n, v in zip(settings, found.covariance.diagonal()) if np.isnan(v)]:
        notes.append(f"The likelihood is flat, or highest at a limit, in {listing(lost)}.")
    return tuple(notes)
