"""What is resampled as one piece: a row, or a cluster of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import read_grouping, ways_in
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups


@dataclass(eq=False)
class Units:
    """`count` units, and the unit of each row of the fit.

    `codes` is None when every row is a unit. A row of zero weight is in no unit, and has the
    code `count`.
    """

    count: int
    codes: Array | None = None

    @classmethod
    def of(cls, frame: ModelFrame, cluster: Any = None) -> "Units":
        """The rows of positive weight, or their clusters in order of first appearance."""
        n = len(frame.y)
        if cluster is None and frame.n_obs == n:
            return cls(n)
        counted = frame.counted
        found = np.arange(len(counted)) if cluster is None else _clusters(frame, cluster)
        codes = np.full(n, count := int(found.max()) + 1)
        codes[counted] = found
        return cls(count, codes)

    @cached_property
    def are_clusters(self) -> bool:
        """Whether any unit has several rows."""
        return self.codes is not None and int((self.codes < self.count).sum()) > self.count

    def to_rows(self, values: Array) -> Array:
        """Values for the units, along the last axis, as values for the rows: 0 in no unit."""
        if self.codes is None:
            return values
        padded = np.concatenate([values, np.zeros_like(values[..., :1])], axis=-1)
        return padded.take(self.codes, axis=-1)

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        assert self.codes is not None
        groups = Groups(self.codes, self.count + 1)
        order, bounds = groups.order(), groups.starts[:-1]
        return order[: bounds[-1]], bounds[:-1]

    def totals(self, values: Array) -> Array:
        """Values for the rows, along the last axis, summed within each unit."""
        if self.codes is None:
            return values
        order, starts = self._sorted
        return np.add.reduceat(values.take(order, axis=-1), starts, axis=-1)

    def resample(self, counts: Array) -> tuple[Array, "Units"]:
        """The rows when each unit is taken so many times, and the units that the copies form."""
        counts = counts.astype(np.intp)
        repeats = self.to_rows(counts)
        rows = np.repeat(np.arange(len(repeats)), repeats)
        if self.codes is None:
            return rows, Units(len(rows))
        copy = np.arange(len(rows)) - (np.cumsum(repeats) - repeats)[rows]
        first = np.cumsum(counts) - counts
        return rows, Units(int(counts.sum()), first[self.codes[rows]] + copy)


def _clusters(frame: ModelFrame, cluster: Any) -> Array:
    way, *others = ways_in(frame.source, cluster)
    if others:
        raise LmpyError(
            "The bootstrap resamples one way of clustering, not several. Give the one with the "
            "fewest clusters as cluster=."
        )
    codes = read_grouping(frame, way).by_appearance().codes
    if not codes.any():
        raise LmpyError("cluster has only one value; at least two clusters are needed.")
    return codes
