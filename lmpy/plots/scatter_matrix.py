"""Every variable against every other."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.data.source import Source
from lmpy.expressions.arguments import read_subset
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.terms import expand_formula
from lmpy.plots import canvas as draw
from lmpy.plots.columns import Column, as_column, read
from lmpy.plots.panel_data import Scatter, smooths
from lmpy.plots.render import draw_scatter, scale_axis
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_VARIABLES = 15
_BINS = 20


def pairs(
    formula: str,
    data: Any = None,
    *,
    color: Any = None,
    smooth: bool = False,
    subset: Any = None,
    env: Any = None,
    axes: Any = None,
) -> Figure:
    """Draw a matrix of scatterplots, with histograms on its diagonal.

    Each panel shows the rows that have both of its variables.

    Parameters
    ----------
    formula : str
        Such as ``"~ a + log(b)"`` or ``"~ ."``. A response comes first.
    data, subset, env
        As in `lm`.
    color : str or array, optional
        A variable to colour by.
    smooth : bool
    axes : square array of Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, plots
    >>> len(plots.pairs("~ mpg + log(hp) + wt", datasets.load("mtcars")).axes)
    9
    """
    source = Source.of(data, env)
    terms, evaluator = expand_formula(formula, source.positions), Evaluator(source)
    used = sorted({*terms.predictors, *([] if terms.response is None else [0])})
    if not 2 <= len(used) <= MAX_VARIABLES:
        raise LmpyError(f"pairs() takes 2 to {MAX_VARIABLES} variables, not {len(used):,}.")
    nodes = [terms.variables[v] for v in used]
    values = [evaluator.evaluate(node, terms.source) for node in nodes]
    rows = None if subset is None else np.flatnonzero(read_subset(evaluator, subset) == 1)
    columns = [as_column(node.text, value, rows) for node, value in zip(nodes, values)]
    for column in columns:
        if not np.isfinite(column.values).any():
            raise LmpyError(f"{column.name} has no value to plot.")
    tint = None if color is None else read(source, "color", color, rows)
    k, side = len(columns), float(np.clip(8 / len(columns), 1.2, 2.4))
    grid = np.array(draw.panels(k * k, axes, columns=k, size=(side, side))).reshape(k, k)
    for (i, y), (j, x) in itertools.product(enumerate(columns), repeat=2):
        if i == j:
            _histogram(grid[i, j], x)
        else:
            curves = smooths(x, y, tint) if smooth else []
            key = (i, j) == (0, k - 1)
            draw_scatter(grid[i, j], Scatter(x, y, color=tint, smooths=curves), key, beside=True)
    _frame(grid, columns)
    return draw.figure_of(grid[0, 0])


def _histogram(ax: Axes, column: Column) -> None:
    """Heights are shares of the panel, whose y axis stays the variable's own, as in its row."""
    values = column.values[np.isfinite(column.values)]
    bins: Any = np.arange(len(column.levels) + 1) - 0.5 if column.levels else _BINS
    counts, edges = np.histogram(values, bins)
    look: dict[str, Any] = {
        "color": draw.MUTED,
        "alpha": 0.5,
        "transform": ax.get_xaxis_transform(),
    }
    ax.stairs(0.9 * counts / counts.max(), edges, fill=True, **look)
    scale_axis(ax, "x", column)
    scale_axis(ax, "y", column)


def _frame(grid: Any, columns: list[Column]) -> None:
    """Give each variable one range, and put its name and numbers on the outer edges only."""
    ranges = [_range(column) for column in columns]
    for (i, j), ax in np.ndenumerate(grid):
        ax.set(xlim=ranges[j], ylim=ranges[i], xlabel="", ylabel="")
        if i == len(columns) - 1:
            draw.titles(ax, x=columns[j].name)
            if not columns[j].levels and columns[j].zone is None:
                ax.locator_params(axis="x", nbins=4)  # more numbers than this run together
        else:
            ax.set_xticks([])
        if j == 0:
            draw.titles(ax, y=columns[i].name)
        else:
            ax.set_yticks([])


def _range(column: Column) -> tuple[float, float]:
    values = column.values[np.isfinite(column.values)]
    low, high = values.min(), values.max()
    margin = 0.5 if column.levels or low == high else 0.07 * (high - low)
    return low - margin, high + margin
