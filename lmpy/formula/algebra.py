"""The operators of a model formula, as an algebra on lists of terms.

A term is a set of variables, held as the bits of an integer; variables are numbered as they
are first met. Each operator keeps R's order of terms, because that order decides which column
of a dependent set is dropped and what each row of an anova table means.

The operators that are no part of this algebra, bars and fixest's sw(), are refused with advice.
"""

import math
from functools import reduce
from itertools import combinations
from operator import or_
from typing import NoReturn

from lmpy.formula.nodes import Call, Chain, Literal, Node, Unary, error_at
from lmpy.support.errors import FormulaError, with_caret

MAX_COLUMNS = 20_000
_ON_TERMS = frozenset({"+", "-", "*", "/", ":", "^", "%in%", "|", "||"})
_LONGEST_ECHO = 200
_STEPWISE = ("sw", "sw0", "csw", "csw0", "mvsw")


def is_offset(node: Node) -> bool:
    """Whether a variable is an offset() rather than a predictor."""
    return isinstance(node, Call) and node.function == "offset"


def is_term_operation(node: Node) -> bool:
    """Whether a node of a right-hand side combines terms, rather than being a variable."""
    if isinstance(node, Unary):
        return node.operator in "(+-"
    return isinstance(node, Chain) and _ON_TERMS.issuperset(node.operators)


class Expansion:
    """The state gathered while one right-hand side is expanded."""

    def __init__(self, source: str, response: Node | None) -> None:
        self.source = source
        self.variables: list[Node] = []
        self.intercept = True
        self.cautions: list[str] = []
        self._bits: dict[str, int] = {}
        if response is not None:
            self._variable(response)

    def expand(self, node: Node, adding: bool = True) -> list[int]:
        """The terms of `node`. `adding` is False under a minus sign."""
        if isinstance(node, Literal):
            if isinstance(node.value, str) or node.value not in (0, 1):
                quoted = isinstance(node.value, str)
                hint = "Put column names in backticks" if quoted else "Put arithmetic inside I()"
                self._fail(f"{node.text} cannot be a term. {hint}.", node)
            self.intercept = adding == (node.value == 1)
            return []
        if isinstance(node, Unary) and node.operator in "(+":
            return self.expand(node.operand, adding)
        if isinstance(node, Unary) and node.operator == "-":
            self.expand(node.operand, not adding)
            return []
        if isinstance(node, Chain):
            return self._chain(node, adding)
        if is_offset(node) and not adding:
            self._fail("An offset cannot be subtracted; write + offset(-z) to negate it.", node)
        return self._variable(node)

    def _variable(self, node: Node) -> list[int]:
        if node.text not in self._bits:
            self._bits[node.text] = 1 << len(self.variables)
            self.variables.append(node)
        return [self._bits[node.text]]

    def _chain(self, node: Chain, adding: bool) -> list[int]:
        first = node.operators[0]
        if first in ("|", "||"):
            message = "Mixed models are not supported. For a logical 'or', write I(a | b)."
            self._fail(message, node)
        if first == "~":
            self._fail("A formula has only one ~.", node)
        if first in ("+", "-"):
            return self._sum(node, adding)
        if first == "^":
            return self._power(node, adding)
        if not is_term_operation(node):
            return self._variable(node)
        terms = self.expand(node.operands[0], adding)
        for operator, operand in node.steps():
            terms = self._combine(node, operator, terms, self.expand(operand, adding))
        return terms

    def _sum(self, node: Chain, adding: bool) -> list[int]:
        terms = dict.fromkeys(self.expand(node.operands[0], adding))
        for operator, operand in node.steps():
            if operator == "+":
                terms.update(dict.fromkeys(self.expand(operand, adding)))
                self._check_size(node, len(terms))
            else:
                for term in self.expand(operand, not adding):
                    terms.pop(term, None)
        return list(terms)

    def _combine(self, node: Node, operator: str, left: list[int], right: list[int]) -> list[int]:
        if not left or (operator == ":" and not right):
            # R lets the other side vanish here, which is never what was meant.
            self._fail(f"{node.text} has no terms. For arithmetic, write I({node.text}).", node)
        if operator == "%in%":
            return self._crossed(node, left, [reduce(or_, right, 0)])
        if operator == "/":
            return list(dict.fromkeys(left + self._crossed(node, [reduce(or_, left)], right)))
        crossed = self._crossed(node, left, right)
        return crossed if operator == ":" else list(dict.fromkeys(left + right + crossed))

    def _crossed(self, node: Node, left: list[int], right: list[int]) -> list[int]:
        terms: dict[int, None] = {}
        for a in left:
            terms.update(dict.fromkeys(a | b for b in right))
            self._check_size(node, len(terms))
        return list(terms)

    def _power(self, node: Chain, adding: bool) -> list[int]:
        base, exponent = node.operands
        power = exponent.value if isinstance(exponent, Literal) else None
        if not (isinstance(power, float) and power >= 1 and power.is_integer()):
            message = "The power of a term must be a whole number of at least 1."
            self._fail(f"{message} For arithmetic, write I({node.text}).", node)
        singles = terms = self.expand(base, adding)
        if len(singles) == 1:
            self.cautions.append(
                f"In a formula {node.text} means {base.text} crossed with itself, which is just "
                f"{base.text}. For the power, write I({node.text})."
            )
        order = min(int(power), len(singles))
        if all(term.bit_count() == 1 for term in singles):
            sizes = (math.comb(len(singles), k) for k in range(1, min(order, 20) + 1))
            self._check_size(node, sum(sizes))
        for _ in range(order - 1):
            terms = self._crossed(node, singles, terms)
        return terms

    def _check_size(self, node: Node, size: int) -> None:
        if size > MAX_COLUMNS:
            typed = self.source[slice(*node.span)][:80]
            message = f"{typed} expands to at least {size:,} terms"
            self._fail(f"{message}; the limit is {MAX_COLUMNS:,} columns.", node)

    def _fail(self, message: str, node: Node) -> NoReturn:
        raise error_at(message, self.source, node)


def between_bars(node: Node) -> tuple[Node, ...]:
    """The parts into which bars divide one side of a formula."""
    return node.operands if isinstance(node, Chain) and set(node.operators) == {"|"} else (node,)


def refuse_bars(source: str, tree: Node) -> None:
    """Refuse a formula such as y ~ x | id, with the calls that it may have been meant for."""
    if not (isinstance(tree, Chain) and tree.operators[0] == "~"):
        return
    if len(parts := between_bars(tree.operands[1])) == 1:
        return
    formula = _quoted(tree.text if len(tree.text) <= _LONGEST_ECHO else "...")
    if len(tree.operands) > 2:
        offers = [f"for fixed effects and instruments, feols({formula}, data)"]
    else:
        after = parts[1].text[:_LONGEST_ECHO]
        offers = [f"to absorb {after} as fixed effects, feols({formula}, data)"]
        if len(parts) == 2:
            offers.append(f"for {after} as all the instruments, ivreg({formula}, data)")
            offers.append(f"for one fit to each group, lm_list({formula}, data)")
        elif len(parts) == 3:
            offers = [f"for exogenous | endogenous | instruments, ivreg({formula}, data)"]
    offers.append("for a logical 'or', I(a | b)")
    message = "This function takes no | between terms. Write:\n  " + "\n  ".join(offers)
    raise FormulaError(with_caret(message, source, parts[0].span[1], parts[-1].span[1]))


def refuse_stepwise(source: str, tree: Node) -> None:
    """Refuse a formula that stands for several models, with the loop that fits them."""
    for node in tree.walk():
        if isinstance(node, Call) and node.function in _STEPWISE:
            steps = ", ".join(_quoted(" + ".join(step) or "1") for step in _steps(node))
            sides = [source[: node.span[0]], source[node.span[1] :]]
            formula = "({step})".join(s.replace("{", "{{").replace("}", "}}") for s in sides)
            message = (
                f"{node.function}() stands for several models, but a call fits one. Write a loop:\n"
                f"  fits = [feols(f{_quoted(formula)}, data) for step in [{steps}]]\n"
                "model_table(fits) then sets them side by side."
            )
            raise error_at(message, source, node)


def _steps(call: Call) -> list[tuple[str, ...]]:
    texts = tuple(argument.text for argument in call.arguments)
    if call.function == "mvsw":
        return [some for size in range(9) for some in combinations(texts[:8], size)]
    steps = [texts[: i + 1] if call.function[0] == "c" else (text,) for i, text in enumerate(texts)]
    return [(), *steps] if call.function.endswith("0") else steps


def _quoted(text: str) -> str:
    return repr(text) if '"' in text or "\\" in text else f'"{text}"'
