"""The rows of a robust fit, centred so that neither a large mean nor an outlier costs digits."""

from dataclasses import dataclass, replace

import numpy as np

from lmpy.design.frame import ModelFrame
from lmpy.design.least_squares import least_squares
from lmpy.design.matrix import DesignMatrix
from lmpy.design.spec import DesignSpec
from lmpy.linalg.factorization import Basis, Factorization
from lmpy.linalg.rank import NOISE, RankRule
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property

_MAX_HELD_CELLS = 200_000
_SAMPLE = 1000


@dataclass(eq=False)
class RobustProblem:
    """The rows of positive weight, with their least-squares fit.

    Coefficients here are those of the kept columns, for `y` on `x`. Both are shifted: `x` as in
    `start`, and `y` by a median, because one wild value can put the mean anywhere.
    """

    x: DesignMatrix
    y: Array
    weights: Array | None
    rule: RankRule
    start: Factorization
    approximate: Array

    @classmethod
    def of(
        cls, spec: DesignSpec, frame: ModelFrame, design: DesignMatrix, tol: float
    ) -> "RobustProblem":
        """Set aside the rows of zero weight, and fit the rest by least squares."""
        design, y = frame.of_counted(design), frame.of_counted(frame.target)
        weights = frame.counted_weights
        rule = spec.rank_rule(tol)
        (fit,), approximate = least_squares(design, y, weights, rule)
        centre = float(np.median(_sample(y))) if rule.intercept else 0.0
        start = replace(fit, y_shift=centre, centred_coef=_moved(fit, fit.shift, centre))
        return cls(design.shifted(fit.shift), y - centre, weights, rule, start, approximate)

    @cached_property
    def held(self) -> Array | None:
        """The kept columns written out, if they are small."""
        if self.x.n * self.x.p > _MAX_HELD_CELLS:
            return None
        dense = self.x.dense()
        return dense if self.start.rank == self.x.p else dense[:, self.start.kept]

    def times(self, coef: Array) -> Array:
        """The kept columns times coefficients."""
        if self.held is None:
            return self.x.dot(self.start.spread(coef))
        return np.asarray(np.dot(self.held, coef))

    def residuals(self, coef: Array) -> Array:
        """The response less the fit."""
        return np.asarray(self.y - self.times(coef))

    def least_squares(self, weights: Array) -> Array:
        """The coefficients under other weights, with NaN for any that they leave undetermined."""
        unshifted = replace(self.x, shift=None)
        (fit,), _ = least_squares(unshifted, self.y, weights, self.rule)
        return fit.spread(_moved(fit, self.start.shift, 0.0), np.nan)[self.start.kept]

    @cached_property
    def noise(self) -> float:
        """The size below which a residual is rounding error."""
        sizes = np.abs(_sample(self.y))
        typical = float(np.median(sizes[sizes > 0])) if sizes.any() else float(np.abs(self.y).max())
        return NOISE * typical + NOISE / 100 * abs(self.start.y_shift)

    def basis(self, coef: Array) -> Basis:
        """The factorization of the design, holding these coefficients."""
        start, raw = self.start, coef.copy()
        raw[:1] += start.y_shift - np.dot(start.shift[start.kept], coef)
        effects, full = start.r[:, start.kept] @ coef, start.spread(raw, np.nan)
        return Basis(start.r, start.kept, effects, start.shift, start.y_shift, coef, full)


def _sample(values: Array) -> Array:
    return values[:: len(values) // _SAMPLE + 1]


def _moved(fit: Factorization, shift: Array, y_shift: float) -> Array:
    """A fit's centred coefficients, for other shifts."""
    coef = fit.centred_coef.copy()
    coef[:1] += fit.y_shift - y_shift + np.dot((shift - fit.shift)[fit.kept], coef)
    return coef
