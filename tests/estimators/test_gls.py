"""gls against nlme, against whitening by hand, and on input that it must refuse."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import assert_matches, base_frame, dataset, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, anova, bootstrap, gls, lm, simulate
from lmpy.estimators.gls import arguments, dense, structure
from lmpy.printing.abbreviate import abbreviate

R = reference("gls")
AR1, EXPONENTIAL = {"correlation": "ar1"}, {"correlation": "exponential"}
BY_MONTH = {"groups": "Month"}
MODELS = {
    "plain": ("breaks ~ wool * tension", "warpbreaks", {}),
    "plain_ml": ("mpg ~ wt + hp", "mtcars", {"method": "ML"}),
    "ar1": ("mpg ~ wt + hp", "mtcars", AR1),
    "ar1_ml": ("mpg ~ wt + hp", "mtcars", AR1 | {"method": "ML"}),
    "no_intercept": ("Temp ~ 0 + Wind", "airquality", AR1 | BY_MONTH),
    "grouped": (
        "mpg ~ wt",
        "mtcars",
        AR1 | {"groups": "cyl", "weights": "qsec", "subset": "hp > 60"},
    ),
    "timed": ("Ozone ~ Wind", "airquality", AR1 | BY_MONTH | {"time": "Day"}),
    "gaps": ("Ozone ~ Wind", "airquality", AR1),
    "held": ("mpg ~ wt * factor(cyl)", "mtcars", AR1 | {"value": 0.3}),
    "line": ("Temp ~ Wind", "airquality", EXPONENTIAL | BY_MONTH | {"coordinates": "Day"}),
    "plane": (
        "Temp ~ Wind",
        "airquality",
        EXPONENTIAL | {"coordinates": ["Day", "Month"], "method": "ML"},
    ),
    "blocks": (
        "Temp ~ Wind",
        "airquality",
        EXPONENTIAL | BY_MONTH | {"coordinates": "~ Day + Wind"},
    ),
    "nugget": (
        "Temp ~ Wind",
        "airquality",
        EXPONENTIAL | BY_MONTH | {"coordinates": "Day", "nugget": True},
    ),
}


def fit(name, **more):
    formula, data, options = MODELS[name]
    mtcars = warpbreaks = dataset(data)  # the printout echoes the name
    return gls(formula, mtcars if data == "mtcars" else warpbreaks, **options, **more)


def series(n, phi, seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=n)
    errors[0] /= np.sqrt(1 - phi**2)
    for i in range(1, n):
        errors[i] += phi * errors[i - 1]
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": 1 + 2 * x + errors, "t": np.arange(n)})


@pytest.mark.usefixtures("solver")
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_nlme(name):
    m = fit(name)
    limits = m.intervals()
    results = {
        "table": lmpy.summary(m).coefficients.iloc[:, :3],
        "scalars": [lmpy.sigma(m), lmpy.log_lik(m), lmpy.aic(m), lmpy.bic(m)],
        "normalized": m.normalized_residuals.iloc[:6],
        "pearson": lmpy.residuals(m, "pearson").iloc[:6],
        "anova": anova(m)[["numDF", "F-value"]],
        "marginal": anova(m, type="marginal", at=0)[["numDF", "F-value"]],
        "confint": fit(name, df="residual").intervals().coef,
    }
    # nlme's optimizer and its Hessian both work from coarse differences.
    for what, got in results.items():
        assert_matches(got, R[f"{name} {what}"], 1e-4 if m.spread.size else 1e-8)
    lower, middle, upper = np.vstack([limits.correlation, limits.sigma]).T
    others = np.column_stack([middle, middle - lower, upper - middle])
    assert_matches(others, R[f"{name} others"], 2e-3 if m.spread.size else 1e-8)


@pytest.mark.parametrize("name", ["plain", "plain_ml", "held"])
def test_prints_as_nlme(name):
    m = fit(name)
    text = "\n".join(map(str, [m, m.summary(), m.anova(), m.intervals()]))
    text = text.replace("Data: mtcars", f"Data: {MODELS[name][1]}")
    assert_matches(text, R[f"{name} text"])
    assert "<table" in m.summary()._repr_html_()


def test_abbreviates_as_r():
    names = ["(Intercept)", "log(income)", "woolB:tensionM", "Water.Temp", "poly(x, 2)1", "I(wt^2)"]
    names += ["a b", "factor(cyl)6", "factor(gear)6", "education", "educatian"]
    assert_matches("\n".join(abbreviate(names, 6)), R["abbreviations"])
    words = ["I(hp * wt)", "`Life Exp`", "I(area - rate)"]
    assert_matches("\n".join(abbreviate(words, 6)), R["abbreviated words"])


def test_likelihood_ratios():
    small = gls("mpg ~ wt", dataset("mtcars"), method="ML")
    table = anova(small, fit("plain_ml"), fit("ar1_ml"))
    assert_matches(table.iloc[:, 1:], R["compared"], 1e-6)
    assert_matches(anova(small, fit("plain_ml")), R["compared text"])


def test_refuses_comparisons_that_mean_nothing():
    mtcars, m = dataset("mtcars"), fit("ar1")
    with pytest.raises(LmpyError, match='method="ML"'):
        anova(m, m.update(". ~ . - hp"))
    coded = gls("mpg ~ factor(cyl)", mtcars, contrasts={"factor(cyl)": "contr.sum"})
    with pytest.raises(LmpyError, match="codings"):
        anova(coded, gls("mpg ~ factor(cyl)", mtcars, **AR1))
    with pytest.raises(LmpyError, match="REML and by ML"):
        anova(m, fit("ar1_ml"))
    with pytest.raises(LmpyError, match="different rows"):
        anova(m, m.update(subset="hp > 60"))
    with pytest.warns(LmpyWarning, match="not nested"):
        table = anova(fit("ar1_ml"), gls("mpg ~ wt + hp + qsec + am", mtcars, method="ML"))
    assert table["p-value"].isna().all()


@pytest.mark.parametrize("correlation", ["ar1", "exchangeable"])
def test_nesting_goes_by_the_groups_and_not_by_their_name(correlation):
    d = dataset("airquality")
    large = gls("Temp ~ Wind", d, correlation=correlation, groups=d.Month, method="ML")
    assert anova(large.update(". ~ 1", groups="Month"), large)["p-value"].iloc[1] > 0
    with pytest.warns(LmpyWarning, match="not nested"):
        anova(large.update(". ~ 1", groups=d.Month // 2), large)


def test_effect_sizes_allow_for_the_correlation_in_sigma():
    d = dataset("oats")
    m = gls("Y ~ N", d, correlation="exchangeable", groups="B")
    found, want = (
        lmpy.emmeans(one, "N").eff_size() for one in (m, lmpy.aov("Y ~ N + Error(B)", d, pool=True))
    )
    np.testing.assert_allclose(found.iloc[:, 1:], want.iloc[:, 1:], rtol=1e-4)


def given_matrix(mtcars):
    steps = np.arange(32)
    return 0.5 ** np.abs(steps[:, None] - steps) * np.sqrt(np.outer(mtcars.wt, mtcars.wt))


@pytest.mark.usefixtures("solver")
def test_given_covariance():
    mtcars = dataset("mtcars")
    matrix = given_matrix(mtcars)
    m = gls("mpg ~ wt + hp", mtcars, covariance=matrix)
    assert_matches(m.summary().coefficients, R["given"])
    shuffled = pd.DataFrame(matrix, mtcars.index, mtcars.index).iloc[::-1, ::-1]
    assert_matches(
        gls("mpg ~ wt + hp", mtcars, covariance=shuffled).summary().coefficients, R["given"]
    )
    keep = (mtcars.hp > 100).to_numpy()
    part = gls("mpg ~ wt + hp", mtcars[keep], covariance=matrix[np.ix_(keep, keep)])
    matrix[:] = 0
    np.testing.assert_allclose(m.update(subset="hp > 100").vcov(), part.vcov())


def test_diagonal_covariance_is_weighting():
    d = base_frame()
    m, weighted = (
        gls("y ~ x", d, covariance=np.diag(1 / d.w), method="ML"),
        lm("y ~ x", d, weights="w"),
    )
    np.testing.assert_allclose(m.confint(), weighted.confint())
    assert m.aic() == pytest.approx(33.9741, abs=1e-4)
    pearson = lmpy.residuals(gls("y ~ x", d, weights="w", method="ML"), "pearson")
    np.testing.assert_allclose(lmpy.residuals(m, "pearson"), pearson)


@pytest.mark.parametrize("phi", [-0.9, 0.6, 0.9999])
def test_long_series_equals_its_matrix(phi, monkeypatch):
    monkeypatch.setattr(structure, "_FEW_ROWS", 8)
    d = series(300, 0.5, 1).sample(frac=0.8, random_state=1)
    d = d.assign(w=np.random.default_rng(1).integers(0, 4, len(d)), g=d.t % 7 == 0)
    t, g = d.t.to_numpy(), d.g.to_numpy()
    matrix = phi ** np.abs(t[:, None] - t) * (g[:, None] == g)
    formula = "y ~ x + I(2 * x) + factor(t %% 6) + offset(t / 100)"
    ours = gls(formula, d, **AR1, time="t", groups="g", value=phi, weights="w")
    theirs = gls(formula, d, covariance=matrix, weights="w")
    np.testing.assert_allclose(ours.confint(), theirs.confint(), rtol=1e-8)
    assert ours.log_lik() == pytest.approx(theirs.log_lik(), rel=1e-9)
    assert np.isnan(ours.coefficients["I(2 * x)"])
    errors = np.random.default_rng(2).normal(size=len(d)) * (d.w.to_numpy() > 0)
    np.testing.assert_allclose(ours.decorrelate(ours.correlate(errors)), errors, atol=1e-9)


def test_groups_large_or_small_agree(monkeypatch):
    stacked = fit("blocks")
    monkeypatch.setattr(dense, "_SMALL_BLOCK", 1)
    np.testing.assert_allclose(fit("blocks").confint(), stacked.confint(), rtol=1e-6)


def test_timestamps_lose_no_digits():
    d = series(200, 0.6, 3)
    plain, stamped = (gls(f"y ~ x + I(t + {shift})", d, **AR1) for shift in (0, 1.7e9))
    np.testing.assert_allclose(stamped.confint().iloc[1:], plain.confint().iloc[1:], rtol=1e-6)


def test_recovers_phi_in_linear_time():
    m = gls("y ~ x", series(100_000, 0.7, 4), **AR1)
    lower, _, upper = m.intervals(0.999).correlation.loc["Phi"]
    assert lower < 0.7 < upper < lower + 0.02


def test_incomplete_rows_leave_gaps_and_say_so():
    m = gls("Ozone ~ Wind", dataset("airquality"), **AR1, na_action="exclude")
    assert "Note: The 37 incomplete rows leave gaps" in str(m)
    assert m.normalized_residuals.isna().sum() == 37


def test_no_correlation_in_the_data():
    d = series(60, -0.5, 5)
    m = gls("y ~ x", d, **EXPONENTIAL, coordinates="t")
    np.testing.assert_allclose(m.confint(), lm("y ~ x", d).confint(), rtol=1e-6)
    with pytest.warns(LmpyWarning, match="no interval for range"):
        assert m.intervals().correlation["lower"].isna().all()


def test_predict_and_pickle():
    m, new = fit("ar1"), pd.DataFrame({"wt": [3.0, np.nan], "hp": 100})
    row = np.array([1, 3, 100])
    found = pickle.loads(pickle.dumps(m)).predict(new, se_fit=True)
    np.testing.assert_allclose(found.iloc[0], [row @ m.coefficients, np.sqrt(row @ m.vcov() @ row)])
    assert found.iloc[1].isna().all()


@pytest.mark.parametrize("name", ["grouped", "nugget"])
def test_saved_model_answers_the_same(name, tmp_path):
    m = fit(name)
    m.save(tmp_path / "m.json")
    loaded, new = lmpy.load(tmp_path / "m.json"), dataset(MODELS[name][1]).head()
    for show in (str, lmpy.summary, anova, lambda m: m.intervals(), lambda m: m.predict(new)):
        assert str(show(loaded)) == str(show(m))


def test_simulation_and_bootstrap_keep_the_correlation():
    m = gls("y ~ t", series(120, 0.7, 6), **AR1)
    errors = simulate(m, 4000, seed=1).to_numpy() - m.fitted_values.to_numpy()[:, None]
    assert np.corrcoef(errors[50:52])[0, 1] == pytest.approx(m.parameters["Phi"], abs=0.03)
    assert errors.std() == pytest.approx(m.sigma(), rel=0.02)
    se = bootstrap(m, "residuals", 150, seed=1).se
    np.testing.assert_allclose(se, np.sqrt(np.diag(m.vcov())), rtol=0.2)
    with pytest.raises(LmpyError, match="correlation of the errors"):
        bootstrap(m, "cases")
    with pytest.raises(LmpyError, match="BCa"):
        bootstrap(m, "gaussian", 2).confint(type="bca")


def test_arguments_as_arrays():
    air = dataset("airquality")
    where = air[["Day", "Wind"]].iloc[::-1]
    m = gls("Temp ~ Wind", air, **EXPONENTIAL, coordinates=where, groups=list(air.Month))
    np.testing.assert_allclose(m.update().confint(), fit("blocks").confint())
    line = gls("Temp ~ Wind", air, **EXPONENTIAL, coordinates=air.Day, groups=air.Month)
    np.testing.assert_allclose(line.confint(), fit("line").confint())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correlation": "ar2"}, "Did you mean 'ar1'"),
        ({"correlation": np.eye(8)}, "covariance="),
        ({"groups": "g"}, "groups= needs correlation"),
        (AR1 | {"covariance": np.eye(8)}, "not both"),
        (AR1 | {"time": "z"}, "no difference in time between rows 3, 7"),
        (AR1 | {"time": "x / 2"}, "whole steps"),
        (AR1 | {"groups": "x"}, "No group has two rows"),
        (AR1 | {"groups": [1, 1, 1, np.nan, 2, 2, 2, 2]}, "group is missing .* row 4"),
        (AR1 | {"value": 1}, "Phi must be between -1 and 1"),
        (AR1 | {"subset": "x < 4"}, "more than 3 rows"),
        (EXPONENTIAL, "needs coordinates"),
        (EXPONENTIAL | {"coordinates": ["z", "z"]}, "rows 1, 5.*nugget=True"),
        (EXPONENTIAL | {"coordinates": "x", "value": -1}, "range must be positive"),
        ({"covariance": np.eye(7)}, r"shape is \(7, 7\)"),
        ({"covariance": np.ones((8, 8))}, "not positive definite: row 2"),
        ({"covariance": np.eye(8) + np.eye(8, k=1) / 9}, "not symmetric between rows 1, 2"),
        ({"covariance": pd.DataFrame(np.eye(8))}, "matched to the data by label"),
        ({"method": "reml"}, "Did you mean 'REML'"),
    ],
)
def test_refuses(options, message):
    with pytest.raises(LmpyError, match=message):
        gls("y ~ x", base_frame(), **options)


@pytest.mark.parametrize("options", [AR1, EXPONENTIAL | {"coordinates": "t"}])
def test_random_walk_is_fitted_by_differences(options):
    d = series(40, 0.5, 7).eval("y = y + t * t")
    with pytest.warns(LmpyWarning, match="random walk"):
        m = gls("y ~ x", d, **options)
    differences = lm("y ~ 0 + x", d.diff()).summary().coefficients.loc["x"]
    np.testing.assert_allclose(m.summary().coefficients.loc["x"], differences, rtol=1e-4)
    assert "Note: The likelihood is highest" in str(m.summary())


def test_refuses_what_it_cannot_fit(monkeypatch):
    d = pd.DataFrame({"t": np.arange(40.0)})
    with pytest.raises(LmpyError, match="fit is perfect"):
        gls("I(2 * t) ~ t", d, **AR1)
    monkeypatch.setattr(arguments, "MAX_GROUP_ROWS", 30)
    with pytest.raises(LmpyError, match="40 rows; the limit is 30"):
        gls("sin(t) ~ 1", d, **EXPONENTIAL, coordinates=["t", "t"])
