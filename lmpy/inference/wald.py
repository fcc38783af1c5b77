"""The general linear hypothesis, L b = rhs, on which every test of coefficients rests.

L is turned into orthonormal directions among the effects. The distances from the hypothesis
along them are independent under the classical covariance, and their squares add up to the rise
in the residual sum of squares.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmpy.covariance.combinations import ZERO_VARIANCE, Covariance, whiten
from lmpy.covariance.estimable import non_estimable_combinations
from lmpy.linalg.factorization import solve_upper
from lmpy.linalg.householder import independent_columns
from lmpy.protocol import HasCovariance, HasSquares
from lmpy.support.arrays import Array

SINGULAR = (
    "the covariance matrix of what is tested is singular, not positive definite or on too few "
    "degrees of freedom, as it is when there are too few clusters"
)
_LEAST_EIGENVALUE = 1e-11


@dataclass(slots=True)
class Hypothesis:
    """Independent, estimable restrictions: the rows of `matrix` times the coefficients are `rhs`.

    Only the last `df` are tested; any before them are taken as true.
    """

    matrix: Array
    rhs: Array | float
    df: int

    @classmethod
    def zero(cls, matrix: Array) -> "Hypothesis":
        """The hypothesis that every row of `matrix` times the coefficients is zero."""
        return cls(matrix, 0.0, len(matrix))


def sum_of_squares(model: HasSquares, hypothesis: Hypothesis) -> float:
    """How much the tested restrictions add to the residual sum of squares."""
    return _tail_squares(_distances(model, hypothesis)[1], hypothesis.df)


class WaldTest(NamedTuple):
    """The test of a hypothesis as a chi-square and as an F, on `df` and `denominator`."""

    chisq: float
    f: float
    df: int
    denominator: float


def wald_test(covariance: Covariance, hypothesis: Hypothesis) -> WaldTest:
    """The statistics are NaN if the covariance of the restrictions is `SINGULAR`."""
    freedom, df = covariance.freedom, hypothesis.df
    too_many = freedom.by_coefficient and df > freedom.df
    if not df or too_many or len(hypothesis.matrix) > covariance.most_testable:
        return WaldTest(np.nan, np.nan, df, freedom.df)
    chisq, factor, denominator = _chi_square(covariance, hypothesis), 1.0, freedom.df
    if freedom.varies:
        factor, denominator = freedom.joint(_distances(covariance.model, hypothesis)[0].T[-df:])
    return WaldTest(chisq, factor * chisq / df, df, freedom.df if np.isnan(factor) else denominator)


def _chi_square(covariance: Covariance, hypothesis: Hypothesis) -> float:
    model = covariance.model
    if covariance.middle is None:
        squares = _tail_squares(_distances(model, hypothesis)[1], hypothesis.df)
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.divide(squares, model.variance))
    if covariance.raw:
        spreads = [covariance.of(hypothesis.matrix)]
        distances = hypothesis.matrix @ np.nan_to_num(model.coef_array) - hypothesis.rhs
    else:
        directions, distances = _distances(model, hypothesis)
        noise, every = ZERO_VARIANCE * model.variance, covariance.for_joint_test(directions.T)
        spreads = [spread for spread in every if not (spread.diagonal() < noise).any()]
    found = [_tail_squares(_standardized(distances, spread), hypothesis.df) for spread in spreads]
    return float(np.fmin.reduce(found, initial=np.nan))


def _tail_squares(values: Array, count: int) -> float:
    tail = values[len(values) - count :]
    return float(tail @ tail)


def _distances(model: HasCovariance, hypothesis: Hypothesis) -> tuple[Array, Array]:
    """Orthonormal directions for the restrictions in turn, and the fit's distance along each."""
    solved, matrix = model.factorization, hypothesis.matrix
    target = hypothesis.rhs - matrix[:, :1].sum(axis=1) * solved.y_shift
    directions, triangle = np.linalg.qr(whiten(solved, matrix).T)
    return directions, solved.effects @ directions - solve_upper(triangle, target, transposed=True)


def _standardized(distances: Array, spread: Array) -> Array:
    """Each distance given those before it, in units of its standard error."""
    variances = spread.diagonal()
    if not (variances > 0).all():
        return np.full(len(distances), np.nan)
    scale = np.sqrt(variances)
    correlation = spread / np.outer(scale, scale)
    if np.isnan(correlation).any() or (np.linalg.eigvalsh(correlation) < _LEAST_EIGENVALUE).any():
        return np.full(len(distances), np.nan)
    return solve_upper(np.linalg.cholesky(correlation).T, distances / scale, transposed=True)


def selector(positions: Array, p: int) -> Array:
    """The combinations that pick out some of p coefficients."""
    matrix = np.zeros((len(positions), p))
    matrix[np.arange(len(positions)), positions] = 1.0
    return matrix


def columns_add_nothing(model: HasCovariance, tested: Array, absent: Array) -> Hypothesis:
    """The hypothesis that the `tested` columns add nothing, in a model without the `absent`.

    With aliased columns this has as many degrees of freedom as dropping them loses in rank.
    """
    solved, p = model.factorization, len(model.coef_array)
    chosen = np.concatenate([absent, tested])
    matrix = selector(chosen, p)
    if not non_estimable_combinations(model, matrix).any():
        return Hypothesis(matrix, 0.0, len(tested))
    others = np.setdiff1d(np.arange(p), chosen)
    order = np.concatenate([others, tested])
    kept = independent_columns(solved, order, model.spec.rank_rule(model.tol, order))
    first = np.isin(kept, others).sum()
    columns = solved.r if len(others) and others[0] == 0 else solved.raw_r
    basis = np.linalg.qr(columns[:, kept], mode="complete")[0]
    # The last directions lie beyond the model without the absent columns, so they come first.
    return Hypothesis(basis[:, first:].T[::-1] @ solved.raw_r, 0.0, int(len(kept) - first))


def effects_are_zero(model: HasCovariance, effects: Array | slice) -> Hypothesis:
    """The hypothesis that some of the effects have mean zero, as a sequential test asks."""
    return Hypothesis.zero(model.factorization.raw_r[effects])
