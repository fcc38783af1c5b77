"""The reference grid: every combination of the predictors' levels. It is never written out.

A factor is nested if its levels occur only within the levels of others, as towns do within states.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import ColumnType
from lmpy.data.source import Source
from lmpy.data.values import Factor, Value, cells, is_missing, take, vector
from lmpy.design.frame import total_offset
from lmpy.design.matrix import DesignMatrix, build_matrix
from lmpy.design.variables import find_variable
from lmpy.expressions.functions.labels import as_labels, with_levels
from lmpy.formula.nodes import Name, bare
from lmpy.marginal.axes import (
    Axis,
    SteadyState,
    column_axis,
    indicated,
    predictors_in,
    variable_axis,
)
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, suggestion
from lmpy.support.groups import Groups


@dataclass
class ReferenceGrid:
    """The axes by name, the axes that each variable `reads`, and other names for the axes."""

    model: HasCovariance
    axes: dict[str, Axis]
    reads: dict[int, list[str]]
    aliases: dict[str, str]

    @classmethod
    def build(cls, model: HasCovariance, named: Iterable[str], at: Any = None) -> "ReferenceGrid":
        """The grid of a model. A factor of the formula that is `named` becomes an axis itself."""
        if not isinstance(at, Mapping | None):
            raise LmpyError('at must be a dict of values by name, such as {"x": [1, 2]}.')
        spec, at = model.spec, at or {}
        nodes = {v: spec.terms.variables[v] for v in (*spec.terms.predictors, *spec.terms.offsets)}
        reads = {v: predictors_in(node, spec.learned.columns) for v, node in nodes.items()}
        factors = [v for v, variable in spec.variables.items() if variable.levels]
        plain = {node.name: v for v, node in nodes.items() if isinstance(node, Name)}
        derived = [v for v in factors if not isinstance(nodes[v], Name)]
        in_factor = {name for v in derived for name in reads[v] if _makes_factor(model, v)}
        for labels in (part for node in nodes.values() for part in indicated(node)):
            in_factor.update(predictors_in(labels, spec.learned.columns))
        aliases = {nodes[v].text: reads[v][0] for v in derived if len(set(reads[v])) == 1}
        whole = _whole_factors(model, derived, reads, [*named, *at])
        axes = {}
        for v in nodes:
            if v in whole:
                column = reads[v][:1] if isinstance(bare(nodes[v]), Name) else []
                aliases |= dict.fromkeys([nodes[v].text, *column], whole[v])
                reads[v] = [whole[v]]
                axes[whole[v]] = variable_axis(model, v, whole[v])
            for name in reads[v]:
                if name not in axes:
                    axes[name] = column_axis(model, name, plain.get(name), name in in_factor)
        aliases |= {nodes[v].text: name for name, v in plain.items() if name in axes}
        aliases |= {name.partition("$")[2]: name for name in axes if "$" in name}
        grid = cls(model, axes, reads, aliases)
        grid._hold_at(at)
        if at and model.rows is not None:
            grid._follow_nested(set(map(grid.find, at)))
        return grid

    def _hold_at(self, at: Mapping[str, Any]) -> None:
        for given, values in at.items():
            axis = self.axes[self.find(given)]
            is_column = axis.variable is None
            kind = self.model.spec.learned.columns[axis.name] if is_column else ColumnType("text")
            self.axes[axis.name] = axis.at(values, kind)
        if unknown := [name for name, axis in self.axes.items() if axis.values is None]:
            raise LmpyError(
                f"This model does not hold its rows, so the mean of {listing(unknown)} is "
                f"unknown. Say where to hold it: at={{{unknown[0]!r}: ...}}."
            )

    def _follow_nested(self, held: set[str]) -> None:
        """Keep the levels of an outer factor that have some of the `held` levels within them."""
        rows = self.model.frame.positions
        for inner, outers in find_nesting(self).items():
            for outer in (self.axes[name] for name in outers if inner in held):
                codes = outer.codes(rows[self.axes[inner].codes(rows) >= 0])
                if len(present := np.unique(codes[codes >= 0])):
                    self.axes[outer.name] = replace(outer, values=take(outer.values, present))

    def find(self, name: Any) -> str:
        """The axis that a user's name means."""
        known = self.aliases | {axis: axis for axis in self.axes}
        if not isinstance(name, str):
            raise LmpyError(f"Give predictors by name, not as {name!r}.")
        if (found := name if name in known else find_variable(name, known)) is None:
            hint = suggestion(name, known) or f" It has {listing(list(self.axes)) or 'none'}."
            raise LmpyError(f"{name!r} is not a predictor of the model.{hint}")
        return known[found]

    def points(self, codes: dict[str, Array], n: int) -> dict[str, Value]:
        """Each axis at n points. One that has no `codes` stays at its first level."""
        first = np.zeros(n, dtype=np.intp)
        return {name: take(axis.values, codes.get(name, first)) for name, axis in self.axes.items()}

    def design(
        self, points: dict[str, Value], n: int, fixed: Mapping[int, Value] | None = None
    ) -> DesignMatrix:
        """The design at n points, then a column for each offset. `fixed` overrides variables."""
        spec = self.model.spec
        evaluator = SteadyState(Source(None, {}, labels=pd.RangeIndex(n)), spec.learned)
        evaluator.columns = points
        given = {a.variable: points[name] for name, a in self.axes.items()} | dict(fixed or {})
        values: list[Value] = [None] * len(spec.terms.variables)
        for v in self.reads:
            node = spec.terms.variables[v]
            value = given[v] if v in given else evaluator.evaluate(node, spec.terms.source)
            if isinstance(value, Factor):
                value = with_levels(node.text, value, spec.variables[v].levels)
            if not isinstance(node, Name):
                _check_defined(node.text, value)
            values[v] = value
        offsets = [vector(values[v]) for v in spec.terms.offsets]
        return build_matrix(spec, values, None, n).append(offsets)

    def with_offset(self, matrix: Array, given: Any) -> Array:
        """Means whose last column holds the formula's offsets, with the whole offset there."""
        if given is not None:
            if not (isinstance(given, Real) and np.isfinite(float(given))):
                raise LmpyError(f"offset must be a single number, not {given!r}.")
            matrix[:, -1] = given
        elif self.model.spec.offset is not None:
            matrix[:, -1] += self._mean_offset_argument()
        return matrix

    def _mean_offset_argument(self) -> float:
        frame = self.model.rows
        if frame is None or frame.offset is None:
            raise LmpyError("This model does not hold its rows, so it needs offset=, a number.")
        inside = total_offset(self.model.spec.terms, frame.values, None)
        return float(np.mean(frame.offset - (0 if inside is None else inside[frame.positions])))

    def replacing(self, axis: Axis) -> "ReferenceGrid":
        """A copy of the grid with other levels on one axis."""
        return replace(self, axes=self.axes | {axis.name: axis})


def _makes_factor(model: HasCovariance, v: int) -> bool:
    """A comparison such as I(x > 0) is not a factor to R, which holds x at its mean."""
    return model.spec.variables[v].levels != ("FALSE", "TRUE")


def _whole_factors(
    model: HasCovariance, derived: list[int], reads: dict[int, list[str]], named: list[Any]
) -> dict[int, str]:
    """The derived factors that become axes, with their names. None shares a column."""
    whole = {}
    for v in derived:
        text = model.spec.terms.variables[v].text
        if any(set(reads[v]) & set(other) for u, other in reads.items() if u != v):
            continue
        if any(isinstance(name, str) and find_variable(name, [text]) for name in named):
            whole[v] = text
        elif model.rows is None and isinstance(bare(model.spec.terms.variables[v]), Name):
            whole[v] = reads[v][0]
    return whole


def _check_defined(name: str, value: Value) -> None:
    if is_missing(value).any() or np.isinf(cells(value)).any():
        raise LmpyError(f"{name} is undefined on the reference grid. Choose other values with at=.")


def find_nesting(grid: ReferenceGrid) -> dict[str, list[str]]:
    """For each nested factor, the factors that it lies within, by the formula or by the data."""
    factors = [name for name in grid.axes if _is_factor(grid, name)]
    if len(factors) < 2:
        return {}
    model = grid.model
    used = [{name for v in term for name in grid.reads[v]} for term in model.spec.terms.terms]
    terms = {name: {t for t, names in enumerate(used) if name in names} for name in factors}
    # Data that nests one main effect in another always leaves some columns aliased.
    rows = model.rows if model.rank < model.spec.p else None
    codes = {} if rows is None else {name: _all_codes(grid, name) for name in factors}

    def within(inner: str, outer: str) -> bool:
        if codes and Groups(codes[outer]).is_within(codes[inner]):
            return False
        return terms[inner] < terms[outer] or bool(
            codes and Groups(codes[inner]).is_within(codes[outer])
        )

    found = {inner: [outer for outer in factors if within(inner, outer)] for inner in factors}
    return {
        inner: outers
        for inner, outers in found.items()
        if outers and not any(inner in found[outer] for outer in outers)
    }


def _is_factor(grid: ReferenceGrid, name: str) -> bool:
    variables = grid.model.spec.variables
    return grid.axes[name].discrete and any(
        name in grid.reads[v] for v in variables if variables[v].levels
    )


def _all_codes(grid: ReferenceGrid, name: str) -> Array:
    """Each row's level, whichever levels the grid has been cut down to."""
    return as_labels(take(grid.axes[name].observed, grid.model.frame.positions)).codes
