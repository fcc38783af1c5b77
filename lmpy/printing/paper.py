"""A ruled table with its caption and notes, for pasting into a document."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from lmpy.printing.document import Part, Printed
from lmpy.printing.exports.markdown import pandoc_markdown
from lmpy.printing.exports.methods import Notes, check_caption
from lmpy.printing.exports.report import Report
from lmpy.printing.grid import Grid
from lmpy.printing.html import as_html
from lmpy.support.cautions import Caution, Note, cautions_among, note_texts
from lmpy.support.errors import warn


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
        return pandoc_markdown(self._as_report(None, None, None).without_outer())

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, for another table library."""
        grid = self.grid.without_outer()
        headers = [(c.group, c.header) if grid.groups() else c.header for c in grid.columns]
        rows = list(zip(*(column.marked() for column in grid.columns)))
        return pd.DataFrame(rows, index=grid.labels, columns=pd.Index(headers))
