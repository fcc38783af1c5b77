"""fixef(): the estimated effects of absorbed factors."""

from typing import cast

import pandas as pd

from lmpy.estimators.panel.capabilities import Absorbing
from lmpy.estimators.panel.factors import in_level_order, terms_of
from lmpy.protocol import AbsorbsFactors, needs


@needs(AbsorbsFactors)
def fixef(model: AbsorbsFactors, /) -> dict[str, pd.Series]:
    """The fixed effects of a fit by `feols`.

    A row's fitted value is the sum of its effects, its regressors times the slopes, and any offset.

    Parameters
    ----------
    model : FeolsResult

    Returns
    -------
    dict of Series
        For each factor, the effects by level. The first factor holds the intercept. Each later one
        is zero at its first level, in each set of levels that rows connect with the first factor.
        Effects in different sets cannot be compared. Varying slopes are under names such as
        ``"id[[x]]"``, and are zero at a level whose rows do not determine them. If only slopes
        were absorbed, the constant is under ``"(Intercept)"``.

    Examples
    --------
    >>> from lmpy import datasets, feols, fixef
    >>> m = feols("I(1e4 * fatal/pop) ~ beertax | state + year", datasets.load("Fatalities"))
    >>> fixef(m)["year"].head(2).round(2).to_dict()
    {1982: 0.0, 1983: -0.08}
    """
    effects, terms, found = cast(Absorbing, model).factor_effects, terms_of(model.spec), {}
    for i, name in enumerate(terms.factor_labels):
        order, index = in_level_order(effects.labels[i])
        names = [terms.variables[v].text for v in terms.factors[i]]
        found[name] = pd.Series(effects.values[i][order], index.set_names(names), name=name)
    if () in terms.factors:
        constant = effects.values[terms.factors.index(())]
        found["(Intercept)"] = pd.Series(constant.copy(), name="(Intercept)")
    return found
