"""Whether axes that somebody else drew show a model's own variables.

Their points may be other rows and their labels any words, so only a sign of something else counts:
points that are another column or another scale of the model's own, or a label that names one.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.data.columns import read_column
from lmpy.design.variables import find_variable
from lmpy.formula.nodes import Node
from lmpy.marginal.axes import columns_in
from lmpy.plots.columns import as_column
from lmpy.protocol import Model
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCALES: dict[str, Any] = {
    "{}": np.positive,
    "log({})": np.log,
    "log10({})": np.log10,
    "log2({})": np.log2,
    "sqrt({})": np.sqrt,
}


def check_axes(model: Model, ax: Axes) -> None:
    """Refuse axes that show something other than the predictor across and the response up."""
    variables = model.spec.terms.variables
    expected = [("y", 0), *(("x", v) for v in model.spec.terms.predictors[:1])]
    if len(model.spec.terms.predictors) > 1:  # their product is the one column
        expected = expected[:1]
    points = _points(ax)
    for which, v in reversed(expected):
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
    own = as_column(node.text, frame.values[v], None)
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
        column = as_column(name, read_column(name, model.frame.source.column(name)), None)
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
        yield node.text, as_column(node.text, value, None).values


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
