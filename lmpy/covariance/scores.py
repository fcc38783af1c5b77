"""The rows' scores, never written out in full, and the sums of their products."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from lmpy.design.gram import gram
from lmpy.design.matrix import Chunk, DesignMatrix
from lmpy.protocol import HasScores
from lmpy.support.arrays import Array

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
        return Scores(self.model, self.design, self.values, self.basis @ span)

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
