"""A table of formatted cells, and its layout as R's console text and as HTML."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import compress, count, groupby, takewhile

LINE_WIDTH = 80
CLOSERS = (")", "]")
_DECIMALS = re.compile(r"\(?<?-?\d+\.(\d+)\)?")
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


def text_width(text: str) -> int:
    """The columns that the text takes on a terminal."""
    if text.isascii():
        return len(text)
    visible = [c for c in text if not unicodedata.combining(c)]
    return len(visible) + sum(unicodedata.east_asian_width(c) in "WF" for c in visible)


def pad(text: str, width: int, left: bool = False) -> str:
    """The text filled with spaces to a width on a terminal."""
    length = len(text) + width - text_width(text)
    return text.ljust(length) if left else text.rjust(length)


def _padded(texts: list[str], width: int, left: bool) -> list[str]:
    """Plain strings, which cost far less to make than cells that remember their values."""
    fill = str.ljust if left else str.rjust
    return [fill(text, len(text) + width - text_width(text)) for text in texts]


def html_text(text: str) -> str:
    """Text that stays text in a notebook, where MathJax would read between dollar signs."""
    return escape(text).replace("$", "<span>$</span>")


@dataclass(frozen=True)
class Column:
    """A header and its cells, right-aligned unless `left` is set.

    With `marks`, such as significance stars, one follows each cell. They and closing brackets
    hang outside the column, so that its decimal points line up. Cells that `alerts` picks stand
    out, except in plain text. Neighbours of one `group` have it as a common heading.
    """

    header: str
    cells: Sequence[str]
    left: bool = False
    marks: Sequence[str] | None = None
    alerts: Sequence[bool] = ()
    group: str = ""

    def alerted(self) -> Iterator[int]:
        """The positions of the cells that stand out."""
        return compress(count(), self.alerts)

    def marked(self) -> list[str]:
        """The cells without padding, each followed by its mark."""
        marks = self.marks or [""] * len(self.cells)
        return [cell.strip() + mark for cell, mark in zip(self.cells, marks)]

    def shortfalls(self) -> list[int]:
        """How many decimals each cell has fewer than the longest. Only numbers have any."""
        found = [_DECIMALS.fullmatch(cell) for cell in self.cells]
        most = max((len(one[1]) for one in found if one), default=0)
        return [most - len(one[1]) if one else 0 for one in found]

    def width(self) -> int:
        """The columns that it takes on a terminal."""
        return max(map(text_width, self.texts()))

    def texts(self) -> list[str]:
        """The header and the cells as plain text."""
        if self.marks is None:
            return [self.header, *self.cells]
        room = max([1, *map(len, self.marks)])
        hung = [
            cell + mark.ljust(room + short - cell.endswith(CLOSERS))
            for cell, mark, short in zip(self.cells, self.marks, self.shortfalls())
        ]
        return [self.header + " " * room, *hung]

    def html(self) -> list[str]:
        """The contents of the header and the cells in HTML."""
        texts = [html_text(text.strip()) for text in (self.header, *self.cells)]
        for i in self.alerted():
            texts[i + 1] = f'<strong style="{_ALERT}">{texts[i + 1]}</strong>'
        if self.marks is None:
            return texts
        return [
            f'{text}<span style="display:inline-block;text-align:left;margin-right:{short}ch;'
            f'width:{1.2 if text.endswith(CLOSERS) else 1.6}em">{html_text(mark)}</span>'
            for text, mark, short in zip(texts, ["", *self.marks], [0, *self.shortfalls()])
        ]


@dataclass(frozen=True)
class Grid:
    """Columns of text, with optional row labels. Too wide a grid continues below, as in R.

    A table for a paper has `rules`: a line above each of these rows, and at its top and bottom.
    """

    columns: Sequence[Column]
    labels: Sequence[str] | None = None
    gap: int = 1
    rules: Sequence[int] = ()
    is_vector: bool = False

    @classmethod
    def vector(cls, names: Sequence[str], cells: Sequence[str], gap: int = 1) -> "Grid":
        """R's layout of a named vector: names above values, all of one width."""
        width = max(map(text_width, [*names, *cells]), default=0)
        columns = [Column(name, [pad(cell, width)]) for name, cell in zip(names, cells)]
        return cls(columns, gap=gap, is_vector=True)

    @property
    def height(self) -> int:
        """The number of rows, without the header."""
        return len(self.columns[0].cells if self.columns else self.labels or ())

    def width(self, gap: int) -> int:
        """The characters in a row, with `gap` more for each column."""
        return sum(column.width() + gap for column in self.with_labels())

    def with_labels(self) -> list[Column]:
        """The columns, after one for the labels if there are any."""
        stub = [] if self.labels is None else [Column("", self.labels, left=True)]
        return [*stub, *self.columns]

    def groups(self) -> list[tuple[str, int]]:
        """The headings above the headers and the columns that each spans, if there are any."""
        names = [column.group for column in self.with_labels()]
        return [(name, len(list(run))) for name, run in groupby(names)] if any(names) else []

    def bands(self) -> Iterator["Grid"]:
        """The pieces that R prints one below the other."""
        margin = max(map(text_width, self.labels or ()), default=0)
        # A matrix must stay short of the line's last column; a vector may reach it.
        limit = LINE_WIDTH if self.labels is None else LINE_WIDTH - 1
        return (replace(self, columns=b) for b in _fill(self.columns, limit - margin, self.gap))

    def split(self, width: int, gap: int) -> list["Grid"]:
        """Pieces that fit across a page, each with the columns of text that name the rows."""
        if self.width(gap) <= width:
            return [self]
        names = list(takewhile(lambda column: column.left, self.columns[:-1]))
        room = width - replace(self, columns=names).width(gap)
        pieces = _fill(self.columns[len(names) :], max(room, width // 3), gap)
        return [replace(self, columns=[*names, *piece]) for piece in pieces]

    def text(self) -> str:
        """The grid as R prints it."""
        return "\n".join(line for band in self.bands() for line in band._lines())

    def _lines(self) -> list[str]:
        columns, space = self.with_labels(), " " * self.gap
        texts = [column.texts() for column in columns]
        widths = [max(map(text_width, column)) for column in texts]
        headings = self._fit_groups(widths)
        padded = [_padded(text, n, c.left) for c, text, n in zip(columns, texts, widths)]
        end = space if self.labels is None else ""
        rows = [space.join(row) + end for row in zip(*padded)]
        if not self.rules:
            return rows
        double, single = (c * text_width(rows[0]) for c in "=-")
        lines = [double, *headings, rows[0].rstrip()]
        for i, row in enumerate(rows[1:]):
            lines += [single, row.rstrip()] if i in self.rules else [row.rstrip()]
        return [*lines, double]

    def _fit_groups(self, widths: list[int]) -> list[str]:
        """The line of the groups' headings, if any. It widens columns that are too narrow."""
        headings, start = [], 0
        for name, span in self.groups():
            room = sum(widths[start : start + span]) + self.gap * (span - 1)
            widths[start] += max(0, text_width(name) - room)
            headings.append(pad(" " * ((room - text_width(name)) // 2) + name, room, True))
            start += span
        return [(" " * self.gap).join(headings).rstrip()] if headings else []

    def html(self) -> str:
        """The grid in HTML, in the page's colours. A long vector wraps, as it does in text."""
        tables = [band._table() for band in (self.bands() if self.is_vector else [self])]
        return f'<div style="overflow-x:auto">{"".join(tables)}</div>'

    def _table(self) -> str:
        columns = self.with_labels()
        labels = len(columns) - len(self.columns)
        table, head, stripe = _PAPER_STYLES if self.rules else ("",) * 3
        rows = []
        for i, row in enumerate(zip(*(column.html() for column in columns))):
            look = _PADDING + (";border-top:1px solid" if i - 1 in self.rules else "")
            cells = [
                _html_cell("td" if i and j >= labels else "th", text, columns[j].left, look)
                for j, text in enumerate(row)
            ]
            rows.append(f"<tr{stripe}>{''.join(cells)}</tr>")
        headings = "".join(
            f'<th colspan="{span}" style="text-align:center{_PADDING}">{html_text(name)}</th>'
            for name, span in self.groups()
        )
        above = f"<tr{stripe}>{headings}</tr>" if headings else ""
        return (
            '<table style="margin:0.3em 0;table-layout:auto;'
            f'font-variant-numeric:tabular-nums{table}"><thead{head}>'
            f"{above}{''.join(rows[:1])}</thead><tbody>{''.join(rows[1:])}</tbody></table>"
        )


def _fill(columns: Sequence[Column], room: int, gap: int) -> Iterator[list[Column]]:
    """The columns, as many at a time as there is room for. A group is never parted."""
    band: list[Column] = []
    used = 0
    for _, run in groupby(enumerate(columns), lambda entry: entry[1].group or entry[0]):
        group = [column for _, column in run]
        width = sum(column.width() + gap for column in group)
        if band and used + width > room:
            yield band
            band, used = [], 0
        band += group
        used += width
    yield band


def _html_cell(tag: str, content: str, left: bool, look: str) -> str:
    style = f"text-align:{'left' if left else 'right'};white-space:nowrap{look}"
    return f'<{tag} style="{style}">{content}</{tag}>'
