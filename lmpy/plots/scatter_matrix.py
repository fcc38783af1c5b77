"""Every variable against every other."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.data.columns import read_column
from lmpy.data.source import Source
from lmpy.data.values import Value
from lmpy.expressions.arguments import read_subset
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.terms import expand_formula
from lmpy.plots import canvas, marks
from lmpy.plots.columns import PlotColumn, as_column, read
from lmpy.plots.scatter import Scatter, Smooth, draw_scatter, scale_axis, smooths
from lmpy.support.argument_types import ColumnLike, DataLike, SeveralAxes
from lmpy.support.errors import LmpyError, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_VARIABLES = 15
_BINS = 20
_LONGEST_NAME = 18
_MAX_LEVELS = 20


def pairs(
    formula: Any,
    data: DataLike | None = None,
    *,
    color: ColumnLike | None = None,
    smooth: Smooth = False,
    subset: ColumnLike | None = None,
    env: Any = None,
    axes: SeveralAxes | None = None,
) -> Figure:
    """Draw a matrix of scatterplots, with histograms on its diagonal.

    Each panel shows the rows that have both of its variables.

    Parameters
    ----------
    formula : str or DataFrame
        Such as ``"~ a + log(b)"`` or ``"~ ."``. A response comes first. A frame stands for
        its columns, but for text with more than twenty values, such as names.
    data, subset, env
        As in `lm`.
    color : str or array, optional
        A variable to colour by.
    smooth : {True, False, "lowess", "spline"}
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
    bare = not isinstance(formula, str)
    if bare and data is not None:
        raise LmpyError("pairs() takes a formula and its data, or else a frame alone.")
    source = Source.of(formula if bare else data, env)
    evaluator = Evaluator(source)
    values = _every_column(source) if bare else _variables(formula, evaluator)
    rows = None if subset is None else np.flatnonzero(read_subset(evaluator, subset) == 1)
    columns = [as_column(name, value, rows) for name, value in values.items()]
    names = [c.name for c in columns if bare and len(c.levels) > _MAX_LEVELS]
    columns = [column for column in columns if column.name not in names]
    if not 2 <= len(columns) <= MAX_VARIABLES:
        raise LmpyError(f"pairs() takes 2 to {MAX_VARIABLES} variables, not {len(columns):,}.")
    for column in columns:
        if not np.isfinite(column.values).any():
            raise LmpyError(f"{column.name} has no value to plot.")
    tint = None if color is None else read(source, "color", color, rows)
    k, side = len(columns), float(np.clip(8 / len(columns), 1.2, 2.4))
    grid = np.array(canvas.panels(k * k, axes, columns=k, size=(side, side))).reshape(k, k)
    for (i, y), (j, x) in itertools.product(enumerate(columns), repeat=2):
        if i == j:
            _histogram(grid[i, j], x)
        else:
            curves = smooths(x, y, tint, kind=smooth)
            key = (i, j) == (0, k - 1)
            draw_scatter(grid[i, j], Scatter(x, y, color=tint, smooths=curves), key, beside=True)
    _frame(grid, columns)
    notes = [f"Not plotted, having too many levels: {listing(names)}."] if names else []
    return canvas.finish(grid[0, 0], axes, notes)


def _every_column(source: Source) -> dict[str, Value]:
    return {name: read_column(name, source.column(name)) for name in source.positions}


def _variables(formula: str, evaluator: Evaluator) -> dict[str, Value]:
    terms = expand_formula(formula, evaluator.source.positions)
    used = sorted({*terms.predictors, *([] if terms.response is None else [0])})
    nodes = (terms.variables[v] for v in used)
    return {node.text: evaluator.evaluate(node, terms.source) for node in nodes}


def _histogram(ax: Axes, column: PlotColumn) -> None:
    """Heights are shares of the panel, whose y axis stays the variable's own, as in its row."""
    values = column.values[np.isfinite(column.values)]
    bins: Any = np.arange(len(column.levels) + 1) - 0.5 if column.levels else _BINS
    counts, edges = np.histogram(values, bins)
    heights, across = 0.9 * counts / counts.max(), ax.get_xaxis_transform()
    ax.stairs(heights, edges, fill=True, color=marks.MUTED, alpha=0.5, transform=across)
    scale_axis(ax, "x", column)
    scale_axis(ax, "y", column)


def _frame(grid: Any, columns: list[PlotColumn]) -> None:
    """Give each variable one range, and put its name and numbers on the outer edges only."""
    names = canvas.shortened((column.name for column in columns), _LONGEST_NAME)
    ranges = [_range(column) for column in columns]
    for (i, j), ax in np.ndenumerate(grid):
        ax.set(xlim=ranges[j], ylim=ranges[i])
        if i == len(columns) - 1:
            canvas.titles(ax, x=names[j])
            if not columns[j].levels and columns[j].zone is None:
                canvas.number_ticks(ax, "x")  # on the user's axes too
        else:
            canvas.unmark(ax, "x")
        if j == 0:
            canvas.titles(ax, y=names[i])
        else:
            canvas.unmark(ax, "y")


def _range(column: PlotColumn) -> tuple[float, float]:
    values = column.values[np.isfinite(column.values)]
    low, high = values.min(), values.max()
    margin = 0.5 if column.levels or low == high else 0.07 * (high - low)
    return low - margin, high + margin
