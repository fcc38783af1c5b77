"""A report as a Word document, with real tables that are ruled as a journal's are."""

import math
from collections.abc import Sequence
from html import escape
from itertools import repeat
from typing import Any, NamedTuple

from lmpy.printing.exports.report import Report, foot_of
from lmpy.printing.exports.widths import (
    DIGIT,
    Extent,
    extents_of,
    head_height,
    line_count,
    row_heights,
    widths_within,
)
from lmpy.printing.grid import CLOSERS, Column, Grid, Heading
from lmpy.support.errors import LmpyError

try:
    import docx
    from docx.enum.section import WD_ORIENT
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls
    from docx.shared import Inches, Pt, RGBColor
except ImportError as error:
    raise LmpyError('to_docx() needs python-docx: pip install "lmpy[office]".') from error

_FONT = "Times New Roman"
# In ems of that font: a bracket, and the cell's margins on both sides together.
_BRACKET, _MARGINS = 0.33, 0.5
# Where the font is missing, its substitute may be this much wider.
_SUBSTITUTE = 1.28
_LEADING = 1.17
_TWIPS = 20  # to a point
_THICK, _THIN = 8, 4  # in eighths of a point
# The page between its margins, in points.
_SHORT_SIDE, _LONG_SIDE = 468, 648
_TEXT_POINTS, _CAPTION_POINTS = 10, 11
# So that an estimate stays next to its error when its label takes two lines.
_AT_BOTTOM = '<w:vAlign w:val="bottom"/>'
_NO_CONTROLS = dict.fromkeys([*range(32), 0xFFFE, 0xFFFF], " ")


class _WordSetting(NamedTuple):
    """A way to set a report. `spacing` is the points above and below the text of each cell."""

    is_landscape: bool
    points: int
    wraps: bool
    spacing: float

    @property
    def page(self) -> tuple[int, int]:
        """The width and the height of the text, in points."""
        return (_LONG_SIDE, _SHORT_SIDE) if self.is_landscape else (_SHORT_SIDE, _LONG_SIDE)

    @property
    def room(self) -> float:
        """The ems across the page, even in a substitute font."""
        return self.page[0] / self.points / _SUBSTITUTE

    @property
    def note_points(self) -> int:
        """The size of the lines below the last table."""
        return min(9, self.points)


_SETTINGS = [
    _WordSetting(is_landscape, points, wraps, spacing)
    for is_landscape in (False, True)
    for points, wraps in ((10, False), (9, False), (9, True), (8, True), (7, True))
    if is_landscape or points > 7
    for spacing in (2, 0.5)
]


class _WordTable(NamedTuple):
    """A grid that fits across a page, with the extents of its columns and the ems beside each."""

    grid: Grid
    extents: list[Extent]
    gaps: list[float]

    @classmethod
    def of(cls, grid: Grid) -> "_WordTable":
        return cls(grid, extents_of(grid), list(map(_gap, grid.with_labels())))

    def widths(self, setting: _WordSetting) -> list[float]:
        """The ems of each column's text."""
        room = setting.room - sum(self.gaps) if setting.wraps else math.inf
        return widths_within(self.extents, room)

    def fits_across(self, setting: _WordSetting) -> bool:
        """Whether it stays between the margins."""
        return sum(self.widths(setting)) + sum(self.gaps) <= setting.room + 1e-6

    def height(self, setting: _WordSetting) -> float:
        """The points that it takes."""
        grid, widths = self.grid, self.widths(setting)
        lines = head_height(grid, widths) + sum(row_heights(grid, widths))
        rows = grid.height + 1 + len(grid.spanning_lines())
        return lines * _LEADING * setting.points + rows * 2 * setting.spacing + 12

    def twips(self, setting: _WordSetting) -> list[int]:
        """The width of each column. Spare room on the page goes between the columns."""
        sizes = [width + gap for width, gap in zip(self.widths(setting), self.gaps)]
        spare = min(1.0, max(0.0, setting.room - sum(sizes)) / len(sizes))
        scale = _TWIPS * setting.page[0] / max(setting.room, sum(sizes))
        return [int((size + spare) * scale) for size in sizes]


def _gap(column: Column) -> float:
    return _MARGINS + _overhang(column)


def _overhang(column: Column) -> float:
    """The ems that stars and closing brackets take to the right of the numbers."""
    return max(_BRACKET, DIGIT * column.star_count) if column.marks else 0


def write_word(report: Report, path: Any) -> None:
    """Write the document, on one page if it can be. The pages lie on their side if they must."""
    blocks = [piece for block in report.blocks for piece in _across(block)]
    setting, is_one_page = _best_setting(report, blocks)
    document = _document(setting, is_one_page)
    if report.caption:
        document.add_paragraph(_clean(report.caption), "Caption")
    foot, after_table = foot_of(blocks), False
    for i, block in enumerate(blocks):
        if isinstance(block, str):
            look = document.add_paragraph(_clean(block), "Table Note" if i >= foot else None)
            look.paragraph_format.keep_with_next = i < foot
            look.paragraph_format.space_before = Pt(6 * after_table)
        else:
            if after_table:  # or Word would join the two tables
                document.add_paragraph()
            table = _table(block.grid, block.twips(setting), setting)
            document.element.body.sectPr.addprevious(parse_xml(table))
        after_table = not isinstance(block, str)
    if after_table:  # a document must end with a paragraph
        document.add_paragraph()
    document.save(path)


def _across(block: str | Grid) -> Sequence[str | _WordTable]:
    """A line as it is, and a grid in pieces that each fit across a page."""
    if isinstance(block, str):
        return [block]
    pieces = block.split(_SETTINGS[-1].room, 0, lambda c: Extent.of(c).least + _gap(c))
    return list(map(_WordTable.of, pieces))


def _best_setting(report: Report, blocks: list[str | _WordTable]) -> tuple[_WordSetting, bool]:
    """The first setting that fits across, preferring one that also fits on one page, if it does."""
    tables = [block for block in blocks if isinstance(block, _WordTable)]
    settings = [s for s in _SETTINGS if all(t.fits_across(s) for t in tables)] or _SETTINGS[-2:]
    if sum(table.grid.height for table in tables) * _SETTINGS[-1].points < _LONG_SIDE:
        for setting in settings:
            if _height(report, blocks, setting) <= setting.page[1]:
                return setting, True
    return settings[0], False


def _height(report: Report, blocks: list[str | _WordTable], setting: _WordSetting) -> float:
    def of_text(text: str, points: int) -> float:
        return line_count(text, setting.page[0] / points / _SUBSTITUTE) * _LEADING * points + 2

    points = setting.note_points if foot_of(report.blocks) == len(report.grids) else _TEXT_POINTS
    heights = (of_text(b, points) if isinstance(b, str) else b.height(setting) for b in blocks)
    return sum(heights) + of_text(report.caption or "", _CAPTION_POINTS) + 6


def _clean(text: str) -> str:
    return text.translate(_NO_CONTROLS).strip()


def _document(setting: _WordSetting, is_one_page: bool) -> Any:
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    page = document.sections[0]
    page.left_margin = page.right_margin = Inches(1)
    if setting.is_landscape:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    styles: Any = document.styles
    for name in ("Table Text", "Table Note"):
        styles.add_style(name, styles["Normal"].type).base_style = styles["Normal"]
    sizes = {"Normal": _TEXT_POINTS, "Caption": _CAPTION_POINTS}
    sizes |= {"Table Text": setting.points, "Table Note": setting.note_points}
    for name, points in sizes.items():
        font, spacing = styles[name].font, styles[name].paragraph_format
        font.name, font.size, font.color.rgb = _FONT, Pt(points), RGBColor(0, 0, 0)
        spacing.space_after, spacing.line_spacing = Pt(2), 1
    in_table = styles["Table Text"].paragraph_format
    in_table.space_before = in_table.space_after = Pt(setting.spacing)
    in_table.keep_with_next = is_one_page  # so that it stays whole when it is pasted into a paper
    styles["Caption"].paragraph_format.space_after = Pt(6)
    styles["Caption"].paragraph_format.keep_with_next = True
    return document


def _table(grid: Grid, widths: list[int], setting: _WordSetting) -> str:
    """The table as XML, since python-docx has no call for rules or for a repeated heading."""
    columns, spanning, points = grid.with_labels(), grid.spanning_lines(), setting.points
    margin = f'w:w="{int(_MARGINS / 2 * points * _TWIPS)}" w:type="dxa"'
    rules = [_rules(0 if spanning else _THICK, 0)]
    rules += [
        _rules(_THIN * (i in grid.rules), _THICK * (i == grid.height - 1))
        for i in range(grid.height)
    ]
    rules = [rule + _AT_BOTTOM * setting.wraps for rule in rules]
    cells = (_cells(column, width, rules, points) for column, width in zip(columns, widths))
    header, *rows = map("".join, zip(*cells))
    headings = [*(_spanning_cells(line, i == 0) for i, line in enumerate(spanning)), header]
    return "".join(
        [
            f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblStyle w:val="TableNormal"/>',
            f'<w:tblW w:w="{sum(widths)}" w:type="dxa"/><w:tblLayout w:type="fixed"/>',
            f"<w:tblCellMar><w:left {margin}/><w:right {margin}/></w:tblCellMar></w:tblPr>",
            *("<w:tblGrid>", *(f'<w:gridCol w:w="{n}"/>' for n in widths), "</w:tblGrid>"),
            *(f"<w:tr><w:trPr><w:tblHeader/></w:trPr>{row}</w:tr>" for row in headings),
            *(f"<w:tr>{row}</w:tr>" for row in rows),
            "</w:tbl>",
        ]
    )


def _cells(column: Column, width: int, rules: list[str], points: int) -> list[str]:
    """The header and the cells of one column."""
    texts, alerted = [column.header, *column.marked()], set(column.alerted())
    align = f'<w:jc w:val="{"left" if column.left else "right"}"/>'
    looks = [f'<w:ind w:right="{int(ems * points * _TWIPS)}"/>{align}' for ems in _indents(column)]
    return [
        _cell(text, f'<w:tcW w:w="{width}" w:type="dxa"/>{rule}', look, i in alerted)
        for i, (text, rule, look) in enumerate(zip(texts, rules, looks or repeat(align)), -1)
    ]


def _spanning_cells(line: list[Heading], is_top: bool) -> str:
    """Headings that span columns. Each has its rule on its paragraph, to part it from the next."""
    rule = f'<w:pBdr><w:bottom w:val="single" w:sz="{_THIN}" w:space="1"/></w:pBdr>'
    centred = '<w:ind w:left="40" w:right="40"/><w:jc w:val="center"/>'
    top = _rules(_THICK * is_top, 0) + _AT_BOTTOM
    return "".join(
        _cell(name, f'<w:gridSpan w:val="{len(run)}"/>{top}', rule * bool(name) + centred)
        for name, run in line
    )


def _cell(text: str, frame: str, look: str, bold: bool = False) -> str:
    font = "<w:rPr><w:b/></w:rPr>" if bold else ""
    return (
        f"<w:tc><w:tcPr>{frame}</w:tcPr>"
        f'<w:p><w:pPr><w:pStyle w:val="TableText"/>{look}</w:pPr>'
        f"<w:r>{font}<w:t>{escape(_clean(text))}</w:t></w:r></w:p></w:tc>"
    )


def _indents(column: Column) -> list[float]:
    """The ems to leave right of the header and each cell, so that decimal points line up."""
    if not column.marks:
        return []
    room = _overhang(column)
    return [room] + [
        max(0, room + DIGIT * (short - len(mark)) - _BRACKET * cell.endswith(CLOSERS))
        for cell, mark, short in zip(column.cells, column.marks, column.shortfalls)
    ]


def _rules(top: int, bottom: int) -> str:
    sides = {"top": top, "bottom": bottom}
    lines = "".join(f'<w:{side} w:val="single" w:sz="{n}"/>' for side, n in sides.items() if n)
    return lines and f"<w:tcBorders>{lines}</w:tcBorders>"
