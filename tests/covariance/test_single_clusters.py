"""Estimates that rest on a single cluster or period have no default standard error."""

import pickle

import numpy as np
import pandas as pd
import pytest

from lmpy import (
    anova,
    confint,
    emmeans,
    feols,
    ivreg,
    linear_hypothesis,
    lm,
    lm_chunked,
    load,
    predict,
    rlm,
    save,
    summary,
    vcov,
)
from lmpy.covariance import crossings

CAUSE = "rests on a single"


def panel(units=12, times=10):
    rng = np.random.default_rng(1)
    d = pd.DataFrame(rng.normal(size=(units * times, 3)), columns=["y", "x", "z"])
    d = d.assign(id=d.index // times, t=d.index % times, w=rng.uniform(1, 3, len(d)))
    late = d.t >= times // 2
    d = d.assign(one=1.0 * (late & (d.id == 3)), two=1.0 * (late & (d.id > units - 3)))
    return d.assign(z=d.z + 3 * d.x)


def chunked(formula, d, **options):
    return lm_chunked(formula, lambda: [d[:50], d[50:]], **options)


FITS = {
    "lm": lambda d, **o: lm("y ~ x + one", d, **o),
    "dummies": lambda d, **o: lm("y ~ x + one + factor(id) + factor(t)", d, **o),
    "weighted": lambda d, **o: lm("y ~ x + one", d, weights="w", **o),
    "absorbed": lambda d, **o: feols("y ~ x + one | id + t", d, **o),
    "absorbed, weighted": lambda d, **o: feols("y ~ x + one | id + t", d[3:], weights="w", **o),
    "robust": lambda d, **o: rlm("y ~ x + one", d, **o),
    "instrumented": lambda d, **o: ivreg("y ~ x + one | z + one", d, **o),
    "chunked": lambda d, **o: chunked("y ~ x + one", d, **o),
    "chunked, weighted": lambda d, **o: chunked("y ~ x + one", d, weights="w", **o),
}


@pytest.mark.parametrize("cluster", ["id", "id + t"])
@pytest.mark.parametrize("name", FITS)
def test_by_default_it_is_nan_with_its_cause_and_the_others_are_untouched(name, cluster):
    m = FITS[name](panel(), cluster=cluster)
    assert confint(m, "one").isna().all(axis=None)
    assert CAUSE in str(confint(m, "one"))
    assert confint(m, "x").notna().all(axis=None)
    assert CAUSE not in str(confint(m, "x"))
    assert vcov(m)["one"].isna().all()
    test = linear_hypothesis(m, ["x", "one"])
    assert np.isnan(test.p_value)
    assert CAUSE in str(test)


@pytest.mark.parametrize("type", ["HC1", "HC3", "CR2"])
@pytest.mark.parametrize("name", FITS)
def test_a_named_type_keeps_its_number_with_the_caution(name, type):
    m = FITS[name](panel(), vcov=type, cluster="id")
    assert confint(m, "one").notna().all(axis=None)
    assert "too small" in str(confint(m, "one"))
    assert "too small" not in str(confint(m, "x"))


@pytest.mark.parametrize("type", [None, "HC1"])
def test_two_treated_clusters_are_ordinary_work(type):
    m = feols("y ~ x + two | id + t", panel(), vcov=type, cluster="id")
    assert confint(m).notna().all(axis=None)
    assert CAUSE not in str(summary(m))


@pytest.mark.parametrize("units", [8, 40])
def test_it_is_the_combination_that_counts_and_not_its_coefficients(units):
    d = panel(units).assign(region=lambda d: np.where(d.id == 0, "a", np.where(d.id % 2, "b", "c")))
    m = lm("y ~ region", d, cluster="id")
    assert confint(m).isna().all(axis=None)
    pairs = emmeans(m, "region").pairs().table
    assert pairs["SE"].isna().tolist() == [True, True, False]
    others = lm("y ~ region", d[d.id > 0], cluster="id").summary().coefficients.iloc[1]
    test = linear_hypothesis(m, "regionb = regionc")
    assert test.p_value == pytest.approx(others["Pr(>|t|)"])
    assert CAUSE not in str(test)
    limits = predict(lm("y ~ x + factor(id)", d, cluster="id"), d.head(2), interval="confidence")
    assert limits["lwr"].isna().all()
    assert CAUSE in str(limits)


def test_a_table_of_terms_loses_only_the_tests_that_need_it():
    table = anova(lm("y ~ x + factor(t) + one", panel(30), cluster="id"), type=2)
    assert table["Pr(>F)"].isna().tolist()[:3] == [False, False, True]
    assert CAUSE in str(table)


@pytest.mark.parametrize("times", [40, 1200])
def test_it_is_found_however_many_levels_cross_the_clusters(times):
    d = panel(8, times)
    m = feols("y ~ x + one + two | id + t", d, cluster="id")
    assert confint(m).isna().all(axis=1).tolist() == [False, True, False]
    assert "too small" in str(confint(m, "one", vcov="HC1", cluster="id"))


def test_it_is_found_where_the_correction_for_leverage_is_out_of_reach(monkeypatch):
    monkeypatch.setattr(crossings, "MAX_FLOPS", -1e9)
    limits = confint(lm("y ~ x + one", panel(), cluster="id"))
    assert "HC1 is used" in str(limits)
    assert limits.isna().all(axis=1).tolist() == [False, False, True]


@pytest.mark.parametrize("days", [[60], [60, 61, 62]])
def test_under_hac_a_day_or_a_short_run_has_no_error(days):
    d = panel().assign(event=lambda d: 1.0 * d.index.isin(days))
    m = lm("y ~ x + event", d, vcov="HAC")
    assert confint(m).isna().all(axis=1).tolist() == [False, False, True]
    assert CAUSE in str(confint(m, "event"))
    assert CAUSE not in str(confint(m, "x"))


def test_a_given_lag_keeps_its_number_with_the_caution():
    d = panel().assign(event=lambda d: 1.0 * (d.index == 60))
    for m in (lm("y ~ x + event", d), chunked("y ~ x + event", d)):
        limits = confint(m, vcov=vcov(m, lag=3))
        assert limits.notna().all(axis=None)
        assert "errors of event are too small" in str(limits)


@pytest.mark.parametrize("units", [12, 1100])
def test_an_event_study_has_no_errors_by_time(units):
    d = panel(units).assign(treated=lambda d: d.id % 2)
    m = feols("y ~ x + i(t, treated, ref = 4) | id + t", d, panel=("id", "t"), cluster="id")
    assert confint(m).notna().all(axis=None)
    for limits in (confint(m, vcov="HAC"), confint(m, cluster="id + t")):
        assert limits.isna().all(axis=1).tolist() == [False] + [True] * 9


@pytest.mark.parametrize("options", [{"cluster": "id"}, {"cluster": "id + t"}, {"vcov": "HAC"}])
def test_the_safeguards_survive_a_file_and_a_pickle(options, tmp_path):
    m = lm("y ~ x + one", panel(), **options)
    save(m, tmp_path / "m.json")
    for other in (load(tmp_path / "m.json"), pickle.loads(pickle.dumps(m))):
        np.testing.assert_allclose(confint(other), confint(m))
        assert (CAUSE in str(confint(other))) == (CAUSE in str(confint(m))) is True


def cohorts(rng, lone, paired, controls, times):
    """Serially correlated units. Some are cohorts by themselves, and some start in pairs."""
    starts = [*range(3, 3 + lone), *np.repeat(np.arange(paired) + 3 + lone, 2)]
    starts = np.array([*starts, *[np.inf] * controls])
    noise = rng.normal(size=(len(starts), times)).cumsum(axis=1)
    d = pd.DataFrame({"y": noise.ravel() + rng.normal(size=noise.size)})
    d = d.assign(id=d.index // times, t=d.index % times, cohort=starts.repeat(times))
    return feols("y ~ sunab(cohort, t, att = TRUE) | id + t", d, panel=("id", "t"))


def test_a_mean_of_several_single_clusters_is_scaled_up_for_their_part():
    m = cohorts(np.random.default_rng(3), lone=4, paired=8, controls=12, times=30)
    _, error, _, p = summary(m).coefficients.iloc[0, :4]
    assert "scaled up" in str(summary(m))
    assert linear_hypothesis(m, "ATT = 0").iloc[-1, -1] == pytest.approx(p)
    assert vcov(m).iloc[0, 0] == pytest.approx(error**2)
    assert 1.1 < error**2 / vcov(m, "CR2", cluster="id").iloc[0, 0] < 3
    assert "too small" in str(summary(m, vcov="HC1", cluster="id"))


def test_a_mean_of_nothing_but_single_clusters_has_no_error_however_many_they_are():
    m = cohorts(np.random.default_rng(3), lone=24, paired=0, controls=40, times=60)
    assert np.isnan(summary(m).coefficients.iloc[0, 1])
