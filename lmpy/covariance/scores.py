"""The rows' scores, never written out in full, and the sums of their products."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from lmpy.design.gram import gram
from lmpy.design.matrix import Chunk, DesignMatrix
from lmpy.protocol import HasScores
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups
from lmpy.support.threads import blas_for_product, ordered_map, row_slices
from lmpy.support.tuning import CACHED_ROWS, LARGE_CELLS

# Products of the columns as they are lose this factor in accuracy, which leaves ten digits.
MAX_INFLATION = 1e5


@dataclass
class Scores:
    """A row's score is its row of `design @ basis` times its entry in `values`.

    Rows of zero weight are left out.
    """

    model: HasScores
    design: DesignMatrix
    values: Array
    basis: Array

    @classmethod
    def of(cls, model: HasScores) -> "Scores":
        """The scores of the rows that the model holds."""
        counted, basis = model.frame.of_counted, model.factorization.to_orthonormal
        return cls(model, counted(model.score_design), counted(model.score_values), basis)

    def along(self, span: Array) -> "Scores":
        """The scores in some orthonormal directions only."""
        return replace(self, basis=self.basis @ span)

    @property
    def is_narrowed(self) -> bool:
        """Whether some directions are left out."""
        return bool(self.basis.shape[1] < self.model.rank)

    def take(self, rows: Array) -> "Scores":
        """Some of the scores, for summing."""
        return Scores(self.model, self.design.take(rows), self.values[rows], self.basis)

    def squares(self, divisors: Array | None = None) -> Array:
        """The sum of each score's product with itself, over its divisor."""
        weights, basis = np.square(self.values), self.basis
        if divisors is not None:
            weights /= divisors
        if self._inflation() <= MAX_INFLATION:
            return np.asarray(basis.T @ gram(self.design, weights) @ basis)
        times, roots = self.design.multiplier(basis), np.sqrt(weights)

        def products(chunk: Chunk) -> Array:
            scores = times(chunk) * roots[chunk.part, None]
            return np.asarray(scores.T @ scores)

        return reduce(np.add, self.design.map_chunks(products, self.model.rank))

    def _inflation(self) -> float:
        """The largest variance inflation factor of the shifted columns."""
        r, basis = self.model.factorization.r, self.basis
        factors = np.einsum("ij,ij->j", r, r) * np.einsum("ij,ij->i", basis, basis)
        return float(factors.max(initial=0))

    def summed_products(self, groups: Groups) -> Array:
        """The sum over the groups of each one's summed scores times itself."""
        if groups.count == len(groups.codes) and not self.is_narrowed:
            return self.squares()
        return reduce(np.add, (sums.T @ sums for sums in self.batched_sums(groups)))

    def batched_sums(self, groups: Groups) -> Iterator[Array]:
        """The groups' sums in order, in batches that take little memory."""
        width = self.basis.shape[1] if self.is_narrowed else self.design.p
        size = max(1, LARGE_CELLS // (width + 1))
        if groups.count <= size:
            yield self.group_sums(groups)
            return
        for rows in Groups(groups.codes // size).members():
            yield self.take(rows).group_sums(Groups(groups.codes[rows] % size))

    def group_sums(self, groups: Groups) -> Array:
        """The sum of the scores in each group, in its row."""
        design, count = self.design, groups.count
        times = design.multiplier(self.basis) if self.is_narrowed else None

        def in_slice(part: slice) -> Array:
            chunk, codes, values = Chunk(design, part), groups.codes[part], self.values[part]
            if times is None:
                return _column_sums(chunk, codes, values, count)
            columns = [np.bincount(codes, column * values, count) for column in times(chunk).T]
            return np.reshape(columns, (-1, count))

        slices = row_slices(design.n, max(CACHED_ROWS, 4 * count))
        sums = reduce(np.add, ordered_map(in_slice, slices)).T
        if self.is_narrowed:
            return np.asarray(sums)
        with blas_for_product(2.0 * count * self.basis.size):
            return np.asarray(sums @ self.basis)


def _column_sums(chunk: Chunk, groups: Array, values: Array, count: int) -> Array:
    """The groups' sums of each design column times the values. A factor is summed by its codes."""
    design = chunk.design
    shift = np.zeros(design.p) if design.shift is None else design.shift
    sums, terms = np.empty((design.p, count)), np.empty(len(groups))
    for j, product in design.numeric:
        np.subtract(chunk.product(product), shift[j], out=terms, dtype=float)
        sums[j] = np.bincount(groups, np.multiply(terms, values, out=terms), count)
    for j, column in enumerate(design.appended, design.p - len(design.appended)):
        sums[j] = np.bincount(groups, (column[chunk.part] - shift[j]) * values, count)
    for block in design.coded:
        pairs, size = groups + count * chunk.cells(block.factors), block.coding.size
        for product, columns in zip(block.products, block.columns):
            by_cell = np.bincount(pairs, values * chunk.product(product), count * size)
            sums[columns] = block.coding.reduce(by_cell.reshape(size, count))
    return sums
