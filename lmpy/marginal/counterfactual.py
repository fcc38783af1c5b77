"""A model's average prediction, by group, when some columns of the rows are set to other values.

Each average is one combination of the coefficients, found from a single pass over the design. Its
differences are the average effects, so the covariance is never applied row by row.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.data.columns import conform
from lmpy.data.source import Source
from lmpy.data.tables import take_raw
from lmpy.data.values import (
    Factor,
    Logical,
    Value,
    cells,
    is_missing,
    take,
    vector,
    with_cells,
)
from lmpy.design.matrix import DesignMatrix, build_matrix
from lmpy.design.newdata import new_source
from lmpy.expressions.arguments import read_numbers, read_rows
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import with_levels
from lmpy.formula.nodes import Call, Name, Node, bare, quote_name
from lmpy.formula.parser import parse
from lmpy.inference.estimates import Combinations
from lmpy.inference.predict import predict
from lmpy.marginal.axes import Axis, indicated, lags_in, predictors_in
from lmpy.protocol import HasCovariance, absorbed_terms
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.checks import as_list
from lmpy.support.errors import LmpyError, collected_warnings, listing, name_rows, suggestion, warn
from lmpy.support.groups import Groups


class Population:
    """The rows that are averaged over, in groups that the table `keys` labels.

    Expressions are evaluated on `source`. A lag also reads rows that are not averaged over, and
    then `rows` has the positions of those that are. `nodes` holds the variables that make up the
    mean, by their positions in the formula; the text of an offset argument has the key -1.
    """

    def __init__(self, model: HasCovariance, newdata: Any, by: Any, wts: Any, asker: str) -> None:
        if newdata is None and model.rows is None:
            raise LmpyError(
                f"{asker} needs rows to average over, which this model does not hold. "
                "Pass newdata=."
            )
        self.model, self.is_own, terms = model, newdata is None, model.spec.terms
        used = (
            (*terms.predictors, *terms.offsets)
            if model.is_linear
            else range(1, len(terms.variables))
        )
        self.nodes = {v: terms.variables[v] for v in used}
        if isinstance(model.spec.offset, str):
            self.nodes[-1] = parse(model.spec.offset)
        whole = model.frame.source if self.is_own else new_source(newdata)
        self.positions = self._own_rows() if self.is_own else self._complete(whole)
        self.n = len(whole.index if self.positions is None else self.positions)
        chosen = whole if self.positions is None else whole.take(self.positions)
        has_lags = any(any(lags_in(node)) for node in self.nodes.values())
        self.source, self.rows = (whole, self.positions) if has_lags else (chosen, None)
        self.keys, self.members = _groups(chosen, as_list(by))
        self.shares = self._shares(whole, chosen, wts)
        self._unchanged: dict[int, Value] = {}

    def _own_rows(self) -> Array | None:
        frame = self.model.frame
        return None if frame.n_obs == len(frame.source.index) else frame.of_counted(frame.positions)

    def _complete(self, source: Source) -> Array | None:
        """The positions of the new rows that the model can predict, or None for all."""
        offset = 0.0 if self.model.spec.offset is True else None  # it cancels from a difference
        unknown = np.isnan(np.asarray(predict(self.model, source, offset=offset)))
        if unknown.all():
            raise LmpyError("newdata has no row that the model can predict.")
        if not unknown.any():
            return None
        lost = name_rows(source.index, np.flatnonzero(unknown))
        warn(f"The averages leave out {lost}, which cannot be predicted.")
        return np.flatnonzero(~unknown)

    def _shares(self, whole: Source, chosen: Source, wts: Any) -> Array:
        """Each row's share of its group's average."""
        is_even = wts is None or wts is False
        weights = np.ones(self.n) if is_even else self._weights(whole, chosen, wts)
        groups: list[Any] = self.members or [slice(None)]
        for rows in groups:
            if not (total := weights[rows].sum()):
                raise LmpyError(f"wts is zero in every row{' of a group' * bool(self.members)}.")
            weights[rows] /= total
        return weights

    def _weights(self, whole: Source, chosen: Source, wts: Any) -> Array:
        if wts is True:
            if not (self.is_own and self.model.counts.weighted):
                raise LmpyError("wts=True needs the rows of a weighted fit. Name a column instead.")
            return np.array(self.model.frame.counted_weights, dtype=float)
        is_chosen = pd.api.types.is_list_like(wts) and len(wts) == self.n
        given = read_numbers(Evaluator(Source.of(chosen if is_chosen else whole)), "wts", wts)
        weights = np.array(given)[
            slice(None) if is_chosen or self.positions is None else self.positions
        ]
        if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
            raise LmpyError(
                f"wts is missing, negative or infinite in {name_rows(chosen.index, bad)}."
            )
        return weights

    # The predictors

    def columns_of(self, node: Node) -> list[str]:
        """The columns that an expression reads, apart from the unit and time of its lags."""
        return predictors_in(node, self.model.spec.learned.columns)

    @cached_property
    def readers(self) -> dict[str, list[int]]:
        """For each column, the keys of the `nodes` that read it."""
        readers: dict[str, list[int]] = {}
        for v, node in self.nodes.items():
            for name in self.columns_of(node):
                readers.setdefault(name, []).append(v)
        return readers

    def names(self, given: Any) -> list[str]:
        """The predictors that were named, or else all that have an effect, in R's order."""
        terms = [parse(term) for term in absorbed_terms(self.model)]
        terms += [node for node in self.nodes.values() if getattr(node, "function", "") == "sunab"]
        absorbed = {name: term.text for term in terms for name in self.columns_of(term)}
        if given is None:
            return sorted(
                n for n, keys in self.readers.items() if keys != [-1] and n not in absorbed
            )
        known = {name.rpartition("$")[2]: name for name in self.readers}
        known |= {name: name for name in self.readers}
        for name in as_list(given):
            if (term := absorbed.get(known.get(name, name))) is not None:
                raise LmpyError(
                    f"The effect of {name} runs through the absorbed term {term}, whose parts "
                    "have no standard errors."
                )
            if name not in known:
                predictors = listing(list(self.readers)) or "none"
                hint = suggestion(str(name), known) or f" It has {predictors}."
                raise LmpyError(f"{name!r} is not a column that the model's predictors use.{hint}")
        return [known[name] for name in as_list(given)]

    def predictor(self, name: str) -> Axis:
        """The predictor of this name, at its levels if it has any, and so has no slope.

        A number has levels if it is 0 or 1, or is made a factor.
        """
        if (kind := self.model.spec.learned.columns[name]).kind == "matrix":
            raise LmpyError(f"{name} is a matrix, so it has no one effect. Name the others.")
        values = conform(name, self.source.column(name), kind)
        return Axis(name, self._levels(name, self.as_fitted(name, values)), values, False)

    def as_fitted(self, name: str, values: Value) -> Value:
        """A column on the rows of the fit. Only a model without them takes its new `values`."""
        if self.is_own or (frame := self.model.rows) is None:
            return self.averaged(values)
        fitted = conform(name, frame.source.column(name), self.model.spec.learned.columns[name])
        return take(fitted, frame.of_counted(frame.positions))

    def _levels(self, name: str, values: Value) -> Value:
        spec, readers = self.model.spec, self.readers[name]
        factors = [v for v in readers if v in spec.variables and spec.variables[v].levels]
        relabelled = [v for v in factors if isinstance(bare(self.nodes[v]), Name)]
        if isinstance(values, Logical):
            return Logical(np.array([0.0, 1.0]))
        if isinstance(values, Factor):
            used = values.used_levels()
            if relabelled and set(used) <= set(coded := spec.variables[relabelled[0]].levels):
                used = coded
            return Factor(np.arange(len(used)), used, values.ordered, values.text)
        numbers = cells(values)
        if relabelled or any(name in _label_columns(self.nodes[v]) for v in readers):
            return with_cells(values, np.sort(pd.unique(numbers[~np.isnan(numbers)])))
        binary = np.isin(numbers[:100], (0, 1)).all() and np.array_equal(np.unique(numbers), (0, 1))
        return np.array([0.0, 1.0]) if binary and isinstance(values, np.ndarray) else None

    # The design

    def averaged(self, value: Value) -> Value:
        """A value of every evaluated row, on the rows that are averaged over."""
        return value if self.rows is None else take(value, self.rows)

    def evaluator(self, changes: dict[str, Value]) -> Evaluator:
        """An evaluator of the source with some columns changed, frozen as in the fit."""
        evaluator = Evaluator(self.source, self.model.spec.learned)
        evaluator.columns |= changes
        return evaluator

    def text_of(self, v: int) -> str:
        """The text that one of the `nodes` was parsed from."""
        return str(self.model.spec.offset) if v < 0 else self.model.spec.terms.source

    def variables(self, changes: dict[str, Value]) -> dict[int, Value]:
        """The values of the `nodes`. Only those that read a change are computed."""
        moved = {v for name in changes for v in self.readers[name]}
        evaluator = self.evaluator(changes)
        with collected_warnings():  # a step beyond the last knot is no extrapolation to speak of
            return {
                v: self._checked(v, evaluator, changes) if v in moved else self._as_observed(v)
                for v in self.nodes
            }

    def _as_observed(self, v: int) -> Value:
        if v not in self._unchanged:
            if self.is_own and v >= 0:
                value, rows = self.model.frame.values[v], self.positions
            else:
                value, rows = self.evaluator({}).evaluate(self.nodes[v], self.text_of(v)), self.rows
            self._unchanged[v] = value if rows is None else take(value, rows)
        return self._unchanged[v]

    def _checked(self, v: int, evaluator: Evaluator, changes: dict[str, Value]) -> Value:
        value = self.averaged(evaluator.evaluate(self.nodes[v], self.text_of(v)))
        if is_missing(value).any():
            raise undefined(changes)
        if isinstance(value, Factor):
            return with_levels(self.nodes[v].text, value, self.model.spec.variables[v].levels)
        return value

    def design(self, variables: dict[int, Value]) -> DesignMatrix:
        """The design that these values of the `nodes` make."""
        spec = self.model.spec
        values = [variables.get(v) for v in range(len(spec.terms.variables))]
        return build_matrix(spec, values, None, self.n)

    def offset(self, variables: dict[int, Value]) -> Array:
        """The sum of the offsets among these values of the `nodes`."""
        keys = [v for v in (*self.model.spec.terms.offsets, -1) if v in variables]
        return sum((vector(variables[v]) for v in keys), np.zeros(self.n))

    def linearized(self, changes: dict[str, Value]) -> DesignMatrix:
        """The shifted Jacobian, and as a last column what the coefficients leave of the mean."""
        model = self.model
        if model.is_linear:
            variables = self.variables(changes)
            jacobian, rest = self.design(variables), self.offset(variables)
            if self.is_own and model.spec.offset is True:
                given = model.call.options["offset"]
                rest += np.ravel(
                    given if self.positions is None else take_raw(given, self.positions)
                )
        else:
            with collected_warnings():
                _, jacobian, mean = model.points(self.source.with_columns(changes), None, True)
            rest = mean - model.linear_predictor(jacobian)
        return jacobian.shifted(model.factorization.shift).append([rest])

    # The averages

    def means(self, design: DesignMatrix) -> Array:
        """For each group, the weighted mean of a design's rows."""
        if self.members is None:
            return design.cross(self.shares)[None]
        return np.array([design.take(rows).cross(self.shares[rows]) for rows in self.members])

    def average(self, changes: dict[str, Value]) -> Array:
        """For each group, the mean of the rows of `linearized`."""
        with np.errstate(invalid="ignore"):
            averages = self.means(self.linearized(changes))
        if not np.isfinite(averages).all():
            raise undefined(changes)
        return averages

    def combinations(self, covariance: Covariance, averages: Array) -> Combinations:
        """Averages, or their differences, as combinations of the model's own coefficients."""
        shift = np.append(self.model.factorization.shift, 0.0)
        return Combinations(covariance, averages + averages[:, :1] * shift)


def undefined(names: Iterable[str]) -> LmpyError:
    """The error for values of some columns at which the model has no finite mean."""
    where = f" at these values of {listing(list(names))}" if names else ""
    return LmpyError(f"The model is undefined in some rows{where}.")


def _label_columns(node: Node) -> list[str]:
    """The columns that a variable takes only as labels, as i(w) and interaction(a, b) do."""
    labels = indicated(node)
    for part in node.walk():
        if isinstance(part, Call) and part.function in ("factor", "as.factor", "interaction"):
            labels += part.arguments if part.function == "interaction" else part.arguments[:1]
    return [label.name for label in labels if isinstance(label, Name)]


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
