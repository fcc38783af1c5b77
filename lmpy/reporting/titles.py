"""The user's names for variables and terms, carried into every label that has them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from lmpy.formula.nodes import Node, bare, quote_name
from lmpy.printing.tex import TeX, joined
from lmpy.reporting.meanings import Component, Meaning
from lmpy.reporting.rows import check_known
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
        self._of_variables: dict[str, str] = {}
        self._of_foot: set[str] = set()
        self._of_factors: set[str] = set()

    def learn(self, meanings: Iterable[Meaning]) -> None:
        """Accept titles for these estimates too, which the table may not show."""
        for meaning in meanings if self._given else ():
            if meaning.name not in self._known:
                self._estimate(meaning)

    def check(self) -> None:
        """Refuse an entry that names nothing among the labels seen so far."""
        known = self._known | self._of_foot
        for name in self._given:
            if quote_name(str(name)) not in known:
                check_known(name, known, "coefficient or response, nor a term, variable or row,")

    def _find(self, *names: str) -> str | None:
        self._known.update(names)
        for name in names:
            if name in self._titles:
                return self._titles[name]
        return None

    def foot(self, key: str, usual: str) -> str:
        """The title of a row at the foot, by its usual title or by a key that no variable has."""
        if not self._given:
            return usual
        self._of_foot.update((key, usual))
        by_key = usual if key in self._known else self._titles.get(key, usual)
        return self._titles.get(usual, by_key)

    def expression(self, text: str) -> str:
        """A response, or any other expression, with each column under its title."""
        if not self._given:
            return text
        parts, end = [], 0
        for found in _NAME.finditer(text):
            if found[1] and (title := self._find(found[1])):
                parts += [text[end : found.start()], title]
                end = found.end()
        return joined([*parts, text[end:]]) if (whole := self._find(text)) is None else whole

    def factor(self, label: str, variables: Mapping[str, Node]) -> str:
        """The label of a whole factor, or of several that are crossed."""
        parts = _JOIN.split(label)
        self._of_factors.add(bare(variables[label]).text if label in variables else label)
        titles = [
            self._variable(variables[p]) if p in variables else self.expression(p) for p in parts
        ]
        crossed = label if all(map(_is_untitled, titles, parts)) else joined(titles, _TIMES)
        return crossed if (whole := self._find(label)) is None else whole

    def is_of_factor(self, name: str) -> bool:
        """Whether a variable's title has gone to a row of Yes and No."""
        return name in self._of_factors

    def row(self, meaning: Meaning, remarks: list[str]) -> str:
        """The title of a row of estimates, followed by the remarks on its coding."""
        title = self._estimate(meaning) if self._given else meaning.name
        # R numbers some codings' columns, and a number may look like a level that it is not about.
        levels = [
            c.level
            for c in meaning.components
            if c.level != c.suffix and c.stem and c.stem + c.suffix in title
            if remarks or c.suffix in c.comparison.levels
        ]
        said = "; ".join(filter(None, [*levels, *remarks]))
        return title + f" ({said})" if said else title

    def _estimate(self, meaning: Meaning) -> str:
        """An estimate's title, from its own name, else its term's, else its variables'."""
        name, term, components = meaning.name, meaning.term, meaning.components
        own = self._find(name, _reversed(name))
        if term is None or not components:
            parts = [self.expression(expression) + text for expression, text in meaning.phrase]
            return own if own is not None else joined(parts) or name
        whole = self._find(term.label, term.plain_label, _reversed(term.label))
        parts = [self._component(component) for component in components]
        if own is not None:
            return own
        if whole is not None and (len(parts) != 1 or not components[0].stem):
            return _with_level(whole, ", ".join(c.level for c in components if c.level))
        is_plain = all(_is_untitled(p, c.stem + c.suffix) for p, c in zip(parts, components))
        return name if is_plain else joined(parts, _TIMES)

    def _component(self, component: Component) -> str:
        variable, name = component.variable, component.stem + component.suffix
        own = self._find(name)
        title = self._variable(variable) if component.stem else self._indicator(name)
        if own is not None:
            return own
        if not component.stem:
            return title
        return name if _is_untitled(title, variable.text) else _with_level(title, component.level)

    def _indicator(self, name: str) -> str:
        """The title of a column of i(), which has a name such as year::1985:x."""
        parts = [part.partition("::")[::2] for part in _JOIN.split(name)]
        titles = [self.expression(variable) for variable, _ in parts]
        if all(_is_untitled(title, variable) for title, (variable, _) in zip(titles, parts)):
            return name
        return joined([_with_level(t, level) for t, (_, level) in zip(titles, parts)], _TIMES)

    def _variable(self, variable: Node) -> str:
        if variable.text not in self._of_variables:
            whole = self._find(variable.text, bare(variable).text)
            inside = self.expression(variable.text)
            self._of_variables[variable.text] = inside if whole is None else whole
        return self._of_variables[variable.text]


def _is_untitled(title: str, name: str) -> bool:
    return title == name and not isinstance(title, TeX)


def _with_level(title: str, level: str) -> str:
    return title + f": {level}" if level else title


def _reversed(label: str) -> str:
    return ":".join(reversed(label.split(":")))
