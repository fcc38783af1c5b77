"""The bootstrap's default intervals, against their definitions written out by plain refits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import dataset

import lmpy
from lmpy import LmpyError, LmpyWarning, bootstrap, lm
from lmpy.resampling import batched, prediction

CARS = dataset("mtcars").assign(w=lambda d: d.qsec * (d.carb != 8))


def clustered(groups, size=6, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    x, e = rng.normal(size=(2, groups))[:, g] + rng.normal(size=(2, len(g)))
    return pd.DataFrame({"g": g, "x": x, "y": x + e})


def test_the_default_depends_on_what_is_resampled():
    m, f = lm("mpg ~ wt", CARS), "mpg ~ wt"
    found = [
        bootstrap(m, b=5),
        bootstrap(m, "residuals", 5),
        bootstrap(m, "wild", 5),
        bootstrap(m, b=5, cluster="disp"),
        bootstrap(m, b=5, statistic=lmpy.sigma),
        bootstrap(lmpy.rlm(f, CARS, maxit=100), b=5, seed=1),
        bootstrap(lmpy.lad(f, CARS), b=5),
        bootstrap(lmpy.gls(f, CARS, correlation="ar1"), "gaussian", 5, seed=1),
    ]
    wanted = "symmetric symmetric restricted expanded expanded expanded percentile symmetric"
    assert [boot.interval_type for boot in found] == wanted.split()


@pytest.mark.parametrize("method", ["cases", "wild"])
def test_tidy_and_plot_follow_the_default(method):
    boot = bootstrap(lm("mpg ~ wt", CARS), method, seed=1)
    wanted = boot.confint(type=boot.interval_type).to_numpy()
    np.testing.assert_array_equal(lmpy.tidy(boot, conf_int=True).iloc[:, -2:], wanted)
    first, second = boot.plot().axes
    np.testing.assert_allclose([line.get_xdata()[0] for line in second.lines[1:]], wanted[1])
    assert boot.interval_type in first.get_legend().texts[1].get_text()


@pytest.mark.parametrize("max_rank", [0, 64])
def test_symmetric_limits_come_from_hc3_t_statistics(max_rank, monkeypatch, solver):
    monkeypatch.setattr(batched, "MAX_RANK", max_rank)
    d = CARS[CARS.w > 0]
    picks = np.random.default_rng(1).integers(len(d), size=(39, len(d)))
    m, *fits = (lm("mpg ~ wt + hp", e, weights="w") for e in [CARS, *(d.iloc[i] for i in picks)])
    own, *errors = (np.sqrt(np.diag(fit.vcov("HC3"))) for fit in (m, *fits))
    sizes = np.abs([fit.coef_array - m.coef_array for fit in fits]) / errors
    # Of the 78 signed statistics, this level falls exactly on the fourth from each end.
    limits = bootstrap(m, indices=picks).confint(level=1 - 8 / 79)
    np.testing.assert_allclose(limits.iloc[:, 1] - m.coef_array, own * np.sort(sizes, axis=0)[-4])


def test_groups_of_three_have_usable_limits():
    m = lm("y ~ factor(g)", clustered(4, 3))
    with pytest.warns(LmpyWarning, match="rank-deficient"):
        widths = np.diff(bootstrap(m, seed=1).confint())
    assert (widths < 10 * np.diff(m.confint())).all()


@pytest.mark.parametrize("cluster", [None, "carb", "round(disp / 15)"])
@pytest.mark.parametrize("null", [0.0, -2.5, -6.0])
def test_wild_p_values_equal_refits_under_the_null(cluster, null, solver):
    m = lm("mpg ~ wt + hp + factor(gear)", CARS, weights="w")
    boot = bootstrap(m, "wild", 199, cluster=cluster, seed=1)
    scheme, root = boot.run.scheme, np.sqrt(CARS.w.to_numpy())
    x = lmpy.model_matrix(m).to_numpy() * root[:, None]
    y, others, solve = root * CARS.mpg.to_numpy(), np.delete(x, 1, axis=1), np.linalg.pinv(x)
    moved = y - null * x[:, 1]
    residuals = moved - others @ np.linalg.pinv(others) @ moved

    def size(y):
        scores = scheme.units.totals(solve[1] * (y - x @ solve @ y))
        return abs(solve[1] @ y - null) / np.linalg.norm(scores)

    weights = np.vstack([scheme.unit_weights(batch) for batch in boot.run.batches()])
    sizes = [size(y - residuals + v * residuals) for v in scheme.units.to_rows(weights)]
    wanted = (1 + np.sum(np.array(sizes) >= size(y) * (1 - 1e-9))) / 200
    assert boot.p_values(null)["wt"] == pytest.approx(wanted)


def test_wild_limits_are_where_the_test_turns():
    boot = bootstrap(lm("y ~ x", clustered(8)), "wild", 999, cluster="g", seed=1)
    for side, (_, ends) in zip((-1, 1), boot.confint(level=0.9).items()):
        assert (boot.p_values(ends - 1e-6 * side) > 0.1).all()
        assert (boot.p_values(ends + 1e-6 * side) <= 0.1).all()


def test_no_p_value_is_below_what_the_resamples_allow():
    for groups, floor in ((2, 1 / 6), (3, 1 / 36), (40, 1 / 500)):
        boot = bootstrap(lm("y ~ x", clustered(groups)), "wild", 499, cluster="g", seed=1)
        assert (boot.p_values(1e6) >= floor).all()
    for type in ("symmetric", "expanded", "bca"):
        assert (bootstrap(lm("mpg ~ wt", CARS), b=99, seed=1).p_values(1e6, type) >= 0.01).all()
    with pytest.warns(LmpyWarning, match="unbounded"):
        limits = bootstrap(lm("y ~ x", clustered(2)), "wild", cluster="g", seed=1).confint()
    assert np.isinf(limits).all().all()


def test_a_coefficient_without_clustered_variance_has_no_interval():
    boot = bootstrap(lm("y ~ factor(g)", clustered(5)), "wild", cluster="g", seed=1)
    assert boot.p_values().isna().all()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "cases"},
        {"method": "residuals"},
        {"method": "wild"},
        {"method": "wild", "cluster": "round(disp / 15)"},
        {"method": "cluster", "cluster": "round(disp / 15)"},
    ],
)
@pytest.mark.parametrize("type", [None, "symmetric"])
def test_many_predictions_equal_each_alone(options, type, monkeypatch):
    monkeypatch.setattr(prediction, "CHUNK_CELLS", 199 * 6)
    boot = bootstrap(lm("mpg ~ wt + hp + I(2 * hp)", CARS, weights="w"), b=199, seed=1, **options)
    together = boot.predict(CARS.head(12), level=0.8, type=type)
    alone = pd.concat([boot.predict(CARS.iloc[[i]], level=0.8, type=type) for i in (0, 11)])
    pd.testing.assert_frame_equal(together.iloc[[0, 11]], alone, rtol=1e-6)


def test_gaussian_errors_give_t_intervals_for_a_statistic_and_a_new_row():
    m = lm("mpg ~ wt", CARS.head(8))
    boot = bootstrap(m, "gaussian", 1500, seed=1, statistic=lambda fit: fit.coef_array[1])
    assert np.ptp(boot.confint()) == pytest.approx(np.ptp(m.confint("wt")), rel=0.08)
    new = {"newdata": {"wt": [3.0]}, "interval": "prediction"}
    found = bootstrap(m, "gaussian", 40_000, seed=1).predict(**new)
    np.testing.assert_allclose(found, m.predict(**new), rtol=0.01)


def test_a_models_own_clusters_are_resampled():
    d = clustered(15)
    m = lm("y ~ x", d, cluster="g")
    for method in (None, "wild"):
        wanted = bootstrap(lm("y ~ x", d), method or "cluster", 20, cluster="g", seed=1)
        assert bootstrap(m, method, 20, seed=1).replicates.equals(wanted.replicates)
    with pytest.warns(LmpyWarning, match="errors are clustered"):
        bootstrap(m, "cases", 20)
    with pytest.warns(LmpyWarning, match="serial correlation"):
        bootstrap(lm("y ~ x", d, vcov="HAC"), b=20)


def test_only_the_wild_method_imposes_a_null():
    with pytest.raises(LmpyError, match='for the method "wild"'):
        bootstrap(lm("mpg ~ wt", CARS), b=20).confint(type="restricted")


def test_expanded_limits_are_stretched_to_the_jackknife_error():
    """The mean of n equal clusters has a bootstrap error of sqrt((n - 1) / n) jackknife errors.

    Cluster means of about one size on either side of zero leave no skewness, and n - 1 degrees of
    freedom.
    """
    means = np.array([-1.3, -1.1, -0.8, 0.8, 1.1, 1.3])
    d = {"y": np.repeat(means, 2) + [-0.1, 0.1] * 6, "g": np.repeat(np.arange(6), 2)}
    boot = bootstrap(lm("y ~ 1", d), "cluster", 20_000, cluster="g", seed=1)
    expanded, plain = (np.ptp(boot.confint(type=t).to_numpy()) for t in ("expanded", "bca"))
    by_t = stats.t.ppf(0.975, 5) / stats.norm.ppf(0.975)
    assert expanded / plain == pytest.approx(by_t * np.sqrt(6 / 5), rel=0.02)
