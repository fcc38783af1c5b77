"""Confidence limits from the profile of the sum of squares."""

import math

import numpy as np

from lmpy.estimators.nls.solve import CurveProblem, minimize, minimize_nearby
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_MAX_STEPS = 60
_CLOSE = 1e-6
_FARTHEST = 1e4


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
