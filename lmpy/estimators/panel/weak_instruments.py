"""Tests and intervals that hold however weak a fit's instruments are.

An estimate is one of three kinds. A multiple or a function of the one endogenous slope takes
Anderson and Rubin's method. One that hardly moves with the weak slopes keeps Wald's. Any other has
no valid method, and its p-value and limits are NaN.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.estimators.panel.anderson_rubin import AndersonRubin
from lmpy.inference.estimates import Estimates
from lmpy.inference.wald import WaldTest
from lmpy.printing.numbers import format_number
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution, Note
from lmpy.support.errors import listing, warn

# Wald's interval is kept while the weak slopes bring less than this share of an estimate's
# variance. Were a slope out by three standard errors, the estimate would be out by half of one.
_LEANING = 0.025
_GRID = 2001


@dataclass(eq=False)
class WeakInstruments:
    """The `OwnMethod` of a two-stage fit.

    `first_stage` has the F of each coefficient whose instruments are weak, by position. `slope` is
    the position of the only endogenous coefficient, and `test` its test. With `keeps_wald`, the
    user asked for Wald's method, and gets it with a caution.
    """

    covariance: Covariance
    first_stage: dict[int, float]
    slope: int | None
    test: AndersonRubin | None
    keeps_wald: bool

    def replaces_wald(self, estimates: Estimates) -> Array:
        return (self._of_slope(estimates) | self._leaning(estimates)) & (not self.keeps_wald)

    def _of_slope(self, estimates: Estimates) -> Array:
        """A mask of the estimates that the endogenous slope determines by itself."""
        own = np.arange(len(self.covariance.model.coef_array)) == self.slope
        alone = estimates.draws_on(own) & ~estimates.draws_on(~own) & ~np.isnan(estimates.values)
        alone[[i for i, curve in estimates.curves().items() if curve is None]] = False
        return np.asarray(alone)

    def _leaning(self, estimates: Estimates) -> Array:
        """A mask of the estimates whose error comes in any real part from a weak slope's."""
        solved, carried = self.covariance.model.factorization, np.zeros(len(estimates.values))
        errors = solved.spread(self.covariance.errors)
        for j in self.first_stage:
            together = solved.spread(solved.inverse @ solved.spread(solved.inverse)[j])
            carried += np.square(estimates.times(together / together[j]) * errors[j])
        return np.asarray(carried > _LEANING * np.square(estimates.errors))

    def _line(self, estimates: Estimates) -> tuple[float, Array, Array]:
        """The fitted slope, the positions of the estimates that it determines, and their rates."""
        coefficients = self.covariance.model.coef_array
        rows = np.flatnonzero(self._of_slope(estimates) & (self.test is not None))
        rates = estimates.times(1.0 * (np.arange(len(coefficients)) == self.slope))[rows]
        return coefficients[self.slope or 0], rows, rates

    def _curves(
        self, estimates: Estimates, rows: Array
    ) -> Iterator[tuple[int, Callable[..., Any]]]:
        """Those of the rows that are functions, each as a function of the slope."""
        coefficients, curves = np.nan_to_num(self.covariance.model.coef_array), estimates.curves()
        own = np.arange(len(coefficients)) == self.slope
        for row in curves.keys() & set(rows.tolist()):
            yield row, np.vectorize(lambda b, f=curves[row]: f(np.where(own, b, coefficients)))

    def p_values(self, estimates: Estimates, null: float) -> Array:
        (fitted, rows, rates), p = self._line(estimates), np.full(len(estimates.values), np.nan)
        if self.test is not None:
            p[rows] = self.test.p_values(fitted + (null - estimates.values[rows]) / rates)
            for row, curve in self._curves(estimates, rows):
                # The hypothesis stands if any slope that gives the value does.
                p[row] = self.test.p_values(self._solutions(curve, null)).max(initial=0)
        return p

    def _solutions(self, curve: Callable[..., Any], value: float) -> Array:
        """The slopes at which a function has a value."""
        from scipy.optimize import brentq

        slopes = self._spread_over(-math.inf, math.inf)
        gaps = curve(slopes) - value
        crossed = np.flatnonzero(np.sign(gaps[:-1]) * np.sign(gaps[1:]) <= 0)
        roots = np.array([brentq(lambda b: curve(b) - value, *slopes[i : i + 2]) for i in crossed])
        is_root = [abs(curve(b) - value) <= abs(gaps[i]) for b, i in zip(roots, crossed)]  # no pole
        return np.asarray(roots[np.array(is_root, dtype=bool)])

    def _spread_over(self, low: float, high: float) -> Array:
        """Slopes from one limit to the other, which lie closest together where the data do."""
        assert self.test is not None
        origin, unit = self.test.origin, self.test.unit
        first, last = np.arctan((np.array([low, high]) - origin) / unit)
        return np.asarray(origin + unit * np.tan(np.linspace(first, last, _GRID)))

    def limits(self, estimates: Estimates, levels: Array) -> Array:
        (fitted, rows, rates), limits = self._line(estimates), np.full((2, len(levels)), np.nan)
        hulls = {level: self._hull(level) for level in set(levels[rows].tolist()) if level > 0}
        ends = np.reshape([hulls.get(level, (np.nan,) * 2) for level in levels[rows]], (-1, 2)).T
        limits[:, rows] = np.sort(estimates.values[rows] + rates * (ends - fitted), axis=0)
        for row, curve in self._curves(estimates, rows):
            limits[:, row] = self._image(curve, *hulls.get(levels[row], (np.nan,) * 2))
        return limits

    def _hull(self, level: float) -> tuple[float, float]:
        """The outer limits of the set."""
        pieces = self.test.pieces(level) if self.test else None
        if not pieces:
            warn(self._set_in_words(level))
        return (pieces[0][0], pieces[-1][1]) if pieces else (math.nan, math.nan)

    def _image(self, curve: Callable[..., Any], low: float, high: float) -> Array:
        """The values of a function between two slopes, or NaN unless it only rises or falls."""
        values = curve(np.concatenate([[low], self._spread_over(low, high)[1:-1], [high]]))
        rises, falls = values[1:] >= values[:-1], values[1:] <= values[:-1]
        return np.sort(values[[0, -1]]) if rises.all() or falls.all() else np.full(2, np.nan)

    def joint_test(self, estimates: Estimates) -> WaldTest:
        fitted, rows, rates = self._line(estimates)
        if self.test is None or len(estimates.values) > 1 or not len(rows):
            return WaldTest(np.nan, np.nan, len(estimates.values), self.covariance.freedom.df)
        return self.test.at(float(fitted - estimates.values[0] / rates[0]))

    def notes(self, estimates: Estimates, level: float) -> dict[Note, Array]:
        alone, leaning = self._of_slope(estimates), self._leaning(estimates)
        if not self.first_stage:  # the user asked for this method
            return {self._set_in_words(level): alone}
        names = tuple(self.covariance.model.coef_names[list(self.first_stage)])
        sizes = listing([format_number(f, 3) for f in self.first_stage.values()])
        weak = f"The instruments are weak for {listing(names)} (first-stage F {sizes})"
        if self.keeps_wald:
            texts = {f"{weak}, so these tests and intervals can be far too confident.": leaning}
        else:
            texts = {
                f"{weak}. A test or interval that mixes a weak slope with other coefficients has "
                'no valid method, and is NaN. confint(type="wald") has the usual limits, which can '
                "be far too narrow.": leaning & ~alone
            }
        if alone.any() and not self.keeps_wald:
            text = (
                f"{weak}, so its tests and intervals are Anderson and Rubin's, and do not use the "
                f"standard error. {self._set_in_words(level)}"
            )
            texts = {text: alone} | texts
        return {Caution("weak instruments", text, names): rows for text, rows in texts.items()}

    def _set_in_words(self, level: float) -> str:
        name = self.covariance.model.coef_names[self.slope]
        subject = f"The {100 * level:g}% Anderson-Rubin set for {name}"
        if (pieces := self.test.pieces(level) if self.test else None) is None:
            return f"{subject} is undefined, since the covariance of its test is singular."
        if not pieces:
            return f"{subject} is empty: the data reject every value, and so the instruments."
        spans = (f"{format_number(a, 4)} to {format_number(b, 4)}" for a, b in pieces)
        return f"{subject} is {' and '.join(spans)}."
