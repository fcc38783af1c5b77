"""anova and summary on awkward fits."""

import pytest
from small_frame import NAN, d, without
from support import assert_digits

import lmpy
from lmpy import LmpyError, LmpyWarning, anova, lm

pytestmark = pytest.mark.usefixtures("solver")


class TestAnovaAndSummary:
    def test_written_order(self):
        table = anova(lm("y ~ x + g", d))
        assert table["Sum Sq"].round(3).tolist()[:2] == [56.237, 0.507]
        assert_digits(table.loc["g", "Pr(>F)"], 0.909969)

    def test_the_largest_model_gives_the_variance(self):
        null, small, large = (lm(f, d) for f in ("y ~ 1", "y ~ x", "y ~ x + z"))
        row = anova(null, small, large).loc[2]
        assert (round(row["F"], 3), round(row["Pr(>F)"], 8)) == (278.853, 1.407e-05)
        row = anova(large, small).loc[2]
        assert (row["Df"], round(row["F"], 3), round(row["Pr(>F)"], 7)) == (-1, 49.533, 0.0008942)

    def test_models_of_different_data(self):
        gappy = without("z", 1)
        pairs = {
            "rows labelled 1": (lm("y ~ x", gappy), lm("y ~ x + z", gappy)),
            "rows labelled 1, 8": (lm("y ~ x", d.head(7)), lm("y ~ x + z", d.tail(7))),
            "weights": (lm("y ~ x", d), lm("y ~ x + z", d, weights="w")),
            "responses": (lm("y ~ x", d), lm("log(y) ~ x + z", d)),
        }
        for cause, pair in pairs.items():
            with pytest.raises(LmpyError, match=cause):
                anova(*pair)

    def test_nesting_is_judged_by_the_columns_not_their_names(self):
        large = lm("y ~ x + z", d)
        for other in (lm("y ~ w", d), lm("y ~ x", d.assign(x=d.w))):
            with pytest.warns(LmpyWarning, match="not nested"):
                assert anova(other, large).loc[2, ["F", "Pr(>F)"]].isna().all()
        for other in ("y ~ I(x + z)", "y ~ x + offset(z)"):
            assert anova(lm(other, d), large).loc[2].notna().all()
        assert anova(lm("y ~ x", d), lm("y ~ poly(x, 2)", d)).loc[2].notna().all()

    def test_no_intercept(self):
        assert_digits(lm("y ~ 0 + x", d).summary().r_squared, 0.9641972)
        s = lm("y ~ 0 + g", d).summary()
        assert_digits([s.r_squared, s.fstatistic[0]], 0.8648791, 10.6679678)
        assert "uncentred" in str(s)
        assert_digits(lm("y ~ g", d).summary().r_squared, 0.06011254)

    def test_no_terms(self):
        s = lm("y ~ 1", d).summary()
        assert (s.r_squared, s.fstatistic) == (0, None)
        assert_digits(lm("y ~ 0", d).summary().sigma, 7.645914)
        assert_digits(lmpy.aic(lm("y ~ x", d)), 31.24909)

    def test_constant_response_and_perfect_fit(self):
        with pytest.warns(LmpyWarning, match="constant"):
            s = lm("y ~ x", d.assign(y=0.1)).summary()
        assert_digits([s.r_squared, s.fstatistic[0]], NAN, NAN)
        for y in (2 * d.x + 1, d.x / 7 + 0.3):
            with pytest.warns(LmpyWarning, match="perfect"):
                assert "Residual standard error" in str(lm("y ~ x", d.assign(y=y)).summary())

    def test_bad_intervals(self):
        with pytest.raises(LmpyError, match="level"):
            lm("y ~ x", d).confint(level=95)
        with pytest.raises(LmpyError, match="'X' is not a coefficient.*'x'"):
            lm("y ~ x", d).confint("X")
