"""Least squares from cross-products, as accurate as QR.

Cross-products add up over chunks of rows and never need the n x p matrix, but they square the
condition number. The damage is confined to *weak* columns: those that the columns before them
nearly explain. So each weak column is replaced by its remainder, computed from the real rows,
and its cross-products are taken again. The new columns span the same nested spaces and are
well conditioned, and the triangular change of basis is undone at the end.

A response is treated as one more column, so a nearly perfect fit takes its RSS from real
residuals. An aliased column is confirmed by the size of its real remainder. Most designs have
no weak column and take one pass; one with a few pays only for those few.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lmpy.linalg.cholesky import cholesky_and_inverse
from lmpy.linalg.factorization import Factorization, solve_upper
from lmpy.linalg.householder import without_noise
from lmpy.linalg.rank import RankRule, Sizes
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.threads import blas_for

# Rounding error in a remainder grows by its amplification, so this leaves 10 or 11 digits.
MAX_AMPLIFICATION = 1e5
# Below this share of its column's norm, a remainder is lost in the rounding of cross-products.
_RESOLUTION = 1e-5
_MAX_PASSES = 12

Remix = Callable[[Array], Array]
"""Given a P x k matrix M and with V = [X y] M, the (P + k) x k matrix [X y V]' W V."""


@dataclass
class _Round:
    """The factorization of the current columns, and how far each can be trusted."""

    r: Array
    keep: Array
    inverse: Array
    remainders: Array
    weak: Array
    others: Array
    on_pivots: Array


def factor_cross_products(
    gram: Array, remix: Remix, shift: Array, p: int, rule: RankRule
) -> tuple[list[Factorization], Array]:
    """Factor from the cross-products of p weighted, shifted columns followed by responses.

    Gives the same as `factor_dense`. `remix` makes one more pass over the rows.
    """
    if not np.isfinite(gram.diagonal()).all():
        raise LmpyError("The squares of the design's columns overflow; rescale the variables.")
    first_row = gram[0] / np.sqrt(gram[0, 0]) if gram[0, 0] > 0 else np.zeros(len(gram))
    spread = np.sqrt(np.maximum(gram.diagonal() - first_row**2, 0.0))
    sizes = Sizes.measure(rule, first_row, spread, shift)
    floors = sizes.floors(rule)
    # A response is never a pivot, and is refined until its residuals are rounding noise.
    floors[p:] = 1e-17 * sizes.raw[p:]
    current, redone, mix = gram, np.zeros(0, dtype=int), np.zeros((len(gram), 0))
    for _ in range(_MAX_PASSES):
        with blas_for(p**3):
            state = _factor_round(current, floors, p)
        if state.weak.any():
            redone, mix = _replace_weak(state, redone, mix)
            current = _with_replacements(gram, redone, remix(mix))
            continue
        settled = sizes.floors(rule, state.keep)[:p]
        if (state.remainders[:p] > settled)[state.keep[:p]].all():
            approximate = sizes.approximate(state.remainders, ~state.keep)
            fits, approximate = (
                _undo_mix(state, redone, mix, shift, p),
                approximate[approximate < p],
            )
            if rule.coarse and fits[0].rank:
                fits, lost = without_noise(fits, rule)
                approximate = np.union1d(approximate, lost)
            return fits, approximate
        floors[:p] = np.maximum(floors[:p], settled)
    raise LmpyError("The design is too ill-conditioned to fit; centre or rescale its columns.")


def _factor_round(gram: Array, floors: Array, p: int) -> _Round:
    squares = gram.diagonal()
    norms = np.sqrt(squares)
    usable = np.maximum(floors, _RESOLUTION * norms)
    design, keep, inverse = cholesky_and_inverse(gram[:p, :p], usable[:p])
    pivots = design if keep.all() else design[:, keep]
    responses = solve_upper(pivots, gram[:p, p:][keep], transposed=True)
    r = np.concatenate([design.T, responses.T]).T
    keep = np.concatenate([keep, np.zeros(len(gram) - p, dtype=bool)])
    others = np.flatnonzero(~keep)
    on_pivots = solve_upper(pivots, r[:, others])

    remainders, weak = np.empty(len(gram)), np.empty(len(gram), dtype=bool)
    remainders[keep] = pivots.diagonal()
    weak[keep] = np.einsum("i,ij,ij->j", squares[keep], inverse, inverse) > MAX_AMPLIFICATION
    left = np.maximum(squares[others] - (r[:, others] ** 2).sum(axis=0), 0.0)
    doubt = (squares[others] + squares[keep] @ on_pivots**2) / MAX_AMPLIFICATION
    surely_aliased = left + 1e-7 * doubt <= floors[others] ** 2
    remainders[others] = np.sqrt(left)
    weak[others] = ~surely_aliased & ((others < p) | (left < doubt))
    return _Round(r, keep, inverse, remainders, weak, others, on_pivots)


def _replace_weak(state: _Round, redone: Array, mix: Array) -> tuple[Array, Array]:
    """Express each weak column's remainder in the original columns."""
    size, pivots = len(state.keep), np.flatnonzero(state.keep)
    weak = np.flatnonzero(state.weak)
    steps = np.zeros((size, len(weak)))
    is_pivot = state.keep[weak]
    places = np.searchsorted(pivots, weak[is_pivot])
    steps[np.ix_(pivots, is_pivot)] = state.inverse[:, places] * state.remainders[weak[is_pivot]]
    steps[np.ix_(pivots, ~is_pivot)] = -state.on_pivots[:, state.weak[state.others]]
    steps[weak, np.arange(len(weak))] = 1.0
    through = steps[redone]
    steps[redone] = 0.0
    steps += mix @ through
    merged = np.union1d(redone, weak)
    combined = np.zeros((size, len(merged)))
    combined[:, np.searchsorted(merged, redone)] = mix
    combined[:, np.searchsorted(merged, weak)] = steps
    return merged, combined


def _with_replacements(gram: Array, redone: Array, products: Array) -> Array:
    across = products[: len(gram)]
    across[redone] = products[len(gram) :]
    current = gram.copy()
    current[:, redone], current[redone] = across, across.T
    return current


def _undo_mix(
    state: _Round, redone: Array, mix: Array, shift: Array, p: int
) -> list[Factorization]:
    r, kept = state.r, np.flatnonzero(state.keep)
    if len(redone):
        plain = mix.copy()
        plain[redone] = 0.0
        known = (r[:, redone] - r @ plain).T
        r[:, redone] = solve_upper(mix[redone], known, transposed=True).T
    fits = [
        Factorization.solve(r[:, :p], kept, r[:, j], state.remainders[j] ** 2, shift[:p], shift[j])
        for j in range(p, r.shape[1])
    ]
    if not (redone < p).any():
        for fit in fits:
            fit.centred_inverse = state.inverse
    return fits
