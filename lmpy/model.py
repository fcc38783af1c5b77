"""What every fitted model has, whichever estimator made it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.caching import cached_property
from lmpy.design.frame import ModelFrame, build_frame
from lmpy.design.matrix import DesignMatrix, design_of
from lmpy.design.source import Source
from lmpy.design.spec import DesignSpec
from lmpy.design.tables import aligned
from lmpy.design.variables import build_spec
from lmpy.errors import LmpyError
from lmpy.formula.terms import check_is_text, expand_formula
from lmpy.formula.tokens import wrap
from lmpy.formula.update import update_formula
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_numbers
from lmpy.quick import float_series

PER_ROW_OPTIONS = ("subset", "weights", "offset")


@dataclass(eq=False)
class Invocation:
    """How a model was fitted: enough to echo the call, and to make it again.

    `options` holds only the keyword arguments that differ from their defaults. `function` is
    None in a model read from a file, which keeps only the `saved_text` of its call.
    """

    name: str
    function: Callable[..., Any] | None
    formula: str
    data_name: str | None
    options: dict[str, Any]
    saved_text: str | None = None

    @property
    def text(self) -> str:
        """The call as R echoes it."""
        if self.saved_text is not None:
            return self.saved_text
        shown = {"formula": self.formula} | ({"data": self.data_name} if self.data_name else {})
        shown |= {name: _echo(name, value) for name, value in self.options.items()}
        return wrap(f"{self.name}({', '.join(f'{k} = {v}' for k, v in shown.items())})")


def _echo(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value if name in PER_ROW_OPTIONS else f'"{value}"'
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, Mapping):
        return f"list({', '.join(f'{k} = {_echo(name, v)}' for k, v in value.items())})"
    return f"{value:g}" if isinstance(value, int | float) else "<values>"


@dataclass(frozen=True, eq=False, repr=False)
class Model(Printed):
    """A design, the coefficients fitted to it, and the rows if they are in memory."""

    call: Invocation
    spec: DesignSpec
    rows: ModelFrame | None
    notes: tuple[str, ...] = field(default=(), kw_only=True)

    is_linear = True
    """Whether the fitted values are the design times the coefficients."""

    @property
    def coef_array(self) -> Array:
        """The coefficients without labels, NaN where aliased. Never write to it."""
        raise NotImplementedError

    @property
    def frame(self) -> ModelFrame:
        """The rows of the fit, or an error if the model does not hold them."""
        if self.rows is None:
            raise LmpyError(
                "This needs the rows of the data, which a model loaded from a file or fitted in "
                "chunks does not hold. Fit it again on data in memory."
            )
        return self.rows

    @cached_property
    def design(self) -> DesignMatrix:
        """The design matrix of the rows of the fit."""
        return design_of(self.spec, self.frame)

    def linear_predictor(self, design: DesignMatrix) -> Array:
        """A design times the coefficients, without any offset."""
        return design.dot(np.nan_to_num(self.coef_array))

    @cached_property
    def residual_array(self) -> Array:
        """The response less the fit, for the kept rows. Never write to it."""
        return self.frame.target - self.linear_predictor(self.design)

    @property
    def fitted_array(self) -> Array:
        """The fitted values of the kept rows."""
        linear, offset = self.linear_predictor(self.design), self.frame.offset
        return linear if offset is None else linear + offset

    @property
    def formula(self) -> str:
        """The formula in R's spelling, with any dot written out."""
        return self.spec.terms.formula

    @property
    def coefficients(self) -> pd.Series:
        """The coefficients by name, with NaN for aliased columns."""
        return float_series(self.coef_array.copy(), self.spec.names)

    @property
    def residuals(self) -> pd.Series:
        """The response less the fitted values, labelled by the data's index."""
        return self.frame.labelled(self.residual_array.copy())

    @property
    def fitted_values(self) -> pd.Series:
        """The fitted values, labelled by the data's index."""
        return self.frame.labelled(self.fitted_array)

    def changed_formula(self, change: str) -> str:
        """The formula that `update` fits when it is given `change`."""
        return update_formula(self.formula, change)

    def _parts(self) -> list[Part]:
        body: list[Part] = ["No coefficients"]
        if self.spec.p:
            cells = format_numbers(self.coef_array, 4, nan="NA")
            body = ["Coefficients:", Grid.vector(list(self.spec.names), cells, gap=2)]
        return ["", "Call:", self.call.text, "", *body, *note_lines(self.spec.notes), ""]

    def __getstate__(self) -> dict[str, Any]:
        """Only the fields are pickled; what is cached is computed again when needed."""
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}


def prepare(
    function: Callable[..., Any],
    formula: str,
    data: Any,
    env: Mapping[str, Any] | None,
    options: dict[str, Any],
) -> tuple[Invocation, DesignSpec, ModelFrame]:
    """The steps that every estimator takes from a formula and data to a design.

    `options` are the estimator's keyword arguments; lm's own among them are applied here.
    """
    check_is_text(formula)
    source = Source.of(data, env)
    terms = expand_formula(formula, source.positions)
    get = options.get
    frame, learned = build_frame(
        terms, source, get("subset"), get("weights"), get("offset"), get("na_action", "omit")
    )
    spec = build_spec(terms, frame, learned, get("contrasts"), get("offset"))
    return describe_call(function, terms.typed, source, options), spec, frame


def describe_call(
    function: Callable[..., Any], formula: str, source: Source, options: dict[str, Any]
) -> Invocation:
    """The record of a call, with its own copy of each per-row array in the order of the data."""
    defaults = function.__kwdefaults__ or {}
    given = {}
    for name, value in options.items():
        if value is not (usual := defaults.get(name)) and not _same_setting(value, usual):
            is_array = name in PER_ROW_OPTIONS and not isinstance(value, str)
            given[name] = aligned(name, value, source.index) if is_array else value
    return Invocation(function.__name__, function, formula, source.name, given)


def _same_setting(value: Any, usual: Any) -> bool:
    return isinstance(value, (str, int, float)) and value == usual
