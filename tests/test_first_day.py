"""What people bring from R, Stata, SPSS and statsmodels works, or gets a pointer that does."""

import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from matplotlib import pyplot
from support import dataset

import lmpy
from lmpy import LmpyError, LmpyWarning, coef, lm, residuals
from lmpy.support.guesses import NEIGHBOURS, OF_MODELS, OF_PACKAGE

CARS = dataset("mtcars")
M = lm("mpg ~ wt", CARS)
NOTEBOOK = r"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(colors="nocolor")
for cell in CELLS:
    print("=====")
    shell.run_cell(cell, store_history=True)
"""


def test_a_notebook_shows_the_users_lines_and_the_message(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = [
        "from lmpy import *\nd = datasets.load('mtcars')\ndef own(x):\n    return x.nothing",
        "k = 1\nlm('mpg ~ wtt', d)",
        "lm('mpg ~ own(wt)', d, env={'own': own})",
        "%xmode Verbose\nlm('mpg ~ wtt', d)",
    ]
    script = f"CELLS = {cells!r}{NOTEBOOK}"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    typo, own, verbose = (part.strip().splitlines() for part in run.stdout.split("=====")[2:])
    assert typo[:2] == ["Cell In[2], line 2", "    lm('mpg ~ wtt', d)"]
    assert typo[2].startswith("FormulaError: wtt is not a column")
    assert len(typo) == 5
    assert "    return x.nothing" in own
    assert len(verbose) > 30


def test_coef_of_a_summary_and_of_subsets():
    pd.testing.assert_frame_equal(coef(M.summary()), M.summary().coefficients)
    both = coef(lm("cbind(mpg, hp) ~ wt", CARS).summary())
    pd.testing.assert_frame_equal(both["mpg"], M.summary().coefficients)
    best = coef(lmpy.regsubsets("mpg ~ .", CARS), 3)
    pd.testing.assert_series_equal(best, coef(lm("mpg ~ wt + qsec + am", CARS)))
    with pytest.raises(TypeError, match="no other argument"):
        coef(M, 3)
    with pytest.raises(LmpyError, match="needs a fitted model"):
        coef(lmpy.bptest(M))


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("residuals(m)[-1] ~ residuals(m)[-n]", None),
        ("m$residuals[2:n] ~ m$residuals[1:(n - 1)]", CARS),
        ("e[-1] ~ I(1 * e[-length(e)])", None),
        ("d$r[-1] ~ d$r[-nrow(d)]", None),
        ("r[-1] ~ r[-n]", CARS.assign(r=residuals(M))),
    ],
)
def test_a_series_on_its_own_lag(formula, data):
    e = residuals(M)
    env = {"m": M, "n": 32, "e": e, "d": CARS.assign(r=e)}
    fit, plain = lm(formula, data, env=env), lm("e ~ lag", {"e": e[1:], "lag": e.shift()[1:]})
    pd.testing.assert_series_equal(fit.residuals, plain.residuals)
    assert fit.cv(4, seed=1).mse == pytest.approx(plain.cv(4, seed=1).mse)
    np.testing.assert_allclose(fit.update().coefficients, plain.coefficients)


def test_subscripts_count_the_residuals_and_not_the_rows_of_the_data():
    air = dataset("airquality")
    env = {"m": lm("Ozone ~ Wind", air)}
    fit, e = lm("resid(m)[-1] ~ resid(m)[-116]", air, env=env), env["m"].residuals.to_numpy()
    np.testing.assert_allclose(fit.coefficients, np.polyfit(e[:-1], e[1:], 1)[::-1])


def test_a_shortened_fit_takes_only_shortened_columns():
    fit, plain = lm("mpg[-1] ~ wt[-1]", CARS, cluster="carb[-1]"), lm("mpg ~ wt", CARS[1:])
    np.testing.assert_allclose(fit.vcov(), plain.vcov(cluster="carb"))
    with pytest.raises(LmpyError, match="Shorten it too, and pass data="):
        fit.update(". ~ . + hp[-1]")
    assert fit.update(". ~ . + hp[-1]", data=CARS).rank == 3


def test_differences_with_weights_gaps_and_factors(tmp_path):
    d = CARS.assign(wt=CARS.wt.mask(CARS.carb == 8), g=CARS.gear.map("g{:g}".format))
    fit = lm("diff(mpg) ~ poly(diff(hp), 2) + diff(wt) + g[-1]", d, weights="qsec[-1]")
    steps = d.assign(**d[["mpg", "hp", "wt"]].diff())[1:]
    plain = lm("mpg ~ poly(hp, 2) + wt + g", steps, weights="qsec")
    pd.testing.assert_series_equal(fit.fitted_values, plain.fitted_values)
    new = steps.rename(columns={"hp": "diff(hp)", "wt": "diff(wt)", "g": "g[-1]"})
    fit.save(tmp_path / "m.json")
    pd.testing.assert_series_equal(
        lmpy.load(tmp_path / "m.json").predict(new), plain.predict(steps)
    )
    with pytest.raises(LmpyError, match="31 values, but the data has 32 rows"):
        lm("mpg[-1] ~ wt", d)


def scope():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "w": rng.uniform(1, 2, 60)})
    data = data.assign(id=np.arange(60) // 5, g=list("abc") * 20, k=rng.poisson(3, 60))
    data["y"] = data.x + rng.normal(size=12)[data.id] + rng.normal(size=60)
    fits = {"m": lm("y ~ x + g", data), "small": lm("y ~ x", data)}
    return vars(lmpy) | fits | {"data": data, "x": data.x, "y": data.y, "scipy": scipy}


def code_of(pointer):
    return re.split(r"(?<=\)), (?=for|which|or )", pointer)[0]


@pytest.mark.parametrize("pointer", [*OF_MODELS, *OF_PACKAGE, *NEIGHBOURS])
def test_every_pointer_is_given_and_runs(pointer):
    names = scope()
    for name in (OF_MODELS | OF_PACKAGE | NEIGHBOURS)[pointer].split():
        with pytest.raises(AttributeError, match=re.escape(f"Use {pointer}.")):
            getattr(names["m"] if pointer in OF_MODELS else lmpy, name.replace(".", "_"))
    if pointer.startswith("statsmodels"):
        pytest.importorskip("statsmodels.api")
        names["statsmodels"] = sys.modules["statsmodels"]
    assert eval(code_of(pointer), names) is not None
    pyplot.close("all")


def test_the_manual_lists_the_neighbours():
    page = (Path(__file__).parents[1] / "docs" / "from-r.md").read_text(encoding="utf-8")
    assert [code for code in map(code_of, NEIGHBOURS) if f"`{code}`" not in page] == []


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda: lmpy.sumary, "summary"),
        (lambda: lmpy.TukeyHSD, "tukey_hsd"),
        (lambda: lmpy.AIC, "aic"),
        (lambda: M.predcit, "predict"),
        (lambda: M.logLik, "log_lik"),
        (lambda: lm("mpg ~ lgo(wt)", CARS), "log"),
        (lambda: lmpy.nlme, None),
        (lambda: lmpy.gqtest, None),
        (lambda: lmpy.fisher_test, None),
        (lambda: lmpy.ridge("mpg ~ wt + hp", CARS).cov_params, None),
        (lambda: lm("mpg ~ csw(wt, hp)", CARS), None),
    ],
)
def test_only_a_slip_of_the_keys_gets_a_guess(call, meant):
    with pytest.raises((AttributeError, LmpyError)) as caught:
        call()
    assert re.findall(r"(?:Did you mean '|Use )(\w+)", str(caught.value)) == [meant] * bool(meant)


@pytest.mark.parametrize(
    "typed",
    [
        *(f"m.{name}()" for name in ("residuals", "coefficients", "fitted_values", "r_squared")),
        'm.residuals(type="pearson")',
        "plot(x, y)",
        "plot(list(x), list(y))",
        "plot(data)",
        'plot("y ~ x", data)',
        'bptest("y ~ x", data)',
        "summary(data)",
    ],
)
def test_a_habit_from_elsewhere_is_told_what_to_type(typed):
    names = scope() | {"matplotlib": sys.modules["matplotlib"]}
    with pytest.raises((TypeError, LmpyError)) as caught:
        eval(typed, names)
    remedy = re.search(r"(?:[Uu]se|with) (.*)\.$", str(caught.value))[1]
    for code in re.split(r", or (?:for another kind )?", remedy):
        assert eval(code, names) is not None
    pyplot.close("all")


def test_residuals_stay_a_plain_series():
    assert type(M.residuals) is pd.Series
    assert CARS.assign(e=M.residuals)["e"].abs().sum() == M.residuals.abs().sum()


@pytest.mark.parametrize(
    "right", ["cyl##am", "cyl#am", "cyl ## am", "cyl # am", "cyl # am + wt", "c.wt#c.wt\n + am"]
)
def test_statas_interactions_are_not_comments(right):
    with pytest.raises(LmpyError, match=r"write a \* b"):
        lm(f"mpg ~ {right}", CARS)


@pytest.mark.parametrize(
    "right", ["wt +  # weight\n hp", "wt  # weight\n + hp", "\n## both\nwt + hp  # as in the book"]
)
def test_comments_are_still_comments(right):
    assert lm(f"mpg ~ {right}", CARS).formula == "mpg ~ wt + hp"


def through_stata(x, labels):
    file = io.BytesIO()
    frame = pd.DataFrame({"y": np.sin(np.arange(len(x))), "x": np.array(x, dtype="int16")})
    frame.to_stata(file, write_index=False, value_labels={"x": labels})
    return pd.read_stata(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("ordered", [True, False])
def test_a_quantity_with_a_labelled_code_is_no_factor(ordered):
    ages = [*range(20, 40)] * 3
    data = through_stata([*ages, 99], {99: "refused"})
    data["x"] = data.x if ordered else data.x.cat.as_unordered()
    for rows in data, data[data.x != "refused"]:
        with pytest.raises(LmpyError, match='20 numbers beside the label "refused"') as caught:
            lm("y ~ x", rows)
    numbers = eval(re.search(r"pd\.to_numeric.*\"\)", str(caught.value))[0])
    np.testing.assert_array_equal(numbers, [*ages, np.nan])
    assert lm("y ~ factor(x)", data).rank == 21


def test_fewer_labelled_numbers_get_a_warning_and_true_categories_none():
    for x in [1, 2, 3, 4, 9] * 3, [*range(20, 40)] * 3:
        with pytest.warns(LmpyWarning, match="value labels"):
            lm("y ~ x", through_stata(x, {9: "refused"}))
    for labels in {4: "4+"}, dict(enumerate("abcd", 1)):
        assert lm("y ~ x", through_stata([1, 2, 3, 4] * 3, labels)).rank == 4


def test_a_labelled_dummy_is_explained_wherever_its_coefficient_is_shown():
    m = lm("y ~ x", through_stata([0, 1] * 5, {0: "no", 1: "yes"}))
    for shown in m, m.summary(), m.confint(), m.tidy(), lmpy.model_table(m):
        assert 'contrasts="contr.treatment"' in str(shown)
    assert list(m.update(contrasts="contr.treatment").coefficients.index) == ["(Intercept)", "xyes"]
