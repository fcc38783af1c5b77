"""Errors in which each row depends on the rest only through the one before it.

That is AR(1), and exponential decay along one coordinate. With r the correlation across the gap
before a row, the row is whitened to (u - r u_before) / sqrt(1 - r^2). Rows that follow equal
gaps get the same combination of two vectors, so a few rows with the same cross-products can
stand for them all. After one pass over the data, the likelihood costs nothing that grows with n.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from lmpy.estimators.gls.structure import Columns, CorrelationRoot, Search, Whitener
from lmpy.support.arrays import Array
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_CELLS

_FEW_ROWS = 256


@dataclass(eq=False)
class Serial:
    """The rows in `order`, and the gap before each, which is infinite at the start of a group."""

    order: Array
    gaps: Array
    searches: dict[str, Search]
    unit: str | None = None
    """The step of a series of dates, such as "month"."""

    def _links(self, values: Array, gaps: Array) -> tuple[Array, Array]:
        """One less the correlation across each gap, and the spread that it leaves."""
        decays = "range" in self.searches
        slack = -np.expm1(-gaps / values[0]) if decays else 1 - values[0] ** gaps
        return slack, np.sqrt(slack * (2 - slack))

    def whitener(self, columns: Columns, width: int) -> Whitener:
        codes, gaps = pd.factorize(self.gaps)
        counts = np.bincount(codes)
        common = counts > max(_FEW_ROWS, 2 * width)
        rare = np.flatnonzero(~common[codes])
        blocks, kinds = [self._pairs(columns, rare)], [codes[rare]]
        for code in np.flatnonzero(common):
            blocks.append(self._condensed(columns, np.flatnonzero(codes == code), width))
            kinds.append(np.full(2 * width, code))
        changes, before = np.hsplit(np.vstack(blocks), 2)
        kind = np.concatenate(kinds)

        def whiten(values: Array) -> tuple[Array, float]:
            slack, spread = self._links(values, gaps)
            rows = (changes + slack[kind, None] * before) / spread[kind, None]
            return rows, 2 * float(counts @ np.log(spread))

        return whiten

    def _pairs(self, columns: Columns, places: Array) -> Array:
        """Each row's change from the one before, which keeps its digits as r nears 1, and that."""
        before = columns(self.order[places - 1])
        return np.hstack([columns(self.order[places]) - before, before])

    def _condensed(self, columns: Columns, places: Array, width: int) -> Array:
        parts = [places[part] for part in row_slices(len(places), max(1024, CACHED_CELLS // width))]
        pairs = partial(self._pairs, columns)
        gram = reduce(np.add, ordered_map(lambda part: (p := pairs(part)).T @ p, parts, "gls"))
        sizes = np.sqrt(gram.diagonal())
        sizes = np.where(sizes > 0, sizes, 1.0)
        variances, directions = np.linalg.eigh(gram / np.outer(sizes, sizes))
        return np.asarray(np.sqrt(np.maximum(variances, 0))[:, None] * directions.T * sizes)

    def root(self, values: Array) -> CorrelationRoot:
        slack, spread = (part[:, None] for part in self._links(values, self.gaps))

        def times(ordered: Array) -> Array:
            bands = np.array([np.ones(len(slack)), np.roll(slack[:, 0] - 1, -1)])
            return np.asarray(lapack.dtbtrs(bands, ordered * spread, "L")[0])

        def solve(ordered: Array) -> Array:
            return np.asarray((ordered - (1 - slack) * np.roll(ordered, 1, axis=0)) / spread)

        def solve_transposed(ordered: Array) -> Array:
            scaled = ordered / spread
            return np.asarray(scaled - np.roll((1 - slack) * scaled, -1, axis=0))

        first, second, third = (
            partial(self._in_order, f) for f in (times, solve, solve_transposed)
        )
        return CorrelationRoot(first, second, third, 2 * float(np.log(spread).sum()))

    def _in_order(self, step: Callable[[Array], Array], errors: Array) -> Array:
        result = np.zeros(errors.shape)
        result[self.order] = step(errors[self.order])
        return result
