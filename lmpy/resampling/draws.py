"""The units that are resampled, and seeded batches of random draws.

Each batch has a generator of its own, made from the seed and the batch's number. So any batch
can be drawn again when an interval needs more from it, and no result depends on the threads.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import read_grouping, ways_in
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.checks import random_generator
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups
from lmpy.support.tuning import CACHED_CELLS, LARGE_CELLS

_USEFUL_BATCH = 64


@dataclass(frozen=True)
class Seed:
    """A node in a tree of independent random streams."""

    entropy: int
    path: tuple[int, ...] = ()

    @classmethod
    def of(cls, seed: Any) -> "Seed":
        """The root, from a whole number, a NumPy generator or None."""
        return cls(int(random_generator(seed).integers(2**63)))

    def child(self, *steps: int) -> "Seed":
        """An independent stream below this one."""
        return Seed(self.entropy, self.path + steps)

    def generator(self) -> np.random.Generator:
        """A generator at the start of this stream."""
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=self.path))


@dataclass(frozen=True)
class DrawBatch:
    """The replicates from `start` to before `stop`."""

    start: int
    stop: int
    seed: Seed

    @property
    def size(self) -> int:
        """The number of replicates."""
        return self.stop - self.start

    def picks(self, n: int, given: Array | None) -> Array:
        """For each replicate, n draws with replacement from n things, unless they are given."""
        if given is not None:
            return given[self.start : self.stop].astype(np.intp)
        return self.seed.generator().integers(n, size=(self.size, n))


def batches(b: int, n: int, p: int, seed: Seed) -> list[DrawBatch]:
    """b replicates in batches that fit in cache if they can, and in bounded memory always."""
    width = max(n, p * p, 1)
    size = max(1, min(max(CACHED_CELLS // (2 * width), _USEFUL_BATCH), LARGE_CELLS // max(n, 1)))
    return [
        DrawBatch(start, min(start + size, b), seed.child(start)) for start in range(0, b, size)
    ]


@dataclass(eq=False)
class Units:
    """`count` rows or clusters that are each resampled as one piece, and the unit of each row.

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
