"""The variables along which `diagnose` looks for curves and for changes of spread."""

from dataclasses import dataclass

import numpy as np

from lmpy.data.source import Source
from lmpy.data.values import Factor, cells
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import as_labels
from lmpy.formula.nodes import Call, Node, Unary
from lmpy.formula.powers import power_of
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array

FIT = "the fit"
_BASES = ("poly", "ns", "bs", "cr", "cc")


@dataclass(eq=False)
class Predictor:
    """A variable on the rows of a fit, named as a formula would. A factor has codes as `values`."""

    name: str
    values: Array
    levels: int = 0


def predictors_of(model: LeastSquares) -> list[Predictor]:
    """Each variable of the formula once: x stands for its powers, and for a spline of it."""
    spec, frame = model.spec, model.frame
    rows = slice(None) if frame.rows is None else frame.rows
    texts = {spec.terms.variables[v].text for v in spec.variables}
    found: dict[str, Predictor] = {}
    for v, variable in spec.variables.items():
        node, value = spec.terms.variables[v], frame.values[v]
        if variable.levels:
            codes = as_labels(value).recoded(variable.levels).codes[rows]
            found[node.text] = Predictor(node.text, codes.astype(np.intp), len(variable.levels))
            continue
        if cells(value).ndim == 2 and isinstance(node, Call) and node.function in _BASES:
            node = node.arguments[0]
            evaluator = Evaluator(Source.of(frame.source), spec.learned)
            value = evaluator.evaluate(node, spec.terms.source)
        elif power_of(node) != node.text and power_of(node) in texts:
            continue
        if not isinstance(value, Factor):
            found |= _numeric(node, np.asarray(cells(value)[rows], dtype=float))
    return list(found.values())


def _numeric(node: Node, values: Array) -> dict[str, Predictor]:
    name = f"I({node.text})" if node.children and not isinstance(node, Call | Unary) else node.text
    columns = values.reshape(len(values), -1).T
    names = [name] if len(columns) == 1 else [f"{name}[, {j + 1}]" for j in range(len(columns))]
    return {n: Predictor(n, column) for n, column in zip(names, columns) if varies(column)}


def varies(values: Array) -> bool:
    """Whether numbers differ by more than rounding, which must not be magnified into a signal."""
    low, high = float(values.min()), float(values.max())
    return high - low > 1e-13 * max(abs(low), abs(high))
