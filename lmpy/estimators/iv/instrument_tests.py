"""Tests of a fit's instruments. Each is an auxiliary regression under the fit's covariance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance, estimate_combinations, whiten
from lmpy.covariance.request import covariance_like, resolve_vcov
from lmpy.covariance.safeguards import LEAST_SHOWN
from lmpy.covariance.sandwich import sandwich_covariance
from lmpy.design.grouping import Grouping
from lmpy.design.least_squares import least_squares
from lmpy.design.matrix import DesignMatrix
from lmpy.design.spec import DesignSpec
from lmpy.estimators.iv.anderson_rubin import AndersonRubin, ReducedForm
from lmpy.estimators.iv.two_stage import FirstStage, conditional_weights
from lmpy.estimators.panel.absorption import Absorption
from lmpy.estimators.panel.capabilities import InParts
from lmpy.inference.wald import Hypothesis, WaldTest, effects_are_zero, wald_test
from lmpy.protocol import SampleSize
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.distributions import chisq_p_value, f_p_value
from lmpy.support.labels import label_index
from lmpy.support.saveable import saveable


@dataclass(frozen=True, eq=False, repr=False)
class Auxiliary(InParts):
    """Least squares on other columns of a fit's rows, within the same factors."""

    parent: InParts
    columns: DesignMatrix
    target: Array

    @property
    def absorption(self) -> Absorption | None:
        return self.parent.absorption

    def sample_size(self, groupings: Sequence[Grouping]) -> SampleSize | None:
        size = super().sample_size(groupings)
        return size and size._replace(clipped=False)

    @property
    def coef_names(self) -> pd.Index:
        return label_index(range(self.columns.p))

    @property
    def df_residual(self) -> int:
        return max(0, self.parent.df_residual + self.parent.rank - self.rank)

    @cached_property
    def design(self) -> DesignMatrix:
        return self.columns

    @cached_property
    def residual_array(self) -> Array:
        return np.asarray(self.target - self.linear_predictor(self.columns))


@dataclass(frozen=True, eq=False, repr=False)
class UnderTheNull(Auxiliary):
    """An auxiliary regression with the scores of the target itself, as a score test needs."""

    @property
    def score_values(self) -> Array:
        return self.frame.weighted(self.target)


@dataclass(eq=False)
class Stages:
    """A two-stage fit's columns on its rows, without any absorbed factors."""

    first: FirstStage
    instruments: DesignMatrix
    regressors: DesignMatrix
    response: Array

    def regressor(self, j: int) -> Array:
        """One column, written out."""
        return self.regressors.dot(np.eye(1, self.regressors.p, j)[0])

    def combined(self, weights: Array) -> Array:
        """A combination of the endogenous columns."""
        every = np.zeros(self.regressors.p)
        every[self.first.endogenous] = weights
        return self.regressors.dot(every)

    @cached_property
    def projections(self) -> list[Array]:
        """The first stage's fitted values of each endogenous column, less that column's shift."""
        centred = self.instruments.shifted(self.first.shift)
        return [centred.dot(column) for column in self.first.coefficients.T]


@saveable
@dataclass(eq=False)
class SavedEvidence:
    """The tests as a file keeps them. Format 2 has none of the fields with a default."""

    first_stage: Array
    wu_hausman: Array
    sargan: Array
    hansen: Array
    anderson_rubin: AndersonRubin | None
    conditional: Array | None = None
    reduced_form: ReducedForm | None = None

    @classmethod
    def of(cls, tests: "InstrumentEvidence") -> "SavedEvidence":
        """Run all the tests."""
        rows = tests.first_stage, tests.wu_hausman, tests.sargan, tests.hansen
        return cls(*rows, tests.anderson_rubin, tests.conditional, tests.reduced_form)


@dataclass(eq=False)
class InstrumentTests:
    """The tests under one covariance, each run on the rows when it is first wanted.

    A row of a test holds df1, df2, its statistic and p.
    """

    covariance: Covariance
    model: InParts
    stages: Stages

    def _regress(
        self,
        spec: DesignSpec,
        columns: DesignMatrix,
        target: Array,
        kind: type[Auxiliary] = Auxiliary,
    ) -> Auxiliary:
        model, frame = self.model, self.model.frame
        solved = least_squares(columns, target, frame.weights, spec.rank_rule(model.tol))[0][0]
        return kind(
            model.call, spec, frame, model.counts, solved, model.tol, model, columns, target
        )

    def _on_instruments(self, target: Array, kind: type[Auxiliary] = Auxiliary) -> Auxiliary:
        return self._regress(self.stages.first.spec, self.stages.instruments, target, kind)

    def _covariance(self, fit: Auxiliary) -> Covariance:
        return covariance_like(self.covariance, fit) or resolve_vcov(fit, "const")

    def _quadratic(self, fit: Auxiliary, rows: Array) -> Array:
        """The sandwich covariance of `rows` in a form that is quadratic in the residuals.

        Several ways of clustering are added. To subtract their overlap would often leave no
        positive definite matrix, and to mend that would not be quadratic.
        """
        assert self.covariance.sandwich is not None
        plain = replace(self.covariance.sandwich, repair=False)
        each = [replace(plain, ways=(way,)) for way in plain.ways] or [plain]
        return np.asarray(sum(sandwich_covariance(fit, one).of(rows) for one in each))

    @cached_property
    def _first_fits(self) -> list[Covariance]:
        columns = map(self.stages.regressor, self.stages.first.endogenous)
        return [self._covariance(self._on_instruments(column)) for column in columns]

    @cached_property
    def _first_tests(self) -> list[WaldTest]:
        excluded = Hypothesis.zero(self.stages.first.excluded)
        return [wald_test(covariance, excluded) for covariance in self._first_fits]

    @cached_property
    def first_stage(self) -> Array:
        """For each endogenous regressor, that the excluded instruments explain nothing of it."""
        return np.array([_f_row(test) for test in self._first_tests]).reshape(-1, 4)

    @cached_property
    def conditional(self) -> Array:
        """Sanderson and Windmeijer's (2016) test for each endogenous regressor: that the
        instruments explain nothing of it beyond what they explain of the others."""
        first, solved = self.stages.first, self.model.factorization
        if len(first.endogenous) == 1:
            return self.first_stage
        rows = []
        for j, weights in zip(first.endogenous, conditional_weights(solved, first.endogenous).T):
            fit = self._on_instruments(self.stages.combined(weights))
            own = solved.to_orthonormal[j] @ first.fitted
            tested = Hypothesis.zero(np.vstack([own, first.surplus]))
            rows.append(_f_row(wald_test(self._covariance(fit), tested)))
        return np.array(rows)

    @cached_property
    def wu_hausman(self) -> Array:
        """The test that the first stage's fitted values add nothing to least squares."""
        columns = self.stages.regressors.append(self.stages.projections)
        fit = self._regress(self.model.spec, columns, self.stages.response)
        added = effects_are_zero(fit, slice(self.model.rank, None))
        return _f_row(wald_test(self._covariance(fit), added))

    @cached_property
    def _residual_fit(self) -> Auxiliary:
        return self._on_instruments(self.model.within_residuals, UnderTheNull)

    @cached_property
    def sargan(self) -> Array:
        """n times the share of the residuals that the instruments explain."""
        if not (df := len(self.stages.first.surplus)):
            return _chi_square_row(math.nan, 0)
        residuals, weights = self.model.within_residuals, self.model.frame.every_weight
        centred = residuals - np.average(residuals, weights=weights)
        with np.errstate(divide="ignore", invalid="ignore"):
            share = 1 - self._residual_fit.factorization.rss / (weights @ np.square(centred))
        return _chi_square_row(self.model.counts.n_obs * share, df)

    @cached_property
    def hansen(self) -> Array:
        """Hansen's J, which tests Sargan's hypothesis under a sandwich covariance."""
        surplus = self.stages.first.surplus
        if not len(surplus) or self.covariance.sandwich is None:
            return _chi_square_row(math.nan, len(surplus))
        test = wald_test(self._covariance(self._residual_fit), Hypothesis.zero(surplus))
        return _chi_square_row(test.chisq, test.df)

    @cached_property
    def reduced_form(self) -> ReducedForm | None:
        """What the tests that hold under weak instruments rest on. A perfect fit has none."""
        model, first, unit = self.model, self.stages.first, math.sqrt(self.model.variance)
        if not len(first.endogenous) or model.goodness.perfect or not unit > 0:
            return None
        rows = model.factorization.to_orthonormal[first.endogenous]
        directions = np.linalg.qr(rows.T)[0]
        directions *= np.sign((rows @ directions).diagonal())
        # Each of these columns has a projection of length 1, along one of the directions.
        columns = [-self.stages.combined(weights) for weights in (rows @ directions).T]
        fits = [self._on_instruments(column) for column in (model.within_residuals, *columns)]
        scales = np.sqrt([unit**2, *(fit.variance for fit in fits[1:])])
        left = np.array([model.frame.rooted(fit.residual_array) for fit in fits]) / scales[:, None]
        excluded = np.vstack([directions.T @ first.fitted, first.surplus])
        moments = np.eye(len(excluded), len(fits), 1) / scales
        moments[len(columns) :, 0] = -estimate_combinations(fits[0], first.surplus) / unit
        covariance = self._first_fits[0]
        freedom, solved = covariance.freedom, covariance.model.factorization
        df = freedom.df
        if freedom.varies:
            df = freedom.joint(whiten(solved, excluded))[1] + len(excluded) - 1
        variances = None
        if covariance.sandwich is not None:
            rows = np.vstack([_made_up(covariance, part) for part in (first.fitted, excluded)])
            variances = self._variances(fits, scales, rows)
        # There is no first-stage test when the clusters are fewer than the instruments.
        if math.isnan(self._first_tests[0].f):
            df = math.nan
        spread = left @ left.T / fits[0].df_residual
        return ReducedForm(unit, directions, moments, spread, variances, df, freedom.varies)

    def _variances(self, fits: list[Auxiliary], scales: Array, rows: Array) -> Array:
        """The sandwich covariance of `rows`, as a quadratic form in the fits' scaled targets."""
        found = np.empty((len(fits), len(fits), len(rows), len(rows)))
        for i, fit in enumerate(fits):
            found[i, i] = self._quadratic(fit, rows) / scales[i] ** 2
            for j in range(i):
                both = self._on_instruments(fit.target / scales[i] + fits[j].target / scales[j])
                whole = self._quadratic(both, rows)
                found[i, j] = found[j, i] = (whole - found[i, i] - found[j, j]) / 2
        return found

    @cached_property
    def anderson_rubin(self) -> AndersonRubin | None:
        """The test of the endogenous regressor's coefficient, if there is only one."""
        endogenous, solved = self.stages.first.endogenous, self.model.factorization
        if len(endogenous) != 1 or (form := self.reduced_form) is None:
            return None
        rate = form.rates(solved.to_orthonormal[endogenous]).item()
        return form.of_one_slope(solved.coef[endogenous[0]], rate)


InstrumentEvidence: TypeAlias = InstrumentTests | SavedEvidence


def _made_up(covariance: Covariance, rows: Array) -> Array:
    """Orthonormal rows, lengthened by as much as HAC is expected to understate their errors."""
    if covariance.safeguards is None or covariance.safeguards.expected is None:
        return rows
    white = whiten(covariance.model.factorization, rows)
    shares, axes = np.linalg.eigh(white @ covariance.safeguards.expected @ white.T)
    return np.asarray((axes / np.sqrt(np.maximum(shares, LEAST_SHOWN))) @ axes.T @ rows)


def _f_row(test: WaldTest) -> Array:
    p_value = f_p_value(test.f, test.df, test.denominator)
    return np.array([test.df, test.denominator, test.f, p_value], dtype=float)


def _chi_square_row(statistic: float, df: int) -> Array:
    p_value = chisq_p_value(statistic, df) if df else math.nan
    return np.array([df, math.nan, statistic, p_value], dtype=float)
