"""Missing values and subsets."""

import numpy as np
import pandas as pd
import pytest
from small_frame import FIT_B, NAN, d, without
from support import assert_digits

import lmpy
from lmpy import LmpyError, LmpyWarning, lm

pytestmark = pytest.mark.usefixtures("solver")


class TestRows:
    @pytest.mark.parametrize(
        "index", [d.index, [0, 0, 1, 1, 2, 2, 3, 3], pd.MultiIndex.from_arrays([d.g, d.h])]
    )
    def test_rows_are_dropped_by_position(self, index):
        frame = without("y", 3).set_axis(index)
        model = lm("y ~ x", frame)
        assert_digits(model.coefficients, *FIT_B)
        assert "(1 observation deleted due to missingness)" in str(model.summary())
        padded = lm("y ~ x", frame, na_action="exclude").residuals
        assert padded.index.equals(frame.index)
        assert list(np.flatnonzero(padded.isna())) == [2]

    @pytest.mark.parametrize("argument", ["weights", "offset", "subset"])
    def test_a_variable_named_as_an_argument_keeps_its_own_gaps(self, argument):
        frame = without("x", 3).assign(w=[1, 2, 1, 2, NAN, 2, 1, 2])
        options = {argument: "w > 0" if argument == "subset" else "w"}
        model = lm(f"y ~ {argument}", frame.rename(columns={"x": argument}), **options)
        np.testing.assert_allclose(
            model.coefficients, lm("y ~ x", frame.dropna(), **options).coefficients
        )
        assert model.nobs() == 6

    def test_fail(self):
        with pytest.raises(LmpyError, match="y is missing in row 3"):
            lm("y ~ x", without("y", 3), na_action="fail")

    def test_transforms_see_all_rows(self):
        assert_digits(lm("y ~ scale(x)", without("x", 3)).coefficients, 7.485714, 2.839332)
        assert_digits(lm("y ~ scale(x)", d, subset="x > 2").coefficients, 6.816667, 3.184337)

    def test_a_removed_variable_that_costs_rows(self):
        with pytest.warns(LmpyWarning, match="z is not in the model"):
            model = lm("y ~ . - z", without("z", 1, 2, 3)[["y", "x", "z"]])
        assert_digits([*model.coefficients, lmpy.nobs(model)], 2.3, 1.1, 5)

    def test_undefined_values(self):
        with pytest.warns(LmpyWarning, match=r"log\(z - 1.5\)") as caught:
            assert lmpy.nobs(lm("y ~ log(z - 1.5)", d)) == 6
        assert caught[0].filename == __file__
        for formula in ("y ~ log(z - 1)", "log(z - 1) ~ x"):
            for frame, rows in ((d, "3, 7"), (d.reset_index(), "2, 6")):
                with pytest.raises(LmpyError, match=rf"log\(z - 1\) is infinite in rows {rows}"):
                    lm(formula, frame)

    def test_nothing_to_fit(self):
        with pytest.raises(LmpyError, match="z is missing in every row"):
            lm("y ~ x + z", d.assign(z=NAN))
        with pytest.raises(LmpyError, match='h has only one level.*"u"'):
            lm("y ~ x + h", d[d.h == "u"])
        with pytest.raises(LmpyError, match="no rows"):
            lm("y ~ x", d.head(0))

    @pytest.mark.parametrize("subset", [[1, 0] * 4, [True, False], "x"])
    def test_a_subset_is_a_full_mask(self, subset):
        with pytest.raises(LmpyError, match="subset"):
            lm("y ~ x", d, subset=subset)
