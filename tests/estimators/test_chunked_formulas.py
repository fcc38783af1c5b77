"""lm_chunked learns from chunks what lm learns from the whole, or refuses."""

import numpy as np
import pandas as pd
import pytest
from chunked_support import assert_close, assert_same_fit, awkward, in_chunks
from support import assert_digits, base_frame

from lmpy import LmpyError, LmpyWarning, lm, lm_chunked
from lmpy.expressions.functions import pooling, quantiles
from lmpy.expressions.functions.calling import Kind
from lmpy.expressions.functions.table import FUNCTIONS

D = awkward()

LEARNED = [
    "x * g + h",
    "0 + g:h + x",
    ". - w - firm",
    "1",
    "I(c(5, 1, 3)[as.integer(w) %% 3 + 1])",
    "0",
    "factor(k) + as.factor(h) + droplevels(g)",
    "addNA(g) + addNA(k)",
    "ordered(k) + as.ordered(h)",
    "factor(g, exclude = NULL) + factor(k, labels = 'L')",
    "factor(k, levels = c(30, 1, 2, 10)) + relevel(factor(g), 'd')",
    "factor(g, levels = rev(sort(unique(g))))",
    "interaction(g, h, drop = TRUE) + paste(k, h)",
    "as.numeric(factor(g)) + as.integer(x) + as.double(factor(k))",
    "I(factor(g) == levels(factor(g))[2]) + I(k %in% unique(firm))",
    "C(g, sum) + C(k, Treatment(2)) + I(z > 0)",
    "cut(x, 4) + cut(z, quantile(z), include.lowest = TRUE)",
    "scale(x) + center(z) + standardize(k, center = FALSE) + scale(w, center = FALSE)",
    "scale(cbind(x, z)) + scale(log(k - min(k) + sd(x)))",
    "poly(x, 6) + poly(k, 3)",
    "poly(x, z) + polym(k, w, degree = 2)",
    "poly(x, length(c(1, 2)), raw = TRUE) + I(z * sum(c(1, 2)) / max(mean(x), 1))",
    "ns(x, df = 4) + bs(z, df = 6)",
    "ns(x, knots = c(2, 4)) + ns(z, df = 3, Boundary.knots = c(-1, 1)) + ns(firm, 5)",
    "cr(x, df = 4, constraints = 'center') + cc(z, knots = c(0, 1), constraints = 'center')",
    "te(cr(x, df = 3), cr(firm, df = 3), constraints = 'center')",
    "I((x - mean(x)) / sd(x)) + I(z > median(z)) + I(k / IQR(x) / mad(z) / var(z))",
    "I(x / sum(x) * length(x)) + I(z / diff(range(x, z))) + I(k - weighted.mean(x, w))",
    "I((x - np.mean(x)) / np.std(x)) + I((z - np.min(z)) / np.max(z) + np.median(z))",
    "I(x - mean(y, na.rm = TRUE)) + offset(z / max(z))",
    "x + I(2 * x) + g * factor(k)",
    "bcPower(x, 0.5) + yjPower(z, 0.3, jacobian.adjusted = TRUE) + logit(firm * 8 + 1)",
    "bcPower(x, 0, jacobian.adjusted = TRUE) + logit(w / 3, adjust = 0.1)",
    "i(k, ref = 2) + i(g, z, ref = 'b')",
]


@pytest.mark.parametrize("right", LEARNED)
def test_same_as_lm(right):
    chunked, whole = lm_chunked(f"y ~ {right}", in_chunks(D)), lm(f"y ~ {right}", D)
    assert_same_fit(chunked, whole)
    new = D.dropna().iloc[::40]
    assert_close(chunked.predict(new), whole.predict(new))


def test_every_function_that_learns_is_compared_above():
    """One that did not pool its statistics would silently learn from the first chunk alone."""
    learners = [name for name, f in FUNCTIONS.items() if f.kind in (Kind.LEARNS, Kind.SUMMARY)]
    learners.remove("sunab")  # it is for feols alone
    with pytest.raises(LmpyError, match="sunab"):
        lm_chunked("y ~ sunab(firm, firm)", in_chunks(D))
    assert not [name for name in learners if not any(f"{name}(" in right for right in LEARNED)]


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w"},
        {"weights": "1 / (1 + abs(z - mean(z)))", "offset": "log(k)"},
        {"subset": "x > median(x)", "na_action": "exclude"},
        {"subset": "g != 'a'", "weights": "w * (x > 3)"},
        {"contrasts": {"g": "contr.sum"}},
        {"contrasts": {"g": np.eye(4)[:, :2]}},
    ],
)
def test_arguments(options, solver):
    formula = "log(y) ~ scale(x) + z * g"
    assert_same_fit(lm_chunked(formula, in_chunks(D), **options), lm(formula, D, **options))


@pytest.mark.parametrize("seed", range(6))
def test_any_division_into_chunks(seed, solver):
    frame, formula = awkward(90, seed), "y ~ poly(x, 3) + ns(z, 3) + g + factor(k)"
    cuts = np.sort(np.random.default_rng(seed).integers(91, size=1 + 3 * seed))
    chunked = lm_chunked(formula, in_chunks(frame, *cuts), weights="w")
    assert_same_fit(chunked, lm(formula, frame, weights="w"))


@pytest.mark.parametrize("seed", range(8))
def test_quantiles_are_exact_however_small_the_table(seed, monkeypatch):
    monkeypatch.setattr(quantiles, "MAX_BINS", 8)
    rng = np.random.default_rng(seed)
    x = [rng.standard_cauchy(200), rng.normal(size=200).round(), 1.7e9 + rng.random(200)][seed % 3]
    frame, term = pd.DataFrame({"x": x, "y": rng.normal(size=200)}), "quantile(x, 0:7/7)"
    formula = f"y ~ I(x - sum({term}))"
    found = lm_chunked(formula, in_chunks(frame)).spec.learned.summaries[term]
    assert found.tolist() == np.quantile(x, np.arange(8) / 7).tolist()


@pytest.mark.parametrize(
    ("right", "passes"),
    [("x + z", 1), ("x + h", 1), ("x + g", 2), ("scale(x) + poly(z, 2) + factor(k) + h", 2)],
)
def test_a_pass_is_made_only_when_needed(right, passes):
    source = in_chunks(D)
    lm_chunked(f"y ~ {right}", source)
    assert source.passes == passes


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("rank(x)", r"rank\(x\) depends on the other rows"),
        ("scale(cumsum(x))", r"cumsum\(x\) depends on the other rows"),
        ("I(x - x[1])", r"x\[1\] depends on the other rows"),
        ("I(k %in% firm)", "depends on the other rows"),
        ("I(x * c(1, 2))", "depends on the other rows|lengths"),
        ("seq_len(length(x))", "does not come from the source"),
        ("I(x - mean(x, trim = 0.1))", "trimmed mean .* Write the number"),
        ("I(x > quantile(x, 0.3, type = 1))", "type = 7"),
        ("I(x / sum(x, 1))", r"Write sum\(x\) \+ k"),
        ("cut(x, z)", "takes a setting from a column"),
        ("demean(x)", r"demean\(x\) depends on the other rows"),
        ("I(x - average(x))", r"average\(x\) depends on the other rows"),
        ("poly(k, 4)", "distinct values, 4"),
        ("I(x - mean(y))", "na.rm = TRUE"),
        ("log(k - 1)", r"chunk 7: log\(k - 1\) is infinite in rows 236"),
        ("X", "X is not a column.*Did you mean 'x'"),
    ],
)
def test_refusals(right, message):
    env = {"demean": lambda v: v - v.mean(), "average": np.mean}
    with pytest.raises(LmpyError, match=message):
        lm_chunked(f"y ~ {right}", in_chunks(D), env=env)


@pytest.mark.parametrize(
    "right",
    [
        "v",
        "I(x * v)",
        "poly(x, v)",
        "interaction(h, v)",
        "I(x - sum(v[x > 2]))",
        "I(x - weighted.mean(x, v))",
    ],
)
def test_an_outside_vector_as_long_as_each_chunk_is_not_recycled(right):
    with pytest.raises(LmpyError, match="Make it a column"):
        lm_chunked(f"y ~ {right}", in_chunks(base_frame(), 4), env={"v": [1, 3, 2, 5]})


def test_a_function_of_other_rows_is_caught_where_each_chunk_is_constant():
    frame = D.sort_values("k")
    source = in_chunks(frame, *np.flatnonzero(np.diff(frame.k)) + 1)
    with pytest.raises(LmpyError, match="depends on the other rows"):
        lm_chunked("y ~ f(k)", source, env={"f": lambda v: v / v.max()})


def test_too_many_distinct_values_are_refused_with_the_form_to_write(monkeypatch):
    monkeypatch.setattr(pooling, "MAX_LEVELS", 150)
    with pytest.raises(LmpyError, match=r"In cr\(x, df = 4\).*knots = c\("):
        lm_chunked("y ~ cr(x, df = 4)", in_chunks(D))
    with pytest.raises(LmpyError, match="too many levels for id"):
        lm_chunked("y ~ id", in_chunks(D.assign(id=[f"r{i}" for i in D.index])))


def test_outside_values_are_frozen_and_functions_run():
    power = 2
    chunked = lm_chunked("y ~ I(x^power)", in_chunks(D))
    whole = lm("y ~ I(x^power)", D)
    power = 3  # noqa: F841
    assert_same_fit(chunked.update(". ~ . + z"), whole.update(". ~ . + z"))
    env = {"f": np.tanh, "knots": [2.0, 3.0]}
    formula = "y ~ scale(f(z)) + ns(x, knots = knots)"
    assert_same_fit(lm_chunked(formula, in_chunks(D), env=env), lm(formula, D, env=env))


def test_several_responses():
    chunked, whole = lm_chunked("cbind(y, z) ~ x + g", in_chunks(D)), lm("cbind(y, z) ~ x + g", D)
    assert_close(chunked.coefficients, whole.coefficients)
    assert_same_fit(chunked.responses["z"], whole.responses["z"])


def test_a_warning_is_given_once_and_names_its_chunk():
    with pytest.warns(LmpyWarning) as caught:
        lm_chunked("y ~ sqrt(z) + g + x^2", in_chunks(D))
    assert len(caught) == 2
    assert {warning.filename for warning in caught} == {__file__}
    assert str(caught[1].message).startswith("chunk 2 (the first of")


def test_conditioning():
    d = base_frame()
    stamps = lm_chunked("y ~ t", in_chunks(d.assign(t=1.7e9 + d.x), 1, 5))
    assert_digits(stamps.summary().coefficients.iloc[1, :2], 1.157143, 0.2089074)
    years = lm_chunked("y ~ t + I(t^2) + I(t^3)", in_chunks(d.assign(t=2015 + d.x), 3, 5))
    assert_digits([years.factorization.rss, years.coefficients.iloc[3]], 9.202468, 0.04494949)
    late = D.assign(x=D.x + 1.7e9)
    for formula in ("y ~ poly(x, 3)", "y ~ scale(x):g + g"):
        chunked, whole = lm_chunked(formula, in_chunks(late)), lm(formula, late)
        assert_close(chunked.predict(late.dropna()), whole.predict(late.dropna()))


def test_more_columns_than_rows():
    fit = lm_chunked("y ~ x + z + w", in_chunks(base_frame()[:3], 1, 2))
    assert_digits(fit.coefficients, 2.0272727, 0.6545455, 0.2090909, np.nan)
    assert np.isnan(fit.summary().sigma)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"na_action": "fail"}, "chunk 2: y, g is missing"),
        ({"weights": "z"}, "chunk 2: weights must not be negative"),
        ({"weights": "0 * w"}, "weight zero"),
        ({"weights": D.w}, 'weights="w"'),
        ({"subset": "x < 0"}, "the subset leaves rows out"),
        ({"subset": "g == 'b'"}, "g has only one level"),
        ({"offset": "x", "singular_ok": False}, "singular"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(LmpyError, match=message):
        lm_chunked("y ~ g + x + I(2 * x)", in_chunks(D), **options)
