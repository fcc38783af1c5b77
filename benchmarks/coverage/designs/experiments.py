"""Designed experiments, where the error depends on the stratum or the comparisons are many."""

import numpy as np
import pandas as pd

from benchmarks.coverage.simulation import Design, Method
from lmpy import aov, emmeans, lm

TITLE = "Designed experiments"


def split_plot(rng):
    """Four whole-plot treatments on two fields each, and three varieties in every field."""
    field, variety = np.indices((8, 3)).reshape(2, -1)
    y = 2 * rng.normal(size=8)[field] + rng.normal(size=24)
    labels = {"field": field, "a": field % 4, "b": variety}
    return pd.DataFrame({name: pd.Categorical(codes) for name, codes in labels.items()} | {"y": y})


def large_control(rng):
    """Eight treatments of three rows each, and a control of sixty."""
    g = np.repeat(np.arange(9), [60] + [3] * 8)
    return pd.DataFrame({"g": pd.Categorical(g), "y": rng.normal(size=len(g))})


def hold_zero(contrasts, count=None):
    limits = contrasts.confint().table[:count]
    return bool(((limits["lower.CL"] <= 0) & (limits["upper.CL"] >= 0)).all())


def by_strata(specs):
    def method(d):
        return hold_zero(emmeans(aov("y ~ a * b + Error(field)", d), specs).pairs("none"), 1)

    return method


def against_control(**options):
    return lambda d: hold_zero(emmeans(lm("y ~ g", d), "g").contrast("dunnett", **options))


DESIGNS = [
    Design(
        "split plot, two whole-plot treatments",
        split_plot,
        Method("its stratum", by_strata("a")),
        Method("emmeans: its stratum", by_strata("a")),
        (0.945, 0.955),
        quick=100,
    ),
    Design(
        "split plot, the same for one variety",
        split_plot,
        Method("Satterthwaite", by_strata("a | b")),
        Method("emmeans: Satterthwaite", by_strata("a | b")),
    ),
    Design(
        "Dunnett, 8 treatments together, large control",
        large_control,
        Method("exact", against_control()),
        Method("emmeans: dunnettx", against_control(adjust="dunnettx")),
        (0.945, 0.955),
        quick=100,
    ),
]
