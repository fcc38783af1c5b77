"""Small classic data sets, and two that are read from outside because they may not be bundled."""

import io
import os
from pathlib import Path

import pandas as pd

from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError

_COURSE = "https://www.stat.cmu.edu/~cshalizi/mreg/15"
ADDRESSES = {
    "mobility": f"{_COURSE}/dap/1/mobility.csv",
    "real-estate": f"{_COURSE}/hw/08/real-estate.csv",
}
# What shows that a file is whole: its response, its rows and its columns.
_SHAPES = {"mobility": ("Mobility", 729, 7), "real-estate": ("Price", 522, 12)}
# For each bundled set: whether its first column labels the rows, and its factors' levels.
_BUNDLED: dict[str, tuple[bool, dict[str, list[str]]]] = {
    "airquality": (False, {}),
    "cats": (False, {"Sex": ["F", "M"]}),
    "CigarettesSW": (False, {}),
    "DNase": (False, {"Run": [str(run) for run in range(1, 12)]}),
    "Fatalities": (False, {"jail": ["no", "yes"]}),
    "iris": (False, {"Species": ["setosa", "versicolor", "virginica"]}),
    "mtcars": (True, {}),
    "npk": (False, {"block": list("123456"), "N": ["0", "1"], "P": ["0", "1"], "K": ["0", "1"]}),
    "oats": (
        False,
        {
            "B": ["I", "II", "III", "IV", "V", "VI"],
            "V": ["Golden.rain", "Marvellous", "Victory"],
            "N": ["0.0cwt", "0.2cwt", "0.4cwt", "0.6cwt"],
        },
    ),
    "OBrienKaiserLong": (
        False,
        {
            "treatment": ["control", "A", "B"],
            "gender": ["F", "M"],
            "phase": ["pre", "post", "fup"],
            "hour": list("12345"),
        },
    ),
    "Prestige": (True, {"type": ["bc", "prof", "wc"]}),
    "ToothGrowth": (False, {"supp": ["OJ", "VC"]}),
    "tvdoctor": (True, {}),
    "warpbreaks": (False, {"wool": ["A", "B"], "tension": ["L", "M", "H"]}),
}
NAMES = (*_BUNDLED, *ADDRESSES)
_TIMEOUT_SECONDS = 20


def load(name: str) -> pd.DataFrame:
    """Load a data set, with R's row labels and factor levels.

    Parameters
    ----------
    name : str
        "airquality", "cats", "CigarettesSW", "DNase", "Fatalities", "iris", "mtcars", "npk",
        "oats", "OBrienKaiserLong", "Prestige", "ToothGrowth", "tvdoctor" or "warpbreaks", which
        are bundled; or "mobility" or "real-estate", which are read from the folder named by the
        environment variable LMPY_DATA, or else from their author's course site.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> from lmpy import datasets
    >>> datasets.load("cats").shape
    (144, 3)
    """
    check_choice("name", name, NAMES)
    if name in ADDRESSES:
        return _load_outside(name)
    labelled, factors = _BUNDLED[name]
    # A wheel holds the files inside the package; a checkout holds them beside it.
    package = Path(__file__).parent
    folder = package / "bundled" if (package / "bundled").is_dir() else package.parent / "data"
    types = {column: pd.CategoricalDtype(levels) for column, levels in factors.items()}
    return pd.read_csv(folder / f"{name}.csv", index_col=0 if labelled else None, dtype=types)


def _load_outside(name: str) -> pd.DataFrame:
    from http.client import HTTPException

    folder, address = os.environ.get("LMPY_DATA"), ADDRESSES[name]
    path = Path(folder, f"{name}.csv") if folder else None
    response, rows, columns = _SHAPES[name]
    try:
        table = pd.read_csv(path or _download(address))
        if response not in table:
            raise ValueError(f"it has no column {response}")
        if not path and table.shape != (rows, columns):
            found = f"{len(table):,} rows and {table.shape[1]} columns"
            raise ValueError(f"it has {found}, not {rows} and {columns}")
    except (OSError, ValueError, HTTPException) as error:
        raise LmpyError(
            f"{path or address} could not be read ({error}). Download {address}, save it as "
            f"{name}.csv in a folder, and set the environment variable LMPY_DATA to that folder."
        ) from error
    return table


def _download(address: str) -> io.BytesIO:
    from urllib.request import urlopen

    with urlopen(address, timeout=_TIMEOUT_SECONDS) as answer:
        if address.startswith("https:") and not answer.url.startswith("https:"):
            raise ValueError(f"it was redirected to {answer.url}, which is not https")
        return io.BytesIO(answer.read())  # reading it whole notices a body that ends early
