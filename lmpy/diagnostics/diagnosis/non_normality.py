"""Whether the errors are far enough from Gaussian to matter."""

import numpy as np

from lmpy.diagnostics.diagnosis.evidence import Evidence, Residuals
from lmpy.diagnostics.diagnosis.findings import SIGNIFICANCE, Finding
from lmpy.diagnostics.normality import normality_test
from lmpy.support.arrays import Array

MIN_SKEWNESS, MIN_KURTOSIS = 0.5, 1.0
_FEWEST = 5


def non_normality(evidence: Evidence, residuals: Residuals, spread: Array) -> Finding:
    """The skewness and kurtosis of the standardized residuals, each divided by its `spread`."""
    values, count = _independent(evidence, residuals, spread)
    if count < _FEWEST:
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
