"""The model frame: a formula's variables evaluated on the data, and the rows that are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.ownership import HeldTable, guard
from lmpy.data.source import Source
from lmpy.data.text import why_not_numeric
from lmpy.data.values import Factor, Matrix, Value, cells, length, numbers, take, vector
from lmpy.design.rows import check_last_row, choose_rows, labelled_rows
from lmpy.design.spec import DesignSpec
from lmpy.expressions.arguments import read_numbers, read_subset
from lmpy.expressions.evaluate import Evaluator, Learned
from lmpy.expressions.functions.labels import as_labels
from lmpy.formula.terms import Terms
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, name_rows, warn
from lmpy.support.groups import Groups
from lmpy.support.labels import labelled


@guard("values", "y", "weights", "offset")
@dataclass(eq=False)
class ModelFrame:
    """Evaluated variables, and the response, weights and offset of the rows in the fit.

    `values` has one entry for each of the terms' variables, on *every* row of the source.
    `rows` gives the positions of the kept rows, and `dropped` of those that the subset chose
    but missing values removed. `rows` is None when all are kept. `y`, `weights` and `offset`
    cover the kept rows only; `y` has two dimensions when there are several responses, and
    then `offset` may have two as well.
    """

    source: Source
    values: list[Value]
    rows: Array | None
    dropped: Array
    y: Array
    weights: Array | None
    offset: Array | None
    exclude: bool

    @property
    def positions(self) -> Array:
        """The position of each kept row in the source."""
        return np.arange(len(self.y)) if self.rows is None else self.rows

    @property
    def lender(self) -> HeldTable | None:
        """The user's table, if the values may be views of it."""
        return self.source.lender

    @property
    def index(self) -> pd.Index:
        """The labels of the kept rows."""
        return self.source.index if self.rows is None else self._kept_labels

    @cached_property
    def _kept_labels(self) -> pd.Index:
        return self.source.index[self.rows]

    @property
    def target(self) -> Array:
        """What the design is fitted to: the response less any offset."""
        return self.y if self.offset is None else (self.y.T - self.offset.T).T

    @cached_property
    def n_obs(self) -> int:
        """The number of rows with a positive weight."""
        return len(self.y) if self.weights is None else int(np.count_nonzero(self.weights))

    @cached_property
    def counted(self) -> Array:
        """The places, among the kept rows, of those with a positive weight."""
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)

    def of_counted(self, values: Any) -> Any:
        """An array, index or design on the kept rows, without those of zero weight."""
        if self.n_obs == len(self.y):
            return values
        is_array = isinstance(values, np.ndarray)
        return values[self.counted] if is_array else values.take(self.counted)

    def weights_at(self, rows: Array | slice) -> Array | None:
        """Some rows' weights, or None if the fit has none."""
        return None if self.weights is None else self.weights[rows]

    @property
    def counted_weights(self) -> Array | None:
        """The positive weights, or None if the fit has no weights."""
        return None if self.weights is None else self.of_counted(self.weights)

    @property
    def every_weight(self) -> Array:
        """A weight for each kept row: 1 if the fit has none."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def weighted(self, values: Array, rows: Array | slice = slice(None)) -> Array:
        """Values for some rows times their weights. It may be `values` itself."""
        return values if self.weights is None else (values.T * self.weights[rows]).T

    def rooted(self, values: Array, rows: Array | slice = slice(None)) -> Array:
        """Values for some rows times the roots of their weights, which evens their variances."""
        return values if self.weights is None else (values.T * np.sqrt(self.weights[rows])).T

    def take(self, kept: Array) -> "ModelFrame":
        """The frame of some of the kept rows, which may repeat. It shares the source."""
        weights, offset = self.weights_at(kept), None if self.offset is None else self.offset[kept]
        rows, none = kept if self.rows is None else self.rows[kept], self.dropped[:0]
        return replace(
            self, rows=rows, dropped=none, y=self.y[kept], weights=weights, offset=offset
        )

    def gathered(self) -> "ModelFrame":
        """The frame whose source is its kept rows alone. None may have been dropped."""
        rows = self.positions
        values = [value if length(value) == 1 else take(value, rows) for value in self.values]
        return replace(self, source=self.source.take(rows), values=values, rows=None)

    def in_source(self, values: Any, fill: Any = np.nan) -> Array:
        """Values of the kept rows at their places in the source, with `fill` in the other rows."""
        spread = np.full(len(self.source.index), fill)
        spread[self.positions] = values
        return spread

    def mask(self, kept: Array | slice = slice(None)) -> Array:
        """A mask of the source's rows that is true for the kept rows, or for some of them."""
        mask = np.zeros(len(self.source.index), dtype=bool)
        mask[self.positions[kept]] = True
        return mask

    def name_rows(self, kept: Array) -> str:
        """Some of the kept rows, for a message."""
        return name_rows(self.source.index, self.positions[kept])

    def labelled(self, values: Array, columns: Any = None, name: str | None = None) -> Any:
        """Results for the kept rows as a Series, or as a DataFrame if there are `columns`.

        Under na_action="exclude" the dropped rows come back as NaN. `values` is not copied.
        """
        index = self.index
        if self.exclude and len(self.dropped):
            chosen = np.union1d(self.positions, self.dropped)
            padded = np.full((len(chosen), *values.shape[1:]), np.nan)
            padded[np.searchsorted(chosen, self.positions)] = values
            values, index = padded, self.source.index[chosen]
        return labelled(values, index, columns, name)


@dataclass(slots=True)
class Counts:
    """What inference needs to know about the rows, so that it can do without them."""

    n_obs: int
    n_dropped: int
    weighted: bool
    sum_log_weights: float
    residual_spread: tuple[bool, Array] | None = None
    covariate_means: dict[str, Array] | None = None
    nesting: dict[str, list[str]] | None = None
    unequal_spread: bool = False

    @classmethod
    def of(cls, frame: ModelFrame) -> "Counts":
        """Count the rows of a frame."""
        w = frame.counted_weights
        log_sum = 0.0 if w is None else float(np.log(w).sum())
        return cls(frame.n_obs, len(frame.dropped), w is not None, log_sum)


def build_frame(
    terms: Terms,
    source: Source,
    subset: Any = None,
    weights: Any = None,
    offset: Any = None,
    na_action: str = "omit",
    learned: Learned | None = None,
    drop: Sequence[Any] | None = None,
) -> tuple[ModelFrame, Learned]:
    """Evaluate the variables on all rows, then apply the subset, then drop incomplete rows.

    With `learned`, nothing new is learned, and it is no error for every row to be dropped.
    """
    check_choice("na_action", na_action, ("omit", "exclude", "fail"))
    if terms.response is None:
        raise LmpyError(f"The formula {terms.formula} has no response on the left of the ~.")
    evaluator = Evaluator(source, learned)
    values = evaluate_variables(terms, evaluator)
    response = _numeric(f"The response {terms.response.text}", values[0])
    extra = {
        "weights": read_numbers(evaluator, "weights", weights),
        "offset": read_numbers(evaluator, "offset", offset, several=True),
    }
    chosen = read_subset(evaluator, subset)
    if drop:
        chosen = np.where(labelled_rows(source.index, drop), 0.0, 1.0 if chosen is None else chosen)
    rows, dropped = choose_rows(terms, evaluator, values, extra, chosen, na_action)
    if learned is None and (rows is None or rows[-1] == len(response) - 1):
        check_last_row(evaluator)

    if learned is None:
        evaluator.release_summarised()

    def kept(column: Array | None) -> Any:
        return column if column is None or rows is None else column[rows]

    total = total_offset(terms, values, extra["offset"])
    if total is not None and total.ndim == 2 and total.shape != response.shape:
        raise LmpyError(f"The offset has {total.shape[1]} columns; it needs one for each response.")
    frame = ModelFrame(
        source,
        values,
        rows,
        dropped,
        kept(response),
        kept(extra["weights"]),
        kept(total),
        na_action == "exclude",
    )
    _check_weights(frame, partial=learned is not None)
    return frame, evaluator.learned


def evaluate_variables(terms: Terms, evaluator: Evaluator) -> list[Value]:
    """Each of the formula's variables on every row, after any warnings about the formula."""
    for caution in terms.cautions:
        warn(caution)
    return [evaluator.evaluate(node, terms.source) for node in terms.variables]


def total_offset(terms: Terms, values: list[Value], argument: Array | None) -> Array | None:
    """The sum of the formula's offsets and the offset argument.

    Of a matrix, one of several responses takes its own column.
    """
    parts = [_numeric(terms.variables[v].text, values[v]) for v in terms.offsets]
    parts += [] if argument is None else [argument]
    if not parts:
        return None
    if len({part.shape[1] for part in parts if part.ndim == 2}) > 1:
        raise LmpyError("The offsets have different numbers of columns.")
    total: Array = reduce(np.add, (part.T for part in parts)).T
    if total.ndim == 2 and (j := terms.response_column) is not None and j < total.shape[1]:
        return total[:, j]
    return total


def _numeric(name: str, value: Value) -> Array:
    if isinstance(value, Factor):
        raise LmpyError(f"{name} is not numeric. {why_not_numeric(value.levels, value.text)}")
    return numbers(value) if isinstance(value, Matrix) and len(value.names) > 1 else vector(value)


def _check_weights(frame: ModelFrame, partial: bool) -> None:
    if frame.weights is None or not len(frame.weights):
        return
    if frame.weights.min() < 0:
        where = frame.name_rows(np.flatnonzero(frame.weights < 0))
        raise LmpyError(f"weights must not be negative, but are in {where}.")
    if not (partial or frame.weights.any()):
        raise LmpyError("The weights are all zero.")


def interacting_covariates(spec: DesignSpec) -> list[int]:
    """The numeric variables that are part of some interaction."""
    crossed = {v for term in spec.terms.terms if len(term) > 1 for v in term}
    return sorted(v for v in crossed if not spec.variables[v].levels)


def covariate_shares(spec: DesignSpec, frame: ModelFrame, n: int) -> dict[str, Array]:
    """A frame's share of their columns' means over n rows, by each variable's text."""
    shares = {}
    for v in interacting_covariates(spec):
        values = cells(frame.values[v])
        kept = frame.of_counted(values if frame.rows is None else values[frame.rows])
        shares[spec.terms.variables[v].text] = np.atleast_1d(kept.sum(axis=0, dtype=float) / n)
    return shares


def nested_factors(spec: DesignSpec, frame: ModelFrame) -> dict[str, list[str]]:
    """For each main factor that the rows nest in coarser ones, their texts, by its own text."""
    mains = [t[0] for t in spec.terms.terms if len(t) == 1 and spec.variables[t[0]].levels]
    if len(mains) < 2:
        return {}
    rows, nodes = frame.of_counted(frame.positions), spec.terms.variables
    codes = {v: as_labels(take(frame.values[v], rows)).codes for v in mains}
    found: dict[str, list[str]] = {}
    for inner, outer in permutations(mains, 2):
        is_finer = len(spec.variables[inner].levels) > len(spec.variables[outer].levels)
        if is_finer and Groups(codes[inner]).is_within(codes[outer]):
            found.setdefault(nodes[inner].text, []).append(nodes[outer].text)
    return found
