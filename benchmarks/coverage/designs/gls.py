"""gls, whose correlation and variances are estimated from the same few rows as its slopes."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import gls

TITLE = "Generalized least squares"


def trend(rng):
    """Fifty rows of a trend, with stationary AR(1) errors of correlation 0.8."""
    noise, x = rng.normal(size=50), np.arange(50) / 50
    noise[0] /= 0.6
    return pd.DataFrame({"x": x, "y": x + lfilter([1], [1, -0.8], noise)})


def small_noisy_group(rng):
    x = np.repeat([0, 1], [30, 4])
    return pd.DataFrame({"x": x, "y": x + (1 + 3 * x) * rng.normal(size=34)})


def few_groups(rng):
    """Eight groups of 3 to 10 rows, with a predictor that is constant in each."""
    g = np.repeat(np.arange(8), np.arange(3, 11))
    x, shared = rng.normal(size=(2, 8))[:, g]
    return pd.DataFrame({"g": g, "x": x, "y": x + shared + rng.normal(size=len(g))})


def fan(rng):
    x = rng.uniform(1, 10, 25)
    return pd.DataFrame({"x": x, "y": 2 + x + (2 + x) / 6 * rng.normal(size=25)})


def methods(**options):
    def method(df):
        return lambda d: covers(gls("y ~ x", d, df=df, **options).confint())

    return Method("Satterthwaite", method("satterthwaite")), Method("nlme", method("residual"))


DESIGNS = [
    Design("a trend in 50 rows, AR(1) of 0.8", trend, *methods(correlation="ar1")),
    Design(
        "varIdent, 4 noisy rows against 30",
        small_noisy_group,
        *methods(weights="varIdent(form = ~ 1 | x)"),
        quick=60,
    ),
    Design("exchangeable, 8 groups", few_groups, *methods(correlation="exchangeable", groups="g")),
    Design("varPower of the fit, 25 rows", fan, *methods(weights="varPower()"), (0.915, 0.985)),
]
