"""Rules that give an interval's limits, and the tail probabilities that invert them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from lmpy.resampling.run import spread
from lmpy.support.arrays import Array


def _unchanged(probabilities: Array) -> Array:
    return probabilities


@dataclass(eq=False)
class Quantiles:
    """Limits read from each column of `sample`, at probabilities that `adjust` moves."""

    sample: Array
    adjust: Callable[[Array], Array] = _unchanged
    restore: Callable[[Array], Array] = _unchanged

    def limits(self, tails: Array) -> tuple[Array, Array]:
        """A row of limits for each probability, and which columns ran out of replicates."""
        wanted = self.adjust(tails[:, None] + np.zeros(self.sample.shape[1]))
        count = np.isfinite(self.sample).sum(axis=0)
        extreme = (np.minimum(wanted, 1 - wanted) * (count + 1) < 1 - 1e-9).any(axis=0)
        return quantiles(self.sample, wanted), extreme & (spread(self.sample) > 0)

    def tail(self, null: Array) -> Array:
        """The smaller of the probabilities on the two sides of `null`."""
        count = np.isfinite(self.sample).sum(axis=0)
        below, above = (self.sample <= null).sum(axis=0), (self.sample >= null).sum(axis=0)
        ends = self.restore(np.array([below + 1, count - above]) / (count + 1))
        smaller = np.maximum(np.minimum(ends[0], 1 - ends[1]), 1 / (count + 1))
        return np.where(count > 1, smaller, np.nan)


@dataclass(eq=False)
class Normal:
    """Limits from a normal distribution."""

    mean: Array
    sd: Array

    def limits(self, tails: Array) -> tuple[Array, Array]:
        """A row of limits for each probability, and a mask in which no column has run out."""
        return self.mean + special.ndtri(tails)[:, None] * self.sd, np.zeros(len(self.sd), bool)

    def tail(self, null: Array) -> Array:
        """The smaller of the normal probabilities on the two sides of `null`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(special.ndtr(-np.abs(self.mean - null) / self.sd))


def quantiles(sample: Array, probabilities: Array) -> Array:
    """Quantiles of each column's finite values, at a column of probabilities for each.

    Of m values, the k-th is the quantile k / (m + 1). Between them the interpolation is on the
    normal scale, as in Davison and Hinkley and in R's boot.
    """
    finite = np.isfinite(sample)
    count = finite.sum(axis=0)
    ordered = np.sort(np.where(finite, sample, np.nan), axis=0)
    m = np.maximum(count, 2)
    place = np.clip(np.nan_to_num(probabilities) * (m + 1), 1, m)
    k = np.minimum(place.astype(np.intp), m - 1)
    low, at, high = (special.ndtri(rank / (m + 1)) for rank in (k, place, k + 1))
    below, above = (np.take_along_axis(ordered, rank, axis=0) for rank in (k - 1, k))
    limits = below + (at - low) / (high - low) * (above - below)
    return np.where(np.isnan(probabilities) | (count < 2), np.nan, limits)
