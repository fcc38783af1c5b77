"""The terms of Error(): split from the formula, and read from the rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from lmpy.data.values import Factor, Value, cells
from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import Grouping, Way, crossed, grouping_of, read_grouping
from lmpy.design.spec import DesignSpec
from lmpy.formula.nodes import Call, Chain, Node
from lmpy.formula.terms import Terms, expand_formula, split_formula
from lmpy.linalg.level_columns import LevelColumns
from lmpy.support.arrays import Array
from lmpy.support.errors import FormulaError, LmpyError, with_caret
from lmpy.support.groups import Groups


@dataclass(frozen=True)
class ErrorFormula:
    """The `fixed` terms, the terms of the `units`, and a formula with the variables of both.

    Each is read from the typed text with the rest blanked out, so that a caret still points to
    the right place. `text` is the Error() call.
    """

    fixed: Terms
    units: Terms
    whole: Terms
    text: str


def error_calls(formula: str) -> list[Call]:
    """The calls to Error() on the right of a formula."""
    nodes = split_formula(formula)[1].walk()
    return [node for node in nodes if isinstance(node, Call) and node.function == "Error"]


def read_error_formula(formula: str, columns: Iterable[str]) -> ErrorFormula:
    """Split a formula that has Error(). A dot stands for the other `columns`."""
    right, (call, *more) = split_formula(formula)[1], error_calls(formula)
    if more:
        raise _refusal("A formula takes one Error(); write Error(a + b).", formula, more[0])
    if len(call.arguments) != 1:
        raise _refusal("Error() takes one formula, such as Error(block/plot).", formula, call)
    if not _is_added(call, right):
        raise _refusal("Error() must be added to the other terms with +.", formula, call)
    (start, end), (first, last) = call.span, call.arguments[0].span
    before, inside, after = formula[:start], formula[first:last], formula[end:]
    if before.rstrip().endswith("+"):
        fixed = before.rstrip()[:-1].ljust(end) + after
    else:
        fixed = f"{before}1".ljust(end) + after
    units = expand_formula("~".ljust(first) + inside)
    if not units.terms or units.offsets:
        raise _refusal("Error() needs the units' labels, as in Error(subject).", formula, call)
    whole = f"{before}(".ljust(first) + f"{inside})".ljust(end - first) + after
    fixed_terms, all_terms = (expand_formula(text, columns) for text in (fixed, whole))
    return ErrorFormula(
        replace(fixed_terms, source=formula), units, replace(all_terms, source=formula), call.text
    )


def _is_added(call: Call, right: Node) -> bool:
    if not isinstance(right, Chain) or not set(right.operators) <= {"+", "-"}:
        return right is call
    added = [right.operands[0], *(node for sign, node in right.steps() if sign == "+")]
    return any(node is call for node in added)


def _refusal(message: str, formula: str, node: Node) -> FormulaError:
    return FormulaError(with_caret(message, formula, *node.span))


@dataclass(eq=False)
class ErrorTerm(Groups):
    """A term of Error(): each row's cell, and the `variables` that make it.

    With `covariates` it stands for a slope in each cell, on `values`, their product.
    """

    label: str
    variables: frozenset[str]
    codes: Array
    count: int
    covariates: frozenset[str] = frozenset()
    values: Array | None = None

    @property
    def is_each_row(self) -> bool:
        """Whether it can fit every row exactly."""
        return self.count == len(self.codes) and self.values is None

    def refines(self, other: "ErrorTerm") -> bool:
        """Whether each of its cells lies within one of the other's."""
        if other.variables <= self.variables:
            return True
        return self.count >= other.count and self.is_within(other.codes)

    def spans(self, other: "ErrorTerm") -> bool:
        """Whether it can fit whatever the other can."""
        return self.is_each_row or (self.covariates == other.covariates and self.refines(other))

    def spread(self, table: Array, part: slice) -> Array:
        """From k x cells coefficients to their fit in some rows."""
        return self.scaled(table.take(self.codes[part], axis=1), part)

    def scaled(self, columns: Array, part: slice) -> Array:
        """Some rows of k columns, given as k x rows, times any covariates."""
        return columns if self.values is None else columns * self.values[part]


def sums_by_unit(
    terms: Sequence[ErrorTerm], columns: Callable[[slice], Array], parts: Sequence[slice]
) -> dict[ErrorTerm, Array]:
    """Each term's k x cells sums of k columns, which `columns` gives as k x rows for each part."""
    sums: dict[ErrorTerm, Array] = {}
    for part in parts:
        chunk = columns(part)
        sums = sums or {one: np.zeros((len(chunk), one.count)) for one in terms}
        for one, totals in sums.items():
            for column, total in zip(one.scaled(chunk, part), totals):
                np.add.at(total, one.codes[part], column)
    return sums


def dummy_products(base: ErrorTerm, rest: Sequence[ErrorTerm]) -> tuple[Any, Any]:
    """The sparse products of the other terms' dummies with the base's, and with each other."""
    first, *others = (LevelColumns(one, one.values) for one in (base, *rest))
    rows = [[sparse.coo_array(f.crossed_with(g, None)) for g in others] for f in (first, *others)]
    return sparse.hstack(rows[0], "csr"), sparse.block_array(rows[1:], format="csr")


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
