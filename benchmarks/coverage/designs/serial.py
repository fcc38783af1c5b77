"""Errors that are correlated in time, with a predictor that is too, or is a trend or a step."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import lm, vcov

TITLE = "Serial correlation"
_BURN_IN = 100


def series(n, phi, missing=0.0, shuffled=False):
    def draw(rng):
        x, e = lfilter([1], [1, -phi], rng.normal(size=(2, n + _BURN_IN)))[:, _BURN_IN:]
        d = pd.DataFrame({"x": x, "y": x + e}, pd.date_range("2001", periods=n))
        d = d[rng.random(n) >= missing]
        return d.sample(frac=1, random_state=rng) if shuffled else d

    return draw


def along(x, phi):
    """A predictor that is fixed in time."""

    def draw(rng):
        errors = lfilter([1], [1, -phi], rng.normal(size=len(x) + _BURN_IN))[_BURN_IN:]
        return pd.DataFrame({"x": x, "y": x + errors})

    return draw


def step(n, last):
    return 1.0 * (np.arange(n) >= n - last)


def newey_west(d):
    m = lm("y ~ x", d)
    return covers(m.confint(vcov=vcov(m, lag="auto", order_by=False)))


METHODS = (
    Method("cosines", lambda d: covers(lm("y ~ x", d, vcov="HAC").confint())),
    Method("sandwich: NeweyWest, not prewhitened", newey_west),
)
ROUGH = (0.915, 0.985)

DESIGNS = [
    Design("200 rows, no correlation", series(200, 0.0), *METHODS),
    Design("50 rows, AR(1) of 0.5", series(50, 0.5), *METHODS, ROUGH),
    Design("200 rows, AR(1) of 0.7", series(200, 0.7), *METHODS, quick=300),
    Design("1,000 rows, AR(1) of 0.9", series(1000, 0.9), *METHODS, ROUGH),
    Design("300 days, 30% missing, AR(1) of 0.7", series(300, 0.7, missing=0.3), *METHODS),
    Design("200 days out of order, AR(1) of 0.7", series(200, 0.7, shuffled=True), *METHODS),
    Design("a trend in 50 rows, AR(1) of 0.5", along(np.arange(50) / 50, 0.5), *METHODS),
    Design(
        "a trend in 200 rows, AR(1) of 0.7", along(np.arange(200) / 200, 0.7), *METHODS, quick=300
    ),
    Design("a step halfway in 100 rows, AR(1) of 0.5", along(step(100, 50), 0.5), *METHODS),
    Design(
        "a step in the last 30 of 200 rows, AR(1) of 0.7",
        along(step(200, 30), 0.7),
        *METHODS,
        (0.925, 1),
    ),
]
