"""A ruled table with its caption and notes, for pasting into a document."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lmpy.printing.document import Part, Printed
from lmpy.printing.exports.markdown import pandoc_markdown
from lmpy.printing.exports.methods import Notes, check_caption
from lmpy.printing.exports.report import Report
from lmpy.printing.grid import Grid
from lmpy.printing.html import as_html


@dataclass(frozen=True, eq=False, repr=False)
class PaperTable(Printed):
    """A table that prints as text, and converts to LaTeX, HTML, Markdown, Word and Excel.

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
    notes: Sequence[str]

    def __post_init__(self) -> None:
        check_caption(self.caption, self.label)

    def _parts(self) -> list[Part]:
        return [*([self.caption] if self.caption else []), *self._exported()]

    def _exported(self) -> list[Part]:
        return [self.grid, *self.notes]

    def _as_report(
        self, caption: str | None, label: str | None, notes: Notes, **options: Any
    ) -> Report:
        caption = self.caption if caption is None else caption
        return super()._as_report(caption, label or self.label, notes, **options)

    def _repr_html_(self) -> str:
        return as_html(self._exported(), self.caption)

    def _repr_markdown_(self) -> str:
        return pandoc_markdown(self._as_report(None, None, None))

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, for another table library."""
        columns = self.grid.columns
        headers = [(c.group, c.header) if self.grid.groups() else c.header for c in columns]
        rows = list(zip(*(column.marked() for column in columns)))
        return pd.DataFrame(rows, index=self.grid.labels, columns=pd.Index(headers))
