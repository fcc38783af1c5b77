"""Reading cluster= and groups=."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lmpy import LmpyError, lm
from lmpy.design.grouping import one_way, read_grouping, source_grouping, ways_in

DATA = pd.DataFrame(
    {
        "y": [3.1, 4.8, np.nan, 7.9, 6.5, 9.4],
        "a": [1, 2, 1, 2, 1, 2],
        "b": [2, 1, 2, 2, 1, 1],
        "text": ["b", "B", None, "a", "b", "a"],
        "a+b": [5, 5, 6, 6, 7, 7],
    }
)


def groups(given, data=DATA, **options):
    frame = lm("y ~ 1", data, **options).frame
    return read_grouping(frame, one_way(frame.source, given))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a + b", ["a", "b"]),
        ("~ a + b + a", ["a", "b"]),
        ("a^b", ["a:b"]),
        ("(a + b):text", ["a:text", "b:text"]),
        ("I(a + b)", ["I(a + b)"]),
        ("a+b", ["a+b"]),
        (["a:b", "text"], ["a:b", "text"]),
    ],
)
def test_text_is_a_formula_unless_it_names_a_column(text, names):
    assert [way.name for way in ways_in(lm("y ~ 1", DATA).source, text)] == names


@pytest.mark.parametrize("text", ["a - b", "a * 10 + b", "a / b", "a^2", "-a", "a + 1"])
def test_arithmetic_needs_I(text):
    with pytest.raises(LmpyError, match=r"inside I\(\)"):
        groups(text)


def test_each_column_of_any_frame_is_a_way():
    frame, both = lm("y ~ 1", DATA).frame, DATA[["a", "b"]]
    foreign = pl.from_pandas(both)
    for given in (
        both,
        both.to_numpy(),
        foreign,
        foreign.to_arrow(),
        pd.MultiIndex.from_frame(both),
    ):
        found = [read_grouping(frame, way).in_order().codes for way in ways_in(frame.source, given)]
        assert np.array_equal(np.transpose(found), both.drop(2) - 1)


def test_several_ways_are_refused_where_one_is_needed():
    with pytest.raises(LmpyError, match='write "a:b"'):
        groups("a + b")


def test_combinations_are_labelled_and_sorted():
    found = groups("text:b").in_order()
    assert found.labels.tolist() == [("a", 1), ("a", 2), ("b", 1), ("b", 2), ("B", 1)]
    assert found.codes.tolist() == [3, 4, 1, 2, 0]


@pytest.mark.parametrize(
    "dtype", ["int64", "uint64", "Int64", "int64[pyarrow]", object, "category"]
)
def test_large_whole_numbers_stay_distinct(dtype):
    labels = [2**60 + k for k in (0, 1, 0, 2, 1, 0)]
    if dtype not in ("int64", "uint64"):
        labels[2] = None
    column = pd.Series(labels, dtype=object).astype(dtype)
    for given in ("id", column):
        assert groups(given, DATA.assign(id=column)).by_appearance().codes.tolist() == [
            0,
            1,
            2,
            1,
            0,
        ]


def test_index_levels_polars_and_labels_of_the_fitted_rows():
    expected = groups("b").by_appearance().codes.tolist()
    for found in (
        groups("b", DATA.set_index(["a", "b"])),
        groups("b", DATA.set_index("b")),
        groups("b", pl.from_pandas(DATA)),
        groups(DATA.b[::-1]),
        groups(DATA.b.drop(2).to_numpy()),
    ):
        assert found.by_appearance().codes.tolist() == expected


def test_a_missing_label_matters_only_in_a_row_that_counts():
    whole = DATA.fillna({"y": 1})
    with pytest.raises(LmpyError, match="missing from text:a in row 2"):
        groups("text:a", whole)
    assert groups("text", whole, weights=[1, 1, 0, 1, 1, 1]).count == 3
    source = lm("y ~ 1", whole).source
    assert source_grouping(source, one_way(source, "a:text")).by_appearance().codes.tolist() == [
        *(0, 1, -1, 2, 0, 2)
    ]
