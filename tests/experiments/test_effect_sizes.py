"""Effect sizes, and the tests of groups' spreads and means."""

import numpy as np
import pytest

import lmpy
from lmpy import LmpyError, anova, aov, eta_squared, levene_test, lm, omega_squared, oneway_test
from tests.support import assert_matches, dataset, reference

R = reference("experiments")
CARS, BREAKS, AIR = map(dataset, ("mtcars", "warpbreaks", "airquality"))
TABLES = {
    "plain": lambda: anova(lm("mpg ~ factor(cyl) * factor(am) + wt", CARS), type=2),
    "oats": lambda: aov("Y ~ N * V + Error(B/V)", dataset("oats")),
    "repeated": lambda: aov(
        "score ~ treatment * phase + Error(id/phase)", dataset("OBrienKaiserLong")
    ).summary(),
}


def check(found, key):
    """The limits depart from R's, which do not hold their level."""
    want = np.array(R[key]["values"], dtype=float)
    np.testing.assert_allclose(found.iloc[:, :2], want[:, :2], rtol=1e-9)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("measure", [eta_squared, omega_squared])
def test_agreement_with_effectsize(name, measure):
    key = f"{name} {measure.__name__}"
    check(measure(TABLES[name](), alternative="two.sided", level=0.9), key)
    check(measure(TABLES[name](), partial=False), f"{key} total")


@pytest.mark.parametrize(("name", "rows"), [("plain", [32] * 4), ("oats", [12, 54, 54])])
def test_partial_limits_have_the_noncentrality_of_effectsize(name, rows):
    """R divides it by the error's degrees of freedom, where Steiger divides by the stratum's."""
    left = {"plain": [25] * 4, "oats": [10, 45, 45]}[name]
    limits = np.array(R[f"{name} eta_squared"]["values"], dtype=float)[:, 2:].T
    shifts = left * limits / (1 - limits)
    found = eta_squared(TABLES[name](), alternative="two.sided", level=0.9)
    np.testing.assert_allclose(found[["CI_low", "CI_high"]].T, shifts / (shifts + rows), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"partial": False}, {"generalized": "wool"}])
def test_both_measures_bound_one_share_and_agree_with_the_f_test(options):
    table = anova(lm("breaks ~ wool * tension", BREAKS))
    p = table.loc["wool", "Pr(>F)"]
    for level, excludes_zero in ((0.999 - p, True), (1.001 - p, False)):
        eta, omega = (f(table, level=level, **options) for f in (eta_squared, omega_squared))
        np.testing.assert_allclose(eta["CI_low"], omega["CI_low"])
        assert (eta.loc["wool", "CI_low"] > 0) == excludes_zero


def test_generalized_and_multivariate():
    check(eta_squared(TABLES["repeated"](), generalized="treatment"), "generalized")
    formula = "cbind(Sepal.Length, Sepal.Width, Petal.Length) ~ Petal.Width + Species"
    check(eta_squared(lmpy.manova(formula, dataset("iris")).summary()), "manova eta")


def test_generalized_omega_lies_between_its_two_extremes():
    m = lm("breaks ~ wool * tension", BREAKS)
    np.testing.assert_allclose(omega_squared(m, generalized=True), omega_squared(m))
    observed = omega_squared(m, generalized=["wool", "tension"])
    np.testing.assert_allclose(observed, omega_squared(m, partial=False))


def test_any_table_of_f_tests_gives_the_partial_measure():
    m = lm("breaks ~ wool * tension", BREAKS)
    want = eta_squared(m).to_numpy()
    for table in (
        anova(m, type=3),
        anova(m, vcov=m.vcov().to_numpy()),
        lmpy.joint_tests(m),
        lmpy.gls("breaks ~ wool * tension", BREAKS),
        aov("breaks ~ wool * tension", BREAKS).summary(split={"tension": [1, 2]}),
    ):
        np.testing.assert_allclose(eta_squared(table), want, atol=1e-8)
    np.testing.assert_allclose(eta_squared(anova(m.update(". ~ . - wool:tension"), m)), want[2:])


def test_single_term_changes_and_tidy_rows():
    m = lm("mpg ~ wt + factor(cyl)", CARS)
    want = eta_squared(anova(m, type=2))
    np.testing.assert_allclose(eta_squared(m.drop1(test="F")), want)
    np.testing.assert_allclose(
        eta_squared(lm("mpg ~ wt", CARS).add1("~ . + factor(cyl)", test="F")), want[1:]
    )
    assert list(lmpy.tidy(want)) == ["term", "estimate", "conf_low", "conf_high"]


def test_limits_hold_for_a_large_effect():
    x = np.arange(50_000.0)
    d = {"x": x, "y": x + np.random.default_rng(0).normal(size=len(x)) * x.std()}
    size, _, low, high = eta_squared(lm("y ~ x", d), alternative="two.sided").iloc[0]
    assert size - 0.01 < low < size < high < size + 0.01


def test_groups_agree_with_r():
    assert_matches(levene_test(lm("breaks ~ wool + tension", BREAKS)), R["levene"])
    assert_matches(levene_test("Ozone ~ factor(Month)", AIR, center="mean"), R["levene mean"])
    assert_matches(oneway_test("Ozone ~ Month", AIR), R["welch"])
    assert_matches(oneway_test("breaks ~ tension * wool", BREAKS, var_equal=True), R["pooled"])


def test_cells_of_two_rows_have_no_levene_test():
    """R divides by rounding noise there, and reports an F near 1e29."""
    test = levene_test(
        "breaks ~ wool * tension",
        BREAKS.groupby(["wool", "tension"], observed=True)
        .head(2)
        .assign(breaks=lambda d: d.breaks / 7),
    )
    assert np.isnan(test.p_value)
    assert "There is no test" in str(test)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: eta_squared(anova(TABLES["oats"]()).round(1)), "before it is rounded"),
        (lambda: eta_squared(CARS), "table of F tests"),
        (lambda: eta_squared(anova(lm("mpg ~ wt", CARS), vcov="HC3"), False), "only F tests"),
        (lambda: eta_squared(lm("mpg ~ wt", CARS), generalized="hp"), "not in the table"),
        (lambda: omega_squared(lm("mpg ~ wt", CARS), level=95), "level"),
        (lambda: levene_test(lm("mpg ~ wt", CARS)), "wt is numeric"),
        (lambda: levene_test("mpg ~ 1", CARS), "one group"),
        (lambda: oneway_test("mpg ~ carb", CARS), 'one row or one value in "6", "8"'),
    ],
)
def test_bad_input_names_its_cause(ask, message):
    with pytest.raises(LmpyError, match=message):
        ask()
