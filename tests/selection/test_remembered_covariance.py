"""A model's remembered covariance reaches the tests of its terms, or they are refused."""

import numpy as np
import pytest

from lmpy import LmpyError, add1, anova, datasets, drop1, lm, lm_chunked, lrtest, model_tables

LOOMS = datasets.load("warpbreaks").assign(shift=np.arange(54) % 9, x=np.sin(np.arange(54)))
REQUESTS = [{"vcov": "HC3"}, {"cluster": "shift"}, {"vcov": "HC1", "cluster": "shift"}]


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("request_", REQUESTS)
def test_each_row_is_the_wald_test_of_its_two_models(request_, chunked):
    def fit(formula, **options):
        if chunked:
            return lm_chunked(formula, lambda: [LOOMS[:20], LOOMS[20:]], **options)
        return lm(formula, LOOMS, **options)

    small, large = "breaks ~ wool + x", "breaks ~ wool + x + tension"
    expected = anova(lm(small, LOOMS), lm(large, LOOMS), **request_)["Pr(>F)"].iloc[1]
    tables = [
        drop1(fit(large, **request_), test="F"),
        drop1(fit(large), test="F", **request_),
        add1(fit(small, **request_), "~ . + tension + x:wool", test="F"),
        add1(fit(small), "tension", test="F", **request_),
    ]
    for table in tables:
        assert table.loc["tension", "Pr(>F)"] == pytest.approx(expected)
        assert "Covariance of the coefficients" in str(table)


def test_an_added_term_that_loses_rows():
    data = LOOMS.assign(x=LOOMS["x"].where(LOOMS.index > 4))
    with pytest.warns(match="x is missing"):
        table = add1(lm("breaks ~ wool", data, cluster="shift"), "x", test="F")
    expected = lm("breaks ~ wool + x", data, cluster="shift").summary().coefficients
    assert table.loc["x", "Pr(>F)"] == pytest.approx(expected.loc["x", "Pr(>|t|)"])


def test_what_needs_classical_errors_says_so():
    m = lm("breaks ~ wool + tension", LOOMS, cluster="shift")
    with pytest.raises(LmpyError, match="anova"):
        lrtest(m)
    assert model_tables(m, "means", se=True).se is None


def test_a_split_keeps_each_cluster_in_one_part():
    m = lm("breaks ~ wool + tension", LOOMS, cluster="shift")
    rows = LOOMS.loc[m.select_then_infer(seed=1).residuals.index]
    assert rows["shift"].value_counts().tolist() == [6] * 5
