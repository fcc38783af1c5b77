"""A printout as a list of lines and grids: text at a console, HTML in a notebook, and exports."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from lmpy.printing.exports.markdown import pandoc_markdown
from lmpy.printing.exports.methods import Exportable
from lmpy.printing.exports.report import Report
from lmpy.printing.grid import Grid
from lmpy.printing.html import as_html
from lmpy.support.calls import one_call
from lmpy.support.cautions import Note, note_texts

Part: TypeAlias = str | Grid


def as_text(parts: Iterable[Part]) -> str:
    """The parts, one below the other."""
    return "\n".join(part if isinstance(part, str) else part.text() for part in parts)


def note_lines(notes: Iterable[Note]) -> list[Part]:
    """What lmpy adds to R's text, one line a note."""
    return [f"Note: {' '.join(text.split())}" for text in note_texts(notes)]


@dataclass(frozen=True)
class _Html:
    """A finished fragment, for which marimo has no viewer of its own to prefer."""

    text: str

    def _mime_(self) -> tuple[str, str]:
        return "text/html", self.text


class Printed(Exportable):
    """An object that describes its printout once, in `_parts`, and so has every format."""

    def _parts(self) -> list[Part]:
        raise NotImplementedError

    def _exported(self) -> list[Part]:
        return self._parts()

    @one_call
    def __repr__(self) -> str:
        return as_text(self._parts())

    @one_call
    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _repr_markdown_(self) -> str:
        """Quarto takes this for Word and PDF. From HTML it would keep only the tables."""
        return pandoc_markdown(Report.of(self._parts(), None, None))

    def _display_(self) -> _Html:
        """marimo asks for this first. It would show a DataFrame or a dict without the notes."""
        return _Html(self._repr_html_())
