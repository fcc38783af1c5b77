"""Seeded batches of random draws.

Each batch has a generator of its own, made from the seed and the batch's number. So any batch
can be drawn again when an interval needs more from it, and no result depends on the threads.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.support.arrays import Array
from lmpy.support.checks import random_generator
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
