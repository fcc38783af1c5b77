"""The rows at which a model is evaluated to draw its curve along one predictor.

They start from the reference grid of marginal means. That averages over the other factors, while a
curve holds each at one level, so that it can be drawn among the points and predict a new one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.source import Source
from lmpy.data.tables import DictTable, take_raw
from lmpy.data.values import Factor, Logical, Time, Value, cells, take, vector
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import as_labels
from lmpy.formula.nodes import Call, Node
from lmpy.formula.parser import parse
from lmpy.marginal.axes import column_axis, columns_in, indicated
from lmpy.marginal.grid import ReferenceGrid
from lmpy.plots.columns import PlotColumn, Rows, as_column, predictor_positions, width
from lmpy.protocol import absorbed_terms
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_STEPS = 200
_STRAIGHTENING = ("log", "log2", "log10", "log1p", "sqrt")


class Along(NamedTuple):
    """The x axis: the predictor `name`, `shown` as it is or through an `expression`."""

    name: str
    shown: PlotColumn
    expression: Node | None = None


class CurveRows(NamedTuple):
    """New rows, with each one's place on the x axis and its group; and what they all hold."""

    source: Source
    x: Array
    groups: Array
    held: dict[str, str]


@dataclass(eq=False)
class CurveGrid:
    """The columns of the data that a model's predictions depend on."""

    rows: Rows

    def __post_init__(self) -> None:
        model, frame = cast(Any, self.rows.model), self.rows.frame
        spec, self._positions = model.spec, self.rows.shown(frame.positions)
        grid = ReferenceGrid.build(model, ())
        self._reads = {
            v: self._read_by(spec.terms.variables[v]) for v in predictor_positions(model)
        }
        self.predictors = list(dict.fromkeys(n for names in self._reads.values() for n in names))
        absorbed = [parse(term) for term in absorbed_terms(model)]
        indexed = [part for v in self._reads for part in _indexed(spec.terms.variables[v])]
        # These columns have an effect only at levels that occur together.
        self._in_cells = [name for node in (*indexed, *absorbed) for name in self._read_by(node)]
        offset = self._read_by(parse(spec.offset)) if isinstance(spec.offset, str) else []
        for name in (*self.predictors, *self._in_cells, *offset):
            if name not in grid.axes:
                grid.axes[name] = column_axis(model, name, None, False)
        self.axes, self._aliases, self.find = grid.axes, grid.aliases, grid.find
        # For each column that a factor is made from, the number of that factor's levels.
        self.level_counts: dict[str, int] = {}
        for v, names in self._reads.items():
            if isinstance(value := frame.values[v], Factor | Logical):
                count = len(as_labels(value).used_levels(self.rows.positions))
                self.level_counts |= dict.fromkeys(names, count)

    def _read_by(self, node: Node) -> list[str]:
        return list(dict.fromkeys(columns_in(node, self.rows.model.spec.learned.columns)))

    def predictor(self, given: Any) -> str | None:
        """The column that a name means, if it is one of these."""
        if not isinstance(given, str):
            return None
        return given if given in self.axes else self._aliases.get(given)

    def column(self, name: str) -> PlotColumn:
        """A column on the rows of the fit. Numbers that the model takes as levels become levels."""
        column = as_column(name, self.axes[name].observed, self.rows.positions)
        count = None if column.levels else self.level_counts.get(name)
        relabelled = count and len(pd.unique(column.values)) == count
        return self.levels(name) if relabelled or name in self._in_cells else column

    def levels(self, name: str) -> PlotColumn:
        """A column with a level for each of its values."""
        return as_column(name, as_labels(take(self.axes[name].observed, self._positions)))

    def is_single(self, name: str) -> bool:
        """Whether a column can go along an axis."""
        return width(self.axes[name].observed) == 1

    def _is_continuous(self, name: str) -> bool:
        """Whether a value between two that were seen is sure to make sense to the model."""
        plain = not isinstance(self.axes[name].observed, Factor | Logical | Time)
        return plain and name not in self.level_counts and name not in self._in_cells

    # The x axis

    def usual_x(self, straighten: bool) -> Along:
        """The first numeric predictor; if `straighten`, as the fitted logarithm or root."""
        names = [name for name in self.predictors if self.is_single(name)]
        if not names:
            raise LmpyError("The model has no predictor to draw a curve along.")
        name = next((name for name in names if not self.column(name).levels), names[0])
        variables = self.rows.model.spec.terms.variables
        node, *others = (variables[v] for v, read in self._reads.items() if name in read)
        function = node.function.removeprefix("np.") if isinstance(node, Call) else None
        alone = not others and self._read_by(node) == [name] and self._is_continuous(name)
        if straighten and alone and function in _STRAIGHTENING:
            return self.along(node.text)
        return Along(name, self.column(name))

    def along(self, x: Any) -> Along:
        """A predictor's name, or an expression of one numeric predictor."""
        node = parse(x) if isinstance(x, str) and not self.predictor(x) else None
        read = [name for name in self._read_by(node) if name in self.axes] if node else []
        if node is None or len(read) != 1 or not self._is_continuous(read[0]):
            return Along(name := self.find(x), self.column(name))
        shown = self.rows.column("x", node.text)
        if len(self._read_by(node)) > 1 or shown.levels or not self.is_single(read[0]):
            raise LmpyError(f"x must give numbers from one predictor alone, unlike {x}.")
        return Along(read[0], shown, node)

    def _places(self, along: Along, source: Source, values: Array) -> Array:
        if (node := along.expression) is None:
            return values
        spec, text = self.rows.model.spec, node.text
        learned = spec.learned
        if text not in (variable.text for variable in spec.terms.variables):
            learner = Evaluator(Source.of(self.rows.frame.source))
            learner.evaluate(parse(text), text)
            learned = learner.learned
        return vector(Evaluator(source, learned).evaluate(parse(text), text))

    # The rows

    def build(self, along: Along, by: PlotColumn | None, at: Mapping[str, Any]) -> CurveRows:
        """Rows over the range of x in each level of `by`."""
        name, x = along.name, self.column(along.name).values
        x = np.where(np.isfinite(along.shown.values), x, np.nan)
        codes = np.zeros(len(x)) if by is None else by.values
        groups = [np.flatnonzero(codes == g) for g in range(len(by.levels) if by else 1)]
        picks = [members[_covering(x[members], along.shown.scaled[members])] for members in groups]
        picks = [p for p in picks if len(p)]
        if self._is_continuous(name):
            ranges = [_even_steps(x[p], along.shown.scaled[p]) for p in picks]
            picked = np.concatenate([p[:1].repeat(len(r)) for p, r in zip(picks, ranges)])
            columns = {name: (values := np.concatenate(ranges))}
        else:
            picked = np.concatenate(picks)
            values, columns = x[picked], {name: self._observed(name, picked)}
        if by is not None:
            columns[by.name] = self._observed(by.name, picked)
        held = self._held([other for other in self.axes if other not in columns], at)
        first = np.zeros(len(picked), dtype=np.intp)
        columns |= {other: take_raw(raw, first) for other, raw in held.items()}
        table = DictTable(list(columns), list(columns.values()), pd.RangeIndex(len(picked)))
        source = Source(table, env={})
        described = {other: _describe(read_column(other, raw)) for other, raw in held.items()}
        return CurveRows(source, self._places(along, source, values), codes[picked], described)

    def _observed(self, name: str, rows: Array) -> Any:
        return take_raw(self.rows.frame.source.column(name), self._positions[rows])

    def _held(self, names: list[str], at: Mapping[str, Any]) -> dict[str, Any]:
        """One row: what `at` gives, else a mean, a commonest level or a middle value."""
        held, every = {}, np.arange(len(self._positions))
        together = every
        for name in names:
            axis = self.axes[name]
            if name in at:
                held[name] = axis.at(at[name], self.rows.model.spec.learned.columns[name]).values
            elif self._is_continuous(name):
                held[name] = np.nanmean(cells(axis.observed)[self._positions], 0, keepdims=True)
            elif name in self._in_cells:
                together = _typical(self.column(name), together)
                held[name] = self._observed(name, together[:1])
            else:
                held[name] = self._observed(name, _typical(self.column(name), every)[:1])
        return held


def _indexed(variable: Node) -> list[Node]:
    """The parts of a variable whose values i() or sunab() takes as levels."""
    is_sunab = isinstance(variable, Call) and variable.function == "sunab"
    return [variable] if is_sunab else indicated(variable)


def _typical(column: PlotColumn, rows: Array) -> Array:
    """The rows at which a column has its commonest level, or its middle value."""
    values = column.values[rows]
    known = values[np.isfinite(values)]
    if column.levels:
        return rows[values == np.bincount(known.astype(np.intp)).argmax()]
    return rows[values == np.quantile(known, 0.5, method="higher")]


def _covering(values: Array, shown: Array) -> Array:
    """Rows with distinct, increasing values that cover the range on the axis."""
    known = np.flatnonzero(np.isfinite(values))
    rows = known[np.unique(values[known], return_index=True)[1]]
    if len(rows) <= 2 * _STEPS:
        return rows
    travelled = _travelled(shown[rows])
    return rows[np.unique(travelled.searchsorted(np.linspace(0, travelled[-1], _STEPS)))]


def _even_steps(values: Array, shown: Array) -> Array:
    """Values from the first to the last that are about evenly spread on the axis."""
    travelled = _travelled(shown)
    steps = np.linspace(0, travelled[-1], _STEPS if len(values) > 1 else 1)
    return np.asarray(np.interp(steps, travelled, values))


def _travelled(shown: Array) -> Array:
    return np.abs(np.diff(shown, prepend=shown[0])).cumsum()


def _describe(value: Value) -> str:
    if isinstance(value, Factor | Logical | Time):
        factor = as_labels(value)
        return "NA" if factor.codes[0] < 0 else factor.levels[factor.codes[0]]
    return ", ".join(
        f"{number:.0f}" if number % 1 == 0 and abs(number) < 1e15 else f"{number:.4g}"
        for number in cells(value).ravel()
    )
