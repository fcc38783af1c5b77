"""Forward selection and backward elimination of single columns."""

from dataclasses import dataclass

import numpy as np

from lmpy.linalg.factorization import invert_upper
from lmpy.linalg.householder import triangle
from lmpy.selection.subsets.best_so_far import BestSoFar
from lmpy.support.arrays import Array

_TIE = 1 - 1e-12


@dataclass(eq=False)
class Problem:
    """The optional columns and then the response, with the forced columns projected out.

    A column whose remainder is at most its `floor` is aliased. `independent` are those that
    the fit of all columns keeps.
    """

    matrix: Array
    floors: Array
    independent: Array

    @property
    def bits(self) -> Array:
        """Each column's bit, as a Python integer so that there may be any number."""
        return np.array([1 << j for j in range(len(self.floors))], dtype=object)

    def inverse(self, columns: Array) -> tuple[Array, Array, float]:
        """The inverse factor, effects and RSS of independent columns."""
        r, size = triangle(np.asfortranarray(self.matrix[:, [*columns, -1]])), len(columns)
        return invert_upper(r[:size, :size]), r[:size, -1], float(r[size:, -1] @ r[size:, -1])


def forward(problem: Problem, leaders: BestSoFar) -> None:
    """Add the most useful column at each size, by Gram-Schmidt."""
    left, bits, chosen = problem.matrix.T.copy(), problem.bits, 0
    floors = problem.floors**2
    for size in range(1, leaders.largest + 1):
        norms = np.einsum("ij,ij->i", left, left)
        usable = (norms[:-1] > floors).nonzero()[0]
        if not len(usable):
            return
        gains = (left @ left[-1])[usable] ** 2 / norms[usable]
        pick = (gains >= gains[gains.argmax()] * _TIE).argmax()
        best = usable[pick]
        left -= (left @ left[best] / norms[best])[:, None] * left[best]
        left[best] = 0.0
        # Counted up from the winner's real residuals, the sums of squares cannot cancel.
        rss = left[-1] @ left[-1] + np.maximum(gains[pick] - gains, 0)
        leaders.offer(size, rss, bits[usable] + chosen)
        chosen += bits[best]


def backward(problem: Problem, leaders: BestSoFar) -> None:
    """Drop the least useful column at each size, by projecting it out of the inverse factor."""
    rows, effects, rss = problem.inverse(problem.independent)
    bits = problem.bits[problem.independent]
    chosen = bits.sum()
    leaders.offer(len(bits), np.array([rss]), np.array([chosen], dtype=object))
    while len(bits) > 1:
        norms = np.einsum("ij,ij->i", rows, rows)
        costs = (rows @ effects) ** 2 / norms
        leaders.offer(len(bits) - 1, rss + costs, chosen - bits)
        worst = costs.argmin()
        rss, chosen, others = rss + costs[worst], chosen - bits[worst], bits != bits[worst]
        rows = (rows - np.outer(rows @ rows[worst] / norms[worst], rows[worst]))[others]
        bits = bits[others]
