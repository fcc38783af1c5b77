"""The user's names for variables and terms, carried into every coefficient that has them."""

import re
from collections.abc import Mapping
from typing import Any

from lmpy.formula.nodes import Node, quote_name
from lmpy.reporting.rows import Term, bare, check_known
from lmpy.support.errors import LmpyError

_TIMES = " × "
# A name in an expression, but not a function's or an argument's, nor what is inside a string.
_NAME = re.compile(r'"(?:\\.|[^"\\])*"|(`(?:\\.|[^`\\])*`|[\w.]++(?!\(| = ))')
_JOIN = re.compile(r"(?<!:):(?!:)|\^")


class Titles:
    """Gives labels their titles. The most particular entry of `rename` wins."""

    def __init__(self, rename: Any) -> None:
        if not isinstance(rename, Mapping | None):
            raise LmpyError('rename must be a dict of labels, such as {"wt": "Weight"}.')
        self._given = dict(rename or {})
        # A column's name may be given without the backticks that a formula needs.
        quoted = {quote_name(str(name)): str(title) for name, title in self._given.items()}
        self._titles = quoted | {name: str(title) for name, title in self._given.items()}
        self._known: set[str] = set()

    def check(self) -> None:
        """Refuse an entry that names nothing among the labels seen so far."""
        for name in self._given:
            if quote_name(str(name)) not in self._known:
                check_known(name, self._known, "coefficient or response, nor a term or variable,")

    def _find(self, *names: str) -> str | None:
        self._known.update(names)
        return next((self._titles[name] for name in names if name in self._titles), None)

    def expression(self, text: str) -> str:
        """A response, or any other expression, with each column under its title."""

        def titled(found: re.Match[str]) -> str:
            return (self._find(found[1]) if found[1] else None) or found[0]

        inside = _NAME.sub(titled, text)
        return inside if (whole := self._find(text)) is None else whole

    def factor(self, label: str, variables: Mapping[str, Node]) -> str:
        """The label of a whole factor, or of several that are crossed."""
        parts = _JOIN.split(label)
        titles = [
            self._variable(variables[p]) if p in variables else self.expression(p) for p in parts
        ]
        joined = label if titles == parts else _TIMES.join(titles)
        return joined if (whole := self._find(label)) is None else whole

    def coefficient(self, name: str, term: Term | None) -> str:
        """A coefficient's title, from its own name, else its term's, else its variables'."""
        if not self._given:
            return name
        if term is None:
            return name if (whole := self._find(name)) is None else whole
        pattern = ":".join(f"{re.escape(variable.text)}(.*?)" for variable in term.variables)
        found = re.fullmatch(pattern, name, re.DOTALL)
        levels = found.groups() if found else (name,)
        own = self._find(name, _reversed(name))
        whole = self._find(term.label, term.plain_label, _reversed(term.label))
        parts = [self._part(*part) for part in zip(term.variables, levels)] if found else []
        if own is not None:
            return own
        if whole is not None and (len(parts) != 1):
            return _with_level(whole, ", ".join(filter(None, levels)))
        if not found:  # it has names of its own, as fixest's i() gives
            return self.expression(name)
        return name if ":".join(parts) == name else _TIMES.join(parts)

    def _part(self, variable: Node, level: str) -> str:
        own, title = self._find(variable.text + level), self._variable(variable)
        if own is not None:
            return own
        return title + level if title == variable.text else _with_level(title, level)

    def _variable(self, variable: Node) -> str:
        whole = self._find(variable.text, bare(variable).text)
        inside = self.expression(variable.text)
        return inside if whole is None else whole


def _with_level(title: str, level: str) -> str:
    return f"{title}: {level}" if level else title


def _reversed(label: str) -> str:
    return ":".join(reversed(label.split(":")))
