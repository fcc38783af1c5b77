"""A printout as a list of lines and grids: text at a console, HTML in a notebook, and exports."""

from collections.abc import Iterable
from typing import TypeAlias

import pandas as pd

from lmpy.printing.exports.methods import Exportable
from lmpy.printing.frames import in_full
from lmpy.printing.grid import Grid
from lmpy.printing.html import as_html

Part: TypeAlias = str | Grid


def as_text(parts: Iterable[Part]) -> str:
    """The parts, one below the other."""
    return "\n".join(part if isinstance(part, str) else part.text() for part in parts)


def note_lines(notes: Iterable[str]) -> list[Part]:
    """What lmpy adds to R's text, one line a note."""
    return [f"Note: {' '.join(note.split())}" for note in notes]


class Printed(Exportable):
    """An object that describes its printout once, in `_parts`, and so has every format."""

    def _parts(self) -> list[Part]:
        raise NotImplementedError

    def _exported(self) -> list[Part]:
        return in_full(self._parts(), self) if isinstance(self, pd.DataFrame) else self._parts()

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())
