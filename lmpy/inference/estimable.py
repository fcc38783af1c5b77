"""Which rows a rank-deficient fit can predict."""

import numpy as np

from lmpy.arrays import Array
from lmpy.design.matrix import DesignMatrix
from lmpy.fit import Fit
from lmpy.linalg.rank import NOISE


def non_estimable(model: Fit, design: DesignMatrix) -> Array:
    """A mask of the rows that break a dependence which held among the columns in the fit.

    Such a row's prediction would change with the choice of which column to drop.
    """
    solved = model.factorization
    if solved.rank == model.spec.p:
        return np.zeros(design.n, dtype=bool)
    null = solved.null_space
    # The first entry of r is the root of the total weight, which turns norms into typical sizes.
    rows = abs(solved.r[0, 0]) if model.spec.terms.intercept else np.sqrt(model.counts.n_obs)
    typical = np.sqrt((solved.r**2).sum(axis=0)) / rows
    slack = (max(10 * model.tol, 1e-6) * typical + 10 * NOISE * np.abs(solved.shift)) @ np.abs(null)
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
