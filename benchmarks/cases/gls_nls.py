"""gls beside nlme's, and nls beside R's, from formula to table of coefficients."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import lmpy
from benchmarks.frames import additive, numeric
from benchmarks.harness import Case, RSide, Side
from benchmarks.sides import estimates_and_errors

F = additive(3)


def panel(n: int, length: int) -> pd.DataFrame:
    """Series of the given length in groups g, with AR(1) errors."""
    noise = np.random.default_rng(3).normal(size=(n // length, length))
    frame = numeric(n, 3)
    errors = lfilter([2.0], [1, -0.6], noise, axis=1).ravel()
    return frame.assign(y=frame["y"] + errors, g=np.arange(n) // length)


def field(n: int) -> pd.DataFrame:
    """Points of a square, with errors whose correlation decays over it."""
    rng, frame = np.random.default_rng(4), numeric(n, 3)
    east, north = rng.uniform(0, 10, (2, n))
    apart = np.hypot(east[:, None] - east, north[:, None] - north)
    errors = 4 * np.linalg.cholesky(np.exp(-apart)) @ rng.normal(size=n)
    return frame.assign(y=frame["y"] + errors, east=east, north=north)


def saturating(n: int) -> pd.DataFrame:
    """y = 200 x / (0.1 + x) with noise."""
    rng = np.random.default_rng(5)
    x = rng.uniform(0.02, 1.1, n)
    return pd.DataFrame({"x": x, "y": 200 * x / (0.1 + x) + rng.normal(0, 10, n)})


def correlated(name: str, data, options: dict, structure: str) -> Case:
    """nlme stops at about four digits."""
    ours = Side(lambda d: lmpy.gls(F, d, **options).summary().coefficients, estimates_and_errors)
    argument = "weights" if structure.startswith("var") else "correlation"
    call = f"nlme::gls({F}, d, {argument} = nlme::{structure})"
    theirs = RSide(f"summary({call})$tTable", "out[, 1:2]")
    return Case(f"gls, {name}", data, ours, {"nlme": theirs}, rtol=1e-3)


def given(n: int) -> Case:
    """A known matrix, beside MASS's lm.gls."""
    ours = Side(
        lambda given: lmpy.gls(F, given[0], covariance=given[1]).coefficients,
        prepare=lambda d: (d, 0.6 ** np.abs(np.arange(n)[:, None] - np.arange(n)) + 0.1),
    )
    theirs = RSide(
        f"coef(MASS::lm.gls({F}, d, W = V, inverse = TRUE))",
        setup="V <- 0.6^abs(outer(1:nrow(d), 1:nrow(d), '-')) + 0.1",
    )
    return Case(f"gls, given matrix, {n:,} rows", partial(panel, n, n), ours, {"MASS": theirs})


CURVE = "y ~ top * x/(half + x)"
fit_curve = partial(lmpy.nls, CURVE, start={"top": 150, "half": 0.05})
THEIRS = f"nls({CURVE}, d, list(top = 150, half = 0.05))"


def curve(n: int) -> Case:
    """Two parameters."""
    ours = Side(lambda d: fit_curve(d).summary().coefficients, estimates_and_errors)
    theirs = RSide(f"coef(summary({THEIRS}))", "out[, 1:2]")
    return Case(f"nls, {n:,} rows", partial(saturating, n), ours, {"R": theirs}, rtol=1e-4)


def self_started(n: int) -> Case:
    """A logistic curve, without start values."""
    formula = "y ~ SSlogis(log(x), top, mid, scal)"
    ours = Side(lambda d: lmpy.nls(formula, d).summary().coefficients, estimates_and_errors)
    theirs = RSide(f"coef(summary(nls({formula}, d)))", "out[, 1:2]")
    name = f"nls, self-starting, {n:,} rows"
    return Case(name, partial(saturating, n), ours, {"R": theirs}, rtol=1e-3)


def profile(n: int) -> Case:
    """Profile intervals of a fitted curve."""
    ours = Side(lmpy.confint, prepare=fit_curve)
    theirs = RSide("confint(m)", setup=f"m <- {THEIRS}")
    name = f"nls, profile intervals, {n:,} rows"
    return Case(name, partial(saturating, n), ours, {"R": theirs}, rtol=1e-3)


AR1 = {"correlation": "ar1"}
DECAY = {"correlation": "exponential", "coordinates": ["east", "north"]}
CASES = [
    correlated("AR(1), 50 rows", partial(panel, 50, 50), AR1, "corAR1()"),
    correlated("AR(1), 600 rows", partial(panel, 600, 600), AR1, "corAR1()"),
    correlated(
        "AR(1), 100,000 rows in series of 20",
        partial(panel, 100_000, 20),
        AR1 | {"groups": "g"},
        "corAR1(form = ~ 1 | g)",
    ),
    *(
        correlated(
            f"exponential, {n} points", partial(field, n), DECAY, "corExp(1, ~ east + north)"
        )
        for n in (50, 500)
    ),
    correlated(
        "exchangeable, 100,000 rows in groups of 20",
        partial(panel, 100_000, 20),
        {"correlation": "exchangeable", "groups": "g"},
        "corCompSymm(form = ~ 1 | g)",
    ),
    correlated(
        "varIdent, 2,000 rows in 10 groups",
        partial(panel, 2000, 200),
        {"weights": "varIdent(form = ~ 1 | g)"},
        "varIdent(form = ~ 1 | g)",
    ),
    *(given(n) for n in (50, 1000)),
    *(curve(n) for n in (30, 10**6)),
    *(self_started(n) for n in (30, 100_000)),
    *(profile(n) for n in (30, 20_000)),
]
