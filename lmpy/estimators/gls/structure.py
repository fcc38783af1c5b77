"""What a correlation structure does, its parameters, and the two structures that need no matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import lapack

from lmpy.linalg.householder import triangle
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_CELLS

Columns: TypeAlias = Callable[[Array], Array]
"""Some columns, at the given rows of the fit."""

Whitener: TypeAlias = Callable[[Array], tuple[Array, float]]
"""From parameter values: rows with the cross-products U' V^-1 U of the columns, and log |V|."""

_FEW_ROWS = 256


@dataclass(frozen=True)
class Search:
    """Where to look for a parameter, on its unbounded scale: start from `grid`, stay in limits.

    `floor` is the least value of a parameter that lies between that and 1.
    """

    grid: Array
    low: float
    high: float
    floor: float = 0.0


def natural(name: str, x: Any, floor: float = 0.0) -> Any:
    """A parameter as the user knows it, from the scale on which it has no bounds."""
    if name == "Phi":
        return np.tanh(x)
    return np.exp(x) if name == "range" else floor + (1 - floor) * special.expit(x)


def unbounded(name: str, value: Any, floor: float = 0.0) -> Any:
    """A parameter on the scale where it has no bounds, and its intervals are symmetric."""
    if name == "Phi":
        return np.arctanh(value)
    return np.log(value) if name == "range" else special.logit((value - floor) / (1 - floor))


NUGGET_SEARCH = Search(np.array([-2.0, 0.5]), -18.0, 9.0)


def phi_search(gaps: Array) -> Search:
    """Even gaps say nothing of Phi's sign, and long ones need a Phi near 1 to be correlated."""
    finite = gaps[np.isfinite(gaps)]
    reach = float(np.log(finite.min())) / 2
    above = np.arange(0.5, 5.5 + reach, 0.75)
    if (finite % 2).any():
        return Search(np.concatenate([-above[::-1], [0.0], above]), -9 - reach, 9 + reach)
    return Search(above, 0.0, 9 + reach)


def range_search(nearest: float, farthest: float) -> Search:
    """From a range at which no two rows are correlated to one at which all are, perfectly."""
    low, high = np.log(nearest), np.log(farthest)
    count = int(np.clip((high - low) / 1.3, 3, 8))
    return Search(np.linspace(low - 0.5, high, count), low - 3.5, high + 9)


def rho_search(largest: int) -> Search:
    """Rho can be negative until the mean of the `largest` group has no variance left."""
    zero = -float(np.log(largest - 1))
    return Search(np.arange(zero - 3, 9, 1.5), zero - 14, 24.0, -1 / (largest - 1))


class CorrelationRoot(NamedTuple):
    """A matrix L with V = L L', and log |V|. Each function takes columns with a row for each row
    of the fit, and multiplies them by L, by its inverse, or by the transpose of that inverse."""

    times: Callable[[Array], Array]
    solve: Callable[[Array], Array]
    solve_transposed: Callable[[Array], Array]
    log_det: float


INDEPENDENT = CorrelationRoot(np.asarray, np.asarray, np.asarray, 0.0)


class Structure(Protocol):
    """The correlation V of the rows of positive weight. Other rows of a result are zero."""

    @property
    def searches(self) -> dict[str, Search]:
        """The parameters by name."""

    def whitener(self, columns: Columns, width: int) -> Whitener:
        """Prepare to whiten the same columns under many parameter values."""

    def root(self, values: Array) -> CorrelationRoot:
        """A square root of V at these values of the parameters."""


@dataclass(eq=False)
class Serial:
    """Errors in which each row depends on the rest only through the one before it.

    That is AR(1), and exponential decay along one coordinate. With r the correlation across the gap
    before a row, the row is whitened to (u - r u_before) / sqrt(1 - r^2). Rows that follow equal
    gaps get the same combination of two vectors, so a few rows with the same cross-products can
    stand for them all. After one pass over the data, the likelihood's cost does not grow with n.

    `order` has the rows, and `gaps` the gap before each, which is infinite at the start of a group.
    """

    order: Array
    gaps: Array
    searches: dict[str, Search]
    unit: str | None = None
    """The step of a series of dates, such as "month"."""

    def _links(self, values: Array, gaps: Array) -> tuple[Array, Array]:
        """One less the correlation across each gap, and the spread that it leaves."""
        decays = "range" in self.searches
        slack = -np.expm1(-gaps / values[0]) if decays else 1 - values[0] ** gaps
        return slack, np.sqrt(slack * (2 - slack))

    def whitener(self, columns: Columns, width: int) -> Whitener:
        codes, gaps = pd.factorize(self.gaps)
        counts = np.bincount(codes)
        common = counts > max(_FEW_ROWS, 2 * width)
        rare = np.flatnonzero(~common[codes])
        blocks, kinds = [self._pairs(columns, rare)], [codes[rare]]
        for code in np.flatnonzero(common):
            blocks.append(self._condensed(columns, np.flatnonzero(codes == code), width))
            kinds.append(np.full(2 * width, code))
        changes, before = np.hsplit(np.vstack(blocks), 2)
        kind = np.concatenate(kinds)

        def whiten(values: Array) -> tuple[Array, float]:
            slack, spread = self._links(values, gaps)
            rows = (changes + slack[kind, None] * before) / spread[kind, None]
            return rows, 2 * float(counts @ np.log(spread))

        return whiten

    def _pairs(self, columns: Columns, places: Array) -> Array:
        """Each row's change from the one before, which keeps its digits as r nears 1, and that."""
        before = columns(self.order[places - 1])
        return np.hstack([columns(self.order[places]) - before, before])

    def _condensed(self, columns: Columns, places: Array, width: int) -> Array:
        parts = [places[part] for part in row_slices(len(places), max(1024, CACHED_CELLS // width))]
        pairs = partial(self._pairs, columns)
        gram = reduce(np.add, ordered_map(lambda part: (p := pairs(part)).T @ p, parts, "gls"))
        sizes = np.sqrt(gram.diagonal())
        sizes = np.where(sizes > 0, sizes, 1.0)
        variances, directions = np.linalg.eigh(gram / np.outer(sizes, sizes))
        return np.asarray(np.sqrt(np.maximum(variances, 0))[:, None] * directions.T * sizes)

    def root(self, values: Array) -> CorrelationRoot:
        slack, spread = (part[:, None] for part in self._links(values, self.gaps))

        def times(ordered: Array) -> Array:
            bands = np.array([np.ones(len(slack)), np.roll(slack[:, 0] - 1, -1)])
            return np.asarray(lapack.dtbtrs(bands, ordered * spread, "L")[0])

        def solve(ordered: Array) -> Array:
            return np.asarray((ordered - (1 - slack) * np.roll(ordered, 1, axis=0)) / spread)

        def solve_transposed(ordered: Array) -> Array:
            scaled = ordered / spread
            return np.asarray(scaled - np.roll((1 - slack) * scaled, -1, axis=0))

        first, second, third = (
            partial(self._in_order, f) for f in (times, solve, solve_transposed)
        )
        return CorrelationRoot(first, second, third, 2 * float(np.log(spread).sum()))

    def _in_order(self, step: Callable[[Array], Array], errors: Array) -> Array:
        result = np.zeros(errors.shape)
        result[self.order] = step(errors[self.order])
        return result


@dataclass(eq=False)
class Exchangeable:
    """One correlation between any two of the `rows` that share one of the `groups`.

    A group's correlation matrix has the eigenvalue 1 + (n - 1) Rho along its mean, and 1 - Rho
    along every difference from that mean. So one triangle stands for all the differences, and one
    for the means of all the groups of each size, and the likelihood's cost does not grow with n.
    """

    rows: Array
    groups: Groups
    searches: dict[str, Search]

    def _spreads(self, values: Array, sizes: Array) -> tuple[float, Array]:
        """The standard deviation along the differences, and along the mean of each size."""
        return float(np.sqrt(1 - values[0])), np.sqrt(1 + (sizes - 1) * values[0])

    def _log_det(self, within: float, between: Array, counts: Array | float) -> float:
        differences = len(self.rows) - self.groups.count
        return 2 * float(differences * np.log(within) + (counts * np.log(between)).sum())

    def whitener(self, columns: Columns, width: int) -> Whitener:
        codes, sizes = self.groups.codes, self.groups.sizes
        parts = row_slices(len(codes), max(4 * width, CACHED_CELLS // width))
        means = np.zeros((width, len(sizes)))
        for part in parts:
            for total, column in zip(means, columns(self.rows[part]).T):
                np.add.at(total, codes[part], column)
        means = (means / sizes).T
        pieces = [triangle(columns(self.rows[part]) - means[codes[part]]) for part in parts]
        differences = triangle(np.vstack(pieces))
        distinct, kinds, counts = np.unique(sizes, return_inverse=True, return_counts=True)
        blocks = [triangle(means[alike]) for alike in Groups(kinds).members()]
        kind = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        totals = np.vstack(blocks) * np.sqrt(distinct[kind, None])

        def whiten(values: Array) -> tuple[Array, float]:
            within, between = self._spreads(values, distinct)
            rows = np.vstack([differences / within, totals / between[kind, None]])
            return rows, self._log_det(within, between, counts)

        return whiten

    def _stretched(self, within: float, between: Array, errors: Array) -> Array:
        """Columns whose differences are multiplied by `within`, and whose means by `between`."""
        groups, result = self.groups, np.zeros(errors.shape)
        further = (between - within) / groups.sizes
        for j, column in enumerate(errors[self.rows].T):
            result[self.rows, j] = within * column + (further * groups.sums(column))[groups.codes]
        return result

    def root(self, values: Array) -> CorrelationRoot:
        # The symmetric root, so that the order of a group's rows does not matter.
        within, between = self._spreads(values, self.groups.sizes)
        solve = partial(self._stretched, 1 / within, 1 / between)
        times = partial(self._stretched, within, between)
        return CorrelationRoot(times, solve, solve, self._log_det(within, between, 1.0))
