"""A printout as a list of lines and grids, shown as text at a console and HTML in a notebook."""

from collections.abc import Iterable
from typing import TypeAlias

from lmpy.printing.grid import Grid, html_text

Part: TypeAlias = str | Grid

_CODE = "font-family:monospace;font-size:0.95em"
_ADVICE = "  Try:"


def as_text(parts: Iterable[Part]) -> str:
    """The parts, one below the other."""
    return "\n".join(part if isinstance(part, str) else part.text() for part in parts)


def as_html(parts: Iterable[Part]) -> str:
    """The parts as HTML. The classes keep MathJax away from users' text."""
    shown = [part for part in parts if part != "---"]
    # R's blank lines around a printout would set it below the notebook's prompt.
    for end in (0, -1):
        while shown and shown[end] == "":
            del shown[end]
    body = "".join(
        _line_html(part, above) if isinstance(part, str) else part.html()
        for above, part in zip(["", *shown], shown)
    )
    return f'<div class="lmpy tex2jax_ignore mathjax_ignore">{body}</div>'


def _line_html(line: str, above: Part) -> str:
    if not line:
        return '<div style="height:0.6em"></div>'
    style = "white-space:pre-wrap"
    if line.startswith(("Note:", "Signif. codes:")):
        style += ";opacity:0.75;font-size:0.9em"
    elif above == "Call:":
        style += f";{_CODE}"
    elif line.startswith(_ADVICE):
        style += f";{_CODE};margin-bottom:0.6em"
    elif line.rstrip().endswith(":"):
        style += ";font-weight:600"
    spaced = line.replace("\t", "    ")
    return f'<div style="{style}">{html_text(spaced)}</div>'


def note_lines(notes: Iterable[str]) -> list[Part]:
    """What lmpy adds to R's text, one line a note."""
    return [f"Note: {' '.join(note.split())}" for note in notes]


class Printed:
    """An object that describes its printout once, in `_parts`."""

    def _parts(self) -> list[Part]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())
