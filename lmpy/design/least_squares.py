"""Least squares on a design: the driver that picks a solver."""

from functools import partial

import numpy as np

from lmpy.design.frame import ModelFrame
from lmpy.design.gram import gram, mixed_gram
from lmpy.design.matrix import Chunk, DesignMatrix, design_of
from lmpy.design.spec import DesignSpec
from lmpy.linalg.crossproducts import factor_cross_products
from lmpy.linalg.factorization import Basis, Factorization
from lmpy.linalg.householder import factor_dense
from lmpy.linalg.rank import RankRule
from lmpy.linalg.refine import needs_refinement, refine
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.support.threads import blas_for

MAX_DENSE_CELLS = 30_000
_SHIFT_SAMPLE = 256


def least_squares(
    design: DesignMatrix, y: Array, weights: Array | None, rule: RankRule
) -> tuple[list[Factorization], Array]:
    """Fit each column of `y`, or `y` itself if it is a vector, on the design.

    Gives a factorization for each, and the columns dropped for an approximate dependence.
    """
    whole = design.append([y] if y.ndim == 1 else list(y.T))
    if whole.n * whole.p <= MAX_DENSE_CELLS or whole.n <= whole.p:
        with blas_for(whole.n * whole.p**2):
            return _by_householder(whole, design.p, weights, rule)
    shift = choose_shift(whole, weights, rule.intercept)
    shifted = whole.shifted(shift)
    remix = partial(mixed_gram, shifted, weights)
    return factor_cross_products(gram(shifted, weights), remix, shift, design.p, rule)


def solve_frame(spec: DesignSpec, frame: ModelFrame, tol: float) -> Factorization:
    """The fit of a frame's one response."""
    design = design_of(spec, frame)
    return least_squares(design, frame.target, frame.weights, spec.rank_rule(tol))[0][0]


def choose_shift(design: DesignMatrix, weights: Array | None, intercept: bool) -> Array:
    """Roughly the means of the numeric columns, from a sample of the rows."""
    if not intercept:
        return np.zeros(design.p)
    counted = None if weights is None or weights.all() else np.flatnonzero(weights)
    size = design.n if counted is None else len(counted)
    rows = np.arange(0, size, size // _SHIFT_SAMPLE + 1)
    rows = rows if counted is None else counted[rows]
    sample = design.take(rows)
    shift = np.zeros(design.p)
    plain = Chunk(sample, slice(None)).plain
    shift[design.plain] = _means(plain.T, None if weights is None else weights[rows])
    return _numeric_only(design, shift)


def _means(matrix: Array, weights: Array | None) -> Array:
    if weights is None:
        return np.dot(np.ones(len(matrix)), matrix) / len(matrix)
    return np.dot(weights, matrix) / weights.sum()


def _numeric_only(design: DesignMatrix, shift: Array) -> Array:
    shift[0] = 0.0
    for block in design.coded:
        shift[block.columns] = 0.0
    return shift


def _by_householder(
    whole: DesignMatrix, p: int, weights: Array | None, rule: RankRule
) -> tuple[list[Factorization], Array]:
    raw = whole.dense()
    shift = _numeric_only(whole, _means(raw, weights)) if rule.intercept else np.zeros(whole.p)
    matrix = raw - shift
    if weights is not None:
        matrix *= np.sqrt(weights)[:, None]
    fits, approximate = factor_dense(matrix, shift, p, rule)
    for j, fit in enumerate(fits):
        if needs_refinement(fit):
            fits[j] = refine(fit, raw[:, fit.kept], raw[:, p + j], weights)
    return fits, approximate


def report_rank(
    spec: DesignSpec, solved: Basis, approximate: Array, tol: float, singular_ok: bool
) -> None:
    """Refuse a singular fit if asked to, and warn of columns dropped for a near dependence."""
    if not singular_ok and solved.rank < spec.p:
        names = listing(spec.names[solved.aliased])
        raise LmpyError(f"The fit is singular: {names} can be made from the columns before it.")
    if len(approximate):
        coarse = spec.rank_rule(tol).coarse
        advice = (
            "Some were stored with few digits, as float32 is." if coarse else "Centring may help."
        )
        warn(
            f"{listing(spec.names[approximate])} was dropped: it is nearly, but not exactly, a "
            f"combination of the columns before it (tol = {tol:g}). {advice}"
        )
