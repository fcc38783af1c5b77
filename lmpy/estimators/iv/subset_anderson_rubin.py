"""The subset Anderson-Rubin test, for any linear restrictions on a two-stage fit.

Its statistic is the least Anderson-Rubin statistic among the coefficients that obey the
restrictions. With k excluded instruments, m endogenous regressors and q restrictions, it is no
larger than a chi-square on k - m + q degrees of freedom, however weak the instruments are
(Guggenberger, Kleibergen, Mavroeidis and Chen, 2012). A confidence set is therefore the shadow of
one region of the coefficients, in which the statistic is below its critical value.

Of the statistic, the least over all coefficients says only that the instruments disagree. Left to
itself that would reject every hypothesis, so the rest must also be large for q degrees of freedom.

A combination has a part in the endogenous slopes, measured by `a` as in `ReducedForm`, and an
exogenous part. The effect along the latter is one more moment, which is put before g.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lmpy.estimators.iv.anderson_rubin import ReducedForm
from lmpy.estimators.iv.least_statistic import (
    RIDGE,
    directions,
    in_basis,
    least_ratio,
    least_statistic,
    products,
)
from lmpy.inference.wald import WaldTest
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.distributions import f_p_value
from lmpy.support.threads import row_slices
from lmpy.support.tuning import CHUNK_CELLS

_GRID = 257
_ROUNDING = 1e-9
_MOST_STEPS = 100


class Targets(NamedTuple):
    """Combinations, each `rates @ a[1:]` plus `sizes` times its own moment from its estimate.

    The row of `exogenous` gives that moment from the fit's effects. It has length 1, or is zero
    for a combination of endogenous slopes alone, whose moment is an independent stand-in.
    """

    rates: Array
    sizes: Array
    exogenous: Array

    def take(self, rows: Array | slice) -> "Targets":
        """Some of the combinations."""
        return Targets(*(part[rows] for part in self))

    @property
    def negated(self) -> "Targets":
        """The combinations with their signs changed."""
        return Targets(-self.rates, self.sizes, -self.exogenous)


@dataclass(eq=False)
class SubsetTest:
    """Tests and limits of combinations of a fit's effects, as distances from their estimates."""

    form: ReducedForm

    def targets(self, rows: Array, is_exogenous: Array) -> Targets:
        """Combinations of the effects, of which some draw on exogenous coefficients."""
        slopes = self.form.slope_directions
        rest = (rows - rows @ slopes @ slopes.T) * is_exogenous[:, None]
        sizes = np.linalg.norm(rest, axis=1)
        rest /= np.where(sizes > 0, sizes, 1)[:, None]
        return Targets(self.form.rates(rows), self.form.unit * sizes, rest)

    def has_test(self, targets: Targets) -> Array:
        """A mask of those whose moments have a positive definite covariance at any slopes."""
        count = len(targets.sizes)
        if self.form.variances is None or not self._is_defined:
            return np.full(count, self._is_defined)
        given = _Given(self, directions(len(self.form.spread)))
        own = [given.own_moment(targets.take(part))[1] for part in given.parts(count)]
        return np.concatenate([(variances > 0).all(axis=1) for variances in own])

    def p_values(self, targets: Targets, distances: Array) -> Array:
        """The p-value of the hypothesis that each combination is so far from its estimate."""
        tests = self._of_one(targets, distances)
        return np.asarray(np.maximum(*(f_p_value(t.f, t.df, t.denominator) for t in tests)))

    def test(self, target: Targets, distance: float) -> WaldTest:
        """The test that one combination is so far from its estimate."""
        tests = self._of_one(target, np.array([distance]))
        return _weaker([t._replace(chisq=np.ravel(t.chisq)[0], f=np.ravel(t.f)[0]) for t in tests])

    def joint_test(self, rows: Array, distances: Array, df: float) -> WaldTest:
        """The test that several orthonormal combinations are all so far from their estimates.

        `df` is that of their own covariance, which counts if they have an exogenous part.
        """
        form = self.form
        rest = rows - rows @ form.slope_directions @ form.slope_directions.T
        _, sizes, exogenous = np.linalg.svd(rest, full_matrices=False)
        exogenous = exogenous[sizes > _ROUNDING]
        restrictions = np.column_stack(
            [-distances, form.rates(rows), form.unit * rest @ exogenous.T]
        )
        statistic = math.nan
        if self._is_defined and self._is_definite(exogenous):
            statistic = self._least(restrictions[None], exogenous[None])[0]
        return _weaker(self._tests(statistic, len(rows), df if len(exogenous) else math.inf))

    @property
    def centre(self) -> Array:
        """The change in the fit's effects that leads to the least statistic, which is limited-
        information maximum likelihood under the classical covariance. Zero if there is no test."""
        form = self.form
        if not self._is_defined:
            return np.zeros(len(form.slope_directions))
        a = self._fit[1]
        return np.asarray(form.rates(np.eye(len(form.slope_directions))) @ a[1:] / a[0])

    def limits(self, targets: Targets, level: float) -> Array:
        """A row of the lower and a row of the upper outer limits of the confidence sets."""
        if (critical := self._threshold(level)) >= self._at_infinity:
            return np.outer([-np.inf, np.inf], np.ones(len(targets.sizes)))
        if self.form.variances is None:
            return self._of_ellipsoid(targets, critical)
        if len(self.form.spread) == 2:
            return self._over_grid(targets, critical)
        return np.array([-self._edge(targets.negated, critical), self._edge(targets, critical)])

    # The distribution

    @property
    def _surplus(self) -> int:
        return len(self.form.moments) - self.form.slope_directions.shape[1]

    def _tests(self, statistic: Any, count: int, df: float = math.inf) -> list[WaldTest]:
        """The test of the whole statistic, and of its rise above the least. Both must reject."""
        rise = np.maximum(statistic - self._fit[0], 0) if self._is_defined else statistic
        tests = []
        for chisq, size in ((statistic, self._surplus + count), (rise, count)):
            factor, denominator = self.form.freedom(size, df)
            tests.append(WaldTest(chisq, factor * chisq / size, size, denominator))
        return tests

    def _of_one(self, targets: Targets, distances: Array) -> list[WaldTest]:
        """The `_tests` of single combinations. An unbounded set has the whole line as its
        interval, so that they agree with it they reject nothing while they accept infinity."""
        return self._tests(np.minimum(self._statistics(targets, distances), self._at_infinity), 1)

    def _critical(self, level: float, size: int) -> float:
        factor, denominator = self.form.freedom(size)
        return float(size * special.fdtri(size, denominator, level) / factor)

    def _threshold(self, level: float) -> float:
        """The statistic above which both `_tests` of one restriction reject."""
        return max(
            self._critical(level, self._surplus + 1), self._fit[0] + self._critical(level, 1)
        )

    # The statistic

    @cached_property
    def _is_defined(self) -> bool:
        none = np.zeros((0, len(self.form.slope_directions)))
        return self._is_definite(none) and self.form.freedom(self._surplus + 1)[1] > 0

    def _is_definite(self, exogenous: Array) -> bool:
        """Whether the covariance of these moments and g is positive definite at any slopes."""
        if self.form.variances is None:
            return True
        pairs, (variances,) = (
            products(directions(len(self.form.spread))),
            self._bordered(exogenous[None]),
        )
        if not np.isfinite(variances).all():
            return False
        sizes = np.linalg.eigvalsh(
            np.tensordot(pairs, variances.reshape(-1, *variances.shape[2:]), 1)
        )
        return bool((sizes[:, 0] > _ROUNDING * sizes[:, -1]).all())

    def _border(self, exogenous: Array) -> tuple[Array, Array]:
        """For each set of exogenous moments: their `variances`, and their covariances with g."""
        assert self.form.variances is not None
        count, q, p = exogenous.shape
        width, _, size, _ = self.form.variances.shape
        product = exogenous.reshape(-1, p) @ self.form.variances[:, :, :p]
        product = np.moveaxis(product.reshape(width, width, count, q, size), 2, 0)
        lacking = np.eye(q) - exogenous @ exogenous.swapaxes(1, 2)
        own = product[..., :p] @ exogenous.swapaxes(1, 2)[:, None, None]
        return own + self.form.spread[:, :, None, None] * lacking[:, None, None], product[..., p:]

    def _bordered(self, exogenous: Array) -> Array:
        """For each set of exogenous moments, the `variances` of them and g together."""
        (own, across), of_g = self._border(exogenous), self.form.excluded_variances
        of_g = np.broadcast_to(of_g, (len(own), *of_g.shape))
        return np.block([[own, across], [across.swapaxes(3, 4), of_g]])

    def _minimum(self, free: Array, exogenous: Array) -> tuple[Array, Array]:
        """The least statistic and its place, where `a` and then the exogenous moments range over
        the columns of `free`. Both arguments are stacks."""
        form, width = self.form, len(self.form.spread)
        a = free[:, :width]
        moments = np.concatenate([free[:, width:], form.moments @ a], axis=1)
        spread = a.swapaxes(1, 2) @ form.spread @ a
        if form.variances is None:
            values, basis = least_ratio(moments.swapaxes(1, 2) @ moments, spread)
            return values, basis[:, :, 0]
        return least_statistic(moments, in_basis(self._bordered(exogenous), a), spread)

    def _least(self, restrictions: Array, exogenous: Array) -> Array:
        """The least statistic where each set of restrictions times `a` and its moments is zero."""
        basis = np.linalg.qr(restrictions.swapaxes(1, 2), mode="complete")[0]
        return self._minimum(basis[:, :, restrictions.shape[1] :], exogenous)[0]

    def _statistics(self, targets: Targets, distances: Array) -> Array:
        restrictions = np.column_stack([-distances, targets.rates, targets.sizes])[:, None]
        width = len(self.form.spread)
        cells = (len(self.form.moments) + 1) * width
        if self.form.variances is not None:
            cells = (len(self.form.moments) + 1) ** 2 * (len(directions(width)) + width**2)
        parts = _parts(len(distances), cells)
        found = [self._least(restrictions[i], targets.exogenous[i, None]) for i in parts]
        return np.concatenate(found)

    def _over(self, free: Array) -> tuple[float, Array]:
        """The least statistic of g alone, and its place, as `a` ranges over some columns."""
        none = np.zeros((1, 0, len(self.form.slope_directions)))
        values, places = self._minimum(free[None], none)
        return float(values[0]), places[0]

    @cached_property
    def _fit(self) -> tuple[float, Array]:
        """The least statistic over all the slopes, and its `a`."""
        every = np.eye(len(self.form.spread))
        return self._over(every) if self._surplus else (0.0, every[0])

    @cached_property
    def _at_infinity(self) -> float:
        """The least statistic of infinite slopes. If it is not rejected, every set is unbounded."""
        return self._over(np.eye(len(self.form.spread))[:, 1:])[0]

    # The limits of a bounded region

    def _of_ellipsoid(self, targets: Targets, critical: float) -> Array:
        """Under the classical covariance the region is an ellipsoid."""
        form = self.form.moments.T @ self.form.moments - critical * self.form.spread
        inverse = np.linalg.inv(form[1:, 1:])
        centre = -inverse @ form[0, 1:]
        radius = max(-form[0, 0] - form[0, 1:] @ centre, 0)
        squares = ((targets.rates @ inverse) * targets.rates).sum(axis=1) + targets.sizes**2
        return np.asarray(targets.rates @ centre + np.outer([-1, 1], np.sqrt(radius * squares)))

    def _over_grid(self, targets: Targets, critical: float) -> Array:
        """With one slope: the union of each combination's intervals at the slopes in the region.

        The grid crowds toward the ends of each piece, so that a limit is smooth in its steps.
        """
        limits = np.outer([np.inf, -np.inf], np.ones(len(targets.sizes)))
        for piece in np.arctan(self.form.of_one_slope().below(critical)):
            steps = np.cos(np.linspace(0, np.pi, _GRID))
            slopes = np.tan(piece.mean() + np.ptp(piece) / 2 * steps)
            given = _Given(self, np.column_stack([np.ones(_GRID), slopes]))
            room = np.maximum(critical - given.statistics, 0) * (np.abs(steps) < 1)
            for part in given.parts(len(targets.sizes)):
                some = targets.take(part)
                means, variances = given.own_moment(some)
                centres = some.rates * slopes + some.sizes[:, None] * means
                margins = some.sizes[:, None] * np.sqrt(np.maximum(variances, 0) * room)
                limits[0, part] = np.minimum(limits[0, part], -_peaks(-centres, margins))
                limits[1, part] = np.maximum(limits[1, part], _peaks(centres, margins))
        return limits

    def _edge(self, targets: Targets, critical: float) -> Array:
        """With several slopes: the distance at which each test begins to reject, going upward."""
        least, a = self._fit[0], self._fit[1] / self._fit[1][0]
        means = _Given(self, a[None]).own_moment(targets)[0][:, 0]
        centres = targets.rates @ a[1:] + targets.sizes * means
        errors = np.hypot(
            np.linalg.norm(targets.rates / self.form.moments.diagonal(1), axis=1), targets.sizes
        )
        errors *= math.sqrt(critical - least)

        def excess(rows: Array, steps: Array) -> Array:
            found = self._statistics(targets.take(rows), centres[rows] + errors[rows] * steps)
            return np.asarray(np.sqrt(np.maximum(found - least, 0) / (critical - least)) - 1)

        return np.asarray(centres + errors * _crossings(excess, len(centres)))


class _Given:
    """A sandwich's statistic at some values of `a`, and what g says there of another moment."""

    def __init__(self, test: SubsetTest, a: Array) -> None:
        of_g, k = test.form.excluded_variances, len(test.form.moments)
        self._test, self._pairs = test, products(a)
        covariances = np.tensordot(self._pairs, of_g.reshape(-1, k, k), 1)
        sizes, axes = np.linalg.eigh(covariances)
        self._whiteners = axes / np.sqrt(np.maximum(sizes, RIDGE))[:, None]
        self._white = ((a @ test.form.moments.T)[:, None] @ self._whiteners)[:, 0]
        self.statistics = np.square(self._white).sum(axis=1)

    def parts(self, count: int) -> list[slice]:
        """Slices of `count` combinations that are small enough to take at once."""
        return _parts(count, self._white.size)

    def own_moment(self, targets: Targets) -> tuple[Array, Array]:
        """The mean and variance of each combination's moment given g, with a column for each a."""
        own, across = self._test._border(targets.exogenous[:, None])
        count, width = len(own), self._pairs.shape[1]
        across = across.reshape(count, width, -1).swapaxes(0, 1).reshape(width, -1)
        white = (self._pairs @ across).reshape(len(self._pairs), count, -1) @ self._whiteners
        # The sum of squares along the last axis, without the array of squares.
        explained = np.einsum("ank,ank->na", white, white)
        means = (white @ self._white[:, :, None])[:, :, 0].T
        return means, own.reshape(count, width) @ self._pairs.T - explained


def _parts(count: int, cells: int) -> list[slice]:
    """Slices of some combinations that need `cells` each. None of the slices is empty."""
    return row_slices(count, max(2, CHUNK_CELLS // cells))


def _weaker(tests: list[WaldTest]) -> WaldTest:
    """The test with the larger p-value."""
    return max(tests, key=lambda test: f_p_value(test.f, test.df, test.denominator))


def _peaks(centres: Array, margins: Array) -> Array:
    """The top of each row of upper limits, by a parabola through its highest three points.

    At the ends of a piece, the curve of upper limits runs on smoothly into that of lower ones.
    """
    ends = centres[:, [1, -2]] - margins[:, [1, -2]]
    curve = np.column_stack([ends[:, 0], centres + margins, ends[:, 1]])
    places = curve[:, 1:-1].argmax(axis=1)[:, None] + np.arange(3)
    before, top, after = np.take_along_axis(curve, places, axis=1).T
    bend = 2 * top - before - after
    return np.asarray(top + np.square(after - before) / (8 * np.where(bend > 0, bend, np.inf)))


def _crossings(excess: Callable[[Array, Array], Array], count: int) -> Array:
    """A root of each of `count` functions that are -1 at zero and positive far above it.

    `excess` takes the positions of some functions and a point for each. This is the Illinois kind
    of false position, after doubling until there is a bracket.
    """
    points, rows = np.full(count, 1.5), np.arange(count)
    ends, values = np.outer([0, np.inf], np.ones(count)), np.full((2, count), -1.0)
    last = np.full(count, -1)
    for _ in range(_MOST_STEPS):
        found = np.minimum(excess(rows, points[rows]), 10)
        side = (found > 0).astype(int)
        values[1 - side, rows] /= np.where(side == last[rows], 2, 1)
        ends[side, rows], values[side, rows], last[rows] = points[rows], found, side
        rows = rows[(np.abs(found) > 1e-8) & (ends[0, rows] < (1 - 1e-10) * ends[1, rows])]
        if not len(rows):
            break
        (low, high), (below, above) = ends[:, rows], values[:, rows]
        with np.errstate(divide="ignore", invalid="ignore"):
            between = low + (high - low) * below / (below - above)
        points[rows] = np.where(np.isinf(high), 2 * low, between)
    return points
