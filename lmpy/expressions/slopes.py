"""The derivative of a formula's variable by one column of the data, on every row.

The chain rule runs over the expression, with all that was learned in the fit held fixed.
Arithmetic and the elementary functions follow `derivatives`, and this file has the rules for the
rest. Only a function without a rule, such as the user's own, is differenced.

A slope is an array whose last axis is the rows, so that a matrix's slopes broadcast with a
vector's. It is one number if the rows share it, and None if the value does not move.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from lmpy.data.values import (
    SECONDS,
    Factor,
    Logical,
    Matrix,
    Time,
    Value,
    counted_like,
    first_time,
    length,
    numbers,
    take,
    with_cells,
)
from lmpy.expressions import operators
from lmpy.expressions.derivatives import by_rule, has_rule
from lmpy.expressions.differences import row_derivatives
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions import user
from lmpy.expressions.functions.calling import Learn
from lmpy.expressions.functions.table import find_function
from lmpy.expressions.functions.vectors import subscript
from lmpy.formula.nodes import Call, Chain, Index, Node, Unary
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

Slope: TypeAlias = Array | float | None

_SAME = ("I", "offset", "as.numeric", "as.double", "as.matrix")
_SCALINGS = ("scale", "center", "standardize")
_EXTREMES = ("pmin", "pmax", "np.minimum", "np.maximum", "np.fmin", "np.fmax", "np.clip")
# Each is a straight line in any one argument that is a quantity and not a label.
_AFFINE = ("ifelse", "np.where", "cbind", "rowSums", "rowMeans", "te", "i", "l", "f", "d")
_STEPS = (
    *("floor", "ceiling", "ceil", "trunc", "round", "rint", "signif", "sign", "as.integer"),
    *("findInterval", "floor_divide"),
)
_LABELS = {"i": ("factor_var",), "l": ("unit", "time"), "ifelse": ("test",)}
_LABELS |= {"f": _LABELS["l"], "d": _LABELS["l"], "np.where": _LABELS["ifelse"]}


@dataclass
class Differentiator:
    """Differentiates expressions, parsed from `text`, on the rows of a frozen evaluator.

    `reads` says whether an expression reads the column. `steps` gathers the parts that move
    only in jumps, such as x > 2. Their slopes are taken as zero, which the caller must not trust
    for a row that sits on a jump.
    """

    evaluator: Evaluator
    text: str
    reads: Callable[[Node], bool]
    steps: list[Node] = field(default_factory=list)

    def slope(self, node: Node) -> Slope:
        """The derivative of an expression."""
        if not self.reads(node) or node.text in self.evaluator.learned.summaries:
            return None
        if not any(map(self.reads, node.children)) or node.text in self.evaluator.learned.columns:
            return 1.0  # the column itself, however it is spelt
        if node.text in self.evaluator.learned.positional:
            raise LmpyError(f"{node.text} depends on the other rows, so it has no slope.")
        slopes = [self.slope(child) for child in node.children]
        if all(slope is None for slope in slopes):
            return None
        with np.errstate(all="ignore"):
            return self._combine(node, slopes)

    def value(self, node: Node) -> Value:
        """The value of an expression."""
        return self.evaluator.constant(node, self.text)

    def _step(self, node: Node) -> Slope:
        self.steps.append(node)
        return None

    def _combine(self, node: Node, slopes: list[Slope]) -> Slope:
        if isinstance(node, Chain):
            return self._chain(node, slopes)
        if isinstance(node, Index):
            subscripts = [None if s is None else self.value(s) for s in node.subscripts]
            return _linear(lambda x: subscript(x, subscripts), self.value(node.target), slopes[0])
        if isinstance(node, Unary):
            sign = -1.0 if node.operator == "-" else 1.0
            return self._step(node) if node.operator == "!" else _total(slopes, sign)
        assert isinstance(node, Call)
        own = self.evaluator.learned.functions.get(node.function) if node.package is None else None
        if own is None and node.function in _SAME:
            return slopes[0]
        if own is None and node.function in _SCALINGS:
            scales = np.array(self.evaluator.learned.states[node.text]["scale"])
            return _total(slopes, 1 / (scales[:, None] if len(scales) > 1 else scales))
        values = [
            self.evaluator.named_contrast(node, i) or self.value(a)
            for i, a in enumerate(node.arguments)
        ]
        if own is not None:
            per_row = [self.reads(a) or length(v) > 1 for a, v in zip(node.arguments, values)]
            return self._differenced(
                node, lambda x: user.call(own, node, x, per_row), values, slopes
            )
        return self._call(node, values, slopes)

    def _chain(self, node: Chain, slopes: list[Slope]) -> Slope:
        left, slope = self.value(node.operands[0]), slopes[0]
        for k, (operator, operand) in enumerate(node.steps(), 1):
            right, by_right = self.value(operand), slopes[k]
            result = operators.binary(operator, left, right)
            if isinstance(left, Time) and isinstance(right, Time) and left.unit != right.unit:
                slope = _in_unit(left, slope, "seconds")
                by_right = _in_unit(right, by_right, "seconds")
                left, right = left.in_unit("seconds"), right.in_unit("seconds")
            if slope is not None or by_right is not None:
                step = Chain(node.operands[: k + 1], node.operators[:k])
                slope = self._operator(step, [left, right], [slope, by_right])
            left = result
        return slope

    def _operator(self, step: Chain, values: list[Value], slopes: list[Slope]) -> Slope:
        operator, (left, right) = step.operators[-1], values
        if has_rule(last := Chain(step.operands[-2:], (operator,))):
            return _by_rule(last, values, slopes)
        if operator == "%*%":
            return _linear(lambda x: operators.binary(operator, x, right), left, slopes[0])
        self._step(step)
        if operator != "%%":
            return None
        return _total([slopes[0], _total(slopes[1:], -(_rows_last(left) // _rows_last(right)))])

    def _call(self, node: Call, values: list[Value], slopes: list[Slope]) -> Slope:
        name, function = node.function, find_function(node.function, node.package)
        learn = Learn(self.evaluator.learned.states, node.text)

        def run(arguments: list[Value], nu: int = 0) -> Value:
            return function.call(node, arguments, learn, nu)

        if has_rule(node):
            return _by_rule(node, values, slopes)
        if name.removeprefix("np.") in _STEPS:
            return self._step(node)
        data = function.data_positions(node)
        if all(slope is None or i in data for i, slope in enumerate(slopes)):
            if name in ("poly", "polym"):
                return _poly_slope(partial(run, values), [(values[i], slopes[i]) for i in data])
            if "nu" in function.supplied:
                return _total(slopes, _rows_last(run(values, 1)))
            if name in _EXTREMES:
                return _extreme_slope(run(values), [(values[i], slopes[i]) for i in data])
        if name not in _AFFINE:
            return self._differenced(node, run, values, slopes)
        bound = function.match(node, range(len(values)))[0]
        labels = [bound[parameter] for parameter in _LABELS.get(name, ()) if parameter in bound]
        if name not in ("l", "f", "d") and any(slopes[i] is not None for i in labels):
            self._step(node)

        def by_argument(i: int) -> Slope:
            return _linear(lambda x: run(_with(values, i, x)), values[i], slopes[i])

        return _total([by_argument(i) for i in range(len(values)) if i not in labels])

    def _differenced(
        self,
        node: Call,
        run: Callable[[list[Value]], Value],
        values: list[Value],
        slopes: list[Slope],
    ) -> Slope:
        """The derivative of a function without a rule, by differences in each argument."""
        if isinstance(run(values), Factor | Logical):
            return self._step(node)
        parts: list[Slope] = []
        for i, slope in enumerate(slopes):
            if slope is None:
                continue
            columns = np.atleast_2d(_rows_last(values[i]))
            for j, own in enumerate(np.broadcast_to(slope, columns.shape)):
                by_column = row_derivatives(partial(_moved, run, values, i, j), columns[j])
                parts.append(np.where(own == 0, 0.0, by_column * own))
        if not np.any(total := _total(parts)):
            return self._step(node)
        return total


def _rows_last(value: Value) -> Array:
    return numbers(value).T


def _total(slopes: list[Slope], factor: Any = 1.0) -> Slope:
    """The sum of the slopes that there are, times a factor."""
    found = [slope for slope in slopes if slope is not None]
    if not found:
        return None
    total: Slope = sum(found[1:], found[0])
    return factor if isinstance(total, float) and total == 1 else total * factor


def _in_unit(time: Time, slope: Slope, unit: str) -> Slope:
    return _total([slope], SECONDS[time.unit] / SECONDS[unit])


def _with(values: list[Value], i: int, value: Value) -> list[Value]:
    return [*values[:i], value, *values[i + 1 :]]


def _by_rule(node: Node, values: list[Value], slopes: list[Slope]) -> Slope:
    parts = [(_rows_last(v), {} if s is None else {0: s}) for v, s in zip(values, slopes)]
    slope: Slope = by_rule(node, parts)[1].get(0)
    moving = [s for s in slopes if s is not None]
    if len(moving) == 1 and np.ndim(moving[0]):
        # A part that stays level, as pmax(x, 0) does below zero, stays so under a square root.
        return np.where(moving[0] == 0, 0.0, math.nan if slope is None else slope)
    return slope


def _linear(function: Callable[[Value], Value], value: Value, slope: Slope) -> Slope:
    """The derivative of a function that is a straight line in its argument."""
    if slope is None:
        return None
    zeros = np.where(np.isnan(_rows_last(value)), np.nan, 0.0)
    moved, still = (function(with_cells(value, x.T)) for x in (zeros + slope, zeros))
    return None if isinstance(moved, Factor) else _rows_last(moved) - _rows_last(still)


def _poly_slope(run: Callable[[int], Value], data: list[tuple[Value, Slope]]) -> Slope:
    parts, along = list[Slope](), 0
    for value, slope in data:
        shape = np.atleast_2d(_rows_last(value)).shape
        for j, own in enumerate(() if slope is None else np.broadcast_to(slope, shape)):
            parts.append(_rows_last(run(along + j + 1)) * own)
        along += shape[0]
    return _total(parts)


def _extreme_slope(result: Value, data: list[tuple[Value, Slope]]) -> Slope:
    """The slope of the argument that is chosen, and the mean of the slopes of any that tie."""
    if time := first_time(value for value, _ in data):
        data = [
            (counted_like(v, time), _in_unit(v, s, time.unit) if isinstance(v, Time) else s)
            for v, s in data
        ]
    chosen = [_rows_last(value) == _rows_last(result) for value, _ in data]
    parts = [None if s is None else np.where(c, s, 0.0) for c, (_, s) in zip(chosen, data)]
    return _total(list(parts), 1 / sum(chosen))


def _moved(
    run: Callable[[list[Value]], Value],
    values: list[Value],
    i: int,
    j: int,
    x: Array,
    rows: Array | None,
) -> Array:
    """A function's result on some rows, with x in the column j of the argument i."""
    if rows is not None:
        n = length(values[i])
        values = [take(value, rows) if length(value) == n else value for value in values]
    if isinstance(values[i], Matrix):
        columns = _rows_last(values[i]).copy()
        columns[j] = x
        x = columns
    return _rows_last(run(_with(values, i, with_cells(values[i], x.T))))
