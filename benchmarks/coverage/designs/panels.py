"""Differences in differences, on panels whose errors follow an AR(1) within each unit."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import feols

TITLE = "Panels"
PANEL, NEVER = ("id", "t"), 1000


def adoption(starts, times, phi, growth=0.0, trends=0.0):
    """A unit for each of `starts`. The effect is 1 at first, and grows by `growth` a period."""
    unit, time = np.divmod(np.arange(len(starts) * times), times)
    cohort = np.array(starts)[unit]
    effect = (time >= cohort) * (1 + growth * (time - cohort))

    def draw(rng):
        errors = lfilter([1], [1, -phi], rng.normal(size=(len(starts), times + 50)))[:, 50:]
        y = effect + trends * rng.normal(size=len(starts))[unit] * time + errors.ravel()
        columns = {"id": unit, "t": time, "cohort": cohort, "x": 1 * (time >= cohort)}
        return pd.DataFrame(columns | {"effect": effect, "y": y})

    return draw


def interval(label, formula, name, **options):
    """Whether the interval of one coefficient holds the mean effect on the treated rows."""

    def succeeds(d):
        limits = feols(formula, d, panel=PANEL, **options).confint()
        return covers(limits, name, d["effect"][d["x"] == 1].mean())

    return Method(label, succeeds)


def pair(formula, name="x"):
    """The default of a declared panel, and fixest's errors clustered by the unit."""
    theirs = interval("fixest, clustered", formula, name, vcov="HC1", cluster="id")
    return interval("CR2 by unit", formula, name), theirs


PLAIN, ATT = "y ~ x | id + t", "y ~ sunab(cohort, t, att = TRUE) | id + t"

DESIGNS = [
    Design(
        "25 of 50 units treated at once",
        adoption([10, NEVER] * 25, 20, 0.8),
        interval("CR2 by unit", PLAIN, "x"),
        interval("fixest: classical", PLAIN, "x", vcov="const"),
        quick=100,
    ),
    Design(
        "5 of 20 units treated, `id[t]`",
        adoption([6, NEVER, NEVER, NEVER] * 5, 12, 0.5, trends=0.3),
        *pair("y ~ x | id[t] + t"),
    ),
    Design(
        "sunab, 3 cohorts of 15", adoption([3, 6, 9, NEVER] * 15, 12, 0.5, 0.3), *pair(ATT, "ATT")
    ),
    Design(
        "sunab, 6 cohorts of 3",
        adoption([*range(3, 9)] * 3 + [NEVER] * 6, 12, 0.5, 0.3),
        *pair(ATT, "ATT"),
    ),
    Design(
        "sunab, 6 cohorts of 1 and 3 of 2",
        adoption([*range(3, 9), *[9, 10, 11] * 2] + [NEVER] * 6, 20, 0.5, 0.3),
        *pair(ATT, "ATT"),
    ),
]
