"""Clusters whose rows come in chunks: their sums and cross-products, merged by label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np
import pandas as pd

from lmpy.covariance.cluster_leverage import (
    ClusterColumns,
    Stacks,
    cluster_rows,
    corrected_products,
    roots_of,
    unequal_metric,
)
from lmpy.covariance.cluster_sums import group_sums
from lmpy.covariance.crossings import Cost, Crossing, Meat, subsets
from lmpy.covariance.safeguards import BlindSpot
from lmpy.covariance.scores import Scores
from lmpy.covariance.single_clusters import FITTED_EXACTLY, blind_spot, null_directions
from lmpy.design.grouping import Grouping, Way, crossed
from lmpy.protocol import HasScores
from lmpy.support.arrays import Array
from lmpy.support.threads import row_slices
from lmpy.support.tuning import CACHED_CELLS

# Past this many cells in all, the clusters' cross-products are given up and only their sums kept.
MAX_PRODUCT_CELLS = 5_000_000


@dataclass
class ClusterTotals:
    """For each label, the summed scores and, while they are few, the rows' cross-products."""

    labels: pd.Index
    sums: Array
    products: Array | None

    def __add__(self, other: "ClusterTotals") -> "ClusterTotals":
        codes, labels = self.labels.append(other.labels).factorize()
        first, second = np.split(codes, [len(self.labels)])

        def merged(a: Array, b: Array) -> Array:
            total = np.zeros((len(labels), *a.shape[1:]))
            total[first] = a
            total[second] += b
            return total

        a, b = self.products, other.products
        if a is None or b is None or len(labels) * a[0].size > MAX_PRODUCT_CELLS:
            return ClusterTotals(labels, merged(self.sums, other.sums), None)
        return ClusterTotals(labels, merged(self.sums, other.sums), merged(a, b))


def streamed_crossings(
    model: HasScores, ways: Sequence[Way], correct: bool, precise: bool
) -> list[Crossing]:
    """The crossings from one pass. With `correct`, they gather what the correction needs."""
    work = partial(chunk_totals, ways=ways, correct=correct, precise=precise)
    columns = [part for way in ways for part in way.parts]
    totals = model.reduce_frames(work, lambda a, b: list(map(add, a, b)), columns)
    return [StreamedCrossing(one, len(chosen)) for one, chosen in zip(totals, subsets(len(ways)))]


def chunk_totals(
    model: HasScores, ways: Sequence[Way], correct: bool, precise: bool
) -> list[ClusterTotals]:
    """The totals of each crossing, over the rows that the model holds."""
    scores, weights = Scores.of(model), model.frame.counted_weights
    groupings = [model.grouping(way) for way in ways]

    def products(cells: Grouping) -> Array | None:
        width = model.rank * (1 if precise or weights is None else 2) + 1
        if not correct or cells.count * width**2 > MAX_PRODUCT_CELLS:
            return None
        rows = cluster_rows(
            scores.design, scores.basis, model.rank, scores.values, weights, precise
        )
        stacks = Stacks(rows, cells.codes, np.bincount(cells.codes))
        found = np.empty((cells.count, width, width))
        for batch in stacks.batches:
            found[batch] = stacks.cross_products(batch)
        return found

    crossings = (crossed([groupings[i] for i in chosen]) for chosen in subsets(len(ways)))
    return [
        ClusterTotals(cells.labels, group_sums(scores, cells.codes, cells.count), products(cells))
        for cells in crossings
    ]


class StreamedCrossing(Crossing):
    """Clusters of which only the totals are held."""

    def __init__(self, totals: ClusterTotals, ways: int) -> None:
        self.sums, self.products = totals.sums, totals.products
        self.ways, self.count = ways, len(totals.sums)

    @property
    def cost(self) -> Cost | None:
        if self.products is None:
            return None
        width = self.products.shape[1]
        return Cost.of(np.full(self.count, width), width - 1, self.sums.shape[1])

    def plain(self) -> Meat:
        return Meat(self.sums.T @ self.sums)

    def corrected(self, power: float, keep: bool) -> Meat:
        products, k = self.products, self.sums.shape[1]
        assert products is not None
        layout = ClusterColumns(k, slice(0, k))
        if products.shape[1] > layout.width:
            target = slice(k, 2 * k)
            layout = ClusterColumns(
                2 * k, target, unequal_metric(products[:, target, target].sum(axis=0))
            )
        parts = row_slices(self.count, max(1, CACHED_CELLS // layout.width**2))
        batches = [products[part] for part in parts]
        found = corrected_products(roots_of, batches, layout, power, keep)
        return Meat(found.total, None, found.blocks, layout.metric, found.is_light)

    def blind_spot(self, meat: Meat) -> BlindSpot | None:
        if meat.is_light:
            return None
        if self.products is None:
            return blind_spot(null_directions(meat.middle, self.count))
        # The last columns but one are WZ, or Z itself, so these are the cross-products of Q.
        k = self.sums.shape[1]
        values, vectors = np.linalg.eigh(self.products[:, :k, -k - 1 : -1])
        exact = values > FITTED_EXACTLY
        directions, clusters = vectors.swapaxes(1, 2)[exact].T, np.nonzero(exact)[0]
        return blind_spot(BlindSpot.of_clusters(directions, clusters))
