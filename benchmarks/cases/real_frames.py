"""Frames as read_csv gives them: 29 columns, with text, integers and gaps. These are the headline.

R is given the same text columns. Clustered cases use each library's default errors, which differ,
so only their estimates are compared.
"""

import io
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl

import lmpy
from benchmarks.harness import Case, RSide, Side
from benchmarks.sides import fixest_table, lm_table, r_table

WAGES = "log(wage) ~ school + age + I(age^2) + hours + sex + job"
CURVED = "log(wage) ~ school + poly(age, 3) + ns(tenure, 4) + hours + sex + job"
WITHIN = "log(wage) ~ hours + tenure | person + year"
BY_STATE = f"{WAGES} + state"
LARGE = 900_000
JOBS = "clerk cook driver farmer fitter guard lawyer manager nurse porter seller teacher"


@cache
def survey_file(n: int) -> bytes:
    """A CSV file of people who were each asked in six years. Three columns have 2% gaps."""
    rng, person = np.random.default_rng(n), np.arange(n) // 6
    people = person[-1] + 1

    def text(labels: list[str], codes: np.ndarray) -> pl.Series:
        return pl.Series(labels).gather(codes)

    def with_gaps(values: np.ndarray) -> pl.Series:
        return pl.Series(values).scatter(np.flatnonzero(rng.random(n) < 0.02), None)

    sex, state = (rng.integers(count, size=people)[person] for count in (2, 50))
    school, job = rng.integers(8, 21, people)[person], rng.integers(12, size=n)
    age = rng.integers(18, 60, people)[person] + np.arange(n) % 6
    hours = rng.normal(40, 8, n).round(1)
    mean = 1 + 0.08 * school + 0.05 * age - 0.0005 * age**2 + 0.1 * sex + job / 40 + state / 200
    noise = rng.normal(0, 0.3, people)[person] + rng.normal(0, 0.3, n)
    columns = {
        "person": text([f"P{i:07}" for i in range(people)], person),
        "year": 2015 + np.arange(n) % 6,
        "state": text([f"S{i:02}" for i in range(50)], state),
        "sex": text(["female", "male"], sex),
        "job": text(JOBS.split(), job),
        "age": age,
        "school": with_gaps(school),
        "hours": with_gaps(hours),
        "wage": with_gaps(np.exp(mean + noise).round(2)),
        "tenure": rng.gamma(2, 3, n).round(2),
        "weight": rng.uniform(0.5, 2, n).round(3),
        **{f"item{j}": rng.integers(1, 6, n) for j in range(9)},
        **{f"score{j}": rng.normal(size=n).round(3) for j in range(9)},
    }
    return pl.DataFrame(columns).write_csv().encode()


@cache
def survey(n: int) -> pd.DataFrame:
    """The file as pandas reads it."""
    return pd.read_csv(io.BytesIO(survey_file(n)))


@cache
def survey_of_objects(n: int) -> pd.DataFrame:
    """The file with its text in object columns, as pandas 2 reads it."""
    text = dict.fromkeys(("person", "state", "sex", "job"), object)
    return pd.read_csv(io.BytesIO(survey_file(n)), dtype=text)


@cache
def survey_in_polars(n: int) -> pl.DataFrame:
    """The file as polars reads it."""
    return pl.read_csv(survey_file(n))


def table(name: str, n: int, goal: float, formula: str = WAGES, read: Callable = survey) -> Case:
    """From the formula to the coefficient table."""
    ours = lm_table(formula)
    ours.prepare = lambda d: read(n)
    peers = {"R": r_table(formula), "fixest": fixest_table(formula)}
    return Case(f"{n:,} rows, {name}", partial(survey, n), ours, peers, goal=goal, is_headline=True)


def intervals(name: str, n: int, formula: str, cluster: str, new: int, goal: float) -> Case:
    """A fit with clustered errors, and confidence intervals for its first rows."""

    def run(d: pd.DataFrame) -> pd.DataFrame:
        model = lmpy.lm(formula, d, cluster=cluster)
        return model.predict(d.head(new), interval="confidence")

    fit = f"fixest::feols({formula}, d, cluster = ~{cluster}, nthreads = 2, notes = FALSE)"
    theirs = RSide(f"predict({fit}, head(d, {new}), interval = 'confidence')", "out$fit")
    ours = Side(run, lambda out: out["fit"])
    return Case(name, partial(survey, n), ours, {"fixest": theirs}, goal=goal)


def estimates(out: pd.DataFrame) -> pd.Series:
    """The first column of a coefficient table."""
    return out.iloc[:, 0]


CASES = [
    table("coefficients", 150, 1),
    Case(
        "150 rows, printed summary",
        partial(survey, 150),
        Side(lambda d: str(lmpy.lm(WAGES, d).summary()), lambda out: out.count("\n") + 1),
        {"R": RSide(f"capture.output(print(summary(lm({WAGES}, d))))", "length(out)")},
        goal=1.2,
        rtol=0,
    ),
    table("coefficients", 5000, 2),
    table("coefficients", 60_000, 4),
    table("pandas", LARGE, 5),
    table("object columns", LARGE, 2.5, read=survey_of_objects),
    table("polars", LARGE, 4, read=survey_in_polars),
    Case(
        f"{LARGE:,} rows, weights",
        partial(survey, LARGE),
        lm_table(WAGES, weights="weight"),
        {
            "R": r_table(WAGES, options=", weights = weight"),
            "fixest": fixest_table(WAGES, options="weights = ~weight, vcov = 'iid'"),
        },
        goal=7,
    ),
    table("poly and ns", LARGE, 7, CURVED),
    Case(
        f"{LARGE:,} rows, clustered by state",
        partial(survey, LARGE),
        lm_table(WAGES, estimates, cluster="state"),
        {"fixest": fixest_table(WAGES, "out[, 1]", "cluster = ~state")},
        goal=3,
    ),
    Case(
        f"{LARGE:,} rows, feols on person and year, clustered by person",
        partial(survey, LARGE),
        Side(lambda d: lmpy.feols(WITHIN, d, cluster="person").summary().coefficients, estimates),
        {"fixest": fixest_table(WITHIN, "out[, 1]", "cluster = ~person")},
        goal=1.5,
        rtol=1e-4,
    ),
    intervals("fit and intervals for 60,000 rows, 50 clusters", 60_000, WAGES, "state", 60_000, 2),
    intervals(
        "fit and intervals for 500 rows, 66 coefficients, 3,300 clusters",
        19_800,
        BY_STATE,
        "person",
        500,
        1,
    ),
    Case(
        "fit and augment, 300,000 rows",
        partial(survey, 300_000),
        Side(lambda d: lmpy.augment(lmpy.lm(WAGES, d)), lambda out: out.iloc[:100, -6:]),
        {"broom": RSide(f"broom::augment(lm({WAGES}, d))", "out[1:100, ncol(out) - 5:0]")},
        goal=12,
    ),
]
