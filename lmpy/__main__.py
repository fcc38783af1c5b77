"""Print the summary of a model of a data set or of a delimited file: lmpy [FORMULA DATA]."""

import argparse
import csv
import re
import sys
import warnings

import pandas as pd

from lmpy import LmpyError, datasets, lm
from lmpy.support.errors import listing

_MISSING = ["", "NA", "NaN", "nan", "#N/A", "<NA>"]
# Among numbers these too are missing values, but among words they are levels.
_NO_NUMBER = ["N/A", "n/a", "NULL", "null"]
_NOT_TEXT = (".xlsx", ".xls", ".ods", ".parquet", ".feather", ".dta", ".sav", ".rds", ".rdata")
_LOGICAL = {"true": True, "false": False}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lmpy", description="Print R's summary(lm()).")
    parser.add_argument("formula", nargs="?", default="Hwt ~ Sex + Bwt")
    parser.add_argument("data", nargs="?", default="cats", help="a data set's name or a CSV file")
    parser.add_argument("--sep", help="what separates the fields (default: as in the header)")
    parser.add_argument("--decimal", default=".", help="the decimal mark (default: .)")
    parser.add_argument("--encoding", default="utf-8-sig", help="such as cp1252 (default: UTF-8)")
    return parser


def _how_read(data: pd.DataFrame) -> str:
    columns = listing(data.columns, quote=True)
    return f"\nThe file's columns were read as {columns}; --sep and --decimal change that."


def main() -> None:
    """Fit the formula on the command line, or else Fisher's cats."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    given = _parser().parse_intermixed_args()
    if given.data.lower().endswith(_NOT_TEXT):
        sys.exit(f"{given.data} is not a text file. Save it as CSV, or read it in Python for lm.")
    try:
        if given.data in datasets.NAMES:
            data = datasets.load(given.data)
        else:
            data = read_delimited(given.data, given.sep, given.decimal, given.encoding)
    except UnicodeError as error:
        sys.exit(f"{given.data} could not be read: {error}. Try --encoding cp1252 or utf-16.")
    except (OSError, ValueError, LookupError, csv.Error, pd.errors.ParserWarning) as error:
        sys.exit(f"{given.data} could not be read: {error}")
    try:
        print(lm(given.formula, data, env={}).summary())
    except LmpyError as error:
        advice = "" if given.data in datasets.NAMES else _how_read(data)
        sys.exit(f"{error}{advice}")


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
            sep="\t" if sep == r"\t" else sep,  # as a pattern, it would ignore quotes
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


if __name__ == "__main__":
    main()
