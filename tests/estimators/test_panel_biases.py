"""The cautions on staggered adoption and on a lag of the response come only when they apply."""

import re

import numpy as np
import pandas as pd
import pytest

from lmpy import feols, lm

PANEL = ("id", "t")


def panel(units=30, times=10):
    rng, (unit, time) = np.random.default_rng(0), np.divmod(np.arange(units * times), times)
    d = pd.DataFrame({"id": unit, "t": time, "g": unit % 2, "start": 3 + 2 * (unit % 5)})
    d["x"], d["coin"] = rng.normal(size=len(d)), rng.integers(0, 2, len(d))
    d["on"], d["since"] = 1 * (d.t >= d.start), np.where(d.start > 9, -1, d.t - d.start)
    d["y"] = d.on * (d.since + 1) + d.id / 9 + rng.normal(size=len(d)) / 9
    d["before"] = d.groupby("id").y.shift()
    d["month"] = pd.date_range("2020", periods=12, freq="MS").strftime("%b")[d.t % 12]
    d["law"], d["treated"] = np.where(d.on, "in force", "none"), 1 * (d.id < 10)
    return d.sample(frac=0.95, random_state=0)


def causes(model, name=None):
    return [caution.cause for caution in model.confint(name).cautions]


@pytest.mark.parametrize(
    ("fit", "formula", "name"),
    [
        (feols, "y ~ x + on | id + t", "on"),
        (feols, "y ~ x + on | month + id", "on"),
        (feols, "y ~ x + law | id + g^t", "lawnone"),
        (feols, "y ~ x + I(t >= start) + factor(t) | id", "I(t >= start)TRUE"),
        (feols, "y ~ x + on:treated | id[t] + t", "on:treated"),
        (feols, "y ~ x + i(since, ref = -1) | id + t", "since::2"),
        (lm, "y ~ x + on + factor(id) + C(t)", "on"),
    ],
)
def test_staggered_adoption_is_tied_to_the_treatment(fit, formula, name):
    m = fit(formula, panel())
    assert "staggered adoption" in causes(m, name)
    assert "staggered adoption" not in causes(m, "x")


@pytest.mark.parametrize("rows", ["id >= 0", "start < 10"])
@pytest.mark.parametrize("formula", ["y ~ on | id + t", "y ~ law + factor(id) + factor(t)"])
def test_the_remedy_for_staggered_adoption_runs_and_is_right(rows, formula):
    data = panel().query(rows)
    (text,) = map(str, feols(formula, data).confint().cautions)
    data = data.assign(cohort=eval(text.split("cohort is ")[1][:-1], {"data": data, "np": np}))
    term, subset = re.search(r"sunab\(.*?\)", text)[0], re.search(r'subset="(.*?)"', text)
    m = feols(f"y ~ {term} | id + t", data, subset=subset and subset[1])
    treated = data.loc[m.residuals.index].query("on == 1")
    assert m.coefficients["ATT"] == pytest.approx(treated.since.mean() + 1, abs=0.2)
    assert not causes(m)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ treated:I(t > 4) | id + t",
        "y ~ coin | id + t",
        "y ~ on | id",
        "y ~ on + before | t",
        "y ~ sunab(start, t) | id + t",
        "y ~ l(x) + x | id + t",
        "I(y/x) ~ l(x) | id",
        "d(y) ~ 1 | t | d(l(y)) ~ l(y, 2)",
        "y ~ 1 | id | l(y) ~ l(on)",
    ],
)
@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
def test_other_models_have_neither_caution(formula):
    m = feols(formula, panel(), panel=PANEL)
    assert not {"staggered adoption", "lagged response"} & set(causes(m))


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        ("y ~ x + l(y, 1:2) | id + t", "l(y, 2)"),
        ("d(y) ~ x + l(y) | id", "l(y)"),
        ("exp(y/9) ~ x + l(exp(y/9)) + factor(id)", "l(exp(y/9))"),
        ("y ~ x + before | id", "before"),
    ],
)
def test_a_lag_of_the_response_is_cautioned_with_a_remedy_that_runs(formula, name):
    m = feols(formula, data := panel(), panel=PANEL, vcov="const")
    assert (causes(m, name), causes(m, "x")) == (["lagged response"], [])
    remedy = re.search(r"feols\(.*\)\)", str(m.confint(name).cautions[0]))[0]
    assert len(eval(remedy, {"feols": feols, "data": data}).coefficients) == 2


@pytest.mark.parametrize("names", [lambda unit: unit, lambda unit: unit.map("s{}x".format)])
def test_the_units_are_not_taken_for_the_periods(names):
    d = panel().assign(year=lambda d: d.t + 1980, state=lambda d: names(d.id))
    d["spell"] = 1 * ((d.t - 5).abs() < 4 - d.id // 8)
    assert not causes(feols("y ~ spell | state + year", d))
    assert not causes(feols("y ~ on | state + year", d, subset="t %in% c(3, 7)"))


@pytest.mark.parametrize("shape", [(30, 40), (40, 12)])
@pytest.mark.parametrize("rule", ["id < 3 and t > 6", "id > 25 and t > 6", "id < 9 and t < 6"])
def test_one_date_is_never_staggered_whatever_the_shape_and_names(shape, rule):
    d = panel(*shape).assign(on=lambda d: 1 * d.eval(rule), a=lambda d: d.id, b=lambda d: d.t)
    for factors in ("id + t", "a + b", "b + a"):
        assert not causes(feols(f"y ~ on | {factors}", d))


def test_the_remedy_names_the_time_in_a_long_panel():
    d = panel(12, 40).assign(on=lambda d: 1 * (d.t > 10 + 3 * d.id))
    assert "sunab(cohort, t," in str(feols("y ~ on | id + t", d).confint())


def test_a_shifted_column_is_found_in_lm():
    assert causes(lm("y ~ before + factor(id)", panel()), "before") == ["lagged response"]


def test_a_long_panel_needs_no_caution():
    d = panel(5, 400).assign(y=lambda d: d.x)
    assert not causes(feols("y ~ l(y) | id", d, panel=PANEL))
