"""The degrees of freedom of a covariance, which may differ between combinations."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lmpy.support.arrays import Array, column_squares, quadratic_forms
from lmpy.support.saveable import saveable

INVISIBLE = 1e-13
"""A direction with a smaller share of the largest expected variance has none."""


@saveable
@dataclass(frozen=True, eq=False)
class DegreesOfFreedom:
    """The degrees of freedom `df`, which every combination has unless it `varies`.

    The rows that its methods take are combinations of the effects.
    """

    df: float

    varies: ClassVar[bool] = False
    by_coefficient: ClassVar[bool] = False
    """Whether even the coefficients differ, so that a table should show theirs."""

    def of(self, rows: Array) -> Array:
        """The degrees of freedom of the t statistic of each row."""
        return np.full(len(rows), float(self.df))

    def joint(self, rows: Array) -> tuple[float, float]:
        """For a test of all the rows, a factor on its F and the denominator degrees of freedom."""
        return 1.0, self.df


@saveable
@dataclass(frozen=True, eq=False)
class WishartDf(DegreesOfFreedom):
    """The degrees of freedom of a covariance that is a mean of `df` independent products."""

    varies = True

    def joint(self, rows: Array) -> tuple[float, float]:
        return hotelling(self.df, len(rows))


@dataclass(frozen=True, eq=False)
class SatterthwaiteDf(DegreesOfFreedom):
    """The degrees of freedom of a Wishart matrix that varies as much as the estimate does.

    `expected` is the estimate's mean under independent errors, along the directions of `span` or
    of all the effects. `df` is the most that any combination can have.
    """

    expected: Array
    span: Array | None

    varies = True
    by_coefficient = True

    def totals(self, directions: Array, /) -> Array:
        """The summed variances of the entries of the estimate, for each set in a stack.

        A set is q combinations whose expected covariance is I. On df degrees of freedom, a Wishart
        matrix has the total q (q + 1) / df.
        """
        raise NotImplementedError

    def of(self, rows: Array) -> Array:
        along = self._along(rows)
        variances = quadratic_forms(along, self.expected)
        seen, df = variances > self._noise(rows), np.full(len(rows), np.nan)
        if seen.any():
            df[seen] = 2 / self.totals((along[seen] / np.sqrt(variances[seen, None]))[:, None])
        return df

    def joint(self, rows: Array) -> tuple[float, float]:
        count = len(rows)
        if count > min(self.df, len(self.expected)):
            return math.nan, math.nan
        along = self._along(unit := np.linalg.qr(rows.T)[0].T)
        values, vectors = np.linalg.eigh(along @ self.expected @ along.T)
        if not values[0] > self._noise(unit)[0]:
            return math.nan, math.nan
        (total,) = self.totals(((vectors / np.sqrt(values)).T @ along)[None])
        return hotelling(count * (count + 1) / float(total), count)

    def _along(self, rows: Array) -> Array:
        return rows if self.span is None else rows @ self.span

    def _noise(self, rows: Array) -> Array:
        return np.asarray(
            INVISIBLE * self.expected.diagonal().max(initial=0) * column_squares(rows.T)
        )


@dataclass(frozen=True, eq=False)
class LeastDf(DegreesOfFreedom):
    """What a file keeps of a wide model: the df of each coefficient, and of the overall test.

    A combination gets the least of its coefficients'. `triangle` leads from effects to these.
    """

    each: Array
    overall: tuple[int, float, float]
    triangle: Array

    varies = True
    by_coefficient = True

    def of(self, rows: Array) -> Array:
        involved = np.abs(rows @ self.triangle) > 1e-9 * (np.abs(rows) @ np.abs(self.triangle))
        least = np.fmin.reduce(np.where(involved, self.each, np.nan), axis=1, initial=np.nan)
        return np.asarray(least)

    def joint(self, rows: Array) -> tuple[float, float]:
        count, factor, denominator = self.overall
        if len(rows) == count and np.allclose(rows[:, : rows.shape[1] - count], 0):
            return factor, denominator
        return hotelling(float(self.of(rows).min()), len(rows))


def hotelling(df: float, count: int) -> tuple[float, float]:
    """The factor on F and its denominator, by Hotelling's T-squared. NaN if `count` is too many."""
    denominator = df - count + 1
    return (denominator / df, denominator) if denominator > 1e-6 else (math.nan, math.nan)
