"""Print the summary of a model: python -m lmpy [FORMULA DATA]."""

import argparse
import sys

import pandas as pd

from lmpy import LmpyError, datasets, lm


def main() -> None:
    """Fit the formula on the command line, or else Fisher's cats."""
    parser = argparse.ArgumentParser(prog="python -m lmpy", description="Print R's summary(lm()).")
    parser.add_argument("formula", nargs="?", default="Hwt ~ Sex + Bwt")
    parser.add_argument("data", nargs="?", default="cats", help="a data set's name or a CSV file")
    arguments = parser.parse_args()
    try:
        read = datasets.load if arguments.data in datasets.NAMES else pd.read_csv
        data = read(arguments.data)
    except (OSError, ValueError) as error:
        sys.exit(f"{arguments.data} could not be read: {error}")
    try:
        print(lm(arguments.formula, data, env={}).summary())
    except LmpyError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
