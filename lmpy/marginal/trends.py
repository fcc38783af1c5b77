"""emtrends(): the slopes of a model in one covariate, averaged over a reference grid."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.data.values import Matrix, Time, Value, cells, numbers
from lmpy.design.matrix import DesignMatrix
from lmpy.design.variables import find_variable
from lmpy.formula.nodes import Name, names_in
from lmpy.inference.estimates import Combinations
from lmpy.marginal.averaging import Averaging, RowMaker, Weights
from lmpy.marginal.axes import indicated
from lmpy.marginal.family import Family
from lmpy.marginal.grid import ReferenceGrid
from lmpy.marginal.report import Settings
from lmpy.marginal.specs import Specs
from lmpy.marginal.tables import MarginalMeans, TrendsAndContrasts, means_table
from lmpy.protocol import HasCovariance, Linear, needs
from lmpy.support.argument_types import ClusterLike, Names
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_USUAL_STEP, _FINE_STEP = 1e-3, 1e-5
_TOLERATED_ERROR = 0.01


@needs(HasCovariance, Linear)
def emtrends(
    model: HasCovariance,
    /,
    specs: Names,
    var: str,
    *,
    by: Names | None = None,
    at: Any = None,
    weights: Weights = "equal",
    delta_var: float | None = None,
    level: float = 0.95,
    adjust: str | None = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> MarginalMeans:
    """Estimated marginal trends: the slope in a covariate, for each level of other predictors.

    Parameters
    ----------
    model : fitted model
    specs : str or list of str
        As in `emmeans`. "~ 1" gives one overall slope.
    var : str
        A numeric column, or a variable as the formula spells it, such as "log(x)".
    delta_var : float, optional
        The step of the difference quotient where the model is curved. By default it is a
        thousandth of the covariate's range, or less where that would be 1% off the derivative.
    by, at, weights, level, adjust, vcov, cluster
        As in `emmeans`.

    Returns
    -------
    MarginalMeans
        The slopes, on the scale of the fit. ``pairs()`` compares them.

    Examples
    --------
    >>> from lmpy import datasets, emtrends, lm
    >>> emtrends(lm("Hwt ~ Sex * Bwt", data=datasets.load("cats")), "Sex", var="Bwt")
     Sex Bwt.trend    SE  df lower.CL upper.CL
     F        2.64 0.776 140     1.10     4.17
     M        4.31 0.315 140     3.69     4.94
    <BLANKLINE>
    Confidence level used: 0.95
    """
    if not (delta_var is None or isinstance(delta_var, Real) and 0 < abs(delta_var) < math.inf):
        raise LmpyError(f"delta_var must be a number other than 0, not {delta_var!r}.")
    vcov = resolve_vcov(model, vcov, cluster)
    asked, settings = (
        Specs.read(specs, by, model.spec.learned.columns),
        Settings(True, False, level),
    )
    grid = ReferenceGrid.build(model, asked.names + asked.by, at)
    names, by = asked.on(grid)
    averaging = Averaging(grid, names, weights)
    if (v := _linear_variable(grid, var)) is not None:
        family = Family.of(averaging, averaging.matrix(_unit_change(grid, v)), by, vcov, var)
    else:
        family = _curved(averaging, _covariate(grid, var), by, delta_var, vcov)
    return means_table(family, settings, asked.method, adjust, TrendsAndContrasts)


def _linear_variable(grid: ReferenceGrid, var: Any) -> int | None:
    """The variable of the formula that `var` names, unless it is a column that others read too."""
    spec = grid.model.spec
    texts = {
        spec.terms.variables[v].text: v
        for v, variable in spec.variables.items()
        if not variable.levels and len(variable.suffixes) == 1
    }
    if not isinstance(var, str) or (text := find_variable(var, texts)) is None:
        return None
    v = texts[text]
    shared = any(set(grid.reads[v]) & set(other) for u, other in grid.reads.items() if u != v)
    return None if shared and isinstance(spec.terms.variables[v], Name) else v


def _covariate(grid: ReferenceGrid, var: Any) -> str:
    axis, variables = grid.axes[grid.find(var)], grid.model.spec.variables
    readers = [v for v, names in grid.reads.items() if axis.name in names]
    stepped = all(v in variables and variables[v].levels for v in readers) or any(
        axis.name in names_in(labels)
        for v in readers
        for labels in indicated(grid.model.spec.terms.variables[v])
    )
    if stepped or not axis.is_numeric or isinstance(axis.values, Matrix):
        raise LmpyError(f"{var} is not a numeric covariate of the model, so it has no trend.")
    return axis.name


def _quotient(high: DesignMatrix, low: DesignMatrix, step: Array) -> Callable[[slice], Array]:
    return lambda part: (high.dense(part) - low.dense(part)) / step[part, None]


def _unit_change(grid: ReferenceGrid, v: int) -> RowMaker:
    def rows(points: dict[str, Value], n: int) -> Callable[[slice], Array]:
        high, low = (grid.design(points, n, {v: np.full(n, x)}) for x in (1.0, 0.0))
        return _quotient(high, low, np.ones(n))

    return rows


def _secant(
    grid: ReferenceGrid, name: str, ends: Callable[[Array], tuple[Array, Array]]
) -> RowMaker:
    def rows(points: dict[str, Value], n: int) -> Callable[[slice], Array]:
        held = points[name]
        below, above = ends(numbers(held))
        moved = [replace(held, values=x) if isinstance(held, Time) else x for x in (above, below)]
        high, low = (grid.design(points | {name: x}, n) for x in moved)
        return _quotient(high, low, above - below)

    return rows


def _curved(averaging: Averaging, name: str, by: list[str], step: Any, vcov: Any) -> Family:
    """R's forward quotient, or the derivative itself if the two differ by enough to matter."""
    grid = averaging.grid
    span = _span(grid, name) if step is None else math.nan

    def forward(x: Array) -> tuple[Array, Array]:
        return x, x + (_USUAL_STEP * span if step is None else step)

    def central(x: Array) -> tuple[Array, Array]:
        half = _FINE_STEP * np.where(np.abs(x) > 1e-9 * span, np.minimum(np.abs(x), span), span)
        return x - half, x + half

    family = Family.of(averaging, averaging.matrix(_secant(grid, name, forward)), by, vcov, name)
    if step is not None:
        return family
    try:
        fine = replace(family.combinations, matrix=averaging.matrix(_secant(grid, name, central)))
    except LmpyError:  # the point is at the edge of a function's domain
        return family
    return replace(family, combinations=fine) if _differ(family.combinations, fine) else family


def _span(grid: ReferenceGrid, name: str) -> float:
    frame = grid.model.rows
    if frame is None:
        raise LmpyError(f"This model does not hold its rows, so {name} needs a step, delta_var=.")
    x = cells(grid.axes[name].observed)[frame.positions]
    return float(np.nanmax(x)) - float(np.nanmin(x)) or 1.0


def _differ(coarse: Combinations, fine: Combinations) -> bool:
    error = replace(fine, matrix=coarse.matrix - fine.matrix)
    return bool((np.hypot(*error.estimates) > _TOLERATED_ERROR * np.hypot(*fine.estimates)).any())
