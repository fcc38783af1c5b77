"""Minimizing a curve's sum of squares, and following its profile to the confidence limits.

An optimizer of the Gauss-Newton kind sees the residuals r and the Jacobian J only through their
inner products. So it is given the small triangle of the QR factorization of [r J] in their
place. That is built from chunks of rows that fit in cache, and no n x k matrix is ever held.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from lmpy.data.values import Value
from lmpy.design.frame import ModelFrame
from lmpy.estimators.nls.curve import CurveExpression, frame_inputs, parameter_names, take_inputs
from lmpy.linalg.factorization import solve_upper
from lmpy.linalg.householder import triangle
from lmpy.printing.numbers import format_number
from lmpy.support.arrays import EPSILON, Array, column_squares
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, listing
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_ROWS

# R's criterion: the part of the residuals that a further step could explain, beside the rest.
MAX_OFFSET = 1e-5
_SINGULAR = 1e-8
_DIFFERENCES = EPSILON ** (1 / 3) / 30.0 ** np.arange(6)
_STRAIGHT = 1e-4
_TOLERANCES = {"ftol": 1e-12, "xtol": 1e-14, "gtol": 1e-15}
_UNDEFINED = 1e150
_FINISHING_STEPS = 8
_OUT_OF_CALLS = 5  # MINPACK's code
_MAX_STEPS = 60
_CLOSE = 1e-6
_FARTHEST = 1e4


class FitError(LmpyError):
    """No minimum was reached from a start. `finding` says what happened, without the advice."""

    def __init__(self, finding: str, advice: str = "") -> None:
        super().__init__(f"{finding} {advice}".rstrip())
        self.finding = finding


@dataclass(eq=False)
class CurveProblem:
    """A curve, and the rows of positive weight that it is fitted to. `roots` are of the weights."""

    curve: CurveExpression
    inputs: list[Value]
    y: Array
    roots: Array | None
    start: Array
    bounds: Array

    @classmethod
    def of(cls, curve: CurveExpression, frame: ModelFrame, start: Array, bounds: Array) -> Self:
        """The problem on a frame's rows."""
        inputs, y = frame_inputs(curve, frame), frame.of_counted(frame.y)
        if len(y) < len(frame.y):
            inputs = take_inputs(inputs, frame.counted)
        roots = None if (weights := frame.counted_weights) is None else np.sqrt(weights)
        return cls(curve, inputs, y, roots, start, bounds)

    def check_start(self, frame: ModelFrame) -> None:
        """If a fit failed because the curve is undefined from the start, say where."""
        if (bad := ~np.isfinite(self.curve.values(self.start, self.inputs, len(self.y)))).any():
            raise LmpyError(
                f"{self.curve.node.text} is undefined or infinite in "
                f"{frame.name_rows(frame.counted[bad])} at the start, {self.describe(self.start)}."
            ) from None

    @cached_property
    def _chunks(self) -> list[tuple[slice, list[Value]]]:
        # The user's own function may look at all the rows together.
        size = len(self.y) if self.curve.functions else CACHED_ROWS
        return [(part, take_inputs(self.inputs, part)) for part in row_slices(len(self.y), size)]

    def reduced(self, theta: Array) -> Array:
        """The triangle of [r J], with the length of r first; NaN where the curve is undefined."""
        parts = list(ordered_map(partial(self._triangle, theta), self._chunks, "nls"))
        r = parts[0] if len(parts) == 1 else triangle(np.vstack(parts))
        return -r if r[0, 0] < 0 else r

    def _triangle(self, theta: Array, chunk: tuple[slice, list[Value]]) -> Array:
        part, inputs = chunk
        with np.errstate(all="ignore"):
            block = self.linearized(theta, inputs, self.y[part])
            if self.roots is not None:
                block *= self.roots[part]
            return triangle(block.T)

    def linearized(self, theta: Array, inputs: list[Value], y: Array) -> Array:
        """A row for the curve less `y`, then a row for its slope in each parameter."""
        block = np.zeros((len(theta) + 1, len(y)))
        value, slopes = self.curve(theta, inputs)
        np.subtract(value, y, out=block[0])
        for j, slope in slopes.items():
            block[j + 1] = slope
        if not math.isfinite(block.sum()):
            self._take_differences(theta, inputs, block[1:])
        return block

    def _take_differences(self, theta: Array, inputs: list[Value], slopes: Array) -> None:
        """Fill in the derivatives that have no rule, or whose rule met 0 times infinity."""
        for j in np.flatnonzero(~np.isfinite(slopes.sum(axis=1))).tolist():
            np.copyto(slopes[j], self._slope(theta, inputs, j), where=~np.isfinite(slopes[j]))

    def _slope(self, theta: Array, inputs: list[Value], j: int) -> Array:
        """A central difference, over a step so short that the curve is straight along it.

        A parameter's size is only a first guess at that step: a date is large, yet a day matters.
        """
        size = max(abs(theta[j]), 1e-4 * abs(self.start[j]) or 1e-4)
        moved, tried = np.tile(theta, (3, 1)), []
        for step in size * _DIFFERENCES:
            low, high = np.clip([theta[j] - step, theta[j] + step], *self.bounds[:, j])
            moved[:, j] = low, (low + high) / 2, high
            down, middle, up = (self.curve(point, inputs)[0] for point in moved)
            bend = np.abs(up - 2 * middle + down).sum() / np.abs(up - down).sum()
            tried.append((bend if np.isfinite(bend) else np.inf, (up - down) / (high - low)))
            if bend < _STRAIGHT:
                break
        return np.asarray(min(tried, key=lambda pair: pair[0])[1])

    @cached_property
    def bounded(self) -> bool:
        """Whether any parameter has a bound."""
        return bool(np.isfinite(self.bounds).any())

    @cached_property
    def noise(self) -> float:
        """The length of residuals that are only rounding error."""
        y = self.y if self.roots is None else self.y * self.roots
        return 100 * EPSILON * math.sqrt(y.dot(y))

    def describe(self, theta: Array) -> str:
        """Parameter values, for a message."""
        names = parameter_names(self.curve.sizes)
        return listing([f"{n} = {format_number(v, 4)}" for n, v in zip(names, theta)])


@dataclass(eq=False)
class Iterate:
    """Parameter values, with the triangle of [r J] there."""

    theta: Array
    reduced: Array
    iterations: int = 0
    offset: float = 0.0

    @property
    def rss(self) -> float:
        """The weighted residual sum of squares."""
        return float(self.reduced[0, 0] ** 2)


def minimize(problem: CurveProblem, start: Array, free: Array, max_iter: int) -> Iterate:
    """The minimum over the parameters in the mask `free`, or an error that says why not."""
    latest: dict[bytes, Iterate] = {}
    columns = free.nonzero()[0] + 1

    def at(values: Array) -> Iterate:
        if (key := values.tobytes()) not in latest:
            theta = start.copy()
            theta[free] = values
            latest[key] = Iterate(theta, problem.reduced(theta))
        return latest[key]

    def residuals(values: Array) -> Array:
        r = at(values).reduced
        return r[:, 0].copy() if math.isfinite(r.sum()) else np.full(len(r), _UNDEFINED)

    if not np.isfinite(at(start[free]).reduced).all():
        raise FitError(f"The curve or its slope is not finite at {problem.describe(start)}.")
    if not free.any():
        return at(start[free])
    try:
        values, iterations, converged = _descend(
            residuals,
            lambda values: at(values).reduced.take(columns, axis=1),
            start[free],
            problem.bounds[:, free],
            max_iter + 1,
        )
    except LmpyError:
        raise
    except (ValueError, ArithmeticError) as error:  # SciPy met slopes that overflow or are NaN
        raise _no_convergence(problem, [*latest.values()][-1], f"({error})") from error
    point = at(values)
    point.iterations = iterations
    if not converged:
        raise _no_convergence(problem, point, f"in {max_iter} iterations")
    return _finish(problem, point, free)


def _descend(
    residuals: Callable[[Array], Array],
    jacobian: Callable[[Array], Array],
    start: Array,
    bounds: Array,
    calls: int,
) -> tuple[Array, int, bool]:
    """Where SciPy stops, its iterations, and whether it stopped within the allowed calls."""
    from scipy import optimize

    if np.isfinite(bounds).any():
        found = optimize.least_squares(
            residuals, start, jacobian, tuple(bounds), x_scale="jac", max_nfev=calls, **_TOLERANCES
        )
        return found.x, int(found.njev), found.status != 0
    # MINPACK by its older interface, as least_squares takes longer to set up than a small fit.
    with np.errstate(all="ignore"):  # it also inverts J'J, which may overflow and is not used
        values, _, effort, _, status = optimize.leastsq(
            residuals, start, Dfun=jacobian, full_output=True, maxfev=calls, **_TOLERANCES
        )
    return values, int(effort["njev"]), status != _OUT_OF_CALLS


def minimize_nearby(problem: CurveProblem, start: Array, free: Array, max_iter: int) -> Iterate:
    """Minimize from a start so close that Gauss-Newton steps should do, without SciPy's set-up."""
    try:
        return _finish(problem, Iterate(start, problem.reduced(start)), free)
    except LmpyError:
        return minimize(problem, start, free, max_iter)


def _finish(problem: CurveProblem, point: Iterate, free: Array) -> Iterate:
    """Check that this is a minimum. Plain steps go on where the sum of squares is too flat."""
    iterations = point.iterations
    if problem.bounded:
        held = free & _held_back(problem, point)
        theta = np.where(held, np.where(point.reduced[0, 1:] > 0, *problem.bounds), point.theta)
        point, free = Iterate(theta, problem.reduced(theta)), free & ~held
    moving = np.flatnonzero(free)
    for extra in range(_FINISHING_STEPS):
        if not np.isfinite(point.reduced).all():
            break
        r = factor_gradient(problem, point, moving)
        explained, rest = math.hypot(*r[:-1, -1]), abs(float(r[-1, -1]))
        if explained <= MAX_OFFSET * rest + problem.noise:
            offset = explained / rest if rest > problem.noise else 0.0
            return Iterate(point.theta, point.reduced, iterations + extra, offset)
        theta = point.theta.copy()
        theta[moving] -= solve_upper(r[:-1, :-1], r[:-1, -1])
        theta = np.clip(theta, *problem.bounds)
        better = Iterate(theta, problem.reduced(theta))
        if not better.reduced[0, 0] <= point.reduced[0, 0] + problem.noise:
            break
        point = better
    raise _no_convergence(problem, point, "to a point where the sum of squares is level")


def _held_back(problem: CurveProblem, point: Iterate) -> Array:
    """A mask of the parameters that press against a bound. SciPy stops just short of it."""
    r = point.reduced
    room = np.abs(np.where(r[0, 1:] > 0, *problem.bounds) - point.theta)
    sizes = np.maximum(np.linalg.norm(r[:, 1:], axis=0), 1e-100)
    return np.asarray(room <= (1e-4 * r[0, 0] + problem.noise) / sizes)


def factor_gradient(problem: CurveProblem, point: Iterate, columns: Array) -> Array:
    """The triangle of [J r] for some parameters, which the data must be able to tell apart."""
    r = triangle(point.reduced[:, [*(columns + 1).tolist(), 0]])
    lost = (np.abs(r.diagonal()) <= _SINGULAR * np.sqrt(column_squares(r)))[:-1]
    if lost.any():
        names = listing(parameter_names(problem.curve.sizes)[columns[lost]])
        raise FitError(
            f"The gradient is singular at {problem.describe(point.theta)}: {names} has no effect "
            "there that the parameters before it lack.",
            "Remove it, or try other start values.",
        )
    return r


def _no_convergence(problem: CurveProblem, point: Iterate, how: str) -> FitError:
    return FitError(
        f"nls did not converge {how}; it stopped at {problem.describe(point.theta)}.",
        "Try other start values, or a higher max_iter.",
    )


def profile_limit(
    problem: CurveProblem, theta: Array, j: int, wald: Array, rss: float, rise: float, max_iter: int
) -> float:
    """Where the least sum of squares, with parameter j held, has risen by `rise`; NaN if never.

    `wald` is how all the parameters would move to get there if the curve were linear. The root
    of the rise is nearly linear in the distance, so secant steps find it in a few fits.
    """
    free = np.arange(len(theta)) != j
    # Plain steps cannot tell when a bound should let a parameter go.
    solve = minimize if problem.bounded else minimize_nearby
    room = (problem.bounds[int(wald[j] > 0), j] - theta[j]) / wald[j]
    inside, outside, undefined = 0.0, math.inf, math.inf
    last, last_root, distance, direction = 0.0, 0.0, min(1.0, room), wald
    for _ in range(_MAX_STEPS):
        if distance > _FARTHEST:
            break
        start = np.clip(theta + distance * direction, *problem.bounds)
        try:
            point = solve(problem, start, free, max_iter)
        except LmpyError:
            undefined, distance = distance, (inside + distance) / 2
            if undefined - inside < 1e-3 * undefined:
                break
            continue
        root = math.sqrt(max(point.rss - rss, 0.0) / rise)
        if abs(root - 1) < _CLOSE or (root < 1 and distance == room):
            return float(start[j])
        inside, outside = (distance, outside) if root < 1 else (inside, distance)
        direction = (point.theta - theta) / distance
        slope = (root - last_root) / (distance - last)
        last, last_root = distance, root
        guess = distance + (1 - root) / slope if slope > 0 else math.inf
        ceiling = min(outside, undefined)
        if math.isinf(ceiling):
            distance = min(guess, 3 * distance, room)
        else:
            distance = guess if inside < guess < ceiling else (inside + ceiling) / 2
        if distance == last:
            break
    return math.nan
