"""Rows chosen by R's positions or left out by label, in a fit and in every refit."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_matches, base_frame, dataset, reference

from lmpy import LmpyError, bootstrap, cv, lm, lm_chunked, nobs, step

R = reference("outside")
cars, d = dataset("mtcars"), base_frame()
SUBSETS = [key.removeprefix("subset ") for key in R if key.startswith("subset ")]


def rows(model):
    return list(model.residuals.index)


@pytest.mark.parametrize("subset", SUBSETS)
def test_subsets_equal_r(subset):
    env = {"m": lm("mpg ~ wt + hp", cars, weights="qsec"), "cars": cars, "out": [3, 9]}
    model = lm("mpg ~ wt", cars, subset=subset, env=env)
    assert_matches(model.coefficients, R[f"subset {subset}"])
    assert rows(pickle.loads(pickle.dumps(model)).update()) == rows(model)


@pytest.mark.parametrize(
    "options",
    [
        {"subset": "-c(2, 17)"},
        {"subset": "!(seq_along(mpg) %in% c(2, 17))"},
        {"drop": cars.index[[1, 16]]},
        {"subset": "-2", "drop": cars.index[16]},
    ],
    ids=["positions", "mask by place", "labels", "both"],
)
def test_refits_leave_out_the_same_rows(options):
    formula, mask = "mpg ~ ns(wt, 2) + qsec + drat", ~np.isin(np.arange(32), [1, 16])
    got, want = lm(formula, cars, **options), lm(formula, cars, subset=mask)
    assert rows(got.update(". ~ hp")) == rows(step(got)) == rows(want)
    assert cv(got, folds=3, seed=1).mse == pytest.approx(cv(want, folds=3, seed=1).mse)

    def again(fit):
        return fit.update(". ~ hp").coefficients

    def slopes(model):
        return bootstrap(model, "cases", b=5, seed=1, statistic=again).replicates

    np.testing.assert_allclose(slopes(got), slopes(want))


def test_positions_are_counted_again_in_other_data_or_for_other_values():
    model = lm("mpg ~ wt", cars, subset="-k", env={"k": 1})
    assert rows(model.update(data=cars[::-1])) == list(cars.index[::-1][1:])
    assert rows(model.update(env={"k": 32})) == list(cars.index[:-1])


@pytest.mark.parametrize(
    "index",
    [range(8), range(2, 10), range(8, 0, -1), np.arange(8.0), pd.CategoricalIndex(range(8))],
)
def test_positions_that_could_be_labels_are_refused(index):
    frame = d.set_axis(index)
    with pytest.raises(LmpyError, match=rf"drop=\[{frame.index[2]}\]"):
        lm("y ~ x", frame, subset="-3")
    assert rows(lm("y ~ x", frame, subset="-which.max(y)")) == list(frame.index[:-1])


@pytest.mark.parametrize(
    "index",
    [range(1, 9), list("abcdefgh"), pd.date_range("2024", periods=8), [*zip("aaaabbbb", range(8))]],
)
def test_positions_and_labels_agree(index):
    frame = d.set_axis(pd.Index(index))
    want = list(frame.index.delete(2))
    assert rows(lm("y ~ x", frame, subset="-3")) == want
    for labels in (frame.index[2], frame.index[2:3], [frame.index[2]] * 2, {frame.index[2]}):
        assert rows(lm("y ~ x", frame, drop=labels)) == want


def test_drop_takes_every_row_of_a_label_and_is_no_missing_value():
    model = lm("y ~ x", d.assign(x=d.x.where(d.g != "a")).set_index("g"), drop="a")
    assert nobs(model) == 5
    assert "deleted" not in str(model.summary())
    assert nobs(lm("y ~ x", d.set_index(["h", "w"]), drop="u")) == 4
    assert nobs(lm("y ~ x", pl.from_pandas(d), drop=pl.Series([0, 7]))) == 6
    assert nobs(lm("y ~ x", d, drop=[])) == nobs(lm("y ~ x", d, drop=1).update(drop=None)) == 8


def test_drop_is_copied():
    labels = [1]
    model = lm("y ~ x", d, drop=labels)
    labels.append(2)
    assert nobs(model.update()) == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset": "c(1, 1, 2, 3)"}, "repeats"),
        ({"subset": "32:1"}, "reorder"),
        ({"subset": "am"}, "== 1"),
        ({"subset": "c(-1, 2)"}, "all positive or all negative"),
        ({"subset": "1:40"}, "from 1 to 32"),
        ({"subset": "c(1.5, 3)"}, "from 1 to 32"),
        ({"subset": "c(1, NA)"}, "from 1 to 32"),
        ({"subset": "-which(mpg > 99)"}, "no positions"),
        ({"subset": "c(TRUE, FALSE)"}, "has 2 values"),
        ({"subset": "c('Valient')"}, "Did you mean 'Valiant'"),
        ({"drop": "Valient"}, "Did you mean 'Valiant'"),
        ({"drop": 6}, 'subset="-6"'),
        ({"drop": ("Valiant", "Fiat 128")}, "as a list"),
        ({"drop": cars.mpg > 30}, "mask as subset"),
        ({"drop": cars.wt[:2]}, r"\.index"),
        ({"drop": cars[:2]}, "not a DataFrame"),
        ({"drop": [["Valiant"]]}, "flat list"),
        ({"drop": cars.index}, "leaves none"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(LmpyError, match=message):
        lm("mpg ~ wt", cars, **options)


@pytest.mark.parametrize("subset", ["-1", "which(x > 2)", "w"])
def test_chunks_take_no_positions(subset):
    with pytest.raises(LmpyError):
        lm_chunked("y ~ x", lambda: [d[:4], d[4:]], subset=subset)
