"""Several responses: R's names for them, and an offset for each."""

import numpy as np
import pytest
from support import assert_matches, dataset, reference

from lmpy import LmpyError, lm, load

R = reference("outside")
cars = dataset("mtcars")


@pytest.mark.parametrize("key", [key for key in R if key.startswith("responses ")])
def test_names_equal_r(key):
    model = lm(f"{key.removeprefix('responses ')} ~ wt", cars)
    assert list(model.responses) == R[key]["text"].splitlines()


@pytest.mark.parametrize(
    ("term", "offset"),
    [
        ("+ offset(cbind(qsec, disp))", None),
        ("", "cbind(qsec, disp)"),
        ("+ offset(qsec)", "cbind(0, disp - qsec)"),
    ],
)
def test_a_matrix_of_offsets(term, offset, solver, tmp_path):
    model = lm(f"cbind(mpg, hp) ~ wt {term}", cars, offset=offset)
    assert_matches(model.coefficients, R["matrix offset"])
    model.save(tmp_path / "m.json")
    for got in (model.fitted_values, model.predict(cars), load(tmp_path / "m.json").predict(cars)):
        assert_matches(got[:3], R["matrix offset fitted"])
    alone = lm("hp ~ wt + offset(disp)", cars)
    assert model.responses["hp"].r_squared == pytest.approx(alone.r_squared)
    np.testing.assert_allclose(model.responses["hp"].update().coefficients, alone.coefficients)


def test_an_array_of_offsets():
    offsets = cars[["qsec", "disp"]]
    model = lm("cbind(mpg, hp) ~ wt", cars, offset=offsets)
    assert_matches(model.predict(cars[:3], offset=offsets[:3]), R["matrix offset fitted"])


@pytest.mark.parametrize("left", ["mpg", "cbind(mpg, hp, drat)"])
def test_offsets_must_match_the_responses(left):
    with pytest.raises(LmpyError, match="offset has 2 columns"):
        lm(f"{left} ~ wt + offset(cbind(qsec, disp))", cars)


def test_the_printout_gives_the_unit_of_a_date():
    dated = cars.assign(day=np.datetime64("2020-01-01") + np.arange(len(cars)))
    assert "day is in days" in str(lm("cbind(mpg, hp) ~ day", dated))
