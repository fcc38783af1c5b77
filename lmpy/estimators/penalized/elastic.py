"""The elastic net in glmnet's scaling, handed to scikit-learn's solvers.

Least-angle regression gives the lasso's path exactly, however correlated the predictors are, but
can lose its way among ties. Coordinate descent follows a mix of penalties, but crawls when
predictors are nearly collinear. So each point is checked, and one that fails is solved again by
SciPy's nonnegative least squares, which minds neither. That is slower, except for a single
penalty on a few columns, where it goes first. With more columns than rows, `wide_path` replaces
both of scikit-learn's solvers.
"""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from lmpy.estimators.penalized.active_set import wide_path
from lmpy.estimators.penalized.compressed import Moments, reciprocal
from lmpy.linalg.rank import NOISE
from lmpy.support.arrays import Array, column_squares
from lmpy.support.errors import LmpyError

# Duality gaps, as shares of the response's sum of squares: for the fit itself, and for a fold.
EXACT, ROUGH = 1e-12, 1e-6
_MAX_SWEEPS = 10_000
_FEW_COLUMNS = 10
_SLACK = 1e-8
_BOOST = 1e4
_TIE = 1e-10
# The least mix that glmnet uses to place the top of the path, which for ridge is infinite.
_MIN_ALPHA = 1e-3


def scikit_learn() -> Any:
    """scikit-learn, with its linear models loaded, or an error that says how to install it."""
    try:
        import sklearn.linear_model
    except ImportError as error:
        raise LmpyError("lasso() needs scikit-learn: pip install 'lmpy[lasso]'") from error
    return sklearn


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide scikit-learn's warnings, as every solution is checked here.

    `catch_warnings` swaps the whole list of filters, so between threads it can leave one behind.
    """
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", None, Warning, re.compile("sklearn"), 0))
    try:
        yield
    finally:
        if entry in filters:
            filters.remove(entry)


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
        self.gram = self.x.T @ self.x if len(self.x) >= self.x.shape[1] else None
        self.steepest = float(np.abs(self.xy).max() * self.y_scale)

    @property
    def largest_penalty(self) -> float:
        """The least penalty at which every slope is zero."""
        return self.steepest / max(self.alpha, _MIN_ALPHA)

    def slopes(self, penalties: Array, gap: float, start: Array | None = None) -> Array:
        """The slopes on the original scale, for decreasing penalties."""
        slopes = np.zeros((len(penalties), len(self.xy)))
        if not self.steepest:
            return slopes
        smooth = penalties * self.alpha == 0
        if smooth.any():
            ridge_penalties = penalties[smooth] * self.moments.total / self.y_scale
            slopes[smooth] = self.moments.spectrum(self.scales).shrunk(ridge_penalties)
        # Rounding must not let a slope in at the very penalty that keeps them all out.
        sparse = ~smooth & (penalties * self.alpha < self.steepest * (1 - EXACT))
        if sparse.any():
            begin = None if start is None else start * self.scales / self.y_scale
            solved = self._solve(penalties[sparse] / self.y_scale, gap, begin)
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

    def _solve(self, penalties: Array, gap: float, start: Array | None) -> Array:
        """The path, with any point that the solver missed put right."""
        if len(penalties) == 1 and len(self.xy) <= _FEW_COLUMNS:  # quicker than setting out a path
            path, solved = self._by_dual(penalties[0])
            if solved:
                return path
        if self.gram is None:
            sharp = penalties * self.alpha
            path, involved = wide_path(self.x, self.y, sharp, penalties - sharp, start)
            solved = self._is_optimal(path, penalties[:, None], involved)
        else:
            with _quietly(), scikit_learn().config_context(skip_parameter_validation=True):
                if self.alpha == 1:
                    path, solved = self._by_angles(penalties)
                else:
                    path, solved = self._by_descent(penalties, gap, start)
        for i in np.flatnonzero(~solved):
            path[i : i + 1], mended = self._by_dual(penalties[i])
            if not mended:
                raise LmpyError(
                    f"lasso did not converge at lambda_ = {penalties[i] * self.y_scale:.4g}: some "
                    "predictors are nearly collinear. Centre them, or raise lambda_."
                )
        return path

    def _by_angles(self, penalties: Array) -> tuple[Array, Array]:
        """Least-angle regression, which gives the corners of the lasso's piecewise linear path."""
        solvers = scikit_learn().linear_model
        # The solver stops within an absolute 1e-7 of the last penalty, so make that penalty large.
        boost = _BOOST / penalties[-1]
        options = {"method": "lasso", "alpha_min": _BOOST, "max_iter": 20 * len(self.y) + 500}
        knots, _, corners = solvers.lars_path_gram(
            self.xy * boost, self.gram, n_samples=1, **options
        )
        corners = corners.T / boost
        places = np.interp(-penalties * boost, -knots, np.arange(len(knots)))
        before, share = places.astype(int), (places % 1)[:, None]
        after = np.minimum(before + 1, len(knots) - 1)
        path = (1 - share) * corners[before] + share * corners[after]
        sizes = np.abs(path) * self.norms
        path[sizes < NOISE * sizes.max(axis=1, keepdims=True)] = 0.0
        return path, self._is_optimal(path, penalties[:, None])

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

    def _by_descent(self, penalties: Array, gap: float, start: Array | None) -> tuple[Array, Array]:
        """Coordinate descent. Many correlated columns are far quicker in a shuffled order."""
        _, path, gaps = scikit_learn().linear_model.enet_path(
            self.x,
            self.y,
            l1_ratio=self.alpha,
            alphas=penalties / len(self.y),
            precompute=self.gram,
            Xy=self.xy,
            coef_init=start,
            check_input=False,
            tol=gap,
            max_iter=_MAX_SWEEPS,
            selection="random" if len(self.xy) > _FEW_COLUMNS else "cyclic",
            random_state=0,
        )
        return path.T, gaps * len(self.y) <= 10 * gap

    def explained(self, slopes: Array) -> Array:
        """The share of the response's variance that each row of slopes explains."""
        residuals = self.moments.y - slopes @ self.moments.x.T
        return self.moments.explained(column_squares(residuals.T))
