"""Taking factors out of columns when each level also has slopes, or its effects are constrained.

Within each level of a factor, its constant and its slopes' variables are made orthonormal. The
factor with most such columns, Q, is then removed exactly. With D for all the other columns and
C = Q'WD, their coefficients solve S b = D'Wy - C'Q'Wy, where S = D'WD - C'C. Q and D are sparse,
with a few entries in each row, so time and memory are linear in the rows.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from lmpy.linalg.absorbing import Swept
from lmpy.linalg.factorization import invert_upper
from lmpy.linalg.level_system import UNSOLVED, as_dense, independent_levels
from lmpy.linalg.sparse_solvers import Operator, conjugate_gradients, sparse_inverse
from lmpy.support.arrays import Array, column_squares
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups
from lmpy.support.threads import blas_for, ordered_map, row_slices
from lmpy.support.tuning import CHUNK_CELLS

MAX_DENSE = 2000
_MAX_STEPS, _MAX_REFINEMENTS = 2000, 30
# A slope is left out of a level where less than these shares remain of its spread, or its size.
_OF_SPREAD, _OF_SIZE = 1e-7, 1e-14
# The equations are solved to these shares of what is left of a column, and of the whole of it.
_OF_WITHIN, _OF_WHOLE = 1e-12, 1e-14
_AT_STANDSTILL = 1e3
_RIDGE = 1e-10
_UNEQUAL_WEIGHTS = 1e4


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


class _LevelBasis:
    """Some `LevelColumns` of one factor, the plain one first, made orthonormal in each level.

    `values` has a row of entries for each of them. `back[i, j]` is the share of the i-th in the
    j-th orthonormal column, by level. A column that the earlier ones explain is zero.
    """

    def __init__(self, terms: Sequence[LevelColumns], weights: Array | None) -> None:
        self.groups, self.contrasts, self.weights = terms[0].groups, terms[0].contrasts, weights
        self.values = np.ones((len(terms), len(self.groups.codes)))
        self.back = np.zeros((len(terms), len(terms), self.groups.count))
        if self.contrasts is not None:
            self.back[0, 0] = 1.0
            return
        for j, term in enumerate(terms):
            self._add(j, term.slope, centre=terms[0].is_plain)

    def _sums(self, values: Array) -> Array:
        return self.groups.sums(values if self.weights is None else values * self.weights)

    def _add(self, j: int, slope: Array | None, centre: bool) -> None:
        column, back, groups = self.values[j], self.back[:, j], self.groups
        back[j], floor = 1.0, np.zeros(groups.count)
        if slope is not None:
            column[:] = slope
            if centre:  # less one of its own values, a level's variable loses no digits
                groups.subtract(column, origins := groups.example(column))
                back[0] -= origins
                floor += np.square(_OF_SIZE * origins / self.back[0, 0])
        if j > int(centre):
            floor += _OF_SPREAD**2 * self._sums(column * column)
        # Gram and Schmidt's steps need repeating when columns are nearly parallel.
        for i in [*range(j)] * (1 + (j > int(centre))):
            shares = self._sums(column * self.values[i])
            groups.subtract(column, shares, self.values[i])
            back -= shares * self.back[:, i]
        squares = self._sums(column if slope is None else column * column)
        scale = 1 / np.sqrt(np.where(squares > floor, squares, np.inf))
        column *= scale.take(groups.codes)
        back *= scale

    @property
    def width(self) -> int:
        """The number of columns in `matrix`."""
        return self.back[0].size if self.contrasts is None else int(self.contrasts.shape[1])

    @property
    def rank(self) -> int:
        """The number of columns that are not zero."""
        return int(np.count_nonzero(self.back.diagonal())) if self.contrasts is None else self.width

    def matrix(self) -> Any:
        """The columns as a sparse matrix, in which those of one term are side by side."""
        (k, n), count = self.values.shape, self.groups.count
        places = np.empty((n, k), dtype=np.int32 if n * k < 2**31 else np.int64)
        for j in range(k):
            places[:, j] = self.groups.codes + j * count
        starts = np.arange(0, n * k + 1, k, dtype=places.dtype)
        entries = self.values.T.ravel(), places.ravel(), starts
        matrix = sparse.csr_array(entries, shape=(n, k * count))
        return matrix if self.contrasts is None else matrix @ self.contrasts

    def by_level(self, coefficients: Array) -> Array:
        """Coefficients of `matrix`, as a table by level for each row of `values`."""
        spread = coefficients if self.contrasts is None else self.contrasts @ coefficients
        return np.asarray(spread).reshape(len(self.values), self.groups.count, *spread.shape[1:])

    def effects(self, coefficients: Array) -> Array:
        """Coefficients of `matrix`, as the effects by level of each of the given terms."""
        return np.asarray((self.back * self.by_level(coefficients)).sum(axis=1))


def _by_factor(terms: Sequence[LevelColumns]) -> list[list[int]]:
    """The positions of the terms of each factor. The one to remove exactly comes first."""
    found: dict[int, list[int]] = {}
    for i in sorted(range(len(terms)), key=lambda i: not terms[i].is_plain):
        found.setdefault(id(terms[i].groups), []).append(i)

    def size(own: list[int]) -> int:
        return len(own) * terms[own[0]].groups.count * (terms[own[0]].contrasts is None)

    return sorted(found.values(), key=size, reverse=True)


def _side_by_side(bases: Sequence[_LevelBasis], n: int) -> Any:
    matrices = [basis.matrix() for basis in bases] or [sparse.csr_array((n, 0))]
    return matrices[0] if len(matrices) == 1 else sparse.hstack(matrices, format="csr")


def _split(bases: Sequence[_LevelBasis], coefficients: Array) -> list[Array]:
    return np.split(coefficients, np.cumsum([basis.width for basis in bases])[:-1])


def _row_scaled(matrix: Any, weights: Array | None) -> Any:
    if weights is None:
        return matrix
    entries = matrix.data * np.repeat(weights, np.diff(matrix.indptr))
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)


class SlopeAbsorber:
    """The projection that removes some `LevelColumns`. It answers as an `Absorber` does."""

    def __init__(self, terms: Sequence[LevelColumns], weights: Array | None) -> None:
        self.terms, self.weights, self._places = terms, weights, _by_factor(terms)
        self.bases = [_LevelBasis([terms[i] for i in own], weights) for own in self._places]
        self._first = self.bases[0].matrix()
        self._others = _side_by_side(self.bases[1:], self._first.shape[0])
        weighted = _row_scaled(self._others, weights)
        self._links = (weighted.T.tocsr() @ self._first).T
        self._products = self._others.T @ weighted
        if math.prod(self._links.shape) <= 4 * self._links.nnz:
            self._links = self._links.toarray()

    @property
    def is_small(self) -> bool:
        """Whether S is small enough to factor whole, which gives its rank and the leverage."""
        return bool(self._others.shape[1] <= MAX_DENSE)

    @property
    def rank_is_exact(self) -> bool:
        """Whether `rank` is more than a bound."""
        return self.is_small

    @property
    def rank(self) -> int:
        """The number of effects that can be estimated, or else a bound that is a little high."""
        if self.is_small:
            return self.bases[0].rank + len(self._free)
        repeated_constants = max(0, sum(term.is_plain for term in self.terms) - 1)
        return sum(basis.rank for basis in self.bases) - repeated_constants

    @cached_property
    def _dense(self) -> Array:
        return as_dense(self._products) - as_dense(self._links.T @ self._links)

    @cached_property
    def _free(self) -> Array:
        """Columns of S that can all be estimated. Weights must not pass for a dependence."""
        weights = self.weights
        if weights is not None and weights.max() > _UNEQUAL_WEIGHTS * weights.min():
            return SlopeAbsorber(self.terms, None)._free
        with blas_for(len(self._dense) ** 3):
            return independent_levels(self._dense, self._products.diagonal())

    @cached_property
    def _whitener(self) -> Array:
        with blas_for(len(self._free) ** 3):
            return _whitener(self._dense, self._free)

    @cached_property
    def _direct(self) -> Operator:
        """An inverse of a large S. A tiny ridge fixes the effects that cannot be estimated."""
        links, ridge = sparse.csr_array(self._links), _RIDGE * self._scale
        return sparse_inverse(self._products - links.T @ links + sparse.diags_array(ridge))

    @cached_property
    def _scale(self) -> Array:
        return np.where((diagonal := self._products.diagonal()) > 0, diagonal, 1.0)

    def _solve(self, side: Array, tolerance: float) -> Array:
        if self.is_small:
            return np.asarray(self._whitener @ (self._whitener.T @ side))
        links, found = self._links, None
        if "_direct" not in vars(self):  # iteration stalls where the levels form a chain

            def times(x: Array) -> Array:
                return np.asarray(self._products @ x - links.T @ (links @ x))

            scaled = self._scale.__rtruediv__
            found = conjugate_gradients(np.copy, scaled, times, _MAX_STEPS, side, tolerance)
        return self._direct(side) if found is None else found

    def _step(self, weighted: Array, tolerance: float) -> tuple[Array, Array, float]:
        """The coefficients of Q and D in a column, and the norm of what they fit."""
        first = self._first.T @ weighted
        side = self._others.T @ weighted - self._links.T @ first
        others = self._solve(side, tolerance)
        return first - self._links @ others, others, math.sqrt(first @ first + abs(side @ others))

    def sweep(self, columns: Sequence[Callable[[], Array]]) -> list[Swept]:
        """Remove the terms from columns, each of which is made only when its turn comes."""
        _ = self._whitener if self.is_small else None  # once, before the threads start
        return list(ordered_map(lambda column: self._swept(column()), columns))

    def _weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def _swept(self, column: Array) -> Swept:
        total = len(column) if self.weights is None else float(self.weights.sum())
        plain = next((i for i, term in enumerate(self.terms) if term.is_plain), None)
        values = np.array(column, dtype=float)
        mean = float(self._weighted(values - values[0]).sum() / total + values[0])
        deviations = values - mean
        norm = centred = math.sqrt(self._weighted(deviations) @ deviations)
        raw = math.hypot(centred, math.sqrt(total) * mean)
        values, size = (values, raw) if plain is None else (deviations, centred)
        found, error = np.zeros(self._first.shape[1] + self._others.shape[1]), math.inf
        for _ in range(_MAX_REFINEMENTS):
            # What is left in the rows shows the error, free of the rounding in the equations.
            tolerance, before = _OF_WITHIN * norm + _OF_WHOLE * size, error
            first, others, error = self._step(self._weighted(values), tolerance)
            if error <= tolerance or before / 2 < error <= _AT_STANDSTILL * tolerance:
                break
            values -= self._first @ first
            values -= self._others @ others
            found += np.concatenate([first, others])
            norm = math.sqrt(self._weighted(values) @ values)
        else:
            raise LmpyError(UNSOLVED)
        effects: dict[int, Array] = {}
        for own, basis, part in zip(self._places, self.bases, _split(self.bases, found)):
            effects |= zip(own, basis.effects(part))
        if plain is not None:
            effects[plain] += mean
        return Swept(values, [effects[i] for i in sorted(effects)], norm, centred, raw)

    def leverage(self) -> Array:
        """Each row's leverage on the terms alone, if they are `is_small`."""
        hat, whitener = column_squares(self.bases[0].values), self._whitener
        links = self._links.tocsr() if sparse.issparse(self._links) else self._links

        def squares(rows: slice) -> Array:
            swept = as_dense(self._others[rows]) - as_dense(self._first[rows] @ links)
            return column_squares((swept @ whitener).T)

        if whitener.size:
            slices = row_slices(len(hat), CHUNK_CELLS // len(whitener))
            hat += np.concatenate(list(ordered_map(squares, slices, "leverage")))
        return self._weighted(hat)

    def fitted_to(self, weighted: Any) -> tuple[Array, Array]:
        """The coefficients in sparse columns, given times the weights, and the fit's products."""
        first, others = (as_dense(part.T @ weighted) for part in (self._first, self._others))
        sides = others - self._links.T @ first
        tolerances = _OF_WITHIN * np.sqrt(column_squares(first) + column_squares(others))
        solved = np.array([self._solve(*pair) for pair in zip(sides.T, tolerances)]).T
        return np.vstack([first - self._links @ solved, solved]), first.T @ first + sides.T @ solved

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "_direct"}


def _whitener(products: Array, free: Array) -> Array:
    """The matrix that makes columns with these cross-products orthonormal."""
    matrix = np.zeros((len(products), len(free)))
    try:
        matrix[free] = invert_upper(linalg.cholesky(products[np.ix_(free, free)]))
    except linalg.LinAlgError:
        raise LmpyError(UNSOLVED) from None
    return matrix


def orthonormal_tables(
    nested: Sequence[LevelColumns], crossing: Sequence[LevelColumns], weights: Array | None
) -> list[tuple[Groups, Array, Array]]:
    """Orthonormal columns for what `crossing` adds to `nested`, without a matrix of the rows.

    Each item is a factor, a value for each row and a table by level. A row of the columns is the
    sum, over the items, of its value times its level's row of the table.
    """
    bases = [_LevelBasis([crossing[i] for i in own], weights) for own in _by_factor(crossing)]
    columns = _side_by_side(bases, len(crossing[0].groups.codes))
    weighted = _row_scaled(columns, weights)
    products = as_dense(columns.T @ weighted)
    scale, shares = products.diagonal().copy(), np.zeros((0, len(products)))
    if nested:
        inner = SlopeAbsorber(nested, weights)
        shares, explained = inner.fitted_to(weighted)
        products, bases = products - explained, [*inner.bases, *bases]
    whitener = _whitener(products, independent_levels(products, scale))
    parts = _split(bases, np.vstack([shares @ -whitener, whitener]))
    return [
        (basis.groups, values, table)
        for basis, part in zip(bases, parts)
        for values, table in zip(basis.values, basis.by_level(part))
    ]
