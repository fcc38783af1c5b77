"""ivreg against R's ivreg, and its Anderson-Rubin sets against the test that defines them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from panel_support import random_panel, smoking
from support import assert_matches, reference, with_wald_p_values

import lmpy
from lmpy import LmpyError, LmpyWarning, feols, ivreg, lm

R = reference("panels")
same = partial(np.testing.assert_allclose, rtol=1e-7, atol=1e-9)
FORMULAS = {
    "over": "y ~ x + w | z1 + z2 + w",
    "exact": "y ~ x + w | z1 + z2",
    "parts": "y ~ w + t | x | z1 + z2",
    "crossed": "y ~ x * w | (z1 + z2) * w",
    "origin": "y ~ 0 + x + w | 0 + z1 + z2 + w",
}


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("weights", [None, "n"])
def test_summaries_equal_r(name, weights, solver):
    m, key = ivreg(FORMULAS[name], smoking(), weights=weights), name + "_weighted" * bool(weights)
    s = m.summary()
    is_weak = "instruments are weak" in str(s)
    assert_matches(with_wald_p_values(s) if is_weak else s.coefficients, R[f"{key} table"])
    assert_matches(s.diagnostics, R[f"{key} tests"], 1e-7)
    wald = (m.goodness if is_weak else s).fstatistic
    assert_matches([s.sigma, s.r_squared, s.adj_r_squared, wald.value], R[f"{key} fit"])
    assert_matches(m.summary(vcov="HC1").diagnostics, R[f"{key} HC1"], 1e-7)


def test_printout_and_sandwiches_equal_r():
    m = ivreg(FORMULAS["over"], smoking())
    assert_matches(m.summary(), R["iv printout"])
    assert_matches(m.vcov("HC3"), R["iv HC3"])
    assert_matches(m.vcov("HC1", cluster="id"), R["iv clustered"])
    assert_matches(m.confint(cluster="id"), R["iv CR2"], 1e-6)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("given", [{}, {"vcov": "HC0"}, {"cluster": "a"}], ids=str)
def test_absorbing_equals_dummies(seed, given):
    d, options = random_panel(seed), {"weights": "w" if seed > 1 else None} | given
    d = d[d.groupby("a").w.transform(np.count_nonzero) > 3]
    m = feols("y ~ x | a + c | e ~ z + g", d, **options)
    written = ivreg("y ~ x + factor(a) + factor(c) | e | z + g", d, **options)
    same(m.summary().coefficients, written.summary().coefficients.loc[["e", "x"]], rtol=1e-6)
    same(m.summary().diagnostics, written.summary().diagnostics, rtol=1e-6)
    same(m.confint("e", 0.999, "ar"), written.confint("e", 0.999, "ar"), rtol=1e-6)
    same([m.r_squared, m.sigma()], [written.r_squared, written.sigma()])


@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        ("y ~ q2 | q", "y ~ x | q"),
        ("y ~ x + q * w | z1 + q + q:w", "y ~ x + q * w | z1 + q * w"),
        ("y ~ x + q | 0 + z1 + q", "y ~ x + q | z1 + q"),
    ],
)
def test_a_regressor_is_not_taken_for_an_instrument_of_its_name(formula, plain, solver):
    d = smoking().assign(q=pd.Categorical(1 + np.arange(96) % 3), q2=lambda d: d.x)
    m, expected = (ivreg(f, d, contrasts={"q": "contr.sum"}) for f in (formula, plain))
    same(m.coefficients, expected.coefficients)
    same(m.vcov("HC1"), expected.vcov("HC1"))


def test_the_first_stage_of_a_dummy_keeps_an_instrument_of_its_name():
    d = smoking().assign(g=lambda d: pd.Categorical(1 * (d.x > d.x.mean())), g1=lambda d: d.z1)
    same(*(ivreg(f"y ~ g | {z}", d).first_stage().coefficients for z in ("g1", "z1")))


def test_hac_has_no_test_of_an_instrument_in_one_period_beside_absorbed_factors():
    a, t = np.divmod(np.arange(1000), 25)
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=["y", "x", "z"])
    d = d.assign(a=a, t=t, z=d.z * (t == 2)).eval("x = x + 5 * z")
    fit = partial(feols, data=d, panel=("a", "t"), vcov="HAC")
    m, written = fit("y ~ 1 | a[t] + t | x ~ z"), fit("y ~ factor(a) * t + factor(t) | x ~ z")
    same(m.summary().diagnostics, written.summary().diagnostics)


def weak(strength, seed=0, n=200):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.normal(size=(n, 5)), columns=["z1", "z2", "w", "u", "v"])
    d["x"], d["id"] = strength * (d.z1 + d.z2) + d.w + d.v, np.arange(n) // 8
    return d.assign(y=d.x + d.w + d.v + d.u / 2)


@pytest.mark.parametrize("instruments", [["z1"], ["z1", "z2"]])
@pytest.mark.parametrize(
    "given", [{}, {"vcov": "HC3"}, {"cluster": "id"}, {"vcov": "HC1", "cluster": "id"}], ids=str
)
def test_the_limits_are_where_the_test_just_rejects(instruments, given):
    d, right = weak(0.27), " + ".join(["w", *instruments])
    m = ivreg(f"y ~ x + w | {right}", d)
    limits = m.confint("x", 0.9, "anderson-rubin", **given).iloc[0]
    for b in limits:
        fit = lm(f"I(y - b * x) ~ {right}", d, env={"b": b})
        same(fit.linear_hypothesis([f"{z} = 0" for z in instruments], **given).p_value, 0.1)
    assert limits.iloc[0] < m.coefficients["x"] < limits.iloc[1]


def test_the_default_interval_follows_the_first_stage():
    strong, faint, useless = (ivreg("y ~ w | x | z1", weak(s)) for s in (1, 0.2, 0))
    same(strong.confint(), strong.confint(type="wald"))
    same(faint.confint(), faint.confint(type="ar"))
    same(faint.tidy(conf_int=True)[["conf_low", "conf_high"]], faint.confint(type="ar"))
    assert "Anderson-Rubin" in str(faint.confint())
    assert "weak for x" in str(faint.summary())
    assert useless.confint("x").iloc[0].tolist() == [-np.inf, np.inf]


def test_instruments_that_contradict_each_other_give_an_empty_set():
    d = weak(1).assign(y=lambda d: d.y + 3 * d.z1)
    m = ivreg("y ~ w | x | z1 + z2", d)
    with pytest.warns(LmpyWarning, match="empty"):
        assert m.confint("x", type="ar").isna().all(axis=None)


def test_hansens_j_is_that_of_two_step_gmm():
    d = weak(1)
    m = ivreg("y ~ w | x | z1 + z2", d, vcov="HC0")
    z, x = d[["w", "z1", "z2"]].assign(one=1).to_numpy(), d[["w", "x"]].assign(one=1).to_numpy()
    scores = z * m.residuals.to_numpy()[:, None]
    root = np.linalg.inv(np.linalg.cholesky(scores.T @ scores))
    j = np.linalg.lstsq(root @ z.T @ x, root @ z.T @ d.y, rcond=None)[1][0]
    assert f"Hansen's J is {j:.4g}" in str(m.summary())


def test_a_factor_can_be_endogenous_and_rows_can_be_missing(solver):
    d = weak(1).assign(
        g=lambda d: pd.qcut(d.x, 3, list("abc")).astype(str), w=lambda d: d.w.mask(d.u > 1)
    )
    written = d.assign(b=1.0 * (d.g == "b"), c=1.0 * (d.g == "c")).dropna()
    m, expected = ivreg("y ~ w | g | z1 * z2", d), ivreg("y ~ w | b + c | z1 * z2", written)
    same(m.vcov("HC2"), expected.vcov("HC2"))
    same(m.predict(written[["w", "g"]]), expected.fitted_values)


def test_a_large_mean_or_an_aliased_column_changes_nothing_else(solver):
    d = weak(0.25).round(3)
    m = ivreg("y ~ w | x | z1 + z2", d, vcov="HC1")
    far = ivreg("y ~ w + I(2 * w) | I(x + 1e6) | I(z1 + 1e6) + z2 + I(-z2)", d, vcov="HC1")
    same(far.summary().coefficients[1:], m.summary().coefficients[1:], rtol=1e-6)
    same(far.summary().diagnostics, m.summary().diagnostics, rtol=1e-6)
    same(far.confint().iloc[1], m.confint().iloc[1], rtol=1e-6)


def test_update_save_and_load(tmp_path):
    m = ivreg("y ~ x + w | . - x + z1", weak(0.2), vcov="HC1").update(". ~ . | . + z2")
    assert m.formula == "y ~ x + w | w + z1 + z2"
    m.save(tmp_path / "m.json")
    loaded = lmpy.load(tmp_path / "m.json")
    assert str(loaded.summary()) == str(m.summary())
    same(loaded.confint(level=0.8), m.confint(level=0.8))
    same(loaded.summary(vcov="const").diagnostics, m.summary(vcov="const").diagnostics)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + w | z1", r"2 endogenous regressors \(x, w\), but 1 excluded instrument\."),
        ("y ~ x + w | w + I(2 * w)", r"1 endogenous regressor \(x\), but 0 excluded"),
        ("y ~ x + w", "has the shape"),
        ("y ~ x | y", "response cannot be an instrument"),
        ("y ~ x | none", "do not identify x"),
    ],
)
def test_bad_input_names_its_cause(formula, message):
    d = weak(1)
    with pytest.raises(LmpyError, match=message):
        ivreg(formula, d.assign(none=lm("z1 ~ x", d).residuals))


def test_with_nothing_endogenous_it_is_least_squares():
    d = weak(1)
    with pytest.warns(LmpyWarning, match="No regressor is endogenous"):
        m = ivreg("y ~ x | I(2 * x) + z1", d)
    same(m.summary().coefficients, lm("y ~ x", d).summary().coefficients)
    assert "Diagnostic" not in str(m.summary())


def test_glance_has_the_first_stage_f_and_the_number_of_clusters(tmp_path):
    d = weak(1).assign(t=np.arange(200) % 8)
    m = feols("y ~ w | t | x ~ z1 + z2", d, cluster="id")
    m.save(tmp_path / "m.json")
    for row in (m.glance(), lmpy.load(tmp_path / "m.json").glance()):
        same(row["first_stage_f"], m.summary().diagnostics["statistic"].iloc[0])
        assert row["n_clusters"].item() == 25
    assert lm("y ~ x", d).glance(cluster="id + t")["n_clusters"].item() == 8
    assert not {"first_stage_f", "n_clusters"} & set(lm("y ~ x", d, vcov="HC1").glance())


@pytest.mark.parametrize(
    ("function", "formula", "mended"),
    [
        (feols, "y ~ w + x:w | id | x ~ z1", "y ~ w | id | x + x:w ~ z1 + z1:w"),
        (feols, "y ~ I(x^2) | x ~ z1", "y ~ 1 | x + I(x^2) ~ z1 + I(z1^2)"),
        (ivreg, "y ~ x * w | . - x + z1", "y ~ w | x + x:w | z1 + z1:w"),
        (ivreg, "y ~ 0 + I(x * w) | x | z1", "y ~ 0 | x + I(x * w) | z1 + z1:w"),
    ],
)
def test_an_endogenous_variable_in_an_exogenous_term_is_refused(function, formula, mended):
    with pytest.raises(LmpyError, match="its own instrument") as raised:
        function(formula, weak(1))
    assert f'"{mended}"' in str(raised.value)
    assert len(function(mended, weak(1)).summary().conditional_f) == 2


def test_lags_and_shared_deflators_are_not_taken_for_endogenous():
    d = weak(1).assign(t=np.arange(200) % 8, cpi=np.linspace(1, 2, 200))
    for formula in (
        "y ~ l(x) | x ~ z1",
        "y ~ I(w/cpi) + cpi | I(x/cpi) ~ z1",
        "y ~ w | x:w ~ z1:w",
    ):
        assert len(feols(formula, d, panel=("id", "t")).summary().conditional_f) == 1


def test_a_feols_summary_names_what_is_instrumented():
    assert "x is instrumented by z1, z2." in str(feols("y ~ w | id | x ~ z1 + z2", weak(1)))


@pytest.mark.parametrize("given", [{}, {"vcov": "HC3"}, {"cluster": "id", "weights": "n"}], ids=str)
def test_the_first_stage_has_the_fits_rows_and_covariance(given):
    d = weak(1).assign(
        y=lambda d: d.y.mask(d.u > 1), n=np.arange(200) % 3 + 1, t=np.arange(200) % 8
    )
    used, given = d.dropna().query("v > -2"), given | {"subset": "v > -2"}
    for m, expected in (
        (
            ivreg("y ~ x + w | z1 + z2 + w", d, offset="u", **given),
            lm("x ~ z1 + z2 + w", used, **given),
        ),
        (feols("y ~ w | t | x ~ z1 + z2", d, **given), feols("x ~ w + z1 + z2 | t", used, **given)),
    ):
        first = m.first_stage()
        same(first.summary().coefficients, expected.summary().coefficients)
        same(first.linear_hypothesis(["z1 = 0", "z2 = 0"]).statistic, m.glance()["first_stage_f"])
        assert first.update(". ~ . - w").nobs() == m.nobs()


def test_each_endogenous_column_has_a_first_stage():
    d = weak(1).assign(g=lambda d: pd.qcut(d.x, 3, list("abc")).astype(str))
    stages = lmpy.first_stage(
        ivreg("y ~ w | g + x:w | z1 * z2 + z1:w", d, contrasts={"g": "contr.sum"})
    )
    assert list(stages) == ["g1", "g2", "x:w"]
    for name, left in (("g1", 'I((g == "a") - (g == "c"))'), ("x:w", "I(x * w)")):
        same(stages[name].fitted_values, lm(f"{left} ~ w + z1 * z2 + z1:w", d).fitted_values)
    with pytest.raises(LmpyError, match="needs instruments"):
        lmpy.first_stage(lm("y ~ x", d))
