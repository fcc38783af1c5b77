"""A plain table that also says how it was computed."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lmpy.printing.document import as_html, as_text, note_lines


class AnnotatedTable(pd.DataFrame):
    """A DataFrame with notes under its printout. Anything derived from it is a plain one."""

    _metadata = ["notes"]
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        return as_text([super().__repr__(), *note_lines(self.notes)])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and table + as_html(note_lines(self.notes))


def result_table(
    data: Any, index: Any = None, columns: Any = None, *, notes: Sequence[str] = ()
) -> AnnotatedTable:
    """A result as a table, from whatever makes a DataFrame. Arrays are not copied."""
    table = AnnotatedTable(data, index, columns, copy=False)
    table.notes = notes
    return table


def with_notes(table: pd.DataFrame, notes: Sequence[str]) -> AnnotatedTable:
    """A DataFrame as a result that prints these notes."""
    noted = result_table(table, notes=notes)
    noted.attrs = table.attrs
    return noted


def notes_of(table: Any) -> Sequence[str]:
    """The notes that a table prints, if it prints any."""
    return table.notes if isinstance(table, AnnotatedTable) else ()
