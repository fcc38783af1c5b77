"""Designed experiments, where the error depends on the stratum or the comparisons are many."""

import numpy as np
import pandas as pd

from benchmarks.coverage.simulation import Design, Method
from lmpy import anova, aov, emmeans, lm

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


def lost_plots(rng):
    """Six blocks of three whole plots of four subplots, of which three are lost."""
    block, a, b = np.indices((6, 3, 4)).reshape(3, -1)
    y = rng.normal(size=6)[block] + rng.normal(size=18)[3 * block + a] + rng.normal(size=72)
    d = pd.DataFrame({"block": block, "a": a.astype(str), "b": b.astype(str), "y": y})
    return d.drop(rng.choice(72, 3, replace=False))


def visits(subjects, times, missed=0, walks=True):
    """Subjects in two arms, whose errors are a random walk or else spherical."""

    def draw(rng):
        who, when = np.indices((subjects, times)).reshape(2, -1)
        errors = rng.normal(size=(subjects, times))
        y = (errors.cumsum(axis=1) if walks else errors).ravel() + rng.normal(size=subjects)[who]
        d = pd.DataFrame({"id": who, "arm": (who % 2).astype(str), "t": when.astype(str), "y": y})
        return d.drop(rng.choice(len(d), missed, replace=False))

    return draw


def hold_zero(contrasts, count=None):
    limits = contrasts.confint().table[:count]
    return bool(((limits["lower.CL"] <= 0) & (limits["upper.CL"] >= 0)).all())


def by_strata(specs):
    def method(d):
        return hold_zero(emmeans(aov("y ~ a * b + Error(field)", d), specs).pairs("none"), 1)

    return method


def against_control(**options):
    return lambda d: hold_zero(emmeans(lm("y ~ g", d), "g").contrast("dunnett", **options))


def whole_plots(d):
    return hold_zero(emmeans(aov("y ~ a * b + Error(block/a)", d), "a").pairs("none"), 1)


def repeated(verdict, r_name):
    """lmpy's default and R's pooled errors, on repeated measures."""

    def method(pool):
        return lambda d: verdict(aov("y ~ arm * t + Error(id/t)", d, pool=pool))

    return Method("pooled unless in doubt", method(None)), Method(r_name, method(True))


def first_against_last(m):
    times = m.model_frame()["t"].nunique()
    return hold_zero(emmeans(m, "t").contrast({"change": [-1, *[0] * (times - 2), 1]}))


def no_interaction(m):
    return anova(m, type=3).loc["arm:t", "Pr(>F)"] > 0.05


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
        "split plot, three plots lost",
        lost_plots,
        Method("REML, Satterthwaite", whole_plots),
        quick=40,
    ),
    Design(
        "first time against last, 12 subjects x 6",
        visits(12, 6),
        *repeated(first_against_last, "emmeans: pooled"),
    ),
    Design(
        "first time against last, 24 x 5, 8 visits missed",
        visits(24, 5, 8),
        *repeated(first_against_last, "lmerTest: pooled"),
    ),
    Design(
        "first time against last, 24 x 5, 8 missed, spherical",
        visits(24, 5, 8, walks=False),
        *repeated(first_against_last, "lmerTest: pooled"),
    ),
    Design(
        "test of arm by time, 24 x 5, 8 visits missed",
        visits(24, 5, 8),
        *repeated(no_interaction, "lmerTest: pooled"),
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
