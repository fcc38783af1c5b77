"""gls with variance functions and the exchangeable correlation, and its degrees of freedom."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_matches, base_frame, dataset, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, anova, gls, lm

R = reference("gls")
CARS, AIR, LOOMS = map(dataset, ("mtcars", "airquality", "warpbreaks"))
GAPS = dataset("OBrienKaiserLong").drop([3, 20, 21, 50, 131, 200])
BY_ID = {"correlation": "exchangeable", "groups": "id"}
SERIES = {"correlation": "ar1", "groups": "Month"}
PLANE = {"correlation": "exponential", "coordinates": ["Day", "Wind"], "groups": "Month"}
MODELS = {
    "ident": ("breaks ~ wool * tension", LOOMS, "varIdent(form = ~ 1 | tension)", {}),
    "cells": ("breaks ~ tension", LOOMS, "varIdent(form=~1|wool*tension)", {"method": "ML"}),
    "pinned": ("mpg ~ wt", CARS, "varIdent(form = ~ 1 | cyl, fixed = c(`6` = 0.5))", {}),
    "power": ("mpg ~ wt + hp", CARS, "varPower(0.2, ~ wt)", {}),
    "fitted": ("Ozone ~ Temp + I(Temp^2)", AIR, "varPower()", {}),
    "root": ("mpg ~ wt", CARS, "varPower(fixed = 0.5)", {}),
    "powers": ("mpg ~ wt", CARS, "varPower(form = ~ hp | am)", {}),
    "expon": ("Hwt ~ Bwt", dataset("cats"), "varExp(form = ~ Bwt)", {}),
    "const": ("Ozone ~ Temp", AIR, "varConstPower(form = ~ Wind)", {}),
    "exchangeable": ("score ~ treatment + phase", GAPS, None, BY_ID),
    "both": ("score ~ treatment + phase", GAPS, "varIdent(form = ~ 1 | phase)", BY_ID),
    "series": ("Temp ~ Wind", AIR, "varIdent(form = ~ 1 | Month)", SERIES),
    "kept": ("Temp ~ Wind", AIR, "varExp(form = ~ Day)", SERIES | {"value": 0.5}),
    "spatial": ("Temp ~ Wind", AIR, "varPower(form = ~ Wind)", PLANE),
}


def fit(name, **more):
    formula, gaps, weights, options = MODELS[name]
    return gls(formula, gaps, weights=weights, **options, **more)


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_nlme(name):
    m = fit(name)
    assert_matches(m.summary().coefficients.iloc[:, :3], R[f"{name} table"], 1e-4)
    assert_matches([m.sigma(), m.log_lik(), m.aic(), m.bic()], R[f"{name} scalars"], 1e-4)
    assert_matches(lmpy.residuals(m, "pearson").iloc[:6].to_numpy(), R[f"{name} pearson"], 1e-4)
    if f"{name} others" in R:
        found = m.intervals()
        lower, middle, upper = np.vstack([found.correlation, found.variance, found.sigma]).T
        others = np.column_stack([middle, middle - lower, upper - middle])
        assert_matches(others, R[f"{name} others"], 5e-3)


def test_residual_df_give_the_p_values_of_nlme():
    m = fit("both", df="residual")
    assert_matches(m.summary().coefficients["p-value"], R["both p"], 1e-3)
    words = [
        [w for w in text.split() if not w[-1].isdigit()]
        for text in (str(m), R["both text"]["text"])
    ]
    assert words[0] == words[1]


def test_exchangeable_has_the_df_of_a_random_intercept():
    m = fit("exchangeable")
    df = lmpy.covariance.request.resolve_vcov(m).df_of(np.eye(5))
    assert_matches(df, R["exchangeable df"], 1e-4)


def test_two_variances_give_welch():
    m = gls("mpg ~ am", CARS, weights="varIdent(form = ~ 1 | am)")
    welch = stats.ttest_ind(CARS.mpg[CARS.am == 1], CARS.mpg[CARS.am == 0], equal_var=False)
    np.testing.assert_allclose(m.confint().loc["am"], welch.confidence_interval(), rtol=1e-5)
    assert f" {welch.pvalue:.4f} {welch.df:.1f}\n" in str(m.summary())
    row = anova(m).loc["am", ["denDF", "p-value"]]
    np.testing.assert_allclose(row, [welch.df, welch.pvalue], rtol=1e-4)


def test_joint_tests_do_not_depend_on_the_coding():
    m, summed = fit("ident"), fit("ident", contrasts={"tension": "contr.sum"})
    np.testing.assert_allclose(anova(m, type=3), anova(summed, type=3), rtol=1e-5)


def test_likelihood_ratios_of_variance_functions():
    row = anova(fit("exchangeable"), fit("both")).iloc[1][["L.Ratio", "p-value"]]
    assert_matches(row.to_numpy(), R["variances compared"], 1e-5)
    one = fit("power")
    assert anova(one, one.update(weights="varPower(form = ~ wt | am)"))["p-value"].iloc[1] > 0
    with pytest.warns(LmpyWarning, match="not nested"):
        anova(one, one.update(weights="varIdent(form = ~ 1 | cyl)"))


@pytest.mark.parametrize("name", ["both", "fitted", "const", "exchangeable"])
def test_order_units_saving_and_updating_change_nothing(name, tmp_path):
    m, (formula, data, *_) = fit(name), MODELS[name]
    m.save(tmp_path / "m.json")
    for copy in (lmpy.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(m)), m.update()):
        for show in (str, lmpy.summary, anova, lambda m: m.intervals()):
            assert str(show(copy)) == str(show(m))
    response = formula.split()[0]
    other = data.assign(**{response: data[response] * 1e-6}).sample(frac=1, random_state=0)
    np.testing.assert_allclose(m.update(data=other).confint() * 1e6, m.confint(), rtol=1e-4)


def test_simulated_errors_have_the_fitted_covariance():
    m = fit("both")
    errors = lmpy.simulate(m, 4000, seed=1).to_numpy()[[0, 5]]
    spreads = m.sigma() * m.parameters[GAPS.phase.iloc[[0, 5]].astype(str)].to_numpy()
    np.testing.assert_allclose(errors.std(axis=1), spreads, rtol=0.04)
    assert np.corrcoef(errors)[0, 1] == pytest.approx(m.parameters["Rho"], abs=0.03)
    assert lmpy.bootstrap(m, "residuals", 5, seed=1).se.gt(0).all()


def test_exchangeable_equals_its_matrix():
    d = GAPS.assign(w=np.arange(len(GAPS)) % 4)
    ids = d.id.to_numpy()
    matrix = np.where(np.eye(len(d)), 1, -0.05 * (ids[:, None] == ids))
    ours = gls("score ~ phase + gender", d, **BY_ID, value=-0.05, weights="w")
    theirs = gls("score ~ phase + gender", d, covariance=matrix, weights="w")
    np.testing.assert_allclose(ours.confint(), theirs.confint())
    assert ours.log_lik() == pytest.approx(theirs.log_lik())


def test_a_held_power_is_weighting():
    held = gls("mpg ~ wt", CARS, weights="varPower(form = ~ hp, fixed = 1)")
    np.testing.assert_allclose(held.confint(), lm("mpg ~ wt", CARS, weights="1/hp^2").confint())


def test_a_group_that_is_fitted_exactly_is_refused():
    d = pd.DataFrame({"g": list("aaaabbbbc"), "y": [1, 3, 2, 5, 9, 4, 7, 7, 3.0]})
    for rows in (d, d[::-1]):
        with pytest.raises(LmpyError, match="cannot estimate the variance of c"):
            gls("y ~ g", rows, weights="varIdent(form = ~ 1 | g)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "varIdent()"}, "needs groups after a bar"),
        ({"weights": "varIdent(form = g)"}, "must be like"),
        ({"weights": "varComb(varPower(), varExp())"}, "takes varIdent"),
        ({"weights": "varPower(from = ~ x)"}, "not from"),
        ({"weights": "varPower(x)"}, "plain numbers"),
        ({"weights": "varPower(form = ~ x - 1)"}, "is 0 in row 1"),
        ({"weights": "varPower(form = ~ g)"}, "must be numeric"),
        ({"weights": "varPower(form = ~ log(fitted(.)))"}, "alone"),
        ({"weights": "varExp(form = ~ 0 * x)"}, "does not vary"),
        ({"weights": "varIdent(form = ~ 1 | h, fixed = c(q = 2))"}, "groups among u, v"),
        ({"weights": "varConstPower(fixed = 1)"}, "name const or power"),
        ({"weights": "varPower()", "covariance": np.eye(8)}, "no variance function"),
        ({"correlation": "exchangeable"}, "needs groups="),
        ({"correlation": "exchangeable", "groups": "x"}, "No group has two rows"),
        ({"correlation": "exchangeable", "groups": "h", "value": -0.5}, "between -0.3333 and 1"),
        ({"df": "kr"}, "df"),
    ],
)
def test_refuses(options, message):
    with pytest.raises(LmpyError, match=message):
        gls("y ~ x", base_frame(), **options)
