"""Recognizing the terms that are powers of one variable, which the rank rule trusts further."""

from functools import lru_cache

from lmpy.formula.nodes import Call, Chain, Literal, Node, Unary


@lru_cache(maxsize=4096)
def power_of(node: Node, width: int = 1) -> str:
    """The text of the expression whose powers a variable of `width` columns holds, or ""."""
    if isinstance(node, Call) and node.function == "poly" and "raw" in node.names:
        several = sum(name is None for name in node.names[1:]) > ("degree" not in node.names)
        return "" if several else power_of(node.arguments[0])
    if width > 1:
        return ""
    if isinstance(node, Call) and node.function == "I" and len(node.arguments) == 1:
        return power_of(node.arguments[0])
    if isinstance(node, Unary) and node.operator == "(":
        return power_of(node.operand)
    if isinstance(node, Chain):
        if node.operators == ("^",) and isinstance(node.operands[1], Literal):
            return power_of(node.operands[0])
        if set(node.operators) == {"*"} and len(bases := set(map(power_of, node.operands))) == 1:
            return bases.pop()
    return node.text
