"""Exact quantiles of the values in all frames, in bounded memory.

Floats are ordered like their bits. One pass counts the values by as many leading bits as a small
table can tell apart, which shows the bin that holds each wanted rank. The next pass does the same
within those bins, until the bins are single values. That usually takes two passes.
"""

from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np

from lmpy.expressions.functions.pooling import check_some, each, in_chunks, pooled
from lmpy.support.arrays import Array, interpolated_quantiles
from lmpy.support.errors import LmpyError

MAX_BINS = 65_536
_SIGN = np.uint64(1 << 63)
_EVERYTHING = (0, (1 << 64) - 1)

Window = tuple[int, int]


@dataclass(slots=True)
class _Tally:
    """How many keys there are in each occupied bin. A bin ignores the last `shift` bits."""

    shift: int
    bins: Array
    counts: Array

    @classmethod
    def of(cls, shift: int, bins: Array, counts: Array) -> "_Tally":
        """From sorted bins that may repeat, made as much coarser as they must be."""
        if len(bins) > MAX_BINS:
            changes = np.partition(bins[1:] ^ bins[:-1], -MAX_BINS)
            coarser = int(changes[-MAX_BINS]).bit_length()
            shift, bins = shift + coarser, bins >> np.uint64(coarser)
        if not len(bins):
            return cls(shift, bins, counts)
        starts = np.flatnonzero(np.append(True, bins[1:] != bins[:-1]))
        return cls(shift, bins[starts], np.add.reduceat(counts, starts))

    def __add__(self, other: "_Tally") -> "_Tally":
        shift = max(self.shift, other.shift)
        bins = np.concatenate([t.bins >> np.uint64(shift - t.shift) for t in (self, other)])
        order = np.argsort(bins, kind="stable")
        return _Tally.of(shift, bins[order], np.append(self.counts, other.counts)[order])

    def locate(self, rank: int) -> tuple[Window, int]:
        """The bin that holds the key of this rank, and the key's rank within it."""
        through = np.cumsum(self.counts)
        i = np.searchsorted(through, rank, side="right")
        low = int(self.bins[i]) << self.shift
        return (low, low + (1 << self.shift) - 1), rank - int(through[i] - self.counts[i])


def quantiles(values: Array, shares: Any, method: Any = "linear") -> Array:
    """The quantiles at a sequence of shares, by one of NumPy's methods."""
    if not in_chunks():
        check_some(len(values))
        if method == "linear":
            return interpolated_quantiles(values, np.asarray(shares))
        return np.asarray(np.quantile(values, shares, method=method))
    if method != "linear":
        raise LmpyError("In chunks, only type = 7 can be learned. Write that, or the number.")
    tallies = _count(values, [_EVERYTHING])
    check_some(n := int(tallies[_EVERYTHING].counts.sum()))
    places = (n - 1) * np.asarray(shares, dtype=float)
    ranks = np.concatenate([np.floor(places), np.ceil(places)]).astype(int).tolist()
    wanted = [tallies[_EVERYTHING].locate(rank) for rank in ranks]
    while windows := sorted({(low, high) for (low, high), _ in wanted if low < high}):
        tallies = _count(values, windows)
        wanted = [tallies[w].locate(rank) if w in tallies else (w, rank) for w, rank in wanted]
    keys = np.array([low for (low, _), _ in wanted], dtype=np.uint64)
    neighbours = np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(float).reshape(2, -1)
    return neighbours[0] + places % 1 * (neighbours[1] - neighbours[0])


def _count(values: Array, windows: list[Window]) -> dict[Window, _Tally]:
    return dict(zip(windows, pooled(partial(_tallies, values, windows), each(add))))


def _tallies(values: Array, windows: list[Window]) -> list[_Tally]:
    bits = np.sort(values + 0.0).view(np.uint64)  # adding zero turns -0 into 0
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)
    lows, highs = np.array(windows, dtype=np.uint64).T
    parts = map(slice, keys.searchsorted(lows), keys.searchsorted(highs, side="right"))
    return [_Tally.of(0, keys[part], np.ones(len(keys[part]), dtype=np.int64)) for part in parts]
