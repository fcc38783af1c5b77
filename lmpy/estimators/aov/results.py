"""What aov() and manova() return, and their summaries."""

from dataclasses import dataclass
from typing import Any, NoReturn

import pandas as pd

from lmpy.covariance.request import Vcov, own_covariance, resolve_vcov
from lmpy.design.frame import ModelFrame
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.methods import Result
from lmpy.estimators.multivariate import MlmResult
from lmpy.experiments.aov_printout import term_parts
from lmpy.experiments.aov_table import AovTable, ResponseSummaries, StrataSummary, aov_table
from lmpy.experiments.experiment import Experiment, HasStrata, strata_covariance
from lmpy.experiments.multivariate_anova import classical_fits, sequential_table
from lmpy.experiments.sphericity import sphericity_notes
from lmpy.experiments.split import read_split
from lmpy.inference.anova import anova
from lmpy.inference.degenerate import warn_if_degenerate
from lmpy.inference.nested_units import nested_unit_notes
from lmpy.inference.summary import summary
from lmpy.linalg.factorization import Factorization
from lmpy.printing.annotated import result_table
from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_number, format_numbers
from lmpy.printing.tables import AnovaTable
from lmpy.protocol import UNMEASURED, Goodness, Model, extend
from lmpy.protocol.goodness import goodness_of
from lmpy.reporting.glance import glance
from lmpy.reporting.tidy import tidy
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_DEPENDENT = (
    "This needs independent rows, which a fit with Error() lacks. Fit it with lm(), and resample "
    "the units with cluster=."
)


@dataclass(frozen=True, eq=False, repr=False)
class AovResult(LmResult):
    """A fit by `aov` without Error(). It is a linear model whose summary is the table of terms."""

    def _parts(self) -> list[Part]:
        body = term_parts(self.spec, {"": self.factorization}, self.df_residual, self.spec.p)
        return ["Call:", f"   {self.call.text}", "", *body, *_dropped(self)]


@dataclass(frozen=True, eq=False, repr=False)
class StrataResult(Result, HasStrata):
    """A fit by `aov` with Error().

    Its coefficients are those of least squares, and their covariance comes from the strata.

    Examples
    --------
    >>> from lmpy import aov, datasets
    >>> m = aov("yield ~ N * P + Error(block)", datasets.load("npk"))
    >>> m.summary()["Within"].loc["N", "F value"].round(3).item()
    9.039
    """

    factorization: Factorization

    @property
    def variance(self) -> float:
        """The least of the strata's, against which a variance is judged to be zero."""
        return min((s.fits[0].rss / s.df for s in self.experiment.strata if s.df), default=0.0)

    @property
    def formula(self) -> str:
        return f"{self.spec.terms.formula} + {self.experiment.text}"

    @property
    def goodness(self) -> Goodness:
        """R-squared and F would mix the strata, so this says only whether the fit is degenerate."""
        fit = goodness_of(self.factorization, self.spec.terms.intercept, self.counts.n_obs)
        flags = UNMEASURED._replace(constant=fit.constant, perfect=fit.perfect)
        return flags if fit.constant or fit.perfect else UNMEASURED

    def refit(self, frame: ModelFrame) -> NoReturn:
        raise LmpyError(_DEPENDENT)

    def decorrelate(self, errors: Array) -> NoReturn:
        raise LmpyError(_DEPENDENT)

    def _parts(self) -> list[Part]:
        return _strata_parts(self, self.experiment, {"": self})


@dataclass(frozen=True, eq=False, repr=False)
class MaovResult(MlmResult):
    """A fit of several responses by `aov`. Its summary has the table of each."""

    responses: dict[str, Any]
    experiment: Experiment | None = None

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


def _strata_parts(model: Model, experiment: Experiment, responses: dict[str, Any]) -> list[Part]:
    parts: list[Part] = ["", "Call:", model.call.text]
    if model.spec.terms.intercept:
        fits = [one.factorization for one in responses.values()]
        means = [fit.y_shift + fit.effects[0] / fit.r[0, 0] for fit in fits]
        if len(means) == 1:
            parts += ["", f"Grand Mean: {format_number(means[0])}"]
        else:
            parts += ["", "Grand Means:", Grid.vector(list(responses), format_numbers(means))]
    for i, one in enumerate(experiment.strata, 1):
        body = term_parts(model.spec, dict(zip(responses, one.fits)), one.df, one.columns)
        parts += ["", f"Stratum {i}: {one.name}", "", *body]
    return [*parts, *note_lines(experiment.notes)]


def _summary(
    model: AovResult,
    /,
    *,
    split: Any = None,
    expand_split: bool = True,
    intercept: bool = False,
    vcov: Vcov = None,
    cluster: Any = None,
) -> AnovaTable:
    if resolve_vcov(model, vcov, cluster).kind is not None:
        return _wald_summary(model, split, vcov, cluster)
    pieces = read_split(model.spec, split, expand_split)
    varies = not warn_if_degenerate(model).constant
    table = aov_table(model.spec, model.factorization, model.df_residual, pieces, intercept, varies)
    table.footer, table.notes = _dropped(model), nested_unit_notes(model, list(table.index))
    return table


def _wald_summary(model: Any, split: Any, vcov: Vcov, cluster: Any) -> AnovaTable:
    if split is not None:
        raise LmpyError("split= divides sums of squares, so it needs the classical covariance.")
    return anova(model, vcov=vcov, cluster=cluster)


def _strata_summary(
    model: StrataResult,
    /,
    *,
    split: Any = None,
    expand_split: bool = True,
    vcov: Vcov = None,
    cluster: Any = None,
) -> StrataSummary | AnovaTable:
    if vcov is not None or cluster is not None:
        return _wald_summary(model, split, vcov, cluster)
    spec, experiment = model.spec, model.experiment
    pieces, constant = read_split(spec, split, expand_split), warn_if_degenerate(model).constant
    tables = {
        one.name: aov_table(spec, one.fits[0], one.df, pieces, False, not constant)
        for one in experiment.strata
    }
    notes = [*experiment.notes, *_dropped(model), *(() if constant else sphericity_notes(model))]
    return StrataSummary.of(tables, notes, 4)


def _dropped(model: Model) -> list[str]:
    count = model.counts.n_dropped
    return [f"{count} observation{'s' * (count > 1)} deleted due to missingness"] * bool(count)


def _each_summary(model: MaovResult, /, **options: Any) -> ResponseSummaries | StrataSummary:
    each: dict[str, Any] = {y: summary(one, **options) for y, one in model.responses.items()}
    first = next(iter(each.values()))
    if model.experiment is not None and isinstance(first, StrataSummary):
        tables = {
            one.name: ResponseSummaries({y: own[one.name] for y, own in each.items()})
            for one in model.experiment.strata
        }
        return StrataSummary.of(tables, [*model.experiment.notes, *_dropped(model)], 5)
    found = ResponseSummaries(each)
    if isinstance(first, AovTable):
        found.footer = first.footer
        for table in each.values():
            table.footer = ()
    return found


def _manova_summary(
    model: ManovaResult,
    /,
    test: str = "Pillai",
    *,
    intercept: bool = False,
    vcov: Vcov = None,
    cluster: Any = None,
) -> AnovaTable | StrataSummary:
    spec, names = model.spec, list(model.responses)
    if model.experiment is None or vcov is not None or cluster is not None:
        fits = dict(zip(names, (one.factorization for one in classical_fits(model, vcov, cluster))))
        table = sequential_table(
            spec, fits, model.residual_products, model.df_residual, test, intercept
        )
        table.notes = [*table.notes, *_dropped(model)]
        return table
    tables = {
        one.name: sequential_table(
            spec, dict(zip(names, one.fits)), one.products, one.df, test, False
        )
        for one in model.experiment.strata
    }
    return StrataSummary.of(tables, [*model.experiment.notes, *_dropped(model)], 5)


def _tidy(
    model: Any,
    /,
    conf_int: bool = False,
    conf_level: float = 0.95,
    *,
    exponentiate: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """As in broom, the table of terms. The options are those of its summary."""
    if conf_int or exponentiate:
        raise LmpyError(
            f"That option needs estimates, but tidy() of {model.call.name}() is its table of "
            "terms. Use confint() or emmeans()."
        )
    return tidy(summary(model, **options))


def _glance(model: StrataResult, /, *, vcov: Vcov = None, cluster: Any = None) -> pd.DataFrame:
    """A row for each stratum. None of it depends on the covariance."""
    rows = [
        (one.name, (one.fits[0].rss / (one.df or float("nan"))) ** 0.5, one.fits[0].rss, one.df)
        for one in model.experiment.strata
    ]
    table = pd.DataFrame(rows, columns=["stratum", "sigma", "deviance", "df_residual"])
    return result_table(table.assign(nobs=model.counts.n_obs))


extend(summary, AovResult, _summary)
extend(summary, StrataResult, _strata_summary)
extend(summary, MaovResult, _each_summary)
extend(summary, ManovaResult, _manova_summary)
for _kind in (AovResult, StrataResult, MaovResult):
    extend(tidy, _kind, _tidy)
extend(glance, StrataResult, _glance)
own_covariance.register(StrataResult, strata_covariance)
