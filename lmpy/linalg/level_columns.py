"""Columns that belong to the levels of factors, and how the rows tie those levels together."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lmpy.support.arrays import Array
from lmpy.support.groups import Groups

_FIRST_EDGES = 50_000
# A slope is left out of a level where less than these shares remain of its spread, or its size.
_OF_SPREAD, _OF_SIZE = 1e-7, 1e-14


class LevelColumns(NamedTuple):
    """A column for each level of a factor: its dummy, times any `slope` variable.

    With `contrasts`, a sparse matrix that has a row for each level, the columns are the dummies
    times that matrix.
    """

    groups: Groups
    slope: Array | None = None
    contrasts: Any = None

    @property
    def is_plain(self) -> bool:
        """Whether these are just the factor's dummies."""
        return self.slope is None and self.contrasts is None

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.groups.count if self.contrasts is None else int(self.contrasts.shape[1])

    def by_level(self, coefficients: Array) -> Array:
        """The columns' coefficients, or a matrix of them, as the effect of each level."""
        return coefficients if self.contrasts is None else self.contrasts @ coefficients

    def sums(self, weighted: Array) -> Array:
        """The columns' products with a vector, which is given times the weights."""
        sums = self.groups.sums(product_of(weighted, self.slope))
        return sums if self.contrasts is None else self.contrasts.T @ sums

    def squares(self, weights: Array | None) -> Array:
        """The weighted sum of squares of each column."""
        values = product_of(weights, self.slope, self.slope)
        sums = self.groups.sizes.astype(float) if values is None else self.groups.sums(values)
        return sums if self.contrasts is None else self.contrasts.power(2).T @ sums

    def crossed_with(self, other: "LevelColumns", weights: Array | None) -> Any:
        """The weighted products with other columns, as an array or a sparse one."""
        table = _cross_table(
            self.groups, other.groups, product_of(weights, self.slope, other.slope)
        )
        table = table if self.contrasts is None else self.contrasts.T @ table
        return table if other.contrasts is None else table @ other.contrasts

    def take_out(self, values: Array, weights: Array | None, squares: Array) -> Array:
        """Take each level's own fit from a vector in place, and give its coefficient."""
        shares = self.sums(product_of(values, weights)) / np.where(squares > 0, squares, np.inf)
        self.groups.subtract(values, shares, self.slope)
        return np.asarray(shares)


class LevelBasis:
    """Some `LevelColumns`, of which those of one factor are made orthogonal within each level.

    `terms` has them factor by factor, and `squares` has their sums of squares. The `leading` terms
    are those of the factor with most columns. A column that earlier ones explain is zero.
    """

    def __init__(self, given: Sequence[LevelColumns], weights: Array | None) -> None:
        factors = _by_factor(given)
        self.weights, self.leading = weights, len(factors[0])
        self.terms: list[LevelColumns] = []
        self.squares: list[Array] = []
        self._places = [i for own in factors for i in own]
        # A step took from each level of a later term some multiple of an earlier term.
        self._steps: list[tuple[int, int, Array]] = []
        for term in (given[i] for i in self._places):
            if term.slope is None:
                self.terms.append(term)
                self.squares.append(term.squares(weights))
            else:
                self._add_slope(term.groups, term.slope)

    def _add_slope(self, groups: Groups, slope: Array) -> None:
        """Add what its factor's earlier terms leave of a slope, or zero where that is noise."""
        column = LevelColumns(groups, values := np.array(slope, dtype=float))
        earlier = [i for i, term in enumerate(self.terms) if term.groups is groups]
        later, floor = len(self.terms), np.zeros(groups.count)
        if has_constant := bool(earlier) and self.terms[earlier[0]].is_plain:
            # Less one of its own values, a level's variable loses no digits.
            groups.subtract(values, origins := groups.example(values))
            self._steps.append((later, earlier[0], origins))
            floor = np.square(_OF_SIZE * origins) * self.squares[earlier[0]]
        if follows_slopes := len(earlier) > has_constant:
            floor += _OF_SPREAD**2 * column.squares(self.weights)
        # Gram and Schmidt's steps need repeating when columns may be nearly parallel.
        for i in earlier * (1 + follows_slopes):
            shares = self.terms[i].take_out(values, self.weights, self.squares[i])
            self._steps.append((later, i, shares))
        is_left = (squares := column.squares(self.weights)) > floor
        if not is_left.all():
            values *= is_left[groups.codes]
        self.terms.append(column)
        self.squares.append(squares * is_left)

    def as_given(self, effects: Sequence[Array]) -> list[Array]:
        """The effects by level of the given terms that add up to these effects of `terms`."""
        found = list(effects)
        for later, earlier, shares in reversed(self._steps):
            found[earlier] = found[earlier] - shares * found[later]
        return [found[i] for i in np.argsort(self._places)]


def _by_factor(terms: Sequence[LevelColumns]) -> list[list[int]]:
    """The positions of each factor's terms, the plain one first, from most columns to fewest."""
    found: dict[int, list[int]] = {}
    for i in sorted(range(len(terms)), key=lambda i: not terms[i].is_plain):
        found.setdefault(id(terms[i].groups), []).append(i)

    def size(own: list[int]) -> int:
        return len(own) * terms[own[0]].groups.count * (terms[own[0]].contrasts is None)

    return sorted(found.values(), key=size, reverse=True)


def column_spans(terms: Sequence[LevelColumns]) -> list[slice]:
    """The place of each term's columns, when all are side by side."""
    return [slice(*ends) for ends in pairwise([0, *accumulate(term.width for term in terms)])]


def product_of(*columns: Array | None) -> Any:
    """The product of columns, among which None stands for ones."""
    given = [column for column in columns if column is not None]
    return reduce(np.multiply, given) if given else None


def _cross_table(a: Groups, b: Groups, weights: Array | None) -> Any:
    """The weight at each pair of levels: an array if most pairs can occur, else a sparse one."""
    if a is b:
        return sparse.diags_array(a.sums(weights), format="csr")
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


def singletons(factors: Sequence[Groups]) -> Array:
    """The rows that are alone in a level, or become so once such rows are set aside.

    A level keeps the sum of its rows' positions, which names its last row without a search.
    """
    if not any((f.sizes == 1).any() for f in factors):
        return np.zeros(0, dtype=np.intp)
    positions = np.arange(len(factors[0].codes), dtype=float)
    left, sums = [f.sizes.copy() for f in factors], [f.sums(positions) for f in factors]
    touched, found = [np.arange(f.count) for f in factors], []
    while True:
        alone = [total[some[count[some] == 1]] for count, total, some in zip(left, sums, touched)]
        found.append(rows := np.unique(np.concatenate(alone)).astype(np.intp))
        if not len(rows):
            return np.concatenate(found)
        touched = [f.codes[rows] for f in factors]
        for count, total, levels in zip(left, sums, touched):
            np.subtract.at(count, levels, 1)
            np.subtract.at(total, levels, positions[rows])
