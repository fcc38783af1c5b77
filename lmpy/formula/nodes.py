"""The syntax tree of an R expression. Each node carries its own text, as R would deparse it.

A run of operators of one precedence is a single flat `Chain`, so a formula of thousands of
terms is no deeper than a formula of two.
"""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

from lmpy.printing.numbers import format_number
from lmpy.support.caching import cached_property
from lmpy.support.errors import FormulaError, with_caret

_SYNTACTIC = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*")
_RESERVED = {
    *("if", "else", "repeat", "while", "function", "for", "in", "next", "break"),
    *("TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"),
}
_TIGHT = {"^", ":", "/", "%%", "%/%"}
_FACTOR_MAKERS = {"factor", "as.factor", "ordered", "as.ordered", "relevel", "C"}
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"})


def quote_name(name: str) -> str:
    """The name as it must be typed in a formula: in backticks unless R would accept it bare."""
    if _SYNTACTIC.fullmatch(name) and name not in _RESERVED:
        return name
    return "`" + name.translate(_ESCAPES).replace("`", "\\`") + "`"


@dataclass(frozen=True, eq=False)
class Node:
    """Any expression. `span` is its place in the text that it was parsed from."""

    span: tuple[int, int] = field(default=(0, 0), kw_only=True)

    @cached_property
    def text(self) -> str:
        """The expression in R's standard spelling, which is also its identity."""
        return self._deparse()

    def _deparse(self) -> str:
        raise NotImplementedError

    @property
    def children(self) -> tuple["Node", ...]:
        """The expressions directly inside this one."""
        return ()

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, parents first."""
        stack: list[Node] = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))


@dataclass(frozen=True, eq=False)
class Name(Node):
    """A column or variable."""

    name: str

    def _deparse(self) -> str:
        return quote_name(self.name)


@dataclass(frozen=True, eq=False)
class Literal(Node):
    """A number, string, logical or NULL. Words such as NA and 2L keep their spelling."""

    value: float | str | bool | None
    spelling: str | None = None

    def _deparse(self) -> str:
        if self.spelling is not None:
            return self.spelling
        if isinstance(self.value, str):
            return '"' + self.value.translate(_ESCAPES).replace('"', '\\"') + '"'
        return format_number(math.nan if self.value is None else self.value, 15)


@dataclass(frozen=True, eq=False)
class Unary(Node):
    """A prefix operator, or a pair of parentheses when `operator` is "("."""

    operator: str
    operand: Node

    def _deparse(self) -> str:
        return self.operator + self.operand.text + (")" if self.operator == "(" else "")

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operands joined by operators of one precedence, applied from left to right."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    def _deparse(self) -> str:
        pieces = [self.operands[0].text]
        for operator, operand in self.steps():
            pieces += [operator if operator in _TIGHT else f" {operator} ", operand.text]
        return "".join(pieces)

    def steps(self) -> Iterator[tuple[str, Node]]:
        """Each operator with the operand on its right."""
        return zip(self.operators, self.operands[1:])

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A function call. `names` holds each argument's name, or None."""

    function: str
    arguments: tuple[Node, ...]
    names: tuple[str | None, ...]
    package: str | None = None

    def _deparse(self) -> str:
        inside = ", ".join(
            argument.text if name is None else f"{quote_name(name)} = {argument.text}"
            for name, argument in zip(self.names, self.arguments)
        )
        prefix = f"{self.package}::" if self.package else ""
        return f"{prefix}{quote_name(self.function)}({inside})"

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments


@dataclass(frozen=True, eq=False)
class ShorthandCall(Call):
    """A call that keeps the shorter text that was `typed`, such as l(x) without its panel."""

    typed: str = ""

    def _deparse(self) -> str:
        return self.typed


@dataclass(frozen=True, eq=False)
class Qualified(Node):
    """A name with its package, such as MASS::contr.sdif."""

    package: str
    name: str

    def _deparse(self) -> str:
        return f"{self.package}::{quote_name(self.name)}"


@dataclass(frozen=True, eq=False)
class Member(Node):
    """A column of a frame, written frame$name."""

    frame: Node
    name: str

    def _deparse(self) -> str:
        return f"{self.frame.text}${quote_name(self.name)}"

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.frame,)


@dataclass(frozen=True, eq=False)
class Index(Node):
    """Subscripts in single or double brackets. An empty subscript is None."""

    target: Node
    subscripts: tuple[Node | None, ...]
    double: bool = False

    def _deparse(self) -> str:
        inside = ", ".join("" if s is None else s.text for s in self.subscripts)
        return f"{self.target.text}[[{inside}]]" if self.double else f"{self.target.text}[{inside}]"

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.target, *(s for s in self.subscripts if s is not None))


def error_at(message: str, source: str, node: Node) -> FormulaError:
    """An error with a caret under the node, which was parsed from `source`."""
    return FormulaError(with_caret(message, source, *node.span))


def with_children(node: Node, children: Iterable[Node]) -> Node:
    """An operation or a call with other operands or arguments, and any other node as it is."""
    if isinstance(node, Unary):
        return replace(node, operand=next(iter(children)))
    if isinstance(node, Chain):
        return replace(node, operands=tuple(children))
    return replace(node, arguments=tuple(children)) if isinstance(node, Call) else node


def names_in(node: Node) -> list[str]:
    """The columns and variables that an expression mentions, in order and without repeats."""
    found: dict[str, None] = {}
    for part in node.walk():
        if isinstance(part, Name | Member):
            found[part.name] = None
        elif (name := quoted_column(part)) is not None:
            found[name] = None
    return list(found)


def bare(variable: Node) -> Node:
    """The column inside calls that only make a factor of it, or else the variable itself."""
    inner = variable
    while isinstance(inner, Call) and inner.function in _FACTOR_MAKERS and inner.arguments:
        inner = inner.arguments[0]
    return inner if isinstance(inner, Name) else variable


def quoted_column(node: Node) -> str | None:
    """The column that patsy's Q("a b") names, or None for any other expression."""
    if isinstance(node, Call) and node.function == "Q" and len(node.arguments) == 1:
        argument = node.arguments[0]
        if isinstance(argument, Literal) and isinstance(argument.value, str):
            return argument.value
    return None


@lru_cache(maxsize=4096)
def power_of(node: Node, width: int = 1) -> str:
    """The text of the expression whose powers a variable of `width` columns holds, or ""."""
    if isinstance(node, Call) and node.function == "poly" and "raw" in node.names:
        several = sum(name is None for name in node.names[1:]) > ("degree" not in node.names)
        return "" if several else power_of(node.arguments[0])
    if width > 1:
        return ""
    if isinstance(node, Call) and node.function == "I" and len(node.arguments) == 1:
        return power_of(node.arguments[0])
    if isinstance(node, Unary) and node.operator == "(":
        return power_of(node.operand)
    if isinstance(node, Chain):
        if node.operators == ("^",) and isinstance(node.operands[1], Literal):
            return power_of(node.operands[0])
        if set(node.operators) == {"*"} and len(bases := set(map(power_of, node.operands))) == 1:
            return bases.pop()
    return node.text
