"""A Cholesky factorization that keeps the columns in order and steps over negligible pivots."""

import numpy as np
from scipy.linalg import lapack

from lmpy.linalg.factorization import solve_upper
from lmpy.support.arrays import Array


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
