"""Stepwise and best-subset search, and cross-validation."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import lmpy
from benchmarks.frames import additive, grouped, numeric
from benchmarks.harness import Case, RSide, Side
from benchmarks.sides import after_lm

Data = Callable[[], pd.DataFrame]


def sparse(n: int, p: int, correlation: float = 0.5) -> pd.DataFrame:
    """Equally correlated predictors, of which every second has an effect."""
    rng = np.random.default_rng(n + p)
    x = np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    x += np.sqrt(correlation) * rng.normal(size=(n, 1))
    y = x[:, ::2] @ (1 / np.arange(1, p + 1, 2)) + rng.normal(size=n)
    return pd.DataFrame({"y": y} | {f"x{j + 1}": x[:, j] for j in range(p)})


def on_fit(
    name: str,
    data: Data,
    formula: str,
    ours: Side,
    theirs: RSide,
    goal: float = 2,
    *,
    full: bool = False,
) -> Case:
    """A job on a model, whose fitting is not timed. With `full`, it also takes the fit of y ~ ."""
    run = ours.run
    if full:
        ours = Side(
            lambda fits: run(*fits),
            ours.answer,
            lambda d: (lmpy.lm(formula, d), lmpy.lm("y ~ .", d)),
        )
    else:
        ours = after_lm(formula, run, ours.answer)
    theirs.setup = f"m <- lm({formula}, d); {theirs.setup}"
    return Case(name, data, ours, {"R": theirs}, goal=goal)


def stepwise(n: int, p: int, goal: float = 2) -> list[Case]:
    """Backward from all predictors, and both ways from none."""
    data, scope = partial(sparse, n, p), additive(p)[2:]
    ours, theirs = partial(Side, answer=lmpy.coef), partial(RSide, answer="coef(out)")
    backward = ours(lmpy.step), theirs("step(m, trace = 0)")
    both = ours(lambda m: lmpy.step(m, scope)), theirs(f"step(m, {scope}, trace = 0)")
    return [
        on_fit(f"step backward, {n:,} x {p}", data, "y ~ .", *backward, goal),
        on_fit(f"step both ways, {n:,} x {p}", data, "y ~ 1", *both),
    ]


def single_terms(n: int, p: int) -> list[Case]:
    """drop1 and add1 with F tests."""
    data, size, scope = partial(grouped, n, 6, p), f"{n:,} x {p}", f"{additive(p)[2:]} + g"
    drop = Side(partial(lmpy.drop1, test="F")), RSide("drop1(m, test = 'F')")
    add = Side(lambda m: lmpy.add1(m, scope, test="F")), RSide(f"add1(m, {scope}, test = 'F')")
    return [
        on_fit(f"drop1, {size}", data, f"y {scope}", *drop),
        on_fit(f"add1, {size}", data, "y ~ x1", *add),
    ]


def criteria(n: int) -> list[Case]:
    """The two single numbers."""
    data = partial(numeric, n, 5)
    cp = Side(lmpy.mallows_cp)
    r_cp = RSide("extractAIC(m, sigma(full)^2)[2]", setup="full <- lm(y ~ ., d)")
    aic = Side(lmpy.extract_aic), RSide("extractAIC(m)")
    return [
        on_fit(f"extract_aic, {n:,} rows", data, additive(3), *aic),
        on_fit(f"mallows_cp, {n:,} rows", data, additive(3), cp, r_cp, full=True),
    ]


def subsets(n: int, p: int, method: str = "exhaustive", goal: float = 2) -> Case:
    """From the formula to the table of criteria."""
    ours = Side(
        lambda d: lmpy.regsubsets("y ~ .", d, method=method).table, lambda out: out[["rss", "bic"]]
    )
    code = f"summary(leaps::regsubsets(y ~ ., d, nvmax = {p}, method = '{method}'))"
    leaps = {"leaps": RSide(code, "c(out$rss, out$bic)")}
    return Case(f"regsubsets {method}, {n:,} x {p}", partial(sparse, n, p), ours, leaps, goal=goal)


R_FOLDS = (
    "k <- (seq_len(nrow(d)) - 1) %% 10; cv <- function(f) mean(unlist(lapply(0:9, function(i) "
    "d$y[k == i] - predict(lm(f, d[k != i, ]), d[k == i, ])))^2)"
)


def validation(n: int, p: int) -> list[Case]:
    """Leave-one-out, ten folds with and without learned knots, and a table of two models."""
    data, size, spline = partial(numeric, n, p), f"{n:,} x {p}", "y ~ ns(x1, 4) + x2"
    folds = np.arange(n) % 10
    loo = Side(lambda m: lmpy.cv(m, "loo").mse), RSide("mean(rstandard(m, type = 'predictive')^2)")
    table = Side(partial(lmpy.compare, folds=folds), lambda out: out[["aic", "bic", "cv_mse"]])
    r_table = RSide(
        "t(sapply(list(m, full), function(m) c(AIC(m), BIC(m), cv(formula(m)))))",
        setup=f"{R_FOLDS}; full <- lm(y ~ ., d)",
    )

    def folded(formula: str) -> tuple[str, Side, RSide]:
        return (
            formula,
            Side(lambda m: lmpy.cv(m, folds).mse),
            RSide(f"cv({formula})", setup=R_FOLDS),
        )

    return [
        on_fit(f"leave-one-out, {size}", data, "y ~ .", *loo),
        on_fit(f"10-fold cv, {size}", data, *folded("y ~ .")),
        on_fit(f"10-fold cv with a spline, {n:,} rows", data, *folded(spline)),
        on_fit(f"compare, {size}", data, "y ~ x1", table, r_table, full=True),
    ]


def split(n: int, p: int) -> Case:
    """The two sides draw different halves, so their answers are not compared."""
    ours = after_lm("y ~ .", partial(lmpy.select_then_infer, seed=1), lmpy.coef)
    code = (
        "i <- sample(nrow(d), nrow(d) / 2); half <- d[i, ]; "
        "lm(formula(step(lm(y ~ ., half), trace = 0)), d[-i, ])"
    )
    name = f"select_then_infer, {n:,} x {p}"
    return Case(name, partial(sparse, n, p), ours, {"R": RSide(code, "coef(out)")}, rtol=None)


CASES = [
    *stepwise(100, 8),
    *stepwise(5000, 40, 175),
    *single_terms(100, 4),
    *single_terms(100_000, 15),
    *criteria(100),
    *criteria(200_000),
    subsets(100, 8),
    subsets(1000, 20),
    subsets(1000, 30),
    subsets(20_000, 100, "forward"),
    *validation(100, 3),
    *validation(100_000, 10),
    Case(
        "10-fold cv, 1e6 x 20, beside one fit: at most three times its cost",
        partial(numeric, 10**6, 20),
        after_lm("y ~ .", lambda m: lmpy.cv(m, 10, seed=1).mse),
        python={"one lmpy fit": Side(partial(lmpy.lm, "y ~ ."), lambda out: lmpy.sigma(out) ** 2)},
        goal=1 / 3,
        rtol=1e-3,
    ),
    split(100, 8),
    split(5000, 30),
]
