"""Sandwich covariances, and their flow through summary, confint and predict."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from inference_models import MODELS, fitted_model, ill_conditioned_pair
from support import assert_digits, assert_matches, base_frame, dataset, reference

from lmpy import (
    LmpyError,
    LmpyWarning,
    confint,
    lm,
    lm_chunked,
    model_matrix,
    predict,
    summary,
    vcov,
)
from lmpy.covariance import scores, serial
from lmpy.covariance.estimable import non_estimable_combinations
from lmpy.covariance.request import resolve_vcov

R = reference("inference")
KINDS = [
    {"type": "HC1"},
    {"type": "HC4"},
    {"cluster": "firm"},
    {"cluster": ["firm", "year"]},
    {"type": "HAC"},
    {"lag": 0},
    {"lag": 25},
]


def errors(matrix):
    return np.sqrt(np.diag(matrix))


def panel(n=150):
    rng = np.random.default_rng(5)
    frame = pd.DataFrame({"x": rng.normal(50, 2, n), "g": rng.choice(list("abcdefg"), n)})
    frame["y"] = frame.x + rng.normal(size=n) * (frame.x - 40)
    firm = rng.choice([f"f{i}" for i in range(40)], n)
    return frame.assign(firm=firm, year=rng.integers(9, size=n), w=rng.integers(4, size=n))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("written_out", [False, True])
def test_sandwiches_match_r(name, written_out, solver, monkeypatch):
    if written_out:
        monkeypatch.setattr(scores, "MAX_INFLATION", 0)
        monkeypatch.setattr(scores, "LARGE_CELLS", 20)
    m, data = fitted_model(name)
    ways = ["carb", "gear"] if "carb" in data else ["Day", "Month"]
    requests = {f"HC{i}": {"type": f"HC{i}"} for i in range(5)} | {
        "one way": {"type": "HC1", "cluster": ways[0]},
        "two ways": {"type": "HC0", "cluster": ways},
        "lag 3": {"lag": 3, "order_by": False},
        "automatic lag": {"lag": "auto", "order_by": False},
    }
    for key, options in requests.items():
        last_row = vcov(m, **options).tail(1).dropna(axis=1)
        assert_matches(last_row, R[f"{name} {key}"])


def test_clusters_corrected_for_leverage(solver):
    m = lm("mpg ~ wt + hp", dataset("mtcars"))
    assert_matches(vcov(m, "HC2", cluster="carb"), R["clustered HC2"])
    assert_matches(vcov(m, "HC3", cluster="~ carb + gear"), R["clustered HC3"])


def test_clustered_hc3_sums_the_changes_from_deleting_each_cluster():
    d = panel()
    m = lm("y ~ x + g", d, weights="w")
    changes = [lm("y ~ x + g", d[d.year != k], weights="w").coefficients for k in range(9)]
    changes = np.array(changes) - m.coefficients.to_numpy()
    np.testing.assert_allclose(vcov(m, "HC3", cluster="year"), changes.T @ changes)


def test_clusters_with_their_own_intercepts_have_finite_hc2():
    assert np.isfinite(errors(vcov(lm("y ~ x + g", panel()), "HC2", cluster="g"))).all()


def test_one_row_clusters_are_independent_rows():
    d = panel()
    m = lm("y ~ x + g", d, weights="w")
    for kind in ("HC1", "HC2"):
        np.testing.assert_allclose(vcov(m, kind, cluster=np.arange(len(d))), vcov(m, kind))


def test_the_covariance_flows_through_tables(solver):
    m, data = fitted_model("weighted")
    matrix = vcov(m, "HC3")
    for given in ("HC3", matrix, matrix.to_numpy(), matrix.iloc[::-1, ::-1]):
        result = summary(m, vcov=given)
        assert_matches(result.coefficients, R["robust table"])
        assert_matches(result.fstatistic.value, R["robust F"])
        assert_matches(confint(m, level=0.9, vcov=given), R["robust limits"])
        predicted = predict(m, data.head(3), se_fit=True, vcov=given)
        assert_matches(predicted["se_fit"], R["robust prediction"])
        np.testing.assert_allclose(predicted["fit"], m.fitted_values.head(3))


def test_printouts_say_which_covariance():
    d = panel().rename(columns={"firm": "<b> firm"})
    m = lm("y ~ x", d)
    matrix = pickle.loads(pickle.dumps(vcov(m, cluster="<b> firm")))
    shown = (m.summary, m.confint, m.anova, lambda **o: m.predict(d, se_fit=True, **o))
    for function in shown:
        assert "clustered by <b> firm (" in str(function(vcov=matrix))
        assert "clustered by &lt;b&gt; firm" in function(vcov=matrix)._repr_html_()
        assert "Note" not in str(function(vcov=vcov(m)))


def test_an_edited_matrix_is_taken_at_its_values():
    m = lm("y ~ x", panel())
    edited = vcov(m, "HC1")
    edited.iloc[1, 1] = 4.0
    for given in (edited, vcov(m, "HC1") * 2):
        result = summary(m, vcov=given)
        assert result.vcov_kind == "the matrix supplied"
        np.testing.assert_allclose(result.coefficients["Std. Error"], errors(given))


def test_simultaneous_intervals():
    m, _ = fitted_model("weighted")
    assert_matches(confint(m, ["wt", "hp"], adjust="bonferroni"), R["bonferroni"])
    assert_matches(confint(m, adjust="scheffe"), R["scheffe"])
    aliased, _ = fitted_model("aliased")
    wider = confint(aliased, level=1 - 0.05 / 3)
    np.testing.assert_allclose(confint(aliased, adjust="bonferroni"), wider)


@pytest.mark.parametrize("options", KINDS)
def test_zero_weights_are_removed_rows(options, solver):
    d = panel()
    d.loc[d.w == 0, "firm"] = None
    whole, some = (lm("y ~ x * g", rows, weights="w") for rows in (d, d[d.w > 0]))
    np.testing.assert_allclose(vcov(whole, **options), vcov(some, **options), rtol=1e-7)


@pytest.mark.parametrize("options", [one for one in KINDS if one != {"type": "HAC"}])
def test_the_meat_of_frames_merges(options, monkeypatch):
    monkeypatch.setattr(serial, "CACHED_CELLS", 0)
    d = panel(700)
    d.loc[[5, 11, 12, 399, 650], "y"] = np.nan
    pieces = [d.iloc[rows] for rows in np.split(np.arange(700), [1, 12, 20, 400])]
    merged = lm_chunked("y ~ x + g", lambda: pieces, weights="w")
    expected = vcov(lm("y ~ x + g", d, weights="w"), **options)
    np.testing.assert_allclose(vcov(merged, **options), expected, rtol=1e-8)


def test_newey_west_by_its_definition(monkeypatch):
    monkeypatch.setattr(serial, "CACHED_CELLS", 0)
    m = lm("y ~ x", panel(700))
    x, steps = model_matrix(m).to_numpy(), np.arange(700)
    half = np.linalg.pinv(x) * m.residuals.to_numpy()
    for lag in (7, 300, 699):
        kernel = np.maximum(0, 1 - np.abs(steps[:, None] - steps) / (lag + 1))
        np.testing.assert_allclose(vcov(m, lag=lag), half @ kernel @ half.T)


@pytest.mark.parametrize("options", [{"type": "HC3"}, {"cluster": "g"}, {"lag": 2}])
def test_ill_conditioned_designs_keep_their_digits(options, solver):
    results = []
    for m in ill_conditioned_pair():
        matrix = vcov(m, **options)
        spread = predict(m, se_fit=True, vcov=matrix)["se_fit"]
        results.append([*spread, summary(m, vcov=matrix).coefficients["t value"].iloc[-1]])
    np.testing.assert_allclose(*results, rtol=1e-6)


def test_hard_cases(solver):
    d = base_frame()
    zeros = lm("y ~ x", d, weights=d.w.where(~d.x.isin([2, 5]), 0))
    assert_digits(errors(vcov(zeros, "HC0"))[1], 0.2755171)
    m = lm("y ~ x", base_frame(y=d.y.where(d.x != 3)))
    for cluster in ("g", "~g", ["g"], d.g, d.g[::-1], list(d.g), d[["g"]], d.g.to_numpy()):
        assert_digits(errors(vcov(m, "HC1", cluster=cluster)), 0.6889607, 0.1904175)
    solo = lm("y ~ x + g", base_frame(g=[*"abcabca", "solo"]))
    with pytest.warns(LmpyWarning, match="leverage is 1 in row 8"):
        assert vcov(solo, "HC3").isna().all(axis=None)
    assert vcov(lm("y ~ x", d.head(2)), "HC0").isna().all(axis=None)


def test_polars_clusters():
    polars, d = pytest.importorskip("polars"), panel()
    table = polars.from_pandas(d)
    expected = vcov(lm("y ~ x", d), cluster=["firm", "year"])
    np.testing.assert_allclose(vcov(lm("y ~ x", table), cluster=["firm", table["year"]]), expected)


def test_too_few_clusters_leave_no_f():
    m = lm("y ~ x + z + w", base_frame())
    result = summary(m, vcov=vcov(m, "CR2", cluster="h"))
    assert np.isnan(result.fstatistic.value)
    assert "too few clusters" in str(result)


def test_a_negative_variance_warns():
    with pytest.warns(LmpyWarning, match="negative variance"):
        limits = confint(lm("y ~ x", base_frame()), vcov=np.diag([1.0, -1.0]))
    assert limits.isna().all(axis=1).tolist() == [False, True]


def test_a_variance_that_is_zero_in_theory_gives_no_test(solver):
    m = lm("y ~ h", base_frame())
    with pytest.warns(LmpyWarning, match="zero or negative variance"):
        result = summary(m, vcov=vcov(m, "CR2", cluster="h"))
    assert result.coefficients["Pr(>|t|)"].isna().all()
    assert np.isnan(result.fstatistic.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": [1] * 8}, "single cluster"),
        ({"cluster": [1, 2, None, 1, 2, 1, 2, 1]}, "missing .* row 3"),
        ({"cluster": "gg"}, "gg is not a column"),
        ({"cluster": [1, 2]}, "2 values"),
        ({"cluster": []}, "ways of grouping"),
        ({"type": "hc3"}, "Did you mean 'HC3'"),
        ({"type": "HC4", "cluster": "g"}, "With cluster="),
        ({"type": "HAC", "cluster": "g", "lag": 1}, "lag= is for"),
        ({"lag": -1}, "whole number"),
        ({"lag": 8}, "below the number of rows"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(LmpyError, match=message):
        vcov(lm("y ~ x", base_frame()), **options)


def test_bad_matrices():
    d = base_frame()
    m = lm("y ~ x", d)
    for given, message in [
        (np.eye(3), "2 x 2 matrix, not 3 x 3"),
        ([[1, 0.5], [0, 1]], "not symmetric"),
        (pd.DataFrame(vcov(lm("y ~ z", d))), "no row and column for x"),
        (vcov(lm("y ~ x + z", d)), "another model"),
    ]:
        with pytest.raises(LmpyError, match=message):
            resolve_vcov(m, given)
    with pytest.raises(LmpyError, match="needs the rows"):
        summary(replace(m, rows=None), vcov="HC1")


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_estimability_ignores_scale_and_origin(scale, origin, solver):
    m = lm("y ~ t + z + I(2 * z)", base_frame(t=origin + np.arange(8.0)))
    rows = np.vstack([np.eye(4), [0, 0, 1, 2], [1, origin, 3, 6], [1, origin, 3, 6.01]])
    broken = non_estimable_combinations(m, scale * rows)
    assert broken.tolist() == [False, False, True, True, False, False, True]
