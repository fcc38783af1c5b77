"""R's self-starting models: the formula of each, and the shapes that it can take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from lmpy.expressions.derivatives import Dual, by_rule, carry
from lmpy.formula import nodes
from lmpy.formula.nodes import Call, Name, Node
from lmpy.formula.parser import parse
from lmpy.support.errors import FormulaError, suggestion, with_caret

Axis: TypeAlias = Literal["middle", "width", "sign"]


@dataclass(frozen=True)
class NamedCurve:
    """A curve in its `columns`, of which the last is its x, and in its `parameters`.

    The curve is linear in the parameters called `linear`. `shape` gives the others, in order,
    from one value for each of the `axes`: a middle is a place on x, a width is a distance along
    x, and a sign is 1 or -1. A shape so described means the same in any units.
    """

    formula: str
    columns: tuple[str, ...]
    parameters: tuple[str, ...]
    linear: tuple[str, ...]
    axes: tuple[Axis, ...]
    shape: Callable[..., tuple[Any, ...]]
    on_log_x: bool = False
    """Whether middles and widths are those of log(x)."""
    log_divisor: bool = False
    """Whether the curve is linear in exp(-p), and not in the `linear` parameter p itself."""

    @property
    def arguments(self) -> tuple[str, ...]:
        """R's names for the arguments, in order."""
        return self.columns + self.parameters

    def __call__(self, arguments: Sequence[Dual]) -> Dual:
        """The curve's values and derivatives, from those of its arguments in order."""
        given = dict(zip(self.arguments, arguments))

        def known(node: Node) -> Dual | None:
            if isinstance(node, nodes.Literal):
                return node.value, {}
            return given[node.name] if isinstance(node, Name) else None

        return carry(parse(self.formula), known, by_rule)

    def match(self, call: Call, source: str) -> list[int]:
        """Where each argument stands in a call, which may give them by name."""
        usage = f"{call.function}({', '.join(self.arguments)})"
        named = {name: place for place, name in enumerate(call.names) if name is not None}
        unnamed = [place for place, name in enumerate(call.names) if name is None]
        if stranger := next((name for name in named if name not in self.arguments), None):
            message = f"{usage} has no argument {stranger}.{suggestion(stranger, self.arguments)}"
            raise FormulaError(with_caret(message, source, *call.span))
        if not len(named) + len(unnamed) == len(call.names) == len(self.arguments):
            message = f"{usage} takes each of its {len(self.arguments)} arguments once."
            raise FormulaError(with_caret(message, source, *call.span))
        return [named[name] if name in named else unnamed.pop(0) for name in self.arguments]


def _fast_and_slow(first: Any, second: Any) -> tuple[Any, Any]:
    """The log rates of two exponentials with these widths, the faster one first."""
    return -np.log(np.minimum(first, second)), -np.log(np.maximum(first, second))


# Where two sets of parameters give one curve, `shape` picks the set that R reports.
CURVES = {
    "SSasymp": NamedCurve(
        "Asym + (R0 - Asym) * exp(-exp(lrc) * input)",
        columns=("input",),
        parameters=("Asym", "R0", "lrc"),
        linear=("Asym", "R0"),
        axes=("width",),
        shape=lambda width: (-np.log(width),),
    ),
    "SSasympOff": NamedCurve(
        "-Asym * expm1(-exp(lrc) * (input - c0))",
        columns=("input",),
        parameters=("Asym", "lrc", "c0"),
        linear=("Asym",),
        axes=("middle", "width"),
        shape=lambda middle, width: (-np.log(width), middle),
    ),
    "SSasympOrig": NamedCurve(
        "-Asym * expm1(-exp(lrc) * input)",
        columns=("input",),
        parameters=("Asym", "lrc"),
        linear=("Asym",),
        axes=("width",),
        shape=lambda width: (-np.log(width),),
    ),
    "SSbiexp": NamedCurve(
        "A1 * exp(-exp(lrc1) * input) + A2 * exp(-exp(lrc2) * input)",
        columns=("input",),
        parameters=("A1", "lrc1", "A2", "lrc2"),
        linear=("A1", "A2"),
        axes=("width", "width"),
        shape=_fast_and_slow,
    ),
    "SSfol": NamedCurve(
        "Dose * exp(lKe + lKa - lCl) * (exp(-exp(lKe) * input) - exp(-exp(lKa) * input))"
        " / (exp(lKa) - exp(lKe))",
        columns=("Dose", "input"),
        parameters=("lKe", "lKa", "lCl"),
        linear=("lCl",),
        axes=("width", "width"),
        shape=lambda first, second: _fast_and_slow(first, second)[::-1],
        log_divisor=True,
    ),
    "SSfpl": NamedCurve(
        "A + (B - A) * plogis((input - xmid) / scal)",
        columns=("input",),
        parameters=("A", "B", "xmid", "scal"),
        linear=("A", "B"),
        axes=("middle", "width"),
        shape=lambda middle, width: (middle, width),
    ),
    "SSgompertz": NamedCurve(
        "Asym * exp(-b2 * b3^x)",
        columns=("x",),
        parameters=("Asym", "b2", "b3"),
        linear=("Asym",),
        axes=("middle", "width", "sign", "sign"),
        shape=lambda middle, width, side, sign: (
            sign * np.exp(side * middle / width),
            np.exp(-side / width),
        ),
    ),
    "SSlogis": NamedCurve(
        "Asym * plogis((input - xmid) / scal)",
        columns=("input",),
        parameters=("Asym", "xmid", "scal"),
        linear=("Asym",),
        axes=("middle", "width", "sign"),
        shape=lambda middle, width, sign: (middle, sign * width),
    ),
    "SSmicmen": NamedCurve(
        "Vm * input / (K + input)",
        columns=("input",),
        parameters=("Vm", "K"),
        linear=("Vm",),
        axes=("width", "sign"),
        shape=lambda width, sign: (sign * width,),
    ),
    "SSweibull": NamedCurve(
        "Asym - Drop * exp(-exp(lrc) * x^pwr)",
        columns=("x",),
        parameters=("Asym", "Drop", "lrc", "pwr"),
        linear=("Asym", "Drop"),
        axes=("middle", "width"),
        shape=lambda middle, width: (-middle / width, 1 / width),
        on_log_x=True,
    ),
}


def named_curve(node: Node) -> NamedCurve | None:
    """The self-starting model that an expression calls, if it is such a call."""
    if isinstance(node, Call) and node.package in (None, "stats"):
        return CURVES.get(node.function)
    return None
