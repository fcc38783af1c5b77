"""Models without rows are compared as those with rows are, whatever their terms are called."""

import ast
import re

import numpy as np
import pytest
from chunked_support import assert_close, awkward, in_chunks

import lmpy
from lmpy import LmpyError, LmpyWarning, anova, lm, lm_chunked

D = awkward().dropna().assign(year=lambda d: 2000 + 3 * d.x, big=lambda d: 1e7 + d.y)
NESTED = [
    ("y ~ 1", "y ~ x"),
    ("y ~ 0", "y ~ x"),
    ("y ~ x", "y ~ g * x"),
    ("big ~ year", "big ~ year + I(year^2) + I(year^3)"),
    ("y ~ poly(x, 2)", "y ~ poly(x, 3)"),
    ("y ~ poly(x, 2) * h", "y ~ h * poly(x, 3)"),
    ("y ~ year + I(year^2)", "y ~ poly(year, 4)"),
    ("y ~ x", "y ~ ns(x, 4)"),
    ("y ~ poly(x, 2)", "y ~ bs(x, df = 6)"),
    ("y ~ log(x)", "y ~ poly(log(x), 2)"),
    ("y ~ k", "y ~ factor(k)"),
    ("y ~ I(x + z)", "y ~ x + z"),
    ("y ~ scale(x)", "y ~ z + x"),
    ("y ~ 0 + x", "y ~ x"),
    ("y ~ x", "y ~ 0 + g + x"),
    ("y ~ I(g == 'b')", "y ~ C(g, sum)"),
    ("y ~ I(x > 3)", "y ~ cut(x, c(0, 2, 3, 5, Inf))"),
    ("y ~ z + offset(x)", "y ~ z + x"),
    ("y ~ x + offset(z)", "y ~ x + h + offset(z)"),
    ("y ~ x + I(2 * x)", "y ~ I(2 * x) + z + x"),
]
NOT_NESTED = [
    ("y ~ z", "y ~ x + h"),
    ("y ~ log(x)", "y ~ poly(x, 4)"),
    ("y ~ year + I(year^2)", "y ~ year + z + g"),
    ("y ~ ns(x, 2)", "y ~ ns(x, 3)"),
    ("y ~ 1", "y ~ 0 + x + z"),
    ("y ~ h + offset(z)", "y ~ h + x"),
]


@pytest.fixture(params=["chunked", "loaded", "mixed"])
def without_rows(request, tmp_path):
    def loaded(formula, **options):
        lm(formula, D, **options).save(tmp_path / "m.json")
        return lmpy.load(tmp_path / "m.json")

    def chunked(formula, **options):
        return lm_chunked(formula, in_chunks(D), **options)

    mixed = loaded, lambda formula, **options: lm(formula, D, **options)
    return {"chunked": (chunked, chunked), "loaded": (loaded, loaded), "mixed": mixed}[
        request.param
    ]


@pytest.mark.parametrize("formulas", NESTED, ids=" in ".join)
def test_nested(formulas, without_rows):
    expected = anova(*(lm(formula, D, weights="w") for formula in formulas))
    found = anova(*(fit(formula, weights="w") for fit, formula in zip(without_rows, formulas)))
    assert np.isfinite(found.statistic)
    assert_close(found, expected, 1e-6)


@pytest.mark.parametrize("formulas", NOT_NESTED, ids=" in ".join)
def test_not_nested(formulas, without_rows):
    with pytest.warns(LmpyWarning, match="not nested"):
        assert np.isnan(anova(*(fit(f) for fit, f in zip(without_rows, formulas))).statistic)


@pytest.mark.parametrize("limits", [(3, 2), (2, 3), (3, 3.1)])
def test_one_name_for_two_columns(limits, without_rows):
    formulas = "y ~ I(x > t)", "y ~ I(x > t) + z"
    models = [fit(f, env={"t": t}) for fit, f, t in zip(without_rows, formulas, limits)]
    with pytest.warns(LmpyWarning, match="not nested"):
        assert np.isnan(anova(*models).statistic)


@pytest.mark.parametrize("formulas", [NESTED[i] for i in (2, 4, 11, 13, 14, 17)], ids=" in ".join)
def test_robust_tests_use_the_same_relation(formulas):
    expected = anova(*(lm(formula, D) for formula in formulas), vcov="HC1")
    found = anova(*(lm_chunked(formula, in_chunks(D)) for formula in formulas), vcov="HC1")
    assert_close(found, expected, 1e-6)


def test_only_a_relation_that_the_data_makes_takes_a_pass():
    source = in_chunks(frame := D.assign(total=D.x + D.z, region=D.g.isin(["a", "b"])))
    for small, large, passes in (
        ("poly(x, 2)", "poly(x, 3)", 0),
        ("total + region", "x + z + g", 1),
    ):
        models = [lm_chunked(f"y ~ {right}", source) for right in (small, large)]
        before = source.passes
        assert_close(anova(*models), anova(lm(f"y ~ {small}", frame), lm(f"y ~ {large}", frame)))
        assert source.passes == before + passes


@pytest.mark.parametrize("vcov", ["const", "HC1"])
@pytest.mark.parametrize(
    "rights", [("x", "x + z"), ("poly(x, 2)", "poly(x, 3)"), ("x", "ns(x, 3)")]
)
def test_absorbed_factors_are_as_their_dummies(rights, vcov):
    found = anova(*(lmpy.feols(f"y ~ {right} | firm", D) for right in rights), vcov=vcov)
    expected = anova(*(lm(f"y ~ {right} + factor(firm)", D) for right in rights), vcov=vcov)
    assert_close(found.statistic, expected.statistic)
    for small in ("y ~ log(x) | firm", "y ~ x | g"):
        with pytest.warns(LmpyWarning, match="not nested"):
            anova(lmpy.feols(small, D), lmpy.feols(f"y ~ {rights[1]} | firm", D))


def test_other_estimators(tmp_path):
    def both(formula, **options):
        (model := lmpy.gls(formula, D, correlation="ar1", method="ML", **options)).save(
            tmp_path / "m"
        )
        return model, lmpy.load(tmp_path / "m")

    held, loaded = zip(both("y ~ poly(x, 2)"), both("y ~ poly(x, 3)"))
    assert str(anova(*loaded)) == str(anova(*held))
    small, large = both("y ~ I(x > t)", env={"t": 6}), both("y ~ I(x > t) + z", env={"t": 3})
    with pytest.warns(LmpyWarning, match="not nested"):
        anova(small[1], large[1])


@pytest.mark.parametrize("fit", [lm, lambda f, d, **o: lm_chunked(f, in_chunks(d), **o)])
@pytest.mark.parametrize("subset", [None, "Month > 5 | Day < 9"])
@pytest.mark.parametrize("extra", ["Solar.R", "ns(Solar.R, 2) + Temp"])
def test_the_fix_for_different_rows_works(fit, subset, extra):
    air = lmpy.datasets.load("airquality")
    models = [fit(f"Ozone ~ {right}", air, subset=subset) for right in ("Wind", f"Wind + {extra}")]
    with pytest.raises(LmpyError, match=r"different rows.*!is.na\(Solar.R\)") as error:
        anova(*models)
    offered = ast.literal_eval(re.search(r"subset=(.*)\)\.$", str(error.value))[1])
    assert np.isfinite(anova(*(model.update(subset=offered) for model in models)).statistic)
