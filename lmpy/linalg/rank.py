"""When a column counts as a combination of the columns before it.

A column is aliased when what is left of it is under `tol` times its norm (centred, when the
model has an intercept), or is no more than the rounding noise of its raw values. Centring keeps
a timestamp, which R drops; the noise floor still drops a constant that differs in its last bit.
A higher power of a variable already in the model is computed by the formula itself, exactly to
float64, so it is held to a far tighter tolerance. An interaction with a variable that lies far
from zero is judged as if that variable were centred.

Data that was stored as float32 has far more noise, which can make a copy of a column look like a
column of its own. So a column is also aliased when that noise, its own and that of the columns
which nearly make it, could account for what is left. Columns computed from the same stored one
share its noise, which therefore tells none of them apart: a float32 polynomial is kept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lmpy.support.arrays import Array

NOISE = 1e-13
POWER_FACTOR = 1e-4
_FAR = 1e-2
USUAL_TOL = 1e-7
# Rounding is never held to explain more than this many spacings, or this share of the spread.
_MOST_SPACINGS, _MOST_SHARE = 100, 0.1


class Rounding(NamedTuple):
    """The relative spacing of the stored data behind a column, and the names of that data."""

    epsilon: float
    origins: frozenset[str]


@dataclass(slots=True)
class RankRule:
    """The model's tolerance, and the columns that are judged with regard to an earlier one.

    `lower_powers` maps a power's column to that of a lower power. `main_effects` pairs a column
    of an interaction with the column of a numeric variable in it. `coarse` holds the columns that
    come from data stored in less than float64.
    """

    tol: float
    intercept: bool
    lower_powers: dict[int, int]
    main_effects: Sequence[tuple[int, int]] = ()
    coarse: dict[int, Rounding] = field(default_factory=dict)


@dataclass(slots=True)
class Sizes:
    """The norms of the design's columns, against which their remainders are judged."""

    centred: Array
    raw: Array

    @classmethod
    def measure(cls, rule: RankRule, first_row: Array, spread: Array, shift: Array) -> "Sizes":
        """From the shifted columns' parts along the first column, and their norms beside it."""
        if not rule.intercept:
            raw = np.hypot(first_row, spread)
            return cls(raw, raw)
        return cls(spread, np.hypot(first_row + first_row[0] * shift, spread))

    def floors(self, rule: RankRule, kept: Array | None = None) -> Array:
        """The remainder at or below which each column is aliased."""
        floors = rule.tol * self.centred
        for power, lower in rule.lower_powers.items():
            if kept is None or kept[lower]:
                floors[power] *= POWER_FACTOR
        for column, main in rule.main_effects:
            if (kept is None or kept[main]) and self.centred[main] < _FAR * self.raw[main]:
                floors[column] *= self.centred[main] / self.raw[main]
        return np.maximum(floors, NOISE * self.raw)

    def most_noise(self, rule: RankRule) -> Array | float:
        """The largest remainders that the rounding of coarse data might explain."""
        if not rule.coarse:
            return 0.0
        epsilon = max(rounding.epsilon for rounding in rule.coarse.values())
        return np.minimum(_MOST_SPACINGS * epsilon * self.raw, _MOST_SHARE * self.centred)

    def noise(self, rule: RankRule, column: int, kept: Array, coef: Array) -> float:
        """The rounding in what is left of a column after `coef` times the `kept` ones."""
        own = rule.coarse.get(column, Rounding(0.0, frozenset()))
        unseen, parts = set(own.origins), []
        for j, weight in zip(kept.tolist(), coef.tolist()):
            if (other := rule.coarse.get(j)) is not None:
                unseen -= other.origins
                if other.origins.isdisjoint(own.origins):
                    parts.append(other.epsilon * self.raw[j] * weight)
        if unseen:
            parts.append(own.epsilon * self.raw[column])
        return math.hypot(*parts) * min(1.0, rule.tol / USUAL_TOL)

    def approximate(self, remainders: Array, aliased: Array) -> Array:
        """The aliased columns whose dependence on the others is not exact."""
        visible = remainders > np.minimum(10 * NOISE * self.raw, 1e-10 * self.centred)
        return np.flatnonzero(aliased & visible & (self.centred > NOISE * self.raw))
