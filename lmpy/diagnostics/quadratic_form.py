"""The distribution of a weighted sum of independent chi-square variables of one df.

The moment generating function is inverted along a vertical line through its saddle point, where
the integrand does not cancel, so a small tail area keeps its relative accuracy. Substituting a
hyperbolic sine makes the integrand decay exponentially, and the trapezoid rule converge as fast.
"""

import numpy as np

from lmpy.support.arrays import Array

_STEP = 0.125
_BLOCK = np.arange(40) * _STEP
_SHARES = 1 / (1 + np.exp(np.linspace(-8, 12, 41)))


def tails_at_zero(weights: Array) -> tuple[float, float]:
    """The probabilities that the sum is below zero and above it."""
    if weights.sum() < 0:
        above, below = tails_at_zero(-weights)
        return below, above
    below = _lower_tail(weights) if weights.min() < 0 else 0.0
    return below, 1 - below


def _lower_tail(weights: Array) -> float:
    candidates = _SHARES / (2 * weights.min())
    log_mgf = -0.5 * np.log1p(-2 * np.multiply.outer(candidates, weights)).sum(axis=1)
    best = (log_mgf - np.log(-candidates)).argmin()
    saddle = candidates[best]
    tilted = 2 * weights / (1 - 2 * saddle * weights)
    width = (tilted @ tilted / 2 + saddle**-2) ** -0.5
    total, start = 0.5 / saddle, 0.0  # the first node has half the weight of the others
    while True:
        u = start + _BLOCK
        t = width * np.sinh(u)
        scaled = np.multiply.outer(t, tilted)
        size = np.exp(-0.25 * np.log1p(scaled * scaled).sum(axis=1)) * np.cosh(u)
        terms = size * np.exp(0.5j * np.arctan(scaled).sum(axis=1)) / -(saddle + 1j * t)
        total += terms.real.sum()
        if not abs(terms[-1]) > 1e-13 * abs(total):
            return float(np.exp(log_mgf[best]) * total * width * _STEP / np.pi)
        start += len(_BLOCK) * _STEP
