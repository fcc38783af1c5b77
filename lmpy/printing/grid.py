"""A table of formatted cells, and its layout as R's console text."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count, groupby, takewhile
from typing import Any, SupportsIndex, TypeAlias

from lmpy.printing.tex import TeX
from lmpy.support.caching import cached_property

Heading: TypeAlias = tuple[str, range]
"""A heading above the headers, and the positions of the columns that it spans."""

LINE_WIDTH = 80
CLOSERS = (")", "]")
_DECIMALS = re.compile(r"\(?<?-?\d+\.(\d+)\)?")


class Cell(str):
    """The text of a cell. It remembers its value, so that a spreadsheet gets the value itself.

    The `value` is a number, a pair of limits, or whatever the user gave.
    """

    __slots__ = ("value",)
    value: Any

    def __new__(cls, text: str, value: Any = None) -> "Cell":
        cell = str.__new__(cls, text)
        cell.value = value
        return cell

    def rjust(self, width: SupportsIndex, fillchar: str = " ", /) -> "Cell":
        return Cell(super().rjust(width, fillchar), self.value)


def text_cell(text: str) -> str:
    """A cell that a spreadsheet holds as text, even if it looks like a number."""
    return text if isinstance(text, TeX) else Cell(text, text)


def remembering(texts: Iterable[str], values: Iterable[Any]) -> list[str]:
    """The texts, each as a cell that stands for its value."""
    return [Cell(text, value) for text, value in zip(texts, values)]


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


@dataclass(frozen=True)
class Column:
    """A header and its cells, right-aligned unless `left` is set.

    With `marks`, such as significance stars, one follows each cell. They and closing brackets
    hang outside the column, so that its decimal points line up. Cells that `alerts` picks stand
    out, except in plain text. Neighbours of one `group` have it as a common heading, and
    those of one `outer` have that as a heading above the groups.
    """

    header: str
    cells: Sequence[str]
    left: bool = False
    marks: Sequence[str] | None = None
    alerts: Sequence[bool] = ()
    group: str = ""
    outer: str = ""

    @property
    def star_count(self) -> int:
        """The length of the longest mark."""
        return max(map(len, self.marks or ()), default=0)

    def alerted(self) -> Iterator[int]:
        """The positions of the cells that stand out."""
        return compress(count(), self.alerts)

    def marked(self) -> list[str]:
        """The cells without padding, each followed by its mark."""
        marks = self.marks or [""] * len(self.cells)
        return [cell.strip() + mark for cell, mark in zip(self.cells, marks)]

    @cached_property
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
        room = max(1, self.star_count)
        hung = [
            cell + mark.ljust(room + short - cell.endswith(CLOSERS))
            for cell, mark, short in zip(self.cells, self.marks, self.shortfalls)
        ]
        return [self.header + " " * room, *hung]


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

    def with_labels(self) -> list[Column]:
        """The columns, after one for the labels if there are any."""
        stub = [] if self.labels is None else [Column("", self.labels, left=True)]
        return [*stub, *self.columns]

    def spanning_lines(self) -> list[list[Heading]]:
        """The line of the outer headings and the line of the groups, or those that there are."""
        columns = self.with_labels()
        lines = [column.outer for column in columns], [column.group for column in columns]
        return [_runs(names) for names in lines if any(names)]

    def without_outer(self) -> "Grid":
        """The grid with its outer headings as a first row, for a format that has no room above."""
        if not any(column.outer for column in self.columns):
            return self
        columns = [
            replace(c, cells=[text_cell(c.outer), *c.cells], marks=marks, outer="")
            for c in self.columns
            for marks in [None if c.marks is None else ["", *c.marks]]
        ]
        rules = [i + 1 for i in self.rules]
        return replace(self, columns=columns, labels=["", *(self.labels or ())], rules=rules)

    def bands(self) -> Iterator["Grid"]:
        """The pieces that R prints one below the other."""
        margin = max(map(text_width, self.labels or ()), default=0)
        # A matrix must stay short of the line's last column; a vector may reach it.
        limit = LINE_WIDTH if self.labels is None else LINE_WIDTH - 1
        pieces = _fill(self.columns, limit - margin, lambda column: column.width() + self.gap)
        return (replace(self, columns=piece) for piece in pieces)

    def split(
        self, width: float, gap: float, measure: Callable[[Column], float] = Column.width
    ) -> list["Grid"]:
        """Pieces that fit across a page, each with the columns of text that name the rows."""

        def size(column: Column) -> float:
            return measure(column) + gap

        if sum(map(size, self.with_labels())) <= width:
            return [self]
        names = list(takewhile(lambda column: column.left, self.columns[:-1]))
        room = width - sum(map(size, replace(self, columns=names).with_labels()))
        pieces = _fill(self.columns[len(names) :], max(room, width // 3), size)
        return [replace(self, columns=[*names, *piece]) for piece in pieces]

    def text(self) -> str:
        """The grid as R prints it."""
        return "\n".join(line for band in self.bands() for line in band._lines())

    def _lines(self) -> list[str]:
        columns, space = self.with_labels(), " " * self.gap
        texts = [column.texts() for column in columns]
        widths = [max(map(text_width, column)) for column in texts]
        headings = self._heading_lines(widths)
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

    def _heading_lines(self, widths: list[int]) -> list[str]:
        """The spanning headings, each with a rule. It widens columns that are too narrow."""
        spanning, lines = self.spanning_lines(), []

        def room(run: range) -> int:
            return sum(widths[j] + self.gap for j in run) - self.gap

        for name, run in (heading for line in reversed(spanning) for heading in line):
            lacking = max(0, text_width(name) - room(run))
            for k, j in enumerate(run):
                widths[j] += (lacking + k) // len(run)
        for line in spanning:
            rooms = [(name, room(run)) for name, run in line]
            lines.append(
                [pad(" " * ((n - text_width(name)) // 2) + name, n, True) for name, n in rooms]
            )
            lines.append([("-" if name else " ") * n for name, n in rooms])
        return [(" " * self.gap).join(line).rstrip() for line in lines]


def _runs(names: list[str]) -> list[Heading]:
    """Each run of equal names, with the positions that it covers."""
    runs = [(name, list(run)) for name, run in groupby(range(len(names)), names.__getitem__)]
    return [(name, range(run[0], run[-1] + 1)) for name, run in runs]


def _fill(
    columns: Sequence[Column], room: float, size: Callable[[Column], float]
) -> Iterator[list[Column]]:
    """The columns, as many at a time as there is room for. A group is parted only if it must be."""
    band: list[Column] = []
    used = 0.0
    for _, run in groupby(enumerate(columns), lambda entry: entry[1].group or entry[0]):
        group = [(column, size(column)) for _, column in run]
        is_whole = sum(width for _, width in group) <= room
        for part in [group] if is_whole else [[member] for member in group]:
            width = sum(width for _, width in part)
            if band and used + width > room:
                yield band
                band, used = [], 0
            band += [column for column, _ in part]
            used += width
    yield band
