"""The dot, long formulas, Unicode names, and a design without a fit."""

from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from support import assert_matches, base_frame, reference

from lmpy import LmpyError, drop1, lm, load, model_matrix, step

R = reference("outside")
d = base_frame()


@pytest.mark.parametrize(
    "right",
    ["scale(.)", "x + I(.^2)", ". + log(.)", "(. > 2)", "poly(., 2):z", "offset(.)", ".[1]"],
)
def test_a_dot_inside_a_variable_is_refused(right):
    with pytest.raises(LmpyError, match="dot .* cannot be used inside"):
        lm(f"y ~ {right}", d[["y", "x", "z"]])
    with pytest.raises(LmpyError, match="dot .* cannot be used inside"):
        lm("y ~ x + z", d).update(f". ~ {right}")


def test_update_can_transform_a_single_variable():
    assert lm("y ~ x", d).update("log(.) ~ sqrt(.)").formula == "log(y) ~ sqrt(x)"


def test_the_length_limit_is_on_the_text_as_typed(tmp_path):
    names = [f"v{i}_" + "n" * 9000 for i in range(12)]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 13)), columns=["y", *names])
    frame["y"] += frame[names[1:]].sum(axis=1)
    model = lm("y ~ .", frame)
    assert len(model.formula) > 100_000
    assert model.update("log(. + 50) ~ .").update(f". ~ . + I({names[0]}^2)").update().rank == 14
    assert len(drop1(model)) == 13
    assert step(model).rank >= 12
    assert lm(model.formula, frame).rank == lm("cbind(y, -y) ~ .", frame).rank == 13
    model.save(tmp_path / "m.json")
    np.testing.assert_allclose(load(tmp_path / "m.json").predict(frame), model.fitted_values)
    for typed in (lambda text: lm(text, frame), model.update):
        with pytest.raises(LmpyError, match="the limit is 100,000"):
            typed("y ~ " + " + ".join(names))


@pytest.mark.parametrize("typed", ["NFC", "NFD"])
@pytest.mark.parametrize("stored", ["NFC", "NFD"])
def test_names_and_levels_in_either_unicode_form(typed, stored):
    name, level = normalize(stored, "région"), normalize(stored, "São")
    frame = d.assign(**{name: d.g.replace("b", level), "आयु": d.x})
    model = lm(
        normalize(typed, 'y ~ relevel(factor(région), "São") + आयु'),
        frame,
        subset=normalize(typed, '`région` != "São" | x > 2'),
    )
    want = lm('y ~ relevel(factor(g), "b") + x', d, drop=2)
    np.testing.assert_allclose(model.coefficients, want.coefficients)
    labelled = {normalize(typed, "région"): {normalize(typed, "São"): 2, "a": -1, "c": -1}}
    assert lm(f"y ~ {name}", frame, contrasts=labelled).rank == 3


@pytest.mark.parametrize("key", [key for key in R if key.startswith("matrix") and "~" in key])
def test_a_design_needs_no_fit(key):
    frame = d.assign(x=d.x.where(d.x != 3))
    formula = key.removeprefix("matrix ")
    assert_matches(model_matrix(formula, frame if "." in formula else frame.drop(3)), R[key])


def test_the_design_of_new_rows():
    model = lm("y ~ g + poly(x, 2)", d, offset=d.z)
    new = model_matrix(model, d[2:5].assign(x=[3, np.nan, 5]))
    assert new.loc[4].isna().all()
    np.testing.assert_allclose(new.loc[[3, 5]], model_matrix(model).loc[[3, 5]])
    assert new.attrs["assign"] == [0, 1, 1, 2, 2]


def test_values_typed_out_need_no_data():
    assert lm("c(1:3, 7, 6) ~ x", env={"x": range(5)}).coefficients["x"] == pytest.approx(1.5)


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize(
    "left",
    [
        *("bcPower(y, 0.5)", "bcPower(y, lambda = -1, jacobian.adjusted = TRUE)", "bcPower(y, 0)"),
        *("yjPower(y - 7, 0.3)", "basicPower(y, -0.5)", "logit(y)", "logit(y/12.6)"),
    ],
)
def test_cars_transformations_of_the_response_are_undone(left):
    saturated = lm(f"{left} ~ factor(x)", d)
    np.testing.assert_allclose(saturated.predict(d, scale="response"), d.y)
