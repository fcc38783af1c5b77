"""plot(m): the six diagnostic panels of R's plot.lm."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.diagnostics import deletion
from lmpy.plots import canvas
from lmpy.plots.columns import PlotColumn, Rows, as_column
from lmpy.plots.distribution import against_gaussian
from lmpy.plots.emmip import draw_tables
from lmpy.plots.scatter import DrawnLine, LabelCount, Scatter, extremes, render, smooths, straight
from lmpy.printing.table import ResultTable
from lmpy.protocol import LeastSquares, LocallyLinear, OneResponse, needs, offers
from lmpy.support.argument_types import ColumnLike, SeveralAxes
from lmpy.support.arrays import Array
from lmpy.support.checks import check_count
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USUAL = (1, 2, 3, 5)
_MAX_NAMED_CELLS = 24
_CONSTANT_LEVERAGE = 1e-10


@needs(OneResponse, also=ResultTable)
def plot(
    model: Any,
    /,
    which: Any = _USUAL,
    *,
    id_n: LabelCount = 3,
    labels_id: ColumnLike | None = None,
    add_smooth: bool = True,
    iter_smooth: int = 3,
    qqline: bool = True,
    cook_levels: Any = (0.5, 1.0),
    sub_caption: str | None = None,
    ax: Axes | None = None,
    axes: SeveralAxes | None = None,
) -> Figure:
    """Draw R's diagnostic panels for a fit, or any other result's own plot.

    Parameters
    ----------
    model : LmResult, or another result
        `rlm`, `lad`, `gls` and `nls` have panels 1 and 2, which need no leverage. `nls` draws
        the others on request.
    which : int or sequence of int
        1, residuals against fitted values; 2, Q-Q; 3, scale-location; 4, Cook's distances;
        5, residuals against leverage; 6, Cook's distance against leverage.
    id_n : int or "all"
        How many of the most extreme rows to label in each panel.
    labels_id : str or array, optional
        A column to label them with, in place of the data's index.
    add_smooth : bool
    iter_smooth : int
        The smoother's passes that take weight away from outliers.
    qqline : bool
    cook_levels : sequence of float
        The contours of Cook's distance in panel 5.
    sub_caption : str, optional
        The line under a new figure. The model's formula by default.
    ax, axes : Axes or sequence of Axes, optional
        Where to draw, one for each panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plot
    >>> figure = plot(lm("mpg ~ wt", data=datasets.load("mtcars")), which=[1, 4])
    >>> [text.get_text() for text in figure.axes[1].texts]
    ['Chrysler Imperial', 'Toyota Corolla', 'Fiat 128']
    """
    if isinstance(model, ResultTable):
        return draw_tables([model], canvas.one_of(ax, axes) if which is _USUAL else which)
    last = 6 if offers(model, LocallyLinear) else 2
    usual = _USUAL if offers(model, LeastSquares) else (1, 2)
    numbers = _numbers(usual if which is _USUAL else which, last)
    check_count("iter_smooth", iter_smooth, 0)
    rows = Rows.of(model, "plot()")
    iterations = iter_smooth if add_smooth else None
    panels = _Panels(rows, rows.names(labels_id), id_n, iterations, qqline, _levels(cook_levels))
    scatters = [panels.panel(k) for k in numbers]
    caption = f"{model.call.name}({model.formula})" if sub_caption is None else sub_caption
    return render(scatters, canvas.one_of(ax, axes), filter(None, [caption, *rows.notes]))


def _numbers(which: Any, last: int) -> list[int]:
    numbers = list(which) if pd.api.types.is_list_like(which) else [which]
    if not numbers or not all(isinstance(k, int | np.integer) and 0 < k <= last for k in numbers):
        raise LmpyError(f"which must hold panel numbers from 1 to {last}, not {which!r}.")
    return numbers


def _levels(given: Any) -> list[float]:
    levels = np.ravel(() if given is None else given)
    if levels.dtype.kind not in "fiu" or not (np.isfinite(levels) & (levels > 0)).all():
        raise LmpyError(f"cook_levels must be positive numbers, not {given!r}.")
    return list(levels)


@dataclass(eq=False)
class _Panels:
    """A fit and the settings of its panels. `iterations` is None for no smoother."""

    rows: Rows
    names: Any
    id_n: LabelCount
    iterations: int | None
    qqline: bool
    cook_levels: Sequence[float]

    @cached_property
    def fit(self) -> LocallyLinear:
        """The model, which must be of least squares for any panel that uses leverage."""
        return self.rows.scaled_fit("plot()")

    @cached_property
    def _standardized(self) -> PlotColumn:
        has_leverage = offers(self.rows.model, LocallyLinear)
        return self.rows.residuals("standardized" if has_leverage else "pearson")

    @cached_property
    def _cook(self) -> PlotColumn:
        distances = deletion.cook_distances(self.fit)
        return PlotColumn("Cook's distance", self.rows.shown(distances))

    @cached_property
    def _hat(self) -> Array:
        hat = self.rows.shown(self.fit.leverage)
        return np.where(hat < 1, hat, np.nan)

    def panel(self, number: int) -> Scatter:
        """The panel that has this number in R."""
        of_residuals = self.residuals_fitted, self.quantiles, self.scale_location
        of_influence = self.cook, self.residuals_leverage, self.cook_leverage
        return (*of_residuals, *of_influence)[number - 1]()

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
