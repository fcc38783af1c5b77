"""What gls() returns."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.covariance.satterthwaite import Satterthwaite
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.least_squares import solve_frame
from lmpy.estimators.gls import printout
from lmpy.estimators.gls.arguments import coordinate_texts, read_value
from lmpy.estimators.gls.dense import Given, NotPositiveDefinite
from lmpy.estimators.gls.likelihood import (
    GeneralizedFit,
    likeliest_fit,
)
from lmpy.estimators.gls.structure import (
    INDEPENDENT,
    CorrelationRoot,
    Serial,
    Structure,
    natural,
    unbounded,
)
from lmpy.estimators.gls.unbounded import UnboundedCovariance
from lmpy.estimators.gls.variances import VarianceEstimates, VarianceFunction
from lmpy.estimators.methods import Result
from lmpy.inference.extractors import residuals
from lmpy.inference.summary import Summary
from lmpy.linalg.factorization import Factorization
from lmpy.printing.document import Part
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import HasLikelihood, LeastSquares, Likelihood, OwnMethods, gaussian_likelihood
from lmpy.support.arrays import Array, column_squares, quartiles
from lmpy.support.cautions import Caution, Note
from lmpy.support.checks import check_level
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.support.labels import label_index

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
        The correlation's parameters, and then those of any variance function.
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
    """The covariance of the estimated parameters and log(sigma); empty if none was estimated."""
    log_det: float
    context: dict[str, str]
    """The subset and weights as they were typed, for the printout."""
    structure: Structure | None = field(metadata={"per_row": True})
    unbounded: Array | None = None
    """The directions in which the effects have infinite variance, if there are any."""
    freedom: Satterthwaite | None = None
    """The degrees of freedom, unless they are the residual ones."""
    floor: float = 0.0
    """The least value that Rho could take."""
    variances: VarianceEstimates | None = None
    function: VarianceFunction | None = field(default=None, metadata={"per_row": True})

    headers = ("Value", "Std.Error", "t-value", "p-value")
    tests_intercept = True
    own_attributes = ("parameters", "normalized_residuals", "method", "intervals")

    @classmethod
    def build(
        cls, ordinary: LeastSquares, structure: Structure | None, function: VarianceFunction | None
    ) -> "GlsResult":
        """The generalized fit that corresponds to an ordinary one, by the options of its call."""
        frame, options = ordinary.frame, ordinary.call.options
        searches, method = structure.searches if structure else {}, options.get("method", "REML")
        held = read_value(options["value"], searches) if "value" in options else None
        found = likeliest_fit(ordinary, method == "REML", structure, held, function)
        settings = dict(zip(searches, found.values.tolist()))
        typed = ["subset"] if function else ["subset", "weights"]
        return cls(
            *(ordinary.call, ordinary.spec, frame, ordinary.counts),
            found.factorization,
            ordinary.tol,
            method=method,
            kind="given" if "covariance" in options else options.get("correlation"),
            form=_form(options),
            settings=settings,
            spread=found.covariance,
            log_det=found.log_det,
            context={name: _shown(options, name) for name in typed if name in options},
            structure=structure,
            unbounded=found.unbounded,
            freedom=None if options.get("df") == "residual" else found.freedom,
            floor=searches["Rho"].floor if "Rho" in searches else 0.0,
            variances=found.function.estimates if found.function else None,
            function=found.function,
            notes=_notes(frame, structure, options, found),
        )

    def refit(self, frame: ModelFrame) -> "GlsResult":
        """Fit the model to a resample, which must have the fit's rows if they are correlated."""
        solved = solve_frame(self.spec, frame, self.tol)
        ordinary = LeastSquares(self.call, self.spec, frame, Counts.of(frame), solved, self.tol)
        return self.build(ordinary, self.structure, self.function)

    @property
    def _values(self) -> Array:
        return np.array(list(self.settings.values()))

    @property
    def _estimated(self) -> list[str]:
        """The correlation's parameters, unless they were held."""
        others = 0 if self.variances is None else self.variances.free.sum()
        return list(self.settings) if len(self.spread) - 1 > others else []

    @property
    def parameters(self) -> pd.Series:
        names, values = list(self.settings), self._values
        if self.variances is not None:
            names, values = names + self.variances.names, np.append(values, self.variances.shown)
        return pd.Series(values, index=label_index(names))

    @property
    def _root(self) -> CorrelationRoot:
        return INDEPENDENT if self.structure is None else self.structure.root(self._values)

    @property
    def _spreads(self) -> Array:
        """A column of each row's standard deviation by the variance function, over sigma."""
        logs = np.zeros(1) if self.function is None else self.function.log_spreads()
        return np.exp(logs)[:, None]

    def decorrelate(self, errors: Array) -> Array:
        """Errors of the fitted covariance, for the rows of the fit, made independent and alike."""
        columns = errors.reshape(len(errors), -1)
        return self._root.solve(columns / self._spreads).reshape(errors.shape)

    def correlate(self, errors: Array) -> Array:
        """Independent errors of one variance, given the fitted correlation and variances."""
        columns = errors.reshape(len(errors), -1)
        return (self._root.times(columns) * self._spreads).reshape(errors.shape)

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
        return self.kind is not None or self.variances is not None

    @property
    def variance(self) -> float:
        return self.factorization.rss / self.df_residual

    @property
    def error_scale(self) -> float:
        return math.sqrt(self.factorization.rss / self._n)

    @property
    def observation_scale(self) -> tuple[float, float] | None:
        """Correlated rows say less about sigma than independent ones, so it has fewer df."""
        if self.variances is not None:
            raise LmpyError(
                "A variance function gives each row its own standard deviation, so eff_size() "
                "needs sigma= and edf=."
            )
        if self.unbounded is not None:
            raise LmpyError("Sigma is infinite in this fit, so eff_size() needs sigma= and edf=.")
        if self.freedom is None:
            return None
        return self.error_scale, self.df_residual / self._n / (2 * float(self.spread[-1, -1]))

    def sigma(self) -> float:
        """The residual standard error, which is infinite in the limit of perfect correlation."""
        return self.error_scale if self.unbounded is None else math.inf

    @property
    def pearson_array(self) -> Array:
        values = self.weighted_residuals / self._spreads[:, 0] / (self.error_scale or math.nan)
        if isinstance(self.structure, Given):
            lower = self.structure.lower
            values[self.structure.stacks[0][0]] /= np.sqrt(column_squares(lower.T))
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
        return self._correlation_within(other) and self._variances_within(other)

    def _correlation_within(self, other: "GlsResult") -> bool:
        if self.kind is None:
            return other.kind is None or bool(other._estimated)
        if self.kind != other.kind or not self._correlates_like(other):
            return False
        if other._estimated:
            return set(self.settings) <= set(other.settings)
        is_alike = self.kind != "given" or self.log_det == other.log_det
        return is_alike and self.settings == other.settings and not self._estimated

    def _correlates_like(self, other: "GlsResult") -> bool:
        """Whether the other's groups and times give this fit's correlation, at its parameters.

        Arrays all have one name in the `form`, so that decides only where the rows are gone.
        """
        if self.structure is None or other.structure is None:
            return self.form == other.form
        with np.errstate(all="ignore"), suppress(NotPositiveDefinite):
            roots = self._root, other.structure.root(self._values)
            own, its = [
                (root.log_det, column_squares(root.solve(y[:, None] - y.mean()))[0])
                for root, y in zip(roots, (self.frame.y, other.frame.y))
            ]
            return bool(np.allclose(own, its, rtol=1e-7, atol=0))
        return False

    def _variances_within(self, other: "GlsResult") -> bool:
        if other.variances is None:
            return self.variances is None
        return other.variances.can_become(self.variances)

    def special_covariance(self) -> Covariance | None:
        if self.unbounded is not None:
            freedom = DegreesOfFreedom(self.df_residual)
            return UnboundedCovariance(self, freedom, directions=self.unbounded)
        return None if self.freedom is None else Covariance(self, self.freedom)

    def summary_parts(self, summary: Summary, digits: int, stars: bool) -> list[Part]:
        return printout.summary_parts(summary)

    def present_terms(self, table: ResultTable) -> ResultTable:
        return printout.terms_table(table)

    def present_models(self, table: ResultTable, models: Sequence[Any]) -> ResultTable:
        return printout.models_table(table, models) if "LogLik" in table else table

    def intervals(self, level: float = 0.95) -> printout.GlsIntervals:
        """Approximate intervals for the coefficients, the errors' parameters and sigma."""
        check_level(level)
        limits, tails = self.confint(level=level), np.array([1 - level, 1 + level]) / 2
        margins = np.outer(np.sqrt(self.spread.diagonal()), special.ndtri(tails))
        names, values = self._estimated, self._values[: len(self._estimated)]
        with np.errstate(over="ignore", divide="ignore"):
            ends = [
                natural(name, unbounded(name, value, self.floor) + margin, self.floor)
                for name, value, margin in zip(names, values, margins)
            ]
            correlation = _with_estimates(np.reshape(ends, (-1, 2)), values, label_index(names))
            variance = _variance_limits(self.variances, margins[len(names) : -1])
            exact = np.sqrt(self._n / special.chdtri(self._n, tails))
            factors = np.exp(margins[-1]) if len(margins) else exact
        if lost := [k for t in (correlation, variance) for k in t.index[t["lower"].isna()]]:
            warn(f"There is no interval for {listing(lost)}: the likelihood has no peak in it.")
        return printout.GlsIntervals(
            level,
            _with_estimates(limits, self.coef_array, self.spec.names.view()),
            correlation,
            variance,
            pd.Series(self.sigma() * np.insert(factors, 1, 1.0), printout.LIMITS.view()),
        )

    def _parts(self) -> list[Part]:
        return printout.model_parts(self)


def _with_estimates(limits: Any, estimates: Array, names: pd.Index) -> pd.DataFrame:
    values = np.insert(np.asarray(limits), 1, estimates, axis=1)
    return result_table(values, names, printout.LIMITS, notes=notes_of(limits))


def _variance_limits(estimates: VarianceEstimates | None, margins: Array) -> pd.DataFrame:
    if estimates is None:
        return _with_estimates(np.zeros((0, 2)), np.zeros(0), label_index([]))
    free = estimates.free.ravel()
    ends = estimates.values.reshape(-1, 1)[free] + margins
    np.exp(ends, out=ends, where=estimates.is_logged[free, None])
    return _with_estimates(ends, estimates.shown[free], label_index(estimates.free_names))


def _shown(options: dict[str, Any], name: str) -> str:
    """An option as it was typed, or its name if it holds values."""
    return options[name] if isinstance(options[name], str) else name


def _form(options: dict[str, Any]) -> str:
    """The structure's formula, as nlme shows it."""
    along = _shown(options, "time") if "time" in options else "1"
    if "coordinates" in options:
        along = " + ".join(coordinate_texts(options["coordinates"])) or "coordinates"
    return f"~{along} | {_shown(options, 'groups')}" if "groups" in options else f"~{along}"


def _notes(
    frame: ModelFrame, structure: Structure | None, options: dict[str, Any], found: GeneralizedFit
) -> tuple[Note, ...]:
    notes: list[Note] = []
    names = list(structure.searches if structure else ())
    if isinstance(structure, Serial) and (unit := structure.unit) is not None:
        step = unit if unit[0].isdigit() else f"one {unit}"
        source = "" if "time" in options else ", by the dates of the index"
        notes.append(f"Phi is the correlation of errors that are {step} apart{source}.")
    elif "Phi" in names and "time" not in options and len(frame.dropped):
        notes.append(f"The {len(frame.dropped):,} incomplete rows leave gaps in the series.")
    if found.unbounded is not None:
        return (*notes, NOT_STATIONARY)
    estimated = [] if found.function is None else found.function.estimates.free_names
    if "value" in options:
        notes.append(f"Held fixed, not estimated: {listing(names)}.")
    else:
        estimated = [*names, *estimated]
    if lost := [name for name, v in zip(estimated, found.covariance.diagonal()) if np.isnan(v)]:
        notes.append(f"The likelihood is flat, or highest at a limit, in {listing(lost)}.")
    return tuple(notes)
