"""The bootstrap against R's boot on given resamples, against plain refits, and by simulation."""

import pickle
import tracemalloc
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import assert_matches, base_frame, dataset, reference
from threadpoolctl import threadpool_limits

import lmpy
from lmpy import LmpyError, LmpyWarning, bootstrap, coef, lm, simulate
from lmpy.resampling import batched, draws, schemes
from lmpy.resampling.intervals import TYPES, acceleration_of

R = reference("bootstrap")
FOR_CASES = [type for type in TYPES if type != "restricted"]
METHODS = ("cases", "cluster", "residuals", "wild", "gaussian", "t")
MODELS = {
    "crossed": ("Hwt ~ Sex * Bwt", "cats", {}),
    "weighted": ("mpg ~ wt + hp", "mtcars", {"weights": "qsec"}),
    "zero_weights": ("mpg ~ wt", "mtcars", {"weights": "carb - 1"}),
    "offset": ("mpg ~ 0 + wt + offset(qsec)", "mtcars", {}),
    "missing": ("Ozone ~ Wind + Temp", "airquality", {"na_action": "exclude"}),
}


def fit(name):
    formula, data, options = MODELS[name]
    return lm(formula, dataset(data), **options)


@cache
def resamples(b, n):
    """The same as in bootstrap.R, counting from 0."""
    state = 1
    return np.reshape([(state := 16807 * state % 2147483647) % n for _ in range(b * n)], (b, n))


def limits(boot, types=TYPES[:5]):
    return np.hstack([boot.confint(level=0.9, type=type) for type in types])


def run(model, method, b, **options):
    cluster = {"cluster": np.arange(len(model.frame.source.index)) // 2}
    return bootstrap(model, method, b, **(cluster if method == "cluster" else {}), **options)


@pytest.mark.parametrize("name", MODELS)
def test_intervals_agree_with_boot(name, solver):
    m = fit(name)
    assert_matches(limits(bootstrap(m, "cases", indices=resamples(250, lmpy.nobs(m)))), R[name])


def test_refitting_each_resample_agrees_too(monkeypatch):
    monkeypatch.setattr(batched, "MAX_RANK", 0)
    assert_matches(limits(bootstrap(fit("weighted"), indices=resamples(250, 32))), R["weighted"])


@pytest.mark.parametrize("max_rank", [0, 64])
def test_clusters_agree_with_boot(max_rank, monkeypatch):
    monkeypatch.setattr(batched, "MAX_RANK", max_rank)
    m = lm("Temp ~ Wind", dataset("airquality"))
    boot = bootstrap(m, "cluster", cluster="Day", indices=resamples(250, 31))
    assert_matches(limits(boot), R["cluster"])


def test_residuals_agree_with_boot(solver):
    boot = bootstrap(fit("weighted"), "residuals", indices=resamples(250, 32))
    assert_matches(limits(boot, ["perc", "stud"]), R["residuals"])


def test_statistic_agrees_with_boot():
    m = lm("mpg ~ wt", dataset("mtcars"))
    boot = bootstrap(m, statistic=lambda m: m.summary().r_squared, indices=resamples(250, 32))
    found = [boot.bias["t1"], boot.se["t1"], *boot.confint(level=0.8, type="bca").iloc[0]]
    assert_matches(found, R["r squared"])


def test_t_errors_are_fitted_as_in_mass():
    boot = bootstrap(fit("missing"), "t", 10, seed=1)
    assert_matches([boot.df, boot.run.scheme.student[1]], R["t"], 1e-4)


def test_cats_interaction():
    boot = bootstrap(fit("crossed"), "cases", 10_000, seed=1)
    np.testing.assert_allclose(
        boot.confint("SexM:Bwt", type="percentile").iloc[0], [0.23, 3.13], atol=0.08
    )


def coverage(method, types, trials, b, **options):
    """How often 80% intervals hold the true slope."""
    rng, hits = np.random.default_rng(1), np.zeros(len(types))
    for trial in range(trials):
        x = rng.uniform(-1, 1, 60)
        spread = 1 + np.abs(x) if method in ("cases", "wild") else 1
        shared = np.repeat(rng.normal(size=30), 2) if method == "cluster" else 0
        m = lm("y ~ x", {"x": x, "y": 2 * x + spread * rng.normal(size=60) + shared})
        boot = run(m, method, b, seed=trial)
        with warnings.catch_warnings(action="ignore", category=LmpyWarning):  # b is small
            ends = [boot.confint("x", 0.8, type, **options).to_numpy()[0] for type in types]
        hits += [lower < 2 < upper for lower, upper in ends]
    return hits / trials


@pytest.mark.parametrize("method", METHODS)
def test_each_interval_covers_at_about_its_level(method):
    # The standard error of each share is 0.028.
    np.testing.assert_allclose(coverage(method, [*TYPES[:5], None], 200, 199), 0.8, atol=0.07)


def test_double_bootstrap_covers_at_about_its_level():
    # The standard error is 0.04.
    assert coverage("cases", ["double"], 100, 49, inner=49)[0] == pytest.approx(0.8, abs=0.1)


def test_double_bootstrap_widens_to_the_t_interval():
    m = lm("y ~ x", base_frame())
    boot = bootstrap(m, "gaussian", 1500, seed=1)
    exact, plain, double = (
        np.ptp(table.loc["x"])
        for table in (
            m.confint(level=0.9),
            boot.confint(None, 0.9, "percentile"),
            boot.confint(None, 0.9, "double"),
        )
    )
    assert plain < 0.9 * exact and double == pytest.approx(exact, rel=0.07)


def test_spreads_match_their_formulas():
    m = fit("weighted")
    np.testing.assert_allclose(
        bootstrap(m, "gaussian", 40_000, seed=1).vcov(), m.vcov(), rtol=0.05, atol=2e-4
    )
    wild = bootstrap(m, "wild", 40_000, seed=1)
    np.testing.assert_allclose(wild.se**2, np.diag(m.vcov("HC2")), rtol=0.03)
    studentized = bootstrap(m, "gaussian", 40_000, seed=1).confint(type="studentized")
    np.testing.assert_allclose(studentized, m.confint(), rtol=0.02)


def test_few_wild_clusters_share_one_of_six_weights():
    boot = bootstrap(fit("weighted"), "wild", 3000, cluster="cyl", seed=1)
    assert boot.replicates["wt"].round(10).nunique() == 6**3 and "Webb" in str(boot)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["zero_weights", "offset", "missing"])
def test_batches_equal_refits(name, method, solver):
    m = fit(name)
    quick, plain = run(m, method, 6, seed=3), run(m, method, 6, seed=3, statistic=coef)
    pd.testing.assert_frame_equal(quick.replicates, plain.replicates, rtol=1e-9)


@pytest.mark.parametrize("type", FOR_CASES)
def test_p_values_invert_intervals(type):
    boot = bootstrap(fit("weighted"), "cases", 399, seed=1)
    for _, ends in boot.confint(level=0.8, type=type).items():
        np.testing.assert_allclose(boot.p_values(ends, type), 0.2, atol=0.02)


@pytest.mark.parametrize("type", FOR_CASES)
def test_one_coefficient_gets_the_same_interval_alone(type):
    boot = bootstrap(lm("mpg ~ wt + I(2 * wt) + hp", dataset("mtcars")), b=49, seed=1)
    names = ["hp", "I(2 * wt)"]
    alone, together = boot.confint(names, 0.5, type), boot.confint(None, 0.5, type)
    pd.testing.assert_frame_equal(alone, together.loc[names])


def test_columns_stay_those_of_the_fit():
    d, picks = dataset("mtcars"), resamples(5, 32)
    m = lm("mpg ~ poly(wt, 2) + scale(hp)", d)
    x, y = lmpy.model_matrix(m).to_numpy(), d.mpg.to_numpy()
    wanted = [np.linalg.lstsq(x[i], y[i], rcond=None)[0] for i in picks]
    np.testing.assert_allclose(bootstrap(m, indices=picks).replicates, wanted)


def test_ill_conditioned_columns_lose_no_digits():
    d, picks = dataset("mtcars"), resamples(20, 32)
    plain, years = (
        bootstrap(
            lm("mpg ~ t + I(t^2) + I(t^3)", d.assign(t=d.qsec.round() + shift)), indices=picks
        )
        for shift in (0, 2000)
    )
    np.testing.assert_allclose(years.replicates["I(t^3)"], plain.replicates["I(t^3)"], rtol=1e-6)


@pytest.mark.parametrize("statistic", [None, coef])
def test_rank_deficient_resamples_are_counted(statistic, solver):
    d = base_frame()
    m = lm("y ~ g + I(x + 1.7e9) + I(2 * x)", d)
    picks = [range(8), [0, 1, 3, 4, 6, 7, 0, 1], [1, 2, 4, 5, 7, 1, 2, 4]]  # all; no c; no a
    with pytest.warns(LmpyWarning, match=r"2 of 3 resamples were rank-deficient.*gc \(2\)"):
        boot = bootstrap(m, indices=picks, statistic=statistic)
    assert boot.n_deficient == 2 and "Note: 2 of 3" in str(boot)
    known = [[1, 1, 1, 1, 0], [1, 1, 0, 1, 0], [0, 0, 0, 1, 0]]
    np.testing.assert_array_equal(boot.replicates.notna(), known)
    slopes = [lm("y ~ g + x", d.iloc[list(i)]).coefficients["x"] for i in picks]
    np.testing.assert_allclose(boot.replicates.iloc[:, 3], slopes)


def test_wild_warns_of_a_row_without_a_residual():
    with pytest.warns(LmpyWarning, match="passes through row 8"):
        bootstrap(lm("y ~ x + g", base_frame(g=[*"abcabca", "solo"])), "wild", 10)


def test_few_replicates_are_called_out():
    with pytest.warns(LmpyWarning, match="most extreme replicate"):
        bootstrap(fit("offset"), b=15, seed=1).confint()


@pytest.mark.parametrize("statistic", [lmpy.vcov, lambda m: m.update(". ~ .").vcov()])
def test_clusters_given_as_an_array_follow_the_resampled_rows(statistic):
    d, picks = dataset("mtcars"), resamples(4, 32)
    m = lm("mpg ~ wt", d, cluster=d.carb.to_numpy())
    with pytest.warns(lmpy.LmpyWarning, match="clustered"):
        boot = bootstrap(m, "cases", indices=picks, statistic=statistic)
    wanted = [lm("mpg ~ wt", d.iloc[i], cluster="carb").vcov().to_numpy().ravel() for i in picks]
    np.testing.assert_allclose(boot.replicates, wanted)


def test_statistic_sees_the_resample_as_its_data():
    d, picks = dataset("mtcars").query("hp > 60"), resamples(4, 31)
    m = lm("mpg ~ wt + hp", dataset("mtcars"), subset="hp > 60", weights=dataset("mtcars").qsec)
    boot = bootstrap(m, indices=picks, statistic=lambda m: m.update(". ~ . - hp").coefficients)
    wanted = [lm("mpg ~ wt", d.iloc[i], weights="qsec").coefficients for i in picks]
    np.testing.assert_allclose(boot.replicates, wanted)
    with pytest.raises(LmpyError, match="cannot be updated"):
        bootstrap(m, "wild", statistic=lambda m: m.update(". ~ 1").coefficients)


def test_statistic_is_studentized_by_an_inner_bootstrap():
    m = fit("weighted")
    own = bootstrap(m, "gaussian", 99, seed=1, statistic=lambda m: {"slope": m.coef_array[1]})
    exact = bootstrap(m, "gaussian", 99, seed=1).confint("wt", 0.5, "studentized")
    np.testing.assert_allclose(own.confint("slope", 0.5, "studentized", inner=15), exact, rtol=0.05)


def test_failed_resamples_are_counted():
    def fussy(m):
        if m.frame.y.max() < 12:
            raise LmpyError("no")
        return 1.0

    picks = resamples(20, 8)
    with pytest.warns(LmpyWarning, match="could not be fitted"):
        boot = bootstrap(lm("y ~ 1", base_frame()), indices=picks, statistic=fussy)
    assert boot.n_failed == (picks != 7).all(axis=1).sum() > 0


def test_other_estimators_are_refitted():
    d, picks = dataset("mtcars"), resamples(3, 32)
    wanted = [lmpy.rlm("mpg ~ wt", d.iloc[i]).coefficients for i in picks]
    np.testing.assert_allclose(bootstrap(lmpy.rlm("mpg ~ wt", d), indices=picks).replicates, wanted)


def test_grouped_jackknife_keeps_the_acceleration(monkeypatch):
    m = lm("y ~ 1", {"y": np.random.default_rng(1).lognormal(0, 1.5, 900)})
    exact = acceleration_of(bootstrap(m, b=2, seed=1).run.influence())
    monkeypatch.setattr(schemes, "MAX_EXACT_JACKKNIFE", 10)
    assert acceleration_of(bootstrap(m, b=2, seed=1).run.influence()) == pytest.approx(
        exact, rel=0.25
    )


@pytest.mark.parametrize("type", FOR_CASES)
def test_predictions_equal_a_statistic_or_a_coefficient(type):
    d = dataset("mtcars")
    boot = bootstrap(lm("mpg ~ wt + offset(hp / 50)", d), b=99, seed=1)
    new = pd.DataFrame({"wt": [3, np.nan], "hp": 100}, index=[7, 7])
    found = boot.predict(new, level=0.6, type=type)
    moved = bootstrap(lm("mpg ~ I(wt - 3) + offset(hp / 50)", d), b=99, seed=1)
    wanted = moved.confint("(Intercept)", 0.6, type).iloc[0] + 2
    np.testing.assert_allclose(found.iloc[0], [moved.estimate.iloc[0] + 2, *wanted])
    assert list(found.index) == [7, 7] and found.iloc[1].isna().all()


def test_prediction_intervals():
    m = fit("crossed")
    boot, new = bootstrap(m, "gaussian", 20_000, seed=1), {"Sex": ["M"], "Bwt": [3.5]}
    options = {"interval": "prediction", "weights": 4, "se_fit": True}
    np.testing.assert_allclose(boot.predict(new, **options), m.predict(new, **options), rtol=0.01)
    assert bootstrap(fit("missing"), seed=1).predict(interval="prediction").lwr.count() == 116
    with pytest.raises(LmpyError, match="own variance"):
        bootstrap(m, "wild").predict(new, interval="prediction")


@pytest.mark.parametrize("method", METHODS)
def test_seed_alone_decides(method):
    m = fit("crossed")
    with threadpool_limits(1):
        alone = run(m, method, 2000, seed=5)
    again = pickle.loads(pickle.dumps(run(m, method, 2000, seed=5)))
    assert alone.replicates.equals(again.replicates)
    assert alone.confint(type="stud").equals(again.confint(type="stud"))
    assert not alone.replicates.equals(run(m, method, 2000, seed=6).replicates)


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(draws, "LARGE_CELLS", 100_000)
    x = np.random.default_rng(1).normal(size=(2, 20_000))
    m = lm("y ~ x", {"x": x[0], "y": x[1]})
    tracemalloc.start()
    with threadpool_limits(2):
        bootstrap(m, "cases", 500, seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * 20_000 * 8 / 5


def test_simulate():
    m = lm(
        "y ~ x + offset(z)",
        base_frame(w=[1, 0, 1, 3, np.nan, 1, 4, 2]),
        weights="w",
        na_action="exclude",
    )
    found = simulate(m, 20_000, seed=1)
    assert list(found.columns[:2]) == ["sim_1", "sim_2"] and found.loc[[2, 5]].isna().all().all()
    used = found.dropna()
    np.testing.assert_allclose(used.mean(axis=1), m.fitted_values[used.index], atol=0.1)
    np.testing.assert_allclose(
        used.std(axis=1), lmpy.sigma(m) / np.sqrt([1, 1, 3, 1, 4, 2]), rtol=0.02
    )


def test_printout_and_plot():
    d = dataset("mtcars").rename(columns={"wt": "<b>$w$"})
    boot = bootstrap(lm("mpg ~ `<b>$w$`", d), seed=1)
    assert "original" in str(boot) and "<b>" not in boot._repr_html_()
    figure = boot.plot(level=0.9, type="basic")
    figure.canvas.draw()
    ax, name = figure.axes[1], "`<b>$w$`"
    marks = [boot.estimate[name], *boot.confint(name, 0.9, "basic").iloc[0]]
    assert [line.get_xdata()[0] for line in ax.lines] == marks and ax.get_xlabel() == name
    density, edges, _ = ax.patches[0].get_data()
    counts = np.histogram(boot.replicates[name], edges)[0]
    np.testing.assert_allclose(density * np.diff(edges) * 1000, counts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "case"}, "Did you mean 'cases'"),
        ({"b": 1}, "at least 2"),
        ({"seed": -1}, "seed must be"),
        ({"method": "cluster"}, "needs cluster="),
        ({"method": "cases", "cluster": "g"}, "cluster= is for"),
        ({"method": "cluster", "cluster": [1] * 8}, "two clusters"),
        ({"method": "cluster", "cluster": [1, 2] * 3 + [np.nan, 1]}, "missing.*row 7"),
        ({"indices": np.ones((5, 7), int)}, "8 columns"),
        ({"indices": np.full((5, 8), 8)}, "R counts from 1"),
        ({"indices": np.ones((5, 8))}, "whole numbers"),
        ({"indices": np.ones((5, 8), int), "b": 9}, "5 rows"),
        ({"method": "wild", "indices": np.ones((5, 8), int)}, "no indices"),
        ({"statistic": "coef"}, "must be a function"),
        ({"statistic": lambda m: m.summary()}, "must return a number"),
        ({"statistic": lambda m: np.unique(m.frame.y)}, "8 numbers for the fit"),
    ],
)
def test_refuses(options, message):
    with pytest.raises(LmpyError, match=message):
        bootstrap(lm("y ~ x", base_frame()), **options)


def test_refuses_models_with_nothing_to_resample(tmp_path):
    d = base_frame()
    with pytest.raises(LmpyError, match="no residual degrees of freedom"):
        simulate(lm("y ~ x", d.head(2)))
    with pytest.raises(LmpyError, match="one response"):
        bootstrap(lm("cbind(y, z) ~ x", d))
    lm("y ~ x", d).save(tmp_path / "m.json")
    with pytest.raises(LmpyError, match="needs the rows"):
        bootstrap(lmpy.load(tmp_path / "m.json"))


def test_long_data_is_restricted_only_by_clusters():
    rng = np.random.default_rng(1)
    m = lmpy.lm("y ~ x", {"x": rng.normal(size=2500), "y": rng.normal(size=2500)})
    by_row = m.bootstrap("wild", 999, seed=1)
    assert by_row.interval_type == "symmetric"
    np.testing.assert_allclose(by_row.confint(), by_row.confint(type="restricted"), atol=2e-3)
    assert m.bootstrap("wild", 99, cluster=np.arange(2500) % 9).interval_type == "restricted"


def test_a_replicate_never_repeats_a_search_on_the_original_rows():
    full = lm("mpg ~ wt + hp + drat", dataset("mtcars"))
    with pytest.raises(LmpyError, match="holds the original rows"):
        bootstrap(full.step(), b=3, statistic=lambda fit: fit.cv(3, seed=1).mse, seed=1)
    rows = np.array([np.arange(32) % 20, np.arange(32) % 25])
    boot = bootstrap(full, indices=rows, statistic=lambda fit: fit.step().cv(3, seed=1).mse)
    resample = full.update(data=dataset("mtcars").iloc[np.sort(rows[1])])
    assert boot.replicates.iloc[1, 0] == pytest.approx(resample.step().cv(3, seed=1).mse)
