"""Each fold's cross-products, summed in one pass, and the training fits that follow from them."""

from functools import partial

import numpy as np

from lmpy.design.gram import gram, mixed_gram
from lmpy.linalg.crossproducts import MAX_AMPLIFICATION, factor_cross_products
from lmpy.linalg.factorization import Factorization
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CHUNK_CELLS

MAX_SUMMED_CELLS = 20_000_000
_ROWS_PER_FOLD = 2048


class FoldSums:
    """The weighted cross-products of a fit's shifted columns and response, for each fold."""

    def __init__(self, model: LeastSquares, codes: Array, count: int) -> None:
        solved = model.factorization
        self._model, self._codes, self._count = model, codes, count
        self._shift = np.append(solved.shift, solved.y_shift)
        self._whole = whole = model.design.append([model.frame.target]).shifted(self._shift)
        width, per_fold = len(whole.plain), max(_ROWS_PER_FOLD, whole.p**2 // 16)
        size = min(max(2 * CHUNK_CELLS // width, count * per_fold), MAX_SUMMED_CELLS // width)
        self._own = np.zeros((count, whole.p, whole.p))
        for part in ordered_map(self._of_stretch, row_slices(whole.n, size), "cv"):
            self._own += part
        # Adding up the other folds, where subtracting this one could cancel.
        self._others = np.zeros_like(self._own)
        np.cumsum(self._own[:-1], axis=0, out=self._others[1:])
        self._others[:-1] += np.cumsum(self._own[:0:-1], axis=0)[::-1]

    def _of_stretch(self, part: slice) -> Array:
        """Rows are sorted by fold within a stretch, so that each column is read from cache."""
        whole, frame, codes = self._whole, self._model.frame, self._codes[part]
        sums = np.zeros((self._count, whole.p, whole.p))
        for fold, rows in enumerate(Groups(codes, self._count).members()):
            if len(rows := rows + part.start):
                sums[fold] = gram(whole.take(rows), frame.weights_at(rows))
        return sums

    def trained(self, fold: int) -> Factorization | None:
        """The fit without a fold, or None if the other folds have nothing to fit."""
        model, sums = self._model, self._others[fold]
        if not sums[-1, -1] > 0:
            return None
        remix, rule = partial(self._remix, fold), model.spec.rank_rule(model.tol)
        return factor_cross_products(sums.copy(), remix, self._shift, model.spec.p, rule)[0][0]

    def _remix(self, fold: int, mix: Array) -> Array:
        training = self._model.frame.weighted((self._codes != fold).astype(float))
        return mixed_gram(self._whole, training, mix)

    def squares(self, coef: Array) -> Array | None:
        """Each fold's sum of squared errors under its row of `coef`; None if that would cancel."""
        mix = np.column_stack([-coef, np.ones(len(coef))])
        squares = np.einsum("fi,fi->f", mix, (self._own @ mix[:, :, None])[:, :, 0])
        sizes = np.einsum("fi,fii->f", mix**2, self._own)
        return squares if (sizes <= MAX_AMPLIFICATION * squares).all() else None

    def squares_on(self, columns: Array) -> Array | None:
        """`squares` for the fits to some of the columns; None if any is ill-conditioned."""
        training = self._others[:, columns[:, None], columns]
        try:
            inverse = np.linalg.inv(training)
        except np.linalg.LinAlgError:
            return None
        inflation = np.einsum("fii,fii->fi", inverse, training)
        if not ((inflation > 0) & (inflation < MAX_AMPLIFICATION)).all():
            return None
        coef = np.zeros((self._count, self._model.spec.p))
        coef[:, columns] = np.einsum("fij,fj->fi", inverse, self._others[:, columns, -1])
        return self.squares(coef)
