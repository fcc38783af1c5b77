"""Clustered covariances: which one is within reach, and its small-sample factors.

With several ways of clustering, each set of them is crossed, and the crossings are added and
subtracted in turn (Cameron, Gelbach and Miller, 2011).
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from lmpy.covariance.bell_mccaffrey import BellMcCaffrey
from lmpy.covariance.combinations import Covariance
from lmpy.covariance.crossings import WIDE, Crossing, Meat, held_crossings
from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.covariance.negative_variances import negative_among_coefficients, negative_part
from lmpy.covariance.streamed_clusters import streamed_crossings
from lmpy.design.grouping import Way
from lmpy.design.sandwich_request import Sandwich, check_cluster_count
from lmpy.protocol import HasScores, SampleSize
from lmpy.support.arrays import Array, column_squares
from lmpy.support.cautions import Caution, Note
from lmpy.support.errors import LmpyError, listing

POWERS = {"CR2": 0.5, "HC2": 0.5, "HC3": 1.0}
# Unasked, a correction for leverage may cost this many operations, and so many more a row.
MAX_FLOPS, MAX_FLOPS_A_ROW = 1e11, 2e4
MAX_BLOCK_CELLS = 5e7


def clustered(model: HasScores, sandwich: Sandwich) -> Covariance:
    """The covariance of the type that was asked for, or else of the best within reach."""
    ways, type = sandwich.ways, sandwich.type
    # Without CR2's degrees of freedom, it takes the jackknife to cover.
    best = type or ("CR2" if len(ways) == 1 else "HC3")
    # Weights that the fit learned are inverse variances. A user's may be of any kind.
    precise = best != "CR2" or model.learns_weights
    if model.streams:
        crossings, size = streamed_crossings(model, ways, best in POWERS, precise), None
    else:
        crossings, size = held_crossings(model, ways, precise)
    if size is None:
        counts = tuple(crossing.count for crossing in crossings[: len(ways)])
        size = SampleSize(model.counts.n_obs, model.df_residual, counts)
    for way, count in zip(ways, size.clusters):
        check_cluster_count(way, count)
    used = _within_reach(model, crossings, best, insist=type is not None)
    meats = [
        crossing.corrected(POWERS[used], keep=used == "CR2") if used in POWERS else crossing.plain()
        for crossing in crossings
    ]
    middle, span = _combined(meats, _factors(crossings, size, used))
    cautions: list[Note] = []
    if used != best:
        cautions.append(f"{best} is out of reach at this size, so {used} is used.")
    own = meats[: len(ways)]
    repair = sandwich.repair and model.rank <= WIDE
    lift = negative_part(model.factorization, own, middle) if repair else None
    if size.clipped and type == "HC1" and len(ways) > 1:
        lift = negative_among_coefficients(model.factorization, middle)
    if lift is not None:
        middle = middle + lift
        cautions.append("The ways' sum had negative eigenvalues, which were raised to zero.")
    if (bread := model.bread) is not None:
        span = bread if span is None else bread @ span
    freedom = DegreesOfFreedom(min(size.clusters) - 1)
    if used == "CR2":
        freedom = BellMcCaffrey.from_blocks(size.clusters[0], own[0].blocks, own[0].metric, span)
        cautions += _unmeasured(model, freedom) if bread is None else []
    kind, chosen = _description(ways, size.clusters, used), replace(sandwich, type=used)
    return Covariance(model, freedom, middle, kind, False, span, tuple(cautions), chosen)


def _description(ways: Sequence[Way], counts: Sequence[int], type: str) -> str:
    names = " and ".join(f"{way.name} ({count:,} clusters)" for way, count in zip(ways, counts))
    kind = f"clustered by {names}" if ways[0].parts else "heteroskedasticity-consistent"
    df = "Bell-McCaffrey" if type == "CR2" else f"{min(counts) - 1:,}"
    return f"{kind}, {type} with {df} degree{'' if df == '1' else 's'} of freedom"


def _within_reach(model: HasScores, crossings: Sequence[Crossing], type: str, insist: bool) -> str:
    """The type itself, or unless the user named it, the nearest that does not cost too much."""
    if type not in POWERS:
        return type
    costs = [crossing.cost for crossing in crossings]
    known = [cost for cost in costs if cost is not None]
    if insist:
        if len(known) < len(costs):
            why = "too many clusters to hold" if model.streams else "absorbed factors across them"
            raise LmpyError(f'Clustered {type} is out of reach, with {why}. Use "HC1".')
        crossings[0].require_room(type)
        return type
    spare = MAX_FLOPS + MAX_FLOPS_A_ROW * model.counts.n_obs - sum(one.flops for one in known)
    if len(known) < len(costs) or spare < 0:
        return "HC1"
    if type == "CR2" and (known[0].freedom_flops > spare or known[0].cells > MAX_BLOCK_CELLS):
        return "HC2"
    return type


def _factors(crossings: Sequence[Crossing], size: SampleSize, type: str) -> list[float]:
    """Each crossing's sign and small-sample factor. HC0 and HC1 have G / (G - 1)."""
    common = np.nan if size.df <= 0 else (size.rows - 1) / size.df if type == "HC1" else 1.0
    counts = [*size.clusters, *(crossing.count for crossing in crossings[len(size.clusters) :])]
    if size.by_fewest:
        counts = [min(size.clusters)] * len(counts)
    return [
        common * (-1) ** (crossing.ways + 1) * (1.0 if type in POWERS else count / (count - 1))
        for crossing, count in zip(crossings, counts)
    ]


def _combined(meats: Sequence[Meat], factors: Sequence[float]) -> tuple[Array, Array | None]:
    if len(meats) == 1:
        return factors[0] * meats[0].middle, meats[0].span
    return reduce(np.add, (factor * meat.whole for factor, meat in zip(factors, meats))), None


def _unmeasured(model: HasScores, freedom: BellMcCaffrey) -> list[Caution]:
    """A caution about coefficients that rest mostly on what one cluster fits by itself."""
    solved = model.factorization
    along = solved.inverse if freedom.span is None else solved.inverse @ freedom.span
    seen, inside = np.einsum("ij,ij->i", along @ freedom.expected, along), column_squares(along.T)
    k, whole = along.shape[1], inside
    if freedom.metric is not None:
        whole = -np.einsum("ij,ij->i", along @ freedom.metric[:k, :k], along)
    hidden = ~(seen * inside > whole * solved.unscaled_variances / 2)
    if not hidden.any():
        return []
    names = model.coef_names[solved.kept[hidden]]
    text = (
        f"The standard errors of {listing(names, 4)} are too small: these rest on single clusters, "
        "whose noise no residual shows."
    )
    return [Caution("one cluster", text, tuple(names))]
