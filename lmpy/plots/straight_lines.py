"""A fitted line on any axes, and the check that they show the model's own variables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.data.columns import read_column
from lmpy.data.values import SECONDS
from lmpy.design.variables import find_variable
from lmpy.formula.nodes import Node
from lmpy.marginal.axes import columns_in
from lmpy.plots import canvas, marks
from lmpy.plots.columns import PlotColumn, Rows, as_column
from lmpy.plots.fitted_curves import coefficient_cautions
from lmpy.plots.scatter import Scatter, draw_scatter
from lmpy.protocol import Model, OneResponse, WholeMean, require
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
_SCALES: dict[str, Any] = {
    "{}": np.positive,
    "log({})": np.log,
    "log10({})": np.log10,
    "log2({})": np.log2,
    "sqrt({})": np.sqrt,
}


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
    panel = plt.gca() if ax is None else canvas.panel(ax)
    if (panel.get_xscale(), panel.get_yscale()) != ("linear", "linear"):
        raise LmpyError(
            'abline() needs linear axes. For log axes, use fitted_curve(model, log="xy").'
        )
    if isinstance(line, Model):
        _check_axes(line, panel)
    if not {"color", "c"} & options.keys():
        options["color"] = marks.ACCENT
    if not panel.has_data() and panel.get_autoscaley_on():
        _fill_empty(panel, line, intercept, slope)
    middle, reach = float(np.mean(panel.get_xlim())), panel.dataLim.frozen()
    panel.axline((middle, intercept + slope * middle), slope=slope, **options)
    panel.dataLim.set(reach)
    cautions = coefficient_cautions(line) if isinstance(line, Model) else []
    return canvas.finish(panel, panel, cautions)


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
        require(line, OneResponse, "abline()")
        return _line_of_model(require(line, WholeMean, "abline()"))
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


def _check_axes(model: Model, ax: Axes) -> None:
    """Refuse axes that show something other than the predictor across and the response up.

    Their points may be other rows and their labels any words, so only a sign of something else
    counts: points that are another column or another scale of the model's own, or a label that
    names one.
    """
    variables, predictors = model.spec.terms.variables, model.spec.terms.predictors
    # The product of several predictors is the one column, which no axis could be known to show.
    expected = [("x", predictors[0]), ("y", 0)] if len(predictors) == 1 else [("y", 0)]
    points = _points(ax)
    for which, v in expected:
        values = points[:, "xy".index(which)]
        label = ax.get_xlabel() if which == "x" else ax.get_ylabel()
        if (other := _stranger(model, v, values[np.isfinite(values)], label)) is not None:
            raise LmpyError(
                f"The {which} axis shows {other}, but the line of {model.formula} needs "
                f"{variables[v].text} there. Use fitted_curve(), which draws the fit on any scale."
            )


def _points(ax: Axes) -> Array:
    """Where the markers are."""
    from matplotlib.collections import PathCollection

    sets = [c.get_offsets() for c in ax.collections if isinstance(c, PathCollection)]
    sets += [line.get_xydata() for line in ax.lines if line.get_marker() not in ("None", "")]
    return np.vstack([np.empty((0, 2)), *(np.ma.filled(one, np.nan) for one in sets)])


def _stranger(model: Model, v: int, values: Array, label: str) -> str | None:
    """What an axis shows in place of a variable, if it can be told."""
    node, frame = model.spec.terms.variables[v], model.rows
    named = label if _names_a_variable(model, label) else None
    if is_own := find_variable(label, [node.text]):
        named = None
    if frame is None or not len(values):
        return named
    own = as_column(node.text, frame.values[v])
    if own.levels or _share_among(values, own.values) > 0.5:
        # Two columns of small whole numbers are told apart only by the label.
        other = _numbers(model, label) if label in frame.source.positions else own.values
        differs = not np.array_equal(other, own.values, equal_nan=True)
        return named if differs and _share_among(values, other) == 1 else None
    for name, other in _rescaled(model, node):
        if _share_among(values, other) == 1:
            return name
    for name, other in () if is_own else _other_columns(model):
        if _share_among(values, other) == 1 and _share_among(other, values) > 0.5:
            return name
    return named


def _numbers(model: Model, name: str) -> Array:
    """A column, or nothing if it is not one number for each row."""
    with suppress(LmpyError):
        column = as_column(name, read_column(name, model.frame.source.column(name)))
        if not column.levels:
            return column.values
    return np.empty(0)


def _rescaled(model: Model, node: Node) -> Iterator[tuple[str, Array]]:
    for name in columns_in(node, model.spec.learned.columns):
        raw = _numbers(model, name)
        for pattern, scale in _SCALES.items():
            yield pattern.format(name), scale(raw if scale is np.positive else raw[raw > 0])


def _other_columns(model: Model) -> Iterator[tuple[str, Array]]:
    yield "the residuals", model.residual_array
    for name in dict.fromkeys([*model.frame.source.positions, *model.spec.learned.columns]):
        yield name, _numbers(model, name)
    for node, value in zip(model.spec.terms.variables, model.frame.values):
        yield node.text, as_column(node.text, value).values


def _share_among(values: Array, others: Array) -> float:
    """The share of the values that are, but for rounding, among the others."""
    values, others = values[np.isfinite(values)], np.sort(others[np.isfinite(others)])
    if not len(values) or not len(others):
        return 0.0
    slack = 1e-9 * (others[-1] - others[0])
    return float(
        np.mean(others.searchsorted(values - slack) < others.searchsorted(values + slack, "right"))
    )


def _names_a_variable(model: Model, label: str) -> bool:
    """Whether a label is a column of the data, or a call on one of the model's."""
    known = model.spec.learned.columns
    columns = [*known, *(() if model.rows is None else model.rows.source.positions)]
    if label in columns or label in ("Fitted values", "Residuals"):
        return True
    return any(pattern.format(name) == label for name in known for pattern in _SCALES)
