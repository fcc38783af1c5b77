"""Tests of whether residuals, or any numbers, are Gaussian."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from lmpy.diagnostics.hypothesis_test import HypothesisTest, caller_name, check_residuals
from lmpy.protocol import LocallyLinear, Model, needs, require
from lmpy.smoothers.points import complete_points, read_vector
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError

MAX_SHAPIRO = 5000
_FEWEST = {"shapiro": 3, "lilliefors": 5}
# Lilliefors p-values above 0.1, as quartics in Stephens' modified statistic, highest power
# first, each from its lower limit on. They are fitted to the p-values that R reports.
_LARGE_P_VALUES = (
    (0.5, (-32.355711, 94.029866, -97.490286, 40.662806, -4.901232)),
    (0.302, (81.218052, -138.55152, 80.709644, -19.828315, 2.76773)),
)
# Corrections to the largest weight and the next, as polynomials in 1 / sqrt(n).
_CORRECTIONS = (
    (-2.706056, 4.434685, -2.071190, -0.147981, 0.221157, 0.0),
    (-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0.0),
)


@one_call
@needs()
def normality_test(x: Any, /, method: str | None = None) -> HypothesisTest:
    """Test whether a model's residuals, or any numbers, are Gaussian.

    Parameters
    ----------
    x : fitted model or array_like
        A model's residuals are multiplied by the square roots of its weights. Missing numbers
        are left out.
    method : {"shapiro", "lilliefors"}, optional
        The default is Shapiro-Wilk up to its limit of 5,000 values, and Lilliefors beyond.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> from lmpy import datasets, lm, normality_test
    >>> m = lm("mpg ~ wt + hp", data=datasets.load("mtcars"))
    >>> round(normality_test(m).p_value, 5), round(normality_test(m, "lilliefors").p_value, 4)
    (0.03427, 0.3675)
    """
    check_choice("method", method, (*_FEWEST, None))
    values, name = _sample(x)
    method = method or ("shapiro" if len(values) <= MAX_SHAPIRO else "lilliefors")
    if len(values) < _FEWEST[method]:
        raise LmpyError(f"The {method} test needs {_FEWEST[method]} values, not {len(values)}.")
    values = np.sort(values)
    if values[0] == values[-1]:
        raise LmpyError("The values are all the same, so their normality cannot be tested.")
    values -= values.sum() / len(values)
    values /= values[-1] - values[0]  # so that the squares cannot overflow or vanish
    # Not a dot product: on long data, waking BLAS's threads costs more than the test.
    values /= math.sqrt(np.square(values).sum() / (len(values) - 1))
    return _shapiro(values, name) if method == "shapiro" else _lilliefors(values, name)


def _sample(x: Any) -> tuple[Array, str]:
    if isinstance(x, Model | Mapping):
        x = require(x, LocallyLinear, "normality_test() of a model, unlike one of its residuals,")
        check_residuals(x, "normality_test")
        extract = "residuals" if x.frame.weights is None else "weighted.residuals"
        return x.frame.of_counted(x.weighted_residuals), f"{extract}({caller_name(x)})"
    _, (values,) = complete_points({"x": read_vector("x", x)})
    return values, caller_name(x, "x")


def _shapiro(values: Array, name: str) -> HypothesisTest:
    """W and its p-value, for three or more sorted and centred values.

    These are Royston's approximations (Statistics and Computing 2, 1992). SciPy has the test too,
    but its results part from R's before the eighth digit.
    """
    if len(values) > MAX_SHAPIRO:
        raise LmpyError(
            f"Shapiro-Wilk p-values hold for at most {MAX_SHAPIRO:,} values, not "
            f'{len(values):,}. Use method="lilliefors".'
        )
    weights = _weights(len(values))
    # 1 - W comes from the departures themselves, as W is often very near 1.
    departures = values - weights.dot(values) * weights
    shortfall = float(departures.dot(departures) / values.dot(values))
    p_value = _p_value(shortfall, len(values)) if shortfall else 1.0
    return HypothesisTest("Shapiro-Wilk normality test", name, "W", 1 - shortfall, None, p_value)


def _lilliefors(values: Array, name: str) -> HypothesisTest:
    n = len(values)
    gaps = special.ndtr(values)
    gaps *= n
    gaps -= np.arange(n, dtype=float)
    statistic = float(max(gaps.max(), 1 - gaps.min())) / n
    method = "Lilliefors (Kolmogorov-Smirnov) normality test"
    return HypothesisTest(method, name, "D", statistic, None, _lilliefors_p_value(statistic, n))


def _lilliefors_p_value(statistic: float, n: int) -> float:
    # Dallal and Wilkinson, The American Statistician 40 (1986), which holds below 0.1.
    m = min(n, 100)
    z = statistic * (n / m) ** 0.49 * math.sqrt(m + 2.78019)
    p = math.exp(-7.01256 * z * z + 2.99587 * z - 0.122119 + 0.974598 / math.sqrt(m) + 1.67997 / m)
    if p <= 0.1:
        return p
    modified = statistic * (math.sqrt(n) - 0.01 + 0.85 / math.sqrt(n))
    for lower, quartic in _LARGE_P_VALUES:
        if modified > lower:
            return float(np.polyval(quartic, modified))
    return 1.0


def _weights(n: int) -> Array:
    """Nearly the expected Gaussian order statistics, scaled to unit length."""
    if n == 3:
        return np.array([-1.0, 0.0, 1.0]) / math.sqrt(2)
    lower = special.ndtri(np.arange(0.625, n // 2) / (n + 0.25))
    length = math.sqrt(2 * lower.dot(lower))
    ends = [
        score / length - np.polyval(correction, n**-0.5)
        for score, correction in zip(lower[: 2 if n > 5 else 1].tolist(), _CORRECTIONS)
    ]
    inner = lower[len(ends) :]
    inner *= math.sqrt((0.5 - sum(end * end for end in ends)) / inner.dot(inner))
    lower[: len(ends)] = ends
    return np.concatenate([lower, np.zeros(n % 2), -lower[::-1]])


def _p_value(shortfall: float, n: int) -> float:
    """Exact for three values; for more, a transform of 1 - W is nearly Gaussian."""
    if n == 3:
        return max(0.0, 1 - 6 / math.pi * math.asin(math.sqrt(shortfall)))
    z = math.log(shortfall)
    if n < 12:
        z = -math.log(0.459 * n - 2.273 - z)
        mean = np.polyval((-0.0006714, 0.025054, -0.39978, 0.544), n)
        log_spread = np.polyval((-0.0020322, 0.062767, -0.77857, 1.3822), n)
    else:
        mean = np.polyval((0.0038915, -0.083751, -0.31082, -1.5861), math.log(n))
        log_spread = np.polyval((0.0030302, -0.082676, -0.4803), math.log(n))
    return float(special.ndtr((mean - z) / math.exp(log_spread)))
