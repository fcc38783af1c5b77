"""Influence measures, tests of assumptions and smoothers, each on a fresh fit."""

from functools import partial

from benchmarks.frames import additive, numeric
from benchmarks.harness import Case, Side

SMALL, LARGE, MEDIUM, TALL = (200, 3), (10**6, 20), (200_000, 20), (500_000, 15)
TEST = ("[out.statistic, out.p_value]", "c(out$statistic, out$p.value)")
SAME = ("out", "out")
R_CHECKS = (
    "list(lmtest::resettest(m), lmtest::resettest(m, type = 'regressor'), lmtest::bptest(m), "
    "(if (nobs(m) <= 5000) shapiro.test else nortest::lillie.test)(rstandard(m)), "
    "lmtest::bgtest(m), car::vif(m), cooks.distance(m), car::outlierTest(m))"
)

# lmpy's code, R's, the answers of each, and the large size, at which R takes a few seconds.
JOBS = [
    *(
        (f"{name}(m)", f"{name}(m)", SAME, LARGE)
        for name in ("hatvalues", "rstandard", "dffits", "covratio")
    ),
    ("dfbeta(m)", "dfbeta(m)", SAME, MEDIUM),
    ("dfbetas(m)", "dfbetas(m)", SAME, MEDIUM),
    (
        "(i := influence(m)).hat, i.coefficients, i.sigma",
        "influence(m)",
        ("out[2]", "out$sigma"),
        MEDIUM,
    ),
    ("influence_measures(m)", "influence.measures(m)", ("out", "out$infmat"), MEDIUM),
    ("outlier_test(m)", "car::outlierTest(m)", ("out['rstudent']", "out$rstudent"), MEDIUM),
    ("vif(m)", "car::vif(m)", ("out['GVIF']", "out"), MEDIUM),
    ("collinearity(m).eigenvalues", "eigen(cor(model.matrix(m)[, -1]))$values", SAME, MEDIUM),
    ("bptest(m)", "lmtest::bptest(m)", TEST, MEDIUM),
    ("ncv_test(m)", "car::ncvTest(m)", (TEST[0], "c(out$ChiSquare, out$p)"), MEDIUM),
    ("dwtest(m)", "lmtest::dwtest(m)", TEST, MEDIUM),
    ("bgtest(m, 2)", "lmtest::bgtest(m, 2)", TEST, MEDIUM),
    ("resettest(m)", "lmtest::resettest(m)", TEST, MEDIUM),
    ("normality_test(m, 'lilliefors')", "nortest::lillie.test(residuals(m))", TEST, MEDIUM),
    ("boxcox(m)", "MASS::boxcox(m, plotit = FALSE)", ("out.profile", "out$y"), MEDIUM),
]


def positive(n: int, p: int):
    """`numeric`, with a response that Box-Cox can take."""
    frame = numeric(n, p)
    return frame.assign(y=frame["y"] + 20)


def on_fit(
    ours: str, r: str, answers: tuple[str, str], size: tuple[int, int], more: str = "", **options
) -> Case:
    """A function of a model, which has the terms in `more` too.

    lmpy's is fitted before each call, as it keeps its leverages. Its time includes the residuals,
    which it computes on first use and R has from lm().
    """
    f = additive(size[1]) + more
    return Case(
        f"`{ours}`, {size[0]:,} x {size[1]}",
        partial(positive, *size),
        Side(ours, answers[0], f"m = lm({f!r}, d)"),
        {"R": Side(r, answers[1], f"if (!exists('m')) m <- lm({f}, d)")},
        **options,
    )


def smoother(ours: str, r: str, answer: str, n: int, rtol: float) -> Case:
    """A smoother of y against one predictor."""
    sides = (
        Side(f"{ours}(x, y)", answer, "x, y = d['x1'], d['y']"),
        {"R": Side(f"{r}(x, y)", "out$y", "x <- d$x1; y <- d$y")},
    )
    return Case(f"`{ours}`, {n:,} rows", partial(numeric, n, 1), *sides, rtol=rtol)


COOK = (
    "cooks_distance(m), rstudent(m)",
    "i <- lm.influence(m, FALSE); list(cooks.distance(m, i), rstudent(m, i))",
)
INTERVALS = ("predict(m, d, interval='prediction')",) * 2
BOTH = ("np.concatenate(out)", "unlist(out, use.names = FALSE)")
ALIAS = ("alias(m)", "alias(m)", ("out.complete", "unclass(out$Complete)"))
COUNT = ("[out.nobs]", "nobs(m)")

CASES = [
    on_fit(*COOK, BOTH, SMALL),
    on_fit(*COOK, BOTH, TALL, goal=4),
    on_fit(*INTERVALS, SAME, TALL, goal=15),
    on_fit("vcov(m, 'HC3')", "sandwich::vcovHC(m, 'HC3')", SAME, TALL, goal=40),
    *(on_fit(*job[:3], size) for job in JOBS for size in (SMALL, job[3])),
    *(on_fit(*ALIAS, size, " + I(x1 - 2 * x2)") for size in (SMALL, MEDIUM)),
    *(on_fit("normality_test(m)", "shapiro.test(residuals(m))", TEST, (n, 3)) for n in (200, 5000)),
    on_fit("dwtest(m)", "lmtest::dwtest(m)", TEST, (50, 3), rtol=1e-4),
    *(on_fit("diagnose(m)", R_CHECKS, COUNT, size, rtol=None) for size in (SMALL, MEDIUM)),
    *(smoother("lowess", "lowess", "out['y']", n, 1e-6) for n in (30, 1000, 5000, 10**6)),
    *(smoother("smooth_spline", "smooth.spline", "out.y", n, 1e-2) for n in (200, 5000, 10**6)),
]
