"""The profile likelihood of the Box-Cox power of the response."""

from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from lmpy.design.matrix import Chunk
from lmpy.inference.intervals import limit_labels
from lmpy.printing.document import Part, Printed
from lmpy.printing.numbers import format_number
from lmpy.protocol import LeastSquares, OwnMethods, needs
from lmpy.smoothers.points import read_vector
from lmpy.support.arrays import Array, column_squares
from lmpy.support.caching import cached_property
from lmpy.support.calls import one_call
from lmpy.support.checks import check_level
from lmpy.support.errors import LmpyError
from lmpy.support.labels import float_series

# With less than this share of the sum of squares left, it is summed from the residuals.
_CANCELLATION = 1e-3
# A power's square must stay within the range of a float.
_MAX_EXPONENT = 300.0


if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Likelihood:
    """The log-likelihood at any powers, from the model's own factorization.

    The response is divided by its geometric mean, which makes the Jacobian 1.
    """

    def __init__(self, model: LeastSquares) -> None:
        frame, solved = model.frame, model.factorization
        logs = np.log(frame.of_counted(frame.y))
        self.log_scale = logs.mean()
        self.logs = logs - self.log_scale
        self.limit = _MAX_EXPONENT / np.abs(self.logs).max()
        self.offset = None if frame.offset is None else frame.of_counted(frame.offset)
        self.weights = frame.counted_weights
        self.design = frame.of_counted(model.centred_design)
        self.basis = solved.to_orthonormal

    def __call__(self, powers: Array) -> Array:
        def sums(chunk: Chunk) -> Array:
            values = self._transformed(chunk, powers)
            return np.vstack([chunk.cross(self._weighted(chunk, values)), self._ss(chunk, values)])

        totals = reduce(np.add, self.design.map_chunks(sums, len(powers)))
        effects = self.basis.T @ totals[:-1]
        rss = totals[-1] - column_squares(effects)
        if (close := rss < _CANCELLATION * totals[-1]).any():
            rss[close] = self._from_residuals(powers[close], self.basis @ effects[:, close])
        return np.asarray(-len(self.logs) / 2 * np.log(np.maximum(rss, np.finfo(float).tiny)))

    def at(self, power: float) -> float:
        """The log-likelihood at one power."""
        return float(self(np.array([power]))[0])

    def _transformed(self, chunk: Chunk, powers: Array) -> Array:
        logs = self.logs[chunk.part]
        values = np.multiply.outer(powers, logs)
        np.expm1(values, out=values)
        values *= 1 / np.where(powers == 0, 1.0, powers)[:, None]
        values[powers == 0] = logs
        if self.offset is not None:
            values -= np.multiply.outer(np.exp(-powers * self.log_scale), self.offset[chunk.part])
        return values.T

    def _weighted(self, chunk: Chunk, values: Array) -> Array:
        return values if self.weights is None else values * self.weights[chunk.part, None]

    def _ss(self, chunk: Chunk, values: Array) -> Array:
        """The weighted sum of squares of each column."""
        return np.asarray(np.einsum("ij,ij->j", self._weighted(chunk, values), values))

    def _from_residuals(self, powers: Array, coefficients: Array) -> Array:
        times = self.design.multiplier(coefficients)
        sums = self.design.map_chunks(
            lambda chunk: self._ss(chunk, self._transformed(chunk, powers) - times(chunk)),
            len(powers),
        )
        return reduce(np.add, sums)


@dataclass(frozen=True, eq=False, repr=False)
class BoxCox(Printed, OwnMethods):
    """The profile log-likelihood of the power, its maximum and its interval."""

    model: LeastSquares
    profile: pd.Series
    """The log-likelihood, less a constant, indexed by lambda."""
    _likelihood: _Likelihood

    @cached_property
    def lambda_(self) -> float:
        """The power of greatest likelihood. It need not lie on, or even within, the grid."""
        from scipy.optimize import minimize_scalar

        best, height = self.profile.idxmax(), self.profile.max()
        low, high = (self._first_below(best, side, height) for side in (-1, 1))
        if np.isinf([low, high]).any():
            raise LmpyError("The Box-Cox likelihood has no maximum: it rises without end.")
        found = minimize_scalar(
            lambda power: -self._likelihood.at(power), bounds=(low, high), options={"xatol": 1e-7}
        )
        return float(found.x)

    def _first_below(self, start: float, side: int, height: float) -> float:
        """A power on one side of `start` at which the likelihood is under `height`."""
        step = 0.1
        while abs(power := start + side * step) < self._likelihood.limit:
            if self._likelihood.at(power) < height:
                return power
            step *= 2
        return side * np.inf

    def cutoff(self, level: float = 0.95) -> float:
        """The log-likelihood at the ends of the interval."""
        check_level(level)
        return self._likelihood.at(self.lambda_) - float(special.chdtri(1, 1 - level)) / 2

    @one_call
    def confint(self, level: float = 0.95) -> pd.Series:
        """The powers that a likelihood-ratio test does not reject."""
        from scipy.optimize import brentq

        height, ends = self.cutoff(level), []
        for side in (-1, 1):
            end = self._first_below(self.lambda_, side, height)
            if np.isfinite(end):
                end = brentq(
                    lambda p: self._likelihood.at(p) - height, self.lambda_, end, xtol=1e-9
                )
            ends.append(end)
        return float_series(np.array(ends), limit_labels(level), "lambda")

    def plot(self, *arguments: Any, **options: Any) -> "Figure":
        """Draw the profile of the likelihood. The options are those of `lmpy.plots.boxcox`."""
        from lmpy.plots.result_plots import boxcox

        return boxcox(self, *arguments, **options)

    def _figures(self) -> dict[str, float]:
        low, high = self.confint()
        return {"lambda": self.lambda_, "2.5 %": low, "97.5 %": high}

    def _parts(self) -> list[Part]:
        best, low, high = (format_number(value, 4) for value in (self.lambda_, *self.confint()))
        return [
            f"Box-Cox transformation of {self.model.spec.terms.variables[0].text}",
            f"lambda = {best}, 95% interval {low} to {high}",
        ]


@needs(LeastSquares)
def boxcox(model: LeastSquares, /, lambdas: ArrayLike | None = None) -> BoxCox:
    """Find the power of a positive response that best suits a Gaussian linear model.

    Parameters
    ----------
    model : LmResult
    lambdas : array_like, optional
        Where to evaluate the profile; from -2 to 2 in steps of 0.1 by default.

    Returns
    -------
    BoxCox
        With `lambda_`, `profile`, `confint(level)` and `cutoff(level)`.

    Examples
    --------
    >>> from lmpy import boxcox, datasets, lm
    >>> boxcox(lm("breaks ~ wool * tension", data=datasets.load("warpbreaks")))
    Box-Cox transformation of breaks
    lambda = -0.03335, 95% interval -0.5744 to 0.4982
    """
    powers = np.arange(-20, 21) / 10 if lambdas is None else read_vector("lambdas", lambdas)
    _check_response(model)
    likelihood = _Likelihood(model)
    if not (len(powers) and (np.abs(powers) < likelihood.limit).all()):
        raise LmpyError(
            f"lambdas must be numbers between -{(m := likelihood.limit):.3g} and {m:.3g}."
        )
    index = pd.Index(powers, name="lambda", copy=True)
    return BoxCox(model, pd.Series(likelihood(powers), index, name="log_lik"), likelihood)


def _check_response(model: LeastSquares) -> None:
    frame, name = model.frame, model.spec.terms.variables[0].text
    y = frame.of_counted(frame.y)
    if y.min() <= 0:
        where = frame.name_rows(frame.counted[y <= 0])
        raise LmpyError(f"Box-Cox needs a positive response, but {name} is not in {where}.")
    if y.min() == y.max():
        raise LmpyError(f"The response {name} is constant, so no power is better than another.")
    if not model.df_residual:
        raise LmpyError("Box-Cox needs residual degrees of freedom, and the model has none.")
