"""Sums, extremes, spreads and orthogonal polynomials of the values in all frames."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import add

import numpy as np

from lmpy.expressions.functions.pooling import each, pooled
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError


def check_some(count: float) -> None:
    """Refuse to learn from nothing."""
    if not count:
        raise LmpyError("All the values are missing.")


def sum_and_count(values: Array) -> Array:
    """The sum of the values, and their number."""
    both: Array = pooled(lambda: np.array([values.sum(), len(values)]), np.add)
    check_some(both[1])
    return both


def extremes(values: Array) -> Array:
    """The least and the greatest value."""
    ends = pooled(
        lambda: np.array([values.min(initial=np.inf), values.max(initial=-np.inf)]),
        lambda a, b: np.array([min(a[0], b[0]), max(a[1], b[1])]),
    )
    check_some(ends[0] <= ends[1])
    return ends


@dataclass(slots=True)
class Spread:
    """A count, a mean, and the sum of squares about it.

    The mean is held as `origin + drift`, so that merging the spreads of timestamps loses nothing.
    """

    count: int
    origin: float
    drift: float
    squares: float

    @classmethod
    def of(cls, values: Array) -> "Spread":
        if not (n := len(values)):
            return cls(0, 0.0, 0.0, 0.0)
        origin = float(values.sum()) / n
        gaps = values - origin
        drift = float(gaps.sum()) / n
        gaps -= drift
        return cls(n, origin, drift, float(np.square(gaps, out=gaps).sum()))

    def __add__(self, other: "Spread") -> "Spread":
        if not (self.count and other.count):
            return self if self.count else other
        n = self.count + other.count
        gap = (other.origin - self.origin) + (other.drift - self.drift)
        squares = self.squares + other.squares + gap * gap * self.count * other.count / n
        return Spread(n, self.origin, self.drift + gap * other.count / n, squares)

    @property
    def mean(self) -> float:
        return self.origin + self.drift

    def squares_about(self, centre: float) -> float:
        """The sum of squares about any number."""
        gap = self.origin - centre + self.drift
        return self.squares + self.count * gap * gap


def spreads(columns: list[Array]) -> list[Spread]:
    """The spread of each column."""
    found: list[Spread] = pooled(lambda: [Spread.of(column) for column in columns], each(add))
    check_some(min(spread.count for spread in found))
    return found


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
