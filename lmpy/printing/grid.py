"""A table of formatted cells, and its layout as R's console text and as HTML."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

LINE_WIDTH = 80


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
    """A header and its cells, right-aligned unless `left` is set."""

    header: str
    cells: Sequence[str]
    left: bool = False


@dataclass(frozen=True)
class Grid:
    """Columns of text, with optional row labels. Too wide a grid continues below, as in R."""

    columns: Sequence[Column]
    labels: Sequence[str] | None = None
    gap: int = 1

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
            for i, row in enumerate(zip(*band)):
                body = space.join(row)
                lines.append(
                    _pad(labels[i], margin, True) + space + body if labels else body + space
                )
        return "\n".join(lines)

    def _bands(self, margin: int) -> Iterator[list[list[str]]]:
        band: list[list[str]] = []
        used = margin
        # A matrix must stay short of the line's last column; a vector may reach it.
        limit = LINE_WIDTH if self.labels is None else LINE_WIDTH - 1
        for column in self.columns:
            texts = [column.header, *column.cells]
            width = max(map(text_width, texts))
            if band and used + width + self.gap > limit:
                yield band
                band, used = [], margin
            band.append([_pad(text, width, column.left) for text in texts])
            used += width + self.gap
        yield band

    def html(self) -> str:
        """The grid as an HTML table that takes its colours from the page."""
        columns = [("td", column) for column in self.columns]
        if self.labels is not None:
            columns.insert(0, ("th", Column("", self.labels, left=True)))
        head = "".join(_html_cell("th", c.header, c.left) for _, c in columns)
        cells = [[_html_cell(tag, cell, c.left) for cell in c.cells] for tag, c in columns]
        body = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*cells))
        return (
            '<div style="overflow-x:auto"><table style="margin:0.3em 0;table-layout:auto;'
            f'font-variant-numeric:tabular-nums"><thead><tr>{head}</tr></thead>'
            f"<tbody>{body}</tbody></table></div>"
        )


def _html_cell(tag: str, text: str, left: bool) -> str:
    style = f"text-align:{'left' if left else 'right'};white-space:nowrap"
    return f'<{tag} style="{style}">{html_text(text.strip())}</{tag}>'
