"""Factors that are nested in the clusters.

Their dummies fit each cluster's residuals exactly, so no cluster's summed scores have any part
along them. The covariance lies in the other directions, which are often a handful among
thousands, and all the work can be done there.

CR2 under unequal weights must still allow for such a factor that was swept out of the columns.
The sweep P is not symmetric when weights vary within a level. P P' is then zero along the weights,
where it drops out, and above one along a single further direction of each level. So a cluster's
residuals have the covariance I + L L' - U K U', where L has a column for each level.

A cluster may hold thousands of levels. But I + L L' is diagonal along them, and the correction is
a smooth function of it, applied to a few columns. A short Krylov basis of those columns, made of
Chebyshev polynomials in the diagonal's inverse, holds the result to about nine digits.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from lmpy.covariance.cluster_leverage import (
    ClusterColumns,
    ClusterRows,
    Stacks,
    roots_of,
    row_runs,
    transposed,
)
from lmpy.covariance.scores import Scores
from lmpy.design.matrix import Chunk, CodedBlock, DesignMatrix, Product
from lmpy.linalg.factorization import Basis
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups

MAX_STACKED_ROWS = 100
"""Larger clusters are taken one at a time."""
_KRYLOV_ERROR = 1e-8
# Setting aside the dummies of fewer levels, or of a small share of the columns, saves nothing.
MIN_LEVELS = 16


def stacks_with_levels(rows: ClusterRows, clusters: Groups, codes: Array, weights: Array) -> Stacks:
    """The stacks of rows that have the columns Z and WZ, given each row's level in `codes`."""
    layout, levels = rows.layout, Groups(codes)
    q, wanted = layout.shared // 2, layout.target.stop - layout.target.start
    total, squares = levels.sums(weights), levels.sums(weights**2)
    total[total == 0], squares[squares == 0] = 1.0, 1.0
    extra = (1 - weights * (total / squares)[codes]) * (np.sqrt(squares) / total)[codes]
    if np.abs(extra).max() < 1e-14:
        return Stacks(rows, clusters)
    along = np.zeros((levels.count, q))
    for part in row_runs(len(codes), layout.width):
        weighted = rows.rows_at(np.arange(part.start, part.stop))[:, q : 2 * q]
        np.add.at(along, codes[part], weighted * weights[part, None])

    def rows_at(positions: Array) -> Array:
        given, level = rows.rows_at(positions), codes[positions]
        swept = given[:, q : 2 * q] - along[level] / total[level, None]
        target = given[:, q : 2 * q] - along[level] * (weights[positions] / squares[level])[:, None]
        return np.hstack([given[:, :q], swept, target[:, :wanted], given[:, -1:]])

    swept = ClusterRows(ClusterColumns(2 * q, slice(2 * q, 2 * q + wanted), layout.metric), rows_at)
    return _LevelStacks(swept, clusters, _places_in_cluster(levels, clusters)[codes], extra)


def _places_in_cluster(levels: Groups, clusters: Groups) -> Array:
    """Each level's place among those of its cluster. Levels that no row has come first."""
    owners = Groups(levels.example(clusters.codes + 1))
    return np.asarray(np.argsort(owners.order()) - owners.starts[owners.codes])


class _LevelStacks(Stacks):
    """Stacks whose rows are followed by L. A row has its entry of `extra` in column `places`."""

    def __init__(self, rows: ClusterRows, clusters: Groups, places: Array, extra: Array) -> None:
        super().__init__(rows, clusters)
        self.places, self.extra = places, extra

    def reduced(self, batch: Array) -> Array:
        size = int(self.sizes[batch[-1]])
        if size > MAX_STACKED_ROWS:
            return _stacked([self._compressed(cluster) for cluster in batch])
        positions, present = self.positions(batch, slice(0, size))
        places = (self.places[positions] * present)[..., None]
        local = np.zeros((len(batch), size, places.max() + 1))
        np.put_along_axis(local, places, (self.extra[positions] * present)[..., None], axis=2)
        rows = np.concatenate([self.padded(batch, slice(0, size)), local], axis=2)
        return rows if size <= rows.shape[2] else roots_of(transposed(rows) @ rows)

    def _compressed(self, cluster: int) -> Array:
        """One cluster's rows, rotated into their parts along the columns of L and the rest."""
        positions = self.order[self.starts[cluster] : self.starts[cluster + 1]]
        rows, extra = self.rows.rows_at(positions), self.extra[positions]
        levels = Groups(self.places[positions])
        squares = levels.sums(extra**2)
        unit = extra / np.sqrt(np.where(squares > 0, squares, 1.0))[levels.codes]
        along = np.column_stack([levels.sums(unit * column) for column in rows.T])
        rows -= unit[:, None] * along[levels.codes]
        if (basis := _krylov_basis(along, 1 + squares)) is None:
            local = np.diag(np.sqrt(squares))
        else:
            along, local = basis.T @ along, roots_of((basis.T * squares @ basis)[None])[0].T
        rest = roots_of((rows.T @ rows)[None])[0]
        return np.block([[along, local], [rest, np.zeros((len(rest), local.shape[1]))]])


def _krylov_basis(columns: Array, diagonal: Array) -> Array | None:
    """Orthonormal columns for functions of `diagonal` times `columns`; None if too many."""
    root = np.sqrt(max(diagonal.max(), 1.01))
    # Each further term gains twice the digits that it would in an approximation of the function.
    degree = int(np.ceil(np.log(_KRYLOV_ERROR) / (2 * np.log((root - 1) / (root + 1)))))
    if (degree + 1) * columns.shape[1] >= len(columns):
        return None
    scaled = 2 * (root**2 / diagonal - 1) / (root**2 - 1) - 1
    polynomials = np.polynomial.chebyshev.chebvander(scaled, degree)
    return np.linalg.qr((polynomials[:, :, None] * columns[:, None]).reshape(len(columns), -1))[0]


def _stacked(matrices: list[Array]) -> Array:
    """The matrices as a stack, padded with zeros."""
    stack = np.zeros((len(matrices), *np.max([one.shape for one in matrices], axis=0)))
    for padded, one in zip(stack, matrices):
        padded[: len(one), : one.shape[1]] = one
    return stack


class BesideNested(NamedTuple):
    """Orthonormal directions among the effects that leave out the nested dummies.

    `levels` is each row's level of the nested factor, if there is just one and it has no slopes.
    """

    span: Array
    levels: Array | None


class _Nested(NamedTuple):
    columns: Array
    levels: Array
    is_plain: bool


def within_nested(scores: Scores, codes: Array, one_factor: bool) -> BesideNested | None:
    """The directions beside the dummies that are nested in clusters, or None if those are few.

    `one_factor` sets aside only the largest factor.
    """
    solved = scores.model.factorization
    nested = list(_nested_columns(scores.design, solved, codes))
    if one_factor:
        nested = sorted((one for one in nested if one.is_plain), key=lambda x: len(x.columns))[-1:]
    if not nested:
        return None
    aside = np.zeros(scores.design.p, dtype=bool)
    for one in nested:
        aside[one.columns] = True
    # The rows of r's inverse for the other columns are at right angles to those set aside.
    span = np.linalg.qr(solved.inverse[~aside[solved.kept]].T)[0]
    if span.size and (aliased := aside & solved.aliased).any():
        columns = solved.raw_r[:, aliased]
        cosines = span.T @ columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
        directions, sizes, _ = linalg.svd(cosines)
        span = span @ directions[:, np.count_nonzero(sizes > 1e-7) :]
    return BesideNested(span, nested[0].levels if len(nested) == 1 and nested[0].is_plain else None)


def _nested_columns(design: DesignMatrix, solved: Basis, codes: Array) -> Iterator[_Nested]:
    """Sets of columns that span a column for each level of a nested factor."""
    for block in design.coded:
        if block.coding.size < max(MIN_LEVELS, solved.rank // 8):
            continue
        levels = Chunk(design, slice(0, design.n)).cells(block.factors)
        if Groups(levels, block.coding.size).is_within(codes):
            for product, columns in zip(block.products, block.columns):
                if (margin := _margin(design, solved, block, product, columns)) is not None:
                    yield _Nested(np.append(margin, columns).astype(np.intp), levels, not product)


def _margin(
    design: DesignMatrix, solved: Basis, block: CodedBlock, product: Product, columns: Array
) -> list[int] | None:
    """The column that completes contrasts to a full set of dummies; None if there is none."""
    coding = block.coding
    if coding.marked is None and solved.aliased[columns].any():
        return None  # a user's contrasts may be singular
    if coding.width == coding.size:
        return []
    same = [j for j, own in design.numeric if list(map(id, own)) == list(map(id, product))]
    return same[:1] if same and coding.width == coding.size - 1 else None
