"""A summary's correlations and its account of a dependence, and messages that offer the fix."""

import numpy as np
import pytest
from support import assert_matches, base_frame, dataset, reference

from lmpy import LmpyError, confint, gls, lm, predict, rlm, summary, vcov
from lmpy.inference.dependence import dependent_terms

R = reference("clusters")


@pytest.mark.parametrize(
    ("key", "formula", "data"),
    [
        ("", "mpg ~ wt + factor(cyl) + I(2 * wt)", "mtcars"),
        (" of two", "mpg ~ wt", "mtcars"),
        (" of one", "mpg ~ 0 + wt", "mtcars"),
        (" near zero", "breaks ~ wool + tension", "warpbreaks"),
    ],
)
def test_correlations_print_as_in_r(key, formula, data):
    text = str(summary(lm(formula, dataset(data)), correlation=True))
    assert_matches(text[text.index("F-statistic") :], R[f"correlation text{key}"])


def test_correlations_follow_the_covariance():
    m = lm("mpg ~ wt + factor(cyl) + I(2 * wt)", dataset("mtcars"))
    assert_matches(summary(m).correlation, R["correlation"])
    v = vcov(m, "HC3").to_numpy()
    found = summary(m, vcov="HC3").correlation.iloc[1, 0]
    assert found == pytest.approx(v[1, 0] / np.sqrt(v[0, 0] * v[1, 1]))


@pytest.mark.parametrize("fit", [lm, gls])
def test_a_term_that_later_dummies_absorb_is_named(fit, solver):
    d = base_frame()
    m = fit("y ~ size + x + g", d.assign(size=d.g.map({"a": 0, "b": 2e6, "c": 7e6})))
    assert "Linearly dependent: size, g. The estimates" in str(summary(m))


@pytest.mark.parametrize(
    ("right", "sets"),
    [
        ("x + z", []),
        ("x + z + I(x + 1) + w + I(2 * w)", [["(Intercept)", "x", "I(x + 1)"], ["w", "I(2 * w)"]]),
        ("x + z + I(1e-9 * x + 1e9 * z) + I(0 * x)", [["z", "I(1e-09 * x + 1e+09 * z)"]]),
        ("x + z + I(x - z) + I(2 * x)", [["x", "z", "I(x - z)"], ["x", "I(2 * x)"]]),
    ],
)
def test_each_dependence_has_its_terms(right, sets, solver):
    assert dependent_terms(lm(f"y ~ {right}", base_frame())) == sets


def test_messages_offer_the_fix():
    d = base_frame()
    for m in (lm("y ~ x", d), rlm("y ~ x", d), lm("cbind(y, z) ~ x", d)):
        with pytest.raises(TypeError, match="newdata="):
            predict(m, data=d)
        with pytest.raises(LmpyError, match=r"level=0\.9"):
            confint(m, 0.9)
