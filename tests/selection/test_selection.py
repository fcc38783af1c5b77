"""Criteria, add1, drop1, step and select_then_infer."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_matches, base_frame, dataset, outside, reference

import lmpy
from lmpy import (
    LmpyError,
    LmpyWarning,
    add1,
    cv,
    drop1,
    extract_aic,
    lm,
    mallows_cp,
    select_then_infer,
    step,
)
from lmpy.selection import workspace

R = reference("selection")
CARS, AIR = dataset("mtcars"), dataset("airquality")
SCOPE = "~ . + hp * wt + factor(am)"
MODELS = {
    "plain": ("mpg ~ wt + qsec + drat + factor(cyl)", {}),
    "weighted": ("mpg ~ wt * hp + drat", {"weights": "qsec"}),
    "aliased": ("mpg ~ wt + qsec + I(2 * wt) + drat", {}),
    "offset": ("mpg ~ wt + poly(disp, 2) + offset(gear)", {"subset": "hp > 65"}),
    "recoded": ("mpg ~ 0 + factor(vs) + factor(cyl) + wt + drat", {}),
}
RESULTS = {
    "extract_aic": lambda m: [*extract_aic(m), *extract_aic(m, 5, 3)],
    "drop1": lambda m: drop1(m, ". ~ .", test="F"),
    "drop1 text": lambda m: drop1(m, test="Chisq", scale=5),
    "add1": lambda m: add1(m, SCOPE, test="Chisq", k=3),
    "add1 text": lambda m: add1(m, SCOPE, test="F"),
    "backward": lambda m: step(m).coefficients,
    "bic": lambda m: step(m, SCOPE, criterion="bic").coefficients,
    "path": lambda m: step(m, SCOPE).path.iloc[:, 1:],
    "loo": lambda m: cv(m, "loo").mse,
}


def fit(name):
    formula, options = MODELS[name]
    return lm(formula, CARS, **options)


def noise(n, p, seed):
    values = np.random.default_rng(seed).normal(size=(n, p + 1))
    return pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(p))])


@pytest.mark.parametrize("name", MODELS)
def test_against_r(name, solver, capsys):
    m = fit(name)
    for what, compute in RESULTS.items():
        assert_matches(compute(m), R[f"{name} {what}"])
    assert capsys.readouterr().out == ""
    step(m, SCOPE, trace=True)
    assert_matches(capsys.readouterr().out, R[f"{name} trace"])


@pytest.mark.parametrize("name", MODELS)
def test_a_wide_scope_is_factored_as_it_is_reached(name, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_EAGER_COLUMNS", 0)
    assert_matches(RESULTS["path"](fit(name)), R[f"{name} path"])


def test_scopes_and_criteria(capsys):
    full, null = lm("mpg ~ .", CARS), lm("mpg ~ 1", CARS)
    for scope in (full, full.formula, {"lower": "~ 1", "upper": full}, list(CARS.columns[1:])):
        assert_matches(step(null, scope, direction="forward").coefficients, R["forward"])
    assert_matches(step(full, {"lower": "~ drat + vs"}).coefficients, R["lower"])
    assert_matches(step(full, criterion="cp").path.iloc[:, 1:], R["cp"])
    assert_matches(mallows_cp(lm("mpg ~ wt + hp", CARS), full), R["mallows"])
    step(full, steps=1, trace=True)
    assert_matches(capsys.readouterr().out, R["long trace"])


def test_real_estate():
    chosen = step(lm("Price ~ . - ID", outside("real-estate")))
    assert chosen.formula == "Price ~ Sqft + Bedroom + Garage + YearBuild + Quality + Lot"


def test_the_path_and_the_note_survive_pickling():
    start = lm("mpg ~ .", CARS)
    chosen = pickle.loads(pickle.dumps(step(start)))
    assert type(chosen) is lmpy.LmResult
    assert list(chosen.path["Step"][:3]) == ["", "- cyl", "- vs"]
    assert str(step(chosen).summary()).count("Note: A search chose") == 1
    assert start.path is None
    assert "Note" not in str(start.summary())


@pytest.mark.parametrize("name", MODELS)
def test_without_rows(name, solver, tmp_path):
    lmpy.save(fit(name), tmp_path / "m.json")
    loaded = lmpy.load(tmp_path / "m.json")
    assert_matches(RESULTS["drop1"](loaded), R[f"{name} drop1"])
    chosen, expected = step(loaded), step(fit(name))
    assert chosen.rows is None
    assert type(chosen) is type(loaded)
    assert_matches(chosen.coefficients, R[f"{name} backward"])
    new = CARS.head(5)
    np.testing.assert_allclose(*(m.predict(new, se_fit=True) for m in (chosen, expected)))
    assert chosen.residual_spread is None or len(chosen.path) == 1
    with pytest.raises(LmpyError, match="Adding carb needs the rows"):
        add1(loaded, "carb")


@pytest.mark.parametrize(
    ("start", "end"),
    [("0 + g + h + x:h", "y ~ h + h:x - 1"), ("t + h + x:g + x:h", "y ~ t + h + h:x")],
)
def test_recoding_without_rows(start, end):
    rng = np.random.default_rng(3)
    d = noise(200, 1, 3).rename(columns={"x0": "x"})
    d = d.assign(g=rng.choice(list("abc"), 200), h=rng.choice(list("uvw"), 200))
    d["y"] += 4 * (1 + d.x) * d.h.map({"u": 1, "v": -1, "w": 0})
    d["t"] = 1e9 + d.y + rng.normal(size=200)
    m = lm(f"y ~ {start}", d, contrasts={"g": "contr.helmert", "h": "contr.sum"})
    chosen = step(replace(m, rows=None), k=8)
    assert chosen.formula == end
    assert chosen.call.options == {"contrasts": {"h": "contr.sum"}}
    expected = lm(end, d, contrasts={"h": "contr.sum"})
    pd.testing.assert_series_equal(chosen.coefficients, expected.coefficients, rtol=1e-8)


@pytest.mark.parametrize("name", ["plain", "weighted", "aliased", "recoded"])
def test_a_model_fitted_in_chunks(name):
    formula, options = MODELS[name]
    m = lmpy.lm_chunked(formula, lambda: [CARS[:20], CARS[20:]], **options)
    for what in ("drop1", "add1", "backward", "bic", "path"):
        assert_matches(RESULTS[what](m), R[f"{name} {what}"])
    chosen, expected = step(m, SCOPE), step(fit(name), SCOPE)
    assert type(chosen) is type(m)
    np.testing.assert_allclose(chosen.vcov("HC1"), expected.vcov("HC1"), rtol=1e-7)


def test_missing_values_in_chunks(tmp_path):
    chosen = step(lmpy.lm_chunked("Ozone ~ Solar.R + Wind + Temp + Day", lambda: [AIR]), k=9)
    expected = lm("Ozone ~ Wind + Temp", AIR.dropna())
    assert chosen.formula == expected.formula
    np.testing.assert_allclose(chosen.vcov("HC1"), expected.vcov("HC1"))
    lmpy.save(chosen, tmp_path / "m.json")
    new = AIR[["Wind", "Temp"]]
    np.testing.assert_allclose(lmpy.load(tmp_path / "m.json").predict(new), expected.predict(new))
    with pytest.raises(LmpyError, match=r"from 116 to 111 when Solar\.R is added"):
        add1(lmpy.lm_chunked("Ozone ~ Wind", lambda: [AIR]), "Solar.R")


def test_a_recoding_that_needs_the_rows_is_refused():
    d = noise(90, 2, 1).assign(g=list("abc") * 30)
    d["y"] += 5 * d.x0 * (d.g == "b")
    with pytest.raises(LmpyError, match="x0:g needs columns"):
        step(replace(lm("y ~ x0:x1 + x0:g", d), rows=None), k=9)


def test_add1_keeps_the_model_whose_margin_is_a_candidate():
    m = lm("mpg ~ wt:factor(cyl)", CARS)
    table = add1(m, ["wt", "factor(cyl)", "hp"])
    refits = [m, *(m.update(f"~ . + {term}") for term in table.index[1:])]
    np.testing.assert_allclose(table["RSS"], [lmpy.deviance(refit) for refit in refits])
    assert list(table["Df"][1:]) == [0, 2, 1]


def test_missing_values_in_the_scope_are_named():
    m = lm("Ozone ~ Wind", AIR, na_action="exclude")
    with pytest.warns(LmpyWarning, match="Solar.R is missing in 5 of the model's 116 rows"):
        assert_matches(add1(m, "~ . + Solar.R + Temp", test="F"), R["complete add1"])
    with pytest.warns(LmpyWarning, match="Solar.R"):
        chosen = step(m, "~ . + Solar.R + Temp", k=9)
    assert_matches(chosen.coefficients, R["complete step"])
    assert len(chosen.residuals) == 153
    assert "42 observations deleted" in str(chosen.summary())


def test_a_dropped_variable_does_not_bring_its_rows_back():
    with pytest.warns(LmpyWarning, match="Solar.R left the model, but the 5 rows"):
        chosen = step(lm("Ozone ~ Solar.R + Wind + Temp + Day", AIR), k=9)
    assert_matches(chosen.coefficients, R["complete step"])
    assert lmpy.nobs(chosen.update("~ . + Day")) == 111


def test_zero_weights_are_as_rows_removed():
    a, b = (lm("mpg ~ wt + drat", CARS, weights="carb - 1", subset=s) for s in (None, "carb > 1"))
    for compute in RESULTS.values():
        if not isinstance(got := compute(a), pd.DataFrame | pd.Series):
            assert got == pytest.approx(compute(b))
        else:
            np.testing.assert_allclose(got, compute(b))


def test_timestamps_and_years_lose_no_digits(solver):
    d = base_frame(t=1.7e9 + np.arange(1, 9), year=2015.0 + np.arange(1, 9))
    np.testing.assert_allclose(drop1(lm("y ~ t + z", d)), drop1(lm("y ~ x + z", d)))
    np.testing.assert_allclose(add1(lm("y ~ z", d), "t"), add1(lm("y ~ z", d), "x"))
    cubic = add1(lm("y ~ year + I(year^2)", d), "I(year^3)")
    assert cubic["RSS"].iloc[1] == pytest.approx(9.202468, rel=1e-6)


def test_forward_among_more_columns_than_rows():
    d = noise(30, 80, 2)
    d["y"] += 6 * d.x7 - 6 * d.x50
    chosen = step(lm("y ~ 1", d), list(d.columns[1:]), direction="forward", k=12)
    assert set(chosen.spec.terms.labels) == {"x7", "x50"}


@pytest.mark.parametrize("formula", ["mpg ~ wt * hp + drat + factor(am)", "mpg ~ ns(hp, 2) + qsec"])
@pytest.mark.parametrize("folds", ["loo", np.arange(32) % 4])
def test_step_by_cross_validation(formula, folds):
    m = lm(formula, CARS, weights="carb")
    chosen = step(m, "~ . + wt + vs", criterion="cv", folds=folds)
    assert len(chosen.path) > 1
    for move, error in zip(chosen.path["Step"], chosen.path["CV"]):
        m = m.update(f"~ . {move}")
        assert error == pytest.approx(cv(m, folds).mse, rel=1e-9)
    for term in drop1(chosen).index[1:]:
        assert cv(chosen.update(f"~ . - {term}"), folds).mse > error


def test_step_by_cross_validation_passes_over_what_it_cannot_score():
    with pytest.warns(LmpyWarning, match=r"factor\(carb\) was passed over"):
        chosen = step(lm("mpg ~ 1", CARS), "~ wt + factor(carb)", criterion="cv", seed=1)
    assert chosen.formula == "mpg ~ wt"


def test_p_values_are_uniform_after_splitting_and_not_after_step():
    naive, split = [], []
    for seed in range(8):
        m = lm("y ~ .", noise(400, 100, seed))
        naive += list(step(m).summary().coefficients.iloc[1:, 3])
        split += list(select_then_infer(m, seed=seed).summary().coefficients.iloc[1:, 3])
    assert stats.kstest(split, "uniform").pvalue > 0.05
    assert stats.kstest(naive, "uniform").pvalue < 1e-20


def test_the_two_parts_share_no_row():
    seen = []

    def select(first):
        seen.extend(first.residuals.index)
        return "Ozone ~ Wind"

    m = lm("Ozone ~ Wind + Solar.R", AIR, subset="Month > 5")
    second = select_then_infer(m, fraction=0.3, seed=4, select=select)
    assert sorted([*seen, *second.residuals.index]) == list(m.residuals.index)
    assert len(seen) == round(0.3 * lmpy.nobs(m))
    again = select_then_infer(m, fraction=0.3, seed=4, select=select)
    assert again.coefficients.equals(second.coefficients)
    assert "other rows" in str(second.summary())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: drop1(m, "hp"), "scope has hp, which the model lacks"),
        (lambda m: drop1(m, test="t"), "test must be one of"),
        (lambda m: add1(m, "~ ."), "no term to add"),
        (lambda m: add1(m, ["hp", "mpg"]), "mpg, which is the response"),
        (lambda m: add1(m, "wt"), "already has wt"),
        (lambda m: add1(m, "~ . + hpp"), "Did you mean 'hp'"),
        (lambda m: step(m, "~ hp"), "model has wt, which the upper scope lacks"),
        (lambda m: step(m, {"lower": "~ hp"}), "lower scope has hp"),
        (lambda m: step(m, {"uper": "~ hp"}), "not 'uper'"),
        (lambda m: step(m, 3), "must be a formula"),
        (lambda m: step(m, k=-1), "k must be"),
        (lambda m: step(m, folds=5), "are for criterion"),
        (lambda m: step(m, criterion="bic", k=3), "k has no part"),
        (lambda m: step(m.update(data=CARS.head(2))), "fits its rows exactly"),
        (lambda m: step(lmpy.rlm("mpg ~ wt", CARS)), "a model from lm"),
        (lambda m: mallows_cp(m), "needs an error variance"),
        (lambda m: mallows_cp(m, lm("mpg ~ .", CARS.head(20))), "different rows"),
        (lambda m: select_then_infer(m, fraction=50), "fraction must"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(LmpyError, match=message):
        call(lm("mpg ~ wt", CARS))


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("n", [8, 12, 21])
def test_a_forward_search_stops_before_it_saturates(n, criterion):
    d = pd.DataFrame(np.random.default_rng(n).normal(size=(n, 21))).add_prefix("v")
    with pytest.warns(LmpyWarning, match="AICc"):
        m = step(lm("v0 ~ 1", d), list(d.columns[1:]), criterion=criterion)
    assert m.df_residual > 2 and "AICc" in str(m.summary())


def test_cross_validation_repeats_the_search_in_each_fold():
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 9))).add_prefix("v")
    folds = np.arange(40) % 4
    searches = [
        lambda m: step(m, criterion="bic"),
        lambda m: step(m, criterion="cv", folds=m.frame.index.to_numpy() % 3),
        lambda m: lmpy.regsubsets(m, force_in="v1").model(3),
    ]
    for search in searches:
        want = pd.concat(
            search(lm("v0 ~ .", d[folds != k])).predict(d[folds == k]) for k in range(4)
        )
        np.testing.assert_allclose(
            lmpy.cv(search(lm("v0 ~ .", d)), folds).predictions, want.sort_index()
        )


def test_a_chosen_model_has_the_cautions_of_its_own_terms():
    rng = np.random.default_rng(1)
    panel = pd.DataFrame({"unit": np.arange(400) // 5, "y": rng.normal(size=400)})
    panel["lag"] = panel.groupby("unit")["y"].shift()
    small, large = lm("y ~ lag", panel), lm("y ~ lag + factor(unit)", panel)
    assert "Nickell" in str(step(small, large, k=0).confint())
    assert "Nickell" not in str(step(large, {"lower": small}, k=50).summary())
    split = select_then_infer(small.update(cluster="unit"), select=lambda _: large.formula, seed=1)
    assert any("Nickell" in str(note) for note in split.notes)


def test_a_search_of_a_loaded_model_echoes_the_chosen_formula(tmp_path):
    full = lm("mpg ~ .", CARS, weights="1/disp", subset="hp > 60 & cyl > 2 & gear > 1 & carb > 0")
    full.save(tmp_path / "full.json")
    assert str(step(lmpy.load(tmp_path / "full.json"))) == str(step(full))
