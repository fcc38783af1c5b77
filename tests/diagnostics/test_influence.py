"""Influence measures: against R, against real deletions, and on awkward fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import assert_digits, assert_matches, base_frame, dataset, outside, reference

import lmpy
from lmpy import (
    LmpyError,
    LmpyWarning,
    ResultTable,
    influence,
    influence_measures,
    lm,
    outlier_test,
)

pytestmark = pytest.mark.usefixtures("solver")
R = reference("diagnostics")

MODELS = {
    "plain": ("mpg ~ wt + hp", "mtcars", {}),
    "weighted": ("mpg ~ poly(wt, 2) + hp", "mtcars", {"weights": "qsec"}),
    "subset": ("mpg ~ wt * factor(cyl)", "mtcars", {"subset": "hp > 70"}),
    "aliased": ("mpg ~ wt + I(2 * wt) + hp", "mtcars", {}),
    "no_intercept": ("mpg ~ 0 + wt + hp", "mtcars", {}),
    "missing": ("Ozone ~ Solar.R + Wind * Temp", "airquality", {}),
    "offset": (
        "log(prestige) ~ education + log(income) + type + offset(women/100)",
        "Prestige",
        {},
    ),
}
SCALED = (lmpy.rstandard, lmpy.rstudent, lmpy.cooks_distance, lmpy.dffits, lmpy.covratio)
PER_ROW = (lmpy.hatvalues, *SCALED, lmpy.dfbeta, lmpy.dfbetas, influence_measures)


@pytest.mark.parametrize("name", MODELS)
def test_measures_equal_r(name):
    formula, data, options = MODELS[name]
    m = lm(formula, dataset(data), **options)
    columns = [lmpy.hatvalues(m), lmpy.rstandard(m), lmpy.rstandard(m, type="predictive")]
    columns += [*(f(m) for f in SCALED[1:]), influence(m).sigma, influence(m).wt_res]
    assert_matches(pd.concat(columns, axis=1).head(4), R[f"{name} rows"])
    assert_matches(influence(m).coefficients.head(4), R[f"{name} dfbeta"])
    assert_matches(lmpy.dfbetas(m).head(4), R[f"{name} dfbetas"])
    assert_matches(influence_measures(m).head(6), R[f"{name} measures"])
    assert_matches(influence_measures(m).is_inf.sum(), R[f"{name} marked"])
    assert_matches(outlier_test(m), R[f"{name} outliers"])
    assert_matches(outlier_test(m, np.inf, 4), R[f"{name} all outliers"])
    assert_matches(lmpy.ncv_test(m), R[f"{name} ncv"])


def test_the_table_prints_as_in_r_and_pickles():
    few = dataset("mtcars").head(9)
    table = pickle.loads(pickle.dumps(influence_measures(lm("mpg ~ wt + hp", few))))
    assert_matches(table, R["measures text"])
    assert_matches(table.summary(), R["measures summary"])
    assert type(table.round(2)) is ResultTable


@pytest.mark.parametrize("seed", range(3))
def test_measures_equal_real_deletions(seed):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.uniform(1, 3, (30, 4)), columns=list("yxwo")).assign(g=list("abcdef") * 5)
    m = lm("y ~ x + g + offset(o)", d, weights="w")
    for row in rng.choice(30, 3):
        without = m.update(data=d.drop(index=row))
        change = m.coefficients - without.coefficients
        assert_digits(lmpy.dfbeta(m).loc[row], *change)
        assert_digits(influence(m).sigma[row], lmpy.sigma(without))
        assert_digits(lmpy.cooks_distance(m)[row], change @ np.linalg.solve(m.vcov(), change) / 7)
        assert_digits(
            lmpy.covratio(m)[row], np.linalg.det(without.vcov()) / np.linalg.det(m.vcov())
        )


def test_weighted_row():
    m = lm("y ~ x", base_frame(), weights="w")
    got = [f(m)[7] for f in (lmpy.hatvalues, lmpy.rstandard, lmpy.cooks_distance)]
    assert_digits(got, 0.46052632, -1.8500071, 1.460834429)


def test_zero_weights_keep_their_rows_and_change_nothing_else():
    d = base_frame(w=[1.0, 0, 1, 3, 0, 1, 4, 2])
    m, without = lm("y ~ x", d, weights="w"), lm("y ~ x", d[d.w > 0], weights="w")
    for f in PER_ROW:
        assert f(m).index.equals(d.index)
        np.testing.assert_allclose(f(m)[d.w > 0], f(without), rtol=1e-9)
    assert (lmpy.hatvalues(m)[[2, 5]] == 0).all() and (lmpy.cooks_distance(m)[[2, 5]] == 0).all()
    assert lmpy.rstudent(m)[[2, 5]].isna().all()
    assert not influence_measures(m).is_inf.loc[[2, 5]].any(axis=None)
    np.testing.assert_allclose(outlier_test(m), outlier_test(without))


def test_excluded_rows_are_nan_under_a_repeated_index():
    d = base_frame(y=lambda d: d.y.where(d.x != 3)).set_axis([0, 0, 1, 1, 2, 2, 3, 3])
    m, omitted = lm("y ~ x", d, na_action="exclude"), lm("y ~ x", d)
    for f in (*PER_ROW, lambda m: influence(m).sigma):
        assert f(m).index.equals(d.index) and np.isnan(f(m).to_numpy()[2]).all()
        np.testing.assert_array_equal(f(m).dropna(), f(omitted))


def test_a_row_with_its_own_coefficient():
    m = lm("y ~ x + g", base_frame(g=[*"abcabca", "solo"]))
    assert lmpy.hatvalues(m)[8] == 1 and (lmpy.dfbeta(m).loc[8] == 0).all()
    for f in SCALED:
        assert f(m).isna().tolist() == [False] * 7 + [True]


def test_timestamps_lose_no_digits():
    d = base_frame(t=lambda d: 1.7e9 + d.x)
    late, early = (influence_measures(lm(f"y ~ {v}", d)).iloc[:, 1:] for v in "tx")
    np.testing.assert_allclose(late, early, rtol=1e-9)


def test_a_huge_outlier_keeps_the_sigma_of_the_other_rows():
    d = base_frame(y=lambda d: d.y.where(d.x != 4, 1e9))
    without = lm("y ~ x", d.drop(index=4), weights="w")
    assert_digits(influence(lm("y ~ x", d, weights="w")).sigma[4], lmpy.sigma(without))


def test_a_perfect_fit_gives_nan_and_says_why():
    m = lm("y ~ x", base_frame(y=lambda d: 0.1 * d.x + 1))
    for f in SCALED:
        with pytest.warns(LmpyWarning, match="perfect"):
            assert f(m).isna().all()


def test_few_degrees_of_freedom():
    assert lmpy.rstudent(lm("y ~ x", base_frame().head(3))).isna().all()
    assert lmpy.cooks_distance(lm("y ~ x", base_frame().head(2))).isna().all()
    assert lmpy.dfbeta(lm("y ~ 0", base_frame())).shape == (8, 0)
    with pytest.raises(LmpyError, match="degrees of freedom"):
        outlier_test(lm("y ~ x", base_frame().head(3)))


def test_results_do_not_share_the_models_arrays():
    m = lm("y ~ x", base_frame())
    hat = lmpy.hatvalues(m)
    hat.iloc[:] = 0.0
    assert lmpy.hatvalues(m).sum() == pytest.approx(2)


def test_labels_stay_text_in_html():
    m = lm("y ~ x", base_frame().set_axis([f"<script>{i}" for i in range(8)]))
    for result in (influence(m), influence_measures(m), outlier_test(m), lmpy.diagnose(m)):
        assert "&lt;script&gt;" in result._repr_html_() and "<script>" not in result._repr_html_()


def test_mobility_cooks_distances():
    m = lm("Mobility ~ Commute", outside("mobility").set_index("Name"))
    assert {"Bowman", "Lemmon", "Nome", "Bethel"} <= set(lmpy.cooks_distance(m).nlargest(10).index)
