"""Resampling of rows or clusters. A draw says how many times each unit is taken."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.resampling.draws import DrawBatch, Seed
from lmpy.resampling.refit import on_rows
from lmpy.resampling.units import Units
from lmpy.support.arrays import Array

MAX_EXACT_JACKKNIFE = 1000
_JACKKNIFE_GROUPS = 200


@dataclass(eq=False)
class RowScheme:
    """Units drawn with replacement, or as `indices` says."""

    model: Any
    units: Units
    indices: Array | None = None

    def draw(self, batch: DrawBatch) -> Array:
        """A row of counts for each replicate."""
        n = self.units.count
        picks = batch.picks(n, self.indices)
        picks += n * np.arange(batch.size)[:, None]
        counts = np.zeros(picks.shape)  # as floats, for BLAS; bincount would need a second copy
        np.add.at(counts.ravel(), picks.ravel(), 1.0)
        return counts

    def replicate(self, drawn: Array) -> "RowScheme":
        """The scheme of an inner bootstrap, around the fit to one draw."""
        rows, units = self.units.resample(drawn)
        return RowScheme(on_rows(self.model, rows), units)


class Jackknife(RowScheme):
    """Each unit left out in turn or, when there are many, each of some random groups of them.

    Second and third cumulants add up over a group, so grouping keeps BCa's acceleration.
    """

    def __init__(self, model: Any, units: Units, seed: Seed) -> None:
        super().__init__(model, units)
        self.size = units.count if units.count <= MAX_EXACT_JACKKNIFE else _JACKKNIFE_GROUPS
        self.groups = seed.generator().permutation(units.count) % self.size

    def draw(self, batch: DrawBatch) -> Array:
        return (self.groups != np.arange(batch.start, batch.stop)[:, None]).astype(float)
