"""Where some estimates come from, in the few words that fit at the foot of a table's column."""

from typing import NamedTuple, Self

from lmpy.covariance.combinations import Covariance
from lmpy.formula.nodes import Node
from lmpy.protocol import Model, absorbed_terms, is_ordinary_fit

LEAST_SQUARES = "OLS"
# The textbook's name for what each function fits. Any other goes by the function's own name.
_ESTIMATORS = {
    "feols": LEAST_SQUARES,
    "gls": "GLS",
    "iterative_wls": "FGLS",
    "lad": "LAD",
    "nls": "NLS",
    "rlm": "RLM",
}


class Provenance(NamedTuple):
    """The fit behind some estimates. It holds no rows, so that any table may keep it.

    `quantity` says what is estimated, such as "Avg. effects", and `level` is that of the limits.
    `covariance` is the covariance's own phrase, or None if it is the estimator's usual one.
    """

    quantity: str
    level: float
    response: str
    n_obs: int
    estimator: str
    weights: str | None
    covariance: str | None
    absorbed: tuple[str, ...]
    factor_terms: tuple[tuple[Node, ...], ...]
    """The variables of each term that has a factor among them."""

    @classmethod
    def of(cls, quantity: str, model: Model, covariance: Covariance | None, level: float) -> Self:
        """The origin of a quantity that was estimated from a model, under a covariance."""
        terms = model.spec.terms
        factors = {v for v, variable in model.spec.variables.items() if variable.levels}
        with_factors = [
            term for term in terms.terms if model.is_linear and not factors.isdisjoint(term)
        ]
        return cls(
            quantity,
            level,
            terms.variables[0].text,
            model.counts.n_obs,
            _estimator(model),
            _weights(model),
            covariance.kind if covariance is not None and covariance.method_lines else None,
            tuple(absorbed_terms(model)),
            tuple(tuple(terms.variables[v] for v in term) for term in with_factors),
        )


def _estimator(model: Model) -> str:
    if is_ordinary_fit(model):
        return LEAST_SQUARES
    if len(getattr(model, "endogenous", ())):
        return "2SLS"
    name = _ESTIMATORS.get(model.call.name, model.call.name)
    correlation = model.call.options.get("correlation")
    is_named = isinstance(correlation, str) and correlation.isalnum()
    return f"{name} ({correlation})" if is_named else name


def _weights(model: Model) -> str | None:
    """The expression for the weights, or a word for weights that have none."""
    if isinstance(given := model.call.options.get("weights"), str):
        return given
    if model.learns_weights:
        return "Estimated"
    return "Yes" if model.counts.weighted else None
