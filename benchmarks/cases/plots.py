"""From a fitted model to a PNG file, beside R's graphics.

Both sides draw at the same size. Pictures cannot be compared as numbers, so the answers are not
checked here; the tests in tests/plots compare what is drawn with R.
"""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt

import lmpy
from benchmarks.frames import additive, numeric
from benchmarks.harness import Case, RSide, Side
from benchmarks.sides import nothing
from lmpy import plots

plt.switch_backend("Agg")
ALONE = (560, 400)

# name: lmpy's call, R's call, pixels
PLOTS = {
    "plot(m)": (lmpy.plot, "par(mfrow = c(2, 2)); plot(m)", (800, 640)),
    "residuals": (plots.residuals, "car::residualPlots(m, tests = FALSE)", (800, 640)),
    "residual_lag": (
        plots.residual_lag,
        "e <- resid(m); plot(head(e, -1), e[-1], panel.last = lines(lowess(head(e, -1), e[-1])))",
        ALONE,
    ),
    "residual_map": (
        lambda m: plots.residual_map(m, "x1", "x2"),
        "plot(d$x1, d$x2, pch = 16, col = hcl.colors(64)[cut(resid(m), 64, labels = FALSE)])",
        (640, 440),
    ),
    "lineup": (
        lambda m: plots.lineup(m, n=4, seed=1),
        "par(mfrow = c(2, 2), mar = rep(1, 4)); for (i in 1:4) plot(fitted(m), sample(resid(m)))",
        (400, 340),
    ),
    "histogram": (
        plots.histogram,
        "hist(rstandard(m), 'FD', freq = FALSE); curve(dnorm, add = TRUE)",
        ALONE,
    ),
    "qq": (plots.qq, "car::qqPlot(rstandard(m))", ALONE),
    "pp": (plots.pp, "plot(ppoints(nrow(d)), pnorm(sort(rstandard(m))))", ALONE),
    "leverage": (plots.leverage, "car::infIndexPlot(m, vars = 'hat')", ALONE),
    "rstudent": (plots.rstudent, "car::infIndexPlot(m, vars = 'Studentized')", ALONE),
    "cooks_distance": (plots.cooks_distance, "plot(m, 4)", ALONE),
    "dfbetas": (lambda m: plots.dfbetas(m, "x1"), "car::dfbetasPlots(m, ~ x1)", ALONE),
    "sigma": (plots.sigma, "plot(lm.influence(m, FALSE)$sigma)", ALONE),
    "influence": (plots.influence, "car::influencePlot(m)", ALONE),
    "added_variable": (lambda m: plots.added_variable(m, "x1"), "car::avPlot(m, 'x1')", ALONE),
    "component_residual": (
        lambda m: plots.component_residual(m, "x1"),
        "termplot(m, terms = 'x1', partial.resid = TRUE, smooth = panel.smooth)",
        ALONE,
    ),
    "pairs": (lambda d: plots.pairs("~ y + x1", d), "pairs(~ y + x1, d)", (480, 480)),
    "fitted_curve": (
        plots.fitted_curve,
        "new <- data.frame(x1 = seq(-3, 5, length = 200), x2 = 2, x3 = 3); plot(d$x1, d$y); "
        "for (kind in c('confidence', 'prediction')) "
        "matlines(new$x1, predict(m, new, interval = kind))",
        ALONE,
    ),
    "boxcox": (
        lambda m: plots.boxcox(m.update("exp(y / 9) ~ .")),
        "MASS::boxcox(update(m, exp(y / 9) ~ .))",
        ALONE,
    ),
}


def to_png(draw: Callable, formula: str | None) -> Side:
    """Draw a fresh fit of the formula, or without one the data, and write the PNG to memory."""

    def prepare(d):
        plt.close("all")
        return lmpy.lm(formula, d) if formula else d

    return Side(lambda subject: draw(subject).savefig(io.BytesIO()), nothing, prepare)


def case(name: str, n: int, p: int = 3, peer: bool = True) -> Case:
    """One plot of a model that has not yet computed its leverages."""
    ours, theirs, (width, height) = PLOTS[name]
    formula = additive(p)
    r = f"png(tempfile(), {width}, {height}); {theirs}; dev.off()"
    return Case(
        f"{name} to PNG, {n:,} x {p}",
        partial(numeric, n, p),
        to_png(ours, None if name == "pairs" else formula),
        {"R": RSide(r, "0", f"m <- lm({formula}, d)")} if peer else {},
        rtol=None,
    )


def over_an_empty_figure(n: int, p: int) -> Case:
    """plot(m) may take half as long again as matplotlib's four panels with nothing in them."""
    own = case("plot(m)", n, p, peer=False)
    empty = {"empty figure": to_png(lambda m: plt.subplots(2, 2, figsize=(8, 6.4))[0], additive(p))}
    return replace(own, python=empty, goal=1 / 1.5)


CASES = [
    over_an_empty_figure(32, 2),
    # The goal here is a time, under three seconds, so it runs without R.
    case("plot(m)", 10**6, 20, peer=False),
    *(case(name, 200) for name in ("plot(m)", "residuals", "qq")),
    *(case(name, 50_000) for name in PLOTS),
]
