"""model_table: what may be a column, the rows that say how each was made, and its cautions."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from support import dataset

import lmpy
from lmpy import LmpyError, LmpyWarning, feols, ivreg, lm, model_table

CARS = dataset("mtcars")
M = lm("mpg ~ wt * hp + factor(am)", CARS)
WEAK = ivreg("mpg ~ wt + hp | gear + hp", CARS.assign(gear=np.sin(np.arange(32))))
LEGEND = ["Standard errors in parentheses.", "* p < 0.05, ** p < 0.01, *** p < 0.001"]
HOW = ["Estimator", "Weights", "Standard errors", "Clustered by", "Clusters"]


def cells(*models, **options):
    return model_table(*models, **options).to_frame()


def test_ordinary_fits_have_no_row_or_note_on_their_method():
    table = model_table(M, lm("mpg ~ wt", CARS))
    assert not set(HOW) & set(table.to_frame().index)
    assert table.notes == LEGEND and not table.cautions


METHODS = {
    "OLS None Classical": M,
    "OLS hp Classical": M.update(weights="hp"),
    "OLS Yes Classical": M.update(weights=CARS.hp),
    "OLS None HC3": M.update(vcov="HC3"),
    "OLS None HAC": M.update(vcov="HAC"),
    "OLS None CR2 carb 6": M.update(cluster="carb"),
    "OLS None HC1 carb, gear 6, 3": lm("mpg ~ wt", CARS, vcov="HC1", cluster="carb + gear"),
    "2SLS None Classical": ivreg("mpg ~ wt | disp", CARS),
    "2SLS None HC1 carb 6": feols("mpg ~ 1 | am | wt ~ disp", CARS, vcov="HC1", cluster="carb"),
    "GLS (ar1) None Classical": lmpy.gls("mpg ~ wt", CARS, correlation="ar1"),
    "GLS varPower(~ wt) Classical": lmpy.gls("mpg ~ wt", CARS, weights="varPower(~ wt)"),
    "RLM None Classical": lmpy.rlm("mpg ~ wt", CARS),
    "NLS None Classical": lmpy.nls("mpg ~ a + b / wt", CARS, start={"a": 1, "b": 9}),
}


def test_each_column_says_how_it_was_fitted():
    table = cells(list(METHODS.values())).loc[HOW]
    assert [" ".join(filter(None, table[name])) for name in table] == list(METHODS)


@pytest.mark.parametrize("said", METHODS)
def test_what_has_no_row_is_said_in_a_note(said):
    text = " ".join(model_table(METHODS[said], methods=False).notes)
    unusual = set(said.replace(",", "").split()) - {"OLS", "None", "Classical"}
    assert [word for word in unusual if word not in text] == []


@pytest.mark.parametrize("said", METHODS)
def test_a_loaded_fit_still_says_how_it_was_fitted(said, tmp_path):
    METHODS[said].save(tmp_path / "m.json")
    table = cells(METHODS[said], lmpy.load(tmp_path / "m.json"))
    assert table["(1)"].equals(table["(2)"])


@pytest.mark.parametrize(
    "options", [{"cluster": "carb"}, {"cluster": "carb + gear"}, {"vcov": "HC1"}]
)
def test_notes_do_not_grow_with_the_columns(options):
    fits = [lm("mpg ~ wt", CARS.iloc[k:], **options) for k in range(7)]
    method_lines = model_table(fits).notes[len(LEGEND) :]
    assert len([line for line in method_lines if "errors" in line]) == 1
    assert not [line for line in method_lines if "Covariance" in line or "Degrees" in line]


def test_one_line_has_the_range_of_the_degrees_of_freedom():
    fits = [m.update(cluster="carb") for m in (M, lm("mpg ~ wt", CARS))]
    low, high = sorted(m.summary().coefficients.loc["wt", "df"] for m in fits)
    assert f"t has {low:.1f} to {high:.1f} Bell" in str(model_table(fits, keep="wt"))


def test_measures_on_request():
    gaps = CARS.assign(wt=CARS.wt.mask(CARS.cyl == 4))
    fits = lm("mpg ~ wt", gaps, weights="hp * (gear < 5)"), METHODS["2SLS None HC1 carb 6"]
    table = cells(*fits, measures=["mean_response", "first_stage_f", "n_clusters"]).iloc[-3:]
    mean = CARS.query("cyl > 4 and gear < 5").mpg.mean()
    assert table.to_numpy().tolist() == [
        [f"{mean:.3f}", "20.091"],
        ["", f"{fits[1].glance().first_stage_f[0]:.3f}"],
        ["", "6"],
    ]
    chunked = lmpy.lm_chunked("mpg ~ wt", lambda: iter([CARS[:9], CARS[9:]]))
    assert cells(chunked, measures="mean_response").iloc[-1, 0] == "20.091"


def test_rows_at_the_foot_take_titles():
    m = feols(
        "mpg ~ wt + weights | carb", CARS.assign(weights=CARS.hp), cluster="carb", weights="hp"
    )
    rename = {"nobs": "N", "Clusters": "G", "errors": "SE", "carb": "Carb FE", "weights": "Power"}
    table = cells(m, rename=rename, measures="nobs", statistic=None)["(1)"]
    assert list(table.index[2:]) == ["Power", "Carb FE", "Weights", "SE", "Clustered by", "G", "N"]
    assert table["Clustered by"] == "carb"
    own = cells(m, add_rows={"Clustered by": "Make"})["(1)"]
    assert own["Clustered by"] == "Make"


def shown(table, title):
    at = list(table.index).index(title)
    return table.iloc[at : at + 4, -1].tolist()


def formatted(estimate, error, p, low, high):
    stars = "*" * sum(p < bound for bound in (0.05, 0.01, 0.001))
    return [
        f"{estimate:.6f}{stars}",
        f"({error:.6f})",
        f"({'<' * bool(p < 1e-6)}{max(p, 1e-6):.6f})",
        f"[{low:.6f}, {high:.6f}]",
    ]


EVERY = {"statistic": ["std_error", "p_value", "conf_int"], "digits": 6, "conf_level": 0.9}


def test_average_effects_are_a_column():
    effects = lmpy.avg_slopes(M, "hp", by="am", level=0.9, cluster="carb")
    table = cells(M, effects, rename={"hp": "Power", "am": "Manual"}, **EVERY)
    wanted = effects.iloc[1][["estimate", "std_error", "p_value", "conf_low", "conf_high"]]
    assert shown(table, "Power, Manual = 1") == formatted(*wanted)
    foot = table.loc[["Estimates", "Standard errors", "Clusters", "Observations"], "(2)"]
    assert list(foot) == ["Avg. effects", "CR2", "6", "32"]
    assert "Average prediction, am = 1" in cells(lmpy.avg_predictions(M, "am")).index
    assert cells(pickle.loads(pickle.dumps(effects))).equals(cells(effects))


def test_a_delta_method_result_is_a_column():
    ratio = lmpy.delta_method(M, "wt / hp", rhs=0, level=0.9)
    wanted = ratio.iloc[0][["Estimate", "SE", "Pr(>|t|)", "5 %", "95 %"]]
    assert shown(cells(M, ratio, rename={"wt": "W"}, **EVERY), "W/hp") == formatted(*wanted)
    assert not model_table(ratio).cautions


def test_missing_stars_and_another_null_are_explained():
    untested, shifted = (lmpy.delta_method(M, "wt", rhs=rhs) for rhs in (None, -8))
    assert [c.cause for c in model_table(untested, shifted).cautions] == ["no test", "null value"]
    assert not model_table(untested, shifted, stars=False).cautions


def test_a_bootstrap_is_a_column():
    boot = lmpy.bootstrap(M, "wild", cluster="carb", b=199, seed=1)
    table = cells(M, boot, **EVERY)
    figures = boot.estimate, boot.se, boot.p_values(), *boot.confint(level=0.9).T.to_numpy()
    assert shown(table, "wt") == formatted(*(np.asarray(values)[1] for values in figures))
    assert list(table.loc[["Standard errors", "Clusters"], "(2)"]) == ["Bootstrap", "6"]
    assert "199 replicates" in str(model_table(boot))
    own = lmpy.bootstrap(M, b=20, seed=1, statistic=lambda m: pd.Series({"scale": m.sigma()}))
    assert cells(own, stars=False).loc["scale", "(1)"] == f"{M.sigma():.3f}"


WEAK_COLUMNS = {
    "fit": lambda: WEAK,
    "effects": lambda: lmpy.avg_slopes(WEAK),
    "delta": lambda: lmpy.delta_method(WEAK, ["wt", "hp"], rhs=0),
    "bootstrap": lambda: lmpy.bootstrap(WEAK, b=50, seed=1),
}


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("name", WEAK_COLUMNS)
def test_a_caution_names_its_column_and_leaves_with_its_rows(name):
    column = WEAK_COLUMNS[name]()
    cautions = model_table(M, column, keep="wt").cautions
    assert "weak instruments" in [caution.cause for caution in cautions]
    assert all(caution.text.startswith("For (2): ") for caution in cautions)
    assert not model_table(M, column, keep="factor(am)").cautions


def test_a_caution_about_one_term_leaves_with_it():
    m = lm("mpg ~ wt + cyl", CARS.assign(cyl=pd.Categorical(CARS.cyl, ordered=True)))
    for column in (m, lmpy.bootstrap(m, "gaussian", b=20, seed=1)):
        assert "ordered" in str(model_table(column, stars=False))
        assert "ordered" not in str(model_table(column, stars=False, keep="wt"))


def test_a_note_tells_columns_of_one_heading_apart():
    assert "For column 2: " in str(model_table(M, WEAK, names=["A", "A"]))


def test_without_notes_a_caution_becomes_a_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        quiet = model_table(M, M.update(cluster="carb"), notes=False)
    assert quiet.notes == [] and "CR2" in str(quiet)
    assert quiet.to_markdown(notes="Mine.").endswith("|\n\nMine.\n")
    with pytest.warns(LmpyWarning, match=r"dropped this caution.*For \(2\).*weak"):
        assert "weak" not in str(model_table(M, WEAK, keep="wt", notes=False))
    with pytest.warns(LmpyWarning, match="weak"):
        assert "weak" not in model_table(WEAK, keep="wt").to_latex(notes=False)
    with pytest.raises(LmpyError, match="is for model_table"):
        WEAK.summary().to_latex(notes=False)


BAD = {
    "methods must be one of": lambda: model_table(M, methods="error"),
    "has its standard errors already": lambda: model_table(M, M.avg_slopes(), vcov="HC3"),
    r"at the level 0.9.*conf_level=0.9": lambda: model_table(
        M.avg_slopes(level=0.9), layout="wide"
    ),
    "lost its estimates": lambda: model_table(M.avg_slopes()[["term", "estimate"]]),
    "do not tell apart": lambda: model_table(M.avg_slopes("wt", by="am").drop(columns="am")),
    "is a ResultTable, not": lambda: model_table(M.anova()),
    r"Pass bootstrap\(model\)": lambda: model_table(lmpy.ridge("mpg ~ wt + hp", CARS)),
    "side by side": lambda: model_table(M, M, M, spans={"A": [1, 3]}),
    "under both": lambda: model_table(M, M, spans={"A": [1, 2], "B": "(2)"}),
    "from 1 to 2": lambda: model_table(M, M, spans={"A": [0, 1]}),
    "spans must be a dict": lambda: model_table(M, spans=["A"]),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named(message):
    with pytest.raises(LmpyError, match=message):
        BAD[message]()
