"""Which predictors the means are for: names, or a formula such as "pairwise ~ a * b | c"."""

from dataclasses import dataclass
from typing import Any

from lmpy.formula.nodes import Chain, Literal, Name, Node, Unary
from lmpy.formula.parser import parse
from lmpy.formula.terms import split_formula
from lmpy.marginal.grid import ReferenceGrid
from lmpy.support.errors import LmpyError


@dataclass
class Specs:
    """The names on the `left` of a ~, those on its right, and those after a | or in `by`."""

    left: list[str]
    names: list[Any]
    by: list[Any]

    @classmethod
    def read(cls, specs: Any, by: Any, columns: Any) -> "Specs":
        """Read the arguments. Text that is one of the `columns` is a name, whatever it holds."""
        if not isinstance(specs, str) or specs in columns or not set(specs) & set("~|*:+"):
            return cls([], [name for name in as_list(specs) if name != "1"], as_list(by))
        left, right = split_formula(specs) if "~" in specs else (None, parse(specs))
        groups = []
        if isinstance(right, Chain) and right.operators[0] == "|":
            right, *groups = right.operands
        grouped = [name for group in groups for name in _names(group)]
        return cls([] if left is None else _names(left), _names(right), grouped + as_list(by))

    @property
    def method(self) -> str | None:
        """The contrasts that the left side asks for."""
        if len(self.left) > 1:
            raise LmpyError('The left of the ~ takes one method of contrast, such as "pairwise".')
        return self.left[0] if self.left else None

    def on(self, grid: ReferenceGrid) -> tuple[list[str], list[str]]:
        """All the named axes with the grouping ones last, and the grouping ones alone."""
        by = list(dict.fromkeys(map(grid.find, self.by)))
        names = [name for name in dict.fromkeys(map(grid.find, self.names)) if name not in by]
        return names + by, by


def as_list(names: Any) -> list[Any]:
    """No name, one or several."""
    if names is None:
        return []
    return [names] if isinstance(names, str) or not hasattr(names, "__iter__") else list(names)


def _names(node: Node) -> list[str]:
    if isinstance(node, Chain) and set(node.operators) <= set("+*:"):
        return [name for operand in node.operands for name in _names(operand)]
    if isinstance(node, Unary) and node.operator == "(":
        return _names(node.operand)
    if isinstance(node, Literal) and node.value == 1:
        return []
    return [node.name if isinstance(node, Name) else node.text]
