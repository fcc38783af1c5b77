"""Reading a file of delimited text for the command line."""

import re
import warnings

import pandas as pd

_MISSING = ["", "NA", "NaN", "nan", "#N/A", "<NA>"]
# Among numbers these too are missing values, but among words they are levels.
_NO_NUMBER = ["N/A", "n/a", "NULL", "null"]
_LOGICAL = {"true": True, "false": False}


def read_delimited(path: str, sep: str | None, decimal: str, encoding: str) -> pd.DataFrame:
    """The file's columns, with any row names as the index. Without `sep`, the header shows it."""
    row_names: list[str] = []

    def shortened(fields: list[str]) -> list[str]:
        """A row longer than the header ends in separators, or starts with R's name for it."""
        if fields[-1].strip():
            row_names.append(fields.pop(0))
        while fields and not fields[-1].strip():
            fields.pop()
        return fields

    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        cells = pd.read_csv(
            path,
            sep=sep,
            encoding=encoding,
            engine="python",
            header=None,
            on_bad_lines=shortened,
            skipinitialspace=True,
            dtype=str,
            na_filter=False,
        )
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    table = cells[1:].set_axis(cells.iloc[0].tolist(), axis=1)
    if 0 < len(row_names) < len(table):
        raise ValueError(f"the row that starts with {row_names[0]} has more fields than the header")
    if not table.columns[0] and table.iloc[:, 0].ne("").any():  # as R's write.csv has its row names
        row_names, table = table.iloc[:, 0].tolist(), table.iloc[:, 1:]
    table = table.set_axis(row_names or table.index)
    filled = table.ne("")  # spreadsheets pad a table with empty rows and columns
    table = table.loc[filled.any(axis=1), filled.any().to_numpy() | (table.columns != "")]
    return table.apply(_typed, decimal=decimal)


def _typed(cells: pd.Series, decimal: str) -> pd.Series:
    cells, mark = cells.mask(cells.isin(_MISSING)), re.escape(decimal)
    figures = cells.mask(cells.isin(_NO_NUMBER))
    present = figures.dropna()
    if present.str.fullmatch(r"[-+]?[0-9]{1,18}").all():
        return pd.to_numeric(figures.astype("string"))
    number = rf"[-+]?(([0-9]+{mark}?[0-9]*|{mark}[0-9]+)(e[-+]?[0-9]+)?|inf)"
    if present.str.fullmatch(number, case=False).all():
        return figures.str.replace(decimal, ".").astype(float)
    if present.str.lower().isin(_LOGICAL).all():
        return cells.str.lower().map(_LOGICAL).astype("boolean")
    return cells
