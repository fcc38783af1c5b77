"""A ruled table with its caption and notes, for pasting into a document."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from lmpy.printing.document import Part, Printed
from lmpy.printing.grid import Grid
from lmpy.printing.markup import latex_text, markdown_text
from lmpy.support.errors import LmpyError

_LABEL = re.compile(r"[\w:./+-]+", re.ASCII)


@dataclass(frozen=True, eq=False, repr=False)
class PaperTable(Printed):
    """A table that prints as text, and converts to LaTeX, HTML and Markdown.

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
        if not isinstance(self.caption, str | None):
            raise LmpyError(f"caption must be text, not {self.caption!r}.")
        if not (self.label is None or isinstance(self.label, str) and _LABEL.fullmatch(self.label)):
            raise LmpyError(f'label must be a key such as "tab:models", not {self.label!r}.')

    def _parts(self) -> list[Part]:
        return [*([self.caption] if self.caption else []), self.grid, *self.notes]

    def to_html(self) -> str:
        """The table as an HTML fragment that needs no style sheet."""
        return self._repr_html_()

    def to_latex(self) -> str:
        """The table as a LaTeX float. The document needs the booktabs package."""
        lines = [r"\begin{table}[htbp]", r"\centering"]
        if self.caption or self.label:
            lines.append(rf"\caption{{{latex_text(self.caption or '')}}}")
            lines += [rf"\label{{{self.label}}}"] if self.label else []
            lines.append(r"\smallskip")
        # The stars hang into the space between the columns.
        lines += [r"\setlength{\tabcolsep}{1.3em}", self.grid.latex()]
        if self.notes:
            notes = "\\par\n".join(map(latex_text, self.notes))
            lines += [r"\par\smallskip", rf"{{\footnotesize {notes}\par}}"]
        return "\n".join([*lines, r"\end{table}", ""])

    def to_markdown(self) -> str:
        """The table as a pipe table, between its caption and its notes."""
        caption = [f"**{markdown_text(self.caption.strip())}**"] if self.caption else []
        return "\n\n".join([*caption, self.grid.markdown(), *map(markdown_text, self.notes)]) + "\n"

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, for a spreadsheet or another table library."""
        texts = [[text.strip() for text in column.texts()] for column in self.grid.columns]
        header, *rows = zip(*texts)
        return pd.DataFrame(rows, index=self.grid.labels, columns=list(header))
