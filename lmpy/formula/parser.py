"""A precedence-climbing parser for R expressions. It builds a tree and never runs anything."""

import math
from functools import lru_cache
from typing import NoReturn

from lmpy.formula.nodes import (
    Call,
    Chain,
    Index,
    Literal,
    Member,
    Name,
    Node,
    Qualified,
    ShorthandCall,
    Unary,
)
from lmpy.formula.tokens import Token, check_length, tokenize
from lmpy.support.errors import FormulaError, with_caret

MAX_DEPTH = 100

_COMPARISON, _SPECIAL, _POWER = 5, 8, 11
_BINARY = {
    "~": 1,
    **dict.fromkeys(("|", "||"), 2),
    **dict.fromkeys(("&", "&&"), 3),
    **dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), _COMPARISON),
    **dict.fromkeys(("+", "-"), 6),
    **dict.fromkeys(("*", "/"), 7),
    ":": 9,
    "^": _POWER,
}
_PREFIX = {"~": 2, "!": 4, "+": 10, "-": 10}
_WORDS: dict[str, float | bool | None] = {
    "TRUE": True,
    "FALSE": False,
    "NULL": None,
    "Inf": math.inf,
    **dict.fromkeys(("NaN", "NA", "NA_real_", "NA_integer_", "NA_character_"), math.nan),
}
_PYTHON_WORDS = {
    "and": "&, as in x > 1 & z < 2",
    "or": "|, as in x < 1 | x > 2",
    "not": "!, as in !(x > 1)",
    "in": '%in%, as in g %in% c("a", "b")',
    "is": "is.na(x) or !is.na(x)",
    "if": "ifelse(test, yes, no)",
}


def parse(source: str) -> Node:
    """The syntax tree of one R expression, as a user typed it."""
    check_length(source)
    return parse_any_length(source)


@lru_cache(maxsize=512)
def parse_any_length(source: str) -> Node:
    """The syntax tree of text that may hold a dot written out."""
    parser = _Parser(source)
    tree = parser.expression()
    if parser.next.kind != "end":
        parser.unexpected()
    return tree


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = list(tokenize(source))
        self.position = 0
        self.depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def advance(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def at(self, *symbols: str) -> bool:
        return self.next.kind == "symbol" and self.next.text in symbols

    def span_from(self, start: int) -> tuple[int, int]:
        return start, self.tokens[self.position - 1].end

    def fail(self, message: str, token: Token) -> NoReturn:
        raise FormulaError(with_caret(message, self.source, token.start, token.end))

    def unexpected(self) -> NoReturn:
        token = self.next
        if token.kind == "end":
            self.fail("The formula ends too soon.", token)
        hint = ""
        if token.kind == "name" and (advice := self.python_advice()):
            hint = f" {advice}"
        elif token.kind in ("name", "number"):
            hint = " An operator may be missing; a column name such as `a b` needs backticks."
        elif token.text == "=":
            hint = " To compare, write ==."
        elif token.text == "<-":
            hint = " A formula cannot assign; to compare with a negative number, write `< -`."
        self.fail(f"Unexpected {token.text!r}.{hint}", token)

    def python_advice(self) -> str:
        """R's spelling of the Python word at which, or just after which, parsing stopped."""
        before, here = self.tokens[self.position - 1], self.next
        if here.text == "not" and self.tokens[self.position + 1].text == "in":
            return "For `a not in b`, write !(a %in% b)."
        for token in (here, before):
            if token.kind == "name" and token.text in _PYTHON_WORDS:
                return f"For `{token.text}`, write {_PYTHON_WORDS[token.text]}."
        return ""

    def close(self, symbol: str, opening: Token) -> None:
        if self.next.kind == "end":
            self.fail(f"This {opening.text!r} is never closed.", opening)
        if not self.at(symbol):
            self.unexpected()
        self.advance()

    def descend(self) -> None:
        if self.depth > MAX_DEPTH:
            message = f"The formula is nested {self.depth} or more levels deep"
            self.fail(f"{message}; the limit is {MAX_DEPTH}.", self.next)
        self.depth += 1

    def precedence(self) -> int:
        if self.next.kind != "symbol":
            return 0
        return _SPECIAL if self.next.text[0] == "%" else _BINARY.get(self.next.text, 0)

    def expression(self, lowest: int = 1) -> Node:
        self.descend()
        left = self.operand()
        while (level := self.precedence()) >= lowest:
            left = self.chain(left, level)
        self.depth -= 1
        return left

    def chain(self, first: Node, level: int) -> Node:
        operands, operators = [first], list[str]()
        while self.precedence() == level:
            if level == _COMPARISON and operators:
                self.fail("Comparisons cannot be chained; join them with &.", self.next)
            operators.append(self.advance().text)
            # ^ groups from the right, so it takes the rest of the run as its exponent.
            operands.append(self.expression(level if level == _POWER else level + 1))
        return Chain(tuple(operands), tuple(operators), span=self.span_from(first.span[0]))

    def operand(self) -> Node:
        if self.at(*_PREFIX):
            token = self.advance()
            inner = self.expression(_PREFIX[token.text])
            return Unary(token.text, inner, span=self.span_from(token.start))
        node, depth = self.atom(), self.depth
        while self.at("(", "[", "[[", "$"):
            node = self.suffix(node)
            self.descend()
        self.depth = depth
        return node

    def atom(self) -> Node:
        if self.next.kind == "end" or (self.next.kind == "symbol" and not self.at("(", "[")):
            self.unexpected()
        token = self.advance()
        span = (token.start, token.end)
        if token.kind == "number":
            return _number(token)
        if token.kind == "string":
            return Literal(token.text, span=span)
        if token.kind == "name" and token.text in _WORDS:
            return Literal(_WORDS[token.text], token.text, span=span)
        if token.kind == "name" and self.at("::", ":::"):
            self.advance()
            return Qualified(token.text, self.name(), span=self.span_from(token.start))
        if token.kind != "symbol":
            return Name(token.text, span=span)
        if token.text == "[":  # a Python list, as patsy's users write levels and knots
            return self.call("c", None, token, "]", token.start)
        inner = self.expression()
        self.close(")", token)
        return Unary("(", inner, span=self.span_from(token.start))

    def name(self) -> str:
        if self.next.kind not in ("name", "quoted", "string") or not self.next.text:
            self.unexpected()
        return self.advance().text

    def suffix(self, node: Node) -> Node:
        token, start = self.advance(), node.span[0]
        if token.text == "$":
            return Member(node, self.name(), span=self.span_from(start))
        if token.text != "(":
            subscripts = self.subscripts(token)
            return Index(node, subscripts, token.text == "[[", span=self.span_from(start))
        if not isinstance(node, Name | Qualified):
            self.fail(f"{node.text} is not a function; a * may be missing.", token)
        package = node.package if isinstance(node, Qualified) else None
        return self.call(node.name, package, token, ")", start)

    def call(
        self, function: str, package: str | None, opening: Token, closing: str, start: int
    ) -> Node:
        arguments, names = list[Node](), list[str | None]()
        while not self.at(closing) and self.next.kind != "end":
            if arguments:
                self.close(",", opening)
            name = None
            if self.next.kind != "end" and self.tokens[self.position + 1][:2] == ("symbol", "="):
                name = self.name()
                self.advance()
            names.append(name)
            arguments.append(self.expression())
        self.close(closing, opening)
        if function == "i" and len(arguments) > 1:
            arguments[1:] = map(_prefixed_factor, arguments[1:])
        return Call(function, tuple(arguments), tuple(names), package, span=self.span_from(start))

    def subscripts(self, opening: Token) -> tuple[Node | None, ...]:
        found = [None if self.at(",", "]") else self.expression()]
        while self.at(","):
            self.advance()
            found.append(None if self.at(",", "]") else self.expression())
        for _ in opening.text:
            self.close("]", opening)
        return tuple(found)


def _prefixed_factor(node: Node) -> Node:
    """Inside fixest's i(), the name i.x stands for factor(x)."""
    if not (isinstance(node, Name) and node.name.startswith("i.") and len(node.name) > 2):
        return node
    column = Name(node.name[2:], span=node.span)
    return ShorthandCall("factor", (column,), (None,), typed=node.text, span=node.span)


def _number(token: Token) -> Literal:
    digits = token.text.removesuffix("L")
    value = float(int(digits, 16)) if digits[:2] in ("0x", "0X") else float(digits)
    whole = token.text.endswith("L") and value.is_integer()
    return Literal(value, f"{value:.0f}L" if whole else None, span=(token.start, token.end))
