"""A design without what its model never uses: levels left out of the fit, and outside values
that only a subset or a summary read. This is what a file or a pickle holds."""

from collections import defaultdict
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lmpy.data.values import Factor, match_key
from lmpy.design.spec import DesignSpec
from lmpy.expressions.evaluate import Learned
from lmpy.formula.nodes import Call, Chain, Index, Literal, Name, Node, Unary, quoted_column
from lmpy.formula.parser import parse
from lmpy.formula.terms import split_formula

_SAME_LABELS = {
    *("factor", "as.factor", "droplevels", "ordered", "as.ordered"),
    *("C", "relevel", "addNA", "I"),
}
_READ_LABELS = {
    *("as.character", "paste", "paste0", "substr", "tolower", "toupper", "trimws"),
    *("nchar", "startsWith", "is.na", "i"),
}

Wanted = set[str] | None
"""The labels that are needed of a value. None is all of them, in their order."""


def trimmed(spec: DesignSpec) -> DesignSpec:
    """A design without unneeded labels. It predicts alike wherever the fit has coefficients."""
    terms, learned = spec.terms, spec.learned
    nodes = [*terms.variables, *([parse(spec.offset)] if isinstance(spec.offset, str) else [])]
    uses = _Uses(learned)
    for v, node in enumerate(nodes):
        levels = spec.variables[v].levels if v in spec.variables else ()
        uses.visit(node, set(levels) if levels or isinstance(node, Name) else None)
    if not spec.variables:  # a curve is in the text alone, which a loaded model no longer has
        if isinstance(right := split_formula(terms.source)[1], Literal) and not right.value:
            return spec
        uses.visit(right, None)
    spec = copy(spec)  # which spares laying the columns out again
    spec.learned = replace(
        learned,
        columns=uses.columns(),
        constants=uses.constants(),
        summaries={key: x for key, x in learned.summaries.items() if key in uses.read},
        states=uses.states(),
    )
    return spec


@dataclass
class _Uses:
    """The texts that evaluation reads, and the labels that it needs of each factor."""

    learned: Learned
    read: set[str] = field(default_factory=set)
    labels: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    whole: set[str] = field(default_factory=set)

    def visit(self, node: Node, wanted: Wanted) -> None:
        name = node.name if isinstance(node, Name) else quoted_column(node) or node.text
        self.read |= {name, f"c({node.text})"}
        if node.text in self.learned.summaries:
            return
        if name in self.learned.columns:
            self._want(name, wanted)
        if isinstance(node, Call) and node.function not in self.learned.functions:
            if node.function == "interaction":
                self._visit_interaction(node, wanted)
                return
            if node.function in _SAME_LABELS and node.arguments and node.names[0] is None:
                self._visit_factor(node, wanted)
                return
        for child in node.children:
            by_label = isinstance(child, Name) and self._reads_labels(node)
            self.visit(child, wanted if _is_bracket(node) else set() if by_label else None)

    def _reads_labels(self, node: Node) -> bool:
        """Whether this looks at a factor's labels alone, and never at its other levels."""
        if isinstance(node, Chain):
            return set(node.operators) <= {"==", "!=", "%in%"}
        if isinstance(node, Index):  # a curve's parameter for each level, as in a[g]
            known = self.learned.constants.keys() | self.learned.columns.keys()
            return isinstance(node.target, Name) and node.target.name not in known
        return isinstance(node, Call) and node.function in _READ_LABELS

    def _want(self, key: str, wanted: Wanted) -> Wanted:
        """Note the labels, and give the values that they were made from."""
        self.read.add(key)
        if wanted is None:
            self.whole.add(key)
            return None
        self.labels[key] |= wanted
        state = self.learned.states.get(key)
        if state is None or "keys" not in state:
            return wanted
        return {value for value, label in zip(state["keys"], state["labels"]) if label in wanted}

    def _visit_factor(self, node: Call, wanted: Wanted) -> None:
        first, *settings = node.arguments
        named = [found for setting in settings for found in self._values_in(setting)]
        # A reference may be a level that the fit left out, or a position beyond those it kept.
        positions = [x for x in named if isinstance(x, float) and node.function in ("C", "relevel")]
        if wanted is not None:
            beyond = any(len(wanted) <= abs(x) <= self._size(node) for x in positions)
            wanted = None if beyond else wanted | set(map(match_key, named))
        inner = self._want(node.text, wanted)
        second = node.function in ("factor", "ordered") and node.names[1:2] == (None,)
        if second or "levels" in node.names:
            self.whole.add(node.text)  # any other value is missing, and not an error
        self.visit(first, inner)
        for setting in settings:
            self.visit(setting, None)

    def _size(self, node: Node) -> int:
        """The most levels that anything within an expression has."""
        states, columns = self.learned.states, self.learned.columns
        return max(
            len(columns[part.name].levels)
            if isinstance(part, Name) and part.name in columns and columns[part.name].levels
            else len(states.get(part.text, {}).get("keys", ()))
            for part in node.walk()
        )

    def _values_in(self, setting: Node) -> list[Any]:
        found: list[Any] = []
        for part in setting.walk():
            key = part.name if isinstance(part, Name) else part.text
            value = (self.learned.constants | self.learned.summaries).get(key)
            if isinstance(part, Literal):
                found.append(part.value)
            elif isinstance(value, Factor):
                found += value.used_levels()
            elif isinstance(value, np.ndarray) and len(value) == 1:
                found.append(float(value[0]))
        return found

    def _visit_interaction(self, node: Call, wanted: Wanted) -> None:
        sep = dict(zip(node.names, node.arguments)).get("sep")
        mark = "." if sep is None else sep.value if isinstance(sep, Literal) else ""
        crossed = self._want(node.text, wanted)
        parts = None if crossed is None or not mark else _pieces(crossed, str(mark))
        for i, (name, argument) in enumerate(zip(node.names, node.arguments)):
            self.visit(argument, None if name else self._want(f"{node.text}#{i}", parts))

    def constants(self) -> dict[str, Any]:
        """The outside values that are still read."""
        constants = self.learned.constants.items()
        return {key: x for key, x in constants if {key, key.split("$")[0]} & self.read}

    def columns(self) -> dict[str, Any]:
        """The columns' types, with only the levels that are needed."""
        return {
            name: replace(kind, levels=tuple(s for s in kind.levels if s in self.labels[name]))
            if kind.kind == "factor" and self._is_narrowed(name)
            else kind
            for name, kind in self.learned.columns.items()
        }

    def _is_narrowed(self, name: str) -> bool:
        unseen = {name, name.split("$")[0]} & self.read and name not in self.labels
        return not (name in self.whole or unseen)

    def states(self) -> dict[str, Any]:
        """What the functions learned, with only the levels that are needed."""
        kept = {}
        for key, state in self.learned.states.items():
            if key in self.labels and key not in self.whole and "keys" in state:
                pairs = [p for p in zip(state["keys"], state["labels"]) if p[1] in self.labels[key]]
                state = state | {"keys": [p[0] for p in pairs], "labels": [p[1] for p in pairs]}
            if {key, key[: key.rfind(")") + 1]} & self.read:
                kept[key] = state
        return kept


def _is_bracket(node: Node) -> bool:
    return isinstance(node, Unary) and node.operator == "("


def _pieces(labels: set[str], sep: str) -> set[str]:
    """Every label that may have been joined into one of these."""
    splits = [label.split(sep) for label in labels]
    return {sep.join(s[i:j]) for s in splits for j in range(len(s) + 1) for i in range(j)}
