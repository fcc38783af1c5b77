"""Taking factors out of columns when each level also has slopes, or its effects are constrained.

Within each level of a factor, its constant and its slopes' variables are made orthonormal. The
factor with most such columns, Q, is then removed exactly. With D for all the other columns and
C = Q'WD, their coefficients solve S b = D'Wy - C'Q'Wy, where S = D'WD - C'C. Q and D are sparse,
with a few entries in each row, so time and memory are linear in the rows.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from lmpy.linalg.absorbing import Swept
from lmpy.linalg.factorization import invert_upper
from lmpy.linalg.level_graph import cross_table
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
_SAFE_INVERSE, _STEEP = 30.0, 1e-2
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

    A level's j-th column is `values[j]`, or 1 if that is None, times its entry of `scales[j]`.
    `back[i, j]` is the share of the i-th term in it. One that the earlier ones explain is zero.
    """

    def __init__(self, terms: Sequence[LevelColumns], weights: Array | None) -> None:
        self.groups, self.contrasts, self.weights = terms[0].groups, terms[0].contrasts, weights
        self.values: list[Array | None] = []
        self.scales = np.ones((len(terms), self.groups.count))
        self.back = np.eye(len(terms))[:, :, None] * self.scales
        for j, term in enumerate(terms):
            column, floor = (None, 0.0) if term.slope is None else self._remainder(j, term.slope)
            self.values.append(column)
            if self.contrasts is None:
                squares = self._sums(column, column)
                self.scales[j] = 1 / np.sqrt(np.where(squares > floor, squares, np.inf))
                self.back[:, j] *= self.scales[j]

    def _sums(self, *columns: Array | None) -> Array:
        product = _product(self.weights, *columns)
        return self.groups.sizes if product is None else self.groups.sums(product)

    def _remainder(self, j: int, slope: Array) -> tuple[Array, Array]:
        """A slope's variable less the earlier columns, and the sums of squares that are noise."""
        column, back = np.array(slope, dtype=float), self.back[:, j]
        floor = np.zeros(self.groups.count)
        if has_constant := j > 0 and self.values[0] is None:
            # Less one of its own values, a level's variable loses no digits.
            self.groups.subtract(column, origins := self.groups.example(column))
            back[0] -= origins
            floor = np.square(_OF_SIZE * origins / self.scales[0])
        if follows_slopes := j > has_constant:
            floor += _OF_SPREAD**2 * self._sums(column, column)
        # Gram and Schmidt's steps need repeating when columns may be nearly parallel.
        for i in [*range(j)] * (1 + follows_slopes):
            shares = self._sums(column, self.values[i]) * self.scales[i]
            self.groups.subtract(column, shares * self.scales[i], self.values[i])
            back -= shares * self.back[:, i]
        return column, floor

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.scales.size if self.contrasts is None else int(self.contrasts.shape[1])

    @property
    def rank(self) -> int:
        """The number of columns that are not zero."""
        return int(np.count_nonzero(self.scales)) if self.contrasts is None else self.width

    def matrix(self) -> Any:
        """The columns as a sparse matrix, in which those of one term are side by side."""
        (k, count), codes = self.scales.shape, self.groups.codes
        places = np.empty((len(codes), k), dtype=np.int32 if len(codes) * k < 2**31 else np.int64)
        entries = np.empty(places.shape)
        for j, (values, scale) in enumerate(zip(self.values, self.scales)):
            places[:, j], entries[:, j] = codes + j * count, _product(scale.take(codes), values)
        starts = np.arange(0, places.size + 1, k, dtype=places.dtype)
        matrix = sparse.csr_array(
            (entries.ravel(), places.ravel(), starts), (len(codes), k * count)
        )
        return matrix if self.contrasts is None else matrix @ self.contrasts

    def products(self, weighted: Array) -> Array:
        """The columns' products with a vector, which is given times the weights."""
        sums = [self.groups.sums(_product(weighted, values)) for values in self.values]
        flat = (self.scales * sums).ravel()
        return np.asarray(flat if self.contrasts is None else self.contrasts.T @ flat)

    def crossed_with(self, other: "_LevelBasis") -> Array:
        """The dense matrix of the weighted products with another factor's columns."""
        whole: Array = np.empty((*self.scales.shape, *other.scales.shape))
        for i, j in np.ndindex(len(self.values), len(other.values)):
            weights = _product(self.weights, self.values[i], other.values[j])
            table = as_dense(cross_table(self.groups, other.groups, weights))
            np.multiply(table, self.scales[i, :, None], out=whole[i, :, j])
        whole = whole.reshape(self.scales.size, -1)
        whole *= other.scales.ravel()
        return np.asarray(whole if other.contrasts is None else whole @ other.contrasts)

    def by_level(self, coefficients: Array) -> Array:
        """The columns' coefficients, or a matrix of them, as those of `values` in each level."""
        spread = coefficients if self.contrasts is None else self.contrasts @ coefficients
        return np.asarray((spread.T * self.scales.ravel()).T).reshape(
            *self.scales.shape, *spread.shape[1:]
        )

    def subtract(self, column: Array, coefficients: Array) -> None:
        """Take the columns times their coefficients from a vector, in place."""
        for values, table in zip(self.values, self.by_level(coefficients)):
            self.groups.subtract(column, table, values)

    def effects(self, coefficients: Array) -> Array:
        """The columns' coefficients, as the effects by level of each of the given terms."""
        spread = coefficients if self.contrasts is None else self.contrasts @ coefficients
        return np.asarray((self.back * spread.reshape(self.scales.shape)).sum(axis=1))


def _product(*columns: Array | None) -> Any:
    """The product of columns, among which None stands for ones."""
    given = [column for column in columns if column is not None]
    return reduce(np.multiply, given) if given else None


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
        self._size = sum(basis.width for basis in self.bases[1:])

    @cached_property
    def _first(self) -> Any:
        return self.bases[0].matrix()

    @cached_property
    def _others(self) -> Any:
        return _side_by_side(self.bases[1:], len(self.terms[0].groups.codes))

    @cached_property
    def _links(self) -> Any:
        """C: an array if that is no larger than a few columns of the rows, and else sparse."""
        first, *others = self.bases
        if first.width * self._size <= 4 * len(first.groups.codes):
            tables = [first.crossed_with(other) for other in others] or [np.zeros((first.width, 0))]
            return tables[0] if len(tables) == 1 else np.hstack(tables)
        links = (_row_scaled(self._others, self.weights).T.tocsr() @ self._first).T
        return links.toarray() if math.prod(links.shape) <= 4 * links.nnz else links

    @cached_property
    def _products(self) -> Any:
        """D'WD. One factor's own columns are orthonormal."""
        if len(self.bases) > 2 or any(basis.contrasts is not None for basis in self.bases):
            return self._others.T @ _row_scaled(self._others, self.weights)
        live = self.bases[-1].scales.ravel()[: self._size] > 0
        return sparse.diags_array(live.astype(float), format="csr")

    @property
    def is_small(self) -> bool:
        """Whether S is small enough to factor whole, which gives its rank and the leverage."""
        return self._size <= MAX_DENSE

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
        first, *sums = (basis.products(weighted) for basis in self.bases)
        side = np.concatenate([np.zeros(0), *sums]) - self._links.T @ first
        others = self._solve(side, tolerance)
        return first - self._links @ others, others, math.sqrt(first @ first + abs(side @ others))

    def sweep(self, columns: Sequence[Callable[[], Array]]) -> list[Swept]:
        """Remove the terms from columns, each of which is made only when its turn comes."""
        # Where S is far from singular, one step gives every digit.
        is_exact = self.is_small and np.abs(self._whitener).max(initial=0) < _SAFE_INVERSE
        _ = self._links, self._products  # once, before the threads start
        return list(ordered_map(lambda column: self._swept(column(), is_exact), columns))

    def _weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def _swept(self, column: Array, is_exact: bool) -> Swept:
        total = len(column) if self.weights is None else float(self.weights.sum())
        plain = next((i for i, term in enumerate(self.terms) if term.is_plain), None)
        values = np.subtract(column, origin := float(column[0]), dtype=float)
        values -= (shift := float(self._weighted(values).sum() / total))
        norm = centred = math.sqrt(self._weighted(values) @ values)
        raw = math.hypot(centred, math.sqrt(total) * (mean := origin + shift))
        values, size = (values + mean, raw) if plain is None else (values, centred)
        found, error = np.zeros(self.bases[0].width + self._size), math.inf
        for _ in range(_MAX_REFINEMENTS):
            # What is left in the rows shows the error, free of the rounding in the equations.
            tolerance, before = _OF_WITHIN * norm + _OF_WHOLE * size, error
            first, others, error = self._step(self._weighted(values), tolerance)
            if error <= tolerance or before / 2 < error <= _AT_STANDSTILL * tolerance:
                break
            found += (step := np.concatenate([first, others]))
            for basis, part in zip(self.bases, _split(self.bases, step)):
                basis.subtract(values, part)
            norm = math.sqrt(self._weighted(values) @ values)
            if is_exact and norm > _STEEP * error:
                break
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
        hat, whitener = self._first.power(2).sum(axis=1), self._whitener
        first, others = self._first, self._others
        links = self._links.tocsr() if sparse.issparse(self._links) else self._links

        def squares(rows: slice) -> Array:
            swept = as_dense(others[rows]) - as_dense(first[rows] @ links)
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
        return {k: v for k, v in vars(self).items() if k not in ("_direct", "_first", "_others")}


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
) -> list[tuple[Groups, Array | None, Array]]:
    """Orthonormal columns for what `crossing` adds to `nested`, without a matrix of the rows.

    Each item is a factor, any value for each row, and a table by level. A row of the columns is
    the sum, over the items, of its level's row of the table times that value.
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
