"""Symmetric matrices with three bands beside the diagonal, held as `bands[k, i] = A[i + k, i]`."""

import numpy as np
from scipy.linalg import blas

from lmpy.support.arrays import Array

# The inverse Z of L D L' obeys Z[i, i + k] + sum_j L[i + j, i] Z[i + j, i + k] = (k == 0) / D[i]
# (Takahashi), which within the bands is itself a banded triangular system. With Z[i, i + k] as
# unknown 4 i + k, these give the place of each L[i + j, i] in it.
_K, _J = (grid.ravel() for grid in np.mgrid[0:4, 1:4])
_OFFSETS = 4 * np.minimum(_J, _K) + np.abs(_J - _K) - _K
_WIDTH = int(_OFFSETS.max())


def inverse_bands(cholesky: Array) -> Array:
    """The bands of a matrix's inverse, from those of its lower Cholesky factor, in linear time."""
    size = cholesky.shape[1]
    system, right = np.zeros((size, 4, _WIDTH + 1)), np.zeros(4 * size)
    system[:, _K, _OFFSETS] = (cholesky[_J] / cholesky[0]).T
    right[::4] = cholesky[0] ** -2
    packed = system.reshape(4 * size, -1).T
    inverse: Array = blas.dtbsv(_WIDTH, packed, right, lower=1, trans=1, diag=1)
    return inverse.reshape(size, 4).T


def trace_of_product(a: Array, b: Array) -> float:
    """The trace of A B, where one of them is zero outside the bands."""
    return float(2 * np.vdot(a.T, b.T) - a[0].dot(b[0]))


def quadratic_form(bands: Array, vector: Array) -> float:
    """v' A v."""
    return float(vector.dot(blas.dsbmv(3, 1.0, bands, vector, lower=1)))
