"""From a fitted model to a PNG file, beside R's graphics.

Both sides draw at the same size. Pictures cannot be compared as numbers, so the answers are not
checked here; the tests in tests/plots compare what is drawn with R.
"""

from dataclasses import replace
from functools import partial

from benchmarks.frames import additive, numeric
from benchmarks.harness import Case, Side

PYTHON_SETUP = (
    "import io, matplotlib; matplotlib.use('Agg'); import matplotlib.pyplot as plt; "
    "plt.close('all'); m = lm({formula!r}, d)"
)
ALONE = (560, 400)

# name: lmpy's call, R's call, pixels
PLOTS = {
    "plot(m)": ("plot(m)", "par(mfrow = c(2, 2)); plot(m)", (800, 640)),
    "residuals": ("residuals(m)", "car::residualPlots(m, tests = FALSE)", (800, 640)),
    "residual_lag": (
        "residual_lag(m)",
        "e <- resid(m); plot(head(e, -1), e[-1], panel.last = lines(lowess(head(e, -1), e[-1])))",
        ALONE,
    ),
    "residual_map": (
        "residual_map(m, 'x1', 'x2')",
        "plot(d$x1, d$x2, pch = 16, col = hcl.colors(64)[cut(resid(m), 64, labels = FALSE)])",
        (640, 440),
    ),
    "lineup": (
        "lineup(m, n=4, seed=1)",
        "par(mfrow = c(2, 2), mar = rep(1, 4)); for (i in 1:4) plot(fitted(m), sample(resid(m)))",
        (400, 340),
    ),
    "histogram": (
        "histogram(m)",
        "hist(rstandard(m), 'FD', freq = FALSE); curve(dnorm, add = TRUE)",
        ALONE,
    ),
    "qq": ("qq(m)", "car::qqPlot(rstandard(m))", ALONE),
    "pp": ("pp(m)", "plot(ppoints(nrow(d)), pnorm(sort(rstandard(m))))", ALONE),
    "leverage": ("leverage(m)", "car::infIndexPlot(m, vars = 'hat')", ALONE),
    "rstudent": ("rstudent(m)", "car::infIndexPlot(m, vars = 'Studentized')", ALONE),
    "cooks_distance": ("cooks_distance(m)", "plot(m, 4)", ALONE),
    "dfbetas": ("dfbetas(m, 'x1')", "car::dfbetasPlots(m, ~ x1)", ALONE),
    "sigma": ("sigma(m)", "plot(lm.influence(m, FALSE)$sigma)", ALONE),
    "influence": ("influence(m)", "car::influencePlot(m)", ALONE),
    "added_variable": ("added_variable(m, 'x1')", "car::avPlot(m, 'x1')", ALONE),
    "component_residual": (
        "component_residual(m, 'x1')",
        "termplot(m, terms = 'x1', partial.resid = TRUE, smooth = panel.smooth)",
        ALONE,
    ),
    "pairs": ("pairs('~ y + x1', d)", "pairs(~ y + x1, d)", (480, 480)),
    "fitted_curve": (
        "fitted_curve(m)",
        "new <- data.frame(x1 = seq(-3, 5, length = 200), x2 = 2, x3 = 3); plot(d$x1, d$y); "
        "for (kind in c('confidence', 'prediction')) "
        "matlines(new$x1, predict(m, new, interval = kind))",
        ALONE,
    ),
    "boxcox": (
        "boxcox(update(m, 'exp(y / 9) ~ .'))",
        "MASS::boxcox(update(m, exp(y / 9) ~ .))",
        ALONE,
    ),
}


def case(name: str, n: int, p: int = 3, peer: bool = True) -> Case:
    """One plot of a model that has not yet computed its leverages."""
    ours, theirs, (width, height) = PLOTS[name]
    formula = additive(p)
    r = f"png(tempfile(), {width}, {height}); {theirs}; dev.off()"
    return Case(
        f"{name} to PNG, {n:,} x {p}",
        partial(numeric, n, p),
        Side(f"lmpy.plots.{ours}.savefig(io.BytesIO())", "0", PYTHON_SETUP.format(formula=formula)),
        {"R": Side(r, "0", f"m <- lm({formula}, d)")} if peer else {},
        rtol=None,
    )


EMPTY = "plt.subplots(2, 2, figsize=(8, 6.4))[0].savefig(io.BytesIO())"


def over_an_empty_figure(n: int, p: int) -> Case:
    """plot(m) may take half as long again as matplotlib's four panels with nothing in them."""
    own = case("plot(m)", n, p, peer=False)
    empty = {"empty figure": Side(EMPTY, "0", own.lmpy.setup)}
    return replace(own, python=empty, goal=1 / 1.5)


CASES = [
    over_an_empty_figure(32, 2),
    # The goal here is a time, under three seconds, so it runs without R.
    case("plot(m)", 10**6, 20, peer=False),
    *(case(name, 200) for name in ("plot(m)", "residuals", "qq")),
    *(case(name, 50_000) for name in PLOTS),
]
