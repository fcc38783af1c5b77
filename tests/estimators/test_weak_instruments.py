"""Inference under weak instruments, against the tests written out from their definitions."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, stats

import lmpy
from lmpy import LmpyWarning, feols, ivreg, lm
from lmpy.covariance.request import resolve_vcov
from lmpy.inference.estimates import Coefficients
from lmpy.inference.inference import Inference

same = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-9)
COVARIANCES = [{}, {"vcov": "HC1"}, {"cluster": "id"}]


def draw(strength=0.25, seed=0, n=240):
    """x and s are endogenous, and w is an exogenous regressor that moves with both."""
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.normal(size=(n, 8)), columns=list("abcwquve"))
    d["id"], d["g"] = np.arange(n) // 6, list("lmn") * (n // 3)
    d["x"] = 2 + strength * (d.a + d.b) + d.w + d.v
    d["s"] = strength * (d.a - d.b + d.c) - d.w + d.e
    return d.assign(y=1 + d.x + d.w + (d.v + d.u / 2) * np.sqrt(0.5 + d.a**2 / 2))


def by_definition(d, endogenous, instruments, matrix, rhs, vcov=None):
    """The subset test of y on the intercept, the endogenous regressors and w, by direct search."""
    x, z = (d.assign(one=1)[["one", *names, "w"]].to_numpy() for names in (endogenous, instruments))
    basis, df = np.linalg.qr(z)[0], len(d) - z.shape[1]

    def statistic(beta):
        effects = basis.T @ (left := d.y.to_numpy() - x @ beta)
        left = left - basis @ effects
        squares = np.square(left) if vcov else np.full(len(d), np.mean(np.square(left)))
        return effects @ np.linalg.solve((basis.T * squares) @ basis * len(d) / df, effects)

    def least(origin, free):
        if not free.shape[1]:
            return statistic(origin)
        starts = np.random.default_rng(0).normal(size=(4, free.shape[1])) * 2
        return min(optimize.minimize(lambda t: statistic(origin + free @ t), s).fun for s in starts)

    matrix, p = np.atleast_2d(matrix), x.shape[1]
    whole = least(np.linalg.pinv(matrix) @ np.atleast_1d(rhs), linalg.null_space(matrix))
    rise, q = whole - least(np.zeros(p), np.eye(p)), len(matrix)
    size = z.shape[1] - p + q
    return max(stats.f.sf(whole / size, size, df), stats.f.sf(rise / q, q, df))


@pytest.mark.parametrize("vcov", [None, "HC1"])
@pytest.mark.parametrize(("endogenous", "instruments"), [("x", "a"), ("x", "abc"), ("xs", "abc")])
def test_limits_and_tests_are_those_of_the_definition(endogenous, instruments, vcov):
    d = draw(0.35)
    parts = " + ".join(endogenous), " + ".join(instruments)
    m = ivreg("y ~ w | {} | {}".format(*parts), d, vcov=vcov)
    names = ["(Intercept)", *endogenous, "w"]
    direct, rows = partial(by_definition, d, endogenous, instruments, vcov=vcov), np.eye(len(names))
    limits = m.confint(level=0.9, type="ar").loc[names].to_numpy()
    for j in (0, 1, -1) if len(endogenous) > 1 else (0, -1):
        same([direct(rows[j], end) for end in limits[j]], 0.1, rtol=1e-4)
    same(m.linear_hypothesis("x - w = 0.3").p_value, direct(rows[1] - rows[-1], 0.3), rtol=1e-4)
    both = m.linear_hypothesis(["x = 0.9", "w = 1.1"]).p_value
    same(both, direct(rows[[1, -1]], [0.9, 1.1]), rtol=1e-4)


@pytest.mark.parametrize("given", COVARIANCES, ids=str)
@pytest.mark.parametrize("formula", ["y ~ w | x | a + b + c", "y ~ w | x + s | a + b + c"])
@pytest.mark.parametrize("strength", [0.03, 0.3])
def test_every_p_value_agrees_with_its_interval(strength, formula, given):
    m = ivreg(formula, draw(strength), **given)
    table = m.tidy(conf_int=True).set_index("term")
    assert table.notna().all(axis=None)
    assert np.isinf(table.conf_low).all() == (strength < 0.1)
    for name in table.index.drop("x" if "s" not in table.index else []):
        row = table.loc[name]
        assert (row.p_value < 0.05) == (not row.conf_low < 0 < row.conf_high)
        same(m.linear_hypothesis(f"{name} = 0").p_value, row.p_value)
        for end in filter(np.isfinite, row[["conf_low", "conf_high"]]):
            same(m.linear_hypothesis(f"{name} = {end}").p_value, 0.05, rtol=1e-4)


@pytest.mark.parametrize("given", COVARIANCES, ids=str)
@pytest.mark.parametrize("endogenous", ["x", "x + s"])
def test_every_feature_and_a_saved_fit_give_the_same_limits(endogenous, given, tmp_path):
    m = ivreg(f"y ~ w | {endogenous} | a + b + c", draw(0.3), **given)
    m.save(tmp_path / "m.json")
    loaded, limits = lmpy.load(tmp_path / "m.json"), m.confint().to_numpy()
    assert np.isfinite(limits).all()
    assert not np.isclose(limits, m.confint(type="wald")).any()
    assert str(loaded.summary()) == str(m.summary())
    for fit in (m, loaded):
        origin = fit.predict({"x": [0], "s": [0], "w": [0]}, interval="confidence")
        same(origin[["lwr", "upr"]], limits[:1])
        same(fit.delta_method("3 - 2 * w").iloc[0, 2:], 3 - 2 * limits[-1, ::-1])
        same(fit.delta_method("exp(x)").iloc[0, 2:], np.exp(limits[1]))
    same(m.avg_slopes("w")[["conf_low", "conf_high"]], limits[-1:])


@pytest.mark.parametrize("endogenous", ["x", "x + s"])
def test_predictions_are_the_same_in_chunks(endogenous, monkeypatch):
    d = draw(0.3)
    m = ivreg(f"y ~ w | {endogenous} | a + b + c", d, vcov="HC1")
    whole = m.predict(d.head(5), interval="confidence")
    monkeypatch.setattr("lmpy.estimators.iv.subset_anderson_rubin.CHUNK_CELLS", 1)
    same(m.predict(d.head(5), interval="confidence"), whole)


def test_the_overall_test_is_that_of_the_reduced_form():
    d = draw(0.2)
    found = ivreg("y ~ w | x | a + b", d).summary()
    same(found.fstatistic, lm("y ~ w + a + b", d).summary().fstatistic)
    assert "Anderson-Rubin test: " in str(found)


@pytest.mark.parametrize("given", COVARIANCES, ids=str)
def test_absorbing_weighting_and_shifting_change_nothing(given):
    d = draw(0.3).assign(n=np.tile([1, 2, 0, 1, 3], 48))
    m = feols("y ~ w | g | x + s ~ a + b + c", d, weights="n", **given)
    far = d[d.n > 0].eval("x = x + 1e6").eval("a = 1e4 * a + 1e9").eval("y = y - 1e5")
    written = ivreg("y ~ w + g | x + s | a + b + c", far, weights="n", **given)
    same(m.summary().conditional_f, written.summary().conditional_f, rtol=1e-5)
    same(m.confint(level=0.8), written.confint(["x", "s", "w"], level=0.8), rtol=1e-5)


def jointly_weak():
    d = draw()
    return d.assign(x=d.a + d.b + d.c + d.v, s=d.a + d.b + d.c + d.e)


def test_the_conditional_f_sees_what_the_plain_ones_hide():
    d = jointly_weak()
    found = ivreg("y ~ w | x + s | a + b + c", d).summary()
    assert (found.diagnostics["statistic"].iloc[:2] > 100).all()
    for own, other in ("xs", "sx"):
        left = d.assign(left=ivreg(f"{own} ~ w | {other} | a + b + c", d).residuals)
        plain = lm("left ~ w + a + b + c", left).linear_hypothesis(["a = 0", "b = 0", "c = 0"])
        same(found.conditional_f[own], plain.statistic * 3 / 2)
    assert "weak for x, s (conditional F" in str(found)
    same(found.model.glance()["first_stage_f"], found.conditional_f.min())


def test_what_hardly_moves_with_a_weak_slope_keeps_walds_method():
    d = draw(0.2)
    d["q"] = lm("q ~ w + x + a + b", d).residuals
    m = ivreg("y ~ w + q | x | a + b", d)
    same(m.confint("q"), m.confint("q", type="wald"))
    assert not m.confint("q").cautions
    assert m.confint("w").cautions


def test_instruments_that_disagree_give_no_stars_to_other_terms():
    d = draw(0.25).eval("y = y + a - b - w")
    m = ivreg("y ~ w | x | a + b", d)
    assert m.summary().diagnostics.loc["Sargan", "p-value"] < 1e-4
    low, high = m.confint("w").iloc[0]
    assert low < high
    assert m.linear_hypothesis(f"w = {np.clip(0, low + 1e-3, high - 1e-3)}").p_value > 0.05


def in_pieces():
    """A fit whose set for x is two rays, with zero between them."""
    d = draw(0.0, seed=2).eval("y = y + a / 2")
    return ivreg("y ~ w | x | a", d)


def test_a_set_in_pieces_is_spelt_out_wherever_it_gets_stars():
    m = in_pieces()
    assert m.confint("x").iloc[0].tolist() == [-np.inf, np.inf]
    assert m.tidy().p_value[1] < 0.001
    for shown in (m.confint("x"), lmpy.model_table(m)):
        assert " to Inf; an interval gives only the outer limits" in " ".join(str(shown).split())


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("null", [-9, 0, 1, 9])
def test_a_one_sided_test_rejects_only_if_the_whole_set_is_on_that_side(side, null):
    for m in (in_pieces(), ivreg("y ~ w | x | a + b + c", draw(0.25))):
        infer = partial(Inference, Coefficients(resolve_vcov(m)), null=null)
        found, both = infer(side=side), infer()
        limit = found.limits[int(side < 0)]
        same(limit, both.limits[int(side < 0)])
        assert ((found.p_values < 0.05) == (side * (limit - null) > 0)).all()
        assert (found.p_values >= both.p_values * (1 - 1e-6)).all()


@pytest.mark.parametrize("given", COVARIANCES, ids=str)
def test_adjusted_intervals_are_wider(given):
    m = ivreg("y ~ w | x | a + b", draw(0.3), **given)
    same(m.confint(adjust="bonferroni"), m.confint(level=1 - 0.05 / 3))
    assert (np.ptp(m.confint(adjust="scheffe"), axis=1) > np.ptp(m.confint(), axis=1)).all()


def test_a_function_without_a_method_is_nan_with_its_cause():
    m = ivreg("y ~ w | x | a + b", draw(0.3))
    ratio, square = m.delta_method("x / w", rhs=1), m.delta_method("(x - 0.9)^2", rhs=0)
    assert ratio.iloc[0, [2, 3, -1]].isna().all()
    assert "unless it is linear" in str(ratio)
    assert square.iloc[0, 2:4].isna().all()
    assert "monotone" in str(square)
    same(m.delta_method("x^3", rhs=8).iloc[0, -1], m.linear_hypothesis("x = 2").p_value)


def test_under_hac_the_slopes_test_is_that_of_the_reduced_form():
    d = draw(0.2).assign(a=lambda d: d.a + np.linspace(0, 3, len(d)))
    found = ivreg("y ~ w | x | a", d, vcov="HAC").tidy().p_value[1]
    same(found, lm("y ~ a + w", d, vcov="HAC").tidy().p_value[1])


def test_two_ways_of_clustering_are_added():
    d = draw(0.3).assign(t=np.arange(240) % 6)
    m = ivreg("y ~ w | x | a", d, vcov="HC1", cluster="id + t")
    reduced = lm("y ~ a + w", d)
    variance = sum(reduced.vcov("HC1", cluster=way).loc["a", "a"] for way in ("id", "t"))
    same(m.linear_hypothesis("x = 0").statistic, reduced.coefficients["a"] ** 2 / variance)
    assert m.update(". ~ . | . | . + b + c", vcov=None).confint().notna().all(axis=None)


def test_a_test_that_rests_on_one_cluster_is_nan():
    d = draw(0.2).eval("lone = 1.0 * (id == 0)")
    m = ivreg("y ~ w + lone | x | a + b", d, cluster="id")
    assert m.confint().isna().any(axis=1).tolist() == [False, False, False, True]
    assert np.isnan(m.summary().fstatistic.value)
    with pytest.warns(LmpyWarning, match="undefined"):
        assert m.update(". ~ w | . | a + lone").confint("x").isna().all(axis=None)


def test_too_few_clusters_for_a_test_do_not_pass_for_strong_instruments():
    m = ivreg("y ~ w | x | a + b + c + q", draw(0.1), cluster="g")
    with pytest.warns(LmpyWarning, match="undefined"):
        limits = m.confint()
    assert limits.loc[["x", "w"]].isna().all(axis=None)
    assert "few clusters" in str(limits)


@pytest.mark.parametrize("given", COVARIANCES, ids=str)
def test_the_set_holds_the_estimate_under_an_accounting_identity(given):
    d = draw().eval("income = 5 * (a + u)").eval("spend = income - a")
    m = ivreg("spend ~ income | a", d, **given)
    limits = m.confint(type="ar")
    assert ((limits.iloc[:, 0] < m.coefficients) & (m.coefficients < limits.iloc[:, 1])).all()
    for end in limits.loc["income"]:
        same(lm(f"I(spend - {end} * income) ~ a", d, **given).tidy().p_value[1], 0.05)
