"""emmeans() and emtrends(): a model's predictions, or slopes, averaged over a reference grid."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.data.values import Matrix, Value, cells, numbers, with_cells
from lmpy.design.matrix import DesignMatrix
from lmpy.design.variables import find_variable
from lmpy.formula.nodes import Chain, Name, Node, Unary, names_in
from lmpy.formula.parser import parse
from lmpy.formula.terms import split_formula
from lmpy.inference.estimates import Combinations
from lmpy.marginal.averaging import Averaging, RowMaker, Weights
from lmpy.marginal.axes import indicated
from lmpy.marginal.family import Family, marginal_means
from lmpy.marginal.grid import ReferenceGrid
from lmpy.marginal.report import Settings
from lmpy.marginal.tables import MarginalMeans, TrendsAndContrasts, means_table
from lmpy.protocol import HasCovariance, Linear, WholeMean, needs
from lmpy.support.argument_types import ClusterLike, Names
from lmpy.support.arrays import Array
from lmpy.support.checks import as_list
from lmpy.support.errors import LmpyError

_USUAL_STEP, _FINE_STEP = 1e-3, 1e-5
_TOLERATED_ERROR = 0.01


@dataclass
class Specs:
    """Which predictors the means are for: names, or a formula such as "pairwise ~ a * b | c".

    It holds the names on the `left` of a ~, those on its right, and those after a | or in `by`.
    """

    left: list[str]
    names: list[Any]
    by: list[Any]

    @classmethod
    def read(cls, specs: Any, by: Any, columns: Any) -> "Specs":
        """Read the arguments. Text that is one of the `columns` is a name, whatever it holds."""
        if not isinstance(specs, str) or specs in columns or not set(specs) & set("~|*:+"):
            return cls([], [name for name in as_list(specs) if name != "1"], as_list(by))
        left, right = split_formula(specs) if "~" in specs else (None, parse(specs))
        groups = []
        if isinstance(right, Chain) and right.operators[0] == "|":
            right, *groups = right.operands
        grouped = [name for group in groups for name in _names(group)]
        return cls([] if left is None else _names(left), _names(right), grouped + as_list(by))

    @property
    def method(self) -> str | None:
        """The contrasts that the left side asks for."""
        if len(self.left) > 1:
            raise LmpyError('The left of the ~ takes one method of contrast, such as "pairwise".')
        return self.left[0] if self.left else None

    def on(self, grid: ReferenceGrid) -> tuple[list[str], list[str]]:
        """All the named axes with the grouping ones last, and the grouping ones alone."""
        by = list(dict.fromkeys(map(grid.find, self.by)))
        names = [name for name in dict.fromkeys(map(grid.find, self.names)) if name not in by]
        return names + by, by


def _names(node: Node) -> list[str]:
    if isinstance(node, Chain) and set(node.operators) <= set("+*:"):
        return [name for operand in node.operands for name in _names(operand)]
    if isinstance(node, Unary) and node.operator == "(":
        return _names(node.operand)
    if node.text == "1":
        return []
    return [node.name if isinstance(node, Name) else node.text]


@needs(HasCovariance, Linear, WholeMean)
def emmeans(
    model: HasCovariance,
    /,
    specs: Names,
    by: Names | None = None,
    *,
    at: Any = None,
    weights: Weights = "equal",
    type: Literal["link", "response"] = "link",
    level: float = 0.95,
    adjust: str | None = None,
    offset: float | None = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> MarginalMeans:
    """Estimated marginal means: predictions averaged over the other factors' levels.

    Parameters
    ----------
    model : fitted model
    specs : str or list of str
        The predictors to give means for: names, or a formula such as "~ a * b | c".
        "pairwise ~ a" gives the contrasts too.
    by : str or list of str, optional
        Predictors whose levels make groups, within which contrasts are taken.
    at : dict, optional
        Values for predictors. Otherwise a factor takes each level and a covariate its mean,
        or both its values if it has only two.
    weights : {"equal", "proportional", "outer", "cells", "flat"}
        How the levels that are averaged over count.
    type : {"link", "response"}
        "response" undoes a transformation of the response, such as a log.
    level : float
    adjust : str, optional
        An adjustment for multiplicity, such as "sidak".
    offset : float, optional
        The offset, in place of its value on the grid.
    vcov : str or matrix, optional
        The covariance of the coefficients, such as "HC3".
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.

    Returns
    -------
    MarginalMeans
        A DataFrame with ``table``, ``pairs()``, ``contrast()``, ``test()``, ``cld()``,
        ``eff_size()`` and ``plot()``. A mean that is not estimable is NaN.

    Examples
    --------
    >>> from lmpy import datasets, emmeans, lm
    >>> m = lm("breaks ~ wool + tension", data=datasets.load("warpbreaks"))
    >>> emmeans(m, "tension").pairs()
     contrast estimate   SE df t.ratio p.value
     L - M       10.00 3.87 50   2.582  0.0336
     L - H       14.72 3.87 50   3.802  0.0011
     M - H        4.72 3.87 50   1.219  0.4474
    <BLANKLINE>
    Results are averaged over the levels of: wool
    P value adjustment: tukey method for comparing a family of 3 estimates
    """
    vcov = resolve_vcov(model, vcov, cluster)
    asked = Specs.read(specs, by, model.spec.learned.columns)
    settings = Settings(True, False, level, type=type)
    grid = ReferenceGrid.build(model, asked.names + asked.by, at)
    family = marginal_means(grid, *asked.on(grid), weights, offset, vcov)
    return means_table(family, settings, asked.method, adjust)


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
    asked = Specs.read(specs, by, model.spec.learned.columns)
    settings = Settings(True, False, level)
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
        below, above = ends(numbers(points[name]))
        moved = [points | {name: with_cells(points[name], x)} for x in (above, below)]
        high, low = (grid.design(one, n) for one in moved)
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
