"""Finding the estimates that rest on a single cluster or period, and saying so.

When some combination of the columns is zero outside one cluster, the fit makes that cluster's
residuals sum to zero along it. A sandwich then sees none of the noise in that direction. Such a
direction is an eigenvector, with eigenvalue 1, of the cluster's block of the hat matrix.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmpy.covariance.cluster_leverage import Stacks, transposed
from lmpy.covariance.combinations import ONE_CLUSTER, Covariance
from lmpy.covariance.safeguards import MOST_HIDDEN, BlindSpot, Safeguards
from lmpy.protocol import HasScores, require
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution
from lmpy.support.errors import listing
from lmpy.support.threads import ordered_map
from lmpy.support.tuning import ROUGH_LEVERAGE_NOISE

FITTED_EXACTLY = 1 - ROUGH_LEVERAGE_NOISE


def dominated_directions(stacks: Stacks, leverage: float) -> BlindSpot:
    """The directions in which any one cluster has more than this leverage."""
    layout = stacks.rows.layout

    def of_batch(batch: Array) -> tuple[Array, Array]:
        rows = stacks.reduced(batch)[..., : layout.shared]
        values, vectors = np.linalg.eigh(rows @ transposed(rows))
        directions = (transposed(vectors) @ rows)[values > leverage, layout.target].T
        return directions, batch[np.nonzero(values > leverage)[0]]

    found, clusters = map(np.hstack, zip(*ordered_map(of_batch, stacks.batches)))
    return BlindSpot.of_clusters(found, clusters)


def may_be_singular(meat: Array, variance: float) -> bool:
    """Whether a meat may be zero in some direction. A robust fit leaves it only nearly so."""
    if not np.isfinite(meat).all():
        return False
    noise = 1e-6 * np.fmax(meat.diagonal().max(initial=0), variance)
    try:
        np.linalg.cholesky(meat - noise * np.eye(len(meat)))
    except np.linalg.LinAlgError:
        return True
    return False


def null_directions(meat: Array, count: int) -> BlindSpot:
    """Where the meat of `count` clusters is zero, unless they are too few to fill its space.

    This finds the same directions without the clusters' rows.
    """
    values, vectors = np.linalg.eigh(np.nan_to_num(meat))
    is_zero = values <= 1e-13 * values.max(initial=0)
    return BlindSpot(vectors[:, is_zero & (0 < np.count_nonzero(~is_zero) < count / 2)])


def _scaled_up(names: tuple[str, ...]) -> Caution:
    text = (
        f"For {listing(names, 4)}, the standard error is scaled up for the clusters that the model "
        "fits exactly, such as cohorts of one unit. That takes them to be as noisy as the others."
    )
    return Caution("scaled-up error", text, names)


def safeguarded(
    covariance: Covariance,
    spots: Sequence[BlindSpot | None],
    unit: str,
    one_way: tuple[Array, ...] = (),
    expected: Array | None = None,
) -> Covariance:
    """A default covariance with its safeguards, or a named one with only their caution.

    `unit` is what an estimate may rest on, such as "a single cluster of state".
    """
    model, found = covariance.model, tuple(spot for spot in spots if spot is not None)
    if not found and not one_way and expected is None:
        return covariance
    assert covariance.sandwich is not None
    safeguards = Safeguards(found, one_way, expected, require(model, HasScores, "A sandwich").bread)
    solved = model.factorization
    hidden, missed = safeguards.judge(solved.inverse)
    partly = ~hidden & (missed > MOST_HIDDEN)
    names, scaled = (tuple(model.coef_names[solved.kept[mask]]) for mask in (hidden, partly))
    if covariance.sandwich.repair:
        cautions = (*covariance.cautions, *([_scaled_up(scaled)] if scaled else ()))
        covariance = replace(covariance, safeguards=safeguards, cautions=cautions)
        example = f", such as {listing(names, 4)}," if names else ""
        text = (
            f"An estimate that rests on {unit}{example} has no standard error, since no residual "
            'shows that noise. If the rows are independent, vcov="const" gives one.'
        )
        if not found and expected is None:
            return covariance
    elif names := names + scaled:
        text = (
            f"The standard errors of {listing(names, 4)} are too small: each rests on {unit}, "
            f"{'or on several, ' if scaled else ''}whose noise no residual shows."
        )
    else:
        return covariance
    return replace(covariance, cautions=(*covariance.cautions, Caution(ONE_CLUSTER, text, names)))
