"""Telling whether two passes read the same rows, in whatever order and chunks.

Equal sums of the rows' hashes settle it. But a query that adds in parallel gives other last bits
each time, and no hash forgives that. So each row also has a *phase*: a weighted sum of its
numbers, each in units of its column's spread, and of a hash of its labels. Two waves of the phase
are summed over the rows. Rounding moves those sums by a known, tiny amount; a changed value, or
one that has moved to another row, moves them by far more.
"""

import math
from dataclasses import dataclass, field
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.values import Factor, Time, Value, numbers
from lmpy.support.arrays import EPSILON, Array
from lmpy.support.errors import LmpyError

CHANGED = "The source changed between passes"

_NAMED_CHUNKS = 10_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# How far rounding may move a value: as a share of its column's spread, and of its own size.
_OF_SPREAD, _OF_SIZE = 1e-11, 1e-13
# The waves of one changed row move by about 0.1, so beyond this they prove nothing.
_MAX_SLACK = 1e-3


@dataclass
class Digest:
    """Sums over some rows.

    For each column, `marks` changes with any bit of its values, and `noise` is the variance that
    rounding them may give to a wave. `own_noise` is that of rounding the phases themselves.
    """

    rows: int = 0
    checksum: int = 0
    waves: Any = 0.0
    marks: Any = 0
    noise: Any = 0.0
    own_noise: float = 0.0

    def __add__(self, other: "Digest") -> "Digest":
        return Digest(*map(add, vars(self).values(), vars(other).values()))

    def agrees(self, other: "Digest") -> bool:
        """Whether the rows are the same, but for rounding."""
        if self.rows != other.rows or (self.checksum - other.checksum) % 2**64 == 0:
            return self.rows == other.rows
        noise = self.noise[self.marks != other.marks].sum() + self.own_noise
        slack = min(math.sqrt(noise) + 1e-14 * self.rows, _MAX_SLACK)
        return bool((np.abs(self.waves - other.waves) <= slack).all())


@dataclass
class SourceDigest:
    """The digest of all the rows, and the name and digest of each of the first chunks."""

    total: Digest = field(default_factory=Digest)
    chunks: list[tuple[str, Digest]] = field(default_factory=list)

    def __add__(self, other: "SourceDigest") -> "SourceDigest":
        chunks = self.chunks + other.chunks if len(self.chunks) < _NAMED_CHUNKS else self.chunks
        return SourceDigest(self.total + other.total, chunks)

    def check(self, later: "SourceDigest") -> None:
        """Refuse a pass that read other rows than this one."""
        if self.total.agrees(later.total):
            return
        before, now = self.total.rows, later.total.rows
        sizes = f"it had {before:,} rows, and then {now:,}"
        problem = "its values differ" if before == now else sizes
        differing = (
            name for (name, a), (_, b) in zip(self.chunks, later.chunks) if not a.agrees(b)
        )
        where = f", starting in {name}" if (name := next(differing, None)) else ""
        raise LmpyError(
            f"{CHANGED}: {problem}{where}. It must give the same rows every time. To use the "
            "new rows, fit the model afresh."
        )


@dataclass
class Gauge:
    """Some columns, and the spread that each had in the first rows."""

    spreads: dict[str, float]

    @classmethod
    def of(cls, values: dict[str, Value]) -> "Gauge":
        return cls({name: _spread(value) for name, value in values.items()})

    def measure(
        self, chunk: str, values: dict[str, Value], epsilons: dict[str, float]
    ) -> SourceDigest:
        """The fingerprint of one chunk, whose columns were stored with these spacings."""
        columns = [_cells(values[name]) for name in self.spreads]
        n, spreads = len(columns[0]), list(self.spreads.values())
        hashes, phases, scratch = np.zeros(n, np.uint64), np.zeros(n), np.empty(n)
        marks, squares = np.zeros(len(columns), np.uint64), np.zeros(len(columns))
        parts = [(j, part) for j, cells in enumerate(columns) for part in cells.reshape(n, -1).T]
        with np.errstate(all="ignore"):
            for place, (j, part) in enumerate(parts):
                bits, weight = part.view(np.uint64), 1 + math.sqrt(place + math.pi) % 1
                marks[j] += bits @ bits
                hashes += bits
                hashes ^= np.right_shift(hashes, np.uint64(32), out=scratch.view(np.uint64))
                hashes *= _MIXER
                squares[j] += _scaled(part, weight / spreads[j], weight / math.e, scratch)
                phases += scratch
            phases -= np.rint(phases, out=scratch)
            waves = np.array([np.abs(phases, out=scratch).sum(), phases @ phases])
        shares = np.array([_OF_SIZE + 3 * epsilons.get(name, 0) for name in self.spreads])
        noise = squares * shares**2 + n * _OF_SPREAD**2
        own_noise = float(squares.sum()) * len(parts) * (2 * EPSILON) ** 2
        digest = Digest(n, int(hashes.sum()), waves, marks, noise, own_noise)
        return SourceDigest(digest, [(chunk, digest)])


def _scaled(cells: Array, factor: float, missing: float, out: Array) -> float:
    """Write the cells' share of the phases, and give the sum of its squares."""
    squares = float(np.multiply(cells, factor, out=out) @ out)
    if not math.isfinite(squares):
        np.nan_to_num(out, copy=False, nan=missing, posinf=2 * missing, neginf=3 * missing)
        squares = float(out @ out)
    return squares


def _cells(value: Any) -> Array:
    """A value as floats. A label is a number from 0 to 1 that depends on its text alone."""
    if isinstance(value, Factor):
        hashed = pd.util.hash_array(np.array(value.levels, dtype=object), categorize=False)
        return np.append(hashed / 2.0**64, np.nan).take(value.codes)
    return value.in_unit("seconds") if isinstance(value, Time) else numbers(value)


def _spread(value: Value) -> float:
    if isinstance(value, Factor):
        return 1.0
    cells = _cells(value)[:4096]
    if not len(cells := cells[np.isfinite(cells)]):
        return 1.0
    # The middle half, since beside one far value every other change would look like rounding.
    least, low, high, most = np.quantile(cells, [0, 0.25, 0.75, 1], method="nearest").tolist()
    if high - low > 1e-10 * abs(high):
        return high - low
    size = max(abs(least), abs(most))
    return min(most - least if most - least > 1e-10 * size else size or 1.0, abs(high) or 1.0)
