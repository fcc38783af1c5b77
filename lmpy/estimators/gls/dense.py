"""Structures that need a Cholesky factor: a given matrix, and decay over coordinates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from lmpy.estimators.gls.structure import Columns, Search, Whitener
from lmpy.linalg.factorization import solve_upper
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups

# Below this share of a row's variance, what the rows before it leave is rounding noise.
_MIN_PIVOT = 1e-13
_SMALL_BLOCK = 32


class NotPositiveDefinite(LmpyError):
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
                log_det += 2 * np.log(np.einsum("gii->gi", lower)).sum()
            return np.vstack(parts), log_det

        return whiten

    def _apply(self, step: Callable[[Array, Array], Array], values: Array, errors: Array) -> Array:
        result = np.zeros(errors.shape)
        for lower, rows in zip(self.factors(values), self.stacks):
            result[rows] = step(lower, errors[rows])
        return result

    def decorrelate(self, values: Array, errors: Array) -> Array:
        return self._apply(_forward, values, errors)

    def correlate(self, values: Array, errors: Array) -> Array:
        return self._apply(np.matmul, values, errors)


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
                np.einsum("gii->gi", matrices)[:] = 1.0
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
