"""Type III tests depend neither on the coding of factors nor on the origin of covariates."""

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import LmpyError, anova, lm
from tests.support import dataset

CARS = dataset("mtcars").assign(g=lambda d: d.cyl.astype(str), h=lambda d: d.am.astype(bool))
FITTERS = {
    "lm": lm,
    "weighted": lambda f, d, **o: lm(f, d, weights="carb - 1", **o),
    "sandwich": lambda f, d, **o: lm(f, d, vcov="HC1", **o),
    "gls": lambda f, d, **o: lmpy.gls(f, d, correlation="ar1", **o),
    "rlm": lambda f, d, **o: lmpy.rlm(f, d, **o),
    "chunked": lambda f, d, **o: lmpy.lm_chunked(f, lambda: [d[:11], d[11:]], **o),
}


def f_values(table):
    return table.filter(regex="F.value").iloc[:, 0].dropna()


@pytest.mark.parametrize("name", FITTERS)
@pytest.mark.parametrize("right", ["wt * h", "wt * hp + h", "h + h:wt", "h * poly(wt, 2)"])
def test_neither_origin_nor_coding_matters(name, right):
    fit, formula = FITTERS[name], f"mpg ~ {right}"
    moved = CARS.assign(wt=3 * CARS.wt + 50, hp=CARS.hp - 1000)
    other = fit(formula, moved, contrasts={"h": "contr.helmert"})
    pd.testing.assert_series_equal(
        f_values(anova(fit(formula, CARS), type=3)), f_values(anova(other, type=3)), rtol=1e-4
    )


def test_the_tests_are_those_of_centred_data_with_sum_contrasts(solver):
    formula = "mpg ~ wt * qsec * h"
    centred = CARS.assign(wt=CARS.wt - CARS.wt.mean(), qsec=CARS.qsec - CARS.qsec.mean())
    t = lm(formula, centred, contrasts={"h": "contr.sum"}).summary().coefficients["t value"]
    table = anova(lm(formula, CARS), type=3)
    np.testing.assert_allclose(f_values(table), t**2, rtol=1e-7)
    assert "wt held at its mean (3.217), qsec held at its mean (17.85)" in str(table)


def test_at_moves_a_covariate():
    m = lm("mpg ~ log(wt) * h", CARS, contrasts={"h": "contr.sum"})
    at_zero = m.summary().coefficients["t value"] ** 2
    for at in (0, {"wt": 1}, {"log(wt)": 0}):
        np.testing.assert_allclose(f_values(anova(m, type=3, at=at)), at_zero)
    pair = lmpy.emmeans(m, "h", at={"wt": 4}).pairs()["t.ratio"].item()
    assert anova(m, type=3, at={"wt": 4}).loc["h", "F value"] == pytest.approx(pair**2)


@pytest.mark.parametrize("name", ["lm", "weighted", "gls", "rlm", "chunked"])
def test_a_loaded_model_gives_the_same_tests(name, tmp_path):
    m = FITTERS[name]("mpg ~ wt * h", CARS)
    m.save(tmp_path / "m.json")
    loaded = anova(lmpy.load(tmp_path / "m.json"), type=3)
    np.testing.assert_allclose(f_values(loaded), f_values(anova(m, type=3)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"type": 2, "at": 0}, "is for type=3"),
        ({"type": 3, "at": 2}, "must be a dict"),
        ({"type": 3, "at": {"wtt": 1}}, "Did you mean 'wt'"),
        ({"type": 3, "at": {"h": True}}, "not a covariate"),
        ({"type": 3, "at": {"wt": np.nan}}, "one finite value"),
    ],
)
def test_a_bad_place_is_refused(options, message):
    with pytest.raises(LmpyError, match=message):
        anova(lm("mpg ~ wt * h", CARS), **options)
