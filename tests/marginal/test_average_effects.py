"""Average slopes, comparisons and predictions, and standardized coefficients, against R."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import assert_matches, dataset, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, avg_comparisons, avg_predictions, avg_slopes, lm
from lmpy.inference.standardize import standardized

R = reference("average")
CARS = dataset("mtcars").assign(
    g=lambda d: pd.Categorical(d.gear.astype(int)), B=lambda d: d.vs == 1
)


@pytest.fixture
def m(solver):
    return lm("mpg ~ poly(wt, 2) * am + g + log(hp):wt + B + factor(cyl)", CARS, weights="qsec")


def check(table, key):
    # R differentiates by the coefficients numerically, which leaves it four or five digits.
    assert_matches(table[["estimate", "std_error"]], R[key], 1e-4)


def test_slopes(m):
    table = avg_slopes(m)
    check(table, "slopes")
    assert "\n".join(table["term"] + " " + table["contrast"]) == R["slopes labels"]["text"]
    check(avg_slopes(m, ["wt", "g"], by=["am", "cyl"], vcov="HC3"), "slopes by")
    check(avg_slopes(m, "wt", newdata=CARS.head(9)), "slopes new")
    check(avg_slopes(lmpy.nls("mpg ~ a + b / wt", CARS, {"a": 1, "b": 10})), "nls")


def test_weighted_averages(m):
    check(avg_slopes(m, ["wt", "g"], by="am", wts="disp"), "slopes wts")
    for wts in True, "qsec", "2 * qsec", CARS.qsec[::-1], CARS.qsec.to_numpy():
        check(avg_predictions(m, by="g", wts=wts), "predictions wts")


def test_weights_count_rows_as_repeats_do():
    d = CARS.assign(hp=CARS.hp.mask(CARS.carb == 3))
    m, kept = lm("mpg ~ wt * log(hp)", d), d.dropna()
    repeated = avg_comparisons(m, newdata=kept.loc[kept.index.repeat(kept.carb)])
    for wts in "carb", d.carb, kept.carb.to_numpy():
        pd.testing.assert_frame_equal(avg_comparisons(m, wts=wts), repeated)
    for wts, words in ("wt - 2", "negative"), ("am", "zero in every row"), (True, "weighted fit"):
        with pytest.raises(LmpyError, match=words):
            avg_slopes(m, by="am", wts=wts)


def test_numbers_under_i_are_levels():
    m = lmpy.feols("mpg ~ wt + i(gear) + i(cyl, hp)", CARS)
    check(avg_slopes(m, ["gear", "hp", "wt"]), "slopes i")
    means = [lmpy.emmeans(lm(f"mpg ~ B + {f}(gear)", CARS), "B").table for f in ("i", "factor")]
    pd.testing.assert_frame_equal(*means)
    with pytest.raises(LmpyError, match="no trend"):
        lmpy.emtrends(m, "1", "gear")


def test_comparisons(m):
    check(avg_comparisons(m), "comparisons")
    changes = {
        "wt": [2, "sd", "2sd", "iqr", "minmax", [2, 3]],
        "g": ["pairwise", "sequential", [5, 4]],
    }
    for name, some in changes.items():
        for change in some:
            check(
                avg_comparisons(m, {name: change}),
                f"{name} {np.ravel(change)[0]} {np.size(change)}",
            )


def test_usual_values_come_from_the_fit_and_not_from_new_rows(m):
    few = CARS.head(3)
    found = avg_comparisons(m, {"wt": "iqr"}, newdata=few)
    want = avg_comparisons(m, {"wt": CARS.wt.quantile([0.25, 0.75])}, newdata=few)
    np.testing.assert_allclose(found["estimate"], want["estimate"])
    assert avg_predictions(m, "wt", newdata=few)["wt"].equals(avg_predictions(m, "wt")["wt"])


def test_predictions(m):
    check(avg_predictions(m), "predictions")
    check(avg_predictions(m, by="g"), "predictions by")
    check(avg_predictions(m, ["wt", "g"]), "predictions set")


def test_a_linear_term_has_its_coefficient_as_its_slope_whatever_the_origin():
    d = CARS.assign(
        t=1.7e9 + 60 * np.arange(32),
        day=pd.date_range("2024", periods=32)[::-1].to_numpy()[np.argsort(CARS.qsec)],
    )
    d.loc[d.index[:3], "hp"] = np.nan
    m = lm("mpg ~ t + day + hp", d, offset=d.wt.to_numpy(), weights="carb - 1")
    columns = ["estimate", "std_error", "p_value", "conf_low"]
    want = m.tidy(conf_int=True, cluster="gear").set_index("term").loc[["day", "hp", "t"], columns]
    np.testing.assert_allclose(avg_slopes(m, cluster="gear")[columns], want, rtol=1e-6)


def test_a_model_without_rows_takes_newdata(tmp_path):
    m = lm("mpg ~ wt * g + log(hp)", CARS)
    m.save(tmp_path / "m.json")
    again = lmpy.load(tmp_path / "m.json")
    pd.testing.assert_frame_equal(
        avg_slopes(again, newdata=CARS.head(3)), avg_slopes(m, newdata=CARS.head(3))
    )
    with pytest.raises(LmpyError, match="newdata="):
        avg_slopes(again)


def test_what_the_data_cannot_say_is_nan_or_refused():
    empty_cell = avg_comparisons(lm("mpg ~ factor(cyl) * g", CARS), "g")
    assert empty_cell["estimate"].isna().tolist() == [True, False]
    for formula in "mpg ~ carb + I(carb > 2)", "mpg ~ cut(carb, c(0, 2.5, 9))":
        with pytest.raises(LmpyError, match="jumps"):
            avg_slopes(lm(formula, CARS))
    with pytest.raises(LmpyError, match="undefined"):
        avg_slopes(lm("mpg ~ sqrt(carb - 1)", CARS))
    with pytest.raises(LmpyError, match="Did you mean 'wt'"):
        avg_slopes(lm("mpg ~ wt", CARS), "Wt")
    with pytest.warns(LmpyWarning, match="leave out"):
        avg_predictions(lm("mpg ~ wt", CARS), newdata={"wt": [1, None]})


def test_a_kink_has_a_slope():
    m = lm("mpg ~ wt + pmax(wt - 3, 0)", CARS)
    b = m.coefficients
    assert avg_slopes(m)["estimate"].item() == pytest.approx(
        b.iloc[1] + b.iloc[2] * (CARS.wt > 3).mean()
    )


def test_standardized_coefficients():
    fits = {
        "logs": lm("log(mpg) ~ log(hp) + sqrt(wt) + am * g + factor(cyl)", CARS),
        "weights": lm("mpg ~ wt + I(wt^2) + qsec", CARS, weights="carb"),
        "missing": lm("Ozone ~ Wind * Temp", dataset("airquality")),
    }
    for key, fit in fits.items():
        assert_matches(
            fit.tidy(standardize=True)["estimate"].dropna().to_numpy(), R[f"standard {key}"]
        )
    chosen = lm("mpg ~ wt", CARS, subset="wt > 2").tidy(standardize=True)["estimate"][1]
    assert chosen == pytest.approx(CARS.query("wt > 2")[["mpg", "wt"]].corr().iloc[0, 1])


@pytest.mark.parametrize("term", ["I(1/wt)", "I(hp/100)", "log(hp)", "I(wt^2)", "I(wt * hp)"])
def test_a_lone_standardized_slope_is_a_correlation(term):
    m = lm(f"log(mpg) ~ {term}", CARS)
    assert m.tidy(standardize=True)["estimate"][1] == pytest.approx(
        m.model_frame().corr().iloc[0, 1]
    )


SAME_FIT = [
    "mpg ~ wt + pmax(wt - 3, 0)",
    "mpg ~ wt:hp",
    "mpg ~ wt + wt:hp",
    "mpg ~ 0 + wt + hp",
    "mpg ~ 0 + g + wt",
    "mpg ~ wt:g",
    "mpg ~ wt + I(wt^3)",
    "mpg ~ poly(wt, 2, raw = TRUE) + ns(hp, 2) + i(g, disp)",
    "mpg ~ wt + I(wt > 3) + offset(log(hp))",
    "I(mpg/wt) ~ wt + cbind(hp, disp)",
]


@pytest.mark.parametrize("formula", SAME_FIT)
@pytest.mark.parametrize(
    "fit", [lm, lmpy.rlm, lmpy.gls, partial(lmpy.lasso, lambda_=0.1, alpha=0.5)]
)
def test_standardizing_keeps_the_fit(fit, formula):
    m = fit(formula, CARS, subset="carb < 8")
    found = standardized(m)[0]
    assert np.corrcoef(found.fitted_values, m.fitted_values)[0, 1] == pytest.approx(1, abs=1e-9)
    assert found.frame.y.std(ddof=1) == pytest.approx(1)


def test_what_cannot_be_centred_or_standardized_is_named():
    assert "without centring wt," in str(lm("mpg ~ wt + wt:hp", CARS).tidy(standardize=True))
    with pytest.raises(LmpyError, match="linear model"):
        lmpy.nls("mpg ~ a + b / wt", CARS, {"a": 1, "b": 10}).tidy(standardize=True)
    with pytest.raises(LmpyError, match="changes with the units"):
        lmpy.pcr("mpg ~ wt + hp", CARS, ncomp=1).tidy(standardize=True)
