"""A report as a Word document, with real tables that are ruled as a journal's are."""

from html import escape
from itertools import repeat
from typing import Any

from lmpy.printing.exports.report import Report
from lmpy.printing.grid import CLOSERS, Column, Grid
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
# In ems: a digit or star of that font, its bracket, and room for a character if it is substituted.
_DIGIT, _BRACKET, _CHARACTER = 0.5, 0.33, 0.66
_GAP = 3
_TWIPS = 20  # to a point
_THICK, _THIN = 8, 4  # in eighths of a point
# Between the margins, in points.
_PORTRAIT, _LANDSCAPE = 468, 648
_LARGEST, _SMALLEST = 10, 8
_MOST_CHARACTERS = 156
_NO_CONTROLS = dict.fromkeys([*range(32), 0xFFFE, 0xFFFF], " ")


def write_word(report: Report, path: Any) -> None:
    """Write the document. Its pages lie on their side if a table needs that."""
    ems = _CHARACTER * max((grid.width(_GAP) for grid in report.grids), default=1)
    page = _PORTRAIT if ems * _SMALLEST <= _PORTRAIT else _LANDSCAPE
    points = max(_SMALLEST, min(_LARGEST, int(page / max(ems, 1))))
    document = _document(page == _LANDSCAPE, points)
    if report.caption:
        document.add_paragraph(_clean(report.caption), "Caption")
    foot, after_table = report.foot, False
    for i, block in enumerate(report.blocks):
        if isinstance(block, str):
            look = document.add_paragraph(_clean(block), "Table Note" if i >= foot else None)
            look.paragraph_format.keep_with_next = i < foot
            look.paragraph_format.space_before = Pt(6 * after_table)
            after_table = False
            continue
        for band in block.split(_MOST_CHARACTERS, _GAP):
            if after_table:  # or Word would join the two tables
                document.add_paragraph()
            document.element.body.sectPr.addprevious(parse_xml(_table(band, points)))
            after_table = True
    if after_table:  # a document must end with a paragraph
        document.add_paragraph()
    document.save(path)


def _clean(text: str) -> str:
    return text.translate(_NO_CONTROLS).strip()


def _document(is_wide: bool, table_points: int) -> Any:
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    page = document.sections[0]
    page.left_margin = page.right_margin = Inches(1)
    if is_wide:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    styles: Any = document.styles
    for name in ("Table Text", "Table Note"):
        styles.add_style(name, styles["Normal"].type).base_style = styles["Normal"]
    sizes = {"Normal": _LARGEST, "Caption": 11, "Table Text": table_points, "Table Note": 9}
    for name, points in sizes.items():
        font, spacing = styles[name].font, styles[name].paragraph_format
        font.name, font.size, font.color.rgb = _FONT, Pt(points), RGBColor(0, 0, 0)
        spacing.space_after, spacing.line_spacing = Pt(2), 1
    styles["Table Text"].paragraph_format.space_before = Pt(2)
    styles["Caption"].paragraph_format.space_after = Pt(6)
    styles["Caption"].paragraph_format.keep_with_next = True
    return document


def _table(grid: Grid, points: int) -> str:
    """The table as XML, since python-docx has no call for rules or for a repeated heading."""
    columns, groups = grid.with_labels(), grid.groups()
    sizes = [column.width() + _GAP for column in columns]
    scale = _TWIPS * min(points * _CHARACTER, _LANDSCAPE / max(sum(sizes), 1))
    widths = [int(size * scale) for size in sizes]
    rules = [_rules(0 if groups else _THICK, 0)]
    rules += [
        _rules(_THIN * (i in grid.rules), _THICK * (i == grid.height - 1))
        for i in range(grid.height)
    ]
    cells = (_cells(column, width, rules, points) for column, width in zip(columns, widths))
    header, *rows = map("".join, zip(*cells))
    headings = [_group_cells(groups), header] if groups else [header]
    return "".join(
        [
            f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblStyle w:val="TableNormal"/>',
            f'<w:tblW w:w="{sum(widths)}" w:type="dxa"/><w:tblLayout w:type="fixed"/></w:tblPr>',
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


def _group_cells(groups: list[tuple[str, int]]) -> str:
    centred = '<w:jc w:val="center"/>'
    return "".join(
        _cell(name, f'<w:gridSpan w:val="{span}"/>{_rules(_THICK, _THIN * bool(name))}', centred)
        for name, span in groups
    )


def _cell(text: str, frame: str, look: str, bold: bool = False) -> str:
    font = "<w:rPr><w:b/></w:rPr>" if bold else ""
    return (
        f'<w:tc><w:tcPr>{frame}</w:tcPr><w:p><w:pPr><w:pStyle w:val="TableText"/>{look}</w:pPr>'
        f"<w:r>{font}<w:t>{escape(_clean(text))}</w:t></w:r></w:p></w:tc>"
    )


def _indents(column: Column) -> list[float]:
    """The ems to leave right of the header and each cell, so that decimal points line up."""
    if not column.marks:
        return []
    room = max(_BRACKET, _DIGIT * max(map(len, column.marks)))
    return [room] + [
        max(0, room + _DIGIT * (short - len(mark)) - _BRACKET * cell.endswith(CLOSERS))
        for cell, mark, short in zip(column.cells, column.marks, column.shortfalls())
    ]


def _rules(top: int, bottom: int) -> str:
    sides = {"top": top, "bottom": bottom}
    lines = "".join(f'<w:{side} w:val="single" w:sz="{n}"/>' for side, n in sides.items() if n)
    return lines and f"<w:tcBorders>{lines}</w:tcBorders>"
