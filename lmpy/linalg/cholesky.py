"""A Cholesky factorization that keeps the columns in order and steps over negligible pivots.

When most columns are one factor's dummies, the factor and its inverse take only p^2 steps. Dummies
have no cross-products with each other. After the k columns before them, what is left of their
cross-products is D - U'U, with D diagonal and U of k rows. Eliminating a block of them keeps that
form, D - U'MU with a k x k matrix M, so everything off the diagonal blocks, in the factor and in
its inverse, is a product of rank k.
"""

import numpy as np
from scipy.linalg import lapack

from lmpy.linalg.factorization import invert_upper, solve_upper
from lmpy.support.arrays import Array

MIN_DUMMIES = 200
_BLOCK = 64


def ordered_cholesky(gram: Array, floors: Array) -> tuple[Array, Array]:
    """Factor `gram` as r'r, using as pivots only columns whose remainder exceeds their floor.

    Gives `r`, with a row for each pivot and a column for each column, and a mask of the pivots.
    """
    p = len(gram)
    possible = gram.diagonal() > floors**2
    if not possible.any():
        return np.zeros((0, p)), possible
    if possible.all():
        r, failure = lapack.dpotrf(gram)
        if p == 1 or (not failure and (r.diagonal() > floors).all()):
            return r, possible
        return _by_halves(gram, floors)
    # Empty cells and columns already known to be aliased need not break up the fast route.
    live, dead = np.flatnonzero(possible), np.flatnonzero(~possible)
    inner, keep = ordered_cholesky(gram[np.ix_(live, live)], floors[live])
    pivots = live[keep]
    r = np.empty((len(inner), p), order="F")
    r[:, live] = inner
    along = solve_upper(inner[:, keep], gram[np.ix_(pivots, dead)], transposed=True)
    r[:, dead] = along * (pivots[:, None] < dead)
    possible[live] = keep
    return r, possible


def _by_halves(gram: Array, floors: Array) -> tuple[Array, Array]:
    half = len(gram) // 2
    top, keep_top = ordered_cholesky(gram[:half, :half], floors[:half])
    across = solve_upper(top[:, keep_top], gram[:half, half:][keep_top], transposed=True)
    bottom, keep_bottom = ordered_cholesky(gram[half:, half:] - across.T @ across, floors[half:])
    r = np.zeros((len(top) + len(bottom), len(gram)), order="F")
    r[: len(top), :half], r[: len(top), half:], r[len(top) :, half:] = top, across, bottom
    return r, np.concatenate([keep_top, keep_bottom])


def cholesky_and_inverse(gram: Array, floors: Array) -> tuple[Array, Array, Array]:
    """What `ordered_cholesky` gives, and the inverse of its pivots' triangle."""
    p = len(gram)
    start, end = _dummies(gram)
    many = end - start >= max(MIN_DUMMIES, 4 * start)
    if not many or (led := _lead(gram, floors, start, end)) is None:
        r, keep = ordered_cholesky(gram, floors)
        return r, keep, invert_upper(r if keep.all() else r[:, keep])
    (r, inverse), keep = led, np.ones(p, dtype=bool)
    if end == p:
        return r, keep, inverse
    top = np.asfortranarray(r[:end, :end])
    across = solve_upper(top, gram[:end, end:], transposed=True)
    bottom, keep[end:] = ordered_cholesky(gram[end:, end:] - across.T @ across, floors[end:])
    rank, kept = end + len(bottom), keep[end:]
    r[:end, end:], r[end:rank, end:] = across, bottom
    corner = inverse[end:rank, end:rank] = invert_upper(bottom[:, kept])
    inverse[:end, end:rank] = -solve_upper(top, across[:, kept] @ corner)
    return r[:rank], keep, inverse[:rank, :rank]


def _dummies(gram: Array) -> tuple[int, int]:
    """Where the longest run of columns without cross-products among them starts and ends."""
    edges = np.concatenate([[0], np.flatnonzero(gram.diagonal(1)) + 1, [len(gram)]])
    longest = np.diff(edges).argmax()
    start, end = edges[longest : longest + 2].tolist()
    block = gram[start:end, start:end]
    if np.count_nonzero(block != 0) > np.count_nonzero(block.diagonal()):
        return 0, 0
    return start, end


def _lead(gram: Array, floors: Array, k: int, end: int) -> tuple[Array, Array] | None:
    """The factor and its inverse, filled in up to column `end`. None at a negligible pivot."""
    first, keep = ordered_cholesky(gram[:k, :k], floors[:k])
    if not keep.all():
        return None
    r, inverse = np.zeros(gram.shape, order="F"), np.zeros(gram.shape, order="F")
    diagonal, u = gram.diagonal(), np.zeros((k, end))
    u[:, k:] = solve_upper(first, gram[:k, k:end], transposed=True)
    r[:k, :k], r[:k, k:end], inverse[:k, :k] = first, u[:, k:], invert_upper(first)
    m, v = np.eye(k), np.zeros((k, end))
    # Each column's row of the inverse, beyond its own block, is its row of this times v.
    back = np.vstack([-inverse[:k, :k], np.zeros((end - k, k))])
    for at in range(k, end, _BLOCK):
        block = slice(at, min(at + _BLOCK, end))
        spread = m @ u[:, block]
        own, failure = lapack.dpotrf(np.diag(diagonal[block]) - u[:, block].T @ spread)
        if failure or (own.diagonal() <= floors[block]).any():
            return None
        r[block, block], inverse[block, block] = own, invert_upper(own)
        v[:, block] = solve_upper(own, spread.T, transposed=True).T
        r[k:at, block] = np.dot(-u[:, block].T, v[:, k:at]).T
        inverse[:at, block] = np.dot(v[:, block].T, back[:at].T).T
        back[block] = (u[:, block] / diagonal[block]).T
        m += v[:, block] @ v[:, block].T
    return r, inverse
