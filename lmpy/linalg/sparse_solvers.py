"""Solving large, sparse, positive semidefinite equations: by iteration, or by factoring them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from lmpy.support.arrays import Array

Operator: TypeAlias = Callable[[Array], Array]


def sparse_inverse(matrix: Any) -> Operator:
    """The inverse of a positive definite matrix, factored in an order that keeps it sparse."""
    options = {"SymmetricMode": True}
    factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    return lambda side: np.asarray(factor.solve(side))


def band_flops(matrix: Any) -> float:
    """The cost of factoring within the envelope that an ordering for a narrow band leaves."""
    order = csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
    place, entries = np.argsort(order), matrix.tocoo()
    widths = np.zeros(len(order), dtype=place.dtype)
    np.maximum.at(widths, entries.row, place[entries.row] - place[entries.col])
    return float(np.square(widths, dtype=float).sum())


def conjugate_gradients(
    clean: Operator, scaled: Operator, times: Operator, steps: int, side: Array, tolerance: float
) -> Array | None:
    """Solve `times(x) = clean(side)` with the preconditioner `scaled`, or give None."""
    solution, residual = np.zeros(len(side)), clean(side)
    direction = scaled(residual)
    size = start = residual @ direction
    for step in range(steps):
        if size <= tolerance**2:
            return solution
        # Give up early when the rate so far would not get there.
        if step == steps // 4 and (size / start) ** 4 > tolerance**2 / start:
            return None
        image = times(direction)
        if not (curvature := direction @ image) > 0:
            return None
        solution += size / curvature * direction
        residual -= size / curvature * image
        preferred, before = scaled(residual), size
        size = residual @ preferred
        direction = preferred + size / before * direction
    return None
