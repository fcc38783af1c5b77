"""Marginal means, trends and their contrasts, against R's emmeans and TukeyHSD."""

import numpy as np
import pytest
from support import assert_matches, dataset, reference

from lmpy import emmeans, emtrends, lm, tukey_hsd

pytestmark = pytest.mark.usefixtures("solver")
R = reference("marginal")
CARS, BREAKS, JOBS = map(dataset, ("mtcars", "warpbreaks", "Prestige"))
# R's ptukey is good to about 1e-8 in absolute terms, and its qtukey to about 1e-4.
PTUKEY, QTUKEY = 1e-5, 1e-4

MODELS = {
    "crossed": ("mpg ~ factor(cyl) * am + wt", {}),
    "weighted": ("log(mpg) ~ factor(cyl) * wt + am + poly(hp, 2)", {"weights": "qsec"}),
    "zero_weights": ("mpg ~ factor(cyl) + am + vs + log(wt)", {"weights": "carb - 1"}),
    "no_intercept": (
        "mpg ~ 0 + factor(cyl) * am + ns(wt, 2) + offset(log(hp))",
        {"subset": "hp > 60"},
    ),
    "empty_cell": ("mpg ~ factor(cyl) * factor(gear) + am + wt", {"offset": "wt/2"}),
}


def check(key, table, rtol=1e-8):
    assert_matches(table.iloc[:, list(table).index("SE") - 1 :], R[key], rtol)
    if f"{key} text" in R:
        assert_matches(table, R[f"{key} text"])


@pytest.mark.parametrize("name", MODELS)
def test_means_and_trends(name):
    formula, options = MODELS[name]
    m = lm(formula, CARS, **options)
    check(f"{name} means", emmeans(m, "cyl"))
    check(f"{name} by", emmeans(m, "~ cyl | am"))
    check(f"{name} overall", emmeans(m, "~ 1"))
    check(f"{name} at", emmeans(m, ["wt", "cyl"], at={"wt": [2, 3.5]}))
    check(f"{name} levels", emmeans(m, "am", at={"cyl": [6, 4]}))
    check(f"{name} response", emmeans(m, "cyl", type="response", level=0.9))
    check(f"{name} pairs", emmeans(m, "cyl", by="am", type="response").pairs(), PTUKEY)
    check(f"{name} trends", emtrends(m, "cyl", var="wt"))
    for weights in ("proportional", "outer", "cells", "flat"):
        check(f"{name} {weights}", emmeans(m, "cyl", weights=weights))


def test_adjustments_count_only_what_is_estimable():
    cells = emmeans(lm("mpg ~ factor(cyl) * factor(gear)", CARS), "cyl", by="gear")
    for adjust in ("bonferroni", "holm", "sidak", "fdr", "BY", "hochberg", "scheffe", "none"):
        check(adjust, cells.pairs(adjust, infer=True))
    check("tukey", cells.pairs(), PTUKEY)
    check("tukey limits", cells.pairs().confint(), QTUKEY)
    check("all cells", cells.pairs(by=None), PTUKEY)


def test_contrast_methods():
    m = lm("mpg ~ factor(carb) + wt", CARS)
    carb = emmeans(m, "carb")
    for method in ("eff", "del.eff"):
        check(method, carb.contrast(method))
    check("poly", carb.contrast("poly", scores=range(6)))
    check("consec", carb.contrast("consec", adjust="sidak"))
    check("revpairwise", carb.contrast("revpairwise"), PTUKEY)
    for method in ("trt.vs.ctrl", "trt.vs.ctrlk"):
        check(method, carb.contrast(method, adjust="dunnettx"), PTUKEY)
    check("control", carb.contrast("trt_vs_ctrl", ref=3).confint(adjust="dunnettx"), QTUKEY)
    check("custom", carb.contrast({"ends": {1: 1, "8": -1}, "sum": [1, 1, 0, 0, 0, 0]}))
    check("one side", carb.summary(True, null=20, side="<", adjust="bonferroni"))
    robust = emmeans(m, "carb", vcov="HC1").pairs()
    check("robust", robust, PTUKEY)
    assert "HC1" in str(robust)
    assert_matches(carb.vcov(), R["covariance"])


def test_interaction_contrasts_and_two_sided_formula():
    m = lm("breaks ~ wool * tension", BREAKS)
    check("interaction", emmeans(m, "wool * tension").contrast(interaction=["pairwise", "poly"]))
    both = emmeans(m, "pairwise ~ tension")
    assert_matches(both, R["two-sided formula"])
    assert "hide the interaction wool:tension" in str(both.contrasts)


def test_transformations():
    m = lm("sqrt(prestige) ~ type + log(income)", JOBS)
    check("sqrt", emmeans(m, "type", type="response"))
    assert "still on the sqrt scale" in str(emmeans(m, "type", type="response").pairs())
    check("shifted log", emmeans(lm("log(women + 1) ~ type", JOBS), "type", type="response"))
    m = lm("prestige ~ type * log(income) + poly(education, 3)", JOBS)
    check("log trend", emtrends(m, "type", var="log(income)").pairs(), PTUKEY)
    check("curved trend", emtrends(m, "education", var="education", at={"education": [8, 14]}))
    check("cut", emmeans(lm("mpg ~ cut(carb, 2) + factor(cyl) + I(hp > 100)", CARS), "cyl"))


def test_nested_factors():
    m = lm(
        "mpg ~ factor(cyl) + s + wt",
        CARS.assign(s=[f"s{c:g}{g:g}" for c, g in zip(CARS.cyl, CARS.gear)]),
    )
    check("outer factor", emmeans(m, "cyl"))
    check("inner factor", emmeans(m, "s"))


def test_tukey_hsd():
    tables = tukey_hsd(lm("breaks ~ wool * tension", BREAKS))
    assert list(tables) == ["wool", "tension", "wool:tension"]
    for term, table in tables.items():
        assert_matches(table, R[f"hsd {term}"], QTUKEY)
    unequal = tukey_hsd(lm("prestige ~ type", JOBS), "type", ordered=True, conf_level=0.9)
    assert_matches(unequal, R["hsd unequal"], QTUKEY)
    warpbreaks = BREAKS
    assert_matches(tukey_hsd(lm("breaks ~ wool + tension", warpbreaks), "wool"), R["hsd text"])


def test_tukey_hsd_allows_for_other_terms_in_any_order():
    for formula in ("mpg ~ factor(cyl) + wt", "mpg ~ wt + factor(cyl)"):
        m = lm(formula, CARS)
        table = tukey_hsd(m, "cyl")
        np.testing.assert_allclose(table["diff"][:2], m.coefficients.filter(like="cyl"))
        assert "adjusted for wt" in str(table)
