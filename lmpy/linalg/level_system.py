"""The normal equations for the levels of factors, once the largest has been eliminated exactly.

With D for the other factors' dummies, C for their table against the largest and N for its
weights, the equations are S a = b with S = D'WD - C' N^-1 C. S is singular, and b is consistent.

Up to `MAX_DENSE` levels, S is factored densely. Beyond that the factors with few levels, such as
years, are a dense border around a sparse core, and the methods are tried in order of cost:

1. conjugate gradients without forming the core, which suits a well-connected design;
2. the same on the core, helped by a spanning tree, unless it is so narrow a band that the next is
   quicker;
3. a sparse factorization, which suits the chains on which iteration stalls.

Iteration must reach a tolerance that is near rounding error. A factorization's answer is refined
from the rows until it does.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph

from lmpy.linalg.level_graph import components, cross_table
from lmpy.linalg.sparse_solvers import Operator, band_flops, conjugate_gradients, sparse_inverse
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups
from lmpy.support.threads import blas_for, ordered_map

MAX_DENSE = 1000
_MAX_BORDER = 300
_TRIAL_STEPS, _MAX_STEPS = 60, 8000
_NARROW_BAND_FLOPS = 1e9
_MAX_CORE_ENTRIES = 2e8
_RIDGE = 1e-12
_NO_PIVOT, _SAFE_PIVOT = 1e-9, 1e-2

Method: TypeAlias = Callable[[Array, float], Array | None]
"""From a right-hand side and a tolerance to the solution, or None if it was not reached."""

UNSOLVED = (
    "The effects of the absorbed factors did not converge: their levels are too weakly "
    "connected, or the weights too unequal."
)


class Solution(NamedTuple):
    """The effects of the levels, and whether they are known to be within the tolerance."""

    effects: Array
    is_final: bool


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


@dataclass(eq=False)
class LevelSystem:
    """The equations for `others`, which are in order of falling size, given `first`."""

    first: Groups
    totals: Array
    others: Sequence[Groups]
    weights: Array | None

    def __post_init__(self) -> None:
        tasks = [partial(cross_table, self.first, f, self.weights) for f in self.others]
        tasks += [partial(components, self.first, f) for f in self.others]
        made = list(ordered_map(lambda task: task(), tasks))
        self.links: list[Any] = made[: len(self.others)]
        self.components: list[Groups] = made[len(self.others) :]
        ends = np.cumsum([f.count for f in self.others]).tolist()
        self.spans = [slice(end - f.count, end) for f, end in zip(self.others, ends)]
        self.size = ends[-1]

    @property
    def is_dense(self) -> bool:
        """Whether S is small enough to factor whole, which also gives its rank."""
        return self.size <= MAX_DENSE

    @cached_property
    def rank(self) -> int:
        """The rank of S. Beyond one factor and a dense S, it is an upper bound.

        Then each factor loses a level for each component that it forms with an earlier factor,
        taking the one with which it forms most.
        """
        if self.is_dense:
            return len(self._free)
        lost = [
            max([own.count, *(components(g, f).count for g in self.others[:i])])
            for i, (f, own) in enumerate(zip(self.others, self.components))
        ]
        return self.size - sum(lost)

    def first_effects(self, effects: Array) -> Array:
        """The mean of the others' effects in each level of the first factor."""
        sums = sum(link @ effects[span] for link, span in zip(self.links, self.spans))
        return np.asarray(sums / self.totals)

    def solve(self, sides: Sequence[Array], tolerances: Sequence[float]) -> list[Solution]:
        """A solution for each right-hand side. A tolerance is on the scale of the rows' norm."""
        solutions: dict[int, Solution] = {}
        for method, is_final in self._methods():
            open_ = [j for j in range(len(sides)) if j not in solutions]
            tasks = [partial(method, sides[j], tolerances[j]) for j in open_]
            for j, effects in zip(open_, list(ordered_map(lambda task: task(), tasks))):
                if effects is not None:
                    solutions[j] = Solution(effects, is_final)
            if len(solutions) == len(sides):
                return [solutions[j] for j in range(len(sides))]
        raise LmpyError(UNSOLVED)

    def directly(self, side: Array) -> Array:
        """A solution by the factorization, whose error the rows' residuals must show."""
        if not self.is_dense:
            return self._direct(side)
        solution = np.zeros(self.size)
        if len(self._free):
            solution[self._free] = linalg.cho_solve((self._triangle, False), side[self._free])
        return solution

    def _methods(self) -> Iterator[tuple[Method, bool]]:
        """Each method, and whether its answer needs no refinement."""
        if self.is_dense:
            left = np.square(self._triangle.diagonal()) / self._dense.diagonal()[self._free]
            yield lambda side, _: self.directly(side), bool((left > _SAFE_PIVOT).all())
            return
        iterate = partial(conjugate_gradients, self._consistent)
        entries = sum(np.square(np.diff(one.indptr), dtype=float).sum() for one in self._core_links)
        if entries > 2 * len(self.first.codes):
            affordable = entries <= _MAX_CORE_ENTRIES
            steps = _TRIAL_STEPS if affordable else _MAX_STEPS
            times = self._bordered(self._unformed_core())
            yield partial(iterate, self._with_border(self._by_diagonal()), times, steps), True
            if not affordable:
                return
        if band_flops(self._core) > _NARROW_BAND_FLOPS:
            times = self._bordered(self._core.dot)
            yield partial(iterate, self._with_border(self._by_tree()), times, _MAX_STEPS), True
        factored = self._direct
        yield lambda side, _: factored(side), False

    # The entries of S

    def _through_first(self, i: int, j: int) -> Any:
        link = self.links[j]
        if sparse.issparse(link):
            return self.links[i].T @ link.multiply(1 / self.totals[:, None]).tocsr()
        return self.links[i].T @ (link / self.totals[:, None])

    def _block(self, i: int, j: int, form: Callable[[Any], Any]) -> Any:
        shared = form(self._through_first(i, j))
        if i != j:
            return form(cross_table(self.others[i], self.others[j], self.weights)) - shared
        # Each row sums to zero, which gives the diagonal without cancellation.
        shared = shared - form(sparse.diags_array(shared.diagonal()))
        return form(sparse.diags_array(shared.sum(axis=1))) - shared

    def _blocks(self, chosen: range, form: Callable[[Any], Any]) -> list[list[Any]]:
        upper = {(i, j): self._block(i, j, form) for i in chosen for j in chosen if i <= j}
        return [[upper[i, j] if i <= j else upper[j, i].T for j in chosen] for i in chosen]

    # Few levels

    @cached_property
    def _dense(self) -> Array:
        return np.block(self._blocks(range(len(self.others)), as_dense))

    @cached_property
    def _free(self) -> Array:
        """Levels that can all be estimated. They follow from the design, never from the weights."""
        if len(self.others) > 1 and self.weights is not None:
            return LevelSystem(self.first, self.first.sums(None), self.others, None)._free
        free = np.ones(self.size, dtype=bool)
        for span, parts in zip(self.spans, self.components):
            free[span][parts.example(np.arange(len(parts.codes)))] = False
        kept = np.flatnonzero(free)
        if len(self.others) == 1:
            return kept
        products = self._dense[np.ix_(kept, kept)]
        with blas_for(len(kept) ** 3):
            return np.asarray(kept[independent_levels(products, products.diagonal())])

    @cached_property
    def _triangle(self) -> Array:
        with blas_for(len(self._free) ** 3):
            triangle, failure = lapack.dpotrf(self._dense[np.ix_(self._free, self._free)])
        if failure:
            raise LmpyError(UNSOLVED)
        return np.asarray(triangle)

    @cached_property
    def whitener(self) -> Array:
        """For a dense S, the matrix that makes the dummies orthonormal once they are swept."""
        matrix = np.zeros((self.size, len(self._free)))
        if len(self._free):
            matrix[self._free] = lapack.dtrtri(self._triangle)[0]
        return matrix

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
        """It is exactly zero for a level that shares no level of the first factor."""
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
        blocks = [
            [
                sparse.diags_array(f.sums(self.weights))
                if f is g
                else sparse.csr_array(cross_table(f, g, self.weights))
                for g in core
            ]
            for f in core
        ]
        direct, back = sparse.block_array(blocks, format="csr"), link.T
        return lambda x: np.asarray(direct @ x - back @ (link @ x / self.totals))

    def _bordered(self, core: Operator) -> Operator:
        across, corner = self._border
        m = len(across)

        def times(x: Array) -> Array:
            top = core(x[:m]) + across @ x[m:]
            return np.concatenate([top, x[:m] @ across + corner @ x[m:]])

        return times

    def _with_border(self, core: Operator) -> Operator:
        """A preconditioner for the whole, from one for the core."""
        across, corner = self._border
        m, small = len(across), _generalized_inverse(corner, corner.diagonal())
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
        """A diagonal that holds each component's heaviest level at zero."""
        diagonal, added = self._core_diagonal, np.zeros(len(self._core_diagonal))
        for span, parts in zip(self.spans[: len(self._core_links)], self.components):
            order = np.argsort(-diagonal[span])
            heaviest = span.start + order[np.unique(parts.codes[order], return_index=True)[1]]
            added[heaviest] = np.where(diagonal[heaviest] > 0, diagonal[heaviest], 1.0)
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
        """An inverse of S. A tiny ridge fixes any levels that only several factors leave free."""
        across, corner = self._border
        m, ridge = len(across), _RIDGE * (len(self._core_links) > 1) * self._core_diagonal
        inverse = sparse_inverse(self._core + self._anchors() + sparse.diags_array(ridge))
        through = inverse(across) if across.size else across
        small = _generalized_inverse(corner - across.T @ through, corner.diagonal())

        def solve(side: Array) -> Array:
            side = self._consistent(side)
            border = small @ (side[m:] - side[:m] @ through)
            return np.concatenate([inverse(side[:m]) - through @ border, border])

        return solve

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "_direct"}


def _generalized_inverse(products: Array, scale: Array) -> Array:
    inverse, free = np.zeros(products.shape), independent_levels(products, scale)
    inverse[np.ix_(free, free)] = np.linalg.inv(products[np.ix_(free, free)])
    return inverse
