"""Errors that are correlated within clusters."""

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import linear_hypothesis, lm, rlm, vcov

TITLE = "Clusters"
UNEVEN = [250, 150, 60] + [12] * 17
ROUGH = (0.915, 0.985)
# The largest of three variances errs on the wide side.
WIDE = (0.925, 1)


def clustered(sizes, treated=0, skewed=False, weights=None):
    """x varies mostly between clusters, or marks the `treated` ones. Its slope is 1."""
    g = np.repeat(np.arange(len(sizes)), sizes)

    def draw(rng):
        def noise(n):
            return (rng.chisquare(2, n) - 2) / 2 if skewed else rng.normal(size=n)

        x = rng.normal(size=len(sizes))[g] + 0.4 * rng.normal(size=len(g))
        x = 1.0 * (g < treated) if treated else x
        w = rng.lognormal(0, 0.7, len(sizes))[g] * rng.uniform(0.5, 2, len(g)) if weights else 1.0
        spread = w**-0.5 if weights == "precision" else 1.0
        y = x + spread * (noise(len(sizes))[g] + noise(len(g)))
        others = {name: rng.normal(size=len(sizes))[g] + rng.normal(size=len(g)) for name in "uv"}
        return pd.DataFrame({"g": g, "x": x, "y": y, "w": w, **others})

    return draw


def two_ways(firms, years, rows=None, growth=0.0):
    """A full panel, or so many `rows` in clusters whose sizes grow by the factor exp(growth)."""

    def draw(rng):
        def sample(count):
            shares = np.exp(growth * np.arange(count) / count)
            return rng.choice(count, rows, p=shares / shares.sum())

        cells = np.divmod(np.arange(firms * years), years)
        g, t = cells if rows is None else (sample(firms), sample(years))
        x, e = (
            rng.normal(size=firms)[g] + rng.normal(size=years)[t] + rng.normal(size=len(g))
            for _ in range(2)
        )
        return pd.DataFrame({"g": g, "t": t, "x": x, "y": x + e})

    return draw


def pair(name, formula="y ~ x", cluster="g", fit=lm, **options):
    """The default, and sandwich's vcovCL under lmtest's t on the residual degrees of freedom."""

    def ours(d):
        return covers(fit(formula, d, cluster=cluster, **options).confint())

    def theirs(d):
        m = fit(formula, d, **options)
        matrix = vcov(m, "HC1" if fit is lm else "HC0", cluster=cluster)
        return covers(m.confint(vcov=matrix.to_numpy()))

    return Method(name, ours), Method("sandwich: vcovCL", theirs)


def joint_default(d):
    m = lm("y ~ x + u + v", d, cluster="g")
    return linear_hypothesis(m, ["x = 1", "u", "v"]).p_value > 0.05


def joint_in_r(d):
    m = lm("y ~ x + u + v", d)
    f = linear_hypothesis(m, ["x = 1", "u", "v"], vcov="HC1", cluster="g").statistic
    return stats.f.sf(f, 3, m.df_residual) > 0.05


DESIGNS = [
    Design("5 equal clusters", clustered([25] * 5), *pair("CR2"), quick=250),
    Design("12 equal clusters", clustered([25] * 12), *pair("CR2"), (0.925, 1)),
    Design("50 equal clusters", clustered([10] * 50), *pair("CR2")),
    Design("20 uneven clusters", clustered(UNEVEN), *pair("CR2"), ROUGH, quick=250),
    Design("2 of 30 clusters treated", clustered([15] * 30, 2), *pair("CR2"), (0.925, 1)),
    Design("4 of 30 clusters treated", clustered([15] * 30, 4), *pair("CR2"), quick=250),
    Design("12 clusters, skewed errors", clustered([25] * 12, skewed=True), *pair("CR2")),
    Design(
        "15 clusters, sampling weights",
        clustered([20] * 15, weights="sampling"),
        *pair("CR2", weights="w"),
        ROUGH,
    ),
    Design(
        "15 clusters, precision weights",
        clustered([20] * 15, weights="precision"),
        *pair("CR2", weights="w"),
    ),
    Design("rlm, 10 clusters", clustered([20] * 10), *pair("CR2", fit=rlm), ROUGH, share=0.5),
    Design(
        "test of 3 slopes, 15 clusters",
        clustered([20] * 15),
        Method("CR2, Hotelling", joint_default),
        Method("sandwich: vcovCL", joint_in_r),
    ),
    Design(
        "two ways, 10 by 10", two_ways(10, 10), *pair("largest jackknife", cluster="g + t"), WIDE
    ),
    Design(
        "two ways, 12 by 12, uneven",
        two_ways(12, 12, rows=500, growth=3),
        *pair("largest jackknife", cluster="g + t"),
        WIDE,
    ),
    Design(
        "two ways, 20 by 8, with their dummies",
        two_ways(20, 8),
        *pair("largest jackknife", "y ~ x + factor(g) + factor(t)", "g + t"),
        WIDE,
        share=0.5,
    ),
    Design(
        "two ways, 50 by 5, with their dummies",
        two_ways(50, 5),
        *pair("largest jackknife", "y ~ x + factor(g) + factor(t)", "g + t"),
        WIDE,
        share=0.3,
    ),
]
