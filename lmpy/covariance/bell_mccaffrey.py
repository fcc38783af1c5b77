"""The degrees of freedom of CR2: Bell and McCaffrey's for t, and Hotelling's approximation for F.

Under independent errors, let P[g, h] be the covariance between the corrected sums of clusters g
and h, for q combinations that are scaled so that the P[g, g] add up to I. Then CR2 varies as much
as a Wishart matrix on q (q + 1) / total degrees of freedom, where the total is the sum over all
pairs of tr(P)^2 + tr(P P) (Pustejovsky and Tipton, 2018).

A cluster's own P is y[g] y[g]', where y is the combinations times its block's `right`. Between two
clusters P is -t[g] K t[h]', where t = y `left` has a column for each shared column. So the sum
over all pairs needs only the summed products of the t, less each cluster's pair with itself.
That difference would lose digits for the few heavy clusters, whose pairs are taken one by one.

Pairs add a share of about the clusters' leverage. So among many clusters and many columns, those
of little leverage enter by their own P alone, wherever that fixes the t quantile to 0.1%.

In the subscripts below, s is a set of combinations, g a cluster, i and j are combinations, r is a
row of a cluster, and a and c are shared columns.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmpy.covariance.cluster_leverage import HEAVY_LEVERAGE, Block, transposed
from lmpy.covariance.freedom import INVISIBLE, SatterthwaiteDf
from lmpy.support.arrays import Array, quadratic_forms
from lmpy.support.caching import cached_property
from lmpy.support.saveable import saveable
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_CELLS, CHUNK_CELLS, LARGE_CELLS

MAX_FORM_SIZE, MAX_OWN_FORM_SIZE = 48, 90
MAX_PAIR_FLOPS = 2e10
_MAX_MOMENT_SIDE = 4000
# With no more columns than this, or with fewer clusters, every pair counts.
MAX_EXACT_COLUMNS, MANY_CLUSTERS = 24, 1000
_LITTLE_LEVERAGE = 0.025
# An error of this much in 1 / df moves the 97.5% quantile of t by under 0.1%, where df is few
# or many.
_TOLERANCE_FEW, _TOLERANCE_MANY = 3e-4, 7e-4


def whitening(expected: Array) -> tuple[Array, Array]:
    """Combinations, as rows, whose expected covariance is I, and the matrix that leads to them."""
    values, vectors = np.linalg.eigh(expected)
    seen = values > INVISIBLE * values.max(initial=0)
    roots, vectors = np.sqrt(values[seen]), vectors[:, seen]
    return (vectors / roots).T, vectors * roots


def folded(matrices: Array) -> Array:
    """The upper triangles in the last two axes, with each mirror image added to its entry."""
    i, j = np.triu_indices(matrices.shape[-1])
    sums = matrices[..., i, j] + matrices[..., j, i]
    sums[..., i == j] /= 2
    return np.asarray(sums)


@saveable
@dataclass(frozen=True, eq=False)
class QuadraticFormDf(SatterthwaiteDf):
    """The total as a quadratic form, which holds nothing of any one cluster.

    The total of a combination a is a polynomial of degree four in a. So it is a quadratic form in
    the products a[i] a[j], of which those with i <= j suffice, and its cost does not grow with the
    number of clusters. Its argument is the upper triangle of the cross-products of the combinations
    times `whitener`.
    """

    whitener: Array
    form: Array

    def totals(self, directions: Array, /) -> Array:
        size = max(256, CACHED_CELLS // (len(self.form) + 1))
        parts = [directions[part] for part in row_slices(len(directions), size)]
        return np.concatenate(list(ordered_map(self._totals, parts)))

    def _totals(self, sets: Array) -> Array:
        products = self._products(sets)
        return np.asarray(np.einsum("ps,ps->s", self.form @ products, products))  # a dot a set

    def _products(self, sets: Array) -> Array:
        """The form's argument for each set of combinations, in a column."""
        k = self.whitener.shape[1]
        if sets.shape[1] > 1:
            stack = sets @ self.whitener
            return np.asarray((stack.swapaxes(1, 2) @ stack)[:, *np.triu_indices(k)].T)
        white = self.whitener.T @ sets[:, 0].T
        products, start = np.empty((len(self.form), len(sets))), 0
        for i in range(k):
            np.multiply(white[i], white[i:], out=products[start : start + k - i])
            start += k - i
        return products


@dataclass(frozen=True, eq=False)
class BellMcCaffrey(SatterthwaiteDf):
    """The totals from the clusters' own blocks. `df` is the number of clusters less one."""

    blocks: list[Block]
    metric: Array | None

    @classmethod
    def from_blocks(
        cls, count: int, blocks: list[Block], metric: Array | None, span: Array | None
    ) -> "BellMcCaffrey":
        """The degrees of freedom of `count` clusters that have these blocks."""
        expected: Any = sum(block.copies * _squares(_stacked(block.right)) for block in blocks)
        # A cluster that stands for several has as much weight in the total as they all do.
        merged = [
            one._replace(right=one.right * one.copies**0.25) if one.copies != 1 else one
            for one in blocks
        ]
        return cls(count - 1, expected, span, merged, metric)

    @cached_property
    def _shape(self) -> tuple[int, int]:
        """The number of clusters, and of shared columns."""
        return sum(len(block.left) for block in self.blocks), self.blocks[0].left.shape[2]

    def totals(self, directions: Array, /) -> Array:
        q, k = directions.shape[1:]
        if q > 1 and not self._can_pair(q, MAX_PAIR_FLOPS):
            return self._without_light_pairs(directions)
        if q > 1 or k <= MAX_EXACT_COLUMNS or self._shape[0] < MANY_CLUSTERS:
            return self._exactly(directions)
        totals, is_close = self._bounded(directions)
        if not is_close.all():
            totals[~is_close] = self._exactly(directions[~is_close])
        return totals

    def _exactly(self, directions: Array) -> Array:
        (sets, q, k), (count, m) = directions.shape, self._shape
        # For each set the form takes about k^4 operations, and the blocks G k^2 slower ones.
        if sets > 2 * k * k and 50 * count > k * k and self.as_form is not None:
            return self.as_form.totals(directions)
        size = max(1, 8 * CHUNK_CELLS // (q * q * m * min(m, count)))
        parts = [directions[part] for part in row_slices(sets, size)]
        totals = ordered_map(lambda some: self._pairs(some, _traces, _crossed_traces), parts)
        return np.concatenate(list(totals))

    def _can_pair(self, q: int, flops: float) -> bool:
        count, m = self._shape
        fits = count <= m or m * q <= _MAX_MOMENT_SIDE
        return fits and 2 * count * q * q * m * min(count, m) <= flops

    # Leaving out the pairs of clusters that have little leverage

    @cached_property
    def _by_leverage(self) -> "tuple[BellMcCaffrey | None, BellMcCaffrey | None]":
        """The clusters of little leverage, and the others."""
        light, others = (
            replace(self, blocks=blocks) if blocks else None
            for blocks in _parted(self.blocks, _LITTLE_LEVERAGE)
        )
        return light, others

    def _without_light_pairs(self, directions: Array) -> Array:
        """The totals of large sets. Pairs that are left out count as those of equal clusters."""
        light, others = self._by_leverage
        if not (light and others and others._can_pair(directions.shape[1], MAX_PAIR_FLOPS)):
            return self._own_totals(directions) * (self.df + 1) / self.df
        return light._own_totals(directions) * (self.df + 1) / self.df + others._exactly(directions)

    def _bounded(self, directions: Array) -> tuple[Array, Array]:
        """The totals of single combinations without the light pairs, and where that is close."""
        light, others = self._by_leverage
        if light is None:
            return np.empty(len(directions)), np.zeros(len(directions), dtype=bool)
        own = light._own_totals(directions)
        leverage = max(float(block.leverage.max()) for block in light.blocks)
        # Bounds on what is missing from 1 / df, by the inequality of Cauchy and Schwarz.
        totals, missing = own * (self.df + 1) / self.df, leverage * own / 2
        if others is not None:
            totals += others._exactly(directions)
            reach = quadratic_forms(directions[:, 0], others._leverage_products)
            missing += 2 * reach * np.sqrt(leverage * np.abs(own) / 2)
        return totals, missing <= np.where(totals < 0.1, _TOLERANCE_MANY, _TOLERANCE_FEW)

    @cached_property
    def _leverage_products(self) -> Array:
        """The matrix of the sum over the clusters of their leverage times their own P."""
        rooted = (one.right * np.sqrt(one.leverage)[:, None, None] for one in self.blocks)
        return np.asarray(sum(_squares(_stacked(rows)) for rows in rooted))

    def _own_totals(self, directions: Array) -> Array:
        """The part of the totals that comes from each cluster's pair with itself."""
        sets, q, k = directions.shape
        if q > 1:
            return np.asarray(sum(_traces(_products(y, y)) for _, y, _ in self._pieces(directions)))
        # The form has k^4 / 4 entries, and pays when the blocks have more and the sets are many.
        cells = sum(block.right.size for block in self.blocks)
        if k <= MAX_OWN_FORM_SIZE and sets > k * k / 2 and cells > k**4 / 16:
            return self._own_form.totals(directions)
        white = (directions[:, 0] @ self._whitening[1]).astype(np.float32)
        parts = [white[part].T.copy() for part in row_slices(sets, 256)]
        return np.concatenate(list(ordered_map(self._own_squares, parts)))

    @cached_property
    def _whitening(self) -> tuple[Array, Array]:
        return whitening(self.expected)

    @cached_property
    def _white_blocks(self) -> list[Array]:
        """Each `right` in the whitened basis. Single precision leaves t eight digits here."""
        basis = self._whitening[0].T
        flat = ((_stacked(one.right) @ basis, one.right.shape[:2]) for one in self.blocks)
        return [rows.astype(np.float32).reshape(*shape, -1) for rows, shape in flat]

    def _own_squares(self, columns: Array) -> Array:
        """Twice the sum of the clusters' squared variances, for the combination in each column."""
        total = np.zeros(sets := columns.shape[1])
        for right in self._white_blocks:
            for part in row_slices(len(right), 1 + CACHED_CELLS // (right.shape[1] * sets)):
                y = (_stacked(right[part]) @ columns).reshape(-1, right.shape[1], sets)
                variances = np.einsum("grs,grs->gs", y, y)
                total += np.einsum("gs,gs->s", variances, variances)
        return 2 * total

    @cached_property
    def _own_form(self) -> QuadraticFormDf:
        """What `_own_squares` gives, as a form."""
        whitener = self._whitening[1]
        form = np.zeros((size := math.comb(whitener.shape[1] + 1, 2), size))
        for white in self._white_blocks:
            for part in row_slices(len(white), 1 + LARGE_CELLS // white.shape[2] ** 2):
                form += 2 * _squares(folded(transposed(white[part]).copy() @ white[part]))
        return QuadraticFormDf(self.df, self.expected, self.span, whitener, form)

    # Every pair

    @cached_property
    def as_form(self) -> QuadraticFormDf | None:
        """These degrees of freedom as a quadratic form, if the directions are few enough."""
        size = len(self.expected)
        if size > MAX_FORM_SIZE or not self._can_pair(size, 10 * MAX_PAIR_FLOPS):
            return None
        (basis, whitener), form = self._whitening, np.zeros((0, 0))
        if len(basis):
            # The sums of P[i, j] P[k, l], whose two pairings give tr(P)^2 and tr(P P).
            (moments,) = self._pairs(basis[None], _moments, _crossed_outer)
            whole = moments + moments.transpose(1, 2, 3, 0)
            form = folded(folded(whole).transpose(2, 0, 1)).T
        return QuadraticFormDf(self.df, self.expected, self.span, whitener, form)

    def _pieces(self, directions: Array) -> Iterator[tuple[Array, Array, bool]]:
        """For a few clusters at a time: `left`, y[s, g, i, r], and whether they are heavy."""
        sets, q, k = directions.shape
        flat = directions.reshape(-1, k)
        for heavy, blocks in enumerate(_parted(self.blocks, HEAVY_LEVERAGE)):
            for left, right, *_ in blocks:
                cells = sets * q * max(*left.shape[1:], q)
                for part in row_slices(len(left), max(1, CHUNK_CELLS // cells)):
                    y = (flat @ _stacked(right[part]).T).reshape(sets, q, *right[part].shape[:2])
                    yield left[part], y.swapaxes(1, 2), bool(heavy)

    def _pairs(
        self, directions: Array, each: Callable[[Array], Array], crossed: Callable[..., Array]
    ) -> Array:
        """The sum over all pairs of clusters of some function of P.

        `each` sums it over a stack of P[s, g, i, j]. `crossed` sums it over all the pairs between
        two sets of clusters, given the `_moments` of their t.
        """
        (sets, q, _), (count, m) = directions.shape, self._shape
        total: Any = 0.0
        light: Any = None
        singled = []
        for left, y, heavy in self._pieces(directions):
            total += each(_products(y, y))
            t = y.swapaxes(0, 1).reshape(len(left), sets * q, -1) @ left
            t = np.ascontiguousarray(t.reshape(-1, sets, q, m).swapaxes(0, 1))  # t[s, g, i, a]
            if heavy or count <= m:
                singled.append(t)
            else:  # the moments will pair each cluster with itself too, so that is taken off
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
            if light is not None:  # the pairs of a heavy cluster and a light one, both ways round
                near = _moments(t)
                total += crossed(near, self._both_sides(light))
                total += crossed(light, self._both_sides(near))
        return np.asarray(total)

    def _times_metric(self, t: Array) -> Array:
        """The last axis times K."""
        return t if self.metric is None else (_stacked(t) @ self.metric).reshape(t.shape)

    def _both_sides(self, moments: Array) -> Array:
        """Moments with both their axes of shared columns multiplied by K."""
        return self._times_metric(self._times_metric(moments).swapaxes(2, 4)).swapaxes(2, 4)


def _parted(blocks: list[Block], leverage: float) -> tuple[list[Block], list[Block]]:
    """The blocks of the clusters that have less than this leverage, and those of the others."""
    below = [one.take(chosen) for one in blocks if (chosen := one.leverage < leverage).any()]
    above = [one.take(chosen) for one in blocks if (chosen := one.leverage >= leverage).any()]
    return below, above


def _stacked(stack: Array) -> Array:
    """All the rows of a stack of matrices, as one matrix."""
    return stack.reshape(math.prod(stack.shape[:-1]), stack.shape[-1])


def _squares(rows: Array) -> Array:
    return np.asarray(rows.T @ rows)


def _products(a: Array, b: Array) -> Array:
    """The matrix a b' for each set and cluster."""
    return np.asarray(np.ascontiguousarray(a) @ transposed(b).copy())


def _moments(t: Array) -> Array:
    """M[s, i, a, j, c], the sum over the clusters of t[s, g, i, a] t[s, g, j, c]."""
    sets, count, q, m = t.shape
    flat = t.reshape(sets, count, q * m)
    return np.asarray((transposed(flat) @ flat).reshape(sets, q, m, q, m))


def _traces(p: Array) -> Array:
    """For each set, the sum over the clusters of tr(P P) + tr(P)^2."""
    traces = np.einsum("sgii->sg", p)
    return np.asarray(np.einsum("sgij,sgji->s", p, p) + (traces**2).sum(axis=1))


def _crossed_traces(first: Array, second: Array) -> Array:
    """For each set, the sum of tr(P)^2 + tr(P P) over the pairs between two moments' clusters."""
    squared_traces = np.einsum("siajc,siajc->s", first, second)
    return np.asarray(squared_traces + np.einsum("siajc,sjaic->s", first, second))


def _crossed_outer(first: Array, second: Array) -> Array:
    """For one set, the sums of P[i, j] P[k, l] over the pairs between two moments' clusters."""
    return np.asarray(np.einsum("iakc,jalc->ijkl", first[0], second[0], optimize=True)[None])
