"""Projections on the terms of Error(), from sums by group. No dummy is ever written out.

Where the units are nested, the projection on the first few terms is the mean over the cells of
the last. Where they are crossed, the term with most cells is still taken out by its means. What
the others add is a sparse system that falls apart into small blocks, such as one for each subject.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing
from lmpy.support.groups import Groups

MAX_LINKED_CELLS = 5000
_NEGLIGIBLE = 1e-10


@dataclass(eq=False)
class ErrorTerm(Groups):
    """A term of Error(): each row's cell, and the `variables` that make it.

    With `covariates` it stands for a slope in each cell, on `values`, their product.
    """

    label: str
    variables: frozenset[str]
    codes: Array
    count: int
    covariates: frozenset[str] = frozenset()
    values: Array | None = None

    @property
    def is_each_row(self) -> bool:
        """Whether it can fit every row exactly."""
        return self.count == len(self.codes) and self.values is None

    def refines(self, other: "ErrorTerm") -> bool:
        """Whether each of its cells lies within one of the other's."""
        if other.variables <= self.variables:
            return True
        return self.count >= other.count and self.is_within(other.codes)

    def spans(self, other: "ErrorTerm") -> bool:
        """Whether it can fit whatever the other can."""
        return self.is_each_row or (self.covariates == other.covariates and self.refines(other))

    def add_up(self, columns: Array, part: slice, sums: Array) -> None:
        """Add some rows of k columns, given as k x rows, to their k x cells sums."""
        codes = self.codes[part]
        for column, total in zip(self._scaled(columns, part), sums):
            np.add.at(total, codes, column)

    def spread(self, table: Array, part: slice) -> Array:
        """From k x cells coefficients to their fit in some rows."""
        return self._scaled(table.take(self.codes[part], axis=1), part)

    def _scaled(self, columns: Array, part: slice) -> Array:
        return columns if self.values is None else columns * self.values[part]


@dataclass
class Projection:
    """The fit of k columns on some terms: a table of coefficients for each, and their `rank`.

    Without `tables` the fit is exact.
    """

    rank: int
    tables: dict[ErrorTerm, Array] | None

    def fitted(self, columns: Array, part: slice) -> Array:
        """The fit to some rows of the columns."""
        if self.tables is None:
            return columns
        first, *rest = (units.spread(table, part) for units, table in self.tables.items())
        return sum(rest, first)


def project(terms: Sequence[ErrorTerm], sums: dict[ErrorTerm, Array]) -> Projection:
    """The fit on these terms, of the columns whose `sums` are given."""
    needed: list[ErrorTerm] = []
    for units in terms:
        if not any(other.spans(units) for other in needed):
            needed = [*(other for other in needed if not units.spans(other)), units]
    base = max(needed, key=lambda units: (units.values is None, units.count))
    if base.is_each_row:
        return Projection(base.count, None)
    squares = base.sizes if base.values is None else np.bincount(base.codes, base.values**2)
    inverse = np.divide(1, squares, out=np.zeros(base.count), where=squares > 0)
    means, rank = sums[base] * inverse, np.count_nonzero(squares)
    if not (rest := [units for units in needed if units is not base]):
        return Projection(int(rank), {base: means})
    return _crossed(base, inverse, means, rest, sums)


def dummies(terms: Sequence[ErrorTerm]) -> Any:
    """A sparse matrix with a column for each cell of each term."""
    from scipy import sparse

    n = len(terms[0].codes)
    starts = np.cumsum([0, *(units.count for units in terms)])
    places = np.column_stack([units.codes + start for units, start in zip(terms, starts)])
    values = np.column_stack([np.ones(n) if u.values is None else u.values for u in terms])
    rows = np.arange(0, places.size + 1, len(terms))
    return sparse.csr_array((values.ravel(), places.ravel(), rows), shape=(n, starts[-1]))


def _crossed(
    base: ErrorTerm,
    inverse: Array,
    means: Array,
    rest: list[ErrorTerm],
    sums: dict[ErrorTerm, Array],
) -> Projection:
    others = dummies(rest)
    across, own = dummies([base]).T @ others, others.T @ others
    on_base = across.multiply(inverse[:, None]).tocsr()
    right = np.hstack([sums[units] for units in rest]).T - across.T @ means.T
    scale = 1 / np.sqrt(np.where(own.diagonal() > 0, own.diagonal(), 1.0))
    system = (own - across.T @ on_base).tocoo()
    system.data *= scale[system.row] * scale[system.col]
    solution, rank = _solve_by_blocks(system, right * scale[:, None], [base, *rest])
    solution *= scale[:, None]
    tables = np.split(solution.T, np.cumsum([units.count for units in rest[:-1]]), axis=1)
    found = {base: means - (on_base @ solution).T, **dict(zip(rest, tables))}
    contiguous = {units: np.ascontiguousarray(table) for units, table in found.items()}
    return Projection(int(np.count_nonzero(inverse)) + rank, contiguous)


def _solve_by_blocks(system: Any, right: Array, terms: list[ErrorTerm]) -> tuple[Array, int]:
    """A solution of a singular system, and its rank. Blocks of one size are solved together."""
    from scipy.sparse.csgraph import connected_components

    block = connected_components(system, directed=False)[1]
    size = np.bincount(block)[block]
    if size.max() > MAX_LINKED_CELLS:
        raise LmpyError(
            f"{listing([units.label for units in terms])} are crossed in a block of "
            f"{size.max():,} levels; the limit is {MAX_LINKED_CELLS:,}."
        )
    order = Groups(block).order()
    solution, rank, place = np.zeros(right.shape), 0, np.empty(len(block), dtype=np.intp)
    for width in np.unique(size).tolist():
        members, entries = order[size[order] == width], size[system.row] == width
        place[members] = np.arange(len(members))
        blocks = np.zeros((len(members), width))
        blocks[place[system.row[entries]], place[system.col[entries]] % width] = system.data[
            entries
        ]
        values, vectors = np.linalg.eigh(blocks.reshape(-1, width, width))
        live = values > _NEGLIGIBLE
        along = vectors.transpose(0, 2, 1) @ right[members].reshape(len(values), width, -1)
        along *= np.divide(1, values, out=np.zeros(values.shape), where=live)[..., None]
        solution[members] = (vectors @ along).reshape(len(members), -1)
        rank += int(live.sum())
    return solution, rank
