"""The right side of a nonlinear formula, as a function of its parameters.

The largest parts that hold no parameter are *inputs*. The formula interpreter evaluates them
once, so they follow all its rules and are frozen for new data. The rest carries
derivatives along with values, each under its parameter's position. A function with no known rule
has the derivative NaN, which tells the caller to take differences instead.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from lmpy.data.values import Value, length, numbers, vector
from lmpy.estimators.nls.named_curves import NamedCurve, named_curve
from lmpy.expressions import operators
from lmpy.expressions.derivatives import Dual, by_rule, carry, has_rule
from lmpy.expressions.functions import user
from lmpy.expressions.functions.calling import Kind
from lmpy.expressions.functions.table import find_function
from lmpy.formula.nodes import Call, Chain, Index, Name, Node, Unary
from lmpy.support.arrays import Array
from lmpy.support.errors import FormulaError, LmpyError, with_caret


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
