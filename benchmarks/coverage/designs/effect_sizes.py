"""Shares of variance and standardized differences, whose true values the design fixes."""

import numpy as np
import pandas as pd
from scipy import optimize, special

from benchmarks.coverage.simulation import Design, Method
from lmpy import aov, emmeans, eta_squared, lm, omega_squared

TITLE = "Effect sizes"


def effects(levels, variance):
    steps = np.linspace(-1, 1, levels)
    return steps / steps.std() * np.sqrt(variance)


def factorial(levels, rows, a, b=0.0):
    """Factors a and b explain these variances, beside errors of variance 1. b has two levels."""
    first, second, _ = np.indices((levels, 1 + (b > 0), rows)).reshape(3, -1)
    mean = effects(levels, a)[first] + effects(2, b)[second]
    labels = {"a": pd.Categorical(first), "b": pd.Categorical(second)}
    formula = "y ~ a * b" if b else "y ~ a"
    return lambda rng: lm(formula, labels | {"y": mean + rng.normal(size=len(mean))}).anova()


def repeated(rng):
    """Two groups b of six subjects, seen at four times a. Each explains a variance of 0.5.

    The subjects' variance is 2, and the errors' is 1.
    """
    subject, time = np.indices((12, 4)).reshape(2, -1)
    y = effects(4, 0.5)[time] + effects(2, 0.5)[subject % 2] + rng.normal(size=48)
    y += np.sqrt(2) * rng.normal(size=12)[subject]
    labels = {"id": subject, "a": time, "b": subject % 2}
    d = {name: pd.Categorical(codes) for name, codes in labels.items()} | {"y": y}
    return aov("y ~ a * b + Error(id/a)", d)


def of_estimate(share, df, error_df, below):
    """A limit of effectsize, which inverts the F that would give the estimate as eta squared."""
    f = share / (1 - share) * error_df / df

    def gap(shift):
        return np.nan_to_num(special.ncfdtr(df, error_df, shift, f)) - below

    shift = optimize.brentq(gap, 0, 10 * f * df + 100) if gap(0) > 0 else 0.0
    return shift / (shift + error_df)


def design(name, draw, measure, truth, df, term="a", quick=0, **options):
    """`df` are those of the term's F test."""

    def row(table):
        return measure(table, alternative="two.sided", **options).loc[term]

    def ours(table):
        low, high = row(table)[["CI_low", "CI_high"]]
        return low <= truth <= high

    def theirs(table):
        low, high = (of_estimate(row(table).iloc[0], *df, below) for below in (0.975, 0.025))
        return low <= truth <= high

    return Design(
        name, draw, Method("the term's F", ours), Method("effectsize", theirs), quick=quick
    )


def cohens_d(table):
    limits = emmeans(table, "a").eff_size().table.iloc[0]
    return limits["lower.CL"] <= -1 <= limits["upper.CL"]


def two_groups(rows):
    a = np.repeat([0, 1], rows)
    return lambda rng: lm("y ~ a", {"a": pd.Categorical(a), "y": a + rng.normal(size=len(a))})


few, many, crossed = factorial(10, 5, 0.25), factorial(50, 3, 1), factorial(4, 5, 0.5, 2)
by_wald = Method("Wald", cohens_d), Method("emmeans: Wald", cohens_d)

DESIGNS = [
    design("omega squared, 10 groups of 5", few, omega_squared, 0.2, (9, 40), quick=200),
    design("eta squared, 10 groups of 5", few, eta_squared, 0.2, (9, 40)),
    design("eta squared, 50 groups of 3", many, eta_squared, 0.5, (49, 100), quick=100),
    design("total eta squared, 4 by 2", crossed, eta_squared, 1 / 7, (3, 32), partial=False),
    design(
        "total omega squared, the larger term",
        crossed,
        omega_squared,
        4 / 7,
        (1, 32),
        "b",
        quick=200,
        partial=False,
    ),
    design("repeated measures, partial eta squared", repeated, eta_squared, 0.4, (3, 30)),
    design("repeated measures, partial omega squared", repeated, omega_squared, 1 / 7, (3, 30)),
    design(
        "repeated measures, generalized eta squared",
        repeated,
        eta_squared,
        1 / 7,
        (3, 30),
        quick=100,
        generalized=True,
    ),
    design(
        "repeated measures, generalized eta squared between subjects",
        repeated,
        eta_squared,
        1 / 7,
        (1, 10),
        "b",
        generalized=True,
    ),
    design(
        "repeated measures, generalized omega squared, b observed",
        repeated,
        omega_squared,
        1 / 8,
        (3, 30),
        generalized="b",
    ),
    Design("eff_size, 2 groups of 5", two_groups(5), *by_wald, (0.945, 0.99)),
    Design("eff_size, 2 groups of 20", two_groups(20), *by_wald),
]
