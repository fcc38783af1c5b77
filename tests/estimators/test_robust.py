"""rlm against MASS, and lad against quantreg and against the whole linear programme."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.optimize import linprog
from support import assert_matches, base_frame, dataset, outside, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, lad, rlm
from lmpy.estimators.robust import absolute, problem

R = reference("estimators")

ROBUST = {
    "huber": ("prestige ~ education + log(income)", "Prestige", {}),
    "bisquare": ("prestige ~ education + type", "Prestige", {"psi": "bisquare"}),
    "hampel": ("mpg ~ wt * hp", "mtcars", {"psi": "hampel", "a": 1, "b": 1.5, "c": 5}),
    "proposal_2": ("breaks ~ wool * tension", "warpbreaks", {"scale_est": "Huber", "k2": 1}),
    "weighted": ("mpg ~ wt + hp", "mtcars", {"weights": "carb"}),
    "offset": ("mpg ~ 0 + wt + offset(qsec)", "mtcars", {}),
    "air": ("Ozone ~ Wind", "airquality", {}),
    "few": ("y ~ x + z", "d", {}),
}
MEDIANS = {
    "plain": ("prestige ~ education + income + type", "Prestige", {}),
    "weighted": ("mpg ~ wt + hp", "mtcars", {"weights": "qsec"}),
    "air": ("Ozone ~ 0 + Wind + Temp", "airquality", {}),
}


@pytest.fixture
def engine(solver, monkeypatch):
    """On the paths for large data, do not hold the design written out either."""
    if solver != "householder":
        monkeypatch.setattr(problem, "_MAX_HELD_CELLS", 0)
        monkeypatch.setattr(absolute, "_MIN_NEAR", 1)


def line_with_noise(n=200):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": 1 + 2 * x + rng.normal(size=n)})


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("name", ROBUST)
def test_rlm_matches_mass(name):
    formula, data, options = ROBUST[name]
    m = rlm(formula, dataset(data), **options)
    summary = m.summary()
    results = {
        "table": summary.coefficients,
        "print": m,
        "summary": str(summary)[str(summary).index("Residuals:") :],
        "scale": [lmpy.sigma(m), summary.stddev],
        "weights": m.w.head(8),
        "fitted": m.fitted_values.head(6),
        "vcov": lmpy.vcov(m),
        "confint": lmpy.confint(m, level=0.9, vcov=m.vcov().to_numpy()),  # on n - p df
    }
    for what, got in results.items():
        assert_matches(got, R[f"rlm {name} {what}"])


@pytest.mark.parametrize("psi", ["huber", "bisquare", "hampel"])
def test_rlm_tests_on_the_degrees_of_freedom_of_its_own_variance(psi):
    d = line_with_noise(20)
    d.loc[:2, "y"] += [8, -5, 4]
    m = rlm("y ~ x", d, psi=psi)
    assert 1 <= m.stddev_df < m.df_residual - 3
    row = lmpy.tidy(m, conf_int=True).iloc[1]
    margin = stats.t.ppf(0.975, m.stddev_df) * row["std_error"]
    assert row["conf_high"] == pytest.approx(row["estimate"] + margin)
    assert m.linear_hypothesis(f"x = {row['conf_high']}").p_value == pytest.approx(0.05)


def test_rlm_of_mobility_on_commute():
    m = rlm("Mobility ~ Commute", outside("mobility"))
    assert m.coefficients.round(4).tolist() == [0.0028, 0.2077]
    assert round(m.scale, 4) == 0.0293


def test_rlm_predicts_with_its_own_covariance():
    m = rlm("mpg ~ wt", dataset("mtcars"))
    table = m.predict({"wt": [0.0]}, interval="confidence", level=0.9, se_fit=True)
    assert list(table) == ["fit", "lwr", "upr", "se_fit"]
    np.testing.assert_allclose(table[["lwr", "upr"]], m.confint("(Intercept)", 0.9))
    np.testing.assert_allclose(table["se_fit"] ** 2, m.vcov().iloc[0, 0])
    with pytest.raises(LmpyError, match="interval"):
        m.predict(interval="prediction")


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("estimator", [rlm, lad])
def test_the_size_of_an_outlier_does_not_matter(estimator):
    d = line_with_noise()
    near, far = (estimator("y ~ x", d.assign(y=d.y.where(d.index > 2, v))) for v in (20, 1e13))
    np.testing.assert_allclose(far.coefficients, near.coefficients, atol=0.01)


def test_a_start_from_lad_lets_bisquare_reject_a_cluster():
    d = line_with_noise()
    d.loc[:79, "y"] += 40
    assert rlm("y ~ x", d, psi="bisquare").coefficients.iloc[0] > 10
    m = rlm("y ~ x", d, psi="bisquare", init="lad")
    np.testing.assert_allclose(m.coefficients, [1, 2], atol=0.3)
    assert (m.w[:80] == 0).all()


def test_rlm_warns_when_most_rows_are_fitted_exactly():
    d = line_with_noise(30).assign(y=lambda d: 1 + 2 * d.x + 5 * (d.index == 3))
    with pytest.warns(LmpyWarning, match="scale is 0"):
        m = rlm("y ~ x", d)
    np.testing.assert_allclose(m.coefficients, [1, 2])
    assert m.scale == 0 and m.summary().coefficients["Std. Error"].isna().all()
    assert list(m.w.index[m.w == 0]) == [3]


@pytest.mark.usefixtures("engine")
def test_rlm_names_a_level_whose_rows_are_all_rejected():
    d = line_with_noise().assign(g=["b", "b"] + ["a"] * 198)
    d.loc[:1, "y"] = [100, -100]
    with pytest.raises(LmpyError, match="determines gb"):
        rlm("y ~ x + g", d, psi="bisquare")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maxit": 1}, "did not converge in 1"),
        ({"psi": "hubber"}, "Did you mean 'huber'"),
        ({"c": 3}, "tuned by k"),
        ({"k": -1}, "k must be a positive"),
        ({"psi": "hampel", "c": 3}, "a <= b < c"),
        ({"acc": 0}, "acc"),
        ({"subset": "x < 3"}, "more rows than coefficients"),
    ],
)
def test_rlm_refuses(options, message):
    with pytest.raises(LmpyError, match=message):
        rlm("y ~ x", base_frame(y=[1, 2.5, 2, 4, 5, 6.5, 7, 30]), **options)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("name", MEDIANS)
def test_lad_matches_quantreg(name):
    formula, data, options = MEDIANS[name]
    m = lad(formula, dataset(data), **options)
    assert_matches(m.coefficients, R[f"lad {name}"], 1e-10)
    assert_matches(m, R[f"lad {name} print"])


@pytest.mark.parametrize("seed", range(42))
def test_lad_reaches_the_minimum_of_the_whole_programme(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([12, 400, 1200])
    x, k, skewed, e = (
        rng.normal(size=n),
        rng.integers(4, size=n),
        rng.lognormal(0, 3, n),
        rng.normal(size=n),
    )
    kinds = [x + e, np.round(e + k), np.maximum(e - 0.3, 0), e * skewed, e**-3, x + (e > 1) * e]
    y = kinds[seed % 6] * 10.0 ** rng.integers(-9, 9)
    d = pd.DataFrame({"y": y, "x": x, "k": k, "s": skewed, "g": rng.geometric(0.3, n)})
    right = ["x", "k", "x + s", "factor(g) * x", "0 + x + k", "x + I(2 * x) + k", "1"][seed % 7]
    w = rng.lognormal(0, 2, n) if seed % 4 == 0 else np.ones(n)
    m = lad(f"y ~ {right}", d, weights=w)

    design, unit = lmpy.model_matrix(m).to_numpy(), np.abs(y).mean()
    design = design[:, m.coefficients.notna()]
    zeros, options = 0 * design[0], {"presolve": False}
    whole = linprog(-y / unit, A_eq=design.T, b_eq=zeros, bounds=np.c_[-w, w], options=options)
    least = w @ np.abs(y + design @ whole.eqlin.marginals * unit)
    assert w @ np.abs(m.residuals) <= least * (1 + 1e-10) + 1e-12 * unit * w.sum()
    assert m.objective == pytest.approx(w @ np.abs(m.residuals), abs=1e-12 * unit * w.sum())


def test_lad_goes_on_when_the_simplex_stalls(monkeypatch):
    rng = np.random.default_rng(0)
    d = line_with_noise(3000).assign(y=lambda d: d.y + rng.standard_t(0.3, len(d)))
    wanted, linprog = lad("y ~ x", d), optimize.linprog

    def stalling(*given, method, **options):
        result = linprog(*given, method=method, **options)
        result.success = method != "highs-ds"
        return result

    monkeypatch.setattr(optimize, "linprog", stalling)
    np.testing.assert_allclose(lad("y ~ x", d).coefficients, wanted.coefficients, rtol=1e-8)


def test_lad_hands_the_solver_few_of_many_rows(monkeypatch):
    sizes = []

    def counting(costs, **options):
        sizes.append(len(costs))
        return linprog(costs, **options)

    monkeypatch.setattr("scipy.optimize.linprog", counting)
    m = lad("y ~ x", line_with_noise(100_001))
    assert 0 < max(sizes) < 3000
    # At the optimum, the rows on the fit can balance the signs of all the others.
    design, residuals = lmpy.model_matrix(m).to_numpy(), m.residuals.to_numpy()
    on = np.abs(residuals) < 1e-12
    pulls = np.linalg.solve(design[on].T, np.sign(residuals[~on]) @ design[~on])
    assert np.abs(pulls).max() <= 1


def test_lad_says_when_its_minimum_is_not_unique():
    assert "Other coefficients" in str(lad("y ~ 1", base_frame()))
    odd = lad("y ~ 1", base_frame().head(7))
    assert "Note" not in str(odd) and odd.coefficients.item() == pytest.approx(6.5)


def test_lad_bootstraps_its_intervals_and_errors():
    m = lad("y ~ x", line_with_noise())
    limits = lmpy.confint(m, "x", 0.8, b=100, seed=1)
    assert limits.equals(m.confint("x", 0.8, b=100, seed=1))
    assert limits.iloc[0, 0] < m.coefficients["x"] < limits.iloc[0, 1]
    table = m.summary(se="boot", b=100, seed=1).coefficients
    assert list(table) == ["Value", "Std. Error", "t value", "Pr(>|t|)"]
    np.testing.assert_allclose(table["Std. Error"] ** 2, np.diag(m.vcov(b=100, seed=1)))
    # The asymptotic error of a median of n standard normal values.
    np.testing.assert_allclose(table["Std. Error"], np.sqrt(np.pi / 2 / 200), rtol=0.5)


def test_lad_tests_and_intervals_are_one_method_on_one_set_of_resamples(monkeypatch):
    monkeypatch.setattr("lmpy.covariance.request.RESAMPLES", 50)
    m = lad("y ~ x", line_with_noise())
    limits, table = m.confint().loc["x"], m.summary(se="boot").coefficients.loc["x"]
    for other in (m.tidy(True).iloc[1, -2:], m.delta_method("x")[["2.5 %", "97.5 %"]].iloc[0]):
        np.testing.assert_allclose(other.astype(float), limits)
    assert m.linear_hypothesis("x = 0").statistic == pytest.approx(table["t value"] ** 2)
    assert m.linear_hypothesis(f"x = {limits.iloc[0]:.15f}").p_value == pytest.approx(0.05)
    resampled = lmpy.bootstrap(m, "cases", 50, seed=1).confint(type="percentile")
    np.testing.assert_allclose(m.confint(type="percentile", b=50, seed=1), resampled)


def with_rare_levels():
    d = dataset("mtcars").assign(g="common")
    d.loc[d.index[:3], ["g", "mpg"]] = [["pair", 5.0], ["pair", 45.0], ["single", 21.0]]
    return d


@pytest.mark.parametrize("factor", [1, 10])
def test_a_weighted_sandwich_is_that_of_the_scaled_rows(factor):
    d = dataset("mtcars").assign(w=lambda d: factor * d.carb, root=lambda d: np.sqrt(d.carb))
    weighted = rlm("mpg ~ wt", d, weights="w", acc=1e-10)
    scaled = rlm("I(root * mpg) ~ 0 + root + I(root * wt)", d, acc=1e-10)
    np.testing.assert_allclose(weighted.vcov("HC0"), scaled.vcov("HC0"), rtol=1e-7)


@pytest.mark.parametrize("type", ["HC0", "HC3"])
def test_a_level_on_the_flat_part_of_psi_has_a_sandwich(type):
    d = with_rare_levels().query("g != 'single'")
    m = rlm("mpg ~ g", d, acc=1e-10)
    errors = np.sqrt(np.diag(m.vcov(type)))
    assert 0.5 < errors[1] / np.sqrt(m.vcov().iloc[1, 1]) < 3
    common = m.residuals[d.g == "common"]
    pulls = common.clip(-1.345 * m.scale, 1.345 * m.scale)
    if type == "HC0":
        assert errors[0] == pytest.approx(np.linalg.norm(pulls) / (pulls == common).sum())


@pytest.mark.filterwarnings("ignore:.*rank-deficient")
def test_lad_cautions_about_a_level_of_one_row():
    m = lad("mpg ~ wt + g", with_rare_levels(), weights="qsec")
    assert "too small for gsingle." in str(m.confint("gsingle", b=20, seed=1))
    assert "too small" not in str(m.confint("wt", b=20, seed=1))
