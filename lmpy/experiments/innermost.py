"""The residuals of a fit with Error() within its smallest units, which are the ones to check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from lmpy.design.matrix import DesignMatrix
from lmpy.diagnostics.diagnosis.distribution import non_normality, unequal_variance
from lmpy.diagnostics.diagnosis.evidence import Evidence, predictors_of
from lmpy.diagnostics.diagnosis.fragility import influential_rows
from lmpy.diagnostics.hypothesis_test import caller_name, check_residuals
from lmpy.diagnostics.report import Diagnosis
from lmpy.experiments.experiment import Experiment, HasStrata
from lmpy.experiments.repeated import RepeatedMeasures
from lmpy.experiments.strata import Stratum, project
from lmpy.experiments.units import ErrorTerm, sums_by_unit
from lmpy.protocol import HasCovariance, LocallyLinear
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.cautions import Caution
from lmpy.support.distributions import f_p_value
from lmpy.support.groups import Groups
from lmpy.support.tuning import LEVERAGE_NOISE

# Subjects that are numbered afresh have the layout of a split plot's blocks. Only the residuals
# and the name tell the two apart, and a name such as "subject" needs less help from the residuals.
_AFRESH_LEVEL, _AFRESH_LEVEL_OF_SUBJECTS = 0.005, 0.2
R = TypeVar("R")
_PANELS = {"Unequal variance": 3, "Non-normality": 2}


@dataclass(frozen=True, eq=False, repr=False)
class InnermostFit(LocallyLinear):
    """The least-squares fit in the last stratum, after the effects of the `units` are taken out."""

    units: Sequence[ErrorTerm] = field(kw_only=True)
    stratum: Stratum = field(kw_only=True)
    whole: HasCovariance = field(kw_only=True)

    @classmethod
    def of(cls, model: HasCovariance, experiment: Experiment) -> "InnermostFit":
        """The fit in the last stratum of a model's experiment."""
        units, stratum = experiment.units or [], experiment.strata[-1]
        parts = model.call, model.spec, model.frame, model.counts, stratum.fits[0], model.tol
        return cls(*parts, units=units, stratum=stratum, whole=model)

    def _within(self, columns: Array) -> Array:
        """What the units leave of some columns, which are given as the rows of a matrix."""
        if not self.units:
            return columns
        sums = sums_by_unit(self.units, lambda _: columns, [every := slice(None)])
        return np.asarray(columns - project(self.units, sums).fitted(columns, every))

    @cached_property
    def residual_array(self) -> Array:
        solved, whole = self.factorization, self.whole
        fit = whole.centred_design.dot(solved.spread(solved.centred_coef))
        return np.asarray(
            self._within((self.frame.target - whole.factorization.y_shift - fit)[None])[0]
        )

    @property
    def fitted_array(self) -> Array:
        return np.asarray(self.frame.y - self.residual_array)

    def linear_predictor(self, design: DesignMatrix) -> Array:
        return np.asarray(self.frame.target - self.residual_array)

    @cached_property
    def centred_design(self) -> DesignMatrix:
        columns = self._within(self.whole.centred_design.dense().T)
        return DesignMatrix(len(self.frame.y), 0, [], []).append(list(columns))

    @cached_property
    def leverage(self) -> Array:
        """It is exact where the units are nested, or crossed evenly. Where they are crossed
        unevenly, the rows share equally what the others add to the term with most levels."""
        n, hat = len(self.frame.y), self.centred_design.row_norms(self.factorization.to_orthonormal)
        base = max(self.units, key=lambda one: (one.values is None, one.count), default=None)
        own = np.zeros(n) if base is None or base.values is not None else 1 / base.sizes[base.codes]
        hat += own + (1 - own) * (n - self.stratum.size - own.sum()) / (n - own.sum())
        hat[hat > 1 - LEVERAGE_NOISE] = 1.0
        return hat

    @property
    def formula(self) -> str:
        return self.whole.formula

    @property
    def rss(self) -> float:
        return self.stratum.fits[0].rss

    @property
    def df_residual(self) -> int:
        return self.stratum.df

    @property
    def rank(self) -> int:
        return self.counts.n_obs - self.stratum.df

    @property
    def is_perfect(self) -> bool:
        return self.whole.goodness.perfect or not self.rss


def afresh_cautions(fit: InnermostFit, measures: RepeatedMeasures) -> list[Caution]:
    """A caution if the rows of one unit and one level of a factor belong together, though Error()
    does not say so. They do if the same labels stand for other subjects in each group."""
    subject, found = measures.subject, []
    for name, levels in measures.varying.items():
        distinct, codes = np.unique(
            subject.codes * levels.count + levels.codes, return_inverse=True
        )
        cells = Groups(codes, len(distinct))
        df = cells.count - subject.count - levels.count + 1
        is_named = any(one.values is None and one.is_within(codes) for one in fit.units)
        if is_named or not 0 < df < fit.df_residual or fit.is_perfect:
            continue
        share = min(float((cells.sums(fit.residual_array) ** 2 / cells.sizes).sum()) / fit.rss, 1)
        left = fit.df_residual - df
        found.append(
            (float(f_p_value(share / df / (max(1 - share, 1e-15) / left), df, left)), name)
        )
    p, name = min(found, default=(1.0, ""))
    if p >= (_AFRESH_LEVEL_OF_SUBJECTS if measures.is_named_as_visits else _AFRESH_LEVEL):
        return []
    unit = subject.label
    text = (
        f"Error() takes each label of {unit} as the same subject or block at every level of "
        f"{name}, but the residuals cluster by {unit}:{name}, so the tests are wrong. If {unit} is "
        f"numbered afresh in each level, write ({unit}:{name}) for {unit} in Error(). Otherwise "
        f"add {unit}:{name} to it."
    )
    return [Caution("units numbered afresh", text)]


def in_last_stratum(check: Callable[..., R]) -> Callable[..., R]:
    """A residual check, as a method that makes it in the last stratum of a fit with Error()."""

    def method(model: HasStrata, /, *arguments: Any, **options: Any) -> Any:
        return check(InnermostFit.of(model, model.experiment), *arguments, **options)

    method.__name__, method.__doc__ = check.__name__, check.__doc__
    return method


def diagnose_strata(model: HasStrata, /) -> Diagnosis:
    """Check the residuals within the smallest units for unequal variance, non-normality and
    influential rows. `sphericity` checks their correlation."""
    fit = InnermostFit.of(model, model.experiment)
    check_residuals(fit, "diagnose", 3)
    evidence = Evidence(fit, predictors_of(fit), None, False, False, False)
    variance, pattern = unequal_variance(evidence, evidence.residuals)
    spread = np.ones(model.counts.n_obs) if pattern is None else pattern.on_rows(fit)
    influence, rows = influential_rows(fit, spread)
    found = zip(_PANELS.items(), (variance, non_normality(evidence, evidence.residuals, spread)))
    # The remedies for a fit by lm, such as a sandwich or the bootstrap, do not go with Error().
    findings = {
        check: replace(finding, remedies=(f"plot({{m}}, which={panel})",))
        for (check, panel), finding in found
    }
    calls = tuple(call for call in influence.remedies if "influence_measures" not in call)
    findings["Influential rows"] = replace(influence, remedies=calls)
    note = f"These are the residuals of the last stratum, {fit.stratum.name}."
    labels, name = model.frame.index[rows], caller_name(model)
    return Diagnosis(model.formula, model.counts.n_obs, labels, name, findings, (note,))
