"""iterative_wls on y = 3 - 2x with noise of standard deviation 1 + x^2/2."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import base_frame, dataset

import lmpy
from lmpy import LmpyError, LmpyWarning, iterative_wls, lm

WAYS = {
    "spline of logs": {},
    "spline of squares": {"method": "squared"},
    "formula for logs": {"variance": "~ log(1 + x^2/2)"},
    "formula for squares": {"variance": "~ I((1 + x^2/2)^2) - 1", "method": "squared"},
}


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(0, 3, n)
    y = 3 - 2 * x + rng.normal(size=n) * (1 + x**2 / 2)
    return pd.DataFrame({"x": x, "y": y, "z": rng.normal(size=n), "g": rng.choice(["a", "b"], n)})


@pytest.mark.parametrize("way", WAYS)
def test_it_has_less_spread_than_least_squares_and_its_intervals_cover(way):
    slopes, plain, covered = [], [], []
    for seed in range(40):
        d, new = sample(200, seed), sample(200, 1000 + seed)
        m = iterative_wls("y ~ x", d, **WAYS[way])
        limits = lmpy.predict(m, new, interval="prediction")
        slopes.append(m.coefficients["x"])
        plain.append(lm("y ~ x", d).coefficients["x"])
        covered.append(new.assign(inside=new.y.between(limits.lwr, limits.upr)))
    assert np.std(slopes) < 0.5 * np.std(plain) and abs(np.mean(slopes) + 2) < 0.07
    rows = pd.concat(covered)
    # Intervals of one width would cover always near zero, and seldom far from it.
    by_distance = rows.groupby(np.digitize(rows.x.abs(), [1.5, 4]))["inside"].mean()
    assert by_distance.between(0.91, 0.98).all()


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ poly(x, 2)", "y ~ x + z"])
@pytest.mark.parametrize("way", WAYS)
def test_it_finds_the_variance_function(formula, way):
    m = iterative_wls(formula, sample(20_000), **WAYS[way])
    x = np.array([-4.0, -2, 0, 2, 4])
    got = m.variance_function({"x": x, "z": 0 * x})
    np.testing.assert_allclose(got, (1 + x**2 / 2) ** 2, rtol=0.25)
    assert ("fitted values" in m.notes[0]) == (formula == "y ~ x + z" and "spline" in way)


@pytest.mark.usefixtures("solver")
@pytest.mark.parametrize("variance", [None, "abs(x)", "~ abs(x) + g"])
def test_it_is_the_weighted_fit_of_its_variance_function(variance):
    d = sample(150).assign(w=np.arange(150) % 4)
    m = iterative_wls("y ~ x + z + offset(z)", d, variance=variance, weights="w", vcov="const")
    weighted = lm(m.formula, d, weights=m.weights)
    pd.testing.assert_frame_equal(m.summary().coefficients, weighted.summary().coefficients)
    pd.testing.assert_series_equal(lmpy.hatvalues(m), lmpy.hatvalues(weighted))
    np.testing.assert_allclose(m.weights, d.w / m.variance_function(), rtol=0.01)
    np.testing.assert_allclose(m.variance_function(), m.variance_function(d))
    new, given = d.head(4), 2 * lmpy.sigma(m) ** 2 / m.variance_function(d.head(4))
    pd.testing.assert_frame_equal(
        m.predict(new, interval="prediction", weights=2),
        weighted.predict(new, interval="prediction", weights=given),
    )


def test_its_default_errors_are_a_sandwich_that_is_always_defined(tmp_path):
    d = sample(300).assign(solo=lambda d: d.index == 5, far=lambda d: np.exp(2 * d.z))
    for formula, type in ("y ~ x", "HC3"), ("y ~ x + far", "HC4"), ("y ~ x + solo", "CR2"):
        m = iterative_wls(formula, d, variance="x")
        # CR2 takes learned weights as inverse variances, and a user's as sampling weights.
        same = m.update(vcov="const") if type == "CR2" else lm(formula, d, weights=m.weights)
        wanted = same.summary(vcov=type).coefficients
        m.save(tmp_path / "m.json")
        for fit in (m, m.update(), lmpy.load(tmp_path / "m.json")):
            found = fit.summary().coefficients
            np.testing.assert_allclose(found, wanted)
            assert np.isfinite(found).all().all() and type in str(fit.summary())


def test_two_groups_each_get_their_own_variance():
    d = sample(400).assign(y=lambda d: d.z * np.where(d.g == "a", 1, 5))
    want = d.groupby("g")["y"].var()
    for variance in None, "~ g":
        m = iterative_wls("y ~ g", d, variance=variance, method="squared", acc=1e-8)
        np.testing.assert_allclose(m.variance_function({"g": ["a", "b"]}), want, rtol=1e-6)


@pytest.mark.parametrize("method", ["log", "squared"])
def test_it_settles_under_heavy_tails_and_a_row_of_leverage_one(method):
    d = sample(300)
    d = d.assign(y=d.x + np.random.default_rng(2).standard_t(2, 300), solo=d.index == 5)
    m = iterative_wls("y ~ x + solo", d, variance="x", method=method)
    assert m.coefficients["x"] == pytest.approx(1, abs=0.15) and np.isfinite(m.weights).all()


def test_a_saved_model_keeps_its_variance_function(tmp_path):
    d = sample(100)
    for options in WAYS.values():
        m = iterative_wls("y ~ x + z", d, **options)
        m.save(tmp_path / "m.json")
        loaded = lmpy.load(tmp_path / "m.json")
        want = m.predict(d, interval="prediction")
        pd.testing.assert_frame_equal(loaded.predict(d, interval="prediction"), want)


@pytest.mark.parametrize("distinct", [2, 3, 7, 300, 5000])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + z"])
def test_the_curve_holds_no_value_of_the_data(formula, distinct, tmp_path):
    d = sample(max(distinct, 300))
    d["x"] = np.resize(np.exp(d.x[:distinct] / 2), len(d))
    m = iterative_wls(formula, d)
    private = np.append(d.x, m.fitted_values)
    assert not np.isin(pickle.loads(pickle.dumps(m)).curve[0], private).any()
    m.save(tmp_path / "m.json")
    assert not any(repr(x) in (tmp_path / "m.json").read_text() for x in d.x[:300].tolist())
    np.testing.assert_allclose(m.weights * m.variance_function(), 1, rtol=0.02)


def test_a_search_without_rows_cannot_learn_new_weights(tmp_path):
    d = sample(300).assign(idle=np.tile([1.0, -1.0], 150))
    m = iterative_wls("y ~ x + idle", d, vcov="const")
    m.save(tmp_path / "m.json")
    assert m.step(criterion="bic").formula == "y ~ x"
    with pytest.raises(LmpyError, match="must learn its own weights"):
        lmpy.load(tmp_path / "m.json").step(criterion="bic")


def test_it_settles_where_fitted_values_keep_swapping_places():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x, z = rng.lognormal(0, 0.7, 50), rng.normal(size=50)
        m = iterative_wls("y ~ x + z", {"x": x, "z": z, "y": x + z + x * rng.normal(size=50)})
        assert m.iterations < 100


def test_new_rows_beyond_the_data_or_incomplete():
    d = sample(300).assign(y=lambda d: d.z * np.sqrt(12 + d.x), u=lambda d: d.x)
    new = {"x": [-100, 0, 100, np.nan, 0], "u": [-100, 0, 100, 0, np.nan]}
    spline = iterative_wls("y ~ x", d, variance="u")
    got = spline.variance_function(new)
    assert got.isna().tolist() == [False, False, False, True, True]
    assert got[0] == spline.variance_function({"x": [-50], "u": [-50]})[0]  # it stops falling
    assert got[0] == pytest.approx(1 / spline.weights.max(), rel=0.01) and got[2] > got[1]
    linear = iterative_wls("y ~ x", d, variance="~ u", method="squared")
    with pytest.warns(LmpyWarning, match="not positive in row 0,"):
        assert np.isnan(linear.predict(new, interval="prediction").lwr[0])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"maxit": 1}, "did not converge in 1"),
        ("y ~ x", {"variance": "g"}, 'variance="~ g"'),
        ("y ~ x", {"variance": "~ q"}, "q is not a column"),
        ("y ~ x", {"variance": "y ~ x"}, "one-sided"),
        ("y ~ x", {"variance": "~ gap"}, "missing values in row 0"),
        ("y ~ x", {"variance": "x - z"}, r'variance="I\(x - z\)"'),
        ("y ~ x", {"variance": [1, 2]}, "must be a string"),
        ("y ~ x", {"variance": "~ 0 + x", "method": "squared"}, "did not converge"),
        ("y ~ x", {"method": "abs"}, "method"),
        ("I(2 * x + 1) ~ x", {}, "perfect"),
    ],
)
def test_bad_input_is_refused(formula, options, message):
    d = sample(60).assign(gap=lambda d: d.z.where(d.index > 0))
    with pytest.raises(LmpyError, match=message):
        iterative_wls(formula, d, **options)


def test_few_rows_are_refused_or_noted():
    with pytest.raises(LmpyError, match="at least 5 residual degrees"):
        iterative_wls("y ~ x + g", base_frame())
    assert "intervals are too narrow" in str(iterative_wls("y ~ x", sample(30)).summary())


def test_a_small_cycle_is_broken_too():
    m = iterative_wls("Ozone ~ Wind", dataset("airquality"))
    assert m.iterations < 30
    ratios = m.variance_function() * m.weights
    np.testing.assert_allclose(ratios, m.variance, rtol=0.01)
