"""Many least-squares replicates at once, from the original factorization.

Everything is done in the orthonormal basis Q of the original fit, and on its residuals e. A
resample with counts C moves the fit by (Q'CQ)^-1 Q'Ce. That matrix is near the identity however
ill-conditioned the design is, so cross-products lose nothing, and for a whole batch they are
one product of the counts with the pairwise products of Q's columns. New errors on a fixed
design move the fit by Q' times those errors.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from lmpy.design.matrix import Chunk
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array

# Beyond this rank, or below this many replicates, pairwise products cost more than refits.
MAX_RANK = 64
MIN_BATCH = 3
# A ridge keeps singular resamples from raising; a correction then takes it out again.
_RIDGE = 1e-11
_MAX_INFLATION = 1e4
_PAIR_CELLS, _PAIR_ROWS = 200_000, 4096


@dataclass(eq=False)
class Moves:
    """How far each replicate is from the fit, in the basis Q.

    For resampled rows, `inverses` holds each (Q'CQ)^-1, and `doubtful` marks the resamples that
    are singular or nearly so, whose entries mean nothing.
    """

    steps: Array
    doubtful: Array
    inverses: Array | None = None


def along_rows(model: LeastSquares, directions: Array) -> Array:
    """Q times each row of `directions`, as rows."""
    return model.frame.rooted(
        model.centred_design.dot(model.factorization.to_orthonormal @ directions.T)
    ).T


def move_by_errors(model: LeastSquares, errors: Array) -> Moves:
    """The fits to the fitted values plus each row of errors."""
    steps = (
        model.centred_design.cross(model.frame.rooted(errors.T)).T
        @ model.factorization.to_orthonormal
    )
    return Moves(steps, np.zeros(len(errors), dtype=bool))


def move_by_counts(model: LeastSquares, counts: Array) -> Moves:
    """The fits with the rows taken as often as each row of `counts` says."""
    rank = model.rank
    products = _cross_products(model, counts)[:, pair_places(rank + 1)]
    inverses = np.linalg.inv(products[:, :rank, :rank] + _RIDGE * np.eye(rank))
    doubtful = ~(
        np.abs(inverses.diagonal(axis1=1, axis2=2)).max(axis=1, initial=0) < _MAX_INFLATION
    )
    inverses += _RIDGE * (inverses @ inverses)
    # Each resample's inverse of X'X times its X'e.
    return Moves(np.einsum("bij,bj->bi", inverses, products[:, :rank, rank]), doubtful, inverses)


@cache
def pair_places(size: int) -> Array:
    """Where each entry of a symmetric matrix is, in its lower triangle read row by row."""
    i, j = np.indices((size, size))
    high = np.maximum(i, j)
    return np.asarray(high * (high + 1) // 2 + np.minimum(i, j))


def _cross_products(model: LeastSquares, counts: Array) -> Array:
    """The lower triangle of [Q e]' C [Q e] for each row of counts."""
    totals = np.zeros((len(counts), (model.rank + 1) * (model.rank + 2) // 2))
    for part, _, pairs in pairwise_products(model):
        totals += counts[:, part] @ pairs.T
    return totals


def pairwise_products(model: LeastSquares) -> Iterator[tuple[slice, Array, Array]]:
    """For each slice of rows: the columns of [Q e], and their products in pairs, both as rows."""
    design, size = model.centred_design, model.rank + 1
    times, width = design.multiplier(model.factorization.to_orthonormal), size * (size + 1) // 2
    step = max(256, min(_PAIR_CELLS // width, _PAIR_ROWS))
    for start in range(0, design.n, step):
        part = slice(start, start + step)
        columns = np.vstack([times(Chunk(design, part)).T, model.residual_array[part]])
        columns = np.ascontiguousarray(model.frame.rooted(columns.T, part).T)
        pairs = np.empty((width, columns.shape[1]))
        for i in range(size):
            first = i * (i + 1) // 2
            np.multiply(columns[: i + 1], columns[i], out=pairs[first : first + i + 1])
        yield part, columns, pairs
