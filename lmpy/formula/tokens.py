"""Splitting the text of an R expression into tokens, and R's breaking of long lines."""

import re
import unicodedata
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
# Stata writes interactions as a#b and a##b, of which R would keep only a.
_STATA_INTERACTION = re.compile(r"(?<=\S)#|##|#[ \t]*[\w.`(]+[ \t]*(?:\s*\Z|[-+*:|)#])|#[\w.`(]+\s")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}
_BREAKS_AFTER = {",", "+", "-", "*", "~", "<", ">", "<=", ">=", "==", "!=", "&", "|", "&&", "||"}


class Token(NamedTuple):
    """One word or symbol, with quotes and escapes already resolved."""

    kind: str
    text: str
    start: int
    end: int


class _Expanded(str):
    """A formula that is past the limit only because lmpy wrote out its dot or its products."""

    __slots__ = ()


def expanded(text: str) -> str:
    """Text that lmpy made from a formula, marked so that it is never too long."""
    return _Expanded(text) if len(text) > MAX_LENGTH else text


def check_length(source: str) -> None:
    """Refuse typed text that is past the limit."""
    if len(source) > MAX_LENGTH and not isinstance(source, _Expanded):
        raise LmpyError(f"The formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}.")


def tokenize(source: str) -> Iterator[Token]:
    """The tokens of `source`, closed by one of kind "end"."""
    position = 0
    while position < len(source):
        match = _TOKEN.match(source, position)
        if match is None:
            character = source[position]
            problem = "is never closed" if character in "\"'`%" else "has no meaning in a formula"
            message = f"The character {character!r} {problem}."
            raise FormulaError(with_caret(message, source, position, position + 1))
        kind = str(match.lastgroup)
        if source[position] == "#":
            _check_comment(source, position)
        end = _end_of_name(source, match.end()) if kind == "name" else match.end()
        text = source[position:end]
        if kind in ("quoted", "string"):
            text = _ESCAPE.sub(_unescape, text[1:-1])
        if kind != "space":
            text = "^" if (kind, text) == ("symbol", "**") else unicodedata.normalize("NFC", text)
            yield Token(kind, text, position, end)
        position = end
    yield Token("end", "", position, position + 1)


def _check_comment(source: str, start: int) -> None:
    """Refuse a # that follows a term on its line, and reads as an operator and not as a remark."""
    before = source[:start].rpartition("\n")[2].rstrip()
    if before and before[-1] not in "~+-*/:^|(," and _STATA_INTERACTION.match(source, start):
        message = (
            "# starts a comment, so the rest of the line would be ignored. For Stata's a##b write "
            "a * b, and for a#b write a:b, with factor(a) for i.a."
        )
        raise FormulaError(with_caret(message, source, start, start + 1))


def _end_of_name(source: str, end: int) -> int:
    """A name goes on through combining accents and vowel signs, which \\w does not match."""
    while end < len(source) and (
        unicodedata.category(source[end])[0] in "LMN" or source[end] in "._"
    ):
        end += 1
    return end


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
