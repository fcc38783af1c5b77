"""The generalized fit at given correlation parameters, and the search for the likeliest.

The columns that are whitened are not the design's but Q, the orthonormal basis of the ordinary
fit, and its residuals. They are well conditioned whatever the design is. The triangle of their
QR factorization then turns the ordinary factorization into the generalized one.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from lmpy.design.matrix import Chunk
from lmpy.estimators.gls.dense import NotPositiveDefinite
from lmpy.estimators.gls.structure import Search, Structure, natural, unbounded
from lmpy.estimators.gls.unbounded import growing_directions
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.householder import triangle
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.threads import progress

_STEP = 1e-3
# A likelihood that changes by less than this, all the way to a limit, has no maximum short of it.
_FLAT = 1e-6


@dataclass(eq=False)
class Solution:
    """The fit at the parameters `values`, with log |V|.

    `covariance` is that of the estimated parameters on their unbounded scales, and then of
    log(sigma). It is NaN for a parameter at a limit. The errors are not `stationary` if the
    likelihood is highest where they are perfectly correlated, and then the effects have infinite
    variance along the columns of `unbounded`.
    """

    factorization: Factorization
    log_det: float
    values: Array
    covariance: Array
    unbounded: Array | None = None

    @property
    def stationary(self) -> bool:
        """Whether the errors have a finite variance."""
        return self.unbounded is None


class Profile:
    """Minus the log-likelihood, less a constant, with the coefficients and sigma profiled out."""

    def __init__(self, ordinary: LeastSquares, structure: Structure, reml: bool) -> None:
        self.solved, self.reml, self.searches = ordinary.factorization, reml, structure.searches
        self.n = ordinary.df_residual if reml else ordinary.counts.n_obs
        design = ordinary.centred_design
        times = design.multiplier(self.solved.to_orthonormal)
        residuals = ordinary.residual_array

        def columns(rows: Array) -> Array:
            both = np.column_stack([times(Chunk(design.take(rows), slice(None))), residuals[rows]])
            return ordinary.frame.rooted(both, rows)

        self._whiten = structure.whitener(columns, ordinary.rank + 1)
        self._losses: dict[bytes, float] = {}

    def at(self, values: Array, covariance: Array | None = None) -> Solution:
        """The fit with the parameters at these values."""
        rows, log_det = self._whiten(values)
        r, old = triangle(rows), self.solved
        effects, rss = r[:-1, :-1] @ old.effects + r[:-1, -1], float(r[-1, -1] ** 2)
        new = Factorization.solve(
            r[:-1, :-1] @ old.r, old.kept, effects, rss, old.shift, old.y_shift
        )
        return Solution(
            new, log_det, values, np.zeros((0, 0)) if covariance is None else covariance
        )

    def _measure(self, point: Array) -> tuple[float, float]:
        """The loss and log(sigma), less constants, at a point on the unbounded scales."""
        try:
            rows, log_det = self._whiten(natural(tuple(self.searches), point))
        except NotPositiveDefinite:
            return np.inf, np.nan
        logs = np.log(np.abs(triangle(rows).diagonal()))
        loss = self.n * (logs[-1] - np.log(self.solved.rss) / 2) + log_det / 2
        return loss + (logs[:-1].sum() if self.reml else 0.0), logs[-1]

    def _loss(self, point: Array) -> float:
        if (key := point.tobytes()) not in self._losses:
            self._losses[key] = self._measure(point)[0]
        return self._losses[key]

    def maximize(self) -> Solution:
        """The fit at the likeliest parameters. A grid comes first, as there may be two peaks."""
        searches = list(self.searches.values())
        grid = np.array(list(itertools.product(*(search.grid for search in searches))))
        losses = np.array([self._loss(point) for point in progress(grid, len(grid), "gls")])
        if not np.isfinite(losses).any():
            raise NotPositiveDefinite(0)
        best = int(losses.argmin())
        point = self._line(searches[0], best) if len(searches) == 1 else self._plane(grid[best])
        point, free = self._settle_limits(point)
        found = self.at(natural(tuple(self.searches), point), self._covariance(point, free))
        name, search = next(iter(self.searches.items()))
        if point[0] == search.high or (name == "Phi" and point[0] == -search.high):
            found.covariance[:] = np.nan
            point[0] -= 2 * np.sign(point[0]) if name == "Phi" else 4
            nearby = self.at(natural(tuple(self.searches), point))
            found.unbounded = growing_directions(found.factorization, nearby.factorization)
        return found

    def _line(self, search: Search, best: int) -> Array:
        from scipy import optimize

        bounds = np.array([search.low, *search.grid, search.high])[[best, best + 2]]
        found = optimize.minimize_scalar(
            lambda x: min(self._loss(np.array([x])), 1e100), bounds=bounds, options={"xatol": 1e-6}
        )
        return np.array([found.x])

    def _plane(self, start: Array) -> Array:
        from scipy import optimize

        # The nugget is searched on its own scale, on which the likelihood has a slope at 0.
        names = tuple(self.searches)
        span, share = self.searches.values()
        low, high = natural(names[1:], np.array([[share.low, share.high]]))[0]

        def spot(x: Array) -> Array:
            return np.append(x[0], unbounded(names[1:], x[1:]))

        found = optimize.minimize(
            lambda x: min(self._loss(spot(x)), 1e10),
            [start[0], natural(names, start)[1]],
            method="L-BFGS-B",
            jac="3-point",
            bounds=[(span.low, span.high), (low, high)],
            options={"ftol": 1e-13, "gtol": 1e-6, "maxiter": 200},
        )
        if found.status == 1:
            raise LmpyError(
                "gls did not converge in 200 iterations. Hold the parameters with value=."
            )
        return spot(found.x)

    def _settle_limits(self, point: Array) -> tuple[Array, Array]:
        """Move a parameter to a limit if the likelihood is as high there, and mark the others."""
        loss, free = self._loss(point), np.ones(len(point), dtype=bool)
        for j, search in enumerate(self.searches.values()):
            for limit in (search.low, search.high):
                moved = np.where(np.arange(len(point)) == j, limit, point)
                if self._loss(moved) <= loss + _FLAT or abs(point[j] - limit) < 0.1:
                    point, free[j] = moved, False
                    break
        return point, free

    def _covariance(self, point: Array, free: Array) -> Array:
        """From central differences of the profile, along which log(sigma) follows the rest."""
        steps, k = _STEP * np.eye(len(point))[free], int(free.sum())
        middle = self._loss(point)
        up, down = (
            np.reshape([self._measure(point + s * h) for h in steps], (k, 2)) for s in (1, -1)
        )
        curvature = np.diag(up[:, 0] + down[:, 0] - 2 * middle)
        if k == 2:
            along = sum(self._loss(point + s * steps.sum(axis=0)) for s in (1, -1)) - 2 * middle
            curvature[0, 1] = curvature[1, 0] = (along - curvature.trace()) / 2
        covariance = np.full((len(point) + 1, len(point) + 1), np.nan)
        if np.isfinite(curvature).all() and (np.linalg.eigvalsh(curvature) > 0).all():
            carry = np.vstack([np.eye(k), (up[:, 1] - down[:, 1]) / (2 * _STEP)])
            known = np.append(free, True)
            covariance[np.ix_(known, known)] = (
                carry @ np.linalg.solve(curvature, carry.T) * _STEP**2
            )
            covariance[-1, -1] += 1 / (2 * self.n)
        return covariance
