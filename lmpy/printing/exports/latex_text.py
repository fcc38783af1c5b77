"""Users' text written so that LaTeX shows it as it is, with no package."""

import re
import unicodedata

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
_ESCAPES = str.maketrans(
    {
        **dict.fromkeys(map(chr, [*range(32), 127, *range(0x2000, 0x200B), 0x202F]), " "),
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
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_FIGURE = re.compile(rf"[(\[]?(?:< ?)?{_NUMBER}(?:, {_NUMBER})?[)\]]?", re.ASCII)
_EXPONENT = re.compile(r"e([-+]\d+)")
_DASHES = re.compile(r"-(?=-)")


def latex_text(text: str) -> str:
    """Text for LaTeX, with no command, comment or ligature of the user's in it."""
    return _DASHES.sub("-{}", unicodedata.normalize("NFC", text).translate(_ESCAPES))


def latex_figure(text: str) -> str:
    """A number or an interval as mathematics, for its minus sign and exponent; else as text."""
    if not _FIGURE.fullmatch(text):
        return latex_text(text)
    return "$" + _EXPONENT.sub(lambda found: rf"\times 10^{{{int(found[1])}}}", text) + "$"
