"""Centring, scaling and polynomials. Each learns from the rows that are not missing."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from lmpy.data.values import Logical, Matrix, Value, count, flag, length, numbers, vector
from lmpy.expressions.functions.calling import Learn, State
from lmpy.expressions.functions.maths import check_lengths
from lmpy.expressions.functions.pooling import check_some, pooled
from lmpy.expressions.functions.summaries import spreads
from lmpy.formula.algebra import MAX_COLUMNS
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.memory import require_memory
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_ROWS


def present(values: Array) -> Array:
    """The values that a basis learns from."""
    if np.isfinite(values.sum()):
        return values
    if np.isinf(values).any():
        raise LmpyError("The values include Inf.")
    return values[~np.isnan(values)]


def check_basis_size(rows: int, columns: int) -> None:
    """Refuse a basis that is past the limit, or that there is no memory to build."""
    if columns > MAX_COLUMNS:
        raise LmpyError(f"It has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    what = f"A basis of {rows:,} rows and {columns:,} columns"
    require_memory(2 * max(rows, columns) * columns, what, "Use fewer columns, or lm_chunked.")


def _columns(x: Value) -> list[Array]:
    return list(x.values.T) if isinstance(x, Matrix) else [vector(x)]


def _setting(given: Any, name: str, width: int) -> bool | list[float]:
    if isinstance(given, bool | Logical):
        return flag(given, name)
    if length(given) != width:
        raise LmpyError(f"{name} must be TRUE, FALSE or one number for each column.")
    return list(vector(given).tolist())


def _standardized(learn: Learn, x: Value, center: Any, scale: Any, ddof: int) -> Value:
    columns = _columns(x)

    def compute() -> State:
        centres = _setting(center, "center", len(columns))
        scales = _setting(scale, "scale", len(columns))
        known = spreads([present(c) for c in columns]) if True in (centres, scales) else []
        if isinstance(centres, bool):
            centres = [spread.mean for spread in known] if centres else [0.0] * len(columns)
        if scales is True:
            squares = [s.squares_about(c) / max(1, s.count - ddof) for s, c in zip(known, centres)]
            scales = [math.sqrt(square) for square in squares]
        elif scales is False:
            scales = [1.0] * len(columns)
        if not all(scales):
            raise LmpyError("A constant cannot be scaled.")
        return {"center": centres, "scale": scales}

    state = learn(compute)
    values = (numbers(x) - state["center"]) / state["scale"]
    return Matrix(values, x.names) if isinstance(x, Matrix) else values


def scale(learn: Learn, x: Value, center: Any = True, scale: Any = True) -> Value:
    return _standardized(learn, x, center, scale, 1)


def center(learn: Learn, x: Value) -> Value:
    return _standardized(learn, x, True, False, 0)


def standardize(
    learn: Learn, x: Value, center: Any = True, rescale: Any = True, ddof: Any = 0
) -> Value:
    """patsy's: it divides by the spread about the mean, even when it does not centre."""
    scaled = _standardized(learn, x, True, rescale, count(ddof, "ddof", 0))
    if flag(center, "center"):
        return scaled
    state = learn(dict)
    return _standardized(learn.part(0), x, False, np.array(state["scale"]), 0)


def poly(
    nu: int,
    learn: Learn,
    x: Value,
    *values: Value,
    degree: Any = None,
    raw: Any = False,
    simple: Any = False,
) -> Matrix:
    """The polynomials, or unless `nu` is 0, their derivatives by that variable, counted from 1."""
    # Remembered, because in a single row a second variable looks like a degree.
    unclear = degree is None and len(values) == 1
    if unclear and learn(lambda: {"is_degree": length(values[0]) == 1})["is_degree"]:
        degree, values = values[0], ()
    check_lengths(x, *values)
    columns = [column for value in (x, *values) for column in _columns(value)]
    order = count(1 if degree is None else degree, "degree", 1, 1000)
    check_basis_size(len(columns[0]), math.comb(order + len(columns), order) - 1)
    basis = _powers if flag(raw, "raw") else _orthogonal
    bases = [basis(learn.part(i), c, order, i + 1 == nu) for i, c in enumerate(columns)]
    if len(bases) == 1:
        return Matrix.numbered(bases[0].T)
    powers = _total_degrees(len(bases), order)
    products = [math.prod(b[k - 1] for b, k in zip(bases, ks) if k) for ks in powers]
    if nu:
        products = [product * bool(ks[nu - 1]) for product, ks in zip(products, powers)]
    return Matrix(np.array(products).T, tuple(".".join(map(str, ks)) for ks in powers))


def _total_degrees(variables: int, order: int) -> list[tuple[int, ...]]:
    """Powers that sum to at most `order`, the first variable's varying fastest."""
    picks = itertools.combinations_with_replacement(range(variables + 1), order)
    powers = [tuple(pick.count(v) for v in range(variables)) for pick in picks]
    return sorted(powers, key=lambda ks: ks[::-1])[1:]


def _powers(learn: Learn, values: Array, order: int, slopes: bool) -> Array:
    """Raw powers or their `slopes`, as rows."""
    return np.array([k * values ** (k - 1) if slopes else values**k for k in range(1, order + 1)])


def _orthogonal(learn: Learn, values: Array, order: int, slopes: bool) -> Array:
    """Orthonormal polynomials or their `slopes`, as rows, by the three-term recurrence."""
    state = learn(lambda: _recurrence(present(values), order))
    basis = np.empty((order, len(values)))

    def fill(rows: slice) -> None:
        centred = values[rows] - state["center"]
        previous, current = 0.0, 1 / state["norms"][0]
        for row, alpha, back, forward in zip(
            basis, state["alphas"], state["norms"], state["norms"][1:]
        ):
            step = (centred - alpha) * current - back * previous
            previous, current = current, np.divide(step, forward, out=row[rows])

    list(ordered_map(fill, row_slices(len(values), CACHED_ROWS)))
    return _orthogonal_slopes(state, values, basis) if slopes else basis


def _orthogonal_slopes(state: State, values: Array, basis: Array) -> Array:
    """The derivatives of an orthonormal basis, from the derivative of its recurrence."""
    centred, norms = values - state["center"], state["norms"]
    slopes = np.empty_like(basis)
    slopes[0] = 1 / (norms[0] * norms[1])
    for k in range(1, len(basis)):
        step = basis[k - 1] + (centred - state["alphas"][k]) * slopes[k - 1]
        slopes[k] = (step - norms[k] * slopes[k - 2] if k > 1 else step) / norms[k + 1]
    return slopes


def _recurrence(values: Array, order: int) -> State:
    found = pooled(lambda: Recurrence.of(values, order), add)
    check_some(distinct := len(found.examples))
    if distinct <= order:
        raise LmpyError(f"The degree must be less than the number of distinct values, {distinct}.")
    return {"center": found.center, "alphas": found.alphas, "norms": found.norms}


@dataclass(slots=True)
class Recurrence:
    """The three-term recurrence of the polynomials that are orthonormal on some values.

    Its tridiagonal matrix has the same moments as the values, up to twice the degree. So two
    recurrences merge by running the recurrence again on their matrices, in place of the values,
    and no power of a value is ever summed. `examples` holds up to degree + 1 distinct values.
    """

    center: float
    alphas: list[float]
    norms: list[float]
    examples: Array

    @classmethod
    def of(cls, values: Array, order: int) -> "Recurrence":
        if len(examples := np.unique(values[: 50 * order])) <= order:
            examples = np.unique(values)
        if not len(values):
            return cls(0.0, [], [], examples)
        middle = float(values.mean())
        centred = values - middle
        steps = _three_terms(lambda v: centred * v, np.ones(len(values)), order)
        return cls(middle, *steps, examples[: order + 1])

    def __add__(self, other: "Recurrence") -> "Recurrence":
        if not (self.norms and other.norms):
            return self if self.norms else other
        order, share = len(self.alphas), 1 / (1 + (self.norms[0] / other.norms[0]) ** 2)
        middle = self.center + share * (other.center - self.center)
        # The last diagonal entry of each matrix touches only moments that are not needed.
        diagonal = np.concatenate(
            [np.append(part.alphas, 0.0) + (part.center - middle) for part in (self, other)]
        )
        beside = [*self.norms[1:], 0.0, *other.norms[1:]]
        matrix = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
        start = np.zeros(len(matrix))
        start[[0, order + 1]] = self.norms[0], other.norms[0]
        examples = np.union1d(self.examples, other.examples)[: order + 1]
        return Recurrence(middle, *_three_terms(matrix.dot, start, order), examples)


def _three_terms(
    times_x: Callable[[Array], Array], start: Array, order: int
) -> tuple[list[float], list[float]]:
    alphas, norms = [], [math.sqrt(np.einsum("i,i", start, start))]
    previous, current = np.zeros(1), start / norms[0]
    for _ in range(order):
        step = times_x(current)
        alphas.append(float(np.einsum("i,i", step, current)))
        step -= alphas[-1] * current
        step -= np.multiply(previous, norms[-1], out=previous)
        norms.append(math.sqrt(np.einsum("i,i", step, step)))
        # One frame may have too few distinct values for the degree, and then nothing is left.
        previous, current = current, np.divide(step, norms[-1] or 1.0, out=step)
    return alphas, norms
