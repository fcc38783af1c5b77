"""The terms of Error(), read from the rows."""

import math
from dataclasses import replace

import numpy as np

from lmpy.data.values import Factor, Value, cells
from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import Grouping, Way, crossed, grouping_of, read_grouping
from lmpy.design.spec import DesignSpec
from lmpy.experiments.projection import ErrorTerm
from lmpy.formula.terms import Terms
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError


def groups_of(text: str, value: Value, frame: ModelFrame) -> Grouping:
    """A variable's groups. Numbers are read as they are stored, so large ones stay distinct."""
    way = Way(text, (text,), "groups")
    if not isinstance(value, Factor):
        return read_grouping(frame, way, weightless=True)
    found = grouping_of(way, value)
    return found if frame.rows is None else found.take(frame.rows)


def read_units(
    terms: Terms, spec: DesignSpec, frame: ModelFrame, values: dict[str, Value]
) -> list[ErrorTerm]:
    """Each term in turn. A number is a label, unless the model has it as a covariate."""
    texts = [terms.variables[v].text for v in terms.predictors]
    numeric = {spec.terms.variables[v].text for v, x in spec.variables.items() if not x.levels}
    slopes = {text: _covariate(text, values[text], frame) for text in texts if text in numeric}
    labels = {text: groups_of(text, values[text], frame) for text in texts if text not in slopes}
    found: list[ErrorTerm] = []
    for label, variables in zip(terms.labels, terms.term_sets):
        factors = [labels[text] for text in texts if text in variables and text in labels]
        units = whole_data(len(frame.y))
        if factors:
            cell = crossed(factors)
            units = ErrorTerm(label, variables, cell.codes, cell.count)
        if covariates := variables & slopes.keys():
            product = math.prod(slopes[text] for text in sorted(covariates))
            if len(covariates) == 1 and any(other.spans(units) for other in found):
                product = product - np.mean(product)  # the same span, better conditioned
            units = replace(units, covariates=frozenset(covariates), values=np.asarray(product))
        found.append(replace(units, label=label, variables=variables))
    return found


def whole_data(n: int) -> ErrorTerm:
    """The single cell that the intercept fits."""
    return ErrorTerm("(Intercept)", frozenset(), np.zeros(n, dtype=np.intp), 1)


def _covariate(text: str, value: Value, frame: ModelFrame) -> Array:
    values = cells(value)[frame.positions].reshape(len(frame.y), -1)
    if values.shape[1] > 1:
        raise LmpyError(f"{text} has several columns, so it cannot be in Error().")
    return values[:, 0].astype(float)
