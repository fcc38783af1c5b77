"""One term's part in the fit: added-variable and component-plus-residual plots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.plots import canvas
from lmpy.plots.columns import PlotColumn, Rows, estimable
from lmpy.plots.scatter import (
    DrawnLine,
    LabelCount,
    Scatter,
    Smooth,
    check_panels,
    extremes,
    level_means,
    render,
    smooths,
    straight,
    thinned,
)
from lmpy.protocol import LeastSquares
from lmpy.support.argument_types import Names, SeveralAxes
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.errors import LmpyError, suggestion

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@one_call
def added_variable(
    model: LeastSquares,
    parm: Names | None = None,
    *,
    id_n: LabelCount = 2,
    ax: Axes | None = None,
    axes: SeveralAxes | None = None,
) -> Figure:
    """Plot the response against a column of the design, with all other columns taken out of both.

    The line's slope is the column's coefficient, and its residuals are the model's.

    Parameters
    ----------
    model : LmResult
    parm : str or list of str, optional
        The coefficients, a panel for each. All but the intercept by default.
    id_n : int or "all"
        How many of the largest residuals, and of the rows farthest out, to label.
    ax, axes : Axes or sequence of Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("mpg ~ wt + hp", data=datasets.load("mtcars"))
    >>> [ax.get_xlabel() for ax in plots.added_variable(m).axes]
    ['wt | others', 'hp | others']
    """
    rows = Rows.of(model, "added_variable()", LeastSquares)
    places = estimable(model, parm)
    check_panels(len(places), "parm")
    return render([_added(model, rows, place, id_n) for place in places], canvas.one_of(ax, axes))


def _added(model: LeastSquares, rows: Rows, place: int, id_n: LabelCount) -> Scatter:
    solved = model.factorization
    # What the others leave of column j is X (X'WX)^-1 e_j over that inverse's jth diagonal.
    mix = solved.centred_inverse @ solved.inverse[place] / solved.unscaled_variances[place]
    x = rows.shown(model.centred_design.dot(solved.spread(mix)))
    column, errors = solved.kept[place], rows.residuals("raw").values
    slope, response = solved.coef[column], model.spec.terms.variables[0].text
    return Scatter(
        PlotColumn(f"{model.spec.names[column]} | others", x),
        PlotColumn(f"{response} | others", slope * x + errors),
        names=rows.index,
        marked=extremes(id_n, errors, x - x.mean()),
        references=[straight(x, 0.0, slope)],
    )


@one_call
def component_residual(
    model: LeastSquares,
    terms: Names | None = None,
    *,
    smooth: Smooth = True,
    id_n: LabelCount = 0,
    ax: Axes | None = None,
    axes: SeveralAxes | None = None,
) -> Figure:
    """Plot a term's part of the fit plus the residuals, against its variable.

    The dashed line is the term as fitted. A smoother that leaves it suggests another shape.

    Parameters
    ----------
    model : LmResult
    terms : str or list of str, optional
        A panel for each. By default, every estimable term that is in no interaction.
    smooth : {True, False, "lowess", "spline"}
    id_n : int or "all"
        How many of the largest residuals to label.
    ax, axes : Axes or sequence of Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("prestige ~ log(income) + type", data=datasets.load("Prestige"))
    >>> [ax.get_xlabel() for ax in plots.component_residual(m).axes]
    ['log(income)', 'type']
    """
    rows = Rows.of(model, "component_residual()", LeastSquares)
    chosen = _additive_terms(model, terms)
    check_panels(len(chosen), "terms")
    errors = rows.residuals("raw").values
    marked, scatters = extremes(id_n, errors), []
    for term in chosen:
        part = rows.shown(_component(model, term))
        label, sources = model.spec.terms.labels[term], rows.variable(*model.spec.terms.terms[term])
        x = sources[0] if len(sources) == 1 else PlotColumn(label, part)
        y = PlotColumn("Component + residual", part + errors)
        scatter = Scatter(x, y, None if x.name == label else label, rows.index, marked)
        scatter.references = [_as_fitted(x, part)]
        scatter.smooths = [] if x.levels else smooths(x, y, kind=smooth)
        scatters.append(scatter)
    return render(scatters, canvas.one_of(ax, axes))


def _additive_terms(model: LeastSquares, given: Any) -> list[int]:
    terms, aliased = model.spec.terms, model.factorization.aliased
    interacting = {v for term in terms.terms if len(term) > 1 for v in term}
    obstacles = {}
    for t, term in enumerate(terms.terms):
        if interacting.intersection(term):
            obstacles[t] = "is part of an interaction, so it has no component of its own"
        elif aliased[model.spec.columns_of(t)].all():
            obstacles[t] = "is aliased"
    if given is None:
        if chosen := [t for t in range(len(terms.terms)) if t not in obstacles]:
            return chosen
        raise LmpyError("The model has no term outside an interaction; try added_variable().")
    chosen = []
    for label in given if pd.api.types.is_list_like(given) else [given]:
        if label not in terms.labels:
            hint = suggestion(str(label), terms.labels)
            raise LmpyError(f"{label!r} is not a term of the model.{hint}")
        chosen.append(terms.labels.index(label))
        if chosen[-1] in obstacles:
            raise LmpyError(f"{label} {obstacles[chosen[-1]]}; try added_variable().")
    return chosen


def _component(model: LeastSquares, term: int) -> Array:
    """One column of predict(type="terms"), without the memory that all of them take."""
    own = np.where(model.spec.assign == term + 1, np.nan_to_num(model.coef_array), 0.0)
    part = model.centred_design.dot(own)
    return part - part.mean() if model.spec.terms.intercept else part


def _as_fitted(x: PlotColumn, part: Array) -> DrawnLine:
    if x.levels:
        return DrawnLine(*level_means(x.values, part))
    order = x.values.argsort()
    return DrawnLine(*thinned(x.values[order], part[order]))
