"""Independent errors of one variance, where the classical interval should be kept."""

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import delta_method, iterative_wls, lad, lm, rlm

TITLE = "Independent errors"


def line(n, skewed=False):
    def draw(rng):
        x = rng.normal(size=n)
        errors = rng.exponential(size=n) - 1 if skewed else rng.normal(size=n)
        return pd.DataFrame({"x": x, "y": x + errors})

    return draw


def contaminated(n, slopes, wild=0.0):
    """A share `wild` of the errors is ten times as large. Only x has an effect."""

    def draw(rng):
        d = pd.DataFrame(rng.normal(size=(n, slopes))).add_prefix("z").rename(columns={"z0": "x"})
        return d.assign(y=d.x + rng.normal(size=n) * np.where(rng.random(n) < wild, 10, 1))

    return draw


def robust(name, draw, psi, quick=0):
    def fit(d):
        return rlm("y ~ .", d, psi=psi)

    return Design(
        name,
        draw,
        Method("t, Satterthwaite", lambda d: covers(fit(d).confint())),
        Method(
            "confint.default: normal",
            lambda d: by_normal(*fit(d).summary().coefficients.iloc[1, :2]),
        ),
        quick=quick,
    )


def fan(n, power=1):
    """The errors' spread is a power of x. A new observation lies at the noisy end."""

    def draw(rng):
        x = np.append(rng.uniform(1, 10, n), 10)
        d = pd.DataFrame({"x": x, "y": x + x**power * rng.normal(size=n + 1)})
        return d[:-1], d[-1:]

    return draw


def predicted(fit, or_cautions=False):
    def method(data):
        old, new = data
        limits = fit("y ~ x", old).predict(new, interval="prediction")
        return covers(limits, new.index[0], new.y.item()) or (or_cautions and bool(limits.cautions))

    return method


def hc3(formula, d):
    return lm(formula, d, vcov="HC3")


def by_normal(estimate, error):
    return abs(estimate - 1) <= stats.norm.ppf(0.975) * error


by_t = Method("t", lambda d: covers(lm("y ~ x", d).confint()))
by_sigma, by_lm = Method("sigma", predicted(hc3)), Method("predict.lm", predicted(lm))

DESIGNS = [
    Design("lm, 10 rows", line(10), by_t, by_t, (0.945, 0.955), quick=200),
    Design("lm, 30 rows, skewed errors", line(30, skewed=True), by_t, by_t),
    Design(
        "delta_method, 8 rows",
        line(8),
        Method("t", lambda d: covers(delta_method(lm("y ~ x", d), "x"))),
        Method("car: normal", lambda d: by_normal(*delta_method(lm("y ~ x", d), "x").iloc[0, :2])),
        (0.945, 0.955),
    ),
    robust("rlm, 12 rows", line(12), "huber"),
    robust("rlm, bisquare, 12 rows", line(12), "bisquare"),
    robust("rlm, bisquare, 12 rows, 3 slopes", contaminated(12, 3), "bisquare", quick=300),
    robust("rlm, bisquare, 20 rows, 4 slopes, outliers", contaminated(20, 4, 0.1), "bisquare"),
    robust("rlm, bisquare, 30 rows, 9 slopes", contaminated(30, 9), "bisquare"),
    Design(
        "lad, 25 rows, outliers",
        contaminated(25, 1, wild=0.1),
        Method("t, resampled errors", lambda d: covers(lad("y ~ x", d).confint(b=99, seed=1))),
        wanted=(0.94, 0.99),
        share=0.2,
    ),
    Design("HC3 prediction, 100 rows, equal spread", fan(100, 0), by_sigma, by_lm),
    Design("HC3 prediction, 100 rows, noisy end of a fan", fan(100), by_sigma, by_lm, (0.65, 0.8)),
    Design(
        "HC3 prediction, 100 rows, noisy end, covered or cautioned",
        fan(100),
        Method("sigma", predicted(hc3, or_cautions=True)),
        wanted=(0.95, 1),
        quick=60,
    ),
    Design(
        "iterative_wls prediction, 100 rows, noisy end",
        fan(100),
        Method("its variance function", predicted(iterative_wls)),
        by_lm,
        share=0.5,
    ),
]
