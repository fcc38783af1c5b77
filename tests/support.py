"""What the tests share: data, R's stored answers, and the comparison with them."""

import json
import os
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lmpy


def base_frame(**changes):
    """Eight rows, small enough to check by hand. It is `d` in the R scripts."""
    frame = pd.DataFrame(
        {
            "y": [3.1, 4.8, 4.2, 7.9, 6.5, 9.4, 8.1, 12.6],
            "x": range(1, 9),
            "z": [2.0, 7, 1, 8, 2, 8, 1, 9],
            "w": [1.0, 2, 1, 3, 2, 1, 4, 2],
            "g": list("abcabcab"),
            "h": list("uuvvuuvv"),
        },
        index=range(1, 9),
    )
    return frame.assign(**changes)


def dataset(name):
    """A bundled data set or "d", with R's row labels, which count from 1."""
    frame = base_frame() if name == "d" else lmpy.datasets.load(name)
    return frame.set_axis(range(1, len(frame) + 1)) if frame.index[0] == 0 else frame


def outside_path(name):
    """A file in the LMPY_DATA folder. The test is skipped without it."""
    folder = os.environ.get("LMPY_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"needs {name} in the folder named by LMPY_DATA")
    return Path(folder, name)


def outside(name):
    """A data set that may not be bundled."""
    return pd.read_csv(outside_path(f"{name}.csv"))


@cache
def reference(topic):
    """The answers that tests/reference/TOPIC.R got from R, by key."""
    path = Path(__file__).parent / "reference" / f"{topic}.json"
    return json.loads(path.read_text(encoding="utf-8"))


def printed_lines(text):
    """A printout without the echoed call, lmpy's notes and trailing space."""
    text = re.sub(r"Call:.*?\n\n", "", text, flags=re.S)
    kept = [line.rstrip() for line in text.splitlines() if not line.startswith("Note:")]
    return "\n".join(kept).strip("\n").splitlines()


def assert_matches(got, want, rtol=1e-8):
    """The same text, or the same numbers and labels, as an entry of `reference`."""
    if "text" in want:
        assert printed_lines(str(got)) == printed_lines(want["text"])
        return
    expected = np.array(want["values"], dtype=object)
    expected = np.where(expected == "NA", np.nan, expected).astype(float)
    actual = np.atleast_1d(np.asarray(got, dtype=float))
    assert actual.shape == expected.shape
    for axis, key in (("index", "rows"), ("columns", "columns")):
        if want.get(key):
            assert [str(label) for label in getattr(got, axis)] == want[key]
    # An entry that is zero in theory is rounding noise on the scale of its column.
    scale = np.where(np.isfinite(expected), np.abs(expected), 0).max(axis=0, initial=0)
    with np.errstate(invalid="ignore"):
        close = np.abs(actual - expected) <= rtol * (np.abs(expected) + 1e-3 * scale)
    close = (close & np.isfinite(expected)) | (actual == expected)
    close |= np.isnan(actual) & np.isnan(expected)
    assert close.all(), f"lmpy has {actual[~close][:5]}, R has {expected[~close][:5]}"


def assert_digits(got, *want):
    """Agreement with figures quoted to about seven digits."""
    np.testing.assert_allclose(np.ravel(np.asarray(got, dtype=float)), want, rtol=1e-6)


def with_wald_p_values(summary):
    """The table of coefficients as R has it, whose t tests weak instruments do not change."""
    table, df = summary.coefficients.copy(), summary.inference.df
    table["Pr(>|t|)"] = 2 * stats.t.sf(table["t value"].abs(), df)
    return table
