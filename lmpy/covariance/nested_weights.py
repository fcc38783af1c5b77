"""CR2 under unequal weights, when a factor nested in the clusters was swept out of the columns.

The sweep P is not symmetric when weights vary within a level. P P' is then zero along the weights,
where it drops out, and above one along a single further direction of each level. So a cluster's
residuals have the covariance I + L L' - U K U', where L has a column for each level.

A cluster may hold thousands of levels. But I + L L' is diagonal along them, and the correction is
a smooth function of it, applied to a few columns. A short Krylov basis of those columns, made of
Chebyshev polynomials in the diagonal's inverse, holds the result to about nine digits.
"""

import numpy as np

from lmpy.covariance.cluster_leverage import (
    ClusterColumns,
    ClusterRows,
    Stacks,
    roots_of,
    row_runs,
    transposed,
)
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups

MAX_STACKED_ROWS = 100
"""Larger clusters are taken one at a time."""
_KRYLOV_ERROR = 1e-8


def stacks_with_levels(rows: ClusterRows, clusters: Groups, codes: Array, weights: Array) -> Stacks:
    """The stacks of rows that have the columns Z and WZ, given each row's level in `codes`."""
    layout, levels = rows.layout, Groups(codes)
    q, wanted = layout.shared // 2, layout.target.stop - layout.target.start
    total, squares = levels.sums(weights), levels.sums(weights**2)
    total[total == 0], squares[squares == 0] = 1.0, 1.0
    extra = (1 - weights * (total / squares)[codes]) * (np.sqrt(squares) / total)[codes]
    if np.abs(extra).max() < 1e-14:
        return Stacks(rows, clusters.codes, clusters.sizes)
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
    cluster_of = np.full(levels.count, -1)
    cluster_of[levels.codes] = clusters.codes
    order = Groups(cluster_of + 1).order()
    places = np.empty(levels.count, dtype=np.intp)
    places[order] = np.arange(levels.count) - np.searchsorted(cluster_of[order], cluster_of[order])
    return places


class _LevelStacks(Stacks):
    """Stacks whose rows are followed by L. A row has its entry of `extra` in column `places`."""

    def __init__(self, rows: ClusterRows, clusters: Groups, places: Array, extra: Array) -> None:
        super().__init__(rows, clusters.codes, clusters.sizes)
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
        positions = self.members(cluster)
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
