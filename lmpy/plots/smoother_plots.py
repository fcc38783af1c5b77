"""A smoother's curve among its points."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lmpy.plots.columns import PlotColumn
from lmpy.plots.panel_data import DrawnLine, Scatter, spline_curve, thinned
from lmpy.plots.render import render
from lmpy.smoothers.lowess import Lowess
from lmpy.smoothers.points import Observations
from lmpy.smoothers.spline import SmoothSpline

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw_spline(spline: SmoothSpline, ax: Axes | None = None) -> Figure:
    """The points and the spline, with its degrees of freedom."""
    title = f"Smoothing spline, {spline.df:.3g} degrees of freedom"
    return _draw(spline._observations, DrawnLine(*spline_curve(spline)), title, ax)


def draw_lowess(smooth: Lowess, ax: Axes | None = None) -> Figure:
    """The points and the local lines' curve."""
    return _draw(smooth._observations, DrawnLine(*thinned(*smooth._vertices)), "Lowess", ax)


def _draw(given: Observations, curve: DrawnLine, title: str, ax: Axes | None) -> Figure:
    x, y = PlotColumn(given.names[0], given.x), PlotColumn(given.names[1], given.y)
    return render([Scatter(x, y, title, smooths=[curve])], ax)
