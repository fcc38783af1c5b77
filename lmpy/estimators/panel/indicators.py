"""Settling the levels of i() and the cells of sunab() on the rows of the fit, as a factor's are."""

from dataclasses import replace

from lmpy.data.values import is_missing, length, take
from lmpy.design.frame import ModelFrame
from lmpy.design.spec import DesignSpec
from lmpy.design.variables import describe_variable
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.calling import Learn
from lmpy.expressions.functions.cohorts import why_unidentified
from lmpy.expressions.functions.indicators import Indicators
from lmpy.expressions.functions.table import find_function
from lmpy.formula.nodes import Call
from lmpy.formula.parts import is_sunab
from lmpy.protocol import HasCovariance
from lmpy.support.errors import collected_warnings


def on_kept_levels(spec: DesignSpec, frame: ModelFrame) -> tuple[DesignSpec, ModelFrame]:
    """The design without the indicators of levels that only dropped rows have."""
    terms, states, rows = spec.terms, spec.learned.states, frame.rows
    calls = {
        v: node
        for v, (node, value) in enumerate(zip(terms.variables, frame.values))
        if isinstance(value, Indicators) and isinstance(node, Call) and node.text in states
    }
    if rows is None or not calls:
        return spec, frame
    values, variables, n = [*frame.values], dict(spec.variables), len(frame.source.index)
    for v, node in calls.items():
        function, learn = find_function(node.function), Learn(states, node.text)
        # With its own state forgotten, it learns again. Its arguments still see all the rows.
        before = states.pop(node.text)
        with collected_warnings():
            whole = [Evaluator(frame.source).constant(one, terms.source) for one in node.arguments]
            function.call(node, [take(x, rows) if length(x) == n else x for x in whole], learn)
            if states[node.text] != before:
                values[v] = function.call(node, whole, learn)
        if is_sunab(node) and is_missing(values[v])[rows].any():
            raise why_unidentified(node.text, states[node.text])
        if v in variables:
            variables[v] = describe_variable(node.text, values[v], rows, None)
    return DesignSpec(terms, spec.learned, variables, spec.offset), replace(frame, values=values)


def check_cohorts(model: HasCovariance) -> None:
    """Refuse a sunab() term with an aliased mean, since its other means would be arbitrary."""
    spec = model.spec
    for t, term in enumerate(spec.terms.terms):
        node = spec.terms.variables[term[0]]
        if is_sunab(node) and model.factorization.aliased[spec.columns_of(t)].any():
            raise why_unidentified(node.text, spec.learned.states[node.text])
