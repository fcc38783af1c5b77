"""Spline bases: R's bs and ns, and mgcv's cr, cc and te as patsy spells them, on SciPy's splines.

A basis with the argument `nu` gives its values for 0 and its first derivatives for 1, as in SciPy.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import patsy

from lmpy.data.values import Matrix, Value, count, flag, length, number, numbers, string, vector
from lmpy.expressions.functions.bases import check_basis_size, present
from lmpy.expressions.functions.calling import Learn, State
from lmpy.expressions.functions.pooling import all_distinct, check_some, pooled
from lmpy.expressions.functions.quantiles import quantiles
from lmpy.expressions.functions.summaries import extremes
from lmpy.linalg.householder import orthogonal_complement
from lmpy.support.arrays import Array, interpolated_quantiles
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing, warn


def _knots(
    values: Array,
    inner: int,
    knots: Value,
    boundary: Value,
    quantile: Callable[[Array, Array], Array] = quantiles,
) -> State:
    """The boundary, and the given knots or else `inner` of them at quantiles."""
    known, shares = present(values), np.arange(inner + 2) / (inner + 1)
    placed = knots is None and inner > 0
    if boundary is None:
        points = quantile(known, shares) if placed else extremes(known)
        ends = _checked_boundary(points[[0, -1]])
    else:
        points = ends = _checked_boundary(np.sort(vector(boundary)))
        if placed:
            points = quantile(known[(known >= ends[0]) & (known <= ends[1])], shares)
    interior = off_the_boundary(points[1:-1], ends) if knots is None else np.sort(vector(knots))
    if not ((interior >= ends[0]) & (interior <= ends[1])).all():
        raise LmpyError(f"The knots must lie within the boundary, {ends[0]:g} to {ends[1]:g}.")
    return {"knots": interior.tolist(), "boundary": ends.tolist()}


def _checked_boundary(ends: Array) -> Array:
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise LmpyError(f"A spline needs two different boundary knots, not {listing(ends)}.")
    return ends


def _distinct_quantiles(distinct: Array, shares: Array) -> Array:
    """Quantiles of values that already stand for all the frames."""
    check_some(len(distinct))
    return interpolated_quantiles(distinct, shares)


def off_the_boundary(knots: Array, ends: Array) -> Array:
    """Quantiles that tie with the boundary move an eighth of the way to the next knot."""
    for end in ends:
        tied = knots == end
        if 0 < np.count_nonzero(tied) < len(knots):
            others = knots[~tied]
            nearest = others[np.abs(others - end).argmin()]
            knots = np.where(tied, end + (nearest - end) / 8, knots)
    return knots


def _inner_count(df: Value, without_knots: int) -> int:
    wanted = without_knots if df is None else count(df, "df")
    if wanted < without_knots:
        warn(f"df = {wanted} is too small for this spline; {without_knots} is used.")
    return max(0, wanted - without_knots)


def _b_splines(state: State, degree: int, rows: int, mix: Callable[[Any], Array]) -> Any:
    """The spline whose values are the B-splines times the matrix that `mix` makes from them."""
    from scipy.interpolate import BSpline

    check_basis_size(rows, len(state["knots"]) + degree)
    low, high = state["boundary"]
    knots = np.array([low] * (degree + 1) + state["knots"] + [high] * (degree + 1))
    # A knot on the boundary makes a B-spline that is zero everywhere, and an empty end interval.
    first, last = state["knots"].count(low), len(knots) - state["knots"].count(high)
    alive = np.eye(len(knots) - degree - 1)[first : last - degree - 1]
    plain = BSpline.construct_fast(knots[first:last], alive, degree)
    return BSpline.construct_fast(plain.t, np.ascontiguousarray(alive @ mix(plain)), degree)


def bs(
    nu: int,
    learn: Learn,
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Any = 3,
    intercept: Any = False,
    Boundary_knots: Value = None,
    include_intercept: Any = False,
) -> Matrix:
    values, power = vector(x), count(degree, "degree", 1, 50)
    constant = flag(intercept, "intercept") or flag(include_intercept, "include_intercept")
    state = learn(lambda: _knots(values, _inner_count(df, power + constant), knots, Boundary_knots))
    low, high = state["boundary"]
    if not nu and ((values < low) | (values > high)).any():
        warn(f"{learn.text} is extrapolated beyond its boundary knots, {low:g} and {high:g}.")
    spline = _b_splines(
        state, power, len(values), lambda plain: np.eye(plain.c.shape[1])[:, not constant :]
    )
    return Matrix.numbered(_across_corners(spline, nu, values, state["knots"]))


def _across_corners(spline: Any, nu: int, values: Array, knots: Any) -> Array:
    """A spline at some values. Where pieces meet at an angle, its slope is the mean of theirs."""
    basis: Array = spline(values, nu)
    if nu and len(at_knot := np.flatnonzero(np.isin(values, knots))):
        basis[at_knot] = (basis[at_knot] + spline(np.nextafter(values[at_knot], -np.inf), nu)) / 2
    return basis


def ns(
    nu: int,
    learn: Learn,
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: Any = False,
    Boundary_knots: Value = None,
) -> Matrix:
    values, constant = vector(x), flag(intercept, "intercept")
    state = learn(lambda: _knots(values, _inner_count(df, 1 + constant), knots, Boundary_knots))
    ends = state["boundary"]

    def without_curvature(plain: Any) -> Array:
        """The combinations of B-splines that are straight at both boundaries."""
        chosen = np.eye(plain.c.shape[1])[:, not constant :]
        return chosen @ orthogonal_complement((plain(ends, nu=2) @ chosen).T)

    spline = _b_splines(state, 3, len(values), without_curvature)
    return Matrix.numbered(_straight_beyond(spline, nu, values, state))


def _straight_beyond(spline: Any, nu: int, values: Array, state: State) -> Array:
    """A natural spline at some values. Past its boundary it goes on as a straight line."""
    within = np.clip(values, *state["boundary"])
    basis: Array = spline(within, nu)
    if not nu and (beyond := np.flatnonzero((values < within) | (values > within))).size:
        basis[beyond] += (values - within)[beyond, None] * spline(within[beyond], 1)
    return basis


def _centring(constraints: Value) -> bool:
    if constraints is not None:
        check_choice("constraints", string(constraints, "constraints"), ["center"])
    return constraints is not None


def _constrained(learn: Learn, basis: Array, constraints: Value) -> Matrix:
    """The basis, less one column if its functions must average zero over the training rows."""
    if _centring(constraints):
        means = np.array(learn(lambda: {"means": _column_means(basis).tolist()})["means"])
        basis = basis @ orthogonal_complement(means[:, None])
    return Matrix.numbered(basis)


def _column_means(basis: Array) -> Array:
    both: Array = pooled(
        lambda: np.array([np.nansum(basis, axis=0), (~np.isnan(basis)).sum(axis=0)]), np.add
    )
    return np.asarray(both[0] / both[1])


def _cardinal_splines(nu: int, values: Array, state: State, cyclic: bool) -> Array:
    """The natural or periodic cubic splines that are each 1 at one knot and 0 at the others."""
    from scipy.interpolate import CubicSpline, make_interp_spline

    if set(state["knots"]) & set(state["boundary"]):
        raise LmpyError("The knots must lie strictly between the lower and the upper bound.")
    knots = np.unique(state["knots"] + state["boundary"])
    if not cyclic:
        natural = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        return _straight_beyond(natural, nu, values, state)
    # With two intervals patsy's pieces do not join smoothly, so each is copied from four points.
    points = np.interp(np.arange(3 * len(knots) - 2) / 3, np.arange(len(knots)), knots)
    heights = patsy.cc(points, knots=knots[1:-1], lower_bound=knots[0], upper_bound=knots[-1])
    joints = np.r_[knots[0], np.repeat(knots, 3), knots[-1]]
    periodic = partial(make_interp_spline(points, heights, 3, joints), extrapolate="periodic")
    return _across_corners(periodic, nu, values, knots)


def cubic_regression(
    cyclic: bool,
    nu: int,
    learn: Learn,
    x: Value,
    df: Value = None,
    knots: Value = None,
    lower_bound: Value = None,
    upper_bound: Value = None,
    constraints: Value = None,
) -> Matrix:
    """patsy's cr, or its cyclic cc."""
    values = vector(x)

    def compute() -> State:
        if df is None and knots is None:
            raise LmpyError("Give df or knots.")
        known = present(values)
        if knots is None:
            known = np.unique(vector(all_distinct(known, "Write knots = c(...), not df.")))
            check_some(len(known))
        elif lower_bound is None or upper_bound is None:
            known = extremes(known)
        low = known[0] if lower_bound is None else number(lower_bound, "lower_bound")
        high = known[-1] if upper_bound is None else number(upper_bound, "upper_bound")
        inner = _inner_count(df, 2 - cyclic - _centring(constraints))
        return _knots(known, inner, knots, np.array([low, high]), _distinct_quantiles)

    state = learn(compute)
    check_basis_size(len(values), len(state["knots"]) + 2)
    basis = _cardinal_splines(nu, values, state, cyclic)
    return _constrained(learn.part(0), basis, constraints)


def te(learn: Learn, x: Value, *values: Value, constraints: Value = None) -> Matrix:
    """The tensor product of bases, the last varying fastest."""
    if any(length(value) != length(x) for value in values):
        raise LmpyError("Each argument must be a basis with a row for each row of the data.")
    margins = [np.atleast_2d(numbers(value).T).T for value in (x, *values)]
    check_basis_size(length(x), math.prod(margin.shape[1] for margin in margins))
    return _constrained(learn, patsy.te(*margins), constraints)
