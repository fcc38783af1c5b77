"""What users of R's textbooks type: it works, or the error shows the way."""

import numpy as np
import pytest
from support import base_frame

from lmpy import LmpyError, aic, emmeans, emtrends, lm

d = base_frame()


@pytest.mark.parametrize(
    ("formula", "options", "advice"),
    [
        ("abs(residuals(m)) ~ fitted(m)", {}, r"v = fitted\(m\)"),
        ("y ~ x", {"weights": "1/fitted(m)^2"}, r"v = fitted\(m\)"),
        ("m$residuals ~ x", {}, "in a variable first"),
        ("y ~ logit(x/10)", {}, "qlogis"),
        ("y ~ x", {"subset": "rownames(d) != 3"}, "index.isin"),
        ("y ~ x", {"subset": "-c(2, 5)"}, "has 2 values.*iloc"),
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
