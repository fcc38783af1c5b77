"""A report as LaTeX floats, which need only the booktabs package."""

from collections.abc import Iterator
from itertools import accumulate

from lmpy.printing.exports.latex_text import latex_figure, latex_text
from lmpy.printing.exports.report import Report
from lmpy.printing.grid import CLOSERS, Column, Grid

# The article class's page, in lines and in digits. A float that is longer loses its end.
_PAGE_LINES = 42
_PAGE_WIDTH = 69
# How many digits fit on a line at each size. The smallest may reach into the margins.
_SIZES = {"": _PAGE_WIDTH, r"\small": 75, r"\footnotesize": 81, r"\scriptsize": 122}
_GAP = 2


def latex(report: Report) -> str:
    """One float, or one a page if the report is longer than that."""
    alignment = r"\centering" if len(report.grids) == 1 else r"\raggedright"
    first, *others = _pages(report)
    floats = [_float([alignment, *_caption(report), *first])]
    floats += [_float([alignment, r"\textit{Continued}\par\smallskip", *page]) for page in others]
    return "\\clearpage\n".join(floats)


def _float(lines: list[str]) -> str:
    return "\n".join([r"\begin{table}[htbp]", *lines, r"\end{table}", ""])


def _caption(report: Report) -> list[str]:
    if not (report.caption or report.label):
        return []
    label = [rf"\label{{{report.label}}}"] if report.label else []
    return [rf"\caption{{{latex_text(report.caption or '')}}}", *label, r"\smallskip"]


def _pages(report: Report) -> list[list[str]]:
    pages: list[list[str]] = [[]]
    used = 0
    for text, height in _pieces(report):
        if used and used + height > _PAGE_LINES:
            pages.append([])
            used = 0
        pages[-1].append(text)
        used += height
    return pages


def _pieces(report: Report) -> Iterator[tuple[str, int]]:
    """What cannot be parted, each with its height in lines."""
    foot = report.foot
    for i, block in enumerate(report.blocks):
        if isinstance(block, str):
            size = r"\footnotesize " if i >= foot else ""
            yield rf"{{{size}{latex_text(block)}\par}}", len(block) // _PAGE_WIDTH + (i < foot)
            continue
        for band in block.split(max(_SIZES.values()), _GAP):
            yield from _tabulars(band)


def _tabulars(grid: Grid) -> Iterator[tuple[str, int]]:
    """The grid as one tabular, or as several that each fit on a page."""
    columns, width = grid.with_labels(), grid.width(_GAP)
    header, *rows = (" & ".join(row) + r" \\" for row in zip(*map(_cells, columns)))
    # A star that starts a row would be read as part of the line break before it.
    rows = ["{}" + row if row.startswith("*") else row for row in rows]
    size = next((name for name, room in _SIZES.items() if width <= room), r"\scriptsize")
    # Stars hang into the space between the columns.
    space = 1 if any(any(column.marks or ()) for column in columns) else 0.5
    # The width is a guess, so what comes near the margins is centred whatever its true width.
    top = [
        rf"\smallskip{{{size}\setlength{{\tabcolsep}}{{{space}em}}"
        + (r"\makebox[\linewidth]{%" if width > _PAGE_WIDTH - 10 else "{%"),
        rf"\begin{{tabular}}{{{''.join('l' if column.left else 'r' for column in columns)}}}",
        r"\toprule",
        *_group_lines(grid),
        header,
    ]
    for page in _row_ranges(grid):
        body, ruled = [], {*grid.rules, page.start or None}
        for i in page:
            body += [r"\midrule", rows[i]] if i in ruled else [rows[i]]
        bottom = [r"\bottomrule", r"\end{tabular}}\par}\smallskip"]
        yield "\n".join([*top, *body, *bottom]), len(page) + 2


def _row_ranges(grid: Grid) -> Iterator[range]:
    """The rows of each page. One with no label stays with the row above it."""
    start, room = 0, _PAGE_LINES - 4
    while grid.height - start > room:
        stop = start + room
        while grid.labels is not None and not grid.labels[stop] and stop > start + room // 2:
            stop -= 1
        yield range(start, stop)
        start = stop
    yield range(start, grid.height)


def _group_lines(grid: Grid) -> list[str]:
    if not (groups := grid.groups()):
        return []
    cells = [rf"\multicolumn{{{n}}}{{c}}{{{latex_text(name)}}}" for name, n in groups]
    ends = accumulate(n for _, n in groups)
    rules = [
        rf"\cmidrule(lr){{{end - n + 1}-{end}}}" for (name, n), end in zip(groups, ends) if name
    ]
    return [" & ".join(cells) + r" \\", " ".join(rules)]


def _cells(column: Column) -> list[str]:
    cells = [(latex_text if column.left else latex_figure)(c.strip()) for c in column.cells]
    for i in column.alerted():
        cells[i] = rf"\textbf{{{cells[i]}}}"
    for i, (mark, short) in enumerate(zip(column.marks or (), column.shortfalls())):
        if mark:
            cells[i] += rf"\rlap{{$^{{{mark}}}$}}"
        elif column.cells[i].endswith(CLOSERS):
            cells[i] += r"\kern-0.35em"
        cells[i] += r"\enspace" * short
    return [latex_text(column.header), *cells]
