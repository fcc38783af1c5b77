"""What gls() returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array
from lmpy.design.frame import ModelFrame
from lmpy.design.matrix import design_of
from lmpy.errors import LmpyError, check_choice, check_level, listing, warn
from lmpy.fit import Counts, Fit, least_squares, quartiles
from lmpy.inference.covariance import vcov
from lmpy.inference.extract import log_lik
from lmpy.inference.goodness import goodness_of_fit
from lmpy.inference.intervals import confint
from lmpy.inference.predict import predict
from lmpy.inference.summary import coefficient_table
from lmpy.models.base import FactoredEstimate
from lmpy.models.gls import anova, printout
from lmpy.models.gls.arguments import counted_rows
from lmpy.models.gls.dense import Given
from lmpy.models.gls.likelihood import Likelihood, Solution
from lmpy.models.gls.structure import Structure, natural, unbounded
from lmpy.printing.document import Part
from lmpy.printing.tables import AnovaTable
from lmpy.quick import label_index

_NONE = np.zeros(0)
NOT_STATIONARY = (
    "The likelihood is highest in the limit of perfect correlation, so the errors look like a "
    "random walk. The slopes are those of the differences between rows; sigma and the standard "
    'error of the intercept have no finite value. Add a missing trend, or try method="ML".'
)


@dataclass(frozen=True, eq=False, repr=False)
class GlsResult(FactoredEstimate):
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

    @classmethod
    def build(
        cls,
        ordinary: Fit,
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
        result = cls(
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
            notes=_notes(frame, kind, call.options, settings, found),
        )
        result.__dict__["design"] = ordinary.design  # fills the cache
        return result

    def refit(self, frame: ModelFrame) -> "GlsResult":
        """The same model of a resample, which must have the same rows if they are correlated."""
        rule = self.spec.rank_rule(self.tol)
        solved = least_squares(design_of(self.spec, frame), frame.target, frame.weights, rule)[0][0]
        ordinary = Fit(self.call, self.spec, frame, solved, Counts.of(frame), self.tol)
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

    def _scaled(self) -> Array:
        return self._as_fit.weighted_residuals / (self.sigma() or math.nan)

    def _standardized(self) -> Array:
        values = self._scaled()
        if isinstance(self.structure, Given):
            lower = self.structure.lower
            values[self.structure.stacks[0][0]] /= np.sqrt(np.einsum("ij,ij->i", lower, lower))
        return values

    @property
    def residual_spread(self) -> tuple[bool, Array] | None:
        """The standardized residuals' quartiles, in the form that a saved model keeps."""
        if self.rows is None:
            return self.counts.residual_spread
        return False, quartiles(self._standardized()[counted_rows(self.rows)])

    @property
    def normalized_residuals(self) -> pd.Series:
        return self.frame.labelled(self.decorrelate(self._scaled()))

    def residuals_of_type(self, type: str) -> pd.Series:
        """Residuals of nlme's types: "response", "pearson" or "normalized"."""
        check_choice("type", type, ("response", "pearson", "normalized"))
        if type == "pearson":
            return self.frame.labelled(self._standardized())
        return self.residuals if type == "response" else self.normalized_residuals

    @property
    def _n(self) -> int:
        """The number of observations in the likelihood."""
        return self.df_residual if self.method == "REML" else self.counts.n_obs

    @property
    def n_parameters(self) -> int:
        """The coefficients, sigma and the estimated parameters of the correlation."""
        return self.rank + max(len(self.spread), 1)

    def sigma(self) -> float:
        """The standard deviation of an error of weight 1."""
        return math.sqrt(self.factorization.rss / self._n)

    def log_lik(self, reml: bool | None = None) -> float:
        """The log-likelihood; the restricted one after a fit by REML, unless `reml` is False."""
        return (
            log_lik(self._as_fit, self.method == "REML" if reml is None else reml)
            - self.log_det / 2
        )

    def aic(self, k: float = 2.0) -> float:
        """Akaike's information criterion."""
        return -2 * self.log_lik() + k * self.n_parameters

    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self.aic(math.log(self._n))

    def measures(self) -> dict[str, float]:
        """The row that `glance` shows."""
        fit = {
            "sigma": self.sigma(),
            "log_lik": self.log_lik(),
            "aic": self.aic(),
            "bic": self.bic(),
        }
        return fit | {"df_residual": self.df_residual, "nobs": self.counts.n_obs}

    def vcov(self) -> pd.DataFrame:
        """The covariance of the coefficients, taking the correlation's parameters as known."""
        return vcov(self._as_fit)

    def confint(self, parm: Any = None, level: float = 0.95) -> pd.DataFrame:
        """t intervals for the coefficients."""
        return confint(self._as_fit, parm, level)

    def predict(
        self,
        newdata: Any = None,
        *,
        interval: str | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        offset: Any = None,
    ) -> Any:
        """Predict the mean, with a confidence interval or standard error if asked."""
        check_choice("interval", interval, (None, "none", "confidence"))
        options = {"interval": interval, "level": level, "se_fit": se_fit, "offset": offset}
        return predict(self._as_fit, newdata, **options)

    def summary(self) -> printout.GlsSummary:
        """The coefficients with their tests, printed as nlme prints them."""
        solved = self.factorization
        errors = np.sqrt(self._as_fit.variance * solved.unscaled_variances)
        names = self.spec.names[solved.kept]
        table = coefficient_table(solved.coef[solved.kept], errors, self.df_residual, names)
        table.columns = printout.COLUMNS.view()
        return printout.GlsSummary(self, table, self.sigma())

    def intervals(self, level: float = 0.95) -> printout.GlsIntervals:
        """Approximate intervals for the coefficients, the correlation's parameters and sigma."""
        check_level(level)
        limits = self.confint(level=level).to_numpy()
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

    def anova(self, *others: "GlsResult", type: str = "sequential") -> AnovaTable:
        """F tests of the terms, "sequential" or "marginal"; or likelihood ratios between models."""
        check_choice("type", type, ("sequential", "marginal"))
        if strangers := [m.__class__.__name__ for m in others if not isinstance(m, GlsResult)]:
            raise LmpyError(
                f"anova() compares a model from gls() with others from gls(), not {strangers[0]}. "
                "With no correlation, gls() fits what lm() does."
            )
        if others:
            return anova.compare([self, *others], [m._as_fit for m in (self, *others)])
        return anova.terms(self._as_fit, type == "marginal")

    def _parts(self) -> list[Part]:
        return printout.model_parts(self)


def _with_estimates(limits: Array, estimates: Array, names: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(np.insert(limits, 1, estimates, axis=1), names, printout.LIMITS.view())


def _solve(ordinary: Fit, structure: Structure | None, held: Array | None, reml: bool) -> Solution:
    unknown = 0 if structure is None or held is not None else len(structure.searches)
    if ordinary.df_residual <= unknown:
        raise LmpyError(
            f"gls needs more than {ordinary.rank + unknown} rows for this model, but has "
            f"{ordinary.counts.n_obs}."
        )
    if structure is None:
        return Solution(ordinary.factorization, 0.0, _NONE, np.zeros((0, 0)))
    if unknown and goodness_of_fit(ordinary).perfect:
        raise LmpyError("The fit is perfect, so there are no errors to learn a correlation from.")
    likelihood = Likelihood(ordinary, structure, reml)
    return likelihood.maximize() if unknown else likelihood.at(_NONE if held is None else held)


def _notes(
    frame: ModelFrame,
    kind: str | None,
    options: dict[str, Any],
    settings: dict[str, float],
    found: Solution,
) -> tuple[str, ...]:
    notes = []
    if kind == "ar1" and "time" not in options and len(frame.dropped):
        notes.append(f"The {len(frame.dropped):,} incomplete rows leave gaps in the series.")
    if not found.stationary:
        notes.append(NOT_STATIONARY)
    elif settings and not found.covariance.size:
        notes.append(f"Held fixed, not estimated: {listing(list(settings))}.")
    elif lost := [n for n, v in zip(settings, found.covariance.diagonal()) if np.isnan(v)]:
        notes.append(f"The likelihood is flat, or highest at a limit, in {listing(lost)}.")
    return tuple(notes)
