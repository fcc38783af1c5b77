"""A printout's lines and grids as HTML."""

from collections.abc import Iterable

from lmpy.printing.grid import Grid, html_text

_CODE = "font-family:monospace;font-size:0.95em"
_ADVICE = "  Try:"


def as_html(parts: Iterable[str | Grid], caption: str | None = None) -> str:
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
    title = f'<div style="font-weight:600">{html_text(caption)}</div>' if caption else ""
    return f'<div class="lmpy tex2jax_ignore mathjax_ignore">{title}{body}</div>'


def _line_html(line: str, above: str | Grid) -> str:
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
