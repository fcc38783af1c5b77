"""Held-out predictions of a least-squares fit whose columns are the same in every training set.

Few large folds are summed into cross-products in one pass, and each training set is factored
from the others' sums. A small fold is taken out of the fit's orthonormal basis instead, which
for a single row is the closed form e / (1 - h). A fold that leaves some direction nearly
unsupported is fitted afresh from the training rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from lmpy.covariance.estimable import non_estimable
from lmpy.data.values import Factor
from lmpy.design.gram import gram, mixed_gram
from lmpy.design.least_squares import least_squares
from lmpy.design.matrix import Chunk
from lmpy.linalg.crossproducts import MAX_AMPLIFICATION, factor_cross_products
from lmpy.linalg.factorization import Factorization
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups
from lmpy.support.threads import blas_for, ordered_map, progress, row_slices
from lmpy.support.tuning import CHUNK_CELLS
from lmpy.validation.folds import Folds

MAX_BASIS_CELLS = 100_000
# A direction that keeps less than this share of its support would cost too many digits.
_MIN_SUPPORT = 1e-4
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


@dataclass(eq=False)
class FoldPredictions:
    """One repeat. `predictions()` has one for each kept row, or NaN where there can be none.

    `squares` is each fold's weighted sum of squared errors, if every row has a prediction and
    the sums are known without another pass over the rows.
    """

    predictions: Callable[[], Array]
    squares: Array | None = None

    @classmethod
    def of(cls, predictions: Array) -> "FoldPredictions":
        """Predictions that are already made."""
        return cls(partial(np.asarray, predictions))


def leave_one_out(model: LeastSquares) -> FoldPredictions:
    """Each row's prediction from the others."""
    support = 1 - model.leverage
    weak = np.flatnonzero(support < _MIN_SUPPORT)
    support[weak] = np.nan
    predictions: Array = model.frame.target - model.residual_array / support
    if len(weak) and model.df_residual:
        weak = weak[~_alone_in_level(model)[weak]]
        for row in progress(weak, len(weak), "cv"):
            predictions[row] = _refitted(model, np.array([row]))[0]
    return FoldPredictions.of(_with_offset(model, predictions))


def _alone_in_level(model: LeastSquares) -> Array:
    """Rows that no refit could predict, since no other row shows their level's own effect."""
    frame, terms = model.frame, model.spec.terms
    alone = np.zeros(len(frame.y), dtype=bool)
    for term in terms.terms:
        if len(term) == 1 and isinstance(value := frame.values[term[0]], Factor):
            codes = value.codes[frame.positions]
            alone |= np.bincount(codes)[codes] == 1
    return alone & (model.leverage == 1)


def by_folds(model: LeastSquares, folds: Folds, repeat: int) -> FoldPredictions:
    """Each row's prediction from the other folds."""
    codes, p = folds.codes[repeat], model.spec.p + 1
    is_large = len(codes) * p > MAX_BASIS_CELLS * folds.count
    if is_large and folds.count * p * p <= MAX_SUMMED_CELLS:
        return _from_sums(model, codes, folds.count)
    predictions, parts = np.empty(len(codes)), _from_basis(model, folds.held_out(repeat))
    with blas_for(len(codes) * p * p // folds.count):
        for rows, values in progress(parts, folds.count, "cv"):
            predictions[rows] = values
    return FoldPredictions.of(_with_offset(model, predictions))


def _from_basis(model: LeastSquares, folds: list[Array]) -> Iterator[tuple[Array, Array]]:
    solved, target = model.factorization, model.frame.target
    to_basis = solved.to_orthonormal
    cells = np.array([len(rows) for rows in folds]) * (model.rank + 1)
    batches = np.cumsum(cells) // MAX_BASIS_CELLS
    for batch in np.split(np.arange(len(folds)), np.flatnonzero(np.diff(batches)) + 1):
        members = [folds[f] for f in batch]
        if cells[batch[0]] > MAX_SUMMED_CELLS:
            huge = members.pop(0)
            yield huge, _refitted(model, huge)
        if not members:
            continue
        basis = model.centred_design.take(np.concatenate(members)).dot(to_basis)
        for rows, q in zip(members, np.split(basis, np.cumsum([len(r) for r in members[:-1]]))):
            residuals = model.residual_array[rows]
            change = _change(q, residuals, model.frame.weights_at(rows))
            fitted = target[rows] - residuals
            yield rows, _refitted(model, rows) if change is None else fitted - change


def _change(q: Array, residuals: Array, weights: Array | None) -> Array | None:
    """How far the fold's own rows pull their fitted values; None if too little would be left."""
    if not q.size:
        return np.zeros(len(q))
    roots = None if weights is None else np.sqrt(weights)
    scaled, pull = (q, residuals) if roots is None else (q * roots[:, None], residuals * roots)
    few_rows = len(q) < q.shape[1]
    left = -(scaled @ scaled.T if few_rows else scaled.T @ scaled)
    left.flat[:: len(left) + 1] += 1
    factor, failed = lapack.dpotrf(left)
    if failed or lapack.dpocon(factor, 1.0)[0] < _MIN_SUPPORT:
        return None
    solution = lapack.dpotrs(factor, pull if few_rows else pull @ scaled)[0]
    return np.asarray(q @ (solution @ scaled if few_rows else solution))


def _refitted(model: LeastSquares, rows: Array) -> Array:
    """The predictions for `rows`, less any offset, from a fit to the design's other rows."""
    frame = model.frame
    train = np.delete(np.arange(len(frame.y)), rows)
    weights = frame.weights_at(train)
    if not len(train) or (weights is not None and not weights.any()):
        return np.full(len(rows), np.nan)
    rule = model.spec.rank_rule(model.tol)
    solved = least_squares(model.design.take(train), frame.target[train], weights, rule)[0][0]
    trained, design = replace(model, factorization=solved), model.design.take(rows)
    return np.where(non_estimable(trained, design), np.nan, trained.linear_predictor(design))


def _from_sums(model: LeastSquares, codes: Array, count: int) -> FoldPredictions:
    sums, coef, short = FoldSums(model, codes, count), np.zeros((count, model.spec.p)), {}
    for fold in progress(range(count), count, "cv"):
        trained = sums.trained(fold)
        if trained is not None:
            coef[fold, trained.kept] = trained.centred_coef
        if trained is None or trained.rank < model.rank:
            short[fold] = trained
    compute = partial(_from_coefficients, model, codes, coef, short)
    return FoldPredictions(compute, None if short else sums.squares(coef))


def _from_coefficients(
    model: LeastSquares, codes: Array, coef: Array, short: dict[int, Factorization | None]
) -> Array:
    """Each row times its fold's coefficients. `short` has the training fits that lost rank."""
    design = model.centred_design
    times = design.multiplier(coef.T)

    def pick(chunk: Chunk) -> Array:
        return times(chunk).take(np.arange(chunk.size) * len(coef) + codes[chunk.part])

    predictions = np.concatenate(list(design.map_chunks(pick, len(coef))))
    predictions += model.factorization.y_shift
    for fold, trained in short.items():
        rows = np.flatnonzero(codes == fold)
        if trained is None:
            predictions[rows] = _refitted(model, rows)
        else:
            broken = non_estimable(replace(model, factorization=trained), model.design.take(rows))
            predictions[rows[broken]] = np.nan
    return _with_offset(model, predictions)


def _with_offset(model: LeastSquares, predictions: Array) -> Array:
    return predictions if model.frame.offset is None else predictions + model.frame.offset
