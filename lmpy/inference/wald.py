"""The general linear hypothesis, L b = rhs, on which every test of coefficients rests.

L is turned into orthonormal directions among the effects. The distances from the hypothesis
along them are independent under the classical covariance, and their squares add up to the rise
in the residual sum of squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmpy.covariance.combinations import ZERO_VARIANCE, Covariance, whiten
from lmpy.covariance.estimable import non_estimable_combinations
from lmpy.linalg.factorization import Basis, solve_upper
from lmpy.linalg.householder import independent_columns
from lmpy.protocol import HasCovariance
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

    @property
    def tested(self) -> slice:
        """The positions of the restrictions that are tested."""
        return slice(len(self.matrix) - self.df, None)


def tested_effects(fits: Sequence[Basis], hypothesis: Hypothesis) -> tuple[Array, Array]:
    """Orthonormal directions for what is tested, and a column of distances along them for each
    of some fits to one design. There is a right-hand side for each fit, or one for all."""
    directions, distances = _distances(fits, hypothesis)
    return directions[:, hypothesis.tested], distances[hypothesis.tested]


def sum_of_squares(model: HasCovariance, hypothesis: Hypothesis) -> float:
    """How much the tested restrictions add to the residual sum of squares."""
    return float(np.square(tested_effects([model.factorization], hypothesis)[1]).sum())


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
        directions = tested_effects([covariance.model.factorization], hypothesis)[0]
        factor, denominator = freedom.joint(directions.T)
    return WaldTest(chisq, factor * chisq / df, df, freedom.df if np.isnan(factor) else denominator)


def _chi_square(covariance: Covariance, hypothesis: Hypothesis) -> float:
    model = covariance.model
    if covariance.middle is None:
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.divide(sum_of_squares(model, hypothesis), model.variance))
    if covariance.raw:
        spreads = [covariance.of(hypothesis.matrix)]
        distances = hypothesis.matrix @ np.nan_to_num(model.coef_array) - hypothesis.rhs
    else:
        directions, distances = _distances([model.factorization], hypothesis)
        noise, every = ZERO_VARIANCE * model.variance, covariance.for_joint_test(directions.T)
        spreads = [spread for spread in every if not (spread.diagonal() < noise).any()]
    scores = (_standardized(distances.ravel(), spread)[hypothesis.tested] for spread in spreads)
    return float(np.fmin.reduce([z @ z for z in scores], initial=np.nan))


def _distances(fits: Sequence[Basis], hypothesis: Hypothesis) -> tuple[Array, Array]:
    """Orthonormal directions for the restrictions in turn, and each fit's distance along each."""
    matrix = hypothesis.matrix
    directions, triangle = np.linalg.qr(whiten(fits[0], matrix).T)
    shifts = np.outer([fit.y_shift for fit in fits], matrix[:, :1].sum(axis=1))
    target = solve_upper(triangle, (np.transpose(hypothesis.rhs) - shifts).T, transposed=True)
    return directions, directions.T @ np.transpose([fit.effects for fit in fits]) - target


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
