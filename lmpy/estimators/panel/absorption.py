"""A fit's absorbed factors, what a sandwich must know about them, and the fit within them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from lmpy.data.contrasts import Coding
from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import Grouping, Way
from lmpy.design.least_squares import least_squares
from lmpy.design.matrix import Chunk, CodedBlock, CodedFactor, DesignMatrix, Product
from lmpy.estimators.panel.factors import is_factor, slope_values, source_factors
from lmpy.expressions.functions.cohorts import FREE, CohortIndicators
from lmpy.formula.parts import PartTerms
from lmpy.linalg.absorbing import Absorber, Swept, orthonormal_tables
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.householder import factor_columns
from lmpy.linalg.level_columns import LevelColumns, product_of, singletons
from lmpy.linalg.rank import RankRule, Sizes
from lmpy.protocol import SampleSize
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups
from lmpy.support.memory import require_memory

# Factors that cross the clusters enter CR2 as columns, at a cost of rows x levels^2.
FEW_LEVELS, MAX_CROSSING_LEVELS, MAX_CROSSING_COST = 50, 1000, 2e9


@dataclass(eq=False)
class Absorption:
    """What is absorbed, on the rows of positive weight: one of `columns` for each of the factors.

    `kept` and `kept_slopes` have the factors and their slopes' variables on all the fit's rows.
    """

    terms: PartTerms
    kept: list[Grouping]
    kept_slopes: list[Array | None]
    groupings: list[Grouping]
    columns: list[LevelColumns]
    absorber: Absorber

    @classmethod
    def of(cls, terms: PartTerms, frame: ModelFrame, ways: Sequence[Way]) -> "Absorption":
        """Read the factors of a frame, but for any that were read as the fit's clusters."""
        read = dict(zip(terms.factors, source_factors(terms, frame, ways)))
        if frame.rows is not None:
            read = {factor: one.take(frame.rows) for factor, one in read.items()}
        counted = {factor: frame.of_counted(one) for factor, one in read.items()}
        slopes = slope_values(terms, frame.values.__getitem__, frame.rows)
        weights, columns = frame.counted_weights, []
        for factor, slope in zip(terms.factors, slopes):
            groups, contrasts = counted[factor], None
            if factor and isinstance(value := frame.values[factor[0]], CohortIndicators):
                contrasts = _deviations(value.columns[groups.labels], groups.sums(weights))
            slope = None if slope is None else frame.of_counted(slope)
            columns.append(LevelColumns(groups, slope, contrasts))
        kept, groupings = ([found[f] for f in terms.factors] for found in (read, counted))
        return cls(terms, kept, slopes, groupings, columns, Absorber(columns, weights))

    @cached_property
    def singletons(self) -> Array:
        """The places, among the counted rows, of those that an effect of their own fits."""
        return singletons([one.groups for one in self.columns if one.is_plain])

    def within_squares(self, response: Swept) -> float:
        """The sum of squares that the typed factors leave, before any cells of sunab()."""
        cells = [(c, e) for c, e in zip(self.columns, response.effects) if c.contrasts is not None]
        if not cells:
            return response.norm**2
        fitted = np.sum([effects[one.groups.codes] for one, effects in cells], axis=0)
        typed = Absorber(self.columns[: -len(cells)], self.absorber.weights)
        return response.norm**2 + typed.sweep([fitted])[0].norm ** 2

    def known_grouping(self, way: Way) -> Grouping | None:
        """The factor that is this way of clustering, if one is."""
        pairs = zip(self.terms.factors, self.groupings)
        return next((one for factor, one in pairs if is_factor(self.terms, factor, way)), None)

    def sample_size(self, clusters: Sequence[Grouping], slopes: int) -> SampleSize:
        """fixest's counts: singletons are left out, and factors nested in clusters cost nothing.

        Their slopes still do.
        """
        n = len(self.groupings[0].codes) - len(self.singletons)
        if not clusters:
            return SampleSize(n, n + len(self.singletons) - self.absorber.rank - slopes, ())
        charged = 1 + slopes
        for one, is_nested in zip(self.columns, self._counted_as_nested(clusters)):
            if one.contrasts is not None:
                charged += one.width
            elif not (one.is_plain and is_nested):
                charged += self._without_singletons(one.groups) - one.is_plain
        counts = tuple(self._without_singletons(way) for way in clusters)
        return SampleSize(n, n - charged, counts, by_fewest=True, clipped=True)

    def _counted_as_nested(self, clusters: Sequence[Grouping]) -> list[bool]:
        """When every way of clustering is one of the factors, fixest goes by their names alone."""
        named = {f for f, own in zip(self.terms.factors, self.groupings) if own in clusters}
        if len(named) == len(clusters):
            return [any({*way} <= {*factor} for way in named) for factor in self.terms.factors]
        return [any(f.is_within(way.codes) for way in clusters) for f in self.groupings]

    def _without_singletons(self, factor: Groups) -> int:
        if not len(self.singletons):
            return factor.count
        alone = np.bincount(factor.codes[self.singletons], minlength=factor.count)
        return int(np.count_nonzero(factor.sizes > alone))

    def crossing_rank(self, clusters: Grouping) -> int:
        """The number of effects beyond those nested in the clusters, without singletons."""
        nested = [
            (factor, one.slope)
            for factor, one in zip(self.groupings, self.columns)
            if one.contrasts is None and factor.is_within(clusters.codes)
        ]
        if len(nested) == len(self.columns) or len(self.singletons) == len(clusters.codes):
            return 0
        if len(self.singletons):
            rows = np.delete(np.arange(len(clusters.codes)), self.singletons)
            taken = {factor: factor.take(rows) for factor in dict(nested)}
            nested = [(taken[factor], x if x is None else x[rows]) for factor, x in nested]
        inner = Absorber([LevelColumns(*one) for one in nested], None).rank if nested else 0
        return max(0, self.absorber.rank - len(self.singletons) - inner)

    @cached_property
    def leverage(self) -> Array:
        """The counted rows' leverage on the factors."""
        if not self.absorber.is_dense:
            raise LmpyError(
                "This needs each row's leverage, which is out of reach when several absorbed "
                'factors have thousands of levels. Use "HC1", or cluster=.'
            )
        return self.absorber.leverage()

    def _are_few(self, columns: Sequence[LevelColumns]) -> bool:
        size, n = sum(one.groups.count for one in columns), len(self.groupings[0].codes)
        return size <= FEW_LEVELS or (
            size <= MAX_CROSSING_LEVELS and n * size**2 <= MAX_CROSSING_COST
        )

    def _nested_and_crossing(self, clusters: Grouping) -> tuple[list[LevelColumns], ...]:
        """The factors that can stay absorbed, and those that must be written as columns."""
        nested: list[LevelColumns] = []
        others: list[LevelColumns] = []
        for one in sorted(self.columns, key=lambda one: (not one.is_plain, -one.groups.count)):
            # One that is constant within the levels of a nested factor adds nothing to it.
            if not (one.is_plain and any(f.groups.is_within(one.groups.codes) for f in nested)):
                is_nested = one.contrasts is None and one.groups.is_within(clusters.codes)
                (nested if is_nested else others).append(one)
        # Where weights vary within levels, the correction allows for one factor, without slopes.
        weights, first = self.absorber.weights, int(bool(nested) and nested[0].is_plain)
        if weights is None or len(nested) == first:
            return nested, others
        if all(one.groups.is_within(weights) for one in nested):
            return nested, others
        return nested[:first], nested[first:] + others

    def nested_levels(self, clusters: Grouping) -> Array | None:
        """The codes of the factor that `widened` leaves absorbed, if that is just one."""
        nested = self._nested_and_crossing(clusters)[0]
        return nested[0].groups.codes if len(nested) == 1 and nested[0].is_plain else None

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
        tables = orthonormal_tables(nested, crossing, self.absorber.weights)
        width = tables[0][1].shape[1]
        if not width:
            return design, basis
        columns = design.p + np.arange(len(tables) * width).reshape(-1, 1, width)
        blocks = [
            CodedBlock(
                (CodedFactor(i, factor.codes, factor.count),),
                Coding(factor.count, matrix=table),
                [() if slope is None else (slope,)],
                places,
            )
            for i, (((factor, slope, _), table), places) in enumerate(zip(tables, columns))
        ]
        rows = slice(None) if design.rows is None else design.rows
        numeric = [(j, tuple(column[rows] for column in product)) for j, product in design.numeric]
        numeric += enumerate(((one,) for one in design.appended), design.p - len(design.appended))
        wide = DesignMatrix(design.n, design.p + columns.size, numeric, blocks)
        return wide, block_diag(basis, np.tile(np.eye(width), (len(tables), 1)))


def _deviations(columns: Array, totals: Array) -> Any:
    """Contrasts for the cells of sunab(): all effects whose mean in each of its `columns` is zero.

    Each sets a cell against the next heavier one, which keeps them sparse and far from parallel.
    """
    order = np.lexsort((totals, columns))
    paired = (columns[order[:-1]] == columns[order[1:]]) & (columns[order[1:]] >= 0)
    light, heavy, free = order[:-1][paired], order[1:][paired], np.flatnonzero(columns == FREE)
    own = np.append(light, free)
    entries = np.append(np.ones(len(own)), -totals[light] / totals[heavy])
    places = np.append(own, heavy), np.append(np.arange(len(own)), np.arange(len(heavy)))
    return sparse.csr_array((entries, places), shape=(len(columns), len(own)))


@dataclass(eq=False)
class Within:
    """A design's columns and the response, on the rows of the fit and zero at zero weight."""

    absorption: Absorption
    columns: list[Swept]
    response: Swept

    @classmethod
    def of(
        cls, terms: PartTerms, frame: ModelFrame, ways: Sequence[Way], design: DesignMatrix
    ) -> "Within":
        """Take the factors out of a design and of the frame's response."""
        what = f"Taking the factors out of {design.p:,} columns"
        require_memory(design.n * (design.p + 1), what, "Absorb large factors after the bar.")
        counted = frame.of_counted(design.append([frame.target]))
        columns = np.empty((counted.p, counted.n))

        def fill(chunk: Chunk) -> None:
            chunk.fill(columns[:, chunk.part], counted.coded, range(counted.p))

        list(counted.map_chunks(fill, counted.p))
        absorption = Absorption.of(terms, frame, ways)
        swept = absorption.absorber.sweep(list(columns))
        if counted.n < design.n:
            for one in swept:
                one.values, values = np.zeros(design.n), one.values
                one.values[frame.counted] = values
        return cls(absorption, swept[:-1], swept[-1])

    def select(self, places: Array) -> "Within":
        """Some of the columns."""
        return replace(self, columns=[self.columns[j] for j in places])

    @property
    def design(self) -> DesignMatrix:
        """The columns as a design."""
        products: list[Product] = [(column.values,) for column in self.columns]
        return DesignMatrix(len(self.response.values), len(products), [*enumerate(products)], [])

    def residuals(self, slopes: Array) -> Array:
        """The response less the columns times their slopes."""
        return self.design.append([self.response.values]).dot(np.append(-slopes, 1.0))

    def effects_of(self, combination: Array) -> list[Array]:
        """The factors' effects in some combinations of the columns, a p x k matrix."""
        totals = [np.zeros((len(e), combination.shape[1])) for e in self.response.effects]
        for column, factors in zip(self.columns, combination):
            for total, effects in zip(totals, column.effects):
                total += np.outer(effects, factors)
        return totals

    @property
    def _sizes(self) -> Array:
        """The columns' centred and raw norms before the sweep, in two rows."""
        return np.array([(column.centred, column.raw) for column in self.columns]).reshape(-1, 2).T

    def floors(self, rule: RankRule) -> Array:
        """The remainders at which `lm` would alias the columns, were the dummies before them."""
        return Sizes(*self._sizes).floors(rule)

    def solve(self, weights: Array | None, rule: RankRule) -> tuple[Factorization, Array]:
        """The fit, and the columns that were dropped for a dependence which is not exact.

        A column that the factors absorb is set to zero, so that its rounding noise fits nothing.
        """
        floors = self.floors(rule)
        for column, floor in zip(self.columns, floors):
            if column.norm <= floor:
                column.values[:], column.norm = 0.0, 0.0
        fits, approximate = least_squares(self.design, self.response.values, weights, rule)
        if len(approximate):
            approximate = approximate[self._above_noise(fits[0], approximate, weights)]
        return _above_floors(fits[0], floors, rule), approximate

    def _above_noise(self, solved: Factorization, dropped: Array, weights: Array | None) -> Array:
        """The places of those dropped columns of which more is left than the sweep's rounding.

        That rounding is on the scale of the columns as they were, which may be far larger.
        """
        zero = solved.null_space[:, np.isin(np.flatnonzero(solved.aliased), dropped)]
        left = map(self.design.dot, zero.T)
        remainders = np.sqrt([product_of(one, weights) @ one for one in left])
        return Sizes(*self._sizes @ np.abs(zero)).approximate(remainders, remainders > 0)


def _above_floors(solved: Factorization, floors: Array, rule: RankRule) -> Factorization:
    """The fit without columns whose remainders are noise on the scale of their raw values."""
    while (low := np.abs(solved.pivots) <= floors[solved.kept]).any():
        row, r = int(low.argmax()), solved.r.copy()
        r[row, solved.kept[row]] = 0.0
        solved = factor_columns(replace(solved, r=r), np.arange(len(floors)), rule)
    return solved
