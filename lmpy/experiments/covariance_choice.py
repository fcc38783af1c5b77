"""Which covariance a fit with Error() gets: that of its strata, of REML, or each contrast's own.

A contrast has its own error where those of repeated measures should not be pooled. Where every
subject has every measurement, the subjects' residuals estimate one covariance matrix among the
measurements, as in a multivariate regression. Otherwise the subjects are the clusters of CR2, whose
working model is a random intercept for each.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.covariance.sandwich import sandwich_covariance
from lmpy.covariance.stored import StoredCovariance
from lmpy.design.grouping import Grouping, Way
from lmpy.design.matrix import DesignMatrix
from lmpy.design.sandwich_request import Sandwich
from lmpy.experiments.components import VarianceComponents, fit_components, unreplicated
from lmpy.experiments.experiment import Experiment, PooledFit, is_orthogonal
from lmpy.experiments.innermost import InnermostFit, afresh_cautions
from lmpy.experiments.repeated import RepeatedMeasures
from lmpy.experiments.units import ErrorTerm
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.householder import triangle
from lmpy.protocol import HasCovariance, HasScores, LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, listing
from lmpy.support.groups import Groups
from lmpy.support.saveable import saveable
from lmpy.support.threads import blas_for


@saveable
@dataclass(frozen=True, eq=False)
class MultivariateDf(DegreesOfFreedom):
    """The degrees of freedom of a multivariate regression's coefficients, which are `df` for each.

    `loadings` has a matrix for each effect, with a row for each between-subject column and a
    column for each independent measurement. Their sums of products are the effects' covariance.
    """

    loadings: Array

    varies: ClassVar[bool] = True

    def joint(self, rows: Array) -> tuple[float, float]:
        """Hotelling and Lawley's test, which is exact for one contrast on either side."""
        count, measures = len(rows), self.loadings.shape[2]
        flat = rows @ self.loadings.reshape(len(self.loadings), -1)
        standardized = np.linalg.svd(flat, full_matrices=False)[2].reshape(-1, measures)
        # With p contrasts within subjects, each crossed with s between them, the products of the
        # standardized loadings have p eigenvalues that are all s.
        within = round(count**2 / float(((standardized.T @ standardized) ** 2).sum()), 9)
        fewer = min(within, count / within)
        if (denominator := fewer * (self.df - within - 1) + 2) <= 0 or within > self.df:
            return math.nan, math.nan
        return denominator / (fewer * self.df), denominator


def multivariate_covariance(
    model: HasCovariance, measures: RepeatedMeasures, kind: str
) -> StoredCovariance | None:
    """The covariance of a complete design. None if its columns are not those of such a model."""
    subject, rank = measures.subject, model.rank
    between = measures.between_columns(model, np.arange(subject.count))
    if (df := subject.count - between.shape[1]) < 1:
        return None
    design, basis = model.centred_design, model.factorization.to_orthonormal
    shares = np.empty((rank, between.shape[1], measures.cells.count))
    for cell, rows in enumerate(measures.cells.members()):
        weights = between[subject.codes[rows]] * math.sqrt(subject.count / len(rows))
        shares[:, :, cell] = design.take(rows).dot(basis).T @ weights
    if not math.isclose((shares**2).sum(), rank, rel_tol=1e-8):
        return None
    table = measures.table(model.residual_array)
    loadings = shares @ triangle(table - between @ (between.T @ table)).T[:, :df] / math.sqrt(df)
    flat = loadings.reshape(rank, -1)
    return StoredCovariance(MultivariateDf(df, loadings), flat @ flat.T, kind, False, None, ())


@dataclass(frozen=True, eq=False, repr=False)
class WhitenedFit(HasScores):
    """A fit with a random intercept for each subject, as least squares on whitened rows."""

    subjects: Groups = field(kw_only=True)
    ratio: float = field(kw_only=True)

    def _whitened(self, column: Array) -> Array:
        sizes = self.subjects.sizes
        shares = (1 - 1 / np.sqrt(1 + self.ratio * sizes)) / sizes
        return np.asarray(column - (shares * self.subjects.sums(column))[self.subjects.codes])

    @cached_property
    def score_design(self) -> DesignMatrix:
        columns = [self._whitened(column) for column in self.centred_design.dense().T]
        return DesignMatrix(len(self.frame.y), 0, [], []).append(columns)

    @property
    def score_values(self) -> Array:
        return self._whitened(self.residual_array)

    @property
    def variance(self) -> float:
        return float(np.square(self.score_values).sum() / self.df_residual)

    def grouping(self, way: Way) -> Grouping:
        return Grouping(self.subjects.codes, pd.RangeIndex(self.subjects.count))


def clustered_covariance(
    model: HasCovariance, subject: ErrorTerm, ratio: float, kind: str
) -> StoredCovariance:
    """CR2 by subject, for a generalized fit whose subjects have `ratio` times a row's variance."""
    parts = model.call, model.spec, model.rows, model.counts, model.factorization, model.tol
    whitened = WhitenedFit(*parts, subjects=subject, ratio=ratio)
    found = sandwich_covariance(whitened, Sandwich(None, (Way(subject.label, (subject.label,)),)))
    return replace(StoredCovariance.of(found), kind=f"{found.kind}, {kind}", sandwich=None)


def complete_experiment(
    ordinary: LeastSquares, experiment: Experiment, units: Sequence[ErrorTerm], pool: bool | None
) -> tuple[Factorization, Experiment]:
    """One response's coefficients, and its experiment with all that their covariance needs."""
    measures, random = RepeatedMeasures.of(ordinary, units), _random_terms(ordinary, units)
    innermost = InnermostFit.of(ordinary, experiment)
    afresh = afresh_cautions(innermost, measures)
    experiment = replace(
        experiment, within=measures.terms(ordinary), notes=[*experiment.notes, *afresh]
    )
    subject, terms = measures.subject, experiment.within_terms
    is_crossed = not all(one.refines(subject) or subject.refines(one) for one in random)
    if pool is None and not (afresh or is_crossed or innermost.is_perfect):
        terms = terms if measures.is_complete else measures.terms_of_complete_subjects(ordinary)
        experiment = replace(experiment, doubted=measures.doubted(terms))
    is_even = all(one.sizes.min() == one.sizes.max() for one in random)
    is_balanced = is_even and is_orthogonal(ordinary.spec, ordinary.rank, experiment.strata)
    unpooled = _why_unpooled(experiment, subject, random, pool, is_balanced)
    try:
        if not is_balanced and experiment.doubted and terms and measures.has_own_strata:
            epsilons = {label: one.greenhouse_geisser for one in terms for label in one.terms}
            with suppress(LmpyError):  # then anova() has each contrast's own error too
                pooled = PooledFit(*_components(ordinary, experiment, random), epsilons)
                experiment = replace(experiment, pooled=pooled)
        if unpooled is not None:
            return _unpooled(ordinary, experiment, measures, is_balanced, *unpooled)
        if is_balanced:
            return ordinary.factorization, experiment
        return _mixed(ordinary, experiment, random)
    except LmpyError as error:  # the summary needs no covariance, so the refusal waits
        return ordinary.factorization, replace(experiment, refusal=str(error))


def _why_unpooled(
    experiment: Experiment,
    subject: ErrorTerm,
    random: Sequence[ErrorTerm],
    pool: bool | None,
    is_balanced: bool,
) -> tuple[ErrorTerm, str] | None:
    """The independent units and the reason, if each contrast is to have its own error."""
    whole = (one for one in random if one.values is None and all(u.refines(one) for u in random))
    if (outermost := next(whole, None)) is None:
        if pool is False:
            raise LmpyError(
                "pool=False needs subjects or blocks within which all the other terms of Error() "
                "lie, as in Error(subject/time)."
            )
    elif experiment.doubted and outermost is subject:
        return outermost, f"since the sphericity of {listing(experiment.doubted)} is in doubt"
    elif pool is False:
        return outermost, "as pool=False asks"
    elif pool is None and not is_balanced and any(one.values is not None for one in random):
        return outermost, "since the units' slopes are unbalanced"
    return None


def _random_terms(ordinary: LeastSquares, units: Sequence[ErrorTerm]) -> list[ErrorTerm]:
    """The terms of Error() that are not treatments too, single rows, or another term's units."""
    found: list[ErrorTerm] = []
    for one in units:
        is_known = any(one.spans(other) and other.spans(one) for other in found)
        if not (one.is_each_row or is_known or one.variables in ordinary.spec.terms.term_sets):
            found.append(one)
    return found


def _components(
    ordinary: LeastSquares, experiment: Experiment, random: Sequence[ErrorTerm]
) -> tuple[Factorization, VarianceComponents]:
    """The generalized fit with these random terms, unless it is known already."""
    pooled = experiment.pooled
    if pooled is not None and pooled.components.ratios.keys() == {one.label for one in random}:
        return pooled.factorization, pooled.components
    if slopes := [one.label for one in random if one.values is not None]:
        raise LmpyError(
            f"The design is unbalanced, and variance components are fitted only for intercepts, "
            f"not for the slopes {listing(slopes)}. Leave out pool=, or take the slopes out of "
            "Error()."
        )
    if not (last := experiment.strata[-1]).df:
        raise unreplicated([last.name])
    with blas_for(2.0 * ordinary.design.n * (ordinary.rank + 1) ** 2):
        return fit_components(ordinary, random)


def _mixed(
    ordinary: LeastSquares, experiment: Experiment, random: Sequence[ErrorTerm]
) -> tuple[Factorization, Experiment]:
    solved, components = _components(ordinary, experiment, random)
    return solved, replace(experiment, components=components, ordinary=ordinary.factorization)


def _unpooled(
    ordinary: LeastSquares,
    experiment: Experiment,
    measures: RepeatedMeasures,
    is_balanced: bool,
    subject: ErrorTerm,
    reason: str,
) -> tuple[Factorization, Experiment]:
    kind = f"so that each contrast has its own error, {reason}"
    own: StoredCovariance | None = None
    if is_balanced and subject is measures.subject and measures.is_complete:
        own = multivariate_covariance(ordinary, measures, f"unpooled, {kind}")
    if own is not None:
        return ordinary.factorization, replace(experiment, own=own)
    solved, experiment = _mixed(ordinary, experiment, [subject])
    ratio = experiment.components.ratios.get(subject.label, 0.0) if experiment.components else 0.0
    own = clustered_covariance(replace(ordinary, factorization=solved), subject, ratio, kind)
    return solved, replace(experiment, own=own)
