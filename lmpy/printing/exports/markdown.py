"""A report as Markdown, with pipe tables."""

import re

from lmpy.printing.exports.report import Report
from lmpy.printing.grid import Column, Grid, pad, text_width

_ESCAPES = str.maketrans(
    {
        **{c: "\\" + c for c in "\\`*_[]|$~^#"},
        "&": "&amp;",
        "<": "&lt;",
        ">": "&gt;",
        **dict.fromkeys("\n\r\t", " "),
    }
)
_PAGE_WIDTH = 90
_LIST_MARK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+](?: |-|$)))")


def markdown(report: Report, paged: bool = False) -> str:
    """The caption in bold, then each line and table as a paragraph.

    For `paged` output, a table that is wider than a page continues below.
    """
    title, blocks = (report.caption or "").strip(), []
    for block in report.blocks:
        if isinstance(block, str):
            blocks.append(_line(block))
        else:
            blocks += map(_table, block.split(_PAGE_WIDTH, 3) if paged else [block])
    return "\n\n".join([f"**{markdown_text(title)}**", *blocks] if title else blocks) + "\n"


def markdown_text(text: str) -> str:
    """Text with no emphasis, link, tag, mathematics or end of a cell in it."""
    return text.translate(_ESCAPES)


def _line(line: str) -> str:
    return _LIST_MARK.sub(r"\1\\", markdown_text(line))


def _table(grid: Grid) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*map(_cells, grid.with_labels())))


def _cells(column: Column) -> list[str]:
    """The header, the rule that sets the alignment, and the cells."""
    header = f"{column.group}, {column.header}" if column.group else column.header
    header, *cells = map(markdown_text, [header, *column.marked()])
    for i in column.alerted():
        cells[i] = f"**{cells[i]}**"
    width = max(4, text_width(header), *map(text_width, cells))
    rule = ":".ljust(width, "-") if column.left else ":".rjust(width, "-")
    return [pad(header, width, column.left), rule, *(pad(c, width, column.left) for c in cells)]
