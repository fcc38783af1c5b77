"""How the levels of factors are tied together by the rows that they share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lmpy.support.arrays import Array
from lmpy.support.groups import Groups

_FIRST_EDGES = 50_000


def cross_table(a: Groups, b: Groups, weights: Array | None) -> Any:
    """The weight at each pair of levels: an array if most pairs can occur, else a sparse one."""
    n = len(a.codes)
    if a.count * b.count <= 2 * n + 10_000:
        cells = a.codes * b.count
        cells += b.codes
        return Groups(cells, a.count * b.count).sums(weights).reshape(a.count, b.count)
    index = np.int32 if n < 2**31 else np.int64
    places = a.codes.astype(index), b.codes.astype(index)
    values = np.ones(n) if weights is None else weights
    return sparse.coo_array((values, places), shape=(a.count, b.count)).tocsr()


def components(a: Groups, b: Groups) -> Groups:
    """For each level of `b`, the set of levels that it is connected with through those of `a`."""
    anchors = a.example(b.codes)
    count, labels = b.count, np.arange(b.count)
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
    return Groups(labels, count)


def singletons(factors: Sequence[Groups], counts: Sequence[Array]) -> Array:
    """The rows that are alone in a level, or become so once such rows are set aside.

    A level keeps the sum of its rows' positions, which names its last row without a search.
    """
    if not any((count == 1).any() for count in counts):
        return np.zeros(0, dtype=np.intp)
    positions = np.arange(len(factors[0].codes), dtype=float)
    left, sums = [count.copy() for count in counts], [f.sums(positions) for f in factors]
    touched, found = [np.arange(f.count) for f in factors], []
    while True:
        alone = [total[some[count[some] == 1]] for count, total, some in zip(left, sums, touched)]
        found.append(rows := np.unique(np.concatenate(alone)).astype(np.intp))
        if not len(rows):
            return np.concatenate(found)
        touched = [f.codes[rows] for f in factors]
        for count, total, levels in zip(left, sums, touched):
            np.subtract.at(count, levels, 1.0)
            np.subtract.at(total, levels, positions[rows])
