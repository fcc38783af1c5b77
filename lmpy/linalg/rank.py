"""When a column counts as a combination of the columns before it.

A column is aliased when what is left of it is under `tol` times its norm (centred, when the
model has an intercept), or is no more than the rounding noise of its raw values. Centring keeps
a timestamp, which R drops; the noise floor still drops a constant that differs in its last bit.
A higher power of a variable already in the model is computed by the formula itself, exactly to
float64, so it is held to a far tighter tolerance. An interaction with a variable that lies far
from zero is judged as if that variable were centred.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmpy.support.arrays import Array

NOISE = 1e-13
POWER_FACTOR = 1e-4
_FAR = 1e-2


@dataclass(slots=True)
class RankRule:
    """The model's tolerance, and the columns that are judged with regard to an earlier one.

    `lower_powers` maps a power's column to that of a lower power. `main_effects` pairs a column
    of an interaction with the column of a numeric variable in it.
    """

    tol: float
    intercept: bool
    lower_powers: dict[int, int]
    main_effects: Sequence[tuple[int, int]] = ()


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

    def approximate(self, remainders: Array, aliased: Array) -> Array:
        """Those aliased columns whose dependence on the others is not exact."""
        visible = remainders > np.minimum(10 * NOISE * self.raw, 1e-10 * self.centred)
        return np.flatnonzero(aliased & visible & (self.centred > NOISE * self.raw))
