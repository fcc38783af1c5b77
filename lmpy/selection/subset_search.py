"""The searches for the best subsets of some columns: forward, backward and exhaustive.

The exhaustive search is by branch and bound, over whole batches of nodes. A node is a set of
columns, of which some are fixed and the others free. Its child j drops the j-th free column and
fixes those before it, so each subset is met once. Dropping columns never lowers the RSS: a child
that is no better than the best subset of each size below it ends its branch. The free columns are
sorted by the cost of dropping them, so that the largest branches get the highest bounds, and the
forward search sets the first bounds.

A node holds only its free columns' rows of the inverse factor. A row's product with the
effects is the column's coefficient, and dropping a column projects its row out of the others.
No cross-product is formed, so the condition number is never squared.
"""

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lmpy.linalg.factorization import invert_upper
from lmpy.linalg.householder import triangle
from lmpy.support.arrays import Array
from lmpy.support.threads import progress
from lmpy.support.tuning import CACHED_CELLS

MAX_COLUMNS = 62
# A subset must win by more than rounding, so that of equivalent ones the first stays.
_MARGIN = 1 - 1e-12


class BestSoFar:
    """For each size from 1 to `largest`, the `count` subsets of the smallest RSS.

    A subset is an integer whose bits are its columns. `bounds[size]` is the RSS to beat.
    """

    def __init__(self, columns: int, largest: int, count: int) -> None:
        self.largest, self.count = largest, count
        self.best: list[list[tuple[float, int]]] = [[] for _ in range(columns + 1)]
        self.bounds = np.full(columns + 1, -np.inf)
        self.bounds[1 : largest + 1] = np.inf

    def offer(self, size: int, rss: Array, subsets: Array) -> None:
        """Keep those of these distinct subsets that are among the best of their size."""
        if self.count == 1:
            chosen = [int((rss * _MARGIN <= rss[rss.argmin()]).argmax())]
        else:
            better = np.flatnonzero(rss < self.bounds[size])
            chosen = better[rss[better].argsort(kind="stable")[: self.count]].tolist()
        entries = self.best[size]
        for i in chosen:
            value, subset = float(rss[i]), int(subsets[i])
            if value < self.bounds[size] and all(subset != known for _, known in entries):
                insort(entries, (value, subset))
                del entries[self.count :]
                if len(entries) == self.count:
                    self.bounds[size] = entries[-1][0] * _MARGIN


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
        pick = (gains >= gains[gains.argmax()] * _MARGIN).argmax()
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


@dataclass(eq=False)
class _Nodes:
    """Nodes of one size. `rows[i]` and `bits[i]` describe `free[i]` columns, then padding."""

    size: int
    rss: Array
    subsets: Array
    free: Array
    bits: Array
    rows: Array


def exhaustive(problem: Problem, leaders: BestSoFar) -> None:
    """Fill `leaders` with the best subsets of all."""
    forward(problem, leaders)
    batches = (
        batch
        for fixed, free in _independent_sets(problem, [], list(range(len(problem.floors))))
        for batch in _from_root(problem, leaders, fixed, free)
    )
    for _ in progress(batches, None, "regsubsets"):
        pass


def _independent_sets(
    problem: Problem, fixed: list[int], free: list[int]
) -> Iterator[tuple[list[int], list[int]]]:
    """Roots without aliased columns. A usable subset lacks some column of each dependence."""
    columns = fixed + free
    r = triangle(np.asfortranarray(problem.matrix[:, columns]))
    remainders = np.append(np.abs(r.diagonal()), np.zeros(len(columns) - len(r)))
    aliased = np.flatnonzero(remainders <= problem.floors[columns])
    if not len(aliased):
        yield fixed, free
        return
    last = aliased[0]
    parts = np.linalg.solve(r[:last, :last], r[:last, last]) * np.linalg.norm(r[:, :last], axis=0)
    involved = [*np.flatnonzero(np.abs(parts) > problem.floors[columns[last]]), last]
    branches = [columns[i] for i in reversed(involved) if i >= len(fixed)]
    for j in range(len(branches)):
        rest = [column for column in free if column not in branches[: j + 1]]
        yield from _independent_sets(problem, fixed + branches[:j], rest)


def _from_root(
    problem: Problem, leaders: BestSoFar, fixed: list[int], free: list[int]
) -> Iterator[None]:
    columns = np.array(fixed + free, dtype=np.int64)
    inverse, effects, rss = problem.inverse(columns)
    bits, skip = 1 << columns, len(fixed)
    root = _Nodes(
        len(columns),
        np.array([rss]),
        bits.sum(keepdims=True),
        np.array([len(free)]),
        bits[None, skip:],
        inverse[None, skip:, skip:],
    )
    leaders.offer(root.size, root.rss, root.subsets)
    if free:
        yield from _descend(root, effects[skip:], leaders)


def _descend(nodes: _Nodes, effects: Array, leaders: BestSoFar) -> Iterator[None]:
    """Offer the nodes' children to the leaders, and search below the promising ones."""
    count, width, depth = nodes.rows.shape
    rows, size = nodes.rows.reshape(-1, depth), nodes.size - 1
    real = np.arange(width) < nodes.free[:, None]
    norms = np.einsum("ij,ij->i", rows, rows)
    costs = np.full((count, width), np.inf)
    np.divide(
        (rows @ effects).reshape(count, width) ** 2, norms.reshape(count, width), costs, where=real
    )
    # Cheapest first: the child at place j then has the j columns before it still free.
    order = costs.argsort(axis=1) + np.arange(0, count * width, width)[:, None]
    rss, bits = nodes.rss[:, None] + costs.take(order), nodes.bits.take(order)
    subsets = nodes.subsets[:, None] - bits
    leaders.offer(size, rss.ravel(), subsets.ravel())
    yield
    free, parents = (rss < _to_beat(leaders, size, width)).T.nonzero()
    start = 0
    while start < len(free):
        end = start + _batch_length(free[start:], CACHED_CELLS // depth)
        j, i, start = free[start:end], parents[start:end], end
        dropped = order[i, j]
        pivots, kept = rows.take(dropped, axis=0), rows.take(order[i, : j[-1]], axis=0)
        shares = np.einsum("ijk,ik->ij", kept, pivots) / norms[dropped, None]
        kept -= np.einsum("ij,ik->ijk", shares, pivots)
        children = _Nodes(size, rss[i, j], subsets[i, j], j, bits[i, : j[-1]], kept)
        yield from _descend(children, effects, leaders)


def _batch_length(free: Array, limit: int) -> int:
    """How many nodes, of rising widths, fit in `limit` rows when padded to the widest."""
    if len(free) * free[-1] <= limit:
        return len(free)
    return max(1, int((np.arange(1, len(free) + 1) * free).searchsorted(limit)))


def _to_beat(leaders: BestSoFar, size: int, width: int) -> Array:
    """For a node of this size with j free columns, the loosest bound of the sizes below it."""
    loosest = np.maximum.accumulate(leaders.bounds[size - width + 1 : size][::-1])
    return np.concatenate(([-np.inf], loosest))
