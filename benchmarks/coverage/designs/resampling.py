"""The bootstrap's default intervals, beside the percentile intervals that R's users take."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import bootstrap, gls, lad, lm, rlm

TITLE = "Bootstrap"
B = 399
ROUGH = (0.915, 0.985)


def rows(n, x, spread, skewed=False, weighted=False):
    def draw(rng):
        values = x(rng, n)
        errors = rng.exponential(size=n) - 1 if skewed else rng.normal(size=n)
        weights = rng.lognormal(0, 1, n) if weighted else 1.0
        return pd.DataFrame({"x": values, "y": values + spread(values) * errors, "w": weights})

    return draw


def gaussian(rng, n):
    return rng.normal(size=n)


def fanned(n, **options):
    return rows(n, lambda rng, n: rng.uniform(0, 4, n), lambda x: 0.3 + x**2 / 2, **options)


def plain(n, **options):
    return rows(n, gaussian, np.ones_like, **options)


def clusters(sizes, treated=None):
    def draw(rng):
        g = np.repeat(np.arange(len(sizes)), sizes)
        shared, own = rng.normal(size=(2, len(sizes)))[:, g], rng.normal(size=(2, len(g)))
        x = shared[0] + 0.3 * own[0] if treated is None else (g < treated) * 1.0
        return pd.DataFrame({"g": g, "x": x, "y": x + shared[1] + own[1], "w": 1.0})

    return draw


def series(rng):
    x, errors = lfilter([1], [1, -0.6], rng.normal(size=(2, 140)))[:, 100:]
    return pd.DataFrame({"x": x, "y": x + errors})


def least_squares(d):
    return lm("y ~ x", d, weights="w")


def design(name, draw, default, *, fit=least_squares, limits=None, truth=1.0, **options):
    """`options` are those of the Design, and else of the bootstrap."""
    own = {key: options.pop(key) for key in ("wanted", "quick", "share") if key in options}

    def method(type):
        def succeeds(d):
            seed = int(abs(d.y.iloc[0]) * 1e9)  # the same resamples for both types
            boot = bootstrap(fit(d), b=B, seed=seed, **options)
            return covers(limits(boot, type) if limits else boot.confint(type=type), truth=truth)

        return succeeds

    theirs = Method("percentile", method("percentile"))
    return Design(name, draw, Method(default, method(None)), theirs, **own)


def at_three(boot, type):
    return boot.predict(pd.DataFrame({"x": [3.0]}, ["x"]), type=type)


WILD, PAIRS = {"method": "wild", "cluster": "g"}, {"method": "cluster", "cluster": "g"}
UNEVEN = [100, 70] + [5] * 18
LEVERED = rows(50, lambda rng, n: rng.lognormal(0, 1, n), lambda x: x)

DESIGNS = [
    design("cases, 25 rows in a fan", fanned(25), "symmetric", quick=200),
    design("cases, 50 rows of high leverage", LEVERED, "symmetric"),
    design("cases, 30 rows, skewed errors", plain(30, skewed=True), "symmetric"),
    design("cases, 40 rows, wrong weights", plain(40, weighted=True), "symmetric"),
    design("cases, a prediction in a fan", fanned(25), "symmetric", limits=at_three, truth=3),
    design("residuals, 10 rows", plain(10), "symmetric", method="residuals"),
    design("wild, 25 rows in a fan", fanned(25), "restricted", method="wild"),
    design("wild, 5 clusters", clusters([20] * 5), "restricted", wanted=ROUGH, **WILD),
    design("wild, 8 clusters", clusters([20] * 8), "restricted", wanted=ROUGH, quick=150, **WILD),
    design("wild, 20 uneven clusters", clusters(UNEVEN), "restricted", wanted=ROUGH, **WILD),
    design("wild, 3 of 20 treated", clusters([15] * 20, 3), "restricted", wanted=ROUGH, **WILD),
    design("8 clusters resampled", clusters([20] * 8), "expanded", quick=100, **PAIRS),
    design("20 uneven clusters resampled", clusters(UNEVEN), "expanded", **PAIRS),
    design(
        "R-squared, 30 rows",
        plain(30),
        "expanded",
        truth=0.5,
        statistic=lambda fit: {"x": fit.r_squared},
        share=0.2,
    ),
    design(
        "sigma, 25 rows",
        plain(25),
        "expanded",
        statistic=lambda fit: {"x": fit.sigma()},
        wanted=ROUGH,
        share=0.2,
    ),
    design(
        "rlm, 25 rows in a fan",
        fanned(25),
        "expanded",
        fit=lambda d: rlm("y ~ x", d, maxit=100),
        share=0.1,
    ),
    design(
        "lad, 25 rows in a fan", fanned(25), "percentile", fit=lambda d: lad("y ~ x", d), share=0.1
    ),
    design(
        "gls, AR(1) on 40 rows",
        series,
        "symmetric",
        fit=lambda d: gls("y ~ x", d, correlation="ar1"),
        method="residuals",
        share=0.05,
    ),
]
