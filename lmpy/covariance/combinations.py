"""The covariance of the coefficients, and of any linear combination of them.

A covariance is held for the effects, which are the coefficients of the orthonormal columns Q.
There it is near a multiple of the identity, however ill-conditioned the design, so a variance
is a sum with no cancellation in it. Only a matrix that the user made is held as it came.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from lmpy.covariance.estimable import centre, non_estimable_combinations
from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.covariance.safeguards import Safeguards
from lmpy.design.matrix import DesignMatrix
from lmpy.design.sandwich_request import Sandwich
from lmpy.linalg.factorization import Basis
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array, column_squares, quadratic_forms
from lmpy.support.cautions import Caution, Note
from lmpy.support.errors import warn

# A sandwich variance below this share of the classical one is rounding noise about zero.
ZERO_VARIANCE = 1e-13
ONE_CLUSTER = "one cluster"
"""The cause of the caution about estimates that rest on a single cluster or period."""
_MOST_DF_SHOWN = 8


def whiten(solved: Basis, combinations: Array) -> Array:
    """Estimable combinations of the coefficients, k x p, as combinations of the effects."""
    return np.asarray(centre(solved, combinations)[:, solved.kept].dot(solved.centred_inverse))


def estimate_combinations(model: HasCovariance, combinations: Array) -> Array:
    """A k x p matrix times the coefficients, with NaN for the rows that are not estimable."""
    solved = model.factorization
    values = centre(solved, combinations)[:, solved.kept] @ solved.centred_coef
    values += combinations[:, :1].sum(axis=1) * solved.y_shift
    return np.where(non_estimable_combinations(model, combinations), np.nan, values)


def _distinct_directions(rows: Array) -> tuple[Array, Array]:
    """A row for each direction, known by its angles to two random ones, and each row's place."""
    probes = np.random.default_rng(0).normal(size=(rows.shape[1], 2))
    lengths = np.sqrt(column_squares(rows.T))
    keys = np.round(np.abs(rows @ probes) / np.where(lengths, lengths, 1)[:, None], 10)
    _, first, places = np.unique(keys @ [1, 1j], return_index=True, return_inverse=True)
    return first, places


@dataclass(slots=True)
class Covariance:
    """A model's covariance, as `resolve_vcov` gives it.

    `middle` is the covariance of the effects, or of the kept coefficients if `raw` is set. It
    and `kind`, a phrase for printouts, are None for the classical covariance. Methods that take
    combinations expect a k x p matrix of estimable ones.
    """

    model: HasCovariance
    freedom: DegreesOfFreedom
    middle: Array | None = None
    kind: str | None = None
    raw: bool = False
    span: Array | None = None
    """If it is set, the covariance of the effects is `span @ middle @ span.T`."""
    cautions: tuple[Note, ...] = ()
    sandwich: Sandwich | None = None
    """The request that gives it, with every choice made, if it is a sandwich."""
    safeguards: Safeguards | None = None
    """If they are set, a combination's variance does not follow from the matrix alone."""

    def explains_nan(self, note: Note) -> bool:
        """Whether a caution concerns just the estimates that were left without an error."""
        has_cause = isinstance(note, Caution) and note.cause == ONE_CLUSTER
        return has_cause and self.safeguards is not None

    @property
    def coefficient_cautions(self) -> list[Note]:
        """The cautions, but for any that concerns only other combinations than the coefficients."""
        return [note for note in self.cautions if getattr(note, "coefficients", None) != ()]

    def hides_any(self, combinations: Array) -> bool:
        """Whether a test of these combinations would rest on a single cluster or period."""
        return self.safeguards is not None and self.safeguards.hides_any(
            self._in_basis(combinations)
        )

    @property
    def method_lines(self) -> list[Note]:
        """The line that names this covariance, unless it is the estimator's usual one."""
        is_usual = self.kind in (None, self.model.usual_covariance)
        return [] if is_usual else [f"Covariance of the coefficients: {self.kind}."]

    @property
    def shows_df(self) -> bool:
        """Whether each estimate has its own degrees of freedom, which `kind` cannot state."""
        return self.freedom.by_coefficient

    def df_notes(self, df: Array | float, names: Iterable[Any] | None = None) -> list[Note]:
        """The degrees of freedom of some estimates, unless `kind` gives them: each, or a range."""
        if not self.shows_df or not (known := ~np.isnan(df)).any():
            return []
        values = np.asarray(df)[known]
        if names is not None and len(values) <= _MOST_DF_SHOWN:
            shown = [f"{name} {x:,.1f}" for name, x in zip(compress(names, known), values)]
            return [f"Degrees of freedom of t: {', '.join(shown)}."]
        ends = dict.fromkeys(f"{x:,.1f}" for x in (values.min(), values.max()))
        return [f"Degrees of freedom of t: {' to '.join(ends)}."]

    @property
    def most_testable(self) -> int:
        """A bound on its rank, and so on the number of restrictions in a test."""
        return self.model.rank if self.middle is None else len(self.middle)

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

    def df_of(self, combinations: Array) -> Array | float:
        """The degrees of freedom of each combination; one number if they share it."""
        if not self.freedom.varies:
            return self.freedom.df
        return self.df_of_effects(whiten(self.model.factorization, combinations))

    def df_of_effects(self, rows: Array) -> Array:
        """The degrees of freedom of combinations of the effects, NaN where there is no error."""
        if self.safeguards is None:
            return self.freedom.of(rows)
        df, shown = np.full(len(rows), np.nan), ~self.safeguards.judge(rows)[0]
        df[shown] = self.freedom.of(rows[shown])
        return df

    def df_of_rows(self, design: DesignMatrix) -> Array | float:
        """The degrees of freedom of the linear predictor of each row of a design."""
        if not self.freedom.varies:
            return self.freedom.df
        solved = self.model.factorization
        return design.shifted(solved.shift).map_rows(solved.to_orthonormal, self.df_of_effects)

    def term_df(self, part: DesignMatrix, columns: Array, centre: Array) -> Array:
        """The degrees of freedom of what `term_variances` measures."""
        basis = self.model.factorization.to_orthonormal[columns]
        origin = centre @ basis

        def of_distinct(rows: Array) -> Array:  # a term has few directions, often just one
            first, places = _distinct_directions(rows := rows - origin)
            return self.df_of_effects(rows[first])[places]

        return part.map_rows(basis, of_distinct)

    def correlations(self) -> Array:
        """The correlations of the kept coefficients."""
        kept = self.model.factorization.kept
        with np.errstate(divide="ignore", invalid="ignore"):
            matrix = self.matrix[np.ix_(kept, kept)]
            scale = np.sqrt(matrix.diagonal())
            return np.asarray(matrix / scale / scale[:, None])

    def of(self, combinations: Array) -> Array:
        """The covariance matrix of the combinations."""
        return self.among(self._in_basis(combinations))

    def errors_of(self, combinations: Array) -> Array:
        """The standard error of each combination."""
        return np.sqrt(self._checked(self._variances(self._in_basis(combinations))))

    def means_and_variances(self, design: DesignMatrix) -> tuple[Array, Array]:
        """The linear predictor of each row of a design, and its variance."""
        solved = self.model.factorization
        centred = design if self.raw else design.shifted(solved.shift)
        if self.middle is not None:
            variances = self._checked(centred.map_rows(self._basis, self._variances))
            return self.model.linear_predictor(design), variances
        means, norms = centred.dot_and_norms(solved.spread(solved.centred_coef), self._basis)
        means += solved.y_shift
        norms *= self.model.variance
        return means, norms

    def term_variances(self, part: DesignMatrix, columns: Array, centre: Array) -> Array:
        """The variance in each row of `part`, some `columns` of a shifted design, less `centre`."""
        basis = self._basis[columns]
        origin = centre @ basis
        return self._checked(part.map_rows(basis, lambda rows: self._variances(rows - origin)))

    def among(self, rows: Array) -> Array:
        """The covariance matrix of combinations of the effects, or if `raw` of the kept columns."""
        plain = self._product(rows)
        return plain if self.safeguards is None else self.safeguards.matrix(rows, plain)

    def for_joint_test(self, rows: Array) -> list[Array]:
        """The covariance matrices of some rows, of which their test takes the most cautious."""
        plain = self._product(rows)
        return [plain] if self.safeguards is None else self.safeguards.for_joint_test(rows, plain)

    def _product(self, rows: Array) -> Array:
        if self.middle is None:
            return np.asarray(self.model.variance * (rows.dot(rows.T)))
        rows = rows if self.span is None else rows @ self.span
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
        along = rows if self.span is None else rows @ self.span
        variances = quadratic_forms(along, self.middle)
        if self.safeguards is not None:
            variances = self.safeguards.variances(rows, variances)
        if not self.raw:
            # This may run on another thread, so it only marks the noise for `_checked` to report.
            variances[variances < ZERO_VARIANCE * self.model.variance * column_squares(rows.T)] = -1
        return np.asarray(variances)
