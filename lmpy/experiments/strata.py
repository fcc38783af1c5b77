"""The error strata of an experiment, and the fit of the treatments within each.

A stratum is what one term of Error() can fit beyond the terms before it. The design and the
responses are projected on it a chunk of rows at a time, and only their triangle is kept. The
projections come from sums by unit, so no dummy is ever written out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from lmpy.design.matrix import DesignMatrix
from lmpy.design.spec import DesignSpec
from lmpy.experiments.units import ErrorTerm, dummy_products, sums_by_unit, whole_data
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.householder import factor_dense, triangle
from lmpy.linalg.rank import RankRule
from lmpy.support.arrays import Array, column_squares
from lmpy.support.errors import LmpyError, listing
from lmpy.support.groups import Groups
from lmpy.support.saveable import saveable
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_CELLS

WITHIN = "Within"
# A projection this much shorter than its column is rounding noise about zero.
_NOISE = 1e-13
MAX_LINKED_CELLS = 5000
_NEGLIGIBLE = 1e-10


@saveable
@dataclass(frozen=True, eq=False)
class Stratum:
    """A space of `size` dimensions, with the fit of each response in it.

    `products` are those of the residuals. `columns` counts the design's that reach the stratum.
    """

    name: str
    size: int
    columns: int
    fits: list[Factorization]
    products: Array

    @property
    def df(self) -> int:
        """The residual degrees of freedom."""
        return self.size - self.fits[0].rank

    def of_response(self, j: int) -> "Stratum":
        """The stratum with the fit of only one of the responses."""
        return replace(self, fits=[self.fits[j]], products=self.products[j : j + 1, j : j + 1])


def fit_strata(
    spec: DesignSpec, whole: DesignMatrix, terms: Sequence[ErrorTerm], tol: float
) -> dict[ErrorTerm, Stratum]:
    """The strata that are not empty. `whole` is the shifted design, followed by the responses."""
    n, intercept = whole.n, spec.terms.intercept
    each_row = ErrorTerm(WITHIN, frozenset([WITHIN]), np.arange(n), n)
    terms = [*([whole_data(n)] if intercept else []), *terms, each_row]
    parts = row_slices(n, max(4 * whole.p, CACHED_CELLS // whole.p))
    grouped = [units for units in terms if not units.is_each_row]
    sums = sums_by_unit(grouped, lambda part: whole.dense(part).T, parts)
    projections = [project(terms[: j + 1], sums) for j in range(len(terms))]
    sizes = np.diff([0, *(projection.rank for projection in projections)]).tolist()
    live = [j for j, size in enumerate(sizes) if size]
    steps = [projections[j] for j in live]
    triangles = [np.zeros((0, whole.p))] * len(live)
    for found in ordered_map(lambda part: _triangles(whole, steps, part), parts, "aov"):
        triangles = [_joined(a, b) for a, b in zip(triangles, found)]
    live, triangles = live[intercept:], triangles[intercept:]
    norms = np.sqrt(sum((column_squares(r) for r in triangles), np.zeros(whole.p)))
    floors = np.where(np.arange(whole.p) < spec.p, max(tol, 1e-11), 100 * _NOISE) * norms
    return {
        terms[j]: _fit(terms[j].label, sizes[j], r, floors, spec.p, tol)
        for j, r in zip(live, triangles)
    }


def _triangles(whole: DesignMatrix, projections: list["Projection"], part: slice) -> list[Array]:
    """Each stratum's triangle for some rows. Most columns miss a stratum, and are passed over."""
    columns = whole.dense(part).T
    floors = _NOISE**2 * column_squares(columns.T)
    fits = [np.zeros(()), *(projection.fitted(columns, part) for projection in projections)]
    found = []
    for below, above in pairwise(fits):
        inside = above - below
        present = column_squares(inside.T) > floors
        small = triangle(inside[present].T)
        r = np.zeros((len(small), len(columns)))
        r[:, present] = small
        found.append(r)
    return found


def _joined(first: Array, second: Array) -> Array:
    return triangle(np.vstack([first, second])) if len(first) else second


def _fit(name: str, size: int, r: Array, floors: Array, p: int, tol: float) -> Stratum:
    present = np.sqrt(column_squares(r)) > floors
    used, k = np.flatnonzero(present[:p]), r.shape[1] - p
    chosen = np.concatenate([used, np.arange(p, p + k)])
    matrix = np.vstack([(r * present)[:, chosen], np.zeros(len(chosen))])
    rule = RankRule(max(tol, 1e-11), False, {})
    fits = factor_dense(matrix.copy(order="F"), np.zeros(len(chosen)), len(used), rule)[0]
    slopes = np.column_stack([fit.spread(fit.centred_coef) for fit in fits])
    residuals = (matrix[:, len(used) :] - matrix[:, : len(used)] @ slopes) * (size > fits[0].rank)
    products = residuals.T @ residuals
    wide = np.zeros((fits[0].rank, p))
    wide[:, used] = fits[0].r
    widened = [
        Factorization.solve(wide, used[fit.kept], fit.effects, float(rss), np.zeros(p), 0.0)
        for fit, rss in zip(fits, products.diagonal())
    ]
    return Stratum(name, size, len(used), widened, products)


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
    """The fit on these terms, of the columns whose `sums` are given.

    Where the units are nested, that is the mean over the cells of the smallest. Where they are
    crossed, the term with most cells is still taken out by its means. What the others add is a
    sparse system that falls apart into small blocks, such as one for each subject. That gives
    its exact rank at any size, of which the `Absorber` of panels has only a bound.
    """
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


def _crossed(
    base: ErrorTerm,
    inverse: Array,
    means: Array,
    rest: list[ErrorTerm],
    sums: dict[ErrorTerm, Array],
) -> Projection:
    across, own = dummy_products(base, rest)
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
        rows, columns = place[system.row[entries]], place[system.col[entries]] % width
        blocks[rows, columns] = system.data[entries]
        values, vectors = np.linalg.eigh(blocks.reshape(-1, width, width))
        live = values > _NEGLIGIBLE
        along = vectors.transpose(0, 2, 1) @ right[members].reshape(len(values), width, -1)
        along *= np.divide(1, values, out=np.zeros(values.shape), where=live)[..., None]
        solution[members] = (vectors @ along).reshape(len(members), -1)
        rank += int(live.sum())
    return solution, rank
