"""F tests of a gls fit's terms, and likelihood ratios between fits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lmpy.distributions import chisq_p_value, f_p_value
from lmpy.errors import LmpyError, warn
from lmpy.fit import Fit
from lmpy.inference.nested import check_same_data, is_nested
from lmpy.linalg.factorization import solve_upper
from lmpy.linalg.householder import triangle
from lmpy.models.gls.printout import LikelihoodTable
from lmpy.printing.tables import AnovaTable


def terms(fit: Fit, marginal: bool) -> AnovaTable:
    """Each term after those before it or, if `marginal`, after all the others."""
    solved = fit.factorization
    assign = fit.spec.assign[solved.kept]
    present, df = np.unique(assign, return_counts=True)

    def squares(own: Any) -> float:
        if not marginal:
            return float((solved.raw_effects[own] ** 2).sum())
        root = triangle(solved.inverse[own].T)
        return float((solve_upper(root, solved.coef[solved.kept][own], transposed=True) ** 2).sum())

    with np.errstate(divide="ignore", invalid="ignore"):
        f = np.array([squares(assign == term) for term in present]) / df / fit.variance
    labels = np.array(["(Intercept)", *fit.spec.terms.labels], dtype=object)[present]
    columns = {"numDF": df, "F-value": f, "p-value": f_p_value(f, df, fit.df_residual)}
    return LikelihoodTable.build(columns, list(labels), [f"Denom. DF: {fit.df_residual} "])


def compare(models: Sequence[Any], fits: Sequence[Fit]) -> AnovaTable:
    """Each model against the one before. `fits` are their views as least-squares fits."""
    check_same_data(models)
    if len({model.method for model in models}) > 1:
        raise LmpyError("Fits by REML and by ML cannot be compared; use one method for all.")
    if models[0].method == "REML" and not all(_same_columns(fits[0], fit) for fit in fits[1:]):
        raise LmpyError(
            "Restricted likelihoods cannot be compared between models with different terms or "
            'codings. Fit them with method="ML".'
        )
    sizes = np.array([model.n_parameters for model in models])
    log_liks = np.array([model.log_lik() for model in models])
    ratios = np.full(len(models), np.nan)
    for i in (np.flatnonzero(np.diff(sizes)) + 1).tolist():
        a, b = (i - 1, i) if sizes[i] > sizes[i - 1] else (i, i - 1)
        if is_nested(fits[a], fits[b]) and _correlation_within(models[a], models[b]):
            ratios[i] = max(2 * (log_liks[b] - log_liks[a]), 0.0)
        else:
            warn(f"Models {i} and {i + 1} are not nested, so they have no test. Compare their AIC.")
    numbers = range(1, len(models) + 1)
    columns = {
        "Model": numbers,
        "df": sizes,
        "AIC": [model.aic() for model in models],
        "BIC": [model.bic() for model in models],
        "logLik": log_liks,
        "L.Ratio": ratios,
        "p-value": chisq_p_value(ratios, np.abs(np.diff(sizes, prepend=0))),
    }
    return LikelihoodTable.build(columns, numbers, [])


def _same_columns(a: Fit, b: Fit) -> bool:
    """The restricted likelihood changes even with the coding of a factor."""
    codings = [
        {
            m.spec.terms.variables[v].text: repr(found.contrast)
            for v, found in m.spec.variables.items()
        }
        for m in (a, b)
    ]
    return a.rank == b.rank and codings[0] == codings[1] and is_nested(a, b) and is_nested(b, a)


def _correlation_within(small: Any, large: Any) -> bool:
    """Whether the larger model can take on the smaller one's correlation."""
    if small.kind is None:
        return large.kind is None or bool(large.spread.size)
    if (small.kind, small.form) != (large.kind, large.form):
        return False
    if large.spread.size:
        return set(small.settings) <= set(large.settings)
    return not small.spread.size and (small.settings, small.log_det) == (
        large.settings,
        large.log_det,
    )
