"""Users' text and LaTeX, in both directions.

A `TeX` label is written in LaTeX, and every other format shows it as text. All other text is
written so that LaTeX shows it as it is, with no package.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Self

from lmpy.support.errors import LmpyError, listing, warn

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


# From text to LaTeX

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega"
)
# Capitals that look like Latin letters have no command.
_CAPITALS = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P Sigma T Upsilon Phi X Psi Omega"
_SYMBOLS = (
    "≥geq ≤leq ⩾geq ⩽leq ≠neq ≈approx ≡equiv ∼sim ≃simeq ≅cong ∝propto ≪ll ≫gg ±pm ∓mp ×times "
    "÷div ⋅cdot ∗ast ∘circ ∞infty √surd ∂partial ∇nabla ∑Sigma ∏Pi ∫int ∈in ∉notin ∩cap ∪cup "
    "⊂subset ⊃supset ⊆subseteq ⊇supseteq ∅emptyset ∀forall ∃exists ∧wedge ∨vee ⊥perp ∣mid "
    "∥parallel ⊗otimes ⊕oplus →rightarrow ←leftarrow ↔leftrightarrow ↑uparrow ↓downarrow "
    "⇒Rightarrow ⇐Leftarrow ⇔Leftrightarrow ∆Delta µmu ϵepsilon ϕphi ϑvartheta ℓell ★star ✓surd"
)


def _letter(name: str) -> str:
    return rf"\mathrm{{{name}}}" if len(name) == 1 else "\\" + name


_MATHEMATICS = {
    **dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", map(_letter, _GREEK.split()), strict=True)),
    **dict(zip("ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ", map(_letter, _CAPITALS.split()), strict=True)),
    **{entry[0]: "\\" + entry[1:] for entry in _SYMBOLS.split()},
    **{c: f"{{}}^{{{plain}}}" for c, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿⁱ", "0123456789+-ni", strict=True)},
    **{
        c: f"{{}}_{{{plain}}}"
        for c, plain in zip("₀₁₂₃₄₅₆₇₈₉₊₋ᵢⱼₜ", "0123456789+-ijt", strict=True)
    },
    "−": "-",
    "′": "'",
    "″": "''",
}
# Letters and quotation marks that LaTeX's default encoding lacks.
_T1 = {
    **{c: f"k{{{plain}}}" for c, plain in zip("ąęįųĄĘĮŲ", "aeiuAEIU", strict=True)},
    **{entry[0]: entry[1:] for entry in ["þth", "ÞTH", "ðdh", "ÐDH", "đdj", "ĐDJ", "ŋng", "ŊNG"]},
    **dict(zip("«»„‚", ("guillemotleft", "guillemotright", "quotedblbase", "quotesinglbase"))),
}
_SPACES = (0x1680, *range(0x2000, 0x200B), 0x2028, 0x2029, 0x202F, 0x205F, 0x2800, 0x3000)
_ESCAPES = str.maketrans(
    {
        **dict.fromkeys(map(chr, [*range(32), *range(127, 160), *_SPACES]), " "),
        **{c: "\\" + c for c in "&%$#_{}"},
        # At the start of a row, these would be read as arguments of the line break before it.
        **{c: f"{{{c}}}" for c in "[]"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        **{c: rf"{{\fontencoding{{T1}}\selectfont\{command}}}" for c, command in _T1.items()},
        **{c: rf"\ensuremath{{{command}}}" for c, command in _MATHEMATICS.items()},
    }
)
# The other characters that pdflatex sets with no package.
_KNOWN = frozenset(
    {*map(chr, range(0xA0, 0x180)), *"ƒȘșȚțẞˆˇ˘˙˜˝‐‑‒–—―‖‘’“”†‡•…‰‱※⁄₡₤₦₩₫€₱฿℃№℗℞℠™℧℮◦◯♪⟨⟩"}
    - set("ĦħĸĿŀŉŦŧſ")
)
# Each combining accent, with its command in text and in mathematics.
_ACCENTS = {
    "\u0300": ("`", "grave"),
    "\u0301": ("'", "acute"),
    "\u0302": ("^", "hat"),
    "\u0303": ("~", "tilde"),
    "\u0304": ("=", "bar"),
    "\u0305": ("=", "bar"),
    "\u0306": ("u", "breve"),
    "\u0307": (".", "dot"),
    "\u0308": ('"', "ddot"),
    "\u030a": ("r", "mathring"),
    "\u030b": ("H", None),
    "\u030c": ("v", "check"),
    "\u0323": ("d", None),
    "\u0327": ("c", None),
    "\u0331": ("b", "underline"),
    "\u0332": ("b", "underline"),
    "\u20d7": (None, "vec"),
}
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0f\ufffe\uffff\U000e0100-\U000e01ef]"
)
_JOINERS = "\u200c\u200d"
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_FIGURE = re.compile(rf"[(\[]?(?:< ?)?{_NUMBER}(?:, {_NUMBER})?[)\]]?", re.ASCII)
_EXPONENT = re.compile(r"e([-+]\d+)")
_DASHES = re.compile(r"-(?=-)")


def latex_text(text: str) -> str:
    """Text for LaTeX, with no command, comment or ligature of the user's in it."""
    if type(text) is str and (not text or (text.isascii() and text.isalnum())):
        return text
    if isinstance(text, TeX):
        return "".join(_source(piece) if raw else latex_text(piece) for piece, raw in text.pieces)
    escaped = text.translate(_ESCAPES) if text.isascii() else "".join(map(_glyph, _glyphs(text)))
    return _DASHES.sub("-{}", escaped)


def _source(source: str) -> str:
    """The user's LaTeX, in which only the characters beyond ASCII may need a command."""
    return "".join(glyph if glyph.isascii() else _glyph(glyph) for glyph in _glyphs(source))


def _glyphs(text: str) -> list[str]:
    """Each visible character together with its combining accents."""
    glyphs: list[str] = []
    for c in unicodedata.normalize("NFC", _INVISIBLE.sub("", text)):
        category = unicodedata.category(c)
        if category == "Cf":
            # In some scripts, a joiner decides the shapes of the letters beside it.
            glyphs += [c] if c in _JOINERS and glyphs and _needs_font(glyphs[-1][0]) else []
        elif category.startswith("M") and glyphs:
            glyphs[-1] += c
        else:
            glyphs.append(c)
    return glyphs


def _needs_font(c: str) -> bool:
    return not (c.isascii() or c in _KNOWN or ord(c) in _ESCAPES)


@lru_cache(1024)
def _glyph(glyph: str) -> str:
    """A character with its accents as pdflatex takes it. One of another script is left as it is."""
    if len(glyph) == 1 and not _needs_font(glyph):
        return glyph.translate(_ESCAPES)
    base, *marks = list(unicodedata.normalize("NFD", glyph))
    if unicodedata.category(base).startswith("M"):  # an accent at the start of the text
        base, marks = " ", [base, *marks]
    if _needs_font(base):
        plain = unicodedata.normalize("NFKC", glyph)  # such as a full-width or an italic letter
        return glyph if plain == glyph else latex_text(plain)
    in_mathematics = base in _MATHEMATICS or "\u20d7" in marks
    commands = [_ACCENTS.get(mark, (None, None))[in_mathematics] for mark in marks]
    if None in commands and len(glyph) == 1:  # a letter of an alphabet that needs its own font
        return glyph
    if None in commands:
        raise LmpyError(
            f"LaTeX has no command for {_named(marks[commands.index(None)])} on {base!r}. Remove "
            "it, or give that label as TeX() in the markup of a package that has it."
        )
    text = base.translate(_ESCAPES)
    if base in "ij" and any(unicodedata.combining(mark) >= 230 for mark in marks):
        text = rf"\{base}{'math' * in_mathematics}"  # an accent above takes the place of the dot
    for command in commands:
        text = rf"\{command}{{{text}}}"
    return rf"\ensuremath{{{text}}}" if in_mathematics else text


def with_font_warning(latex: str) -> str:
    """The LaTeX as it is, after a warning that names any character which pdflatex cannot set."""
    if not latex.isascii() and (foreign := sorted(filter(_needs_font, set(latex)))):
        warn(
            f"pdflatex has no font for {listing(list(map(_named, foreign)), 5)}. Compile with "
            "xelatex or lualatex and a font that has them, or give those labels other titles."
        )
    return latex


def _named(c: str) -> str:
    return f"U+{ord(c):04X} {unicodedata.name(c, '')}".strip()


def latex_figure(text: str) -> str:
    """A number or an interval as mathematics, for its minus sign and exponent; else as text."""
    if not _FIGURE.fullmatch(text) or isinstance(text, TeX):
        return latex_text(text)
    if "e" not in text:
        return f"${text}$"
    return "$" + _EXPONENT.sub(lambda found: rf"\times 10^{{{int(found[1])}}}", text) + "$"
