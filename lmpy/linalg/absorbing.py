"""Taking the effects of factors, and any slopes of their levels, out of columns.

The factor with most columns is removed by sums within its levels. The others' effects then
come from one small system in their levels, so the rows are visited a fixed number of times however
badly the factors are connected.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lmpy.linalg.level_columns import LevelBasis, LevelColumns, column_spans, product_of
from lmpy.linalg.level_system import (
    UNSOLVED,
    LevelSystem,
    Method,
    as_dense,
    independent_levels,
    whitener_of,
)
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.threads import ordered_map

# The equations are solved to these shares of what is left of a column, and of the whole of it.
_OF_WITHIN, _OF_WHOLE = 1e-12, 1e-15
_STEEP = 1e-2
_MAX_REFINEMENTS = 30
# Rounding along the effects that cannot be estimated may hold the measured error this much higher.
_AT_STANDSTILL = 1e3


@dataclass
class Swept:
    """A column without the factors' `effects`, which add up to what was taken out of it.

    `norm` is its weighted norm; `centred` and `raw` were those about its mean and about zero.
    """

    values: Array
    effects: list[Array]
    norm: float
    centred: float
    raw: float


class Absorber(LevelSystem):
    """The projection that removes some `LevelColumns`. The weights must be positive."""

    def sweep(self, columns: Sequence[Array]) -> list[Swept]:
        """Remove the terms from vectors of floats, which are overwritten."""
        started = list(ordered_map(self._start, columns))
        unsolved, methods = started if self.others else [], self.methods()
        while unsolved:
            outcomes = ordered_map(partial(self._remove_others, *next(methods)), unsolved)
            unsolved = [task for task in outcomes if task is not None]
        return [replace(one, effects=self.basis.as_given(one.effects)) for one, _ in started]

    def _start(self, values: Array) -> tuple[Swept, Array]:
        """A column without the first factor, and the right-hand side for the others."""
        terms, weights = self.basis.terms, self.weights
        total = len(values) if weights is None else float(weights.sum())
        # Less one of its values, a column far from zero loses no digits in its means.
        values -= (origin := float(values[0]))
        values -= (shift := float((values.sum() if weights is None else weights @ values) / total))
        mean, centred = origin + shift, self._norm(values)
        effects = [np.zeros(term.groups.count) for term in terms]
        if constants := [own for own, term in zip(effects, terms) if term.is_plain]:
            constants[0] += mean
        else:
            values += mean
        swept = Swept(values, effects, centred, centred, math.hypot(centred, total**0.5 * mean))
        return swept, self._remove_first(swept)

    def _remove_first(self, swept: Swept) -> Array:
        """Take the first factor out of a column, and give the right-hand side for the others."""
        for term, squares, effects in zip(self.first, self.basis.squares, swept.effects):
            effects += term.take_out(swept.values, self.weights, squares)
        weighted = product_of(swept.values, self.weights)
        swept.norm = math.sqrt(weighted @ swept.values)
        return np.concatenate([np.zeros(0), *(term.sums(weighted) for term in self.others)])

    def _remove_others(
        self, method: Method, is_final: bool, task: tuple[Swept, Array]
    ) -> tuple[Swept, Array] | None:
        """Finish a column, or give back what is left of the task if the method fails."""
        (swept, side), error = task, math.inf
        for _ in range(_MAX_REFINEMENTS):
            tolerance = _OF_WITHIN * swept.norm + _OF_WHOLE * swept.centred
            if (step := method(side, tolerance)) is None:
                return swept, side
            error, before = math.sqrt(abs(side @ step)), error
            if error <= tolerance or before / 2 < error <= _AT_STANDSTILL * tolerance:
                return None
            swept.effects = list(map(np.add, swept.effects, self._subtract(swept.values, step)))
            swept.norm, start = self._norm(swept.values), swept.norm
            # Where little is left of a column, the tolerance was too coarse for what is.
            if is_final and swept.norm > _STEEP * start:
                return None
            # What is left in the rows shows the error, free of the rounding in the equations.
            side = self._remove_first(swept)
        raise LmpyError(UNSOLVED)

    def _subtract(self, values: Array, step: Array) -> list[Array]:
        """Take out what the others' coefficients add to the first factor, and give its effects."""
        terms = self.basis.terms
        effects = _by_level(terms, np.concatenate([-self.first_effects(step), step]))
        for term, own in zip(terms, effects):
            term.groups.subtract(values, own, term.slope)
        return effects

    def _norm(self, values: Array) -> float:
        return math.sqrt(product_of(values, self.weights) @ values)

    def leverage(self) -> Array:
        """Each row's leverage on the terms alone, if their system `is_dense`."""
        hat = np.zeros(len(self.first[0].groups.codes))
        for (groups, slope, _), span in zip(self.first, column_spans(self.first)):
            hat += product_of(1 / self.totals[span][groups.codes], slope, slope)

        def squares(step: Array) -> Array:
            self._subtract(column := np.zeros(len(hat)), step)
            return np.square(column, out=column)

        hat = sum(ordered_map(squares, list(self.whitener.T), "leverage"), hat)
        return np.asarray(product_of(hat, self.weights))

    def coefficients(self, sums: Array, norms: Array) -> Array:
        """The basis's coefficients in columns of moderate size, given its products with them."""
        first, others = np.split(sums, [len(self.totals)])
        means = first / self.totals[:, None]
        if not self.others:
            return np.asarray(means)
        sides = others - np.vstack([link.T @ means for link in self.links])
        for method, _ in self.methods():
            steps: list[Any] = list(map(method, sides.T, _OF_WITHIN * norms))
            if all(step is not None for step in steps):
                break
        means -= np.transpose([self.first_effects(step) for step in steps])
        return np.vstack([means, np.transpose(steps)])


def _by_level(terms: Sequence[LevelColumns], coefficients: Array) -> list[Array]:
    """The coefficients of some terms' columns, as the effects of each term's levels."""
    return [term.by_level(coefficients[span]) for term, span in zip(terms, column_spans(terms))]


def orthonormal_tables(
    nested: Sequence[LevelColumns], crossing: Sequence[LevelColumns], weights: Array | None
) -> list[tuple[LevelColumns, Array]]:
    """Orthonormal columns for what `crossing` adds to `nested`, without a matrix of the rows.

    Each item is a term and a table by level. A row of the columns is the sum, over the items, of
    its level's row of the table times its value of any slope.
    """
    own = LevelBasis(crossing, weights)

    def crossed(terms: Sequence[LevelColumns]) -> Array:
        return np.block([[as_dense(f.crossed_with(g, weights)) for g in own.terms] for f in terms])

    terms, products, squares = own.terms, crossed(own.terms), np.concatenate(own.squares)
    shares = np.zeros((0, len(products)))
    if nested:
        inner = Absorber(nested, weights)
        shares = inner.coefficients(links := crossed(inner.basis.terms), np.sqrt(squares))
        terms, products = inner.basis.terms + terms, products - links.T @ shares
    whitener = whitener_of(products, independent_levels(products, squares))
    return list(zip(terms, _by_level(terms, np.vstack([shares @ -whitener, whitener]))))
