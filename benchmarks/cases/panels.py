"""feols, ivreg and lm_list on 1e6 rows of 100,000 units, and lm with 4,000 dummies."""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyfixest as pf

import lmpy
from benchmarks.harness import Case, RSide, Side, unchanged
from benchmarks.sides import estimates_and_errors, fixest_table, nothing

PERIODS = 10
BACK_ENDS = {"alternating": pf.MapDemeaner(), "LSMR": pf.LsmrDemeaner()}
SAVED = Path(tempfile.gettempdir()) / "dummies.json"


@cache
def workers(n: int = 10**6) -> pd.DataFrame:
    """Workers over ten years, with firms that are connected in three ways, and groups of 50."""
    rng, units = np.random.default_rng(1), n // PERIODS
    unit, year = np.divmod(np.arange(n), PERIODS)
    firms = units * 43 // 1000
    has_moved = (rng.random(units) < 0.2)[unit] & (year >= rng.integers(1, PERIODS, units)[unit])
    employers = rng.integers(0, units // 5, (2, units))
    ability, (z, noise) = rng.normal(size=units)[unit], rng.normal(size=(2, n))
    x = ability + z + noise / 2 + rng.normal(size=n)
    w = rng.normal(size=n) + unit / units
    return pd.DataFrame(
        {
            "y": x - w + ability + year / 10 + noise,
            "x": x,
            "w": w,
            "z": z,
            "id": unit,
            "year": 2000 + year,
            "at_random": rng.integers(0, firms, n),
            "in_chain": unit * firms // units + rng.integers(0, 2, n),
            "seldom": employers[has_moved.astype(int), unit],
            "group": rng.integers(0, n // 50, n),
        }
    )


def columns(*names: str, n: int = 10**6) -> pd.DataFrame:
    """Only what a job uses, so that no peer pays for copying the rest."""
    return workers(n)[list(dict.fromkeys(["y", "x", "w", "id", *names]))].copy()


def tidied(estimator: Callable, formula: str, answer=("estimate", "std_error"), **options) -> Side:
    """lmpy, from the formula to some columns of the tidy table."""
    return Side(
        lambda d: lmpy.tidy(estimator(formula, d, **options)), lambda out: out[list(answer)]
    )


def fixest(formula: str, answer: str = "out[, 1:2]") -> RSide:
    """fixest's table, clustered by unit."""
    return fixest_table(formula, answer, "cluster = ~id")


def pyfixest(formula: str, demeaner=None, answer: Callable = estimates_and_errors) -> Side:
    """pyfixest's table, clustered by unit, without the copies that it makes by default."""
    options = {"vcov": {"CRV1": "id"}, "copy_data": False, "store_data": False}
    return Side(lambda d: pf.feols(formula, d, demeaner=demeaner, **options).tidy(), answer)


def absorbing(name: str, factors: list[str], goal: float, back_ends: str, n: int = 10**6) -> Case:
    """The table with errors clustered by unit. The peers stop iterating at about five digits."""
    formula = f"y ~ x + w | {' + '.join(factors)}"
    return Case(
        f"feols, {name}",
        partial(columns, *factors, n=n),
        tidied(lmpy.feols, formula, vcov="HC1", cluster="id"),
        {"fixest": fixest(formula)},
        {f"pyfixest, {end}": pyfixest(formula, BACK_ENDS[end]) for end in back_ends.split()},
        goal,
        rtol=1e-4,
    )


def by_default(name: str, factors: list[str]) -> Case:
    """CR2 with its degrees of freedom, beside fixest's plain clustering."""
    formula = f"y ~ x + w | {' + '.join(factors)}"
    ours = tidied(lmpy.feols, formula, ["estimate"], cluster="id")
    peers = {"fixest": fixest(formula, "out[, 1]")}
    return Case(f"feols, {name}, CR2", partial(columns, *factors), ours, peers, goal=1)


def beyond_factors(name: str, formula: str, goal: float) -> Case:
    """The clustered table on 20,000 units, which adopt a treatment in five years or never."""

    def data() -> pd.DataFrame:
        d = columns("year", n=200_000)
        return d.assign(cohort=np.where(d["id"] % 6, 2002 + d["id"] % 6, 3000))

    ours = tidied(lmpy.feols, formula, vcov="HC1", cluster="id")
    return Case(f"feols, {name}", data, ours, {"fixest": fixest(formula)}, goal=goal, rtol=1e-4)


def dummies() -> pd.DataFrame:
    return columns(n=40_000).assign(id=lambda d: d["id"].astype("category"))


def saved(model) -> Path:
    """Save a model, and give its file."""
    lmpy.save(model, SAVED)
    return SAVED


def on_dummies(name: str, run: Callable, prepare: Callable = unchanged) -> Case:
    """Work on a fit with 4,000 dummies, which should take no longer than three fits."""
    fit = partial(lmpy.lm, "y ~ x + w + id")
    ours = Side(run, nothing, lambda d: prepare(fit(d)))
    peers = {"the fit": Side(fit, nothing)}
    return Case(f"lm, 4,000 dummies: {name}", dummies, ours, {}, peers, 1 / 3, None)


BY_GROUP = "t[, as.list(.lm.fit(cbind(1, x, w), y)$coefficients), keyby = group]"

CASES = [
    absorbing("one factor", ["id"], 6, "alternating LSMR"),
    absorbing("unit and year", ["id", "year"], 3, "alternating LSMR"),
    absorbing("three factors, well connected", ["id", "year", "at_random"], 2, "alternating LSMR"),
    absorbing("three factors, a chain", ["id", "year", "in_chain"], 3, "LSMR"),
    absorbing("three factors, few movers", ["id", "year", "seldom"], 3, "LSMR"),
    absorbing("unit and year, 1e7 rows", ["id", "year"], 3, "", 10**7),
    beyond_factors("a trend for each of 20,000 units", "y ~ x + w | id[year] + year", 2),
    beyond_factors("sunab on 20,000 units", "y ~ x + sunab(cohort, year) | id + year", 5),
    by_default("one factor", ["id"]),
    by_default("unit and year", ["id", "year"]),
    Case(
        "ivreg",
        partial(columns, "z"),
        tidied(lmpy.ivreg, "y ~ x + w | z + w", vcov="HC1", cluster="id"),
        {"fixest": fixest("y ~ w | x ~ z")},
        {
            "pyfixest": pyfixest(
                "y ~ w | x ~ z", answer=lambda out: out.loc[["Intercept", "x", "w"]].iloc[:, :2]
            )
        },
        10,
    ),
    Case(
        "lm_list, 20,000 groups; data.table gives only the coefficients",
        partial(columns, "group"),
        tidied(lmpy.lm_list, "y ~ x + w | group", ["estimate"]),
        {"data.table": RSide(BY_GROUP, "base::t(out[, -1])", "t <- data.table::as.data.table(d)")},
    ),
    on_dummies("vif", lmpy.vif),
    on_dummies("save", saved),
    on_dummies("load", lmpy.load, saved),
]
