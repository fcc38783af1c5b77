"""Tests of assumptions, collinearity and Box-Cox, against R and on awkward fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_digits, assert_matches, base_frame, dataset, outside, reference

import lmpy
from lmpy import (
    LmpyError,
    LmpyWarning,
    alias,
    bgtest,
    boxcox,
    bptest,
    collinearity,
    dwtest,
    lm,
    ncv_test,
    normality_test,
    resettest,
    vif,
)
from lmpy.diagnostics.serial import tails_at_zero

pytestmark = pytest.mark.usefixtures("solver")
R = reference("diagnostics")
CARS = dataset("mtcars")

MODELS = {
    "plain": ("mpg ~ wt + hp", "mtcars", {}),
    "subset": ("mpg ~ wt * factor(cyl)", "mtcars", {"subset": "hp > 70"}),
    "missing": ("Ozone ~ Solar.R + Wind * Temp", "airquality", {"na_action": "exclude"}),
}
TESTS = (bptest, ncv_test, dwtest, bgtest, resettest, normality_test)


def figures(test):
    return [test.statistic, *np.ravel(test.df or []), test.p_value]


@pytest.mark.parametrize("name", MODELS)
def test_tests_equal_r(name):
    formula, data, options = MODELS[name]
    m = lm(formula, dataset(data), **options)
    results = {
        "bp": bptest(m),
        "bp plain": figures(bptest(m, studentize=False)),
        "dw": dwtest(m, alternative="two.sided"),
        "dw exact": figures(dwtest(m, exact=True)),
        "dw gaussian": figures(dwtest(m, exact=False, alternative="less")),
        "bg": figures(bgtest(m, 2)),
        "bg F": bgtest(m, 3, type="F"),
        "bg dropped": figures(bgtest(m, 2, fill=None)),
        "reset": resettest(m),
        "reset cube": figures(resettest(m, 3)),
        "reset regressor": figures(resettest(m, type="regressor")),
        "reset princomp": figures(resettest(m, 3, type="princomp")),
        "shapiro": normality_test(m),
        "lilliefors": normality_test(m, "lilliefors"),
        "boxcox": boxcox(m, np.arange(-4, 5) / 2).profile,
        "vif": vif(m)["GVIF"],
    }
    for what, result in results.items():
        assert_matches(result, R[f"{name} {what}"])


def test_variance_formulas_and_orders():
    m = lm("mpg ~ wt + hp", CARS)
    assert_matches(figures(bptest(m, "~ qsec + factor(cyl)")), R["bp formula"])
    assert_matches(figures(bptest(m, "~ fitted.values + I(fitted.values^2)")), R["bp white"])
    assert_matches(ncv_test(m, "~ wt + qsec"), R["ncv formula"])
    for order_by in ("gear", "~ gear", "factor(gear)", CARS["gear"][::-1]):
        assert_matches(figures(dwtest(m, order_by)), R["dw ordered"])
        assert_matches(figures(bgtest(m, 2, order_by)), R["bg ordered"])


def test_weights_and_offsets_are_honoured():
    m = lm("mpg ~ wt + hp", CARS, weights="qsec")
    assert_matches(figures(bptest(m)), R["weighted bp"])
    assert_matches(figures(dwtest(m)), R["weighted dw"])
    assert_matches(figures(dwtest(m, exact=False)), R["weighted dw gaussian"])
    assert_matches(figures(bgtest(m, 2)), R["weighted bg"])
    assert_matches(resettest(m).statistic, R["weighted reset"])
    assert_matches(np.diff(boxcox(m, [-1, 0.5]).profile), R["weighted boxcox"])
    m = lm("mpg ~ wt + hp + offset(sqrt(qsec)/99)", CARS)
    assert_matches(np.diff(boxcox(m, [-1, 0.5]).profile), R["offset boxcox"])


@pytest.mark.parametrize(
    ("formula", "options", "plain", "plain_options"),
    [
        ("mpg ~ wt + I(2 * wt) + hp", {}, "mpg ~ wt + hp", {}),
        ("mpg ~ wt + I(hp + 1.7e9)", {}, "mpg ~ wt + hp", {}),
        ("I(mpg + 1e6) ~ wt + hp", {}, "mpg ~ wt + hp", {}),
        ("mpg ~ 0 + factor(cyl) + wt", {}, "mpg ~ factor(cyl) + wt", {}),
        (
            "mpg ~ wt",
            {"weights": "carb - 1"},
            "mpg ~ wt",
            {"weights": "carb - 1", "subset": "carb > 1"},
        ),
        ("mpg ~ wt", {"weights": "1e-9 * carb"}, "mpg ~ wt", {"weights": "carb"}),
    ],
)
def test_equivalent_models_get_the_same_tests(formula, options, plain, plain_options):
    m, same = lm(formula, CARS, **options), lm(plain, CARS, **plain_options)
    more = (
        lambda m: dwtest(m, "qsec", exact=False),
        lambda m: bptest(m, "~ qsec"),
        lambda m: resettest(m, type="regressor"),
    )
    for test in (*TESTS, *more):
        assert_digits(figures(test(m)), *figures(test(same)))


def test_an_offset_is_taken_from_the_response():
    m, same = lm("mpg ~ wt + offset(qsec)", CARS), lm("I(mpg - qsec) ~ wt", CARS)
    for test in (bptest, dwtest, bgtest, resettest):
        assert_digits(figures(test(m)), *figures(test(same)))


def test_exact_durbin_watson_in_the_tail_and_on_few_rows():
    assert_matches(figures(dwtest(lm("y ~ 1", {"y": np.sin(np.arange(1, 21) / 3)}))), R["dw tail"])
    assert_matches(figures(dwtest(lm("y ~ x + g + z", base_frame()))), R["dw few"])


@pytest.mark.parametrize(("a", "b", "f"), [(1, 1, 3.0), (2, 1, 1e-5), (5, 40, 60.0), (90, 3, 1.0)])
def test_quadratic_forms_give_the_f_distribution(a, b, f):
    weights = np.append(np.full(a, 1 / a), np.full(b, -f / b))
    np.testing.assert_allclose(
        tails_at_zero(weights), (stats.f.cdf(f, a, b), stats.f.sf(f, a, b)), 1e-9
    )


def test_lilliefors_over_its_range():
    i = np.arange(1, 151)
    samples = [
        stats.norm.ppf((i - 0.5) / 150) + a * np.sin(i) ** 9 for a in (0, 0.3, 0.6, 0.9, 1.2, 2)
    ]
    assert_matches([normality_test(x, "lilliefors").p_value for x in samples], R["lilliefors"])


def test_shapiro_over_its_range():
    places = [np.arange(1, n + 1) for n in (3, 4, 5, 6, 7, 11, 12, 51, 5000)]
    tests = [normality_test(stats.norm.ppf((i - 0.5) / len(i)) + np.sin(i) ** 9) for i in places]
    assert_matches(np.transpose([(1 - t.statistic, t.p_value) for t in tests]), R["shapiro"])
    assert normality_test([1, 2, 3]).p_value == pytest.approx(1)


@pytest.mark.parametrize("method", ["shapiro", "lilliefors"])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_normality_ignores_the_scale(method, scale):
    x = np.random.default_rng(0).exponential(size=40)
    want = normality_test(x, method).p_value
    assert normality_test(x * scale, method).p_value == pytest.approx(want, rel=1e-9)


def test_long_samples_get_lilliefors():
    x = np.random.default_rng(0).normal(size=5001)
    assert normality_test(x).method.startswith("Lilliefors")
    with pytest.raises(LmpyError, match="5,000"):
        normality_test(x, "shapiro")


def test_vif_tables():
    m = lm(
        "log(prestige) ~ education + log(income) + type + offset(women/100)", dataset("Prestige")
    )
    assert_matches(vif(m), R["vif table"])
    assert_matches(
        vif(lm("mpg ~ poly(wt, 2) + hp", CARS, weights="qsec"))["GVIF"], R["weighted vif"]
    )
    table = vif(lm("mpg ~ wt * hp + hp * qsec + drat", CARS), "predictor")
    assert_matches(table.iloc[:, :3], R["vif predictor"])
    assert table["Interacts With"].tolist() == ["hp", "wt, qsec", "hp", "--"]
    by_predictor = vif(lm("mpg ~ wt + I(wt^2) + log(hp)", CARS), "predictor")["GVIF"]
    assert_digits(by_predictor, *vif(lm("mpg ~ poly(wt, 2) + log(hp)", CARS))["GVIF"])


def test_vif_of_awkward_models():
    with pytest.warns(LmpyWarning, match="no intercept"):
        assert_matches(vif(lm("mpg ~ 0 + wt + hp", CARS))["GVIF"], R["no_intercept vif"])
    with pytest.warns(LmpyWarning, match=r"I\(2 \* wt\)"):
        table = vif(lm("mpg ~ wt + I(2 * wt) + hp", CARS))
    assert table["Df"].tolist() == [1, 0, 1]
    assert_matches(table["GVIF"].dropna(), R["plain vif"])
    assert vif(lm("mpg ~ wt", CARS))["GVIF"].tolist() == [1]


def test_alias():
    assert_matches(alias(lm("mpg ~ wt + hp + I(wt/3 - 2 * hp + 1)", CARS)), R["alias"])
    assert_matches(alias(lm("y ~ g * h", base_frame().head(7))), R["alias cell"])
    assert alias(lm("mpg ~ wt", CARS)).complete.shape == (0, 2)
    late = alias(lm("y ~ t + z + I(2 * t + 5)", base_frame(t=lambda d: 1.7e9 + d.x)))
    np.testing.assert_allclose(late.complete, [[5, 2, 0]], rtol=1e-5)


def test_collinearity_agrees_with_the_data():
    m = lm("mpg ~ .", CARS)
    found = collinearity(m)
    assert_matches(found.eigenvalues, R["eigenvalues"])
    assert_digits(found.eigenvectors.pow(2).div(found.eigenvalues, axis=0).sum(), *vif(m)["GVIF"])
    assert_digits(found.proportions.sum(), *[1] * 10)
    x = lmpy.model_matrix(m).to_numpy()
    belsley = np.linalg.cond(x / np.linalg.norm(x, axis=0))
    assert_digits(collinearity(m, center=False).condition_number, belsley)


def test_collinearity_names_the_combinations():
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 5)), columns=list("yabce"))
    d = d.assign(near=3 * d.a - d.b + 7 + 1e-4 * d.e, exact=2 * d.c + 1, one=4.0)
    found = collinearity(lm("y ~ a + b + c + near + exact + one", d))
    np.testing.assert_allclose(found.combinations.loc[4], [-3, 1, 0, 1, 0, 0], atol=1e-3)
    assert "near - 3 a + b is about 7 (sd 0.0001)" in str(found).replace("1e-04", "0.0001")
    assert "one is exactly 4" in str(found) and found.condition_number == np.inf


def test_boxcox_maximum_and_interval_do_not_depend_on_the_grid():
    m = lm("mpg ~ wt + hp", CARS)
    for found in (boxcox(m), boxcox(m, [1, 2])):
        got = [found.lambda_, *found.confint()]
        np.testing.assert_allclose(got, R["boxcox best"]["values"], atol=1e-4)


def test_boxcox_of_a_nearly_exact_power():
    d = base_frame(y=lambda d: (d.x + 1e-7 * d.z) ** 2)
    found, scaled = boxcox(lm("y ~ x", d)), d.y / stats.gmean(d.y)
    rss = lmpy.deviance(lm("y ~ x", d.assign(y=2 * np.sqrt(scaled))))
    assert_digits([found.lambda_, found.profile[0.5]], 0.5, -4 * np.log(rss))


def test_boxcox_of_chicago():
    assert boxcox(lm("death ~ tmpd", outside("chicago"))).lambda_ == pytest.approx(-0.5, abs=0.05)


@pytest.mark.parametrize("test", [*TESTS, lmpy.outlier_test, lmpy.diagnose])
def test_rounding_noise_is_not_tested(test):
    with pytest.raises(LmpyError, match="perfect"):
        test(lm("y ~ x", base_frame(y=lambda d: 0.1 * d.x + 1)))
    with pytest.raises(LmpyError, match="degrees of freedom"):
        test(lm("y ~ x", base_frame().head(2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: bptest(m.update(". ~ 1")), "nothing to depend on"),
        (lambda m: ncv_test(m.update(". ~ 1")), "nothing to depend on"),
        (lambda m: bptest(m, "~ gap"), "missing values in row 3"),
        (lambda m: dwtest(m, "gap"), "missing in row 3"),
        (lambda m: dwtest(m, alternative="two-sided"), "two.sided"),
        (lambda m: bgtest(m, 0), "order"),
        (lambda m: bgtest(m, 6), "degrees of freedom"),
        (lambda m: resettest(m, 1), "power"),
        (lambda m: resettest(m.update(". ~ g")), "add nothing"),
        (lambda m: resettest(m.update(". ~ 1")), "add nothing"),
        (lambda m: boxcox(m.update("I(y - 4) ~ .")), "positive response.*row 1"),
        (lambda m: boxcox(m, [np.nan]), "lambdas"),
        (lambda m: boxcox(m).confint(95), "level"),
        (lambda m: vif(m.update(". ~ 1")), "predictors"),
        (lambda m: normality_test([1.0, 1, 1]), "all the same"),
        (lambda m: vif(m.coefficients), "needs a fitted model"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    m = lm("y ~ x", base_frame(gap=lambda d: d.z.where(d.x != 3)))
    with pytest.raises(LmpyError, match=message):
        call(m)


@pytest.mark.parametrize("test", [dwtest, bgtest])
def test_text_is_sorted_as_times_or_refused(test):
    dates = pd.date_range("2020-01-01", periods=len(CARS), freq="MS")
    d = CARS.assign(
        wave=[f"wave{i}" for i in range(len(CARS))],
        month=[f"{date.year}-{date.month}" for date in dates],
        named=dates.strftime("%b %Y"),
    )
    shuffled = lm("mpg ~ wt", d.sample(frac=1, random_state=0))
    for order_by in ("wave", "month"):
        assert figures(test(shuffled, order_by=order_by)) == pytest.approx(
            figures(test(lm("mpg ~ wt", d)))
        )
    with pytest.raises(LmpyError, match="order is not certain"):
        test(shuffled, order_by="named")
    with pytest.raises(LmpyError, match="one variable"):
        test(shuffled, order_by="~ gear + qsec")
