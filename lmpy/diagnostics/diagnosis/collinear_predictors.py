"""Whether the predictors are so alike that their effects cannot be told apart."""

import math

import numpy as np

from lmpy.diagnostics.diagnosis.findings import SIGNIFICANCE, Finding
from lmpy.diagnostics.inflation import inflation, predictor_groups
from lmpy.inference.update import update
from lmpy.protocol import LeastSquares, LocallyLinear, offers
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import collected_warnings, listing

MIN_INFLATION = 10**0.5
_NAMED = 3


def collinear_predictors(model: LocallyLinear) -> Finding:
    """Aliased columns, or else the predictor whose standard errors are inflated most."""
    if not offers(model, LeastSquares):
        return Finding.unchecked("the model is not linear")
    spec, solved = model.spec, model.factorization
    if model.rank < spec.p:
        count, dropped = spec.p - model.rank, listing(spec.names[solved.aliased], _NAMED)
        detail = f"{dropped} can be made exactly from other columns, and so has no estimate."
        effect = f"{count} aliased column{'s' * (count > 1)}"
        return Finding(True, effect, np.inf, detail=detail, remedies=("alias({m})",))
    groups = predictor_groups(spec)
    if len(groups) < 2:
        return Finding.unchecked("fewer than two predictors")
    model = _with_intercept(model)
    _, widths, factors = inflation(model, [terms for terms, _ in groups.values()]).T
    size = float(np.nanmax(factors))
    effect = f"errors inflated up to {size:.3g}-fold"
    order, names = np.argsort(-factors, kind="stable"), list(groups)
    large = [g for g in order if factors[g] >= MIN_INFLATION]
    chances = {g: min(1.0, len(names) * _chance(model, factors[g], widths[g])) for g in large}
    worst = [f"{names[g]} ({factors[g]:.3g})" for g in large if chances[g] < SIGNIFICANCE]
    detail = f"Standard errors are inflated, by these factors, for {listing(worst, _NAMED)}."
    remedies = ("collinearity({m})", 'vif({m}, type="predictor")')
    p = min(chances.values(), default=math.nan)
    return Finding(bool(worst), effect, size, p, detail, remedies)


def _with_intercept(model: LeastSquares) -> LeastSquares:
    """A factor's full set of dummies is an intercept, about which the others should be centred."""
    terms, variables = model.spec.terms, model.spec.variables
    if terms.intercept or not any(len(t) == 1 and variables[t[0]].levels for t in terms.terms):
        return model
    with collected_warnings():
        return update(model, ". ~ . + 1")


def _chance(model: LeastSquares, factor: float, width: float) -> float:
    """How often unrelated predictors are inflated as much, which with few rows is often.

    The GVIF is the reciprocal of Wilks' lambda, and this is Rao's F for it.
    """
    others = model.rank - model.spec.terms.intercept - width
    product, squares = width * others, width**2 + others**2
    power = math.sqrt((product**2 - 4) / (squares - 5)) if squares > 5 else 1.0
    df = power * (model.df_residual + (width + others - 1) / 2) - product / 2 + 1
    growth = math.expm1(min(2 * width * math.log(factor) / power, 700))
    return float(f_p_value(growth * df / product, product, df))
