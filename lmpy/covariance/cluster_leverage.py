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

from collections.abc import Callable, Iterator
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
# A cluster that leaves less than this of some direction has a large correction.
_HEAVY_BELOW = 0.01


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
    heavy: bool
    leverage: Array
    copies: float = 1

    def take(self, chosen: Array) -> "Block":
        """The clusters in a mask."""
        if chosen.all():
            return self
        return Block(self.left[chosen], self.right[chosen], self.heavy, self.leverage[chosen])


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


def _corrected_sums(
    rows: Array, layout: ClusterColumns, power: float, keep: bool
) -> tuple[Array, list[Block], bool]:
    """Each cluster's corrected sum in some order, any blocks to `keep`, and if all are light."""
    shared, local = rows[..., : layout.shared], rows[..., layout.width :]
    # A copy, since NumPy's product of a stack with its own transpose is the slower one.
    mixed = shared.copy() if layout.metric is None else shared @ layout.metric
    fitted = mixed @ transposed(shared)
    if local.size:
        fitted -= local @ transposed(local)
    sums, blocks, is_light = [], [], True
    for chosen, correction, visible, heavy, leverage in _corrections(fitted, power):
        some = rows if chosen.all() else rows[chosen]
        target = some[..., layout.target]
        is_light &= visible is None and not heavy
        # For each cluster g: its residuals times the correction, and those times its target.
        residuals = np.einsum("gij,gj->gi", correction, some[..., layout.width - 1])
        sums.append(np.einsum("gi,gij->gj", residuals, target))
        if keep:
            right = target.copy() if visible is None else visible @ target
            blocks.append(Block(correction @ some[..., : layout.shared], right, heavy, leverage))
    return np.concatenate(sums), blocks, is_light


class _Correction(NamedTuple):
    """The `matrices` that correct the `chosen` clusters, and their range unless it is whole."""

    chosen: Array
    matrices: Array
    visible: Array | None
    heavy: bool
    leverage: Array


def _corrections(fitted: Array, power: float) -> Iterator[_Correction]:
    """I - `fitted` to the `-power`, for a few kinds of cluster in turn."""
    sizes = np.sqrt(np.einsum("gij,gij->g", fitted, fitted))  # no eigenvalue is above this norm
    light = sizes < _SERIES_BELOW
    if light.any():
        some, bounds = fitted if light.all() else fitted[light], sizes[light]
        series = _series(some, float(bounds.max()), power)
        yield _Correction(light, series, None, False, bounds / (1 - bounds))
    if light.all():
        return
    values, vectors = np.linalg.eigh(fitted[~light])
    # The residuals have no part along a direction that the cluster fits by itself.
    left = np.where(1 - values > LEVERAGE_NOISE, 1 - values, np.inf)
    for heavy in (False, True):
        if (among := (left.min(axis=1) < _HEAVY_BELOW) == heavy).any():
            chosen = np.zeros_like(light)
            chosen[~light] = among
            v, kept = vectors[among], left[among, None]
            visible = None if np.isfinite(kept).all() else v * np.isfinite(kept) @ transposed(v)
            leverage = np.maximum(1 / left[among].min(axis=1) - 1, 0)
            yield _Correction(chosen, v / kept**power @ transposed(v), visible, heavy, leverage)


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
        return _corrected_sums(reduced(batch), layout, power, keep)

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
