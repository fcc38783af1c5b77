"""Sandwich covariances: for independent rows and for clusters, and the way to HAC.

For the effects of least squares the bread is I, so the covariance is the meat: a sum of products of
scores, each a row of Q times its weighted residual. `row_meat` gives that sum for one frame of
rows, and the sums of consecutive frames merge with `+`. Data in memory is a single frame.

With several ways of clustering, each set of them is crossed, and the crossings are added and
subtracted in turn (Cameron, Gelbach and Miller, 2011).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import TypeAlias

import numpy as np

from lmpy.covariance.bell_mccaffrey import BellMcCaffrey
from lmpy.covariance.cluster_leverage import Meat
from lmpy.covariance.combinations import Covariance
from lmpy.covariance.crossings import HeldCrossing, affordable_flops, crossings_of, subsets
from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.covariance.scores import Scores
from lmpy.covariance.serial import serial
from lmpy.covariance.single_clusters import safeguarded
from lmpy.covariance.streamed_clusters import StreamedCrossing, streamed_crossings
from lmpy.design.grouping import Grouping, Way
from lmpy.design.sandwich_request import Sandwich, check_cluster_count
from lmpy.linalg.factorization import Basis
from lmpy.protocol import HasScores, SampleSize
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution, Note
from lmpy.support.errors import LmpyError, warn
from lmpy.support.memory import require_memory

_EACH_ROW = Way("", ())
Crossing: TypeAlias = HeldCrossing | StreamedCrossing

POWERS = {"CR2": 0.5, "HC2": 0.5, "HC3": 1.0}
MAX_BLOCK_CELLS = 5e7
_PARTIAL = (
    "The absorbed factors that cross the clusters have many levels, so {} allows for their mean "
    "leverage, not for each cluster's."
)


@dataclass
class RowMeat:
    """The meat of independent rows. `exact` names the first rows that have leverage 1."""

    total: Array
    exact: str | None = None

    def __add__(self, other: "RowMeat") -> "RowMeat":
        return RowMeat(self.total + other.total, self.exact or other.exact)


def sandwich_covariance(model: HasScores, sandwich: Sandwich) -> Covariance:
    """The covariance that a request asks for."""
    type = sandwich.type
    if sandwich.ways:
        return clustered(model, sandwich)
    if type == "HAC":
        return serial(model, sandwich)
    if type == "CR2":
        if model.streams:
            raise LmpyError('"CR2" without cluster= needs the rows in memory. Use "HC2".')
        return clustered(model, replace(sandwich, ways=(_EACH_ROW,)))
    meat = model.reduce_frames(partial(row_meat, type=str(type)), add)
    cautions: tuple[Note, ...] = ()
    if meat.exact:  # a default is computed once, so later printouts say it too
        warn(text := f'{type} is NaN: the leverage is 1 in {meat.exact}. "HC1" is still defined.')
        cautions = (Caution("leverage one", text),)
    size = model.sample_size(())
    rows, df = (model.counts.n_obs, model.df_residual) if size is None else size[:2]
    middle = meat.total * (np.nan if df <= 0 else rows / df if type == "HC1" else 1.0)
    freedom, kind = DegreesOfFreedom(model.df_residual), f"heteroskedasticity-consistent, {type}"
    return Covariance(model, freedom, middle, kind, False, model.bread, cautions, sandwich)


def row_meat(model: HasScores, type: str) -> RowMeat:
    """The meat of the rows that the model holds."""
    if type in ("HC0", "HC1"):
        return RowMeat(Scores.of(model).squares())
    # The leverage comes first, since its pass over the rows also gives the residuals.
    hat, scores = model.frame.of_counted(model.leverage), Scores.of(model)
    if len(exact := np.flatnonzero(hat == 1)):
        where = model.frame.name_rows(model.frame.counted[exact])
        return RowMeat(np.full((model.rank, model.rank), np.nan), where)
    if type == "HC4":
        power = np.minimum(4, hat * (model.counts.n_obs / max(model.rank, 1)))
        return RowMeat(scores.squares((1 - hat) ** power))
    return RowMeat(scores.squares(1 - hat if type == "HC2" else np.square(1 - hat)))


def clustered(model: HasScores, sandwich: Sandwich) -> Covariance:
    """The covariance of the type that was asked for, or else of the best within reach."""
    ways, type = sandwich.ways, sandwich.type
    # Without CR2's degrees of freedom, it takes the jackknife to cover.
    best = type or ("CR2" if len(ways) == 1 else "HC3")
    # Weights that the fit learned are inverse variances. A user's may be of any kind.
    precise = best != "CR2" or model.learns_weights
    crossings, size = _crossings(model, sandwich, best in POWERS, precise)
    if size is None:
        counts = tuple(crossing.count for crossing in crossings[: len(ways)])
        size = SampleSize(model.counts.n_obs, model.df_residual, counts)
    for way, count in zip(ways, size.clusters):
        check_cluster_count(way, count)
    used = _within_reach(model, crossings, best, insist=sandwich.is_named)
    meats = [
        crossing.corrected(POWERS[used], keep=used == "CR2") if used in POWERS else crossing.plain()
        for crossing in crossings
    ]
    factors = _factors(crossings, size, used)
    middle, span = _combined(meats, factors)
    notes: list[Note] = []
    if used != best:
        notes.append(f"{best} is out of reach at this size, so {used} is used.")
    elif used in POWERS and any(crossing.is_partial for crossing in crossings):
        notes.append(_PARTIAL.format(used))
    is_clipped = size.clipped and used == "HC1" and len(ways) > 1 and sandwich.is_named
    if is_clipped and (lift := _negative_part(model.factorization, middle)) is not None:
        middle = middle + lift
        notes.append("The ways' sum had negative eigenvalues, which were raised to zero.")
    if (bread := model.bread) is not None:
        span = bread if span is None else bread @ span
    freedom, own = DegreesOfFreedom(min(size.clusters) - 1), meats[: len(ways)]
    if used == "CR2":
        freedom = BellMcCaffrey.from_blocks(size.clusters[0], own[0].blocks, own[0].metric, span)
    is_largest = sandwich.repair and len(ways) > 1
    kind, chosen = _description(ways, size.clusters, used, is_largest), replace(sandwich, type=used)
    found = Covariance(model, freedom, middle, kind, False, span, tuple(notes), chosen)
    spots = [crossing.blind_spot(meat) for crossing, meat in zip(crossings, own)]
    blind = " or ".join(way.name for way, spot in zip(ways, spots) if spot is not None)
    one_way = tuple(factor * meat.whole for factor, meat in zip(factors, own) if is_largest)
    unit = f"a single cluster of {blind}" if ways[0].parts else "a single row"
    return safeguarded(found, spots, unit, one_way)


def _crossings(
    model: HasScores, sandwich: Sandwich, correct: bool, precise: bool
) -> tuple[Sequence[Crossing], SampleSize | None]:
    """Each crossing of the ways. A way with no parts has a cluster for each row."""
    if model.streams:
        return streamed_crossings(model, sandwich.ways, correct, precise), None
    scores, n = Scores.of(model), model.counts.n_obs
    ways = [model.grouping(way) if way.parts else Grouping.rows(n) for way in sandwich.ways]
    held = [HeldCrossing(scores, one, precise, sandwich.is_named) for one in crossings_of(ways)]
    return held, model.sample_size(ways)


def _description(ways: Sequence[Way], counts: Sequence[int], type: str, is_largest: bool) -> str:
    names = " and ".join(f"{way.name} ({count:,} clusters)" for way, count in zip(ways, counts))
    kind = f"clustered by {names}" if ways[0].parts else "heteroskedasticity-consistent"
    df = "Bell-McCaffrey" if type == "CR2" else f"{min(counts) - 1:,}"
    type += ", the largest of the multiway and one-way variances," * is_largest
    return f"{kind}, {type} with {df} degree{'' if df == '1' else 's'} of freedom"


def _within_reach(model: HasScores, crossings: Sequence[Crossing], type: str, insist: bool) -> str:
    """The type itself, or unless the user named it, the nearest that does not cost too much."""
    if type not in POWERS:
        return type
    costs = [crossing.cost for crossing in crossings]
    known = [cost for cost in costs if cost is not None]
    if insist:
        if len(known) < len(costs) or any(crossing.is_partial for crossing in crossings):
            why = "too many clusters to hold" if model.streams else "absorbed factors across them"
            raise LmpyError(f'Clustered {type} is out of reach, with {why}. Use "HC1".')
        if type == "CR2":
            require_memory(known[0].cells, f"CR2 on {crossings[0].count:,} clusters", 'Use "HC2".')
        return type
    spare = affordable_flops(model) - sum(one.flops for one in known)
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
        common * (-1) ** (len(ways) + 1) * (1.0 if type in POWERS else count / (count - 1))
        for ways, count in zip(subsets(len(size.clusters)), counts)
    ]


def _combined(meats: Sequence[Meat], factors: Sequence[float]) -> tuple[Array, Array | None]:
    if len(meats) == 1:
        return factors[0] * meats[0].middle, meats[0].span
    return reduce(np.add, (factor * meat.whole for factor, meat in zip(factors, meats))), None


def _negative_part(solved: Basis, middle: Array) -> Array | None:
    """What raises negative eigenvalues to zero in the coefficients' own units, as fixest does."""
    if not np.isfinite(middle).all():
        return None
    values, vectors = np.linalg.eigh(solved.inverse @ middle @ solved.inverse.T)
    if not (negative := values < 0).any() or np.linalg.eigvalsh(middle)[0] >= 0:
        return None
    directions = solved.raw_r[:, solved.kept] @ vectors[:, negative]
    return np.asarray(directions * -values[negative] @ directions.T)
