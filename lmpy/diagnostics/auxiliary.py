"""What the checks of a fit share: the rows that count, and regressions of its residuals."""

from typing import Any

from lmpy.design.least_squares import least_squares
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.rank import RankRule
from lmpy.protocol import LocallyLinear
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError


def check_residuals(model: LocallyLinear, asked: str, df: int = 2) -> None:
    """Refuse a fit whose residuals can say nothing about its errors."""
    if model.df_residual < df:
        raise LmpyError(
            f"{asked}() needs at least {df} residual degrees of freedom, "
            f"and the model has {model.df_residual}."
        )
    if model.is_perfect:
        raise LmpyError(
            f"The fit is essentially perfect, so {asked}() would test only rounding noise."
        )


def tolerance(model: LocallyLinear) -> float:
    """The tolerance for aliased columns. A nonlinear fit has none of its own, and takes lm's."""
    return model.tol if model.is_linear else 1e-7


def mean_values(model: LocallyLinear) -> Array:
    """The fitted values without any offset."""
    return model.linear_predictor(model.design) if model.is_linear else model.fitted_array


def fit_residuals(model: LocallyLinear, columns: list[Any], weights: Array | None) -> Factorization:
    """The fit of the model's residuals to its design, or tangent plane, and some more columns."""
    if model.is_linear:
        design, rule = model.design, model.spec.rank_rule(model.tol)
    else:
        design, rule = model.centred_design, RankRule(tolerance(model), False, {})
    return least_squares(design.append(columns), model.residual_array, weights, rule)[0][0]
