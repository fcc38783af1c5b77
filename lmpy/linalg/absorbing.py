"""Taking the effects of factors out of columns, by sums within levels.

The factor with most levels is removed by its means. The others' effects then come from one small
system in their levels, so the rows are visited a fixed number of times however badly the factors
are connected.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lmpy.linalg.level_system import UNSOLVED, LevelSystem, Solution, as_dense
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CHUNK_CELLS

# The equations are solved to these shares of a column's norm within the first factor, and in all.
_OF_WITHIN, _OF_WHOLE = 1e-12, 1e-14
_STEEP = 1e-2
_MAX_REFINEMENTS = 30
# Rounding along the effects that cannot be estimated may hold the measured error this much higher.
_AT_STANDSTILL = 1e3


@dataclass
class Swept:
    """A column without the factors' `effects`, which add up to what was taken out of it.

    `norm` is its weighted norm; `centred` and `raw` were those about its mean and about zero.
    """

    values: Array
    effects: list[Array]
    norm: float
    centred: float
    raw: float


class Absorber:
    """The projection that removes some factors. The weights must be positive."""

    def __init__(self, factors: Sequence[Groups], weights: Array | None) -> None:
        self.factors, self.weights = factors, weights
        self._order = sorted(range(len(factors)), key=lambda i: -factors[i].count)
        self._first, *self._others = (factors[i] for i in self._order)
        self._totals = self._first.sums(weights)
        self._system = (
            LevelSystem(self._first, self._totals, self._others, weights) if self._others else None
        )

    @property
    def rank(self) -> int:
        """The number of effects that can be estimated, or else a bound that is a little high."""
        return self._first.count + (0 if self._system is None else self._system.rank)

    @property
    def is_small(self) -> bool:
        """Whether the factors but the largest have few enough levels for `leverage`."""
        return self._system is None or self._system.is_dense

    @property
    def rank_is_exact(self) -> bool:
        """Whether `rank` is more than a bound."""
        return len(self.factors) <= 2 or self.is_small

    def row_counts(self) -> list[Array]:
        """The number of rows at each level of each factor."""
        known = self._first if self.weights is None else None
        return [self._totals if f is known else f.sums(None) for f in self.factors]

    def sweep(self, columns: Sequence[Callable[[], Array]]) -> list[Swept]:
        """Remove the factors from columns, each of which is made only when its turn comes."""
        started = list(ordered_map(self._remove_first, columns))
        swept, norms = [one for one, _ in started], [one.norm for one, _ in started]
        if self._system is None:
            return swept
        floors = [_OF_WHOLE * one.centred for one in swept]
        self._finish(self._system, started, floors)
        # Where little is left of a column, the tolerance was too coarse for what is.
        if steep := [j for j, one in enumerate(swept) if one.norm < _STEEP * norms[j]]:
            again = list(ordered_map(self._remove_first, [swept[j].values.view for j in steep]))
            self._finish(self._system, again, [floors[j] / 10 for j in steep])
            for j, (more, _) in zip(steep, again):
                effects = [a + b for a, b in zip(swept[j].effects, more.effects)]
                swept[j] = replace(swept[j], values=more.values, effects=effects, norm=more.norm)
        return swept

    def _finish(
        self, system: LevelSystem, started: list[tuple[Swept, Array]], floors: list[float]
    ) -> None:
        swept = [one for one, _ in started]
        tolerances = [_OF_WITHIN * one.norm + floor for one, floor in zip(swept, floors)]
        solutions = system.solve([side for _, side in started], tolerances)
        tasks = list(zip(swept, solutions, tolerances))
        list(ordered_map(partial(self._remove_others, system), tasks))

    def effects_of_sums(self, sums: Sequence[Array]) -> list[Array]:
        """The effects in columns of moderate size, from their sums at each factor's levels."""
        first, *others = (sums[i] for i in self._order)
        means = first / self._totals[:, None]
        if (system := self._system) is None:
            return [means]
        sides = np.vstack([own - link.T @ means for own, link in zip(others, system.links)])
        tolerances = _OF_WITHIN * np.sqrt(np.abs(first).sum(axis=0))
        solved = np.array([one.effects for one in system.solve(list(sides.T), list(tolerances))])
        means -= np.array([system.first_effects(one) for one in solved]).T
        effects = [means, *(solved[:, span].T for span in system.spans)]
        return [effects[place] for place in np.argsort(self._order)]

    def _remove_first(self, column: Callable[[], Array]) -> tuple[Swept, Array]:
        # Less one of its values, a column far from zero loses no digits in its means.
        source = column()
        origin = float(source[0])
        values = np.subtract(source, origin, dtype=float)
        means = self._first.sums(self._weighted(values)) / self._totals
        self._first.subtract(values, means)
        weighted, total = self._weighted(values), self._totals.sum()
        within, mean = float(weighted @ values), float(self._totals @ means / total)
        centred = math.sqrt(within + self._totals @ np.square(means - mean))
        raw = math.hypot(centred, math.sqrt(total) * (origin + mean))
        side = np.concatenate([np.zeros(0), *(f.sums(weighted) for f in self._others)])
        return Swept(values, [means + origin], math.sqrt(within), centred, raw), side

    def _remove_others(self, system: LevelSystem, task: tuple[Swept, Solution, float]) -> None:
        swept, (step, is_final), tolerance = task
        effects = [swept.effects[0], *(np.zeros(factor.count) for factor in self._others)]
        means: Array | float = 0.0
        error = math.inf
        for _ in range(_MAX_REFINEMENTS):
            steps = [means - system.first_effects(step), *(step[span] for span in system.spans)]
            for factor, by_level in zip([self._first, *self._others], steps):
                factor.subtract(swept.values, by_level)
            effects = [total + one for total, one in zip(effects, steps)]
            if is_final:
                break
            # What is left in the rows shows the error, free of the rounding in the equations.
            weighted = self._weighted(swept.values)
            means = self._first.sums(weighted) / self._totals
            sums = zip(self._others, system.links)
            side = np.concatenate([f.sums(weighted) - link.T @ means for f, link in sums])
            step = system.directly(side)
            error, before = math.sqrt(abs(side @ step)), error
            if error <= tolerance or before / 2 < error <= _AT_STANDSTILL * tolerance:
                break
        else:
            raise LmpyError(UNSOLVED)
        swept.norm = math.sqrt(self._weighted(swept.values) @ swept.values)
        swept.effects = [effects[place] for place in np.argsort(self._order)]

    def _weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def leverage(self) -> Array:
        """Each row's leverage on the factors alone, if they are `is_small`."""
        hat = 1 / self._totals[self._first.codes]
        if (system := self._system) is not None:
            whitener = system.whitener

            def squares(rows: slice) -> Array:
                firsts, places = np.unique(self._first.codes[rows], return_inverse=True)
                means = sum(
                    as_dense(link[firsts] @ whitener[span])
                    for link, span in zip(system.links, system.spans)
                )
                columns = -(means / self._totals[firsts, None])[places]
                for factor, span in zip(self._others, system.spans):
                    columns += whitener[span][factor.codes[rows]]
                return np.asarray(np.einsum("ij,ij->i", columns, columns))

            slices = row_slices(len(hat), CHUNK_CELLS // system.size)
            hat += np.concatenate(list(ordered_map(squares, slices, "leverage")))
        return self._weighted(hat)
