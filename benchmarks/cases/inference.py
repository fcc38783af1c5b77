"""Everything that follows a fit: predictions, covariances, tests and the plain facts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.frames import additive, grouped
from benchmarks.harness import Case, Side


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
    ours: str,
    theirs: str,
    answers: tuple[str, str] = ("out", "out"),
    *,
    formula: str = "{}",
    setup: tuple[str, str] = ("", ""),
    goal: float = 2.0,
) -> Case:
    """A function of a fitted model, m. lmpy fits afresh for each call, so nothing is cached."""
    f = formula.format(additive(size.p))
    lmpy = Side(ours, answers[0], f"m = lm({f!r}, d); {setup[0]}")
    r = Side(theirs, answers[1], f"if (!exists('m')) {{ m <- lm({f}, d); {setup[1]} }}")
    return Case(f"{name}, {size.name}", size.data, lmpy, {"R": r}, goal=goal)


def clustered_fit(size: Size, ways: list[str]) -> Case:
    """From the formula to a table with clustered errors. fixest's factors are set to sandwich's."""
    f, threads = additive(size.p), 1 if size is SMALL else 2
    ours = f"lm({f!r}, d, vcov='HC1', cluster={ways!r}).summary().coefficients"
    theirs = (
        f"fixest::coeftable(fixest::feols({f}, d, cluster = ~{' + '.join(ways)}, "
        f"nthreads = {threads}, ssc = fixest::ssc(G.df = 'conventional')))"
    )
    name = f"fit clustered by {' and '.join(ways)}, {size.name}"
    return Case(
        name, size.data, Side(ours, "out.iloc[:, :2]"), {"fixest": Side(theirs, "out[, 1:2]")}
    )


def corrected_fit(size: Size, peer: str) -> Case:
    """The same with the default, CR2: beside estimatr's own, or fixest's plain clustering."""
    f = additive(size.p)
    ours = Side(f"lm({f!r}, d, cluster='firm').summary().coefficients", "out.iloc[:, [0, 1, 4]]")
    name = f"fit with CR2, {size.name}"
    if peer == "estimatr":
        theirs = f"coef(summary(estimatr::lm_robust({f}, d, clusters = firm)))"
        return Case(name, size.data, ours, {peer: Side(theirs, "out[, c(1, 2, 7)]")}, goal=30)
    plain = Side(f"fixest::coeftable(fixest::feols({f}, d, cluster = ~firm, nthreads = 2))")
    return Case(name, size.data, ours, {"fixest, uncorrected": plain}, goal=1, rtol=None)


def prediction(size: Size, rows: str, goal: float) -> Case:
    """Prediction intervals for one new row or for all."""
    new = ("new = d.head(1)", "new <- d[1, ]") if rows == "one row" else ("new = d", "new <- d")
    code = "predict(m, new, interval='prediction')"
    return after_fit(f"prediction interval, {rows}", size, code, code, setup=new, goal=goal)


def both_sizes(large: Size, name: str, ours: str, theirs: str, **options) -> list[Case]:
    """A case on small data and on large."""
    return [after_fit(name, size, ours, theirs, **options) for size in (SMALL, large)]


CROSSED = "{} + g + g:x1"
SMALLER = ("small = update(m, '. ~ . - x2')", "small <- update(m, . ~ . - x2)")
SUMMED = ("", "options(contrasts = c('contr.sum', 'contr.poly')); m <- update(m)")
FACTS = "coef(m), nobs(m), df_residual(m), sigma(m), deviance(m), log_lik(m), aic(m), bic(m)"
R_FACTS = "list(coef(m), nobs(m), df.residual(m), sigma(m), deviance(m), logLik(m), AIC(m), BIC(m))"
HYPOTHESES = "'x1 = 2 x2', 'x3 = 0.3'"

CASES = [
    prediction(SMALL, "one row", 2),
    prediction(SMALL, "all rows", 2),
    prediction(LARGE, "all rows", 8),
    after_fit("HC3", SMALL, "vcov(m, 'HC3')", "sandwich::vcovHC(m, 'HC3')"),
    after_fit("HC3", LARGE, "vcov(m, 'HC3')", "sandwich::vcovHC(m, 'HC3')", goal=20),
    clustered_fit(SMALL, ["firm"]),
    clustered_fit(LARGE, ["firm"]),
    clustered_fit(LARGE, ["firm", "year"]),
    corrected_fit(Size("50,000 x 5, 200 clusters", partial(panel, 50_000, 5, 200), 5), "estimatr"),
    corrected_fit(Size("1e6 x 3, 5,000 clusters", partial(panel, 10**6, 3, 5000), 3), "fixest"),
    corrected_fit(Size("1e6 x 20, 2,000 clusters", partial(panel, 10**6, 20, 2000), 20), "fixest"),
    Case(
        "fit with 4,000 dummies and its clustered table, 40,000 rows",
        partial(panel, 40_000, 2, 4000),
        Side(f"lm('{additive(2)} + factor(firm)', d, cluster='firm').summary().coefficients"),
    ),
    *both_sizes(
        MEDIUM, "Newey-West", "vcov(m, lag=8)", "sandwich::NeweyWest(m, 8, prewhite = FALSE)"
    ),
    *both_sizes(MEDIUM, "summary", "summary(m).coefficients", "coef(summary(m))"),
    *both_sizes(MEDIUM, "vcov", "vcov(m)", "vcov(m)"),
    *both_sizes(MEDIUM, "confint", "confint(m)", "confint(m)"),
    *both_sizes(MEDIUM, "anova", "anova(m)", "anova(m)", formula=CROSSED),
    *both_sizes(MEDIUM, "anova, type 2", "anova(m, type=2)", "car::Anova(m)", formula=CROSSED),
    *both_sizes(
        MEDIUM,
        "anova, type 3",
        "anova(m, type=3, at=0)",
        "car::Anova(m, type = 3)",
        formula=CROSSED,
        setup=SUMMED,
    ),
    *both_sizes(MEDIUM, "anova of two", "anova(small, m)", "anova(small, m)", setup=SMALLER),
    *both_sizes(MEDIUM, "lrtest", "lrtest(small, m)", "lmtest::lrtest(small, m)", setup=SMALLER),
    *both_sizes(
        MEDIUM,
        "linear_hypothesis",
        f"linear_hypothesis(m, [{HYPOTHESES}])",
        f"car::linearHypothesis(m, c({HYPOTHESES}))",
    ),
    *both_sizes(
        MEDIUM,
        "delta_method",
        "delta_method(m, 'x1/x2').iloc[:, :2]",  # car's limits are normal, and lmpy's are t
        "car::deltaMethod(m, 'x1/x2')[, 1:2]",
    ),
    *both_sizes(
        MEDIUM, "ellipse", "ellipse(m, ['x1', 'x2'])", "ellipse::ellipse(m, c('x1', 'x2'))"
    ),
    *both_sizes(
        MEDIUM,
        "predict on the response's scale",
        "predict(m, d, interval='confidence', scale='response')",
        "exp(predict(m, d, interval = 'confidence'))",
        setup=("m = update(m, 'log(size) ~ .')", "m <- update(m, log(size) ~ .)"),
    ),
    *both_sizes(MEDIUM, "terms", "predict(m, type='terms')", "predict(m, type = 'terms')"),
    *both_sizes(MEDIUM, "partial residuals", "residuals(m, 'partial')", "residuals(m, 'partial')"),
    *both_sizes(MEDIUM, "model_matrix", "model_matrix(m)", "model.matrix(m)", formula=CROSSED),
    *both_sizes(
        MEDIUM,
        "coef, sigma, AIC and the like",
        FACTS,
        R_FACTS,
        answers=("np.hstack(out)", "unlist(out)"),
    ),
    # R's fit computes and keeps these, so the fit is timed with them.
    *(
        Case(
            f"fit and {name}, {size.name}",
            size.data,
            Side(f"{name}(lm({additive(size.p)!r}, d))"),
            {"R": Side(f"{name.replace('_', '.')}(lm({additive(size.p)}, d))")},
        )
        for name in ("residuals", "fitted", "effects", "model_frame")
        for size in (SMALL, MEDIUM)
    ),
]
