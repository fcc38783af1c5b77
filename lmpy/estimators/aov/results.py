"""What aov() and manova() return, and their summaries."""

import math
from dataclasses import dataclass, replace
from typing import Any, NoReturn, cast

import pandas as pd

from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.covariance.stored import without_rows
from lmpy.design.call import Invocation
from lmpy.design.frame import ModelFrame
from lmpy.diagnostics.influence import cooks_distance, hatvalues, rstandard, rstudent
from lmpy.diagnostics.measures import outlier_test
from lmpy.diagnostics.normality import normality_test
from lmpy.diagnostics.variance import bptest, ncv_test
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.methods import Result
from lmpy.estimators.multivariate import MlmResult
from lmpy.experiments.aov_table import (
    ResponseSummaries,
    StrataSummary,
    aov_table,
    read_split,
    term_parts,
)
from lmpy.experiments.experiment import Experiment, HasStrata
from lmpy.experiments.innermost import diagnose_strata, in_last_stratum
from lmpy.experiments.multivariate_anova import classical_fits, sequential_table
from lmpy.experiments.strata_anova import sphericity_notes, strata_anova
from lmpy.inference.anova import anova, term_cautions
from lmpy.inference.summary import summary
from lmpy.plots.diagnostic import plot
from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_number, format_numbers
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import UNMEASURED, Goodness, Model, OwnMethods, warn_if_degenerate
from lmpy.protocol.goodness import goodness_of
from lmpy.reporting.tidy import stacked, tidy
from lmpy.support.argument_types import ClusterLike
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_DEPENDENT = (
    "This needs independent rows, which a fit with Error() lacks. To resample whole units, fit the "
    "treatments alone with lm(), and name the units in cluster=. For residuals, use rstandard()."
)


class Tabulated(OwnMethods):
    """A fit whose summary is a table of terms, and not of coefficients."""

    call: Invocation

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95, **options: Any) -> ResultTable:
        """As in broom, the table of terms. The options are those of its summary."""
        of_estimates = [options.pop(name, False) for name in ("exponentiate", "standardize")]
        if conf_int or any(of_estimates):
            raise LmpyError(
                f"That option needs estimates, but tidy() of {self.call.name}() is its table of "
                "terms. Use confint() or emmeans()."
            )
        return tidy(summary(self, **options))


@dataclass(frozen=True, eq=False, repr=False)
class AovResult(Tabulated, LmResult):
    """A fit by `aov` without Error(). It is a linear model whose summary is the table of terms."""

    def summary(  # type: ignore[override]
        self,
        *,
        split: Any = None,
        expand_split: bool = True,
        intercept: bool = False,
        vcov: Vcov = None,
        cluster: ClusterLike | None = None,
    ) -> ResultTable:
        """The sequential tests of the terms. `split` divides a term among its contrasts."""
        if (covariance := resolve_vcov(self, vcov, cluster)).kind is not None:
            return _wald_summary(self, split, vcov, cluster)
        pieces, solved = read_split(self.spec, split, expand_split), self.factorization
        varies, df = not warn_if_degenerate(self).constant, self.df_residual
        table = aov_table(self.spec, solved, df, pieces, intercept, varies, _dropped(self))
        table.notes = term_cautions(covariance, list(table.index))
        return table

    def _parts(self) -> list[Part]:
        body = term_parts(self.spec, {"": self.factorization}, self.df_residual, self.spec.p)
        return ["Call:", f"   {self.call.text}", "", *body, *_dropped(self)]


@dataclass(frozen=True, eq=False, repr=False)
class StrataResult(Tabulated, Result, HasStrata):
    """A fit by `aov` with Error().

    In a balanced design its coefficients are those of least squares, and their covariance comes
    from the strata. In any other, both come from variance components. Its residual checks are of
    the last stratum, where the effects of the units have been taken out.

    Examples
    --------
    >>> from lmpy import aov, datasets
    >>> m = aov("yield ~ N * P + Error(block)", datasets.load("npk"))
    >>> m.summary()["Within"].loc["N", "F value"].round(3).item()
    9.039
    """

    anova = strata_anova
    bptest = in_last_stratum(bptest)
    cooks_distance = in_last_stratum(cooks_distance)
    diagnose = diagnose_strata
    hatvalues = in_last_stratum(hatvalues)
    ncv_test = in_last_stratum(ncv_test)
    normality_test = in_last_stratum(normality_test)
    outlier_test = in_last_stratum(outlier_test)
    plot = in_last_stratum(plot)
    rstandard = in_last_stratum(rstandard)
    rstudent = in_last_stratum(rstudent)

    def summary(  # type: ignore[override]
        self,
        *,
        split: Any = None,
        expand_split: bool = True,
        vcov: Vcov = None,
        cluster: ClusterLike | None = None,
    ) -> Any:
        """The table of each stratum, by name. Under another covariance it is one of Wald tests."""
        if vcov is not None or cluster is not None:
            return _wald_summary(self, split, vcov, cluster)
        spec, experiment = self.spec, self.experiment
        pieces, constant = read_split(spec, split, expand_split), warn_if_degenerate(self).constant
        tables = {
            one.name: aov_table(spec, one.fits[0], one.df, pieces, False, not constant)
            for one in experiment.strata
        }
        notes = [*experiment.notes, *_dropped(self), *(() if constant else sphericity_notes(self))]
        return StrataSummary.of(tables, notes, 4)

    def glance(self, *, vcov: Vcov = None, cluster: ClusterLike | None = None) -> ResultTable:
        """A row for each stratum. None of it depends on the covariance."""
        rows = [
            (one.name, (one.fits[0].rss / (one.df or math.nan)) ** 0.5, one.fits[0].rss, one.df)
            for one in self.experiment.strata
        ]
        table = pd.DataFrame(rows, columns=["stratum", "sigma", "deviance", "df_residual"])
        return result_table(table.assign(nobs=self.counts.n_obs))

    @property
    def variance(self) -> float:
        """The least variance of any stratum, against which a variance is judged to be zero."""
        return min((s.fits[0].rss / s.df for s in self.experiment.strata if s.df), default=0.0)

    @property
    def formula(self) -> str:
        return f"{self.spec.terms.formula} + {self.experiment.text}"

    @property
    def goodness(self) -> Goodness:
        """R-squared and F would mix the strata, so this says only whether the fit is degenerate."""
        solved = self.experiment.ordinary or self.factorization
        fit = goodness_of(solved, self.spec.terms.intercept, self.counts.n_obs)
        flags = UNMEASURED._replace(constant=fit.constant, perfect=fit.perfect)
        return flags if fit.constant or fit.perfect else UNMEASURED

    def portable(self) -> Model:
        model, own = cast(StrataResult, super().portable()), self.experiment.own
        if own is None or self.rows is None:
            return model
        return replace(model, experiment=replace(self.experiment, own=without_rows(own.on(self))))

    def bootstrap(self, *arguments: Any, **options: Any) -> NoReturn:
        """A fit with Error() cannot be resampled, so this raises an error that says what can."""
        raise LmpyError(_DEPENDENT)

    def refit(self, frame: ModelFrame) -> NoReturn:
        raise LmpyError(_DEPENDENT)

    def decorrelate(self, errors: Array) -> NoReturn:
        raise LmpyError(_DEPENDENT)

    def _parts(self) -> list[Part]:
        return _strata_parts(self, self.experiment, {"": self})


@dataclass(frozen=True, eq=False, repr=False)
class MaovResult(Tabulated, MlmResult):
    """A fit of several responses by `aov`. Its summary has the table of each."""

    responses: dict[str, Any]
    experiment: Experiment | None = None

    def summary(self, **options: Any) -> Any:  # type: ignore[override]
        """The table of each response, within each stratum if there are several."""
        each = {y: one.summary(**options) for y, one in self.responses.items()}
        first = next(iter(each.values()))
        if self.experiment is not None and isinstance(first, StrataSummary):
            tables = {
                one.name: ResponseSummaries({y: own[one.name] for y, own in each.items()})
                for one in self.experiment.strata
            }
            return StrataSummary.of(tables, [*self.experiment.notes, *_dropped(self)], 5)
        found = ResponseSummaries(each)
        found.footer = first._layout.footer
        for table in each.values():
            table._layout = replace(table._layout, footer=())
        return found

    def glance(self, **options: Any) -> ResultTable:
        """A row for each response, and for each of its strata if there are several."""
        return stacked({y: one.glance(**options) for y, one in self.responses.items()}, self.key)

    @property
    def formula(self) -> str:
        error = "" if self.experiment is None else f" + {self.experiment.text}"
        return self.spec.terms.formula + error

    @property
    def residual_products(self) -> Array:
        if self.experiment is not None:
            raise LmpyError("With Error(), this needs one response. Take one from .responses.")
        return super().residual_products

    def portable(self) -> MlmResult:
        return super().portable() if self.experiment is None else self

    def _parts(self) -> list[Part]:
        if self.experiment is not None:
            return _strata_parts(self, self.experiment, self.responses)
        fits = {name: one.factorization for name, one in self.responses.items()}
        body = term_parts(self.spec, fits, self.df_residual, self.spec.p)
        return ["Call:", f"   {self.call.text}", "", *body, *_dropped(self)]


@dataclass(frozen=True, eq=False, repr=False)
class ManovaResult(MaovResult):
    """A fit by `manova`. Its summary tests all the responses together."""

    def summary(  # type: ignore[override]
        self,
        test: str = "Pillai",
        *,
        intercept: bool = False,
        vcov: Vcov = None,
        cluster: ClusterLike | None = None,
    ) -> Any:
        """The sequential tests of the terms: "Pillai", "Wilks", "Hotelling-Lawley" or "Roy"."""
        spec, names = self.spec, list(self.responses)
        if self.experiment is None or vcov is not None or cluster is not None:
            solved = (one.factorization for one in classical_fits(self, vcov, cluster))
            errors = self.residual_products, self.df_residual
            table = sequential_table(spec, dict(zip(names, solved)), *errors, test, intercept)
            table.notes = [*notes_of(table), *_dropped(self)]
            return table
        tables = {
            one.name: sequential_table(
                spec, dict(zip(names, one.fits)), one.products, one.df, test, False
            )
            for one in self.experiment.strata
        }
        return StrataSummary.of(tables, [*self.experiment.notes, *_dropped(self)], 5)


def _strata_parts(model: Model, experiment: Experiment, responses: dict[str, Any]) -> list[Part]:
    parts: list[Part] = ["", "Call:", model.call.text]
    if model.spec.terms.intercept:
        fits = [one.least_squares.factorization for one in responses.values()]
        means = [fit.y_shift + fit.effects[0] / fit.r[0, 0] for fit in fits]
        if len(means) == 1:
            parts += ["", f"Grand Mean: {format_number(means[0])}"]
        else:
            parts += ["", "Grand Means:", Grid.vector(list(responses), format_numbers(means))]
    for i, one in enumerate(experiment.strata, 1):
        body = term_parts(model.spec, dict(zip(responses, one.fits)), one.df, one.columns)
        parts += ["", f"Stratum {i}: {one.name}", "", *body]
    return [*parts, *note_lines(experiment.notes)]


def _wald_summary(model: Any, split: Any, vcov: Vcov, cluster: Any) -> ResultTable:
    if split is not None:
        raise LmpyError("split= divides sums of squares, so it needs the classical covariance.")
    return anova(model, vcov=vcov, cluster=cluster)


def _dropped(model: Model) -> list[str]:
    count = model.counts.n_dropped
    return [f"{count} observation{'s' * (count > 1)} deleted due to missingness"] * bool(count)
