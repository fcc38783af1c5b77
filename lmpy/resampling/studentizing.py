"""The variances by which a replicate is studentized, for a batch of least-squares replicates.

`loadings` has a row for each quantity, which gives it in the orthonormal basis Q of the fit.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.protocol import LeastSquares
from lmpy.resampling import batched
from lmpy.resampling.noise import NoiseScheme
from lmpy.resampling.rows import RowScheme
from lmpy.support.arrays import Array, column_squares
from lmpy.support.threads import row_slices
from lmpy.support.tuning import CACHED_CELLS, ROUGH_LEVERAGE_NOISE


def assumes_equal_errors(scheme: RowScheme | NoiseScheme) -> bool:
    """Whether the scheme's errors are alike in distribution, which classical errors assume."""
    return isinstance(scheme, NoiseScheme) and scheme.method != "wild"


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

    def of_fit(self, scheme: RowScheme | NoiseScheme, loadings: Array) -> Array:
        """The variances of the fit that the scheme is built around."""
        model = scheme.model
        if assumes_equal_errors(scheme):
            return np.asarray(model.variance * self._products(loadings[None])[0])
        residuals = self._on_own_design(scheme, model.weighted_residuals[None])
        return np.asarray(self._sandwich(scheme, residuals, loadings)[0])

    def of_batch(
        self, scheme: RowScheme | NoiseScheme, drawn: Array, moves: batched.Moves, loadings: Array
    ) -> Array:
        """The variances in each of the draws that made these moves."""
        model = scheme.model
        if isinstance(scheme, RowScheme) and not scheme.units.are_clusters:
            covariances = self._of_counts(model, scheme.units.to_rows(drawn), moves)
            if self.joint:
                return np.asarray(loadings @ covariances @ loadings.T).reshape(len(drawn), -1)
            return quadratic_forms(covariances, loadings)
        explained = batched.along_rows(model, moves.steps)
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

    def _on_own_design(self, scheme: RowScheme | NoiseScheme, residuals: Array) -> Array:
        if self.corrected and not scheme.units.are_clusters:
            return _deleted(residuals, scheme.model.leverage)
        return residuals

    def _of_counts(self, model: LeastSquares, counts: Array, moves: batched.Moves) -> Array:
        """Each resample's sandwich. Its leverages and its meat both come from Q's pairs."""
        assert moves.inverses is not None
        rank, (i, j) = model.rank, np.tril_indices(model.rank)
        halves = moves.inverses[:, i, j] * np.where(i == j, 1, 2)
        meats = np.zeros(halves.shape)
        for part, columns, pairs in batched.pairwise_products(model):
            residuals = columns[rank] - moves.steps @ columns[:rank]
            if self.corrected:
                residuals = _deleted(residuals, halves @ pairs[: len(i)])
            residuals *= residuals
            residuals *= counts[:, part]
            meats += residuals @ pairs[: len(i)].T
        return np.asarray(moves.inverses @ meats[:, batched.pair_places(rank)] @ moves.inverses)

    def _sandwich(
        self,
        scheme: RowScheme | NoiseScheme,
        residuals: Array,
        loadings: Array,
        resampled: tuple[Array, Any] | None = None,
    ) -> Array:
        """From the units' scores. `resampled` has their counts and each (Q'CQ)^-1."""
        model, (size, n), count = scheme.model, residuals.shape, len(loadings)

        def products(rows: slice, some: Array) -> Array:
            directions = some[None] if resampled is None else some @ resampled[1][rows]
            flat = directions.reshape(len(directions) * len(some), model.rank)
            along = batched.along_rows(model, flat).reshape(len(directions), len(some), n)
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
