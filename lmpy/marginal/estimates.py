"""Combinations of the coefficients, with their estimates and standard errors."""

from dataclasses import dataclass

import numpy as np

from lmpy.covariance.combinations import Covariance, estimate_combinations
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.threads import progress, row_slices

_CHUNK_CELLS = 200_000
# A difference is computed afresh when subtraction would cost it more digits than this.
_CANCELLATION = 1e-4


@dataclass(frozen=True, eq=False)
class Combinations:
    """The rows of `matrix`, or if there are `pairs` of positions, the differences between rows.

    The last column is the offset. A row of NaN is a mean that the data gives no weights for.
    """

    covariance: Covariance
    matrix: Array
    pairs: tuple[Array, Array] | None = None

    @property
    def sigma(self) -> float | None:
        """The unit of the estimates, if they are effect sizes."""
        return None

    def __len__(self) -> int:
        return len(self.matrix if self.pairs is None else self.pairs[0])

    def rows(self, chosen: Array | slice) -> Array:
        """Some of the combinations, written out."""
        if self.pairs is None:
            return self.matrix[chosen]
        return np.asarray(self.matrix[self.pairs[0][chosen]] - self.matrix[self.pairs[1][chosen]])

    @cached_property
    def estimates(self) -> Array:
        """A row of values and a row of standard errors, NaN where they are not estimable."""
        width = self.matrix.shape[1]
        if len(self) * width <= _CHUNK_CELLS:
            return self._directly(self.rows(slice(None)))
        found = np.full((2, len(self)), np.nan)
        if self.pairs is not None and len(self.matrix) ** 2 <= 16 * len(self):
            found = self._by_subtraction(*self.pairs)
        left = np.flatnonzero(np.isnan(found[1]))
        parts = row_slices(len(left), max(256, _CHUNK_CELLS // width))
        for part in progress(parts, len(parts), "contrasts"):
            found[:, left[part]] = self._directly(self.rows(left[part]))
        return found

    @cached_property
    def df(self) -> Array | float:
        """The degrees of freedom of each, or one number if they share it."""
        if not self.covariance.freedom.varies:
            return self.covariance.freedom.df
        parts = row_slices(len(self), max(256, _CHUNK_CELLS // self.matrix.shape[1]))
        return np.hstack(
            [self.covariance.df_of(np.nan_to_num(self.rows(part)[:, :-1])) for part in parts]
        )

    def _directly(self, rows: Array) -> Array:
        values = estimate_combinations(self.covariance.model, rows[:, :-1]) + rows[:, -1]
        errors, estimable = np.full(len(rows), np.nan), ~np.isnan(values)
        errors[estimable] = self.covariance.errors_of(rows[estimable, :-1])
        return np.array([values, errors])

    def _by_subtraction(self, first: Array, second: Array) -> Array:
        """Many differences from the covariance of a few rows, and NaN where that will not do.

        The rows are taken relative to one of them, which removes all that they have in common.
        """
        relative = self.matrix - np.nan_to_num(self.matrix[0])
        values = self._directly(relative)[0]
        joint = self.covariance.of(relative[:, :-1])
        apart = joint.diagonal()[first] + joint.diagonal()[second]
        variances = apart - 2 * joint[first, second]
        differences = values[first] - values[second]
        sound = (variances > _CANCELLATION * np.abs(apart)) & ~np.isnan(differences)
        return np.array([differences, np.sqrt(np.where(sound, variances, np.nan))])

    def joint_covariance(self, chosen: Array | slice = slice(None)) -> Array:
        """The covariance matrix of some combinations, NaN for those that are not estimable."""
        joint = self.covariance.of(np.nan_to_num(self.rows(chosen)[:, :-1]))
        absent = np.isnan(self.estimates[0][chosen])
        joint[absent] = joint[:, absent] = np.nan
        return joint

    def rank(self, members: Array) -> int:
        """The dimension of the space that these combinations span."""
        if self.pairs is None:
            rows = self.matrix[members]
        else:
            used = np.union1d(self.pairs[0][members], self.pairs[1][members])
            rows = self.matrix[used[1:]] - self.matrix[used[0]]
        rows = np.nan_to_num(rows[:, :-1])
        rows = rows - rows[:, :1] * self.covariance.model.factorization.shift
        sizes = np.abs(rows).max(axis=0, initial=0)
        rows = rows[:, sizes > 0] / sizes[sizes > 0]
        return int(np.linalg.matrix_rank(rows, tol=1e-9)) if rows.size else 1


@dataclass(frozen=True, eq=False)
class Standardized(Combinations):
    """Combinations divided by `scale`, an independent estimate on `scale_df` degrees of freedom."""

    scale: float = 1.0
    scale_df: float = np.inf

    @property
    def sigma(self) -> float:
        return self.scale

    @cached_property
    def _plain(self) -> Combinations:
        return Combinations(self.covariance, self.matrix, self.pairs)

    @cached_property
    def estimates(self) -> Array:
        values, errors = self._plain.estimates / self.scale
        return np.array([values, np.hypot(errors, values / np.sqrt(2 * self.scale_df))])

    @cached_property
    def df(self) -> Array | float:
        return self._plain.df

    def joint_covariance(self, chosen: Array | slice = slice(None)) -> Array:
        values = self.estimates[0][chosen]
        shared = np.outer(values, values) / (2 * self.scale_df)
        return np.asarray(self._plain.joint_covariance(chosen) / self.scale**2 + shared)


def combine(coefficients: Array, rows: Array) -> Array:
    """`coefficients @ rows`, in which what the rows share cancels exactly from a contrast."""
    absent = np.isnan(rows).any(axis=1)
    rows = np.nan_to_num(rows)
    base = rows[absent.argmin()]
    totals = np.where(sums_to_zero(coefficients), 0.0, coefficients.sum(axis=1))
    relative = rows - base
    combined = coefficients @ relative
    combined[np.abs(combined) < 1e-13 * (np.abs(coefficients) @ np.abs(relative))] = 0.0
    combined += np.outer(totals, base)
    combined[(coefficients[:, absent] != 0).any(axis=1)] = np.nan
    return np.asarray(combined)


def sums_to_zero(coefficients: Array) -> Array:
    """A mask of the rows that are true contrasts."""
    return np.asarray(np.abs(coefficients.sum(axis=1)) <= 1e-12 * np.abs(coefficients).sum(axis=1))
