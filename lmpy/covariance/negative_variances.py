"""The negative part of a covariance in several ways, in which some crossings are subtracted."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from lmpy.covariance.crossings import Meat
from lmpy.linalg.factorization import Basis
from lmpy.support.arrays import Array, column_squares

_NESTED_BELOW = 1e-12


def negative_part(solved: Basis, own: Sequence[Meat], middle: Array) -> Array | None:
    """What must be added so that no variance is negative, bar those of nested dummies.

    Theirs mean nothing, and raising them would also inflate the variances of the slopes. They
    are the columns along which one of the ways' `own` meats is zero.
    """
    if not np.isfinite(middle).all():
        return None
    columns = solved.r / np.maximum(np.sqrt(column_squares(solved.r)), 1e-300)
    nested = np.zeros(columns.shape[1], dtype=bool)
    for whole in (meat.whole for meat in own):
        along = np.einsum("ij,ij->j", whole @ columns, columns)
        nested |= along <= _NESTED_BELOW * whole.diagonal().max(initial=0)
    span = linalg.null_space(columns[:, nested].T, 1e-7) if nested.any() else np.eye(len(middle))
    values, vectors = np.linalg.eigh(span.T @ middle @ span)
    if not (negative := values < -1e-12 * np.abs(values).max(initial=0)).any():
        return None
    directions = span @ vectors[:, negative]
    return np.asarray(directions * -values[negative] @ directions.T)


def negative_among_coefficients(solved: Basis, middle: Array) -> Array | None:
    """The same as fixest takes it: in the coefficients' own units."""
    if not np.isfinite(middle).all():
        return None
    values, vectors = np.linalg.eigh(solved.inverse @ middle @ solved.inverse.T)
    if not (negative := values < 0).any() or np.linalg.eigvalsh(middle)[0] >= 0:
        return None
    directions = solved.raw_r[:, solved.kept] @ vectors[:, negative]
    return np.asarray(directions * -values[negative] @ directions.T)
