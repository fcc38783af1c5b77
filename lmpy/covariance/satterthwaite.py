"""Satterthwaite's degrees of freedom, for a covariance that rests on a few estimated parameters.

An estimated variance v is taken to vary as a multiple of a chi-square on 2 v^2 / var(v) degrees of
freedom. The delta method gives var(v), from the derivatives of the covariance and the uncertainty
of its parameters (Giesbrecht and Burns, 1985). Mean squares, variance components, correlations and
variance functions are all such parameters.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.support.arrays import Array, column_squares, quadratic_forms
from lmpy.support.saveable import saveable


@saveable
@dataclass(frozen=True, eq=False)
class Satterthwaite(DegreesOfFreedom):
    """The degrees of freedom of `middle`, an estimated covariance of the effects.

    Its error is a sum of the matrices in `slopes`, each times an independent number of variance 1,
    and of the error in a common scale that has `scale_df` degrees of freedom.
    """

    middle: Array
    slopes: Array
    scale_df: float = np.inf

    varies: ClassVar[bool] = True

    def of(self, rows: Array) -> Array:
        variances = quadratic_forms(rows, self.middle)
        changes = np.reshape(
            [quadratic_forms(rows, slope) for slope in self.slopes],
            (len(self.slopes), len(rows)),
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._of_shares(changes / variances)

    def _of_shares(self, shares: Array) -> Array:
        """The degrees of freedom of variances that each slope changes by a row of these shares."""
        df = 1 / (column_squares(shares) / 2 + 1 / self.scale_df)
        # Equal degrees of freedom should be the same number, and a single stratum's a whole one.
        # Below 1 the approximation fails, and the quantiles of t grow without bound.
        return np.asarray(np.maximum(np.round(df, 9), 1.0))

    def _standardized(self, rows: Array) -> Array:
        """Combinations with the span of the rows that are uncorrelated and have variance 1."""
        variances, axes = np.linalg.eigh(rows @ self.middle @ rows.T)
        seen = variances > 0
        return np.asarray((axes[:, seen] / np.sqrt(variances[seen])).T @ rows)

    def joint(self, rows: Array) -> tuple[float, float]:
        """Fai and Cornelius's rule, on axes that depend only on the span of the rows."""
        rows = self._standardized(rows)
        among = rows @ self.slopes @ rows.T
        axes = np.linalg.eigh((among @ among).sum(axis=0))[1]
        return 1.0, _mean_df(self.of(axes.T @ rows))

    def on_principal_axes(self, rows: Array) -> float:
        """Fai and Cornelius's denominator on the principal axes of the rows, as lmerTest has it.

        Unlike `joint`, it changes a little with the way in which a hypothesis is written.
        """
        return _mean_df(self.of(np.linalg.eigh(rows @ self.middle @ rows.T)[1].T @ rows))


def _mean_df(each: Array) -> float:
    """The denominator of the F that has the mean of some independent squares of t."""
    if not len(each) or np.isnan(each).any():
        return np.nan
    if each.min() <= 2:  # such a square has no mean
        return float(each[0]) if np.ptp(each) < 1e-6 else 2.0
    return round(2 + 1 / float(np.mean(1 / (each - 2))), 9)


@saveable
@dataclass(frozen=True, eq=False)
class MeanSquaresDf(Satterthwaite):
    """The degrees of freedom of a sum of multiples of independent mean squares."""

    @classmethod
    def of_parts(cls, parts: Array, dfs: Array, df: float) -> Self:
        """Each of the `parts` is a multiple of a mean square that has one of the `dfs`."""
        return cls(df, parts.sum(axis=0), parts * np.sqrt(2 / dfs)[:, None, None])

    def joint(self, rows: Array) -> tuple[float, float]:
        """A test of several restrictions pools their mean squares."""
        rows = self._standardized(rows)
        if not len(rows):
            return 1.0, np.nan
        shares = (rows @ self.slopes * rows).sum(axis=2).mean(axis=1, keepdims=True)
        return 1.0, float(self._of_shares(shares)[0])


@saveable
@dataclass(frozen=True, eq=False)
class ShownSatterthwaite(Satterthwaite):
    """Satterthwaite's degrees of freedom, for a fit whose tables of coefficients state them."""

    by_coefficient: ClassVar[bool] = True
