"""The rule for new text that is given to a fitted model: what is typed now is read now.

A name in such text has its present value, while the terms that stay in the model keep the values
of the fit. Where one name would need both, and they differ, the text is refused.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from lmpy.data.edits import same_values
from lmpy.data.source import Source
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Chain, Name, Node, Unary, names_in
from lmpy.formula.parser import parse_any_length
from lmpy.support.errors import LmpyError, collected_warnings, listing

_FORMULA_OPERATORS = {"~", "+", "-", "*", "/", ":", "^", "|", "%in%"}


def variables_in(node: Node, removed: bool = True) -> Iterator[Node]:
    """What a formula's own operators join, in any of its parts. `removed` counts "- x" too."""
    if isinstance(node, Unary) and node.operator != "!":
        if removed or node.operator != "-":
            yield from variables_in(node.operand, removed)
    elif isinstance(node, Chain) and set(node.operators) <= _FORMULA_OPERATORS:
        for sign, operand in zip(("+", *node.operators), node.operands):
            if removed or sign != "-":
                yield from variables_in(operand, removed)
    else:
        yield node


def texts_in(option: Any) -> Iterator[str]:
    """The strings in an estimator's argument, any of which may name columns."""
    if isinstance(option, str):
        yield option
    elif isinstance(option, Mapping):
        for item in option.values():
            yield from texts_in(item)
    elif isinstance(option, list | tuple) and len(option) < 100:  # not a value for each row
        for item in option:
            yield from texts_in(item)


def expressions_in(argument: Any, columns: Collection[str]) -> list[Node]:
    """The strings in an argument as expressions. The name of a column need not be valid R."""
    found: list[Node] = []
    for text in texts_in(argument):
        try:
            found.append(Name(text, span=(0, 0)) if text in columns else parse_any_length(text))
        except LmpyError:  # whatever reads the argument says what is wrong with it
            found += [Name(word, span=(0, 0)) for word in re.findall(r"[\w.]+", text)]
    return found


def names_of(nodes: Iterable[Node]) -> set[str]:
    """The columns and outside variables that any of these expressions mentions."""
    return {name for node in nodes for name in names_in(node)}


def check_no_conflict(source: Source, typed: Sequence[Node], own: Collection[str]) -> None:
    """Refuse new expressions if a name that the fit's `own` terms use has changed since."""
    shared = [name for name in sorted(names_of(typed)) if name in own]
    changed = [name for name in shared if source.has_changed(name)]
    if outside := {name for name in shared if source.has_outside(name)}:
        for part in (part for node in typed for part in _outside_parts(node, source.positions)):
            names = [name for name in names_in(part) if name in outside]
            if names and _differs(part, source, source.reading_anew(names)):
                changed += names
    if changed:
        raise LmpyError(
            f"{listing(list(dict.fromkeys(changed)))} has changed since the fit, which still uses "
            "the earlier value, and one name cannot mean both. Give the new value another name, "
            "or use it throughout by giving update the data again, as data=."
        )


def _outside_parts(node: Node, columns: Collection[str]) -> Iterator[Node]:
    """The largest parts of an expression that read no column, such as k or mean(d$x)."""
    is_formula = isinstance(node, Chain | Unary)
    if not is_formula and not any(isinstance(n, Name) and n.name in columns for n in node.walk()):
        yield node
    else:
        for child in node.children:
            yield from _outside_parts(child, columns)


def _differs(node: Node, then: Source, now: Source) -> bool:
    try:
        with collected_warnings():
            values = [Evaluator(Source.of(s)).constant(node, node.text) for s in (then, now)]
        return not same_values(*values)
    except LmpyError:  # it has no value alone, as Error(id) has none
        return any(_differs(child, then, now) for child in node.children)
