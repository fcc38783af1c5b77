"""A fit's absorbed factors, and what a sandwich covariance must know about them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from lmpy.data.contrasts import Coding
from lmpy.design.blocks import CodedBlock, CodedFactor
from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import Grouping, Way
from lmpy.design.matrix import DesignMatrix
from lmpy.estimators.panel.factors import is_factor, source_factors
from lmpy.formula.parts import PartTerms
from lmpy.linalg.absorbing import Absorber
from lmpy.linalg.factorization import invert_upper
from lmpy.linalg.level_graph import cross_table, singletons
from lmpy.linalg.level_system import as_dense, independent_levels
from lmpy.protocol import SampleSize
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups

# Factors that cross the clusters enter CR2 as columns, at a cost of rows x levels^2.
FEW_LEVELS, MAX_CROSSING_LEVELS, MAX_CROSSING_COST = 50, 1000, 2e9


@dataclass(eq=False)
class Absorption:
    """The factors on the rows of positive weight. `kept` has them on all the rows of the fit."""

    terms: PartTerms
    kept: list[Grouping]
    groupings: list[Grouping]
    absorber: Absorber

    @classmethod
    def of(cls, terms: PartTerms, frame: ModelFrame, ways: Sequence[Way]) -> "Absorption":
        """Read the factors of a frame, but for any that were read as the fit's clusters."""
        kept = source_factors(terms, frame, ways)
        kept = kept if frame.rows is None else [one.take(frame.rows) for one in kept]
        groupings = [frame.of_counted(one) for one in kept]
        levels = list(groupings)
        return cls(terms, kept, groupings, Absorber(levels, frame.counted_weights))

    @cached_property
    def singletons(self) -> Array:
        """The places, among the counted rows, of those that an effect of their own fits."""
        return singletons(self.absorber.factors, self.absorber.row_counts())

    def known_grouping(self, way: Way) -> Grouping | None:
        """The factor that is this way of clustering, if one is."""
        pairs = zip(self.terms.factors, self.groupings)
        return next((one for factor, one in pairs if is_factor(self.terms, factor, way)), None)

    def sample_size(self, clusters: Sequence[Grouping], slopes: int) -> SampleSize:
        """fixest's counts: singletons are left out, and factors nested in clusters cost nothing."""
        n, factors = len(self.groupings[0].codes) - len(self.singletons), self.absorber.factors
        if not clusters:
            return SampleSize(n, n + len(self.singletons) - self.absorber.rank - slopes, ())
        free = self._counted_as_nested(clusters)
        charged = [
            self._without_singletons(f) - 1 for f, nested in zip(factors, free) if not nested
        ]
        counts = tuple(self._without_singletons(way) for way in clusters)
        return SampleSize(n, n - slopes - 1 - sum(charged), counts, by_fewest=True, clipped=True)

    def _counted_as_nested(self, clusters: Sequence[Grouping]) -> list[bool]:
        """When every way of clustering is one of the factors, fixest goes by their names alone."""
        named = [set(f) for f, own in zip(self.terms.factors, self.groupings) if own in clusters]
        if len(named) == len(clusters):
            return [any(way <= set(factor) for way in named) for factor in self.terms.factors]
        return [any(f.is_within(way.codes) for way in clusters) for f in self.absorber.factors]

    def _without_singletons(self, factor: Groups) -> int:
        if not len(self.singletons):
            return factor.count
        alone = np.bincount(factor.codes[self.singletons], minlength=factor.count)
        return int(np.count_nonzero(factor.sums(None) > alone))

    @cached_property
    def leverage(self) -> Array:
        """The counted rows' leverage on the factors."""
        if not self.absorber.is_small:
            raise LmpyError(
                "This needs each row's leverage, which is out of reach when several absorbed "
                'factors have thousands of levels. Use "HC1", or cluster=.'
            )
        return self.absorber.leverage()

    def _are_few(self, factors: Sequence[Groups]) -> bool:
        size, n = sum(f.count for f in factors), len(self.groupings[0].codes)
        return size <= FEW_LEVELS or (
            size <= MAX_CROSSING_LEVELS and n * size**2 <= MAX_CROSSING_COST
        )

    def _nested_and_crossing(self, clusters: Grouping) -> tuple[list[Groups], list[Groups]]:
        """The factors that can stay absorbed, and those that must be written as columns."""
        nested: list[Groups] = []
        others: list[Groups] = []
        for factor in sorted(self.absorber.factors, key=lambda f: -f.count):
            # One that is constant within the levels of a nested factor adds nothing to it.
            if not any(finer.is_within(factor.codes) for finer in nested):
                (nested if factor.is_within(clusters.codes) else others).append(factor)
        # Under weights, the correction can allow for just one absorbed factor.
        if self.absorber.weights is not None and self._are_few(nested[1:] + others):
            return nested[:1], nested[1:] + others
        return nested, others

    def nested_levels(self, clusters: Grouping) -> Array | None:
        """The codes of the factor that `widened` leaves absorbed, if that is just one."""
        nested = self._nested_and_crossing(clusters)[0]
        return nested[0].codes if len(nested) == 1 else None

    def widened(
        self, design: DesignMatrix, basis: Array, clusters: Grouping
    ) -> tuple[DesignMatrix, Array] | None:
        """Orthonormal columns, followed by those of the factors that cross the clusters.

        A factor nested in the clusters changes no correction for leverage (Pustejovsky and
        Tipton, 2018), so it stays absorbed. None means that the others have too many levels.
        """
        nested, crossing = self._nested_and_crossing(clusters)
        if not crossing:
            return design, basis
        if not self._are_few(crossing):
            return None
        tables = self._orthonormal_effects(nested, crossing)
        width = tables[0].shape[1]
        if not width:
            return design, basis
        columns = design.p + np.arange(len(tables) * width).reshape(-1, 1, width)
        blocks = [
            CodedBlock(
                (CodedFactor(i, factor.codes, factor.count),),
                Coding(factor.count, matrix=table),
                [()],
                places,
            )
            for i, (factor, table, places) in enumerate(zip([*nested, *crossing], tables, columns))
        ]
        rows = slice(None) if design.rows is None else design.rows
        numeric = [(j, tuple(column[rows] for column in product)) for j, product in design.numeric]
        numeric += enumerate(((one,) for one in design.appended), design.p - len(design.appended))
        wide = DesignMatrix(design.n, design.p + columns.size, numeric, blocks)
        return wide, block_diag(basis, np.tile(np.eye(width), (len(tables), 1)))

    def _orthonormal_effects(self, nested: list[Groups], crossing: list[Groups]) -> list[Array]:
        """For each factor, a table by level; a row's entries add up to its orthonormal columns."""
        weights = self.absorber.weights
        products, effects = _swept_dummies(nested, crossing, weights)
        free = independent_levels(products, np.concatenate([f.sums(weights) for f in crossing]))
        whitener = np.zeros((len(products), len(free)))
        whitener[free] = invert_upper(np.linalg.cholesky(products[np.ix_(free, free)]).T)
        own = np.split(whitener, np.cumsum([f.count for f in crossing])[:-1])
        return [*(table @ -whitener for table in effects), *own]


def _swept_dummies(
    nested: list[Groups], crossing: list[Groups], weights: Array | None
) -> tuple[Array, list[Array]]:
    """The cross-products of dummies without the nested factors, and those factors' effects."""

    def tables(rows: Sequence[Groups]) -> list[Array]:
        return [np.hstack([as_dense(cross_table(f, g, weights)) for g in crossing]) for f in rows]

    products, links = np.vstack(tables(crossing)), tables(nested)
    effects = Absorber(nested, weights).effects_of_sums(links) if nested else []
    return products - sum(link.T @ table for link, table in zip(links, effects)), effects
