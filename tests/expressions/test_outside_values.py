"""Fits and frames inside a formula: R's answers, on the right rows, with nothing else kept."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_matches, base_frame, dataset, reference

from lmpy import LmpyError, cv, fitted, lm, load, model_frame, nobs, residuals

R = reference("outside")
cars, d = dataset("mtcars"), base_frame()
m = lm("mpg ~ wt + hp", cars, weights="qsec")
ENV = {"m": m, "cars": cars, "other": cars.assign(wt=cars.wt.to_numpy()[::-1])}


def keys(prefix):
    return [key.removeprefix(prefix) for key in R if key.startswith(prefix)]


@pytest.mark.parametrize("formula", keys("formula "))
def test_formulas_equal_r_and_refit_without_their_objects(formula):
    model = lm(formula, cars, env=ENV)
    assert_matches(model.coefficients, R[f"formula {formula}"])
    again = pickle.loads(pickle.dumps(model)).update()
    assert_matches(again.coefficients, R[f"formula {formula}"])


@pytest.mark.parametrize("weights", keys("weights "))
def test_weights_equal_r(weights):
    assert_matches(lm("mpg ~ wt", cars, weights=weights).coefficients, R[f"weights {weights}"])


@pytest.mark.parametrize("na_action", ["omit", "exclude"])
@pytest.mark.parametrize("labels", [range(153), np.arange(153) // 2])
def test_rows_that_the_fit_dropped_are_missing(na_action, labels):
    air = dataset("airquality").set_axis(labels)
    gaps = lm("Ozone ~ Wind", air, na_action=na_action)
    assert_matches(
        lm("abs(residuals(gaps)) ~ Temp", air, env={"gaps": gaps}).coefficients, R["gaps"]
    )
    assert nobs(lm("residuals(gaps) ~ fitted(gaps)", env={"gaps": gaps})) == 116


def test_rows_are_matched_by_label_or_refused():
    want = lm("residuals(m) ~ qsec", cars).coefficients
    np.testing.assert_allclose(lm("residuals(m) ~ qsec", cars[::-1]).coefficients, want)
    part = lm("mpg ~ wt", cars[cars.cyl > 4])
    assert nobs(lm("residuals(part) ~ qsec", cars, env={"part": part})) == 21
    plain = cars.reset_index(drop=True)
    renumbered = lm("mpg ~ wt", plain[plain.cyl > 4].reset_index(drop=True))
    with pytest.raises(LmpyError, match="21 values, but the data has 32 rows"):
        lm("residuals(part) ~ qsec", plain, env={"part": renumbered})


def test_refits_keep_each_value_with_its_row():
    derived = lm("qsec ~ ns(fitted(m), 2)", cars, weights="1/fitted(m)")
    plain = lm("qsec ~ ns(v, 2)", cars.assign(v=fitted(m)), weights="1/v")
    assert cv(derived, seed=1, folds=4).mse == pytest.approx(cv(plain, seed=1, folds=4).mse)


def test_a_model_given_anew_is_read_anew():
    first, second = lm("y ~ x", d), lm("y ~ z", d)
    for formula in ("w ~ fitted(a)", "w ~ a$fitted", "w ~ I(x * coef(a)[2])"):
        got = lm(formula, d, env={"a": first}).update(env={"a": second})
        assert got.coefficients.equals(lm(formula, d, env={"a": second}).coefficients)


def test_new_data_must_bring_the_vector(tmp_path):
    model = lm("residuals(m) ~ fitted(m) + I(wt * coef(m)[2])", cars)
    with pytest.raises(LmpyError, match=r"no column fitted\(m\)"):
        model.predict(cars)
    model.save(tmp_path / "m.json")
    new = cars.assign(**{"fitted(m)": fitted(m)})
    np.testing.assert_allclose(load(tmp_path / "m.json").predict(new), model.fitted_values)
    assert model_frame(model)["residuals(m)"].equals(residuals(m))


def test_the_model_and_frame_stay_out_of_a_pickle():
    secret = d.assign(hidden=[f"secret{i % 2}" for i in range(8)])
    env = {"a": lm("y ~ hidden + x", secret), "b": secret}
    stored = pickle.dumps(lm("residuals(a) ~ b[, 3] + b[, 'w']", env=env))
    assert b"secret" not in stored


@pytest.mark.parametrize("size", [8, 50])
@pytest.mark.parametrize("term", ["I(x - mean(v))", "scale(x, median(v), sd(v))", "I(x * v[2])"])
def test_a_vector_of_which_only_a_summary_is_used_is_not_kept(term, size, tmp_path):
    v = np.append(np.arange(size - 1.0), 123456.789)
    model = lm(f"y ~ {term}", d, env={"v": v})
    want, stored = model.fitted_values, pickle.dumps(model)
    model.save(tmp_path / "m.json")
    assert v[-1:].tobytes() not in stored
    assert "123456.789" not in (tmp_path / "m.json").read_text()
    for again in (pickle.loads(stored).update(), load(tmp_path / "m.json")):
        np.testing.assert_allclose(again.predict(d), want)
    other = {"v": v**2 + 1}
    assert model.update(env=other).coefficients.equals(lm(f"y ~ {term}", d, env=other).coefficients)


def test_a_vector_that_is_also_used_whole_is_kept():
    model = pickle.loads(pickle.dumps(lm("y ~ I(v - mean(v))", env={"y": d.y, "v": d.x})))
    np.testing.assert_allclose(model.update().predict({"v": [2]}), 4.182143, rtol=1e-6)


def test_columns_of_any_frame_and_entries_of_a_series():
    want = lm("y ~ x + z", d[:6]).coefficients.to_numpy()
    for frame in (d[:6], pl.from_pandas(d[:6])):
        got = lm("b[[1]] ~ b[, 2:3]", env={"b": frame}).coefficients
        np.testing.assert_allclose(got, want)
    scaled = lm("y ~ I(x * k['b']) + z", d[:6], env={"k": pd.Series({"a": 1, "b": 2})})
    np.testing.assert_allclose(scaled.coefficients * [1, 2, 1], want)


def test_two_variables_never_share_a_new_column():
    env = {"a": d, "b": d.assign(x=d.z)}
    for formula in ("y ~ x + b$x", "y ~ a$x + b$x", 'y ~ a[["x"]] + log(b$x)'):
        with pytest.raises(LmpyError, match="two variables"):
            lm(formula, d, env=env).predict(d)
    model = lm("y ~ x + b$x", d, env=env)
    np.testing.assert_allclose(model.predict({"x": d.x, "b$x": d.z}), model.fitted_values)
    alone = lm("y ~ b$x", d, env=env, subset="x > 1")
    np.testing.assert_allclose(alone.predict(env["b"][1:]), alone.fitted_values)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("fitted(nothing)", "nothing is not a model"),
        ("fitted(cars)", "needs a fitted model"),
        ("fitted(m, 2)", "do not suit"),
        ("fitted()", "missing"),
        ("m.fitted_values", r"write m\$fitted_values"),
        ("cars.wt", r"write cars\$wt"),
        ("m$call", "not available"),
        ("summary(m)$`__class__`", "not available"),
        ("summary(m)", "not a number or a vector"),
        ("lm(mpg ~ wt)", "not a number or a vector"),
        ("coef(m)['w']", 'Nothing is named "w"'),
        ("cars[, 40]", "does not fit"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(LmpyError, match=message):
        lm(f"mpg ~ {term}", cars, env=ENV)


def test_reweighting_in_a_loop_follows_the_latest_values():
    fit = by_name = by_vector = lm("mpg ~ wt", cars)
    for _ in range(3):
        fit = fit.update(weights="1/fitted(fit)^2")
        v = 1 / fitted(by_vector) ** 2
        by_name, by_vector = by_name.update(weights="v"), by_vector.update(weights=v)
    for got in (fit, by_name, fit.update()):
        np.testing.assert_allclose(got.coefficients, by_vector.coefficients)
