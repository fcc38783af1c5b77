"""What users of R's textbooks type: it works, or the error shows the way."""

import numpy as np
import pytest
from support import base_frame

from lmpy import LmpyError, aic, emmeans, emtrends, lm

d = base_frame()


@pytest.mark.parametrize(
    ("formula", "options", "advice"),
    [
        ("y ~ x", {"subset": "x > 1 and z < 9"}, "For `and`, write &"),
        ("y ~ x", {"subset": "x < 3 or z < 9"}, r"For `or`, write \|"),
        ("y ~ x", {"subset": "not x > 1"}, "For `not`, write !"),
        ("y ~ x", {"subset": "g not in ['a']"}, r"!\(a %in% b\)"),
        ("y ~ x", {"subset": "g = 'a'"}, "write =="),
        ("y ~ relevel(factor(w + 1983), ref = 1985)", {}, 'ref = "1985"'),
        ("y ~ relevel(w + 1983, ref = 1985)", {}, r'relevel\(factor\(x\), ref = "1985"\)'),
        ("y ~ x", {"subset": [0, 1, 2]}, "has 3 values.*iloc"),
        ("y ~ x", {"subset": range(8)}, "iloc"),
    ],
)
def test_the_error_says_what_to_write(formula, options, advice):
    with pytest.raises(LmpyError, match=advice):
        lm(formula, d, env={"m": lm("y ~ x", d), "d": d}, **options)


def test_aic_of_several_models_points_to_compare():
    with pytest.raises(LmpyError, match="compare"):
        aic(lm("y ~ x", d), lm("y ~ z", d))


def test_cov_unscaled_leaves_out_aliased_columns(solver):
    got = lm("y ~ x + I(2*x) + z", d, weights="w").summary().cov_unscaled
    x = np.column_stack([np.ones(8), d.x, d.z])
    np.testing.assert_allclose(got, np.linalg.inv(x.T * d.w.to_numpy() @ x))
    assert list(got.index) == list(got.columns) == ["(Intercept)", "x", "z"]


def test_a_two_sided_formula_names_its_first_table():
    m = lm("y ~ x * h", d)
    trends = emtrends(m, "pairwise ~ h", var="x")
    assert str(trends).startswith("$emtrends\n")
    assert trends.emtrends.table.equals(emtrends(m, "h", var="x").table)
    assert str(emmeans(m, "pairwise ~ h")).startswith("$emmeans\n")


def test_a_shortened_argument_name_labels_the_same_columns():
    whole = lm("y ~ i(g, x)", d).coefficients
    for term in ("i(f = g, x)", "i(g, v = x)"):
        assert lm(f"y ~ {term}", d).coefficients.equals(whole)


def test_a_lookup_after_a_remainder_is_row_by_row():
    bare, enclosed = (lm(f"y ~ I({left} %in% c(0, 2))", d) for left in ("w %% 3", "(w %% 3)"))
    np.testing.assert_array_equal(bare.predict(d[:3]), enclosed.predict(d[:3]))


@pytest.mark.parametrize("statistic", ["var(x, z)", "mad(x, 3)"])
def test_a_second_argument_is_not_taken_for_na_rm(statistic):
    with pytest.raises(LmpyError, match="at most 1 argument by position"):
        lm(f"y ~ I(x / {statistic})", d)


def test_a_missing_value_predicts_nan_unless_the_fit_had_it_as_a_level():
    m = lm('y ~ factor(g, exclude = "")', d)
    assert m.predict({"g": ["a", None]}).isna().tolist() == [False, True]
