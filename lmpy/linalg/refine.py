"""Iterative refinement in twice the working precision, for small ill-conditioned fits.

Householder QR loses about as many digits as the design's condition number has. Residuals and
their cross-products, computed without rounding error, win those digits back.
"""

from dataclasses import replace

import numpy as np

from lmpy.linalg.factorization import Factorization
from lmpy.support.arrays import Array, column_squares

_MAX_INFLATION = 1e3
_MIN_UNEXPLAINED = 1e-4
_STEPS = 2
_SPLITTER = 2.0**27 + 1


def needs_refinement(fit: Factorization) -> bool:
    """Whether collinearity, or a nearly perfect fit, may have cost more than a few digits."""
    rank = fit.rank
    if not rank:
        return False
    if fit.rss < _MIN_UNEXPLAINED * fit.effects.dot(fit.effects):
        return True
    # The first column is left out: an intercept's variance depends on the shift.
    inflation = column_squares(fit.r)[fit.kept[1:]].dot(fit.unscaled_variances[1:])
    return bool(inflation > _MAX_INFLATION * rank)


def refine(fit: Factorization, x: Array, y: Array, weights: Array | None) -> Factorization:
    """Improve the coefficients and RSS, given the raw design's kept columns and the response."""
    columns = np.column_stack([x, y])
    w = np.ones(len(y)) if weights is None else weights
    coef, shift = fit.coef[fit.kept], fit.shift[fit.kept]
    # The residual is updated, not recomputed, so the rounding of `coef` never enters it.
    residuals = _exact_dot(columns, np.append(-coef, 1.0))
    centred = x - shift
    for _ in range(_STEPS):
        gradient = _exact_dot(x.T, w * residuals)
        gradient -= shift * gradient[0]
        step = fit.centred_inverse @ (gradient @ fit.centred_inverse)
        residuals = residuals - centred @ step
        step[0] -= shift @ step
        coef = coef + step
    centred_coef = coef.copy()
    if fit.y_shift or shift.any():
        # The fit at the centre follows from the first row of r, free of cancellation.
        first = fit.r[0, fit.kept]
        centred_coef[0] = (fit.effects[0] - first[1:] @ coef[1:]) / first[0]
    rss = float(w @ residuals**2) if np.count_nonzero(w) > fit.rank else 0.0
    return replace(fit, coef=fit.spread(coef, np.nan), centred_coef=centred_coef, rss=rss)


def _halves(values: Array) -> tuple[Array, Array]:
    scaled = values * _SPLITTER
    high = scaled - (scaled - values)
    return high, values - high


def _exact_dot(matrix: Array, vector: Array) -> Array:
    """`matrix @ vector`, as if computed in twice the precision and then rounded."""
    products = matrix * vector
    (a, a_low), (b, b_low) = _halves(matrix), _halves(vector)
    errors = ((a * b - products) + a * b_low + a_low * b) + a_low * b_low
    # Rounded to one coarse grid, the products add up exactly; what is left over is tiny.
    largest = np.abs(products).max(axis=1, keepdims=True) * (len(vector) + 2)
    grid = np.ldexp(1.0, np.frexp(largest)[1] + 1)
    coarse = (products + grid) - grid
    total: Array = coarse.sum(axis=1) + ((products - coarse) + errors).sum(axis=1)
    return total
