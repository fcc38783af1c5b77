"""Splitting the text of an R expression into tokens, and R's breaking of long lines."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lmpy.support.errors import FormulaError, LmpyError, with_caret

MAX_LENGTH = 100_000

_TOKEN = re.compile(
    r"""
    (?P<space>\s+|\#[^\n]*)
  | (?P<number>(?:0[xX][0-9a-fA-F]{1,200}|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)L?)
  | (?P<name>(?:[^\W\d]|\.)[\w.]*)
  | (?P<quoted>`(?:[^`\\]|\\.)+`)
  | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
  | (?P<symbol>%[^%\s]*%|\*\*|:::?|<-|<=|>=|==|!=|&&|\|\||\[\[|[-+*/^:~!<>&|()\[\],=$])
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}
_BREAKS_AFTER = {",", "+", "-", "*", "~", "<", ">", "<=", ">=", "==", "!=", "&", "|", "&&", "||"}


class Token(NamedTuple):
    """One word or symbol, with quotes and escapes already resolved."""

    kind: str
    text: str
    start: int
    end: int


def tokenize(source: str) -> Iterator[Token]:
    """The tokens of `source`, closed by one of kind "end"."""
    if len(source) > MAX_LENGTH:
        raise LmpyError(f"The formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}.")
    position = 0
    while position < len(source):
        match = _TOKEN.match(source, position)
        if match is None:
            character = source[position]
            problem = "is never closed" if character in "\"'`%" else "has no meaning in a formula"
            message = f"The character {character!r} {problem}."
            raise FormulaError(with_caret(message, source, position, position + 1))
        kind, text = str(match.lastgroup), match.group()
        if kind in ("quoted", "string"):
            text = _ESCAPE.sub(_unescape, text[1:-1])
        if kind != "space":
            yield Token(kind, "^" if (kind, text) == ("symbol", "**") else text, *match.span())
        position = match.end()
    yield Token("end", "", position, position + 1)


def _unescape(match: re.Match[str]) -> str:
    code = match.group(1)
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)


def wrap(text: str, cutoff: int = 60) -> str:
    """Deparsed text broken as R breaks it: at the first chance once a line passes `cutoff`."""
    if len(text) <= cutoff:
        return text
    lines, start = [], 0
    for match in _TOKEN.finditer(text):
        end = match.end() + 1
        can_break = match.group() in _BREAKS_AFTER and text[end - 1 : end] == " "
        if can_break and len(text[start:end].encode()) > cutoff:
            lines.append(text[start:end])
            start = end
    return "\n    ".join([*lines, text[start:]])
