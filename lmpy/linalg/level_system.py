"""The normal equations for the levels of factors, once the largest has been eliminated exactly.

With D for the other factors' columns, C for their products with those of the largest, and N for the
sums of squares of the latter, the equations are S a = b with S = D'WD - C' N^-1 C. S is singular,
and b is consistent. For plain dummies, S is the Laplacian of a graph on each factor's levels. Its
components then tell which levels are free, and its entries need no subtraction.

Up to `MAX_DENSE` levels, S is factored densely. Beyond that the factors with few levels, such as
years, are a dense border around a sparse core, and the methods are tried in order of cost:

1. conjugate gradients without forming the core, which suits a well-connected design;
2. the same on the core, helped by a spanning tree, unless it is so narrow a band that the next is
   quicker;
3. a sparse factorization, which suits the chains on which iteration stalls.

Iteration must reach a tolerance that is near rounding error. A factorization's answer is
refined from the rows until it does.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from lmpy.linalg.factorization import invert_upper
from lmpy.linalg.level_columns import LevelBasis, LevelColumns, column_spans, components
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups
from lmpy.support.threads import blas_for, blas_for_product, ordered_map

MAX_DENSE = 1000
"""The most columns of a dense S. With slopes, for which iteration is slower, it is twice this."""
_MAX_BORDER = 300
_TRIAL_STEPS, _MAX_STEPS = 60, 8000
_NARROW_BAND_FLOPS = 1e9
_MAX_CORE_ENTRIES = 2e8
_RIDGE = 1e-12
# Weights that differ by less than this factor cannot pass for a dependence among slopes.
_UNEQUAL = 1e4
_NO_PIVOT, _SAFE_PIVOT = 1e-9, 1e-2

Operator: TypeAlias = Callable[[Array], Array]
Method: TypeAlias = Callable[[Array, float], Array | None]
"""From a right-hand side and a tolerance to the solution, or None if it was not reached."""

UNSOLVED = (
    "The effects of the absorbed factors did not converge: their levels are too weakly "
    "connected, or the weights too unequal."
)


def as_dense(table: Any) -> Array:
    """A table that may be sparse."""
    return np.asarray(table.toarray() if sparse.issparse(table) else table)


def independent_levels(products: Array, scale: Array) -> Array:
    """A largest set of columns whose cross-products are not singular, judged against `scale`."""
    live = np.flatnonzero(products.diagonal() > _NO_PIVOT * scale)
    if not len(live):
        return live
    roots = np.sqrt(scale[live])
    scaled = products[np.ix_(live, live)] / np.outer(roots, roots)
    _, order, rank, _ = lapack.dpstrf(scaled, tol=_NO_PIVOT)
    return np.sort(live[order[:rank] - 1])


def whitener_of(products: Array, free: Array) -> Array:
    """The matrix that makes the `free` columns with these cross-products orthonormal."""
    matrix = np.zeros((len(products), len(free)))
    with blas_for(len(free) ** 3):
        triangle, failure = lapack.dpotrf(products[np.ix_(free, free)])
        if failure:
            raise LmpyError(UNSOLVED)
        matrix[free] = invert_upper(triangle)
    return matrix


class LevelSystem:
    """The equations for the `others` among some terms, given those of the `first` factor."""

    def __init__(self, terms: Sequence[LevelColumns], weights: Array | None) -> None:
        self.given, self.weights = terms, weights
        self.basis = basis = LevelBasis(terms, weights)
        self.first, self.others = basis.terms[: basis.leading], basis.terms[basis.leading :]
        self.is_plain = all(term.is_plain for term in terms)
        totals = np.concatenate(basis.squares[: basis.leading])
        self.totals = np.where(totals > 0, totals, np.inf)
        self.squares = np.concatenate([np.zeros(0), *basis.squares[basis.leading :]])
        self.spans, self.size = column_spans(self.others), len(self.squares)
        tasks = [partial(self._link, term) for term in self.others]
        if self.is_plain:
            tasks += [partial(components, self.first[0].groups, t.groups) for t in self.others]
        made = list(ordered_map(lambda task: task(), tasks))
        self.links: list[Any] = made[: len(self.others)]
        self.components: list[Groups] = made[len(self.others) :]

    def _link(self, term: LevelColumns) -> Any:
        """One term's columns of C."""
        tables = [one.crossed_with(term, self.weights) for one in self.first]
        if len(tables) == 1:
            return tables[0]
        return sparse.vstack(tables, "csr") if sparse.issparse(tables[0]) else np.vstack(tables)

    @property
    def is_dense(self) -> bool:
        """Whether S is small enough to factor whole, which gives its rank and the leverages."""
        return self.size <= MAX_DENSE * (1 if self.is_plain else 2)

    @property
    def rank_is_exact(self) -> bool:
        """Whether `rank` is more than a bound."""
        return self.is_dense or (self.is_plain and len(self.others) == 1)

    @cached_property
    def rank(self) -> int:
        """The number of effects that can be estimated, or else a bound that is a little high.

        For the bound, a plain factor loses a level for each component that it forms with an earlier
        one, taking the one with which it forms most.
        """
        first = int(np.isfinite(self.totals).sum())
        if self.is_dense:
            return first + len(self._free)
        plain = [term.groups for term in self.basis.terms if term.is_plain]
        with_largest = self.components or [components(plain[0], f) for f in plain[1:]]
        lost = [
            max([own.count, *(components(g, plain[i]).count for g in plain[1:i])])
            for i, own in enumerate(with_largest, 1)
        ]
        return first + int(np.count_nonzero(self.squares)) - sum(lost)

    def first_effects(self, effects: Array) -> Array:
        """The coefficients of the first factor's columns in the others' effects."""
        sums = sum(link @ effects[span] for link, span in zip(self.links, self.spans))
        return np.asarray(sums / self.totals)

    def methods(self) -> Iterator[tuple[Method, bool]]:
        """Each method in order of cost, and whether its answer needs no refinement.

        A tolerance is on the scale of the rows' norm. To ask for one method too many is an error.
        """
        if self.is_dense:
            whitener, free = self.whitener, self._free
            left = 1 / (np.square(whitener[free].diagonal()) * self._dense_scale[free])
            yield lambda side, _: whitener @ (side @ whitener), bool((left > _SAFE_PIVOT).all())
        else:
            yield from self._sparse_methods()
        raise LmpyError(UNSOLVED)

    def _sparse_methods(self) -> Iterator[tuple[Method, bool]]:
        iterate = partial(conjugate_gradients, self._consistent)
        entries = sum(np.square(np.diff(one.indptr), dtype=float).sum() for one in self._core_links)
        if entries > 2 * len(self.first[0].groups.codes):
            affordable = entries <= _MAX_CORE_ENTRIES
            steps = _TRIAL_STEPS if affordable else _MAX_STEPS
            times = self._bordered(self._unformed_core())
            yield partial(iterate, self._with_border(self._by_diagonal()), times, steps), True
            if self.is_plain and not affordable:
                return
        if band_flops(self._core) > _NARROW_BAND_FLOPS:
            # A tree helps only a graph, and slopes make the formed core dear to multiply by.
            helper = self._by_tree() if self.is_plain else self._by_diagonal()
            times = self._bordered(self._core.dot if self.is_plain else self._unformed_core())
            yield partial(iterate, self._with_border(helper), times, _MAX_STEPS), True
        factored = self._direct
        yield lambda side, _: factored(side), False

    # The entries of S

    def _through_first(self, i: int, j: int) -> Any:
        link = self.links[j]
        if sparse.issparse(link):
            return self.links[i].T @ link.multiply(1 / self.totals[:, None]).tocsr()
        with blas_for_product(2.0 * link.size * self.links[i].shape[1]):
            return self.links[i].T @ (link / self.totals[:, None])

    def _block(self, i: int, j: int, form: Callable[[Any], Any]) -> Any:
        shared = form(self._through_first(i, j))
        if i != j or not self.is_plain:
            return form(self.others[i].crossed_with(self.others[j], self.weights)) - shared
        # Each row sums to zero, which gives the diagonal without cancellation.
        shared = shared - form(sparse.diags_array(shared.diagonal()))
        return form(sparse.diags_array(shared.sum(axis=1))) - shared

    def _blocks(self, chosen: range, form: Callable[[Any], Any]) -> list[list[Any]]:
        upper = {(i, j): self._block(i, j, form) for i in chosen for j in chosen if i <= j}
        return [[upper[i, j] if i <= j else upper[j, i].T for j in chosen] for i in chosen]

    # Few levels

    @cached_property
    def _dense(self) -> Array:
        blocks = self._blocks(range(len(self.others)), as_dense)
        return np.block(blocks) if blocks else np.zeros((0, 0))

    @property
    def _dense_scale(self) -> Array:
        """The size of the terms that make each diagonal entry, against which noise is judged."""
        return self._dense.diagonal() if self.is_plain else self.squares

    @cached_property
    def _free(self) -> Array:
        """Columns that can all be estimated. Weights must not pass for a dependence."""
        free, weights = np.ones(self.size, dtype=bool), self.weights
        for span, parts in zip(self.spans, self.components):
            free[span][parts.example(np.arange(len(parts.codes)))] = False
        kept = np.flatnonzero(free)
        if self.is_plain and len(self.others) <= 1:
            return kept
        if weights is not None and (self.is_plain or weights.max() > _UNEQUAL * weights.min()):
            return LevelSystem(self.given, None)._free
        with blas_for(len(kept) ** 3):
            products = self._dense[np.ix_(kept, kept)]
            return np.asarray(kept[independent_levels(products, self._dense_scale[kept])])

    @cached_property
    def whitener(self) -> Array:
        """For a dense S, the matrix that makes the columns orthonormal once they are swept."""
        return whitener_of(self._dense, self._free)

    # Many levels

    @cached_property
    def _core_links(self) -> list[Any]:
        """The links of the first few factors, which have too many levels for the border."""
        count = sum(self.size - span.start > _MAX_BORDER for span in self.spans)
        return [sparse.csr_array(link) for link in self.links[:count]]

    @cached_property
    def _border(self) -> tuple[Array, Array]:
        """The border's block against the core, and against itself."""
        core = range(len(self._core_links))
        border = range(len(core), len(self.others))
        if not border:
            return np.zeros((self.size, 0)), np.zeros((0, 0))
        across = np.block([[self._block(i, j, as_dense) for j in border] for i in core])
        return across, np.block(self._blocks(border, as_dense))

    @cached_property
    def _core(self) -> Any:
        blocks = self._blocks(range(len(self._core_links)), sparse.csr_array)
        return sparse.block_array(blocks, format="csr")

    @cached_property
    def _core_diagonal(self) -> Array:
        """For plain dummies, the core's diagonal, which is exactly zero for a level that shares no
        level of the first factor. For other columns, the sums of squares that bound it."""
        if not self.is_plain:
            return self.squares[: len(self._border[0])]
        parts = []
        for link in self._core_links:
            shares = np.repeat(link @ np.ones(link.shape[1]), np.diff(link.indptr))
            np.divide(link.data, shares, out=shares)
            np.subtract(1, shares, out=shares)
            shares *= link.data
            parts.append(np.bincount(link.indices, shares, link.shape[1]))
        return np.concatenate(parts)

    def _unformed_core(self) -> Operator:
        links, core = self._core_links, self.others[: len(self._core_links)]
        link = links[0] if len(links) == 1 else sparse.hstack(links, format="csr")
        blocks = [[sparse.csr_array(f.crossed_with(g, self.weights)) for g in core] for f in core]
        direct, back = sparse.block_array(blocks, format="csr"), link.T
        return lambda x: np.asarray(direct @ x - back @ (link @ x / self.totals))

    def _bordered(self, core: Operator) -> Operator:
        across, corner = self._border
        m = len(across)

        def times(x: Array) -> Array:
            top = core(x[:m]) + across @ x[m:]
            return np.concatenate([top, x[:m] @ across + corner @ x[m:]])

        return times

    def _border_inverse(self, products: Array) -> Array:
        """A generalized inverse of some cross-products of the border's columns."""
        across, corner = self._border
        scale = corner.diagonal() if self.is_plain else self.squares[len(across) :]
        inverse, free = np.zeros(products.shape), independent_levels(products, scale)
        inverse[np.ix_(free, free)] = np.linalg.inv(products[np.ix_(free, free)])
        return inverse

    def _with_border(self, core: Operator) -> Operator:
        """A preconditioner for the whole, from one for the core."""
        across, corner = self._border
        m, small = len(across), self._border_inverse(corner)
        return lambda r: np.concatenate([core(r[:m]), small @ r[m:]])

    def _by_diagonal(self) -> Operator:
        inverse = 1 / np.where(self._core_diagonal > 0, self._core_diagonal, np.inf)
        return lambda r: np.asarray(r * inverse)

    def _by_tree(self) -> Operator:
        """The diagonal with a heaviest spanning tree of each factor's levels. That factors with
        no fill, and is exact on the chains and branches that slow iteration down."""
        spans = self.spans[: len(self._core_links)]
        trees = [csgraph.minimum_spanning_tree(sparse.triu(self._core[s, s], 1)) for s in spans]
        tree, diagonal = sparse.block_diag(trees), sparse.diags_array(self._core.diagonal())
        return sparse_inverse(tree + tree.T + diagonal + self._anchors())

    def _anchors(self) -> Any:
        """A diagonal that holds each component's heaviest level at zero, and any empty column."""
        diagonal = self._core_diagonal
        added = (diagonal == 0).astype(float)
        for span, parts in zip(self.spans[: len(self._core_links)], self.components):
            order = np.argsort(-diagonal[span])
            heaviest = span.start + order[np.unique(parts.codes[order], return_index=True)[1]]
            added[heaviest] += diagonal[heaviest]
        return sparse.diags_array(added)

    def _consistent(self, side: Array) -> Array:
        """A right-hand side without the rounding error by which a component's sum is not zero."""
        side, diagonal = side.copy(), self._core_diagonal
        for span, parts in zip(self.spans[: len(self._core_links)], self.components):
            sizes = parts.sums(diagonal[span])
            excess = parts.sums(side[span]) / np.where(sizes > 0, sizes, np.inf)
            side[span] = np.where(diagonal[span] > 0, side[span], 0.0)
            side[span] -= diagonal[span] * excess[parts.codes]
        return side

    @cached_property
    def _direct(self) -> Operator:
        """An inverse of S. A tiny ridge fixes the effects that no component shows to be free."""
        across, corner = self._border
        is_one_graph = self.is_plain and len(self._core_links) == 1
        m, ridge = len(across), (0.0 if is_one_graph else _RIDGE) * self._core_diagonal
        inverse = sparse_inverse(self._core + self._anchors() + sparse.diags_array(ridge))
        through = inverse(across) if across.size else across
        small = self._border_inverse(corner - across.T @ through)

        def solve(side: Array) -> Array:
            side = self._consistent(side)
            border = small @ (side[m:] - side[:m] @ through)
            return np.concatenate([inverse(side[:m]) - through @ border, border])

        return solve

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "_direct"}


# Large, sparse, positive semidefinite equations


def sparse_inverse(matrix: Any) -> Operator:
    """The inverse of a positive definite matrix, factored in an order that keeps it sparse."""
    options = {"SymmetricMode": True}
    factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    return lambda side: np.asarray(factor.solve(side))


def band_flops(matrix: Any) -> float:
    """The cost of factoring within the envelope that an ordering for a narrow band leaves."""
    order = csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
    place, entries = np.argsort(order), matrix.tocoo()
    widths = np.zeros(len(order), dtype=place.dtype)
    np.maximum.at(widths, entries.row, place[entries.row] - place[entries.col])
    return float(np.square(widths, dtype=float).sum())


def conjugate_gradients(
    clean: Operator, scaled: Operator, times: Operator, steps: int, side: Array, tolerance: float
) -> Array | None:
    """Solve `times(x) = clean(side)` with the preconditioner `scaled`, or give None."""
    solution, residual = np.zeros(len(side)), clean(side)
    direction = scaled(residual)
    size = start = residual @ direction
    for step in range(steps):
        if size <= tolerance**2:
            return solution
        # Give up early when the rate so far would not get there.
        if step == steps // 4 and (size / start) ** 4 > tolerance**2 / start:
            return None
        image = times(direction)
        if not (curvature := direction @ image) > 0:
            return None
        solution += size / curvature * direction
        residual -= size / curvature * image
        preferred, before = scaled(residual), size
        size = residual @ preferred
        direction = preferred + size / before * direction
    return None
