"""Least squares on columns from which the absorbed factors have been taken out."""

from dataclasses import dataclass, replace

import numpy as np

from lmpy.design.frame import ModelFrame
from lmpy.design.least_squares import least_squares
from lmpy.design.matrix import Chunk, DesignMatrix, Product
from lmpy.estimators.panel.absorption import Absorption
from lmpy.linalg.absorbing import Swept
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.householder import factor_columns
from lmpy.linalg.rank import RankRule, Sizes
from lmpy.support.arrays import Array
from lmpy.support.memory import require_memory


@dataclass(eq=False)
class Within:
    """A design's columns and the response, on the rows of the fit and zero at zero weight."""

    absorption: Absorption
    columns: list[Swept]
    response: Swept

    @classmethod
    def of(cls, absorption: Absorption, design: DesignMatrix, frame: ModelFrame) -> "Within":
        """Take the factors out of a design and of the frame's response."""
        what = f"Taking the factors out of {design.p:,} columns"
        require_memory(design.n * (design.p + 1), what, "Absorb large factors after the bar.")
        counted = frame.of_counted(design.append([frame.target]))
        columns = np.empty((counted.p, counted.n))

        def fill(chunk: Chunk) -> None:
            chunk.fill(columns[:, chunk.part], counted.coded, range(counted.p))

        list(counted.map_chunks(fill, counted.p))
        swept = absorption.absorber.sweep(list(columns))
        if counted.n < design.n:
            for one in swept:
                one.values, values = np.zeros(design.n), one.values
                one.values[frame.counted] = values
        return cls(absorption, swept[:-1], swept[-1])

    def select(self, places: Array) -> "Within":
        """Some of the columns."""
        return replace(self, columns=[self.columns[j] for j in places])

    @property
    def design(self) -> DesignMatrix:
        """The columns as a design."""
        numeric: list[tuple[int, Product]] = [
            (j, (column.values,)) for j, column in enumerate(self.columns)
        ]
        return DesignMatrix(len(self.response.values), len(numeric), numeric, [])

    def residuals(self, slopes: Array) -> Array:
        """The response less the columns times their slopes."""
        design, response = self.design, self.response.values
        times, residuals = design.multiplier(slopes), np.empty(len(response))

        def fill(chunk: Chunk) -> None:
            np.subtract(response[chunk.part], times(chunk), out=residuals[chunk.part])

        list(design.map_chunks(fill))
        return residuals

    def effects_of(self, combination: Array) -> list[Array]:
        """The factors' effects in some combinations of the columns, a p x k matrix."""
        totals = [np.zeros((len(e), combination.shape[1])) for e in self.response.effects]
        for column, factors in zip(self.columns, combination):
            for total, effects in zip(totals, column.effects):
                total += np.outer(effects, factors)
        return totals

    def floors(self, rule: RankRule) -> Array:
        """The remainders at which `lm` would alias the columns, were the dummies before them."""
        sizes = np.array([(column.centred, column.raw) for column in self.columns]).reshape(-1, 2)
        return Sizes(*sizes.T).floors(rule)

    def solve(self, weights: Array | None, rule: RankRule) -> tuple[Factorization, Array]:
        """The fit, and the columns that were dropped for a dependence which is not exact.

        A column that the factors absorb is set to zero, so that its rounding noise fits nothing.
        """
        floors = self.floors(rule)
        for column, floor in zip(self.columns, floors):
            if column.norm <= floor:
                column.values[:], column.norm = 0.0, 0.0
        fits, approximate = least_squares(self.design, self.response.values, weights, rule)
        return _above_floors(fits[0], floors, rule), approximate


def _above_floors(solved: Factorization, floors: Array, rule: RankRule) -> Factorization:
    """The fit without columns whose remainders are noise on the scale of their raw values."""
    while (
        low := np.abs(solved.r[np.arange(solved.rank), solved.kept]) <= floors[solved.kept]
    ).any():
        row, r = int(low.argmax()), solved.r.copy()
        r[row, solved.kept[row]] = 0.0
        solved = factor_columns(replace(solved, r=r), np.arange(len(floors)), rule)
    return solved
