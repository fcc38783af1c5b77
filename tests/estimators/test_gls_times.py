"""gls over dates, at the limit of perfect correlation, from a model, and with arrays of its own."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import lmpy
from lmpy import LmpyError, LmpyWarning, gls, lm

AR1 = {"correlation": "ar1"}


def series(n=60, phi=-0.5, seed=0):
    x, e = np.random.default_rng(seed).normal(size=(2, n))
    return pd.DataFrame({"x": x, "y": x + lfilter([1], [1, -phi], e), "step": np.arange(n)})


def assert_same(a, b):
    np.testing.assert_allclose(a.summary().coefficients, b.summary().coefficients, rtol=1e-6)
    np.testing.assert_allclose(a.parameters, b.parameters, rtol=1e-6)


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (pd.date_range("2020", periods=60, freq="MS"), "one month"),
        (pd.date_range("2020", periods=60, freq="QE"), "one quarter"),
        (pd.date_range("1950", periods=60, freq="YS"), "one year"),
        (pd.date_range("2020", periods=60, freq="W"), "one week"),
        (pd.date_range("2020", periods=60, freq="B"), "one working day"),
        (pd.date_range("2020-03-01", periods=60, tz="Europe/Paris"), "one day"),
        (pd.date_range("2020", periods=60, freq="15min"), "15 minutes"),
        (pd.period_range("2020", periods=60, freq="M"), "one month"),
        (pd.timedelta_range("0h", periods=60, freq="h"), "one hour"),
    ],
)
def test_dates_step_in_their_own_unit_and_keep_gaps(times, unit):
    d = series().assign(t=times).drop([7, 8, 30]).sample(frac=1, random_state=0)
    m = gls("y ~ x", d, **AR1, time="t")
    assert_same(m, gls("y ~ x", d, **AR1, time="step"))
    assert f"errors that are {unit} apart" in str(m.summary())
    assert_same(gls("y ~ x", d, **AR1, time=d.t), m)
    if not isinstance(times, pd.TimedeltaIndex):
        assert_same(gls("y ~ x", d.set_index("t"), **AR1), m)


@pytest.mark.parametrize(("step", "unit"), [({"months": 1}, "one month"), ({"days": 7}, "7 days")])
def test_each_group_may_start_on_its_own_day(step, unit):
    d = series().assign(a=lambda d: d.step // 20, b=lambda d: d.step // 10 % 2)
    starts = pd.Timestamp("2020-01-03") + pd.to_timedelta(d.step // 10 * 2, "D")
    d["t"] = [start + pd.DateOffset(**step) * (k % 10) for start, k in zip(starts, d.step)]
    m = gls("y ~ x", d, **AR1, time="t", groups="a:b")
    assert_same(m, gls("y ~ x", d, **AR1, time="step", groups=d.step // 10))
    assert unit in str(m)


def test_irregular_dates_count_in_days():
    days = np.cumsum(np.random.default_rng(1).integers(3, 20, 60))
    d = series(phi=0.7).assign(t=pd.Timestamp("2020") + pd.to_timedelta(days, "D"), days=days)
    m = gls("y ~ x", d, **AR1, time="t")
    assert_same(m, gls("y ~ x", d, **AR1, time="days"))
    assert "one day apart" in str(m)


def test_text_of_no_certain_order_is_no_time_and_a_sum_is_no_group():
    d = series().assign(t=lambda d: d.step.astype(str) + "th", a=1, b=2)
    with pytest.raises(LmpyError, match="time"):
        gls("y ~ x", d, **AR1, time="t")
    with pytest.raises(LmpyError, match="a:b"):
        gls("y ~ x", d, **AR1, groups="a + b")


@pytest.mark.parametrize("options", [AR1, {"correlation": "exponential", "coordinates": "step"}])
def test_at_the_limit_the_level_has_an_infinite_error(options, tmp_path):
    d = series(phi=1).assign(y=lambda d: d.y + d.step, x=lambda d: d.x + 100)
    with pytest.warns(LmpyWarning, match="random walk"):
        m = gls("y ~ x", d, **options)
    m.save(tmp_path / "m.json")
    differences = lm("y ~ 0 + x", d.diff()).summary().coefficients.iloc[0, 1]
    for fit in (m, lmpy.load(tmp_path / "m.json")):
        np.testing.assert_allclose(
            fit.summary().coefficients.iloc[:, 1], [np.inf, differences], 1e-3
        )
        assert list(fit.confint().iloc[0]) == [-np.inf, np.inf]
        assert fit.vcov().iloc[0, 0] == fit.sigma() == np.inf
        assert np.isinf(fit.predict({"x": [100]}, se_fit=True).se_fit[0])
    assert "Residual standard error: Inf" in str(m.summary())
    assert m.normalized_residuals.std() == pytest.approx(1, abs=0.5)


def test_a_model_stands_for_its_formula_data_and_options():
    d = series().assign(w=lambda d: 1 + d.step % 3)
    options = {"weights": "w", "subset": "step > 4", "drop": 20}
    m = lm("y ~ x", d, vcov="HC3", **options)
    assert_same(gls(m, **AR1), gls("y ~ x", d, **AR1, **options))
    with pytest.raises(LmpyError, match="its own data"):
        gls(m, d)


def test_later_edits_to_its_arguments_change_nothing():
    d, steps = series(phi=0.6), np.arange(60.0)
    for options in (
        AR1 | {"time": steps.copy(), "groups": steps // 20, "value": np.array([0.5])},
        AR1 | {"time": pd.Series(steps.copy()), "groups": list(steps // 20)},
        {"correlation": "exponential", "coordinates": np.column_stack([steps, steps % 7])},
        {"covariance": 0.5 ** np.abs(steps - steps[:, None])},
    ):
        m = gls("y ~ x", d, **options)
        before = m.update().normalized_residuals
        for given in options.values():
            if not isinstance(given, str):
                given[:] = np.zeros(np.shape(given))
        pd.testing.assert_series_equal(m.normalized_residuals, before)
        pd.testing.assert_series_equal(m.update().normalized_residuals, before)
