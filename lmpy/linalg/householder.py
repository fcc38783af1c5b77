"""Householder QR that keeps the columns in order, for problems small enough to hold densely.

LAPACK's pivoting would keep the largest columns; R keeps the earliest. So the matrix is
factored without pivoting, and aliased columns are then taken out of the small triangle.
"""

import math

import numpy as np
from scipy.linalg import lapack

from lmpy.linalg.factorization import Basis, Factorization, solve_upper
from lmpy.linalg.rank import RankRule, Sizes
from lmpy.support.arrays import Array, column_squares
from lmpy.support.threads import blas_for


def triangle(matrix: Array) -> Array:
    """The R of a QR factorization. A Fortran-ordered `matrix` is overwritten."""
    p = matrix.shape[1]
    if not matrix.size:
        return np.zeros((0, p))
    with blas_for(2.0 * matrix.size * p):
        packed = lapack.dgeqrf(matrix, lwork=32 * p, overwrite_a=True)[0]
    top = packed[:p]
    return np.asfortranarray(np.where(np.arange(len(top))[:, None] > np.arange(p), 0.0, top))


def orthogonal_complement(matrix: Array) -> Array:
    """The further columns of the complete Q of a tall matrix, with the signs that R gives them."""
    return np.linalg.qr(matrix, mode="complete")[0][:, matrix.shape[1] :]


def factor_dense(
    matrix: Array, shift: Array, p: int, rule: RankRule
) -> tuple[list[Factorization], Array]:
    """Factor p weighted, shifted columns followed by responses; `matrix` is overwritten.

    Gives a factorization for each response, and the columns that were dropped for a
    dependence that is only approximate.
    """
    r = triangle(matrix)
    sizes = Sizes.measure(rule, r[0, :p], np.sqrt(column_squares(r[1:, :p])), shift[:p])
    doubtful = np.maximum(sizes.floors(rule), sizes.most_noise(rule))
    if len(r) >= p and np.count_nonzero(abs(r.diagonal()[:p]) > doubtful) == p:
        kept = np.arange(p)
        approximate = kept[:0]
    else:
        keep, remainders = _drop_aliased(r, p, sizes, rule)
        kept, approximate = np.flatnonzero(keep), sizes.approximate(remainders, ~keep)
    rank = len(kept)
    factorizations = [
        Factorization.solve(
            r[:rank, :p],
            kept,
            r[:rank, j],
            float(r[rank:, j].dot(r[rank:, j])),
            shift[:p],
            shift.item(j),
        )
        for j in range(p, r.shape[1])
    ]
    return factorizations, approximate


def _drop_aliased(r: Array, p: int, sizes: Sizes, rule: RankRule) -> tuple[Array, Array]:
    """Restore the triangle in place, skipping each column that the earlier ones span."""
    keep, remainders = np.ones(p, dtype=bool), np.zeros(p)
    floors, rank = sizes.floors(rule), 0
    referred_to = {*rule.lower_powers.values(), *(main for _, main in rule.main_effects)}
    most_noise = np.broadcast_to(sizes.most_noise(rule), p)

    def is_noise(j: int) -> bool:
        kept = np.flatnonzero(keep[:j])
        coef = solve_upper(r[:rank, kept], r[:rank, j])
        return bool(remainders[j] <= sizes.noise(rule, j, kept, coef))

    for j in range(p):
        if rank == len(r):  # there are no rows left to tell further columns apart
            keep[j:] = False
            break
        rest = r[rank : j + 1, j]
        remainders[j] = math.sqrt(rest.dot(rest))
        if remainders[j] <= floors[j] or (remainders[j] <= most_noise[j] and is_noise(j)):
            keep[j], rest[:] = False, 0.0
            floors = sizes.floors(rule, keep) if j in referred_to else floors
            continue
        if len(rest) > 1:
            _reflect(r[rank : j + 1, j:])
        rank += 1
    return keep, remainders


def _reflect(block: Array) -> None:
    """Rotate the rows of `block` so that its first column has a single entry."""
    head, tail, scale = lapack.dlarfg(len(block), block[0, 0], block[1:, 0])
    vector = np.concatenate(([1.0], tail))
    block -= vector[:, None] * (scale * vector.dot(block))
    block[0, 0], block[1:, 0] = head, 0.0


def factor_columns(whole: Factorization, columns: Array, rule: RankRule) -> Factorization:
    """The fit of the same response on some of the columns, in the given order, without the rows.

    `rule` describes the chosen columns; where it has an intercept, that must come first.
    """
    if rule.intercept:
        r, effects = whole.r, whole.effects
        shift = np.append(whole.shift[columns], whole.y_shift)
    else:
        r, effects, shift = whole.raw_r, whole.raw_effects, np.zeros(len(columns) + 1)
    stacked = np.zeros((whole.rank + 1, len(columns) + 1), order="F")
    stacked[:-1, :-1], stacked[:-1, -1] = r[:, columns], effects
    stacked[-1, -1] = np.sqrt(whole.rss)
    return factor_dense(stacked, shift, len(columns), rule)[0][0]


def without_noise(fits: list[Factorization], rule: RankRule) -> tuple[list[Factorization], Array]:
    """Fits on one design, less the columns that only coarse data's rounding kept; and those."""
    first = fits[0]
    p = len(first.coef)
    sizes = Sizes.measure(rule, first.r[0], np.sqrt(column_squares(first.r[1:])), first.shift)
    remainders = np.abs(first.pivots)
    if (remainders > np.broadcast_to(sizes.most_noise(rule), p)[first.kept]).all():
        return fits, first.kept[:0]
    again = [factor_columns(fit, np.arange(p), rule) for fit in fits]
    lost = np.setdiff1d(first.kept, again[0].kept)
    return again if len(lost) else fits, lost


def independent_columns(basis: Basis, columns: Array, rule: RankRule) -> Array:
    """The columns, among some in the given order, that the ones before them cannot make."""
    exact = Factorization.solve(basis.r, basis.kept, basis.effects, 0.0, basis.shift, basis.y_shift)
    return np.asarray(columns[factor_columns(exact, columns, rule).kept])
