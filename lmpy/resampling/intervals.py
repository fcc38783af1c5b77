"""Bootstrap intervals, and the p-values that invert them.

Every type but the normal reads its limits from the quantiles of some sample: the replicates,
their mirror image about the estimate, or their t statistics put back on the estimate's scale.
BCa and the double bootstrap also move the probabilities at which the sample is read.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from lmpy.resampling.run import Run, centre, share_below, spread
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_count
from lmpy.support.errors import LmpyError, listing, warn

TYPES = ("percentile", "basic", "normal", "studentized", "bca", "double")
_OTHER_NAMES = {"perc": "percentile", "pivotal": "basic", "norm": "normal", "stud": "studentized"}
_INNER_FOR_ERRORS, _INNER_FOR_TAILS = 50, 250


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
        return np.where(count > 1, np.minimum(ends[0], 1 - ends[1]), np.nan)


@dataclass(eq=False)
class Normal:
    """Limits from a normal distribution."""

    mean: Array
    sd: Array

    def limits(self, tails: Array) -> tuple[Array, Array]:
        """As for `Quantiles`."""
        return self.mean + special.ndtri(tails)[:, None] * self.sd, np.zeros(len(self.sd), bool)

    def tail(self, null: Array) -> Array:
        """As for `Quantiles`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(special.ndtr(-np.abs(self.mean - null) / self.sd))


def type_name(type: str) -> str:
    """The type's full name; R's abbreviations are accepted."""
    name = _OTHER_NAMES.get(type, type.lower()) if isinstance(type, str) else type
    check_choice("type", name, TYPES)
    return name


def build_rule(run: Run, values: Array, type: str, inner: int | None) -> Quantiles | Normal:
    """The rule of one of `TYPES`, given the run's replicates."""
    estimate = run.target.estimate
    if inner is not None:
        check_count("inner", inner, 2)
        if type not in ("studentized", "double"):
            raise LmpyError('inner= is for the types "studentized" and "double".')
    if type == "percentile":
        return Quantiles(values)
    if type == "basic":
        return Quantiles(2 * estimate - values)
    if type == "normal":
        return Normal(2 * estimate - centre(values), spread(values))
    if type == "studentized":
        ratios, errors = run.studentized(inner or _INNER_FOR_ERRORS)
        with np.errstate(invalid="ignore"):
            return Quantiles(estimate - errors * ratios)
    if type == "bca":
        return _accelerated(values, estimate, run.acceleration())
    shares = run.calibration(inner or _INNER_FOR_TAILS)
    return Quantiles(
        values,
        lambda tails: quantiles(shares, tails),
        lambda ends: np.array([share_below(shares, end) for end in ends]),
    )


def _accelerated(values: Array, estimate: Array, acceleration: Array) -> Quantiles:
    count = np.isfinite(values).sum(axis=0)
    # A resample that repeats the data differs from the estimate only by rounding.
    gaps = np.where(np.abs(values - estimate) <= 1e-10 * spread(values), 0.0, values - estimate)
    below = (gaps < 0).sum(axis=0) + (gaps == 0).sum(axis=0) / 2
    one_sided = (below == 0) | (below == count)
    bias = special.ndtri(np.where(one_sided, np.nan, below / np.maximum(count, 1)))

    def bend(z: Array, by: Array) -> Array:
        """z / (1 - by z), which is infinite from its pole onwards."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(np.isinf(z), z, z / np.maximum(1 - by * z, 0.0))

    return Quantiles(
        values,
        lambda tails: special.ndtr(bias + bend(bias + special.ndtri(tails), acceleration)),
        lambda ends: special.ndtr(bend(special.ndtri(ends) - bias, -acceleration) - bias),
    )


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


def tails_of(level: float) -> Array:
    """The probabilities at the two ends of an interval."""
    return np.array([1 - level, 1 + level]) / 2


def warn_of_extremes(names: Any) -> None:
    """Say which limits lie beyond what the replicates can show."""
    if len(names):
        warn(
            f"A limit of {listing(names)} is the most extreme replicate, so the interval is too "
            "short for its level. Raise b."
        )
