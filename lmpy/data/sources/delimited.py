"""Reading a file of delimited text for the command line."""

import re

import pandas as pd

_MISSING = ["", "NA", "NaN", "nan", "#N/A", "<NA>"]
# Among numbers these too are missing values, but among words they are levels.
_NO_NUMBER = ["N/A", "n/a", "NULL", "null"]
_LOGICAL = {"true": True, "false": False}


def read_delimited(path: str, sep: str | None, decimal: str, encoding: str) -> pd.DataFrame:
    """The file's columns, with any row names as the index. Without `sep`, the header shows it."""
    cells = pd.read_csv(
        path,
        sep=sep,
        encoding=encoding,
        engine="python",
        skipinitialspace=True,
        dtype=str,
        na_filter=False,
    )
    cells = _without_padding(cells)
    if "Unnamed: 0" in cells:  # the row names of R's write.csv and pandas' to_csv
        cells = cells.set_index("Unnamed: 0").rename_axis(None)
    elif cells.index.dtype.kind == "i":
        cells.index += 1  # as R numbers the rows
    return cells.apply(_typed, decimal=decimal)


def _without_padding(cells: pd.DataFrame) -> pd.DataFrame:
    """Leave out the spaces and empty fields that spreadsheets write.

    pandas takes fields beyond the header's for row names, as R's write.table means them. If they
    leave the end of every row empty, they were trailing separators instead.
    """
    if not isinstance(cells.index, pd.RangeIndex):
        fields, width = cells.reset_index(allow_duplicates=True).fillna(""), cells.shape[1]
        if fields.iloc[:, width:].eq("").all(axis=None):
            cells = fields.iloc[:, :width].set_axis(cells.columns, axis=1)
    cells = cells.fillna("").apply(lambda column: column.str.strip()).rename(columns=str.strip)
    filled = cells.ne("")
    return cells.loc[filled.any(axis=1), filled.any() | ~cells.columns.str.match(r"Unnamed: \d+$")]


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
