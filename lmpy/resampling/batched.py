"""Many least-squares replicates at once, from the original factorization.

Everything is done in the orthonormal basis Q of the original fit, and on its residuals e. A
resample with counts C moves the fit by (Q'CQ)^-1 Q'Ce. That matrix is near the identity however
ill-conditioned the design is, so cross-products lose nothing, and for a whole batch they are
one product of the counts with the pairwise products of Q's columns. New errors on a fixed
design move the fit by Q' times those errors.

The variances by which a replicate is studentized come from the same products. Their `loadings`
have a row for each quantity, which gives it in the basis Q.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from lmpy.design.matrix import Chunk
from lmpy.protocol import LeastSquares
from lmpy.resampling.schemes import NoiseScheme, RowScheme, Scheme, assumes_equal_errors
from lmpy.support.arrays import Array, column_squares
from lmpy.support.threads import row_slices
from lmpy.support.tuning import CACHED_CELLS, ROUGH_LEVERAGE_NOISE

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


def moves_of(scheme: Scheme, drawn: Array) -> Moves | None:
    """The fits to a batch of draws; None where refitting each would cost less."""
    model = scheme.model
    if isinstance(scheme, NoiseScheme):
        pulls = model.centred_design.cross(model.frame.rooted(drawn.T)).T
        return Moves(pulls @ model.factorization.to_orthonormal, np.zeros(len(drawn), dtype=bool))
    if model.rank > MAX_RANK or len(drawn) < MIN_BATCH:
        return None
    return _moves_by_counts(model, scheme.units.to_rows(drawn))


def _moves_by_counts(model: LeastSquares, counts: Array) -> Moves:
    """The fits with the rows taken as often as each row of `counts` says."""
    rank = model.rank
    products = _cross_products(model, counts)[:, _pair_places(rank + 1)]
    inverses = np.linalg.inv(products[:, :rank, :rank] + _RIDGE * np.eye(rank))
    inflation = np.abs(inverses.diagonal(axis1=1, axis2=2)).max(axis=1, initial=0)
    doubtful = ~(inflation < _MAX_INFLATION)
    inverses += _RIDGE * (inverses @ inverses)
    # Each resample's inverse of X'X times its X'e.
    return Moves(np.einsum("bij,bj->bi", inverses, products[:, :rank, rank]), doubtful, inverses)


@cache
def _pair_places(size: int) -> Array:
    """Where each entry of a symmetric matrix is, in its lower triangle read row by row."""
    i, j = np.indices((size, size))
    high = np.maximum(i, j)
    return np.asarray(high * (high + 1) // 2 + np.minimum(i, j))


def _cross_products(model: LeastSquares, counts: Array) -> Array:
    """The lower triangle of [Q e]' C [Q e] for each row of counts."""
    totals = np.zeros((len(counts), (model.rank + 1) * (model.rank + 2) // 2))
    for part, _, pairs in _pairwise_products(model):
        totals += counts[:, part] @ pairs.T
    return totals


def _pairwise_products(model: LeastSquares) -> Iterator[tuple[slice, Array, Array]]:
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


def quadratic_forms(covariances: Array, loadings: Array) -> Array:
    """The variance of each quantity under each of a stack of covariances."""
    variances = np.empty((len(covariances), len(loadings)))
    for part in row_slices(len(covariances), max(1, CACHED_CELLS // (loadings.size + 1))):
        # l'Vl for each covariance V and each row l of the loadings.
        variances[part] = np.einsum("bki,ki->bk", loadings @ covariances[part], loadings)
    return variances


@dataclass(frozen=True)
class Formula:
    """Variances that assume no more than a scheme does: classical, by rows or by clusters.

    Variances by rows are HC3 if `corrected`, and otherwise HC0. With `joint`, a replicate's row of
    results holds the quantities' whole covariance matrix.
    """

    corrected: bool
    joint: bool = False

    def width(self, quantities: int) -> int:
        """The length of a row of results."""
        return quantities**2 if self.joint else quantities

    def of_fit(self, scheme: Scheme, loadings: Array) -> Array:
        """The variances of the fit that the scheme is built around."""
        model = scheme.model
        if assumes_equal_errors(scheme):
            return np.asarray(model.variance * self._products(loadings[None])[0])
        residuals = self._on_own_design(scheme, model.weighted_residuals[None])
        return np.asarray(self._sandwich(scheme, residuals, loadings)[0])

    def of_batch(self, scheme: Scheme, drawn: Array, moves: Moves, loadings: Array) -> Array:
        """The variances in each of the draws that made these moves."""
        model = scheme.model
        if isinstance(scheme, RowScheme) and not scheme.units.are_clusters:
            covariances = self._of_counts(model, scheme.units.to_rows(drawn), moves)
            if self.joint:
                return np.asarray(loadings @ covariances @ loadings.T).reshape(len(drawn), -1)
            return quadratic_forms(covariances, loadings)
        explained = along_rows(model, moves.steps)
        if isinstance(scheme, RowScheme):
            residuals = model.weighted_residuals - explained
            return self._sandwich(scheme, residuals, loadings, (drawn, moves.inverses))
        residuals = drawn - explained
        if assumes_equal_errors(scheme):
            variances = column_squares(residuals.T) / model.df_residual
            return np.asarray(variances[:, None] * self._products(loadings[None]))
        return self._sandwich(scheme, self._on_own_design(scheme, residuals), loadings)

    def _products(self, scores: Array) -> Array:
        """Each replicate's sums of squares, or if `joint` of products, of its rows of scores."""
        if self.joint:
            return np.asarray(scores @ scores.transpose(0, 2, 1)).reshape(len(scores), -1)
        return np.asarray(np.einsum("bki,bki->bk", scores, scores))

    def _on_own_design(self, scheme: Scheme, residuals: Array) -> Array:
        if self.corrected and not scheme.units.are_clusters:
            return _deleted(residuals, scheme.model.leverage)
        return residuals

    def _of_counts(self, model: LeastSquares, counts: Array, moves: Moves) -> Array:
        """Each resample's sandwich. Its leverages and its meat both come from Q's pairs."""
        assert moves.inverses is not None
        rank, (i, j) = model.rank, np.tril_indices(model.rank)
        halves = moves.inverses[:, i, j] * np.where(i == j, 1, 2)
        meats = np.zeros(halves.shape)
        for part, columns, pairs in _pairwise_products(model):
            residuals = columns[rank] - moves.steps @ columns[:rank]
            if self.corrected:
                residuals = _deleted(residuals, halves @ pairs[: len(i)])
            residuals *= residuals
            residuals *= counts[:, part]
            meats += residuals @ pairs[: len(i)].T
        return np.asarray(moves.inverses @ meats[:, _pair_places(rank)] @ moves.inverses)

    def _sandwich(
        self,
        scheme: Scheme,
        residuals: Array,
        loadings: Array,
        resampled: tuple[Array, Any] | None = None,
    ) -> Array:
        """From the units' scores. `resampled` has their counts and each (Q'CQ)^-1."""
        model, (size, n), count = scheme.model, residuals.shape, len(loadings)

        def products(rows: slice, some: Array) -> Array:
            directions = some[None] if resampled is None else some @ resampled[1][rows]
            flat = directions.reshape(len(directions) * len(some), model.rank)
            along = along_rows(model, flat).reshape(len(directions), len(some), n)
            scores = scheme.units.totals(along * residuals[rows, None])
            if resampled is not None:
                scores *= np.sqrt(resampled[0][rows, None])
            return self._products(scores)

        together = max(1, count if self.joint else min(count, 16 * CACHED_CELLS // n))
        groups = [loadings[part] for part in row_slices(count, together)]
        parts = row_slices(size, max(1, CACHED_CELLS // (together * n)))
        return np.block([[products(rows, some) for some in groups] for rows in parts])


def _deleted(residuals: Array, leverage: Array) -> Array:
    """Each row's error when it is left out; 0 where nothing else predicts it."""
    slack = 1 - leverage
    slack[slack < ROUGH_LEVERAGE_NOISE] = np.inf
    return np.asarray(residuals / slack)
