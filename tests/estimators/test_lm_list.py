"""lm_list against lm on each group's rows, and against nlme."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from panel_support import deaths, random_panel
from support import assert_matches, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, LmResult, lm, lm_list

same = partial(np.testing.assert_allclose, rtol=1e-7, atol=1e-9)


@pytest.fixture(params=["together", "in turn"])
def path(request, monkeypatch):
    if request.param == "in turn":
        monkeypatch.setattr("lmpy.estimators.by_group.fits._MAX_BATCHED_WORK", 0)


def test_coefficients_equal_nlme(path):
    assert_matches(lm_list("y ~ x + z | g", deaths()).coef(), reference("panels")["lm_list"])


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("seed", range(4))
def test_each_group_equals_lm(seed, path):
    d = random_panel(seed).assign(k=lambda d: 1.0 * (d.g == "p"))
    formula = ["y ~ x + k", "y ~ 0 + x + k", "y ~ x * k + offset(z)", "y ~ 1"][seed]
    options = {"weights": "w"} if seed % 2 else {"subset": "z > -1"}
    fits = lm_list(f"{formula} | a", d, **options)
    tidy, glance, limits = fits.tidy(conf_int=True), fits.glance(), fits.confint(level=0.9)
    for label in glance.group[glance.nobs > 0][::3]:
        m, own = lm(formula, d[d.a == label], **options), fits[label]
        same(fits.coefficients.loc[label], m.coefficients)
        same(tidy[tidy.group == label].iloc[:, 2:], m.tidy(conf_int=True).iloc[:, 1:])
        same(glance[glance.group == label].iloc[:, 1:], m.glance())
        same(limits.loc[label], m.confint(level=0.9))
        same(fits.residuals[m.residuals.index], m.residuals)
        same(fits.predict(d)[d.a == label], m.predict(d[d.a == label]))
        same(own.hatvalues(), m.hatvalues())
        pd.testing.assert_series_equal(own.fitted_values, m.fitted_values)
        assert own.counts.n_dropped == m.counts.n_dropped


def test_groups_share_their_columns():
    d = deaths()
    fits = lm_list("y ~ scale(x) + factor(t) | g", d, subset="g %in% c('m', 'n')")
    d["s"] = (d.x - d.x.mean()) / d.x.std()
    same(fits["m"].coefficients, lm("y ~ s + factor(t)", d[d.g == "m"]).coefficients)
    assert list(fits) == ["m", "n"]
    assert isinstance(fits["m"], LmResult)
    same(fits["n"].update("y ~ z").coefficients, lm("y ~ z", d[d.g == "n"]).coefficients)


def test_an_ill_conditioned_group_keeps_its_digits(path):
    d, formula = deaths(), "y ~ t + I(t^2) + I(t^3)"
    same(
        lm_list(f"{formula} | g", d)["m"].deviance(), lm("y ~ poly(t, 3)", d[d.g == "m"]).deviance()
    )


@pytest.mark.filterwarnings("ignore:.*response.* is constant")
def test_groups_of_very_different_sizes_keep_their_digits(path):
    d = deaths().head(28).copy()
    d[["x", "y"]] *= np.repeat([[1e12, 1e10], [1e-6, 1e-6], [1, 0], [0, 1]], 7, axis=0)
    d[["x", "y"]] += np.repeat([[0, 0], [0, 0], [0, 0.1], [1.7e9, 0]], 7, axis=0)
    d.loc[d.id == "ca", "x"] += d.t
    fits = lm_list("y ~ x | id", d)
    for (label, rows), (_, table) in zip(d.groupby("id"), fits.tidy().groupby("group")):
        same(table.iloc[:, 2:], lm("y ~ x", rows).tidy().iloc[:, 1:], rtol=1e-9, atol=1e-16)
        same(fits[label].r_squared, lm("y ~ x", rows).r_squared)


def test_small_singular_and_empty_groups_are_named_and_stop_nothing():
    d = deaths().head(35).iloc[6:].copy()
    d.loc[d.id == "az", "x"], d.loc[d.id == "ar", "y"] = 0.3, np.nan
    with pytest.warns(LmpyWarning) as caught:
        fits = lm_list("y ~ x | id", d)
    assert [str(one.message).split(": ")[1] for one in caught] == ['id "al", "ar".', 'id "az".']
    assert fits.coef().isna().sum(axis=1).to_dict() == {"al": 1, "ar": 2, "az": 1, "ca": 0, "co": 0}
    assert 'id "az"' in str(fits)
    assert 'id "az"' in str(fits.summary())
    assert list(fits) == ["al", "az", "ca", "co"]
    with pytest.raises(LmpyError, match='no fit for id "ar"'):
        fits["ar"]
    assert fits.predict(d)[d.id == "ar"].isna().all()


@pytest.mark.filterwarnings("ignore:Some coefficients are NaN")
def test_an_empty_group_stops_no_save(tmp_path):
    d = deaths().head(21).assign(y=lambda d: d.y.mask(d.id == "az"))
    fits = lm_list("y ~ x | id", d, vcov="HC3")
    fits.save(tmp_path / "fits.json")
    pd.testing.assert_frame_equal(lmpy.load(tmp_path / "fits.json").tidy(), fits.tidy())


def test_constant_and_perfect_groups_are_named(path):
    d = deaths().head(21).copy()
    d.loc[d.id == "al", "y"], d.loc[d.id == "az", "y"] = 0.3, 0.1 + 3 * d.x
    with pytest.warns(LmpyWarning) as caught:
        fits = lm_list("y ~ x | id", d)
    constant, perfect = (str(one.message) for one in caught)
    assert constant.endswith('constant: id "al".') and perfect.endswith('perfect: id "az".')
    assert fits.tidy().notes == fits.confint().notes == [constant, perfect]


def test_notes_reach_limits_and_predictions():
    d = deaths().assign(day=lambda d: pd.to_datetime(d.t.astype(str), format="%Y"))
    fits = lm_list("y ~ day | h", d)
    for vcov in (None, "HC3"):
        assert "day is in days" in str(fits.confint(vcov=vcov))
    for new in (None, d):
        assert "HC3" in str(fits.predict(new, interval="confidence", vcov="HC3"))
    assert 'data = d[h == "low",' in str(fits["low"].update("y ~ x"))


def test_options_go_to_each_group():
    d = deaths().sample(frac=1, random_state=0)
    fits, m = lm_list("y ~ x | h", d, na_action="exclude"), lm("y ~ x", d[d.h == "low"])
    same(fits.confint(cluster="id").loc["low"], m.confint(cluster="id"))
    same(fits.tidy(vcov="HC3").iloc[2:, 2:], m.tidy(vcov="HC3").iloc[:, 1:])
    same(fits.update(vcov="HC1").glance().iloc[1:, 1:], m.glance(vcov="HC1"))
    same(fits.update(cluster=d.id.to_numpy())["low"].vcov(), m.vcov(cluster="id"))
    same(fits.predict(se_fit=True)[d.h == "low"], m.predict(se_fit=True))
    new = pd.DataFrame({"x": [1.0, 2, 3], "h": ["low", "mid", "high"]}, [5, 5, 1])
    with pytest.warns(LmpyWarning, match='h is "mid"'):
        found = fits.predict(new, interval="prediction")
    same(found.iloc[:1], m.predict(new[:1], interval="prediction"))
    assert found["fit"].isna().tolist() == [False, True, False]


def test_labels_keep_their_type_and_combine():
    fits = lm_list("y ~ x | h^t", deaths())
    assert fits.coef().index.names == ["h", "t"]
    same(fits["low", 1988].coefficients, fits.coef().loc["low", 1988])
    by_year = fits.update(". ~ . | t")
    same(by_year["1984"].coefficients, by_year[1984].coefficients)
    assert 1990 not in by_year
    with pytest.raises(LmpyError, match="1990 is not a group"):
        by_year[1990]
    with pytest.raises(LmpyError, match="one grouping"):
        lm_list("y ~ x | h + t", deaths())


def test_a_pickle_keeps_each_groups_rows():
    d = deaths().assign(x=lambda d: d.x.mask(d.t == 1984))
    fits = lm_list("y ~ x | id", d, subset="g == 'm'", weights=d.w, na_action="exclude")
    copy = pickle.loads(pickle.dumps(fits))
    pd.testing.assert_series_equal(copy.residuals, fits.residuals)
    pd.testing.assert_series_equal(copy["mn"].cooks_distance(), fits["mn"].cooks_distance())
    pd.testing.assert_frame_equal(copy.update(". ~ 1").coef(), fits.update(". ~ 1").coef())


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}], ids=str)
def test_save_load_and_tabulate(options, tmp_path):
    d = deaths()
    fits = lm_list("y ~ poly(x, 2) | h", d, **options)
    fits.save(tmp_path / "fits.json")
    loaded = lmpy.load(tmp_path / "fits.json")
    pd.testing.assert_frame_equal(loaded.tidy(conf_int=True), fits.tidy(conf_int=True))
    same(loaded.predict(d), fits.fitted_values)
    assert str(loaded["low"].summary().coefficients) == str(fits["low"].summary().coefficients)
    assert str(lmpy.model_table(fits)).splitlines()[1].split() == ["high", "low"]
