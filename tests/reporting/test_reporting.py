"""tidy, glance and augment, against R's broom."""

import numpy as np
import pandas as pd
import pytest
from support import assert_digits, assert_matches, base_frame, dataset, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, augment, glance, lm, tidy

R = reference("reporting")
CARS = dataset("mtcars")
close = np.testing.assert_allclose

MODELS = {
    "additive": ("Hwt ~ Sex + Bwt", "cats", {}),
    "weighted": ("mpg ~ wt * factor(am)", "mtcars", {"weights": "qsec", "subset": "hp > 70"}),
    "aliased": ("mpg ~ wt + I(2 * wt) + hp", "mtcars", {}),
    "no_intercept": ("mpg ~ 0 + wt", "mtcars", {}),
    "mean_only": ("mpg ~ 1", "mtcars", {}),
    "missing": ("log(Ozone) ~ Solar.R + Wind", "airquality", {}),
}


def check(key, table, rtol=1e-8):
    assert_matches(table.select_dtypes("number"), R[key], rtol)


@pytest.mark.parametrize("name", MODELS)
def test_models(name, solver):
    formula, data, options = MODELS[name]
    d = dataset(data)
    m = lm(formula, d, **options)
    check(f"{name} tidy", tidy(m, conf_int=True, conf_level=0.9))
    assert_matches(glance(m).iloc[0], R[f"{name} glance"])
    check(
        f"{name} augment", augment(m, se_fit=True, interval="confidence").loc[:, "fitted":].head(6)
    )
    check(f"{name} new", augment(m, newdata=d.head(4)).loc[:, "fitted":])
    check(f"{name} anova", tidy(m.anova()))


def test_column_names():
    m = lm("mpg ~ log(wt)", CARS)
    assert " ".join(tidy(m, True)) == "term estimate std_error statistic p_value conf_low conf_high"
    assert " ".join(glance(m)) == (
        "r_squared adj_r_squared sigma statistic p_value df log_lik aic bic deviance "
        "df_residual nobs"
    )
    assert " ".join(augment(m)) == "mpg log(wt) fitted resid hat sigma cooksd std_resid"
    assert " ".join(tidy(m.anova())) == "term df sumsq meansq statistic p_value"


def test_other_results():
    m = lm("log(mpg) ~ wt + factor(cyl)", CARS)
    check("exponentiated", tidy(m, True, exponentiate=True))
    check("robust", tidy(m, True, vcov="HC3"))
    check("robust", tidy(m.summary(vcov="HC3"), True))
    assert "HC3" in repr(tidy(m, vcov="HC3")) and "HC3" in repr(glance(m, vcov="HC3"))
    assert glance(m, vcov="HC3")["statistic"][0] == m.summary(vcov="HC3").fstatistic.value
    nested = tidy(lmpy.anova(m.update(". ~ wt"), m))
    check("nested", nested)
    assert list(nested["term"]) == ["log(mpg) ~ wt", m.formula]
    check("drop1", tidy(lmpy.drop1(m, test="F")))
    check("bptest", tidy(lmpy.bptest(m)))
    check("pairs", tidy(lmpy.emmeans(m, "cyl").pairs(), True), 1e-4)  # R's qtukey has 4 digits
    check("hsd", tidy(lmpy.tukey_hsd(lm("breaks ~ wool + tension", dataset("warpbreaks")))), 1e-4)
    assert " ".join(tidy(lmpy.outlier_test(m))) == "row statistic p_value adj_p_value"
    boot = lmpy.bootstrap(m, "residuals", 200, seed=1)
    close(tidy(boot, True).iloc[:, 3:], np.column_stack([boot.se, boot.confint()]))


def test_several_responses():
    m = lm("cbind(mpg, hp) ~ wt", CARS)
    check("several", tidy(m, True))
    assert list(tidy(m)["response"]) == ["mpg", "mpg", "hp", "hp"]
    close(glance(m).iloc[1, 1:].astype(float), glance(lm("hp ~ wt", CARS)).iloc[0])


ESTIMATORS = {
    "rlm": (lambda: lmpy.rlm("mpg ~ wt + hp", CARS), 4),
    "lad": (lambda: lmpy.lad("mpg ~ wt + hp", CARS), 2),
    "ridge": (lambda: lmpy.ridge("mpg ~ wt + hp", CARS, lambda_=1), 2),
    "lasso": (lambda: lmpy.lasso("mpg ~ wt + hp", CARS, lambda_=0.1), 2),
    "pcr": (lambda: lmpy.pcr("mpg ~ wt + hp", CARS, ncomp=1), 2),
    "gls": (lambda: lmpy.gls("mpg ~ wt + hp", CARS, correlation="ar1"), 5),
    "iterative_wls": (lambda: lmpy.iterative_wls("mpg ~ wt", CARS), 5),
    "nls": (lambda: lmpy.nls("mpg ~ a * wt^b", CARS, start={"a": 40, "b": -1}), 5),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator(name):
    fit, width = ESTIMATORS[name]
    m = fit()
    table = tidy(m)
    assert list(table["term"]) == list(m.coefficients.index) and table.shape[1] == width
    close(table["estimate"], m.coefficients)
    assert glance(m)["nobs"][0] == 32
    for rows in (augment(m), augment(m, CARS), augment(m, newdata=CARS)):
        close(
            rows[["fitted", "resid"]], np.column_stack([m.fitted_values, m.residuals]), atol=1e-12
        )
        assert {"mpg", "wt"} <= set(rows)
    if width > 2:
        close(tidy(m, True).iloc[:, -2:], m.confint())
        assert f"({table['std_error'][1]:.3f})" in str(lmpy.model_table(m))
    else:
        with pytest.raises(LmpyError, match=rf"from {name}\(\), has no standard errors"):
            lmpy.model_table(m)


def test_intervals_of_robust_fits():
    robust = lmpy.rlm("mpg ~ wt", CARS)
    check("rlm", tidy(robust, True, vcov=robust.vcov().to_numpy()), 1e-5)  # on n - p df
    close(tidy(robust, True).iloc[:, -2:], robust.confint())
    m = lmpy.lad("mpg ~ wt", CARS)
    close(tidy(m, True, seed=3).iloc[:, -2:], m.confint(seed=3))


def test_coefficients_of_one_name_stay_apart():
    table = tidy(lm("y ~ g + gb", base_frame(gb=lambda d: d.z)))
    assert table["term"].is_unique
    assert_digits(table["estimate"][[1, 3]], 0.35424561, 0.53389474)


@pytest.mark.parametrize("index", [range(1, 9), [0, 0, 1, 1, 2, 2, 3, 3]])
def test_augment_follows_dropped_rows(index):
    d = base_frame(y=lambda d: d.y.mask(d.x == 3)).set_axis(index)
    omitted = augment(lm("y ~ x", d), d)
    assert list(omitted["x"]) == [1, 2, 4, 5, 6, 7, 8]
    close(omitted["fitted"], 2.264130 + 1.107609 * omitted["x"], rtol=1e-6)
    m = lm("y ~ x", d, na_action="exclude")
    for padded in (augment(m), augment(m, d)):
        assert padded.index.equals(d.index) and list(padded["x"]) == list(d["x"])
        assert padded.loc[:, "fitted":].iloc[2].isna().all()
        close(padded.loc[:, "fitted":].dropna(), omitted.loc[:, "fitted":])


def test_augment_matches_data_by_label_and_leaves_it_alone():
    d = base_frame()
    m, shuffled = lm("y ~ x", d, subset="x > 1"), d.iloc[::-1].copy()
    result = augment(m, shuffled)
    pd.testing.assert_frame_equal(result, augment(m, d))
    result.iloc[:, :] = result.iloc[::-1].to_numpy()
    pd.testing.assert_frame_equal(shuffled, d.iloc[::-1])
    close(augment(m)["hat"], lmpy.hatvalues(lm("y ~ x", d, subset="x > 1")))


def test_augment_takes_polars():
    polars = pytest.importorskip("polars")
    d = base_frame(y=lambda d: d.y.mask(d.x == 3))
    data = polars.from_pandas(d)
    m = lm("y ~ x + g", data)
    close(augment(m, data)["cooksd"], augment(lm("y ~ x + g", d))["cooksd"])
    assert list(augment(m, newdata=data.drop("y")).iloc[:2]["g"]) == ["a", "b"]


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_augment_keeps_the_columns_of_other_libraries(library):
    d = base_frame(
        g=list("cbacbacb"),
        flag=[True, False] * 4,
        answer=pd.array([True, None, False, True] * 2),
        id=pd.array([2**60 + 1, None, 3, 4] * 2),
        day=pd.date_range("2020-01-01", periods=8),
    )
    module = pytest.importorskip(library)
    data = module.from_pandas(d) if library == "polars" else module.Table.from_pandas(d)
    m = lm("y ~ x", data)
    for table in (augment(m, data), augment(m, newdata=data)):
        for name in d:
            assert table[name].astype(str).tolist() == d[name].astype(str).tolist()
        assert lm("resid ~ g", table).coefficients.index[1:].tolist() == ["gb", "gc"]


def test_augment_with_weights_and_full_leverage():
    row = augment(lm("y ~ x", base_frame(), weights="w")).loc[7]
    assert_digits(row[["hat", "std_resid", "cooksd"]], 0.46052632, -1.8500071, 1.460834429)
    zeros = augment(lm("y ~ x", base_frame(w=[1, 0, 1, 3, 0, 1, 4, 2]), weights="w"))
    assert_digits(zeros["resid"][[2, 5]], 0.2160606, -1.1548485)
    solo = augment(lm("y ~ x + g", base_frame(g=[*"abcabca", "solo"]))).loc[8]
    assert solo["hat"] == 1 and solo[["cooksd", "std_resid"]].isna().all()


def test_augment_never_overwrites_a_column():
    d = base_frame(sigma=1.0)
    with pytest.warns(LmpyWarning, match="already has sigma"):
        result = augment(lm("y ~ x", d), d)
    assert (result["sigma"] == 1).all() and (result[".sigma"] != 1).all()


BAD = {
    "not DataFrame": lambda m: tidy(CARS),
    "level must lie": lambda m: tidy(m, True, 95),
    "are for models": lambda m: tidy(m.anova(), vcov="HC3"),
    "needs a score for each row": lambda m: tidy(lmpy.gls("mpg ~ wt", CARS), vcov="HC3"),
    "interval needs a covariance": lambda m: tidy(
        lmpy.ridge("mpg ~ wt + hp", CARS, lambda_=1), True
    ),
    "needs a fitted model": lambda m: glance(CARS),
    "does not have the rows": lambda m: augment(m, CARS.head(5)),
    "but not both": lambda m: augment(m, CARS, CARS),
    "model of one response": lambda m: augment(lm("cbind(mpg, hp) ~ wt", CARS)),
    "standard error or interval needs": lambda m: augment(
        lmpy.pcr("mpg ~ wt + hp", CARS, ncomp=1), se_fit=True
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named(message):
    with pytest.raises(LmpyError, match=message):
        BAD[message](lm("mpg ~ wt", CARS))


def test_unknown_keywords_are_refused():
    with pytest.raises(TypeError, match="new_data"):
        augment(lm("mpg ~ wt", CARS), new_data=CARS)
