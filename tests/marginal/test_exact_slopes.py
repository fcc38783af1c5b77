"""Average slopes are derivatives: for every function of a formula, and on any scale."""

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, avg_comparisons, avg_slopes, emmeans, emtrends, feols, lm, nls

RNG = np.random.default_rng(3)
D = pd.DataFrame(RNG.uniform(0.1, 0.9, (72, 3)), columns=["y", "x", "z"]).assign(
    g=list("abc") * 24, id=np.arange(72) // 6, t=np.arange(72) % 6
)
OWN = {"bend": lambda x, by=1: np.tanh(by * x), "both": lambda x: np.column_stack([x, x**3])}
TERMS = """
    x * z * g; I(x^2/z - 2^x); I(-x); I(x^x); log(x, 3); log(z + 2, x + 1); Q("x")
    sqrt(abs(x - 0.5)); scale(x); center(x):z; standardize(x, center = FALSE)
    scale(cbind(x, x^2, z)); I((x - mean(x))^3); poly(x, 5); poly(x, 3, raw = TRUE)
    poly(z, log(x), degree = 3); poly(x, x^3, degree = 2, raw = TRUE)
    poly(cbind(x, z), degree = 2); poly(x, 3)[, 2]; poly(x, 2):poly(x * z, 2); exp(poly(x, 2))
    bs(x, 6); bs(x, 5, degree = 1); bs(df = 4, x = log(x), degree = 2); ns(x, 4) * g
    ns(x, 3, Boundary.knots = c(0.3, 0.7)); cr(x, 4, constraints = "center"); 0 + cr(x, 2)
    0 + cc(x, 2)
    0 + cr(x, 4, lower_bound = 0.3, upper_bound = 0.7); cc(x, 4, constraints = "center")
    0 + cc(x, 3, lower_bound = 0.3, upper_bound = 0.7)
    te(cr(x, 3), cc(x * z, 3), constraints = "center"); bcPower(x, 0.3)
    bcPower(x, 0, jacobian.adjusted = TRUE); yjPower(x - 0.5, 0.4); basicPower(x, -2)
    logit(x, adjust = 0.1); pmin(x, z, 0.6); np.clip(x, 0.3, 0.7); sqrt(pmax(x - 0.5, 0))
    ifelse(g == "a", x^2, -x); ifelse(x > 0.5, log(x - 0.5), 0); I((x > 0.5) * (x - 0.5))
    I(x %% 0.3); x + floor(3 * x); x * cut(x, c(0, 0.5, 1)); i(g, x^2); rowMeans(cbind(x, z^x))
    I(cbind(x, x^2) %*% c(2, 3)); z + offset(x^2); np.square(x); np.power(z, x); atan2(x, x^2 + z)
    pnorm(x, 0.5, 0.2); bend(x, by = 3); bend(log(x), x); both(x); bend(cbind(x, z))
"""


@pytest.mark.filterwarnings("ignore:.*extrapolated")
@pytest.mark.parametrize("term", [t.strip() for t in TERMS.strip().replace("\n", ";").split(";")])
def test_the_slope_is_the_limit_of_differences_of_predictions(term):
    m, step = lm(f"y ~ {term}", D, env=OWN), 1e-7
    change = m.predict(D.assign(x=D.x + step)) - m.predict(D.assign(x=D.x - step))
    want = change.groupby(D.g).mean() / (2 * step)
    np.testing.assert_allclose(avg_slopes(m, "x", by="g")["estimate"], want, rtol=2e-6, atol=1e-8)


SCALES = {
    "tiny": np.r_[0.1 + 0.2 - 0.3, D.x[1:]],
    "probability": D.x**40,
    "timestamp": 1.7e9 + 60 * D.x,
    "outlier": np.r_[1e9, D.x[1:]],
}


@pytest.mark.parametrize("scale", SCALES)
def test_the_slope_is_right_on_any_scale(scale):
    d = D.assign(x=SCALES[scale])
    for term, slope in ("x", 1), ("sqrt(x)", np.mean(0.5 / d.x**0.5)), ("log(x)", np.mean(1 / d.x)):
        if scale == "timestamp" and term != "x":
            continue
        env = {"own": {"x": lambda x: x + 1, "sqrt(x)": np.sqrt, "log(x)": np.log}[term]}
        for written, tolerance in (term, 1e-10), ("own(x)", 1e-6):
            m = lm(f"y ~ {written}", d, env=env)
            want = m.tidy()[["estimate", "std_error"]].iloc[1] * slope
            np.testing.assert_allclose(avg_slopes(m)[want.index].iloc[0], want, rtol=tolerance)


def test_a_curve_has_its_derivative_where_a_value_is_tiny():
    d = D.assign(x=SCALES["tiny"], y=np.exp(D.x) + D.y)
    m = nls("y ~ a * exp(b * x)", d, {"a": 1, "b": 1})
    want = m.coefficients["b"] * m.fitted_values.mean()
    assert avg_slopes(m)["estimate"].item() == pytest.approx(want, rel=1e-8)


@pytest.mark.parametrize(
    "hinge",
    ["pmax(t - 2, 0)", "I((t > 2) * (t - 2))", "ifelse(t >= 2, t - 2, 0)", "abs(t - 2)", "own(t)"],
)
def test_a_row_on_a_kink_has_the_mean_of_its_two_slopes(hinge):
    env = {"own": lambda t: np.maximum(t - 2, 0)}
    spline = avg_slopes(lm("y ~ bs(t, knots = 2, degree = 1)", D))
    pd.testing.assert_frame_equal(avg_slopes(lm(f"y ~ t + {hinge}", D, env=env)), spline)


@pytest.mark.parametrize("term", ["t + sign(t - 2)", "t * I(t > 2)", "own(t)", "round(t + 0.2)"])
def test_a_row_on_a_jump_has_no_slope(term):
    with pytest.raises(LmpyError, match=r"avg_comparisons\(\)"):
        avg_slopes(m := lm(f"y ~ {term}", D, env={"own": lambda t: t + (t > 2)}))
    assert np.isfinite(avg_comparisons(m)["estimate"]).all()


def test_a_function_of_single_precision_has_a_rough_slope():
    m = lm("y ~ own(x)", D, env={"own": lambda x: np.exp(x.astype(np.float32))})
    want = m.coefficients.iloc[1] * np.exp(D.x).mean()
    assert avg_slopes(m)["estimate"].item() == pytest.approx(want, rel=2e-3)


def test_a_change_reaches_the_lags():
    d = D.sample(frac=1, random_state=0).iloc[3:]
    m = feols("y ~ z + x + l(x^2) + d(z) + t | id", d, panel=("id", "t"))
    b, table = m.coefficients, avg_slopes(m)
    earlier = m.model_frame()["l(x^2)"] ** 0.5
    assert table["term"].tolist() == ["t", "x", "z"]
    np.testing.assert_allclose(
        table["estimate"], [b["t"], b["x"] + 2 * b["l(x^2)"] * earlier.mean(), b["z"]]
    )
    assert "x, z is made in every period" in str(table)
    assert avg_comparisons(m, "z")["estimate"].item() == pytest.approx(b["z"])


def test_on_a_reference_grid_a_lag_is_its_column():
    m = feols("y ~ g + x + l(x) + d(z)", D, panel=("id", "t"))
    b, x = m.coefficients, D.x[D.t > 0].mean()
    assert emtrends(m, "1", "x")["x.trend"].item() == pytest.approx(b["x"] + b["l(x)"])
    want = b["(Intercept)"] + (b["x"] + b["l(x)"]) * x
    assert emmeans(m, "g")["emmean"].iloc[0] == pytest.approx(want)


def test_other_variables_may_depend_on_the_order_of_the_rows():
    m = lm("y ~ x + rank(z)", D)
    assert avg_slopes(m, "x")["estimate"].item() == pytest.approx(m.coefficients["x"])
    with pytest.raises(LmpyError, match="other rows"):
        avg_slopes(m, "z")


def test_an_absorbed_column_has_no_effect_of_its_own():
    m = feols("y ~ i(t, x) | t", D)
    assert avg_slopes(m)["term"].tolist() == ["x"]
    with pytest.raises(LmpyError, match="absorbed term t"):
        avg_comparisons(m, "t")
    cohorts = feols("y ~ x + sunab(start, t) | id + t", D.assign(start=D.id % 3 * 4 + 1))
    assert avg_slopes(cohorts)["term"].tolist() == ["x"]


def test_dates_and_an_offset_argument():
    d = D.assign(day=pd.Timestamp("2024") + pd.to_timedelta(D.index, "D"))
    m = lm('y ~ x + I(as.numeric(day - as.Date("2024-01-01"))^2)', d, offset="x^2")
    b = m.coefficients.to_numpy()
    np.testing.assert_allclose(avg_slopes(m)["estimate"], [71 * b[2], b[1] + 2 * D.x.mean()])


def test_as_ordered_makes_levels_of_a_number_as_factor_does():
    ordered, plain = (avg_slopes(lm(f"y ~ {call}(t)", D)) for call in ("as.ordered", "factor"))
    pd.testing.assert_frame_equal(ordered, plain)
