"""Settling i()'s levels on the rows of the fit, as a factor's are."""

from dataclasses import replace

from lmpy.design.frame import ModelFrame
from lmpy.design.spec import DesignSpec
from lmpy.design.variables import describe_variable
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.panel import Indicators
from lmpy.support.errors import collected_warnings


def on_kept_levels(spec: DesignSpec, frame: ModelFrame) -> tuple[DesignSpec, ModelFrame]:
    """The design without the indicators of levels that only dropped rows have."""
    terms, learned = spec.terms, spec.learned
    places = [
        v
        for v, value in enumerate(frame.values)
        if isinstance(value, Indicators) and terms.variables[v].text in learned.states
    ]
    if frame.rows is None or not places:
        return spec, frame
    kept, values, variables = frame.source.take(frame.rows), [*frame.values], dict(spec.variables)
    for v in places:
        node = terms.variables[v]
        # With its own state forgotten, i() learns again while all inside it stays frozen.
        del learned.states[node.text]
        with collected_warnings():
            Evaluator(kept, learned).evaluate(node, terms.source)
            values[v] = Evaluator(frame.source, learned).evaluate(node, terms.source)
        if v in variables:
            variables[v] = describe_variable(node.text, values[v], frame.rows, None)
    return DesignSpec(terms, learned, variables, spec.offset), replace(frame, values=values)
