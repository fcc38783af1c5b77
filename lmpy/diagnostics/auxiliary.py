"""What the checks of a fit share: the rows that count, and regressions of its residuals."""

from typing import Any

from lmpy.design.least_squares import least_squares
from lmpy.linalg.factorization import Factorization
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError


def check_residuals(model: LeastSquares, asked: str, df: int = 2) -> None:
    """Refuse a fit whose residuals can say nothing about its errors."""
    if model.df_residual < df:
        raise LmpyError(
            f"{asked}() needs at least {df} residual degrees of freedom, "
            f"and the model has {model.df_residual}."
        )
    if model.goodness.perfect:
        raise LmpyError(
            f"The fit is essentially perfect, so {asked}() would test only rounding noise."
        )


def fit_residuals(model: LeastSquares, columns: list[Any], weights: Array | None) -> Factorization:
    """The fit of the model's residuals to its design and some more columns."""
    design, rule = model.design.append(columns), model.spec.rank_rule(model.tol)
    return least_squares(design, model.residual_array, weights, rule)[0][0]
