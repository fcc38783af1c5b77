"""The panels that the tests of feols, ivreg and lm_list share. panels.R has the same."""

import numpy as np
import pandas as pd

from lmpy import datasets


def deaths():
    f = datasets.load("Fatalities")
    columns = {"y": 1e4 * f.fatal / f["pop"], "x": f.beertax, "z": f.unemp, "w": f["pop"] / 1e6}
    d = pd.DataFrame(columns | {"id": f.state.astype(str), "t": f.year}).reset_index(drop=True)
    return d.assign(g=d.id.str[0], h=np.where(d.z > 7, "high", "low"))


def ragged():
    """With gaps in time, and two states of one row each."""
    row = np.arange(1, 337)
    return deaths()[(row % 5 != 0) & ~((row <= 21) & (row % 7 != 1))]


def smoking():
    c = datasets.load("CigarettesSW")
    logs = {"y": c.packs, "x": c.price / c.cpi, "w": c.income / c.population / c.cpi}
    taxes = {"z1": (c.taxs - c.tax) / c.cpi, "z2": c.tax / c.cpi, "n": c.population / 1e6}
    return np.log(pd.DataFrame(logs)).assign(**taxes, id=c.state, t="t" + c.year.astype(str))


def random_panel(seed):
    """Unbalanced, with singletons and gaps, in up to three parts that share no level of a or b."""
    rng = np.random.default_rng(seed)
    n, units = rng.integers(150, 400), rng.integers(10, 70)
    a = (units * rng.random(n) ** 2).astype(int)
    chained = a * 25 // units + (rng.random(n) < 0.15)
    b = (chained if seed % 2 else rng.integers(0, 8, n)) + 100 * (a % rng.integers(1, 4))
    d = pd.DataFrame({"a": a, "b": [f"b{k}" for k in b], "c": rng.integers(0, 5, n)})
    d["x"], d["z"] = rng.normal(size=n) + a / 10, rng.normal(size=n)
    d["g"], d["w"] = rng.choice(list("pqr"), n), np.exp(rng.normal(size=n)) * (rng.random(n) > 0.03)
    d["e"] = d.z + rng.normal(size=n) + np.sin(b)
    d["y"] = d.x + d.e + np.cos(a) + np.sin(b) + rng.normal(size=n)
    d.loc[rng.integers(0, n, 4), "x"] = np.nan
    return d
