"""Held-out predictions of a least-squares fit whose columns are the same in every training set.

Few large folds are summed into cross-products in one pass, and each training set is factored
from the others' sums. A small fold is taken out of the fit's orthonormal basis instead, which
for a single row is the closed form e / (1 - h). A fold that leaves some direction nearly
unsupported is fitted afresh from the training rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.design.gram import gram, mixed_gram
from lmpy.design.matrix import Chunk, DesignMatrix
from lmpy.design.values import Factor
from lmpy.fit import Fit, least_squares
from lmpy.inference.estimable import non_estimable
from lmpy.linalg.crossproducts import factor_cross_products
from lmpy.linalg.factorization import Factorization
from lmpy.parallel import ordered_map, progress, row_slices
from lmpy.selection.folds import Folds

MAX_BASIS_CELLS = 200_000
_MAX_SUMMED_CELLS = 20_000_000
_CACHED_CELLS = 1_500_000
# A direction that keeps less than this share of its support would cost too many digits.
_MIN_SUPPORT = 1e-4


def leave_one_out(model: Fit) -> Array:
    """Each row's prediction from the others, less any offset; NaN where there is none."""
    support = 1 - model.leverage
    weak = np.flatnonzero(support < _MIN_SUPPORT)
    support[weak] = np.nan
    predictions: Array = model.frame.target - model.residual_array / support
    if len(weak) and model.df_residual:
        weak = weak[~_alone_in_level(model)[weak]]
        for row in progress(weak, len(weak), "cv"):
            predictions[row] = _refitted(model, np.array([row]))[0]
    return predictions


def _alone_in_level(model: Fit) -> Array:
    """Rows that no refit could predict, since no other row shows their level's own effect."""
    frame, terms = model.frame, model.spec.terms
    alone = np.zeros(len(frame.y), dtype=bool)
    for term in terms.terms:
        if len(term) == 1 and isinstance(value := frame.values[term[0]], Factor):
            codes = value.codes[frame.positions]
            alone |= np.bincount(codes)[codes] == 1
    return alone & (model.leverage == 1)


def by_folds(model: Fit, folds: Folds, repeat: int) -> Array:
    """Each row's prediction from the other folds, less any offset; NaN where there is none."""
    codes, p = folds.codes[repeat], model.spec.p + 1
    is_large = len(codes) * min(p, len(model.design.plain) * 10) > MAX_BASIS_CELLS * folds.count
    if is_large and folds.count * p * p <= _MAX_SUMMED_CELLS:
        return _from_sums(model, codes, folds.count)
    predictions = np.empty(len(codes))
    for rows, values in progress(_from_basis(model, folds.held_out(repeat)), folds.count, "cv"):
        predictions[rows] = values
    return predictions


def _from_basis(model: Fit, folds: list[Array]) -> Iterator[tuple[Array, Array]]:
    solved, weights, target = model.factorization, model.frame.weights, model.frame.target
    to_basis = solved.spread(solved.centred_inverse)
    cells = np.array([len(rows) for rows in folds]) * (model.rank + 1)
    batches = np.cumsum(cells) // MAX_BASIS_CELLS
    for batch in np.split(np.arange(len(folds)), np.flatnonzero(np.diff(batches)) + 1):
        members = [folds[f] for f in batch]
        if cells[batch[0]] > _MAX_SUMMED_CELLS:
            yield members[0], _refitted(model, members.pop(0))
        if not members:
            continue
        basis = model.centred_design.take(np.concatenate(members)).dot(to_basis)
        for rows, q in zip(members, np.split(basis, np.cumsum([len(r) for r in members[:-1]]))):
            residuals = model.residual_array[rows]
            change = _change(q, residuals, None if weights is None else weights[rows])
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


def _refitted(model: Fit, rows: Array) -> Array:
    frame = model.frame
    train = np.delete(np.arange(len(frame.y)), rows)
    weights = None if frame.weights is None else frame.weights[train]
    if not len(train) or (weights is not None and not weights.any()):
        return np.full(len(rows), np.nan)
    rule = model.spec.rank_rule(model.tol)
    solved = least_squares(model.design.take(train), frame.target[train], weights, rule)[0][0]
    trained, design = replace(model, factorization=solved), model.design.take(rows)
    return np.where(non_estimable(trained, design), np.nan, trained.linear_predictor(design))


def _from_sums(model: Fit, codes: Array, count: int) -> Array:
    solved, weights = model.factorization, model.frame.weights
    shift = np.append(solved.shift, solved.y_shift)
    whole = model.design.append([model.frame.target]).shifted(shift)
    sums, rule = _fold_sums(whole, weights, codes, count), model.spec.rank_rule(model.tol)
    fits: list[Factorization | None] = []
    for fold in progress(range(count), count, "cv"):
        # Adding up the other folds, where subtracting this one could cancel.
        training = sums[:fold].sum(axis=0) + sums[fold + 1 :].sum(axis=0)
        remix = partial(_training_products, whole, weights, codes, fold)
        usable = training[-1, -1] > 0
        fit = factor_cross_products(training, remix, shift, whole.p - 1, rule) if usable else None
        fits.append(fit and fit[0][0])
    predictions = _own_columns(model, fits, codes)
    for fold, trained in enumerate(fits):
        if trained is None:
            predictions[codes == fold] = _refitted(model, np.flatnonzero(codes == fold))
        elif trained.rank < model.rank:
            rows = np.flatnonzero(codes == fold)
            broken = non_estimable(replace(model, factorization=trained), model.design.take(rows))
            predictions[rows[broken]] = np.nan
    return predictions


def _fold_sums(whole: DesignMatrix, weights: Array | None, codes: Array, count: int) -> Array:
    """Each fold's cross-products. Folds are picked from a stretch of rows that stays in cache."""

    def of_stretch(part: slice) -> Array:
        own = codes[part]
        order = np.argsort(own, kind="stable") + part.start
        ends = np.cumsum(np.bincount(own, minlength=count))
        sums = np.zeros((count, whole.p, whole.p))
        for fold, rows in enumerate(np.split(order, ends[:-1])):
            if len(rows):
                sums[fold] = gram(whole.take(rows), None if weights is None else weights[rows])
        return sums

    size = max(_CACHED_CELLS // len(whole.plain), count * max(2048, whole.p**2 // 16))
    parts = ordered_map(of_stretch, row_slices(whole.n, size), "cv")
    total = next(parts)
    for part in parts:
        total += part
    return total


def _training_products(
    whole: DesignMatrix, weights: Array | None, codes: Array, fold: int, mix: Array
) -> Array:
    in_training = (codes != fold).astype(float)
    return mixed_gram(whole, in_training if weights is None else in_training * weights, mix)


def _own_columns(model: Fit, fits: list[Factorization | None], codes: Array) -> Array:
    """Each row times the coefficients that were fitted without its fold."""
    coef = np.zeros((model.spec.p, len(fits)))
    for fold, fit in enumerate(fits):
        if fit is not None:
            coef[fit.kept, fold] = fit.centred_coef
    design = model.centred_design
    times = design.multiplier(coef)

    def pick(chunk: Chunk) -> Array:
        return times(chunk).take(np.arange(chunk.size) * len(fits) + codes[chunk.part])

    predictions = np.concatenate(list(design.map_chunks(pick, len(fits))))
    predictions += model.factorization.y_shift
    return predictions
