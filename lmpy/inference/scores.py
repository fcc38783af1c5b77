"""The rows' scores, never written out in full, and the sums of their products."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from lmpy.arrays import Array
from lmpy.design.gram import gram
from lmpy.design.matrix import Chunk, DesignMatrix
from lmpy.fit import Fit

# Products of the columns as they are lose this factor in accuracy, which leaves ten digits.
MAX_INFLATION = 1e5


@dataclass
class Scores:
    """A row's score is its row of `design @ basis` times its entry in `values`.

    Rows of zero weight are left out. `rows` gives the others' places among the fit's rows, or
    is None when there are none to leave out.
    """

    model: Fit
    design: DesignMatrix
    values: Array
    rows: Array | None

    @classmethod
    def of(cls, model: Fit) -> "Scores":
        """The scores of the rows that the model holds."""
        weights, residuals = model.frame.weights, model.residual_array
        values = residuals if weights is None else weights * residuals
        scores = cls(model, model.centred_design, values, None)
        if weights is None or weights.all():
            return scores
        rows = np.flatnonzero(weights)
        return replace(scores.take(rows), rows=rows)

    @property
    def basis(self) -> Array:
        """The matrix that turns the shifted columns into orthonormal ones."""
        solved = self.model.factorization
        return solved.spread(solved.centred_inverse)

    def counted(self, per_row: Array) -> Array:
        """The entries, of a vector over the fit's rows, that have a score."""
        return per_row if self.rows is None else per_row[self.rows]

    def take(self, rows: Array) -> "Scores":
        """Some of the scores, for summing."""
        return Scores(self.model, self.design.take(rows), self.values[rows], None)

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
