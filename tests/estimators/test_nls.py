"""nls against R, against lm where the curve is linear, and on input that it must refuse."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from support import assert_matches, base_frame, dataset, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, anova, bootstrap, lm, nls
from lmpy.estimators.nls import solve

R = reference("nls")
MODELS = {
    "decay": ("mpg ~ a * exp(b * wt)", "mtcars", {"a": 40, "b": -0.2}, {}),
    "weighted": ("mpg ~ a + b/wt^k", "mtcars", {"a": 1, "b": 40, "k": 1}, {"weights": "carb - 1"}),
    "missing": ("Ozone ~ a * exp(b * (Temp - mean(Temp)))", "airquality", {"a": 30, "b": 0.05}, {}),
    "subset": (
        "log(mpg) ~ a - b * log(hp + 10)",
        "mtcars",
        {"a": 1, "b": 1},
        {"subset": "cyl > 4"},
    ),
    "indexed": ("Hwt ~ a[Sex] * Bwt^b", "cats", {"a": [4, 4], "b": 1}, {}),
    "logistic": (
        "prestige ~ top * plogis((income - mid)/s)",
        "Prestige",
        {"top": 80, "mid": 4000, "s": 3000},
        {},
    ),
    "kinked": (
        "mpg ~ a + b * pmax(k - disp, 0)",
        "mtcars",
        {"a": 15, "b": 0.1, "k": 180},
        {"weights": "qsec"},
    ),
}


def fit(name, **changes):
    formula, data, start, options = MODELS[name]
    return nls(formula, dataset(data), start, **options | changes)


def without_effort(text):
    """R's optimizer takes other steps, and echoes another name for the data."""
    return re.sub(r"(to convergence|tolerance|data): .*", r"\1", text)


@pytest.mark.parametrize("chunk", [10**6, 9])
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_r(name, chunk, monkeypatch):
    monkeypatch.setattr(solve, "CACHED_ROWS", chunk)
    m = fit(name)
    assert_matches(lmpy.summary(m).coefficients.iloc[:, :3], R[f"{name} table"], 1e-5)
    assert_matches(lmpy.vcov(m), R[f"{name} vcov"], 1e-5)
    scalars = [f(m) for f in (lmpy.sigma, lmpy.deviance, lmpy.df_residual, lmpy.nobs)]
    assert_matches(scalars, R[f"{name} scalars"])
    assert_matches(lmpy.fitted(m).iloc[:6], R[f"{name} fitted"], 1e-6)
    wanted = {"text": without_effort(R[f"{name} text"]["text"])}
    assert_matches(without_effort(f"{m}\n{m.summary()}"), wanted)


def test_criteria_predictions_and_residuals():
    m = fit("decay")
    assert_matches([lmpy.log_lik(m), lmpy.aic(m), lmpy.bic(m)], R["criteria"])
    assert_matches(lmpy.predict(m, {"wt": [1, np.nan, 6]}), R["predict"], 1e-6)
    assert_matches(lmpy.residuals(m, "pearson").iloc[:6], R["pearson"], 1e-5)
    assert m.predict({"wt": []}).empty
    np.testing.assert_allclose(lmpy.augment(m, newdata=dataset("mtcars"))["resid"], m.residuals)


@pytest.mark.parametrize("name", ["decay", "indexed", "logistic"])
def test_profile_intervals(name):
    assert_matches(lmpy.confint(fit(name)), R[f"{name} profile"], 1e-5)


def test_profile_that_never_rises():
    m = nls("y ~ a * x / (b + x)", base_frame(), {"a": 20, "b": 10})
    with pytest.warns(LmpyWarning, match="may not bound it"):
        limits = m.confint()
    assert limits.iloc[:, 1].isna().all() and (limits.iloc[:, 0] < m.coefficients).all()


def test_anova():
    m = fit("decay")
    larger = nls("mpg ~ a * exp(b * wt) + c", dataset("mtcars"), {"a": 40, "b": -0.4, "c": 5})
    assert_matches(anova(m, larger), R["anova"])
    assert_matches(anova(larger, m), R["anova reversed"], 1e-7)
    with pytest.raises(LmpyError, match="different rows"):
        anova(m, larger.update(subset="hp > 60"))


def test_bounds():
    m = fit("decay", upper={"a": 45, "b": 0})
    assert m.coefficients["a"] == 45 and "Note: a is at a bound" in str(m.summary())
    assert_matches(m.summary().coefficients.iloc[:, :2], R["bounded"], 1e-5)
    assert m.confint("a").iloc[0, 1] == 45
    assert_matches(fit("decay", lower={"a": 0}).vcov(), R["decay vcov"], 1e-5)


def test_linear_curve_is_lm():
    d = base_frame(y=[3.1, 4.8, np.nan, 7.9, 6.5, 9.4, 8.1, 12.6], w=[1.0, 0, 1, 3, 2, 1, 4, 2])
    options = {"weights": d.w[::-1], "na_action": "exclude"}
    m = nls('y ~ a + b * x + c * (h == "v")', d, {"a": 0, "b": 0, "c": 0}, **options)
    linear = lm("y ~ x + h", d, **options)
    np.testing.assert_allclose(m.summary().coefficients, linear.summary().coefficients)
    np.testing.assert_allclose(m.confint(), linear.confint(), rtol=1e-6)
    pd.testing.assert_series_equal(m.residuals, linear.residuals)
    assert m.aic() == pytest.approx(lmpy.aic(linear))


def test_what_was_learned_is_frozen():
    m, data = fit("missing"), dataset("airquality")
    assert m.predict(data.head(1)).iloc[0] == pytest.approx(m.fitted_values.iloc[0])
    indexed = pickle.loads(pickle.dumps(fit("indexed")))
    found = indexed.predict({"Sex": ["M", None], "Bwt": [1.0, 1.0]})
    np.testing.assert_allclose(found, [indexed.coefficients["a2"], np.nan])
    with pytest.raises(LmpyError, match='"X"'):
        indexed.predict({"Sex": ["X"], "Bwt": [1.0]})


def test_own_function_and_constants():
    env = {"curve": lambda x, a, rate: a * np.exp(rate * x), "unit": 1.0}
    m = nls("mpg ~ curve(wt * unit, a, rate = b)", dataset("mtcars"), {"a": 40, "b": -0.2}, env=env)
    assert_matches(m.summary().coefficients.iloc[:, :3], R["decay table"], 1e-5)
    assert_matches(m.predict({"wt": [1, np.nan, 6]}), R["predict"], 1e-6)


def test_exact_data_and_a_power_of_zero():
    x = np.arange(10.0)
    m = nls("y ~ a * (x / 2)^b", {"x": x, "y": 3 * np.sqrt(x / 2)}, {"a": 1, "b": 1})
    np.testing.assert_allclose(m.coefficients, [3, 0.5], rtol=1e-12)
    assert "fit is perfect" in str(m)


def test_large_level_loses_no_digits():
    d = dataset("mtcars")
    low, high = (
        nls(f"I(mpg + {level}) ~ c + a * exp(b * wt)", d, {"c": level, "a": 40, "b": -0.4})
        for level in (0, 1e9)
    )
    np.testing.assert_allclose(high.coefficients[1:], low.coefficients[1:], rtol=1e-4)


def test_a_changed_formula_is_not_expanded():
    m = fit("decay")
    assert lmpy.update(m, "log(.) ~ log(.)").formula == "log(mpg) ~ log((a * exp(b * wt)))"
    np.testing.assert_allclose(m.update("~ . * 2").coefficients, m.coefficients / [2, 1], rtol=1e-6)


@pytest.mark.parametrize("name", ["missing", "indexed"])
def test_saved_model_answers_the_same(name, tmp_path):
    m = fit(name)
    m.save(tmp_path / "m.json")
    loaded, new = lmpy.load(tmp_path / "m.json"), dataset(MODELS[name][1]).tail()
    for show in (str, lmpy.summary, lambda m: m.confint(type="wald"), lambda m: m.predict(new)):
        assert str(show(loaded)) == str(show(m))


def test_bootstrap_refits_the_curve():
    m, data = fit("indexed"), dataset("cats")
    indices = np.random.default_rng(1).integers(144, size=(3, 144))
    refits = [m.update(data=data.iloc[rows]).coefficients for rows in indices]
    np.testing.assert_allclose(bootstrap(m, indices=indices).replicates, refits, rtol=1e-5)
    se = bootstrap(m, "residuals", 200, seed=1).se
    np.testing.assert_allclose(se, m.summary().coefficients["Std. Error"], rtol=0.2)


@pytest.mark.parametrize(
    ("formula", "start", "options", "message"),
    [
        ("y ~ a * x", None, {}, "first guess"),
        ("y ~ a * x", {"a": 1, "b": 2}, {}, "start names b"),
        ("y ~ a * x + q", {"a": 1}, {}, "q is not a column"),
        ("y ~ a * x", {"a": np.nan}, {}, "finite number"),
        ("y ~ a * x", {"a": [1, 2]}, {}, "needs a subscript"),
        ("y ~ a[g] * x", {"a": [1, 2]}, {}, "g has 3 levels"),
        ("y ~ a * g", {"a": 1}, {}, "g is not numeric"),
        ("y / a ~ a * x", {"a": 1}, {}, "response"),
        ("y ~ cumsum(a * x)", {"a": 1}, {}, "combines rows"),
        ("y ~ open(a * x)", {"a": 1}, {}, "open"),
        ("y ~ log(x - a)", {"a": 2}, {}, "undefined or infinite in rows 1, 2"),
        ("y ~ a * b * x", {"a": 1, "b": 1}, {}, "gradient is singular.*b has no effect"),
        ("y ~ a * exp(b * x)", {"a": 1, "b": 2}, {"max_iter": 2}, "did not converge in 2"),
        ("y ~ a * x", {"a": 1}, {"lower": {"a": 2}}, "start between them"),
        ("y ~ a * x", {"a": 1}, {"subset": "x < 2"}, "more rows"),
        ("y ~ a * x", {"a": 1}, {"weights": "-w"}, "negative"),
    ],
)
def test_refuses(formula, start, options, message):
    with pytest.raises(LmpyError, match=message):
        nls(formula, base_frame(), start, **options)


@pytest.mark.parametrize("origin", [1e6, 1.7e9])
@pytest.mark.parametrize("shape", ["pmax(Temp - k, 0)", "bump(Temp - k)"])
def test_differences_do_not_depend_on_the_origin_of_a_parameter(shape, origin):
    air, env = dataset("airquality"), {"bump": lambda t: np.exp(-((t / 15) ** 2))}
    k = 74.5 if shape.startswith("pmax") else 95.0

    def table(shift):
        data, start = air.assign(Temp=air["Temp"] + shift), {"a": 20, "b": 3, "k": k + shift}
        found = nls(f"Ozone ~ a + b * {shape}", data, start, env=env).summary().coefficients
        return found.to_numpy()[:, :2] - [[0, 0], [0, 0], [shift, 0]]

    np.testing.assert_allclose(table(origin), table(0.0), rtol=1e-5)


def test_a_start_with_a_vanishing_gradient_is_an_error_and_no_more():
    with pytest.raises(LmpyError, match="did not converge"):
        nls("y ~ a * exp(b * x)", base_frame(), {"a": 1, "b": -400})


def test_a_curve_may_read_another_fit():
    cars = dataset("mtcars")
    first = lmpy.lm("mpg ~ wt", cars)
    m = nls("mpg ~ a * fitted(first)", cars, {"a": 2}, env={"first": first})
    assert m.coefficients["a"] == pytest.approx(1)


CHECKS = [lmpy.normality_test, lmpy.bptest, lmpy.ncv_test, lmpy.dwtest, lmpy.bgtest]
PER_ROW = [lmpy.hatvalues, lmpy.rstandard, lmpy.rstudent, lmpy.cooks_distance, lmpy.outlier_test]


@pytest.mark.parametrize("options", [{}, {"weights": "Day %% 3", "subset": "Month > 5"}])
def test_residual_checks_are_those_of_lm_where_the_mean_is_linear(options):
    air, start = dataset("airquality"), {"a": 0, "b": 0, "c": 1}
    line = lm("Ozone ~ Wind + Temp", air, **options)
    curve = nls("Ozone ~ a + b * Wind + exp(c) * Temp", air, start, **options)
    for check in CHECKS:
        assert check(curve).p_value == pytest.approx(check(line).p_value, rel=1e-5)
    assert curve.resettest().statistic == pytest.approx(line.resettest().statistic, rel=1e-5)
    for measure in PER_ROW:
        np.testing.assert_allclose(measure(curve), measure(line), rtol=1e-4, atol=1e-9)
    assert curve.diagnose().flagged == line.diagnose().flagged


def test_diagnose_finds_the_wrong_curve_and_its_remedies_run():
    assay = dataset("DNase").sample(frac=1, random_state=0)
    assay.index = pd.date_range("2024-01-01", periods=len(assay))[::-1]
    m = nls("density ~ SSasympOrig(conc, top, rate)", assay)
    found = lmpy.diagnose(m)
    assert "Curvature" in found.flagged
    for remedy in found.table["remedies"].sum():
        assert eval(remedy, vars(lmpy) | {"m": m}) is not None
    assert len(lmpy.plot(m, which=range(1, 7)).axes) >= 6
    assert "Curvature" not in m.update(". ~ SSfpl(log(conc), a, b, c, e)").diagnose().flagged


def test_checks_refuse_a_perfect_curve_and_never_suggest_lm():
    exact = nls("y ~ a * exp(b * x)", base_frame().eval("y = 2 * exp(x / 5)"), {"a": 1, "b": 0.1})
    with pytest.raises(LmpyError, match="rounding noise"):
        lmpy.normality_test(exact)
    with pytest.raises(LmpyError, match=r"lacks. diagnose\(\) checks"):
        lmpy.boxcox(fit("decay"))


def test_each_kind_of_interval_inverts_a_test():
    cars = dataset("mtcars")
    m = nls("hp ~ a * disp^k", cars, {"a": 5, "k": 0.6})
    for limit in m.confint().loc["a"]:
        held = nls(f"hp ~ {limit:.12f} * disp^k", cars, {"k": 0.6})
        assert anova(held, m).iloc[1, -1] == pytest.approx(0.05, rel=1e-4)
    wald = m.confint(type="wald").loc["a"]
    assert m.linear_hypothesis(f"a = {wald.iloc[0]:.12f}").p_value == pytest.approx(0.05)
    # This is the disagreement that the manual describes.
    assert wald.iloc[0] < 0 < m.confint().loc["a"].iloc[0]
