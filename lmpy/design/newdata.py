"""A fitted design applied to new rows."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.data.tables import users_table
from lmpy.data.values import Factor, Value, is_missing
from lmpy.design.frame import ModelFrame, total_offset
from lmpy.design.matrix import DesignMatrix, build_matrix
from lmpy.design.rows import is_ordinary
from lmpy.design.spec import DesignSpec
from lmpy.expressions.arguments import read_numbers
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import with_levels
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.labels import labelled


@dataclass(eq=False)
class NewRows:
    """The design and offset of the complete rows of new data. `rows` is None when all are."""

    source: Source
    design: DesignMatrix
    offset: Array | None
    rows: Array | None

    def labelled(self, values: Array, columns: Any = None, name: str | None = None) -> Any:
        """Results for the complete rows as a Series or DataFrame, with NaN in the other rows."""
        index = self.source.index
        if self.rows is not None:
            padded = np.full((len(index), *values.shape[1:]), np.nan)
            padded[self.rows] = values
            values = padded
        return labelled(values, index, columns, name)


Rows: TypeAlias = ModelFrame | NewRows


def new_source(newdata: Any) -> Source:
    """New data, in which no name can reach the caller's scope."""
    if isinstance(newdata, Source):
        return newdata
    if isinstance(newdata, pd.Series):  # one row of a frame
        newdata = newdata.to_frame().T.infer_objects()
    return Source(users_table(newdata, "newdata"), env={})


def new_rows(spec: DesignSpec, newdata: Any, offset: Any = None) -> NewRows:
    """Evaluate the predictors with everything frozen as it was in the fit."""
    source = new_source(newdata)
    terms, evaluator = spec.terms, Evaluator(source, spec.learned)
    values: list[Value] = [None] * len(terms.variables)
    for v in (*terms.predictors, *terms.offsets):
        values[v] = evaluator.evaluate(terms.variables[v], terms.source)
    gaps = [is_missing(values[v]) for v in terms.predictors if not is_ordinary(values[v])]
    incomplete = np.logical_or.reduce(gaps) if gaps else None
    rows = np.flatnonzero(~incomplete) if incomplete is not None and incomplete.any() else None
    check_levels(spec, values, rows)
    total = total_offset(terms, values, _offset_argument(spec, evaluator, offset))
    design = build_matrix(spec, values, rows, len(source.index if rows is None else rows))
    return NewRows(source, design, total if total is None or rows is None else total[rows], rows)


def check_levels(spec: DesignSpec, values: list[Value], rows: Array | None) -> None:
    """Refuse variables that have, in these rows, a level that the design lacks."""
    for v, variable in spec.variables.items():
        value = values[v]
        if isinstance(value, Factor) and not set(variable.levels).issuperset(value.levels):
            kept = value if rows is None else replace(value, codes=value.codes[rows])
            with_levels(spec.terms.variables[v].text, kept, variable.levels)


def _offset_argument(spec: DesignSpec, evaluator: Evaluator, given: Any) -> Array | None:
    several = spec.terms.response_column is not None
    if given is not None:
        if spec.offset is None:
            raise LmpyError("The model was fitted without an offset argument, so it takes none.")
        return per_row(evaluator.source, "offset", given, several)
    if spec.offset is True:
        raise LmpyError("The model's offset was an array; pass offset= for the new rows.")
    return read_numbers(evaluator, "offset", spec.offset, several)


def per_row(source: Source, name: str, given: Any, several: bool = False) -> Array:
    """A number, an expression or an array as a value for each row of the source."""
    if isinstance(given, int | float | np.number):
        return np.full(len(source.index), float(given))
    return np.asarray(read_numbers(Evaluator(source), name, given, several))
