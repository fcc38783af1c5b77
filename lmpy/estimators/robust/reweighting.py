"""M-estimation by iteratively reweighted least squares, with MASS's scale and stopping rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from lmpy.estimators.robust.problem import RobustProblem
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_positive
from lmpy.support.errors import LmpyError, listing
from lmpy.support.threads import progress

# The quartile of the normal distribution and its reciprocal, rounded as R rounds them.
_QUARTILE, _MAD_FACTOR = 0.6745, 1.4826
# In an orthonormal basis, normal equations with pivots this large lose at most four digits.
_MIN_PIVOT = 1e-2
# One wild value makes the residuals so long that any change looks small beside them. So the fit
# must also have stopped moving, to within this share of the scale.
_MAX_DRIFT = 0.05


class Psi(NamedTuple):
    """`weight` is psi(u) / u and `slope` is psi'(u); `tuning` holds their default constants."""

    weight: Callable[..., Array]
    slope: Callable[..., Array]
    tuning: dict[str, float]


def _huber_weight(u: Array, k: float) -> Array:
    return np.asarray(k / np.maximum(u, k))


def _huber_slope(u: Array, k: float) -> Array:
    return (u <= k).astype(float)


def _bisquare_weight(u: Array, c: float) -> Array:
    return np.asarray((1 - np.minimum(u / c, 1) ** 2) ** 2)


def _bisquare_slope(u: Array, c: float) -> Array:
    square = np.minimum(u / c, 1) ** 2
    return np.asarray((1 - square) * (1 - 5 * square))


def _hampel_weight(u: Array, a: float, b: float, c: float) -> Array:
    return np.asarray(_huber_weight(u, a) * np.clip((c - u) / (c - b), 0, 1))


def _hampel_slope(u: Array, a: float, b: float, c: float) -> Array:
    return np.asarray(_huber_slope(u, a) - a / (c - b) * ((b < u) & (u <= c)))


PSI = {
    "huber": Psi(_huber_weight, _huber_slope, {"k": 1.345}),
    "bisquare": Psi(_bisquare_weight, _bisquare_slope, {"c": 4.685}),
    "hampel": Psi(_hampel_weight, _hampel_slope, {"a": 2.0, "b": 4.0, "c": 8.0}),
}


def tuning_constants(psi: str, **constants: float | None) -> dict[str, float]:
    """The constants of a psi function: those given, and its defaults for the others."""
    check_choice("psi", psi, PSI)
    tuning = dict(PSI[psi].tuning)
    for name, value in constants.items():
        if value is None:
            continue
        if name not in tuning:
            raise LmpyError(f'psi="{psi}" is tuned by {listing(list(tuning))}, not by {name}.')
        check_positive(name, value)
        tuning[name] = float(value)
    if psi == "hampel" and not tuning["a"] <= tuning["b"] < tuning["c"]:
        raise LmpyError(f"Hampel's constants need a <= b < c, not {listing([*tuning.values()])}.")
    return tuning


@dataclass
class Reweighted:
    """Where the iteration stopped.

    `stddev` is the scale that the standard errors use, and `stddev_df` its degrees of freedom.
    """

    coef: Array
    weights: Array
    scale: float
    stddev: float
    stddev_df: int
    iterations: int


def reweight(
    problem: RobustProblem, coef: Array, names: pd.Index, settings: dict[str, Any]
) -> Reweighted:
    """Iterate from `coef` until the residuals change by less than `acc` of their length."""
    psi, tuning, maxit = PSI[settings["psi"]], settings["tuning"], settings["maxit"]
    roots = None if problem.weights is None else np.sqrt(problem.weights)
    floor = problem.noise * (1.0 if roots is None else float(roots.mean()))
    solve, df = _solver(problem, names), len(problem.y) - len(coef)

    def scaled_residuals(coef: Array) -> Array:
        return problem.residuals(coef) if roots is None else problem.residuals(coef) * roots

    residuals, scale = scaled_residuals(coef), math.nan
    for iteration in progress(range(1, maxit + 1), None, "rlm"):
        sizes = np.abs(residuals)
        if settings["scale_est"] == "MAD":
            scale = float(np.median(sizes)) / _QUARTILE
        else:
            last = float(np.median(sizes)) * _MAD_FACTOR if iteration == 1 else scale
            scale = _proposal_2(sizes, last, settings["k2"], df)
        if scale <= floor:
            return Reweighted(coef, (sizes <= 10 * floor) * 1.0, 0.0, math.nan, df, iteration - 1)
        weights = psi.weight(sizes / scale, **tuning)
        coef = solve(weights)
        previous, residuals = residuals, scaled_residuals(coef)
        change = residuals - previous
        allowed = settings["acc"] * math.sqrt(np.dot(previous, previous))
        if math.sqrt(np.dot(change, change)) <= min(
            allowed, _MAX_DRIFT * scale * len(sizes) ** 0.5
        ):
            stddev, stddev_df = _stddev(residuals, scale, df, settings)
            return Reweighted(coef, weights, scale, stddev, stddev_df, iteration)
    raise LmpyError(f"rlm did not converge in {maxit} iterations. Raise maxit, or use another psi.")


def _solver(problem: RobustProblem, names: pd.Index) -> Callable[[Array], Array]:
    """A function from robustness weights to the coefficients that they give."""
    prior, inverse = problem.weights, problem.start.centred_inverse

    def by_engine(weights: Array) -> Array:
        coef = problem.least_squares(weights if prior is None else weights * prior)
        if np.isnan(coef).any():
            lost = listing(names[problem.start.kept[np.isnan(coef)]])
            raise LmpyError(
                f"Every row that determines {lost} was rejected as an outlier. "
                'Use psi="huber", which rejects none, or init="lad".'
            )
        return coef

    if problem.held is None or not len(inverse):
        return by_engine
    columns = np.concatenate([inverse.T @ problem.held.T, problem.y[None]])
    basis = columns[:-1] if prior is None else columns[:-1] * prior

    def by_normal_equations(weights: Array) -> Array:
        products = np.dot(basis * weights, columns.T)
        factor, solution, failure = lapack.dposv(products[:, :-1], products[:, -1])
        if failure or factor.diagonal().min() < _MIN_PIVOT:
            return by_engine(weights)
        return np.asarray(np.dot(inverse, solution))

    return by_normal_equations


def _proposal_2(sizes: Array, scale: float, k: float, df: int) -> float:
    """One step towards the scale at which the clipped residuals have their normal variance."""
    inside = math.erf(k / math.sqrt(2))
    expected = inside + k**2 * (1 - inside) - k * math.sqrt(2 / math.pi) * math.exp(-(k**2) / 2)
    clipped = np.minimum(sizes, k * scale)
    return math.sqrt(np.dot(clipped, clipped) / (df * expected))


def _stddev(residuals: Array, scale: float, df: int, settings: dict[str, Any]) -> tuple[float, int]:
    """Huber's standard deviation, with his correction for small samples, and its df.

    Its square is the mean of psi squared over the squared mean of psi's slope, which varies more
    than a mean square does. The delta method gives its variance, and so Satterthwaite's effective
    number of rows. The degrees of freedom are that number less the coefficients.
    """
    psi, tuning, n = PSI[settings["psi"]], settings["tuning"], len(residuals)
    sizes = np.abs(residuals) / scale
    squares, slopes = np.square(sizes * psi.weight(sizes, **tuning)), psi.slope(sizes, **tuning)
    total, mean = float(squares.sum()), float(slopes.sum()) / n
    if mean <= 0:
        return math.nan, df
    slopes = slopes / mean - 1
    correction = 1 + (n - df) * np.dot(slopes, slopes) / ((n - 1) * n)
    influence = squares * (n / (total or 1.0)) - 1 - 2 * slopes
    rows = 2 * n / max(float(np.dot(influence, influence)) / (n - 1), 2.0)
    return float(scale * math.sqrt(total / df) * correction / mean), max(round(rows) - (n - df), 1)
