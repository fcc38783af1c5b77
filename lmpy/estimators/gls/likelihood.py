"""The generalized fit at given correlation parameters, and the search for the likeliest.

The columns that are whitened are not the design's but Q, the orthonormal basis of the ordinary
fit, and its residuals. They are well conditioned whatever the design is. The triangle of their
QR factorization then turns the ordinary factorization into the generalized one.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lmpy.covariance.satterthwaite import (
    STEP,
    ShownSatterthwaite,
    curvature,
    relative_covariance,
    spread_of,
)
from lmpy.design.matrix import Chunk
from lmpy.estimators.gls.dense import NotPositiveDefinite
from lmpy.estimators.gls.structure import Columns, Search, Structure, natural, unbounded
from lmpy.estimators.gls.unbounded import growing_directions
from lmpy.estimators.gls.variances import VarianceFunction
from lmpy.linalg.factorization import Factorization, generalized
from lmpy.linalg.householder import triangle
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.threads import progress

# A likelihood that changes by less than this, all the way to a limit, has no maximum short of it.
_FLAT = 1e-6


@dataclass(eq=False)
class GeneralizedFit:
    """The fit at the correlation's parameters `values` and a variance `function`, with log |V|.

    `covariance` is that of the estimated parameters on their unbounded scales, the correlation's
    first, and then of log(sigma). It is NaN for a parameter at a limit. The errors are not
    `stationary` if the likelihood is highest where they are perfectly correlated, and then the
    effects have infinite variance along the columns of `unbounded`.
    """

    factorization: Factorization
    log_det: float
    values: Array
    covariance: Array = field(default_factory=lambda: np.zeros((0, 0)))
    unbounded: Array | None = None
    freedom: ShownSatterthwaite | None = None
    function: VarianceFunction | None = None

    @property
    def stationary(self) -> bool:
        """Whether the errors have a finite variance."""
        return self.unbounded is None


def orthonormal_columns(ordinary: LeastSquares) -> Columns:
    """Q and the residuals of an ordinary fit, times the roots of its weights, at any rows."""
    design, residuals = ordinary.centred_design, ordinary.residual_array
    times = design.multiplier(ordinary.factorization.to_orthonormal)

    def columns(rows: Array) -> Array:
        both = np.column_stack([times(Chunk(design.take(rows), slice(None))), residuals[rows]])
        return ordinary.frame.rooted(both, rows)

    return columns


class Profile:
    """Minus the log-likelihood, less a constant, with the coefficients and sigma profiled out.

    A point holds the estimated parameters on their unbounded scales. A subclass says how the
    columns are whitened there.
    """

    def __init__(self, ordinary: LeastSquares, reml: bool, searches: dict[str, Search]) -> None:
        self.solved, self.reml, self.searches = ordinary.factorization, reml, searches
        self.df = ordinary.df_residual
        self.n = self.df if reml else ordinary.counts.n_obs
        self._losses: dict[bytes, tuple[float, float]] = {}

    def reduced(self, point: Array) -> tuple[Array, float]:
        """The triangle of the whitened columns at a point, and log |V|."""
        raise NotImplementedError

    def at(self, point: Array) -> GeneralizedFit:
        """The fit at a point."""
        raise NotImplementedError

    @property
    def limits(self) -> Sequence[tuple[float, float]]:
        """The range of each entry of a point."""
        return [(search.low, search.high) for search in self.searches.values()]

    def loss_of(self, r: Array, log_det: float) -> float:
        """The loss, given what `reduced` gives."""
        logs = np.log(np.abs(r.diagonal()))
        loss = self.n * (logs[-1] - np.log(self.solved.rss) / 2) + log_det / 2
        return float(loss + (logs[:-1].sum() if self.reml else 0.0))

    def _measure(self, point: Array) -> tuple[float, float]:
        """The loss and log(sigma), less constants."""
        if (key := point.tobytes()) not in self._losses:
            try:
                r, log_det = self.reduced(point)
                self._losses[key] = self.loss_of(r, log_det), np.log(abs(r[-1, -1]))
            except NotPositiveDefinite:
                self._losses[key] = np.inf, np.nan
        return self._losses[key]

    def loss(self, point: Array) -> float:
        """The loss at a point, which is infinite where the correlation is singular."""
        return self._measure(point)[0]

    def curvature(self, point: Array, free: Array) -> Array:
        """The second derivatives of the loss in the free parameters."""
        return curvature(self.loss, point, free)

    def conclude(self, point: Array) -> GeneralizedFit:
        """The fit at the peak, with the uncertainty of its parameters."""
        point, free = self._settle_limits(point)
        found, spread = self.at(point), spread_of(self.curvature(point, free), free)
        found.covariance = self._with_sigma(point, spread)
        name = next(iter(self.searches), None)
        high = self.searches[name].high if name in ("Phi", "range") else np.nan
        if point[0] == high or (name == "Phi" and point[0] == -high):
            found.covariance[:] = np.nan
            point[0] -= 2 * np.sign(point[0]) if name == "Phi" else 4
            found.unbounded = growing_directions(found.factorization, self.at(point).factorization)
        elif not np.isnan(spread).all():
            # Maximum likelihood counts every row, but the coefficients have used some up.
            spread *= self.n / self.df
            covariance_at = relative_covariance(lambda x: self.reduced(x)[0], point)
            found.freedom = ShownSatterthwaite.at_peak(covariance_at, point, spread, self.df)
        return found

    def _settle_limits(self, point: Array) -> tuple[Array, Array]:
        """Move a parameter to a limit if the likelihood is as high there, and mark the others."""
        loss, free = self.loss(point), np.ones(len(point), dtype=bool)
        for j, limits in enumerate(self.limits):
            for limit in limits:
                moved = np.where(np.arange(len(point)) == j, limit, point)
                if self.loss(moved) <= loss + _FLAT or abs(point[j] - limit) < 0.1:
                    point, free[j] = moved, False
                    break
        return point, free

    def _with_sigma(self, point: Array, spread: Array) -> Array:
        """The parameters' covariance with log(sigma), which follows them along the profile."""
        free = ~np.isnan(spread.diagonal())
        steps = STEP * np.eye(len(point))[free]
        slopes = [self._measure(point + h)[1] - self._measure(point - h)[1] for h in steps]
        carry = np.vstack([np.eye(len(steps)), np.array(slopes) / (2 * STEP)])
        covariance, known = np.full((len(point) + 1,) * 2, np.nan), np.append(free, True)
        covariance[np.ix_(known, known)] = carry @ spread[np.ix_(free, free)] @ carry.T
        covariance[-1, -1] += 1 / (2 * self.n)
        return covariance


class CorrelationProfile(Profile):
    """The profile of a correlation alone, whose structure condenses the rows once."""

    def __init__(
        self, ordinary: LeastSquares, structure: Structure, reml: bool, columns: Columns
    ) -> None:
        super().__init__(ordinary, reml, structure.searches)
        self._whiten = structure.whitener(columns, ordinary.rank + 1)

    def reduced(self, point: Array) -> tuple[Array, float]:
        rows, log_det = self._whiten(natural(self.searches, point))
        return triangle(rows), log_det

    def at(self, point: Array) -> GeneralizedFit:
        return self.at_values(natural(self.searches, point))

    def at_values(self, values: Array) -> GeneralizedFit:
        """The fit with the parameters at these values, on the user's scales."""
        rows, log_det = self._whiten(values)
        return GeneralizedFit(generalized(self.solved, triangle(rows)), log_det, values)

    def peak(self) -> Array:
        """The likeliest point. A grid comes first, as there may be two peaks."""
        searches = list(self.searches.values())
        grid = np.array(list(itertools.product(*(search.grid for search in searches))))
        losses = np.array([self.loss(point) for point in progress(grid, len(grid), "gls")])
        if not np.isfinite(losses).any():
            raise NotPositiveDefinite(0)
        best = int(losses.argmin())
        return self._line(searches[0], best) if len(searches) == 1 else self._plane(grid[best])

    def _line(self, search: Search, best: int) -> Array:
        from scipy import optimize

        bounds = np.array([search.low, *search.grid, search.high])[[best, best + 2]]
        found = optimize.minimize_scalar(
            lambda x: min(self.loss(np.array([x])), 1e100), bounds=bounds, options={"xatol": 1e-6}
        )
        return np.array([found.x])

    def _plane(self, start: Array) -> Array:
        from scipy import optimize

        # The nugget is searched on its own scale, on which the likelihood has a slope at 0.
        span, share = self.searches.values()
        nugget = {"nugget": share}
        low, high = natural(nugget, np.array([[share.low, share.high]]))[0]

        def spot(x: Array) -> Array:
            return np.append(x[0], unbounded(nugget, x[1:]))

        found = optimize.minimize(
            lambda x: min(self.loss(spot(x)), 1e10),
            [start[0], natural(self.searches, start)[1]],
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
