"""Print the summary of a model: lmpy [FORMULA DATA]."""

import argparse
import csv
import sys

import pandas as pd

from lmpy import LmpyError, datasets, lm
from lmpy.data.sources.delimited import read_delimited
from lmpy.support.errors import listing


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


if __name__ == "__main__":
    main()
