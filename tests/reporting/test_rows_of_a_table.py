"""model_table: a row means one thing, whatever the coding, and which rows are shown."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from support import dataset

from lmpy import LmpyError, avg_comparisons, avg_slopes, feols, lm, model_table

RNG = np.random.default_rng(3)
D = pd.DataFrame({"k": np.arange(48) % 4, "x": RNG.normal(size=48), "z": RNG.normal(size=48)})
D = D.assign(g=np.array(list("abcd"))[D.k], y=D.k**2 + RNG.normal(size=48))
MEANS = D.groupby("g")["y"].mean()
CARS = dataset("mtcars")


def estimates(*models, **options):
    """The rows of estimates but for the intercept, as numbers."""
    plain = {"statistic": None, "stars": False, "digits": 8, "measures": [], "methods": False}
    table = model_table(*models, **plain, **options).to_frame().iloc[1:]
    return (
        table.drop("(Intercept)", errors="ignore").replace({"": "nan", "Ref.": "0"}).astype(float)
    )


CODINGS = {
    "first": lm("y ~ g", D),
    "first, by C()": lm("y ~ C(g)", D),
    "first, without d": lm("y ~ g", D[D.g != "d"]),
    "without a": lm("y ~ g", D[D.g != "a"]),
    "relevel": lm('y ~ relevel(factor(g), "c")', D),
    "last": lm("y ~ g", D, contrasts="contr.SAS"),
    "numbered": lm("y ~ g", D, contrasts={"g": "contr.treatment(4, base = 2)"}),
    "car's": lm("y ~ g", D, contrasts="contr.Treatment"),
    "no intercept": lm("y ~ 0 + g", D),
    "sum": lm("y ~ g", D, contrasts="contr.sum"),
    "sum, without a": lm("y ~ g", D[D.g != "a"], contrasts="contr.sum"),
    "sum, omitting a": lm('y ~ C(g, Sum("a"))', D),
    "helmert": lm("y ~ g", D, contrasts="contr.helmert"),
    "helmert, without a": lm("y ~ g", D[D.g != "a"], contrasts="contr.helmert"),
    "poly": lm("y ~ g", D, contrasts="contr.poly"),
    "poly, without a": lm("y ~ g", D[D.g != "a"], contrasts="contr.poly"),
    "differences": lm("y ~ g", D, contrasts="contr.sdif"),
    "differences, without a": lm("y ~ g", D[D.g != "a"], contrasts="contr.sdif"),
    "i()": feols('y ~ i(g, ref = "a")', D),
    "i(), from b": feols('y ~ i(g, ref = "b")', D),
    "i(), binned": feols('y ~ i(g, bin = c("b", "c"))', D),
    "effects": avg_slopes(lm("y ~ g", D[D.g != "a"])),
}


@pytest.mark.parametrize("rename", [None, {"g": "G"}])
def test_whatever_shares_a_row_is_one_comparison_of_the_same_means(rename):
    for pair in combinations(CODINGS, 2):
        table = estimates(*(CODINGS[name] for name in pair), rename=rename)
        assert table.index.is_unique, pair
        shared = table.dropna()
        np.testing.assert_allclose(shared["(1)"], shared["(2)"], atol=1e-7, err_msg=str(pair))


@pytest.mark.parametrize("other", ["first, by C()", "first, without d", "car's", "i()"])
def test_one_comparison_under_two_names_shares_a_row(other):
    assert list(estimates(CODINGS["first"], CODINGS[other]).index) == ["gb", "gc", "gd"]


def test_each_title_names_the_levels_that_its_number_compares():
    names = [
        name for name in CODINGS if not name.startswith(("helm", "poly", "diff", "eff", "i(), bin"))
    ]
    table = estimates([CODINGS[name] for name in names], rename={"g": "G"})
    for title, row in table.iterrows():
        level, rest = re.fullmatch(r"G: (\w)(.*)", title).groups()
        others = re.findall(r"\b[a-d]\b", rest) or (list("abcd") if "mean" in rest else [])
        np.testing.assert_allclose(row.dropna(), MEANS[level] - np.nan_to_num(MEANS[others].mean()))


def test_a_numbered_column_is_not_taken_for_a_level():
    m = lm("y ~ factor(k)", D, contrasts="contr.sum")
    table = estimates(m, rename={"k": "Dose"})["(1)"]
    assert list(table.index) == [f"Dose: {k} vs. mean" for k in range(3)]
    np.testing.assert_allclose(table, MEANS[:3] - MEANS.mean())
    assert estimates(m).index[0] == "factor(k)1 (0 vs. mean)"
    assert list(estimates(CODINGS["sum"]).index) == ["g1", "g2", "g3"]
    helmert = m.update(contrasts="contr.helmert")
    assert estimates(helmert, rename={"k": "Dose"}).index[0] == "Dose: Helmert contrast 1"


def test_baselines_are_named_only_where_they_differ():
    found = estimates(lm("y ~ g + x", D), lm("y ~ g + x", D[D.g > "b"]))
    assert list(found.index) == [*(f"g{k} (ref. a)" for k in "bcd"), "gd (ref. c)", "x"]
    both = estimates(lm("y ~ x * g", D), lm("y ~ g + x:g", D))
    assert {"gd", "x:gd (ref. a)", "gd:x (no ref.)"} <= set(both.index)


def test_two_bases_of_one_curve_do_not_share_rows():
    whole, part = (lm("y ~ poly(x, 2)", data) for data in (D, D.head(30)))
    assert len(estimates(whole, whole.update(". ~ . + z"))) == 3
    assert estimates(whole, part).index[2] == "poly(x, 2)1 (coding 2)"


def test_a_column_named_like_a_level_has_its_own_row():
    found = estimates(lm("y ~ g", D), lm("y ~ gb", D.assign(gb=D.x)), keep="gb")
    assert list(found.index) == ["gb (ref. a)", "gb"]


def test_an_effect_shares_only_the_row_of_the_same_comparison():
    m = lm("y ~ x + g", D)
    found = estimates(m, avg_slopes(m), avg_comparisons(m, {"x": 2, "g": "sequential"}))
    assert list(found.index) == ["x", "x: +2", "gb", "gc", "gd", "g: c - b", "g: d - c"]
    np.testing.assert_allclose(found["(1)"], found["(2)"], atol=1e-7)
    assert found.loc["gb", "(3)"] == found.loc["gb", "(1)"]


def test_a_reference_level_stands_among_the_others():
    fits = lm("y ~ x", D), lm('y ~ x + C(g, Treatment("c"))', D)
    table = model_table(*fits, reference_levels=True, rename={"g": "G"}, omit="x").to_frame()
    assert [title for title in table.index if "G" in title] == [f"G: {k}" for k in "abcd"]
    assert list(table.loc["G: c"]) == ["", "Ref."]
    events = estimates(feols("y ~ i(k, x, ref = 3)", D), reference_levels=True)
    assert list(events.index) == [f"k::{k}:x" for k in range(4)]
    titled = estimates(lm("y ~ g", D), reference_levels=True, rename={"ga": "Control"})
    assert titled.index[0] == "Control"


@pytest.mark.parametrize("name", ["no intercept", "sum", "poly"])
def test_a_coding_without_a_reference_gets_no_such_row(name):
    assert "Ref." not in str(model_table(CODINGS[name], reference_levels=True))


def test_patterns_choose_rows():
    m = lm("mpg ~ wt * hp + I(wt * qsec) + factor(cyl)", CARS)

    def kept(**options):
        table = model_table(m, statistic=None, measures=[], **options).to_frame()
        return list(table.index[1:])

    assert kept(keep=["factor(cyl)?", "*hp"]) == ["factor(cyl)6", "factor(cyl)8", "hp", "wt:hp"]
    assert kept(keep=re.compile("wt"), omit="*:*") == ["wt", "I(wt * qsec)", "factor(cyl)"]
    assert kept(keep="I(wt * qsec)") == ["I(wt * qsec)", "factor(cyl)"]
    with pytest.raises(LmpyError, match=r"matches no .*re\.compile"):
        kept(omit="^wt.*")
    with pytest.raises(LmpyError, match="matches no"):
        kept(keep=re.compile("gear"))
