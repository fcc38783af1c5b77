"""A model stays as it was fitted."""

import copy
import dataclasses

import numpy as np
import pytest
from small_frame import AT_2_AND_10, FIT_A, d
from support import assert_digits, base_frame

from lmpy import LmpyError, lm

pytestmark = pytest.mark.usefixtures("solver")


class TestTheFittedObject:
    def test_outside_values_are_frozen(self):
        k = np.array([2.0])
        model = lm("y ~ I(x^k)", d)
        k[0] = 3
        assert_digits(model.predict({"x": 2}), 4.380574)
        assert_digits(model.update(". ~ .").predict({"x": 2}), 4.380574)

    @pytest.mark.parametrize("as_dict", [False, True])
    def test_later_edits_to_the_data_do_not_enter(self, as_dict):
        frame = base_frame()
        data = {name: frame[name].to_numpy(copy=True) for name in "yxz"} if as_dict else frame
        model = lm("y ~ x + z", data)
        if as_dict:
            data["y"][:] = 0
        else:
            frame.loc[:, "y"] = 0.0
        assert_digits(model.update(". ~ . - z").coefficients, *FIT_A)
        assert_digits(model.fitted_values + model.residuals, *d.y)

    def test_it_cannot_be_changed(self):
        model = lm("y ~ x", d)
        with pytest.raises(dataclasses.FrozenInstanceError):
            model.rank = 3
        for result in (model.coefficients, model.residuals):
            result.iloc[0] = 99
            result.index.name = "mine"
        assert_digits(model.coefficients, *FIT_A)
        assert model.residuals.equals(copy.deepcopy(model).residuals)
        assert model.coefficients.index.name is model.residuals.index.name is d.index.name is None

    def test_fitting_inside_a_function(self):
        def fit(formula, weights):
            return lm(formula, d, weights=weights)

        assert_digits(fit("y ~ x", d.w.to_numpy()).coefficients, 2.504605, 1.006579)

    def test_vectors_and_frames_in_scope(self):
        y, x, tv = list(d.y), d.x.to_numpy(), d
        assert_digits(lm("y ~ x").coefficients, *FIT_A)
        assert_digits(lm("tv$y ~ tv$x").predict({"x": [2, 10]}), *AT_2_AND_10)
        with pytest.raises(LmpyError, match="x is not a column.*env"):
            lm("y ~ x", env={"y": y, "others": (x, tv)})
