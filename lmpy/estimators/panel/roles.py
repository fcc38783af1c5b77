"""Which terms of a two-stage fit are endogenous, and the check that no other term hides one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmpy.design.spec import DesignSpec
from lmpy.estimators.panel.factors import terms_of
from lmpy.formula.nodes import Call, Member, Name, Node, quote_name, quoted_column
from lmpy.formula.parser import parse
from lmpy.formula.parts import PartTerms
from lmpy.formula.terms import as_operand
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing


def endogenous_terms(spec: DesignSpec, columns: Sequence[int] | Array) -> list[int]:
    """The positions of the terms that hold any of the endogenous `columns`."""
    return [t - 1 for t in np.unique(spec.assign[list(columns)]).tolist() if t]


def excluded_instruments(spec: DesignSpec) -> list[str]:
    """The instruments that are no regressor, as a formula writes them."""
    terms = terms_of(spec)
    instruments = terms.of_instruments
    pairs = zip(instruments.written, instruments.term_sets)
    return [text for text, term in pairs if term not in terms.term_sets]


def check_exogenous_terms(spec: DesignSpec, columns: Array) -> None:
    """Refuse a term that is its own instrument, though it holds all of an endogenous one.

    Sharing only some variables is no fault: log(income/cpi) may stand beside log(price/cpi).
    """
    terms, endogenous = terms_of(spec), endogenous_terms(spec, columns)
    constants = set(map(quote_name, spec.learned.constants))
    inputs = [
        {name for v in term for name in _inputs(terms.variables[v])} - constants
        for term in terms.terms
    ]
    listed = terms.of_instruments.term_sets
    hidden = {
        t: e
        for t, term in enumerate(terms.term_sets)
        for e in endogenous
        if term in listed and t not in endogenous and inputs[e] and inputs[e] <= inputs[t]
    }
    if not hidden:
        return
    others = {t: _other_variables(terms, t, inputs[e], constants) for t, e in hidden.items()}
    holds = listing(list(dict.fromkeys(terms.labels[e] for e in hidden.values())))
    raise LmpyError(
        f"{listing([terms.labels[t] for t in hidden])} cannot be exogenous, since {holds} is "
        "endogenous: such a term would be its own instrument. Instrument it too, as in "
        f'"{_mended(spec, endogenous, others)}".'
    )


def _inputs(node: Node) -> list[str]:
    """The variables in an expression. A lag is one of its own, since it may be predetermined."""
    is_lag = isinstance(node, Call) and node.function in ("l", "f", "d")
    if is_lag or isinstance(node, Name | Member):
        return [node.text]
    if (name := quoted_column(node)) is not None:
        return [quote_name(name)]
    return [name for child in node.children for name in _inputs(child)]


def _other_variables(terms: PartTerms, t: int, own: set[str], constants: set[str]) -> list[str]:
    """What a term crosses with the variables `own`."""
    found = []
    for node in (terms.variables[v] for v in terms.terms[t]):
        inputs = _inputs(node)
        found += [as_operand(node.text)] if own.isdisjoint(inputs) else inputs
    return [name for name in dict.fromkeys(found) if name not in own | constants]


def _mended(spec: DesignSpec, endogenous: list[int], others: dict[int, list[str]]) -> str:
    """The formula in which the terms of `others` are endogenous, with an instrument for each: an
    old one crossed with the term's other variables, or else a power of it."""
    terms, instruments = terms_of(spec), excluded_instruments(spec)
    moved, first = [*endogenous, *others], (instruments or ["z"])[0]
    for crossed in others.values():
        if crossed:
            instruments.append(":".join([first, *crossed]))
    for power in range(2, 2 + len(moved) - len(set(instruments))):
        instruments.append(
            f"I(({first.replace(':', ' * ')})^{power})" if ":" in first else f"I({first}^{power})"
        )
    kept = [text for t, text in enumerate(terms.written) if t not in moved]
    kept += [terms.variables[v].text for v in terms.offsets]
    constant = [] if terms.intercept or terms.absorbs else ["0"]
    sides = (constant + kept, [terms.written[t] for t in moved], dict.fromkeys(instruments))
    nodes = [parse(" + ".join(side) or "1") for side in sides]
    return replace(terms.parts, regressors=nodes[0], endogenous=nodes[1], instruments=nodes[2]).text
