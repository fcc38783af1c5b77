"""Weights and offsets."""

import pytest
from small_frame import d, errors, without
from support import assert_digits

import lmpy
from lmpy import LmpyError, LmpyWarning, lm

pytestmark = pytest.mark.usefixtures("solver")


class TestWeightsAndOffsets:
    def test_weighted_fit(self):
        model = lm("y ~ x", d, weights="w")
        s = model.summary()
        assert_digits(model.coefficients, 2.504605, 1.006579)
        assert_digits(
            [s.sigma, s.r_squared, round(lmpy.aic(model), 4)], 2.1351897, 0.7378798, 33.9741
        )
        with pytest.warns(LmpyWarning, match="weight 1"):
            bands = model.predict({"x": 10}, interval="prediction")
        assert_digits(bands[["lwr", "upr"]], 6.407451, 18.73334)
        bands = model.predict({"x": 10}, interval="prediction", weights=4)
        assert_digits(bands[["lwr", "upr"]], 8.385974, 16.75482)

    def test_zero_weights(self):
        model = lm("y ~ x", d, weights=d.w.mask(d.index.isin([2, 5]), 0))
        assert_digits(model.coefficients, 2.536667, 1.023636)
        assert (lmpy.nobs(model), model.df_residual, round(lmpy.aic(model), 4)) == (6, 4, 28.3724)
        assert_digits(
            [errors(model)["x"], *model.residuals[[2, 5]]], 0.335992, 0.2160606, -1.1548485
        )

    def test_missing_weights(self):
        model = lm("y ~ x", without("w", 5, frame=without("y", 2)), weights="w")
        assert_digits([*model.coefficients, lmpy.nobs(model)], 2.536667, 1.023636, 6)

    def test_a_series_is_matched_by_label(self):
        assert_digits(lm("y ~ x", d, weights=d.w[::-1]).coefficients, 2.504605, 1.006579)
        for labels in (range(8), [1, 1, 2, 3, 4, 5, 6, 7]):
            with pytest.raises(LmpyError, match="weights.*index"):
                lm("y ~ x", d, weights=d.w.set_axis(labels))

    @pytest.mark.parametrize("weights", ["w - 2", "w/(x - 1)", "0 * w", [1, 2, 3], "g", 2.0])
    def test_bad_weights(self, weights):
        with pytest.raises(LmpyError, match="weights"):
            lm("y ~ x", d, weights=weights)

    @pytest.mark.parametrize(("formula", "offset"), [("y ~ x + offset(z)", None), ("y ~ x", "z")])
    def test_offset(self, formula, offset):
        model = lm(formula, d, offset=offset)
        s = model.summary()
        assert_digits(model.coefficients, -1.060714, 0.752381)
        assert_digits([s.r_squared, s.fstatistic[0]], 0.4054786, 4.0921515)
        assert_digits(model.predict({"x": [2, 10], "z": [0, 1]}), 0.4440476, 7.4630952)

    def test_an_array_offset_is_never_reused(self):
        model = lm("y ~ x", d, offset=d.z.to_numpy())
        with pytest.raises(LmpyError, match="offset="):
            model.predict(d)
        assert_digits(model.predict({"x": [2, 10]}, offset=[0, 1]), 0.4440476, 7.4630952)

    def test_an_offset_cannot_be_subtracted(self):
        with pytest.raises(LmpyError, match="cannot be subtracted"):
            lm("y ~ x - offset(z)", d)
