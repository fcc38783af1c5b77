"""Structures that need a Cholesky factor: a given matrix, and decay over coordinates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from lmpy.estimators.gls.structure import Columns, CorrelationRoot, Search, Whitener
from lmpy.linalg.factorization import solve_upper
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups

# Below this share of a row's variance, what the rows before it leave is rounding noise.
_MIN_PIVOT = 1e-13
_SMALL_BLOCK = 32


class NotPositiveDefinite(LmpyError, np.linalg.LinAlgError):
    """A covariance matrix whose Cholesky factorization fails at the row `place`."""

    def __init__(self, place: int) -> None:
        super().__init__(
            "The correlation matrix is not positive definite to working precision: some rows "
            "are almost perfectly correlated. A nugget or a shorter range would help."
        )
        self.place = place


def cholesky(matrix: Array) -> Array:
    """The lower factor of a symmetric matrix, which is overwritten."""
    variances = matrix.diagonal().copy()
    lower, failure = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failure:
        raise NotPositiveDefinite(failure - 1)
    if len(weak := np.flatnonzero(lower.diagonal() ** 2 < _MIN_PIVOT * variances)):
        raise NotPositiveDefinite(int(weak[0]))
    return np.asarray(lower)


def _forward(lower: Array, right: Array) -> Array:
    """Solve with each of a stack of lower triangles."""
    if len(lower) == 1:
        return solve_upper(lower[0].T, right[0], transposed=True)[None]
    solution = right.copy()
    for i in range(lower.shape[1]):
        solution[:, i] -= (lower[:, None, i, :i] @ solution[:, :i])[:, 0]
        solution[:, i] /= lower[:, i, i, None]
    return solution


def _backward(lower: Array, right: Array) -> Array:
    """Solve with the transpose of each of a stack of lower triangles."""
    if len(lower) == 1:
        return solve_upper(lower[0].T, right[0])[None]
    return _forward(lower.swapaxes(1, 2)[:, ::-1, ::-1], right[:, ::-1])[:, ::-1]


def _log_det(lower: Array) -> float:
    return 2 * float(np.log(lower.diagonal(axis1=1, axis2=2)).sum())


@dataclass(eq=False)
class Blocks:
    """Independent groups. Each entry of `stacks` has a row of rows for each of its groups."""

    stacks: list[Array]
    searches: dict[str, Search]

    def factors(self, values: Array) -> Iterator[Array]:
        """For each stack, the lower Cholesky factors of its groups."""
        raise NotImplementedError

    def whitener(self, columns: Columns, width: int) -> Whitener:
        blocks = [columns(rows.ravel()).reshape(*rows.shape, width) for rows in self.stacks]

        def whiten(values: Array) -> tuple[Array, float]:
            parts, log_det = [], 0.0
            for lower, block in zip(self.factors(values), blocks):
                parts.append(_forward(lower, block).reshape(-1, width))
                log_det += _log_det(lower)
            return np.vstack(parts), log_det

        return whiten

    def root(self, values: Array) -> CorrelationRoot:
        factors = list(self.factors(values))

        def apply(step: Callable[[Array, Array], Array], errors: Array) -> Array:
            result = np.zeros(errors.shape)
            for lower, rows in zip(factors, self.stacks):
                result[rows] = step(lower, errors[rows])
            return result

        times, solve, transposed = (partial(apply, f) for f in (np.matmul, _forward, _backward))
        return CorrelationRoot(times, solve, transposed, sum(map(_log_det, factors)))


@dataclass(eq=False)
class Given(Blocks):
    """One block, with a known factor."""

    lower: Array

    def factors(self, values: Array) -> Iterator[Array]:
        yield self.lower[None]


@dataclass(eq=False)
class Exponential(Blocks):
    """A correlation of (1 - nugget) exp(-distance / range) between different rows of a group."""

    coordinates: Array

    def __getstate__(self) -> dict[str, object]:
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}

    @cached_property
    def distances(self) -> list[Array]:
        """For each stack, the distances within each of its groups."""
        found = []
        for rows in self.stacks:
            squares = np.zeros((*rows.shape, rows.shape[1]))
            for coordinate in self.coordinates.T:
                steps = coordinate[rows][:, :, None] - coordinate[rows][:, None, :]
                squares += np.square(steps, out=steps)
            found.append(np.sqrt(squares, out=squares))
        return found

    def factors(self, values: Array) -> Iterator[Array]:
        for distances in self.distances:
            matrices = distances / -values[0]
            # Far smaller correlations change nothing, and subnormal numbers are very slow.
            np.exp(np.maximum(matrices, -100.0, out=matrices), out=matrices)
            if len(values) > 1:
                matrices *= 1 - values[1]
                places = np.arange(matrices.shape[1])
                matrices[:, places, places] = 1.0
            if len(matrices) == 1:
                yield cholesky(matrices[0])[None]
                continue
            try:
                yield np.linalg.cholesky(matrices)
            except np.linalg.LinAlgError:
                raise NotPositiveDefinite(0) from None


def stack_groups(rows: Array, groups: Array) -> list[Array]:
    """The rows by group: small groups of one size together, and each large one alone."""
    by_group = Groups(groups)
    ordered, sizes, starts = rows[by_group.order()], by_group.sizes, by_group.starts[:-1]
    stacks: list[Array] = []
    for size in np.unique(sizes[sizes > 0]):
        stack = ordered[starts[sizes == size, None] + np.arange(size)]
        stacks += [stack] if size <= _SMALL_BLOCK else list(stack[:, None])
    return stacks
