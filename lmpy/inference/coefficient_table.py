"""Estimates with their t tests and Wald intervals: the one table that every printout renders."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from scipy import special

from lmpy.covariance.combinations import Covariance
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.distributions import t_multiplier, t_p_value

Adjust: TypeAlias = Literal["none", "bonferroni", "scheffe"]

COLUMNS = ("estimate", "std_error", "statistic", "p_value")


@dataclass(slots=True)
class CoefficientTable:
    """A row for each of `names`, NaN where it is aliased. There may be no `errors`."""

    names: pd.Index
    estimates: Array
    errors: Array | None = None
    df: Array | float = math.nan
    testable: bool = True

    @classmethod
    def of(cls, covariance: Covariance, testable: bool = True) -> "CoefficientTable":
        """The table of a model's coefficients."""
        model = covariance.model
        errors = model.factorization.spread(covariance.errors, np.nan)
        return cls(model.coef_names, model.coef_array, errors, covariance.df, testable)

    def values(self, null: float = 0.0) -> Array:
        """A row for each of the `COLUMNS` that there are."""
        if self.errors is None:
            return np.array([self.estimates])
        with np.errstate(divide="ignore", invalid="ignore"):
            t = (self.estimates - null) / (self.errors if self.testable else np.nan)
        return np.array([self.estimates, self.errors, t, t_p_value(t, self.df)])

    @property
    def columns(self) -> dict[str, Array]:
        """The same by name."""
        return dict(zip(COLUMNS, self.values()))

    def limits(self, level: float, count: int = 1, adjust: Adjust | None = None) -> Array:
        """A row of lower and a row of upper limits."""
        assert self.errors is not None
        return np.array(wald_limits(self.estimates, self.errors, self.df, level, count, adjust))


def wald_limits(
    estimates: Array,
    errors: Array,
    df: Any,
    level: float,
    count: int = 1,
    adjust: Adjust | None = None,
) -> tuple[Array, Array]:
    """The lower and upper limits, of which `count` are to hold together."""
    margins = errors * simultaneous_multiplier(level, df, count, adjust)
    return estimates - margins, np.add(margins, estimates, out=margins)


def simultaneous_multiplier(level: float, df: Any, count: int, adjust: Adjust | None) -> Any:
    """The standard errors on each side, for `count` intervals that are to hold together."""
    check_choice("adjust", adjust, (None, *get_args(Adjust)))
    if count > 1 and adjust == "scheffe":
        return np.sqrt(count * special.fdtri(count, df, level))
    if count > 1 and adjust == "bonferroni":
        return -special.stdtrit(df, (1 - level) / (2 * count))
    return t_multiplier(level, df)
