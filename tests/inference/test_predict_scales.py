"""Predictions by term, partial residuals, and predictions on the scale of the response."""

from dataclasses import replace

import numpy as np
import pytest
from inference_models import MODELS, fitted_model
from support import assert_matches, base_frame, reference

from lmpy import LmpyError, LmpyWarning, lm, predict, residuals

R = reference("inference")


@pytest.mark.parametrize("name", MODELS)
def test_terms_match_r(name, solver):
    m, data = fitted_model(name)
    new = data.head(3)
    terms = predict(m, new, type="terms")
    assert_matches(terms, R[f"{name} terms"])
    assert_matches(terms.attrs["constant"], R[f"{name} constant"])
    table = predict(m, new, type="terms", interval="prediction", se_fit=True, weights=2)
    assert_matches(table["se_fit"], R[f"{name} term errors"])
    assert_matches(table["upr"], R[f"{name} term limits"])
    assert_matches(residuals(m, "partial").head(5), R[f"{name} partial"])


def test_terms_of_a_timestamp_add_up_without_the_rows(solver):
    d = base_frame(t=1.7e9 + np.arange(8))
    m = lm("y ~ t + g", d)
    terms = predict(replace(m, rows=None), d, type="terms")
    np.testing.assert_allclose(terms.sum(axis=1) + terms.attrs["constant"], m.fitted_values, 1e-12)
    assert predict(m, type="terms", terms="g").equals(terms[["g"]])
    with pytest.raises(LmpyError, match="'gg' is not a term"):
        predict(m, type="terms", terms="gg")


def test_terms_of_an_empty_cell_are_nan():
    d = base_frame()
    with pytest.warns(LmpyWarning, match="row 8"):
        terms = predict(lm("y ~ g * h", d.head(7)), d.tail(2), type="terms")
    assert terms.isna().all(axis=1).tolist() == [False, True]


def test_a_log_response_matches_r(solver):
    d = base_frame()
    limits = predict(lm("log(y) ~ x", d), d.head(2), interval="prediction", scale="response")
    assert_matches(limits, R["log limits"])


@pytest.mark.parametrize(
    "response",
    [
        *("y", "log(y + 1)", "log(y, 3)", "log10(y)", "log1p(y)", "np.log2(y)", "exp(y/9)"),
        *("sqrt(y)", "y^(1/3)", "I(-1/y)", "1/sqrt(y)", "I((y - 5)^3)", "I(20 - 2 * y)"),
        *("I((y^k - 1)/k)", "I((y^0.5 - 1)/0.5)", "scale(log(y))", "log(y/mean(y))", "asinh(y)"),
        *("qlogis(y/20)", "qnorm(y/20)", "asin(sqrt(y/20))", "np.power(y, 2)"),
    ],
)
def test_a_saturated_fit_gives_the_response_back(response):
    d = base_frame()
    m = lm(f"{response} ~ factor(x)", d, env={"k": -0.5})
    np.testing.assert_allclose(predict(replace(m, rows=None), d, scale="response"), d.y)
    m = lm(f"{response} ~ x", d, env={"k": -0.5})
    table = predict(
        m, d.iloc[3:5], interval="confidence", level=1e-4, se_fit=True, scale="response"
    )
    link = predict(m, d.iloc[3:5], interval="confidence", level=1e-4, se_fit=True)
    widths = [(t["upr"] - t["lwr"]) / t["se_fit"] for t in (table, link)]
    np.testing.assert_allclose(*widths, rtol=1e-6)


def test_limits_stay_in_the_range_of_the_response():
    d, far = base_frame(), {"x": [-9, 14]}
    root = predict(lm("sqrt(y) ~ x", d), far, interval="prediction", scale="response")
    assert root.loc[0, "lwr"] == root.loc[0, "fit"] == 0 < root.loc[0, "upr"]
    inverse = predict(lm("I(1/y) ~ x", d), far, interval="prediction", scale="response")
    assert 0 < inverse.loc[1, "lwr"] < inverse.loc[1, "upr"] == np.inf


def test_ratios_and_several_responses():
    d = base_frame()
    ratio = predict(lm("log(y/z) ~ factor(x)", d), scale="response")
    np.testing.assert_allclose(ratio, d.y / d.z)
    both = predict(lm("cbind(log(y), z) ~ factor(x)", d), scale="response")
    np.testing.assert_allclose(both, d[["y", "z"]])


@pytest.mark.parametrize(
    "response", ["abs(y)", "I((y - 5)^2)", "I(log(y) - log(z))", "I(y > 5)", "log(y, z + 1)"]
)
def test_what_cannot_be_undone_is_refused(response):
    with pytest.raises(LmpyError, match="cannot be undone"):
        predict(lm(f"{response} ~ x", base_frame()), scale="response")
