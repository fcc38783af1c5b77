"""The degrees of freedom of a covariance, which may differ between combinations."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lmpy.support.arrays import Array
from lmpy.support.saveable import saveable


@saveable
@dataclass(frozen=True, eq=False)
class DegreesOfFreedom:
    """`df` for everything, unless it `varies`.

    The rows that its methods take are combinations of the effects.
    """

    df: float

    varies: ClassVar[bool] = False
    by_coefficient: ClassVar[bool] = False
    """Whether even the coefficients differ, so that a table should show theirs."""

    def of(self, rows: Array) -> Array:
        """Those of the t statistic of each row."""
        return np.full(len(rows), float(self.df))

    def joint(self, rows: Array) -> tuple[float, float]:
        """For a test of all the rows: a factor on its F, and the denominator's."""
        return 1.0, self.df


@saveable
@dataclass(frozen=True, eq=False)
class WishartDf(DegreesOfFreedom):
    """That of a covariance which is a mean of `df` independent products."""

    varies = True

    def joint(self, rows: Array) -> tuple[float, float]:
        return hotelling(self.df, len(rows))


def hotelling(df: float, count: int) -> tuple[float, float]:
    """The factor on F and its denominator, by Hotelling's T-squared. NaN if `count` is too many."""
    denominator = df - count + 1
    return (denominator / df, denominator) if denominator > 1e-6 else (math.nan, math.nan)
