"""The likelihood of a linear model whose errors' covariance has a few parameters.

The columns that are whitened are not the design's but Q, the orthonormal basis of the ordinary
fit, and its residuals. They are well conditioned whatever the design is. The triangle of their
QR factorization then turns the ordinary factorization into the generalized one.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from lmpy.covariance.satterthwaite import Satterthwaite
from lmpy.design.matrix import Chunk
from lmpy.linalg.factorization import solve_upper
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.tuning import LARGE_CELLS

STEP = 1e-3
"""The step of a central difference, for a parameter whose natural size is about 1."""
SINGULAR_LOSS = 1e10
"""Larger than any true loss, but finite, as the optimizers need."""

S = TypeVar("S", bound=Satterthwaite)


class Profile:
    """Minus the log-likelihood, less a constant, with the coefficients and sigma profiled out.

    A point holds the parameters, on scales where their natural size is about 1. A subclass says
    how the columns are whitened there.
    """

    def __init__(self, ordinary: LeastSquares, reml: bool) -> None:
        self.ordinary, self.reml, self.df = ordinary, reml, ordinary.df_residual
        self.n = self.df if reml else ordinary.counts.n_obs
        self._times = ordinary.centred_design.multiplier(ordinary.factorization.to_orthonormal)
        self._known: dict[bytes, tuple[Array, float]] = {}

    def columns(self, rows: Array | slice) -> Array:
        """Q and the residuals, times the roots of the weights, at some rows."""
        fit, design = self.ordinary, self.ordinary.centred_design
        chunk = (
            Chunk(design, rows)
            if isinstance(rows, slice)
            else Chunk(design.take(rows), slice(None))
        )
        both = np.vstack([self._times(chunk).T, fit.residual_array[rows]])
        return fit.frame.rooted(both.T, rows)

    def whiten(self, point: Array) -> tuple[Array, float]:
        """The triangle of the whitened columns and log |V|, or a LinAlgError if V is singular."""
        raise NotImplementedError

    def reduced(self, point: Array) -> tuple[Array, float]:
        """What `whiten` gives. Derivatives ask for the same points many times."""
        if (key := point.tobytes()) not in self._known:
            if len(self._known) * self.ordinary.rank**2 > LARGE_CELLS:
                self._known.clear()
            self._known[key] = self.whiten(point)
        return self._known[key]

    def loss_of(self, r: Array, log_det: float) -> float:
        """The loss, given what `whiten` gives."""
        logs = np.log(np.abs(r.diagonal()))
        loss = self.n * (logs[-1] - np.log(self.ordinary.rss) / 2) + log_det / 2
        return float(loss + (logs[:-1].sum() if self.reml else 0.0))

    def loss(self, point: Array) -> float:
        """The loss at a point, which is `SINGULAR_LOSS` where the covariance is singular."""
        try:
            return min(self.loss_of(*self.reduced(point)), SINGULAR_LOSS)
        except np.linalg.LinAlgError:
            return SINGULAR_LOSS

    def curvature(self, point: Array, free: Array) -> Array:
        """The second derivatives of the loss in the `free` parameters, by central differences."""
        steps, middle = STEP * np.eye(len(point))[free], self.loss(point)

        def along(step: Array) -> float:
            total = self.loss(point + step) + self.loss(point - step)
            return total - 2 * middle if total < SINGULAR_LOSS / 2 else np.inf

        found = np.diag([along(step) for step in steps]).reshape(len(steps), len(steps))
        for i, j in combinations(range(len(steps)), 2):
            found[i, j] = found[j, i] = (along(steps[i] + steps[j]) - found[i, i] - found[j, j]) / 2
        return found / STEP**2

    def spread(self, peak: Array, free: Array) -> Array:
        """The covariance of the `free` parameters, from the curvature at the likeliest point.

        It is NaN for the other parameters, and for as many more as leave the likelihood a peak.
        """
        spread, places = np.full((len(free), len(free)), np.nan), np.flatnonzero(free)
        curvatures = self.curvature(peak, free)
        while len(places) and np.isfinite(curvatures).all():
            values, axes = np.linalg.eigh(curvatures)
            if values[0] > 1e-12 * abs(values[-1]):
                spread[np.ix_(places, places)] = (axes / values) @ axes.T
                break
            kept = np.arange(len(places)) != np.abs(axes[:, 0]).argmax()
            places, curvatures = places[kept], curvatures[np.ix_(kept, kept)]
        return spread

    def effects_covariance(self, peak: Array, point: Array) -> Array:
        """The covariance of the peak's effects at any point, in units of the peak's variance."""
        own, r = self.reduced(peak)[0], self.reduced(point)[0]
        root = solve_upper(r[:-1, :-1], own[:-1, :-1].T, transposed=True)
        return np.asarray(root.T @ root * (r[-1, -1] / own[-1, -1]) ** 2)

    def satterthwaite(
        self, covariance_at: Callable[[Array], Array], peak: Array, spread: Array, kind: type[S]
    ) -> S:
        """The degrees of freedom of a covariance that is taken at the likeliest point.

        `covariance_at` gives it at any point, with the scale that is likeliest there. A parameter
        whose variance in `spread` is NaN lies at a limit, and is taken as known.
        """
        free, middle = ~np.isnan(spread.diagonal()), covariance_at(peak)
        slopes = derivatives(covariance_at, peak, free).reshape(free.sum(), *middle.shape)
        root = np.linalg.cholesky(spread[np.ix_(free, free)])
        return kind(self.df, middle, np.tensordot(root.T, slopes, 1), self.df)


def derivatives(
    function: Callable[[Array], Any], point: Array, free: Array | slice, step: float = STEP
) -> Array:
    """A function's derivative in each of its `free` arguments, by central differences."""
    steps = step * np.eye(len(point))[free]
    return np.array([function(point + h) - function(point - h) for h in steps]) / (2 * step)
