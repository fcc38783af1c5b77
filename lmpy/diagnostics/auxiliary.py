"""What the checks of a fit share: the rows that count, and regressions of its residuals."""

from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.design.matrix import DesignMatrix
from lmpy.errors import LmpyError
from lmpy.fit import Fit, least_squares
from lmpy.inference.goodness import goodness_of_fit
from lmpy.linalg.factorization import Factorization


def counted(model: Fit, values: Array) -> Array:
    """Values for the kept rows, without those of zero weight."""
    weights = model.frame.weights
    return values if weights is None or model.counts.n_obs == len(weights) else values[weights > 0]


def counted_design(model: Fit, design: DesignMatrix) -> DesignMatrix:
    """A design on the kept rows, without those of zero weight."""
    if model.counts.n_obs == design.n:
        return design
    return design.take(counted(model, np.arange(design.n)))


def check_residuals(model: Fit, asked: str, df: int = 2) -> None:
    """Refuse a fit whose residuals can say nothing about its errors."""
    if model.df_residual < df:
        raise LmpyError(
            f"{asked}() needs at least {df} residual degrees of freedom, "
            f"and the model has {model.df_residual}."
        )
    if goodness_of_fit(model).perfect:
        raise LmpyError(
            f"The fit is essentially perfect, so {asked}() would test only rounding noise."
        )


def extend(model: Fit, columns: list[Any], weights: Array | None) -> Factorization:
    """The fit of the model's residuals to its design and some more columns."""
    design, rule = model.design.append(columns), model.spec.rank_rule(model.tol)
    return least_squares(design, model.residual_array, weights, rule)[0][0]
