"""Anderson and Rubin's (1949) confidence set, which is valid however weak the instruments are.

It holds each b at which the excluded instruments explain nothing of y - b x. Their coefficients
g are linear in b and the covariance V of those is quadratic, so the set's ends, where g' V^-1 g
equals its critical value c, are the real roots of det(c V - g g'): a quadratic eigenproblem.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import linalg, special

from lmpy.covariance.freedom import hotelling
from lmpy.estimators.iv.least_statistic import RIDGE
from lmpy.inference.wald import WaldTest
from lmpy.support.arrays import Array
from lmpy.support.distributions import f_p_value
from lmpy.support.saveable import saveable

_LARGEST_ROOT = 1e12


@saveable
@dataclass(eq=False)
class AndersonRubin:
    """The test at b = `origin` + `unit` t, where g = g0 - t g1 and V = V0 - t V1 + t^2 V2.

    The F statistic is `factor` g' V^-1 g over the number of instruments, on `denominator`.
    """

    origin: float
    unit: float
    estimates: Array
    variances: Array
    factor: float
    denominator: float

    @property
    def is_defined(self) -> bool:
        """Whether there is a test, which too few clusters prevent."""
        return self.factor > 0 and self.denominator > 0 and bool(np.isfinite(self.variances).all())

    def _chi_square(self, t: float) -> float:
        """g' V^-1 g. Where several ways of clustering give no variance, nothing is rejected."""
        (g0, g1), (v0, v1, v2) = self.estimates, self.variances
        g, variance = g0 - t * g1, v0 - t * v1 + t * t * v2
        if not np.isfinite(variance).all():
            return math.nan
        variance = variance + RIDGE * np.trace(v0 + t * t * v2) * np.eye(len(g))
        return 0.0 if np.linalg.eigvalsh(variance)[0] <= 0 else g @ np.linalg.solve(variance, g)

    def at(self, slope: float) -> WaldTest:
        """The test that the coefficient has this value."""
        chisq, k = self._chi_square((slope - self.origin) / self.unit), self.estimates.shape[1]
        return WaldTest(chisq, self.factor * chisq / k, k, self.denominator)

    def p_values(self, slopes: Array) -> Array:
        """The p-value of each of some values of the coefficient."""
        distinct, places = np.unique(slopes, return_inverse=True)
        f = np.array([self.at(slope).f for slope in distinct.tolist()], dtype=float)
        return np.asarray(f_p_value(f, self.estimates.shape[1], self.denominator)[places])

    def pieces(self, level: float) -> list[tuple[float, float]] | None:
        """The set's intervals, which may be none or unbounded. None if there is no test."""
        if not self.is_defined:
            return None
        k = self.estimates.shape[1]
        return self.below(k * special.fdtri(k, self.denominator, level) / self.factor)

    def below(self, critical: float) -> list[tuple[float, float]]:
        """The intervals of b in which g' V^-1 g is at most `critical`."""
        (g0, g1), (v0, v1, v2), k = self.estimates, self.variances, self.estimates.shape[1]
        constant = critical * v0 - np.outer(g0, g0)
        linear = np.outer(g0, g1) + np.outer(g1, g0) - critical * v1
        square = critical * v2 - np.outer(g1, g1)
        zero, one = np.zeros((k, k)), np.eye(k) * np.abs(constant).max()
        roots = linalg.eigvals(
            np.block([[zero, one], [-constant, -linear]]), np.block([[one, zero], [zero, square]])
        )
        ends = np.unique(roots[np.abs(roots) < _LARGEST_ROOT].real).tolist()
        found: list[tuple[float, float]] = []
        for low, high in pairwise([-math.inf, *ends, math.inf]):
            if self._chi_square(_between(low, high)) <= critical:
                start = found.pop()[0] if found and found[-1][1] == low else low
                found.append((start, high))
        return [(self.origin + self.unit * a, self.origin + self.unit * b) for a, b in found]


def _between(low: float, high: float) -> float:
    if math.isinf(low):
        return 0.0 if math.isinf(high) else high - 1 - abs(high)
    return low + 1 + abs(low) if math.isinf(high) else (low + high) / 2


@saveable
@dataclass(eq=False)
class ReducedForm:
    """The regressions of a fit's residuals and endogenous regressors on all its instruments.

    Any value of the m endogenous slopes leaves residuals that are a combination `a` of those m + 1
    columns. The estimate is a = (1, 0, ..., 0), and a[1:] / a[0] measures the slopes' distance from
    it. If that value is true, the k excluded instruments explain nothing of the combination. Their
    effects g on it are linear in `a`, and the covariance V of those is quadratic, so a few small
    matrices give Anderson and Rubin's statistic g' V^-1 g at every value of the slopes.
    """

    unit: float
    """The fit's residual standard error, which is the unit of the effects."""
    slope_directions: Array
    """p x m: the orthonormal combinations of the fit's effects that the endogenous slopes use."""
    moments: Array
    """k x (m + 1): g is `moments @ a`. Its first m entries lie along the `slope_directions`."""
    spread: Array
    """The covariance of the m + 1 columns' residuals. The classical V is a' spread a times I."""
    variances: Array | None
    """A sandwich's V is the sum of a[i] a[j] variances[i, j]. Here it is bordered: its first p rows
    and columns belong to the fit's own effects."""
    df: float
    is_wishart: bool
    """Whether a test of several restrictions loses some of `df`, as Hotelling's does."""

    def freedom(self, count: int, df: float = math.inf) -> tuple[float, float]:
        """The factor on the F of `count` restrictions and its denominator, on at most `df`."""
        least = float(np.minimum(df, self.df))
        return hotelling(least, count) if self.is_wishart else (1.0, self.df)

    @property
    def excluded_variances(self) -> Array:
        """The `variances` of g alone, under either kind of covariance."""
        k = len(self.moments)
        if self.variances is None:
            return np.asarray(self.spread[:, :, None, None] * np.eye(k))
        return self.variances[:, :, -k:, -k:]

    def rates(self, rows: Array) -> Array:
        """How much some combinations of the fit's effects change with each of a[1:] / a[0]."""
        return np.asarray(self.unit * (rows @ self.slope_directions) * self.moments.diagonal(1))

    def of_one_slope(self, origin: float = 0.0, unit: float = 1.0) -> AndersonRubin:
        """The test of the only endogenous slope, which is `origin` + `unit` a[1] / a[0]."""
        (v0, v1), (_, v2) = self.excluded_variances
        estimates, variances = self.moments.T * [[1], [-1]], np.array([v0, -2 * v1, v2])
        return AndersonRubin(origin, unit, estimates, variances, *self.freedom(len(self.moments)))
