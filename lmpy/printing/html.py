"""A printout's lines and grids as HTML."""

from collections.abc import Iterable
from html import escape

from lmpy.printing.grid import CLOSERS, Column, Grid

_CODE = "font-family:monospace;font-size:0.95em"
_ADVICE = "  Try:"
_ALERT = "background:#ffe08a;color:#000;padding:0.1em 0.4em;border-radius:0.25em"
# A table for a paper: its frame, head and rows. A notebook's own stripes would part each
# estimate from its standard error, and its rule would part the two lines of a heading.
_PAPER_STYLES = (
    ";border-collapse:collapse;border-top:2px solid;border-bottom:2px solid",
    ' style="border:none"',
    ' style="background:none"',
)
# Not every notebook pads the cells of a table.
_PADDING = ";padding:0.25em 0.5em"
# Longer labels may wrap, or they would push the numbers out of sight.
_LONGEST_LABEL = 30


def as_html(parts: Iterable[str | Grid], caption: str | None = None) -> str:
    """The parts as HTML. The classes keep MathJax away from users' text."""
    shown = [part for part in parts if part != "---"]
    # R's blank lines around a printout would set it below the notebook's prompt.
    for end in (0, -1):
        while shown and shown[end] == "":
            del shown[end]
    body = "".join(
        _line_html(part, above) if isinstance(part, str) else _grid_html(part)
        for above, part in zip(["", *shown], shown)
    )
    title = f'<div style="font-weight:600">{_text(caption)}</div>' if caption else ""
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
    return f'<div style="{style}">{_text(spaced)}</div>'


def _grid_html(grid: Grid) -> str:
    """The grid in HTML, in the page's colours. A long vector wraps, as it does in text."""
    tables = [_table(band) for band in (grid.bands() if grid.is_vector else [grid])]
    return f'<div style="overflow-x:auto">{"".join(tables)}</div>'


def _table(grid: Grid) -> str:
    columns = grid.with_labels()
    labels = len(columns) - len(grid.columns)
    table, head, stripe = _PAPER_STYLES if grid.rules else ("",) * 3
    styles, rows = [_style(column) for column in columns], []
    for i, row in enumerate(zip(*(_contents(column) for column in columns))):
        look = _PADDING + (";border-top:1px solid" if i - 1 in grid.rules else "")
        cells = [
            _cell("td" if i and j >= labels else "th", text, styles[j] + look)
            for j, text in enumerate(row)
        ]
        rows.append(f"<tr{stripe}>{''.join(cells)}</tr>")
    above = "".join(
        f"<tr{stripe}>{''.join(_heading(*heading) for heading in line)}</tr>"
        for line in grid.spanning_lines()
    )
    return (
        '<table style="margin:0.3em 0;table-layout:auto;'
        f'font-variant-numeric:tabular-nums{table}"><thead{head}>'
        f"{above}{''.join(rows[:1])}</thead><tbody>{''.join(rows[1:])}</tbody></table>"
    )


def _contents(column: Column) -> list[str]:
    """The contents of the header and the cells in HTML."""
    texts = [_text(text.strip()) for text in (column.header, *column.cells)]
    for i in column.alerted():
        texts[i + 1] = f'<strong style="{_ALERT}">{texts[i + 1]}</strong>'
    if column.marks is None:
        return texts
    return [
        f'{text}<span style="display:inline-block;text-align:left;margin-right:{short}ch;'
        f'width:{1.2 if text.endswith(CLOSERS) else 1.6}em">{_text(mark)}</span>'
        for text, mark, short in zip(texts, ["", *column.marks], [0, *column.shortfalls])
    ]


def _heading(name: str, run: range) -> str:
    """The rule is on an inner block, so that it stops short of the next heading's."""
    text = name and f'<div style="border-bottom:1px solid">{_text(name)}</div>'
    return f'<th colspan="{len(run)}" style="text-align:center{_PADDING}">{text}</th>'


def _style(column: Column) -> str:
    if column.left and column.width() > _LONGEST_LABEL:
        return "text-align:left;white-space:normal;min-width:12em"
    return f"text-align:{'left' if column.left else 'right'};white-space:nowrap"


def _cell(tag: str, content: str, style: str) -> str:
    return f'<{tag} style="{style}">{content}</{tag}>'


def _text(text: str) -> str:
    """Text that stays text in a notebook, where MathJax would read between dollar signs."""
    return escape(text).replace("$", "<span>$</span>")
