"""Satterthwaite's degrees of freedom, for a covariance that rests on a few estimated parameters.

An estimated variance v is taken to vary as a multiple of a chi-square on 2 v^2 / var(v) degrees of
freedom. The delta method gives var(v), from the derivatives of the covariance and the uncertainty
of its parameters (Giesbrecht and Burns, 1985). Mean squares, variance components, correlations and
variance functions are all such parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar, Self

import numpy as np

from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.covariance.safeguards import quadratic_forms
from lmpy.linalg.factorization import solve_upper
from lmpy.support.arrays import Array, column_squares
from lmpy.support.saveable import saveable

STEP = 1e-3
"""The step of a central difference, for a parameter whose natural size is about 1."""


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

    @classmethod
    def at_peak(
        cls, covariance_at: Callable[[Array], Array], point: Array, spread: Array, df: float
    ) -> Self:
        """The degrees of freedom at the `point` where a profile likelihood is highest.

        `covariance_at` gives the covariance of the effects at any parameters, with the scale that
        is likeliest there, on `df` degrees of freedom. `spread` is the covariance of the
        parameters. One whose variance is NaN lies at a limit, and is taken as known.
        """
        free, middle = ~np.isnan(spread.diagonal()), covariance_at(point)
        steps = STEP * np.eye(len(point))[free]
        changes = [covariance_at(point + h) - covariance_at(point - h) for h in steps]
        slopes = np.reshape(changes, (len(steps), *middle.shape)) / (2 * STEP)
        root = np.linalg.cholesky(spread[np.ix_(free, free)])
        return cls(df, middle, np.tensordot(root.T, slopes, 1), df)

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


def relative_covariance(
    triangle_at: Callable[[Array], Array], peak: Array
) -> Callable[[Array], Array]:
    """The covariance of the peak's effects at any point, in units of the peak's variance.

    `triangle_at` gives the triangle of the whitened design and response at a point.
    """
    own = triangle_at(peak)

    def covariance_at(point: Array) -> Array:
        r = triangle_at(point)
        root = solve_upper(r[:-1, :-1], own[:-1, :-1].T, transposed=True) * (
            r[-1, -1] / own[-1, -1]
        )
        return np.asarray(root.T @ root)

    return covariance_at


def curvature(loss: Callable[[Array], float], point: Array, free: Array) -> Array:
    """The second derivatives of a function in its `free` arguments, by central differences."""
    steps, middle = STEP * np.eye(len(point))[free], loss(point)

    def along(step: Array) -> float:
        return loss(point + step) + loss(point - step) - 2 * middle

    found = np.diag([along(step) for step in steps]).reshape(len(steps), len(steps))
    for i, j in combinations(range(len(steps)), 2):
        found[i, j] = found[j, i] = (along(steps[i] + steps[j]) - found[i, i] - found[j, j]) / 2
    return found / STEP**2


def spread_of(curvatures: Array, free: Array) -> Array:
    """The covariance of parameters, given the curvature of minus a log-likelihood in the free ones.

    It is NaN for the other parameters, and for as many more as leave the likelihood a peak.
    """
    spread, places = np.full((len(free), len(free)), np.nan), np.flatnonzero(free)
    while len(places) and np.isfinite(curvatures).all():
        values, axes = np.linalg.eigh(curvatures)
        if values[0] > 1e-12 * abs(values[-1]):
            spread[np.ix_(places, places)] = (axes / values) @ axes.T
            break
        kept = np.arange(len(places)) != np.abs(axes[:, 0]).argmax()
        places, curvatures = places[kept], curvatures[np.ix_(kept, kept)]
    return spread
