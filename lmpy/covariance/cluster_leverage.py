"""Clusters' summed scores corrected for leverage: CR2, and HC2 and HC3 for clustered rows.

A cluster's residuals are multiplied by a power of their own covariance under independent errors
(Bell and McCaffrey, 2002). That covariance is I - U K U', where U has a few columns:

- With equal weights, or for errors whose variance is 1 / weight, U is the cluster's rows of Q,
  and K is I.
- For errors of one variance whatever the weights, as in estimatr, U is Z = X / R beside WZ.

Nothing here changes if a cluster's rows are rotated. So a cluster with more rows than columns is
replaced by a square root of its cross-products, and its n x n block is never formed. Clusters of
about one size are padded with rows of zeros, and handled together as a stack.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from lmpy.design.matrix import Chunk, DesignMatrix
from lmpy.support.arrays import EPSILON, Array
from lmpy.support.groups import Groups
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_CELLS, LEVERAGE_NOISE

_FREE_PADDING = 20_000
# Below this size of U K U', a few terms of the binomial series give every digit.
_SERIES_BELOW = 0.1
HEAVY_LEVERAGE = 99.0
"""A cluster with a larger h / (1 - h) in some direction has a large correction."""


def transposed(stack: Array) -> Array:
    """Each matrix of a stack, transposed."""
    return stack.swapaxes(-1, -2)


@dataclass(frozen=True)
class ClusterColumns:
    """The columns of a cluster's rows: U, any others, and last the residuals.

    The first `shared` columns tie clusters to each other, and `metric` is their K, or None for
    I. Scores are made of the `target`. Any columns beyond the residuals enter with the other sign.
    """

    shared: int
    target: slice
    metric: Array | None = None

    @property
    def width(self) -> int:
        """The number of columns, up to the residuals."""
        return max(self.shared, self.target.stop) + 1

    def hat(self, rows: Array) -> Array:
        """For a stack of clusters, what the fit takes from the covariance of each one's errors."""
        shared, local = rows[..., : self.shared], rows[..., self.width :]
        # A copy, since NumPy's product of a stack with its own transpose is the slower one.
        mixed = shared.copy() if self.metric is None else shared @ self.metric
        fitted = mixed @ transposed(shared)
        return np.asarray(fitted - local @ transposed(local) if local.size else fitted)


def unequal_metric(squares: Array) -> Array:
    """K for the columns Z and WZ, given the cross-products of WZ."""
    identity = np.eye(len(squares))
    return np.block([[-squares, identity], [identity, 0 * identity]])


@dataclass(frozen=True)
class ClusterRows:
    """`rows_at` gives the rows at some positions, with the columns of `layout`."""

    layout: ClusterColumns
    rows_at: Callable[[Array], Array]


def cluster_rows(
    design: DesignMatrix,
    basis: Array,
    wanted: int,
    values: Array,
    weights: Array | None,
    precise: bool,
) -> ClusterRows:
    """The rows of a design in a basis, whose first `wanted` columns make the scores.

    `precise` weights are inverse variances.
    """
    q = basis.shape[1]
    spread = np.zeros((design.p + 1, q + 1))
    spread[:-1, :-1], spread[-1, -1] = basis, 1.0
    whole = design.append([values if weights is None else values / weights])
    times = whole.multiplier(spread)

    def plain(positions: Array) -> Array:
        return times(Chunk(whole.take(positions), slice(0, len(positions))))

    layout = ClusterColumns(q, slice(0, wanted))
    if weights is None:
        return ClusterRows(layout, plain)
    if precise:
        return ClusterRows(layout, lambda at: plain(at) * np.sqrt(weights[at, None]))

    def doubled(positions: Array) -> Array:
        rows = plain(positions)
        return np.hstack([rows[:, :q], rows[:, :q] * weights[positions, None], rows[:, q:]])

    def squares(part: slice) -> Array:
        weighted = times(Chunk(whole, part))[:, :q] * weights[part, None]
        return np.asarray(weighted.T @ weighted)

    total = reduce(np.add, ordered_map(squares, row_runs(design.n, q)))
    return ClusterRows(ClusterColumns(2 * q, slice(q, q + wanted), unequal_metric(total)), doubled)


def row_runs(n: int, width: int) -> list[slice]:
    """Slices of n rows of this width that each stay in the cache."""
    return row_slices(n, max(CACHED_CELLS // (width + 1), 256))


class Stacks:
    """The clusters in batches of about one size."""

    def __init__(self, rows: ClusterRows, clusters: Groups) -> None:
        self.rows, self.sizes = rows, (sizes := clusters.sizes)
        self.order, self.starts = clusters.order(), clusters.starts
        by_size = Groups(sizes).order()
        ordered, width = sizes[by_size], rows.layout.width
        slack = _FREE_PADDING // (len(sizes) * width)
        self.batches: list[Array] = []
        start = 0
        while start < len(sizes):
            largest = int(ordered[start] * 1.1) + slack
            stop = int(np.searchsorted(ordered, largest, side="right"))
            stop = min(stop, start + max(1, CACHED_CELLS // (largest * width)))
            self.batches.append(by_size[start:stop])
            start = stop

    @classmethod
    def among(cls, rows: ClusterRows, clusters: Groups, chosen: Array) -> "Stacks":
        """The stacks of the clusters in a mask."""
        if chosen.all():
            return cls(rows, clusters)
        places = np.flatnonzero(chosen[clusters.codes])
        some = ClusterRows(rows.layout, lambda positions: rows.rows_at(places[positions]))
        return cls(some, Groups((np.cumsum(chosen) - 1)[clusters.codes[places]]))

    def cross_products(self, batch: Array) -> Array:
        """The cross-products of the rows of each cluster in a batch."""
        parts = row_runs(int(self.sizes[batch[-1]]), self.rows.layout.width)
        return reduce(np.add, (transposed(x) @ x for x in (self.padded(batch, p) for p in parts)))

    def reduced(self, batch: Array) -> Array:
        """A batch's clusters, each with no more rows than columns."""
        if (size := int(self.sizes[batch[-1]])) <= self.rows.layout.width:
            return self.padded(batch, slice(0, size))
        return roots_of(self.cross_products(batch))

    def all_products(self, height: int, width: int) -> Array:
        """The first rows and columns of the cross-products of every cluster."""
        found = np.empty((len(self.sizes), height, width))
        for batch, products in zip(self.batches, ordered_map(self.cross_products, self.batches)):
            found[batch] = products[:, :height, :width]
        return found

    def positions(self, batch: Array, part: slice) -> tuple[Array, Array]:
        """The positions of some rows of each cluster, and a mask of those that it really has."""
        places = np.arange(part.start, part.stop)
        positions = self.order.take(self.starts[batch, None] + places, mode="clip")
        return positions, places < self.sizes[batch, None]

    def padded(self, batch: Array, part: slice) -> Array:
        """Some rows of each cluster in a batch, with zeros for those that it lacks."""
        positions, present = self.positions(batch, part)
        rows = self.rows.rows_at(positions.ravel())
        if self.sizes[batch[0]] < part.stop:
            rows[np.flatnonzero(~present)] = 0.0
        return rows.reshape(*positions.shape, -1)


def roots_of(products: Array) -> Array:
    """Rows that have these cross-products, to within the rounding that they already hold."""
    diagonal = np.arange(products.shape[1])
    scale = np.sqrt(products[:, diagonal, diagonal])
    divisor = np.where(scale > 0, scale, 1.0)
    scaled = products / divisor[:, :, None] / divisor[:, None]
    scaled[:, diagonal, diagonal] = 1 + 16 * len(diagonal) * EPSILON
    try:
        lower = np.linalg.cholesky(scaled)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        lower = vectors * np.sqrt(np.maximum(values, 0))[:, None]
    return np.asarray(transposed(lower) * scale[:, None])


class Block(NamedTuple):
    """What the degrees of freedom need from a stack of clusters.

    `left` is the corrected shared columns, and `right` is the part of the target that the
    residuals can show. `leverage` bounds each cluster's h / (1 - h) in those directions. A block
    may stand for so many `copies` of itself.
    """

    left: Array
    right: Array
    leverage: Array
    copies: float = 1

    def take(self, chosen: Array) -> "Block":
        """The clusters in a mask."""
        if chosen.all():
            return self
        return Block(self.left[chosen], self.right[chosen], self.leverage[chosen])


@dataclass
class Meat:
    """The sum of the clusters' products, along the directions of `span` if there is one."""

    middle: Array
    span: Array | None = None
    blocks: list[Block] = field(default_factory=list)
    metric: Array | None = None
    is_light: bool = False
    """Whether the correction for leverage found that no cluster fits a direction by itself."""

    @property
    def whole(self) -> Array:
        """The meat along all the effects."""
        return self.middle if self.span is None else self.span @ self.middle @ self.span.T


def _corrected(
    rows: Array, layout: ClusterColumns, power: float, keep: bool
) -> tuple[Array, list[Block], bool]:
    """Each cluster's corrected sum, any block to `keep`, and whether all the clusters are light."""
    shared, target, fitted = rows[..., : layout.shared], rows[..., layout.target], layout.hat(rows)
    sizes = np.sqrt(np.einsum("gij,gij->g", fitted, fitted))  # no eigenvalue is above this norm
    large = np.flatnonzero(sizes >= _SERIES_BELOW)
    values, vectors = np.linalg.eigh(fitted[large])
    fitted[large], sizes[large] = 0.0, 0.0
    # The correction is I - `fitted` to the -power, by the series or else by the eigenvalues.
    correction, leverage = _series(fitted, float(sizes.max()), power), sizes / (1 - sizes)
    # The residuals have no part along a direction that the cluster fits by itself.
    is_seen = 1 - values > LEVERAGE_NOISE
    left = np.where(is_seen, 1 - values, np.inf)
    correction[large] = vectors / left[:, None] ** power @ transposed(vectors)
    leverage[large] = np.maximum(1 / left.min(axis=1) - 1, 0)
    # For each cluster g: its residuals times the correction, and those times its target.
    residuals = np.einsum("gij,gj->gi", correction, rows[..., layout.width - 1])
    sums, blocks = np.einsum("gi,gij->gj", residuals, target), []
    if keep:
        blocks.append(Block(correction @ shared, right := target.copy(), leverage))
        right[large] = vectors * is_seen[:, None] @ transposed(vectors) @ target[large]
    return sums, blocks, bool(is_seen.all() and leverage.max() <= HEAVY_LEVERAGE)


def _series(fitted: Array, size: float, power: float) -> Array:
    """The binomial series by Horner's rule, to the first term that rounding would lose."""
    terms = max(1, int(np.log(EPSILON) / np.log(max(size, EPSILON))))
    factors = np.cumprod([(power + j) / (j + 1) for j in range(terms)])
    result = factors[-1] * fitted
    for factor in factors[-2::-1]:
        np.einsum("gii->gi", result)[...] += factor  # a view of the diagonals
        result = fitted @ result
    np.einsum("gii->gi", result)[...] += 1.0
    return np.asarray(result)


def corrected_meat(
    reduced: Callable[[Array], Array],
    batches: list[Array],
    layout: ClusterColumns,
    power: float,
    keep: bool,
) -> Meat:
    """The sum of the corrected sums' products over all the batches, and any blocks."""

    def work(batch: Array) -> tuple[Array, list[Block], bool]:
        return _corrected(reduced(batch), layout, power, keep)

    wanted = layout.target.stop - layout.target.start
    total, blocks, waiting, is_light = np.zeros((wanted, wanted)), [], [], True
    for done, (sums, some, light) in enumerate(ordered_map(work, batches, "clusters"), 1):
        blocks += some
        is_light &= light
        waiting.append(sums)
        if done == len(batches) or sum(map(len, waiting)) >= wanted:
            sums, waiting = np.concatenate(waiting), []
            total += sums.T @ sums
    return Meat(total, None, blocks, layout.metric, is_light)
