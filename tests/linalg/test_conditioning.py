"""Units, origins and near dependences."""

import numpy as np
import pytest
from small_frame import FIT_A, NAN, d, errors
from support import assert_digits

import lmpy
from lmpy import LmpyError, LmpyWarning, lm

pytestmark = pytest.mark.usefixtures("solver")


class TestConditioning:
    def test_units_never_decide_rank(self):
        model = lm("y ~ t + z", d.assign(t=d.x * 1e16))
        assert_digits(model.coefficients, 0.8369758, 1.014663e-16, 0.3520083)

    def test_timestamps(self):
        model = lm("y ~ t", d.assign(t=1.7e9 + d.x))
        assert_digits([model.coefficients["t"], errors(model)["t"]], 1.157143, 0.2089074)
        np.testing.assert_allclose(model.residuals, lm("y ~ x", d).residuals, atol=1e-13)

    @pytest.mark.parametrize("other", ["h", "z"])
    def test_timestamps_in_an_interaction(self, other):
        far, near = (lm(f"y ~ t * {other}", d.assign(t=start + d.x)) for start in (1.7e9, 0))
        assert_digits(
            far.summary().coefficients.iloc[3, :2], *near.summary().coefficients.iloc[3, :2]
        )

    @pytest.mark.parametrize("terms", ["t + I(t^2) + I(t^3)", "poly(t, 3, raw = TRUE)"])
    def test_cubic_in_years(self, terms):
        model = lm(f"y ~ {terms}", d.assign(t=2015 + d.x))
        assert_digits([lmpy.deviance(model), model.coefficients.iloc[3]], 9.202468, 0.04494949)

    def test_a_constant_with_rounding_noise_is_constant(self):
        assert_digits(lm("y ~ x + k", d.assign(k=[0.3, 0.1 + 0.2] * 4)).coefficients, *FIT_A, NAN)

    @pytest.mark.parametrize("terms", ["a + b", "a + I(a^2) + b + I(b^2)"])
    def test_a_float32_copy_is_dropped_with_a_warning(self, terms):
        frame = d.assign(a=(d.x / 7).astype("float32"), b=(2.54 * d.x / 7).astype("float32"))
        with pytest.warns(LmpyWarning, match="b.* was dropped.*tol"):
            model = lm(f"y ~ {terms}", frame)
        assert model.coefficients.filter(like="b").isna().all()

    @pytest.mark.parametrize("scale", [1e-200, 1e200])
    def test_values_that_cannot_be_squared_are_refused(self, scale):
        with pytest.raises(LmpyError, match="t is .* Change its units"):
            lm("y ~ t", d.assign(t=d.x * scale))
