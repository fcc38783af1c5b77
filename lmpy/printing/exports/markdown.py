"""A report as Markdown, with pipe tables."""

import math
import re
from collections.abc import Callable, Iterable

from lmpy.printing.exports.report import Report
from lmpy.printing.exports.widths import DIGIT, Extent, widths_within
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
# In ems: a little less than the text of Quarto's pages in Word and PDF, and a cell's padding.
_PAGE_WIDTH, _GAP = 37.0, 1.25
# What Pandoc would turn into citations, dashes and curled quotation marks.
_TYPOGRAPHY = re.compile(r"""[@'"]|-(?=-)""")
_LIST_MARK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+](?: |-|$)))")


def markdown(report: Report) -> str:
    """The caption in bold, then each line and table as a paragraph."""
    return _document(report, str, _table)


def pandoc_markdown(report: Report) -> str:
    """The Markdown that Quarto sets on pages. A table that is wider than one continues below."""
    return _document(report, _for_pandoc, _tables_for_pandoc)


def _document(report: Report, line: Callable[[str], str], table: Callable[[Grid], str]) -> str:
    title = (report.caption or "").strip()
    blocks = [
        line(_line(block)) if isinstance(block, str) else table(block.without_outer())
        for block in report.blocks
    ]
    return "\n\n".join([line(f"**{markdown_text(title)}**"), *blocks] if title else blocks) + "\n"


def _for_pandoc(text: str) -> str:
    return _TYPOGRAPHY.sub(r"\\\g<0>", text)


def _tables_for_pandoc(grid: Grid) -> str:
    pieces = grid.split(_PAGE_WIDTH, _GAP, lambda column: _extent(column).least)
    return "\n\n".join(map(_table_for_pandoc, pieces))


def _table_for_pandoc(grid: Grid) -> str:
    """Pandoc shares out the page in proportion to the dashes, so they make only the text wrap."""
    columns = grid.with_labels()
    widths = widths_within([*map(_extent, columns)], _PAGE_WIDTH - _GAP * len(columns))
    rules = [_rule(c, math.ceil((width + _GAP) / DIGIT)) for c, width in zip(columns, widths)]
    header, _, *rows = _for_pandoc(_table(grid)).split("\n")
    return "\n".join([header, _row(rules), *rows])


def _extent(column: Column) -> Extent:
    return Extent.of(Column(_header(column), column.marked(), column.left))


def markdown_text(text: str) -> str:
    """Text with no emphasis, link, tag, mathematics or end of a cell in it."""
    return text.translate(_ESCAPES)


def _line(line: str) -> str:
    return _LIST_MARK.sub(r"\1\\", markdown_text(line))


def _table(grid: Grid) -> str:
    return "\n".join(map(_row, zip(*map(_cells, grid.with_labels()))))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _header(column: Column) -> str:
    return f"{column.group}, {column.header}" if column.group else column.header


def _rule(column: Column, width: int) -> str:
    return ":".ljust(width, "-") if column.left else ":".rjust(width, "-")


def _cells(column: Column) -> list[str]:
    """The header, the rule that sets the alignment, and the cells."""
    header, *cells = map(markdown_text, [_header(column), *column.marked()])
    for i in column.alerted():
        cells[i] = f"**{cells[i]}**"
    width = max(4, text_width(header), *map(text_width, cells))
    rule = _rule(column, width)
    return [pad(header, width, column.left), rule, *(pad(c, width, column.left) for c in cells)]
