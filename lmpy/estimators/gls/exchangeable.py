"""Errors that have one correlation between any two rows of a group.

A group's correlation matrix has the eigenvalue 1 + (n - 1) Rho along its mean, and 1 - Rho along
every difference from that mean. So one triangle stands for all the differences, and one for the
means of all the groups of each size, and the likelihood costs nothing that grows with the rows.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lmpy.estimators.gls.structure import Columns, CorrelationRoot, Search, Whitener
from lmpy.linalg.householder import triangle
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups
from lmpy.support.threads import row_slices
from lmpy.support.tuning import CACHED_CELLS


@dataclass(eq=False)
class Exchangeable:
    """The `rows` that have a positive weight, and their `groups`."""

    rows: Array
    groups: Groups
    searches: dict[str, Search]

    def _spreads(self, values: Array, sizes: Array) -> tuple[float, Array]:
        """The standard deviation along the differences, and along the mean of each size."""
        return float(np.sqrt(1 - values[0])), np.sqrt(1 + (sizes - 1) * values[0])

    def _log_det(self, within: float, between: Array, counts: Array | float) -> float:
        differences = len(self.rows) - self.groups.count
        return 2 * float(differences * np.log(within) + (counts * np.log(between)).sum())

    def whitener(self, columns: Columns, width: int) -> Whitener:
        codes, sizes = self.groups.codes, self.groups.sizes
        parts = row_slices(len(codes), max(4 * width, CACHED_CELLS // width))
        means = np.zeros((width, len(sizes)))
        for part in parts:
            for total, column in zip(means, columns(self.rows[part]).T):
                np.add.at(total, codes[part], column)
        means = (means / sizes).T
        pieces = [triangle(columns(self.rows[part]) - means[codes[part]]) for part in parts]
        differences = triangle(np.vstack(pieces))
        distinct, kinds, counts = np.unique(sizes, return_inverse=True, return_counts=True)
        blocks = [triangle(means[alike]) for alike in Groups(kinds).members()]
        kind = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        totals = np.vstack(blocks) * np.sqrt(distinct[kind, None])

        def whiten(values: Array) -> tuple[Array, float]:
            within, between = self._spreads(values, distinct)
            rows = np.vstack([differences / within, totals / between[kind, None]])
            return rows, self._log_det(within, between, counts)

        return whiten

    def _stretched(self, within: float, between: Array, errors: Array) -> Array:
        """Columns whose differences are multiplied by `within`, and whose means by `between`."""
        groups, result = self.groups, np.zeros(errors.shape)
        further = (between - within) / groups.sizes
        for j, column in enumerate(errors[self.rows].T):
            result[self.rows, j] = within * column + (further * groups.sums(column))[groups.codes]
        return result

    def root(self, values: Array) -> CorrelationRoot:
        # The symmetric root, so that the order of a group's rows does not matter.
        within, between = self._spreads(values, self.groups.sizes)
        solve = partial(self._stretched, 1 / within, 1 / between)
        times = partial(self._stretched, within, between)
        return CorrelationRoot(times, solve, solve, self._log_det(within, between, 1.0))
