"""HAC: its order of time, its gaps, and the estimate by cosines."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from support import assert_matches, reference

from lmpy import LmpyError, confint, feols, linear_hypothesis, lm, model_matrix, summary, vcov
from lmpy.covariance import cosines, serial
from lmpy.covariance.request import resolve_vcov

R = reference("clusters")


def monthly(n=125):
    rng = np.random.default_rng(3)
    d = pd.DataFrame(rng.normal(size=(n, 3)).cumsum(axis=0), columns=["y", "x", "z"])
    return d.assign(when=pd.date_range("1990", periods=n, freq="MS"), step=np.arange(n))


def influence(m):
    return np.linalg.pinv(model_matrix(m).to_numpy()) * m.residuals.to_numpy()


def bartlett(m, steps, lag):
    kernel = np.maximum(0, 1 - np.abs(steps[:, None] - steps) / (lag + 1))
    return influence(m) @ kernel @ influence(m).T


def by_definition(m, steps, count, row):
    """The corrected variance of a combination and its degrees of freedom, from n x n matrices."""
    x = model_matrix(m).to_numpy()
    angles = np.pi * np.outer(steps + 0.5, np.arange(1, count + 1)) / (steps.max() + 1)
    pull = row @ np.linalg.pinv(x)
    before = np.sqrt(2 / count) * np.cos(angles) * pull[:, None]
    after = before - x @ np.linalg.pinv(x) @ before
    variance = np.square(m.residuals.to_numpy() @ before).sum() * (pull @ pull) / (after**2).sum()
    overlap = before.T @ before
    df = np.trace(overlap) * (after**2).sum() / (overlap**2).sum()
    return variance, np.clip(df, 1, count)


@pytest.mark.parametrize("right", ["1", "x + z", "step", "x + I(step > 90)"])
@pytest.mark.parametrize("with_gaps", [False, True])
def test_cosines_by_their_definition(right, with_gaps, monkeypatch):
    monkeypatch.setattr(cosines, "LARGE_CELLS", 200)
    d = monthly().set_index("when")
    d = d[(d.step // 5) % 2 == 0] if with_gaps else d
    m = lm(f"y ~ {right}", d, vcov="HAC")
    rows, steps = np.eye(m.rank), d.step.to_numpy()
    variances, df = np.array([by_definition(m, steps, 6 if with_gaps else 10, r) for r in rows]).T
    np.testing.assert_allclose(np.diag(vcov(m)), variances)
    margins = np.diff(confint(m)).ravel() / 2
    np.testing.assert_allclose(margins, stats.t.ppf(0.975, df) * np.sqrt(variances))
    variance, df = by_definition(m, steps, 6 if with_gaps else 10, rows.sum(axis=0))
    test = linear_hypothesis(m, [rows.sum(axis=0)])
    assert (test.statistic, test.df[1]) == pytest.approx((m.coefficients.sum() ** 2 / variance, df))


def test_a_mean_has_the_plain_cosines_and_all_their_degrees_of_freedom():
    m = lm("y ~ 1", monthly(), vcov="HAC")
    angles = np.pi * np.outer(np.arange(125) + 0.5, np.arange(1, 11)) / 125
    row = summary(m).coefficients.iloc[0]
    assert row["Std. Error"] ** 2 == pytest.approx(
        np.square(influence(m) @ np.cos(angles)).sum() / 5
    )
    assert row["df"] == pytest.approx(10)


def test_a_joint_test_under_hac_does_not_depend_on_how_it_is_written():
    m = lm("y ~ x + step", monthly(), vcov="HAC")
    a, b = (linear_hypothesis(m, rows) for rows in (["x", "step"], ["x = 300 step", "x + step"]))
    assert (a.statistic, *a.df) == pytest.approx((b.statistic, *b.df))
    assert 1 < a.df[1] < 9


def test_pooling_a_long_series_for_its_moments_changes_next_to_nothing(monkeypatch):
    m, found = lm("y ~ x + step + I(step > 2800)", monthly(3000)), []
    for least in (10**6, 0):
        monkeypatch.setattr(cosines, "MIN_STRETCHES", least)
        found.append(np.diff(confint(m, vcov="HAC")))
    np.testing.assert_allclose(*found, rtol=1e-3)


def test_a_design_too_wide_for_its_moments_says_so(monkeypatch):
    monkeypatch.setattr(cosines, "MAX_MOMENT_CELLS", 0)
    d = monthly().set_index("when")
    found = resolve_vcov(lm("y ~ x", d[(d.step // 10) % 2 == 0]), "HAC")
    assert 3 < found.freedom.df < 6
    assert "not corrected for trends" in str(summary(found.model, vcov=found))


@pytest.mark.parametrize("options", [{"type": "HAC"}, {"lag": 2}])
def test_a_panel_gives_the_time_whatever_the_order_of_the_rows(options):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(240, 2)), columns=["y", "x"])
    d = d.assign(id=d.index // 40, t=d.index % 40)
    expected = vcov(lm("y ~ x + factor(id)", d), order_by="t", **options).loc["x", "x"]
    for rows in (d, d.sample(frac=1, random_state=0), d.set_index(["id", "t"])):
        m = feols("y ~ x | id", rows, panel=("id", "t"))
        assert vcov(m, **options).loc["x", "x"] == pytest.approx(expected)


@pytest.mark.parametrize("options", [{"type": "HAC"}, {"lag": 4}, {"lag": "auto"}])
def test_any_statement_of_time_gives_one_answer(options):
    d = monthly()
    d.loc[[7, 8, 40], "y"] = np.nan
    expected = vcov(lm("y ~ x", d), **options)
    mixed = d.dropna().sample(frac=1, random_state=1)
    for data, order_by in [
        (mixed.set_index("when"), None),
        (mixed.set_index(mixed.when.dt.date), None),
        (mixed.set_index("when").to_period("M"), None),
        (mixed.set_index(["step", "when"]), None),
        (mixed, "when"),
        (mixed, "~ step"),
        (mixed, mixed.step.sort_index()),
        (pl.from_pandas(mixed), "when"),
    ]:
        np.testing.assert_allclose(vcov(lm("y ~ x", data), order_by=order_by, **options), expected)
    dropped = lm("y ~ x", d.fillna(0), drop=[7, 8, 40])
    np.testing.assert_allclose(vcov(dropped, **options), expected)


@pytest.mark.parametrize("lag", [0, 3, 40])
def test_newey_west_keeps_the_gaps(lag, monkeypatch):
    monkeypatch.setattr(serial, "CACHED_CELLS", 0)
    d = monthly(900)
    d = d[(np.random.default_rng(0).random(900) < 0.7) & ~d.step.between(300, 650)]
    m = lm("y ~ x", d.set_index("when"))
    np.testing.assert_allclose(vcov(m, lag=lag), bartlett(m, d.step.to_numpy(), lag))
    closed = bartlett(m, np.arange(len(d)), lag)
    np.testing.assert_allclose(vcov(m, lag=lag, order_by=False), closed)


def test_rows_of_one_period_are_summed_and_uneven_numbers_only_sort():
    k = np.arange(1, 241)
    g = np.floor(np.sqrt(k * 1.7))
    d = pd.DataFrame({"g": g, "x": np.sin(k) + np.cos(g), "z": np.cos(k**2)})
    m = lm("y ~ x + z", d.assign(y=d.x + np.sin(g**2) + np.sin(k**3)))
    assert_matches(vcov(m, lag=2, order_by="g"), R["Driscoll-Kraay"])
    assert resolve_vcov(m, vcov(m, lag=2, order_by="g")).freedom.df == 19
    assert_matches(vcov(m, lag=3, order_by="x"), R["ordered by x"])


def test_the_printout_says_how_time_was_read():
    m = lm("y ~ x", monthly().drop([5, 9]).set_index("when"))
    said = "lag 2 over 123 periods by the index, each month, keeping 2 gaps, with 121 degrees"
    assert said in str(summary(m, vcov=vcov(m, lag=2)))


def test_bad_times():
    d = monthly()
    m = lm("y ~ x", d.assign(gappy=d.when.where(d.step != 4), same=1))
    for options, message in [
        ({"order_by": "gappy"}, "missing from gappy in row 4"),
        ({"order_by": "same"}, "two periods"),
        ({"order_by": 3}, "must name a column"),
        ({"order_by": "step", "type": "HC1"}, "order_by= is for"),
    ]:
        with pytest.raises(LmpyError, match=message):
            vcov(m, **options)
    with pytest.raises(LmpyError, match="several levels of dates"):
        vcov(lm("y ~ x", d.set_index(["when", d.when + pd.Timedelta(days=1)])), "HAC")
