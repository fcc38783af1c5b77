"""Exact adjustments, joint tests, letters, effect sizes, and contrasts of contrasts."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lmpy
from lmpy import LmpyError, anova, emmeans, joint_tests, lm, tukey_hsd
from lmpy.inference import multivariate_t
from lmpy.inference.multivariate_t import LargestT
from lmpy.marginal.letters import letter_groups
from tests.support import assert_matches, dataset, reference

R = reference("comparisons")
AIR, BREAKS, CARS, TEETH = map(dataset, ("airquality", "warpbreaks", "mtcars", "ToothGrowth"))
LOOMS = lm("breaks ~ wool * tension", BREAKS)
ADJUSTED = "Ozone ~ factor(Month) + Wind + Temp"


def numbers(table):
    return table.iloc[:, list(table).index("SE") - 1 :]


@pytest.mark.parametrize("side", ["=", "<", ">"])
def test_dunnett_agrees_with_mvtnorm(side):
    """R's figures are simulated, to within about 1e-5."""
    for key, formula, error in (
        ("dunnett", "Ozone ~ factor(Month)", 2e-5),
        ("adjusted", ADJUSTED, 3e-4),
    ):
        found = emmeans(lm(formula, AIR), "Month").contrast("dunnett", side=side)
        np.testing.assert_allclose(found["p.value"], R[f"{key} {side}"]["values"], atol=error)


def test_mvt_agrees_with_mvtnorm_and_repeats():
    means = emmeans(lm(ADJUSTED, AIR), "Month")
    np.testing.assert_allclose(
        means.contrast("consec")["p.value"], R["consec"]["values"], atol=3e-4
    )
    first = means.pairs("mvt")["p.value"]
    np.testing.assert_allclose(first, R["all pairs"]["values"], atol=3e-4)
    multivariate_t._log_ratio.cache_clear()
    assert first.tolist() == means.pairs("mvt")["p.value"].tolist()


def test_mvt_of_balanced_pairs_is_tukey():
    means = emmeans(LOOMS, "wool * tension")
    found, want = (means.pairs(adjust, infer=True).table for adjust in ("mvt", "tukey"))
    np.testing.assert_allclose(found["p.value"], want["p.value"], rtol=5e-3)
    np.testing.assert_allclose(found["upper.CL"], want["upper.CL"], atol=5e-3)


@pytest.mark.parametrize("two_sided", [True, False])
@pytest.mark.parametrize("count", [1, 2, 30])
def test_independent_tests_get_sidak(count, two_sided):
    t = np.array([-1.0, 0.3, 2.5, 7.0])
    single = 2 * stats.norm.sf(np.abs(t)) if two_sided else stats.norm.sf(t)
    largest = LargestT(np.eye(count), two_sided)
    np.testing.assert_allclose(
        largest.p_values(t, np.inf), -np.expm1(count * np.log1p(-single)), 1e-5
    )
    assert largest.p_values(np.array([largest.quantile(0.9, 3)]), 3) == pytest.approx(0.1)


def test_joint_tests_agree_with_emmeans():
    assert_matches(joint_tests(LOOMS), R["joint"])
    assert_matches(joint_tests(LOOMS, by="wool"), R["joint by"])
    for key, formula, data, by in (
        ("covariate", "mpg ~ wt * factor(cyl) * am", CARS[CARS.cyl < 8], None),
        ("additive", "mpg ~ poly(wt, 2) + factor(cyl) + am", CARS, "am"),
        ("nested", "breaks ~ wool/tension", BREAKS, None),
        ("empty", "breaks ~ wool * tension", BREAKS[9:], None),
    ):
        found = joint_tests(lm(formula, data), by)[["df1", "df2", "F.ratio"]]
        np.testing.assert_allclose(found, R[f"joint {key}"]["values"], atol=6e-4)  # R rounds F


@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"cluster": "carb"}], ids=str)
def test_joint_tests_are_of_type_three(options, solver):
    m = lm("mpg ~ wt * factor(am) + factor(cyl)", CARS.assign(wt=CARS.wt + 1e4))
    found = joint_tests(m, **options)[["F.ratio", "p.value"]]
    np.testing.assert_allclose(found, anova(m, type=3, **options).iloc[1:-1, -2:], rtol=1e-6)


def test_joint_tests_of_factors_nested_by_the_data():
    d = CARS.assign(s=CARS.cyl.astype(str) + "-" + CARS.gear.astype(str))
    found = joint_tests(lm("mpg ~ factor(cyl) + s", d))
    want = anova(lm("mpg ~ factor(cyl)", d), lm("mpg ~ s", d))
    assert found["model term"].tolist() == ["cyl", "cyl:s"]
    assert found.iloc[1, 1:4].tolist() == pytest.approx([*want.df, want.statistic])


@pytest.mark.parametrize("formula", ["y ~ a * b + x", "y ~ 0 + x + I(3 * x) + a * b"])
@pytest.mark.parametrize("seed", range(5))
def test_a_simple_effect_compares_every_cell_that_has_rows(formula, seed, solver):
    rng = np.random.default_rng(seed)
    cells = [(a, b) for a in "abcde" for b in "wxyz" if a in "bd" or rng.random() > 0.4]
    d = pd.DataFrame(cells * 3, columns=["a", "b"])
    d = d.assign(x=rng.normal(1e4, 100, len(d)), y=rng.normal(size=len(d)), cell=d.a + d.b)
    found = joint_tests(lm(formula, d), by="b").query("`model term` == 'a'").set_index("b")
    for b in "wxyz":
        merged = d.assign(cell=d.cell.where(d.b != b, b))
        want = anova(lm("y ~ cell + x", merged), lm("y ~ cell + x", d))
        assert found.loc[b, "df1":"F.ratio"].tolist() == pytest.approx([*want.df, want.statistic])


def test_chosen_levels_of_a_nested_factor_choose_those_of_the_outer_one():
    d = CARS.assign(s=CARS.cyl.astype(str) + "-" + CARS.gear.astype(str))
    at = {"s": d.s[d.cyl == 6].unique()}
    nested, plain = (
        emmeans(lm(f"mpg ~ {x} + am", d), "am", at=at) for x in ("factor(cyl) + s", "s")
    )
    np.testing.assert_allclose(numbers(nested), numbers(plain))


def test_labels_follow_the_scale_on_which_contrasts_are_shown():
    d = BREAKS.assign(wool=BREAKS.wool.map({"A": "1 - 5", "B": "(5,9]"}))
    differences = emmeans(lm("log(breaks) ~ wool", d), "wool").contrast("Pairwise")
    ratios = differences.summary(type="response")
    assert ratios["contrast"][0] == "(1 - 5) / (5,9]"
    assert ratios.summary(type="link")["contrast"][0] == "(1 - 5) - (5,9]"
    assert "sidak" not in str(ratios)


def test_contrasts_of_contrasts():
    pairs = emmeans(LOOMS, "tension", by="wool").pairs()
    assert_matches(pairs.pairs(by="contrast"), R["pairs of pairs"])
    assert_matches(numbers(pairs.contrast("eff")), R["within groups"])
    together = pairs.contrast("consec", by=None, adjust="none")
    assert together["contrast"][2] == "(L - M B) - (M - H A)"
    ratios = emmeans(LOOMS.update("log(.) ~ ."), "tension | wool", type="response").pairs()
    assert ratios.pairs(by="contrast")["ratio"][0] == pytest.approx(
        ratios["ratio"][0] / ratios["ratio"][3]
    )


def test_effect_sizes():
    cells = emmeans(LOOMS, "tension", by="wool")
    assert_matches(cells.eff_size(), R["effect sizes"])
    sizes = cells.contrast("consec").eff_size(9, 20)
    assert_matches(numbers(sizes), R["known sigma"])
    np.testing.assert_allclose(np.diag(sizes.vcov()), sizes["SE"] ** 2)


def test_a_two_sided_formula_takes_confint_and_tidy():
    both = emmeans(lm("breaks ~ wool + tension", BREAKS), "pairwise ~ tension")
    assert_matches(lmpy.confint(both), R["both confint"])
    table = lmpy.tidy(both, conf_int=True)
    assert table["component"].tolist() == ["emmeans"] * 3 + ["contrasts"] * 3
    assert table["estimate"].tolist() == [*both.emmeans["emmean"], *both.contrasts["estimate"]]
    assert table["conf_low"][3:].tolist() == both.contrasts.confint()["lower.CL"].tolist()


@pytest.mark.parametrize("kind", [float, str, "category"])
def test_polynomials_follow_the_spacing(kind):
    d = TEETH.assign(dose=TEETH.dose.astype(kind))
    doses = emmeans(lm("len ~ supp * factor(dose)", d), "dose")
    assert_matches(numbers(doses.contrast("poly")), R["spaced"])
    assert "spacing: 0.5, 1, 2" in str(doses.contrast("poly"))
    assert_matches(numbers(doses.contrast("poly", scores=[1, 2, 3])), R["evenly"])


def test_interaction_polynomials_follow_the_spacing():
    cells = emmeans(lm("len ~ supp * factor(dose)", TEETH), "supp * dose")
    found = cells.contrast(interaction=["pairwise", "poly"])["t.ratio"]
    want = lm("len ~ supp * poly(dose, 2)", TEETH).summary().coefficients["t value"][-2:]
    np.testing.assert_allclose(found, -want)


@pytest.mark.parametrize("count", [5, 70])
def test_letters_never_run_out(count):
    d = {
        "g": np.repeat(np.arange(count), 2),
        "y": np.repeat(np.arange(count), 2) + [0, 0.01] * count,
    }
    marks = emmeans(lm("y ~ factor(g)", d), "g").cld(letters="abc", adjust="none")[".group"]
    marks = marks.str.strip().tolist()
    assert marks[:5] == list("abcde")
    assert len(set(marks)) == count and all(mark.isalnum() for mark in marks)


def test_letters():
    table = emmeans(LOOMS, "tension", by="wool").cld()
    assert table["tension"].tolist() == list("MHLHLM")
    assert table[".group"].tolist() == [" 1 ", " 1 ", "  2", " 1", " 1", " 1"]
    table = emmeans(lm("breaks ~ wool * tension", BREAKS[9:]), "wool * tension")
    marks = table.cld(0.5, letters="ab", adjust="none", decreasing=True)[".group"].str.strip()
    assert (marks.iloc[0], marks.iloc[-1]) == ("a", "")


@pytest.mark.parametrize("seed", range(10))
def test_means_share_a_letter_exactly_when_they_do_not_differ(seed):
    rng = np.random.default_rng(seed)
    means, errors = np.sort(rng.normal(size=25)), rng.uniform(0.05, 1, 25)
    alike = np.abs(means - means[:, None]) <= np.hypot(errors, errors[:, None])
    sets = letter_groups(alike).astype(int)
    assert ((sets.T @ sets > 0) == alike).all()
    assert all(((sets.T @ sets - np.outer(row, row) > 0) != alike).any() for row in sets)


def test_tukey_hsd_takes_any_name():
    d = BREAKS.rename(columns={"tension": "loom tension", "wool": "wool: kind"})
    m = lm("breaks ~ `wool: kind` * `loom tension`", d)
    for name, plain in (
        ("loom tension", "tension"),
        ("`loom tension`", "tension"),
        ("wool: kind", "wool"),
        ("loom tension:`wool: kind`", "wool:tension"),
    ):
        np.testing.assert_allclose(tukey_hsd(m, name), tukey_hsd(LOOMS, plain))
    assert len(tukey_hsd(m)) == 3
    numeric = lm("mpg ~ factor(`n cyl`)", CARS.rename(columns={"cyl": "n cyl"}))
    assert len(tukey_hsd(numeric, "n cyl")) == 3


def test_degrees_of_freedom_that_vary_reach_every_table():
    m = lm("mpg ~ factor(cyl) + wt", CARS, cluster="carb")
    pairs = emmeans(m, "cyl").contrast("dunnett", adjust="none")
    want = m.tidy().set_index("term").filter(like="cyl", axis=0)["p_value"]
    np.testing.assert_allclose(pairs["p.value"], want)
    assert pairs["df"].nunique() == 2
    adjusted = emmeans(m, "cyl").pairs(reverse=True)
    tail = stats.studentized_range.sf(adjusted["t.ratio"].abs() * 2**0.5, 3, adjusted["df"])
    np.testing.assert_allclose(adjusted["p.value"], tail, rtol=1e-5)
    np.testing.assert_allclose(tukey_hsd(m, "cyl")["p adj"], adjusted["p.value"])
    exact = pairs.summary(True, adjust="dunnett")
    assert ((exact["p.value"] > pairs["p.value"]) & (exact["p.value"] < 2 * pairs["p.value"])).all()
    assert "Den Df" in anova(m, type=2)
    assert "degrees of freedom" in str(tukey_hsd(m, "cyl"))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda e: e.contrast("poly", scores=[1, 1, 2]), "3 different finite numbers"),
        (lambda e: e.contrast("eff", scores=[1, 2, 3]), "scores= places"),
        (lambda e: e.cld(5), "alpha must be"),
        (lambda e: e.cld(letters="aa"), "different symbols"),
        (lambda e: e.eff_size(3.0), "needs edf="),
        (lambda e: e.eff_size(-1.0, 5), "sigma"),
        (lambda e: e.eff_size().eff_size(), "already"),
        (lambda e: joint_tests(LOOMS, by=["wool", "tension"]), "nothing to test"),
    ],
)
def test_bad_input_names_its_cause(ask, message):
    with pytest.raises(LmpyError, match=message):
        ask(emmeans(LOOMS, "tension"))
