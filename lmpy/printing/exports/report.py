"""A printout set for a document: a caption, then lines and ruled tables."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from lmpy.printing.grid import Column, Grid
from lmpy.printing.tex import TeX

_NOT_TITLES = (":", " of")
_LIST_ENTRY = re.compile(r"\$(?:([A-Za-z][\w.]*)|`(.+)`)")


@dataclass(frozen=True)
class Report:
    """What every format writes. Its lines are tidy and never blank; its grids have rules."""

    caption: str | None
    label: str | None
    blocks: Sequence[str | Grid]

    @classmethod
    def of(cls, parts: Iterable[str | Grid], caption: str | None, label: str | None) -> Self:
        """The report of a printout, whose first line is the caption if it is a title."""
        blocks: list[str | Grid] = []
        for part in parts:
            if isinstance(part, Grid):
                blocks[-2:] = map(_as_heading, blocks[-2:])
                blocks += [grid] if (grid := _for_paper(part)).with_labels() else []
            elif (line := " ".join(part.split())) not in ("", "---"):
                blocks.append(part if isinstance(part, TeX) else line)
        if caption is None and len(blocks) > 1 and _is_title(blocks[0]):
            caption = str(blocks.pop(0))
        return cls(caption, label, blocks)

    @property
    def grids(self) -> list[Grid]:
        """The tables."""
        return [block for block in self.blocks if isinstance(block, Grid)]


def foot_of(blocks: Sequence[object]) -> int:
    """The position of the first of the lines below the last table."""
    ends = (i for i, block in enumerate(blocks, 1) if not isinstance(block, str))
    return max(ends, default=len(blocks))


def _as_heading(block: str | Grid) -> str | Grid:
    """R prints "$name" above each table of a list."""
    found = isinstance(block, str) and _LIST_ENTRY.fullmatch(block)
    return f"{found[1] or found[2]}:" if found else block


def _is_title(block: str | Grid) -> bool:
    return isinstance(block, str) and block[0].isalpha() and not block.endswith(_NOT_TITLES)


def _for_paper(grid: Grid) -> Grid:
    """With rules, without blank labels, and with a vector of several lines turned on its side."""
    if grid.is_vector and len(list(grid.bands())) > 1:
        names, cells = zip(*((column.header, column.cells[0]) for column in grid.columns))
        grid = Grid([Column("Value", cells)], names)
    labelled = grid.labels is not None and any(label.strip() for label in grid.labels)
    return replace(grid, labels=grid.labels if labelled else None, rules=grid.rules or (0,))
