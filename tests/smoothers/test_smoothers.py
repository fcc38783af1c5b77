"""lowess and smooth_spline, against R and against their definitions."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import make_smoothing_spline
from support import assert_digits, assert_matches, dataset, reference

from lmpy import LmpyError, fitted, lm, lowess, predict, residuals, smooth_spline

R = reference("diagnostics")
NEW = [0, 0.5, 1, 2, 4]


def wave(n):
    i = np.arange(1.0, n + 1)
    return np.exp(np.sin(i * i)).round(3), np.sin(i * i) ** 2 + np.tan(i) / 20, 1 + i % 3


def noisy(n, seed=0):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 6, n))
    return x, np.sin(x) + rng.normal(0, 0.3, n), rng.uniform(0.5, 2, n)


def some(curve):
    return curve["y"].to_numpy()[np.linspace(1, len(curve), 9).round().astype(int) - 1]


@pytest.mark.parametrize("n", [12, 300, 30000])
def test_lowess_equals_r(n):
    x, y, _ = wave(n)
    assert_matches(some(lowess(x, y)), R[f"lowess {n}"])
    assert_matches(some(lowess(x, y, f=0.1, iter=1, delta=0.004)), R[f"lowess narrow {n}"])
    assert_matches(some(lowess(x.round(), y, f=0.2)), R[f"lowess tied {n}"])


@pytest.mark.parametrize("n", [40, 20000])
def test_lowess_keeps_a_line_even_on_timestamps(n):
    x = np.random.default_rng(n).permutation(n)
    assert_digits(lowess(1.7e9 + x, 3.0 + 2 * x)["y"], *(3.0 + 2 * np.arange(n)))


def test_lowess_inputs():
    x, y, _ = noisy(20)
    want = lowess(x, y)
    np.testing.assert_array_equal(lowess(pd.Series(x), pd.Series(y)[::-1]), want)
    pd.testing.assert_frame_equal(lowess([*x, 1], [*y, None]), want)
    np.testing.assert_array_equal(lowess(pd.DataFrame({"a": x, "b": y})), want)
    pd.testing.assert_frame_equal(lowess(y), lowess(range(1, 21), y))
    assert lowess([2], [5]).to_numpy().tolist() == [[2, 5]]
    assert_digits(lowess([2, 2, 2], [1, 2, 3])["y"], 2, 2, 2)


@pytest.mark.parametrize("n", [12, 300, 30000])
def test_spline_equals_r(n):
    x, y, w = wave(n)
    for name, options in (("spar", {"spar": 0.7}), ("lambda", {"lambda_": 0.01, "cv": True})):
        s = smooth_spline(x, y.clip(-1, 2), w, **options)
        got = [s.df, s.cv_crit, *s.predict(NEW), *s.predict(NEW, deriv=1)]
        assert_matches(got, R[f"spline {name} {n}"], rtol=1e-6)
    # Both searches stop within 1e-4 of the best spar.
    best = R[f"spline gcv {n}"]["values"][0]
    assert smooth_spline(x, y.clip(-1, 2), w).spar == pytest.approx(best, abs=2e-4)


def test_leave_one_out_choice_equals_r():
    d = dataset("Prestige")
    s = smooth_spline(d["census"] + np.arange(1, 103) / 200, d["prestige"], cv=True)
    assert_matches(s.df, R["spline cv"], rtol=1e-3)


def test_spline_on_all_knots_is_scipys():
    x, y, w = noisy(200)
    s = smooth_spline(x, y, w, lambda_=1e-3, all_knots=True)
    theirs = make_smoothing_spline(x, y, w / w.mean(), 1e-3 * np.ptp(x) ** 3)
    np.testing.assert_allclose(s.y, theirs(x), atol=1e-4)


def test_leave_one_out_score_is_that_of_real_deletions_despite_ties():
    x, y, w = noisy(30)
    x, errors = x.round(), []
    for i in range(30):
        rest = np.where(np.arange(30) == i, 0, w)
        penalty = 0.01 * w.mean() / (rest.sum() / 29)
        errors.append(y[i] - smooth_spline(x, y, rest, lambda_=penalty).predict(x[i]))
    score = smooth_spline(x, y, w, lambda_=0.01, cv=True).cv_crit
    assert_digits(score, np.average(np.square(errors), weights=w))


def test_spline_reaches_its_df_and_its_limits():
    x, y, _ = noisy(30)
    assert_digits(smooth_spline(x, y, df=5).df, 5)
    line = np.polyval(np.polyfit(x, y, 1), x)
    for options in ({"lambda_": 1e12}, {"df": 2}):
        np.testing.assert_allclose(smooth_spline(x, y, **options).y, line, atol=1e-3)
    np.testing.assert_allclose(smooth_spline(x, 2 * x + 1).predict([-3, 9]), [-5, 19])


def shuffled():
    x, y, _ = noisy(40)
    return pd.DataFrame({"x": x, "y": y}).sample(frac=1, random_state=0)


@pytest.mark.parametrize("smoother", [lowess, smooth_spline])
def test_sorted_values_land_on_their_own_rows(smoother):
    d = shuffled().reset_index(drop=True)
    v = smoother(d["x"], d["y"])
    assert v.x.is_monotonic_increasing and fitted(v).index.equals(d.index)
    np.testing.assert_allclose(fitted(v) + residuals(v), d["y"])
    np.testing.assert_allclose(d.assign(v=v.y)["v"], predict(v, d["x"].to_numpy()))
    weighted = lm("y ~ x", d, weights=1 / np.exp(v.y))
    expected = lm("y ~ x", d, weights=1 / np.exp(fitted(v).to_numpy()))
    np.testing.assert_allclose(weighted.coefficients, expected.coefficients)


@pytest.mark.parametrize("smoother", [lowess, smooth_spline])
def test_sorted_values_that_cannot_be_matched_are_refused(smoother):
    d = shuffled()
    repeated = d.set_axis([0] * 40)
    for data, v in [(d, smoother(*d.to_numpy().T)), (repeated, smoother(repeated))]:
        with pytest.raises(LmpyError, match="^weights"):
            lm("y ~ x", data, weights=1 / np.exp(v.y))
        np.testing.assert_allclose(fitted(v), predict(v, data["x"]))


def test_spline_keeps_labels_and_gaps():
    x, y, _ = noisy(30)
    x, y = (
        pd.Series(x, range(30, 0, -1)),
        pd.Series(y, range(30, 0, -1)).mask(lambda y: y.index == 7),
    )
    s = smooth_spline(x, y[::-1], df=4)
    assert s.residuals.index.equals(x.index) and s.residuals.isna().equals(y.isna())
    assert s.residuals.sum() == pytest.approx(0, abs=1e-8)
    assert np.isnan(s.predict([np.nan, 1])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: lowess(x, y[1:]), "same number"),
        (lambda x, y: lowess(x, y + np.inf), "y has infinite"),
        (lambda x, y: lowess(x.astype(str), y), "x must be numeric"),
        (lambda x, y: lowess(x, y, f=0), "f must"),
        (lambda x, y: lowess([], []), "at least one"),
        (lambda x, y: smooth_spline(x > 3, y), "four distinct"),
        (lambda x, y: smooth_spline(x, y, -x), "negative"),
        (lambda x, y: smooth_spline(x, y, df=4, spar=1), "only one"),
        (lambda x, y: smooth_spline(x, y, df=40), "df must lie"),
        (lambda x, y: smooth_spline(x, y, df=1), "df must lie"),
        (lambda x, y: smooth_spline([-1e17, *x[1:]], y), "orders of magnitude"),
        (lambda x, y: smooth_spline(x, y, penalty=10), "No smoothing leaves"),
        (lambda x, y: smooth_spline(x, y, lambda_=0), "positive"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(LmpyError, match=message):
        call(*noisy(20)[:2])


def test_skewed_x_is_smoothed_beyond_the_usual_range_of_spar():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=2000)
    y = x + rng.normal(size=2000)
    s = smooth_spline(x, y)
    assert s.spar > 1.5 and s.cv_crit < smooth_spline(x, y, spar=1.5).cv_crit


@pytest.mark.parametrize("all_knots", [False, True])
def test_very_skewed_x_is_not_undersmoothed(all_knots):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 3, 3000)
    y = x / x.max() + rng.normal(size=3000)
    s = smooth_spline(x, y, all_knots=all_knots)
    assert s.spar > 2 and s.df < 5
    assert_digits(smooth_spline(x, y, df=3, all_knots=all_knots).df, 3)


@pytest.mark.parametrize("lambda_", [1e-3, 1.0, 1e4])
def test_heavy_penalties_on_close_knots_give_the_exact_spline(lambda_):
    rng = np.random.default_rng(1)
    x = np.sort(rng.lognormal(0, 3, 300))
    x = (x - x[0]) / np.ptp(x)
    y = np.sin(5 * x) + rng.normal(0, 0.3, 300)
    # The same spline is a ridge regression on the kernel of integrated Brownian motion.
    low, high = np.minimum.outer(x, x), np.maximum.outer(x, x)
    line, kernel = np.vander(x, 2), low**2 * (3 * high - low) / 6
    system = np.block([[kernel + lambda_ * np.eye(300), line], [line.T, np.zeros((2, 2))]])
    hat = np.eye(300) - lambda_ * np.linalg.inv(system)[:300, :300]
    s = smooth_spline(x, y, lambda_=lambda_, all_knots=True)
    assert s.spar > 2 and s.df == pytest.approx(hat.trace(), abs=1e-3)
    np.testing.assert_allclose(s.fitted_values, hat @ y, atol=1e-3)  # R's third is 0.333


def test_a_charge_beyond_the_number_of_points_does_not_favour_interpolation():
    x, y, _ = noisy(20)
    assert smooth_spline(x, y, penalty=2).df < 10


@pytest.mark.parametrize("cv", [False, True])
def test_rounding_noise_never_wins_the_search(cv):
    rng = np.random.default_rng(0)
    for _ in range(40):
        x = rng.lognormal(0, 4, 20)
        s = smooth_spline(x, np.sin(3 * x / x.max()) + rng.normal(0, 0.3, 20), cv=cv)
        assert 1.999 < s.df < 20 and s.cv_crit > 1e-6


def test_a_rough_minimum_of_the_score_gives_way_to_a_better_smooth_one():
    for seed in range(30):
        x, y, _ = noisy(20, seed)
        assert smooth_spline(x, y).cv_crit <= smooth_spline(x, y, df=6).cv_crit * 1.001


@pytest.mark.parametrize("smoother", [lowess, smooth_spline])
@pytest.mark.parametrize("origin", [pd.Timestamp("2020-01-01"), pd.Timedelta(0)], ids=str)
@pytest.mark.parametrize(("step", "wanted"), [(24, 108), (7, 48)])
def test_new_times_are_counted_as_those_of_the_fit(smoother, origin, step, wanted):
    hours, y = np.arange(30) * step, noisy(30)[1]
    s, plain = smoother(origin + pd.to_timedelta(hours, "h"), y), smoother(hours, y)
    new = origin + pd.to_timedelta([wanted], "h")
    np.testing.assert_allclose(s.predict(new), plain.predict([wanted]), rtol=1e-6)
    with pytest.raises(LmpyError, match="x was numeric in the fit"):
        plain.predict(new)
