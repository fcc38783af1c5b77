"""Aliased columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from small_frame import NAN, d, without
from support import assert_digits

from lmpy import LmpyError, LmpyWarning, lm

pytestmark = pytest.mark.usefixtures("solver")


class TestRankDeficiency:
    def test_the_later_column_goes(self):
        model = lm("y ~ x + x2 + z", d.assign(x2=2 * d.x))
        assert_digits(model.coefficients, 0.8369758, 1.0146633, NAN, 0.3520083)
        assert "before them: x2." in str(model.summary())
        assert model.confint().loc["x2"].isna().all()
        assert model.vcov().loc["x2"].isna().all()
        assert list(model.anova().index) == ["x", "z", "Residuals"]
        assert model.anova().loc["z", ["Sum Sq", "F value"]].round(3).tolist() == [9.989, 49.533]
        assert_digits(model.predict({"x": 3, "z": 1, "x2": 6}), 4.232974)
        with pytest.warns(LmpyWarning, match="rank-deficient"):
            assert_digits(model.predict({"x": 3, "z": 1, "x2": 0}), NAN)

    def test_empty_cell(self):
        model = lm("y ~ g*h", d.head(7))
        assert_digits(model.coefficients, 3.10, 2.55, 6.30, 4.90, NAN, -10.10)
        row = model.anova().loc["g:h"]
        assert (row["Df"], round(row["F value"], 4), round(row["Pr(>F)"], 5)) == (
            1,
            39.7894,
            0.02422,
        )
        with pytest.warns(LmpyWarning, match="rank-deficient"):
            assert_digits(model.predict({"g": ["b", "a"], "h": "v"}), NAN, 8.0)

    def test_unused_levels_are_dropped(self):
        frame = d.assign(g=pd.Categorical(d.g, ["none", "a", "b", "c"]))
        assert_digits(
            lm("y ~ g + x", frame).coefficients, 1.8037037, 0.4592593, -0.137037, 1.1407407
        )
        assert_digits(lm("y ~ g", without("y", 1, 4, 7)).coefficients, 7.966667, -1.166667)

    def test_all_cells_beside_an_intercept(self):
        assert_digits(lm("y ~ g:h", d).coefficients, 4.2, -1.1, 1.45, 5.2, 3.8, 8.4, NAN)

    def test_no_residual_degrees_of_freedom(self):
        s = lm("y ~ x", d.head(2)).summary()
        assert_digits(s.coefficients.iloc[:, :2], 1.4, NAN, 1.7, NAN)
        assert_digits([s.sigma, s.adj_r_squared], NAN, NAN)
        wide = lm("y ~ x + z + w", d.head(3))
        assert_digits(wide.coefficients, 2.0272727, 0.6545455, 0.2090909, NAN)
        assert wide.anova()["F value"].isna().all()

    def test_singular_fits_can_be_refused(self):
        with pytest.raises(LmpyError, match=r"singular: I\(2 \* x\)"):
            lm("y ~ x + I(2*x)", d, singular_ok=False)


def test_predicting_from_a_wide_fit_builds_no_square():
    p = 2000
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(21, p))).add_prefix("x")
    model = lm("x0 ~ .", d[:20])
    tracemalloc.start()
    try:
        with pytest.warns(LmpyWarning, match="rank-deficient"):
            predicted = model.predict(d)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(predicted, [*d.x0[:20], np.nan])
    assert peak < 8 * p * p / 4
