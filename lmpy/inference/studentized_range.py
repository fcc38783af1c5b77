"""The studentized range distribution, with full relative accuracy far into the upper tail.

The range of k normal variables exceeds w with probability

    S(w) = k * integral of phi(z) * (Phi(z)^(k-1) - (Phi(z) - Phi(z-w))^(k-1)) dz,

and the studentized range exceeds q with probability E S(q s), where df * s^2 is chi-square. Both
integrands are smooth and die away at each end, so the trapezoid rule converges geometrically.
S(w) over its value for k = 2 rises smoothly from 1 to the number of pairs; that ratio is
tabulated once for each k, which leaves a single sum for each q.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from scipy import special

from lmpy.support.arrays import Array
from lmpy.support.distributions import t_multiplier, t_p_value
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_CELLS

# Beyond this range no two pairs exceed it together, so the ratio is the number of pairs.
_WIDEST = 22.0
_PANELS, _NODES = 32, 10
_Z_STEP = 0.1
# Parts of an integrand this many factors of e below its peak are left out.
_DEPTH = 34.0
_MAX_NARROWINGS = 8
_AS_GOOD_AS_GAUSSIAN = 1e12


def range_p_value(q: Array, means: float, df: float) -> Array:
    """The chance that the studentized range of `means` means exceeds each q."""
    if means == 2:
        return np.asarray(t_p_value(q / math.sqrt(2), df))
    p = np.where(q == np.inf, 0.0, np.nan)
    finite = np.flatnonzero(np.isfinite(q))
    if df > 0 and len(finite):
        tail = _Tail(means, df)
        parts = row_slices(len(finite), max(1, CACHED_CELLS // len(tail.offsets)))
        p[finite] = np.concatenate(list(ordered_map(lambda part: tail(q[finite[part]]), parts)))
    return p


def range_quantile(level: float, means: float, df: float) -> float:
    """The q that the studentized range stays below with probability `level`."""
    low = math.sqrt(2) * float(t_multiplier(level, df))
    if means == 2 or not df > 0:
        return low
    tail, pairs = _Tail(means, df), means * (means - 1) / 2
    high = math.sqrt(2) * float(t_multiplier(1 - (1 - level) / pairs, df))
    # The answer lies between one comparison's and Bonferroni's. Narrow that down, then
    # interpolate: a few vectorized calls cost less than a root finder's many single ones.
    steps, target = np.linspace(0, 1, 8), math.log1p(-level)
    for _ in range(_MAX_NARROWINGS):
        q = low * (high / low) ** steps
        gaps = np.log(tail(q)) - target
        if abs(gaps[0] - gaps[-1]) < min(0.1, level / 8):
            break
        last = min(max(int((gaps > 0).sum()), 1), len(q) - 1)
        low, high = q[last - 1], q[last]
    return _root_between(q, gaps)


def _root_between(x: Array, y: Array) -> float:
    """Lagrange's polynomial for x in terms of y, at y = 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = y / (y - y[:, None])
    np.fill_diagonal(ratios, 1.0)
    return float(x[0] + (x - x[0]) @ ratios.prod(axis=1))


class Denominator:
    """The distribution of s, on a grid of its log fine enough for the largest of `count` t's."""

    def __init__(self, count: float, df: float) -> None:
        self.df = df = min(df, _AS_GOOD_AS_GAUSSIAN)
        reach = (_DEPTH + 2 * math.log(count)) / df
        root = math.sqrt(reach)
        # The step must resolve the density of log s, and the fall of S, which sharpens with k.
        step = 1 / math.hypot(2.1 * math.sqrt(df), 5 + 3 * math.log(count))
        self.offsets = np.arange(-reach - root, math.log1p(2 * (root + reach)) / 2 + step, step)
        self.total = self._density(self.offsets).sum()

    def _density(self, log_s: Array) -> Array:
        return np.asarray(np.exp(self.df * (log_s - np.expm1(2 * log_s) / 2)))

    def average(self, tail: Callable[[Array], Array], t: Array) -> Array:
        """The mean of tail(t s) for each t, where the tail falls as a standard Gaussian's does."""
        peak = -np.log(np.hypot(1, np.maximum(t, 0) / math.sqrt(self.df)))
        log_s = peak[:, None] + self.offsets
        terms = self._density(log_s) * tail(t[:, None] * np.exp(log_s))
        return np.asarray(np.minimum(terms.sum(axis=1) / self.total, 1.0))


class _Tail(Denominator):
    """The upper tail for one k and df."""

    def __init__(self, means: float, df: float) -> None:
        super().__init__(means, df)
        self.coefficients = _log_ratio(means)

    def __call__(self, q: Array) -> Array:
        return self.average(self._of_range, q / math.sqrt(2))

    def _of_range(self, z: Array) -> Array:
        return np.asarray(
            np.exp(self._interpolate(math.sqrt(2) * z)) * special.erfc(z / math.sqrt(2))
        )

    def _interpolate(self, w: Array) -> Array:
        place = np.sqrt(np.minimum(w, _WIDEST) / _WIDEST) * _PANELS
        panel = np.minimum(place.astype(np.intp), _PANELS - 1)
        place = 2 * (place - panel) - 1
        value: Array = self.coefficients[0].take(panel)
        for row in self.coefficients[1:]:
            value *= place
            value += row.take(panel)
        return value


@cache
def _normal_table() -> tuple[Array, Array, Array, Array]:
    """What every k shares: the nodes of a panel, z, w, and log(1 - Phi(z-w) / Phi(z)).

    The panels are even in the root of w, since for fractional k the ratio is rough at zero.
    """
    nodes = np.polynomial.chebyshev.chebpts1(_NODES)
    w = _WIDEST * ((np.arange(_PANELS) + (nodes[:, None] + 1) / 2) / _PANELS) ** 2
    z = np.arange(-7.5, _WIDEST / 2 + 5.5, _Z_STEP)
    with np.errstate(divide="ignore"):
        return nodes, z, w, np.log1p(-special.ndtr(z - w[..., None]) / special.ndtr(z))


@lru_cache(maxsize=64)
def _log_ratio(means: float) -> Array:
    """A polynomial for each panel, highest power first, for the log of S over erfc(w/2)."""
    nodes, z, w, log_inside = _normal_table()
    stride = 2 if means <= 20 else 1  # the density of the largest of a few is broad
    z, log_inside, step = z[::stride], log_inside[..., ::stride], stride * _Z_STEP
    density = means * np.exp((means - 1) * special.log_ndtr(z) - z * z / 2)
    tail = -np.expm1((means - 1) * log_inside) @ density * (step / math.sqrt(2 * math.pi))
    return np.linalg.solve(np.vander(nodes), np.log(tail / special.erfc(w / 2)))
