"""How wide a grid is when it is set in type, and how narrow wrapping can make it.

Widths are in ems, of which a digit takes half. They are those of LaTeX's default font, which is
wider than the others in common use.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from lmpy.printing.grid import CLOSERS, Column, Grid, text_width

DIGIT = 0.5
# A column of text is not wrapped to less than the first. A longer word than the second is broken.
_LEAST_TEXT, LONGEST_WORD = 9.0, 25.0
_EMS = {
    **dict.fromkeys("0123456789acegorsz*", DIGIT),
    **dict.fromkeys(".,:;'!il", 0.28),
    **dict.fromkeys(" -fjI", 0.34),
    **dict.fromkeys("()[]rst", 0.39),
    **dict.fromkeys("ce", 0.45),
    **dict.fromkeys("ABCDEFGHKLNOPQRTUVXYZw+=<>×&#", 0.76),
    **dict.fromkeys("mMW%@", 0.92),
}
_LETTER = 0.56
_SHAPES = str.maketrans("123456789", "0" * 9)


@lru_cache(4096)
def ems(text: str) -> float:
    """The width of a line of text."""
    return sum(_EMS.get(c) or _LETTER * text_width(c) for c in text)


def line_count(text: str, width: float) -> int:
    """The lines that a text takes in a ragged column."""
    if ems(text) <= width + 1e-9:
        return 1
    lines, used = 1, -ems(" ")
    for word in text.split():
        used += ems(" " + word)
        if used > width + 1e-9:
            lines, used = lines + 1 + math.floor(ems(word) / (width + 1)), ems(word)
    return lines


def _longest_word(text: str) -> float:
    return min(LONGEST_WORD, max(map(ems, text.split()), default=0.0))


class Extent(NamedTuple):
    """A column's width without its stars: `least` with its text wrapped, and `full` without."""

    least: float
    full: float

    @classmethod
    def of(cls, column: Column, as_mathematics: bool = False) -> Self:
        """The extent of a column. In mathematics, minus signs and exponents take more room."""
        # Thousands of numbers have only a few shapes.
        shapes = frozenset("\0".join(column.cells).translate(_SHAPES).split("\0"))
        least, body = _of_shapes(shapes, column.left, bool(column.marks), as_mathematics)
        return cls(max(least, _longest_word(column.header)), max(body, ems(column.header)))


@lru_cache(256)
def _of_shapes(
    padded: frozenset[str], left: bool, hangs: bool, as_mathematics: bool
) -> tuple[float, float]:
    """The least and the full width of some cells, whose closing brackets may hang outside."""
    shapes = [shape.strip() for shape in padded]
    widths = [ems(shape) for shape in shapes]
    if hangs:
        hung = zip(widths, shapes, Column("", shapes).shortfalls)
        widths = [w + DIGIT * short - 0.35 * s.endswith(CLOSERS) for w, s, short in hung]
    if as_mathematics and not left:
        widths = [w + _more_as_mathematics(s) for w, s in zip(widths, shapes)]
    least = body = max(widths)
    if left and body > _LEAST_TEXT:
        least = max(_LEAST_TEXT, *map(_longest_word, shapes))
    return least, body


def _more_as_mathematics(shape: str) -> float:
    if "0" not in shape:
        return 0.0
    return 0.44 * shape.count("-0") + 0.9 * (shape.count("0e-") + shape.count("0e+"))


def extents_of(grid: Grid, as_mathematics: bool = False) -> list[Extent]:
    """The extent of each column, widened where it could not hold a word of a spanning heading."""
    extents = [Extent.of(column, as_mathematics) for column in grid.with_labels()]
    for line in grid.spanning_lines():
        for name, run in line:
            lacking = _longest_word(name) - sum(extents[j].least + DIGIT for j in run) + DIGIT
            for j in run if lacking > 0 else ():
                least = extents[j].least + lacking / len(run)
                extents[j] = Extent(least, max(least, extents[j].full))
    return extents


def widths_within(extents: Sequence[Extent], room: float) -> list[float]:
    """The columns' widths, with as little wrapped as the room allows. They may exceed it."""
    least, full = (sum(ends) for ends in zip(*extents))
    share = 1.0 if full <= max(room, least) else max(0.0, (room - least) / (full - least))
    return [extent.least + share * (extent.full - extent.least) for extent in extents]


def row_heights(grid: Grid, widths: Sequence[float]) -> list[int]:
    """The lines that each row takes when its text is wrapped to these widths."""
    heights = [1] * grid.height
    for column, width in zip(grid.with_labels(), widths):
        if column.left and width >= _LEAST_TEXT:
            heights = [max(h, line_count(c.strip(), width)) for h, c in zip(heights, column.cells)]
    return heights


def head_height(grid: Grid, widths: Sequence[float]) -> int:
    """The lines that the headers and the headings above them take."""
    headers = max(map(line_count, (column.header for column in grid.with_labels()), widths))
    return headers + sum(
        max(line_count(name, sum(widths[j] + DIGIT for j in run)) for name, run in line)
        for line in grid.spanning_lines()
    )
