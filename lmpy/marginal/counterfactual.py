"""A model's average prediction, by group, when some columns of the rows are set to other values.

Each average is one combination of the coefficients, found from a single pass over the design. Its
differences are the average effects, so the covariance is never applied row by row.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.data.columns import conform
from lmpy.data.source import Source
from lmpy.data.tables import take_raw
from lmpy.data.values import Factor, Logical, Time, Value, cells, is_missing, length, take
from lmpy.design.newdata import new_source
from lmpy.expressions.arguments import read_rows
from lmpy.expressions.derivatives import DIFFERENTIABLE
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Node, quote_name
from lmpy.inference.estimates import Combinations
from lmpy.inference.predict import predict
from lmpy.marginal.axes import Axis, columns_in
from lmpy.marginal.grid import only_relabels
from lmpy.marginal.specs import as_list
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, collected_warnings, listing, name_rows, suggestion, warn
from lmpy.support.groups import Groups

_SMOOTH = {
    *DIFFERENTIABLE,
    "I",
    "poly",
    "ns",
    "bs",
    "cr",
    "cc",
    "te",
    "scale",
    "center",
    "standardize",
    "offset",
    "Q",
    "mean",
    "sd",
}


@dataclass
class Predictor:
    """A column that the mean depends on. One with `levels` has no slope, only differences."""

    name: str
    values: Value
    levels: Value
    smooth: bool

    @property
    def labels(self) -> list[str]:
        """The levels as R writes them."""
        return Axis(self.name, self.levels, None, True).labels

    def held_at(self, levels: Value, i: int) -> Value:
        """Every row at one of some values."""
        return take(levels, np.full(length(self.values), i))

    def moved_to(self, numbers: Array) -> Value:
        """Numbers as values of this column."""
        return replace(self.values, values=numbers) if isinstance(self.values, Time) else numbers


class Population:
    """The rows that are averaged over, in groups that the table `keys` labels."""

    def __init__(self, model: HasCovariance, newdata: Any, by: Any, asker: str) -> None:
        self.model = model
        self.offset: Any = None
        if newdata is None and model.rows is None:
            raise LmpyError(
                f"{asker} needs rows to average over, which this model does not hold. "
                "Pass newdata=."
            )
        self.source = self._own_rows() if newdata is None else self._complete(new_source(newdata))
        self.keys, self.members = _groups(self.source, as_list(by))

    def _own_rows(self) -> Source:
        frame = self.model.frame
        positions = frame.of_counted(frame.positions)
        if self.model.spec.offset is True:
            self.offset = take_raw(self.model.call.options["offset"], positions)
        whole = len(positions) == len(frame.source.index)
        return frame.source if whole else frame.source.take(positions)

    def _complete(self, source: Source) -> Source:
        if self.model.spec.offset is True:  # it cancels from every difference
            self.offset = 0.0
        mean = np.asarray(predict(self.model, source, offset=self.offset))
        if not len(known := np.flatnonzero(~np.isnan(mean))):
            raise LmpyError("newdata has no row that the model can predict.")
        if len(known) == len(mean):
            return source
        lost = name_rows(source.index, np.flatnonzero(np.isnan(mean)))
        warn(f"The averages leave out {lost}, which cannot be predicted.")
        return source.take(known)

    @cached_property
    def _readers(self) -> dict[str, list[int]]:
        """For each column, the variables of the formula that read it."""
        terms, readers = self.model.spec.terms, dict[str, list[int]]()
        used = (
            (*terms.predictors, *terms.offsets)
            if self.model.is_linear
            else range(1, len(terms.variables))
        )
        for v in used:
            for name in columns_in(terms.variables[v], self.model.spec.learned.columns):
                readers.setdefault(name, []).append(v)
        return readers

    def names(self, given: Any) -> list[str]:
        """The predictors that were named, or all of them in R's order."""
        if given is None:
            return sorted(self._readers)
        known = {name.rpartition("$")[2]: name for name in self._readers} | {
            n: n for n in self._readers
        }
        for name in as_list(given):
            if name not in known:
                hint = (
                    suggestion(str(name), known)
                    or f" It has {listing(list(self._readers)) or 'none'}."
                )
                raise LmpyError(f"{name!r} is not a column that the model's predictors use.{hint}")
        return [known[name] for name in as_list(given)]

    def predictor(self, name: str) -> Predictor:
        """One of `names`. A number has levels if it is only 0 and 1, or is made into a factor."""
        spec = self.model.spec
        if (kind := spec.learned.columns[name]).kind == "matrix":
            raise LmpyError(f"{name} is a matrix, so it has no one effect. Name the others.")
        values, readers = conform(name, self.source.column(name), kind), self._readers[name]
        smooth = all(_is_smooth(spec.terms.variables[v]) for v in readers)
        return Predictor(name, values, self._levels(name, values), smooth)

    def _levels(self, name: str, values: Value) -> Value:
        spec, frame = self.model.spec, self.model.rows
        relabelled = [
            v
            for v in self._readers[name]
            if v in spec.variables and spec.variables[v].levels and only_relabels(self.model, v)
        ]
        if isinstance(values, Logical):
            return Logical(np.array([0.0, 1.0]))
        if frame is not None and self.source is not frame.source:
            fitted = conform(name, frame.source.column(name), spec.learned.columns[name])
            values = take(fitted, frame.of_counted(frame.positions))
        if isinstance(values, Factor):
            used = values.used_levels()
            if relabelled and set(used) <= set(coded := spec.variables[relabelled[0]].levels):
                used = coded
            return Factor(np.arange(len(used)), used, values.ordered, values.text)
        numbers = cells(values)
        if relabelled and isinstance(values, np.ndarray):
            return np.sort(pd.unique(numbers))
        binary = np.isin(numbers[:100], (0, 1)).all() and np.array_equal(np.unique(numbers), (0, 1))
        return np.array([0.0, 1.0]) if binary and isinstance(values, np.ndarray) else None

    def average(self, changes: dict[str, Value], divisors: Array | None = None) -> Array:
        """For each group, the mean of the shifted Jacobian's rows, and last that of the offset.

        Where the mean is not linear, the offset is what the linear part leaves of it.
        """
        model, solved, n = self.model, self.model.factorization, len(self.source.index)
        with collected_warnings():  # a step beyond the last knot is no extrapolation to speak of
            rows, jacobian, mean = model.points(
                self.source.with_columns(changes), self.offset, True
            )
        if jacobian.n < n or not np.isfinite(0.0 if mean is None else mean).all():
            raise LmpyError(
                f"The model is undefined in some rows at these values of {listing(list(changes))}."
            )
        offset = rows.offset if mean is None else mean - model.linear_predictor(jacobian)
        whole = jacobian.shifted(solved.shift).append([np.zeros(n) if offset is None else offset])
        weights = np.ones(n) if divisors is None else 1 / divisors
        if self.members is None:
            return whole.cross(weights)[None] / n
        return np.array(
            [whole.take(rows).cross(weights[rows]) / len(rows) for rows in self.members]
        )

    def combinations(self, covariance: Covariance, averages: Array) -> Combinations:
        """Averages, or their differences, as combinations of the model's own coefficients."""
        shift = np.append(self.model.factorization.shift, 0.0)
        if not np.isfinite(averages).all():
            raise LmpyError("The model is infinite in some rows at these values.")
        return Combinations(covariance, averages + averages[:, :1] * shift)


def _is_smooth(node: Node) -> bool:
    return all(
        getattr(part, "function", "I").removeprefix("np.") in _SMOOTH
        and set(getattr(part, "operators", ())) <= set("+-*/^")
        for part in node.walk()
    )


def _groups(source: Source, by: list[Any]) -> tuple[pd.DataFrame, list[Array] | None]:
    """The groups that occur, with the first of `by` varying slowest, and each one's rows."""
    if not by:
        return pd.DataFrame(index=range(1)), None
    columns = {}
    for name in by:
        if not isinstance(name, str):
            raise LmpyError(f"by takes columns or expressions as text, not {name!r}.")
        value = read_rows(
            Evaluator(Source.of(source)),
            "by",
            quote_name(name) if name in source.positions else name,
        )
        if isinstance(value, Factor):
            value = value.recoded(value.used_levels())
        if cells(value).ndim != 1:
            raise LmpyError(f"by needs one value for each row, but {name} is a matrix.")
        if is_missing(value).any():
            where = name_rows(source.index, np.flatnonzero(is_missing(value)))
            raise LmpyError(f"{name} is missing in {where}.")
        columns[name] = value
    codes = pd.DataFrame({name: cells(value) for name, value in columns.items()})
    members = Groups(codes.groupby(by).ngroup().to_numpy()).members()
    firsts = np.array([rows[0] for rows in members])
    keys = {
        name: pd.Categorical.from_codes(value.codes[firsts], value.levels)
        if isinstance(value, Factor)
        else Axis(name, value, None, True).column(firsts)
        for name, value in columns.items()
    }
    return pd.DataFrame(keys), members
