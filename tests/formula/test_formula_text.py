"""Awkward formulas and names."""

import numpy as np
import pandas as pd
import pytest
from small_frame import FIT_A, d
from support import assert_digits

from lmpy import LmpyError, LmpyWarning, lm

pytestmark = pytest.mark.usefixtures("solver")


class TestFormulaText:
    def test_powers(self):
        for formula in ("y ~ x + I(x^2)", "y ~ x + I(x**2)"):
            assert_digits(lm(formula, d).coefficients, 2.76071429, 0.62142857, 0.05952381)
        assert_digits(lm("y ~ x + -1", d).coefficients, 1.486765)

    @pytest.mark.parametrize(
        ("formula", "message"), [("y ~ x + x^2", r"I\(x\^2\)"), ("y ~ y + x", "response y")]
    )
    def test_terms_that_do_nothing(self, formula, message):
        for _ in range(2):  # the second time, from the cache of parsed formulas
            with pytest.warns(LmpyWarning, match=message):
                assert_digits(lm(formula, d).coefficients, *FIT_A)

    @pytest.mark.parametrize(
        ("term", "message"),
        [
            ("(1|z)", "Mixed models"),
            ("lag(x)", "does not shift"),
            ("print(x)", "print is not a function"),
            ('open("f")', "open is not a function"),
            ("x.__class__", "x.__class__ is not a column"),
            ('os.system("ls")', "os.system is not a function"),
            ("np.load(x)", "np.load is not a function"),
            ("1/z", r"I\(1/z\)"),
            ("I(g == c('a', 'b'))", "%in%"),
        ],
    )
    def test_refusals(self, term, message, capsys):
        with pytest.raises(LmpyError, match=message):
            lm(f"y ~ x + {term}", d)
        assert capsys.readouterr().out == ""

    def test_slips_are_named(self):
        with pytest.raises(LmpyError, match="formula must be a string"):
            lm(d, "y ~ x")
        with pytest.raises(LmpyError, match="digits"):
            lm("y ~ x", d).summary().format(digits=0)
        assert list(lm("y ~ x", d).confint(level=np.float32(0.9))) == ["5 %", "95 %"]

    def test_many_terms(self):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(620, 601))).add_prefix("x")
        total = " + ".join(frame.columns[1:])
        assert lm(f"x0 ~ {total}", frame).rank == 601
        assert lm(f"x0 ~ I({total})", frame).rank == 2

    @pytest.mark.parametrize("name", ["class", "dose.mg", "Intercept", "C", "log", "`dose mg`"])
    def test_awkward_names(self, name):
        frame = d.rename(columns={"x": name.strip("`")})
        assert_digits(lm(f"y ~ {name}", frame).coefficients, *FIT_A)
        assert lm(f"log(y) ~ {name} + C(g)", frame).coefficients.index[1] == name

    def test_repeated_names(self):
        with pytest.raises(LmpyError, match="more than one column named x"):
            lm("y ~ x", d.rename(columns={"z": "x"}))
        model = lm("y ~ g + gb", d.assign(gb=d.z))
        assert_digits(model.coefficients[["gb", "gb.1"]], 0.35424561, 0.53389474)
        assert_digits(model.confint(["gb", "gb.1"]).mean(axis=1), 0.35424561, 0.53389474)
