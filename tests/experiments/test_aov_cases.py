"""aov beyond R: what follows from the model, the protocol, and bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import LmpyError, anova, aov, emmeans, lm, sphericity
from tests.support import dataset

NPK, OATS, LONG = map(dataset, ("npk", "oats", "OBrienKaiserLong"))
SPLIT_PLOT = "Y ~ N * V + Error(B/V)"


def figures(m):
    return m.tidy().select_dtypes("number").to_numpy()


@pytest.mark.parametrize("seed", range(4))
def test_strata_are_the_projections_that_dummies_give(seed):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(
        {name: rng.choice(list("abcdef")[:k], 70) for name, k in zip("stuv", (6, 3, 4, 2))}
    )
    d["y"], d["x"] = rng.normal(size=(2, 70))
    units = ["s + t", "s/t + u", "s * t", "s/(t * v)"][seed]
    totals = aov(f"y ~ x + u + Error({units})", d).tidy().groupby("stratum", sort=False)
    want = anova(lm(f"y ~ {units}", d))
    np.testing.assert_allclose(totals[["df", "sumsq"]].sum(), want[["Df", "Sum Sq"]])


def test_labels_order_origin_and_units_do_not_matter():
    want = figures(aov(SPLIT_PLOT, OATS))
    moved = OATS.assign(B=2**60 + OATS.B.cat.codes.astype(np.int64), Y=OATS.Y + 1e9)[::-1]
    m = aov("Y ~ Error(B/V) + N * V", moved, contrasts={"N": "contr.helmert"})
    np.testing.assert_allclose(figures(m), want)
    tiny = aov(SPLIT_PLOT, OATS.assign(Y=OATS.Y * 1e-12))
    np.testing.assert_allclose(figures(tiny)[:, 3:], want[:, 3:])


def test_a_row_without_its_unit_is_dropped():
    d = NPK.assign(block=NPK.block.where(NPK.index != 1))
    m = aov("yield ~ N + Error(block)", d)
    np.testing.assert_allclose(figures(m), figures(aov("yield ~ N + Error(block)", NPK, drop=1)))
    assert "1 observation deleted" in str(m.summary())


def test_crossed_units_both_add_to_the_variance_of_a_mean():
    row, column = np.indices((5, 5)).reshape(2, -1)
    d = pd.DataFrame({"r": row, "c": column, "t": ((row + column) % 5).astype(str)})
    d["y"] = np.random.default_rng(0).normal(size=25) + row + 2 * column
    rows, columns, _, within = anova(lm("y ~ factor(r) + factor(c) + t", d))["Mean Sq"]
    for units in ("r + c", "c + r"):
        found = emmeans(aov(f"y ~ t + Error({units})", d), "t")["SE"]
        np.testing.assert_allclose(found**2, (rows + columns + 3 * within) / 25)


def test_fixed_blocks_add_no_variance():
    means = emmeans(aov("Y ~ B + N * V + Error(B/V)", OATS), "V")
    np.testing.assert_allclose(means[["SE", "df"]], [[(601.330556 / 24) ** 0.5, 10]] * 3)


def test_an_unbalanced_design_says_so():
    m = aov("yield ~ N * P + Error(block)", NPK[1:])
    assert "The design is unbalanced" in str(m.summary())
    assert "N (in block and Within)" in str(m.summary())
    assert list(m.anova().index) == ["N", "P", "N:P"]


def test_every_route_agrees_with_the_stratum():
    m = aov(SPLIT_PLOT, OATS)
    want = m.summary()["B:V"].loc["V", ["F value", "Pr(>F)"]].to_numpy()
    for table in (m.anova(), m.anova(type=2), m.anova(type=3), m.anova(type=3, vcov="const")):
        np.testing.assert_allclose(table.loc["V", ["F value", "Pr(>F)"]], want)
    np.testing.assert_allclose(emmeans(m, "V").pairs().joint_test().iloc[0], [2, 10, *want])
    np.testing.assert_allclose(m.tukey_hsd("V")["p adj"], emmeans(m, "V").pairs()["p.value"])
    test = anova(m.update(". ~ . - N:V"), m)
    assert test.df == (6, 45)
    assert test.statistic == pytest.approx(m.summary()["Within"].loc["N:V", "F value"])


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (aov, "score ~ gender * phase"),
        (aov, "score ~ gender * phase + Error(id/phase)"),
        (aov, "cbind(score, root = sqrt(score)) ~ gender * phase + Error(id)"),
        (lmpy.manova, "cbind(score, root = sqrt(score)) ~ gender * phase"),
        (lmpy.manova, "cbind(score, root = sqrt(score)) ~ gender * phase + Error(id)"),
    ],
)
def test_a_fit_updates_saves_tidies_and_exports(function, formula, tmp_path):
    m = function(formula, LONG)
    m.save(tmp_path / "m.json")
    for copy in (lmpy.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(m)), m.update()):
        assert (str(copy), str(copy.summary())) == (str(m), str(m.summary()))
        assert copy.formula == formula
        pd.testing.assert_frame_equal(copy.tidy(), m.tidy())
    smaller = m.update(". ~ . - gender:phase", subset="id > 1")
    direct = function(formula.replace("*", "+"), LONG[LONG.id > 1])
    np.testing.assert_allclose(figures(smaller), figures(direct))
    assert "gender:phase" in m.summary().to_latex()
    assert "gender:phase" in m.summary().to_markdown()


def test_a_loaded_fit_has_its_means_and_sphericity(tmp_path):
    m = aov("score ~ gender * phase + Error(id/phase)", LONG)
    m.save(tmp_path / "m.json")
    loaded = lmpy.load(tmp_path / "m.json")
    assert str(sphericity(loaded)) == str(sphericity(m))
    pd.testing.assert_frame_equal(emmeans(loaded, "phase").table, emmeans(m, "phase").table)


def test_without_strata_it_is_a_linear_model():
    m, plain = aov("Y ~ N + V", OATS), lm("Y ~ N + V", OATS)
    np.testing.assert_allclose(m.summary(), anova(plain))
    pd.testing.assert_frame_equal(m.glance(), plain.glance())
    assert str(lmpy.model_table(m)) == str(lmpy.model_table(plain))
    np.testing.assert_allclose(m.summary(vcov="HC3"), anova(plain, vcov="HC3"))


def test_anova_points_to_aov_when_units_are_nested():
    d = LONG.assign(id=LONG.id.astype("category"))
    for units in ("id", "gender:id"):
        text = str(anova(lm(f"score ~ gender * phase + {units}", d)))
        assert f'aov("score ~ gender + phase + gender:phase + Error({units})", data)' in text
    assert "aov(" not in str(anova(lm("score ~ phase + id", d)))
    assert "aov(" not in str(anova(lm("yield ~ block + N * P * K", NPK)))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: aov("Y ~ N + Error(B) + Error(V)", OATS), "takes one Error"),
        (lambda: aov("Y ~ N * Error(B)", OATS), "must be added"),
        (lambda: aov("Y ~ N - Error(B)", OATS), "must be added"),
        (lambda: aov("Y ~ N + Error(B, V)", OATS), "takes one formula"),
        (lambda: aov("Y ~ N + Error(1)", OATS), "needs the units"),
        (lambda: aov("Y ~ N + Error(Block)", OATS), r"(?s)Error\(Block\)\n {18}\^{5}"),
        (lambda: aov(SPLIT_PLOT, OATS, weights="Y"), "cannot go with weights="),
        (lambda: aov(SPLIT_PLOT, OATS).summary(split={"N": {"a": 0}}), "Count from 1 to 3"),
        (lambda: aov(SPLIT_PLOT, OATS).summary(split={"W": {"a": 1}}), "not a term"),
        (lambda: aov(SPLIT_PLOT, OATS).bootstrap(b=5), "needs"),
        (lambda: aov(SPLIT_PLOT, OATS).simulate(), "needs independent rows"),
        (lambda: aov(SPLIT_PLOT, OATS).tidy(conf_int=True), "Use confint"),
        (lambda: emmeans(aov("Y ~ N * V * B + Error(B/V)", OATS), "V"), "no residual degrees"),
        (lambda: aov("Y ~ N", OATS, pool=False), "needs Error"),
        (lambda: aov("Y ~ N + Error(B + V)", OATS, pool=False), "within which all the other"),
        (lambda: aov(SPLIT_PLOT, OATS[1:]).model_tables(), "unbalanced"),
        (lambda: sphericity(aov("yield ~ N + Error(block)", NPK)), "more than two levels"),
        (lambda: sphericity(aov(SPLIT_PLOT, OATS[1:])), "equally often"),
        (lambda: sphericity(aov("Y ~ N", OATS)), "needs error strata"),
    ],
)
def test_bad_input_names_its_cause(ask, message):
    with pytest.raises(LmpyError, match=message):
        ask()
