"""Clusters whose rows come in chunks: their sums and cross-products, merged by label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np
import pandas as pd

from lmpy.covariance.cluster_leverage import (
    ClusterColumns,
    Meat,
    Stacks,
    cluster_rows,
    corrected_meat,
    roots_of,
    unequal_metric,
)
from lmpy.covariance.crossings import Cost, crossings_of
from lmpy.covariance.safeguards import BlindSpot
from lmpy.covariance.scores import Scores
from lmpy.covariance.single_clusters import FITTED_EXACTLY, null_directions
from lmpy.design.grouping import Grouping, Way
from lmpy.protocol import HasScores
from lmpy.support.arrays import Array
from lmpy.support.threads import row_slices
from lmpy.support.tuning import CACHED_CELLS

# Past this many cells in all, the clusters' cross-products are given up and only their sums kept.
MAX_PRODUCT_CELLS = 5_000_000


@dataclass
class StreamedCrossing:
    """For each label, the summed scores and, while they are few, the rows' cross-products.

    It answers as a `HeldCrossing` does. Its `cost` is None if the correction cannot be made.
    """

    labels: pd.Index
    sums: Array
    products: Array | None

    is_partial = False

    def __add__(self, other: "StreamedCrossing") -> "StreamedCrossing":
        codes, labels = self.labels.append(other.labels).factorize()
        first, second = np.split(codes, [len(self.labels)])

        def merged(a: Array, b: Array) -> Array:
            total = np.zeros((len(labels), *a.shape[1:]))
            total[first] = a
            total[second] += b
            return total

        a, b = self.products, other.products
        if a is None or b is None or len(labels) * a[0].size > MAX_PRODUCT_CELLS:
            return StreamedCrossing(labels, merged(self.sums, other.sums), None)
        return StreamedCrossing(labels, merged(self.sums, other.sums), merged(a, b))

    @property
    def count(self) -> int:
        return len(self.labels)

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
            squares = products[:, k:-1, k:-1].sum(axis=0)
            layout = ClusterColumns(2 * k, slice(k, 2 * k), unequal_metric(squares))
        parts = row_slices(self.count, max(1, CACHED_CELLS // layout.width**2))
        batches = [products[part] for part in parts]
        return corrected_meat(roots_of, batches, layout, power, keep)

    def blind_spot(self, meat: Meat) -> BlindSpot | None:
        if meat.is_light:
            return None
        if self.products is None:
            return null_directions(meat.middle, self.count).within()
        # The last columns but one are WZ, or Z itself, so these are the cross-products of Q.
        k = self.sums.shape[1]
        values, vectors = np.linalg.eigh(self.products[:, :k, -k - 1 : -1])
        exact = values > FITTED_EXACTLY
        directions, clusters = vectors.swapaxes(1, 2)[exact].T, np.nonzero(exact)[0]
        return BlindSpot.of_clusters(directions, clusters).within()


def streamed_crossings(
    model: HasScores, ways: Sequence[Way], correct: bool, precise: bool
) -> list[StreamedCrossing]:
    """The crossings from one pass. With `correct`, they gather what the correction needs."""
    work = partial(chunk_totals, ways=ways, correct=correct, precise=precise)
    columns = [part for way in ways for part in way.parts]
    return model.reduce_frames(work, lambda a, b: list(map(add, a, b)), columns)


def chunk_totals(
    model: HasScores, ways: Sequence[Way], correct: bool, precise: bool
) -> list[StreamedCrossing]:
    """The totals of each crossing, over the rows that the model holds."""
    scores, weights = Scores.of(model), model.frame.counted_weights
    geometry = scores.design, scores.basis, model.rank
    rows = cluster_rows(*geometry, scores.values, weights, precise) if correct else None

    def products(cells: Grouping) -> Array | None:
        if rows is None or cells.count * (width := rows.layout.width) ** 2 > MAX_PRODUCT_CELLS:
            return None
        return Stacks(rows, cells).all_products(width, width)

    return [
        StreamedCrossing(cells.labels, scores.group_sums(cells), products(cells))
        for cells in crossings_of([model.grouping(way) for way in ways])
    ]
