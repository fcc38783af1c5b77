"""Influence measures, tests of assumptions and smoothers, each on a fresh fit."""

from collections.abc import Callable
from functools import partial

import numpy as np

import lmpy
from benchmarks.frames import additive, numeric
from benchmarks.harness import Case, RSide, Side, unchanged
from benchmarks.sides import after_lm, after_r_fit

SMALL, LARGE, MEDIUM, TALL = (200, 3), (10**6, 20), (200_000, 20), (500_000, 15)
TEST = (lambda out: [out.statistic, out.p_value], "c(out$statistic, out$p.value)")
SAME = (unchanged, "out")
R_CHECKS = (
    "list(lmtest::resettest(m), lmtest::resettest(m, type = 'regressor'), lmtest::bptest(m), "
    "(if (nobs(m) <= 5000) shapiro.test else nortest::lillie.test)(rstandard(m)), "
    "lmtest::bgtest(m), car::vif(m), cooks.distance(m), car::outlierTest(m))"
)


def all_influence(m) -> tuple:
    """The three parts of `influence`, each of which is computed on first use."""
    parts = lmpy.influence(m)
    return parts.hat, parts.coefficients, parts.sigma


# The name, lmpy's function, R's code, the answers of each, and a size that takes R a few seconds.
JOBS = [
    *(
        (f.__name__, f, f"{f.__name__}(m)", SAME, LARGE)
        for f in (lmpy.hatvalues, lmpy.rstandard, lmpy.dffits, lmpy.covratio)
    ),
    ("dfbeta", lmpy.dfbeta, "dfbeta(m)", SAME, MEDIUM),
    ("dfbetas", lmpy.dfbetas, "dfbetas(m)", SAME, MEDIUM),
    ("influence", all_influence, "influence(m)", (lambda out: out[2], "out$sigma"), MEDIUM),
    (
        "influence_measures",
        lmpy.influence_measures,
        "influence.measures(m)",
        (unchanged, "out$infmat"),
        MEDIUM,
    ),
    (
        "outlier_test",
        lmpy.outlier_test,
        "car::outlierTest(m)",
        (lambda out: out["rstudent"], "out$rstudent"),
        MEDIUM,
    ),
    ("vif", lmpy.vif, "car::vif(m)", (lambda out: out["GVIF"], "out"), MEDIUM),
    (
        "collinearity",
        lambda m: lmpy.collinearity(m).eigenvalues,
        "eigen(cor(model.matrix(m)[, -1]))$values",
        SAME,
        MEDIUM,
    ),
    ("bptest", lmpy.bptest, "lmtest::bptest(m)", TEST, MEDIUM),
    ("ncv_test", lmpy.ncv_test, "car::ncvTest(m)", (TEST[0], "c(out$ChiSquare, out$p)"), MEDIUM),
    ("dwtest", lmpy.dwtest, "lmtest::dwtest(m)", TEST, MEDIUM),
    ("bgtest", lambda m: lmpy.bgtest(m, 2), "lmtest::bgtest(m, 2)", TEST, MEDIUM),
    ("resettest", lmpy.resettest, "lmtest::resettest(m)", TEST, MEDIUM),
    (
        "Lilliefors' test",
        lambda m: lmpy.normality_test(m, "lilliefors"),
        "nortest::lillie.test(residuals(m))",
        TEST,
        MEDIUM,
    ),
    (
        "boxcox",
        lmpy.boxcox,
        "MASS::boxcox(m, plotit = FALSE)",
        (lambda out: out.profile, "out$y"),
        MEDIUM,
    ),
]


def positive(n: int, p: int):
    """`numeric`, with a response that Box-Cox can take."""
    frame = numeric(n, p)
    return frame.assign(y=frame["y"] + 20)


def on_fit(
    name: str,
    ours: Callable,
    r: str,
    answers: tuple[Callable, str],
    size: tuple[int, int],
    more: str = "",
    **options,
) -> Case:
    """A function of a model, which has the terms in `more` too.

    lmpy's is fitted before each call, as it keeps its leverages. Its time includes the residuals,
    which it computes on first use and R has from lm().
    """
    f = additive(size[1]) + more
    return Case(
        f"{name}, {size[0]:,} x {size[1]}",
        partial(positive, *size),
        after_lm(f, ours, answers[0]),
        {"R": after_r_fit(f, r, answers[1])},
        **options,
    )


def smoother(ours: Callable, r: str, answer: Callable, n: int, rtol: float) -> Case:
    """A smoother of y against one predictor."""
    sides = (
        Side(lambda xy: ours(*xy), answer, lambda d: (d["x1"], d["y"])),
        {"R": RSide(f"{r}(x, y)", "out$y", "x <- d$x1; y <- d$y")},
    )
    return Case(f"{ours.__name__}, {n:,} rows", partial(numeric, n, 1), *sides, rtol=rtol)


COOK = (
    "cooks_distance and rstudent",
    lambda m: (lmpy.cooks_distance(m), lmpy.rstudent(m)),
    "i <- lm.influence(m, FALSE); list(cooks.distance(m, i), rstudent(m, i))",
    (np.concatenate, "unlist(out, use.names = FALSE)"),
)
ALIAS = ("alias", lmpy.alias, "alias(m)", (lambda out: out.complete, "unclass(out$Complete)"))
SHAPIRO = ("normality_test", lmpy.normality_test, "shapiro.test(residuals(m))", TEST)
DIAGNOSE = ("diagnose", lmpy.diagnose, R_CHECKS, (lambda out: out.nobs, "nobs(m)"))

CASES = [
    on_fit(*COOK, SMALL),
    on_fit(*COOK, TALL, goal=4),
    Case(
        "prediction intervals, 500,000 x 15",
        partial(positive, *TALL),
        Side(
            lambda given: lmpy.predict(*given, interval="prediction"),
            prepare=lambda d: (lmpy.lm(additive(TALL[1]), d), d),
        ),
        {"R": after_r_fit(additive(TALL[1]), "predict(m, d, interval = 'prediction')")},
        goal=15,
    ),
    on_fit("HC3", lambda m: lmpy.vcov(m, "HC3"), "sandwich::vcovHC(m, 'HC3')", SAME, TALL, goal=40),
    *(on_fit(*job[:4], size) for job in JOBS for size in (SMALL, job[4])),
    *(on_fit(*ALIAS, size, " + I(x1 - 2 * x2)") for size in (SMALL, MEDIUM)),
    *(on_fit(*SHAPIRO, (n, 3)) for n in (200, 5000)),
    on_fit("dwtest", lmpy.dwtest, "lmtest::dwtest(m)", TEST, (50, 3), rtol=1e-4),
    *(on_fit(*DIAGNOSE, size, rtol=None) for size in (SMALL, MEDIUM)),
    *(
        smoother(lmpy.lowess, "lowess", lambda out: out["y"], n, 1e-6)
        for n in (30, 1000, 5000, 10**6)
    ),
    *(
        smoother(lmpy.smooth_spline, "smooth.spline", lambda out: out.y, n, 1e-2)
        for n in (200, 5000, 10**6)
    ),
]
