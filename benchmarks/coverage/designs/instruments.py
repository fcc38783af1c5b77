"""Instruments from useless to strong, with errors that are correlated 0.9 with the regressor."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import ivreg

TITLE = "Instruments"
ROWS = 200
CLUSTERS = {None: [], "g": [40], "g + h": [40, 12]}


def design(f, instruments=1, fanning=False, quick=0, least=0.925):
    """`f` is about the mean of the first stage's F."""
    names = [f"z{j}" for j in range(instruments)]

    def draw(rng):
        z, v = rng.normal(size=(instruments, ROWS)), rng.normal(size=ROWS)
        u = 0.9 * v + np.sqrt(1 - 0.9**2) * rng.normal(size=ROWS)
        spread = np.sqrt(0.5 + z[0] ** 2 / 2) if fanning else 1.0
        x = np.sqrt((f - 1) / ROWS) * z.sum(axis=0) + spread * v
        return pd.DataFrame({"x": x, "y": x + spread * u, **dict(zip(names, z))})

    def fit(d):
        return ivreg(f"y ~ x | {' + '.join(names)}", d, vcov="HC3" if fanning else None)

    noun = "1 instrument" if instruments == 1 else f"{instruments} instruments"
    return Design(
        f"ivreg, {noun}, F near {f}{', unequal variances, HC3' if fanning else ''}",
        draw,
        Method("Anderson-Rubin when weak", lambda d: covers(fit(d).confint("x"))),
        Method("ivreg: Wald", lambda d: covers(fit(d).confint("x", type="wald"))),
        (least, 0.985),
        quick=quick,
    )


def with_control(rng, f, instruments, lean=0.5, jointly=False, cluster=None):
    """Every slope is 1. The control w has the coefficient `lean` in the first stage of x.

    If `jointly`, s is endogenous too. The instruments explain both, but hardly tell them apart.
    """
    rows = 2 * ROWS
    groups = [np.arange(rows) % 40, rng.integers(12, size=rows)]
    noise = rng.normal(size=(instruments + 4, rows))
    for count, codes in zip(CLUSTERS[cluster], groups):
        noise += 0.5 * rng.normal(size=(len(noise), count))[:, codes]
    noise /= np.sqrt(1 + 0.25 * len(CLUSTERS[cluster]))
    z, (w, v, other, e) = noise[:instruments], noise[instruments:]
    strength = np.sqrt((f - 1) / rows)
    d = pd.DataFrame({f"z{j}": column for j, column in enumerate(z)})
    d = d.assign(g=groups[0], h=groups[1], w=w, x=strength * z.sum(axis=0) + lean * w + v, s=0.0)
    if jointly:
        d["x"] = z.sum(axis=0) / 2 + lean * w + v
        d["s"] = z.sum(axis=0) / 2 + np.sqrt(instruments) * strength * (z[0] - z[1]) + other
        v = (v - other) / np.sqrt(2)
    d["y"] = d.x + d.s + w + 0.9 * v + np.sqrt(1 - 0.9**2) * e
    names = " + ".join(d.columns[:instruments])
    return ivreg(f"y ~ w | x{' + s' * jointly} | {names}", d, cluster=cluster)


def term_design(name, term, quick=0, **options):
    """The interval of one term. The subset test is conservative, so no rate is too high."""
    return Design(
        f"ivreg, {name}",
        partial(with_control, **options),
        Method("Anderson-Rubin when weak", lambda m: covers(m.confint(term), term)),
        Method("ivreg: Wald", lambda m: covers(m.confint(term, type="wald"), term)),
        (0.925, 1.0),
        quick=quick,
    )


def joint_design(name, **options):
    """The test of the true slopes of x and w together."""
    truth = ["x = 1", "w = 1"]
    return Design(
        f"ivreg, {name}",
        partial(with_control, **options),
        Method("subset Anderson-Rubin", lambda m: m.linear_hypothesis(truth).p_value > 0.05),
        Method("ivreg: Wald", lambda m: _wald_p_value(m, truth) > 0.05),
        (0.925, 1.0),
    )


def _wald_p_value(m, hypothesis):
    return m.linear_hypothesis(hypothesis, vcov=m.vcov().to_numpy()).p_value


ONE, TWO = {"f": 4, "instruments": 5}, {"f": 3, "instruments": 4, "jointly": True}
DESIGNS = [
    design(2, quick=100),
    design(2, instruments=5),
    design(5, instruments=10),
    design(3, instruments=3, fanning=True),
    design(12),
    design(20),
    design(70, least=0.915),  # the worst case: where the default changes its type
    design(200),
    term_design("60 instruments, F near 100", "x", f=100, instruments=60),
    term_design("5 weak instruments, 40 clusters", "x", cluster="g", **ONE),
    term_design("5 weak instruments, 40 x 12 clusters", "x", cluster="g + h", **ONE),
    term_design("5 weak instruments: a control", "w", quick=60, **ONE),
    term_design("5 weak instruments: a control, 40 clusters", "w", cluster="g", **ONE),
    term_design("1 weak instrument: a control", "w", f=4, instruments=1),
    # The worst case for the rule that keeps Wald's method for a control.
    term_design(
        "30 weak instruments: a nearly unrelated control", "w", f=2, instruments=30, lean=0.07
    ),
    joint_design("5 weak instruments: a joint test", **ONE),
    joint_design("5 weak instruments: a joint test, 40 clusters", cluster="g", **ONE),
    term_design("two jointly weak regressors", "x", quick=60, **TWO),
    term_design("two jointly weak regressors, 40 clusters", "x", cluster="g", **TWO),
    term_design("two jointly weak regressors: a control", "w", **TWO),
    term_design("two jointly weak regressors: a control, 40 clusters", "w", cluster="g", **TWO),
    term_design("two regressors, conditional F near 80", "x", **TWO | {"f": 31}),
]
