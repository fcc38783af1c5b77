"""A report as LaTeX floats, or as a bare tabular. They need only the booktabs package.

The type is the largest in which the report fits on a page of the article class, whose text is as
narrow as any in common use.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from lmpy.printing.exports.report import Report, foot_of
from lmpy.printing.exports.widths import (
    LONGEST_WORD,
    Extent,
    ems,
    extents_of,
    head_height,
    line_count,
    row_heights,
    widths_within,
)
from lmpy.printing.grid import CLOSERS, Column, Grid, Heading
from lmpy.printing.tex import TeX, latex_figure, latex_text, with_font_warning
from lmpy.support.errors import LmpyError


class _Type(NamedTuple):
    """A size of type: its command, and its em and the distance between its lines in points."""

    command: str
    em: float
    leading: float


_NORMAL, _SMALL = _Type("", 10, 12), _Type(r"\small", 9.25, 11)
_FOOTNOTE, _SCRIPT = _Type(r"\footnotesize", 8.5, 9.5), _Type(r"\scriptsize", 7.97, 8)
# In points. The text is 345 by 550, of which a little is held back since sizes are estimated.
_PAGE_WIDTH, _PAGE_HEIGHT = 341, 530
_RULE, _CAPTION = 6, 16
# In ems. A table in the smallest type may reach into the margins before it continues below.
_WIDEST, _STAR = 61, 0.47
# A few characters of a word that is too long for a line. An accent stays with its letter.
_PIECE = re.compile(r".{1,8}[^\w(]*", re.DOTALL)


class _LatexSetting(NamedTuple):
    """A way to set a report: its size of type, and whether columns are close and text wraps."""

    type: _Type
    is_tight: bool = False
    wraps: bool = False

    @property
    def room(self) -> float:
        """The ems between the margins."""
        return _PAGE_WIDTH / self.type.em

    @property
    def of_notes(self) -> _Type:
        """The type of the lines below the last table."""
        return _SCRIPT if self.type is _SCRIPT else _FOOTNOTE


_SETTINGS = (
    *(
        _LatexSetting(type, tight)
        for type in (_NORMAL, _SMALL, _FOOTNOTE)
        for tight in (False, True)
    ),
    _LatexSetting(_FOOTNOTE, True, True),
    _LatexSetting(_SCRIPT),
    _LatexSetting(_SCRIPT, True, True),
)


class _Tabular(NamedTuple):
    """A grid that fits across a page, with the extents of its columns and their stars."""

    grid: Grid
    extents: list[Extent]
    stars: list[int]

    @classmethod
    def of(cls, grid: Grid) -> "_Tabular":
        return cls(grid, extents_of(grid, True), [c.star_count for c in grid.with_labels()])

    def gaps(self, setting: _LatexSetting) -> list[float]:
        """The ems after each column. Stars hang into them."""
        usual = 2.0 if any(self.stars) else 1.0
        if not setting.is_tight:
            return [usual] * len(self.stars)
        least = list(map(_tight_gap, self.stars))
        spare = setting.room - sum(least) - sum(extent.full for extent in self.extents)
        lacking = sum(max(0.0, usual - gap) for gap in least)
        share = min(1.0, max(0.0, spare) / lacking) if lacking else 0.0
        return [gap + share * max(0.0, usual - gap) for gap in least]

    def widths(self, setting: _LatexSetting) -> list[float]:
        """The ems of each column."""
        if not setting.wraps:
            return [extent.full for extent in self.extents]
        room, least = setting.room - sum(self.gaps(setting)), sum(e.least for e in self.extents)
        # What must reach well into the margins gains nothing by wrapping all that it can.
        return widths_within(self.extents, room if least <= room + 3 else least + 3)

    def width(self, setting: _LatexSetting) -> float:
        """The ems of the whole."""
        return sum(self.widths(setting)) + sum(self.gaps(setting))

    def fills_line(self, setting: _LatexSetting) -> bool:
        """Whether it comes near the margins, or passes them."""
        return self.width(setting) > 0.85 * setting.room

    def heights(self, setting: _LatexSetting) -> tuple[float, list[float]]:
        """The points that the head and the outer rules take, and those of each row."""
        grid, widths, leading = self.grid, self.widths(setting), setting.type.leading
        lines = row_heights(grid, widths) if setting.wraps else [1] * grid.height
        rows = [n * leading + _RULE * (i in grid.rules) for i, n in enumerate(lines)]
        return head_height(grid, widths) * leading + _RULE * (3 + len(grid.spanning_lines())), rows


def _tight_gap(stars: int) -> float:
    return max(0.7, _STAR * stars + 0.15)


def latex(report: Report) -> str:
    """One float, or one a page if the report is longer than that in the smallest type."""
    blocks = [piece for block in report.blocks for piece in _across(block)]
    setting = _best_setting(report, blocks)
    alignment = r"\centering" if len(report.grids) == 1 else r"\raggedright"
    first, *others = _pages(report, blocks, setting)
    floats = [_float([alignment, *_caption(report), *first])]
    floats += [_float([alignment, r"\textit{Continued}\par\smallskip", *page]) for page in others]
    return with_font_warning("\\clearpage\n".join(floats))


def bare_tabular(report: Report) -> str:
    """One tabular for the user's own float, with every line of text in a row below it."""
    if len(report.grids) != 1:
        raise LmpyError(f"bare=True needs a result with one table, not {len(report.grids)}.")
    tabular = _Tabular.of(grid := report.grids[0])
    widths, columns = tabular.widths(_SETTINGS[0]), grid.with_labels()
    space = r"@{\extracolsep{0.5em}}" * any(tabular.stars)
    head, rows = _rows(grid, widths, wraps=False)
    box = rf"p{{{sum(widths) + len(widths) - 1:.1f}em}}"
    notes = [
        rf"\multicolumn{{{len(columns)}}}{{{box}}}{{\footnotesize {latex_text(line)}}} \\"
        for line in report.blocks
        if isinstance(line, str)
    ]
    lines = [rf"\begin{{tabular}}{{{space}{''.join(map(_alignment, columns))}}}", *head]
    lines += [*_ruled(grid, rows, range(grid.height)), *notes, r"\end{tabular}", ""]
    return with_font_warning("\n".join(lines))


def _across(block: str | Grid) -> Sequence[str | _Tabular]:
    """A line as it is, and a grid in pieces that each fit across the paper."""
    if isinstance(block, str):
        return [block]
    whole = _Tabular.of(block)
    if sum(e.least + _tight_gap(n) for e, n in zip(whole.extents, whole.stars)) <= _WIDEST:
        return [whole]
    pieces = block.split(_WIDEST, 0, lambda c: Extent.of(c, True).least + _tight_gap(c.star_count))
    return [_Tabular.of(piece) for piece in pieces]


def _best_setting(report: Report, blocks: list[str | _Tabular]) -> _LatexSetting:
    """The first setting in which all fits on one page, or else the first that fits across."""
    tabulars = [block for block in blocks if isinstance(block, _Tabular)]
    across = (s for s in _SETTINGS if all(t.width(s) <= s.room + 1e-6 for t in tabulars))
    largest = next(across, _SETTINGS[-1])
    if sum(tabular.grid.height for tabular in tabulars) * _SCRIPT.leading > _PAGE_HEIGHT:
        return largest
    room = _PAGE_HEIGHT - _caption_height(report)
    return next((s for s in chain([largest], across) if _height(blocks, s) <= room), largest)


def _height(blocks: list[str | _Tabular], setting: _LatexSetting) -> float:
    heights = (block.heights(setting) for block in blocks if isinstance(block, _Tabular))
    lines = sum(height for _, height in _lines(blocks, setting).values())
    return lines + sum(head + sum(rows) for head, rows in heights)


def _lines(blocks: list[str | _Tabular], setting: _LatexSetting) -> dict[int, tuple[str, float]]:
    """Each line of text by its position among the blocks, with its height in points.

    Notes stand centred below a narrow table, and start at the left edge of a wide one.
    """
    tabulars = [block for block in blocks if isinstance(block, _Tabular)]
    is_wide = len(tabulars) == 1 and tabulars[0].fills_line(setting)
    found, foot = {}, foot_of(blocks)
    for i, line in enumerate(blocks):
        if isinstance(line, str):
            type, text = setting.of_notes if i >= foot else _NORMAL, latex_text(line)
            width = _PAGE_WIDTH / type.em
            if is_wide and i >= foot:
                width = tabulars[0].width(setting) * setting.type.em / type.em
                box = rf"\parbox[t]{{{width:.1f}em}}{{\raggedright\strut {text}\strut}}"
                text = rf"\makebox[\linewidth]{{{box}}}"
            size = type.command and f"{type.command} "
            found[i] = rf"{{{size}{text}\par}}", line_count(line, width) * type.leading + 1
    return found


def _caption_height(report: Report) -> float:
    lines = line_count(f"Table 10: {report.caption}", _PAGE_WIDTH / _NORMAL.em)
    return _CAPTION + lines * _NORMAL.leading if report.caption or report.label else 0


def _float(lines: list[str]) -> str:
    return "\n".join([r"\begin{table}[htbp]", *lines, r"\end{table}", ""])


def _caption(report: Report) -> list[str]:
    if not (report.caption or report.label):
        return []
    label = [rf"\label{{{report.label}}}"] if report.label else []
    return [rf"\caption{{{latex_text(report.caption or '')}}}", *label, r"\smallskip"]


def _pages(report: Report, blocks: list[str | _Tabular], setting: _LatexSetting) -> list[list[str]]:
    pages: list[list[str]] = [[]]
    used = _caption_height(report)
    room = _PAGE_HEIGHT - max(used, _CAPTION)
    for text, height in _pieces(blocks, setting, room):
        if pages[-1] and used + height > _PAGE_HEIGHT:
            pages.append([])
            used = _CAPTION
        pages[-1].append(text)
        used += height
    return pages


def _pieces(
    blocks: list[str | _Tabular], setting: _LatexSetting, room: float
) -> Iterator[tuple[str, float]]:
    """What cannot be parted, each with its height in points."""
    lines = _lines(blocks, setting)
    for i, block in enumerate(blocks):
        yield from [lines[i]] if isinstance(block, str) else _tabulars(block, setting, room)


def _tabulars(
    tabular: _Tabular, setting: _LatexSetting, room: float
) -> Iterator[tuple[str, float]]:
    """The grid as one tabular, or as several that each fit in the room of a page."""
    grid, gaps = tabular.grid, tabular.gaps(setting)
    head, rows = _rows(grid, tabular.widths(setting), setting.wraps)
    columns, space = list(map(_alignment, grid.with_labels())), gaps[0] / 2
    if setting.is_tight:
        columns = ["@{}", *(rf"{c}@{{\hspace{{{gap:.2f}em}}}}" for c, gap in zip(columns, gaps))]
        space = 0.25
    # The width is a guess, so what comes near the margins is centred whatever its true width.
    top = [
        rf"\smallskip{{{setting.type.command}\setlength{{\tabcolsep}}{{{space:g}em}}"
        + (r"\makebox[\linewidth]{%" if tabular.fills_line(setting) else "{%"),
        rf"\begin{{tabular}}{{{''.join(columns)}}}",
        *head,
    ]
    above, heights = tabular.heights(setting)
    for page in _row_ranges(grid, heights, room - above):
        lines = [*top, *_ruled(grid, rows, page), r"\end{tabular}}\par}\smallskip"]
        yield "\n".join(lines), above + sum(heights[page.start : page.stop])


def _row_ranges(grid: Grid, heights: list[float], room: float) -> Iterator[range]:
    """The rows of each page. One with no label stays with the row above it."""
    start, used = 0, 0.0
    for i, height in enumerate(heights):
        used += height
        if used > room and i > start:
            stop = i
            while grid.labels is not None and not grid.labels[stop] and 2 * stop > start + i + 1:
                stop -= 1
            yield range(start, stop)
            start, used = stop, sum(heights[stop : i + 1])
    yield range(start, grid.height)


def _ruled(grid: Grid, rows: list[str], page: range) -> list[str]:
    ruled = {*grid.rules, page.start or None}
    body = [line for i in page for line in ([r"\midrule", rows[i]] if i in ruled else [rows[i]])]
    return [*body, r"\bottomrule"]


def _alignment(column: Column) -> str:
    return "l" if column.left else "r"


def _rows(grid: Grid, widths: list[float], wraps: bool) -> tuple[list[str], list[str]]:
    """The lines of the head, and the rows."""
    columns = (_cells(c, w if wraps else None) for c, w in zip(grid.with_labels(), widths))
    # A star or a bracket that starts a row would be read as part of the line break before it.
    header, *rows = (
        "{}" * row[0].startswith(("*", "[")) + " & ".join(row) + r" \\" for row in zip(*columns)
    )
    spanning = [text for line in grid.spanning_lines() for text in _spanning(line, widths)]
    return [r"\toprule", *spanning, header], rows


def _spanning(line: list[Heading], widths: list[float]) -> list[str]:
    """A row of headings that span columns, and the rules below them."""
    cells, rules = [], []
    for name, run in line:
        room = sum(widths[j] + 1 for j in run)
        text = _wrapped(name, room if " " in name else None, r"\centering")
        cells.append(rf"\multicolumn{{{len(run)}}}{{c}}{{{text}}}")
        rules += [rf"\cmidrule(lr){{{run.start + 1}-{run.stop}}}"] if name else []
    return [" & ".join(cells) + r" \\", " ".join(rules)]


def _wrapped(text: str, width: float | None, alignment: str) -> str:
    """The text, in a box of several lines if it is wider than `width`."""
    if width is None or ems(text) <= width + 1e-9:
        return latex_text(text)
    is_unbroken = not isinstance(text, TeX) and any(ems(w) > LONGEST_WORD for w in text.split())
    pieces = _PIECE.findall(text) if is_unbroken else [text]
    broken = r"\allowbreak{}".join(map(latex_text, pieces))
    return rf"\parbox[b]{{{width:.1f}em}}{{{alignment}\strut {broken}\strut}}"


def _cells(column: Column, width: float | None) -> list[str]:
    if column.left:
        cells = [_wrapped(cell.strip(), width, r"\raggedright") for cell in column.cells]
    else:
        cells = [cell and latex_figure(cell.strip()) for cell in column.cells]
    for i in column.alerted():
        cells[i] = rf"\textbf{{{cells[i]}}}"
    for i, (mark, short) in enumerate(zip(column.marks, column.shortfalls) if column.marks else ()):
        if mark:
            cells[i] += rf"\rlap{{$^{{{mark}}}$}}"
        elif column.cells[i].endswith(CLOSERS):
            cells[i] += r"\kern-0.35em"
        cells[i] += r"\enspace" * short
    side = r"\raggedright" if column.left else r"\raggedleft"
    return [_wrapped(column.header, width, side), *cells]
