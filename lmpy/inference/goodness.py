"""How much of the response a fit explains, and when that cannot be told from rounding."""

import math
from typing import NamedTuple

from lmpy.arrays import EPSILON
from lmpy.errors import warn
from lmpy.fit import Fit


class FStatistic(NamedTuple):
    """The F test of all terms against none."""

    value: float
    numdf: int
    dendf: int


class Goodness(NamedTuple):
    """R-squared and F, and whether the response is constant or fitted perfectly."""

    r_squared: float
    adj_r_squared: float
    fstatistic: FStatistic | None
    constant: bool
    perfect: bool


def goodness_of_fit(model: Fit) -> Goodness:
    """The sums of squares are about the mean only when the model has an intercept."""
    solved, intercept = model.factorization, int(model.spec.terms.intercept)
    effects = solved.effects[intercept:]
    explained, rss, df = float(effects.dot(effects)), solved.rss, model.df_residual
    level = solved.effects.item(0) + solved.r.item(0, 0) * solved.y_shift if intercept else 0.0
    noise = (2 * EPSILON) ** 2 * (level * level + explained + rss)
    constant, perfect = explained + rss <= noise, df > 0 and rss <= 4 * noise
    numdf = model.rank - intercept
    if not numdf:
        return Goodness(0.0, 0.0, None, constant, perfect)
    if constant:
        return Goodness(math.nan, math.nan, FStatistic(math.nan, numdf, df), True, perfect)
    total = explained + rss
    adjusted = 1 - model.variance * (model.counts.n_obs - intercept) / total
    f = explained / numdf / model.variance if model.variance else math.inf
    return Goodness(explained / total, adjusted, FStatistic(f, numdf, df), False, perfect)


def caution(model: Fit, fit: Goodness) -> str | None:
    """Why the tests of this fit cannot be trusted, if they cannot."""
    if fit.constant:
        response = model.spec.terms.variables[0].text
        return f"The response {response} is constant, so R-squared and the tests are undefined."
    if fit.perfect:
        return "The fit is essentially perfect, so standard errors and tests are rounding noise."
    return None


def warn_if_degenerate(model: Fit) -> Goodness:
    """The goodness of fit, with a warning if the fit's tests cannot be trusted."""
    fit = goodness_of_fit(model)
    if message := caution(model, fit):
        warn(message)
    return fit
