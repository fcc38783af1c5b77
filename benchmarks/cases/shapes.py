"""From formula to coefficient table, on data and formulas of many other shapes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.frames import additive, grouped, labels, numeric
from benchmarks.harness import Case
from benchmarks.sides import after_lm, after_r_fit, lm_table, r_table


def mixed(n: int) -> pd.DataFrame:
    """Numbers, two factors, one of them also as text, and a column with gaps."""
    frame = grouped(n, 12, 4).assign(h=labels(n, 5, seed=1))
    gaps = np.random.default_rng(3).random(n) < 0.05
    return frame.assign(text=frame["g"].astype(str), gappy=frame["x4"].mask(gaps))


def plain(name: str, data: Callable[[], pd.DataFrame], formula: str) -> Case:
    """The same formula on both sides."""
    return Case(name, data, lm_table(formula), {"R": r_table(formula)})


def variants(n: int) -> list[Case]:
    """Each kind of input at one size."""
    data, size = partial(mixed, n), f"{n:,} rows"
    formulas = {
        "categorical factor": "y ~ x1 + x2 + g",
        "text factor": "y ~ x1 + x2 + text",
        "missing rows": "y ~ x1 + x2 + x3 + gappy",
        "transforms": "y ~ log(w) + poly(x1, 3) + scale(x2) + I(x3 > 3)",
        "splines": "y ~ ns(x1, 5) + bs(x2, df = 6)",
        "two crossed factors": "y ~ g * h",
        "aliased column": "y ~ x1 + x2 + I(x1 - x2) + x3",
    }
    in_polars = replace(lm_table("y ~ x1 + x2 + text"), prepare=pl.from_pandas)
    return [
        *(plain(f"{name}, {size}", data, formula) for name, formula in formulas.items()),
        Case(
            f"weights and subset, {size}",
            data,
            lm_table(additive(4), weights="w", subset="x1 > 0"),
            {"R": r_table(additive(4), options=", weights = w, subset = x1 > 0")},
        ),
        Case(f"polars with text, {size}", data, in_polars, {"R": r_table("y ~ x1 + x2 + text")}),
    ]


def printing(name: str, data: Callable[[], pd.DataFrame]) -> Case:
    """The text of a summary, for a model that is already fitted."""
    ours = after_lm("y ~ x1 + g", lambda m: str(m.summary()), lambda out: out.count("\n") + 1)
    theirs = after_r_fit("y ~ x1 + g", "capture.output(print(summary(m)))", "length(out)")
    return Case(name, data, ours, {"R": theirs}, rtol=0)


# The engine switches from QR to cross-products between the second and third of these.
SIZES = (
    (5000, 3),
    (5900, 3),
    (6100, 3),
    (1300, 20),
    (1400, 20),
    (5000, 20),
    (50_000, 20),
    (300, 80),
    (5000, 200),
)

CASES = [
    *(plain(f"fit, {n:,} x {p}", partial(numeric, n, p), additive(p)) for n, p in SIZES),
    *(case for n in (200, 5000, 500_000) for case in variants(n)),
    plain("2 of 200 columns, 200,000 rows", partial(numeric, 200_000, 200), "y ~ x1"),
    plain("2,000-level factor, 8,000 rows", partial(grouped, 8000, 2000), "y ~ x1 + g"),
    Case(
        "5,000-level factor, 1e6 rows (R would need 40 GB)",
        partial(grouped, 10**6, 5000),
        lm_table("y ~ x1 + g"),
    ),
    Case(
        "fit, 1e7 x 20, far beyond the cache", partial(numeric, 10**7, 20), lm_table(additive(20))
    ),
    printing("print a summary, 6 coefficients", partial(grouped, 200, 5)),
    printing("print a summary, 1,001 coefficients", partial(grouped, 10_000, 1000)),
]
