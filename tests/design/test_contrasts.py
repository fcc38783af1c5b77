"""Contrasts as R and patsy take them."""

import itertools

import numpy as np
import pandas as pd
import patsy
import pytest
from support import assert_matches, base_frame, dataset, reference

from lmpy import LmpyError, lm, load, model_matrix

R = reference("outside")
cars, d = dataset("mtcars"), base_frame()
looms = dataset("warpbreaks").astype({"tension": pd.CategoricalDtype(["L", "M", "H"])})
BY_LABEL = {"M": -1, "H": -1, "L": 2}


@pytest.mark.parametrize(
    ("key", "given"),
    [
        ("vector", [2, -1, -1]),
        ("vector", "c(2, -1, -1)"),
        ("vector", pd.Series([2, -1, -1])),
        ("vector", pd.Series(BY_LABEL)),
        ("vector", BY_LABEL),
        ("column", pd.DataFrame({"a": BY_LABEL})),
        ("column", "cbind(a = c(2, -1, -1))"),
        ("wide", np.eye(3)),
    ],
)
def test_numbers_equal_r(key, given, solver, tmp_path):
    model = lm("breaks ~ tension", looms, contrasts={"tension": given})
    assert_matches(model.coefficients, R[f"contrasts {key}"])
    model.save(tmp_path / "m.json")
    np.testing.assert_allclose(load(tmp_path / "m.json").predict(looms), model.fitted_values)


@pytest.mark.parametrize("given", [pd.Series(BY_LABEL), pd.DataFrame({"a": BY_LABEL}), BY_LABEL])
def test_labels_are_matched_inside_a_formula_too(given):
    model = lm("breaks ~ C(tension, k)", looms, env={"k": given})
    np.testing.assert_allclose(model.coefficients, R["contrasts vector"]["values"])
    np.testing.assert_allclose(model.update().predict(looms), model.fitted_values)


def test_numbers_are_labels_in_any_order():
    want = lm("mpg ~ factor(cyl * 25000)", cars, contrasts={"factor(cyl*25000)": [1, 2, 5]})
    for order in itertools.permutations([(100000, 1), (150000, 2), (200000, 5)]):
        got = want.update(contrasts={"factor(cyl*25000)": dict(order)})
        assert got.coefficients.equals(want.coefficients)


@pytest.mark.parametrize("given", ["contr.sum", ("contr.Sum", "contr.poly")])
def test_one_scheme_serves_all_factors(given):
    formula = "mpg ~ factor(cyl) + ordered(gear) + (am > 0) + C(factor(vs), contr.SAS)"
    model = lm(formula, cars, contrasts=given)
    assert_matches(model.coefficients, R[f"all {np.ravel(given)[0]}"])
    assert list(model.update(". ~ factor(cyl)").coefficients.index) == list(
        model.coefficients.index[:3]
    )


def test_later_edits_never_reach_the_model():
    matrix = np.array([[1.0, 0], [0, 1], [-1, -1]])
    given = {"tension": matrix}
    model = lm("breaks ~ tension", looms, contrasts=given)
    want = model.coefficients
    matrix *= 2
    given["tension"] = "contr.helmert"
    assert model.update().coefficients.equals(want)
    np.testing.assert_allclose(model.predict(looms), model.fitted_values)


@pytest.mark.parametrize("scheme", ["Treatment({})", "Sum(omit={})"])
@pytest.mark.parametrize("reference", [-3, -1, 0, 1, 2, 3])
@pytest.mark.parametrize(
    "levels", [[-2, -1, 0, 1], [1, 2, 3, 5], [-1.0, 0.5, 2.0, 7.0], ["1", "2", "3", "4"]]
)
def test_a_reference_is_a_level_before_a_position(scheme, reference, levels):
    frame, coding = d.assign(t=levels * 2), scheme.format(reference)
    want = patsy.dmatrix(f"C(t, {coding})", frame)
    np.testing.assert_allclose(model_matrix(f"~ C(t, {coding})", frame), want)
    chosen = model_matrix("~ factor(t)", frame, contrasts={"factor(t)": coding})
    if not isinstance(levels[0], str):
        np.testing.assert_allclose(chosen, want)


def test_a_reference_that_the_subset_removes_is_not_replaced():
    with pytest.raises(LmpyError, match='"-1" is not a level'):
        lm("y ~ C(t, Treatment(-1))", d.assign(t=[-2, -1, 0, 1] * 2), subset="t != -1")


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ({"tension": pd.Series({"L": 1, "M": 0, "X": -1})}, "labelled L, M, X"),
        ({"tension": pd.Series([1, 0, -1], index=list("LLH"))}, "labelled"),
        ({"tension": ["a", "b", "c"]}, "numeric vector or matrix"),
        ({"tension": patsy.Sum}, "numeric vector or matrix"),
        ({"tension": [1, 1, 1]}, "singular"),
        ({"tension": "Treatment(7)"}, "neither a level nor a position"),
        ("contr.summ", "Did you mean 'contr.sum'"),
        ([1, 0, -1], "contrasts must be"),
    ],
)
def test_refusals(contrasts, message):
    with pytest.raises(LmpyError, match=message):
        lm("breaks ~ tension", looms, contrasts=contrasts)


def test_a_note_explains_trends_that_were_not_asked_for():
    frame = d.assign(o=pd.Categorical(d.g, ordered=True))
    for formula in ("y ~ o", "y ~ x + C(o)"):
        assert "is an ordered categorical, so .L and .Q" in str(lm(formula, frame).summary())
    for formula in ("y ~ ordered(g)", "y ~ C(o, poly)", "y ~ 0 + o", "y ~ as.numeric(o)"):
        assert "categorical" not in str(lm(formula, frame).summary())
    plain = lm("y ~ o", frame, contrasts="contr.treatment")
    assert list(plain.coefficients.index) == ["(Intercept)", "ob", "oc"]
    assert "categorical" not in str(plain)
