"""A report as a Word document, with real tables that are ruled as a journal's are."""

from typing import Any

from lmpy.printing.exports.report import Report
from lmpy.printing.grid import CLOSERS, Column, Grid
from lmpy.support.errors import LmpyError

try:
    import docx
    from docx.enum.section import WD_ORIENT
    from docx.enum.table import WD_TABLE_ALIGNMENT
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls
    from docx.shared import Inches, Pt, RGBColor
except ImportError as error:
    raise LmpyError('to_docx() needs python-docx: pip install "lmpy[office]".') from error

_FONT = "Times New Roman"
# In ems: a digit or star of that font, its bracket, and room for a character if it is substituted.
_DIGIT, _BRACKET, _CHARACTER = 0.5, 0.33, 0.66
_GAP = 3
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
            _add_table(document, band, points)
            after_table = True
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


def _add_table(document: Any, grid: Grid, points: int) -> None:
    columns = grid.with_labels()
    table = document.add_table(0, len(columns))
    table.alignment, table.autofit = WD_TABLE_ALIGNMENT.LEFT, False
    widths = [column.width() + _GAP for column in columns]
    scale = min(points * _CHARACTER, _LANDSCAPE / max(sum(widths), 1))
    for target, width in zip(table.columns, widths):
        target.width = Pt(width * scale)
    style = document.styles["Table Text"].style_id
    if groups := grid.groups():
        _add_groups(table, groups, style)
    texts = [[column.header, *column.marked()] for column in columns]
    bold = [set(column.alerted()) for column in columns]
    indents = [_indents(column) for column in columns]
    for i, row in enumerate(zip(*texts), -1):
        top = 4 if i in grid.rules else 8 if i < 0 and not groups else 0
        for j, (cell, text) in enumerate(zip(_add_row(table, i < 0), row)):
            paragraph = _write(cell, text, style, i in bold[j])
            if not columns[j].left:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if indents[j]:
                paragraph.paragraph_format.right_indent = Pt(points * indents[j][i + 1])
            _rule(cell, top, 8 if i == grid.height - 1 else 0)


def _add_row(table: Any, is_heading: bool) -> Any:
    """The cells of a new row. A heading is repeated on each page."""
    row = table.add_row()
    if is_heading:
        row._tr.get_or_add_trPr().append(parse_xml(f"<w:tblHeader {nsdecls('w')}/>"))
    return row.cells


def _add_groups(table: Any, groups: list[tuple[str, int]], style: str) -> None:
    cells, start = _add_row(table, True), 0
    for name, span in groups:
        merged = cells[start].merge(cells[start + span - 1])
        _write(merged, name, style, False).alignment = WD_ALIGN_PARAGRAPH.CENTER
        _rule(merged, 8, 4 if name else 0)
        start += span


def _write(cell: Any, text: str, style: str, bold: bool) -> Any:
    paragraph = cell.paragraphs[0]
    # Setting a style by name searches all the document's styles, for every cell.
    paragraph._p.style = style
    run = paragraph.add_run(_clean(text))
    if bold:
        run.bold = True
    return paragraph


def _indents(column: Column) -> list[float]:
    """The ems to leave right of the header and each cell, so that decimal points line up."""
    if not column.marks:
        return []
    room = max(_BRACKET, _DIGIT * max(map(len, column.marks)))
    return [room] + [
        max(0, room + _DIGIT * (short - len(mark)) - _BRACKET * cell.endswith(CLOSERS))
        for cell, mark, short in zip(column.cells, column.marks, column.shortfalls())
    ]


def _rule(cell: Any, top: int, bottom: int) -> None:
    """Draw lines above and below, in eighths of a point. python-docx leaves these to XML."""
    sides = {"top": top, "bottom": bottom}
    lines = "".join(f'<w:{side} w:val="single" w:sz="{n}"/>' for side, n in sides.items() if n)
    if lines:
        borders = parse_xml(f"<w:tcBorders {nsdecls('w')}>{lines}</w:tcBorders>")
        cell._tc.get_or_add_tcPr().append(borders)
