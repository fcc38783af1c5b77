"""A fitted line on any axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.data.values import SECONDS
from lmpy.plots import canvas as draw
from lmpy.plots.axis_identity import check_axes
from lmpy.plots.columns import PlotColumn
from lmpy.plots.panel_data import Scatter
from lmpy.plots.render import draw_scatter
from lmpy.plots.shown_rows import Rows
from lmpy.protocol import Model, OneResponse, WholeMean, require
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def abline(line: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """Add a straight line to an existing plot, without changing its limits.

    On empty axes, a model's line comes with the points that it was fitted to.

    Parameters
    ----------
    line : fitted model, or (intercept, slope)
        A model may have at most one coefficient besides its intercept. It is refused on axes
        that show other variables than its own, such as the raw data under a fit to logarithms.
    ax : Axes, optional
        pyplot's current axes by default.
    **options
        For matplotlib's line, such as ``color``, ``linestyle`` and ``label``.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> cats = datasets.load("cats")
    >>> ax = cats.plot.scatter("Bwt", "Hwt")
    >>> plots.abline(lm("Hwt ~ Bwt", data=cats), ax) is ax.figure
    True
    """
    import matplotlib.pyplot as plt
    from matplotlib.lines import Line2D

    if unknown := [name for name in options if not hasattr(Line2D, f"set_{name}")]:
        raise TypeError(f"abline() got an unexpected keyword argument {unknown[0]!r}")
    intercept, slope = _line_of(line)
    panel = plt.gca() if ax is None else draw.panel(ax)
    if (panel.get_xscale(), panel.get_yscale()) != ("linear", "linear"):
        raise LmpyError(
            'abline() needs linear axes. For log axes, use fitted_curve(model, log="xy").'
        )
    if isinstance(line, Model):
        check_axes(line, panel)
    if not {"color", "c"} & options.keys():
        options["color"] = draw.ACCENT
    if not panel.has_data() and panel.get_autoscaley_on():
        _fill_empty(panel, line, intercept, slope)
    middle, reach = float(np.mean(panel.get_xlim())), panel.dataLim.frozen()
    panel.axline((middle, intercept + slope * middle), slope=slope, **options)
    panel.dataLim.set(reach)
    return draw.figure_of(panel)


def _fill_empty(ax: Axes, line: Any, intercept: float, slope: float) -> None:
    """Draw a model's own points, or else bring the line into view."""
    if isinstance(line, Model) and line.rows is not None and line.spec.terms.terms:
        rows, terms = Rows.of(line, "abline()"), line.spec.terms
        x, y = rows.variable(*terms.terms[0]), rows.shown(line.frame.y)
        if len(x) == 1:
            draw_scatter(ax, Scatter(x[0], PlotColumn(terms.variables[0].text, y), None))
            return
    ax.set_xlim(ax.get_xlim())
    ax.update_datalim([(x, intercept + slope * x) for x in ax.get_xlim()])
    ax.autoscale_view()


def _line_of(line: Any) -> tuple[float, float]:
    if isinstance(line, Model):
        return _line_of_model(
            require(require(line, OneResponse, "abline()"), WholeMean, "abline()")
        )
    numbers = np.asarray(line)
    if numbers.shape != (2,) or numbers.dtype.kind not in "fiu" or not np.isfinite(numbers).all():
        given = repr(line) if isinstance(line, tuple | list) else type(line).__name__
        raise LmpyError(f"abline() needs a model, or an intercept and a slope, not {given}.")
    return float(numbers[0]), float(numbers[1])


def _line_of_model(model: Model) -> tuple[float, float]:
    spec, coefficients = model.spec, model.coef_array.tolist()
    intercept = coefficients.pop(0) if spec.terms.intercept else 0.0
    offset = spec.terms.offsets or spec.offset is not None
    if not model.is_linear or len(coefficients) > 1 or offset or np.isnan(coefficients).any():
        raise LmpyError(f"{model.formula} is not one straight line; use fitted_curve().")
    if not coefficients:
        return intercept, 0.0
    # matplotlib counts dates in days.
    column = spec.learned.columns.get(spec.terms.labels[0])
    in_seconds = column is not None and (column.kind, column.unit) == ("date", "seconds")
    return intercept, coefficients[0] * (SECONDS["days"] if in_seconds else 1)
