"""The least value of g' V^-1 g, where g is linear in a vector y and V is quadratic in it.

The statistic depends only on the direction of y. When V is a number times the identity, it is a
ratio of quadratic forms, whose least value is an eigenvalue. Otherwise it may have several minima,
and Newton's method descends on the unit sphere from the most promising directions.

Every function solves a stack of problems, along the first axis. g is `moments @ y`, and V is the
sum of `y[i] y[j] variances[i, j]`.
"""

from functools import cache

import numpy as np

from lmpy.support.arrays import Array

# About the size of a critical value. Directions are spread evenly among statistics of this size.
_TYPICAL = 10.0
_DIRECTIONS_PER_DIMENSION = 16
_STEP_SHARES = np.array([1.0, 0.3, 0.05])
_MOST_STEPS = 100
# V vanishes in one direction under an accounting identity. This keeps it above its rounding error.
RIDGE = 1e-13


@cache
def directions(size: int) -> Array:
    """Unit vectors of some length, spread over a half of the sphere. They are always the same."""
    count = max(1, _DIRECTIONS_PER_DIMENSION * (size - 1))
    if size == 2:
        angles = np.pi * (np.arange(count) + 0.4) / count
        return np.column_stack([np.cos(angles), np.sin(angles)])
    return _unit(np.random.default_rng(0).normal(size=(count, size)))


def least_ratio(squares: Array, spread: Array) -> tuple[Array, Array]:
    """The least of y' squares y / y' spread y, and a basis whose first column reaches it.

    Either matrix may be singular, so the basis is orthonormal for a sum of the two.
    """
    whitener = np.linalg.inv(np.linalg.cholesky(squares + _TYPICAL * spread)).swapaxes(1, 2)
    basis = whitener @ np.linalg.eigh(whitener.swapaxes(1, 2) @ squares @ whitener)[1]
    y = basis[:, :, :1]
    above, below = ((y.swapaxes(1, 2) @ form @ y)[:, 0, 0] for form in (squares, spread))
    with np.errstate(divide="ignore"):
        return np.maximum(above, 0) / np.abs(below), basis


def least_statistic(moments: Array, variances: Array, spread: Array) -> tuple[Array, Array]:
    """The least statistic and its y. V is roughly y' `spread` y times a fixed matrix."""
    count, _, size = moments.shape
    # The sum of the variances' diagonal blocks stands for that fixed matrix.
    shape = np.trace(variances, axis1=1, axis2=2) + RIDGE * np.eye(moments.shape[1])
    shape /= np.trace(spread, axis1=1, axis2=2)[:, None, None] + RIDGE
    squares = moments.swapaxes(1, 2) @ np.linalg.solve(shape, moments)
    basis = least_ratio(squares, spread)[1]
    moments, variances = moments @ basis, in_basis(variances, basis)
    tried = np.broadcast_to(directions(size), (count, *directions(size).shape))
    best = directions(size)[_statistics(moments, variances, tried).argmin(axis=1)]
    values, y = _descend(moments, variances, np.tile(np.eye(1, size), (count, 1)))
    others, other_y = _descend(moments, variances, best)
    y = np.where((others < values)[:, None], other_y, y)
    return np.minimum(values, others), (basis @ y[:, :, None])[:, :, 0]


def in_basis(variances: Array, basis: Array) -> Array:
    """The `variances` for the coordinates of y along the columns of `basis`."""
    count, old, new = basis.shape
    pairs = (basis[:, :, None, :, None] * basis[:, None, :, None, :]).reshape(count, old**2, -1)
    turned = pairs.swapaxes(1, 2) @ variances.reshape(count, old**2, -1)
    return np.asarray(turned.reshape(count, new, new, *variances.shape[3:]))


def products(y: Array) -> Array:
    """Each vector's products y[i] y[j], along one axis."""
    return np.asarray((y[..., :, None] * y[..., None, :]).reshape(*y.shape[:-1], -1))


def _unit(y: Array) -> Array:
    return np.asarray(y / np.linalg.norm(y, axis=-1, keepdims=True))


def _covariances(variances: Array, y: Array) -> Array:
    """V at each of several y for each problem."""
    count, size, _, k, _ = variances.shape
    found = (products(y) @ variances.reshape(count, size**2, k * k)).reshape(count, -1, k, k)
    scale = np.trace(variances, axis1=1, axis2=2).diagonal(axis1=1, axis2=2)
    found[..., np.arange(k), np.arange(k)] += RIDGE * (scale[:, None] + RIDGE)
    return np.asarray(found)


def _statistics(moments: Array, variances: Array, y: Array) -> Array:
    """The statistic at each of several y for each problem."""
    g = y @ moments.swapaxes(1, 2)
    values = (g * np.linalg.solve(_covariances(variances, y), g[..., None])[..., 0]).sum(axis=2)
    return np.where(values >= 0, values, np.inf)


def _descend(moments: Array, variances: Array, y: Array) -> tuple[Array, Array]:
    """The minimum that lies below each y, and its place."""
    values = _statistics(moments, variances, y[:, None])[:, 0]
    moving = np.flatnonzero(np.isfinite(values) & (y.shape[1] > 1))
    for _ in range(_MOST_STEPS):
        if not len(moving):
            break
        problems = moments[moving], variances[moving]
        step = _newton_step(*problems, y[moving])
        tried = _unit(y[moving, None] + _STEP_SHARES[:, None] * step[:, None])
        found = _statistics(*problems, tried)
        gain = values[moving] - found.min(axis=1)
        values[moving] -= np.maximum(gain, 0)
        y[moving[gain > 0]] = tried[gain > 0, found.argmin(axis=1)[gain > 0]]
        # Near the minimum each step squares the error, so the next would gain far less than this.
        moving = moving[gain > 1e-6 * values[moving] + 1e-12]
    return values, y


def _newton_step(moments: Array, variances: Array, y: Array) -> Array:
    """A step at right angles to y, which goes downhill even where the surface is not convex."""
    covariance, y = _covariances(variances, y[:, None])[:, 0], y[:, :, None]
    solved = np.linalg.solve(covariance, moments @ y)
    # With s = V^-1 g, `pulled[i, j]` is variances[i, j] s and `curved[i, j]` is s' times that.
    pulled = (variances @ solved[:, None, None])[..., 0]
    curved = (pulled @ solved[:, None])[..., 0]
    slope = moments.swapaxes(1, 2) @ solved - curved @ y
    change = moments - 2 * (pulled * y[:, None]).sum(axis=2).swapaxes(1, 2)
    bend = change.swapaxes(1, 2) @ np.linalg.solve(covariance, change) - curved
    along = y @ y.swapaxes(1, 2)
    across = np.eye(y.shape[1]) - along
    sizes, axes = np.linalg.eigh(across @ bend @ across + along)
    slopes = axes.swapaxes(1, 2) @ (across @ slope)
    # No step along an axis is longer than a half.
    divisors = np.maximum(np.abs(sizes)[:, :, None], 2 * np.abs(slopes)) + RIDGE
    return np.asarray(-(axes @ (slopes / divisors))[:, :, 0])
