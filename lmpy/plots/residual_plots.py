"""Residuals against other variables, against their predecessors, on a map and in a lineup."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from lmpy.diagnostics.serial import order_keys
from lmpy.plots import canvas, marks
from lmpy.plots.columns import (
    HeldOut,
    Log,
    PlotColumn,
    Rows,
    check_log,
    is_positive,
    on_log_axis,
)
from lmpy.plots.scatter import (
    LabelCount,
    Scatter,
    Smooth,
    check_panels,
    decorate,
    draw_scatter,
    extremes,
    places,
    render,
    smooths,
    straight,
)
from lmpy.protocol import Model, OneResponse, require
from lmpy.support.argument_types import ColumnLike, DataLike, SeveralAxes
from lmpy.support.arrays import Array
from lmpy.support.checks import SeedLike, check_count, random_generator
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    class Lineup(Figure):
        """The figure that `lineup` returns, as a type checker should see it."""

        real_panel: int


# A few wild residuals must not wash the colour out of all the others.
_SATURATED = 0.98


def residuals(
    model: Model,
    against: Any = None,
    *,
    type: str | None = None,
    color: ColumnLike | None = None,
    smooth: Smooth = True,
    log: Log = "",
    id_n: LabelCount = 0,
    newdata: DataLike | None = None,
    weights: ColumnLike | float | None = None,
    offset: ColumnLike | float | None = None,
    ax: Axes | None = None,
    axes: SeveralAxes | None = None,
) -> Figure:
    """Plot the residuals against each predictor and the fitted values, or against anything else.

    Parameters
    ----------
    model : fitted model
    against : str, array or list of them, optional
        Columns of the data, R expressions, ``"fitted"`` or ``"order"``; a panel for each.
    type : {"raw", "pearson", "squared", "absolute", "standardized", "studentized"}
        By default Pearson's for a weighted fit, and raw for any other.
    color : str or array, optional
        A variable to colour by. Up to seven levels each get their own smoother.
    smooth : {True, False, "lowess", "spline"}
        Add a lowess curve or a smoothing spline, or else each level's mean.
    log : {"", "x", "y", "xy"}
        Logarithmic axes. "x" applies to each panel whose variable is positive, and "y" needs
        squared or absolute residuals. The smoother then follows the points as they are drawn.
    id_n : int or "all"
        How many of the largest residuals to label.
    newdata : DataFrame, optional
        Held-out rows, with the response, whose errors of prediction are plotted instead.
    weights, offset : str or array, optional
        For `newdata`, when the model's were arrays.
    ax, axes : Axes or sequence of Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("Hwt ~ Bwt + Sex", data=datasets.load("cats"))
    >>> [ax.get_xlabel() for ax in plots.residuals(m, type="squared").axes]
    ['Bwt', 'Sex', 'Fitted values']
    """
    if newdata is not None:
        rows: Rows = HeldOut.build(
            require(model, OneResponse, "residuals()"), newdata, weights, offset
        )
    elif weights is not None or offset is not None:
        raise LmpyError("weights= and offset= are for held-out rows, so they need newdata.")
    else:
        rows = Rows.of(model, "residuals()")
    y, log, sizes = rows.residuals(type), check_log(log), type in ("squared", "absolute")
    if against is None:
        columns = [*rows.predictors(), rows.fitted]
    else:
        columns = [rows.column("against", given) for given in _several(against)]
    check_panels(len(columns), "against")
    if "y" in log and not sizes:
        raise LmpyError('Residuals have both signs; log="y" needs type="squared" or "absolute".')
    if "y" in log:
        y = on_log_axis(y, rows.notes)
    if "x" in log:
        some = any(map(is_positive, columns))
        columns = [
            x if some and not is_positive(x) else on_log_axis(x, rows.notes) for x in columns
        ]
    tint = None if color is None else rows.column("color", color)
    level = float(y.unscaled(np.nanmean(y.scaled))) if sizes else 0.0
    marked = extremes(id_n, y.values)
    scatters = [Scatter(x, y, None, rows.index, marked, tint, y_guides=(level,)) for x in columns]
    for scatter in scatters:
        # Sizes are skewed, so a robust smoother would run below their mean.
        scatter.smooths = smooths(scatter.x, y, tint, 0 if sizes else 3, smooth)
    return render(scatters, canvas.one_of(ax, axes), rows.notes)


def _several(given: Any) -> list[Any]:
    """A list of names or arrays as it is; anything else, a list of numbers too, as one item."""
    is_list = isinstance(given, list | tuple) and all(
        isinstance(item, str) or pd.api.types.is_list_like(item) for item in given
    )
    return list(given) if is_list else [given]


def residual_lag(
    model: Model,
    lag: int = 1,
    *,
    order_by: ColumnLike | None = None,
    type: str = "pearson",
    smooth: Smooth = True,
    ax: Axes | None = None,
) -> Figure:
    """Plot each residual against an earlier one, with the least-squares line and the correlation.

    A row that is missing or has zero weight leaves a gap: its neighbours are not paired.

    Parameters
    ----------
    model : fitted model
    lag : int
    order_by : str or array, optional
        What puts the rows in sequence, if they are not already.
    type : str
        As in `residuals`.
    smooth : {True, False, "lowess", "spline"}
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("Temp ~ Wind", data=datasets.load("airquality"))
    >>> plots.residual_lag(m).axes[0].get_title()
    'Correlation 0.65'
    """
    check_count("lag", lag, 1)
    rows = Rows.of(model, "residual_lag()")
    column = rows.residuals(type)
    series = _in_sequence(rows, column.values, order_by)
    earlier, later = series[:-lag], series[lag:]
    paired = np.isfinite(earlier) & np.isfinite(later)
    earlier, later = earlier[paired], later[paired]
    if len(earlier) < 2:
        raise LmpyError(f"Fewer than two pairs of residuals lie {lag} apart.")
    name = "Previous residual" if lag == 1 else f"Residual {lag} rows earlier"
    scatter = Scatter(PlotColumn(name, earlier), PlotColumn(column.name, later))
    scatter.x_guides = scatter.y_guides = (0,)
    (spread, cross), (_, other) = np.cov(earlier, later)
    if spread * other > 0:
        slope = cross / spread
        scatter.title = f"Correlation {cross / np.sqrt(spread * other):.2f}"
        scatter.references = [straight(earlier, later.mean() - slope * earlier.mean(), slope)]
    scatter.smooths = smooths(scatter.x, scatter.y, kind=smooth)
    return render([scatter], ax, rows.notes)


def _in_sequence(rows: Rows, values: Array, order_by: Any) -> Array:
    """The values for every row that the subset chose, in order, with NaN at the gaps."""
    frame = rows.frame
    chosen = np.sort(np.concatenate([frame.positions, frame.dropped]), kind="stable")
    series = np.full(len(frame.source.index), np.nan)
    series[rows.shown(frame.positions)] = values
    if order_by is None:
        return np.asarray(series[chosen])
    keys = order_keys(frame.source, order_by, chosen)
    placed = pd.notna(keys)
    return np.asarray(series[chosen[placed][keys[placed].argsort(kind="stable")]])


def residual_map(
    model: Model,
    x: Any,
    y: Any,
    *,
    type: str | None = None,
    id_n: LabelCount = 3,
    ax: Axes | None = None,
) -> Figure:
    """Place the rows by two coordinates, and colour them by their residuals.

    Parameters
    ----------
    model : fitted model
    x, y : str or array
        Such as longitude and latitude. They need not be in the model.
    type : str
        As in `residuals`.
    id_n : int or "all"
        How many of the largest residuals to label.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> plots.residual_map(m, "hp", "qsec", id_n=1).axes[0].texts[0].get_text()
    'Fiat 128'
    """
    rows = Rows.of(model, "residual_map()")
    across, up, shade = rows.column("x", x), rows.column("y", y), rows.residuals(type)
    placed = np.where(np.isfinite(across.values + up.values), shade.values, np.nan)
    if np.isnan(placed).all():
        raise LmpyError(f"No row of the fit has both {across.name} and {up.name}.")
    scatter = Scatter(across, up, None, rows.index, extremes(id_n, placed))
    sizes = np.abs(placed[np.isfinite(placed)])
    reach = float(np.quantile(sizes, _SATURATED)) or float(sizes.max()) or 1.0
    signed = type not in ("squared", "absolute")
    panel = canvas.panel(ax, size=(6.4, 4.4), names=scatter.x_names)
    dots = marks.graded_points(panel, *places(scatter), placed, reach=reach if signed else None)
    canvas.colour_bar(panel, dots, shade.name, extend="both" if signed else "neither")
    decorate(panel, scatter)
    return canvas.finish(panel, ax, rows.notes)


def lineup(
    model: Model,
    against: Any = "fitted",
    *,
    n: int = 20,
    type: str = "pearson",
    smooth: Smooth = False,
    seed: SeedLike = None,
    axes: SeveralAxes | None = None,
) -> Lineup:
    """Hide the real residual plot among others whose residuals are shuffled.

    If the model is right, the chance of picking the real panel is about 1 in `n`.

    Parameters
    ----------
    model : fitted model
    against : str or array
        As in `residuals`.
    n : int
        The number of panels.
    type : str
        As in `residuals`.
    smooth : {True, False, "lowess", "spline"}
    seed : int or Generator, optional
    axes : sequence of Axes, optional

    Returns
    -------
    Figure
        Its attribute ``real_panel`` is the number above the real panel.

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> figure = plots.lineup(lm("mpg ~ hp", data=datasets.load("mtcars")), n=6, seed=1)
    >>> figure.real_panel
    3
    """
    check_count("n", n, 2)
    check_panels(n, "n")
    rows, rng = Rows.of(model, "lineup()"), random_generator(seed)
    x, y = rows.column("against", against), rows.residuals(type)
    usable = np.flatnonzero(np.isfinite(x.values) & np.isfinite(y.values))
    x, y, real = x.take(usable), y.take(usable), int(rng.integers(n))
    made = canvas.panels(n, axes, size=(2.0, 1.7))
    for place, panel in enumerate(made):
        shown = y if place == real else PlotColumn(y.name, rng.permutation(y.values))
        curves = smooths(x, shown, kind=smooth)
        draw_scatter(panel, Scatter(x, shown, str(place + 1), smooths=curves, y_guides=(0,)))
        canvas.unmark(panel, "x")
        canvas.unmark(panel, "y")
    _same_heights(made)
    question = f"{y.name} against {x.name}: which is real?"
    figure = cast("Lineup", canvas.finish(made[0], axes, [question, *rows.notes]))
    figure.real_panel = real + 1
    return figure


def _same_heights(axes: list[Axes]) -> None:
    """A smoother may widen its panel's view, which must not give the panel away."""
    limits = np.array([ax.get_ylim() for ax in axes])
    for ax in axes:
        ax.set_ylim(limits.min(), limits.max())
