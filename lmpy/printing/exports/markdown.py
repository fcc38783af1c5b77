"""A report as Markdown, with pipe tables."""

import re
from dataclasses import replace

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
_PAGE_WIDTH = 84
_RULE = re.compile(r"(\| (:-+|-+:) )+\|")
# What Pandoc would turn into citations, dashes and curled quotation marks.
_TYPOGRAPHY = re.compile(r"""[@'"]|-(?=-)""")
_LIST_MARK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+](?: |-|$)))")


def markdown(report: Report) -> str:
    """The caption in bold, then each line and table as a paragraph."""
    title = (report.caption or "").strip()
    blocks = [_line(block) if isinstance(block, str) else _table(block) for block in report.blocks]
    return "\n\n".join([f"**{markdown_text(title)}**", *blocks] if title else blocks) + "\n"


def pandoc_markdown(report: Report) -> str:
    """The Markdown that Quarto sets on pages. A table that is wider than one continues below."""
    blocks: list[str | Grid] = []
    for block in report.blocks:
        blocks += [block] if isinstance(block, str) else block.without_outer().split(_PAGE_WIDTH, 3)
    return "\n".join(map(_for_pandoc, markdown(replace(report, blocks=blocks)).splitlines()))


def _for_pandoc(line: str) -> str:
    if _RULE.fullmatch(line):
        # Pandoc shares out the page in proportion to the dashes, which must allow for the padding.
        return re.sub("-+", r"\g<0>---", line)
    return _TYPOGRAPHY.sub(r"\\\g<0>", line)


def markdown_text(text: str) -> str:
    """Text with no emphasis, link, tag, mathematics or end of a cell in it."""
    return text.translate(_ESCAPES)


def _line(line: str) -> str:
    return _LIST_MARK.sub(r"\1\\", markdown_text(line))


def _table(grid: Grid) -> str:
    columns = map(_cells, grid.without_outer().with_labels())
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns))


def _cells(column: Column) -> list[str]:
    """The header, the rule that sets the alignment, and the cells."""
    header = f"{column.group}, {column.header}" if column.group else column.header
    header, *cells = map(markdown_text, [header, *column.marked()])
    for i in column.alerted():
        cells[i] = f"**{cells[i]}**"
    width = max(4, text_width(header), *map(text_width, cells))
    rule = ":".ljust(width, "-") if column.left else ":".rjust(width, "-")
    return [pad(header, width, column.left), rule, *(pad(c, width, column.left) for c in cells)]
