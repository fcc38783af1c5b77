"""Calling a Python function with R's rules for arguments.

A formula function is an ordinary function on values. Its parameters are R's, with `_` for a
dot and a trailing `_` where Python reserves the word; `*values` stands for R's `...`. Before
them it may take `nu`, which is 0 for its values and 1 for their derivatives, and then `learn`.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeAlias

from lmpy.data.values import Time, Value, counted_like
from lmpy.formula.nodes import Call, Name
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, suggestion

State: TypeAlias = dict[str, Any]


@dataclass
class Learn:
    """One call's place in the store of learned states."""

    states: dict[str, State]
    text: str
    suffix: str = ""

    def __call__(self, compute: Callable[[], State]) -> State:
        """Run `compute` on the training rows, and give the stored result ever after."""
        key = self.text + self.suffix
        if key not in self.states:
            self.states[key] = compute()
        return self.states[key]

    def part(self, number: int) -> "Learn":
        """A separate place, for a call that learns from each of several arguments."""
        return Learn(self.states, self.text, f"{self.suffix}#{number}")


class Kind(Enum):
    """How a function's result depends on the rows, which decides how new data is treated."""

    ROW_BY_ROW = auto()
    """Each row's result comes from that row of every argument."""
    CONFIGURED = auto()
    """Each row's result comes from that row of the first argument; the others are settings."""
    LEARNS = auto()
    """Row by row, given a state learned in training. It takes the parameter `learn`."""
    SUMMARY = auto()
    """One result for all rows, which is frozen."""
    POSITIONAL = auto()
    """Depends on other rows or on their order, so it cannot be applied to new data."""


@dataclass
class Function:
    """An entry of the function table. A parameter named `tags` gets the names of the `...`."""

    code: Callable[..., Value]
    kind: Kind

    @cached_property
    def supplied(self) -> list[str]:
        """The leading parameters that the interpreter supplies, and no formula can."""
        return [name for name in inspect.signature(self.code).parameters if name in ("nu", "learn")]

    @cached_property
    def _parameters(self) -> tuple[list[str], dict[str, str], list[str], bool]:
        found = list(inspect.signature(self.code).parameters.values())[len(self.supplied) :]
        plain = [p for p in found if p.kind is not p.VAR_POSITIONAL]
        return (
            [p.name for p in plain if p.kind is not p.KEYWORD_ONLY],
            {p.name.rstrip("_").replace("_", "."): p.name for p in plain},
            [p.name for p in plain if p.default is p.empty],
            len(plain) < len(found),
        )

    def call(self, node: Call, values: list[Value], learn: Any = None, nu: int = 0) -> Value:
        """Run the code on the values of the node's arguments."""
        positional, _, _, variadic = self._parameters
        bound, rest = self.match(node, values)
        if isinstance(x := bound.get("x"), Time):  # knots, breaks and centres take its unit
            bound = {name: counted_like(value, x) for name, value in bound.items()}
        leading = [nu if name == "nu" else learn for name in self.supplied]
        first = [bound.pop(name) for name in positional] if variadic else []
        return self.code(*leading, *first, *rest, **bound)

    def data_positions(self, node: Call) -> list[int]:
        """The places, among the node's arguments, of the first parameter and of the `...`."""
        bound, rest = self.match(node, range(len(node.arguments)))
        return [bound[name] for name in self._parameters[0][:1] if name in bound] + rest

    def match(self, node: Call, values: Iterable[Any]) -> tuple[dict[str, Any], list[Any]]:
        """The values by parameter, and those of the `...`.

        Arguments are matched by exact name, then by unique prefix, then by position, as in R.
        """
        positional, by_name, required, variadic = self._parameters
        bound: dict[str, Any] = {}
        rest = []
        for name, argument, value in zip(node.names, node.arguments, values):
            parameter = None if name is None else self._parameter_named(name, node)
            if parameter in bound:
                raise LmpyError(f"The argument {name} is given twice.")
            if parameter is not None:
                bound[parameter] = value
            else:
                rest.append((name or (argument.name if isinstance(argument, Name) else ""), value))
        for parameter in positional:
            if parameter not in bound and rest:
                bound[parameter] = rest.pop(0)[1]
        if rest and not variadic:
            most = f"{len(positional)} argument{'s' * (len(positional) != 1)}"
            raise LmpyError(f"{node.function}() takes at most {most} by position.")
        if "tags" in by_name:
            bound["tags"] = tuple(tag for tag, _ in rest)
        if absent := [name for name in required if name not in bound]:
            raise LmpyError(f"The argument {absent[0].rstrip('_')} is missing.")
        return bound, [value for _, value in rest]

    def _parameter_named(self, name: str, node: Call) -> str | None:
        by_name = self._parameters[1]
        dotted = name.replace("_", ".")
        if dotted in by_name and dotted != "tags":
            return by_name[dotted]
        if "tags" in by_name:
            return None
        exact = {given.replace("_", ".") for given in node.names if given}
        begun = [full for full in by_name if full.startswith(dotted) and full not in exact]
        if len(begun) == 1:
            return by_name[begun[0]]
        if begun:
            raise LmpyError(f"The argument {name} could be {' or '.join(begun)}.")
        raise LmpyError(f"{node.function}() has no argument {name}.{suggestion(name, by_name)}")
