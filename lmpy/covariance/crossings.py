"""One set of clusters, from one way or a crossing of several, and the meat that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lmpy.covariance.cluster_leverage import (
    Block,
    Stacks,
    cluster_rows,
    corrected_products,
    with_levels,
)
from lmpy.covariance.cluster_sums import batched_sums, summed_products
from lmpy.covariance.nested_dummies import Within, within_nested
from lmpy.covariance.scores import Scores
from lmpy.design.grouping import Grouping, Way, crossed
from lmpy.design.matrix import DesignMatrix
from lmpy.protocol import HasScores, SampleSize
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.memory import require_memory

# A design this wide is mostly dummies and quick to fit, so that dense work on it counts as dearer.
WIDE = 1000


@dataclass
class Meat:
    """The sum of the clusters' products, along the directions of `span` if there is one."""

    middle: Array
    span: Array | None = None
    blocks: list[Block] = field(default_factory=list)
    metric: Array | None = None

    @property
    def whole(self) -> Array:
        """The same for all the effects."""
        return self.middle if self.span is None else self.span @ self.middle @ self.span.T


class Cost(NamedTuple):
    """The operations that a correction takes, those for a table's df, and the cells these hold."""

    flops: float
    freedom_flops: float
    cells: float

    @classmethod
    def of(cls, sizes: Array, shared: int, wanted: int) -> "Cost":
        """For clusters of these sizes."""
        rows = np.minimum(sizes, shared + 1).astype(float)
        flops = 2 * shared * (sizes @ rows) + 12 * (rows**3).sum() + 2 * len(sizes) * wanted**2
        each = 4 * rows.sum() + 2 * len(sizes) * min(shared, len(sizes))
        price = 10 if shared > WIDE else 1
        return cls(price * flops, price * wanted * shared * each, rows.sum() * (shared + wanted))


class Crossing:
    """`count` clusters, made by crossing so many `ways`."""

    ways: int
    count: int

    @property
    def cost(self) -> Cost | None:
        """That of the correction for leverage; None if it cannot be made."""
        raise NotImplementedError

    def plain(self) -> Meat:
        """The meat of the scores as they are."""
        raise NotImplementedError

    def corrected(self, power: float, keep: bool) -> Meat:
        """The meat after the correction. With `keep`, it holds the clusters' blocks."""
        raise NotImplementedError

    def require_room(self, type: str) -> None:
        """Refuse blocks that memory cannot hold."""
        if type == "CR2" and self.cost is not None:
            require_memory(self.cost.cells, f"CR2 on {self.count:,} clusters", 'Use "HC2".')


def subsets(count: int) -> list[tuple[int, ...]]:
    """Each set of ways, the single ones first."""
    return [one for size in range(1, count + 1) for one in combinations(range(count), size)]


def held_crossings(
    model: HasScores, ways: Sequence[Way], precise: bool
) -> tuple[list[Crossing], SampleSize | None]:
    """The crossings of rows in memory. A way with no parts has a cluster for each row."""
    scores = Scores.of(model)
    groupings = [
        model.grouping(way) if way.parts else Grouping.rows(scores.design.n) for way in ways
    ]
    crossings: list[Crossing] = [
        HeldCrossing(scores, crossed([groupings[i] for i in chosen]), len(chosen), precise)
        for chosen in subsets(len(ways))
    ]
    return crossings, model.sample_size(groupings)


class HeldCrossing(Crossing):
    """Clusters of rows in memory. `precise` weights are taken as inverse variances."""

    def __init__(self, scores: Scores, grouping: Grouping, ways: int, precise: bool) -> None:
        self.scores, self.grouping, self.ways, self.count = scores, grouping, ways, grouping.count
        self.weights = weights = scores.model.frame.counted_weights
        self.precise = precise or weights is None or bool(weights.min() == weights.max())

    @cached_property
    def _within(self) -> Within | None:
        if self.scores.model.bread is not None:
            return None  # the scores of such a fit add up to zero only as far as it converged
        return within_nested(self.scores, self.grouping.codes, one_factor=not self.precise)

    @cached_property
    def _geometry(self) -> tuple[DesignMatrix, Array, int] | None:
        """A design, the basis that makes it orthonormal, and how many columns are the model's."""
        if self._within is not None:
            span = self._within.span
            return self.scores.design, self.scores.basis @ span, span.shape[1]
        found = self.scores.model.cluster_geometry(self.grouping)
        return None if found is None else (*found, self.scores.model.rank)

    @cached_property
    def _sizes(self) -> Array:
        return np.bincount(self.grouping.codes, minlength=self.count)

    @cached_property
    def cost(self) -> Cost | None:
        if self._geometry is None:
            return None
        _, basis, wanted = self._geometry
        return Cost.of(self._sizes, basis.shape[1] * (1 if self.precise else 2), wanted)

    def plain(self) -> Meat:
        span = None if self._within is None else self._within.span
        scores = self.scores if span is None else self.scores.along(span)
        codes, count = self.grouping.codes, self.count
        if count >= scores.basis.shape[1]:
            return Meat(summed_products(scores, codes, count), span)
        sums = np.concatenate(list(batched_sums(scores, codes, count))).T
        return Meat(np.eye(count), sums if span is None else span @ sums)

    def corrected(self, power: float, keep: bool) -> Meat:
        assert self._geometry is not None
        codes, within = self.grouping.codes, self._within
        rows = cluster_rows(*self._geometry, self.scores.values, self.weights, self.precise)
        if self.weights is not None and not self.precise:
            model = self.scores.model
            levels = model.nested_levels(self.grouping) if within is None else within.levels
            rows = rows if levels is None else with_levels(rows, levels, codes, self.weights)
        stacks = Stacks(rows, codes, self._sizes)
        total, blocks = corrected_products(stacks.reduced, stacks.batches, rows.layout, power, keep)
        return Meat(total, None if within is None else within.span, blocks, rows.layout.metric)
