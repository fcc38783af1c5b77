"""The data of the six panels of R's plot.lm."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from lmpy.diagnostics import deletion
from lmpy.plots.columns import PlotColumn, as_column
from lmpy.plots.panel_data import DrawnLine, LabelCount, Scatter, extremes, smooths, straight
from lmpy.plots.quantiles import against_gaussian
from lmpy.plots.shown_rows import Rows
from lmpy.protocol import LocallyLinear
from lmpy.support.arrays import Array

_MAX_NAMED_CELLS = 24
_CONSTANT_LEVERAGE = 1e-10


@dataclass(eq=False)
class Panels:
    """A fit and the settings of its panels. `iterations` is None for no smoother."""

    rows: Rows
    names: Any
    id_n: LabelCount
    iterations: int | None = 3
    qqline: bool = True
    cook_levels: Sequence[float] = ()
    scaling: str = "standardized"

    @cached_property
    def fit(self) -> LocallyLinear:
        """The model, which must be of least squares for any panel that uses leverage."""
        return self.rows.scaled_fit("plot()")

    @cached_property
    def _standardized(self) -> PlotColumn:
        return self.rows.residuals(self.scaling)

    @cached_property
    def _cook(self) -> PlotColumn:
        distances = deletion.cook_distances(self.fit)
        return PlotColumn("Cook's distance", self.rows.shown(distances))

    @cached_property
    def _hat(self) -> Array:
        hat = self.rows.shown(self.fit.leverage)
        return np.where(hat < 1, hat, np.nan)

    def _smoothed(
        self, title: str, x: PlotColumn, y: PlotColumn, by: PlotColumn, **more: Any
    ) -> Scatter:
        curves = [] if self.iterations is None else smooths(x, y, iterations=self.iterations)
        marked = extremes(self.id_n, by.values)
        return Scatter(x, y, title, self.names, marked, smooths=curves, **more)

    def residuals_fitted(self) -> Scatter:
        """Panel 1."""
        raw = self.rows.residuals("raw")
        return self._smoothed("Residuals vs Fitted", self.rows.fitted, raw, raw, y_guides=(0,))

    def quantiles(self) -> Scatter:
        """Panel 2, with the line through the quartiles."""
        y = self._standardized
        scatter = against_gaussian(y, self.names, extremes(self.id_n, y.values))
        scatter.title = "Q-Q Residuals"
        if self.qqline:
            lower, upper = np.nanquantile(y.values, [0.25, 0.75])
            slope = (upper - lower) / (2 * special.ndtri(0.75))
            scatter.references = [straight(scatter.x.values, (lower + upper) / 2, slope)]
        return scatter

    def scale_location(self) -> Scatter:
        """Panel 3."""
        y = PlotColumn("√|Standardized residuals|", np.sqrt(np.abs(self._standardized.values)))
        return self._smoothed(
            "Scale-Location", self.rows.fitted, y, self._standardized, y_guides=(0,)
        )

    def cook(self) -> Scatter:
        """Panel 4."""
        marked = extremes(self.id_n, self._cook.values)
        title = "Cook's distance"
        return Scatter(self.rows.order, self._cook, title, self.names, marked, stems=True)

    def residuals_leverage(self) -> Scatter:
        """Panel 5. With equal leverages, as in a balanced design, x is the cell instead."""
        y, hat = self._standardized, self._hat
        low, high = np.nanmin(hat), np.nanmax(hat)
        factors = [v for v, variable in self.fit.spec.variables.items() if variable.levels]
        if factors and high - low <= _CONSTANT_LEVERAGE * high:
            x, ticks = self._cells(factors)
            title = "Constant Leverage: Residuals vs Factor Levels"
            return self._smoothed(title, x, y, self._cook, y_guides=(0,), ticks=ticks)
        contours = []
        if high > 0:
            h = np.minimum(high * np.geomspace(1e-4, 1.2, 400), 1.0)
            for level, sign in itertools.product(self.cook_levels, (1, -1)):
                heights = sign * np.sqrt(level * self.fit.rank * (1 - h) / h)
                contours.append(DrawnLine(h, heights, label=f"{level:g}"))
        return self._smoothed(
            "Residuals vs Leverage",
            PlotColumn("Leverage", hat),
            y,
            self._cook,
            contours=contours,
            contour_name="Cook's distance",
            x_guides=(0,),
            y_guides=(0,),
        )

    def _cells(self, factors: list[int]) -> tuple[PlotColumn, tuple[Array, list[str]]]:
        terms, frame = self.fit.spec.terms, self.fit.frame
        columns = [
            as_column(terms.variables[v].text, frame.values[v], self.rows.positions)
            for v in factors
        ]
        cell = np.zeros(len(self._hat))
        for column in columns:
            cell = cell * len(column.levels) + column.values
        count = math.prod(len(column.levels) for column in columns)
        named = columns if count <= _MAX_NAMED_CELLS else columns[:1]
        names = [":".join(cell) for cell in itertools.product(*(c.levels for c in named))]
        at = (np.arange(len(names)) + 0.5) * (count / len(names)) - 0.5
        title = f"Factor Level Combinations ({':'.join(column.name for column in named)})"
        return PlotColumn(title, cell), (at, names)

    def cook_leverage(self) -> Scatter:
        """Panel 6: Cook's distance is r^2 / rank times h / (1 - h), so equal |r| is a line."""
        odds, sizes = self._hat / (1 - self._hat), np.abs(self._standardized.values)
        ends = np.array([0, 1.2 * np.nanmax(odds)])
        contours = [
            DrawnLine(ends, size**2 / self.fit.rank * ends, label=f"{size:g}")
            for size in (_round_steps(np.nanmin(sizes), np.nanmax(sizes)) if ends[1] else ())
        ]
        return self._smoothed(
            "Cook's dist vs Leverage* h/(1 − h)",
            PlotColumn("Leverage h", odds),
            self._cook,
            self._cook,
            contours=contours,
            contour_name="|Standardized residual|",
            x_guides=(0,),
            y_guides=(0,),
            ticks=_leverage_ticks(float(np.nanmax(self._hat))),
        )


def _round_steps(low: float, high: float) -> Array:
    """Round numbers that cover a range in about five steps."""
    from matplotlib.ticker import MaxNLocator

    low = low if high - low > 1e-6 * high else 0.0
    return np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high or 1.0))


def _leverage_ticks(highest: float) -> tuple[list[float], list[str]]:
    """Round leverages at their places on the scale of h / (1 - h), none too near the last."""
    near_one = 1 - np.outer(0.1 ** np.arange(1, 10), [1, 0.5, 0.2]).ravel()
    reach = highest / (1 - highest)
    at, names = [0.0], ["0"]
    for h in np.union1d(_round_steps(0, highest), near_one):
        if h < 1 and at[-1] + 0.12 * reach < h / (1 - h) <= 1.04 * reach:
            at.append(h / (1 - h))
            names.append(f"{h:.10g}")
    return at, names
