"""From formula to coefficient table, on clean floats."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import pyfixest as pf
import statsmodels.formula.api as smf

from benchmarks.frames import additive, grouped, numeric
from benchmarks.harness import Case, RSide, Side
from benchmarks.sides import (
    estimates_and_errors,
    fixest_table,
    lm_table,
    r_table,
    sorted_estimates_and_errors,
)


def speedglm(formula: str) -> RSide:
    """speedglm's table. Its summary rounds, so the answer comes from the fit."""
    code = f"m <- speedglm::speedlm({formula}, d); summary(m)$coefficients"
    return RSide(code, "c(coef(m), sqrt(diag(vcov(m))))")


def pyfixest(formula: str, answer: Callable = estimates_and_errors) -> Side:
    """pyfixest's table, without the copies that it makes by default."""
    return Side(
        lambda d: pf.feols(formula, d, vcov="iid", copy_data=False, store_data=False).tidy(), answer
    )


def statsmodels(formula: str) -> Side:
    """statsmodels' estimates, errors, t and p."""

    def run(d: pd.DataFrame) -> tuple[pd.Series, ...]:
        m = smf.ols(formula, d).fit()
        return m.params, m.bse, m.tvalues, m.pvalues

    return Side(run, lambda out: np.concatenate(out[:2]))


def small(n: int, p: int) -> Case:
    """A few numeric predictors."""
    f = additive(p)
    peers = {"R": r_table(f)}, {"statsmodels": statsmodels(f)}
    return Case(f"fit, {n:,} x {p}", partial(numeric, n, p), lm_table(f), *peers, 2.5)


def large(name: str, n: int, p: int, goal: float) -> Case:
    """Numeric predictors, beside every fast peer."""
    f = additive(p)
    r = {"R": r_table(f), "fixest": fixest_table(f), "speedglm": speedglm(f)}
    return Case(name, partial(numeric, n, p), lm_table(f), r, {"pyfixest": pyfixest(f)}, goal)


def ill_conditioned() -> pd.DataFrame:
    """Twenty predictors that differ from each other only in the fifth digit."""
    frame = numeric(10**6, 20)
    common = np.random.default_rng(2).normal(size=len(frame))
    return frame.assign(**{name: common + 1e-5 * frame[name] for name in frame.columns[1:]})


STATES = partial(grouped, 10**6, 45)
SLOPES = "y ~ x1*C(g) + I(x2^2)"

CASES = [
    *(small(*size) for size in ((30, 3), (400, 4), (1000, 3))),
    large("fit, 700,000 x 25", 700_000, 25, 15),
    large("fit, 15,000 x 400", 15_000, 400, 4),
    Case(
        f"`{SLOPES}`, 1e6 rows, 45 levels",
        STATES,
        lm_table(SLOPES),
        {"R": r_table(SLOPES)},
        goal=150,
    ),
    Case(
        f"`{SLOPES}`, beside pyfixest",
        STATES,
        lm_table(SLOPES, sorted_estimates_and_errors),
        python={"pyfixest": pyfixest("y ~ x1*C(g) + I(x2**2)", sorted_estimates_and_errors)},
        goal=20,
    ),
    Case(
        "`y ~ x1 + x2 + g`, 1e6 rows, 800 levels; fixest absorbs g",
        partial(grouped, 10**6, 800),
        lm_table("y ~ x1 + x2 + g", lambda out: out.iloc[1:3, :2]),
        {"fixest": fixest_table("y ~ x1 + x2 | g")},
        goal=5,
    ),
    Case(
        "fit, ill-conditioned 1e6 x 20",
        ill_conditioned,
        lm_table(additive(20)),
        {"R": r_table(additive(20))},
        goal=3,
    ),
]
