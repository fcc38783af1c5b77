"""How the levels of factors are tied together by the rows that they share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lmpy.support.arrays import Array
from lmpy.support.threads import row_slices

_FIRST_EDGES = 50_000
_SAMPLE = 4096
_CACHED_ROWS = 32_768


class Levels(NamedTuple):
    """Each row's level of a factor, from 0. Absorbed factors have rows at every level."""

    codes: Array
    size: int

    def sums(self, values: Array | None) -> Array:
        """The sum of the values at each level; with None, the number of rows."""
        return np.bincount(self.codes, values, self.size).astype(float, copy=False)

    def example(self, values: Array) -> Array:
        """For each level, the value of one of its rows."""
        found = np.zeros(self.size, dtype=values.dtype)
        found[self.codes] = values
        return found

    def subtract(self, values: Array, by_level: Array, times: Array | None = None) -> None:
        """Take each row's entry of `by_level`, times any further values, from `values` in place."""
        for rows in row_slices(len(values), _CACHED_ROWS):
            part = by_level.take(self.codes[rows])
            values[rows] -= part if times is None else np.multiply(part, times[rows], out=part)

    def is_within(self, outer: Array) -> bool:
        """Whether all the rows of a level share their code in `outer`."""
        if outer is self.codes:
            return True
        for rows in (slice(_SAMPLE), slice(None)):  # a few rows usually show that they do not
            some = Levels(self.codes[rows], self.size)
            if not np.array_equal(some.example(outer[rows]).take(some.codes), outer[rows]):
                return False
        return True


def cross_table(a: Levels, b: Levels, weights: Array | None) -> Any:
    """The weight at each pair of levels: an array if most pairs can occur, else a sparse one."""
    n = len(a.codes)
    if a.size * b.size <= 2 * n + 10_000:
        cells = a.codes * b.size
        cells += b.codes
        return Levels(cells, a.size * b.size).sums(weights).reshape(a.size, b.size)
    index = np.int32 if n < 2**31 else np.int64
    places = a.codes.astype(index), b.codes.astype(index)
    values = np.ones(n) if weights is None else weights
    return sparse.coo_array((values, places), shape=(a.size, b.size)).tocsr()


def components(a: Levels, b: Levels) -> Levels:
    """For each level of `b`, the set of levels that it is connected with through those of `a`."""
    anchors = a.example(b.codes)
    count, labels = b.size, np.arange(b.size)
    # Most graphs are connected long before their last row.
    for rows in (slice(_FIRST_EDGES), slice(_FIRST_EDGES, None)):
        if count == 1:
            break
        ends = labels[anchors].take(a.codes[rows]), labels.take(b.codes[rows])
        apart = np.flatnonzero(ends[0] != ends[1])
        edges = np.ones(len(apart)), (ends[0][apart], ends[1][apart])
        graph = sparse.coo_array(edges, shape=(count, count))
        count, merged = csgraph.connected_components(graph, directed=False)
        labels = merged[labels].astype(np.intp)
    return Levels(labels, count)


def singletons(factors: Sequence[Levels], counts: Sequence[Array]) -> Array:
    """The rows that are alone in a level, or become so once such rows are set aside.

    A level keeps the sum of its rows' positions, which names its last row without a search.
    """
    if not any((count == 1).any() for count in counts):
        return np.zeros(0, dtype=np.intp)
    positions = np.arange(len(factors[0].codes), dtype=float)
    left, sums = [count.copy() for count in counts], [f.sums(positions) for f in factors]
    touched, found = [np.arange(f.size) for f in factors], []
    while True:
        alone = [total[some[count[some] == 1]] for count, total, some in zip(left, sums, touched)]
        found.append(rows := np.unique(np.concatenate(alone)).astype(np.intp))
        if not len(rows):
            return np.concatenate(found)
        touched = [f.codes[rows] for f in factors]
        for count, total, levels in zip(left, sums, touched):
            np.subtract.at(count, levels, 1.0)
            np.subtract.at(total, levels, positions[rows])
