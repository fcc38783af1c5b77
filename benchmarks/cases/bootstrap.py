"""simulate and the bootstrap, beside boot with lm.

The two sides draw different random numbers, so their standard errors or limits are compared to
within the error of so many replicates.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import lmpy
from benchmarks.frames import additive, grouped, numeric
from benchmarks.harness import Case, RSide, Side
from benchmarks.sides import after_lm

CATS, CROSSED = partial(lmpy.datasets.load, "cats"), "Hwt ~ Sex * Bwt"
LARGE = partial(numeric, 50_000, 10)
R_SE = "apply(out$t, 2, sd)"
R_MEAN_SE = "mean(apply(out$t, 2, sd)[-1])"
R_ERRORS = {
    "residuals": "sample(e - mean(e), replace = TRUE)",
    "wild": "e * sample(c(-1, 1), length(e), TRUE)",
    "gaussian": "rnorm(length(e), 0, sigma(m))",
    "t": "mle[['s']] * rt(length(e), mle[['df']])",
}
R_T_FIT = "suppressWarnings(MASS::fitdistr(e, 't', lower = c(-Inf, 0.01, 2.1)))$estimate"


def heavy_tailed() -> pd.DataFrame:
    """On Gaussian errors, R's fit of a t distribution can stop at a singular Hessian."""
    frame = LARGE()
    return frame.assign(y=frame["y"] + np.random.default_rng(3).standard_t(4, len(frame)))


def errors(out) -> pd.Series:
    """The bootstrap's standard errors."""
    return out.se


def mean_error(out) -> float:
    """With few replicates only the mean over the slopes is steady enough to compare."""
    return out.se.iloc[1:].mean()


def resampled(method: str, b: int, answer: Callable, **options) -> Side:
    """A seeded bootstrap of a model."""
    return Side(lambda m: lmpy.bootstrap(m, method, b, seed=1, **options), answer)


def case(name: str, data, f: str, ours: Side, theirs: RSide, rtol: float, goal: float = 2) -> Case:
    """Both sides start from the fitted model, `m`."""
    ours = after_lm(f, ours.run, ours.answer)
    theirs.setup = f"set.seed(1); f <- {f}; m <- lm(f, d); {theirs.setup}"
    return Case(name, data, ours, {"R": theirs}, goal=goal, rtol=rtol)


def r_cases(b: int, statistic: str = "coef(s)") -> str:
    """boot's resampling of rows."""
    return f"boot::boot(d, function(d, i) {{ s <- lm(f, d[i, ]); {statistic} }}, {b})"


def on_errors(method: str, label: str, data, f: str, b: int) -> Case:
    """New errors on the fixed design."""
    y = f.split()[0]
    draw = f"function(d, mle) {{ d${y} <- fitted(m) + {R_ERRORS[method]}; d }}"
    fitted = R_T_FIT if method == "t" else "NULL"
    how = f"'parametric', ran.gen = {draw}, mle = {fitted}"
    code = f"boot::boot(d, function(d) coef(lm(f, d)), {b}, {how})"
    ours = resampled(method, b, mean_error)
    theirs = RSide(code, R_MEAN_SE, "e <- residuals(m) / sqrt(1 - hatvalues(m))")
    return case(f"bootstrap, {b:,} x {method}, {label}", data, f, ours, theirs, 0.15)


def interval(type: str, r_type: str, part: str, statistic: str = "coef(s)") -> Case:
    """An interval for the last coefficient; lmpy gives it for all of them."""
    index = "c(4, 8)" if type == "studentized" else "4"
    code = f"boot::boot.ci({r_cases(2000, statistic)}, type = '{r_type}', index = {index})"
    ours = Side(
        lambda m: lmpy.bootstrap(m, b=2000, seed=1).confint(type=type),
        lambda out: np.ptp(out.iloc[3]),
    )
    theirs = RSide(code, f"diff(out${part}[4:5])")
    return case(f"bootstrap, 2,000 cases, {type} interval, cats", CATS, CROSSED, ours, theirs, 0.1)


def double(label: str, data, f: str, b: int, inner: int) -> Case:
    """R has no double bootstrap, so its peer is boot within boot. The answer is a mean width."""
    nested = f"colMeans(sweep({r_cases(inner)}$t, 2, coef(m)) <= 0)"
    outer = f"boot::boot(d, function(d, i) {{ d <- d[i, ]; c(coef(lm(f, d)), {nested}) }}, {b})"
    width = "diff(quantile(r[, j], quantile(r[, p + j], c(0.1, 0.9))))"
    theirs = RSide(f"r <- {outer}$t; sapply(2:p, function(j) {width})", "mean(out)")
    theirs.setup = "p <- m$rank"
    ours = Side(
        lambda m: lmpy.bootstrap(m, b=b, seed=1).confint(level=0.8, type="double", inner=inner),
        lambda out: np.diff(out.iloc[1:]).mean(),
    )
    return case(
        f"bootstrap, {b} x {inner} cases, double interval, {label}", data, f, ours, theirs, 0.25
    )


def simulation(label: str, data, f: str, nsim: int) -> Case:
    """The answer is the spread about the fitted values."""
    ours = Side(
        lambda m: (lmpy.simulate(m, nsim, 1), m),
        lambda out: out[0].sub(out[1].fitted_values, axis=0).to_numpy().std(),
    )
    theirs = RSide(f"simulate(m, {nsim})", "sd(as.matrix(out) - fitted(m))")
    return case(f"simulate, {nsim} responses, {label}", data, f, ours, theirs, 0.03)


R_CLUSTERS = "boot::boot(seq_along(g), function(u, i) coef(lm(f, d[unlist(g[i]), ])), 100)"
TEN_CATS = CATS().head(10)
R_PREDICT = r_cases(1000, "predict(s, d[1:10, ])")

CASES = [
    case(
        "bootstrap, 10,000 cases, cats",
        CATS,
        CROSSED,
        resampled("cases", 10_000, errors),
        RSide(r_cases(10_000), R_SE),
        rtol=0.04,
        goal=225,
    ),
    case(
        "bootstrap, 50 cases, 50,000 x 10",
        LARGE,
        additive(10),
        resampled("cases", 50, mean_error),
        RSide(r_cases(50), R_MEAN_SE),
        rtol=0.15,
    ),
    case(
        "bootstrap, 100 x 200 clusters, 20,000 x 10",
        partial(grouped, 20_000, 200, 10),
        additive(10),
        resampled("cluster", 100, mean_error, cluster="g"),
        RSide(R_CLUSTERS, R_MEAN_SE, "g <- split(seq_len(nrow(d)), d$g)"),
        rtol=0.15,
    ),
    *(on_errors(method, "cats", CATS, CROSSED, 1000) for method in R_ERRORS),
    on_errors("residuals", "50,000 x 10", LARGE, additive(10), 50),
    on_errors("t", "50,000 x 10", heavy_tailed, additive(10), 50),
    double("cats", CATS, CROSSED, 150, 20),
    double("5,000 x 10", partial(numeric, 5000, 10), additive(10), 40, 15),
    case(
        "bootstrap, 1,000 cases, 500 x 6",
        partial(numeric, 500, 6),
        additive(6),
        resampled("cases", 1000, mean_error),
        RSide(r_cases(1000), R_MEAN_SE),
        rtol=0.06,
        goal=225,
    ),
    interval("bca", "bca", "bca"),
    interval("studentized", "stud", "student", "c(coef(s), diag(sandwich::sandwich(s)))"),
    case(
        "bootstrap, 1,000 cases of R-squared, cats",
        CATS,
        CROSSED,
        resampled("cases", 1000, errors, statistic=lambda m: m.summary().r_squared),
        RSide(r_cases(1000, "summary(s)$r.squared"), R_SE),
        rtol=0.1,
    ),
    case(
        "bootstrap, 1,000 cases of 10 predictions, cats",
        CATS,
        CROSSED,
        Side(
            lambda m: lmpy.bootstrap(m, seed=1).predict(TEN_CATS, type="percentile"),
            lambda out: out.iloc[:, 1:],
        ),
        RSide(f"t(apply({R_PREDICT}$t, 2, quantile, c(0.025, 0.975)))"),
        rtol=0.02,
    ),
    simulation("cats", CATS, CROSSED, 100),
    simulation("1e6 x 3", partial(numeric, 10**6, 3), additive(3), 10),
]
