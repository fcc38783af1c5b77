"""The regressions of a fit's residuals and endogenous regressors on all its instruments.

Any value of the m endogenous slopes leaves residuals that are a combination `a` of those m + 1
columns. The estimate is a = (1, 0, ..., 0), and a[1:] / a[0] measures the slopes' distance from it.
If that value is true, the k excluded instruments explain nothing of the combination. Their effects
g on it are linear in `a`, and the covariance V of those is quadratic, so a few small matrices give
Anderson and Rubin's statistic g' V^-1 g at every value of the slopes.
"""

import math
from dataclasses import dataclass

import numpy as np

from lmpy.covariance.freedom import hotelling
from lmpy.estimators.panel.anderson_rubin import AndersonRubin
from lmpy.support.arrays import Array
from lmpy.support.saveable import saveable


@saveable
@dataclass(eq=False)
class ReducedForm:
    """What the tests that hold under weak instruments need to know of a fit's rows."""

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
        return (
            hotelling(float(np.minimum(df, self.df)), count) if self.is_wishart else (1.0, self.df)
        )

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
