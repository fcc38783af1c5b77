"""The checks of `diagnose` that look at the predictors and at single rows."""

import numpy as np

from lmpy.diagnostics import deletion
from lmpy.diagnostics.findings import SIGNIFICANCE, Finding
from lmpy.diagnostics.inflation import inflation, predictor_groups
from lmpy.diagnostics.measures import outlying_rows
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.distributions import t_p_value
from lmpy.support.errors import listing

MIN_INFLATION = 10**0.5
MIN_COOK = 0.5
MIN_SHIFT = 1.0
_NAMED = 3
_EXAMINED = 20


def collinear(model: LeastSquares) -> Finding:
    """Aliased columns, or else the predictor whose standard errors are inflated most."""
    spec, solved = model.spec, model.factorization
    if model.rank < spec.p:
        count, dropped = spec.p - model.rank, listing(spec.names[solved.aliased], _NAMED)
        detail = f"{dropped} can be made exactly from other columns, and so has no estimate."
        effect = f"{count} aliased column{'s' * (count > 1)}"
        return Finding(True, effect, np.inf, detail=detail, remedies=("alias({m})",))
    groups = predictor_groups(spec)
    if len(groups) < 2:
        return Finding.unchecked("fewer than two predictors")
    factors = inflation(model, [terms for terms, _ in groups.values()])[:, 2]
    order, names = np.argsort(-factors, kind="stable"), list(groups)
    worst = [f"{names[g]} ({factors[g]:.3g})" for g in order if factors[g] >= MIN_INFLATION]
    detail = f"Standard errors are inflated, by these factors, for {listing(worst, _NAMED)}."
    size = float(factors.max())
    effect = f"errors inflated up to {size:.3g}-fold"
    remedies = ("collinearity({m})", 'vif({m}, type="predictor")')
    return Finding(bool(worst), effect, size, detail=detail, remedies=remedies)


def influential(model: LeastSquares) -> tuple[Finding, Array]:
    """The rows that move the fit, lie far from it or decide it alone; and their positions."""
    if not model.rank:
        return Finding.unchecked("the model has no coefficients"), np.zeros(0, np.intp)
    strong, size, sentences = _moving_rows(model)
    studentized = deletion.studentized_residuals(model)
    outliers, tested = outlying_rows(studentized, model.df_residual, SIGNIFICANCE)
    worst, alone = np.fmax.reduce(np.abs(studentized)), np.flatnonzero(model.leverage == 1)
    remedies = ["plot({m}, which=5)", "influence_measures({m}).summary()"]
    if len(outliers):
        sentences.append(f"Outlying, by up to {worst:.3g} sd: {model.frame.name_rows(outliers)}.")
        remedies.append("outlier_test({m})")
    if len(alone):
        sentences.append(f"Fitted exactly, with leverage 1: {model.frame.name_rows(alone)}.")
    p = min(1.0, tested * float(t_p_value(worst, model.df_residual - 1)))
    rows = np.fromiter(dict.fromkeys(np.concatenate([strong, outliers, alone]).tolist()), np.intp)
    effect = f"Cook's distance up to {size:.2g}"
    return Finding(len(rows) > 0, effect, size, p, " ".join(sentences), tuple(remedies)), rows


def _moving_rows(model: LeastSquares) -> tuple[Array, float, list[str]]:
    """The rows that move the fit or a coefficient far, the top Cook's distance, and the words."""
    cook = np.fmax(deletion.cook_distances(model), -1.0)  # NaN goes last
    top = np.argpartition(-cook, min(_EXAMINED, len(cook) - 1))[:_EXAMINED]
    top = top[np.argsort(-cook[top], kind="stable")]
    mix, pull = deletion.change_factors(model, None, scaled=True)
    with np.errstate(invalid="ignore"):
        shifts = np.abs(model.centred_design.take(top).dot(mix) * pull[top, None])
    shifts[np.isnan(shifts)] = 0.0
    row, column = np.unravel_index(shifts.argmax(), shifts.shape)
    which = model.frame.name_rows(top[[row]]) if row else "the first"
    name = model.spec.names[model.factorization.kept[column]]
    sentences = [
        f"Cook's distance is largest in {model.frame.name_rows(top[:_NAMED])}.",
        f"Deleting {which} moves {name} by {shifts.max():.2g} standard errors.",
    ]
    strong = (cook[top] >= MIN_COOK) | (shifts.max(axis=1) >= MIN_SHIFT)
    return top[strong], float(cook[top[0]]), sentences
