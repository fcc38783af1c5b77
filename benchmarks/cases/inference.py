"""Everything that follows a fit: predictions, covariances, tests and the plain facts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import lmpy
from benchmarks.frames import additive, grouped
from benchmarks.harness import Case, RSide, Side, unchanged
from benchmarks.sides import lm_table


def panel(n: int, p: int, firms: int) -> pd.DataFrame:
    """`grouped`, with a firm and a year for each row and a positive response, size."""
    rng, frame = np.random.default_rng(3), grouped(n, 5, p)
    clusters = {"firm": rng.integers(firms, size=n), "year": rng.integers(50, size=n)}
    return frame.assign(**clusters, size=np.exp(frame["y"] / 10))


@dataclass
class Size:
    """Data of one size, and the number of its predictors."""

    name: str
    data: Callable[[], pd.DataFrame]
    p: int


SMALL = Size("200 x 3", partial(panel, 200, 3, 25), 3)
MEDIUM = Size("1e5 x 10", partial(panel, 10**5, 10, 1000), 10)
LARGE = Size("1e6 x 20", partial(panel, 10**6, 20, 1000), 20)


def after_fit(
    name: str,
    size: Size,
    ours: Callable,
    theirs: str,
    answers: tuple[Callable, str] = (unchanged, "out"),
    *,
    formula: str = "{}",
    setup: tuple[Callable, str] = (lambda m, d: (m,), ""),
    goal: float = 2.0,
) -> Case:
    """A function of a fitted model, m. lmpy fits afresh for each call, so nothing is cached.

    lmpy's setup turns the model and the data into the function's arguments.
    """
    f = formula.format(additive(size.p))
    side = Side(lambda given: ours(*given), answers[0], lambda d: setup[0](lmpy.lm(f, d), d))
    r = RSide(theirs, answers[1], f"if (!exists('m')) {{ m <- lm({f}, d); {setup[1]} }}")
    return Case(f"{name}, {size.name}", size.data, side, {"R": r}, goal=goal)


def clustered_fit(size: Size, ways: list[str]) -> Case:
    """From the formula to a table with clustered errors. fixest's factors are set to sandwich's."""
    f, threads = additive(size.p), 1 if size is SMALL else 2
    ours = lm_table(f, vcov="HC1", cluster=ways)
    theirs = (
        f"fixest::coeftable(fixest::feols({f}, d, cluster = ~{' + '.join(ways)}, "
        f"nthreads = {threads}, ssc = fixest::ssc(G.df = 'conventional')))"
    )
    name = f"fit clustered by {' and '.join(ways)}, {size.name}"
    return Case(name, size.data, ours, {"fixest": RSide(theirs, "out[, 1:2]")})


def corrected_fit(size: Size, peer: str) -> Case:
    """The same with the default, CR2: beside estimatr's own, or fixest's plain clustering."""
    f = additive(size.p)
    ours = lm_table(f, lambda out: out.iloc[:, [0, 1, 4]], cluster="firm")
    name = f"fit with CR2, {size.name}"
    if peer == "estimatr":
        theirs = f"coef(summary(estimatr::lm_robust({f}, d, clusters = firm)))"
        return Case(name, size.data, ours, {peer: RSide(theirs, "out[, c(1, 2, 7)]")}, goal=30)
    plain = RSide(f"fixest::coeftable(fixest::feols({f}, d, cluster = ~firm, nthreads = 2))")
    return Case(name, size.data, ours, {"fixest, uncorrected": plain}, goal=1, rtol=None)


def prediction(size: Size, rows: str, goal: float) -> Case:
    """Prediction intervals for one new row or for all."""
    one = rows == "one row"
    new = (lambda m, d: (m, d.head(1) if one else d), "new <- d[1, ]" if one else "new <- d")
    sides = partial(lmpy.predict, interval="prediction"), "predict(m, new, interval='prediction')"
    return after_fit(f"prediction interval, {rows}", size, *sides, setup=new, goal=goal)


def with_fit(extract: Callable, size: Size) -> Case:
    """R's fit computes and keeps what these functions give, so the fit is timed with them."""
    f, name = additive(size.p), extract.__name__
    ours = Side(lambda d: extract(lmpy.lm(f, d)))
    theirs = RSide(f"{name.replace('_', '.')}(lm({f}, d))")
    return Case(f"fit and {name}, {size.name}", size.data, ours, {"R": theirs})


def both_sizes(large: Size, name: str, ours: Callable, theirs: str, **options) -> list[Case]:
    """A case on small data and on large."""
    return [after_fit(name, size, ours, theirs, **options) for size in (SMALL, large)]


CROSSED = "{} + g + g:x1"
SMALLER = (lambda m, d: (m.update(". ~ . - x2"), m), "small <- update(m, . ~ . - x2)")
SUMMED = (lambda m, d: (m,), "options(contrasts = c('contr.sum', 'contr.poly')); m <- update(m)")
FACTS = (
    lmpy.coef,
    lmpy.nobs,
    lmpy.df_residual,
    lmpy.sigma,
    lmpy.deviance,
    lmpy.log_lik,
    lmpy.aic,
    lmpy.bic,
)
R_FACTS = "list(coef(m), nobs(m), df.residual(m), sigma(m), deviance(m), logLik(m), AIC(m), BIC(m))"

CASES = [
    prediction(SMALL, "one row", 2),
    prediction(SMALL, "all rows", 2),
    prediction(LARGE, "all rows", 8),
    after_fit("HC3", SMALL, lambda m: lmpy.vcov(m, "HC3"), "sandwich::vcovHC(m, 'HC3')"),
    after_fit("HC3", LARGE, lambda m: lmpy.vcov(m, "HC3"), "sandwich::vcovHC(m, 'HC3')", goal=20),
    clustered_fit(SMALL, ["firm"]),
    clustered_fit(LARGE, ["firm"]),
    clustered_fit(LARGE, ["firm", "year"]),
    corrected_fit(Size("50,000 x 5, 200 clusters", partial(panel, 50_000, 5, 200), 5), "estimatr"),
    corrected_fit(Size("1e6 x 3, 5,000 clusters", partial(panel, 10**6, 3, 5000), 3), "fixest"),
    corrected_fit(Size("1e6 x 20, 2,000 clusters", partial(panel, 10**6, 20, 2000), 20), "fixest"),
    Case(
        "fit with 4,000 dummies and its clustered table, 40,000 rows",
        partial(panel, 40_000, 2, 4000),
        lm_table(f"{additive(2)} + factor(firm)", cluster="firm"),
    ),
    *both_sizes(
        MEDIUM,
        "Newey-West",
        partial(lmpy.vcov, lag=8),
        "sandwich::NeweyWest(m, 8, prewhite = FALSE)",
    ),
    *both_sizes(MEDIUM, "summary", lambda m: m.summary().coefficients, "coef(summary(m))"),
    *both_sizes(MEDIUM, "vcov", lmpy.vcov, "vcov(m)"),
    *both_sizes(MEDIUM, "confint", lmpy.confint, "confint(m)"),
    *both_sizes(MEDIUM, "anova", lmpy.anova, "anova(m)", formula=CROSSED),
    *both_sizes(
        MEDIUM, "anova, type 2", partial(lmpy.anova, type=2), "car::Anova(m)", formula=CROSSED
    ),
    *both_sizes(
        MEDIUM,
        "anova, type 3",
        partial(lmpy.anova, type=3, at=0),
        "car::Anova(m, type = 3)",
        formula=CROSSED,
        setup=SUMMED,
    ),
    *both_sizes(MEDIUM, "anova of two", lmpy.anova, "anova(small, m)", setup=SMALLER),
    *both_sizes(MEDIUM, "lrtest", lmpy.lrtest, "lmtest::lrtest(small, m)", setup=SMALLER),
    *both_sizes(
        MEDIUM,
        "linear_hypothesis",
        lambda m: lmpy.linear_hypothesis(m, ["x1 = 2 x2", "x3 = 0.3"]),
        "car::linearHypothesis(m, c('x1 = 2 x2', 'x3 = 0.3'))",
    ),
    *both_sizes(
        MEDIUM,
        "delta_method",
        # car's limits are normal, and lmpy's are t
        lambda m: lmpy.delta_method(m, "x1/x2").iloc[:, :2],
        "car::deltaMethod(m, 'x1/x2')[, 1:2]",
    ),
    *both_sizes(
        MEDIUM,
        "ellipse",
        lambda m: lmpy.ellipse(m, ["x1", "x2"]),
        "ellipse::ellipse(m, c('x1', 'x2'))",
    ),
    *both_sizes(
        MEDIUM,
        "predict on the response's scale",
        partial(lmpy.predict, interval="confidence", scale="response"),
        "exp(predict(m, d, interval = 'confidence'))",
        setup=(lambda m, d: (m.update("log(size) ~ ."), d), "m <- update(m, log(size) ~ .)"),
    ),
    *both_sizes(MEDIUM, "terms", partial(lmpy.predict, type="terms"), "predict(m, type = 'terms')"),
    *both_sizes(
        MEDIUM,
        "partial residuals",
        lambda m: lmpy.residuals(m, "partial"),
        "residuals(m, 'partial')",
    ),
    *both_sizes(MEDIUM, "model_matrix", lmpy.model_matrix, "model.matrix(m)", formula=CROSSED),
    *both_sizes(
        MEDIUM,
        "coef, sigma, AIC and the like",
        lambda m: [fact(m) for fact in FACTS],
        R_FACTS,
        answers=(np.hstack, "unlist(out)"),
    ),
    *(
        with_fit(extract, size)
        for extract in (lmpy.residuals, lmpy.fitted, lmpy.effects, lmpy.model_frame)
        for size in (SMALL, MEDIUM)
    ),
]
