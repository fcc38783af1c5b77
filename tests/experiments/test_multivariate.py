"""Tests of several responses together."""

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import LmpyError, LmpyWarning, anova, linear_hypothesis, lm, manova
from tests.support import assert_matches, dataset, reference

R = reference("experiments")
IRIS, CARS = dataset("iris"), dataset("mtcars")
FLOWERS = "cbind(Sepal.Length, Sepal.Width, Petal.Length) ~ Petal.Width + Species"
THREE = "cbind(mpg, qsec, drat) ~ wt + hp"


@pytest.mark.parametrize("test", ["Pillai", "Wilks", "Hotelling-Lawley", "Roy"])
def test_the_four_statistics(test, solver):
    m = lm(FLOWERS, IRIS)
    assert_matches(anova(m, test=test), R[test])
    smaller = m.update(". ~ 1"), m.update(". ~ Petal.Width")
    assert_matches(anova(*smaller, m, test=test), R[f"{test} models"])


def test_printouts():
    m = manova(FLOWERS, IRIS)
    assert_matches(m, R["manova fit"])
    assert_matches(m.summary(), R["manova summary"])
    assert_matches(anova(m.update(". ~ Species"), m), R["models text"])
    blocked = manova("cbind(yield, log(yield)) ~ N * P + Error(block)", dataset("npk"))
    assert_matches(blocked.summary(), R["manova strata"])
    m = lm("cbind(mpg, qsec, hp) ~ factor(cyl) * factor(am)", CARS)
    assert_matches(anova(m, type=2), R["manova type 2"])
    assert_matches(anova(m, type=3, test="Wilks"), R["manova type 3"])


def test_hypotheses_agree_with_car(solver):
    m = lm(THREE, CARS)
    assert_matches(linear_hypothesis(m, ["wt = 0", "hp = 0", "wt = hp"]), R["hypothesis"])
    p = {"a": {"mpg": 1, "qsec": -1}, "b": {"qsec": 1, "drat": -1}}
    found = linear_hypothesis(m, [[1, 0, 0], [0, 1, 2]], [[15, 14], [-3, 1]], p=p)
    assert_matches(found, R["hypothesis combined"])


@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"cluster": "carb"}], ids=str)
def test_a_hypothesis_across_responses_is_one_about_their_difference(options):
    m = lm(THREE, CARS)
    found = linear_hypothesis(m, "mpg:wt - qsec:wt = -4", **options)
    want = linear_hypothesis(lm("I(mpg - qsec) ~ wt + hp", CARS), "wt = -4", **options)
    assert (found.statistic, found.p_value) == pytest.approx((want.statistic, want.p_value))
    if not options:
        assert linear_hypothesis(m, "wt = -4", p=[1, -1, 0]).p_value == pytest.approx(want.p_value)


def test_weights_count_as_repeated_rows():
    weighted = anova(lm(THREE, CARS, weights="carb"), type=2)
    repeated = anova(lm(THREE, CARS.loc[CARS.index.repeat(CARS.carb)]), type=2)
    np.testing.assert_allclose(weighted["test stat"], repeated["test stat"])


def test_units_and_origins_do_not_matter():
    moved = CARS.assign(mpg=CARS.mpg * 1e9, qsec=CARS.qsec + 1e6, wt=CARS.wt + 100)
    formula = "cbind(mpg, qsec) ~ wt * factor(am)"
    found, want = (anova(lm(formula, d), type=3)[1:] for d in (moved, CARS))
    np.testing.assert_allclose(found, want, rtol=1e-6)


def test_no_rows_are_needed(tmp_path):
    m = lm(THREE, CARS)
    m.save(tmp_path / "m.json")
    for other in (
        lmpy.load(tmp_path / "m.json"),
        lmpy.lm_chunked(THREE, lambda: [CARS[:9], CARS[9:]]),
    ):
        np.testing.assert_allclose(anova(other, type=2), anova(m, type=2))
        pd.testing.assert_frame_equal(other.vcov(), m.vcov())


def test_models_that_are_not_nested_get_no_test():
    with pytest.warns(LmpyWarning, match="not nested"):
        table = anova(lm("cbind(mpg, qsec) ~ disp", CARS), lm("cbind(mpg, qsec) ~ wt + hp", CARS))
    assert np.isnan(table.p_value)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: manova("mpg ~ wt", CARS), "several responses"),
        (lambda: anova(lm("cbind(mpg, hp, s = mpg + hp) ~ wt", CARS)), "residuals of s"),
        (lambda: anova(lm("cbind(mpg, s = 2 * wt) ~ wt", CARS)), "s ~ wt fits perfectly"),
        (lambda: anova(lm(THREE, CARS[:5])), "needs as many residual"),
        (lambda: anova(lm(THREE, CARS), test="F"), "Pillai"),
        (lambda: anova(lm(THREE, CARS, vcov="HC3")), "classical covariance"),
        (lambda: anova(lm(THREE, CARS), lm("mpg ~ wt", CARS)), "responses differ"),
        (lambda: anova(lm(THREE, CARS), lm(THREE, CARS[1:])), "cannot be compared"),
        (lambda: linear_hypothesis(lm(THREE, CARS), "wt", p=[1, -1]), "a row for each of mpg"),
        (lambda: linear_hypothesis(lm(THREE, CARS), "wt", [[1, 2]]), "1 x 3 matrix"),
    ],
)
def test_bad_input_names_its_cause(ask, message):
    with pytest.raises(LmpyError, match=message):
        ask()
