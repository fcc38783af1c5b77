"""Which rows, and which combinations of coefficients, a rank-deficient fit can estimate."""

import numpy as np

from lmpy.design.matrix import DesignMatrix
from lmpy.linalg.factorization import Basis
from lmpy.linalg.rank import NOISE
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array

_NEGLIGIBLE = 1e-9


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
    null = solved.null_space
    slack = _slack(model, _typical_sizes(model)) @ np.abs(null)
    centred = design.shifted(solved.shift)
    suspects = np.flatnonzero(
        centred.map_rows(null, lambda gaps: (np.abs(gaps) > slack).any(axis=1))
    )
    broken = np.zeros(design.n, dtype=bool)
    # A row far from the data has rounding error in proportion to its own size.
    for start in range(0, len(suspects), 1024):
        some = suspects[start : start + 1024]
        x = centred.take(some).dense()
        broken[some] = (np.abs(x @ null) > slack + 1e-7 * np.abs(x) @ np.abs(null)).any(axis=1)
    return broken


def non_estimable_combinations(model: HasCovariance, combinations: Array) -> Array:
    """A mask of the rows of a k x p matrix whose product with the coefficients is not estimable.

    The answer does not depend on the scale of a row, nor on the units of a column.
    """
    solved = model.factorization
    if solved.rank == len(model.coef_array):
        return np.zeros(len(combinations), dtype=bool)
    typical = _typical_sizes(model)
    typical[(typical == 0) & (solved.shift == 0)] = 1.0  # an empty cell's column has no units
    shares = np.abs(solved.null_space) * typical[:, None]
    involved = (shares >= _NEGLIGIBLE * shares.max(axis=0)) | solved.aliased[:, None]
    null = solved.null_space * involved
    sizes = (np.abs(combinations) / (typical + np.abs(solved.shift))).max(axis=1)
    slack = np.outer(sizes, _slack(model, typical) @ np.abs(null))
    return np.asarray((np.abs(centre(solved, combinations) @ null) > slack).any(axis=1))


def _typical_sizes(model: HasCovariance) -> Array:
    """The root mean square of each shifted column."""
    r = model.factorization.r
    # The first entry of r is the root of the total weight, which turns norms into typical sizes.
    rows = abs(r[0, 0]) if model.spec.terms.intercept else np.sqrt(model.counts.n_obs)
    return np.asarray(np.sqrt((r**2).sum(axis=0)) / rows)


def _slack(model: HasCovariance, typical: Array) -> Array:
    """How far each column of an ordinary row may be off before a dependence counts as broken."""
    rounding = 10 * NOISE * np.abs(model.factorization.shift)
    return np.asarray(max(10 * model.tol, 1e-6) * typical + rounding)
