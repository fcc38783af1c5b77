"""A fit's own request for a covariance, and matrices that remember their fit."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import dataset

from lmpy import (
    LmpyError,
    confint,
    cv,
    gls,
    iterative_wls,
    linear_hypothesis,
    lm,
    lm_chunked,
    load,
    model_table,
    nls,
    predict,
    rlm,
    select_then_infer,
    step,
    summary,
    vcov,
)
from lmpy.covariance import request, stored
from lmpy.inference.update import refit_on_rows

CARS = dataset("mtcars")
FITS = {
    "lm": lambda **o: lm("mpg ~ wt + hp", CARS, **o),
    "weighted": lambda **o: lm("mpg ~ wt + hp", CARS, weights="qsec", **o),
    "chunked": lambda **o: lm_chunked("mpg ~ wt + hp", lambda: [CARS[:9], CARS[9:]], **o),
    "rlm": lambda **o: rlm("mpg ~ wt + hp", CARS, **o),
    "iterative_wls": lambda **o: iterative_wls("mpg ~ wt + hp", CARS, **o),
    "nls": lambda **o: nls("mpg ~ a + b / wt + c * hp", CARS, start=dict.fromkeys("abc", 1), **o),
}
REQUESTS = [{"cluster": "carb"}, {"vcov": "HC1", "cluster": ["carb", "gear"]}, {"vcov": "HC3"}]


def same_inference(a, b, **options):
    for result in (
        lambda m, **o: summary(m, **o).coefficients,
        lambda m, **o: confint(m, **o),
        lambda m, **o: predict(m, CARS.head(3), interval="confidence", **o),
        lambda m, **o: linear_hypothesis(m, np.eye(3)[1:], test="Chisq", **o).statistic,
        lambda m, **o: summary(m, **o).fstatistic or 0,
    ):
        np.testing.assert_allclose(result(a), result(b, **options), rtol=1e-7)


@pytest.mark.parametrize("options", REQUESTS, ids=str)
@pytest.mark.parametrize("name", FITS)
def test_the_request_is_the_default_and_is_kept(name, options, tmp_path):
    m = FITS[name](**options)
    m.save(tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    loaded.save(tmp_path / "m.json")
    for kept in (m, m.update(), pickle.loads(pickle.dumps(m)), loaded, load(tmp_path / "m.json")):
        same_inference(kept, FITS[name](), **options)
        assert summary(kept).vcov_kind == summary(m).vcov_kind


def test_a_large_saved_model_keeps_each_coefficients_freedom(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "MAX_SAVED_FORM", 1)
    m = lm("mpg ~ wt + hp", CARS, cluster="cyl:gear:am")
    m.save(tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    np.testing.assert_allclose(summary(loaded).coefficients, summary(m).coefficients)
    np.testing.assert_allclose(summary(loaded).fstatistic, summary(m).fstatistic)
    test = linear_hypothesis(loaded, "wt = hp")
    assert test.df[1] == pytest.approx(summary(m).coefficients["df"][1:].min())
    assert "least of their degrees of freedom" in str(test)


@pytest.mark.parametrize("form", [np.array, list, pd.Series.copy, pd.Series.to_frame, pl.Series])
def test_labels_are_owned_and_follow_the_rows(form):
    labels = form(CARS.carb.astype(str))
    m, named = (lm("mpg ~ wt + hp", CARS, cluster=given) for given in (labels, "carb"))
    if not isinstance(labels, pl.Series):
        labels[:] = "1"
    assert "cluster = <values>" in str(m)
    same_inference(m, named)
    same_inference(m.update(data=CARS[::-1]), named)
    same_inference(pickle.loads(pickle.dumps(m)).update(), named)
    rows = np.arange(3, 30)
    same_inference(refit_on_rows(m, rows), lm("mpg ~ wt + hp", CARS.iloc[rows]), cluster="carb")


def test_a_vector_in_scope_is_copied():
    firm = CARS.carb.to_numpy().copy()
    m = lm("mpg ~ wt + hp", CARS, cluster="firm")
    firm[:] = 0
    same_inference(m.update(), lm("mpg ~ wt + hp", CARS), cluster="carb")


def test_the_request_survives_selection_and_validation():
    m = lm("mpg ~ wt + hp + drat", CARS, cluster=CARS.carb)
    same_inference(step(m), lm("mpg ~ wt + hp", CARS), cluster="carb")
    assert "clustered by carb" in str(select_then_infer(m, seed=1).summary())
    curved = lm("mpg ~ I(wt > median(wt))", CARS, cluster="am")
    assert cv(curved, "am").mse == cv(curved.update(cluster=None), "am").mse


def test_a_saved_covariance_is_never_lent_to_a_smaller_model(tmp_path):
    lm("mpg ~ wt + hp + drat", CARS, cluster="carb").save(tmp_path / "m.json")
    with pytest.raises(LmpyError, match="needs the rows"):
        summary(step(load(tmp_path / "m.json")))


def test_a_request_in_the_call_replaces_the_default():
    m = lm("mpg ~ wt + hp", CARS, cluster="carb")
    plain = m.update(cluster=None)
    same_inference(plain, m, vcov="const")
    same_inference(plain.update(vcov="HC3"), m, vcov="HC3")
    same_inference(m, m, vcov="CR2")


def test_the_default_is_computed_once(monkeypatch):
    m, calls, compute = lm("mpg ~ wt", CARS, cluster="carb"), [], request.sandwich_covariance
    monkeypatch.setattr(request, "sandwich_covariance", lambda *a: calls.append(a) or compute(*a))
    m.summary(), m.confint(), m.vcov(), m.tidy(), m.summary(cluster="carb")
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vcov": "hc3"}, "Did you mean 'HC3'"),
        ({"vcov": np.eye(3)}, "takes a name"),
        ({"vcov": "HAC", "cluster": "carb"}, "With cluster="),
        ({"cluster": "crab"}, "crab is not a column"),
        ({"cluster": "carb - gear"}, r"I\(\)"),
        ({"cluster": [1, 2, 3]}, "3 values"),
        ({"cluster": "am", "subset": "am == 1"}, "single cluster"),
        ({"cluster": CARS.carb.where(CARS.wt < 5)}, "missing"),
    ],
)
@pytest.mark.parametrize("name", ["lm", "rlm", "nls"])
def test_a_bad_request_fails_in_the_fit(name, options, message):
    with pytest.raises(LmpyError, match=message):
        FITS[name](**options)


def test_a_matrix_of_another_fit_is_refused():
    m = lm("mpg ~ wt", CARS)
    others = [lm("log(mpg) ~ wt", CARS), m.update(weights="hp"), m.update(subset="hp < 300")]
    for other in [*others, rlm("mpg ~ wt", CARS), gls("mpg ~ wt", CARS, correlation="ar1")]:
        with pytest.raises(LmpyError, match="different fit"):
            confint(m, vcov=vcov(other))
    with pytest.raises(LmpyError, match="different fit"):
        model_table(m, others[0], vcov=vcov(m, "HC3"))
    matrix = pickle.loads(pickle.dumps(vcov(m, cluster="carb"))).copy()
    np.testing.assert_allclose(confint(m.update(), vcov=matrix), confint(m, cluster="carb"))


@pytest.mark.parametrize(
    "options",
    [{"cluster": "carb"}, {"type": "HC1", "cluster": "carb + gear"}, {"type": "HAC"}, {"lag": 2}],
    ids=str,
)
def test_several_responses_give_the_covariance_of_their_difference(options):
    both = vcov(lm("cbind(mpg, qsec) ~ wt", CARS), **options).to_numpy()
    difference = np.hstack([np.eye(2), -np.eye(2)])
    expected = vcov(lm("I(mpg - qsec) ~ wt", CARS), **options)
    np.testing.assert_allclose(difference @ both @ difference.T, expected)
