"""The data that a curve reads: the rows of a fit, and the values of its inputs on any rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from lmpy.data.source import Source
from lmpy.data.text import why_not_numeric
from lmpy.data.values import Factor, Logical, Value, length, take, vector
from lmpy.design.frame import ModelFrame, build_frame
from lmpy.design.spec import DesignSpec
from lmpy.estimators.nls.curve import CurveExpression
from lmpy.expressions.derived import Deriver
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import with_levels
from lmpy.formula.nodes import Call, Member, Name, Node, quoted_column
from lmpy.formula.terms import Terms
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

Levels = dict[str, tuple[str, ...]]


def prepare_rows(
    curve: CurveExpression, response: Node, source: Source, options: dict[str, Any]
) -> tuple[DesignSpec, ModelFrame, Levels]:
    """The frame, with the curve's inputs as its last values, and the levels of any subscripts.

    As in R, rows are chosen by the columns alone, and expressions then see only those rows. The
    specification has no columns: it holds what was learned, and the formula as its `source`.
    """
    left = Evaluator(source)
    left.evaluate(response, curve.source)
    variables = (response, *_columns(curve, source))
    terms = Terms(curve.source, f"{response.text} ~ 0", response, variables, (), (), False, ())
    all_used = replace(terms, terms=tuple((v,) for v in range(1, len(variables))))
    chosen = {name: options[name] for name in ("subset", "weights", "na_action", "drop")}
    frame = build_frame(all_used, source, **chosen)[0]
    if frame.y.ndim == 2:
        raise LmpyError(f"nls() takes one response, not {frame.y.shape[1]}.")
    evaluator = Evaluator(source if frame.rows is None else source.take(frame.rows))
    evaluator.learned = left.learned
    levels: Levels = {}
    inputs = evaluate_inputs(curve, evaluator, levels)
    if frame.rows is not None:
        back = np.zeros(len(source.index), dtype=np.intp)
        back[frame.rows] = np.arange(len(frame.rows))
        inputs = take_inputs(inputs, back)
    frame.values += inputs
    evaluator.learned.functions |= curve.functions
    return DesignSpec(terms, evaluator.learned, {}), frame, levels


def _columns(curve: CurveExpression, source: Source) -> list[Node]:
    """The names in the curve that have a value for each row."""
    probe, n = Evaluator(source), len(source.index)
    named = {leaf.text: leaf for node in curve.inputs for leaf in _leaves(node)}
    return [node for node in named.values() if length(probe.constant(node, curve.source)) == n]


def _leaves(node: Node) -> list[Node]:
    derived = isinstance(node, Call) and Deriver.may_call(node.function)
    if derived or isinstance(node, Name | Member) or quoted_column(node) is not None:
        return [node]
    return [leaf for child in node.children for leaf in _leaves(child)]


def evaluate_inputs(curve: CurveExpression, evaluator: Evaluator, levels: Levels) -> list[Value]:
    """Each input's value: one for every row, or one for all. `levels` learns what it lacks."""
    inputs = []
    for place, node in enumerate(curve.inputs):
        value = evaluator.constant(node, curve.source)
        if length(value) != 1:
            value = evaluator.evaluate(node, curve.source)
        if (name := curve.subscripts.get(place)) is not None:
            value = _positions(node.text, value, name, max(curve.sizes[name], 1), levels)
        elif isinstance(value, Factor) and node in curve.numeric:
            raise LmpyError(
                f"{node.text} is not numeric. {why_not_numeric(value.levels, value.text)}"
            )
        elif node in curve.numeric or isinstance(value, np.ndarray):
            value = vector(value)
        inputs.append(value)
    return inputs


def _positions(text: str, value: Value, name: str, size: int, levels: Levels) -> Array:
    """A subscript as positions from 0, and -1 where it is missing."""
    if isinstance(value, Factor):
        known = levels.setdefault(text, value.used_levels())
        if len(known) != size:
            raise LmpyError(f"{text} has {len(known)} levels, but {name} has {size} start values.")
        return with_levels(text, value, known).codes
    numbers = vector(value)
    if (
        isinstance(value, Logical)
        or not np.isin(numbers[numbers == numbers], np.arange(size) + 1).all()
    ):
        raise LmpyError(f"The subscript {text} of {name} must be a factor, or from 1 to {size}.")
    return np.nan_to_num(numbers).astype(np.intp) - 1


def take_inputs(inputs: list[Value], rows: Any) -> list[Value]:
    """The inputs on some rows."""
    return [value if length(value) == 1 else take(value, rows) for value in inputs]


def frame_inputs(curve: CurveExpression, frame: ModelFrame) -> list[Value]:
    """The inputs on the rows of a fit."""
    inputs = frame.values[len(frame.values) - len(curve.inputs) :]
    return inputs if frame.rows is None else take_inputs(inputs, frame.rows)
