"""The largest of several correlated t statistics, for Dunnett's test and adjust="mvt".

First comes S(w), the chance that the largest of the Gaussian numerators exceeds w. Its ratio to
one numerator's tail rises smoothly from 1 towards their number, and is tabulated once for each
correlation matrix. The denominator is then integrated out, for any degrees of freedom.

Where each correlation is a product l_i l_j, as for treatments against a control, the numerators
are independent given one Gaussian variable, and S is a single smooth integral (Dunnett, 1955).

Otherwise they are a random length times a fixed map of a random direction. The length is
integrated exactly, and the direction over a fixed Sobol sequence. Each numerator's own tail is
found from the same points, so most of their error cancels from the ratio.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from lmpy.inference.studentized_range import Denominator
from lmpy.linalg.cholesky import ordered_cholesky
from lmpy.support.arrays import Array
from lmpy.support.distributions import t_multiplier, t_p_value
from lmpy.support.threads import progress
from lmpy.support.tuning import CACHED_CELLS

MAX_TESTS = 5000
_NODES = np.concatenate([np.arange(0, 6, 0.0625), np.arange(6, 16.5, 0.5)])
_LEAST_OWN_VARIANCE = 1e-3
_DIRECTIONS, _FEWEST_DIRECTIONS, _MOST_PRODUCTS = 2**17, 2**12, 2**26
_BINS = 256


class LargestT:
    """The distribution of the largest of some t statistics, or of their sizes if `two_sided`."""

    def __init__(self, correlation: Array, two_sided: bool) -> None:
        self.count, self.two_sided = len(correlation), two_sided
        # Groups with the same design share a table, whatever their rounding errors.
        self.log_ratio = _log_ratio((correlation.round(11) + 0.0).tobytes(), two_sided)

    def p_values(self, t: Array, df: float) -> Array:
        """The chance that it exceeds each t."""
        t, single = np.abs(t) if self.two_sided else t, t_p_value(t, df)
        single = single if self.two_sided else np.where(t > 0, single / 2, 1 - single / 2)
        if self.count == 1 or not df > 0:
            return np.asarray(single)
        finite, p = np.isfinite(t), single.copy()
        p[finite] = Denominator(self.count, df).average(self._tail, t[finite])
        return np.asarray(np.clip(p, single, np.minimum(self.count * single, 1.0)))

    def _tail(self, w: Array) -> Array:
        ratio = np.exp(self.log_ratio(np.clip(w, -6, _NODES[-1])))
        return np.asarray(ratio * special.ndtr(-w) * (1 + self.two_sided))

    def quantile(self, level: float, df: float) -> float:
        """The value that it stays below with probability `level`."""
        from scipy.optimize import brentq

        alpha = (1 - level) * (1 if self.two_sided else 2)
        low, high = (float(t_multiplier(1 - a, df)) for a in (alpha, alpha / self.count))
        if self.count == 1 or not df > 0:
            return low

        def gap(t: float) -> float:
            return math.log(self.p_values(np.array([t]), df)[0] / (1 - level))

        return float(brentq(gap, low - 1e-6 * abs(low) - 1e-9, high + 1e-6 * abs(high), xtol=1e-10))


@lru_cache(maxsize=8)
def _log_ratio(packed: bytes, two_sided: bool) -> Callable[[Array], Array]:
    from scipy.interpolate import CubicSpline

    flat = np.frombuffer(packed)
    correlation = flat.reshape(math.isqrt(len(flat)), -1)
    w = _NODES if two_sided else np.concatenate([np.arange(-6, 0, 0.125), _NODES])
    if (loadings := _one_factor(correlation)) is not None:
        ratio = _by_quadrature(loadings, w, two_sided)
    else:
        ratio = _by_directions(correlation, w, two_sided)
    spline: Callable[[Array], Array] = CubicSpline(w, np.log(ratio))
    return spline


def _one_factor(correlation: Array) -> Array | None:
    """Numbers below 1 in size whose products are the correlations, if there are any."""
    between = correlation - np.eye(len(correlation))
    i, j = np.unravel_index(np.abs(between).argmax(), between.shape)
    loadings = np.zeros(len(between))
    if largest := between[i, j]:
        k = np.abs(between[i] * between[j]).argmax()
        square = (
            largest * between[i, k] / between[j, k] if between[j, k] and k != i else abs(largest)
        )
        if square <= 0:
            return None
        loadings = between[i] / math.sqrt(square)
        loadings[i] = math.sqrt(square)
    gaps = np.outer(loadings, loadings) - between
    np.fill_diagonal(gaps, 0.0)
    fits = np.abs(gaps).max() < 1e-9 and (loadings**2).max() < 1 - _LEAST_OWN_VARIANCE
    return loadings if fits else None


def _by_quadrature(loadings: Array, w: Array, two_sided: bool) -> Array:
    step = math.sqrt(1 - (loadings**2).max()) / (1.5 + math.log(len(loadings)) / 2)
    reach = 8 + _NODES[-1] * np.abs(loadings).max()
    z = np.arange(-reach, reach, step)
    log_inside = np.zeros((len(w), len(z)))
    distinct, counts = np.unique(loadings.round(9), return_counts=True)
    for loading, count in progress(zip(distinct, counts), len(counts), "dunnett"):
        own = math.sqrt(1 - loading**2)
        beyond = special.ndtr((loading * z - w[:, None]) / own)
        if two_sided:
            beyond += special.ndtr((-loading * z - w[:, None]) / own)
        with np.errstate(divide="ignore"):
            log_inside += count * np.log1p(-np.minimum(beyond, 1.0))
    tail = -np.expm1(log_inside) @ np.exp(-z * z / 2) * (step / math.sqrt(2 * math.pi))
    return np.asarray(tail / (special.ndtr(-w) * (1 + two_sided)))


def _by_directions(correlation: Array, w: Array, two_sided: bool) -> Array:
    count = len(correlation)
    root = np.triu(ordered_cholesky(correlation, np.full(count, 1e-4))[0])
    largest, every = _reaches(root, two_sided)
    reach = np.linspace(-1, 1, 2 * _BINS + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        longer = special.chdtrc(len(root), (w[:, None] / reach) ** 2)
        # The chance that the length takes a direction of this reach above w.
        above = np.where(w[:, None] * reach > 0, np.where(reach > 0, longer, 1 - longer), 0.0)
        above[np.ix_(w <= 0, reach >= 0)] = 1.0
        ratio = count * (above @ largest) / (above @ every)
    return np.asarray(np.clip(np.nan_to_num(ratio, nan=count), 1, count))


def _reaches(root: Array, two_sided: bool) -> tuple[Array, Array]:
    """Histograms over directions of the largest numerator at length 1, and of all of them."""
    from scipy.stats import qmc

    rank, count = root.shape
    total = max(_FEWEST_DIRECTIONS, min(_DIRECTIONS, 2 ** int(math.log2(_MOST_PRODUCTS / count))))
    batch = min(total, 2 ** int(math.log2(CACHED_CELLS / count)))
    sequence, histograms = qmc.Sobol(rank, seed=0), np.zeros((2, 2 * _BINS + 1))
    for _ in progress(range(total // batch), total // batch, "mvt"):
        points = special.ndtri(sequence.random(batch) + 2.0**-31)
        points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
        reaches = root.T @ points.T
        if two_sided:
            np.abs(reaches, out=reaches)
        bins = (reaches * _BINS + (_BINS + 0.5)).astype(np.intp)
        for histogram, values in zip(histograms, (bins.max(axis=0), bins.ravel())):
            histogram += np.bincount(values, minlength=len(histogram))
    return histograms[0], histograms[1]
