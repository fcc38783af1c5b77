"""Marginal means as combinations of the coefficients.

A column of the design depends only on the predictors of its own term, so it is averaged over
those alone. The work grows with the size of the model, and not with that of the whole grid.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from lmpy.data.values import Value
from lmpy.marginal.grid import ReferenceGrid, find_nesting
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing
from lmpy.support.threads import progress, row_slices
from lmpy.support.tuning import LARGE_CELLS

Weights: TypeAlias = Literal["equal", "proportional", "outer", "cells", "flat"]
MAX_CELLS = 50_000_000

RowMaker = Callable[[dict[str, Value], int], Callable[[slice], Array]]
"""From the axes' values at n points, a function that writes out a slice of their rows."""


@dataclass
class _Margin:
    """Columns that depend on the same axes, and the weighted points over which they are averaged.

    The points are in the order of `targets`, their cells in the crossing of the `kept` axes.
    """

    columns: list[int]
    kept: list[str]
    codes: dict[str, Array]
    targets: Array
    weights: Array


class Averaging:
    """The means for each combination of some axes, averaged over all the others."""

    def __init__(self, grid: ReferenceGrid, names: list[str], weights: str) -> None:
        check_choice("weights", weights, get_args(Weights))
        self.grid, self.scheme = grid, weights
        self.nesting = find_nesting(grid)
        self.names = self._with_outer(names)
        self.averaged = [
            n for n, axis in grid.axes.items() if axis.size > 1 and n not in self.names
        ]

    def _with_outer(self, names: list[str]) -> list[str]:
        """The names, and then every factor that one of them is nested in."""
        found = list(names)
        for name in found:
            found += [outer for outer in self.nesting.get(name, ()) if outer not in found]
        return found

    def _shape(self, names: list[str]) -> list[int]:
        shape = [self.grid.axes[name].size for name in names]
        if math.prod(shape) > MAX_CELLS:
            raise LmpyError(
                f"{listing(names)} have {math.prod(shape):,} combinations; the limit is "
                f"{MAX_CELLS:,}. Choose fewer values with at=."
            )
        return shape

    @cached_property
    def cells(self) -> dict[str, Array]:
        """The level of each named axis in each mean. The first axis varies fastest."""
        if not self.names:
            return {}
        slow_first = self.names[::-1]
        possible = np.ones(self._shape(slow_first), dtype=bool)
        for name in self.names:
            if name in self.nesting and self.grid.model.rows is not None:
                possible &= self._counts(slow_first, [name, *self.nesting[name]]) > 0
        return dict(zip(self.names, np.nonzero(possible)[::-1]))

    def matrix(self, make_rows: RowMaker) -> Array:
        """A row for each mean, with a column for each coefficient and a last for the offset."""
        spec, margins = self.grid.model.spec, self._margins()
        size = len(next(iter(self.cells.values()))) if self.cells else 1
        if size * spec.p > 4 * MAX_CELLS:
            raise LmpyError(
                f"{size:,} means of {spec.p:,} coefficients exceed the limit of "
                f"{4 * MAX_CELLS:,} entries. Choose fewer values with at=."
            )
        ends = np.cumsum([len(margin.targets) for margin in margins]).tolist()
        codes: dict[str, Array] = {}
        for margin, end in zip(margins, ends):
            for name, levels in margin.codes.items():
                column = codes.setdefault(name, np.zeros(ends[-1], np.intp))
                column[end - len(levels) : end] = levels
        rows = make_rows(self.grid.points(codes, ends[-1]), ends[-1])
        width = spec.p + len(spec.terms.offsets)
        if ends[-1] * width <= LARGE_CELLS:
            rows = rows(slice(0, ends[-1])).__getitem__
        matrix = np.zeros((size, width + 1))
        for margin, end in zip(margins, ends):
            sums = self._sums(margin, rows, end - len(margin.targets), width)
            kept = [self.cells[name] for name in margin.kept]
            target = np.ravel_multi_index(kept, self._shape(margin.kept)) if kept else 0
            matrix[:, margin.columns] = sums[target]
        matrix[:, spec.p] = matrix[:, spec.p :].sum(axis=1)
        return matrix[:, : spec.p + 1]

    def _sums(
        self, margin: _Margin, rows: Callable[[slice], Array], start: int, width: int
    ) -> Array:
        """The weighted rows added up by target, and NaN for a target that has no weight."""
        sums = np.full((math.prod(self._shape(margin.kept)), len(margin.columns)), np.nan)
        sums[margin.targets] = 0.0
        parts = row_slices(len(margin.targets), max(1, LARGE_CELLS // max(width, 1)))
        for part in progress(parts, len(parts), "means"):
            block = rows(slice(start + part.start, start + part.stop))[:, margin.columns]
            targets, firsts = np.unique(margin.targets[part], return_index=True)
            sums[targets] += np.add.reduceat(block * margin.weights[part, None], firsts)
        return sums

    def _margins(self) -> list[_Margin]:
        spec, grid = self.grid.model.spec, self.grid
        columns: dict[frozenset[str], list[int]] = {frozenset(): [0] * spec.terms.intercept}
        spans = [range(a, b) for a, b in zip(spec.starts, spec.starts[1:])]
        spans += [range(spec.p + j, spec.p + j + 1) for j in range(len(spec.terms.offsets))]
        for term, span in zip([*spec.terms.terms, *zip(spec.terms.offsets)], spans):
            names = [name for v in term for name in grid.reads[v] if grid.axes[name].size > 1]
            columns.setdefault(frozenset(self._with_outer(names)), []).extend(span)
        return [self._margin(names, positions) for names, positions in columns.items()]

    def _margin(self, names: frozenset[str], columns: list[int]) -> _Margin:
        over = [name for name in self.averaged if name in names]
        by_cell = bool(over) and self.scheme in ("cells", "flat")
        kept = [name for name in self.names if by_cell or name in names]
        weights = self._weights(kept, over)
        positions = np.flatnonzero(weights > 0)
        if not len(positions):
            raise LmpyError(f"No row of the data has these levels of {listing(kept + over)}.")
        codes = np.unravel_index(positions, weights.shape) if weights.ndim else ()
        targets = positions // math.prod(self._shape(over))
        chosen = weights.ravel()[positions]
        chosen /= np.bincount(targets, chosen)[targets]
        return _Margin(columns, kept, dict(zip(kept + over, codes)), targets, chosen)

    def _weights(self, kept: list[str], over: list[str]) -> Array:
        """The weight of each combination of the axes, in proportion within each kept cell."""
        names = kept + over
        weights = np.ones(self._shape(names))
        if over and self.scheme in ("cells", "flat"):
            return weights * self._counts(names, names)
        crossed = [name for name in over if name not in self.nesting]
        if self.scheme == "proportional":
            weights *= self._counts(names, crossed)
        elif self.scheme == "outer":
            for name in crossed:
                weights *= self._counts(names, [name])
        for name in over:
            if name in self.nesting and self.grid.model.rows is not None:
                counts = self._counts(names, [name, *self.nesting[name]])
                counts = np.sign(counts) if self.scheme == "equal" else counts
                totals = counts.sum(axis=names.index(name), keepdims=True)
                weights *= counts / np.where(totals > 0, totals, 1)
        return weights

    def _counts(self, names: list[str], counted: list[str]) -> Array:
        """The data's weight in each cell of the `counted` axes, shaped to broadcast on `names`."""
        axes = self.grid.axes
        counted = [name for name in names if name in counted and axes[name].discrete]
        shape = [axes[name].size if name in counted else 1 for name in names]
        if not counted:
            return np.ones(shape)
        codes, weights = self._observed
        cell = np.ravel_multi_index([codes[name] for name in counted], self._shape(counted))
        return np.bincount(cell, weights, math.prod(shape)).reshape(shape).astype(float)

    @cached_property
    def _observed(self) -> tuple[dict[str, Array], Array | None]:
        """The levels and weights of the rows that lie on the grid; for "flat", of the cells."""
        frame = self.grid.model.frame
        codes = {n: axis.codes(frame.rows) for n, axis in self.grid.axes.items() if axis.discrete}
        on_grid = np.logical_and.reduce([levels >= 0 for levels in codes.values()])
        weights = frame.weights
        if self.scheme == "flat":
            on_grid &= True if weights is None else weights > 0
            on_grid[on_grid] = ~pd.DataFrame(codes)[on_grid].duplicated().to_numpy()
            weights = None
        if on_grid.all():
            return codes, weights
        codes = {name: levels[on_grid] for name, levels in codes.items()}
        return codes, None if weights is None else weights[on_grid]
