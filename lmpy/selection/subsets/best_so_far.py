"""The best subsets found so far."""

from bisect import insort

import numpy as np

from lmpy.support.arrays import Array

# A subset must win by more than rounding, so that of equivalent ones the first stays.
_MARGIN = 1 - 1e-12


class BestSoFar:
    """For each size from 1 to `largest`, the `count` subsets of the smallest RSS.

    A subset is an integer whose bits are its columns. `bounds[size]` is the RSS to beat.
    """

    def __init__(self, columns: int, largest: int, count: int) -> None:
        self.largest, self.count = largest, count
        self.best: list[list[tuple[float, int]]] = [[] for _ in range(columns + 1)]
        self.bounds = np.full(columns + 1, -np.inf)
        self.bounds[1 : largest + 1] = np.inf

    def offer(self, size: int, rss: Array, subsets: Array) -> None:
        """Keep those of these distinct subsets that are among the best of their size."""
        if self.count == 1:
            chosen = [int((rss * _MARGIN <= rss[rss.argmin()]).argmax())]
        else:
            better = np.flatnonzero(rss < self.bounds[size])
            chosen = better[rss[better].argsort(kind="stable")[: self.count]].tolist()
        entries = self.best[size]
        for i in chosen:
            value, subset = float(rss[i]), int(subsets[i])
            if value < self.bounds[size] and all(subset != known for _, known in entries):
                insort(entries, (value, subset))
                del entries[self.count :]
                if len(entries) == self.count:
                    self.bounds[size] = entries[-1][0] * _MARGIN
