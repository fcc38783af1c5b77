"""The covariance of a fit at the limit of perfect correlation, where some variances are infinite.

A series' level cannot be told from errors that never return to their mean, though its slopes can.
"""

from dataclasses import dataclass

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.design.matrix import DesignMatrix
from lmpy.linalg.factorization import Factorization
from lmpy.support.arrays import Array, column_squares

# Rounding, and stopping just short of the limit, put far less than this share in those directions.
_LEAK = 1e-5


def growing_directions(limit: Factorization, nearby: Factorization) -> Array:
    """The combinations of the effects whose variance is still growing at the limit, as columns."""
    relative = limit.r[:, limit.kept] @ nearby.centred_inverse
    directions, errors, _ = np.linalg.svd(relative * np.sqrt(nearby.rss / limit.rss))
    return np.asarray(directions[:, errors < 0.7])


@dataclass(kw_only=True)
class UnboundedCovariance(Covariance):
    """The classical covariance, but infinite along `directions`."""

    directions: Array

    @property
    def errors(self) -> Array:
        return np.sqrt(self._variances(self.model.factorization.inverse))

    @property
    def matrix(self) -> Array:
        matrix, kept = super().matrix, self.model.factorization.kept
        matrix[kept, kept] = np.square(self.errors)
        return matrix

    def means_and_variances(self, design: DesignMatrix) -> tuple[Array, Array]:
        solved = self.model.factorization
        variances = design.shifted(solved.shift).map_rows(solved.to_orthonormal, self._variances)
        return self.model.linear_predictor(design), variances

    def _variances(self, rows: Array) -> Array:
        infinite = column_squares((rows @ self.directions).T) > _LEAK * column_squares(rows.T)
        return np.where(infinite, np.inf, super()._variances(rows))
