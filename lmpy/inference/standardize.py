"""A model written in standard units: the same fit, with its variables at mean 0 and spread 1.

Each numeric variable is standardized as the formula computes it, so log(x) is standardized and not
the x under it. Powers and products of predictors are those of the standardized predictors, as in
effectsize. Moving an origin can change the model, as it does in x:z without x and z. So the fitted
values are compared, and a variable that cannot be centred is only scaled.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from lmpy.data.columns import conform
from lmpy.data.values import Factor, Logical, Matrix, Time, Value, numbers
from lmpy.design.frame import ModelFrame
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Call, Chain, Literal, Name, Node, Unary
from lmpy.protocol import Model
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, collected_warnings, listing

M = TypeVar("M", bound=Model)
Key: TypeAlias = int | str
"""What is standardized: a variable by its position in the formula, or a column by its name."""

# Their columns have no units, and they do not change with the origin or the unit of their argument.
_BASES = ("poly", "polym", "bs", "ns", "cr", "cc", "te", "i")
# Two fits are one if they differ by less than these shares of the residual and the total spread.
_OF_RESIDUALS, _OF_RESPONSE = 1e-5, 1e-9


def standardized(model: M) -> tuple[M, str]:
    """The model in standard units, and a sentence that says so."""
    if not model.is_linear:
        raise LmpyError(
            "standardize= needs a linear model: a curve's parameters have their own units."
        )
    units = StandardUnits(model)
    keys = list(units.originals)
    if (fit := units.same_fit(keys)) is not None:
        return fit, "The numeric variables are standardized."
    if (fit := units.same_fit([])) is None:
        raise LmpyError(
            f"This fit by {model.call.name}() changes with the units of its variables, so it has "
            "no standardized form. Put scale() around them in the formula."
        )
    centred: list[Key] = []
    for key in keys:
        if (better := units.same_fit([*centred, key])) is not None:
            fit, centred = better, [*centred, key]
    variables = model.spec.terms.variables
    left = [
        key if isinstance(key, str) else variables[key].text for key in keys if key not in centred
    ]
    return fit, (
        f"The numeric variables are standardized, without centring {listing(left)}, which would "
        "change the fit."
    )


@dataclass
class StandardUnits(Generic[M]):
    """The means and standard deviations of a model's variables, and its refits in those units."""

    model: M

    def __post_init__(self) -> None:
        spec, frame = self.model.spec, self.model.frame
        nodes, columns = spec.terms.variables, spec.learned.columns
        numeric = [
            v
            for v in (0, *spec.variables)
            if not isinstance(frame.values[v], Factor | Logical | Time)
        ]
        plain = {node.name: v for v in numeric if v and isinstance(node := nodes[v], Name)}
        self.originals: dict[Key, Array] = {}
        # The variables that are computed afresh from standardized columns, with those columns.
        self.products: dict[int, list[str]] = {}
        for v in numeric:
            names = _multiplied(nodes[v], plain) if v else []
            if names and all(name in columns and columns[name].kind == "numeric" for name in names):
                self.products[v] = names
                for name in names:
                    self.originals[name] = numbers(
                        conform(name, frame.source.column(name), columns[name])
                    )
            elif not (
                isinstance(frame.values[v], Matrix) and getattr(nodes[v], "function", "") in _BASES
            ):
                self.originals[v] = numbers(frame.values[v])
        weights = None if self.model.learns_weights else frame.weights
        self.moments = {k: _moments(x[frame.positions], weights) for k, x in self.originals.items()}

    def same_fit(self, centred: Collection[Key]) -> M | None:
        """The fit with all variables scaled and some centred, or None if it is another fit."""
        model, frame = self.model, self.model.frame
        centre, unit = self.moments.get(0, (0.0, 1.0))
        y = (frame.y - centre * (0 in centred)) / unit
        try:
            with collected_warnings():  # the fit gave them
                fit = model.refit_in_units(self._frame(centred, y, unit), float(np.mean(unit)))
        except LmpyError:
            if not centred:
                raise
            return None
        before, after = (
            frame.of_counted(e) for e in (model.residual_array / unit, fit.residual_array)
        )
        allowed = _OF_RESIDUALS * np.sqrt(np.mean(before**2)) + _OF_RESPONSE
        is_same = np.abs(after - before).max() <= allowed
        return (
            fit
            if is_same and np.isnan(fit.coef_array).sum() == np.isnan(model.coef_array).sum()
            else None
        )

    def _frame(self, centred: Collection[Key], y: Array, unit: Array | float) -> ModelFrame:
        spec, frame = self.model.spec, self.model.frame
        values, evaluator = list(frame.values), Evaluator(frame.source, spec.learned)
        for key, original in self.originals.items():
            centre, spread = self.moments[key]
            scores = (original - centre * (key in centred)) / spread
            if isinstance(key, str):
                evaluator.columns[key] = scores
            else:
                values[key] = _like(values[key], scores)
        for v in self.products:
            values[v] = evaluator.evaluate(spec.terms.variables[v], spec.terms.source)
        offset = frame.offset
        if offset is not None:  # it is in the response's units
            offset = (offset if offset.ndim == y.ndim else offset[:, None]) / unit
        return replace(frame, values=values, y=y, offset=offset)


def _like(value: Value, scores: Array) -> Value:
    return replace(value, values=scores) if isinstance(value, Matrix) else scores


def _moments(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """The mean and the standard deviation of each column. A constant has 0 and 1."""
    known = values if np.isfinite(values).all() else np.ma.masked_invalid(values)
    centre = np.ma.average(known, axis=0, weights=weights)
    share = 1 / len(values) if weights is None else (weights**2).sum() / weights.sum() ** 2
    spread = np.sqrt(np.ma.average((known - centre) ** 2, axis=0, weights=weights) / (1 - share))
    varies = known.max(axis=0) > known.min(axis=0)
    return np.where(varies, centre, 0.0), np.where(varies & (spread > 0), spread, 1.0)


def _multiplied(node: Node, plain: Collection[str]) -> list[str]:
    """The columns of which a variable is a product or power, or none if it is anything else.

    They are a bare name, a product in I() of `plain` predictors, the arguments of a raw
    polynomial, and the number that i() multiplies its indicators by.
    """
    if isinstance(node, Name):
        return [node.name]
    if not isinstance(node, Call):
        return []
    unnamed = [part for name, part in zip(node.names, node.arguments) if name is None]
    if node.function in ("poly", "polym") and "raw" in node.names:
        is_raw = node.arguments[node.names.index("raw")].text in ("TRUE", "True", "T")
        return [part.name for part in unnamed if isinstance(part, Name) and is_raw]
    if node.function == "i":
        return [part.name for part in unnamed[1:2] if isinstance(part, Name)]
    names = _factors(node.arguments[0]) if node.function == "I" else None
    return names if names and set(names) <= set(plain) else []


def _factors(node: Node) -> list[str] | None:
    """The names in a product of whole powers of names, or None for any other expression."""
    if isinstance(node, Name):
        return [node.name]
    if isinstance(node, Unary) and node.operator == "(":
        return _factors(node.operand)
    if not isinstance(node, Chain):
        return None
    if node.operators == ("^",) and isinstance(power := node.operands[1], Literal):
        is_whole = isinstance(power.value, float) and power.value.is_integer()
        return _factors(node.operands[0]) if is_whole else None
    parts = [_factors(operand) for operand in node.operands]
    if set(node.operators) != {"*"} or None in parts:
        return None
    return [name for part in parts for name in part or ()]
