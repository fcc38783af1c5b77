"""The warning for a fit whose tests are undefined, or only rounding noise."""

from lmpy.protocol import Goodness, Model
from lmpy.support.errors import warn


def warn_if_degenerate(model: Model) -> Goodness:
    """The goodness of fit, with a warning if the fit's tests cannot be trusted."""
    fit = model.goodness
    if fit.constant:
        response = model.spec.terms.variables[0].text
        warn(f"The response {response} is constant, so R-squared and the tests are undefined.")
    elif fit.perfect:
        warn("The fit is essentially perfect, so standard errors and tests are rounding noise.")
    return fit
