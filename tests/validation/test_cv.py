"""cv and compare: every route must give what refitting each training set gives."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import assert_matches, base_frame, dataset, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, compare, cv, lm
from lmpy.validation import downdate
from lmpy.validation.folds import assign_folds

R = reference("selection")
CARS, AIR = dataset("mtcars"), dataset("airquality")


@pytest.fixture(params=["basis", "sums", "refits"])
def route(request, monkeypatch):
    """Send small data down each of the ways to take a fold out."""
    if request.param == "sums":
        monkeypatch.setattr(downdate, "MAX_BASIS_CELLS", 1)
        monkeypatch.setattr(downdate, "CHUNK_CELLS", 0)
        monkeypatch.setattr(downdate, "_ROWS_PER_FOLD", 5)
    if request.param == "refits":
        monkeypatch.setattr(downdate, "MAX_BASIS_CELLS", 1)
        monkeypatch.setattr(downdate, "MAX_SUMMED_CELLS", 0)


def synthetic(n=90):
    rng = np.random.default_rng(7)
    d = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 9, n), "k": np.arange(n) % 7})
    d = d.assign(g=rng.choice(list("abc"), n), w=rng.integers(0, 4, n), t=1.7e9 + d.z)
    return d.assign(y=d.x + np.log(d.z) + rng.normal(size=n)).set_axis(np.arange(n) // 2)


def by_refits(function, formula, data, folds, **options):
    predictions = np.empty(len(data))
    with warnings.catch_warnings(action="ignore"):
        for fold in np.unique(folds):
            trained = function(formula, data[folds != fold], **options)
            predictions[folds == fold] = trained.predict(data[folds == fold])
    return predictions


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * g + factor(k)", {}),
        ("y ~ t + x + offset(z)", {"weights": "w"}),
        ("y ~ 0 + x + I(2 * x) + g", {}),
        ("y ~ poly(z, 3) + scale(x)", {}),
        ("y ~ 0 + poly(z, 2)", {}),
        ("y ~ scale(x) + I(scale(x)^3) + scale(z):g", {}),
        ("y ~ I(x > median(x)) + ns(z, 3)", {}),
        ("I(2 * x + y / 1e6) ~ x", {}),
        ("y ~ 0", {}),
    ],
)
def test_folds_give_true_refits(formula, options, route, solver):
    d, folds = synthetic(), np.arange(90) % 4
    m = lm(formula, d, **options)
    result, expected = cv(m, folds), by_refits(lm, formula, d, folds, **options)
    weights = d.w if options else np.ones(90)
    errors = weights * (m.frame.y - expected) ** 2
    assert result.mse == pytest.approx(errors.sum() / lmpy.nobs(m), rel=1e-8, abs=0)
    np.testing.assert_allclose(result.predictions, expected, rtol=1e-8, atol=1e-10)
    assert result.predictions.index.equals(d.index)


def test_knots_do_not_leak():
    m = lm("mpg ~ ns(hp, 3) + wt", CARS)
    assert_matches(cv(m, np.arange(32) % 4).predictions, R["cv spline"])
    missing = cv(lm("Ozone ~ ns(Temp, 3)", AIR), np.arange(153) % 5)
    assert_matches(missing.predictions, R["cv missing"])
    assert "keeps ns(hp, 3) as learned from all rows. folds=32" in str(cv(m, "loo"))
    expected = by_refits(lm, m.formula, CARS, np.arange(32))
    np.testing.assert_allclose(cv(m, 32).predictions, expected)


def test_leave_one_out_with_a_far_point(solver):
    d = base_frame(x=[1, 2, 3, 4, 5, 6, 7, 1e7])
    expected = by_refits(lm, "y ~ x + z", d, np.arange(8))
    np.testing.assert_allclose(cv(lm("y ~ x + z", d), "loo").predictions, expected, rtol=1e-9)


def test_an_array_offset_follows_its_rows():
    a, b = lm("mpg ~ ns(hp, 2)", CARS, offset=CARS.wt), lm("mpg ~ ns(hp, 2) + offset(wt)", CARS)
    assert cv(a, seed=1).mse == pytest.approx(cv(b, seed=1).mse)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ ns(x, 2) + g", "y ~ ns(x, 2) + factor(g)"])
@pytest.mark.parametrize("level", ["_first", "solo"])
def test_an_absent_level_is_reported(formula, level, route):
    d = synthetic().reset_index(drop=True)
    d.loc[[4, 8], "g"] = level
    with pytest.warns(LmpyWarning, match=f'rows 4, 8, .* is "{level}" only in fold 0'):
        result = cv(lm(formula, d), np.arange(90) % 4)
    assert list(np.flatnonzero(result.predictions.isna())) == [4, 8]
    assert result.n_unpredicted == 2
    assert result.mse == pytest.approx((result.residuals**2).mean())
    assert "Note: The score leaves out" in str(result)


def test_a_row_of_leverage_one_is_reported():
    with pytest.warns(LmpyWarning, match='row 8, .* g is "solo" only in one row'):
        result = cv(lm("y ~ x + g", base_frame(g=[*"abcabca", "solo"])), "loo")
    assert result.mse == pytest.approx(cv(lm("y ~ x + g", base_frame().head(7)), "loo").mse)


def test_groups_repeats_and_the_standard_error():
    d = synthetic()
    m = lm("y ~ x", d)
    result = cv(m, 3, groups="k", repeats=4, seed=1)
    assert (result.folds.groupby(d.k.to_numpy()).nunique() == 1).all().all()
    assert result.folds.T.drop_duplicates().shape[0] > 1
    assert result.predictions.shape == (90, 4)
    assert result.mse == pytest.approx((result.residuals**2).mean().mean())
    assert result.mse == pickle.loads(pickle.dumps(cv(m, 3, groups=d.k, repeats=4, seed=1))).mse
    assert cv(m, "loo", groups="k").mse == pytest.approx(cv(m, "k").mse)
    even = cv(m, 5, seed=2)
    assert even.se == pytest.approx(even.table["mse"].std() / np.sqrt(5))


def test_rows_left_out_of_the_fit():
    m = lm("Ozone ~ Wind", AIR, na_action="exclude")
    result = cv(m, AIR.Month[::-1])
    assert result.predictions.isna().equals(AIR.Ozone.isna().rename(None))
    assert list(result.table.index) == [5, 6, 7, 8, 9]
    assert result.mse == cv(m, AIR.Month[AIR.Ozone.notna()].to_numpy()).mse


def test_polars():
    pl = pytest.importorskip("polars")
    d = synthetic()
    frames = d, pl.DataFrame(d.to_dict("list"))
    errors = [cv(lm("y ~ ns(x, 2)", data), 2, groups="g", seed=1).mse for data in frames]
    assert errors[0] == pytest.approx(errors[1])


def test_many_rows_are_dealt_evenly_and_at_random():
    rng, n = np.random.default_rng(1), 200_003
    m = lm("y ~ x", {"y": rng.normal(size=n), "x": rng.normal(size=n)})
    codes = assign_folds(m.frame, 10, seed=1).codes[0]
    assert list(np.bincount(codes)) == [20_001] * 3 + [20_000] * 7
    assert abs(np.corrcoef(codes, np.arange(n))[0, 1]) < 0.01
    assert np.mean(codes[1:] == codes[:-1]) == pytest.approx(0.1, abs=0.003)
    result = cv(m, codes)
    assert result.mse == pytest.approx((result.residuals**2).mean(), rel=1e-12)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rlm", {}),
        ("lad", {}),
        ("ridge", {"lambda_": 2}),
        ("lasso", {"lambda_": 0.1}),
        ("pcr", {"ncomp": 2}),
        ("gls", {"correlation": "ar1"}),
        ("iterative_wls", {"variance": "~ z"}),
    ],
)
def test_other_estimators_are_refitted(name, options):
    d, folds, function = synthetic(), np.arange(90) % 3, getattr(lmpy, name)
    m = function("y ~ x + z + g", d, **options)
    expected = by_refits(function, m.formula, d, folds, **options)
    np.testing.assert_allclose(cv(m, folds).predictions, expected)
    table = compare(lm(m.formula, d), m, folds=folds)
    assert table.loc[f"{name}: {m.formula}", "cv_mse"] == pytest.approx(cv(m, folds).mse)
    assert np.isnan(table["cp"].iloc[1])


def test_a_nonlinear_fit():
    curve = lmpy.nls("mpg ~ a + b / wt", CARS, start={"a": 1, "b": 10})
    table = compare(curve, lm("mpg ~ I(1 / wt)", CARS), seed=1)[["df", "aic", "cv_mse", "cv_se"]]
    np.testing.assert_allclose(table.iloc[0], table.iloc[1], rtol=1e-6)


def test_compare():
    small, full = lm("mpg ~ wt + hp", CARS), lm("mpg ~ .", CARS)
    row = compare(small, full, names=["small", "full"], seed=3).loc["small"]
    result = cv(small, seed=3)
    expected = [3, small.summary().adj_r_squared, lmpy.mallows_cp(small, full), lmpy.aic(small)]
    assert list(row) == pytest.approx([*expected, lmpy.bic(small), result.mse, result.se])
    twice = compare(small, small.update())["cv_mse"]
    assert twice.iloc[0] == twice.iloc[1]
    with pytest.warns(LmpyWarning, match="no rows to cross-validate"):
        assert compare(replace(small, rows=None), full)["cv_mse"].isna().tolist() == [True, False]


def test_compare_scores_all_on_the_same_rows():
    small = lm("mpg ~ wt", CARS)
    with pytest.warns(LmpyWarning, match="Ferrari Dino, Maserati Bora"):
        table = compare(small, lm("mpg ~ wt + factor(carb)", CARS), folds="loo")
    errors = cv(small, "loo").residuals[CARS.carb < 6]
    assert table["cv_mse"].iloc[0] == pytest.approx((errors**2).mean())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: cv(m, 1), "folds must be a whole number"),
        (lambda m: cv(m, 33), "33 folds need as many rows"),
        (lambda m: cv(m, 4, groups="cyl"), "as many groups, but there are 3"),
        (lambda m: cv(m, [1, 2]), "folds has 2 values"),
        (lambda m: cv(m, np.ones(32)), "one value only"),
        (lambda m: cv(m, CARS.cyl.where(CARS.hp < 300)), "missing from cyl in row Maserati Bora"),
        (lambda m: cv(m, "loo", repeats=2), "repeats is for random folds"),
        (lambda m: cv(m, seed="a"), "seed must"),
        (lambda m: cv(m.update("~ factor(cyl)"), "cyl"), "No held-out row can be predicted"),
        (lambda m: cv(m.update("~ rank(wt)")), r"rank\(wt\) depends on the other rows"),
        (lambda m: cv(replace(m, rows=None)), "needs the rows"),
        (lambda m: cv(m.update("cbind(mpg, hp) ~ .")), "one response"),
        (lambda m: cv(CARS), "needs a fitted model"),
        (lambda m: compare(m, m.update("log(mpg) ~ .")), "responses are mpg and log"),
        (lambda m: compare(m, m.update(subset="hp > 70")), "different rows"),
        (lambda m: compare(m, m.update(weights="hp")), "weights differ"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(LmpyError, match=message):
        call(lm("mpg ~ wt", CARS))


def test_compare_ranks_only_likelihoods_that_compare():
    cars, formulas = dataset("mtcars"), ("mpg ~ wt", "mpg ~ I(1e4 * hp)")
    restricted = [lmpy.gls(f, cars, correlation="ar1") for f in formulas]
    table = compare(
        *restricted, lmpy.iterative_wls("mpg ~ wt", cars, variance="~ wt"), folds=4, seed=1
    )
    want = [m.update(method="ML").aic() for m in restricted]
    np.testing.assert_allclose(table["aic"], [*want, np.nan])
    assert "fits by ML" in str(table)


def test_groups_is_a_formula():
    m = lm("mpg ~ wt", cars := dataset("mtcars"))
    assert cv(m, "loo", groups="gear:am").mse == pytest.approx(
        cv(m, "loo", groups=10 * cars.gear + cars.am).mse
    )
    with pytest.raises(LmpyError, match="one way"):
        cv(m, groups="gear + am")


@pytest.mark.parametrize("response", ["rank(mpg)", "scale(mpg)", "I(mpg / max(mpg))"])
@pytest.mark.parametrize("right", ["wt + qsec", "ns(wt, 2) + qsec"])
def test_every_fold_has_the_response_of_the_fit(response, right):
    model, folds = lm(f"{response} ~ {right}", CARS), np.arange(len(CARS)) % 4
    plain = lm(f"y ~ {right}", CARS.assign(y=model.fitted_values + model.residuals))
    for one, other in ((model, plain), (model.step(), plain.step())):
        assert cv(one, folds).mse == pytest.approx(cv(other, folds).mse)
    assert response not in str(cv(model, "loo")).partition("RMSE")[2]


def test_a_pickled_model_repeats_its_search():
    chosen = lm("mpg ~ .", CARS).step()
    again = pickle.loads(pickle.dumps(chosen))
    assert cv(again, 4, seed=1).mse == pytest.approx(cv(chosen, 4, seed=1).mse)
