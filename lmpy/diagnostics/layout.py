"""Printing results that have a line for each row of the data."""

import pandas as pd

from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_numbers
from lmpy.printing.r_tables import matrix_grid

MAX_PRINTED_ROWS = 1000


def omitted_rows(total: int) -> list[Part]:
    """A note that a long printout was cut short, if it was."""
    cut = f"Only the first {MAX_PRINTED_ROWS:,} of {total:,} rows are shown."
    return note_lines([cut] if total > MAX_PRINTED_ROWS else [])


def row_parts(values: pd.Series | pd.DataFrame) -> list[Part]:
    """A Series as R prints a named vector, or a DataFrame as it prints a matrix."""
    shown = values.iloc[:MAX_PRINTED_ROWS]
    if isinstance(shown, pd.DataFrame):
        grid = matrix_grid(shown)
    else:
        grid = Grid.vector([str(label) for label in shown.index], format_numbers(shown))
    return [grid, *omitted_rows(len(values))]
