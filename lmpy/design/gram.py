"""Weighted cross-products of a design, summed over chunks of rows.

Written-out columns go to BLAS. A coded block needs only sums within its cells: against a
written-out column, by its own cells; against another coded block, by the cells of both
together. Contrasts are applied once, to the totals.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from lmpy.design.matrix import Chunk, CodedBlock, CodedFactor, DesignMatrix, Product
from lmpy.support.arrays import Array
from lmpy.support.threads import has_small_matrix_kernels

# With AVX-512, OpenBLAS multiplies small matrices without packing them first, which for a few
# columns is two to four times as fast as one large syrk. So a narrow chunk is cut into panels.
_PANEL_ROWS = 256
_PANEL_COLUMNS = 32
# Other kernels are quickest on so few columns when they take one at a time.
_SINGLE_COLUMNS = 14


@dataclass(slots=True)
class _Strip:
    """The columns of a coded block that share one numeric product."""

    block: CodedBlock
    product: Product
    columns: Array


def gram(design: DesignMatrix, weights: Array | None = None) -> Array:
    """X'WX. The weights must not be negative."""
    strips = [_Strip(b, *pair) for b in design.wide for pair in zip(b.products, b.columns)]
    pairs = [(a, b) for i, a in enumerate(strips) for b in strips[: i + 1]]
    parts = design.map_chunks(partial(_chunk_sums, strips, pairs, weights))
    totals = iter(reduce(_add_in_place, parts))
    if not strips:
        return next(totals)
    result = np.zeros((design.p, design.p))
    result[np.ix_(design.plain, design.plain)] = next(totals)
    for strip, sums in zip(strips, totals):
        across = strip.block.coding.reduce(sums)
        result[np.ix_(strip.columns, design.plain)] = across
        result[np.ix_(design.plain, strip.columns)] = across.T
    for (a, b), sums in zip(pairs, totals):
        _place_pair(result, a, b, sums)
    return result


def mixed_gram(design: DesignMatrix, weights: Array | None, mix: Array) -> Array:
    """With V = X @ mix, the cross-products [X V]' W V."""
    times = design.multiplier(mix)

    def sums(chunk: Chunk) -> Array:
        mixed = times(chunk)
        weighted = mixed if weights is None else mixed * weights[chunk.part, None]
        return np.concatenate([chunk.cross(weighted), np.dot(mixed.T, weighted)])

    return reduce(np.add, design.map_chunks(sums, mix.shape[1]))


def _add_in_place(totals: list[Array], sums: list[Array]) -> list[Array]:
    for total, part in zip(totals, sums):
        total += part
    return totals


def _chunk_sums(
    strips: list[_Strip], pairs: list[tuple[_Strip, _Strip]], weights: Array | None, chunk: Chunk
) -> list[Array]:
    padded = np.empty((len(chunk.design.plain), -(-chunk.size // _PANEL_ROWS) * _PANEL_ROWS))
    plain = padded[:, : chunk.size]
    padded[:, chunk.size :] = 0.0
    chunk.fill_plain(plain)
    w = None if weights is None else weights[chunk.part]
    coded = list(_coded_sums(strips, pairs, chunk, plain, w))
    if w is not None:
        plain *= np.sqrt(w)
    return [self_products(padded), *coded]


def self_products(rows: Array) -> Array:
    """`rows @ rows.T`."""
    m, n = rows.shape
    if not 2 <= m <= _PANEL_COLUMNS or n % _PANEL_ROWS or n < 4 * _PANEL_ROWS:
        return np.asarray(np.dot(rows, rows.T))
    result = np.empty((m, m))
    if not has_small_matrix_kernels():
        if m > _SINGLE_COLUMNS:
            return np.asarray(np.dot(rows, rows.T))
        for j in range(m):
            result[j, : j + 1] = result[: j + 1, j] = np.dot(rows[: j + 1], rows[j])
        return result
    panels = rows.reshape(m, -1, _PANEL_ROWS).transpose(1, 0, 2)
    # Leaving out the first row keeps NumPy from recognizing a symmetric product.
    result[1:] = np.matmul(panels[:, 1:], panels.transpose(0, 2, 1)).sum(axis=0)
    result[0, 0], result[0, 1:] = np.dot(rows[0], rows[0]), result[1:, 0]
    return result


def _coded_sums(
    strips: list[_Strip],
    pairs: list[tuple[_Strip, _Strip]],
    chunk: Chunk,
    plain: Array,
    weights: Array | None,
) -> Iterator[Array]:
    def scale(product: Product) -> Array:
        values = chunk.product(product) if product else None
        if weights is None:
            return ones if values is None else values
        return weights if values is None else values * weights

    ones = np.ones(chunk.size if strips else 0)
    by_strip = {}
    for strip in strips:
        summing = chunk.summing(strip.block.factors, scale(strip.product))
        by_strip[id(strip)] = sums = np.empty((summing.shape[0], len(plain)))
        for j, column in enumerate(plain):
            sums[:, j] = summing @ column
        yield sums
    for a, b in pairs:
        if _variables(a) == _variables(b) and not b.product and chunk.design.has_ones:
            yield by_strip[id(a)][:, 0].copy()
        else:
            both = _union(a.block, b.block)
            yield chunk.summing(both, scale(a.product + b.product)) @ ones


def _variables(strip: _Strip) -> list[int]:
    return [factor.variable for factor in strip.block.factors]


def _union(a: CodedBlock, b: CodedBlock) -> tuple[CodedFactor, ...]:
    return tuple({factor.variable: factor for factor in (*a.factors, *b.factors)}.values())


def _cells_within(block: CodedBlock, both: tuple[CodedFactor, ...], cells: Array) -> Array:
    """The block's own cell for each of these cells of a finer crossing."""
    digits = np.unravel_index(cells, [factor.size for factor in both], order="F")
    by_variable = {factor.variable: digit for factor, digit in zip(both, digits)}
    own = [by_variable[factor.variable] for factor in block.factors]
    return np.asarray(np.ravel_multi_index(own, [f.size for f in block.factors], order="F"))


def _place_pair(result: Array, a: _Strip, b: _Strip, sums: Array) -> None:
    both, occupied = _union(a.block, b.block), np.flatnonzero(sums)
    rows, columns = (_cells_within(s.block, both, occupied) for s in (a, b))
    first, second = a.block.coding, b.block.coding
    if first.marked is not None and second.marked is not None:
        # Dummies: each occupied cell is one entry, unless it is a reference level.
        i = first.expand(a.columns + 1.0)[rows].astype(np.intp) - 1
        j = second.expand(b.columns + 1.0)[columns].astype(np.intp) - 1
        coded = (i >= 0) & (j >= 0)
        result[i[coded], j[coded]] = result[j[coded], i[coded]] = sums[occupied[coded]]
        return
    table = np.zeros((first.size, second.size))
    table[rows, columns] = sums[occupied]
    across = second.reduce(first.reduce(table).T)
    result[np.ix_(b.columns, a.columns)], result[np.ix_(a.columns, b.columns)] = across, across.T
