"""Whether the estimates are fragile: moved by single rows, or by predictors that are too alike.

On a given design a row's influence is a function of its studentized residual. So with few rows a
large Cook's distance is ordinary, and it counts only where that residual is surprising too.
"""

import math

import numpy as np

from lmpy.diagnostics import deletion
from lmpy.diagnostics.collinearity import inflation, predictor_groups
from lmpy.diagnostics.diagnosis.evidence import SIGNIFICANCE, Finding
from lmpy.diagnostics.measures import largest_places, outlying_rows
from lmpy.inference.update import update
from lmpy.protocol import LeastSquares, LocallyLinear, offers
from lmpy.support.arrays import Array
from lmpy.support.distributions import f_p_value, t_p_value
from lmpy.support.errors import collected_warnings, listing

MIN_COOK = 0.5
MIN_SHIFT = 1.0
_NAMED = 3
_EXAMINED = 20
MIN_INFLATION = 10**0.5


def influential_rows(model: LocallyLinear, spread: Array | float) -> tuple[Finding, Array]:
    """The finding, and the rows that move the fit, lie far from it or decide it alone.

    A row's residual is judged beside its own `spread`, where that is above the usual.
    """
    if not model.rank:
        return Finding.unchecked("the model has no coefficients"), np.zeros(0, np.intp)
    name_rows, df = model.frame.name_rows, model.df_residual - 1
    studentized = deletion.studentized_residuals(model) / np.maximum(spread, 1)
    outliers, tested = outlying_rows(studentized, model.df_residual, SIGNIFICANCE)
    sizes = np.fmax(np.abs(studentized), -1.0)  # NaN goes last
    top, cook, shifts, sentences = _moving_rows(model)
    # Each row's share of the chance of a false alarm is in proportion to what it could do.
    reach = np.where(sizes >= 0, model.leverage / np.maximum(1 - model.leverage, 1e-10), 0.0)
    with np.errstate(divide="ignore"):
        top_p = t_p_value(sizes[top], df) * (reach.sum() / reach[top])
    large = (cook >= MIN_COOK) | (shifts >= MIN_SHIFT)
    strong = top[large & (top_p < SIGNIFICANCE)]
    p = float(min(1.0, tested * t_p_value(sizes.max(), df), *top_p[large]))
    size, effect = float(cook[0]), f"Cook's distance up to {cook[0]:.2g}"
    if len(strong) and size < MIN_COOK:
        size, effect = float(shifts.max()), f"an estimate moves {shifts.max():.2g} errors"
    elif len(outliers) and not len(strong):
        size, effect = float(sizes.max()), f"a residual of {sizes.max():.3g} sd"
    if len(outliers):
        sentences.append(f"Outlying, by up to {sizes.max():.3g} sd: {name_rows(outliers)}.")
    if len(alone := np.flatnonzero(model.leverage == 1)):
        sentences.append(f"Fitted exactly, with leverage 1: {name_rows(alone)}.")
    flagged = list(dict.fromkeys([*strong.tolist(), *outliers.tolist()]))
    remedies = [*_refit_without(model, strong.tolist()), "plot({m}, which=5)"]
    table = "influence_measures({m}).summary()" if model.is_linear else "cooks_distance({m})"
    remedies.append("outlier_test({m})" if len(outliers) else table)
    finding = Finding(bool(flagged), effect, size, p, " ".join(sentences), tuple(remedies))
    return finding, np.array([*flagged, *alone.tolist()], dtype=np.intp)


def _moving_rows(model: LocallyLinear) -> tuple[Array, Array, Array, list[str]]:
    """The rows of largest Cook's distance: their places, distances, largest DFBETAS, and words."""
    cook = np.fmax(deletion.cook_distances(model), -1.0)  # NaN goes last
    top = largest_places(_EXAMINED, cook)
    mix, pull = deletion.change_factors(model, None, scaled=True)
    with np.errstate(invalid="ignore"):
        shifts = np.abs(model.centred_design.take(top).dot(mix) * pull[top, None])
    shifts[np.isnan(shifts)] = 0.0
    sentences = [f"Cook's distance is largest in {model.frame.name_rows(top[:_NAMED])}."]
    if shifts.size:  # the last stratum of an experiment may have no coefficient
        row, column = np.unravel_index(shifts.argmax(), shifts.shape)
        name = model.coef_names[model.factorization.kept[column]]
        sentences.append(
            f"Deleting {model.frame.name_rows(top[[row]])} moves {name} by {shifts.max():.2g} "
            "standard errors."
        )
    return top, cook[top], shifts.max(axis=1, initial=0), sentences


def _refit_without(model: LocallyLinear, rows: list[int]) -> list[str]:
    """The call that shows what rests on a few rows, if their labels can be typed."""
    if not 0 < len(rows) <= _NAMED or not model.frame.source.index.is_unique:
        return []
    labels = [*model.call.options.get("drop", ()), *model.frame.index[rows].tolist()]
    typed = all(type(label) in (int, str) for label in labels)
    return [f"update({{m}}, drop={labels!r})"] * typed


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
