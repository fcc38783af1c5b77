"""The derivative of a model's mean by one column, averaged over a population's rows.

A column of the design is a product of variables, so its derivative is a sum over the variables
that read the column: the design again, with that variable replaced by its own derivative.
"""

from functools import cache, partial

import numpy as np

from lmpy.data.source import Source
from lmpy.data.values import Value, cells, numbers, with_cells
from lmpy.design.matrix import DesignMatrix
from lmpy.expressions.differences import row_derivatives
from lmpy.expressions.slopes import Differentiator
from lmpy.formula.nodes import Node
from lmpy.marginal.axes import Axis
from lmpy.marginal.counterfactual import Population
from lmpy.support.arrays import EPSILON, Array
from lmpy.support.errors import LmpyError, collected_warnings, name_rows
from lmpy.support.threads import row_slices
from lmpy.support.tuning import CACHED_CELLS

# The relative move that takes a row off a step, such as that of x > 2, on which it sits.
_NUDGE = 256 * EPSILON
# A smaller share of the fitted values' range is rounding, and no jump.
_JUMP = 1e-7


def average_slope(rows: Population, x: Axis) -> Array:
    """For each group, the derivative of `rows.average`."""
    with np.errstate(all="ignore"), collected_warnings():
        parts = _linear_parts(rows, x) if rows.model.is_linear else [_curve_part(rows, x)]
        slopes = np.zeros((len(rows.keys), len(rows.model.coef_array) + 1))
        for columns, design in parts:
            slopes[:, columns] += rows.means(design)
        if np.isfinite(slopes).all():
            return slopes
        broken = ~np.isfinite(sum(design.dot(np.ones(design.p)) for _, design in parts))
    raise LmpyError(
        f"The slope in {x.name} is undefined or infinite in {_named(rows, broken)}. "
        "Use avg_comparisons()."
    )


Part = tuple[Array, DesignMatrix]
"""The positions of some columns of `Population.linearized`, and a share of their derivatives."""


def _curve_part(rows: Population, x: Axis) -> Part:
    """A nonlinear model's Jacobian is known only by its values, so it is differenced."""

    model, values = rows.model, numbers(x.observed)

    def curve(source: Source, moved: Array, chosen: Array | None) -> Array:
        source = source if chosen is None else source.take(chosen)
        source = source.with_columns({x.name: with_cells(x.observed, moved)})
        _, jacobian, mean = model.points(source, None, True)
        return jacobian.append([np.asarray(mean)]).dense().T

    slopes = np.empty((len(model.coef_array) + 1, rows.n))
    for part in row_slices(rows.n, max(4096, CACHED_CELLS // len(slopes))):
        source = rows.source.take(np.arange(part.start, part.stop))
        slopes[:, part] = row_derivatives(partial(curve, source), values[part])
    if not slopes.any():
        raise _jumps(x)
    slopes[-1] -= model.coef_array @ slopes[:-1]  # what the coefficients leave of the mean
    return np.arange(len(slopes)), _columns(rows.n, list(slopes))


def _linear_parts(rows: Population, x: Axis) -> list[Part]:
    slopes, steps = _variable_slopes(rows, x, {})
    if not slopes:
        raise _jumps(x)
    if steps:
        values = numbers(x.observed)
        nudge = _NUDGE * np.abs(values)
        if not nudge.all():
            nudge[nudge == 0] = _NUDGE * (np.nanstd(values) or 1.0)
        sides = [
            {x.name: with_cells(x.observed, moved)} for moved in (values + nudge, values - nudge)
        ]
        evaluators = [rows.evaluator(side) for side in sides]
        for step in steps:
            above, below = (cells(one.constant(step, step.text)) for one in evaluators)
            if not np.array_equal(above, below):
                return _on_steps(rows, x, sides, numbers(rows.averaged(nudge)))
    return _product_rule(rows, {}, slopes)


def _on_steps(rows: Population, x: Axis, sides: list[dict[str, Value]], nudge: Array) -> list[Part]:
    """The mean of the slopes just above and below rows that sit on steps, unless the fit jumps."""
    parts, fits = list[Part](), []
    coefficients = np.append(np.nan_to_num(rows.model.coef_array), 1.0)
    for side in sides:
        halves = {v: slope / 2 for v, slope in _variable_slopes(rows, x, side)[0].items()}
        parts += _product_rule(rows, side, halves)
        fits.append(rows.linearized(side).dot(coefficients))
    slope = sum(design.dot(coefficients[columns]) for columns, design in parts)
    allowed = 4 * np.abs(slope) * nudge + _JUMP * np.ptp(fits) + _NUDGE * np.abs(fits).max()
    if (jumps := np.abs(fits[0] - fits[1]) > allowed).any():
        raise _jumps(x, f" in {_named(rows, jumps)}")
    return parts


def _variable_slopes(
    rows: Population, x: Axis, changes: dict[str, Value]
) -> tuple[dict[int, Array], list[Node]]:
    """The derivative of each variable that has one, and the parts of them that move in steps."""
    evaluator, slopes, steps = rows.evaluator(changes), {}, list[Node]()
    variables = rows.model.spec.variables
    reads = cache(lambda node: x.name in rows.columns_of(node))
    for v in rows.readers[x.name]:
        rule = Differentiator(evaluator, rows.text_of(v), reads, steps)
        if v in variables and variables[v].levels:
            steps.append(rows.nodes[v])
        elif (slope := rule.slope(rows.nodes[v])) is not None:
            width = len(variables[v].suffixes) if v in variables else 1
            full = np.broadcast_to(slope, (width, len(rows.source.index))).T
            slopes[v] = full if rows.rows is None else full[rows.rows]
    return slopes, steps


def _product_rule(
    rows: Population, changes: dict[str, Value], slopes: dict[int, Array]
) -> list[Part]:
    spec, parts = rows.model.spec, []
    variables = rows.variables(changes)
    for v, slope in slopes.items():
        if terms := [t for t, term in enumerate(spec.terms.terms) if v in term]:
            columns = np.concatenate([spec.columns_of(t) for t in terms])
            parts.append((columns, rows.design(variables | {v: slope}).only(columns)))
        else:
            parts.append((np.array([spec.p]), _columns(rows.n, [slope[:, 0]])))  # an offset
    return parts


def _columns(n: int, columns: list[Array]) -> DesignMatrix:
    return DesignMatrix(n, 0, [], []).append(columns)


def _named(rows: Population, mask: Array) -> str:
    places = np.flatnonzero(mask)
    return name_rows(rows.source.index, places if rows.rows is None else rows.rows[places])


def _jumps(x: Axis, where: str = "") -> LmpyError:
    return LmpyError(
        f"The fit moves in jumps with {x.name}, so it has no slope{where}. "
        "Use avg_comparisons(), or name the other variables."
    )
