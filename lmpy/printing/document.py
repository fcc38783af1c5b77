"""A printout as a list of lines and grids: text at a console, HTML in a notebook, and exports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import pandas as pd

from lmpy.printing.exports.markdown import pandoc_markdown
from lmpy.printing.exports.methods import Exportable, Notes, check_caption
from lmpy.printing.exports.report import Report
from lmpy.printing.grid import Grid
from lmpy.printing.html import as_html
from lmpy.support.calls import one_call
from lmpy.support.cautions import Caution, Note, cautions_among, note_texts
from lmpy.support.errors import warn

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


@dataclass(frozen=True, eq=False, repr=False)
class PaperTable(Printed):
    """A table that prints as text, and converts to LaTeX, HTML, Markdown, Word and Excel.

    Attributes
    ----------
    notes : list of str
        The lines below it.
    cautions : list of Caution
        The cautions among those lines, as records.

    Examples
    --------
    >>> from lmpy import datasets, lm, model_table
    >>> table = model_table(lm("Hwt ~ Bwt", data=datasets.load("cats")))
    >>> table.to_markdown().splitlines()[-5]
    '| Residual std. error |       1.452 |'
    """

    grid: Grid
    caption: str | None
    label: str | None
    _notes: Sequence[Note]

    def __post_init__(self) -> None:
        check_caption(self.caption, self.label)

    @property
    def notes(self) -> list[str]:
        return note_texts(self._notes)

    @property
    def cautions(self) -> list[Caution]:
        return cautions_among(self._notes)

    def without_notes(self) -> "PaperTable":
        """The table with no lines below it. It warns of each caution that is lost."""
        for caution in note_texts(self.cautions):
            warn(f"notes=False has dropped this caution from the table. {caution}")
        return replace(self, _notes=())

    def _parts(self) -> list[Part]:
        return [*([self.caption] if self.caption else []), *self._exported()]

    def _exported(self) -> list[Part]:
        return [self.grid, *self.notes]

    def _as_report(
        self, caption: str | None, label: str | None, notes: Notes, **options: Any
    ) -> Report:
        if notes is False:
            return self.without_notes()._as_report(caption, label, None, **options)
        caption = self.caption if caption is None else caption
        return super()._as_report(caption, label or self.label, notes, **options)

    def _repr_html_(self) -> str:
        return as_html(self._exported(), self.caption)

    def _repr_markdown_(self) -> str:
        return pandoc_markdown(self._as_report(None, None, None))

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, for another table library."""
        grid = self.grid.without_outer()
        headers = [(c.group, c.header) if grid.spanning_lines() else c.header for c in grid.columns]
        rows = list(zip(*(column.marked() for column in grid.columns)))
        return pd.DataFrame(rows, index=grid.labels, columns=pd.Index(headers))
