"""Bootstrap intervals, and the p-values that invert them.

Most types read their limits from the quantiles of some sample: the replicates, their mirror
image about the estimate, or their t statistics put back on the estimate's scale. BCa and the
double bootstrap also move the probabilities at which the sample is read.
"""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from lmpy.protocol import HasCovariance, ResampledCovariance, offers
from lmpy.resampling.bca import bca_rule, expanded_rule
from lmpy.resampling.limit_rules import Normal, Quantiles, quantiles
from lmpy.resampling.noise import NoiseScheme
from lmpy.resampling.restricted import Restricted, restricted_rule
from lmpy.resampling.run import Run, centre, share_below, spread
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


Rule: TypeAlias = Quantiles | Normal | Restricted


def default_type(run: Run) -> str:
    """The type that comes nearest to its level, among those that need no inner bootstrap."""
    scheme, model = run.scheme, run.scheme.model
    is_long = not scheme.units.are_clusters and scheme.units.count > _MOST_RESTRICTED_ROWS
    if _can_restrict(run) and not is_long:
        return "restricted"
    if run.has_formula and (run.closed_form or model.is_correlated):
        return "expanded" if scheme.units.are_clusters else "symmetric"
    # Coefficients that jump from sample to sample, or tie at zero, have no influence values.
    smooth = offers(model, HasCovariance) and not offers(model, ResampledCovariance)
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
        return expanded_rule(run, values)
    if type == "bca":
        return bca_rule(run, values)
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
