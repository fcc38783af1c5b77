"""Finding coefficients' names in a line of text, although they hold brackets and operators."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from lmpy.formula.tokens import MAX_LENGTH
from lmpy.support.errors import FormulaError, LmpyError, suggestion, with_caret

_OTHER = (
    r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)"
    r"|(?P<function>(?:[^\W\d]|\.)[\w.]*\s*\()"
    r"|(?P<word>`[^`]*`|(?:[^\W\d]|\.)[\w.]*)"
    r"|(?P<symbol>\S)"
)
_UNKNOWN = re.compile(r"(?:`[^`]*`|\((?:[^()]|\([^()]*\))*\)|[^\s+\-*/=^,()])+")


class Word(NamedTuple):
    """A piece of the text. A coefficient has its `position`; a function includes its bracket."""

    kind: str
    text: str
    start: int
    position: int = -1


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _loosely(name: str) -> str:
    """A pattern for the name, with any spacing around its symbols."""
    return r"\s*".join(map(re.escape, re.findall(r"[\w.]+|\S", name)))


def words(text: str, names: Sequence[str]) -> Iterator[Word]:
    """The text's words, taking the longest coefficient's name wherever one begins.

    A name may be in backticks, and the intercept may lose its brackets.
    """
    if len(text) > MAX_LENGTH:
        raise LmpyError(f"The text has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    exact = {name: i for i, name in enumerate(names)}
    if "(Intercept)" in exact:
        exact.setdefault("Intercept", exact["(Intercept)"])
    whole = _squeezed(text)
    loose = {short: name for name in exact if (short := _squeezed(name)) in whole}
    longest_first = "|".join(_loosely(loose[k]) for k in sorted(loose, key=len, reverse=True))
    pattern = rf"(?P<tick>`)?(?P<name>{longest_first or '(?!)'})(?(tick)`|(?![\w.:(]))|{_OTHER}"
    for match in re.finditer(pattern, text):
        if (found := match["name"]) is None:
            yield Word(str(match.lastgroup), match.group(), match.start())
        else:
            position = exact[found if found in exact else loose[_squeezed(found)]]
            yield Word("coefficient", match.group(), match.start(), position)


def unknown_name(text: str, start: int, names: Collection[str]) -> FormulaError:
    """The error for a word that should have been a coefficient's name."""
    match = _UNKNOWN.match(text, start)
    name = match.group() if match else text[start]
    message = f"{name} is not a coefficient of the model.{suggestion(name, names)}"
    return FormulaError(with_caret(message, text, start, start + len(name)))
