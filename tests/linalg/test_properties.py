"""Seeded properties of the parser and the engine."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import base_frame
from threadpoolctl import threadpool_limits

import lmpy
from lmpy import LmpyError, LmpyWarning, lm
from lmpy.expressions.functions.table import FUNCTIONS
from lmpy.formula.parser import parse
from lmpy.linalg import cholesky

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)

OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", "%/%", "==", "<", "&", "|"]
ATOMS = ["x", "z", "g", "h", "`a b`", "0", "1", "2", "1e5", ".5", "3L", "TRUE", "NA", "NULL", "'a'"]


def compound(inner):
    argument = st.tuples(st.sampled_from(["", "", "", "df = ", "na.rm = "]), inner).map("".join)
    call = st.tuples(st.sampled_from(sorted(FUNCTIONS)), st.lists(argument, max_size=3))
    return st.one_of(
        st.tuples(inner, st.sampled_from(OPERATORS), inner).map(
            lambda parts: f"({' '.join(parts)})"
        ),
        st.tuples(inner, st.sampled_from(OPERATORS[:7]), inner).map(" ".join),
        st.tuples(st.sampled_from("-+"), inner).map("".join),
        inner.map("(!{})".format),
        call.map(lambda parts: f"{parts[0]}({', '.join(parts[1])})"),
    )


expressions = st.recursive(st.sampled_from(ATOMS), compound, max_leaves=6)


def shape(tree):
    return [(type(node), node.text, len(node.children)) for node in tree.walk()]


@seeded
@given(expressions)
def test_deparsing_and_parsing_round_trip(text):
    assert shape(parse(parse(text).text)) == shape(parse(text))


@seeded
@given(st.text() | st.text("xy1.e~+-*/:^%()[]`'\"\\,=$!&|< \nL"))
def test_any_text_parses_or_is_refused(text):
    with contextlib.suppress(LmpyError):
        tree = parse(text)
        assert parse(tree.text).text == tree.text


@seeded
@given(expressions)
def test_any_formula_fits_or_is_refused(text):
    frame = base_frame(**{"a b": np.arange(8.0) ** 2})
    with (
        warnings.catch_warnings(action="ignore", category=LmpyWarning),
        contextlib.suppress(LmpyError),
    ):
        model = lm(f"y ~ {text}", frame, env={})
        predicted = model.predict(frame).loc[model.residuals.index]
        np.testing.assert_allclose(predicted + model.residuals, frame.y[predicted.index], rtol=1e-6)


def random_frame(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.normal(50, 3, n),
            "z": rng.uniform(1, 9, n),
            "w": rng.uniform(0.5, 2, n) * (rng.random(n) > 0.05),
            "a": rng.choice(list("pqrstuv"), n),
            "o": pd.Categorical(rng.choice(list("abcdef"), n), ordered=True),
            "b": rng.random(n) > 0.5,
        }
    )
    frame["y"] = frame.x + np.log(frame.z) * (frame.a == "q") + rng.normal(size=n)
    return frame.assign(z=frame.z.mask(rng.random(n) < 0.03))


FORMULAS = [
    "y ~ x * a + I(z^2)",
    "y ~ a * o + b",
    "y ~ 0 + a:poly(z, 2) + o:x",
    "y ~ a/x + C(a, sum):b + I(2 * x)",
    "y ~ ns(z, 3) * b + o + scale(x) + cut(x, 3) + offset(z)",
    "y ~ a:b + a:z:x",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_every_path_agrees_with_a_dense_reference(formula, weights, solver):
    model = lm(formula, random_frame(700, 1), weights=weights)
    frame, kept = model.frame, model.coefficients.notna().to_numpy()
    roots = np.ones(len(frame.y)) if weights is None else np.sqrt(frame.weights)
    x = lmpy.model_matrix(model).to_numpy() * roots[:, None]
    assert model.rank == np.linalg.matrix_rank(x)
    pseudo_inverse = np.linalg.pinv(x[:, kept])
    coef = pseudo_inverse @ (frame.target * roots)
    np.testing.assert_allclose(model.coefficients[kept], coef, rtol=1e-8, atol=1e-9)
    residuals = frame.target * roots - x[:, kept] @ coef
    np.testing.assert_allclose(model.residuals * roots, residuals, atol=1e-9)
    variances = (pseudo_inverse**2).sum(axis=1) * (residuals @ residuals) / model.df_residual
    np.testing.assert_allclose(np.diag(model.vcov())[kept], variances, rtol=1e-9)


@pytest.mark.parametrize("formula", FORMULAS)
def test_row_order_and_units_change_nothing(formula, solver):
    frame = random_frame(500, 2)
    model, shuffled = lm(formula, frame), lm(formula, frame.sample(frac=1, random_state=0))
    pd.testing.assert_series_equal(shuffled.coefficients, model.coefficients, rtol=1e-8, atol=1e-9)
    rescaled = lm(formula, frame.assign(x=frame.x * 2.0**-40))
    pd.testing.assert_series_equal(rescaled.residuals, model.residuals, atol=1e-9)


@pytest.mark.parametrize("formula", FORMULAS)
def test_one_row_predicts_as_in_a_batch(formula, solver):
    model, new = lm(formula, random_frame(500, 3)), random_frame(12, 4)
    alone = pd.concat(model.predict(new[i : i + 1], interval="prediction") for i in range(12))
    pd.testing.assert_frame_equal(model.predict(new, interval="prediction"), alone, rtol=1e-11)


def test_threads_change_no_bit():
    frame = random_frame(200_000, 5)
    results = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(lm(FORMULAS[0], frame, weights="w").summary().coefficients)
    assert results[0].equals(results[1])


def test_hard_columns_on_large_data():
    rng = np.random.default_rng(6)
    n = 60_000
    county = rng.integers(60, size=n)
    frame = pd.DataFrame({"t": rng.integers(2000, 2024, n), "county": county, "state": county // 6})
    frame["y"] = np.sin(frame.t / 5) + county % 7 + rng.normal(size=n)
    factors = "factor(state) + factor(county)"
    raw = lm(f"y ~ t + I(t^2) + I(t^3) + {factors} + t:factor(state)", frame)
    safe = lm(f"y ~ poly(t, 3) + {factors} + I(t - 2012):factor(state)", frame)
    assert raw.rank == safe.rank == 4 + 59 + 9
    np.testing.assert_allclose(raw.residuals, safe.residuals, atol=1e-8)
    t_values = [m.summary().coefficients["t value"].iloc[3] for m in (raw, safe)]
    np.testing.assert_allclose(*t_values, rtol=1e-8)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ g",
        "y ~ 0 + g",
        "y ~ x + z + g",
        "y ~ x + g + z + h",
        "y ~ g + nested + x",
        "y ~ nested + g",
    ],
)
def test_many_dummies_factor_as_any_columns_do(formula, monkeypatch):
    rng = np.random.default_rng(5)
    g = np.append(np.arange(250), rng.integers(250, size=1250))
    d = pd.DataFrame(rng.normal(size=(len(g), 3)), columns=[*"yxz"]).assign(
        g=pd.Categorical(g), h=pd.Categorical(rng.integers(7, size=len(g))), nested=np.sin(g)
    )
    weights = rng.uniform(0.1, 10, len(g))
    quick = lm(formula, d, weights=weights)
    monkeypatch.setattr(cholesky, "MIN_DUMMIES", 10**6)
    plain = lm(formula, d, weights=weights)
    np.testing.assert_allclose(quick.coefficients, plain.coefficients, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(quick.vcov(), plain.vcov(), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(quick.hatvalues(), plain.hatvalues(), rtol=1e-10)
