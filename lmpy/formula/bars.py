"""The advice for formulas that cannot be fitted as typed: those with bars, and fixest's sw()."""

from itertools import combinations

from lmpy.formula.nodes import Call, Chain, Node
from lmpy.support.errors import FormulaError, with_caret

_LONGEST_ECHO = 200
_STEPWISE = ("sw", "sw0", "csw", "csw0", "mvsw")


def refuse_bars(source: str, tree: Node) -> None:
    """Refuse a formula such as y ~ x | id, with the calls that it may have been meant for."""
    if not (isinstance(tree, Chain) and tree.operators[0] == "~"):
        return
    right = tree.operands[1]
    if not (isinstance(right, Chain) and set(right.operators) == {"|"}):
        return
    formula = _quoted(tree.text if len(tree.text) <= _LONGEST_ECHO else "...")
    if len(tree.operands) > 2:
        offers = [f"for fixed effects and instruments, feols({formula}, data)"]
    else:
        after = right.operands[1].text[:_LONGEST_ECHO]
        offers = [f"to absorb {after} as fixed effects, feols({formula}, data)"]
        if len(right.operands) == 2:
            offers.append(f"for {after} as all the instruments, ivreg({formula}, data)")
            offers.append(f"for one fit to each group, lm_list({formula}, data)")
        elif len(right.operands) == 3:
            offers = [f"for exogenous | endogenous | instruments, ivreg({formula}, data)"]
    offers.append("for a logical 'or', I(a | b)")
    message = "This function takes no | between terms. Write:\n  " + "\n  ".join(offers)
    raise FormulaError(with_caret(message, source, right.operands[0].span[1], right.span[1]))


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
            raise FormulaError(with_caret(message, source, *node.span))


def _steps(call: Call) -> list[tuple[str, ...]]:
    texts = tuple(argument.text for argument in call.arguments)
    if call.function == "mvsw":
        return [some for size in range(9) for some in combinations(texts[:8], size)]
    steps = [texts[: i + 1] if call.function[0] == "c" else (text,) for i, text in enumerate(texts)]
    return [(), *steps] if call.function.endswith("0") else steps


def _quoted(text: str) -> str:
    return repr(text) if '"' in text or "\\" in text else f'"{text}"'
