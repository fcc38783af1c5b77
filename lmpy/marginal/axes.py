"""The axes of a reference grid: each predictor, and the values at which it is held."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from lmpy.data.columns import ColumnType, conform, read_column
from lmpy.data.tables import as_raw
from lmpy.data.values import (
    Factor,
    Logical,
    Matrix,
    Time,
    Value,
    cells,
    is_missing,
    length,
    take,
    with_cells,
)
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import as_labels, with_levels
from lmpy.expressions.functions.table import FUNCTIONS
from lmpy.formula.nodes import Call, Index, Literal, Name, Node, names_in
from lmpy.inference.held_covariates import unweighted_means
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_GLIMPSE = 16


@dataclass(slots=True)
class Axis:
    """A predictor, with a row of `values` for each of its levels.

    It sets a column of the data, unless `variable` is the position of a whole variable of the
    formula that it sets instead. `observed` is the predictor on every row of the source. An axis
    is `discrete` when its levels are values that occur there, so that they can be counted.
    """

    name: str
    values: Value
    observed: Value
    discrete: bool
    variable: int | None = None

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(cells(self.values))

    @property
    def is_numeric(self) -> bool:
        """Whether the levels are numbers or times, as opposed to labels."""
        return not isinstance(self.values, Factor | Logical)

    @property
    def labels(self) -> list[str]:
        """The levels as R writes them."""
        if isinstance(self.values, Matrix):
            return ["mean"]
        labelled = as_labels(self.values)
        return [labelled.levels[code] for code in labelled.codes.tolist()]

    def column(self, codes: Array) -> Any:
        """The levels that have these codes, as a column of a table."""
        values = self.values
        if isinstance(values, Factor | Matrix):
            return pd.Categorical.from_codes(codes, self.labels, validate=False)
        if isinstance(values, Time) and values.duration:
            return pd.to_timedelta(values.in_unit("seconds")[codes], unit="s")
        if isinstance(values, Time):
            stamps = values.stamps()[codes]
            return stamps if stamps.tz else stamps.tz_localize(values.zone)
        return cells(values)[codes].astype(bool if isinstance(values, Logical) else float)

    def codes(self, rows: Array | None) -> Array:
        """The level of each of these rows of the source, and -1 where it is none of them."""
        observed = self.observed if rows is None else take(self.observed, rows)
        if isinstance(observed, Factor):
            return observed.recoded(tuple(self.labels)).codes
        return np.asarray(pd.Index(cells(self.values)).get_indexer(cells(observed)))

    def held_at(self, level: int) -> Value:
        """The predictor with every row of the source at one of its levels."""
        return take(self.values, np.full(length(self.observed), level))

    def at(self, given: Any, kind: ColumnType) -> "Axis":
        """The predictor, held at the values that the user gave."""
        if kind.kind == "matrix":
            raise LmpyError(f"{self.name} is a matrix, so at= cannot set it.")
        given = list(given) if pd.api.types.is_list_like(given) else [given]
        if self.discrete and kind.kind == "numeric":  # the levels of factor(x) go by label too
            by_label = dict(zip(self.labels, cells(self.values).tolist()))
            given = [by_label.get(item, item) if isinstance(item, str) else item for item in given]
        if kind.kind == "text":
            kind = ColumnType("factor", tuple(self.labels))
        values = conform(f"at[{self.name!r}]", as_raw(given), kind)
        if not given or is_missing(values).any() or np.isinf(cells(values)).any():
            raise LmpyError(
                f"at[{self.name!r}] must hold one or more values, none of them missing."
            )
        values = take(values, np.sort(np.unique(cells(values), return_index=True)[1]))
        if isinstance(values, Factor) and isinstance(self.values, Factor):
            codes = with_levels(self.name, values, tuple(self.labels)).codes
            return replace(self, values=take(self.values, codes))
        known = self.discrete and np.isin(cells(values), cells(self.values)).all()
        return replace(self, values=values, discrete=bool(known))


def columns_in(node: Node, known: dict[str, ColumnType]) -> list[str]:
    """The columns of the data that an expression reads."""
    if isinstance(node, Name):
        return [node.name] if node.name in known else []
    names = names_in(node)
    for part in node.walk():
        if isinstance(part, Index) and isinstance(last := part.subscripts[-1], Literal):
            names.append(str(last.value))
    # A vector made from a fit or a frame, such as fitted(m), is a column under its own text.
    names += [part.text for part in node.walk() if not isinstance(part, Name | Literal)]
    found = (key for name in names for key in known if name in (key, key.partition("$")[2]))
    return list(dict.fromkeys(found))


def lags_in(node: Node) -> Iterator[Call]:
    """The lags, leads and differences in an expression."""
    return (part for part in node.walk() if _is_lag(part))


def _is_lag(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function in ("l", "f", "d") and "time" in node.names


def predictors_in(node: Node, known: dict[str, ColumnType]) -> list[str]:
    """The columns that an expression reads, apart from the unit and time of its lags."""
    if isinstance(node, Name) or not any(lags_in(node)):
        return columns_in(node, known)
    names = node.names if _is_lag(node) else [None] * len(node.children)
    inner = [part for name, part in zip(names, node.children) if name not in ("unit", "time")]
    return list(dict.fromkeys(name for part in inner for name in predictors_in(part, known)))


class SteadyState(Evaluator):
    """Evaluates points at which each column has always had its value, so that l(x) is x."""

    def _call(self, node: Call) -> Value:
        if not _is_lag(node):
            return super()._call(node)
        value = self._value(node.arguments[FUNCTIONS["l"].data_positions(node)[0]])
        return np.zeros(len(cells(value))) if node.function == "d" else value


def indicated(node: Node) -> list[Node]:
    """The expressions whose values i() takes as levels, anywhere in a variable."""
    return [
        part.arguments[FUNCTIONS["i"].data_positions(part)[0]]
        for part in node.walk()
        if isinstance(part, Call) and part.function == "i"
    ]


def variable_axis(model: HasCovariance, v: int, name: str) -> Axis:
    """A factor of the formula, such as cut(x, 3), as an axis of its own."""
    levels = model.spec.variables[v].levels
    observed = None if model.rows is None else as_labels(model.rows.values[v])
    return Axis(name, Factor(np.arange(len(levels)), levels), observed, True, v)


def column_axis(model: HasCovariance, name: str, plain: int | None, in_factor: bool) -> Axis:
    """A column at its levels, or at its mean. `plain` is its position as a variable, if any.

    A number keeps its distinct values when it has only two, or when it is made into a factor.
    """
    kind, frame = model.spec.learned.columns[name], model.rows
    observed = None
    if frame is not None:
        raw = frame.source.column(name) if plain is None else None
        observed = read_column(name, raw, kind) if plain is None else frame.values[plain]
    if kind.kind == "logical":
        return Axis(name, Logical(np.array([0.0, 1.0])), observed, True)
    if kind.kind in ("factor", "text"):
        return Axis(name, _levels(model, name, plain, observed), observed, True)
    if frame is None:
        return Axis(name, _from_factorization(model, kind, plain), None, False)
    numbers = cells(observed) if frame.rows is None else cells(observed)[frame.rows]
    distinct = None if numbers.ndim == 2 else _distinct(numbers, in_factor)
    values = _mean(numbers) if distinct is None else distinct
    return Axis(name, with_cells(observed, values), observed, distinct is not None)


def _from_factorization(model: HasCovariance, kind: ColumnType, plain: int | None) -> Array | None:
    """A covariate's mean, or 0 and 1 if it holds nothing else, for a model without rows."""
    if kind.kind != "numeric" or plain is None or (means := unweighted_means(model, plain)) is None:
        return None
    r, j = model.factorization.r, model.spec.starts[model.spec.terms.terms.index((plain,))]
    mean, variance = means[0], r[1:, j] @ r[1:, j] / r[0, 0] ** 2
    binary = variance > 0 and abs(mean * (1 - mean) - variance) < 1e-10 * variance
    return np.array([0.0, 1.0] if binary else [mean])


def _levels(model: HasCovariance, name: str, plain: int | None, observed: Value) -> Factor:
    """The levels that the fit used, coded as the column itself is."""
    kind = model.spec.learned.columns[name]
    if plain is not None:
        used = model.spec.variables[plain].levels
    elif isinstance(observed, Factor):
        used = observed.used_levels(model.frame.rows)
    else:
        raise LmpyError(f"The levels of {name} are unknown: this model does not hold its rows.")
    levels = Factor(np.arange(len(used)), used, kind.ordered, kind.kind == "text")
    return levels if levels.text else levels.recoded(kind.levels)


def _distinct(numbers: Array, always: bool) -> Array | None:
    if not always and len(set(numbers[:_GLIMPSE].tolist())) > 2:
        return None
    distinct = pd.unique(numbers)
    distinct = np.sort(distinct[distinct == distinct])
    return distinct if always or len(distinct) <= 2 else None


def _mean(numbers: Array) -> Array:
    mean = numbers.mean(axis=0, keepdims=True)
    # A column may have gaps that the formula fills, as ifelse(is.na(x), 0, x) does.
    return np.nanmean(numbers, axis=0, keepdims=True) if np.isnan(mean).any() else mean
