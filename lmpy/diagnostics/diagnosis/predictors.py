"""The variables along which `diagnose` looks for curves and for changes of spread."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lmpy.data.source import Source
from lmpy.data.values import Factor, Value, cells
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import as_labels
from lmpy.formula.nodes import Call, Chain, Node, Unary, power_of
from lmpy.formula.terms import as_operand
from lmpy.protocol import LocallyLinear
from lmpy.support.arrays import Array

FIT = "the fit"
_BASES = ("poly", "ns", "bs", "cr", "cc", "te")


@dataclass(eq=False)
class Predictor:
    """A variable on the rows of a fit, named as a formula would. A factor has codes as `values`."""

    name: str
    values: Array
    levels: int = 0


def predictors_of(model: LocallyLinear) -> list[Predictor]:
    """Each variable of the formula once: x stands for its powers, and for a spline of it."""
    spec, frame = model.spec, model.frame
    rows = slice(None) if frame.rows is None else frame.rows
    if not model.is_linear:
        columns = zip(spec.terms.variables[1:], frame.values[1:])
        return [x for node, value in columns for x in _of_column(node, value, rows)]
    texts = {spec.terms.variables[v].text for v in spec.variables}
    found: dict[str, Predictor] = {}
    for v, variable in spec.variables.items():
        node, value = spec.terms.variables[v], frame.values[v]
        if variable.levels:
            codes = as_labels(value).recoded(variable.levels).codes[rows]
            name = as_operand(node.text)
            found[name] = Predictor(name, codes.astype(np.intp), len(variable.levels))
        elif cells(value).ndim == 2 and isinstance(node, Call) and node.function in _BASES:
            for inner, raw in _expanded_variables(model, node):
                found |= _numeric(inner, raw[rows])
        elif power_of(node) == node.text or power_of(node) not in texts:
            found |= _numeric(node, cells(value)[rows])
    return list(found.values())


def _of_column(node: Node, value: Value, rows: Array | slice) -> list[Predictor]:
    """A column that a nonlinear curve reads, unless it is constant."""
    if not isinstance(value, Factor):
        return list(_numeric(node, cells(value)[rows]).values())
    levels, codes = np.unique(value.codes[rows], return_inverse=True)
    return [Predictor(node.text, codes, len(levels))] * (len(levels) > 1)


def _expanded_variables(model: LocallyLinear, basis: Call) -> Iterator[tuple[Node, Array]]:
    """The arguments of a polynomial or a spline that have a number for each row."""
    spec = model.spec
    given = list(zip(basis.names, basis.arguments))
    nodes = [node for wanted in ("x", None) for name, node in given if name == wanted]
    several = basis.function == "te" or (basis.function == "poly" and "degree" in basis.names)
    for node in nodes if several else nodes[:1]:
        evaluator = Evaluator(Source.of(model.frame.source), spec.learned)
        yield node, cells(evaluator.evaluate(node, spec.terms.source))


def _numeric(node: Node, values: Array) -> dict[str, Predictor]:
    name = f"I({node.text})" if isinstance(node, Chain | Unary) else node.text
    columns = values.astype(float, copy=False).reshape(len(values), -1).T
    names = [name] if len(columns) == 1 else [f"{name}[, {j + 1}]" for j in range(len(columns))]
    return {n: Predictor(n, column) for n, column in zip(names, columns) if varies(column)}


def varies(values: Array) -> bool:
    """Whether numbers differ by more than rounding, which must not be magnified into a signal."""
    low, high = float(values.min()), float(values.max())
    return high - low > 1e-13 * max(abs(low), abs(high))
