"""The penalized least-squares problem behind a cubic smoothing spline, for any penalty."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.diagnostics.banded import inverse_bands, quadratic_form, trace_of_product
from lmpy.errors import LmpyError

# Of the four B-splines that are not zero on an interval, each pair.
_PAIRS = [(a, b) for a in range(4) for b in range(a, 4)]
# The integral of t^2 over the unit interval, to the three digits that reproduce R's penalty.
_THIRD = 0.333


class Solution(NamedTuple):
    """The coefficients less the straight line's, and the bands of the system's inverse."""

    coef: Array
    inverse: Array
    df: float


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
        self.ratio = float(self._gram[0, 2:-3].sum() / self._penalty[0, 2:-3].sum())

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

    def lambda_of(self, spar: float) -> float:
        """The penalty for R's scale-free parameter."""
        return self.ratio * 256 ** (3 * spar - 1)

    def solve(self, lambda_: float) -> Solution | None:
        """The fit at one penalty, or None if the data does not determine it."""
        factor, failed = lapack.dpbtrf(self._gram + lambda_ * self._penalty, lower=1)
        if failed:
            return None
        inverse = inverse_bands(factor)
        coef = lapack.dpbtrs(factor, self._right, lower=1)[0]
        return Solution(coef, inverse, trace_of_product(inverse, self._gram))

    def solved(self, lambda_: float) -> Solution:
        """The fit at one penalty, which must exist."""
        if (solution := self.solve(lambda_)) is None:
            raise LmpyError(f"The spline cannot be computed with lambda = {lambda_:.3g}.")
        return solution

    def residuals(self, solution: Solution) -> Array:
        """The response less the spline, at each point."""
        residuals = self._y.copy()
        for a in range(4):
            residuals -= self._basis[a] * self._by_point(solution.coef, a)
        return residuals

    def leverages(self, solution: Solution) -> Array:
        """The weight of each point in its own fitted value."""
        leverages = np.zeros(len(self.w))
        for a, b in _PAIRS:
            entries = self._by_point(solution.inverse[b - a] * (1 if a == b else 2), a)
            leverages += entries * self._weighted[a] * self._basis[b]
        return leverages

    @cached_property
    def _pilot(self) -> tuple[Array, float, Array]:
        solution = self.solved(self.lambda_of(0.0))
        residuals = self.residuals(solution)
        return solution.coef, float((self.w * residuals) @ residuals), self._cross(residuals)

    def rss(self, solution: Solution) -> float:
        """The weighted sum of squares, without a pass over the points.

        It is expanded about a close fit, so that little noise does not cancel against the signal.
        """
        coef, rss, cross = self._pilot
        step = solution.coef - coef
        return max(0.0, rss - 2 * float(step @ cross) + quadratic_form(self._gram, step))

    def gcv(self, solution: Solution, df_offset: float, penalty: float) -> float:
        """The generalized cross-validation score."""
        left = 1 - (df_offset + penalty * solution.df) / self.total
        return self.rss(solution) / self.total / left**2 if left else math.inf

    def press(self, solution: Solution) -> float:
        """The weighted mean squared error of predicting each point from the others."""
        slack = 1 - self.leverages(solution)
        if slack.min() <= 0:
            return math.inf
        return float(self.w @ np.square(self.residuals(solution) / slack)) / self.total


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
