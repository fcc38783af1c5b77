"""The Shapiro-Wilk test, by Royston's approximations (Statistics and Computing 2, 1992).

SciPy has it too, but its results part from R's before the eighth digit, and it is slower.
"""

import math

import numpy as np
from scipy import special

from lmpy.support.arrays import Array

# Corrections to the largest weight and the next, as polynomials in 1 / sqrt(n).
_CORRECTIONS = (
    (-2.706056, 4.434685, -2.071190, -0.147981, 0.221157, 0.0),
    (-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0.0),
)


def shapiro_wilk(values: Array) -> tuple[float, float]:
    """W and its p-value, for three or more sorted and centred values."""
    weights = _weights(len(values))
    # 1 - W comes from the departures themselves, as W is often very near 1.
    departures = values - weights.dot(values) * weights
    shortfall = float(departures.dot(departures) / values.dot(values))
    return 1 - shortfall, _p_value(shortfall, len(values)) if shortfall else 1.0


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
