"""Spotting a factor that is tested against the rows, though it was applied to whole groups."""

import numpy as np

from lmpy.protocol import HasCovariance, LeastSquares, offers
from lmpy.support.cautions import Caution
from lmpy.support.errors import listing


def nested_unit_cautions(model: HasCovariance) -> list[Caution]:
    """A pointer to aov, if a least-squares fit has a factor that is nested in other terms."""
    spec, terms = model.spec, model.spec.terms
    if not offers(model, LeastSquares) or not model.df_residual:
        return []
    factors = {
        t: set(term)
        for t, term in enumerate(terms.terms)
        if all(spec.variables[v].levels for v in term)
    }
    if len(factors) < 2:
        return []
    fitted = set(spec.assign[model.factorization.kept].tolist())
    for unit in factors:
        whole = _constant_in(model, factors[unit], list(factors.values()))
        outer = [t for t in factors if factors[t] <= whole]
        if outer and unit + 1 in fitted:
            inner, name = factors[unit] - whole, terms.labels[unit]
            rest = [one for one, term in zip(terms.written, terms.terms) if not inner <= set(term)]
            shown = listing([terms.labels[t] for t in outer])
            text = (
                f"If the levels of {name} are plots, subjects or other sampled units nested in "
                f"{shown}, the test of {shown} against the residuals is wrong: use "
                f'aov("{terms.with_terms(rest)} + Error({name})", data).'
            )
            return [
                Caution("nested units", text, tuple(spec.names[np.isin(spec.assign - 1, outer)]))
            ]
    return []


def _constant_in(model: HasCovariance, unit: set[int], factors: list[set[int]]) -> set[int]:
    """The factors that a term is nested in, by the formula or by the data."""
    mains = {v for term in factors if len(term) == 1 for v in term}
    if len(unit) > 1:
        return unit & mains if unit - mains else set()
    nodes, (inner,) = model.spec.terms.variables, unit
    return {v for v in mains if nodes[v].text in model.nesting.get(nodes[inner].text, ())}
