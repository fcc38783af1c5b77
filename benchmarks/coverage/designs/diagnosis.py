"""diagnose: how often it is quiet on clean data, finds a fault, and gives advice that mends it."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import lmpy
from benchmarks.coverage.simulation import Design, Method, covers
from lmpy import diagnose, lm

TITLE = "diagnose"
MOSTLY = (0.9, 1.0)


def clean(n, p, groups=0, shuffled=False, weighted=False):
    def draw(rng):
        d = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
        weights = rng.lognormal(0, 1, n) if weighted else np.ones(n)
        d["y"] = d.sum(axis=1) + rng.normal(size=n) / np.sqrt(weights)
        if groups:
            codes = rng.integers(groups, size=n) if shuffled else np.arange(n) * groups // n
            d["g"] = pd.Categorical(codes)
        return lm("y ~ .", d, weights=weights)

    return draw


def planted(truth, formula="y ~ x + u + v", n=200):
    def draw(rng):
        d = pd.DataFrame(rng.uniform(-1, 1, (n, 3)), columns=list("xuv"))
        d = d.assign(e=rng.normal(size=n), skewed=rng.exponential(size=n), first=d.index == 0)
        return lm(formula, d.eval(f"y = {truth}"))

    return draw


def fan(rng, **request):
    x, z = rng.lognormal(0, 0.7, 200), rng.normal(size=200)
    return lm("y ~ x + z", {"x": x, "z": z, "y": x + z + x * rng.normal(size=200)}, **request)


def series(rng, **request):
    x, errors = lfilter([1], [1, -0.7], rng.normal(size=(2, 300)))[:, 100:]
    return lm("y ~ x", {"x": x, "y": x + errors}, **request)


def firms(rng, **request):
    g = np.repeat(np.arange(20), 15)
    x, errors = rng.normal(size=(2, 20))[:, g] + rng.normal(size=(2, 300))
    return lm("y ~ x", {"g": g, "x": x, "y": x + errors}, **request)


def blocks(rng):
    """Three treatments, each given for a stretch of a series. Each adds 1 to the last."""
    treatment = np.repeat([0, 1, 2], 60)
    errors = lfilter([1], [1, -0.5], rng.normal(size=280))[100:]
    return lm("y ~ factor(g)", {"g": treatment, "y": treatment + errors})


def follow(m, check):
    """What the first remedy for a check gives, or the model if the check is not flagged."""
    remedies = diagnose(m).table.loc[check, "remedies"]
    return eval(remedies[0], vars(lmpy) | {"m": m}) if remedies else m


def then_covers(check, name="x"):
    def succeeds(m):
        result = follow(m, check)
        return covers(lmpy.tidy(result, conf_int=True).set_index("term"), name)

    return Method("its first remedy", succeeds), Method("lm", lambda m: covers(m.confint(), name))


def upper_limit_holds(limits_of):
    """Whether a new error stays below the upper limit of a 95% prediction interval."""

    def succeeds(m):
        limits = limits_of(m)
        seed = int(abs(m.residuals.iloc[0]) * 1e9)
        x = m.model_frame().x.iloc[0]
        return x + np.random.default_rng(seed).exponential() <= limits.upr.iloc[0]

    return succeeds


def resampled_limits(m):
    found = follow(m, "Non-normality")
    return found if isinstance(found, pd.DataFrame) else m.predict(interval="prediction")


def quiet(name, draw, **options):
    method = Method("no flag", lambda m: not diagnose(m).flagged)
    return Design(f"quiet: {name}", draw, method, wanted=MOSTLY, **options)


def finds(name, draw, check, **options):
    method = Method("flagged", lambda m: check in diagnose(m).flagged)
    return Design(f"finds {name}", draw, method, wanted=MOSTLY, **options)


def mends(name, draw, **options):
    method = Method(
        "flag gone", lambda m: "Curvature" not in diagnose(follow(m, "Curvature")).flagged
    )
    return Design(f"remedy for {name}", draw, method, wanted=MOSTLY, **options)


CUBIC, PRODUCT = planted("5 * x**3 + 3 * u + 0.3 * e"), planted("9 * v + 2 * x * u + 0.5 * e")
WAVE = planted("sin(4 * x) + 0.7 * e")
SERIAL, ROUGH = "Correlated residuals", (0.915, 0.985)

DESIGNS = [
    quiet("8 rows, 3 predictors", clean(8, 3), quick=60),
    quiet("20 rows, 3 predictors", clean(20, 3), quick=60),
    quiet("30 rows, 20 predictors", clean(30, 20), quick=30),
    quiet("4 groups of 3", clean(12, 0, 4), quick=60),
    quiet("50 pairs", clean(100, 1, 50), quick=60),
    quiet("100 groups of 3", clean(300, 1, 100)),
    quiet("60 levels in 120 rows, some alone", clean(120, 1, 60, shuffled=True), quick=40),
    quiet("200 weighted rows", clean(200, 3, weighted=True), quick=40),
    quiet("100,000 rows", clean(100_000, 3), share=0.1),
    quiet('a fan, with vcov="HC3"', lambda rng: fan(rng, vcov="HC3"), quick=40),
    quiet('a series, with vcov="HAC"', lambda rng: series(rng, vcov="HAC"), quick=40),
    quiet("firms, with cluster=", lambda rng: firms(rng, cluster="g"), quick=40),
    finds("a cubic", CUBIC, "Curvature"),
    finds("a wave", WAVE, "Curvature"),
    finds("a product", PRODUCT, "Curvature"),
    finds("a bow tie", planted("3 * u + (0.2 + abs(x)) * e"), "Unequal variance", quick=20),
    finds("skewed errors", planted("x + skewed", n=100), "Non-normality"),
    finds("an outlier", planted("x + e + 7 * first", n=40), "Influential rows", quick=20),
    mends("a cubic", CUBIC, quick=20),
    mends("a wave", WAVE),
    mends("a product", PRODUCT),
    Design("remedy for a fan", fan, *then_covers("Unequal variance"), ROUGH),
    Design("remedy for a series", series, *then_covers(SERIAL), ROUGH),
    Design("remedy for firms", firms, *then_covers(SERIAL), ROUGH, share=0.5),
    Design("remedy for treatments in stretches", blocks, *then_covers(SERIAL, "factor(g)1"), ROUGH),
    Design(
        "remedy for skewed errors: upper prediction limit",
        planted("x + skewed", "y ~ x"),
        Method("its first remedy", upper_limit_holds(resampled_limits)),
        Method("lm", upper_limit_holds(lambda m: m.predict(interval="prediction"))),
        (0.965, 0.985),
        share=0.5,
    ),
]
