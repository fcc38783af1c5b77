"""Bootstrap intervals, and the p-values that invert them.

Most types read their limits from the quantiles of some sample: the replicates, their mirror
image about the estimate, or their t statistics put back on the estimate's scale. BCa and the
double bootstrap also move the probabilities at which the sample is read.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from scipy import special

from lmpy.inference.summary import has_errors
from lmpy.protocol import ResampledCovariance, offers
from lmpy.resampling.restricted import Restricted, restricted_rule
from lmpy.resampling.run import Run, centre, share_below, spread
from lmpy.resampling.schemes import NoiseScheme, assumes_equal_errors, residual_df
from lmpy.resampling.targets import LinearTarget
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_count
from lmpy.support.errors import LmpyError, listing, warn

IntervalType: TypeAlias = Literal[
    "percentile",
    "basic",
    "normal",
    "studentized",
    "bca",
    "double",
    "symmetric",
    "expanded",
    "restricted",
    "perc",
    "pivotal",
    "norm",
    "stud",
]
_OTHER_NAMES = {"perc": "percentile", "pivotal": "basic", "norm": "normal", "stud": "studentized"}
TYPES = tuple(name for name in get_args(IntervalType) if name not in _OTHER_NAMES)
_INNER_FOR_ERRORS, _INNER_FOR_TAILS = 50, 250
# A resample of one distinct row in each group has a standard error of rounding noise, and no t.
_DEGENERATE = 1e-5
# Imposing each null costs a further factor of p, and on more rows than this covers no better.
_MOST_RESTRICTED_ROWS = 2000
# The jackknife can overstate the spread of a statistic that is not smooth without limit.
_MAX_JACKKNIFE_RATIO = 1.5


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


Rule: TypeAlias = Quantiles | Normal | Restricted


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


def default_type(run: Run) -> str:
    """The type that comes nearest to its level, among those that need no inner bootstrap."""
    scheme, model = run.scheme, run.scheme.model
    is_long = not scheme.units.are_clusters and scheme.units.count > _MOST_RESTRICTED_ROWS
    if _can_restrict(run) and not is_long:
        return "restricted"
    if run.has_formula and (run.closed_form or model.is_correlated):
        return "expanded" if scheme.units.are_clusters else "symmetric"
    # Coefficients that jump from sample to sample, or tie at zero, have no influence values.
    smooth = has_errors(model)
    return "expanded" if smooth or not isinstance(run.target, LinearTarget) else "percentile"


def _can_restrict(run: Run) -> bool:
    return run.closed_form and isinstance(run.scheme, NoiseScheme) and run.scheme.method == "wild"


def type_name(type: str | None, run: Run) -> str:
    """The type's full name, or the run's default. R's abbreviations are accepted."""
    if type is None:
        return default_type(run)
    name = _OTHER_NAMES.get(type, type.lower()) if isinstance(type, str) else type
    check_choice("type", name, TYPES)
    return name


def build_rule(run: Run, values: Array, type: str, inner: int | None) -> Rule:
    """The rule of one of `TYPES`, given the run's replicates."""
    estimate = run.target.estimate
    if inner is not None:
        check_count("inner", inner, 2)
        if type not in ("studentized", "symmetric", "double"):
            raise LmpyError('inner= is for the types "studentized", "symmetric" and "double".')
    if type == "percentile":
        return Quantiles(values)
    if type == "basic":
        return Quantiles(2 * estimate - values)
    if type == "normal":
        return Normal(2 * estimate - centre(values), spread(values))
    if type in ("studentized", "symmetric"):
        return _studentized(run, values, type == "symmetric", inner or _INNER_FOR_ERRORS)
    if type == "restricted":
        return _restricted(run)
    if type == "expanded":
        return _expanded(run, values)
    if type == "bca":
        return _bca(run, values)
    shares = run.calibration(inner or _INNER_FOR_TAILS)
    return Quantiles(
        values,
        lambda tails: quantiles(shares, tails),
        lambda ends: np.array([share_below(shares, end) for end in ends]),
    )


def _studentized(run: Run, values: Array, symmetric: bool, inner: int) -> Quantiles:
    """The replicates' t statistics; for a symmetric interval, each with both signs."""
    estimate = run.target.estimate
    each, own = run.standard_errors(symmetric, inner)
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.where(each > _DEGENERATE * own, (values - estimate) * (own / each), np.nan)
    steps[:, spread(values) == 0] = 0.0
    return Quantiles(estimate - (np.vstack([steps, -steps]) if symmetric else steps))


def _restricted(run: Run) -> Restricted:
    scheme, target = run.scheme, run.target
    if not _can_restrict(run):
        raise LmpyError(
            'type="restricted" is for the method "wild", and the coefficients or predictions of '
            "a least-squares fit."
        )
    assert isinstance(scheme, NoiseScheme) and isinstance(target, LinearTarget)
    return restricted_rule(scheme, run.batches(), target.estimate, target.loadings(scheme.model))


def tails_of(level: float) -> Array:
    """The probabilities at the two ends of an interval."""
    return np.array([1 - level, 1 + level]) / 2


def warn_of_limits(names: Any, limits: Array, extreme: Array) -> None:
    """Say which limits lie beyond what the replicates can show."""
    if extreme.any():
        warn(
            f"A limit of {listing(names[extreme])} is the most extreme replicate, so the interval "
            "is too short for its level. Raise b."
        )
    if (unbounded := np.isinf(limits).any(axis=0)).any():
        warn(
            f"The interval of {listing(names[unbounded])} is unbounded: there are too few "
            "clusters or resamples to reject any value at this level."
        )


def _bca(run: Run, values: Array) -> Quantiles:
    """Efron's BCa interval, with the acceleration from the jackknife."""
    acceleration = 0.0 if run.is_symmetric else acceleration_of(run.influence())
    bias = special.ndtri(_share_under(values, run.target.estimate))
    return _accelerated(values, bias, acceleration)


def _expanded(run: Run, values: Array) -> Quantiles:
    """BCa, stretched about its middle for a spread that is too small and is itself uncertain.

    The stretch is from the normal's quantiles to those of t (Hesterberg, The American
    Statistician 69, 2015), and from the bootstrap's standard error up to the jackknife's. The
    degrees of freedom are Satterthwaite's, from the spread of the squared influence values.
    """
    scheme, model, estimate = run.scheme, run.scheme.model, run.target.estimate
    df: Any = max(1, min(residual_df(model), scheme.units.count - 1))
    count = np.maximum(np.isfinite(values).sum(axis=0), 1)
    bias: Any = special.ndtri(_share_under(values, estimate, margin=1 / (count + 1)))
    acceleration: Any = 0.0
    ratio: Any = 1.0
    if offers(model, ResampledCovariance):  # it jumps as rows go, so neither can be measured
        bias = 0.0
    elif not (model.is_correlated or (run.is_symmetric and assumes_equal_errors(scheme))):
        influence = run.influence()
        acceleration = acceleration_of(influence)
        if not assumes_equal_errors(scheme):
            squares = np.square(influence - influence.mean(axis=0))
            with np.errstate(divide="ignore", invalid="ignore"):
                df = np.fmin(df, 2 * len(squares) * squares.mean(axis=0) ** 2 / squares.var(axis=0))
                ratio = np.sqrt((len(squares) - 1) * squares.mean(axis=0)) / spread(values)
            ratio = np.clip(np.nan_to_num(ratio), 1, _MAX_JACKKNIFE_RATIO)
    rule = _accelerated(
        np.sort(np.where(np.isfinite(values), values, np.nan), 0), bias, acceleration
    )
    shares = np.minimum(np.arange(1, len(values) + 1)[:, None], count) / (count + 1)
    tails = np.clip(0.5 - np.abs(rule.restore(shares) - 0.5), 1e-9, 0.499)
    middle = quantiles(values, rule.adjust(np.full((1, values.shape[1]), 0.5)))
    stretch = ratio * special.stdtrit(df, tails) / special.ndtri(tails)
    rule.sample = middle + (rule.sample - middle) * stretch
    return rule


def acceleration_of(influence: Array) -> Array:
    """BCa's acceleration: a sixth of the skewness of the jackknife's influence values."""
    size = np.linalg.norm(influence, axis=0)
    return np.asarray(((influence / np.where(size > 0, size, 1)) ** 3).sum(axis=0) / 6)


def _share_under(values: Array, estimate: Array, margin: Array | None = None) -> Array:
    """The share of the replicates below the estimate. Without a `margin`, 0 and 1 are NaN."""
    count = np.isfinite(values).sum(axis=0)
    # A resample that repeats the data differs from the estimate only by rounding.
    gaps = np.where(np.abs(values - estimate) <= 1e-10 * spread(values), 0.0, values - estimate)
    share = ((gaps < 0).sum(axis=0) + (gaps == 0).sum(axis=0) / 2) / np.maximum(count, 1)
    if margin is None:
        return np.where((share == 0) | (share == 1), np.nan, share)
    return np.asarray(np.clip(share, margin, 1 - margin))


def _accelerated(values: Array, bias: Any, acceleration: Any) -> Quantiles:
    def bend(z: Array, by: Array) -> Array:
        """z / (1 - by z), which is infinite from its pole onwards."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(np.isinf(z), z, z / np.maximum(1 - by * z, 0.0))

    return Quantiles(
        values,
        lambda tails: special.ndtr(bias + bend(bias + special.ndtri(tails), acceleration)),
        lambda ends: special.ndtr(bend(special.ndtri(ends) - bias, -acceleration) - bias),
    )
