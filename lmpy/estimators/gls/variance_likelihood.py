"""The search for a variance function's parameters, together with those of any correlation.

The errors' covariance is sigma^2 G C G, where G is diagonal and holds each row's g. The gradient
in every row's log g comes from one pass over the rows, however many parameters the function has.
"""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from lmpy.covariance.satterthwaite import STEP
from lmpy.estimators.gls.dense import NotPositiveDefinite
from lmpy.estimators.gls.likelihood import (
    CorrelationProfile,
    GeneralizedFit,
    Profile,
    orthonormal_columns,
)
from lmpy.estimators.gls.structure import INDEPENDENT, CorrelationRoot, Structure, natural
from lmpy.estimators.gls.variances import FITTED, VarianceFunction
from lmpy.linalg.factorization import generalized, invert_upper
from lmpy.linalg.householder import triangle
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

_MOST_ROUNDS = 100
_MOST_STEPS = 1000
# Beyond this log g, the squares of the weights would leave the range of floating point.
_LARGEST_LOG = 150.0


class VarianceProfile(Profile):
    """The profile in the correlation's parameters, unless they are `held`, and the function's."""

    def __init__(
        self,
        ordinary: LeastSquares,
        structure: Structure | None,
        held: Array | None,
        function: VarianceFunction,
        reml: bool,
    ) -> None:
        is_searched = structure is not None and held is None
        super().__init__(ordinary, reml, structure.searches if structure and is_searched else {})
        self.ordinary, self.structure, self.function = ordinary, structure, function
        self.held, self.first = np.zeros(0) if held is None else held, len(self.searches)
        self.columns = np.asfortranarray(
            orthonormal_columns(ordinary)(np.arange(len(ordinary.frame.y)))
        )
        self._latest: tuple[bytes, CorrelationRoot] | None = None

    @property
    def limits(self) -> Sequence[tuple[float, float]]:
        return [*super().limits, *self.function.limits]

    def _values(self, point: Array) -> Array:
        return natural(self.searches, point[: self.first]) if self.first else self.held

    def _root(self, point: Array) -> CorrelationRoot:
        if self.structure is None:
            return INDEPENDENT
        values = self._values(point)
        if self._latest is None or self._latest[0] != values.tobytes():
            self._latest = values.tobytes(), self.structure.root(values)
        return self._latest[1]

    def _scaled(self, point: Array) -> tuple[Array, float]:
        """The columns over g, times the geometric mean of g; and the logarithm of that mean."""
        logs = self.function.log_spreads(self.function.values_at(point[self.first :]))
        middle = float(logs.mean())
        spreads = np.exp(np.clip(logs - middle, -_LARGEST_LOG, _LARGEST_LOG))
        return self.columns / spreads[:, None], middle

    def reduced(self, point: Array) -> tuple[Array, float]:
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
        r, log_det = self.reduced(point)
        solved = generalized(self.solved, r)
        return GeneralizedFit(solved, log_det, self._values(point), function=function)

    def _loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        try:
            scaled, root = self._scaled(point)[0], self._root(point)
        except NotPositiveDefinite:
            return 1e10, np.zeros(len(point))
        white = root.solve(scaled)
        r = triangle(white.copy(order="F"))
        inverse = invert_upper(r)
        # Each diagonal entry of r counts as often as its logarithm does in the loss.
        counts = np.append(np.full(len(r) - 1, float(self.reml)), self.n)
        left = scaled @ inverse
        right = left if root is INDEPENDENT else root.solve_transposed(white @ inverse)
        own = self.function.gradient(point[self.first :], 1 - (left * right) @ counts)
        steps = STEP / 10 * np.eye(len(point))[: self.first]
        rises = [min(self.loss(point + h), 1e10) - min(self.loss(point - h), 1e10) for h in steps]
        return self.loss_of(r, root.log_det), np.append(np.array(rises) * (5 / STEP), own)

    def curvature(self, point: Array, free: Array) -> Array:
        steps, gradient = STEP * np.eye(len(point))[free], self._loss_and_gradient
        rows = [(gradient(point + h)[1] - gradient(point - h)[1])[free] for h in steps]
        found = np.reshape(rows, (len(steps), len(steps))) / (2 * STEP)
        return np.asarray((found + found.T) / 2)

    def _descend(self, start: Array) -> tuple[float, Array]:
        """The least loss that lies downhill of a point, and where it is."""
        from scipy import optimize

        if not len(start):
            return 0.0, start
        found = optimize.minimize(
            self._loss_and_gradient,
            start,
            method="L-BFGS-B",
            jac=True,
            bounds=self.limits,
            options={"ftol": 1e-14, "gtol": 1e-8 * self.n, "maxiter": _MOST_STEPS, "maxcor": 30},
        )
        if found.status == 1:
            raise LmpyError(
                f"gls did not converge in {_MOST_STEPS:,} iterations. Use a simpler variance "
                "function, or hold some of its parameters with fixed=."
            )
        return float(found.fun), found.x

    def _peak(self) -> Array:
        """The likeliest point. The function is fitted alone first, and then the correlation."""
        starts = self.function.starts()
        if self.first and self.structure is not None:
            alone = VarianceProfile(self.ordinary, None, None, self.function, self.reml)
            scaled = alone._scaled(own := alone._peak())[0]
            profile = CorrelationProfile(
                self.ordinary, self.structure, self.reml, scaled.__getitem__
            )
            # The likelihood is flat at a limit, so a search that began there would stay.
            low, high = np.transpose([search.grid[[0, -1]] for search in self.searches.values()])
            inside = np.clip(profile.peak(), low, high)
            starts = [np.append(inside, one) for one in [own, *starts[: len(starts) - 1]]]
        return min(map(self._descend, starts), key=lambda found: found[0])[1]

    def _follow(self, fitted: Array) -> None:
        self.function = self.function.with_covariate(fitted, self.ordinary.frame)
        self._losses.clear()

    def _fixed_point(self) -> Array:
        """As nlme does, hold the fitted values while the parameters are estimated, and repeat."""
        fitted, point, share, last = self.ordinary.fitted_array, None, 1.0, np.inf
        for _ in range(_MOST_ROUNDS):
            self._follow(fitted)
            point = self._peak() if point is None else self._descend(point)[1]
            r = self.reduced(point)[0]
            moved = self.columns[:, :-1] @ (invert_upper(r[:-1, :-1]) @ r[:-1, -1])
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
            squares = self.function.groups.sums(self.columns[:, -1] ** 2)
            if (exact := squares < 1e-24 * self.solved.rss).any() and self.function.limits:
                self._refuse(np.array(self.function.estimates.groups)[exact])
        point = self._fixed_point() if self.function.follows_fit else self._peak()
        if not len(point):
            return self.at(point)
        found = self.conclude(point)
        own, basis = slice(self.first, -1), self.function.basis
        lost = np.isnan(found.covariance.diagonal())
        # Only varConstPower has sound limits, at which one of its two parts vanishes.
        estimates = self.function.estimates
        if found.stationary and lost[own].any() and estimates.kind != "varConstPower":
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
