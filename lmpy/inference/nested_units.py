"""Spotting a factor that is tested against the rows, though it was applied to whole groups."""

from collections.abc import Collection

import numpy as np

from lmpy.data.values import take
from lmpy.expressions.functions.labels import as_labels
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.errors import listing


def determines(first: Array, second: Array) -> bool:
    """Whether rows that share a code in the first all share one in the second."""
    partner = np.zeros(int(first.max()) + 2, dtype=np.intp)
    partner[first] = second
    return bool((partner[first] == second).all())


def nested_unit_notes(model: HasCovariance, tested: Collection[str]) -> list[str]:
    """A pointer to aov, if the model has a factor nested in one of the `tested` terms."""
    terms, variables = model.spec.terms, model.spec.variables
    factors = {
        label: set(term)
        for label, term in zip(terms.labels, terms.terms)
        if all(variables[v].levels for v in term)
    }
    for unit in factors if model.df_residual else ():
        whole = _constant_in(model, factors[unit], list(factors.values()))
        outer = [name for name in tested if name in factors and factors[name] <= whole]
        if outer and unit in tested:
            inner = factors[unit] - whole
            rest = [one for one, term in zip(terms.written, terms.terms) if not inner <= set(term)]
            return [
                f"{unit} is nested in {listing(outer)}. If its levels are plots, subjects or other "
                f"sampled units, the test of {listing(outer)} against the residuals is wrong: use "
                f'aov("{terms.with_terms(rest)} + Error({unit})", data).'
            ]
    return []


def _constant_in(model: HasCovariance, unit: set[int], factors: list[set[int]]) -> set[int]:
    """The factors that a term is nested in, by the formula or by the data."""
    mains = {v for term in factors if len(term) == 1 for v in term}
    if len(unit) > 1:
        return unit & mains if unit - mains else set()
    # Data that nests one main effect in another always leaves some columns aliased.
    if model.rows is None or model.rank == model.spec.p:
        return set()
    frame, variables, (inner,) = model.rows, model.spec.variables, unit

    def codes(v: int) -> Array:
        return as_labels(take(frame.values[v], frame.of_counted(frame.positions))).codes

    fewer = [v for v in mains if len(variables[v].levels) < len(variables[inner].levels)]
    return {v for v in fewer if determines(codes(inner), codes(v))}
