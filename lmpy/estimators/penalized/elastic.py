"""The elastic net in glmnet's scaling.

The active-set method follows the path exactly, but it solves normal equations, which lose their
digits when predictors are nearly collinear. So each point is checked, and one that fails is solved
again by SciPy's nonnegative least squares, which works on the columns themselves. That is slower,
except for a single penalty on a few columns, where it goes first.
"""

import math
from typing import Any

import numpy as np

from lmpy.estimators.penalized.active_set import solve_path
from lmpy.estimators.penalized.compressed import Moments, reciprocal
from lmpy.linalg.rank import NOISE
from lmpy.support.arrays import Array, column_squares
from lmpy.support.errors import LmpyError

# Penalties that lie far apart are joined by this many steps for each tenfold fall, up to a limit.
_STEPS_PER_DECADE, _MOST_STEPS = 6, 50
_FEW_COLUMNS = 10
_SLACK = 1e-8
_TIE = 1e-10
# The least mix that glmnet uses to place the top of the path, which for ridge is infinite.
_MIN_ALPHA = 1e-3


def _has_ties(values: Array) -> bool:
    ordered = np.sort(values)
    return bool(np.count_nonzero(ordered[1:] - ordered[:-1] <= _TIE * ordered[1:]))


class ElasticNet:
    """The problem for some rows, with the response, and the predictors if asked, of variance 1."""

    def __init__(self, moments: Moments, alpha: float, standardize: bool) -> None:
        self.moments, self.alpha = moments, alpha
        self.scales = moments.spread[:-1] if standardize else np.sign(moments.spread[:-1])
        self.y_scale, root = float(moments.size[-1]), math.sqrt(moments.total)
        self.x = np.asfortranarray(moments.x * (reciprocal(self.scales) / root))
        self.y = moments.y / (root * self.y_scale or math.inf)
        self.xy, self.norms = self.y @ self.x, np.sqrt(column_squares(self.x))
        self.steepest = float(np.abs(self.xy).max() * self.y_scale)

    @property
    def largest_penalty(self) -> float:
        """The least penalty at which every slope is zero."""
        return self.steepest / max(self.alpha, _MIN_ALPHA)

    def slopes(self, penalties: Array) -> Array:
        """The slopes on the original scale, for decreasing penalties."""
        slopes = np.zeros((len(penalties), len(self.xy)))
        if not self.steepest:
            return slopes
        smooth = penalties * self.alpha == 0
        if smooth.any():
            ridge_penalties = penalties[smooth] * self.moments.total / self.y_scale
            slopes[smooth] = self.moments.spectrum(self.scales).shrunk(ridge_penalties)
        # Rounding must not let a slope in at the very penalty that keeps them all out.
        sparse = ~smooth & (penalties * self.alpha < self.steepest * (1 - 1e-12))
        if sparse.any():
            solved = self._solve(penalties[sparse] / self.y_scale)
            if self.alpha == 1:
                self._favour_first_twin(solved)
            slopes[sparse] = solved * (reciprocal(self.scales) * self.y_scale) + 0.0
        return slopes

    def _favour_first_twin(self, path: Array) -> None:
        """Identical columns may share a slope in any way. As in lm, the first takes all of it."""
        pulls = np.abs(self.xy)
        for later in np.flatnonzero(path.any(axis=0)) if _has_ties(pulls) else ():
            for first in np.flatnonzero(
                np.abs(pulls[:later] - pulls[later]) <= _TIE * pulls[later]
            ):
                sign = np.sign(self.x[:, first] @ self.x[:, later])
                if (
                    np.abs(self.x[:, later] - sign * self.x[:, first]).max()
                    <= _TIE * self.norms[later]
                ):
                    path[:, first] += sign * path[:, later]
                    path[:, later] = 0.0
                    break

    def _solve(self, penalties: Array) -> Array:
        """The path, with any point that the solver missed put right."""
        if len(penalties) == 1 and len(self.xy) <= _FEW_COLUMNS:  # quicker than setting out a path
            path, solved = self._by_dual(penalties[0])
            if solved:
                return path
        top = self.steepest / self.y_scale / self.alpha
        count = min(int(_STEPS_PER_DECADE * math.log10(top / penalties[-1])), _MOST_STEPS)
        steps = penalties
        if count > len(penalties):
            steps = np.union1d(penalties, np.geomspace(top, penalties[-1], count)[1:])[::-1]
        path, involved = solve_path(self.x, self.y, steps * self.alpha, steps * (1 - self.alpha))
        path = path[np.searchsorted(-steps, -penalties)]
        solved = self._is_optimal(path, penalties[:, None], involved)
        for i in np.flatnonzero(~solved):
            path[i : i + 1], mended = self._by_dual(penalties[i])
            if not mended:
                raise LmpyError(
                    f"lasso did not converge at lambda_ = {penalties[i] * self.y_scale:.4g}: some "
                    "predictors are nearly collinear. Centre them, or raise lambda_."
                )
        return path

    def _by_dual(self, penalty: float) -> tuple[Array, Array]:
        """The slopes as the multipliers of the dual: a projection, which SciPy's nnls finds."""
        from scipy.optimize import nnls

        x, p = self.x, len(self.xy)
        if self.alpha < 1:  # the ridge part is p more rows with a response of zero
            x = np.concatenate([x, math.sqrt(penalty * (1 - self.alpha)) * np.eye(p)])
        excess = np.concatenate([self.xy, -self.xy]) - penalty * self.alpha
        system, target = np.empty((len(x) + 1, 2 * p)), np.zeros(len(x) + 1)
        system[:-1, :p], system[:-1, p:], system[-1], target[-1] = x, -x, excess, 1.0
        norms = np.sqrt(column_squares(system))
        try:
            parts = nnls(system / norms, target, maxiter=100 * p)[0] / norms
        except (RuntimeError, np.linalg.LinAlgError):  # how it says that it found no solution
            return np.zeros((1, p)), np.array([False])
        path = (parts[None, :p] - parts[p:]) / (1 - excess @ parts)
        return path, self._is_optimal(path, np.array([[penalty]]))

    def _is_optimal(self, path: Array, penalties: Array, among: Any = slice(None)) -> Array:
        """Whether the pull on each nonzero slope equals the penalty, and on no other exceeds it."""
        x, norms, path = self.x[:, among], self.norms[among], path[:, among]
        sharp = penalties * self.alpha
        pulls = (self.y - path @ x.T) @ x - (penalties - sharp) * path
        excess = np.where(path == 0, np.abs(pulls) - sharp, np.abs(pulls - sharp * np.sign(path)))
        noise = NOISE * (1 + np.abs(path) @ norms)[:, None] * norms
        return np.asarray((excess <= _SLACK * sharp + noise).all(axis=1))

    def explained(self, slopes: Array) -> Array:
        """The share of the response's variance that each row of slopes explains."""
        residuals = self.moments.y - slopes @ self.moments.x.T
        return self.moments.explained(column_squares(residuals.T))
