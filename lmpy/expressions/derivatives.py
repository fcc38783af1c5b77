"""Exact derivatives of an R expression, carried along with its value."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from lmpy.expressions.functions.maths import PLAIN
from lmpy.formula.nodes import Call, Chain, Name, Node, Unary, names_in
from lmpy.support.distributions import gaussian_density
from lmpy.support.errors import LmpyError

Gradient: TypeAlias = dict[Any, Any]
Dual: TypeAlias = tuple[Any, Gradient]


_VALUES: dict[str, Callable[..., Any]] = {**PLAIN, "log": np.log, "dnorm": gaussian_density}
# Each function's derivative, from its argument x and its value y.
_SLOPES: dict[str, Callable[[Any, Any], Any]] = {
    "exp": lambda x, y: y,
    "expm1": lambda x, y: np.exp(x),
    "log": lambda x, y: 1 / x,
    "log2": lambda x, y: 1 / (x * math.log(2)),
    "log10": lambda x, y: 1 / (x * math.log(10)),
    "log1p": lambda x, y: 1 / (1 + x),
    "sqrt": lambda x, y: 0.5 / y,
    "abs": lambda x, y: np.sign(x),
    "sin": lambda x, y: np.cos(x),
    "cos": lambda x, y: -np.sin(x),
    "tan": lambda x, y: 1 + y**2,
    "sinh": lambda x, y: np.cosh(x),
    "cosh": lambda x, y: np.sinh(x),
    "tanh": lambda x, y: np.cosh(x) ** -2,
    "asin": lambda x, y: 1 / np.sqrt(1 - x**2),
    "acos": lambda x, y: -1 / np.sqrt(1 - x**2),
    "atan": lambda x, y: 1 / (1 + x**2),
    "asinh": lambda x, y: 1 / np.cosh(y),
    "acosh": lambda x, y: 1 / np.sinh(y),
    "atanh": lambda x, y: 1 / (1 - x**2),
    "plogis": lambda x, y: y * special.expit(-x),
    "qlogis": lambda x, y: 1 / (x * (1 - x)),
    "pnorm": lambda x, y: gaussian_density(x),
    "qnorm": lambda x, y: 1 / gaussian_density(y),
    "dnorm": lambda x, y: -x * y,
    "gamma": lambda x, y: y * special.digamma(x),
    "lgamma": lambda x, y: special.digamma(x),
    "digamma": lambda x, y: special.polygamma(1, x),
    "factorial": lambda x, y: y * special.digamma(x + 1),
}
_ARITHMETIC = ("+", "-", "*", "/", "^")
DIFFERENTIABLE = tuple(_SLOPES)


def differentiate(node: Node, parameters: Mapping[str, Any], fixed: Callable[[Node], Any]) -> Dual:
    """The expression's value, and its derivative by each parameter that it holds.

    `fixed` gives the value, a number or an array, of any part that holds no parameter.
    """

    def known(part: Node) -> Dual | None:
        if not parameters.keys() & names_in(part):
            return fixed(part), {}
        if isinstance(part, Name):
            return np.float64(parameters[part.name]), {part.name: 1.0}
        return None

    def combine(part: Node, children: list[Dual]) -> Dual:
        if not has_rule(part):
            raise LmpyError(f"{part.text} has no derivative that lmpy knows.")
        return by_rule(part, children)

    return carry(node, known, combine)


def has_rule(node: Node) -> bool:
    """Whether the derivative follows from those of the node's children."""
    if isinstance(node, Call):
        name, count = node.function.removeprefix("np."), len(node.arguments)
        by_base = name == "log" and count == 2 and node.names[0] in (None, "x")
        return by_base or (count == 1 and (name == "I" or name in _SLOPES))
    if isinstance(node, Chain):
        return all(operator in _ARITHMETIC for operator in node.operators)
    return isinstance(node, Unary) and node.operator in "(+-"


def carry(
    node: Node, known: Callable[[Node], Dual | None], combine: Callable[[Node, list[Dual]], Dual]
) -> Dual:
    """The chain rule, down to the `known` parts. `combine` makes a node of its children."""
    if (found := known(node)) is not None:
        return found
    return combine(node, [carry(child, known, combine) for child in node.children])


def by_rule(node: Node, parts: list[Dual]) -> Dual:
    """The value and derivatives of a node that `has_rule`, given those of its children."""
    result = parts[0]
    if isinstance(node, Chain):
        for operator, part in zip(node.operators, parts[1:]):
            result = _apply_operator(operator, result, part)
    elif isinstance(node, Unary) and node.operator == "-":
        result = _apply_operator("-", (0.0, {}), result)
    elif isinstance(node, Call) and (name := node.function.removeprefix("np.")) != "I":
        result = _apply_function(name, result)
        if len(parts) == 2:
            result = _apply_operator("/", result, _apply_function(name, parts[1]))
    return result


def _apply_function(name: str, argument: Dual) -> Dual:
    """Apply a function that is `DIFFERENTIABLE`, with the chain rule."""
    x, gradient = argument
    y = _VALUES[name](x)
    return y, gradient and _scaled(gradient, _SLOPES[name](x, y))


def _scaled(gradient: Gradient, factor: Any) -> Gradient:
    return {name: factor * slope for name, slope in gradient.items()}


def _apply_operator(operator: str, left: Dual, right: Dual) -> Dual:
    """Apply an arithmetic operator to two values, and its rule to their derivatives."""
    (a, by_a), (b, by_b) = left, right
    if operator == "+":
        value = a + b
    elif operator == "-":
        value, by_b = a - b, _scaled(by_b, -1.0)
    elif operator == "*":
        value, by_a, by_b = a * b, by_a and _scaled(by_a, b), by_b and _scaled(by_b, a)
    elif operator == "/":
        value = np.divide(a, b)
        by_a = by_a and _scaled(by_a, np.divide(1.0, b))
        by_b = by_b and _scaled(by_b, -value / b)
    else:
        value = np.power(a, b)
        by_a = by_a and _scaled(by_a, b * np.power(a, b - 1))
        by_b = by_b and _scaled(by_b, special.xlogy(value, a))
    if not (by_a and by_b):
        return value, by_a or by_b
    return value, by_a | {name: by_a.get(name, 0.0) + slope for name, slope in by_b.items()}
