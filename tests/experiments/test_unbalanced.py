"""Error() designs as they turn out: lost plots, missed visits, and errors that cannot be pooled."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lmpy
from lmpy import LmpyError, anova, aov, emmeans, lm
from lmpy.covariance.request import resolve_vcov
from lmpy.experiments import components
from tests.support import assert_matches, dataset, reference

R = reference("unbalanced")
OATS, LONG = dataset("oats"), dataset("OBrienKaiserLong")
LOST, GAPS = OATS.drop([5, 23, 48]), LONG.drop([3, 20, 21, 50, 131, 200])
FITS = {
    "lost plots": ("Y ~ V * N + Error(B/V)", LOST),
    "lost whole plot": ("Y ~ V * N + Error(B/V)", OATS.drop([5, 6, 7, 8])),
    "no variance": ("Y ~ V * N + Error(B/(V + N))", LOST),
    "fixed blocks": ("Y ~ V * N + B + Error(B/V)", LOST),
    "two within": ("score ~ phase * hour * gender + Error(id/(phase * hour))", GAPS),
    "crossed": ("score ~ treatment * phase + Error(id + hour)", GAPS),
    "uneven units": ("score ~ treatment + gender + Error(id)", GAPS),
    "covariate": ("Temp ~ cut(Day, 3) + Wind + Error(Month)", dataset("airquality")),
}
REPEATED = "score ~ treatment * phase * hour + Error(id/(phase * hour))"


def numbers(table):
    first = list(table).index("SE") - 1
    return table.iloc[:, first : first + 3].to_numpy()


def walks(subjects=16, times=5, seed=0):
    """Random walks, whose first and last times differ far more than neighbours do."""
    y = np.random.default_rng(seed).normal(size=(subjects, times)).cumsum(axis=1)
    who, when = np.indices(y.shape).reshape(2, -1)
    arm = np.where(who % 2, "b", "a")
    return pd.DataFrame({"id": who, "t": when.astype(str), "arm": arm, "y": y.ravel()})


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_agrees_with_lmertest(name, is_sparse, monkeypatch):
    if is_sparse:
        monkeypatch.setattr(components, "CACHED_CELLS", 1)
        monkeypatch.setattr(components, "_SMALL_SYSTEM", 0)
    m = aov(*FITS[name], pool=True)
    covariance = resolve_vcov(m)
    table = [m.coef_array, covariance.errors, covariance.df_of(np.eye(m.rank))]
    assert_matches(np.transpose(table), R[f"{name} coefficients"], 1e-4)
    for type in (1, 2, 3):
        assert_matches(anova(m, type=type).iloc[:, :3].to_numpy(), R[f"{name} {type}"], 1e-4)


def test_means_after_lost_plots():
    m = aov(*FITS["lost plots"])
    assert_matches(numbers(emmeans(m, "N")), R["means"], 1e-5)
    pairs = emmeans(m, "V | N").pairs()
    assert_matches(numbers(pairs), R["pairs"], 1e-5)
    sizes = emmeans(m, "V | N").eff_size()
    np.testing.assert_allclose(
        numbers(pairs)[:, 0] / numbers(sizes)[:, 0], R["total"]["values"][0], 1e-5
    )
    assert "The design is unbalanced" in str(m.summary())
    for ask in (m.bootstrap, m.simulate):
        with pytest.raises(LmpyError, match="needs independent rows"):
            ask()
    assert f"Grand Mean: {LOST.Y.mean():.7g}" in str(m)


def test_effect_sizes_of_a_balanced_design_are_in_units_of_one_observation():
    means = emmeans(aov("Y ~ V * N + Error(B/V)", OATS), "N")
    blocks, plots, rows = 3175.0556, 601.33056, 177.08333
    total = rows + (plots - rows) / 4 + (blocks - plots) / 12
    ratio = numbers(means.pairs())[:, 0] / numbers(means.eff_size())[:, 0]
    np.testing.assert_allclose(ratio**2, total, rtol=1e-6)


def test_repeated_measures_agree_with_afex():
    m, want = aov(REPEATED, LONG), R["corrected"]
    table = anova(m, type=3)
    assert_matches(
        table.loc[want["rows"], ["num Df", "den Df", "F value", "Pr(>F)"]].to_numpy(),
        {"values": want["values"]},
    )
    shares = lmpy.eta_squared(table, generalized=True)
    assert_matches(
        shares.loc[want["rows"]].filter(like="Eta").iloc[:, 0].to_numpy(), R["generalized"]
    )
    pooled = lmpy.omega_squared(anova(m.update(pool=True), type=3))
    pd.testing.assert_frame_equal(lmpy.omega_squared(table), pooled)
    pairs = emmeans(m, "hour | treatment").pairs()
    assert_matches(numbers(pairs), R["own pairs"])
    assert_matches(numbers(emmeans(m, "phase * treatment")), R["own cells"])
    wald = anova(m, type=3, vcov="const").loc[["hour", "treatment:hour"]]
    fewer = np.array([1, 2])
    assert_matches(
        wald["F value"].to_numpy() * 13 * fewer / wald["Den Df"].to_numpy(), R["own wald"]
    )
    for output in (m.summary(), table, emmeans(m, "hour").pairs()):
        assert str(output).count("sphericity") == 1


@pytest.mark.parametrize("units", ["id/t", "id"])
def test_a_contrast_with_its_own_error_is_a_paired_test(units):
    d = walks()
    wide, m = d.y.to_numpy().reshape(16, 5), aov(f"y ~ t + Error({units})", d)
    found = emmeans(m, "t").pairs(adjust="none").iloc[3]
    assert found["p.value"] == pytest.approx(stats.ttest_rel(wide[:, 0], wide[:, 4]).pvalue)
    assert anova(m).loc["t", "den Df"] == pytest.approx(
        60 * lmpy.sphericity(m).corrections.iloc[0, 0]
    )
    assert emmeans(m.update(pool=True), "t").pairs()["df"].eq(60).all()


def test_missed_visits_are_clustered_by_subject():
    d = walks(30).drop([3, 14, 29, 70, 71, 133])
    m = aov("y ~ arm * t + Error(id/t)", d)
    assert "clustered by id" in str(emmeans(m, "t").pairs())
    same = d.id.to_numpy()[:, None] == d.id.to_numpy()
    values, vectors = np.linalg.eigh(np.eye(len(d)) + m.experiment.components.ratios["id"] * same)
    white = (vectors / np.sqrt(values)) @ vectors.T @ np.column_stack([m.model_matrix(), d.y])
    rows = pd.DataFrame(white).add_prefix("v")
    want = lm("v10 ~ 0 + .", rows, cluster=d.id.to_numpy()).confint()
    np.testing.assert_allclose(m.confint(), want, rtol=1e-8)
    table, pooled = anova(m, type=3), anova(m.update(pool=True), type=3)
    complete = m.update(data=d[d.groupby("id").y.transform("size") == 5])
    np.testing.assert_allclose(table["GG eps"], anova(complete)["GG eps"])
    np.testing.assert_allclose(table["F value"], pooled["F value"])
    np.testing.assert_allclose(table["den Df"], pooled["den Df"] * table["GG eps"])


def test_unbalanced_slopes_get_their_own_errors():
    d = walks().astype({"t": float}).drop([3, 14])
    assert "clustered by id" in str(aov("y ~ t + Error(id/t)", d).confint())
    with pytest.raises(LmpyError, match="only for intercepts"):
        aov("y ~ t + Error(id/t)", d, pool=True).confint()


def test_subjects_in_sampled_sites_get_a_caution_whose_remedy_runs():
    d = walks(40).eval("site = id // 4")
    m = aov("y ~ t + Error(site/id/t)", d)
    assert [one.cause for one in emmeans(m, "t").pairs().cautions] == ["sphericity"]
    assert "clustered by site" in str(emmeans(m.update(pool=False), "t").pairs())


@pytest.mark.parametrize("units", ["B/V", "B/V/N", "B/(V + N)", "plot"])
def test_an_ordinary_split_plot_has_no_note(units):
    d = OATS.assign(B=OATS.B.cat.codes, plot=np.arange(72) // 4)
    m = aov(f"Y ~ V * N + Error({units})", d)
    means = emmeans(m, "N")
    outputs = m, m.summary(), anova(m, type=3), m.confint(), means, means.pairs(), means.eff_size()
    # As in R, means that average over an interaction say so.
    assert all(str(one).count("Note") == str(one).count("hide the interaction") for one in outputs)


def test_subjects_numbered_afresh_are_noticed():
    d = walks().assign(y=lambda d: d.y + 9 * np.cos(d.id), s=lambda d: d.id // 2)
    for arms in (d.arm, (d.arm == "a") * 1):
        m = aov("y ~ arm * t + Error(s/t)", d.assign(arm=arms))
        for output in (m.summary(), anova(m), m.confint()):
            assert "s:arm" in str(output)
    mended = aov("y ~ arm * t + Error((s:arm)/t)", d)
    np.testing.assert_allclose(anova(mended), anova(aov("y ~ arm * t + Error(id/t)", d)))


@pytest.mark.parametrize("data", [OATS, LOST])
def test_residual_checks_are_those_of_the_last_stratum(data):
    m, fixed = aov("Y ~ V * N + Error(B/V)", data), lm("Y ~ V * N + B * V", data)
    for check in (lmpy.hatvalues, lmpy.rstandard, lmpy.rstudent, lmpy.cooks_distance):
        np.testing.assert_allclose(check(m), check(fixed), atol=1e-10)
    for test in (lmpy.normality_test, lmpy.ncv_test):
        assert test(m).p_value == pytest.approx(test(fixed).p_value)
    assert str(m.outlier_test()) == str(fixed.outlier_test())
    assert m.diagnose().flagged == []
    wild = m.update(data=data.assign(Y=data.Y + 150 * (data.index == 30)))
    assert list(wild.diagnose().rows) == [30]
    assert len(lmpy.plot(wild, which=[1, 2, 3, 5]).axes) == 4


@pytest.mark.parametrize(
    ("formula", "data"),
    [FITS["lost plots"], (REPEATED, LONG), ("y ~ arm * t + Error(id/t)", walks(30).drop([3, 14]))],
)
def test_order_units_saving_and_updating_change_nothing(formula, data, tmp_path):
    m, (response, _, factor, *_) = aov(formula, data), formula.split()
    m.save(tmp_path / "m.json")
    for copy in (lmpy.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(m)), m.update()):
        for show in (
            str,
            lmpy.summary,
            lambda m: anova(m, type=2),
            lambda m: emmeans(m, factor).eff_size(),
        ):
            assert str(show(copy)) == str(show(m))
    for unit in (1e-95, 1e60):
        other = data.assign(**{response: (data[response] + 1e3) * unit}).sample(
            frac=1, random_state=0
        )
        found = anova(m.update(data=other), type=2)["Pr(>F)"]
        np.testing.assert_allclose(found, anova(m, type=2)["Pr(>F)"], rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("Y ~ V + N + Error(plot)", LOST.assign(plot=LOST.V), "plot has no residual degrees"),
        ("Y ~ V * N * B + Error(B/V)", LOST.iloc[:-1], "no residual degrees"),
        ("Y ~ N + Error(B)", LOST.assign(Y=LOST.B.cat.codes**2), "must vary within"),
    ],
)
def test_what_cannot_be_estimated_is_refused_but_keeps_its_summary(formula, data, message):
    m = aov(formula, data)
    assert "Sum Sq" in str(m.summary())
    with pytest.raises(LmpyError, match=message):
        m.confint()


def test_diagnose_finds_an_outlier_in_a_stratum_without_treatments():
    y = np.random.default_rng(0).normal(size=(20, 6))
    y[3, 2] += 6
    who = np.repeat(np.arange(20), 6)
    d = pd.DataFrame({"id": who, "arm": np.where(who % 2, "b", "a"), "y": y.ravel()})
    assert list(aov("y ~ arm + Error(id)", d).diagnose().rows) == [20]


def test_many_blocks_get_the_same_components_from_a_sparse_factorization(monkeypatch):
    rng = np.random.default_rng(1)
    block, whole, sub = np.indices((150, 2, 3)).reshape(3, -1)
    y = rng.normal(size=150)[block] + rng.normal(size=(150, 2))[block, whole] + rng.normal(size=900)
    d = pd.DataFrame({"b": block, "v": whole.astype(str), "n": sub.astype(str), "y": y})[5:-7]
    sparse = aov("y ~ v * n + Error(b/v)", d, pool=True).confint()
    monkeypatch.setattr(components, "_SMALL_SYSTEM", 1000)
    np.testing.assert_allclose(sparse, aov("y ~ v * n + Error(b/v)", d, pool=True).confint(), 1e-5)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("blocks", [0, 1000])
def test_plots_that_vary_far_more_than_their_rows_are_as_good_as_their_means(seed, blocks):
    rng = np.random.default_rng(seed)
    block, a, _ = np.indices((6, 3, 3)).reshape(3, -1)
    y = blocks * rng.normal(size=6)[block] + 300 * rng.normal(size=(6, 3))[block, a]
    d = pd.DataFrame({"B": block, "a": np.array(list("pqr"))[a], "y": y + rng.normal(size=54)})
    d = d.drop([0, 10, 29])
    means = d.groupby(["B", "a"], as_index=False).mean()
    expected = anova(lm("y ~ factor(B) + a", means))
    if expected["F value"].iloc[0] < 1:  # the blocks' variance is estimated as zero
        expected = anova(lm("y ~ a", means))
    found = anova(aov("y ~ a + Error(B/a)", d, pool=True)).loc["a"]
    assert found["F value"] == pytest.approx(expected.loc["a", "F value"], rel=1e-3)
    assert found["den Df"] == pytest.approx(expected.loc["Residuals", "Df"], rel=1e-2)


def test_effect_sizes_keep_the_cautions_of_an_unbalanced_design():
    d = walks(40).assign(id=lambda d: d["id"] // 2).drop(3)
    m = aov("y ~ arm * t + Error(id/t)", d)
    assert "numbered afresh" in str(anova(m))
    assert "numbered afresh" in str(lmpy.eta_squared(m))
