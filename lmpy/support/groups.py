"""Rows in groups: the sums, sizes and members that clusters, factors, folds and units all need."""

import numpy as np

from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.threads import row_slices
from lmpy.support.tuning import CACHED_ROWS

_SAMPLE = 4096


class Groups:
    """Each row's group, as a code from 0 to below `count`."""

    codes: Array
    count: int

    def __init__(self, codes: Array, count: int | None = None) -> None:
        self.codes, self.count = codes, int(codes.max(initial=-1)) + 1 if count is None else count

    @cached_property
    def sizes(self) -> Array:
        """The number of rows in each group. Never write to it."""
        return np.bincount(self.codes, minlength=self.count)

    @property
    def starts(self) -> Array:
        """Where each group begins in `order`, and last the number of rows."""
        return np.append(0, np.cumsum(self.sizes))

    def order(self) -> Array:
        """The positions of the rows, group by group, and in their own order within each."""
        codes = self.codes
        if (codes[1:] >= codes[:-1]).all():
            return np.arange(len(codes))
        # NumPy sorts 16 bits at a time in linear time.
        narrow = codes.astype(np.uint8 if self.count <= 2**8 else np.uint16)
        order = np.argsort(narrow, kind="stable")
        for shift in range(16, int(self.count - 1).bit_length(), 16):
            order = order[np.argsort((codes[order] >> shift).astype(np.uint16), kind="stable")]
        return order

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        return self.order(), self.starts

    def rows_of(self, group: int) -> Array:
        """The positions of one group's rows."""
        order, starts = self._sorted
        return order[starts[group] : starts[group + 1]]

    def members(self) -> list[Array]:
        """The positions of each group's rows."""
        return np.split(self.order(), self.starts[1:-1])

    def sums(self, values: Array | None) -> Array:
        """The sum of the values in each group; with None, the number of rows."""
        return np.bincount(self.codes, values, self.count).astype(float, copy=False)

    def example(self, values: Array) -> Array:
        """For each group, the value of one of its rows."""
        found = np.zeros(self.count, dtype=values.dtype)
        found[self.codes] = values
        return found

    def subtract(self, values: Array, by_group: Array, times: Array | None = None) -> None:
        """Take each row's entry of `by_group`, times any further values, from `values` in place."""
        for rows in row_slices(len(values), CACHED_ROWS):
            part = by_group.take(self.codes[rows])
            values[rows] -= part if times is None else np.multiply(part, times[rows], out=part)

    def is_within(self, outer: Array) -> bool:
        """Whether all the rows of a group share their code in `outer`."""
        if outer is self.codes:
            return True
        for rows in (slice(_SAMPLE), slice(None)):  # a few rows usually show that they do not
            some = Groups(self.codes[rows], self.count)
            if not np.array_equal(some.example(outer[rows]).take(some.codes), outer[rows]):
                return False
        return True
