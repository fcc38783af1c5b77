"""Plain results show the digits of small numbers, and all their columns."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from support import dataset

from lmpy import compare, lm, result_table, tidy

CARS = dataset("mtcars")
M = lm("mpg ~ I(1e6 * wt)", CARS)
FAINT = lm("I(mpg / 1e6) ~ wt", CARS)

SHOWN = {
    "-6.486e-06": M.confint,
    "-5.344e-06": lambda: tidy(M),
    "-5.344e-06 ": lambda: M.summary().coefficients,
    "-1.006e-06": M.vcov,
    "2.199e-05": lambda: FAINT.predict(interval="confidence"),
}


@pytest.mark.parametrize("text", SHOWN)
def test_a_table_keeps_small_digits(text):
    table = SHOWN[text]()
    assert text in repr(table) and text.strip() in table._repr_html_()


def test_a_series_keeps_small_digits_and_stays_plain():
    assert "2.328e-05" in repr(FAINT.predict())
    found = M.coefficients
    assert "-5.344e-06" in repr(found) and "37.285126" in str(found)
    for other in (pickle.loads(pickle.dumps(found)), copy.deepcopy(found), found * 1):
        pd.testing.assert_series_equal(found, other)
    found.iloc[1] = 1.234e-5
    assert "1.234e-05" in repr(found)


def test_a_selection_keeps_its_digits_and_notes():
    text = repr(tidy(M, vcov="HC3").sort_values("p_value")[["term", "estimate"]])
    assert "-5.344e-06" in text and "HC3" in text
    pd.testing.assert_frame_equal(M.confint().iloc[:1], M.confint("(Intercept)"))


def test_ordinary_numbers_and_pandas_options_are_left_alone():
    table = tidy(lm("mpg ~ wt", CARS))
    assert repr(table) == repr(pd.DataFrame(table))
    with pd.option_context("display.float_format", "{:.2f}".format):
        assert "e-" not in repr(M.confint())


def test_no_column_or_coefficient_is_hidden():
    table = compare(M, lm("mpg ~ wt * hp * qsec + factor(cyl) + factor(gear) + drat + am", CARS))
    for text in (repr(table), table._repr_html_()):
        assert "..." not in text and all(name in text for name in table.columns)
    rng = np.random.default_rng(0)
    m = lm("y ~ factor(g)", {"y": rng.normal(size=210), "g": np.arange(210) % 70})
    for result in (m.coefficients, m.confint(), tidy(m)):
        assert "factor(g)35" in repr(result)


def test_results_by_row_and_huge_tables_show_their_ends_and_size():
    assert "[144 rows x 8 columns]" in repr(lm("Hwt ~ Bwt", dataset("cats")).augment())
    assert "[200 rows x 200 columns]" in repr(result_table(np.eye(200)))


def test_a_notebook_gets_users_text_as_text():
    html = result_table({"<b>$x$": ["<script>"]}, notes="<i>")._repr_html_()
    assert not any(text in html for text in ("<b>", "<script>", "<i>", "$x$"))
