"""The penalized least-squares problem behind a cubic smoothing spline, for any penalty."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from lmpy.support.arrays import EPSILON, Array
from lmpy.support.errors import LmpyError

# Of the four B-splines that are not zero on an interval, each pair.
_PAIRS = [(a, b) for a in range(4) for b in range(a, 4)]
# The integral of t^2 over the unit interval, to the three digits that reproduce R's penalty.
_THIRD = 0.333
# The end of R's range. Beyond it the rounding error of the penalty on close knots, which grows
# as the cube of their closeness, would swamp the data.
USUAL_MAX_SPAR = 1.5
# A penalty of lambda smooths over at least (lambda / n)^(1/3). Knots closer than this share of
# that distance change the curve by about the cube of the share, so they can be left out.
_FINEST_SHARE = 1 / 200
# A penalty of this much for each point leaves a straight line, to eight digits.
_STRAIGHT = 1e6
# Too light a penalty is lost to rounding. A fit or a score must be good to this much.
_ACCURACY = 1e-3
# The inverse Z of L D L' obeys Z[i, i + k] + sum_j L[i + j, i] Z[i + j, i + k] = (k == 0) / D[i]
# (Takahashi), which within the bands is itself a banded triangular system. With Z[i, i + k] as
# unknown 4 i + k, these give the place of each L[i + j, i] in it.
_K, _J = (grid.ravel() for grid in np.mgrid[0:4, 1:4])
_OFFSETS = 4 * np.minimum(_J, _K) + np.abs(_J - _K) - _K
_WIDTH = int(_OFFSETS.max())


class PenalizedFit(NamedTuple):
    """The fit at one penalty: coefficients less the line's, and bands of the system's inverse."""

    problem: "SplineProblem"
    coef: Array
    inverse: Array
    df: float
    rounding: float
    """About how far rounding may have moved `df` and the leverages."""

    def gcv(self, df_offset: float, penalty: float) -> float:
        """The generalized cross-validation score."""
        total = self.problem.total
        left = total - df_offset - penalty * self.df
        if left * _ACCURACY <= self.rounding:
            return math.inf
        return self.problem.rss(self) * total / left**2

    def press(self) -> float:
        """The weighted mean squared error of predicting each point from the others."""
        problem = self.problem
        slack = 1 - problem.leverages(self)
        if slack.min() * _ACCURACY <= self.rounding:
            return math.inf
        return float(problem.w @ np.square(problem.residuals(self) / slack)) / problem.total


class SplineFamily:
    """The fits to some points at every `spar`, each on as many of the knots as it can use."""

    def __init__(self, x: Array, y: Array, w: Array, knots: Array) -> None:
        self._points, self._knots = (x, y, w), knots
        self.full = self._thinned = SplineProblem(x, y, w, knots)
        self._ratio = self.full.balance()
        self.straight_spar = self.spar_of(_STRAIGHT * self.full.total)

    def lambda_of(self, spar: float) -> float:
        """The penalty for R's scale-free parameter."""
        return self._ratio * 256 ** (3 * spar - 1)

    def spar_of(self, lambda_: float) -> float:
        """R's scale-free parameter for a penalty."""
        return (math.log(lambda_, 256) - math.log(self._ratio, 256) + 1) / 3

    def solve(self, spar: float) -> PenalizedFit | None:
        """The fit at one `spar`, or None if the data does not determine it."""
        lambda_ = self.lambda_of(min(spar, self.straight_spar))
        return (self.full if spar <= USUAL_MAX_SPAR else self._problem_for(lambda_)).solve(lambda_)

    def solved(self, spar: float) -> PenalizedFit:
        """The fit at one `spar`, which must exist."""
        if (solution := self.solve(spar)) is None:
            raise LmpyError(
                f"spar = {spar:.3g} smooths too little to determine a spline on these knots."
            )
        return solution

    def _problem_for(self, lambda_: float) -> "SplineProblem":
        # The gap is a power of two, so that a search's last steps share their knots.
        gap = 2.0 ** math.floor(math.log2(_FINEST_SHARE * (lambda_ / self.full.total) ** (1 / 3)))
        inner = self._knots[self._knots < 1 - gap]
        knots = np.append(inner[np.diff(inner // gap, prepend=-1) > 0], 1.0)
        if not np.array_equal(knots, self._thinned.knots[3:-3]):
            self._thinned = SplineProblem(*self._points, knots)
        return self._thinned


class SplineProblem:
    """Points with sorted `x` on [0, 1], and cubic B-splines on knots that are among them.

    The least-squares line is taken out first. The penalty leaves it alone, and what remains
    shrinks to zero under a heavy penalty rather than to a difference of large numbers.
    """

    def __init__(self, x: Array, y: Array, w: Array, knots: Array) -> None:
        from scipy.interpolate import BSpline

        self.w, self.total = w, float(w.sum())
        self.knots = np.concatenate([[0.0] * 3, knots, [1.0] * 3])
        self.size = len(knots) + 2
        self._starts = x.searchsorted(knots[:-1])
        self._counts = np.diff(self._starts, append=len(x))
        self._basis = BSpline.design_matrix(x, self.knots, 3, True).data.reshape(-1, 4).T.copy()
        self._weighted = self._basis * w
        centre, level = w @ x / self.total, w @ y / self.total
        x, y = x - centre, y - level
        slope = (w * x) @ y / ((w * x) @ x)
        places = (self.knots[1:-3] + self.knots[2:-2] + self.knots[3:-1]) / 3
        self.line, self._y = level + slope * (places - centre), y - slope * x
        self._gram, self._right = self._gram_bands(), self._cross(self._y)
        self._penalty = _penalty_bands(self.knots)
        self._pilot: tuple[Array, float, Array] | None = None

    def balance(self) -> float:
        """The penalty that weighs as much as the data, away from the ends."""
        return float(self._gram[0, 2:-3].sum() / self._penalty[0, 2:-3].sum())

    def _gram_bands(self) -> Array:
        bands = np.zeros((4, self.size), order="F")
        for a, b in _PAIRS:
            sums = np.add.reduceat(self._weighted[a] * self._basis[b], self._starts)
            bands[b - a, a : a + len(sums)] += sums
        return bands

    def _cross(self, values: Array) -> Array:
        cross = np.zeros(self.size)
        for a, sums in enumerate(np.add.reduceat(self._weighted * values, self._starts, axis=1)):
            cross[a : a + len(sums)] += sums
        return cross

    def _by_point(self, values: Array, a: int) -> Array:
        """For each point, the entry of `values` that belongs to its a-th B-spline."""
        return values[a : a + len(self._counts)].repeat(self._counts)

    def solve(self, lambda_: float) -> PenalizedFit | None:
        """The fit at one penalty, or None if the data does not determine it."""
        factor, failed = lapack.dpbtrf(self._gram + lambda_ * self._penalty, lower=1)
        if failed:
            return None
        inverse = inverse_bands(factor)
        if not (rounding := EPSILON * float(inverse[0].dot(self._gram[0]))) < _ACCURACY:
            return None
        coef = lapack.dpbtrs(factor, self._right, lower=1)[0]
        return PenalizedFit(self, coef, inverse, trace_of_product(inverse, self._gram), rounding)

    def residuals(self, solution: PenalizedFit) -> Array:
        """The response less the spline, at each point."""
        residuals = self._y.copy()
        for a in range(4):
            residuals -= self._basis[a] * self._by_point(solution.coef, a)
        return residuals

    def leverages(self, solution: PenalizedFit) -> Array:
        """The weight of each point in its own fitted value."""
        leverages = np.zeros(len(self.w))
        for a, b in _PAIRS:
            entries = self._by_point(solution.inverse[b - a] * (1 if a == b else 2), a)
            leverages += entries * self._weighted[a] * self._basis[b]
        return leverages

    def rss(self, solution: PenalizedFit) -> float:
        """The weighted sum of squares, with only one pass over the points for all penalties.

        It is expanded about the first fit asked for, which a search makes a close one, so that
        little noise does not cancel against the signal.
        """
        if self._pilot is None:
            errors = self.residuals(solution)
            self._pilot = solution.coef, float((self.w * errors) @ errors), self._cross(errors)
        coef, rss, cross = self._pilot
        step = solution.coef - coef
        return max(0.0, rss - 2 * float(step.dot(cross)) + quadratic_form(self._gram, step))


def _penalty_bands(knots: Array) -> Array:
    """The integrals of products of second derivatives, which are linear between knots."""
    size = len(knots) - 4
    first, second = 3 / (knots[4:-1] - knots[1:-4]), 2 / (knots[4:-2] - knots[2:-4])
    at_knots = second * np.array([first[:-1], -first[:-1] - first[1:], first[1:]])
    left, rise = np.zeros((2, 4, size - 3))
    left[:3], rise[1:] = at_knots[:, :-1], at_knots[:, 1:]
    rise -= left
    products = left[:, None] * (left + rise / 2) + rise[:, None] * (left / 2 + _THIRD * rise)
    products *= np.diff(knots[3:-3])
    bands = np.zeros((4, size), order="F")
    for a, b in _PAIRS:
        bands[b - a, a : a + size - 3] += products[a, b]
    return bands


def inverse_bands(cholesky: Array) -> Array:
    """The bands of a matrix's inverse, from those of its lower Cholesky factor, in linear time."""
    size = cholesky.shape[1]
    system, right = np.zeros((size, 4, _WIDTH + 1)), np.zeros(4 * size)
    system[:, _K, _OFFSETS] = (cholesky[_J] / cholesky[0]).T
    right[::4] = cholesky[0] ** -2
    packed = system.reshape(4 * size, -1).T
    inverse: Array = blas.dtbsv(_WIDTH, packed, right, lower=1, trans=1, diag=1)
    return inverse.reshape(size, 4).T


def trace_of_product(a: Array, b: Array) -> float:
    """The trace of A B, where one of them is zero outside the bands."""
    return float(2 * np.vdot(a.T, b.T) - a[0].dot(b[0]))


def quadratic_form(bands: Array, vector: Array) -> float:
    """v' A v."""
    return float(vector.dot(blas.dsbmv(3, 1.0, bands, vector, lower=1)))
