"""Whether the errors share one Gaussian distribution: in their spread, and in their shape.

The spread may change with the fit, a predictor or the weights, in any pattern. So the sizes of the
standardized residuals are compared across a factor's levels, or across bins of a number's ranks
(Levene's test, and Neyman's smooth form of it). A row counts as one less its leverage, since
residuals that share a coefficient repeat each other: those of a pair are equal.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lmpy.diagnostics.diagnosis.evidence import (
    FIT,
    SIGNIFICANCE,
    Evidence,
    Finding,
    Predictor,
    Residuals,
    fitted_predictor,
    predictors_of,
    varies,
)
from lmpy.diagnostics.normality import normality_test
from lmpy.diagnostics.variance import suitable_sandwich
from lmpy.protocol import LocallyLinear
from lmpy.support.arrays import Array
from lmpy.support.distributions import chisq_p_value, f_p_value

MIN_RATIO = 1.25
_BINS = 24
# The degree of a polynomial in the ranks, and the residual degrees of freedom that it needs.
_DEGREES = {1: 4, 2: 12, 4: 40, _BINS - 1: 200}
_PRIOR_ROWS = 2
MIN_SKEWNESS, MIN_KURTOSIS = 0.5, 1.0
_FEWEST_RESIDUALS = 5


@dataclass(eq=False)
class Pattern:
    """The fitted size of the residuals in each bin of a variable, which `edges` divide."""

    along: Predictor
    edges: Array | None
    sizes: Array
    degree: int
    share: float
    p_value: float

    def bins(self, values: Array) -> Array:
        """The bin of each value."""
        return values if self.edges is None else self.edges.searchsorted(values, "right")

    def on_rows(self, fit: LocallyLinear) -> Array:
        """The size for each row of a fit, as a multiple of the usual one."""
        along = next(x for x in _variables(fit, predictors_of(fit)) if x.name == self.along.name)
        return np.asarray(self.sizes[self.bins(along.values)])


def unequal_variance(evidence: Evidence, residuals: Residuals) -> tuple[Finding, Pattern | None]:
    """The finding, and the spread along the variable that it flags, bin by bin."""
    sizes, weights = np.abs(residuals.standardized), residuals.slack
    variables = _variables(evidence.fit, evidence.predictors)
    varied = np.ptp(sizes[weights > 0]) > 1e-8
    patterns = [pattern for x in variables if varied for pattern in _patterns(x, sizes, weights)]
    if not patterns:
        return Finding.unchecked("nothing for it to depend on"), None
    # P-values underflow on long data. On a tie the predictor comes before the fit.
    best = min(patterns, key=lambda one: (float(f"{one.p_value:.6g}"), -round(one.share, 6)))
    p = min(1.0, len(patterns) * best.p_value)
    bins = best.bins(best.along.values)
    ratio = _ratio(best.sizes, np.bincount(bins, weights), np.bincount(bins, weights * sizes**2))
    flagged = p < SIGNIFICANCE and ratio >= MIN_RATIO
    detail = f"The residuals' spread is {ratio:.3g} times as large {_where(best)}."
    remedies = _remedies(evidence, patterns)
    finding = Finding(flagged, f"spread varies {ratio:.3g}-fold", ratio, p, detail, remedies)
    usual = np.average(sizes, weights=weights)
    totals = np.bincount(bins, weights * sizes / usual, len(best.sizes))
    rows = np.bincount(bins, weights, len(best.sizes))
    best.sizes = (totals + _PRIOR_ROWS) / (rows + _PRIOR_ROWS)
    return finding.allowed_if(evidence.allows_spread), best if flagged else None


def _variables(fit: LocallyLinear, predictors: list[Predictor]) -> list[Predictor]:
    weights = fit.frame.every_weight
    overall = fitted_predictor(fit) if len(predictors) > 1 or fit.rank > 2 else []
    return [*predictors, *overall, *([Predictor("the weights", weights)] * varies(weights))]


def _patterns(x: Predictor, sizes: Array, weights: Array) -> Iterator[Pattern]:
    edges = None if x.levels else _edges(x.values)
    bins = x.values if edges is None else edges.searchsorted(x.values, "right")
    df = weights.sum()
    centred = sizes - weights @ sizes / df
    rows, sums = (np.bincount(bins, v, x.levels) for v in (weights, weights * centred))
    total, used = weights @ np.square(centred), rows > 1e-6
    roots, levels = np.sqrt(rows[used]), int(used.sum())
    means = sums[used] / roots
    degrees = {min(degree, levels - 1) for degree, needed in _DEGREES.items() if df >= needed}
    if edges is not None:
        ranks = (np.cumsum(rows) - rows / 2)[used] / df
        basis = np.linalg.qr(np.vander(ranks, min(levels, 5), increasing=True) * roots[:, None])[0]
    for degree in sorted(({levels - 1} if edges is None else degrees) - {0, -1}):
        fitted = means
        if degree < levels - 1:
            fitted = basis[:, : degree + 1] @ (means @ basis[:, : degree + 1])
        values, share = np.zeros(len(rows)), min(float(fitted @ fitted / total), 1.0)
        values[used] = fitted / roots
        yield Pattern(x, edges, values, degree, share, _p_value(share, degree, df))


def _edges(values: Array) -> Array:
    """Bins of equal counts that never part ties, nor values that differ only by rounding."""
    ordered = np.sort(values)
    gaps = np.flatnonzero(np.diff(ordered) > 1e-12 * (ordered[-1] - ordered[0]))
    if len(gaps) >= _BINS:
        wanted = np.arange(1, _BINS) * len(values) // _BINS - 1
        gaps = np.unique(gaps[np.minimum(gaps.searchsorted(wanted), len(gaps) - 1)])
    return np.asarray(ordered[gaps] / 2 + ordered[gaps + 1] / 2)


def _p_value(share: float, degree: int, df: float) -> float:
    """By F, unless the levels are so small that they leave little variation within them."""
    within = df - 1 - degree
    if within < max(3, df / 4):
        return float(chisq_p_value(df * share, degree))
    return float(f_p_value(share / degree / max(1 - share, 1e-12) * within, degree, within))


def _ratio(fitted: Array, rows: Array, squares: Array) -> float:
    """The spread in the third of the rows where it is fitted largest, over that where smallest."""
    spreads, order = [], np.argsort(fitted[: len(rows)], kind="stable")
    for bins in (order, order[::-1]):
        before = np.cumsum(rows[bins]) - rows[bins] / 2
        first = np.flatnonzero(rows[bins] > 1e-6)[0]
        third = bins[: max(first + 1, np.count_nonzero(before <= rows.sum() / 3))]
        spreads.append(squares[third].sum() / rows[third].sum())
    quiet, noisy = sorted(spreads)
    return math.sqrt(noisy / quiet) if quiet else math.inf


def _where(pattern: Pattern) -> str:
    name, sizes = pattern.along.name, pattern.sizes
    if pattern.edges is None:
        return f"in the noisiest as in the quietest levels of {name}"
    low, middle, high = (part.mean() for part in np.array_split(np.repeat(sizes, 3), 3))
    slack = abs(high - low) / 4
    if abs(high - low) < np.ptp(sizes) / 4 and abs(middle - (low + high) / 2) < np.ptp(sizes) / 4:
        return f"at some values of {name} as at others"
    if middle < min(low, high) - slack:
        return f"at the ends of {name} as in its middle"
    if middle > max(low, high) + slack:
        return f"in the middle of {name} as at its ends"
    return f"at {'high as at low' if high > low else 'low as at high'} values of {name}"


def _remedies(evidence: Evidence, patterns: list[Pattern]) -> tuple[str, ...]:
    """Box-Cox is offered only where it can help, which is where spread follows the mean."""
    type = suitable_sandwich(evidence.fit)
    least = min(pattern.p_value for pattern in patterns)
    alone = len(evidence.predictors) == 1
    trends = [one for one in patterns if one.degree == 1 and (alone or one.along.name == FIT)]
    follows = evidence.suits_boxcox and any(one.p_value <= math.sqrt(least) for one in trends)
    return (f'summary({{m}}, vcov="{type}")', *["boxcox({m})"] * follows, "plot({m}, which=3)")


def non_normality(evidence: Evidence, residuals: Residuals, spread: Array) -> Finding:
    """The skewness and kurtosis of the standardized residuals, each divided by its `spread`."""
    values, count = _independent(evidence, residuals, spread)
    if count < _FEWEST_RESIDUALS:
        return Finding.unchecked("too few distinct residuals")
    # Residuals repeat each other, so the test is given only as many as are independent.
    tested = np.sort(values)[((np.arange(count) + 0.5) * len(values) / count).astype(np.intp)]
    if np.ptp(tested) < 1e-10:
        return Finding.unchecked("too few distinct residuals")
    p = normality_test(tested).p_value
    values = (values - values.mean()) / values.std()
    squares = np.square(values)
    skewness, kurtosis = float(squares @ values / len(values)), float(np.square(squares).mean() - 3)
    skewed, tailed = abs(skewness) >= MIN_SKEWNESS, abs(kurtosis) >= MIN_KURTOSIS
    shapes = [f"skewed to the {'right' if skewness > 0 else 'left'}"] * skewed
    shapes += [f"{'heavy' if kurtosis > 0 else 'light'}-tailed"] * tailed
    detail = f"The residuals are {' and '.join(shapes)}, which most affects prediction intervals."
    remedies = ['bootstrap({m}, "residuals").predict(interval="prediction")']
    remedies *= bool(np.ptp(spread) == 0)  # resampled residuals have one spread for every row
    remedies += ["boxcox({m})"] * (skewed and evidence.suits_boxcox)
    effect = f"skew {skewness:.2f}, excess kurtosis {kurtosis:.2f}"
    size, flagged = kurtosis if tailed and not skewed else skewness, skewed or tailed
    calls = (*remedies, "plot({m}, which=2)")
    return Finding(p < SIGNIFICANCE and flagged, effect, size, p, detail, calls)


def _independent(evidence: Evidence, residuals: Residuals, spread: Array) -> tuple[Array, int]:
    """The residuals without what a cluster shares, and how many are free."""
    usable = residuals.slack > 0
    values, count = (residuals.standardized / spread)[usable], residuals.df
    if evidence.clusters is not None:
        codes = evidence.clusters[usable]
        sizes = np.bincount(codes)
        within, shared = values - np.bincount(codes, values)[codes] / sizes[codes], sizes[codes] > 1
        if shared.mean() > 0.5:
            values = within[shared] / np.sqrt(1 - 1 / sizes[codes][shared])
            count = min(count, int(usable.sum() - np.count_nonzero(sizes)))
    return values, min(count, len(values))
