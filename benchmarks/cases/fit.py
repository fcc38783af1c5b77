"""From formula to coefficient table: the headline goals."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.frames import additive, grouped, numeric
from benchmarks.harness import Case, Side


def ours(formula: str, answer: str = "out.iloc[:, :2]") -> Side:
    """lmpy's table; the answer is its estimates and standard errors."""
    return Side(f"lm({formula!r}, d).summary().coefficients", answer)


def r_lm(formula: str, answer: str = "out[, 1:2]") -> Side:
    """R's table."""
    return Side(f"coef(summary(lm({formula}, d)))", answer)


def fixest(formula: str) -> Side:
    """fixest's table, on two threads, with classical errors."""
    code = f"fixest::coeftable(fixest::feols({formula}, d, vcov = 'iid', nthreads = 2))"
    return Side(code, "out[, 1:2]")


def speedglm(formula: str) -> Side:
    """speedglm's table. Its summary rounds, so the answer comes from the fit."""
    code = f"m <- speedglm::speedlm({formula}, d); summary(m)$coefficients"
    return Side(code, "c(coef(m), sqrt(diag(vcov(m))))")


def pyfixest(formula: str, answer: str = "out.iloc[:, :2]") -> Side:
    """pyfixest's table, without the copies that it makes by default."""
    code = f"pf.feols({formula!r}, d, vcov='iid', copy_data=False, store_data=False).tidy()"
    return Side(code, answer, "import pyfixest as pf")


def statsmodels(formula: str) -> Side:
    """statsmodels' estimates, errors, t and p."""
    code = f"(m := smf.ols({formula!r}, d).fit()).params, m.bse, m.tvalues, m.pvalues"
    return Side(code, "np.concatenate(out[:2])", "import statsmodels.formula.api as smf")


def small(n: int, p: int) -> Case:
    """A few numeric predictors."""
    f = additive(p)
    peers = {"R": r_lm(f)}, {"statsmodels": statsmodels(f)}
    return Case(f"fit, {n:,} x {p}", partial(numeric, n, p), ours(f), *peers, 2.5)


def large(name: str, n: int, p: int, goal: float) -> Case:
    """Numeric predictors, beside every fast peer."""
    f = additive(p)
    r = {"R": r_lm(f), "fixest": fixest(f), "speedglm": speedglm(f)}
    return Case(name, partial(numeric, n, p), ours(f), r, {"pyfixest": pyfixest(f)}, goal)


def ill_conditioned() -> pd.DataFrame:
    """Twenty predictors that differ from each other only in the fifth digit."""
    frame = numeric(10**6, 20)
    common = np.random.default_rng(2).normal(size=len(frame))
    return frame.assign(**{name: common + 1e-5 * frame[name] for name in frame.columns[1:]})


STATES = partial(grouped, 10**6, 45)
SLOPES = "y ~ x1*C(g) + I(x2^2)"
SORTED = "np.sort(out.iloc[:, :2], axis=None)"

CASES = [
    *(small(*size) for size in ((30, 3), (400, 4), (1000, 3))),
    large("fit, 700,000 x 25", 700_000, 25, 15),
    large("fit, 15,000 x 400", 15_000, 400, 4),
    Case(f"`{SLOPES}`, 1e6 rows, 45 levels", STATES, ours(SLOPES), {"R": r_lm(SLOPES)}, goal=150),
    Case(
        f"`{SLOPES}`, beside pyfixest",
        STATES,
        ours(SLOPES, SORTED),
        python={"pyfixest": pyfixest("y ~ x1*C(g) + I(x2**2)", SORTED)},
        goal=20,
    ),
    Case(
        "`y ~ x1 + x2 + g`, 1e6 rows, 800 levels; fixest absorbs g",
        partial(grouped, 10**6, 800),
        ours("y ~ x1 + x2 + g", "out.iloc[1:3, :2]"),
        {"fixest": fixest("y ~ x1 + x2 | g")},
        goal=5,
    ),
    Case(
        "fit, ill-conditioned 1e6 x 20",
        ill_conditioned,
        ours(additive(20)),
        {"R": r_lm(additive(20))},
        goal=3,
    ),
]
