"""The elastic net in glmnet's scaling, handed to scikit-learn's coordinate descent."""

import math
import warnings
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.models.penalized.compressed import Moments, reciprocal

# Duality gaps, as shares of the response's sum of squares: for the fit itself, and for a fold.
EXACT, ROUGH = 1e-12, 1e-7
_MAX_SWEEPS = 1_000_000
# The least mix that glmnet uses to place the top of the path, which for ridge is infinite.
_MIN_ALPHA = 1e-3


def coordinate_descent() -> Any:
    """scikit-learn's solver, or an error that says how to install it."""
    try:
        from sklearn.linear_model import enet_path
    except ImportError as error:
        raise LmpyError("lasso() needs scikit-learn: pip install 'lmpy[lasso]'") from error
    return enet_path


class ElasticNet:
    """The problem for some rows, with the response, and the predictors if asked, of variance 1."""

    def __init__(self, moments: Moments, alpha: float, standardize: bool) -> None:
        self.moments, self.alpha = moments, alpha
        self.scales = moments.spread[:-1] if standardize else np.sign(moments.spread[:-1])
        self.y_scale, root = float(moments.size[-1]), math.sqrt(moments.total)
        self.x = np.asfortranarray(moments.x * (reciprocal(self.scales) / root))
        self.y = moments.y / (root * self.y_scale or math.inf)
        self.xy = self.y @ self.x
        self.gram = self.x.T @ self.x if len(self.x) >= self.x.shape[1] else False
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
            solved = self._descend(penalties[sparse], gap, begin)
            slopes[sparse] = solved * (reciprocal(self.scales) * self.y_scale) + 0.0
        return slopes

    def _descend(self, penalties: Array, gap: float, start: Array | None) -> Array:
        solver, rows = coordinate_descent(), len(self.y)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Objective did not converge")  # checked below
            _, path, gaps = solver(
                self.x,
                self.y,
                l1_ratio=self.alpha,
                alphas=penalties / (self.y_scale * rows),
                precompute=self.gram,
                Xy=self.xy,
                coef_init=start,
                check_input=False,
                tol=gap,
                max_iter=_MAX_SWEEPS,
            )
        if (failed := gaps * rows > 100 * gap).any():
            raise LmpyError(
                f"lasso did not converge at lambda_ = {penalties[failed][0]:.4g}: some predictors "
                "are nearly collinear. Centre them, or use a larger lambda_ or a smaller alpha."
            )
        return np.asarray(path.T)

    def explained(self, slopes: Array) -> Array:
        """The share of the response's variance that each row of slopes explains."""
        residuals = self.moments.y - slopes @ self.moments.x.T
        return self.moments.explained(np.einsum("ij,ij->i", residuals, residuals))
