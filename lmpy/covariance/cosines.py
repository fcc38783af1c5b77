"""HAC by equal-weighted cosines (Lazarus, Lewis, Stock and Watson, 2018), allowing for the design.

The estimate is the mean product of the scores' B slowest cosine components. For a predictor that
keeps varying, these are nearly independent and unbiased. A trend or a step makes them overlap,
which costs degrees of freedom, and takes part of each from the residuals, which biases them down.

Both effects are worked out for independent errors, as Bell and McCaffrey (2002) do for clusters.
That serves for serial errors too, whose spectrum is nearly flat at such slow frequencies.

All that is needed is the moments F[m], the sum over the rows of cos(m angle) q q', where q is a row
of Q. Components j and l have the covariance F[|j - l|] + F[j + l] before the fit, which takes
2 F[j] F[l] from it.
"""

from dataclasses import dataclass, replace

import numpy as np

from lmpy.covariance.cluster_leverage import Stacks, cluster_rows, transposed
from lmpy.covariance.freedom import SatterthwaiteDf
from lmpy.covariance.periods import Periods
from lmpy.covariance.scores import Scores
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups
from lmpy.support.saveable import saveable
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CHUNK_CELLS, LARGE_CELLS

MAX_MOMENT_CELLS = 40_000_000
# A longer series is pooled into stretches for its moments, each short beside the fastest cosine.
MIN_STRETCHES, STRETCHES_A_COSINE = 2048, 8


def cosine_count(periods: int) -> int:
    """The number of components for a series of this length."""
    return max(1, int(0.4 * periods ** (2 / 3) + 1e-9))


def cosine_meat(scores: Scores, periods: Periods, count: int) -> Array:
    """The mean product of the scores' first `count` components."""
    from scipy import fft

    def components(columns: slice) -> Array:
        some = replace(scores, basis=scores.basis[:, columns])
        if periods.places is None:
            series = some.design.dot(some.basis) * some.values[:, None]
        else:
            series = some.group_sums(Groups(periods.places, periods.count))
        # SciPy's transform is twice the sum of the values times the cosines.
        return np.asarray(fft.dct(np.ascontiguousarray(series.T))[:, 1 : count + 1] / np.sqrt(2))

    parts = row_slices(scores.model.rank, max(1, LARGE_CELLS // periods.count))
    found = np.concatenate(list(ordered_map(components, parts, "HAC")))
    return np.asarray(found @ found.T / count)


def overlap_df(filled: Array, count: int) -> float:
    """The degrees of freedom of a mean. Gaps make the cosines overlap, so it is below `count`."""
    if filled.all():
        return count
    moments = _cosine_sums(filled.astype(float), count)
    trace = (moments[0] + moments[2::2]).sum()
    return float(trace**2 / (moments @ _paired(moments)))


def _cosine_sums(series: Array, count: int) -> Array:
    """The sums of a series times the cosines from 0 to twice `count`, along its first axis."""
    from scipy import fft

    sums = np.zeros((2 * count + 1, *series.shape[1:]))
    sums[: len(series)] = fft.dct(series, axis=0)[: len(sums)] / 2
    return sums


def _paired(moments: Array) -> Array:
    """What multiplies moments f to give the sum over all j and l of (f[|j - l|] + f[j + l])^2."""
    count, flat = len(moments) // 2, moments.reshape(len(moments), -1)
    m, gaps = np.arange(len(flat)), np.arange(count)
    # The number of pairs j, l that have each difference, and each sum.
    by_gap = np.where(m == 0, count, 2 * np.maximum(count - m, 0))
    by_sum = np.maximum(np.minimum(m - 1, 2 * count + 1 - m), 0)
    paired = (by_gap + by_sum)[:, None] * flat
    # The pairs with the difference d have the sums d + 2, d + 4, ..., 2 count - d.
    running = np.empty_like(flat)
    running[0::2], running[1::2] = flat[0::2].cumsum(axis=0), flat[1::2].cumsum(axis=0)
    paired[:count] += np.where(gaps, 4, 2)[:, None] * (running[2 * count - gaps] - running[gaps])
    return np.asarray(paired.reshape(moments.shape))


@saveable
@dataclass(frozen=True, eq=False)
class CosineDf(SatterthwaiteDf):
    """Satterthwaite's degrees of freedom for the overlap, less the share that the fit takes.

    `before` is the estimate's mean before the fit, as `expected` is after it. Each of the
    `moments` times its match in `paired` adds up to the components' squared covariances.
    """

    before: Array
    moments: Array
    paired: Array

    @classmethod
    def of_design(cls, scores: Scores, periods: Periods, count: int) -> "CosineDf | None":
        """The degrees of freedom for a design, or None if its moments are too large to hold."""
        if (whole := _design_moments(scores, periods, count)) is None:
            return None
        k = whole.shape[1]
        moments, fitted = whole[..., :k], whole[1 : count + 1]
        before = moments[0] + moments[2::2].mean(axis=0)
        expected = before - 2 * np.tensordot(fitted, fitted, ([0, 2], [0, 2])) / count
        paired = _paired(moments) / count**2
        if k * k < len(moments):  # fewer matrices give the same sums
            basis, triangle = np.linalg.qr(moments.reshape(len(moments), k * k))
            moments, paired = triangle.reshape(k * k, k, k), np.tensordot(basis.T, paired, 1)
        return cls(count, expected, scores.model.bread, before, moments.copy(), paired)

    def totals(self, directions: Array, /) -> Array:
        sets, q, k = directions.shape
        totals = np.empty(sets)
        for part in row_slices(sets, max(1, CHUNK_CELLS // (max(len(self.moments), k) * q * k))):
            some = directions[part]
            values, vectors = np.linalg.eigh(some @ self.before @ transposed(some))
            unit = transposed(vectors / np.sqrt(values)[:, None]) @ some
            a, b = _between(unit, self.moments), _between(unit, self.paired)
            # For each set, the sum over the moments of tr(A B) + tr(A) tr(B).
            traces = np.einsum("bmii->bm", a) * np.einsum("bmii->bm", b)
            overlap = np.einsum("bmij,bmij->b", a, b) + traces.sum(axis=1)
            totals[part] = overlap / (1 / values).mean(axis=1)  # the share that the fit leaves
        return np.clip(totals, q * (q + 1) / self.df, q * (q + 1))


def _between(sets: Array, matrices: Array) -> Array:
    """D M D' for each set of rows D and each matrix M."""
    if sets.shape[1] > 1:
        return np.asarray(sets[:, None] @ matrices @ transposed(sets)[:, None])
    products = (transposed(sets) * sets).reshape(len(sets), -1)
    return np.asarray(products @ matrices.reshape(len(matrices), -1).T)[..., None, None]


def _design_moments(scores: Scores, periods: Periods, count: int) -> Array | None:
    """F[m] from 0 to twice `count`. Any further columns are those of absorbed factors."""
    model, k = scores.model, scores.model.rank
    length = min(periods.count, max(MIN_STRETCHES, STRETCHES_A_COSINE * count))
    places = np.arange(periods.count) if periods.places is None else periods.places
    own = scores.design, scores.basis
    choices = [model.cluster_geometry(periods.grouping()) or own, own]
    fitting = [one for one in choices if length * k * one[1].shape[1] <= MAX_MOMENT_CELLS]
    if not fitting:
        return None
    rows = cluster_rows(*fitting[0], k, scores.values, model.frame.counted_weights, precise=True)
    stretches = Groups(places * length // periods.count, length)
    filled, width = stretches.sizes > 0, rows.layout.shared
    products = np.zeros((length, k, width))
    products[filled] = Stacks.among(rows, stretches, filled).all_products(k, width)
    return _cosine_sums(products, count)
