"""Each contrast's own error, for repeated measures whose errors should not be pooled.

Where every subject has every measurement, the subjects' residuals estimate one covariance matrix
among the measurements, as in a multivariate regression. Otherwise the subjects are the clusters of
CR2, whose working model is a random intercept for each.
"""

import math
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
from lmpy.experiments.projection import ErrorTerm
from lmpy.experiments.repeated import RepeatedMeasures
from lmpy.linalg.householder import triangle
from lmpy.protocol import HasCovariance, HasScores
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.groups import Groups
from lmpy.support.saveable import saveable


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
    def _columns(self) -> DesignMatrix:
        columns = [self._whitened(column) for column in self.centred_design.dense().T]
        return DesignMatrix(len(self.frame.y), 0, [], []).append(columns)

    @property
    def score_design(self) -> DesignMatrix:
        return self._columns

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
