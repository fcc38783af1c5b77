"""Undoing the transformation of a response, such as log(y + 1) or I((y^k - 1)/k).

The response's expression is peeled from the outside in, one monotone step at a time. A value
beyond the range of a step, such as a negative square root, goes to the end of that range, so
quantiles stay quantiles.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np
from scipy import special

from lmpy.data.source import Source
from lmpy.data.values import number, vector
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.transforms import LOG_POWER
from lmpy.formula.nodes import Call, Chain, Index, Literal, Node, Unary
from lmpy.formula.parser import parse_any_length
from lmpy.protocol import Model
from lmpy.support.arrays import Array
from lmpy.support.distributions import gaussian_density
from lmpy.support.errors import LmpyError


class InverseStep(NamedTuple):
    """The inverse of one step of a transformation, and the derivative of that inverse."""

    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]


@dataclass
class ResponseScale:
    """The way from the scale of the fit back to that of the response, which is called `name`."""

    name: str
    steps: list[InverseStep]

    def inverse(self, values: Array) -> Array:
        """Values on the scale of the fit, on that of the response. It may reverse their order."""
        with np.errstate(all="ignore"):
            for step in self.steps:
                values = step.inverse(values)
        return values

    def slope(self, values: Array) -> Array:
        """The derivative of `inverse`."""
        slope = np.ones(np.shape(values))
        with np.errstate(all="ignore"):
            for step in self.steps:
                slope, values = slope * step.slope(values), step.inverse(values)
        return slope


def _affine(factor: float, constant: float = 0.0) -> InverseStep:
    """Undoes factor * y + constant."""
    return InverseStep(
        lambda z: (z - constant) / factor, lambda z: np.full(np.shape(z), 1 / factor)
    )


def _logarithm(base: float) -> InverseStep:
    return InverseStep(lambda z: base**z, lambda z: math.log(base) * base**z)


def _power(exponent: float) -> InverseStep:
    root, odd = 1 / exponent, exponent > 0 and exponent % 2 == 1

    def size(z: Array) -> Array:
        return np.abs(z) if odd else np.maximum(z, 0.0)

    return InverseStep(
        lambda z: np.copysign(size(z) ** root, z if odd else 1.0),
        lambda z: root * size(z) ** (root - 1),
    )


def _box_cox(power: float) -> InverseStep:
    if abs(power) <= LOG_POWER:
        return InverseStep(np.exp, np.exp)

    def base(z: Array) -> Array:
        return np.maximum(1 + power * z, 0.0)

    return InverseStep(lambda z: base(z) ** (1 / power), lambda z: base(z) ** (1 / power - 1))


def _yeo_johnson(power: float) -> InverseStep:
    above, below = _box_cox(power), _box_cox(2 - power)
    return InverseStep(
        lambda z: np.where(z < 0, 1 - below.inverse(-z), above.inverse(z) - 1),
        lambda z: np.where(z < 0, below.slope(-z), above.slope(z)),
    )


_FUNCTIONS = {
    "log": InverseStep(np.exp, np.exp),
    "log2": _logarithm(2.0),
    "log10": _logarithm(10.0),
    "log1p": InverseStep(np.expm1, np.exp),
    "exp": InverseStep(lambda z: np.log(np.maximum(z, 0.0)), lambda z: 1 / np.maximum(z, 0.0)),
    "sqrt": _power(0.5),
    "cbrt": InverseStep(lambda z: z**3, lambda z: 3 * z**2),
    "asinh": InverseStep(np.sinh, np.cosh),
    "arcsinh": InverseStep(np.sinh, np.cosh),
    "qlogis": InverseStep(special.expit, lambda z: special.expit(z) * special.expit(-z)),
    "qnorm": InverseStep(special.ndtr, gaussian_density),
    "asin": InverseStep(lambda z: np.sin(np.clip(z, -math.pi / 2, math.pi / 2)), np.cos),
}


def response_scale(model: Model) -> ResponseScale | None:
    """How to undo the response's transformation: None if it has none, an error if unknown."""
    peeler = _Peeler(model)
    node = peeler.whole
    while not _is_plain(node, peeler):
        node = peeler.peel(node)
    return ResponseScale(node.text, peeler.steps) if peeler.steps else None


def _is_plain(node: Node, peeler: "_Peeler") -> bool:
    """Whether this is a column, or simple arithmetic on several, such as a ratio."""
    if isinstance(node, Chain) and "^" not in node.operators:
        parts = [part for part in node.operands if peeler.constant(part) is None]
        return len(parts) > 1 and all(_is_arithmetic(part) for part in parts)
    return not isinstance(node, Chain | Unary) and _is_arithmetic(node)


def _is_arithmetic(node: Node) -> bool:
    return not any(
        getattr(part, "function", "Q") != "Q" or "^" in getattr(part, "operators", ())
        for part in node.walk()
    )


class _Peeler:
    """Takes the outermost operation off an expression, and records the steps that undo it."""

    def __init__(self, model: Model) -> None:
        self.model, self.text = model, model.formula
        self.steps: list[InverseStep] = []
        self.whole = _response_node(model.formula)
        self._constants = Evaluator(Source(None, {}), model.spec.learned)

    def constant(self, node: Node) -> float | None:
        """The value of an expression that is one number for all rows."""
        try:
            return number(self._constants.constant(node, self.text), node.text)
        except LmpyError:
            return None

    def peel(self, node: Node) -> Node:
        if isinstance(node, Call):
            return self._call(node)
        if isinstance(node, Chain):
            return self._chain(node)
        if not isinstance(node, Unary) or node.operator not in "(+-":
            self._refuse(node)
        if node.operator == "-":
            self.steps.append(_affine(-1.0))
        return node.operand

    def _refuse(self, node: Node, why: str = "has no inverse that lmpy knows") -> NoReturn:
        raise LmpyError(f"The response {self.whole.text} cannot be undone: {node.text} {why}.")

    def _call(self, node: Call) -> Node:
        name, learned = node.function.rpartition(".")[2], self.model.spec.learned
        if node.function in learned.functions or not node.arguments:
            self._refuse(node)
        inner, *settings = node.arguments
        if name in ("scale", "center", "standardize") and node.names[0] in (None, "x"):
            state = learned.states.get(f"{node.text}#0", learned.states[node.text])
            centre, scale = state["center"][0], state["scale"][0]
            self.steps.append(_affine(1 / scale, -centre / scale))
        elif name == "log" and settings and (base := self.constant(settings[0])):
            self.steps.append(_logarithm(base))
        elif name == "power" and settings and (exponent := self.constant(settings[0])):
            self._raise_to(inner, exponent)
        elif name in ("bcPower", "yjPower", "basicPower"):
            self._power_family(node, name)
        elif name == "logit" and node.names[0] in (None, "p"):
            state = learned.states[node.text]
            slope = (1 - 2 * state["adjust"]) / state["whole"]
            self.steps += [_FUNCTIONS["qlogis"], _affine(slope, state["adjust"])]
        elif name in _FUNCTIONS and not settings:
            self.steps.append(_FUNCTIONS[name])
        elif name != "I":
            self._refuse(node)
        return inner

    def _power_family(self, node: Call, name: str) -> None:
        """One of car's transformations, given its power and at most the Jacobian's adjustment."""
        settings = list(zip(node.names, node.arguments))[1:]
        powers = [part for given, part in settings if "lambda".startswith(given or "")]
        others = [given for given, _ in settings if given and not "lambda".startswith(given)]
        power = self.constant(powers[0]) if powers else None
        plain = len(powers) <= (1 if name == "basicPower" else 2) and node.names[0] in (None, "U")
        if power is None or not plain or any(given[0] != "j" for given in others):
            self._refuse(node)
        if (state := self.model.spec.learned.states.get(node.text)) is not None:
            self.steps.append(_affine(state["factor"][0]))
        if name == "yjPower":
            self.steps.append(_yeo_johnson(power))
        elif name == "bcPower":
            self.steps.append(_box_cox(power))
        else:
            self.steps.append(_power(power) if abs(power) > LOG_POWER else _FUNCTIONS["log"])

    def _chain(self, node: Chain) -> Node:
        """Take off the last operator, since operators apply from left to right."""
        *firsts, right = node.operands
        left = Chain(tuple(firsts), node.operators[:-1]) if len(firsts) > 1 else firsts[0]
        operator, a, b = node.operators[-1], self.constant(left), self.constant(right)
        if b is not None and operator in ("+", "-"):
            self.steps.append(_affine(1.0, b if operator == "+" else -b))
        elif b and operator in ("*", "/"):
            self.steps.append(_affine(b if operator == "*" else 1 / b))
        elif b and operator == "^":
            self._raise_to(left, b)
        elif a is not None and operator in ("+", "-"):
            self.steps.append(_affine(1.0 if operator == "+" else -1.0, a))
        elif a and operator in ("*", "/"):
            self.steps.append(_affine(a))
            if operator == "/":
                self._raise_to(right, -1.0)
        else:
            self._refuse(node)
        return left if b is not None else right

    def _raise_to(self, base: Node, exponent: float) -> None:
        """The inverse of an even or negative power is the positive one, if the data allow it."""
        frame = self.model.rows
        if frame is not None and exponent.is_integer() and (exponent < 0 or exponent % 2 == 0):
            values = Evaluator(frame.source, self.model.spec.learned).constant(base, self.text)
            if (vector(values)[frame.positions] < 0).any():
                self._refuse(base, f"has negative values, and is raised to the power {exponent:g}")
        self.steps.append(_power(exponent))


def _response_node(formula: str) -> Node:
    """The response, or the argument of cbind() that one of several responses stands for."""
    node = parse_any_length(formula).children[0]
    match node:
        case Index(Unary("(", Call("cbind", parts)), (None, Literal(float(position)))):
            return parts[int(position) - 1] if position <= len(parts) else node
    return node
