"""CR2 and its degrees of freedom, and the other clustered covariances."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_matches, reference

from lmpy import (
    LmpyError,
    anova,
    confint,
    delta_method,
    ellipse,
    emmeans,
    feols,
    linear_hypothesis,
    lm,
    lm_chunked,
    model_matrix,
    predict,
    summary,
    vcov,
)
from lmpy.covariance import bell_mccaffrey, cluster_leverage, crossings, nested, sandwich
from lmpy.covariance.request import resolve_vcov
from lmpy.inference.estimates import Coefficients
from lmpy.support.groups import Groups

R = reference("clusters")
FORMULAS = {
    "plain": "y ~ x + z",
    "few treated": "y ~ treated * x",
    "aliased": "y ~ x + I(2 * x) + factor(t)",
    "no intercept": "y ~ 0 + x",
    "nested": "y ~ x + z + factor(g)",
    "nested deeper": "y ~ x + factor(t) + factor(id)",
}


def uneven():
    k = np.arange(1, 241)
    g = np.floor(np.sqrt(k * 1.7)).astype(int)
    d = pd.DataFrame({"g": g, "x": np.sin(k) + np.cos(g), "z": np.cos(k**2), "t": k % 4})
    y = d.x + np.sin(g**2) + np.sin(k**3)
    return d.assign(w=1 + k * 7 % 5, y=y, treated=np.isin(g, [3, 17]), id=k // 3 + 1000 * g)


def by_definition(m, groups, combinations):
    """CR2 of some combinations and its Wishart degrees of freedom, from n x n matrices."""
    x, e = model_matrix(m).to_numpy(), m.residuals.to_numpy()
    w = m.frame.every_weight
    influence = np.linalg.solve(x.T * w @ x, x.T * w)
    maker, parts = np.eye(len(x)) - x @ influence, []
    for rows in (np.flatnonzero(groups == label) for label in np.unique(groups)):
        values, vectors = np.linalg.eigh(maker[rows] @ maker[rows].T)
        root = vectors / np.sqrt(np.where(values > 1e-10, values, np.inf)) @ vectors.T
        parts.append(combinations @ influence[:, rows] @ root @ maker[rows])
    parts = np.array(parts)
    sums, q = parts @ e, len(combinations)
    scaled = np.linalg.solve(np.linalg.cholesky(np.einsum("gin,gjn->ij", parts, parts)), parts)
    p = np.einsum("gin,hjn->ghij", scaled, scaled)
    total = np.einsum("ghij,ghji->", p, p) + np.einsum("ghii,ghjj->", p, p)
    return sums.T @ sums, q * (q + 1) / total


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("set_aside", [True, False])
def test_cr2_matches_estimatr(name, weights, set_aside, solver, monkeypatch):
    monkeypatch.setattr(nested, "MIN_LEVELS", 2 if set_aside else 10**6)
    want = R[f"{name} {'unweighted' if weights is None else 'weighted'}"]
    m = lm(FORMULAS[name], uneven(), weights=weights, vcov="CR2", cluster="g")
    table = m.summary().coefficients
    assert_matches(table.loc[want["rows"], ["Std. Error", "df"]].rename(columns={"df": "DF"}), want)


def test_cr2_without_clusters_has_a_cluster_for_each_row():
    table = summary(lm("y ~ x + z", uneven().head(30)), vcov="CR2").coefficients
    assert_matches(table[["Std. Error", "df"]].rename(columns={"df": "DF"}), R["each row"])


@pytest.mark.parametrize("seed", range(12))
def test_cr2_and_hotelling_by_their_definitions(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(cluster_leverage, "CACHED_CELLS", 100)
    monkeypatch.setattr(cluster_leverage, "_FREE_PADDING", 0)
    count = [4, 12, 90][seed % 3]
    groups = rng.permutation(np.repeat(np.arange(count), rng.geometric(count / 300, count) + 1))
    d = pd.DataFrame(rng.normal(size=(len(groups), 4)), columns=list("yabc"))
    # One cluster all but fits this column by itself.
    d["c"] *= np.where(groups == 0, 1, 10.0 ** -(seed % 4))
    m = lm("y ~ a + b + c", d, weights=rng.lognormal(size=len(d)) if seed % 2 else None)
    covariance = resolve_vcov(m, cluster=groups)
    for q in (1, 2, 3):
        rows = rng.normal(size=(q, 4))
        matrix, df = by_definition(m, groups, rows)
        np.testing.assert_allclose(covariance.of(rows), matrix, rtol=1e-7)
        for freedom in (covariance.freedom, covariance.freedom.as_form):
            effects = rows @ m.factorization.inverse
            expected = ((df - q + 1) / df, df - q + 1) if df > q - 1 else (np.nan, np.nan)
            np.testing.assert_allclose(freedom.joint(effects), expected, rtol=1e-6)
            if q == 1:
                np.testing.assert_allclose(freedom.of(effects), df, rtol=1e-6)


def test_the_degrees_of_freedom_flow_through_every_result():
    d = uneven()
    m = lm("y ~ x + factor(t)", d, cluster="g")
    row = np.array([[1, 0.5, 0, 1, 0]])
    ((variance,),), df = by_definition(m, d.g, row)
    margin = stats.t.ppf(0.975, df) * np.sqrt(variance)
    limits = (row @ m.coefficients).item() + np.array([-margin, margin])
    new = pd.DataFrame({"x": [0.5] * 500, "t": 2})
    for found in (
        predict(m, new.head(1), interval="confidence").iloc[0, 1:],
        predict(m, new, interval="confidence").iloc[-1, 1:],
        delta_method(m, "(Intercept) + x / 2 + factor(t)2").iloc[0, 2:],
        emmeans(m, "t", at={"x": 0.5}).table.iloc[2, -2:],
    ):
        np.testing.assert_allclose(found.astype(float), limits)
    assert linear_hypothesis(m, row).df == (1, pytest.approx(df))
    by_term = predict(m, {"x": [d.x.mean() + 1], "t": [0]}, type="terms", interval="confidence")
    np.testing.assert_allclose(by_term.xs("x", axis=1, level=1).iloc[0, 1:], confint(m).loc["x"])


def test_joint_tests_use_hotellings_approximation():
    d = uneven()
    m = lm("y ~ x + factor(t)", d, cluster="g")
    matrix, df = by_definition(m, d.g, np.eye(5)[2:])
    b = m.coefficients.to_numpy()[2:]
    f = b @ np.linalg.solve(matrix, b) * (df - 2) / df / 3
    p = stats.f.sf(f, 3, df - 2)
    for test in (linear_hypothesis(m, np.eye(5)[2:]), anova(m.update("~ x"), m)):
        assert (test.statistic, *test.df, test.p_value) == pytest.approx((f, 3, df - 2, p))
        assert f"F is on 3 and {df - 2:.4g}" in str(test)
    assert anova(m, type=2).loc["factor(t)", "Pr(>F)"] == pytest.approx(p)
    overall = linear_hypothesis(m, np.eye(5)[1:])
    assert summary(m).fstatistic == pytest.approx((overall.statistic, *overall.df))
    pair = ["x", "factor(t)1"]
    edge = ellipse(m, pair).iloc[7]
    assert linear_hypothesis(m, pair, edge.to_numpy()).p_value == pytest.approx(0.05)
    widest = ellipse(m, pair, npoints=10_000).max()
    np.testing.assert_allclose(confint(m, pair, adjust="scheffe").iloc[:, 1], widest, rtol=1e-5)


def test_a_large_joint_test_is_close_without_the_pairs(monkeypatch):
    rng = np.random.default_rng(0)
    m = lm("v0 ~ .", pd.DataFrame(rng.normal(size=(3000, 9))).add_prefix("v"))
    groups = rng.integers(300, size=3000)
    exact = summary(m, cluster=groups).fstatistic
    monkeypatch.setattr(bell_mccaffrey, "MAX_PAIR_FLOPS", 0)
    assert summary(m, cluster=groups).fstatistic == pytest.approx(exact, rel=2e-3)


def people(count, states):
    """Three rows a person, in states of very different sizes, with a treatment that is rare."""
    rng, person = np.random.default_rng(count), np.arange(3 * count) // 3
    shares = np.geomspace(1, 60, states)
    d = pd.DataFrame(rng.normal(size=(len(person), 2)) + rng.normal(size=(count, 2))[person])
    state = rng.choice(states, count, p=shares / shares.sum())[person]
    d = d.set_axis(["y", "x"], axis=1).assign(id=person, state=state, rare=person < 4)
    return d.assign(w=rng.lognormal(0, 0.7, len(d)), t=d.index % 3)


@pytest.mark.parametrize("weights", [None, "w"])
def test_leaving_out_light_pairs_fixes_the_t_quantile(weights, monkeypatch):
    d = people(1500, 26)
    m = lm("y ~ x + rare + factor(state)", d, weights=weights)

    def quantiles(rows):
        found = predict(m, rows, interval="confidence", se_fit=True, cluster="id")
        return ((found["upr"] - found["fit"]) / found["se_fit"]).to_numpy()

    by_form, by_blocks = quantiles(d[::4])[::10], quantiles(d[::40])
    np.testing.assert_allclose(by_form, by_blocks, rtol=1e-7)
    monkeypatch.setattr(bell_mccaffrey, "MANY_CLUSTERS", 10**6)
    assert 0 < np.nanmax(np.abs(by_blocks / quantiles(d[::40]) - 1)) < 1e-3


@pytest.mark.parametrize(
    ("fit", "formula"),
    [
        (lm, "y ~ x"),
        (lm, "y ~ x + rare"),
        (feols, "y ~ x | id + t"),
        (feols, "y ~ x + t:rare | id + t"),
    ],
)
def test_passing_over_negligible_leverage_changes_next_to_nothing(fit, formula):
    m = fit(formula, people(12_000, 2))
    default, named = (summary(m, vcov=type, cluster="id") for type in (None, "CR2"))
    ratios = default.coefficients["Std. Error"] / named.coefficients["Std. Error"]
    assert 0 < np.abs(ratios - 1).max() < crossings.NEGLIGIBLE_LEVERAGE / 2
    quantiles = (stats.t.ppf(0.975, one.coefficients["df"]) for one in (default, named))
    np.testing.assert_allclose(*quantiles, rtol=6e-4)


@pytest.mark.parametrize("cluster", ["id", "id + t"])
def test_crossing_factors_of_many_levels_change_little(cluster, monkeypatch):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(1200, 2)), columns=["y", "x"])
    d = d.assign(id=d.index // 40, t=d.index % 40, treated=lambda d: (d.id < 3) & (d.t > 20))
    m = feols("y ~ x + treated | id + t", d)
    exact = resolve_vcov(m, cluster=cluster)
    monkeypatch.setattr(type(m), "cluster_geometry", lambda *_: None)
    rough = resolve_vcov(m, cluster=cluster)
    np.testing.assert_allclose(rough.errors, exact.errors, rtol=0.02)
    # Three treated clusters have 2.5 degrees of freedom, or 2.7 without the periods' leverage.
    np.testing.assert_allclose(Coefficients(rough).df, Coefficients(exact).df, rtol=0.1)
    assert "their mean leverage" in str(confint(m, vcov=rough))


def test_named_types_test_on_the_fewest_clusters_less_one():
    m = lm("y ~ x + z", uneven())
    assert_matches(confint(m, vcov="HC1", cluster="g + t"), R["HC1 limits"])
    for type in (None, "HC0", "HC2", "HC3"):
        assert resolve_vcov(m, type, "g + t").freedom.df == 3
    with pytest.raises(LmpyError, match="one way"):
        vcov(m, "CR2", cluster="g + t")


@pytest.mark.parametrize(
    ("module", "limit", "used"),
    [(sandwich, "MAX_BLOCK_CELLS", "HC2"), (crossings, "MAX_FLOPS", "HC1")],
)
def test_out_of_reach_the_next_best_is_used_and_named(module, limit, used, monkeypatch):
    m = lm("y ~ x + z", uneven())
    exact = vcov(m, cluster="g")
    monkeypatch.setattr(module, limit, -1e9)
    np.testing.assert_allclose(confint(m, cluster="g"), confint(m, vcov=used, cluster="g"))
    assert f"CR2 is out of reach at this size, so {used} is used" in str(summary(m, cluster="g"))
    np.testing.assert_allclose(vcov(m, "CR2", cluster="g"), exact)


@pytest.mark.parametrize("type", ["HC1", "HC3", "CR2"])
@pytest.mark.parametrize(
    "right",
    ["x + factor(id)", "0 + factor(g) + x", "treated + x + factor(g)", "z + x * factor(g %/% 2)"],
)
def test_setting_nested_dummies_aside_changes_nothing(type, right, monkeypatch):
    m, found = lm(f"y ~ {right}", uneven()), []
    for least in (2, 10**6):
        monkeypatch.setattr(nested, "MIN_LEVELS", least)
        found.append(vcov(m, type, cluster="I(g %/% 2)"))
    np.testing.assert_allclose(*found, atol=1e-11)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", ["g", "g:t", "g + t"])
def test_chunks_give_the_same_default(weights, cluster):
    d = uneven().sample(frac=1, random_state=0)
    whole = lm("y ~ x + factor(t)", d, weights=weights, cluster=cluster)
    chunks = [d[i : i + 50] for i in range(0, len(d), 50)]
    streamed = lm_chunked("y ~ x + factor(t)", lambda: chunks, weights=weights, cluster=cluster)
    np.testing.assert_allclose(vcov(streamed), vcov(whole), atol=1e-12)
    np.testing.assert_allclose(*(Coefficients(resolve_vcov(m)).df for m in (streamed, whole)))


def test_the_printout_states_the_method_the_clusters_and_the_degrees_of_freedom():
    m = lm("y ~ x", uneven())
    text = str(summary(m, cluster="g"))
    assert "clustered by g (20 clusters), CR2 with Bell-McCaffrey degrees of freedom" in text
    df = summary(m, cluster="g").coefficients["df"]
    assert f"(Intercept) {df.iloc[0]:.1f}, x {df.iloc[1]:.1f}" in text
    for result in (confint(m, "x", cluster="g"), delta_method(m, "x", cluster="g")):
        assert f"Degrees of freedom of t: x {df.iloc[1]:.1f}." in str(result)
    assert "(20 clusters), HC1 with 19 degrees" in str(confint(m, vcov="HC1", cluster="g"))


@pytest.mark.parametrize("count", [7, 300, 200_000])
def test_the_order_of_codes_is_stable(count):
    codes = np.random.default_rng(0).integers(count, size=5000)
    assert np.array_equal(Groups(codes, count).order(), np.argsort(codes, kind="stable"))


@pytest.mark.parametrize("seed", range(8))
def test_several_ways_give_each_estimate_the_largest_variance(seed):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.normal(size=(48, 4))).add_prefix("v")
    m, ways = lm("v0 ~ .", d), [np.arange(48) % 6, np.arange(48) // 6]
    named = [vcov(m, "HC3", cluster=way).to_numpy() for way in (ways, *ways)]
    default, rows = vcov(m, cluster=ways), rng.normal(size=(2, 4))
    np.testing.assert_allclose(np.diag(default), np.max(named, axis=0).diagonal())
    assert np.linalg.eigvalsh(default)[0] > -1e-15
    spreads, gaps = [rows @ one @ rows.T for one in named], rows @ m.coefficients
    errors = resolve_vcov(m, default).errors_of(rows)
    np.testing.assert_allclose(errors**2, np.max(spreads, axis=0).diagonal())
    tests = [gaps @ np.linalg.solve(v, gaps) / 2 for v in spreads if np.linalg.eigvalsh(v)[0] > 0]
    assert linear_hypothesis(m, rows, cluster=ways).statistic == pytest.approx(min(tests))


def test_dummies_and_absorbed_factors_give_one_slope_under_several_ways():
    d = uneven()
    dummies = vcov(lm("y ~ x + factor(g) + factor(t)", d, cluster="g + t"))
    absorbed = vcov(feols("y ~ x | g + t", d, cluster="g + t"))
    assert dummies.loc["x", "x"] == pytest.approx(absorbed.loc["x", "x"])


@pytest.mark.parametrize("stacked", [0, 10**6])
@pytest.mark.parametrize("levels", [30, 260])
def test_weighted_cr2_is_one_formula_for_any_number_of_nested_levels(levels, stacked, monkeypatch):
    monkeypatch.setattr(nested, "MAX_STACKED_ROWS", stacked)
    rng = np.random.default_rng(levels)
    unit = np.repeat(np.arange(levels + 30), rng.integers(2, 5, levels + 30))
    d = pd.DataFrame(rng.normal(size=(len(unit), 3)), columns=list("yxz"))
    d = d.assign(id=unit, g=np.maximum(unit - levels + 6, 0) // 6, w=rng.lognormal(0, 2, len(d)))
    m = lm("y ~ x + z + factor(id)", d, weights="w")
    ((variance,),), df = by_definition(m, d.g, np.eye(1, m.rank, 1))
    for fit in (m, feols("y ~ x + z | id", d.sample(frac=1, random_state=0), weights="w")):
        row = summary(fit, cluster="g").coefficients.loc["x"]
        np.testing.assert_allclose([row["Std. Error"] ** 2, row["df"]], [variance, df], rtol=1e-7)
