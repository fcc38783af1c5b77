"""iterative_wls, whose weights are estimated, and may come from a wrong model of the variance."""

import pandas as pd

from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import iterative_wls

TITLE = "Estimated weights"


def rows(n, x, spread):
    def draw(rng):
        values, z = x(rng, n), rng.normal(size=n)
        y = values + z + spread(values) * rng.normal(size=n)
        return pd.DataFrame({"x": values, "z": z, "y": y})

    return draw


def skewed(rng, n):
    return rng.lognormal(0, 0.7, n)


def gaussian(rng, n):
    return rng.normal(size=n)


METHODS = (
    Method("HC3 or HC4", lambda d: covers(iterative_wls("y ~ x + z", d).confint())),
    Method(
        "lm with those weights",
        lambda d: covers(iterative_wls("y ~ x + z", d).confint(vcov="const")),
    ),
)

DESIGNS = [
    Design("iterative_wls, 200 rows, spread follows x", rows(200, skewed, abs), *METHODS, quick=60),
    Design("iterative_wls, 50 rows, spread follows x", rows(50, skewed, abs), *METHODS),
    Design(
        "iterative_wls, 100 rows, a bow tie", rows(100, gaussian, lambda x: 0.3 + abs(x)), *METHODS
    ),
    Design("iterative_wls, 50 rows, equal spread", rows(50, gaussian, lambda x: 1), *METHODS),
]
