"""Independent errors of one variance, where the classical interval should be kept."""

import pandas as pd
from scipy import stats

from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import delta_method, lm, rlm

TITLE = "Independent errors"


def line(n, skewed=False):
    def draw(rng):
        x = rng.normal(size=n)
        errors = rng.exponential(size=n) - 1 if skewed else rng.normal(size=n)
        return pd.DataFrame({"x": x, "y": x + errors})

    return draw


def by_normal(estimate, error):
    return abs(estimate - 1) <= stats.norm.ppf(0.975) * error


by_t = Method("t", lambda d: covers(lm("y ~ x", d).confint()))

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
    Design(
        "rlm, 12 rows",
        line(12),
        Method("t", lambda d: covers(rlm("y ~ x", d).confint())),
        Method(
            "confint.default: normal",
            lambda d: by_normal(*rlm("y ~ x", d).summary().coefficients.iloc[1, :2]),
        ),
    ),
]
