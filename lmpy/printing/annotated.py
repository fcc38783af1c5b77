"""A result that is a plain table, and also says how it was computed."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lmpy.printing.display import frame_html, frame_text
from lmpy.printing.document import Part, Printed, as_text, note_lines
from lmpy.printing.frames import frame_grid
from lmpy.printing.html import as_html


class AnnotatedTable(Printed, pd.DataFrame):
    """A DataFrame that shows in full, above its notes. So does a selection from it."""

    _metadata = ["notes", "_by_row"]
    notes: Sequence[str] = ()
    _by_row = False

    @property
    def _constructor(self) -> type["AnnotatedTable"]:
        return AnnotatedTable

    def _parts(self) -> list[Part]:
        return [frame_grid(self), *note_lines(self.notes)]

    def _exported(self) -> list[Part]:
        return self._parts()

    def __repr__(self) -> str:
        return as_text([frame_text(self, self._by_row), *note_lines(self.notes)])

    def _repr_html_(self) -> str:
        notes = as_html(note_lines(self.notes)) if self.notes else ""
        return f"<div>{frame_html(self, self._by_row)}{notes}</div>"


def result_table(
    data: Any,
    index: Any = None,
    columns: Any = None,
    *,
    notes: Sequence[str] = (),
    by_row: bool = False,
) -> AnnotatedTable:
    """Any DataFrame as one of lmpy's tables, which keeps small digits and has every export.

    Parameters
    ----------
    data, index, columns
        As for a DataFrame. Arrays are not copied.
    notes : list of str
        Lines for below the table.
    by_row : bool
        Whether it has a row for each row of the data, so that a long one prints only its ends.

    Returns
    -------
    AnnotatedTable
        A DataFrame.

    Examples
    --------
    >>> from lmpy import datasets, result_table
    >>> means = datasets.load("cats").groupby("Sex", observed=True).mean()
    >>> print(result_table(means).to_markdown())
    | Sex  |   Bwt |    Hwt |
    | :--- | ----: | -----: |
    | F    | 2.360 |  9.202 |
    | M    | 2.900 | 11.323 |
    """
    # Each table has axes of its own, so that naming them changes no other.
    axes = (axis.view() if isinstance(axis, pd.Index) else axis for axis in (index, columns))
    table = AnnotatedTable(data, *axes, copy=False)
    table.notes, table._by_row = [notes] if isinstance(notes, str) else notes, by_row
    return table


def with_notes(table: pd.DataFrame, notes: Sequence[str]) -> AnnotatedTable:
    """A DataFrame as a result that prints these notes."""
    by_row = isinstance(table, AnnotatedTable) and table._by_row
    noted = result_table(table, notes=notes, by_row=by_row)
    noted.attrs = table.attrs
    return noted


def notes_of(table: Any) -> Sequence[str]:
    """The notes that a table prints, if it prints any."""
    return table.notes if isinstance(table, AnnotatedTable) else ()
