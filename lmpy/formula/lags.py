"""The panel operators l, f and d in a formula: one term for each lag, and the panel they run in."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard

from lmpy.formula.nodes import Call, Chain, Literal, Name, Node, ShorthandCall, Unary, with_children
from lmpy.formula.parser import parse
from lmpy.support.errors import LmpyError

_OPERATORS = ("l", "f", "d")
_MAX_LAGS = 1000


class Panel(NamedTuple):
    """The columns, or index levels, that hold each row's unit and time."""

    unit: str
    time: str


def read_panel(given: Any) -> Panel | None:
    """The `panel` argument: two names, or fixest's "~id + time"."""
    if given is None:
        return None
    names = given
    if isinstance(given, str):
        names = [node.name for node in parse(given).walk() if isinstance(node, Name)]
    named = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not named or len(set(names)) != 2 or len(names) != 2:
        raise LmpyError('panel must name the unit and the time, as in panel=("id", "year").')
    return Panel(*names)


def _is_operator(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function in _OPERATORS and bool(node.arguments)


def with_panel(node: Node, panel: Panel | None, shown: bool = False) -> Node:
    """The expression with the panel given to each operator, in its text too if that is `shown`."""
    if panel is None or not any(map(_is_operator, node.walk())):
        return node
    inner = tuple(with_panel(child, panel, shown) for child in node.children)
    if not _is_operator(node):
        return with_children(node, inner)
    own = [(key, value) for key, value in zip(node.names, inner) if key not in panel._fields]
    own += [(key, Name(name, span=node.span)) for key, name in panel._asdict().items()]
    if "fill" not in node.names:  # written out, so that the rows it costs are no surprise
        own.append(("fill", parse("NA")))
    names, arguments = zip(*own)
    if shown:
        return replace(node, arguments=arguments, names=names)
    arguments, names = (*arguments, Literal(panel.time)), (*names, "name")  # for its messages
    return ShorthandCall(node.function, arguments, names, node.package, node.text, span=node.span)


def spelled_out(given: Any, panel: Panel | None) -> Any:
    """An argument such as subset="l(x) > 0", with the panel's columns written into each operator.

    Whatever reads that text later, as `update` and `predict` do, then needs nothing else.
    """
    if not isinstance(given, str) or panel is None:
        return given
    tree = parse(given)
    return given if (node := with_panel(tree, panel, shown=True)) is tree else node.text


def spread_lags(node: Node) -> Node:
    """A right-hand side with l(x, 1:2) written as (l(x, 1) + l(x, 2))."""
    if isinstance(node, Chain | Unary):
        return with_children(node, map(spread_lags, node.children))
    if not (_is_operator(node) and len(node.arguments) > 1):
        return node
    lags = _whole_numbers(node.arguments[1]) if node.names[1] != "fill" else None
    if lags is None or len(lags) == 1:
        return node
    first, rest = node.arguments[0], node.arguments[2:]
    each = tuple(replace(node, arguments=(first, parse(str(k)), *rest)) for k in lags)
    return Unary("(", Chain(each, ("+",) * (len(each) - 1)))


def _whole_numbers(node: Node) -> list[int] | None:
    """The values of a literal such as -2:2 or c(1, 3), or None for any other expression."""
    if isinstance(node, Literal):
        value = node.value
        return [int(value)] if isinstance(value, float) and value.is_integer() else None
    inner = [_whole_numbers(child) for child in node.children]
    if not inner or None in inner:
        return None
    values = [k for some in inner for k in some or ()]
    if isinstance(node, Unary) and node.operator in "(+-":
        return [-k for k in values] if node.operator == "-" else values
    if isinstance(node, Chain) and node.operators == (":",) and len(values) == 2:
        step = 1 if values[0] <= values[1] else -1
        lags = range(values[0], values[1] + step, step)
        return list(lags) if len(lags) <= _MAX_LAGS else None
    return values if isinstance(node, Call) and node.function == "c" else None
