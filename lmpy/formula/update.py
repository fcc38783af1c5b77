"""Changing a formula with R's dot notation, as in ". ~ . - x"."""

from dataclasses import replace

from lmpy.formula.algebra import is_offset, is_term_operation
from lmpy.formula.nodes import Chain, Node, Unary
from lmpy.formula.parser import parse_any_length
from lmpy.formula.terms import (
    check_is_text,
    expand_formula,
    refuse_dots_in_variables,
    split_formula,
    substitute_dot,
)
from lmpy.support.errors import warn


def update_formula(old: str, change: str) -> str:
    """The simplified formula in which each dot of `change` is that side of `old`."""
    check_is_text(change)
    old_left, old_right = split_formula(old)
    left, right = split_formula(change)
    if is_term_operation(old_right):  # with one variable, as in R, ~ log(.) transforms it
        refuse_dots_in_variables(change, right)
    if left is None:
        left = old_left
    elif old_left is not None:
        left = substitute_dot(left, old_left)
    right, removed = _without_subtracted_offsets(right)
    whole = Unary("(", old_right) if isinstance(old_right, Chain | Unary) else old_right
    right = substitute_dot(right, whole)
    terms = expand_formula(f"{'' if left is None else left.text} ~ {right.text}")
    for caution in terms.cautions:
        warn(caution)
    kept = tuple(v for v in terms.offsets if terms.variables[v].text not in removed)
    return replace(terms, offsets=kept).with_terms(terms.written)


def _without_subtracted_offsets(right: Node) -> tuple[Node, set[str]]:
    """In an update, "- offset(z)" can only mean that the offset should go."""
    if not isinstance(right, Chain):
        return right, set()
    removed = {node.text for sign, node in right.steps() if sign == "-" and is_offset(node)}
    rest = [f" {sign} {node.text}" for sign, node in right.steps() if node.text not in removed]
    return (parse_any_length(right.operands[0].text + "".join(rest)) if removed else right), removed
