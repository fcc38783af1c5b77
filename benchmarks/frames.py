"""Seeded data for the benchmarks."""

import numpy as np
import pandas as pd


def numeric(n: int, p: int) -> pd.DataFrame:
    """y and independent predictors x1 to xp."""
    rng = np.random.default_rng(n + p)
    columns = {f"x{j}": rng.normal(j % 5, 1, n) for j in range(1, p + 1)}
    signal = sum(column / j for j, column in enumerate(columns.values(), 1))
    return pd.DataFrame({"y": signal + rng.normal(size=n), **columns})


def labels(n: int, levels: int, seed: int = 0) -> pd.Categorical:
    """A factor with equally likely levels."""
    codes = np.random.default_rng(seed).integers(levels, size=n)
    return pd.Categorical.from_codes(codes, [f"s{i:04}" for i in range(levels)])


def grouped(n: int, levels: int, p: int = 2) -> pd.DataFrame:
    """`numeric` with a factor g, which shifts y, and positive weights w."""
    frame, g = numeric(n, p), labels(n, levels)
    weights = np.random.default_rng(1).uniform(0.5, 2, n)
    return frame.assign(y=frame["y"] + np.sin(g.codes.astype(float)), g=g, w=weights)


def additive(p: int) -> str:
    """The formula y ~ x1 + ... + xp."""
    return "y ~ " + " + ".join(f"x{j}" for j in range(1, p + 1))
