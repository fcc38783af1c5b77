"""A formula with Error(), split into its treatments and its units."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lmpy.formula.nodes import Call, Chain, Node
from lmpy.formula.terms import Terms, expand_formula, split_formula
from lmpy.support.errors import FormulaError, with_caret


@dataclass(frozen=True)
class ErrorFormula:
    """The `fixed` terms, the terms of the `units`, and a formula with the variables of both.

    Each is read from the typed text with the rest blanked out, so that a caret still points to
    the right place. `text` is the Error() call.
    """

    fixed: Terms
    units: Terms
    whole: Terms
    text: str


def error_calls(formula: str) -> list[Call]:
    """The calls to Error() on the right of a formula."""
    nodes = split_formula(formula)[1].walk()
    return [node for node in nodes if isinstance(node, Call) and node.function == "Error"]


def read_error_formula(formula: str, columns: Iterable[str]) -> ErrorFormula:
    """Split a formula that has Error(). A dot stands for the other `columns`."""
    right, (call, *more) = split_formula(formula)[1], error_calls(formula)
    if more:
        raise _refusal("A formula takes one Error(); write Error(a + b).", formula, more[0])
    if len(call.arguments) != 1:
        raise _refusal("Error() takes one formula, such as Error(block/plot).", formula, call)
    if not _is_added(call, right):
        raise _refusal("Error() must be added to the other terms with +.", formula, call)
    (start, end), (first, last) = call.span, call.arguments[0].span
    before, inside, after = formula[:start], formula[first:last], formula[end:]
    if before.rstrip().endswith("+"):
        fixed = before.rstrip()[:-1].ljust(end) + after
    else:
        fixed = f"{before}1".ljust(end) + after
    units = expand_formula("~".ljust(first) + inside)
    if not units.terms or units.offsets:
        raise _refusal("Error() needs the units' labels, as in Error(subject).", formula, call)
    whole = f"{before}(".ljust(first) + f"{inside})".ljust(end - first) + after
    fixed_terms, all_terms = (expand_formula(text, columns) for text in (fixed, whole))
    return ErrorFormula(
        replace(fixed_terms, source=formula), units, replace(all_terms, source=formula), call.text
    )


def _is_added(call: Call, right: Node) -> bool:
    if not isinstance(right, Chain) or not set(right.operators) <= {"+", "-"}:
        return right is call
    added = [right.operands[0], *(node for sign, node in right.steps() if sign == "+")]
    return any(node is call for node in added)


def _refusal(message: str, formula: str, node: Node) -> FormulaError:
    return FormulaError(with_caret(message, formula, *node.span))
