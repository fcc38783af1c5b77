"""feols against lm with the dummies written out, and against fixest."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from panel_support import deaths, ragged, random_panel
from support import assert_matches, reference, with_wald_p_values

import lmpy
from lmpy import LmpyError, LmpyWarning, feols, fixef, lm
from lmpy.linalg import level_system

R = reference("panels")
same = partial(np.testing.assert_allclose, rtol=1e-8, atol=1e-9)
PANEL = ("id", "t")


def both(d, slopes, factors, **options):
    dummies = [f"factor(paste({f.replace('^', ', ')}))" for f in factors]
    written = lm(f"y ~ {' + '.join(dummies)} + {slopes}", d, **options)
    return feols(f"y ~ {slopes} | {' + '.join(factors)}", d, **options), written


@pytest.mark.parametrize("seed", range(24))
def test_random_panels_equal_lm_with_dummies(seed, level_solver):
    d = random_panel(seed)
    factors = [["a", "b"], ["b", "a"], ["a", "b", "c"], ["a"], ["a", "c^g"], ["c", "b", "a"]]
    factors = factors[seed // 2 % 6]
    options = {"weights": "w"} if seed % 3 else {"offset": "e"}
    m, written = both(d, "x + z" if "c^g" in factors else "x + g * z", factors, **options)
    counted = m.frame.counted
    same(m.coefficients, written.coefficients[m.coefficients.index])
    same(m.residuals.iloc[counted], written.residuals.iloc[counted])
    same(m.fitted_values.iloc[counted], written.fitted_values.iloc[counted])
    same(m.predict(d.loc[m.residuals.index[counted]]), m.fitted_values.iloc[counted])
    same([m.r_squared, m.nobs()], [written.r_squared, written.nobs()])
    if level_solver != "dense" and len(factors) > 2:
        assert 0 <= written.df_residual - m.df_residual <= 3
        return
    table = m.summary().coefficients
    same(table, written.summary().coefficients.loc[table.index])
    measures = ["adj_r_squared", "sigma", "aic", "bic", "df_residual"]
    same(m.glance()[measures], written.glance()[measures])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("cluster", ["a", "c", "I(a %/% 3)"])
def test_default_clustered_errors_equal_those_of_lm(seed, cluster):
    d = random_panel(seed).assign(k=lambda d: d.a // 3 * 2 + (d.z > 0))
    factors = [["a"], ["a", "c"], ["a", "c", "k"]][seed % 3]
    m, written = both(d, "x + z", factors, cluster=cluster, weights="w" if seed > 2 else None)
    same(m.confint(), written.confint(["x", "z"]), rtol=1e-6)


@pytest.mark.parametrize("type", ["HC0", "HC1", "HC2", "HC3"])
def test_robust_errors_equal_those_of_lm_without_singletons(type):
    d = ragged()
    m = feols("y ~ x + z | id + t", d, weights="w")
    written = both(d[d.duplicated("id", keep=False)], "x + z", ["id", "t"], weights="w")[1]
    same(m.vcov(type), written.vcov(type).loc[["x", "z"], ["x", "z"]])
    assert m.nobs() == len(d)
    assert m.summary().singletons == 2
    assert "2 of the rows" in str(m)


FIXEST = {
    "by_id": ("y ~ x + z | id + t", {}),
    "by_t": ("y ~ x + z | id + t", {"cluster": "t"}),
    "by_g": ("y ~ x + z | id + t", {"cluster": "g", "weights": "w"}),
    "by_h": ("y ~ x + z | id", {"cluster": "h"}),
    "two_ways": ("y ~ x + z | id + t", {"cluster": ["id", "t"]}),
    "indefinite": ("y ~ i(t, x, ref = 1984) | id + t", {"cluster": ["id", "t"]}),
    "combined": ("y ~ x + z | id + h^t", {}),
    "all_nested": ("y ~ x + z | id + g^h", {"cluster": "g"}),
    "one_nested": ("y ~ x + z | id + g", {"cluster": "g"}),
    "pooled": ("y ~ x + z", {"cluster": "id + t"}),
    "hetero": ("y ~ x + z | id + t", {"cluster": None}),
    "lags": ("d(y) ~ l(x, -1:1) + f(z) + d(z, 2) | t", {}),
    "event": ("y ~ i(t, x, ref = 1984) | id + t", {}),
    "dummies": ("y ~ i(t, ref = c(1982, 1985)) + x | id", {}),
    "first_level": ("y ~ i(t) + x | id", {}),
    "crossed": ("y ~ i(t, h, ref = 1982, ref2 = 'low') | id + t", {}),
    "subset": ("y ~ i(t, x, ref = 1986) | id + t", {"subset": "t > 1983"}),
    "instrument": ("y ~ w | id + t | z ~ x", {}),
}


@pytest.mark.parametrize("key", FIXEST)
def test_hc1_tables_equal_fixest(key, solver):
    formula, options = FIXEST[key]
    d = deaths()[np.arange(1, 337) % 11 != 0] if key == "lags" else ragged()
    options = {"vcov": "HC1", "cluster": "id"} | options
    m = feols(formula, d.sample(frac=1, random_state=1), panel=PANEL, **options)
    table = with_wald_p_values(m.summary()) if key == "instrument" else m.summary().coefficients
    assert_matches(table, R[key], 1e-6)


def test_printout_effects_and_measures_equal_fixest():
    m = feols("y ~ x + z | id + t", deaths())
    assert_matches(m, R["printout"])
    assert_matches(fixef(m)["id"], R["fixef_id"])
    assert_matches(m.fixef()["t"], R["fixef_t"])
    assert_matches([m.r_squared, m.adj_r_squared, m.summary().within_r_squared], R["within"])
    assert_matches(m.confint(cluster="id"), R["cr2"], 1e-6)
    assert str(m.summary(cluster="id")).splitlines()[6].endswith("***")


def test_a_long_chain_is_solved_exactly():
    rng = np.random.default_rng(0)
    worker = np.repeat(np.arange(6000), 4)
    firm = worker // 2 + (np.arange(24_000) % 8 == 0)
    x, effects = rng.normal(size=24_000) + firm, np.cumsum(rng.normal(size=3001))
    d = pd.DataFrame({"x": x, "y": 2 * x + effects[firm] + np.sin(worker), "a": worker, "b": firm})
    m = feols("y ~ x | a + b", d)
    same(m.coefficients, [2], rtol=1e-11)
    assert np.abs(m.residuals).max() < 1e-9
    assert m.df_residual == 24_000 - 1 - (6000 + 3001 - 1)
    with pytest.raises(LmpyError, match="leverage"):
        m.vcov("HC3")
    assert "their mean leverage" in str(m.update("cos(x) ~ .").summary(cluster="a"))


def matched(periods, firms):
    """6,000 workers, who are in a random firm in each period."""
    rng = np.random.default_rng(0)
    worker, t = np.divmod(np.arange(6000 * periods), periods)
    d = pd.DataFrame(rng.normal(size=(len(t), 3)), columns=["y", "x", "z"])
    return d.assign(a=worker, b=rng.integers(firms, size=len(t)), t=t, w=1 + t / 100)


@pytest.mark.parametrize(
    ("periods", "firms", "absorbed", "weights"),
    [(2, 3000, "a + b", None), (3, 1200, "a[t] + b", None), (3, 1, "a[t] + t", "w")],
)
def test_mean_leverage_gives_independent_errors_their_size(periods, firms, absorbed, weights):
    m = feols(f"y ~ x | {absorbed}", matched(periods, firms), weights=weights, cluster="a")
    assert "their mean leverage" in str(m)
    same(np.sqrt(m.vcov()), np.sqrt(m.vcov("const")), rtol=0.05)


def test_the_test_of_instruments_allows_for_mean_leverage_as_the_first_stage_does():
    m = feols("y ~ 1 | a + b | I(x + z / 10) ~ z", matched(2, 3000), cluster="a")
    same(m.summary().first_stage_f, m.first_stage().tidy()["statistic"].item() ** 2)


def test_a_factor_nested_beside_slopes_costs_no_degrees_of_freedom():
    d = matched(3, 1).assign(b=lambda d: d.a // 2)
    assert feols("y ~ x | a[t] + b", d).df_residual == feols("y ~ x | a[t]", d).df_residual


def test_residuals_are_kept_where_the_bound_leaves_no_degrees_of_freedom():
    d = matched(3, 1).assign(b=lambda d: d.a, u=lambda d: 2 * d.t)
    same(feols("y ~ x | a[t] + b[u]", d).residuals, feols("y ~ x | a[t]", d).residuals)


@pytest.mark.parametrize("shape", ["unequal weights", "a chain from a core", "age, period, cohort"])
def test_hard_designs_leave_no_effects_in_the_residuals(shape):
    rng = np.random.default_rng(0)
    a, j = np.divmod(np.arange(40_000), 4)
    d = pd.DataFrame({"a": a, "b": a + (j > 1), "c": 0, "w": 1.0, "x": rng.normal(size=len(a))})
    if shape == "unequal weights":
        d["w"] = np.exp(3 * rng.normal(size=len(a)))
    elif shape == "a chain from a core":
        d["b"] = np.where(a < 7000, rng.integers(0, 2500, len(a)), d.b - 4501)
    else:
        d["a"], d["b"] = a % 700, (7 * a + j) % 650
        d["c"] = d.a + d.b
    effects = np.cumsum(rng.normal(size=d.b.max() + 1))[d.b] + np.sin(d.a) + np.cos(d.c)
    m = feols("y ~ x | a + b + c", d.assign(y=d.x + effects), weights="w")
    assert np.abs(m.residuals).max() < 1e-7


@pytest.mark.parametrize("level_solver", ["factored"], indirect=True)
def test_failure_to_converge_is_an_error(level_solver, monkeypatch):
    monkeypatch.setattr(level_system, "_RIDGE", 100.0)
    with pytest.raises(LmpyError, match="did not converge"):
        feols("y ~ x | a + b + c", random_panel(1))


def test_a_remainder_is_judged_against_the_whole_column_as_in_lm():
    d = random_panel(3).assign(k=lambda d: 1e6 * np.sin(d.a) + d.x + 1e-4 * d.e)
    with pytest.warns(LmpyWarning, match="k was dropped"):
        m, written = both(d, "x + k + z", ["a", "b"])
    assert np.isnan(m.coefficients["k"])
    same(m.coefficients, written.coefficients[["x", "k", "z"]])
    same(m.sigma(), written.sigma())


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_an_absorbed_regressor_is_nan_and_named(scale, level_solver):
    d = random_panel(3)
    d["k"] = scale * (1e3 + np.sin(d.a) + d.b.str[1:].astype(int) / 7)
    with pytest.warns(LmpyWarning, match="absorb k"):
        m = feols("y ~ k + x + I(x + k / max(k)) + I(z * s) | a + b", d, env={"s": scale})
    plain = feols("y ~ x + z | a + b", d)
    same(
        m.coefficients * [1, 1, 1, scale],
        [np.nan, plain.coefficients["x"], np.nan, plain.coefficients["z"]],
    )
    assert m.df_residual == plain.df_residual
    assert "absorb k" in str(m)
    same(m.predict(d), plain.predict(d))
    with pytest.warns(LmpyWarning, match="no such combination"):
        assert m.predict(d.head(2).assign(k=d.k * 1.5, x=0.0)).isna().all()


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_rounding_of_the_sweep_is_no_near_dependence(weights):
    rng, row = np.random.default_rng(0), np.arange(9000)
    d = pd.DataFrame(rng.normal(size=(9000, 4)), columns=["y", "x", "z", "e"])
    d = d.assign(id=row // 3, t=row % 3, rare=row < 12, w=1 + row % 5)
    d["big"] = d.x + 1e6 * np.sin(d.id)
    for exact in ("t:rare", "big + x", "big + z + I(x + z)"):
        m = feols(f"y ~ {exact} | id + t", d, weights=weights)
        assert m.coefficients.isna().tolist()[-2:] == [False, True]
    with pytest.warns(LmpyWarning, match="nearly, but not exactly"):
        feols("y ~ x + I(x + 1e-9 * e) | id + t", d, weights=weights)


def test_a_large_mean_costs_no_digits():
    d = deaths().assign(k=lambda d: np.round(10 * d.z))
    m, far = feols("y ~ k | id + t", d), feols("y ~ I(k + 1.7e12) | id + t", d)
    same(far.summary().coefficients, m.summary().coefficients)


def test_predictions_that_the_data_does_not_determine_are_nan():
    d = pd.DataFrame({"a": list("ppqqrrss") * 2, "b": [1, 2, 1, 2, 3, 4, 3, 4] * 2})
    m = feols("y ~ x | a + b", d.assign(x=np.arange(16.0) ** 2, y=np.sin(np.arange(16))))
    new = pd.DataFrame({"a": ["p", "p", "new", None, "q"], "b": [2, 3, 1, 1, 1]}, [7, 7, 3, 2, 1])
    with pytest.warns(LmpyWarning) as caught:
        found = m.predict(new.assign(x=[1, 1, 1, 1, np.nan]))
    assert found.isna().tolist() == [False, True, True, True, True]
    assert found.index.equals(new.index)
    assert ['a is "new"' in str(caught[0].message), "no such" in str(caught[1].message)] == [1, 1]
    same(m.predict({"a": ["p"], "b": pd.Categorical(["2"]), "x": [1]}), found.iloc[0])
    assert fixef(m)["b"][[1, 3]].tolist() == [0, 0]


def test_effects_add_up_to_the_fitted_values():
    d = random_panel(5).dropna()
    m = feols("y ~ x | c^g + a + b", d)
    found = fixef(m)
    total = found["c^g"][list(zip(d.c, d.g))].to_numpy() + found["a"][d.a].to_numpy()
    same(total + found["b"][d.b].to_numpy() + d.x * m.coefficients["x"], m.fitted_values)


TIMES = {
    "years": lambda t: t,
    "biennial": lambda t: 2 * t,
    "quarters": lambda t: t / 4,
    "text": lambda t: t.astype(str),
    "labels": lambda t: pd.Categorical.from_codes(t - 1982, list("gfedcba")),
    "months": lambda t: pd.to_datetime({"year": 2020, "month": t - 1981, "day": 1}),
    "month ends": lambda t: pd.DatetimeIndex(pd.date_range("2020", periods=7, freq="ME"))[t - 1982],
    "last working days": lambda t: pd.date_range("2020-04", periods=7, freq="BME")[t - 1982],
    "working days": lambda t: pd.bdate_range("2024-01-05", periods=7)[t - 1982],
    "weeks": lambda t: pd.to_datetime(7 * t, unit="D"),
}


@pytest.mark.parametrize("kind", TIMES)
def test_lags_respect_units_and_gaps(kind):
    d = ragged().query("t != 1985").sample(frac=1, random_state=2)
    before = d[["id", "t", "x"]].assign(t=d.t + 1).rename(columns={"x": "before"})
    expected = feols("y ~ before | id", d.merge(before, how="left"))
    m = feols("y ~ l(x) | id", d.assign(t=TIMES[kind](d.t)).set_index(["id", "t"]), panel=PANEL)
    same(m.coefficients, expected.coefficients)
    assert m.nobs() == expected.nobs()
    assert not m.confint().cautions


@pytest.mark.parametrize("formula", ["y ~ x | id + t", "y ~ x", "y ~ 1 | id | x ~ z"])
def test_a_panel_clusters_by_its_unit_unless_asked_otherwise(formula, tmp_path):
    d = ragged()
    m, clustered = feols(formula, d, panel=PANEL), feols(formula, d, cluster="id")
    lmpy.save(m, tmp_path / "m.json")
    copies = [m, m.update(tol=1e-8), pickle.loads(pickle.dumps(m)), lmpy.load(tmp_path / "m.json")]
    for one in (*copies, m.update(vcov="CR2")):
        same(one.confint(), clustered.confint())
    for request in ({"vcov": "const"}, {"vcov": "HC1"}, {"cluster": "t"}):
        same(m.update(**request).vcov(), feols(formula, d, **request).vcov())
    same(m.update(panel=None).vcov(), feols(formula, d).vcov())


def test_subset_weights_and_offset_can_use_lags():
    d = deaths().assign(before=lambda d: d.groupby("id").x.shift())
    given = {"subset": "{} > 0.2", "weights": "1/{}", "offset": "{}^2"}
    lagged, plain = (
        feols("y ~ z | id", d, panel=PANEL, **{k: text.format(v) for k, text in given.items()})
        for v in ("l(x)", "before")
    )
    for one in (lagged, lagged.update(". ~ ."), pickle.loads(pickle.dumps(lagged))):
        same(one.confint(), plain.confint())
    with pytest.warns(LmpyWarning, match="never saw"):
        same(lagged.predict(d), plain.predict(d))


@pytest.mark.parametrize(
    ("formula", "options", "count"),
    [
        ("y ~ x + sw(z, w) | id", {}, 2),
        ("y ~ x | csw0(id, t)", {}, 3),
        ("y ~ mvsw(x, z) | id", {}, 4),
        ("y ~ x | id", {"split": "~h"}, 2),
    ],
)
def test_several_models_are_refused_with_a_loop_that_runs(formula, options, count):
    with pytest.raises(LmpyError, match="loop") as error:
        feols(formula, deaths(), **options)
    scope = {"feols": feols, "data": deaths(), "formula": formula}
    exec(str(error.value).splitlines()[1].strip(), scope)
    assert len(scope["fits"]) == count
    with pytest.raises(TypeError, match="'cluster'"):
        feols("y ~ x", deaths(), clusters="id")


def test_lags_look_past_the_subset_and_work_on_new_rows():
    d = deaths()
    m = feols("y ~ l(log(x)) + I(d(z)^2) | id", d, panel=PANEL, subset="t > 1984")
    assert m.nobs() == 4 * 48
    same(m.predict(d)[d.t > 1984], m.fitted_values)
    assert m.predict(d)[d.t == 1982].isna().all()
    same(feols(m.formula, pl.from_pandas(d), panel="~id + t", subset="t > 1984").coef(), m.coef())


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (". ~ . + z", "y ~ x + z | id + t"),
        ("~ . | . - t + h^t", "y ~ x | id + h^t"),
        ("log(.) ~ . | 0", "log(y) ~ x"),
        (". ~ . | . | z ~ w", "y ~ x | id + t | z ~ w"),
    ],
)
def test_update_changes_any_part(change, expected):
    m = feols("y ~ x | id + t", deaths(), cluster="id").update(change)
    assert m.formula == expected
    same(m.vcov(), feols(expected, deaths(), cluster="id").vcov())


@pytest.mark.parametrize(
    "formula", ["y ~ l(x) + i(t, z, ref=1984) | id + h^t", "y ~ 1 | id | x ~ z"]
)
def test_a_saved_or_pickled_fit_gives_the_same(formula, tmp_path):
    d = deaths()
    m = feols(formula, d, panel=PANEL, cluster="id")
    m.save(tmp_path / "m.json")
    for copy in (lmpy.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(m))):
        assert str(copy) == str(m)
        same(copy.confint(), m.confint())
        same(copy.predict(d.query("t > 1982")), m.predict(d.query("t > 1982")))
        pd.testing.assert_series_equal(fixef(copy)["id"], fixef(m)["id"])


def test_models_are_compared_and_tabulated_as_with_dummies():
    d = deaths()
    (small, a), (large, b) = both(d, "x", ["id"]), both(d, "x + z", ["id", "t"])
    same(lmpy.anova(small, large), lmpy.anova(a, b))
    lines = [line.split() for line in str(lmpy.model_table(small, large)).splitlines()]
    assert [line[-2:] for line in lines if line[0] in ("id", "t")] == [["Yes"] * 2, ["No", "Yes"]]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | id | t", {}, "has the shape"),
        ("y ~ x | id * t", {}, "a\\^b"),
        ("y ~ x | id[h]", {}, "one numeric column"),
        ("y ~ x | id[z + w]", {}, "id\\[x, z\\]"),
        ("y ~ 0 + x | id[[z]]", {}, "need the intercept"),
        ("y ~ x | idd", {}, "Did you mean 'id'"),
        ("y ~ l(x) | id", {}, "needs a panel"),
        (
            "y ~ l(x) | id",
            {"panel": ("g", "t")},
            "more than one row for the unit a at the time 1982",
        ),
        ("y ~ x | id", {"panel": ("id", "year")}, "panel names year"),
        ("y ~ x | id", {"panel": "id"}, "unit and the time"),
        ("y ~ i(t, x, ref=1970) | id", {}, "1970 is not among"),
        ("y ~ x | id | x ~ z", {}, "both endogenous and exogenous"),
        ("y ~ 1 | id | x ~ nchar(id)", {}, "0 excluded instruments. nchar\\(id\\) adds nothing"),
    ],
)
def test_bad_input_names_its_cause(formula, options, message):
    with pytest.raises(LmpyError, match=message):
        feols(formula, deaths(), **options)


def test_what_needs_the_effects_errors_is_refused():
    m = feols("y ~ x + h | id", deaths())
    for attempt in (m.hatvalues, partial(m.predict, se_fit=True), partial(m.emmeans, "h")):
        with pytest.raises(LmpyError, match="needs"):
            attempt()
