"""The checks of `diagnose` that look at the residuals.

A check is flagged only when its effect is both significant and large enough to matter. Where
the worst of several candidates is reported, its p-value is multiplied by their number.
"""

import math
from collections.abc import Iterator

import numpy as np

from lmpy.diagnostics.auxiliary import fit_residuals
from lmpy.diagnostics.deletion import standardized_residuals
from lmpy.diagnostics.findings import SIGNIFICANCE, Finding
from lmpy.diagnostics.normality import normality_test
from lmpy.diagnostics.reset import Power, numeric_predictors
from lmpy.diagnostics.serial import bgtest
from lmpy.expressions.functions.labels import as_labels
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.distributions import chisq_p_value, f_p_value

MIN_CURVED_SHARE = 0.01
MIN_SPREAD_RATIO = 1.25
MIN_SKEWNESS, MIN_KURTOSIS = 0.5, 1.0
MIN_CORRELATION = 0.1
_FIT = "the fit"


def curvature(model: LeastSquares) -> Finding:
    """The square or cube, of the fit or of one predictor, that explains most of the residuals."""
    spec, rows = model.spec, model.frame.rows
    lines = {name: v for name, v in numeric_predictors(model).items() if name in spec.terms.labels}
    powers = [Power.of(values, rows, 2, spec.terms.intercept) for values in lines.values()]
    linear = model.linear_predictor(model.design)
    powers += [Power.of(linear, None, degree, spec.terms.intercept) for degree in (2, 3)]
    shares, names = _shares_explained(model, powers), [*lines, _FIT, _FIT]
    if not (tried := np.count_nonzero(shares >= 0)):
        return Finding.unchecked("the model leaves no curve to test")
    shares, df = np.fmax(shares, 0.0), model.df_residual - 1
    with np.errstate(divide="ignore"):
        p = np.minimum(1.0, tried * f_p_value(df * shares / (1 - shares), 1, df))
    best = (shares >= (1 - 1e-6) * shares.max()).argmax()  # on a tie, name the predictor
    remedies = ("plot({m}, which=1)", *_transformation(model))
    if lines and p[j := shares[: len(lines)].argmax()] < SIGNIFICANCE:
        remedies = (f"update({{m}}, {f'. ~ . + I({names[j]}^2)'!r})", *remedies)
    share, p_value = float(shares[best]), float(p[best])
    detail = f"A curve in {names[best]} would explain {share:.1%} of the residual variance."
    flagged = p_value < SIGNIFICANCE and share >= MIN_CURVED_SHARE
    return Finding(flagged, f"{share:.1%} of residual variance", share, p_value, detail, remedies)


def _shares_explained(model: LeastSquares, columns: list[Power]) -> Array:
    """The share of the residuals that each column alone would explain; NaN if it is spanned."""
    solved, p = fit_residuals(model, columns, model.frame.weights), model.spec.p
    beyond, whole = solved.kept >= p, solved.raw_r[:, p:]
    left = np.square(whole[beyond]).sum(axis=0)
    left[left <= 1e-12 * np.square(whole).sum(axis=0)] = np.nan
    gains = np.square(solved.effects[beyond] @ whole[beyond]) / left
    return np.asarray(np.minimum(gains / model.factorization.rss, 1.0))


def _transformation(model: LeastSquares) -> tuple[str, ...]:
    return ("boxcox({m})",) if model.frame.of_counted(model.frame.y).min() > 0 else ()


def unequal_variance(model: LeastSquares) -> Finding:
    """Koenker's test of the squared residuals against the fit, each predictor and each factor."""
    residuals = standardized_residuals(model)
    usable = np.flatnonzero(np.isfinite(residuals))
    squares = np.square(residuals[usable])
    centred = squares - squares.mean()
    variance, tests = centred @ centred / len(centred), []
    for name, values, is_factor in _candidates(model, usable):
        explained, df = _between_levels(values, centred) if is_factor else _along(values, centred)
        if df and variance > 1e-20:
            # The chi-square's tail underflows on long data, so its z-score ranks the candidates.
            z = (math.cbrt(explained / variance / df) - 1 + 2 / (9 * df)) * math.sqrt(4.5 * df)
            tests.append((z, explained / variance, df, name))
    if not tests:
        return Finding.unchecked("nothing for it to depend on")
    _, statistic, df, worst = max(tests, key=lambda test: test[0])
    p = min(1.0, len(tests) * float(chisq_p_value(statistic, df)))
    values, is_factor = next((v, f) for name, v, f in _candidates(model, usable) if name == worst)
    ratio, where = _spread_ratio(squares, values, is_factor)
    detail = f"The residuals' spread is {ratio:.3g} times as large {where} {worst}."
    remedies = ('summary({m}, vcov="HC3")', *_transformation(model), "plot({m}, which=3)")
    flagged = p < SIGNIFICANCE and ratio >= MIN_SPREAD_RATIO
    return Finding(flagged, f"spread varies {ratio:.3g}-fold", ratio, p, detail, remedies)


def _candidates(model: LeastSquares, usable: Array) -> Iterator[tuple[str, Array, bool]]:
    """What the variance might depend on, one at a time; a factor is given as its codes."""
    frame = model.frame
    rows = slice(None) if len(usable) == len(frame.source.index) else frame.positions[usable]
    for name, values in numeric_predictors(model).items():
        yield name, values[rows], False
    for v, variable in model.spec.variables.items():
        if variable.levels:
            codes = as_labels(frame.values[v]).recoded(variable.levels).codes
            yield model.spec.terms.variables[v].text, codes[rows], True
    fitted = model.fitted_array[usable]
    yield _FIT, fitted, False
    yield "the fit's distance from its mean", np.abs(fitted - fitted.mean()), False


def _along(values: Array, centred: Array) -> tuple[float, int]:
    mean = values.mean()
    spread = values - mean
    size = spread @ spread
    return ((spread @ centred) ** 2 / size, 1) if size > 1e-26 * len(values) * mean**2 else (0.0, 0)


def _between_levels(codes: Array, centred: Array) -> tuple[float, int]:
    counts = np.bincount(codes)
    explained = np.square(np.bincount(codes, centred)) / np.maximum(counts, 1)
    return float(explained.sum()), int(np.count_nonzero(counts)) - 1


def _spread_ratio(squares: Array, values: Array, is_factor: bool) -> tuple[float, str]:
    """The residuals' spread in one outer third of the rows over that in the other."""
    if is_factor:
        values = (np.bincount(values, squares) / np.maximum(np.bincount(values), 1))[values]
    ends = [(len(values) - 1) // 3, len(values) - 1 - (len(values) - 1) // 3]
    low, high = np.partition(values, ends)[ends]
    lower, upper = values <= low, values >= high
    if low == high and not lower.all():  # most rows share one value
        upper &= ~lower
    elif low == high and not upper.all():
        lower &= ~upper
    quiet, noisy = squares[lower].mean(), squares[upper].mean()
    if is_factor:
        where = "in the noisiest as in the quietest levels of"
    else:
        where = "at high as at low values of" if noisy >= quiet else "at low as at high values of"
    quiet, noisy = sorted((quiet, noisy))
    return math.sqrt(noisy / quiet) if quiet else math.inf, where


def non_normality(model: LeastSquares) -> Finding:
    """The skewness and kurtosis of the standardized residuals."""
    residuals = standardized_residuals(model)
    residuals = residuals[np.isfinite(residuals)]
    if len(residuals) < 3 or np.ptp(residuals) < 1e-10:
        return Finding.unchecked("too few distinct residuals")
    p = normality_test(residuals).p_value
    residuals -= residuals.mean()
    squares = residuals * residuals
    variance = squares.mean()
    skewness = float(squares @ residuals / len(squares) / variance**1.5)
    kurtosis = float(squares @ squares / len(squares) / variance**2 - 3)
    shapes = [f"skewed to the {'right' if skewness > 0 else 'left'}"] * (
        abs(skewness) >= MIN_SKEWNESS
    )
    shapes += [f"{'heavy' if kurtosis > 0 else 'light'}-tailed"] * (abs(kurtosis) >= MIN_KURTOSIS)
    detail = f"The residuals are {' and '.join(shapes)}, which most affects prediction intervals."
    remedies = ("plot({m}, which=2)", *_transformation(model), 'bootstrap({m}, "cases")')
    effect = f"skew {skewness:.2f}, excess kurtosis {kurtosis:.2f}"
    return Finding(p < SIGNIFICANCE and bool(shapes), effect, skewness, p, detail, remedies)


def correlation(model: LeastSquares) -> Finding:
    """The correlation of each residual with the one before it, in the order of the rows."""
    residuals = model.frame.of_counted(model.weighted_residuals)
    r = float(residuals[1:] @ residuals[:-1] / (residuals @ residuals))
    p = bgtest(model).p_value
    detail = (
        f"Each residual has correlation {r:.2f} with the one before. If the rows are in order of "
        f"time or place, the standard errors are likely too {'small' if r > 0 else 'large'}."
    )
    flagged = p < SIGNIFICANCE and abs(r) >= MIN_CORRELATION
    remedies = ('summary({m}, vcov="HAC")',)
    return Finding(flagged, f"lag-1 correlation {r:.2f}", r, p, detail, remedies)
