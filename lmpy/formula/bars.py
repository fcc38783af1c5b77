"""The advice for a formula whose parts are divided by bars, which other estimators read."""

from lmpy.formula.nodes import Chain, Node
from lmpy.support.errors import FormulaError, with_caret

_LONGEST_ECHO = 200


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


def _quoted(text: str) -> str:
    return repr(text) if '"' in text or "\\" in text else f'"{text}"'
