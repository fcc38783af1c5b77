"""Which rows, and which combinations of coefficients, a rank-deficient fit can estimate."""

import numpy as np

from lmpy.design.matrix import DesignMatrix
from lmpy.linalg.factorization import Basis
from lmpy.linalg.rank import NOISE
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.threads import row_slices
from lmpy.support.tuning import CHUNK_CELLS, NEGLIGIBLE


def centre(solved: Basis, combinations: Array) -> Array:
    """Combinations of the coefficients, k x p, as combinations of those of the shifted columns."""
    return np.asarray(combinations - combinations[:, :1] * solved.shift)


def non_estimable(model: HasCovariance, design: DesignMatrix) -> Array:
    """A mask of the rows that break a dependence which held among the columns in the fit.

    Such a row's prediction would change with the choice of which column to drop.
    """
    solved = model.factorization
    if solved.rank == len(model.coef_array):
        return np.zeros(design.n, dtype=bool)
    made, sizes = solved.dependence, np.abs(solved.dependence)
    slack = _largest_gaps(solved, _slack(model, _typical_sizes(model)), sizes)
    centred, suspects = design.shifted(solved.shift), np.arange(design.n)
    if made.shape[1] <= solved.rank:  # else the null space is nearly p x p, and no shortcut
        beyond = centred.map_rows(solved.null_space, lambda gaps: (abs(gaps) > slack).any(axis=1))
        suspects = suspects[beyond]
    broken = np.zeros(design.n, dtype=bool)
    # A row far from the data has rounding error in proportion to its own size.
    for part in row_slices(len(suspects), max(1, CHUNK_CELLS // design.p)):
        x = centred.take(suspects[part]).dense()
        allowed = slack + 1e-7 * _largest_gaps(solved, np.abs(x), sizes)
        broken[suspects[part]] = (np.abs(_gaps(solved, x, made)) > allowed).any(axis=1)
    return broken


def _gaps(solved: Basis, rows: Array, made: Array) -> Array:
    """How far each aliased column is from what the kept ones make of it."""
    return np.asarray(rows[..., solved.aliased] - rows[..., solved.kept] @ made)


def _largest_gaps(solved: Basis, errors: Array, sizes: Array) -> Array:
    """The most that errors of these sizes in the columns could add to those gaps."""
    return np.asarray(errors[..., solved.aliased] + errors[..., solved.kept] @ sizes)


def non_estimable_combinations(model: HasCovariance, combinations: Array) -> Array:
    """A mask of the rows of a k x p matrix whose product with the coefficients is not estimable.

    The answer does not depend on the scale of a row, nor on the units of a column.
    """
    solved = model.factorization
    if solved.rank == len(model.coef_array):
        return np.zeros(len(combinations), dtype=bool)
    typical = _typical_sizes(model)
    typical[(typical == 0) & (solved.shift == 0)] = 1.0  # an empty cell's column has no units
    shares = np.abs(solved.dependence) * typical[solved.kept, None]
    largest = np.maximum(shares.max(axis=0, initial=0), typical[solved.aliased])
    made = solved.dependence * (shares >= NEGLIGIBLE * largest)
    sizes = (np.abs(combinations) / (typical + np.abs(solved.shift))).max(axis=1)
    slack = np.outer(sizes, _largest_gaps(solved, _slack(model, typical), np.abs(made)))
    gaps = _gaps(solved, centre(solved, combinations), made)
    return np.asarray((np.abs(gaps) > slack).any(axis=1))


def _typical_sizes(model: HasCovariance) -> Array:
    """The root mean square of each shifted column."""
    r = model.factorization.r
    # The first entry of r is the root of the total weight, which turns norms into typical sizes.
    rows = abs(r[0, 0]) if model.spec.terms.intercept else np.sqrt(model.counts.n_obs)
    return np.asarray(np.sqrt((r**2).sum(axis=0)) / rows)


def _slack(model: HasCovariance, typical: Array) -> Array:
    """How far each column of an ordinary row may be off before a dependence counts as broken."""
    shift = np.abs(model.factorization.shift)
    rounding = 10 * NOISE * shift
    for j, stored in model.spec.coarse.items() if model.is_linear else ():
        rounding[j] += 4 * stored.epsilon * (shift[j] + typical[j])
    return np.asarray(max(10 * model.tol, 1e-6) * typical + rounding)
