"""TeX: a label that the user has written in LaTeX, and that every other format shows as text."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from lmpy.support.errors import LmpyError

_ESCAPED = re.compile(r"\\.", re.DOTALL)
_SCRIPT = re.compile(r"([_^])(?:(\d)|\{(\d+)\})")
_SCRIPTS = {
    "^": str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"),
    "_": str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"),
}
_MARKUP = re.compile(r"\\([A-Za-z]+)|\\(.)|[${}~]")
_ACCENT = re.compile(r"\\(hat|bar|tilde) *(?:\{(\\?[A-Za-z]+)\}|(\\[A-Za-z]+|[A-Za-z]))")
_MARKS = {"hat": "\u0302", "bar": "\u0304", "tilde": "\u0303"}
_SIGNS = {"times": "×", "pm": "±", "le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "cdot": "·"}
_FONTS = ("text", "math", "emph")


class TeX(str):
    r"""A label, caption or note that goes into LaTeX as it is written. All other text is escaped.

    Parameters
    ----------
    source : str
        The LaTeX, with dollar signs around any mathematics.
    text : str, optional
        What the other formats show. By default it is the source without its markup, in which
        Greek letters and numbered subscripts and powers become characters.

    Examples
    --------
    >>> from lmpy import TeX, datasets, lm, model_table
    >>> m = lm("Hwt ~ Bwt", data=datasets.load("cats"))
    >>> table = model_table(m, rename={"r_squared": TeX("$R^2$")})
    >>> "$R^2$ &" in table.to_latex(), "R²" in str(table)
    (True, True)
    """

    pieces: tuple[tuple[str, bool], ...]
    """The parts of which it was joined, each with whether it is LaTeX already."""

    def __new__(cls, source: str, text: str | None = None) -> Self:
        if not isinstance(source, str) or not isinstance(text, str | None):
            raise LmpyError(f'TeX() takes text, such as TeX("$R^2$"), not {source!r}.')
        _check_source(source)
        return cls._of(_without_markup(source) if text is None else text, ((source, True),))

    @classmethod
    def _of(cls, text: str, pieces: tuple[tuple[str, bool], ...]) -> Self:
        made = super().__new__(cls, text)
        made.pieces = pieces
        return made

    def __reduce__(self) -> tuple[object, ...]:
        return self._of, (self[:], self.pieces)

    def __str__(self) -> str:
        return self

    def __add__(self, other: str) -> "TeX":
        return self._of(self[:] + other[:], (*self.pieces, *_pieces_of(other)))

    def __radd__(self, other: str) -> "TeX":
        return self._of(other[:] + self[:], (*_pieces_of(other), *self.pieces))

    def strip(self, chars: str | None = None, /) -> str:
        """The label without the padding of its text. Its LaTeX is left as it is."""
        return self._of(super().strip(chars), self.pieces)


def joined(parts: Iterable[str], separator: str = "") -> str:
    """The parts as one text, in which any `TeX` among them stays LaTeX."""
    whole = ""
    for i, part in enumerate(parts):
        whole = whole + separator + part if i else part
    return whole


def _pieces_of(text: str) -> tuple[tuple[str, bool], ...]:
    return text.pieces if isinstance(text, TeX) else ((text, False),)


def _check_source(source: str) -> None:
    """Refuse what would spill out of the label's cell and break the rest of the table."""
    bare, depth = _ESCAPED.sub("", source), 0
    for character in bare:
        if (depth := depth + (character == "{") - (character == "}")) < 0:
            break
    faults = {
        'a control character. Write it as a raw string, as in r"$\\beta$"': any(
            c in source for c in "\a\b\f\r\t\v"
        ),
        "a brace without its partner": depth != 0,
        r"a $ without its partner. Write \$ for a dollar sign": bare.count("$") % 2,
        r"a %, which hides the rest of the row. Write \% for a percent sign": "%" in bare,
        r"a &, which ends the cell. Write \& for an ampersand": "&" in bare and "{" not in bare,
    }
    for fault, is_present in faults.items():
        if is_present:
            raise LmpyError(f"TeX({source!r}) has {fault}.")


def _without_markup(source: str) -> str:
    text = _SCRIPT.sub(lambda found: (found[2] or found[3]).translate(_SCRIPTS[found[1]]), source)
    text = _ACCENT.sub(lambda found: (found[2] or found[3]) + _MARKS[found[1]], text)
    return " ".join(_MARKUP.sub(_plain_command, text).split())


def _plain_command(found: re.Match[str]) -> str:
    """A Greek letter or a sign as its character, a font as nothing, and else the command's name."""
    if (name := found[1]) is None:
        return " " if found[0] == "~" or found[2] in tuple(",;: \\") else found[2] or ""
    case = "CAPITAL" if name[0].isupper() else "SMALL"
    letter = name.removeprefix("var").upper().replace("LAMBDA", "LAMDA")  # Unicode's spelling
    with suppress(KeyError):
        return unicodedata.lookup(f"GREEK {case} LETTER {letter}")
    return "" if name.startswith(_FONTS) else _SIGNS.get(name, name)
