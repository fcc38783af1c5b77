"""A printout as a list of lines and grids, shown as text at a console and HTML in a notebook."""

from collections.abc import Iterable
from typing import TypeAlias

from lmpy.printing.grid import Grid, html_text

Part: TypeAlias = str | Grid


def as_text(parts: Iterable[Part]) -> str:
    """The parts, one below the other."""
    return "\n".join(part if isinstance(part, str) else part.text() for part in parts)


def as_html(parts: Iterable[Part]) -> str:
    """The parts as HTML. The classes keep MathJax away from users' text."""
    body = "".join(_line_html(p) if isinstance(p, str) else p.html() for p in parts)
    return f'<div class="lmpy tex2jax_ignore mathjax_ignore">{body}</div>'


def _line_html(line: str) -> str:
    if line == "---":
        return ""
    if not line:
        return '<div style="height:0.6em"></div>'
    style = "white-space:pre-wrap"
    if line.startswith(("Note:", "Signif. codes:")):
        style += ";opacity:0.75;font-size:0.9em"
    elif line.rstrip().endswith(":"):
        style += ";font-weight:600"
    return f'<div style="{style}">{html_text(line.expandtabs(4))}</div>'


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
