"""One set of clusters, from one way or a crossing of several, and the meat that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lmpy.covariance.cluster_leverage import Block, Meat, Stacks, cluster_rows, corrected_meat
from lmpy.covariance.nested import BesideNested, stacks_with_levels, within_nested
from lmpy.covariance.safeguards import MOST_HIDDEN, BlindSpot
from lmpy.covariance.scores import Scores
from lmpy.covariance.single_clusters import (
    FITTED_EXACTLY,
    dominated_directions,
    may_be_singular,
    null_directions,
)
from lmpy.design.gram import gram
from lmpy.design.grouping import Grouping, crossed
from lmpy.design.matrix import DesignMatrix
from lmpy.protocol import HasScores, offers
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.tuning import ROUGH_LEVERAGE_NOISE

# A design this wide is mostly dummies and quick to fit, so that dense work on it counts as dearer.
WIDE = 1000
# Unasked, a correction for leverage may cost this many operations, and so many more a row.
MAX_FLOPS, MAX_FLOPS_A_ROW = 1e11, 2e4
# Absorbed factors spread a single cluster's direction over the others. When they cannot be written
# as columns, a cluster that has this much of a direction is taken to fit it alone.
_DOMINANT = 0.6
_NO_RESIDUALS = 1e-10
NEGLIGIBLE_LEVERAGE = 5e-4
"""Correcting clusters of less would move an error by at most half this share, and t by 0.06%."""


class SweptScores(HasScores):
    """Scores from which factors may have been swept, as in a panel's fit or its first stage."""

    def crossing_rank(self, grouping: Grouping) -> int:
        """The number of absorbed effects beyond those that are nested in these clusters."""
        raise NotImplementedError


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


def affordable_flops(model: HasScores) -> float:
    """The operations that a covariance may spend on leverage without being asked to."""
    return MAX_FLOPS + MAX_FLOPS_A_ROW * model.counts.n_obs


class Geometry(NamedTuple):
    """A design, the basis that makes it orthonormal, and how many columns are the model's own."""

    design: DesignMatrix
    basis: Array
    wanted: int


def subsets(count: int) -> list[tuple[int, ...]]:
    """Each set of ways, the single ones first."""
    return [one for size in range(1, count + 1) for one in combinations(range(count), size)]


def crossings_of(groupings: Sequence[Grouping]) -> list[Grouping]:
    """The clusters of each of the `subsets` of some ways."""
    return [crossed([groupings[i] for i in chosen]) for chosen in subsets(len(groupings))]


@dataclass(eq=False)
class HeldCrossing:
    """Clusters of rows in memory. `precise` weights are taken as inverse variances.

    Unless it is `exact`, the correction passes over clusters of negligible leverage.
    """

    scores: Scores
    grouping: Grouping
    precise: bool = True
    exact: bool = True

    def __post_init__(self) -> None:
        self.count, self.weights = self.grouping.count, self.scores.model.frame.counted_weights
        self.precise |= self.weights is None or bool(self.weights.min() == self.weights.max())

    @cached_property
    def _within(self) -> BesideNested | None:
        if self.scores.model.bread is not None:
            return None  # the scores of such a fit add up to zero only as far as it converged
        return within_nested(self.scores, self.grouping.codes, one_factor=not self.precise)

    @property
    def _span(self) -> Array | None:
        return None if self._within is None else self._within.span

    @cached_property
    def _own_scores(self) -> Scores:
        """The scores along the model's own columns, without any nested dummies."""
        return self.scores if self._span is None else self.scores.along(self._span)

    @property
    def _own_columns(self) -> Geometry:
        scores = self._own_scores
        return Geometry(scores.design, scores.basis, scores.basis.shape[1])

    @cached_property
    def _all_columns(self) -> Geometry | None:
        """All that is fitted across the clusters, or None if absorbed factors are too many."""
        if self._within is not None:
            return self._own_columns
        found = self.scores.model.cluster_geometry(self.grouping)
        return None if found is None else Geometry(*found, self.scores.model.rank)

    @property
    def _geometry(self) -> Geometry:
        return self._all_columns or self._own_columns

    @property
    def is_partial(self) -> bool:
        """Whether absorbed factors that cross the clusters are left out of their leverage."""
        matters = self._counting.any() or self._absorbed_leverage > NEGLIGIBLE_LEVERAGE
        return bool(matters) and self._all_columns is None

    @cached_property
    def _absorbed_leverage(self) -> float:
        """h / (1 - h), where h is the mean leverage on absorbed factors that cross the clusters.

        The mean is over the directions that nested factors leave, since only those have scores.
        """
        model = self.scores.model
        if not offers(model, SweptScores) or not (crossing := model.crossing_rank(self.grouping)):
            return 0.0
        return crossing / model.df_residual if model.df_residual else np.nan

    @cached_property
    def _leverage(self) -> Array:
        """Each cluster's summed hat values on the model's own columns."""
        hat = self.scores.design.row_norms(self._own_columns.basis)
        return self.grouping.sums(hat if self.weights is None else hat * self.weights)

    @cached_property
    def _counting(self) -> Array:
        """A mask of the clusters that are corrected for their leverage."""
        are_many = self.count * NEGLIGIBLE_LEVERAGE >= max(self._own_columns.wanted, 1)
        may_pass = are_many and self.precise and not self.exact
        if may_pass and (self._absorbed_leverage <= NEGLIGIBLE_LEVERAGE or not self._all_columns):
            return self._leverage > NEGLIGIBLE_LEVERAGE
        return np.ones(self.count, dtype=bool)

    @cached_property
    def cost(self) -> Cost:
        """The cost of the correction for leverage."""
        if not self._counting.any():
            return Cost(0.0, 0.0, 0.0)
        _, basis, wanted = self._geometry
        shared = basis.shape[1] * (1 if self.precise else 2)
        return Cost.of(self.grouping.sizes[self._counting], shared, wanted)

    def blind_spot(self, meat: Meat) -> BlindSpot | None:
        """The directions that single clusters fit by themselves, if there are any."""
        return self._fitted_alone(meat).within(self._span)

    def _fitted_alone(self, meat: Meat) -> BlindSpot:
        """The directions among the model's own columns that single clusters fit."""
        model, k = self.scores.model, self._own_columns.wanted
        none = BlindSpot(np.zeros((k, 0)))
        if meat.is_light and not self.is_partial:
            return none
        if self._absorbed_leverage != 0:
            return self._beside_absorbed(meat)
        # Without absorbed factors across the clusters, the meat is zero in such a direction.
        if len(meat.middle) == k and not may_be_singular(meat.middle, model.variance):
            return none
        if Cost.of(self.grouping.sizes, k, k).flops > affordable_flops(model):
            span = np.eye(k) if self._span is None else self._span
            return null_directions(span.T @ meat.whole @ span, self.count)
        return self._dominated(self._leverage > FITTED_EXACTLY, FITTED_EXACTLY)

    def _beside_absorbed(self, meat: Meat) -> BlindSpot:
        """What single clusters fit with the help of absorbed factors that cross the clusters."""
        suspects = self._leverage > NEGLIGIBLE_LEVERAGE
        if meat.blocks and self._all_columns is not None:
            return self._dominated(suspects, FITTED_EXACTLY, self._all_columns)
        # Those factors' columns are not at hand. A cluster that they fit whole has no residuals.
        lone = suspects
        if suspects.any():
            squares = self.grouping.sums(np.square(self.scores.values))
            lone = suspects & (squares < _NO_RESIDUALS * squares.mean())
        suspects = (self._leverage > MOST_HIDDEN) & ~lone
        found = self._dominated(suspects, MOST_HIDDEN)
        if found.directions.size:
            leverage = _DOMINANT if self._all_columns is None else FITTED_EXACTLY
            found = self._dominated(suspects, leverage, self._geometry)
        return found.joined(self._dominated(lone, ROUGH_LEVERAGE_NOISE))

    def _dominated(
        self, among: Array, leverage: float, geometry: Geometry | None = None
    ) -> BlindSpot:
        """The directions in which any cluster of a mask has more than this leverage."""
        geometry = geometry or self._own_columns
        if not among.any():
            return BlindSpot.of_clusters(np.zeros((geometry.wanted, 0)), np.zeros(0, int))
        rows = cluster_rows(*geometry, self.scores.values, self.weights, precise=True)
        return dominated_directions(Stacks.among(rows, self.grouping, among), leverage)

    def plain(self) -> Meat:
        """The meat of the scores as they are."""
        scores, span = self._own_scores, self._span
        if self.count >= scores.basis.shape[1]:
            return Meat(scores.summed_products(self.grouping), span)
        sums = np.concatenate(list(scores.batched_sums(self.grouping))).T
        return Meat(np.eye(self.count), sums if span is None else span @ sums)

    def corrected(self, power: float, keep: bool) -> Meat:
        """The meat after the correction. With `keep`, it holds the clusters' blocks."""
        meat = Meat(np.zeros((k := self._own_columns.wanted, k)), is_light=True)
        if self._counting.any():
            stacks = self._stacks()
            meat = corrected_meat(stacks.reduced, stacks.batches, stacks.rows.layout, power, keep)
        meat.span = self._span
        if not self._counting.all():
            self._add_uncorrected(meat, keep)
        if self.is_partial:
            meat.middle *= (1 + self._absorbed_leverage) ** (2 * power)
        return meat

    def _add_uncorrected(self, meat: Meat, keep: bool) -> None:
        """Add the clusters of negligible leverage. One mean cluster's block stands for them all."""
        design, basis, k = self._own_columns
        values, rest = self.scores.values, np.eye(k)
        if len(corrected := np.flatnonzero(self._counting[self.grouping.codes])):
            values = np.where(self._counting[self.grouping.codes], 0.0, values)
            weights = None if self.weights is None else self.weights[corrected]
            rest -= basis.T @ gram(design.take(corrected), weights) @ basis
        meat.middle += replace(self._own_scores, values=values).summed_products(self.grouping)
        if keep:
            leverage = self._leverage[~self._counting]
            copies = leverage.sum() ** 2 / (leverage**2).sum() if leverage.any() else 1.0
            sizes, vectors = np.linalg.eigh(rest / copies)
            right = (vectors * np.sqrt(np.maximum(sizes, 0))).T[None]
            left = np.zeros((1, k, meat.blocks[0].left.shape[2] if meat.blocks else k))
            meat.blocks.append(Block(left, right, np.zeros(1), copies))

    def _stacks(self) -> Stacks:
        model, clusters, within = self.scores.model, self.grouping, self._within
        rows = cluster_rows(*self._geometry, self.scores.values, self.weights, self.precise)
        if self.weights is not None and not self.precise:
            levels = model.nested_levels(clusters) if within is None else within.levels
            if levels is not None:
                return stacks_with_levels(rows, clusters, levels, self.weights)
        return Stacks.among(rows, clusters, self._counting)
