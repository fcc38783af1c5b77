"""The search for the likeliest parameters of a correlation, and of a variance function."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from lmpy.covariance.profile import SINGULAR_LOSS, STEP, Profile, derivatives
from lmpy.covariance.satterthwaite import ShownSatterthwaite
from lmpy.estimators.gls.dense import NotPositiveDefinite
from lmpy.estimators.gls.structure import (
    INDEPENDENT,
    CorrelationRoot,
    Search,
    Structure,
    Whitener,
    natural,
    unbounded,
)
from lmpy.estimators.gls.unbounded import growing_directions
from lmpy.estimators.gls.variances import FITTED, VarianceFunction
from lmpy.linalg.factorization import Factorization, generalized, invert_upper
from lmpy.linalg.householder import triangle
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, listing
from lmpy.support.threads import progress

# A likelihood that changes by less than this, all the way to a limit, has no maximum short of it.
_FLAT = 1e-6
_MOST_ROUNDS = 100
# Beyond this log g, the squares of the weights would leave the range of floating point.
_LARGEST_LOG = 150.0


@dataclass(eq=False)
class GeneralizedFit:
    """The fit at the correlation's parameters `values` and a variance `function`, with log |V|.

    `covariance` is that of the estimated parameters on their unbounded scales, the correlation's
    first, and then of log(sigma). It is NaN for a parameter at a limit. If the likelihood is
    highest where the errors are perfectly correlated, they are not stationary, and the effects
    have infinite variance along the columns of `unbounded`.
    """

    factorization: Factorization
    log_det: float
    values: Array
    covariance: Array = field(default_factory=lambda: np.zeros((0, 0)))
    unbounded: Array | None = None
    freedom: ShownSatterthwaite | None = None
    function: VarianceFunction | None = None


class CorrelationProfile(Profile):
    """The profile in a correlation's parameters on their unbounded scales, unless they are `held`.

    Its structure condenses the rows once, for all the points of a search.
    """

    def __init__(
        self, ordinary: LeastSquares, reml: bool, structure: Structure | None, held: Array | None
    ) -> None:
        super().__init__(ordinary, reml)
        self.structure, self.held = structure, np.zeros(0) if held is None else held
        self.searches = structure.searches if structure and held is None else {}

    @cached_property
    def whitener(self) -> Whitener:
        """The structure's whitening of the columns."""
        assert self.structure is not None
        return self.structure.whitener(self.columns, self.ordinary.rank + 1)

    def values(self, point: Array) -> Array:
        """The correlation's parameters at a point, as the user knows them."""
        found = [natural(name, x, s.floor) for (name, s), x in zip(self.searches.items(), point)]
        return np.array(found) if found else self.held

    def whiten(self, point: Array) -> tuple[Array, float]:
        rows, log_det = self.whitener(self.values(point))
        return triangle(rows), log_det

    def at(self, point: Array) -> GeneralizedFit:
        """The fit at a point."""
        r, log_det = self.reduced(point)
        solved = generalized(self.ordinary.factorization, r)
        return GeneralizedFit(solved, log_det, self.values(point))

    @property
    def limits(self) -> Sequence[tuple[float, float]]:
        """The range of each entry of a point."""
        return [(search.low, search.high) for search in self.searches.values()]

    def conclude(self, point: Array) -> GeneralizedFit:
        """The fit at the peak, with the uncertainty of its parameters."""
        point, free = self._settle_limits(point)
        found, spread = self.at(point), self.spread(point, free)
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
            effects_at = partial(self.effects_covariance, point)
            found.freedom = self.satterthwaite(effects_at, point, spread, ShownSatterthwaite)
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
        slopes = derivatives(lambda x: np.log(abs(self.reduced(x)[0][-1, -1])), point, free)
        carry = np.vstack([np.eye(len(slopes)), slopes])
        covariance, known = np.full((len(point) + 1,) * 2, np.nan), np.append(free, True)
        covariance[np.ix_(known, known)] = carry @ spread[np.ix_(free, free)] @ carry.T
        covariance[-1, -1] += 1 / (2 * self.n)
        return covariance

    def peak(self) -> Array:
        """The likeliest point. A grid comes first, as there may be two peaks."""
        searches = list(self.searches.values())
        grid = np.array(list(itertools.product(*(search.grid for search in searches))))
        losses = np.array([self.loss(point) for point in progress(grid, len(grid), "gls")])
        if losses.min() == SINGULAR_LOSS:
            raise NotPositiveDefinite(0)
        best = int(losses.argmin())
        return self._line(searches[0], best) if len(searches) == 1 else self._plane(grid[best])

    def _line(self, search: Search, best: int) -> Array:
        from scipy import optimize

        bounds = np.array([search.low, *search.grid, search.high])[[best, best + 2]]
        found = optimize.minimize_scalar(
            lambda x: self.loss(np.array([x])), bounds=bounds, options={"xatol": 1e-6}
        )
        return np.array([found.x])

    def _plane(self, start: Array) -> Array:
        # The nugget is searched on its own scale, on which the likelihood has a slope at 0.
        span, share = self.limits

        def spot(x: Array) -> Array:
            return np.array([x[0], unbounded("nugget", x[1])])

        found = _minimized(
            lambda x: self.loss(spot(x)),
            np.array([start[0], natural("nugget", start[1])]),
            [span, natural("nugget", np.array(share))],
            jac="3-point",
            remedy="Hold the parameters with value=.",
            options={"ftol": 1e-13, "gtol": 1e-6, "maxiter": 200},
        )
        return spot(found.x)


class VarianceProfile(CorrelationProfile):
    """The profile in any correlation's parameters, followed by those of a variance function.

    The errors' covariance is sigma^2 G C G, where G is diagonal and holds each row's g. The
    gradient in every row's log g comes from one pass over the rows, however many parameters the
    function has.
    """

    def __init__(
        self,
        ordinary: LeastSquares,
        reml: bool,
        structure: Structure | None,
        held: Array | None,
        function: VarianceFunction,
    ) -> None:
        super().__init__(ordinary, reml, structure, held)
        self.function, self.first = function, len(self.searches)
        self.whole = self.columns(slice(None))
        self._latest: tuple[bytes, CorrelationRoot] | None = None

    @property
    def limits(self) -> Sequence[tuple[float, float]]:
        return [*super().limits, *self.function.limits]

    def _root(self, point: Array) -> CorrelationRoot:
        if self.structure is None:
            return INDEPENDENT
        values = self.values(point)
        if self._latest is None or self._latest[0] != values.tobytes():
            self._latest = values.tobytes(), self.structure.root(values)
        return self._latest[1]

    def _scaled(self, point: Array) -> tuple[Array, float]:
        """The columns over g, times the geometric mean of g; and the logarithm of that mean."""
        logs = self.function.log_spreads(self.function.values_at(point[self.first :]))
        middle = float(logs.mean())
        spreads = np.exp(np.clip(logs - middle, -_LARGEST_LOG, _LARGEST_LOG))
        return self.whole / spreads[:, None], middle

    def whiten(self, point: Array) -> tuple[Array, float]:
        (scaled, middle), root = self._scaled(point), self._root(point)
        middle = float(np.clip(middle, -2 * _LARGEST_LOG, 2 * _LARGEST_LOG))
        r = triangle(root.solve(scaled)) * np.exp(-middle)
        return r, root.log_det + 2 * len(scaled) * middle

    def at(self, point: Array) -> GeneralizedFit:
        function = self.function.at(point[self.first :])
        if np.abs(function.log_spreads()).max() > _LARGEST_LOG:
            raise LmpyError(
                f"The variances of {function.estimates.kind} are too large or too small to hold. "
                "Subtract a typical value from its covariate, or divide it by one."
            )
        return replace(super().at(point), function=function)

    def _loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        try:
            scaled, root = self._scaled(point)[0], self._root(point)
        except NotPositiveDefinite:
            return SINGULAR_LOSS, np.zeros(len(point))
        white = root.solve(scaled)
        r = triangle(white.copy(order="F"))
        inverse = invert_upper(r)
        # Each diagonal entry of r counts as often as its logarithm does in the loss.
        counts = np.append(np.full(len(r) - 1, float(self.reml)), self.n)
        left = scaled @ inverse
        right = left if root is INDEPENDENT else root.solve_transposed(white @ inverse)
        own = self.function.gradient(point[self.first :], 1 - (left * right) @ counts)
        rises = derivatives(self.loss, point, slice(self.first), STEP / 10)
        return self.loss_of(r, root.log_det), np.append(rises, own)

    def curvature(self, point: Array, free: Array) -> Array:
        found = derivatives(lambda x: self._loss_and_gradient(x)[1][free], point, free)
        return np.asarray((found + found.T) / 2)

    def _descend(self, start: Array) -> tuple[float, Array]:
        """The least loss that lies downhill of a point, and where it is."""
        if not len(start):
            return 0.0, start
        remedy = "Use a simpler variance function, or hold some of its parameters with fixed=."
        options = {"ftol": 1e-14, "gtol": 1e-8 * self.n, "maxiter": 1000, "maxcor": 30}
        found = _minimized(self._loss_and_gradient, start, self.limits, True, remedy, options)
        return float(found.fun), found.x

    def peak(self) -> Array:
        """The likeliest point. The function is fitted alone first, and then the correlation."""
        starts = self.function.starts()
        if self.first:
            alone = VarianceProfile(self.ordinary, self.reml, None, None, self.function)
            scaled = alone._scaled(own := alone.peak())[0]
            profile = CorrelationProfile(self.ordinary, self.reml, self.structure, None)
            assert self.structure is not None
            profile.whitener = self.structure.whitener(scaled.__getitem__, scaled.shape[1])
            # The likelihood is flat at a limit, so a search that began there would stay.
            low, high = np.transpose([search.grid[[0, -1]] for search in self.searches.values()])
            inside = np.clip(profile.peak(), low, high)
            starts = [np.append(inside, one) for one in [own, *starts[: len(starts) - 1]]]
        return min(map(self._descend, starts), key=lambda found: found[0])[1]

    def _fixed_point(self) -> Array:
        """As nlme does, hold the fitted values while the parameters are estimated, and repeat."""
        fitted, point, share, last = self.ordinary.fitted_array, None, 1.0, np.inf
        for _ in range(_MOST_ROUNDS):
            self.function = self.function.with_covariate(fitted, self.ordinary.frame)
            self._known.clear()
            point = self.peak() if point is None else self._descend(point)[1]
            r = self.reduced(point)[0]
            moved = self.whole[:, :-1] @ (invert_upper(r[:-1, :-1]) @ r[:-1, -1])
            change = self.ordinary.fitted_array + moved - fitted
            if (size := float(np.linalg.norm(change))) < 1e-6 * np.sqrt(self.ordinary.variance):
                return point
            share, last = share / 2 if size > last and share > 0.1 else share, size
            fitted = fitted + share * change
        raise LmpyError(
            f"The variances and {FITTED} did not settle in {_MOST_ROUNDS} rounds, as happens when "
            "fitted values lie near 0. Name a covariate in form=, or use varExp()."
        )

    def fit(self) -> GeneralizedFit:
        """The fit at the likeliest parameters."""
        if self.function.estimates.kind == "varIdent":
            squares = self.function.groups.sums(self.whole[:, -1] ** 2)
            if (exact := squares < 1e-24 * self.ordinary.rss).any() and self.function.limits:
                self._refuse(np.array(self.function.estimates.groups)[exact])
        point = self._fixed_point() if self.function.follows_fit else self.peak()
        if not len(point):
            return self.at(point)
        found = self.conclude(point)
        own, basis = slice(self.first, -1), self.function.basis
        lost = np.isnan(found.covariance.diagonal())
        # Only varConstPower has sound limits, at which one of its two parts vanishes.
        estimates = self.function.estimates
        if found.unbounded is None and lost[own].any() and estimates.kind != "varConstPower":
            self._refuse(np.array(estimates.free_names)[lost[own]])
        carry = np.eye(len(lost))
        carry[own, own] = basis
        found.covariance = carry @ np.nan_to_num(found.covariance) @ carry.T
        found.covariance[lost] = found.covariance[:, lost] = np.nan
        return found

    def _refuse(self, lost: Array) -> NoReturn:
        estimates, names = self.function.estimates, listing(lost)
        raise LmpyError(
            f"{estimates.kind} cannot estimate {'the variance of ' * bool(estimates.groups)}{names}"
            ": the likelihood has no peak. Some rows are fitted exactly, or the covariate does "
            "not vary. Join small groups, or use a simpler variance function."
        )


def likeliest_fit(
    ordinary: LeastSquares,
    reml: bool,
    structure: Structure | None,
    held: Array | None,
    function: VarianceFunction | None,
) -> GeneralizedFit:
    """The fit with the likeliest variances, and the likeliest correlation unless it is `held`."""
    unknown = 0 if structure is None or held is not None else len(structure.searches)
    unknown += 0 if function is None else int(function.estimates.free.sum())
    if ordinary.df_residual <= unknown:
        raise LmpyError(
            f"gls needs more than {ordinary.rank + unknown} rows for this model, but has "
            f"{ordinary.counts.n_obs}."
        )
    if unknown and ordinary.goodness.perfect:
        raise LmpyError("The fit is perfect, so there are no errors to learn a covariance from.")
    if function is not None:
        return VarianceProfile(ordinary, reml, structure, held, function).fit()
    if structure is None:
        return GeneralizedFit(ordinary.factorization, 0.0, np.zeros(0))
    profile = CorrelationProfile(ordinary, reml, structure, held)
    return profile.conclude(profile.peak()) if unknown else profile.at(np.zeros(0))


def _minimized(
    loss: Callable[[Array], Any], start: Array, limits: Any, jac: Any, remedy: str, options: Any
) -> Any:
    """SciPy's minimum within the limits, or an error that ends with the `remedy`."""
    from scipy import optimize

    found = optimize.minimize(loss, start, (), "L-BFGS-B", jac, bounds=limits, options=options)
    if found.status == 1:
        raise LmpyError(f"gls did not converge in {options['maxiter']:,} iterations. {remedy}")
    return found
