"""A table of formatted cells, and its layout as R's console text, HTML, LaTeX and Markdown."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import compress, count

from lmpy.printing.markup import latex_figure, latex_text, markdown_text

LINE_WIDTH = 80
_CLOSERS = (")", "]")
_ALERT = "background:#ffe08a;color:#000;padding:0.1em 0.4em;border-radius:0.25em"
# A table for a paper: its frame, head, rows and cells. A notebook's own stripes would part each
# estimate from its standard error, and its rule would part the two lines of a heading.
_PAPER_STYLES = (
    ";border-collapse:collapse;border-top:2px solid;border-bottom:2px solid",
    ' style="border:none"',
    ' style="background:none"',
    ";padding:0.25em 0.5em",
)


def text_width(text: str) -> int:
    """The columns that the text takes on a terminal."""
    if text.isascii():
        return len(text)
    visible = [c for c in text if not unicodedata.combining(c)]
    return len(visible) + sum(unicodedata.east_asian_width(c) in "WF" for c in visible)


def _pad(text: str, width: int, left: bool = False) -> str:
    fill = " " * (width - text_width(text))
    return text + fill if left else fill + text


def html_text(text: str) -> str:
    """Text that stays text in a notebook, where MathJax would read between dollar signs."""
    return escape(text).replace("$", "<span>$</span>")


@dataclass(frozen=True)
class Column:
    """A header and its cells, right-aligned unless `left` is set.

    With `marks`, such as significance stars, one follows each cell. They and closing brackets
    hang outside the column, so that its digits line up. Cells that `alerts` picks stand out,
    wherever there is more than plain text.
    """

    header: str
    cells: Sequence[str]
    left: bool = False
    marks: Sequence[str] | None = None
    alerts: Sequence[bool] = ()

    def texts(self) -> list[str]:
        """The header and the cells as plain text."""
        if self.marks is None:
            return [self.header, *self.cells]
        room = max([1, *map(len, self.marks)])
        hung = [c + m.ljust(room - c.endswith(_CLOSERS)) for c, m in zip(self.cells, self.marks)]
        return [self.header + " " * room, *hung]

    def html(self) -> list[str]:
        """The contents of the header and the cells in HTML."""
        texts = [html_text(text.strip()) for text in (self.header, *self.cells)]
        for i in compress(count(1), self.alerts):
            texts[i] = f'<strong style="{_ALERT}">{texts[i]}</strong>'
        if self.marks is None:
            return texts
        return [
            f'{text}<span style="display:inline-block;text-align:left;'
            f'width:{1.2 if text.endswith(_CLOSERS) else 1.6}em">{html_text(mark)}</span>'
            for text, mark in zip(texts, ["", *self.marks])
        ]

    def latex(self) -> list[str]:
        """The header and the cells in LaTeX."""
        cells = [(latex_text if self.left else latex_figure)(c.strip()) for c in self.cells]
        for i, mark in enumerate(self.marks or ()):
            if mark:
                cells[i] += rf"\rlap{{$^{{{mark}}}$}}"
            elif self.cells[i].endswith(_CLOSERS):
                cells[i] += r"\kern-0.35em"
        return [latex_text(self.header), *cells]

    def markdown(self) -> list[str]:
        """The header, the rule that sets the alignment, and the cells in Markdown."""
        marks = self.marks or [""] * len(self.cells)
        texts = [self.header, *(cell.strip() + mark for cell, mark in zip(self.cells, marks))]
        texts = [markdown_text(text) for text in texts]
        width = max(4, *map(text_width, texts))
        header, *cells = (_pad(text, width, self.left) for text in texts)
        return [header, ":".ljust(width, "-") if self.left else ":".rjust(width, "-"), *cells]


@dataclass(frozen=True)
class Grid:
    """Columns of text, with optional row labels. Too wide a grid continues below, as in R.

    A table for a paper has `rules`: a line above each of these rows, and at its top and bottom.
    """

    columns: Sequence[Column]
    labels: Sequence[str] | None = None
    gap: int = 1
    rules: Sequence[int] = ()

    @classmethod
    def vector(cls, names: Sequence[str], cells: Sequence[str], gap: int = 1) -> "Grid":
        """R's layout of a named vector: names above values, all of one width."""
        width = max(map(text_width, [*names, *cells]), default=0)
        return cls([Column(n, [_pad(c, width)]) for n, c in zip(names, cells)], gap=gap)

    def text(self) -> str:
        """The grid as R prints it."""
        labels = ["", *self.labels] if self.labels is not None else []
        margin = max(map(text_width, labels), default=0)
        space = " " * self.gap
        lines = []
        for band in self._bands(margin):
            rows = [
                _pad(labels[i], margin, True) + space + body if labels else body + space
                for i, body in enumerate(map(space.join, zip(*band)))
            ]
            if self.rules:
                width = text_width(rows[0])
                rows = self._ruled([row.rstrip() for row in rows], *(c * width for c in "=-="))
            lines += rows
        return "\n".join(lines)

    def _ruled(self, rows: list[str], top: str, middle: str, bottom: str) -> list[str]:
        """The header and the rows, with lines among them."""
        above = set(self.rules or (0,))
        body = [line for i, row in enumerate(rows[1:]) for line in (middle, row)[i not in above :]]
        return [top, rows[0], *body, bottom]

    def _bands(self, margin: int) -> Iterator[list[list[str]]]:
        band: list[list[str]] = []
        used = margin
        # A matrix must stay short of the line's last column; a vector may reach it.
        limit = LINE_WIDTH if self.labels is None else LINE_WIDTH - 1
        for column in self.columns:
            texts = column.texts()
            width = max(map(text_width, texts))
            if band and used + width + self.gap > limit:
                yield band
                band, used = [], margin
            band.append([_pad(text, width, column.left) for text in texts])
            used += width + self.gap
        yield band

    def _with_labels(self) -> list[Column]:
        stub = [] if self.labels is None else [Column("", self.labels, left=True)]
        return [*stub, *self.columns]

    def html(self) -> str:
        """The grid as an HTML table that takes its colours from the page."""
        columns = self._with_labels()
        labels = len(columns) - len(self.columns)
        table, head, stripe, padding = _PAPER_STYLES if self.rules else ("",) * 4
        rows = []
        for i, row in enumerate(zip(*(column.html() for column in columns))):
            look = padding + (";border-top:1px solid" if i - 1 in self.rules else "")
            cells = [
                _html_cell("td" if i and j >= labels else "th", text, columns[j].left, look)
                for j, text in enumerate(row)
            ]
            rows.append(f"<tr{stripe}>{''.join(cells)}</tr>")
        return (
            '<div style="overflow-x:auto"><table style="margin:0.3em 0;table-layout:auto;'
            f'font-variant-numeric:tabular-nums{table}"><thead{head}>'
            f"{''.join(rows[:1])}</thead><tbody>{''.join(rows[1:])}</tbody></table></div>"
        )

    def latex(self) -> str:
        """The grid as a tabular, which needs the booktabs package."""
        columns = self._with_labels()
        rows = [" & ".join(row) + r" \\" for row in zip(*(column.latex() for column in columns))]
        alignment = "".join("l" if column.left else "r" for column in columns)
        body = self._ruled(rows, r"\toprule", r"\midrule", r"\bottomrule")
        return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}"])

    def markdown(self) -> str:
        """The grid as a pipe table."""
        rows = zip(*(column.markdown() for column in self._with_labels()))
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _html_cell(tag: str, content: str, left: bool, look: str) -> str:
    style = f"text-align:{'left' if left else 'right'};white-space:nowrap{look}"
    return f'<{tag} style="{style}">{content}</{tag}>'
