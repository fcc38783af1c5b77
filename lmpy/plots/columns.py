"""What a plot shows of the data: variables, fitted values and residuals, as columns of floats.

The rows are those of the fit, or held-out ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.source import Source
from lmpy.data.tables import as_raw
from lmpy.data.values import Factor, Logical, Time, Value, cells, take, vector
from lmpy.design.frame import ModelFrame, build_frame
from lmpy.design.newdata import new_source, per_row
from lmpy.diagnostics import deletion
from lmpy.expressions.arguments import read_rows
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import as_labels
from lmpy.inference.intervals import coefficient_positions
from lmpy.inference.predict import predict
from lmpy.protocol import LeastSquares, LocallyLinear, Model, OneResponse, require
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing, warn

Log: TypeAlias = Literal["", "x", "y", "xy", "yx"]
TYPES = ("raw", "response", "pearson", "squared", "absolute", "standardized", "studentized")


@dataclass(frozen=True)
class PlotColumn:
    """Floats, NaN where missing.

    They are positions in `levels` if there are any, and days since 1970 if there is a `zone`.
    Their axis may be `log`, or `unmarked` if its numbers would mean nothing.
    """

    name: str
    values: Array
    levels: tuple[str, ...] = ()
    zone: str | None = None
    log: bool = False
    unmarked: bool = False

    @property
    def scaled(self) -> Array:
        """The values as they are spread along the axis."""
        return np.log(self.values) if self.log else self.values

    def unscaled(self, values: Any) -> Any:
        """Positions along the axis as values of the data, which undoes a log scale."""
        return np.exp(values) if self.log else values

    def take(self, rows: Array) -> "PlotColumn":
        """Some of the rows."""
        return replace(self, values=self.values[rows])


def as_column(name: str, value: Value, rows: Array | None = None) -> PlotColumn:
    """A value as a column to draw, cut to `rows` if they are given."""
    value = value if rows is None else take(value, rows)
    if isinstance(value, Factor | Logical):
        factor = as_labels(value)
        factor = factor.recoded(factor.used_levels())
        return PlotColumn(name, np.where(factor.codes < 0, np.nan, factor.codes), factor.levels)
    if isinstance(value, Time) and value.duration:
        return PlotColumn(f"{name} ({value.unit})", value.values)
    if isinstance(value, Time):
        # Whole days are already on the wall clock.
        zone = value.zone if value.unit == "seconds" else None
        return PlotColumn(name, value.in_unit("days"), zone=zone or "UTC")
    if width(value) > 1:
        raise LmpyError(f"{name} has {width(value)} columns, so it cannot go on one axis.")
    return PlotColumn(name, vector(value))


def width(value: Value) -> int:
    """The number of columns in a value."""
    return 1 if cells(value).ndim == 1 else int(cells(value).shape[1])


def read(source: Source, argument: str, given: Any, rows: Array | None) -> PlotColumn:
    """A column's name, an R expression or an array with a value for each row of the source."""
    name = given.name if isinstance(given, pd.Series) else given if isinstance(given, str) else None
    value = _evaluate(source, argument, given)
    return as_column(argument if name is None else str(name), value, rows)


def _evaluate(source: Source, argument: str, given: Any) -> Value:
    """A per-row argument, read through a copy of the source so that the model never changes."""
    if isinstance(given, str) and given in source.positions:  # a name need not be valid R
        return read_column(given, source.column(given))
    return read_rows(Evaluator(Source.of(source)), argument, given)


def check_log(log: Log | None) -> Log:
    """The letters of the axes that are logarithmic."""
    check_choice("log", log, (None, *get_args(Log)))
    return log or ""


def is_positive(column: PlotColumn) -> bool:
    """Whether a log axis would show all of a column."""
    return not (column.levels or column.zone or (column.values <= 0).any())


def on_log_axis(column: PlotColumn, notes: list[str]) -> PlotColumn:
    """The column for a log axis. Its zeros are left out, which is added to the `notes`."""
    if column.levels or column.zone:
        raise LmpyError(f"{column.name} is not a number, so it cannot have a log axis.")
    zeros = column.values == 0
    if (column.values < 0).any() or not (column.values > 0).any():
        raise LmpyError(f"{column.name} is not positive, so it cannot have a log axis.")
    if count := int(zeros.sum()):
        notes.append(f"Not plotted, as {column.name} is 0: {count:,} row{'s' * (count > 1)}.")
        warn(notes[-1])
    return replace(column, values=np.where(zeros, np.nan, column.values), log=True)


def predictor_positions(model: Model) -> Sequence[int]:
    """Which of the formula's variables are predictors."""
    terms = model.spec.terms
    return terms.predictors if model.is_linear else range(1, len(terms.variables))


def estimable(model: LeastSquares, parm: Any) -> Array:
    """Named coefficients, or all but the intercept, by position among the estimable ones."""
    kept = model.factorization.kept
    if parm is None:
        return np.arange(int(model.spec.terms.intercept and len(kept) > 1), len(kept))
    columns = coefficient_positions(model.spec.names, parm)
    if len(aliased := np.setdiff1d(columns, kept)):
        raise LmpyError(f"{listing(model.spec.names[aliased])} is aliased, so it has no estimate.")
    return kept.searchsorted(columns)


@dataclass(eq=False)
class Rows:
    """The rows of a fit that have a positive weight. `notes` go under the figure."""

    model: Model
    frame: ModelFrame
    notes: list[str] = field(default_factory=list, kw_only=True)

    @classmethod
    def of(cls, model: Any, plot: str, kind: type[Model] = OneResponse) -> "Rows":
        """The rows of a model, which must be of the `kind` that the plot of this name needs."""
        return cls(model, require(model, kind, plot).frame)

    def shown(self, values: Any) -> Any:
        """Values for the frame's rows, without those of zero weight."""
        return self.frame.of_counted(values)

    @cached_property
    def positions(self) -> Array | None:
        """Where the rows are in the source, or None if they are all of it."""
        return (
            self.frame.rows
            if self.frame.n_obs == len(self.frame.y)
            else self.shown(self.frame.positions)
        )

    @property
    def index(self) -> pd.Index:
        """The rows' labels."""
        return self.shown(self.frame.index)

    @cached_property
    def fitted(self) -> PlotColumn:
        """The fitted values."""
        return PlotColumn("Fitted values", self.shown(self.model.fitted_array))

    @property
    def order(self) -> PlotColumn:
        """The rows in order: at their labels if those rise, and else with no numbers to misread."""
        index = self.index
        dated, name = isinstance(index, pd.DatetimeIndex), index.name
        if (dated or index.dtype.kind in "iuf") and index.is_monotonic_increasing:
            usual = "Date" if dated else "Row"
            value = read_column(usual, as_raw(index))
            return as_column(usual if name is None else str(name), value)
        return PlotColumn("Rows, in order", np.arange(1.0, len(index) + 1), unmarked=True)

    def column(self, argument: str, given: Any) -> PlotColumn:
        """A name, expression or array; "fitted" and "order" too, unless the data has them."""
        source = self.frame.source
        if isinstance(given, str) and given not in source.positions:
            if given in ("fitted", "order"):
                return self.fitted if given == "fitted" else self.order
            for node, value in zip(self.model.spec.terms.variables, self.frame.values):
                if node.text == given:  # as the model has it, with what it learned
                    return as_column(given, value, self.positions)
        return read(source, argument, given, self.positions)

    def names(self, labels_id: Any) -> pd.Index:
        """A label for each row, from a name, expression or array, or else from the index."""
        if labels_id is None:
            return self.index
        value = _evaluate(self.frame.source, "labels_id", labels_id)
        value = value if self.positions is None else take(value, self.positions)
        if not isinstance(value, Factor | Logical | Time):
            numbers = cells(value)
            is_whole = (np.abs(numbers) < 2**53).all() and not (numbers % 1).any()
            return pd.Index(numbers.astype(np.int64) if is_whole else numbers)
        factor = as_labels(value)
        return pd.Index([*factor.levels, "NA"], dtype=object)[factor.codes]

    def variable(self, v: int) -> list[PlotColumn]:
        """A variable of the formula; for a basis such as poly(x, 2), what it is made from."""
        terms, value = self.model.spec.terms, self.frame.values[v]
        node = terms.variables[v]
        if isinstance(value, Factor) or width(value) == 1:
            return [as_column(node.text, value, self.positions)]
        evaluator, columns = Evaluator(Source.of(self.frame.source)), []
        evaluator.evaluate(node, terms.source)
        for name, part in evaluator.columns.items():
            if width(part) == 1:
                columns.append(as_column(name, part, self.positions))
            else:
                matrix = enumerate(cells(part).T, 1)
                columns += [as_column(f"{name}{j}", c, self.positions) for j, c in matrix]
        return columns

    def predictors(self) -> list[PlotColumn]:
        """Each predictor once."""
        found = (column for v in predictor_positions(self.model) for column in self.variable(v))
        return list({column.name: column for column in found}.values())

    @property
    def has_weights(self) -> bool:
        """Whether these rows have known weights."""
        return self.model.counts.weighted

    def residuals(self, type: str | None) -> PlotColumn:
        """Residuals of one of the `TYPES`. Squared and absolute ones are of Pearson's.

        The default is what has one variance under the model: Pearson's if there are weights.
        """
        if type is None:
            type = "pearson" if self.has_weights else "raw"
        check_choice("type", type, TYPES)
        if type in ("standardized", "studentized"):
            return PlotColumn(f"{type.capitalize()} residuals", self._scaled(type))
        if type in ("raw", "response"):
            return PlotColumn("Residuals", self._raw())
        values = self._pearson()
        name = "residuals" if np.array_equal(values, self._raw()) else "Pearson residuals"
        if type == "pearson":
            return PlotColumn(name.capitalize(), values)
        sizes = np.square(values) if type == "squared" else np.abs(values)
        return PlotColumn(f"{type.capitalize()} {name}", sizes)

    def _raw(self) -> Array:
        return np.asarray(self.shown(self.model.residual_array))

    def _pearson(self) -> Array:
        return np.asarray(self.shown(self.model.pearson_array))

    def _scaled(self, type: str) -> Array:
        fit = self.scaled_fit(f'type="{type}", unlike type="pearson",', type == "studentized")
        if type == "standardized":
            return np.asarray(self.shown(deletion.standardized_residuals(fit)))
        return np.asarray(self.shown(deletion.studentized_residuals(fit)))

    def scaled_fit(self, plot: str, deleted: bool = False) -> LocallyLinear:
        """The fit, for measures that divide by sigma, or by its `deleted` form, and by 1 - h."""
        fit = _with_variance(self.model, plot)
        if deleted and fit.df_residual < 2:
            raise LmpyError("With one residual degree of freedom, deleting a row leaves no sigma.")
        self.note_leverage_one(fit)
        return fit

    def note_leverage_one(self, fit: LocallyLinear) -> None:
        """Say once which rows are left out because the others cannot predict them."""
        if len(alone := np.flatnonzero(fit.leverage == 1)) and not self.notes:
            self.notes.append(f"Not plotted, having leverage one: {self.frame.name_rows(alone)}.")
            warn(self.notes[0])


def _with_variance(model: Model, plot: str) -> LocallyLinear:
    fit = require(model, LocallyLinear, plot)
    if np.isnan(deletion.error_variance(fit)):
        raise LmpyError(
            "The fit is exact or essentially perfect, so there is no residual variance to scale "
            "by. Only its raw residuals can be plotted."
        )
    return fit


@dataclass(eq=False)
class HeldOut(Rows):
    """The complete rows of new data, whose residuals are errors of prediction."""

    options: dict[str, Any]
    weights: Any

    @classmethod
    def build(cls, model: Model, newdata: Any, weights: Any, offset: Any) -> "HeldOut":
        """The weights default to the model's own expression for them."""
        # A nonlinear model keeps nothing of its response, which is then read afresh.
        known = model.spec.learned if model.is_linear else None
        frame, learned = build_frame(model.spec.terms, new_source(newdata), learned=known)
        if known is None and (learned.summaries or learned.states or learned.positional):
            raise LmpyError("The response depends on the other rows, so new data cannot give it.")
        if not len(frame.y):
            raise LmpyError("newdata has no row with both the response and all the predictors.")
        if weights is None and isinstance(own := model.call.options.get("weights"), str):
            weights = own
        return cls(model, frame, {} if offset is None else {"offset": offset}, weights)

    @property
    def has_weights(self) -> bool:
        return self.weights is not None

    def _predict(self, **options: Any) -> Any:
        made = predict(self.model, self.frame.source, **self.options, **options)
        return made.iloc[self.frame.positions]

    @cached_property
    def fitted(self) -> PlotColumn:
        return PlotColumn("Predicted values", self._predict().to_numpy())

    def _raw(self) -> Array:
        return np.asarray(self.frame.y - self.fitted.values)

    def _pearson(self) -> Array:
        weights = self._weights()
        return self._raw() if weights is None else self._raw() * np.sqrt(weights)

    def _weights(self) -> Array | None:
        if self.weights is None:
            if self.model.counts.weighted:
                raise LmpyError("The fit is weighted; pass weights= for the rows of newdata.")
            return None
        weights = per_row(self.frame.source, "weights", self.weights)[self.frame.positions]
        if (weights < 0).any():
            raise LmpyError("The weights of new observations must not be negative.")
        return np.where(weights > 0, weights, np.nan)

    def _scaled(self, type: str) -> Array:
        """No held-out row is in sigma, so standardized and studentized are the same."""
        fit, weights = _with_variance(self.model, f'type="{type}"'), self._weights()
        noise = fit.variance if weights is None else fit.variance / weights
        errors = self._predict(se_fit=True)["se_fit"].to_numpy()
        return np.asarray(self._raw() / np.sqrt(noise + errors**2))
