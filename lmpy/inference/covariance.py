"""The covariance of the coefficients, and of any linear combination of them.

A covariance is held for the effects, which are the coefficients of the orthonormal columns Q.
There it is near a multiple of the identity, however ill-conditioned the design, so a variance
is a sum with no cancellation in it. Only a matrix that the user made is held as it came.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, column_squares
from lmpy.design.matrix import DesignMatrix
from lmpy.errors import LmpyError, listing, warn
from lmpy.fit import Fit, generic
from lmpy.inference.estimable import centre, non_estimable_combinations
from lmpy.inference.sandwich import Sandwich, read_sandwich, sandwich_covariance
from lmpy.linalg.factorization import Factorization
from lmpy.quick import float_frame

# A sandwich variance below this share of the classical one is rounding noise about zero.
ZERO_VARIANCE = 1e-13


def whiten(solved: Factorization, combinations: Array) -> Array:
    """Estimable combinations of the coefficients, k x p, as combinations of the effects."""
    return np.asarray(centre(solved, combinations)[:, solved.kept].dot(solved.centred_inverse))


def estimate_combinations(model: Fit, combinations: Array) -> Array:
    """A k x p matrix times the coefficients, with NaN for the rows that are not estimable."""
    solved = model.factorization
    values = centre(solved, combinations)[:, solved.kept] @ solved.centred_coef
    values += combinations[:, :1].sum(axis=1) * solved.y_shift
    return np.where(non_estimable_combinations(model, combinations), np.nan, values)


@dataclass(slots=True)
class Covariance:
    """A model's covariance, as `resolve_vcov` gives it.

    `middle` is the covariance of the effects, or of the kept coefficients if `raw` is set. It
    and `kind`, a phrase for printouts, are None for the classical covariance. Methods that take
    combinations expect a k x p matrix of estimable ones.
    """

    model: Fit
    middle: Array | None = None
    kind: str | None = None
    raw: bool = False

    @property
    def notes(self) -> list[str]:
        """What a printout must say about this covariance."""
        return [] if self.kind is None else [f"Covariance of the coefficients: {self.kind}."]

    @property
    def matrix(self) -> Array:
        """The covariance of all p coefficients, with NaN for the aliased ones."""
        solved = self.model.factorization
        kept = self.among(np.eye(solved.rank) if self.raw else solved.inverse)
        return solved.spread(solved.spread(kept, np.nan).T, np.nan)

    @property
    def errors(self) -> Array:
        """The standard errors of the kept coefficients."""
        solved = self.model.factorization
        if self.middle is None:
            return np.sqrt(self.model.variance * solved.unscaled_variances)
        variances = self.middle.diagonal() if self.raw else self._variances(solved.inverse)
        return np.sqrt(self._checked(variances))

    def of(self, combinations: Array) -> Array:
        """The covariance matrix of the combinations."""
        return self.among(self._in_basis(combinations))

    def errors_of(self, combinations: Array) -> Array:
        """The standard error of each combination."""
        return np.sqrt(self._checked(self._variances(self._in_basis(combinations))))

    def means_and_variances(self, design: DesignMatrix) -> tuple[Array, Array]:
        """The linear predictor of each row of a design, and its variance."""
        solved = self.model.factorization
        if self.raw:
            variances = design.map_rows(self._basis, self._variances)
            return self.model.linear_predictor(design), self._checked(variances)

        def both(rows: Array) -> Array:
            return np.array([rows[:, 0], self._variances(rows[:, 1:])]).T

        matrix = np.concatenate([solved.centred_coef[:, None], solved.centred_inverse], axis=1)
        means, variances = design.shifted(solved.shift).map_rows(solved.spread(matrix), both).T
        return means + solved.y_shift, self._checked(variances)

    def term_variances(self, part: DesignMatrix, columns: Array, centre: Array) -> Array:
        """The variance in each row of `part`, some `columns` of a shifted design, less `centre`."""
        basis = self._basis[columns]
        origin = centre @ basis
        return self._checked(part.map_rows(basis, lambda rows: self._variances(rows - origin)))

    def among(self, rows: Array) -> Array:
        """The covariance matrix of combinations that are already in the basis of `middle`."""
        if self.middle is None:
            return np.asarray(self.model.variance * (rows.dot(rows.T)))
        product = rows @ self.middle @ rows.T
        return np.asarray((product + product.T) / 2)

    @property
    def _basis(self) -> Array:
        solved = self.model.factorization
        return solved.spread(np.eye(solved.rank) if self.raw else solved.centred_inverse)

    def _checked(self, variances: Array) -> Array:
        if self.middle is None or not (negative := variances < 0).any():
            return variances
        warn(
            "The covariance gives a zero or negative variance, so that standard error is NaN. "
            "It happens when the model fits a row or cluster exactly, or the clusters are few."
        )
        return np.where(negative, np.nan, variances)

    def _in_basis(self, combinations: Array) -> Array:
        solved = self.model.factorization
        return combinations[:, solved.kept] if self.raw else whiten(solved, combinations)

    def _variances(self, rows: Array) -> Array:
        if self.middle is None:
            return np.asarray(self.model.variance * column_squares(rows.T))
        variances = np.einsum("ij,ij->i", rows @ self.middle, rows)
        if not self.raw:
            # This may run on another thread, so it only marks the noise for `_checked` to report.
            variances[variances < ZERO_VARIANCE * self.model.variance * column_squares(rows.T)] = -1
        return np.asarray(variances)


class CovarianceMatrix(pd.DataFrame):
    """A DataFrame that remembers how it was made. Anything derived from it is a plain one."""

    _metadata = ["_kind", "_middle"]
    _kind: str | None = None
    _middle: Array | None = None


def covariance_frame(covariance: Covariance) -> CovarianceMatrix:
    """The labelled matrix, which `resolve_vcov` turns back into the same covariance."""
    names = covariance.model.spec.names
    table = float_frame(covariance.matrix, names, names, CovarianceMatrix)
    table.__dict__.update(_kind=covariance.kind, _middle=covariance.middle)
    return table


def resolve_vcov(model: Fit, given: Any) -> Covariance:
    """The covariance that a `vcov=` argument means: None, a type's name or a matrix."""
    if given is None:
        return Covariance(model)
    if isinstance(given, Covariance) and given.model is model:
        return given
    if isinstance(given, str):
        return _computed(model, read_sandwich(given, argument="vcov"))
    names, rank = model.spec.names, model.rank
    if isinstance(given, CovarianceMatrix) and given.index.equals(names):
        remembered = Covariance(model, given._middle, given._kind)
        fits = given._middle is None or len(given._middle) == rank
        # The matrix may have been edited in place, or belong to another model.
        if fits and _same(remembered.matrix, given.to_numpy()):
            return remembered
    return Covariance(model, _read_matrix(model, given), "the matrix supplied", raw=True)


def _same(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-13, atol=0, equal_nan=True)


def _computed(model: Fit, sandwich: Sandwich | None) -> Covariance:
    if sandwich is None:
        return Covariance(model)
    return Covariance(model, *sandwich_covariance(model, sandwich))


def _read_matrix(model: Fit, given: Any) -> Array:
    """The kept coefficients' part of a user's matrix. Labels are matched when it has them."""
    kept, p = model.factorization.kept, model.spec.p
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        given = _by_label(model, given)
    try:
        matrix = np.array(given, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape == (p, p):
        matrix = matrix[np.ix_(kept, kept)]
    if matrix.shape != (len(kept), len(kept)):
        found = " x ".join(map(str, matrix.shape)) if matrix.ndim == 2 else type(given).__name__
        raise LmpyError(f'vcov must be a name such as "HC3" or a {p} x {p} matrix, not {found}.')
    if np.isinf(matrix).any():
        raise LmpyError("vcov has infinite entries.")
    scale = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-5 * np.outer(scale, scale)).any():
        raise LmpyError("vcov is not symmetric, so it is not a covariance matrix.")
    return matrix


def _by_label(model: Fit, table: pd.DataFrame) -> pd.DataFrame:
    names = model.spec.names
    wanted = names[model.factorization.kept]
    if isinstance(table.index, pd.RangeIndex) and len(table) == table.shape[1]:
        table = table.set_axis(table.columns)
    for labels in (table.index, table.columns):
        if absent := [name for name in wanted if name not in labels]:
            raise LmpyError(f"vcov has no row and column for {listing(absent)}.")
        if extra := [name for name in labels if name not in names]:
            raise LmpyError(f"vcov belongs to another model: this one has no {listing(extra)}.")
    return table.loc[wanted, wanted]


@generic
def vcov(
    model: Fit, /, type: str | None = None, *, cluster: Any = None, lag: int | None = None
) -> pd.DataFrame:
    """The covariance matrix of the coefficients: classical, or a sandwich estimate.

    Parameters
    ----------
    model : LmResult
    type : {"const", "HC0", "HC1", "HC2", "HC3", "HC4", "HAC"}, optional
        "const", the classical matrix, by default; "HC1" with `cluster`; "HAC" with `lag`.
    cluster : str, array, DataFrame or list of these, optional
        Each row's cluster, as a column, an R expression or a value for each row of the data.
        Several give multi-way clustering.
    lag : int, optional
        The last lag in the Newey-West estimate. By default it is chosen from the data.

    Returns
    -------
    DataFrame
        An aliased coefficient has a row and a column of NaN. Pass it as ``vcov=`` to `summary`
        and the other functions, whose printouts then say what kind it is.

    Examples
    --------
    >>> from lmpy import datasets, lm, vcov
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> [round(float(v.loc["wt", "wt"]), 3) for v in (vcov(m), vcov(m, "HC3"))]
    [0.313, 0.545]
    >>> vcov(m, cluster=["cyl", "gear"]).shape
    (2, 2)
    """
    return covariance_frame(_computed(model, read_sandwich(type, cluster, lag)))
