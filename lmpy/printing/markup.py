"""Users' text written so that LaTeX and Markdown show it as it is."""

import re

_LATEX = str.maketrans(
    {
        **{c: "\\" + c for c in "&%$#_{}"},
        # At the start of a row, these would be read as arguments of the line break before it.
        **{c: f"{{{c}}}" for c in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        **dict.fromkeys("\n\r\t", " "),
    }
)
_MARKDOWN = str.maketrans(
    {
        **{c: "\\" + c for c in "\\`*_[]|$~^#"},
        "&": "&amp;",
        "<": "&lt;",
        ">": "&gt;",
        **dict.fromkeys("\n\r\t", " "),
    }
)
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_FIGURE = re.compile(rf"[(\[]?<?{_NUMBER}(?:, {_NUMBER})?[)\]]?")
_EXPONENT = re.compile(r"e([-+]\d+)")
_DASHES = re.compile(r"-(?=-)")


def latex_text(text: str) -> str:
    """Text for LaTeX, with no command, comment or ligature in it."""
    return _DASHES.sub("-{}", text.translate(_LATEX))


def latex_figure(text: str) -> str:
    """A number or an interval as mathematics, for its minus sign and exponent; else as text."""
    if not _FIGURE.fullmatch(text):
        return latex_text(text)
    return "$" + _EXPONENT.sub(lambda found: rf"\times 10^{{{int(found[1])}}}", text) + "$"


def markdown_text(text: str) -> str:
    """Text for Markdown, with no emphasis, link, tag, mathematics or end of a cell in it."""
    return text.translate(_MARKDOWN)
