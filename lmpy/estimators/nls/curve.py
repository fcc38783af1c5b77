"""The right side of a nonlinear formula, as a function of its parameters.

The largest parts that hold no parameter are *inputs*. The formula interpreter evaluates them
once, so they follow all its rules and are frozen for new data. What is left is compiled to
closures that carry derivatives along with values. A function with no known rule has the
derivative NaN, which tells the caller to take differences instead.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from lmpy.data.values import Value, length, numbers, vector
from lmpy.expressions import operators
from lmpy.expressions.derivatives import DIFFERENTIABLE, apply_function, apply_operator
from lmpy.expressions.functions import user
from lmpy.expressions.functions.calling import Kind
from lmpy.expressions.functions.table import find_function
from lmpy.formula.nodes import Call, Chain, Index, Name, Node, Unary
from lmpy.support.arrays import Array
from lmpy.support.errors import FormulaError, LmpyError, with_caret

Slopes: TypeAlias = dict[Any, Any]
"""Derivatives by the parameter's position; those left out are zero."""
Step: TypeAlias = Callable[[Array, list[Value]], tuple[Any, Slopes]]

_ARITHMETIC = ("+", "-", "*", "/", "^")


@dataclass(eq=False)
class Curve:
    """A compiled expression. `sizes` gives each parameter's length, 0 for a plain number.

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
        self._root = self._compile(self.node)

    def __call__(self, theta: Array, inputs: list[Value]) -> tuple[Any, Slopes]:
        """The values and derivatives; either may be one number for all rows."""
        value, slopes = self._root(theta, inputs)
        return _plain(value), slopes

    def _refuse(self, node: Node, message: str) -> FormulaError:
        return FormulaError(with_caret(message, self.source, *node.span))

    def _input(self, node: Node) -> int:
        self.inputs.append(node)
        return len(self.inputs) - 1

    def _varies(self, node: Node) -> bool:
        return any(isinstance(part, Name) and part.name in self.sizes for part in node.walk())

    def _compile(self, node: Node) -> Step:
        if not self._varies(node):
            place = self._input(node)
            return lambda theta, inputs: (inputs[place], {})
        if isinstance(node, Name):
            if self.sizes[node.name] > 1:
                raise self._refuse(
                    node, f"{node.text} has several values, so it needs a subscript."
                )
            j = self._starts[node.name]
            return lambda theta, inputs: (theta[j], {j: 1.0})
        if isinstance(node, Unary):
            return self._unary(node)
        if isinstance(node, Chain):
            self.numeric.update(node.operands if node.operators[0] in _ARITHMETIC else ())
            first, rest = self._compile(node.operands[0]), node.steps()
            return _chain(first, [(operator, self._compile(right)) for operator, right in rest])
        if isinstance(node, Call):
            return self._call(node)
        if isinstance(node, Index) and isinstance(node.target, Name) and len(node.subscripts) == 1:
            subscript = node.subscripts[0]
            if subscript is not None and not self._varies(subscript):
                return self._pick(node.target.name, subscript)
        raise self._refuse(node, f"A parameter cannot be used in this way: {node.text}.")

    def _unary(self, node: Unary) -> Step:
        inner = self._compile(node.operand)
        if node.operator == "-":
            return _chain(lambda theta, inputs: (0.0, {}), [("-", inner)])
        if node.operator == "!":
            return _opaque(lambda values: operators.unary("!", values[0]), [inner])
        return inner

    def _pick(self, name: str, subscript: Node) -> Step:
        """A parameter's entries, by an input that holds positions from 0."""
        place, start, size = self._input(subscript), self._starts[name], max(self.sizes[name], 1)
        self.subscripts[place] = name

        def pick(theta: Array, inputs: list[Any]) -> tuple[Any, Slopes]:
            chosen = inputs[place]
            values = np.append(theta[start : start + size], np.nan)[chosen]
            return values, {start + i: (chosen == i).astype(float) for i in range(size)}

        return pick

    def _call(self, node: Call) -> Step:
        parts = [self._compile(argument) for argument in node.arguments]
        if node.package is None and (own := self.own_function(node.function)) is not None:
            self.functions[node.function] = own
            return _opaque(lambda v: user.call(own, node, v, [length(a) > 1 for a in v]), parts)
        if node.function in DIFFERENTIABLE and node.names == (None,):
            return _smooth(node.function, parts[0])
        if node.function == "I" and len(parts) == 1:
            return parts[0]
        try:
            function = find_function(node.function, node.package)
        except LmpyError as error:
            raise self._refuse(node, str(error)) from None
        if function.kind is not Kind.ROW_BY_ROW:
            raise self._refuse(node, f"{node.function}() combines rows, so it takes no parameter.")
        return _opaque(lambda values: function.call(node, values), parts)


def _plain(value: Any) -> Any:
    """A number, or a vector of floats."""
    ready = isinstance(value, float) or (type(value) is np.ndarray and value.ndim == 1)
    return value if ready else vector(value)


def _as_value(value: Any) -> Value:
    return numbers(value) if isinstance(value, float) else value


def _chain(first: Step, rest: list[tuple[str, Step]]) -> Step:
    def chain(theta: Array, inputs: list[Value]) -> tuple[Any, Slopes]:
        value, slopes = first(theta, inputs)
        for operator, step in rest:
            other, theirs = step(theta, inputs)
            if operator in _ARITHMETIC:
                value, slopes = apply_operator(
                    operator, (_plain(value), slopes), (_plain(other), theirs)
                )
            else:
                value = operators.binary(operator, _as_value(value), _as_value(other))
                slopes = dict.fromkeys(slopes | theirs, math.nan)
        return value, slopes

    return chain


def _smooth(function: str, inner: Step) -> Step:
    def smooth(theta: Array, inputs: list[Value]) -> tuple[Any, Slopes]:
        argument, slopes = inner(theta, inputs)
        return apply_function(function, (_plain(argument), slopes))

    return smooth


def _opaque(function: Callable[[list[Value]], Value], parts: list[Step]) -> Step:
    def opaque(theta: Array, inputs: list[Value]) -> tuple[Any, Slopes]:
        found = [part(theta, inputs) for part in parts]
        slopes = {j: math.nan for _, known in found for j in known}
        return function([_as_value(value) for value, _ in found]), slopes

    return opaque
