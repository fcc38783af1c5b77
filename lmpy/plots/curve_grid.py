"""The rows at which a model is evaluated to draw its curve along one predictor."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.source import Source
from lmpy.data.tables import DictTable, as_raw, take_raw
from lmpy.data.values import Factor, Logical, Time, Value, cells, take
from lmpy.expressions.functions.labels import as_labels
from lmpy.formula.parser import parse
from lmpy.plots.columns import Column, as_column, inputs, width
from lmpy.plots.shown_rows import Rows, predictor_positions
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, suggestion

_STEPS = 200


@dataclass(eq=False)
class Profile:
    """The columns of the data that a model's predictions depend on."""

    rows: Rows

    def __post_init__(self) -> None:
        spec, source = self.rows.model.spec, self.rows.frame.source
        self.values: dict[str, Value] = {}
        self.level_counts: dict[str, int] = {}
        for v in predictor_positions(self.rows.model):
            found = inputs(source, spec.terms.variables[v], spec.terms.source)
            self.values |= found
            if isinstance(value := self.rows.frame.values[v], Factor | Logical):
                count = len(as_labels(value).used_levels(self.rows.positions))
                self.level_counts |= dict.fromkeys(found, count)
        self.predictors = list(self.values)
        for v in spec.terms.offsets:
            self.values |= inputs(source, spec.terms.variables[v], spec.terms.source)
        if isinstance(spec.offset, str):
            self.values |= inputs(source, parse(spec.offset), spec.offset)

    @cached_property
    def _positions(self) -> Array:
        return np.asarray(self.rows.shown(self.rows.frame.positions))

    def check(self, argument: str, name: Any) -> None:
        """Refuse a name that is not one of the columns."""
        if not (isinstance(name, str) and name in self.values):
            raise LmpyError(
                f"{argument} must name a column that the model uses ({listing(list(self.values))})"
                f", not {name!r}.{suggestion(str(name), self.values)}"
            )

    def column(self, name: str) -> Column:
        """A column on the rows of the fit. Numbers that the model takes as levels become levels."""
        column = as_column(name, self.values[name], self.rows.positions)
        count = None if column.levels else self.level_counts.get(name)
        return self.levels(name) if count and len(pd.unique(column.values)) == count else column

    def levels(self, name: str) -> Column:
        """A column with a level for each of its values."""
        return as_column(name, as_labels(take(self.values[name], self._positions)), None)

    def is_single(self, name: str) -> bool:
        """Whether a column can go along an axis."""
        return width(self.values[name]) == 1

    def grid(
        self, name: str, by: Column | None, at: Mapping[str, Any]
    ) -> tuple[Source, Array, Array, dict[str, str]]:
        """New rows along a column in each level of `by`; their x and level; and what was held."""
        x = self.column(name)
        codes = np.zeros(len(x.values)) if by is None else by.values
        groups = [np.flatnonzero(codes == g) for g in range(len(by.levels) if by else 1)]
        picks = [members[_spread(x.values[members])] for members in groups]
        if self._is_continuous(name):
            ends = [x.values[p[[0, -1]]] for p in picks]
            ranges = [np.linspace(low, high, _STEPS if low < high else 1) for low, high in ends]
            picks = [p[:1].repeat(len(r)) for p, r in zip(picks, ranges)]
            columns = {name: (along := np.concatenate(ranges))}
        else:
            along = x.values[np.concatenate(picks)]
            columns = {name: self._observed(name, np.concatenate(picks))}
        picked = np.concatenate(picks)
        if by is not None:
            columns[by.name] = self._observed(by.name, picked)
        held = {}
        for other in [other for other in self.values if other not in columns]:
            raw = as_raw([at[other]]) if other in at else self._typical(other)
            columns[other] = take_raw(raw, np.zeros(len(picked), dtype=np.intp))
            held[other] = _describe(read_column(other, raw))
        table = DictTable(list(columns), list(columns.values()), pd.RangeIndex(len(picked)))
        return Source(table, env={}), along, codes[picked], held

    def _is_continuous(self, name: str) -> bool:
        """Whether a value between two that were seen is sure to make sense to the model."""
        plain = not isinstance(self.values[name], Factor | Logical | Time)
        return plain and name not in self.level_counts

    def _observed(self, name: str, rows: Array) -> Any:
        return take_raw(self.rows.frame.source.column(name), self._positions[rows])

    def _typical(self, name: str) -> Any:
        """One row: the mean of a number, the commonest level, or else the middle value."""
        values = cells(self.values[name])[self._positions]
        if self._is_continuous(name):
            return np.nanmean(values, axis=0, keepdims=True)
        column = self.column(name)
        known = np.flatnonzero(np.isfinite(column.values))
        values = column.values[known]
        if column.levels:
            row = np.argmax(values == np.bincount(values.astype(np.intp)).argmax())
        else:
            row = values.argpartition(len(values) // 2)[len(values) // 2]
        return self._observed(name, known[[row]])


def _spread(values: Array) -> Array:
    """Rows with distinct, increasing values that cover the range."""
    known = np.flatnonzero(np.isfinite(values))
    distinct, first = np.unique(values[known], return_index=True)
    if len(distinct) > 2 * _STEPS:
        targets = np.linspace(distinct[0], distinct[-1], _STEPS)
        first = first[np.unique(distinct.searchsorted(targets))]
    return known[first]


def _describe(value: Value) -> str:
    if isinstance(value, Factor | Logical | Time):
        factor = as_labels(value)
        return "NA" if factor.codes[0] < 0 else factor.levels[factor.codes[0]]
    return ", ".join(f"{number:.4g}" for number in cells(value).ravel())
