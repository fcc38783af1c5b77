"""The meat of clustered covariances: products of the scores' sums within clusters.

With several ways of clustering, each set of them is crossed, and the crossings are added and
subtracted in turn (Cameron, Gelbach and Miller, 2011).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.cluster_leverage import corrected_products
from lmpy.covariance.scores import Scores
from lmpy.data.source import Source
from lmpy.data.values import Factor, cells
from lmpy.design.blocks import Window
from lmpy.design.frame import ModelFrame
from lmpy.expressions.arguments import read_rows
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import quote_name
from lmpy.formula.terms import expand_formula
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, name_rows
from lmpy.support.threads import ordered_map, row_slices

LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}
MAX_WAYS = 8
MAX_SUM_CELLS = 4_000_000
_SLICE_ROWS = 65_536


@dataclass(frozen=True)
class Way:
    """One way of clustering: an expression or a value for each row, and what to call it."""

    name: str
    given: Any


@dataclass
class Grouping:
    """Each row's cluster, counted from 0, and the clusters' labels."""

    codes: Array
    labels: pd.Index


@dataclass
class ClusterMeat:
    """For each crossing of the ways, the sums by cluster label, to which other frames may add.

    When no other frame will come, a crossing holds just their products and their number.
    """

    names: list[str]
    crossings: dict[tuple[int, ...], Any]

    def __add__(self, other: "ClusterMeat") -> "ClusterMeat":
        merged = {}
        for ways, sums in self.crossings.items():
            both = pd.concat([sums, other.crossings[ways]])
            merged[ways] = both.groupby(level=list(range(len(ways))), sort=False).sum()
        return ClusterMeat(self.names, merged)

    def combined(self, type: str) -> tuple[Array, str]:
        """The meat, and a description. HC0 and HC1 put the factor G / (G - 1) on each crossing."""
        parts, described = [], []
        for ways, held in self.crossings.items():
            if isinstance(held, pd.DataFrame):
                held = held.to_numpy().T @ held.to_numpy(), len(held)
            products, count = held
            if len(ways) == 1:
                name = self.names[ways[0]]
                if count < 2:
                    raise LmpyError(f"There is a single cluster in {name}; two are needed.")
                described.append(f"{name} ({count:,} clusters)")
            factor = 1.0 if type in LEVERAGE_POWERS else count / (count - 1)
            parts.append((-1) ** (len(ways) + 1) * factor * products)
        return reduce(np.add, parts), " and ".join(described)


def read_ways(cluster: Any) -> tuple[Way, ...]:
    """The ways of clustering that a `cluster=` argument lists."""
    if isinstance(cluster, str) and cluster.lstrip().startswith("~"):
        terms = expand_formula(cluster)
        crossed = [[terms.variables[v].text for v in term] for term in terms.terms]
        given = [c[0] if len(c) == 1 else f"interaction({', '.join(c)})" for c in crossed]
    elif isinstance(cluster, pd.DataFrame):
        given = [column for _, column in cluster.items()]
    elif isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        given = list(cluster.T)
    elif isinstance(cluster, list | tuple) and _lists_ways(cluster):
        given = list(cluster)
    else:
        given = [cluster]
    if not 1 <= len(given) <= MAX_WAYS:
        raise LmpyError(f"cluster must give 1 to {MAX_WAYS} ways of clustering, not {len(given)}.")
    return tuple(Way(_name(one), one) for one in given)


def _lists_ways(items: Sequence[Any]) -> bool:
    """Whether a list holds columns, or their names, and not one label for each row."""
    if len(items) > MAX_WAYS:
        return False
    names = [item for item in items if isinstance(item, str)]
    columns = sum(pd.api.types.is_list_like(item) for item in items)
    return len(set(names)) + columns == len(items)


def _name(given: Any) -> str:
    name = given if isinstance(given, str) else getattr(given, "name", None)
    return name if isinstance(name, str) and name else "the labels given"


def read_grouping(frame: ModelFrame, way: Way) -> Grouping:
    """The clusters of the frame's rows of positive weight."""
    given, rows = way.given, frame.rows
    if frame.n_obs < len(frame.y):
        rows = frame.of_counted(frame.positions)
    if isinstance(given, str) and given in frame.source.positions:
        given = quote_name(given)
    value = read_rows(Evaluator(Source.of(frame.source)), "cluster", given)
    raw = cells(value)
    if raw.ndim != 1:
        raise LmpyError(f"Clustering by {way.name} needs one label for each row, not a matrix.")
    raw = raw if rows is None else raw[rows]
    missing = raw < 0 if isinstance(value, Factor) else np.isnan(raw)
    if missing.any():
        where = name_rows(
            frame.source.index, np.flatnonzero(missing) if rows is None else rows[missing]
        )
        raise LmpyError(f"The cluster is missing from {way.name} in {where}.")
    codes, distinct = pd.factorize(raw)
    if isinstance(value, Factor):
        distinct = np.array(value.levels, dtype=object)[distinct]
    return Grouping(codes, pd.Index(distinct, dtype=distinct.dtype))


def _crossed(groupings: list[Grouping]) -> tuple[Array, int]:
    """Each score's cluster in the crossing of the groupings, and the number that occur."""
    codes, count = groupings[0].codes, len(groupings[0].labels)
    for other in groupings[1:]:
        codes, distinct = pd.factorize(codes + count * other.codes)
        count = len(distinct)
    return codes, count


def _crossed_labels(groupings: list[Grouping], codes: Array, count: int) -> pd.Index:
    if len(groupings) == 1:
        return groupings[0].labels
    example = np.empty(count, dtype=np.intp)
    example[codes] = np.arange(len(codes))
    return pd.MultiIndex.from_arrays([g.labels[g.codes[example]] for g in groupings])


def cluster_meat(scores: Scores, ways: Sequence[Way], type: str, whole: bool) -> ClusterMeat:
    """The meat of these scores. With `whole`, they are all that their clusters have."""
    if type in LEVERAGE_POWERS and not whole:
        raise LmpyError(f'Clustered {type} needs the rows in memory. Use "HC1".')
    groupings = [read_grouping(scores.model.frame, way) for way in ways]
    crossings: dict[tuple[int, ...], Any] = {}
    for size in range(1, len(ways) + 1):
        for chosen in combinations(range(len(ways)), size):
            members = [groupings[i] for i in chosen]
            codes, count = _crossed(members)
            if whole:
                crossings[chosen] = _products(scores, codes, count, type), count
            else:
                labels = _crossed_labels(members, codes, count)
                crossings[chosen] = pd.DataFrame(_sums(scores, codes, count), labels)
    return ClusterMeat([way.name for way in ways], crossings)


def _products(scores: Scores, codes: Array, count: int, type: str) -> Array:
    """The sum over the clusters of each one's summed scores times itself."""
    if type in LEVERAGE_POWERS:
        return corrected_products(scores, codes, LEVERAGE_POWERS[type])
    if count == len(codes):
        return scores.squares()
    batches = (_sums(*batch) for batch in _batches(scores, codes, count))
    return reduce(np.add, (sums.T @ sums for sums in batches))


def _batches(scores: Scores, codes: Array, count: int) -> Iterator[tuple[Scores, Array, int]]:
    """The clusters in batches whose sums take little memory."""
    size = max(1, MAX_SUM_CELLS // (scores.design.p + 1))
    if count <= size:
        yield scores, codes, count
        return
    batch = (codes // size).astype(np.min_scalar_type(count // size))  # so that the sort is linear
    order = np.argsort(batch, kind="stable")
    for i, rows in enumerate(np.split(order, np.cumsum(np.bincount(batch))[:-1])):
        yield scores.take(rows), codes[rows] - i * size, min(size, count - i * size)


def _sums(scores: Scores, codes: Array, count: int) -> Array:
    """The sum of the scores in each cluster. A factor is summed by its codes."""
    design, shift = scores.design, scores.model.factorization.shift

    def in_slice(part: slice) -> Array:
        groups, values = codes[part], scores.values[part]
        window = Window(part if design.rows is None else design.rows[part], len(groups))
        sums, terms = np.empty((design.p, count)), np.empty(len(groups))
        for j, product in design.numeric:
            np.subtract(window.product(product), shift[j], out=terms, dtype=float)
            sums[j] = np.bincount(groups, np.multiply(terms, values, out=terms), count)
        for block in design.coded:
            pairs, size = groups + count * window.cells(block.factors), block.coding.size
            for product, columns in zip(block.products, block.columns):
                by_cell = np.bincount(pairs, values * window.product(product), count * size)
                sums[columns] = block.coding.reduce(by_cell.reshape(size, count))
        return sums

    slices = row_slices(design.n, max(_SLICE_ROWS, 4 * count))
    return np.asarray(reduce(np.add, ordered_map(in_slice, slices)).T @ scores.basis)
