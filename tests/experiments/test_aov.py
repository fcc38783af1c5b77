"""aov against R: strata, printouts, marginal means and sphericity."""

import numpy as np
import pandas as pd
import pytest

from lmpy import anova, aov, emmeans, joint_tests, model_tables, sphericity
from lmpy.experiments import strata
from tests.support import assert_matches, dataset, reference

R = reference("experiments")
NPK, OATS, LONG, CARS = map(dataset, ("npk", "oats", "OBrienKaiserLong", "mtcars"))
GAPS = LONG.drop([3, 20, 21, 50, 131, 200])
TIMED = LONG.assign(time=LONG.hour.astype(float))
STRATA = {
    "npk": ("yield ~ N * P * K + Error(block)", NPK),
    "oats": ("Y ~ N * V + Error(B/V)", OATS),
    "repeated": ("score ~ treatment * gender * phase * hour + Error(id/(phase * hour))", LONG),
    "strip plot": ("Y ~ N * V + Error(B/(N + V))", OATS),
    "one missing": ("yield ~ N * P + Error(block)", NPK[1:]),
    "crossed with gaps": ("score ~ gender * phase * hour + Error(id/(phase * hour))", GAPS),
    "rows and columns": ("score ~ gender * phase + Error(id + hour)", GAPS),
    "slopes": ("score ~ gender * time + Error(id/time)", TIMED),
    "no intercept": ("Y ~ 0 + N + V + Error(B/V)", OATS),
    "offset": ("log(Y) ~ N + offset(as.numeric(V)/9) + Error(B)", OATS),
}
PLAIN = {
    "aliased": ("log(yield) ~ block + N * P * K", NPK, {}),
    "mean": ("yield ~ 1", NPK, {}),
    "saturated": ("log(Y) ~ N * V * B", OATS, {}),
    "weighted": ("mpg ~ wt", CARS, {"weights": "hp"}),
    "missing": ("Ozone ~ factor(Month)", dataset("airquality"), {}),
    "several missing": ("cbind(Ozone, Temp) ~ Wind", dataset("airquality"), {}),
    "several": ("cbind(mpg, qsec) ~ wt + factor(cyl)", CARS, {}),
}


def stacked(summary):
    return pd.concat(summary.values()).to_numpy()


def numbers(table):
    return table.iloc[:, list(table).index("SE") - 1 :]


@pytest.mark.parametrize("name", STRATA)
@pytest.mark.parametrize("chunk", [1, 10**6])
def test_each_term_is_tested_in_its_stratum(name, chunk, monkeypatch):
    monkeypatch.setattr(strata, "CACHED_CELLS", chunk)
    assert_matches(stacked(aov(*STRATA[name]).summary()), R[name])


@pytest.mark.parametrize("name", ["npk", "one missing", "no intercept", "repeated"])
def test_printouts_with_strata(name):
    """The data are round numbers, whose sums of squares can lie on a tie in printing."""
    m = aov(*STRATA[name])
    assert_matches(m.update("sqrt(.) ~ .").summary(), R[f"{name} summary"])
    if name != "repeated":
        assert_matches(m, R[f"{name} fit"])


@pytest.mark.parametrize("name", PLAIN)
def test_printouts_without_strata(name):
    formula, data, options = PLAIN[name]
    m = aov(formula, data, **options)
    assert_matches(m, R[f"{name} fit"])
    assert_matches(m.summary(), R[f"{name} summary"])


def test_several_responses_are_shown_within_each_stratum():
    m = aov("cbind(a = sqrt(yield), b = log(yield)) ~ N + Error(block)", NPK)
    assert_matches(m.summary(), R["several strata"])
    assert list(m.tidy())[:3] == ["stratum", "response", "term"]


def test_split():
    ordered, pieces = OATS.assign(N=OATS.N.cat.as_ordered()), {"N": {"L": "N.L", "Dev": [2, 3]}}
    found = aov("Y ~ N * V + Error(B/V)", ordered).summary(split=pieces)
    assert_matches(stacked(found), R["split strata"])
    both = {"N": {"L": 1, "Q": 2}, "V": {"a": 1, "b": 2}}
    assert_matches(aov("log(Y) ~ N * V", ordered).summary(split=both, intercept=True), R["split"])
    table = aov("Y ~ N * V", ordered).summary(split=both | pieces)[["Df", "Sum Sq"]]
    np.testing.assert_allclose(table.filter(like="N:V: ", axis=0).sum(), table.loc["N:V"])
    alone = aov("log(Y) ~ N * V", OATS).summary(split={"N": [1, [2, 3]]}, expand_split=False)
    assert_matches(alone, R["split alone"])


def test_means_take_the_error_of_their_strata(solver):
    m = aov(*STRATA["oats"])
    assert_matches(numbers(emmeans(m, "N * V")), R["oats cells"])
    assert_matches(numbers(emmeans(m, "V").pairs()), R["oats whole plots"], 1e-5)
    for key, specs in (("oats sub-plots", "N | V"), ("oats across plots", "V | N")):
        found, want = numbers(emmeans(m, specs).pairs()), np.array(R[key]["values"])
        np.testing.assert_allclose(found, want, rtol=1e-7, atol=1e-8)
    tests = joint_tests(m, by="N").iloc[:, 2:]
    np.testing.assert_allclose(tests, R["oats joint"]["values"], rtol=2e-3)  # R rounds them
    assert_matches(numbers(emmeans(aov(*STRATA["npk"]), "N * P * K")), R["npk cells"])


@pytest.mark.parametrize("kind", [2, 3])
def test_repeated_measures_agree_with_car(kind):
    m = aov(*STRATA["repeated"], pool=True)
    want = R[f"univariate {kind}"]
    want = pd.DataFrame(want["values"], want["rows"], want["columns"], float)
    table = anova(m, type=kind)
    assert len(table) == 13 + kind
    pd.testing.assert_frame_equal(
        pd.DataFrame(table), want.loc[table.index], check_index_type=False, check_column_type=False
    )
    found = sphericity(m, kind)
    assert_matches(found.corrections, R[f"corrections {kind}"])
    assert_matches(found.mauchly, R["mauchly"])
    np.testing.assert_allclose(found.tests, want.loc[found.tests.index])


def test_sphericity_does_not_depend_on_how_the_strata_are_written():
    pooled = aov(
        "score ~ treatment * gender * phase * hour + Error(id)", LONG.sample(frac=1, random_state=1)
    )
    assert_matches(sphericity(pooled).corrections, R["corrections 2"])
    declared = aov(*STRATA["repeated"])
    np.testing.assert_allclose(anova(pooled).sort_index(), anova(declared).sort_index())
    for m in (pooled, declared):
        assert "doubt for hour (Mauchly's p = 0.0076)" in " ".join(str(m.summary()).split())


def test_model_tables():
    m = aov("log(yield) ~ block + N * P + K", NPK)
    assert_matches(model_tables(m, se=True), R["effects"])
    assert_matches(model_tables(m, "means", se=True), R["means"])
    unbalanced = model_tables(aov("yield ~ N * P", NPK[1:]), "means", se=True)
    assert_matches(unbalanced, R["unbalanced means"])
    assert unbalanced.se is None
    assert_matches(model_tables(aov(*STRATA["oats"]), se=True), R["strata effects"])
    assert_matches(model_tables(aov(*STRATA["npk"]), "means"), R["strata means"])
