"""The degrees of freedom of CR2: Bell and McCaffrey's for t, and Hotelling's approximation for F.

Under independent errors, let P[g, h] be the covariance between the corrected sums of clusters g
and h, for q combinations that are scaled so that the P[g, g] add up to I. Then CR2 varies as much
as a Wishart matrix on q (q + 1) / total degrees of freedom, where the total is the sum over all
pairs of tr(P)^2 + tr(P P) (Pustejovsky and Tipton, 2018).

Between two clusters P is -t[g]' K t[h], where each t has one row for each shared column. So the
sum over all pairs needs only the summed products of the t, less each cluster's pair with itself.
That difference would lose digits for the few heavy clusters, whose pairs are taken one by one.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.covariance.cluster_leverage import Block, transposed
from lmpy.covariance.freedom import INVISIBLE, SatterthwaiteDf
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.saveable import saveable
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CHUNK_CELLS

MAX_FORM_SIZE = 48
MAX_PAIR_FLOPS = 2e10
_MAX_MOMENT_SIDE = 4000


@saveable
@dataclass(frozen=True, eq=False)
class QuadraticFormDf(SatterthwaiteDf):
    """The total as a quadratic form, which holds nothing of any one cluster.

    Its argument is the upper triangle of the cross-products of the combinations times `whitener`.
    """

    whitener: Array
    form: Array

    def totals(self, directions: Array, /) -> Array:
        i, j = np.triu_indices(self.whitener.shape[1])
        totals = np.empty(len(directions))
        for part in row_slices(len(directions), CHUNK_CELLS // (len(i) + 1)):
            white = directions[part] @ self.whitener
            products = np.einsum("bqi,bqi->bi", white[..., i], white[..., j])
            totals[part] = np.einsum("bi,bi->b", products @ self.form, products)
        return totals


@dataclass(frozen=True, eq=False)
class BellMcCaffrey(SatterthwaiteDf):
    """The totals from the clusters' own blocks. `df` is the number of clusters less one."""

    blocks: list[Block]
    metric: Array | None

    @classmethod
    def from_blocks(
        cls, count: int, blocks: list[Block], metric: Array | None, span: Array | None
    ) -> "BellMcCaffrey":
        """For `count` clusters."""
        flat = [_stacked(block.right) for block in blocks]
        expected: Any = sum(rows.T @ rows for rows in flat)
        return cls(count - 1, expected, span, blocks, metric)

    @cached_property
    def _shape(self) -> tuple[int, int]:
        """The number of clusters, and of shared columns."""
        return sum(len(block.left) for block in self.blocks), self.blocks[0].left.shape[2]

    def totals(self, directions: Array, /) -> Array:
        (sets, q, k), (count, m) = directions.shape, self._shape
        # For each set the form takes about k^4 operations, and the blocks G k^2 slower ones.
        if sets > 2 * k * k and 50 * count > k * k and self.as_form is not None:
            return self.as_form.totals(directions)
        if q > 1 and not self._can_pair(q, MAX_PAIR_FLOPS):
            # The clusters are hundreds, and as for equal ones their pairs add 1 part in G - 1.
            own = sum(_traces(_products(y, y)) for _, y, _ in self._pieces(directions))
            return np.asarray(own * count / (count - 1))
        size = max(1, 8 * CHUNK_CELLS // (q * q * m * min(m, count)))
        parts = [directions[part] for part in row_slices(sets, size)]
        totals = ordered_map(lambda some: self._pairs(some, _traces, _crossed_traces), parts)
        return np.concatenate(list(totals))

    def _can_pair(self, q: int, flops: float) -> bool:
        count, m = self._shape
        fits = count <= m or m * q <= _MAX_MOMENT_SIDE
        return fits and 2 * count * q * q * m * min(count, m) <= flops

    @cached_property
    def as_form(self) -> QuadraticFormDf | None:
        """The same degrees of freedom without the blocks, if the directions are few enough."""
        size = len(self.expected)
        if size > MAX_FORM_SIZE or not self._can_pair(size, 10 * MAX_PAIR_FLOPS):
            return None
        values, vectors = np.linalg.eigh(self.expected)
        seen = values > INVISIBLE * values.max(initial=0)
        roots, vectors, k = np.sqrt(values[seen]), vectors[:, seen], int(seen.sum())
        form = np.zeros((0, 0))
        if k:
            (moments,) = self._pairs((vectors / roots).T[None], _moments, _crossed_outer)
            whole = (moments + moments.transpose(1, 2, 3, 0)).reshape(k * k, k * k)
            i, j = np.triu_indices(k)
            # An entry off the diagonal stands for itself and for its mirror image.
            share, upper, lower = np.where(i == j, 0.5, 1.0), i * k + j, j * k + i
            rows = (whole[upper] + whole[lower]) * share[:, None]
            form = (rows[:, upper] + rows[:, lower]) * share
        return QuadraticFormDf(self.df, self.expected, self.span, vectors * roots, form)

    def _pieces(self, directions: Array) -> Iterator[tuple[Array, Array, bool]]:
        """Some clusters' `left`; their `right` times each combination; whether they are heavy."""
        sets, q, k = directions.shape
        flat = directions.reshape(-1, k)
        for left, right, heavy in self.blocks:
            cells = sets * q * max(*left.shape[1:], q)
            for part in row_slices(len(left), max(1, CHUNK_CELLS // cells)):
                y = (flat @ _stacked(right[part]).T).reshape(sets, q, *right[part].shape[:2])
                yield left[part], y.swapaxes(1, 2), heavy

    def _pairs(
        self, directions: Array, each: Callable[[Array], Array], crossed: Callable[..., Array]
    ) -> Array:
        """The sum over all pairs of `each` of P. `crossed` gives it from two sums of products.

        Arrays are indexed by set, cluster, combination and then row or shared column.
        """
        (sets, q, _), (count, m) = directions.shape, self._shape
        total: Any = 0.0
        light: Any = None
        singled = []
        for left, y, heavy in self._pieces(directions):
            total += each(_products(y, y))
            t = y.swapaxes(0, 1).reshape(len(left), sets * q, -1) @ left
            t = np.ascontiguousarray(t.reshape(-1, sets, q, m).swapaxes(0, 1))
            if heavy or count <= m:
                singled.append(t)
            else:
                total -= each(_products(t, self._times_metric(t)))
                light = _moments(t) if light is None else light + _moments(t)
        if light is not None:
            total += crossed(light, self._both_sides(light))
        if singled:
            t = np.concatenate(singled, axis=1)
            mixed = self._times_metric(t).reshape(sets, -1, m)
            for g in range(t.shape[1]):
                between = (mixed @ transposed(t[:, g])).reshape(sets, -1, q, q)
                between[:, g] = 0.0
                total += each(between)
            if light is not None:
                near = _moments(t)
                total += crossed(near, self._both_sides(light))
                total += crossed(light, self._both_sides(near))
        return np.asarray(total)

    def _times_metric(self, t: Array) -> Array:
        return t if self.metric is None else (_stacked(t) @ self.metric).reshape(t.shape)

    def _both_sides(self, moments: Array) -> Array:
        return self._times_metric(self._times_metric(moments).swapaxes(2, 4)).swapaxes(2, 4)


def _stacked(stack: Array) -> Array:
    return stack.reshape(math.prod(stack.shape[:-1]), stack.shape[-1])


def _products(a: Array, b: Array) -> Array:
    if a.shape[2] == 1:
        return np.asarray(np.einsum("bgir,bgjr->bgij", a, b))
    return np.asarray(np.ascontiguousarray(a) @ transposed(b).copy())


def _moments(t: Array) -> Array:
    sets, count, q, m = t.shape
    flat = t.reshape(sets, count, q * m)
    return np.asarray((transposed(flat) @ flat).reshape(sets, q, m, q, m))


def _traces(p: Array) -> Array:
    return np.asarray(np.einsum("bgij,bgji->b", p, p) + (np.einsum("bgii->bg", p) ** 2).sum(axis=1))


def _crossed_traces(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("biajc,biajc->b", a, b) + np.einsum("biajc,bjaic->b", a, b))


def _crossed_outer(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("iakc,jalc->ijkl", a[0], b[0], optimize=True)[None])
