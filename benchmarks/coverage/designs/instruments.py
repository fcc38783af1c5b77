"""Instruments from useless to strong, with errors that are correlated 0.9 with the regressor."""

import numpy as np
import pandas as pd

from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import ivreg

TITLE = "Instruments"
ROWS = 200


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


DESIGNS = [
    design(2, quick=100),
    design(2, instruments=5),
    design(5, instruments=10),
    design(3, instruments=3, fanning=True),
    design(12),
    design(20),
    design(70, least=0.915),  # the worst case: where the default changes its type
    design(200),
]
