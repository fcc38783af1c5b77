"""Least absolute deviations, exactly, through a linear programme that stays small.

Only the rows near the fit decide where it lies; the others count by their sign alone. So the rows
are put in clusters: each near row by itself, and the rest in one cluster above the fit and one
below. The programme sees each cluster as one row, its weighted mean. Its dual solution gives
every cluster a pull between -1 and 1, and the pulls balance. If each row above the fit has pull 1
and each row below it has pull -1, that proves the fit optimal for all rows. Otherwise the clusters
are split and the programme is solved again.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from lmpy.design.gram import gram
from lmpy.design.matrix import Chunk
from lmpy.estimators.robust.problem import RobustProblem
from lmpy.linalg.rank import NOISE
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.memory import require_memory
from lmpy.support.threads import progress

_MIN_NEAR = 150
_MAX_ROUNDS = 100
_COPIES = 6
_MAX_NEWTON_STEPS = 40
_MAX_HALVINGS = 10
_MAX_CONDITION = 1e3
_SLACK = 1e-9
# A residual of more units than this counts by its sign, and its size would upset the solver.
_FAR = 1e5
_HIGHS = {
    "presolve": False,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


class Minimum(NamedTuple):
    """The coefficients, their sum of absolute residuals, and whether no others can match it."""

    coef: Array
    objective: float
    unique: bool


def minimize_absolute(problem: RobustProblem) -> Minimum:
    """The coefficients that minimize the weighted sum of absolute residuals."""
    n, solved = len(problem.y), problem.start
    weights = np.ones(n) if problem.weights is None else problem.weights
    coef = solved.centred_coef
    if not solved.rank:
        return Minimum(coef, float(weights @ np.abs(problem.y)), True)
    count = max(_MIN_NEAR, int(math.sqrt(2 * n * solved.rank)), 4 * solved.rank)
    if n <= 2 * count:
        count, reach = n, np.ones(n)
    else:
        reach = _reach(problem)
        coef = _approach(problem, weights, reach, count)
    residuals = problem.residuals(coef)
    clusters = _split(np.zeros(n, dtype=np.intp), residuals > 0, np.abs(residuals) / reach, count)
    typical = np.sqrt((solved.r[:, solved.kept] ** 2).sum(axis=0) / weights.sum())
    unit = 0.0
    for _ in progress(range(_MAX_ROUNDS), None, "lad"):
        step, pulls = _solve_clusters(problem, typical, weights, clusters, residuals, unit)
        coef = coef + step
        residuals = problem.residuals(coef)
        sizes, above = np.abs(residuals), residuals > 0
        noise = problem.noise + NOISE * (typical @ np.abs(coef)) + _SLACK * float(np.median(sizes))
        wrong = (np.where(above, 1, -1) * pulls[clusters] < 1 - _SLACK) & (sizes > noise)
        if not wrong.any():
            unique = np.count_nonzero(np.abs(pulls) < 1 - _SLACK) >= solved.rank
            return Minimum(coef, float(weights @ sizes), bool(unique))
        side, unit = np.where(wrong, above, pulls[clusters] > 0), float(np.median(sizes[wrong]))
        clusters = _split(clusters, side, sizes / reach, count)
    raise LmpyError("lad did not converge; centre or rescale the columns of the design.")


def _reach(problem: RobustProblem) -> Array:
    """How far each row's fitted value moves, relative to the others', as the fit moves."""
    solved = problem.start
    norms = problem.x.row_norms(solved.to_orthonormal)
    return np.asarray(np.sqrt(np.maximum(norms / norms.mean(), 1e-12)))


def _approach(problem: RobustProblem, weights: Array, reach: Array, count: int) -> Array:
    """Come near the minimum by Newton's steps on |r| rounded off over an ever narrower band."""
    solved, n = problem.start, len(weights)
    basis, coef = solved.to_orthonormal, solved.centred_coef
    distances, inside = problem.residuals(coef) / reach, n // 3
    scaled = weights * reach
    for _ in range(_MAX_NEWTON_STEPS):
        sizes = np.abs(distances)
        width = float(np.partition(sizes, inside)[inside])
        if width <= problem.noise:
            break
        band = np.flatnonzero(sizes <= width)
        curvature = basis.T @ gram(problem.x.take(band), weights[band] / reach[band]) @ basis
        # The damping stands in for directions that no row of the band determines.
        curvature += np.eye(solved.rank) * (0.02 * inside / n)
        slope = problem.x.cross(weights * np.clip(distances, -width, width)) @ basis
        step = solved.centred_inverse @ np.linalg.lstsq(curvature, slope, rcond=None)[0]
        move = problem.times(step) / reach
        share = _descent(distances, move, width, scaled)
        coef, distances = coef + share * step, distances - share * move
        if share * np.abs(move).mean() < width / 2:
            if inside <= count:
                break
            inside = max(inside // 8, count)
    return coef


def _descent(distances: Array, move: Array, width: float, weights: Array) -> float:
    """A share of the move that does not overshoot the rounded-off minimum by much."""

    def downhill(share: float) -> float:
        return float(np.dot(np.clip(distances - share * move, -width, width), pulled))

    pulled, share = weights * move, 1.0
    start = downhill(0.0)
    for _ in range(_MAX_HALVINGS):
        if downhill(share) > -start / 2:
            break
        share /= 2
    return share


def _split(clusters: Array, side: Array, distances: Array, count: int) -> Array:
    """Divide each cluster by side, and give the `count` nearest rows clusters of their own."""
    if count >= len(clusters):
        return np.arange(len(clusters))
    finer = 2 * clusters + side
    finer[np.argpartition(distances, count)[:count]] = finer.max() + 1 + np.arange(count)
    return np.asarray((np.cumsum(np.bincount(finer) > 0) - 1)[finer])


def _solve_clusters(
    problem: RobustProblem,
    typical: Array,
    weights: Array,
    clusters: Array,
    residuals: Array,
    unit: float,
) -> tuple[Array, Array]:
    """The change of coefficients that is best for the clusters, and each cluster's pull.

    `unit` is the size of the residuals that matter, or 0 if that is not yet known.
    """
    from scipy.optimize import linprog

    totals = np.bincount(clusters, weights)
    means = np.bincount(clusters, weights * residuals) / totals
    require_memory(
        _COPIES * len(totals) * problem.x.p,
        f"lad's programme in {problem.x.p:,} columns",
        "Use fewer terms or levels, or rlm().",
    )
    rows = _cluster_sums(problem, weights, clusters, len(totals)) / totals[:, None]
    # The solver's tolerances are absolute, so every number is brought near 1.
    unit = unit or max(float(np.median(np.abs(means))), problem.noise) or 1.0
    basis, limits = _basis(problem, typical, weights.sum()), totals / float(np.median(totals))
    solve = partial(
        linprog,
        np.clip(-means / unit, -_FAR, _FAR),
        A_eq=(rows @ basis).T,
        b_eq=np.zeros(len(typical)),
        bounds=np.column_stack([-limits, limits]),
        options=_HIGHS,
    )
    result = solve(method="highs-ds")
    # The simplex of older HiGHS can stall on costs of very different sizes. The interior-point
    # method is slower, but it too ends on a vertex.
    if not result.success:
        result = solve(method="highs-ipm")
    if not result.success:
        raise LmpyError(f"lad did not converge: {result.message}")
    return basis @ result.eqlin.marginals * -unit, result.x / limits


def _basis(problem: RobustProblem, typical: Array, total: float) -> Array:
    """Scaled columns keep dummies sparse; orthonormal ones are for an ill-conditioned design."""
    orthonormal = problem.start.centred_inverse * math.sqrt(total)
    if np.abs(orthonormal * typical[:, None]).max() > _MAX_CONDITION:
        return orthonormal
    return np.diag(1 / typical)


def _cluster_sums(problem: RobustProblem, weights: Array, clusters: Array, count: int) -> Array:
    """The weighted sum of the design's rows in each cluster."""
    from scipy.sparse import csc_array

    if problem.held is not None and count == len(clusters):
        sums = np.empty(problem.held.shape)
        sums[clusters] = problem.held * weights[:, None]
        return sums

    def within(chunk: Chunk) -> tuple[Array, Array]:
        own = clusters[chunk.part]
        present = np.bincount(own, minlength=count) > 0
        places = (np.cumsum(present) - 1)[own]
        members = csc_array((weights[chunk.part], places, np.arange(chunk.size + 1)))
        return present, members @ problem.x.dense(chunk.part)

    sums = np.zeros((count, problem.x.p))
    for present, part in problem.x.map_chunks(within, problem.x.p):
        sums[present] += part
    return sums[:, problem.start.kept]
