"""regsubsets, against leaps and against trying every subset."""

from dataclasses import replace
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import assert_matches, dataset, reference

from lmpy import LmpyError, deviance, lm, regsubsets
from lmpy.selection import subset_search

R = reference("selection")
CARS = dataset("mtcars")
SEARCHES = {
    "exhaustive": ("mpg ~ .", {}),
    "forward": ("mpg ~ .", {"method": "forward"}),
    "backward": ("mpg ~ .", {"method": "backward"}),
    "nbest": ("mpg ~ wt + hp + qsec + factor(cyl)", {"nbest": 3}),
    "weights": ("mpg ~ wt + hp + qsec + drat", {"weights": "carb"}),
    "force": ("mpg ~ wt + hp + drat + qsec", {"force_in": "drat"}),
    "origin": ("mpg ~ 0 + drat + wt + hp + qsec", {}),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_against_leaps(name, solver):
    formula, options = SEARCHES[name]
    assert_matches(regsubsets(formula, CARS, **options).table, R[f"subsets {name}"])


def test_printout_and_coefficients_of_a_model_without_rows():
    found = regsubsets(replace(lm("mpg ~ .", CARS), rows=None))
    assert_matches(str(found).split("\n", 2)[2], R["subsets text"])
    assert_matches(found.coef(4), R["subsets coef"])
    assert list(found.which.loc[3][lambda has: has].index) == list(found.coef(3).index)


@pytest.mark.parametrize("seed", range(12))
def test_no_subset_is_better(seed, monkeypatch):
    monkeypatch.setattr(subset_search, "CACHED_CELLS", 50 if seed % 2 else 10**5)
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(25, 9)) @ rng.normal(size=(9, 9))
    if seed % 3 == 0:
        x[:, 3], x[:, 5], x[:, 8] = x[:, 0] - x[:, 1], 0, x[:, 3] + 2 * x[:, 6]
    y = x @ rng.normal(size=9) * (seed % 4) / 10 + rng.normal(size=25)
    nbest, nvmax = 1 + seed % 5, 9 if seed < 8 else 4
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    table = regsubsets("y ~ .", data, nbest=nbest, nvmax=nvmax).table
    expected = []
    for size in range(1, nvmax + 1):
        designs = (np.column_stack([np.ones(25), x[:, c]]) for c in combinations(range(9), size))
        sums = [rss for design in designs for rss in np.linalg.lstsq(design, y, rcond=1e-10)[1]]
        expected += sorted(sums)[:nbest]
    np.testing.assert_allclose(table["rss"], expected, rtol=1e-9)


@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward"])
def test_ill_conditioned_columns_keep_their_digits(method):
    rng = np.random.default_rng(5)
    x = 1e9 + 1e3 * rng.normal(size=(60, 1)) + 1e-2 * rng.normal(size=(60, 7))
    data = pd.DataFrame(x).add_prefix("x").assign(y=100 * (x[:, 1] - x[:, 4]) + rng.normal(size=60))
    found = regsubsets("y ~ .", data, method=method)
    refits = [deviance(lm(f"y ~ {variables}", data)) for variables in found.variables]
    np.testing.assert_allclose(found.table["rss"], refits, rtol=1e-8)


def test_forced_terms_and_offsets():
    formula = "mpg ~ wt + hp + qsec + factor(cyl) + offset(gear)"
    found = regsubsets(formula, CARS, force_in="factor(cyl)", force_out=["wt"], nvmax=3)
    assert list(found.variables) == ["hp + factor(cyl)6 + factor(cyl)8"]
    refit = lm("mpg ~ hp + factor(cyl) + offset(gear)", CARS)
    assert found.table.loc[3, "rss"] == pytest.approx(deviance(refit))


def test_more_columns_than_rows():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(20, 90))).add_prefix("x")
    data["y"] = 9 * data.x80 + rng.normal(size=20)
    found = regsubsets("y ~ .", data, method="forward")
    assert found.variables[1] == "x80"
    assert len(found.table) == 18
    with pytest.raises(LmpyError, match="cp is undefined"):
        found.best("cp")
    with pytest.raises(LmpyError, match='Use method="forward"'):
        regsubsets("y ~ .", data)


def test_the_plot_has_the_best_subset_on_top():
    found = regsubsets("mpg ~ .", CARS.rename(columns={"wt": "$w$"}))
    figure = found.plot(scale="adjr2")
    ax = figure.axes[0]
    top = np.asarray(ax.collections[0].get_array()).reshape(10, 11, 4)[-1, :, 3] > 0
    assert list(top) == list(found.which.loc[found.best("adjr2")])
    assert not any(label.get_parse_math() for label in ax.get_xticklabels())
    plt.close(figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"force_in": "wtt"}, "Did you mean 'wt'"),
        ({"force_in": 1}, "names no predictor"),
        ({"force_in": "wt", "force_out": "wt"}, "both in and out"),
        ({"force_in": ["wt", "I(2 * wt)"]}, "columns before it can make"),
        ({"force_out": ["wt", "hp", "I(2 * wt)"]}, "No column is left"),
        ({"nbest": 0}, "nbest must"),
        ({"method": "seqrep"}, "method must"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(LmpyError, match=message):
        regsubsets("mpg ~ wt + hp + I(2 * wt)", CARS, **options)


@pytest.mark.parametrize("contrasts", [None, {"factor(cyl)": "contr.sum"}])
def test_every_best_subset_becomes_a_model(contrasts):
    cars = dataset("mtcars")
    cars.loc[cars.index[:2], "qsec"] = np.nan
    formula = "mpg ~ poly(hp, 3) + factor(cyl) * wt + I(am == 1) + qsec + offset(drat)"
    found = regsubsets(formula, cars, nbest=2, contrasts=contrasts, weights="carb")
    for size in range(1, 10):
        for place in 1, 2:
            m = found.model(size, place)
            assert m.nobs() == 30 and "select_then_infer" in str(m.summary())
            np.testing.assert_allclose(np.sort(m.coefficients), np.sort(found.coef(size, place)))
