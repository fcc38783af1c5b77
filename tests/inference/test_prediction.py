"""Predictions use what was learned in the fit."""

import pandas as pd
import pytest
from small_frame import AT_2_AND_10, NAN, d
from support import assert_digits

from lmpy import LmpyError, LmpyWarning, lm

pytestmark = pytest.mark.usefixtures("solver")


class TestPrediction:
    @pytest.mark.parametrize(
        ("term", "x", "want"),
        [
            ("scale(x)", [2, 10], AT_2_AND_10),
            ("I(x - mean(x))", [2, 10], AT_2_AND_10),
            ("I(scale(x))", [2, 10], AT_2_AND_10),
            ("I((x - min(x))/diff(range(x)))", [2, 10], AT_2_AND_10),
            ("I(x - x[1])", [2, 10], AT_2_AND_10),
            ("poly(x, 2)", [2, 10], (4.241667, 14.927381)),
            ("scale(x) + I(scale(x)^2)", [2, 10], (4.241667, 14.927381)),
            ("I(x > median(x))", [6, 8], (9.15, 9.15)),
            ("factor(round(x/3))", [7], (8,)),
            ("ns(x, df=2)", [2, 10], (4.260044, 14.337490)),
        ],
    )
    def test_what_was_learned_is_frozen(self, term, x, want):
        assert_digits(lm(f"y ~ {term}", d).predict({"x": x}), *want)

    def test_codes_of_a_factor_are_frozen(self):
        assert_digits(lm("y ~ as.numeric(factor(g))", d).predict({"g": ["c"]}), 7.438462)

    def test_bs_warns_of_extrapolation(self):
        model = lm("y ~ bs(x, df=4)", d)
        with pytest.warns(LmpyWarning, match="extrapolated"):
            assert_digits(model.predict({"x": [2, 10]}), 3.971446, 30.530477)

    @pytest.mark.parametrize("term", ["rank(x)", "cumsum(x)", "seq(1, 8)", "I(x * 1:8)", "own(x)"])
    def test_what_cannot_be_frozen_is_refused(self, term):
        model = lm(f"y ~ {term}", d, env={"own": lambda x: x - x.mean()})
        with pytest.raises(LmpyError, match="depends on the other rows"):
            model.predict(d)

    def test_new_level(self):
        with pytest.raises(LmpyError, match='g has the new level "q"'):
            lm("y ~ x + g", d).predict({"x": [1], "g": ["q"]})

    def test_levels_match_by_label(self):
        new = pd.DataFrame({"x": 1, "g": pd.Categorical(["c", "a"], ["c", "a"])})
        assert_digits(lm("y ~ x + g", d).predict(new), 2.807407, 2.944444)

    def test_rows_keep_their_order_and_labels(self):
        new, model = pd.DataFrame({"x": [2, NAN, 10]}, index=[7, 7, 3]), lm("y ~ x", d)
        assert_digits(model.predict(new), 4.182143, NAN, 13.439286)
        bands = model.predict(new, interval="confidence")
        assert list(bands.index) == list(model.predict(new).index) == [7, 7, 3]
        assert_digits(bands.iloc[0], 4.182143, 2.448654, 5.915632)

    def test_the_callers_variable_never_stands_in_for_a_column(self):
        x = [1.0]
        with pytest.raises(LmpyError, match="no column x. Did you mean 'X'"):
            lm("y ~ x", d).predict({"X": x})

    def test_wrong_type_and_no_rows(self):
        model = lm("y ~ x + g", d)
        with pytest.raises(LmpyError, match="x was numeric in the fit, but is text"):
            model.predict({"x": ["2"], "g": ["a"]})
        assert model.predict(d.head(0)).shape == (0,)
        assert model.predict(d.head(0), interval="prediction").shape == (0, 3)

    def test_unknown_keyword(self):
        with pytest.raises(TypeError):
            lm("y ~ x", d).predict(data=d)
