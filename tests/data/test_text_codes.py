"""Every library's text gets the same labels, whether it is short, long or coded in parts."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lmpy
from lmpy.data import categories
from lmpy.data.columns import read_column
from lmpy.data.tables import users_table
from lmpy.inference.update import refit_on_rows

FRAMES = {
    "pandas": lambda v: pd.DataFrame({"g": pd.array(v, "string[pyarrow]")}),
    "python strings": lambda v: pd.DataFrame({"g": pd.array(v, "string[python]")}),
    "objects": lambda v: pd.DataFrame({"g": pd.Series(v, dtype=object)}),
    "polars": lambda v: pl.DataFrame({"g": v}, {"g": pl.String}),
    "arrow": lambda v: pa.table({"g": pa.chunked_array([v[:7], [], v[7:], []], pa.string())}),
}


def labels(frame):
    value = read_column("g", users_table(frame).column(0))
    assert value.text and len(set(value.levels)) == len(value.levels)
    return np.array([*value.levels, None], dtype=object)[value.codes].tolist()


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize("n, levels", [(20, 3), (12_000, 3), (12_000, 200), (12_000, 9000)])
@pytest.mark.parametrize("gaps", [[], [None]])
def test_codes_give_back_the_text(library, n, levels, gaps, monkeypatch):
    monkeypatch.setattr(categories, "_TASK_ROWS", 5000)
    pool = np.array([*(f"level {j}" for j in range(levels)), "", *gaps], dtype=object)
    values = [*np.random.default_rng(0).choice(pool, n), "only in the last row"]
    assert labels(FRAMES[library](values)) == values


@pytest.mark.parametrize("library", ["pandas", "python strings", "polars", "arrow"])
def test_text_that_is_all_missing(library):
    assert labels(FRAMES[library]([None] * 5000)) == [None] * 5000


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_refit_sees_only_the_levels_of_its_own_rows(library):
    labels = [*"abc"] * 20 + [None] + [f"id{j}" for j in range(120_000)]
    columns = {"g": labels, "y": np.sin(np.arange(len(labels)))}
    whole = {"pandas": pd.DataFrame, "polars": pl.DataFrame}[library](columns)
    model = lmpy.lm("y ~ g", whole, subset=np.arange(len(labels)) < 61)
    for count in (60, 61):
        refit = refit_on_rows(model, np.arange(count))
        pd.testing.assert_series_equal(refit.coefficients, model.coefficients)


def test_strings_with_the_same_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda self: self.str.len_bytes())
    values = ["ab", "cd", "e"] * 1000
    assert labels(FRAMES["polars"](values)) == values
