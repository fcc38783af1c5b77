"""The sums of the scores within groups, and the sum of those sums' products."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from lmpy.covariance.scores import Scores
from lmpy.design.matrix import Chunk
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_ROWS, LARGE_CELLS


def summed_products(scores: Scores, codes: Array, count: int) -> Array:
    """The sum over the groups of each one's summed scores times itself."""
    if count == len(codes) and not scores.is_narrowed:
        return scores.squares()
    return reduce(np.add, (sums.T @ sums for sums in batched_sums(scores, codes, count)))


def batched_sums(scores: Scores, codes: Array, count: int) -> Iterator[Array]:
    """The groups' sums in order, in batches that take little memory."""
    width = scores.basis.shape[1] if scores.is_narrowed else scores.design.p
    size = max(1, LARGE_CELLS // (width + 1))
    if count <= size:
        yield group_sums(scores, codes, count)
        return
    for i, rows in enumerate(Groups(codes // size).members()):
        yield group_sums(scores.take(rows), codes[rows] - i * size, min(size, count - i * size))


def group_sums(scores: Scores, codes: Array, count: int) -> Array:
    """The sum of the scores in each group, in its row."""
    design, narrowed = scores.design, scores.is_narrowed
    times = design.multiplier(scores.basis) if narrowed else None

    def in_slice(part: slice) -> Array:
        chunk, groups, values = Chunk(design, part), codes[part], scores.values[part]
        if times is None:
            return _column_sums(chunk, groups, values, count)
        columns = [np.bincount(groups, column * values, count) for column in times(chunk).T]
        return np.reshape(columns, (-1, count))

    slices = row_slices(design.n, max(CACHED_ROWS, 4 * count))
    sums = reduce(np.add, ordered_map(in_slice, slices)).T
    return np.asarray(sums if narrowed else sums @ scores.basis)


def _column_sums(chunk: Chunk, groups: Array, values: Array, count: int) -> Array:
    """The groups' sums of each design column times the values. A factor is summed by its codes."""
    design = chunk.design
    shift = np.zeros(design.p) if design.shift is None else design.shift
    sums, terms = np.empty((design.p, count)), np.empty(len(groups))
    for j, product in design.numeric:
        np.subtract(chunk.product(product), shift[j], out=terms, dtype=float)
        sums[j] = np.bincount(groups, np.multiply(terms, values, out=terms), count)
    for j, column in enumerate(design.appended, design.p - len(design.appended)):
        sums[j] = np.bincount(groups, (column[chunk.part] - shift[j]) * values, count)
    for block in design.coded:
        pairs, size = groups + count * chunk.cells(block.factors), block.coding.size
        for product, columns in zip(block.products, block.columns):
            by_cell = np.bincount(pairs, values * chunk.product(product), count * size)
            sums[columns] = block.coding.reduce(by_cell.reshape(size, count))
    return sums
