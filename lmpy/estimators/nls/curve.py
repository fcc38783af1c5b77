"""The right side of a nonlinear formula, as a function of its parameters.

The largest parts that hold no parameter are *inputs*. The formula interpreter evaluates them
once, so they follow all its rules and are frozen for new data. The rest carries
derivatives along with values, each under its parameter's position. A function with no known rule
has the derivative NaN, which tells the caller to take differences instead.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.data.text import why_not_numeric
from lmpy.data.values import Factor, Logical, Value, length, numbers, take, vector
from lmpy.design.frame import ModelFrame, build_frame
from lmpy.design.layout import make_unique
from lmpy.design.spec import DesignSpec
from lmpy.estimators.nls.named_curves import NamedCurve, named_curve
from lmpy.expressions import operators
from lmpy.expressions.derivatives import Dual, by_rule, carry, has_rule
from lmpy.expressions.derived import Deriver
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions import user
from lmpy.expressions.functions.calling import Kind
from lmpy.expressions.functions.labels import with_levels
from lmpy.expressions.functions.table import find_function
from lmpy.formula.nodes import Call, Chain, Index, Member, Name, Node, Unary, quoted_column
from lmpy.formula.terms import Terms
from lmpy.support.arrays import Array
from lmpy.support.errors import FormulaError, LmpyError, with_caret
from lmpy.support.labels import label_index

Levels = dict[str, tuple[str, ...]]


@dataclass(eq=False)
class CurveExpression:
    """An expression. `sizes` gives each parameter's length, 0 for a plain number.

    `subscripts` maps the position of each input that picks from a parameter to that parameter.
    `numeric` holds the operands of arithmetic.
    """

    source: str
    node: Node
    sizes: Mapping[str, int]
    own_function: Callable[[str], Any]

    def __post_init__(self) -> None:
        self.inputs: list[Node] = []
        self.subscripts: dict[int, str] = {}
        self.numeric: set[Node] = set()
        self.functions: dict[str, Callable[..., Any]] = {}
        starts = accumulate((max(size, 1) for size in self.sizes.values()), initial=0)
        self._starts = dict(zip(self.sizes, starts))
        # By a node's identity: the input that it is or picks by, and how to run one with no rule.
        self._places: dict[int, int] = {}
        self._opaque: dict[int, Callable[[list[Value]], Value]] = {}
        self._named: dict[int, tuple[NamedCurve, list[int]]] = {}
        self._survey(self.node)

    def __call__(self, theta: Array, inputs: list[Any]) -> Dual:
        """The values and derivatives; either may be one number for all rows."""

        def known(node: Node) -> Dual | None:
            if (place := self._places.get(id(node))) is None:
                j = self._starts[node.name] if isinstance(node, Name) else None
                return None if j is None else (theta[j], {j: 1.0})
            if place not in self.subscripts:
                return inputs[place], {}
            name, chosen = self.subscripts[place], inputs[place]
            start, size = self._starts[name], max(self.sizes[name], 1)
            values = np.append(theta[start : start + size], np.nan)[chosen]
            return values, {start + i: (chosen == i).astype(float) for i in range(size)}

        value, slopes = carry(self.node, known, self._combine)
        return _plain(value), slopes

    def values(self, theta: Array, inputs: list[Any], n: int) -> Array:
        """The curve on each of n rows, NaN where it is undefined."""
        with np.errstate(all="ignore"):
            return np.full(n, self(theta, inputs)[0], dtype=float)

    def _combine(self, node: Node, parts: list[Dual]) -> Dual:
        if id(node) in self._named:
            named, places = self._named[id(node)]
            return named([(_plain(parts[i][0]), parts[i][1]) for i in places])
        if (function := self._opaque.get(id(node))) is None:
            return by_rule(node, [(_plain(value), slopes) for value, slopes in parts])
        values = [numbers(value) if isinstance(value, float) else value for value, _ in parts]
        return function(values), {j: math.nan for _, slopes in parts for j in slopes}

    def _refuse(self, node: Node, message: str) -> FormulaError:
        return FormulaError(with_caret(message, self.source, *node.span))

    def _varies(self, node: Node) -> bool:
        """Whether a node is evaluated here, and not once and for all by the interpreter."""
        return any(
            part.name in self.sizes if isinstance(part, Name) else named_curve(part) is not None
            for part in node.walk()
        )

    def _survey(self, node: Node) -> None:
        """Find the inputs, and refuse a parameter where it cannot stand."""
        if not self._varies(node):
            self._add_input(node, node)
        elif isinstance(node, Name):
            if self.sizes[node.name] > 1:
                raise self._refuse(
                    node, f"{node.text} has several values, so it needs a subscript."
                )
        elif (
            isinstance(node, Index)
            and isinstance(node.target, Name)
            and len(node.subscripts) == 1
            and (subscript := node.subscripts[0]) is not None
            and not self._varies(subscript)
        ):
            self.subscripts[len(self.inputs)] = node.target.name
            self._add_input(node, subscript)
        else:
            if isinstance(node, Call) and (named := self_starting(node, self.own_function)):
                self._named[id(node)] = named, named.match(node, self.source)
                self.numeric.update(node.arguments)
            elif (function := self._without_rule(node)) is not None:
                self._opaque[id(node)] = function
            elif isinstance(node, Chain):
                self.numeric.update(node.operands)
            for child in node.children:
                self._survey(child)

    def _add_input(self, node: Node, value: Node) -> None:
        self._places[id(node)] = len(self.inputs)
        self.inputs.append(value)

    def _without_rule(self, node: Node) -> Callable[[list[Value]], Value] | None:
        """How to get a node's value from its children's, unless its derivative is known too."""
        if (
            isinstance(node, Call)
            and not node.package
            and (own := self.own_function(node.function))
        ):
            self.functions[node.function] = own
            return lambda values: user.call(own, node, values, [length(a) > 1 for a in values])
        if has_rule(node):
            return None
        if isinstance(node, Unary):
            return lambda values: operators.unary(node.operator, values[0])
        if isinstance(node, Chain):
            return partial(_chained, node.operators)
        if not isinstance(node, Call):
            raise self._refuse(node, f"A parameter cannot be used in this way: {node.text}.")
        try:
            function = find_function(node.function, node.package)
        except LmpyError as error:
            raise self._refuse(node, str(error)) from None
        if function.kind is not Kind.ROW_BY_ROW:
            raise self._refuse(node, f"{node.function}() combines rows, so it takes no parameter.")
        return partial(function.call, node)


def parameter_names(sizes: Mapping[str, int]) -> pd.Index:
    """R's names: a parameter's own, numbered if it has several values."""
    names = [
        f"{name}{i + 1 if size else ''}" for name, size in sizes.items() for i in range(size or 1)
    ]
    return label_index(make_unique(names))


def self_starting(node: Node, own_function: Callable[[str], Any]) -> NamedCurve | None:
    """The self-starting model that a node calls, unless the user's function has taken its name."""
    is_own = isinstance(node, Call) and not node.package and own_function(node.function)
    return None if is_own else named_curve(node)


def _plain(value: Any) -> Any:
    """A number, or a vector of floats."""
    ready = isinstance(value, float) or (type(value) is np.ndarray and value.ndim == 1)
    return value if ready else vector(value)


def _chained(symbols: Sequence[str], values: list[Value]) -> Value:
    result = values[0]
    for symbol, value in zip(symbols, values[1:]):
        result = operators.binary(symbol, result, value)
    return result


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
        inputs = take_inputs(inputs, frame.in_source(np.arange(len(frame.y)), 0))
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
