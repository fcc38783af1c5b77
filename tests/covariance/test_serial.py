"""HAC: its order of time, its gaps, and the estimate by cosines."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from support import assert_matches, reference

from lmpy import LmpyError, confint, linear_hypothesis, lm, model_matrix, summary, vcov
from lmpy.covariance import newey_west, serial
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


def test_cosines_by_their_definition(monkeypatch):
    monkeypatch.setattr(serial, "LARGE_CELLS", 200)
    m = lm("y ~ x + z", monthly())
    angles = np.pi * np.outer(np.arange(125) + 0.5, np.arange(1, 11)) / 125
    components = influence(m) @ np.cos(angles) * np.sqrt(2)
    expected = components @ components.T / 10
    np.testing.assert_allclose(vcov(m, "HAC"), expected)
    margins = np.diff(confint(m, vcov="HAC")).ravel() / 2
    np.testing.assert_allclose(margins, stats.t.ppf(0.975, 10) * np.sqrt(expected.diagonal()))
    b = m.coefficients.to_numpy()[1:]
    test = linear_hypothesis(m, ["x", "z"], vcov="HAC")
    f = b @ np.linalg.solve(expected[1:, 1:], b) / 2 * 9 / 10
    assert (test.statistic, *test.df) == pytest.approx((f, 2, 9))


def test_gaps_cost_the_cosines_degrees_of_freedom():
    d = monthly().set_index("when")
    found = resolve_vcov(lm("y ~ x", d[(d.step // 10) % 2 == 0]), "HAC")
    assert "6 equal-weighted cosines" in found.kind
    assert 3 < found.freedom.df < 6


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
    monkeypatch.setattr(newey_west, "CACHED_CELLS", 0)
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
