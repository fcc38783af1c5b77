"""Linear hypotheses, anova of each type, likelihood ratios, the delta method and ellipses."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from inference_models import fitted_model, ill_conditioned_pair
from support import assert_digits, assert_matches, base_frame, dataset, reference

from lmpy import (
    LmpyError,
    LmpyWarning,
    anova,
    confint,
    delta_method,
    ellipse,
    linear_hypothesis,
    lm,
    lrtest,
    summary,
    update,
    vcov,
)
from lmpy.expressions.derivatives import DIFFERENTIABLE, differentiate
from lmpy.formula.parser import parse
from lmpy.plots import ellipses

R = reference("inference")
FORMULAS = {
    "crossed": "prestige ~ type * I(women > 20) * education",
    "nested": "prestige ~ type/education + poly(women, 2) * type",
    "no_intercept": "prestige ~ 0 + type * I(women > 20) + education",
}
HYPOTHESES = ["wt = 2 hp", "(Intercept) = 30", "-wt + 0.5*factor(am)1 + 1 = 3.25 - hp"]
EXPRESSION = "exp(wt/10) / sqrt(-hp) + `wt:factor(am)1`^2"


def without_rows(model):
    return replace(model, rows=None)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("scheme", ["treatment", "helmert", "SAS"])
@pytest.mark.parametrize("kind", [2, 3])
def test_anova_types_match_r_under_any_contrasts(name, scheme, kind, solver):
    m = lm(FORMULAS[name], dataset("Prestige"), weights="income", contrasts={"type": scheme})
    options = {"type": kind, "at": 0 if kind == 3 else None}  # car tests covariates at zero
    assert_matches(anova(without_rows(m), **options), R[f"type {kind} {name}"], 1e-7)
    if kind == 3 or scheme == "treatment" or m.spec.terms.intercept:
        for given in ("HC1", vcov(m, "HC1").to_numpy()):
            assert_matches(anova(m, **options, vcov=given), R[f"type {kind} robust {name}"], 1e-7)


def test_anova_printouts(solver):
    m = lm(FORMULAS["no_intercept"], dataset("Prestige"), weights="income")
    assert_matches(anova(m, type="III", at=0), R["type 3 text"])
    table = anova(lm("mpg ~ wt + I(2 * wt) + hp", dataset("mtcars")), type=2)
    assert_matches(table, R["type 2 aliased"])
    assert "No test for wt, I(2 * wt)" in str(table)


def test_anova_hard_cases(solver):
    d = base_frame()
    row = anova(lm("y ~ g*h", d), type=3).loc["h"]
    np.testing.assert_allclose(row[["F value", "Pr(>F)"]], [12.074, 0.07377], rtol=1e-4)
    empty_cell = lm("y ~ g*h", d.head(7))
    assert_matches(anova(without_rows(empty_cell), type=2), R["type 2 empty cell"])
    with pytest.raises(LmpyError, match="not estimable: gb:hv"):
        anova(empty_cell, type=3)
    with pytest.raises(LmpyError, match="x:g without x"):
        anova(lm("y ~ x:z + x:g", d), type=3)
    with pytest.raises(LmpyError, match="terms of one model"):
        anova(lm("y ~ 1", d), lm("y ~ x", d), type=2)


@pytest.mark.parametrize("seed", range(5))
def test_type_2_compares_models_when_cells_are_empty(seed, solver):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({k: rng.choice(list("pqr"), 25) for k in "abc"}).assign(y=rng.normal(size=25))
    table = anova(lm("y ~ (a + b + c)^2", d), type=2)
    for term, others in {"a": "b * c", "c": "a * b", "a:b": "a * c + b * c"}.items():
        step = anova(lm(f"y ~ {others}", d), lm(f"y ~ {others} + {term}", d)).loc[2]
        np.testing.assert_allclose(table.loc[term, ["Sum Sq", "Df"]], step[["Sum of Sq", "Df"]])


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_the_classical_matrix_gives_the_classical_tests(kind):
    m = lm(FORMULAS["crossed"], dataset("Prestige"))
    wald = anova(m, type=kind, vcov=vcov(m).to_numpy())
    np.testing.assert_allclose(wald["F value"], anova(m, type=kind)["F value"], rtol=1e-7)


def test_linear_hypothesis_matches_r(solver):
    m, _ = fitted_model("weighted")
    result = linear_hypothesis(without_rows(m), HYPOTHESES)
    assert_matches(result, R["hypothesis"])
    assert_matches(result, R["hypothesis text"])
    assert (result.statistic, result.df, result.p_value) == (
        result.F[2],
        (3, 27),
        result.iloc[1, -1],
    )
    for given in ("HC3", vcov(m, "HC3").to_numpy()):
        robust = linear_hypothesis(m, HYPOTHESES, vcov=given, test="Chisq")
        assert_matches(robust, R["hypothesis robust"])
    by_name = pd.Series({"wt:factor(am)1": 3, "wt": 0.25, "factor(am)1": -1})
    for given in ([0, 0.25, -1, 0, 3], by_name, "wt/4 - factor(am)1 + 3wt:factor(am)1"):
        assert_matches(linear_hypothesis(m, given, -2, test="Chisq"), R["hypothesis matrix"])


def test_awkward_names_in_hypotheses():
    d = base_frame(g=["25-34", "25", "a = b"] * 2 + ["25", "25-34"]).rename(columns={"z": "a b"})
    m = lm("y ~ g + poly(x, 2) + `a b`", d)
    t = summary(m).coefficients["t value"]
    for name in t.index:
        assert_digits(linear_hypothesis(m, name).statistic, t[name] ** 2)
    assert_digits(linear_hypothesis(m, "poly(x,2)1 == 0").statistic, t["poly(x, 2)1"] ** 2)
    assert linear_hypothesis(m, "Intercept = `g25-34` = 0").df == (2, 2)


def test_redundant_and_estimable_restrictions(solver):
    d = base_frame()
    aliased, plain = lm("y ~ x + I(2 * x) + z", d), lm("y ~ x + z", d)
    result = linear_hypothesis(aliased, ["x + 2 I(2 * x) = 1", "z = 1", "3 z = 3"])
    assert_digits(result.statistic, linear_hypothesis(plain, ["x = 1", "z = 1"]).statistic)
    assert "not counted: 3 z = 3" in str(result)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("zz = 0", "zz is not a coefficient.*Did you mean 'z'"),
        (["z = 1", "2 z = 3"], "2 z = 3 contradicts z = 1"),
        (["z = 1", "Intercept = 1", "z + Intercept = 0"], "contradicts z = 1, .Intercept. = 1"),
        ("x = 0", "I.2 . x. is aliased"),
        ("z * z = 1", "not a linear equation"),
        ("z / 0 = 1", "infinite"),
        ("1 = 1", "no coefficient"),
        ([[0, 0, 0, 0]], "no coefficient"),
        ([1, 0], "2 columns, but the model has 4"),
        ([], "No hypothesis"),
    ],
)
def test_bad_hypotheses(hypothesis, message):
    with pytest.raises(LmpyError, match=message):
        linear_hypothesis(lm("y ~ x + I(2 * x) + z", base_frame()), hypothesis)


def test_more_restrictions_than_clusters():
    m = lm("y ~ x + g", base_frame())
    matrix = vcov(m, cluster="h")
    with pytest.raises(LmpyError, match="too few clusters"):
        linear_hypothesis(m, ["gb", "gc"], vcov=matrix)
    with pytest.warns(LmpyWarning, match="no test for g"):
        assert np.isnan(anova(m, type=2, vcov=matrix).loc["g", "F value"])


@pytest.mark.parametrize("kind", [None, "HC3"])
def test_ill_conditioned_tests_keep_their_digits(kind, solver):
    years, orthogonal = ill_conditioned_pair()
    expected = summary(orthogonal, vcov=kind).fstatistic.value
    assert_digits(linear_hypothesis(years, np.eye(4)[1:], vcov=kind).statistic, expected)
    d = base_frame(t=1.7e9 + np.arange(1, 9))
    expected = linear_hypothesis(lm("y ~ x", d), ["x = 1", "Intercept = 0"], vcov=kind).statistic
    for hypotheses in (["t = 1", "Intercept = -1.7e9"], ["Intercept = -1.7e9", "t = 1"]):
        assert_digits(linear_hypothesis(lm("y ~ t", d), hypotheses, vcov=kind).statistic, expected)


def test_comparisons_match_r(solver):
    m, _ = fitted_model("weighted")
    steps = [update(m, ". ~ 1"), update(m, ". ~ wt"), m]
    bare = [without_rows(step) for step in steps]
    assert_matches(lrtest(*bare), R["lrtest"])
    assert_matches(lrtest(*steps), R["lrtest text"])
    assert_matches(lrtest(bare[2]), R["lrtest alone"])
    assert_matches(anova(*steps, vcov="HC3"), R["wald steps"])
    assert_matches(anova(bare[2], bare[1], vcov=vcov(m, "HC3"), test="Chisq"), R["wald reversed"])
    np.testing.assert_allclose(anova(*bare), anova(*steps))
    assert lrtest(m, "hp").statistic == lrtest(update(m, ". ~ . - hp"), m).statistic


@pytest.mark.parametrize("small", ["x + offset(z)", "0 + I(x + z)", "0", "I(g == 'a')", "x"])
def test_wald_comparison_of_models_nested_in_disguise(small, solver):
    d = base_frame()
    pair = lm(f"y ~ {small}", d, weights="w"), lm("y ~ poly(x, 2) + z + g", d, weights="w")
    assert_digits(anova(*pair, vcov="const").statistic, anova(*pair).loc[2, "F"])


def test_lrtest_refuses_what_it_cannot_compare():
    d = base_frame()
    with pytest.warns(LmpyWarning, match="not nested"):
        assert np.isnan(lrtest(lm("y ~ w", d), lm("y ~ x + z", d)).p_value)
    with pytest.raises(LmpyError, match="responses are y and log"):
        lrtest(lm("y ~ x", d), lm("log(y) ~ x + z", d))


def test_delta_method_matches_r(solver):
    m, _ = fitted_model("weighted")
    assert_matches(delta_method(without_rows(m), EXPRESSION, rhs=1, level=0.9), R["delta"])
    assert_matches(delta_method(m, EXPRESSION, vcov="HC3"), R["delta robust"])
    assert_matches(delta_method(m, "wt/hp", rhs=1), R["delta text"])
    linear = delta_method(m, ["k * (Intercept)", "wt:factor(am)1 * k"], constants={"k": 2})
    expected = summary(m).coefficients.iloc[[0, -1], :2]
    np.testing.assert_allclose(linear[["Estimate", "SE"]], 2 * expected)


@pytest.mark.parametrize("text", [*(f"{f}(a)" for f in DIFFERENTIABLE), "a^a / -log(a, a + a)"])
def test_derivatives_match_differences(text):
    def at(a):
        return differentiate(parse(text), {"a": a}, float)

    a = 1.4 if text.startswith("acosh") else 0.4
    assert_digits(at(a)[1]["a"], (at(a + 1e-6)[0] - at(a - 1e-6)[0]) / 2e-6)


def test_delta_method_on_an_aliased_fit():
    d = base_frame()
    m = lm("y ~ x + I(2 * x) + z", d)
    expected = delta_method(lm("y ~ x + z", d), "x/z")
    np.testing.assert_allclose(delta_method(m, "(x + 2 * I(2 * x)) / z"), expected)
    for text, message in {
        "x / z": "is aliased",
        "I(2 * x)^2": "is aliased",
        "zz / 2": "Did you mean 'z'",
        "log(-z)": "not finite",
        "floor(z)": "no derivative",
        "system(z)": "no derivative",
    }.items():
        with pytest.raises(LmpyError, match=message):
            delta_method(m, text)


@pytest.mark.parametrize("kind", [None, "HC3"])
def test_an_ellipse_is_where_the_test_is_borderline(kind, solver):
    m, _ = fitted_model("weighted")
    assert_matches(ellipse(m, ["wt", "hp"], 0.9, npoints=7), R["ellipse"])
    for point in ellipse(m, ["wt", "hp"], 0.9, npoints=5, vcov=kind).to_numpy():
        assert_digits(linear_hypothesis(m, ["wt", "hp"], point, vcov=kind).p_value, 0.1)


def test_ellipse_plots():
    m = lm("mpg ~ wt + hp", dataset("mtcars"))
    region = ellipse(m, ["wt", "hp"])
    for ax in (region.plot().axes[0], ellipses(m).axes[2], ellipses(m, ["wt", "hp"]).axes[0]):
        outline, box = (line.get_xydata() for line in ax.lines[:2])
        np.testing.assert_allclose(outline, region)
        np.testing.assert_allclose(box[[0, 2]].T, confint(m, ["wt", "hp"]))
        assert ax.get_xlabel() == "wt"
    plt.close("all")
    for which, message in ((["wt"], "two coefficients"), (["wt", "wt"], "twice")):
        with pytest.raises(LmpyError, match=message):
            ellipse(m, which)
    with pytest.raises(LmpyError, match="aliased"):
        ellipse(fitted_model("aliased")[0], ["wt", "I(2 * wt)"])


@pytest.mark.parametrize("type", [None, "HC3"])
def test_a_factor_with_other_partial_contrasts_is_not_nested(type):
    cars = dataset("mtcars").astype({"cyl": "category"})
    one, other = ({"cyl": np.array([column]).T} for column in ([1, 0, -1], [0, 1, -1]))
    small = lm("mpg ~ cyl", cars, contrasts=one)
    with pytest.warns(LmpyWarning, match="not nested"):
        assert np.isnan(
            anova(small, lm("mpg ~ cyl + wt", cars, contrasts=other), vcov=type).p_value
        )
    large = small.update(". ~ . + wt")
    expected = summary(large, vcov=type).coefficients.loc["wt", "Pr(>|t|)"]
    assert anova(small, large, vcov=type).p_value == pytest.approx(expected)
