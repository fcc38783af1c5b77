"""Varying slopes, sunab() and i()'s bins, against fixest and against lm with the dummies."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from panel_support import deaths, random_panel
from support import assert_matches, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, feols, fixef, lm
from lmpy.estimators.panel import absorption

R = reference("cohorts")
same = partial(np.testing.assert_allclose, rtol=1e-7, atol=1e-8)


def staggered():
    """The panel of cohorts.R, with its rows shuffled."""
    d = deaths().assign(k=lambda d: d.index // 7 % 4)
    d["cohort"] = np.array([1984, 1985, 1987, 3000])[d.k]
    d["since"] = np.where(d.k == 3, -1000, d.t - d.cohort)
    d["l"] = np.array(list("abcdefg"))[d.t - 1982]
    return d[d.index % 5 != 4].sample(frac=1, random_state=0)


FIXEST = {
    "events": "y ~ x + sunab(cohort, t) | id + t",
    "weighted": "y ~ x + sunab(cohort, t) | id + t",
    "relative": "y ~ sunab(cohort, since) | id + t",
    "references": "y ~ sunab(cohort, t, ref.c = 1987, ref.p = c(-2, -1)) | id + t",
    "att": "y ~ x + sunab(cohort, t, att = TRUE) | id + t",
    "trends": "y ~ x + z | id[t] + t",
    "two_slopes": "y ~ x + w | id + k[t, z]",
    "slopes_alone": "y ~ x + z | k[[w]] + t",
    "named_bin": "y ~ i(t, x, bin = list(mid = c(1985, 1983), 1987:1988)) | id",
    "runs": "y ~ x + i(t, bin = 'bin::3') | id",
    "text_bin": "y ~ i(l, bin = .(zz = c('b', 'c')), ref = 'zz') | id",
    "prefix": "y ~ i(t, i.k, ref = 1982, ref2 = 0, bin2 = 2:3) | id + t",
}


@pytest.mark.parametrize("key", FIXEST)
def test_tables_equal_fixest_and_survive_a_file(key, tmp_path):
    d, weights = staggered(), "w" if key in ("weighted", "att") else None
    m = feols(FIXEST[key], d, weights=weights, vcov="HC1", cluster="id")
    assert_matches(m.summary().coefficients, R[key], 1e-5)
    lmpy.save(m, tmp_path / "m.json")
    for copy in (
        lmpy.load(tmp_path / "m.json"),
        pickle.loads(pickle.dumps(m)),
        m.update(". ~ . | ."),
    ):
        same(copy.confint(), m.confint())
        same(copy.predict(d.head(40)), m.fitted_values.head(40))


def test_printout_effects_and_measures_equal_fixest():
    d = staggered()
    assert_matches(feols("y ~ x + z | id[w]", d), R["printout"])
    assert_matches(fixef(feols("y ~ x | id[z]", d))["id[[z]]"], R["own_slopes"], 1e-6)
    m = feols(FIXEST["events"], d)
    assert_matches([m.r_squared, m.adj_r_squared, m.within_r_squared], R["within"])
    assert list(fixef(m)) == ["id", "t"]


WRITTEN = {
    "a[z]": "factor(a) * z",
    "a[z] + c": "factor(a) * z + factor(c)",
    "a[[z]]": "factor(a):z",
    "a[[z]] + c": "factor(a):z + factor(c)",
    "a + c[z, e]": "factor(a) + factor(c) * (z + e)",
    "a[z] + b[z]": "factor(a) * z + b * z",
    "c^g[z] + a[[e]]": "factor(paste(c, g)) * z + factor(a):e",
}


def with_slopes(absorbed, seed, **options):
    d = random_panel(seed).assign(v=lambda d: np.sin(d.y * 9))
    m = feols(f"y ~ x + v | {absorbed}", d, **options)
    return d, m, lm(f"y ~ x + v + {WRITTEN[absorbed]}", d, **options)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("absorbed", WRITTEN)
def test_slopes_equal_lm_with_dummies(absorbed, weights, level_solver):
    d, m, written = with_slopes(absorbed, len(absorbed), weights=weights)
    rows = m.residuals.index[m.frame.counted]
    same(m.coefficients, written.coefficients[["x", "v"]])
    same(m.residuals[rows], written.residuals[rows])
    same(m.predict(d.loc[rows]), written.fitted_values[rows])
    assert m.df_residual <= written.df_residual
    if level_solver == "dense":
        same(m.confint(), written.confint(["x", "v"]))
        same([m.aic(), m.adj_r_squared], [written.aic(), written.adj_r_squared])


@pytest.mark.parametrize("spread", [0, 3])
@pytest.mark.parametrize("shape", ["chain", "at random"])
def test_slopes_beside_thousands_of_levels_leave_no_effects(shape, spread):
    rng = np.random.default_rng(0)
    a, t = np.divmod(np.arange(24_000), 8)
    b = a + (t > 3) if shape == "chain" else rng.integers(2500, size=len(a))
    d = pd.DataFrame({"a": a, "t": 2000 + t, "b": b, "x": rng.normal(size=len(a))})
    effects = np.cumsum(rng.normal(size=3001))[b] + np.sin(a) * t + np.cos(t)
    weights = np.exp(spread * rng.normal(size=len(a)))
    m = feols("y ~ x | a[t] + b + t", d.assign(y=d.x + effects), weights=weights)
    assert np.abs(m.residuals).max() < 1e-7


def test_very_unequal_weights_leave_the_rank_of_slopes_alone():
    d = random_panel(2)
    fits = [feols("y ~ x | a[z] + c[z]", d, weights=np.exp(size * d.e)) for size in (0, 4)]
    assert fits[0].df_residual == fits[1].df_residual


@pytest.mark.parametrize("weights", [None, "w", "I(1 + a %% 3)"])
@pytest.mark.parametrize("cluster", ["a", "c"])
@pytest.mark.parametrize("absorbed", WRITTEN)
def test_clustered_errors_with_slopes_equal_those_of_lm(absorbed, cluster, weights):
    _, m, written = with_slopes(absorbed, 2, weights=weights, cluster=cluster)
    same(m.confint(), written.confint(["x", "v"]), rtol=1e-5)


@pytest.mark.parametrize("absorbed", ["id[t]", "id + k^t"])
def test_weighted_cr2_is_exact_or_refused_when_levels_are_many(absorbed, monkeypatch):
    d = staggered().assign(level=lambda d: 1 + d.k)
    fit = partial(feols, f"y ~ x | {absorbed}", d, vcov="CR2", cluster="k")
    expected = fit(weights="level").confint()
    monkeypatch.setattr(absorption, "FEW_LEVELS", 0)
    monkeypatch.setattr(absorption, "MAX_CROSSING_LEVELS", 0)
    same(fit(weights="level").confint(), expected)
    with pytest.raises(LmpyError, match="out of reach"):
        fit(weights="w").confint()
    assert "mean leverage" in str(fit(weights="w", vcov=None))


@pytest.mark.parametrize("type", ["HC0", "HC1", "HC2", "HC3"])
def test_robust_errors_with_slopes_equal_those_of_lm(type):
    d = staggered()
    m = feols("y ~ x + z | id[t] + t", d, weights="w")
    written = lm("y ~ x + z + id * t + factor(t)", d, weights="w")
    same(m.confint(vcov=type), written.confint(["x", "z"], vcov=type), rtol=1e-6)


def test_a_slope_that_the_rows_do_not_determine():
    d = staggered()
    d = d[(d.id != "al") | (d.t == 1983)].query("id != 'az' or t < 1984")
    m = feols("y ~ x | id[t]", d)
    assert np.isfinite(m.confint(vcov="HC3")).all(axis=None)
    new = pd.DataFrame({"id": ["al", "al", "az"], "t": [1983, 1984, 1990], "x": 1.0})
    with pytest.warns(LmpyWarning, match="does not determine"):
        assert m.predict(new).isna().tolist() == [False, True, False]


def test_a_slope_on_dates_or_far_from_zero_loses_no_digits():
    d = staggered().assign(far=lambda d: d.t + 1.7e9, day=lambda d: pd.to_datetime(d.t, unit="D"))
    for variable in ("far", "day"):
        m = feols(f"y ~ x | id[{variable}] + t", d)
        same(m.confint(), feols("y ~ x | id[t] + t", d).confint(), rtol=1e-10)
        same(m.predict(d), m.fitted_values, rtol=1e-6)


def test_slopes_with_instruments_and_in_update():
    d = staggered()
    written = feols("y ~ factor(k):t | id | x ~ z", d, vcov="HC0")
    m = feols("y ~ 1 | id + k[[t]] | x ~ z", d, vcov="HC0")
    same(m.confint(), written.confint(m.coefficients.index))
    assert feols("y ~ x | id[t] + t", d).update(". ~ . | . - id[[t]]").formula == "y ~ x | id + t"


@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"cluster": "id", "weights": "w"}])
def test_the_att_is_the_mean_of_the_cells_under_any_covariance(options):
    d = staggered()
    d["cell"] = np.where((d.k == 3) | (d.since == -1), "a", "c" + d.l + d.k.astype(str))
    cells = feols("y ~ cell | id + t", d, **options)
    shares = (d.w if "weights" in options else 1 + 0 * d.w)[d.since >= 0].groupby(d.cell).sum()
    mean = " + ".join(f"{x:.15f} * cell{name}" for name, x in (shares / shares.sum()).items())
    test = feols("y ~ sunab(cohort, t, att = TRUE) | id + t", d, **options).tidy()
    same(test["p_value"], lmpy.linear_hypothesis(cells, f"{mean} = 0").p_value, rtol=1e-6)


@pytest.mark.parametrize(
    "recode",
    [
        lambda d: d.assign(cohort=d.cohort.replace(3000, 0)),
        lambda d: d.assign(cohort=d.cohort.replace(3000, np.inf)),
        lambda d: d.assign(cohort=d.cohort.astype(str), t=d.t.astype(str)),
        lambda d: d.assign(cohort=d.cohort - 1985, t=d.t - 1985),
        lambda d: d.assign(
            cohort=pd.to_datetime(d.cohort.clip(upper=2200).astype(str)),
            t=pd.to_datetime(d.t.astype(str)),
        ),
        lambda d: d.assign(
            cohort=d.cohort.map({1984: 202012, 1985: 202101, 1987: 202103, 3000: 0}),
            t=d.t - 1982 + np.where(d.t < 1985, 202010, 202098),
        ),
    ],
    ids=["zero", "infinity", "text", "centred", "dates", "month codes"],
)
def test_cohorts_and_periods_in_other_forms(recode):
    d = staggered()
    m, expected = (feols(FIXEST["events"], one) for one in (recode(d), d))
    pd.testing.assert_series_equal(m.coefficients, expected.coefficients)


def test_cohorts_that_are_treated_from_the_start_are_left_out():
    d = staggered()
    with pytest.warns(LmpyWarning, match="treated from their first period") as caught:
        m = feols(FIXEST["att"], d.assign(cohort=d.cohort.replace(1984, 1975)))
    assert len(caught) == 1
    same(m.confint(), feols(FIXEST["att"], d[d.k > 0]).confint())


@pytest.mark.parametrize(
    ("rows", "subset", "message"),
    [
        ("k < 3", None, "Every unit is treated"),
        ("not (k == 2 and t == 1986)", None, "no row in the reference period"),
        ("k >= 0", "t > 1983", "no row in the reference period"),
    ],
)
def test_means_that_are_not_determined_are_refused_with_a_remedy(rows, subset, message):
    d = staggered().query(rows)
    with pytest.raises(LmpyError, match=message) as error:
        feols(FIXEST["att"], d, subset=subset)
    remedy = str(error.value).split('subset="')[1].split('"')[0]
    m = feols(FIXEST["att"], d, subset=f"{remedy} & {subset or 'TRUE'}")
    assert np.isfinite(m.confint()).all(axis=None)


def test_other_misuse_names_its_cause():
    d = staggered()
    with pytest.raises(LmpyError, match=r"fillna\(np.inf\)"):
        feols(FIXEST["att"], d.assign(cohort=d.cohort.where(d.k < 3)))
    for formula in ("y ~ sunab(cohort, t)", "y ~ x * sunab(cohort, t) | id + t"):
        with pytest.raises(LmpyError, match="term of its own"):
            feols(formula, d)
    with pytest.raises(LmpyError, match="term of its own"):
        lm("y ~ sunab(cohort, t)", d)
    with pytest.raises(LmpyError, match="holds no value of t"):
        feols("y ~ i(t, bin = 'cut::3') | id", d)
    with pytest.raises(LmpyError, match="1983 is in more than one bin"):
        feols("y ~ i(t, bin = list(a = 1982:1983, b = 1983:1984)) | id", d)


def test_the_event_study_plots_the_means():
    m = feols(FIXEST["events"], staggered(), panel=("id", "t"))
    axes = lmpy.plots.event_study(m).axes[0]
    assert axes.get_xlabel() == "t since treatment"
    estimates, reference = (points.get_offsets() for points in axes.collections[-2:])
    same(estimates[:, 1], m.coefficients.drop("x"))
    same(reference, [[-1, 0]])
