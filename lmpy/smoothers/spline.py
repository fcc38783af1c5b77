"""Cubic smoothing splines, with R's knots, scale of penalty and ways of choosing it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.printing.document import Part, Printed
from lmpy.printing.numbers import format_number
from lmpy.smoothers.points import Observations, Smoother
from lmpy.smoothers.spline_solver import USUAL_MAX_SPAR, PenalizedFit, SplineFamily
from lmpy.support.arrays import Array, interpolated_quantiles
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError
from lmpy.support.labels import float_series

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ROUGH_SPAR = 0.3
# In degrees of freedom.
_CLOSE_ENOUGH, _GENTLE_CURVE = 0.01, 3.0
# The number of knots doubles evenly between these (distinct values, knots).
_KNOT_COUNTS = ((50, 50), (200, 100), (800, 140), (3200, 200))


@dataclass(frozen=True, eq=False, repr=False)
class SmoothSpline(Smoother, Printed):
    """A fitted smoothing spline.

    `x` and `y` are sorted, as in R; `fitted_values` and `residuals` are in the order of the rows.
    `cv_crit` is the GCV score or, if `cv` is set, the mean squared leave-one-out error.
    """

    df: float
    lambda_: float
    spar: float
    cv: bool
    cv_crit: float
    _curve: Any
    _observations: Observations
    _distinct: Array
    _places: Array
    """The first point at each distinct x."""
    _tied: bool

    @property
    def x(self) -> pd.Series:
        """The distinct values of x, in order. Without ties, they have the labels of their rows."""
        index = self._observations.sorted_index(self._places, self._tied)
        return float_series(self._distinct.copy(), index)

    @property
    def y(self) -> pd.Series:
        """The fit at `x`, with the same labels."""
        return self.predict()

    def predict(self, x: Any = None, deriv: int = 0) -> Any:
        """The spline or a derivative at `x`, continued as a straight line beyond the data.

        A Series gives a Series, a number a number, and anything else an array.
        """
        check_choice("deriv", deriv, (0, 1, 2, 3))
        x = self.x if x is None else x
        if isinstance(x, Real):
            return float(self.predict([x], deriv)[0])
        span = self._distinct[-1] - self._distinct[0]
        scaled = (self._observations.read_new(x) - self._distinct[0]) / span
        inside = scaled.clip(0, 1)
        values = self._curve(inside, deriv)
        beyond = np.flatnonzero(np.abs(scaled - inside) > 0)
        if deriv == 0:
            values[beyond] += self._curve(inside[beyond], 1) * (scaled - inside)[beyond]
        elif deriv > 1:
            values[beyond] = 0.0
        values /= span**deriv
        return pd.Series(values, x.index) if isinstance(x, pd.Series) else values

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the spline among its points."""
        from lmpy.plots.result_plots import draw_spline

        return draw_spline(self, ax)

    def _parts(self) -> list[Part]:
        spar, lambda_, df, score = map(
            format_number, (self.spar, self.lambda_, self.df, self.cv_crit)
        )
        return [
            f"Smoothing Parameter  spar= {spar}  lambda= {lambda_}",
            f"Equivalent Degrees of Freedom (Df): {df}",
            f"{'PRESS(l.o.o. CV)' if self.cv else 'GCV'}: {score}",
        ]


def smooth_spline(
    x: Any,
    y: Any = None,
    w: Any = None,
    *,
    df: float | None = None,
    spar: float | None = None,
    lambda_: float | None = None,
    cv: bool = False,
    all_knots: bool = False,
    nknots: int | None = None,
    df_offset: float = 0.0,
    penalty: float = 1.0,
) -> SmoothSpline:
    """Fit a cubic smoothing spline.

    Parameters
    ----------
    x, y : array_like
        The points; those with a missing value are left out. `x` may have ties. Without `y`,
        `x` is a table of two columns, or else values to smooth against 1, 2, 3 and so on.
    w : array_like, optional
        Weights, inversely proportional to the variances.
    df, spar, lambda_ : float, optional
        At most one of: the degrees of freedom, R's scale-free smoothing parameter, or the
        penalty itself, for `x` scaled to [0, 1]. Otherwise cross-validation chooses.
    cv : bool
        Use leave-one-out cross-validation, not the generalized kind.
    all_knots : bool
        Put a knot at every distinct `x`. By default there are about 200 at most.
    nknots : int, optional
        The number of knots.
    df_offset, penalty : float
        GCV charges ``df_offset + penalty * df`` degrees of freedom.

    Returns
    -------
    SmoothSpline
        With `predict(x, deriv)`, `plot()`, `fitted_values`, `residuals`, the sorted `x` and `y`,
        `df`, `lambda_`, `spar` and `cv_crit`.

    Examples
    --------
    >>> from lmpy import datasets, smooth_spline
    >>> mtcars = datasets.load("mtcars")
    >>> smooth_spline(mtcars["wt"], mtcars["mpg"], df=4).predict([2, 3]).round(1).tolist()
    [28.0, 20.3]
    """
    from scipy.interpolate import BSpline

    _check_options(df=df, spar=spar, lambda_=lambda_, df_offset=df_offset, penalty=penalty)
    given = Observations.read(x, y, w)
    places, (x, y, *weights) = given.complete()
    order = x.argsort()
    x, y, w = x[order], y[order], weights[0][order] if weights else np.ones(len(x))
    starts, family = _pose(x, y, w, all_knots, nknots)
    score = (
        PenalizedFit.press
        if cv
        else partial(PenalizedFit.gcv, df_offset=df_offset, penalty=penalty)
    )
    if lambda_ is not None:
        spar = family.spar_of(lambda_)
    elif spar is None:
        spar = _best_spar(family, score) if df is None else _spar_for_df(family, df)
    solution = family.solved(spar)
    problem = solution.problem
    curve = BSpline.construct_fast(problem.knots, problem.line + solution.coef, 3)
    return SmoothSpline(
        df=solution.df,
        lambda_=lambda_ or family.lambda_of(spar),
        spar=spar,
        cv=bool(cv),
        cv_crit=score(solution),
        _curve=curve,
        _observations=given,
        _distinct=x[starts],
        _places=places[order[starts]],
        _tied=len(starts) < len(x),
    )


def _check_options(**numbers: float | None) -> None:
    for name, value in numbers.items():
        if not (value is None or (isinstance(value, Real) and math.isfinite(value))):
            raise LmpyError(f"{name} must be a number, not {value!r}.")
    if sum(numbers[name] is not None for name in ("df", "spar", "lambda_")) > 1:
        raise LmpyError("Give only one of df, spar and lambda_.")
    if (lambda_ := numbers["lambda_"]) is not None and lambda_ <= 0:
        raise LmpyError(f"lambda_ must be positive, not {lambda_!r}.")
    if (spar := numbers["spar"]) is not None and abs(spar) > 10:
        raise LmpyError(f"spar usually lies between 0 and 1, and cannot be {spar!r}.")


def _scaled(distinct: Array) -> Array:
    return np.asarray((distinct - distinct[0]) / (distinct[-1] - distinct[0]))


def _pose(
    x: Array, y: Array, w: Array, all_knots: bool, nknots: int | None
) -> tuple[Array, SplineFamily]:
    """Where each distinct value of sorted x starts, and the problem with near ties moved there."""
    if (w < 0).any():
        raise LmpyError("The weights w must not be negative.")
    starts = _tie_starts(x) if len(x) else np.empty(0, dtype=np.intp)
    if len(starts) < 4 or np.count_nonzero(np.add.reduceat(w, starts)) < 4:
        raise LmpyError("A smoothing spline needs four distinct values of x with positive weight.")
    distinct = x[starts]
    if not (nknots is None or (isinstance(nknots, Integral) and 4 <= nknots <= len(distinct))):
        raise LmpyError(f"nknots must be a whole number from 4 to {len(distinct)}, not {nknots!r}.")
    count = len(distinct) if all_knots else nknots or _knot_count(len(distinct))
    scaled = _scaled(distinct)
    knots = scaled[np.linspace(1, len(scaled), count).astype(np.intp) - 1]
    if (knots[1:] == knots[:-1]).any():
        raise LmpyError("x spans too many orders of magnitude for a spline. Transform it.")
    at_points = scaled.repeat(np.diff(starts, append=len(x)))
    return starts, SplineFamily(at_points, y, w * (np.count_nonzero(w) / w.sum()), knots)


def _tie_starts(x: Array) -> Array:
    """Where each run begins of sorted values that agree to a millionth of their spread."""
    lower, upper = interpolated_quantiles(x, np.array([0.25, 0.75]))
    bins = np.rint((x - x.mean()) / (1e-6 * (upper - lower or x[-1] - x[0] or 1.0)))
    return np.flatnonzero(np.append(True, bins[1:] != bins[:-1]))


def _knot_count(n: int) -> int:
    if n < _KNOT_COUNTS[0][0]:
        return n
    for (start, few), (end, many) in zip(_KNOT_COUNTS, _KNOT_COUNTS[1:]):
        if n < end:
            low, high = math.log2(few), math.log2(many)
            return int(2 ** (low + (high - low) * (n - start) / (end - start)))
    return int(many + (n - end) ** 0.2)


def _best_spar(family: SplineFamily, score: Callable[[PenalizedFit], float]) -> float:
    from scipy.optimize import minimize_scalar

    def objective(spar: float) -> float:
        solution = family.solve(spar)
        return math.inf if solution is None else score(solution)

    def search(low: float, high: float) -> tuple[float, float]:
        with np.errstate(invalid="ignore"):
            found = minimize_scalar(objective, bounds=(low, high), options={"xatol": 1e-4})
        return float(found.fun), float(found.x)

    best = search(-USUAL_MAX_SPAR, USUAL_MAX_SPAR)
    # The score of few points often has a second minimum, at which the curve follows the noise.
    if best[1] < _ROUGH_SPAR:
        best = min(best, search(_ROUGH_SPAR, USUAL_MAX_SPAR))
    # On many or uneven knots, R's range ends while the curve is still far from straight.
    if (last := family.solve(USUAL_MAX_SPAR)) is None or last.df >= _GENTLE_CURVE:
        best = min(best, search(USUAL_MAX_SPAR, family.straight_spar))
    if math.isinf(best[0]):
        raise LmpyError("No smoothing leaves any degrees of freedom to cross-validate with.")
    return best[1]


def _spar_for_df(family: SplineFamily, df: float) -> float:
    from scipy.optimize import brentq

    def excess(spar: float) -> float:
        solution = family.solve(spar)
        return (family.full.size if solution is None else solution.df) - df

    low = -1.0
    high = USUAL_MAX_SPAR if excess(USUAL_MAX_SPAR) < _CLOSE_ENOUGH else family.straight_spar
    if excess(high) >= 0:
        spar = high
    else:
        spar = low if excess(low) <= 0 else float(brentq(excess, low, high, xtol=1e-9))
    if abs(excess(spar)) >= _CLOSE_ENOUGH:
        raise LmpyError(
            f"df must lie between 2 and about the number of knots, {family.full.size - 2}, and "
            f"lower if they are very uneven. No penalty gives {df!r}."
        )
    return spar
