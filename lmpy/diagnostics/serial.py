"""Tests of whether neighbouring errors are correlated."""

import math
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from lmpy.data.calendar import clock_times
from lmpy.data.columns import read_column
from lmpy.data.source import Source
from lmpy.data.values import Factor, take, vector
from lmpy.design.grouping import row_values
from lmpy.design.matrix import Chunk
from lmpy.diagnostics.hypothesis_test import (
    HypothesisTest,
    caller_name,
    check_residuals,
    fit_residuals,
)
from lmpy.formula.nodes import Chain
from lmpy.formula.parser import parse
from lmpy.protocol import LocallyLinear, needs
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_count
from lmpy.support.errors import LmpyError

_ALTERNATIVES = {"greater": "greater than", "two.sided": "not", "less": "less than"}
_EXACT_BELOW = 100
MAX_EXACT_ROWS = 2000
# The trapezoid rule of `tails_at_zero`, and the places at which it looks for the saddle point.
_STEP = 0.125
_BLOCK = np.arange(40) * _STEP
_SHARES = 1 / (1 + np.exp(np.linspace(-8, 12, 41)))


def _sequence(model: LocallyLinear, order_by: Any) -> Array:
    """The positions of the kept rows of positive weight, in the order to be tested."""
    frame, rows = model.frame, model.frame.counted
    if order_by is None:
        return rows
    keys = order_keys(frame.source, order_by, frame.positions[rows])
    if (missing := pd.isna(keys)).any():
        raise LmpyError(f"order_by is missing in {frame.name_rows(rows[missing])}.")
    return rows[keys.argsort(kind="stable")]


def order_keys(source: Source, order_by: Any, rows: Array) -> Any:
    """What sorts these rows of the source into a sequence: numbers or times, some maybe missing."""
    given = order_by
    if isinstance(order_by, str) and order_by.strip().startswith("~"):
        given = order_by.strip()[1:].strip()
        if isinstance(parse(given), Chain):
            raise LmpyError(
                f"order_by sorts by one variable, but ~ {given} has several terms. Combine them in "
                'one expression without the ~, as in "100 * year + month".'
            )
    name = given if isinstance(given, str) else "order_by"
    value = take(read_column(name, row_values(source, given, "order_by")), rows)
    return clock_times(name, value, dated=False) if isinstance(value, Factor) else vector(value)


@needs(LocallyLinear)
def dwtest(
    model: LocallyLinear,
    /,
    order_by: str | ArrayLike | None = None,
    alternative: str = "greater",
    exact: bool | None = None,
) -> HypothesisTest:
    """The Durbin-Watson test of correlation between each error and the one before.

    Parameters
    ----------
    model : LmResult or NlsResult
    order_by : str or array_like, optional
        An R expression, or a value for each row of the data, by which to sort the rows.
    alternative : {"greater", "two.sided", "less"}
        How the correlation differs from zero.
    exact : bool, optional
        Use the statistic's exact distribution, not the Gaussian with its mean and variance.
        The default is to do so for fewer than 100 rows; the limit is 2,000.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> from lmpy import datasets, dwtest, lm
    >>> test = dwtest(lm("mpg ~ wt + hp", data=datasets.load("mtcars")))
    >>> round(test.statistic, 4), round(test.p_value, 5)
    (1.3624, 0.02061)
    """
    check_choice("alternative", alternative, _ALTERNATIVES)
    check_residuals(model, "dwtest")
    rows = _sequence(model, order_by)
    if exact and len(rows) > MAX_EXACT_ROWS:
        raise LmpyError(f"exact=True is limited to {MAX_EXACT_ROWS:,} rows, not {len(rows):,}.")
    statistic = durbin_watson(model.weighted_residuals[rows])
    if len(rows) < _EXACT_BELOW if exact is None else exact:
        below, above = tails_at_zero(_null_eigenvalues(model, rows) - statistic)
    else:
        mean, deviation = durbin_watson_moments(model, rows)
        below, above = special.ndtr(np.array([1, -1]) * (statistic - mean) / deviation).tolist()
    p_value = {"greater": below, "less": above}.get(alternative, 2 * min(below, above))
    claim = f"true autocorrelation is {_ALTERNATIVES[alternative]} 0"
    name = caller_name(model)
    return HypothesisTest("Durbin-Watson test", name, "DW", statistic, None, p_value, claim)


def durbin_watson(residuals: Array) -> float:
    """The sum of squared differences over the sum of squares."""
    steps = np.diff(residuals)
    return float(steps @ steps / (residuals @ residuals))


def _null_eigenvalues(model: LocallyLinear, rows: Array) -> Array:
    """The eigenvalues of the sum of squared differences, on the space of the residuals."""
    q = model.centred_design.take(rows).dot(model.factorization.to_orthonormal)
    n, steps = len(rows), np.diff(model.frame.rooted(q, rows), axis=0)
    # With D for differencing, D (I - QQ') D' has the same ones, and zeros for the rest.
    matrix = -steps @ steps.T
    matrix.flat[::n] += 2
    matrix.flat[1::n] -= 1
    matrix.flat[n - 1 :: n] -= 1
    return np.append(0.0, np.linalg.eigvalsh(matrix))[model.rank :]


def durbin_watson_moments(model: LocallyLinear, rows: Array) -> tuple[float, float]:
    """The statistic's mean and standard deviation on these rows, if the errors are independent.

    The formulas are those of Durbin and Watson (Biometrika 58, 1971).
    """
    design, basis = model.centred_design, model.factorization.to_orthonormal
    if len(rows) < design.n or (rows[1:] < rows[:-1]).any():
        design = design.take(rows)
    n, rank, df, times = design.n, basis.shape[1], model.df_residual, design.multiplier(basis)

    def sums(chunk: Chunk) -> Array:
        """Q'AQ, and then the trace of Q'AAQ, where A = D'D; each difference in one chunk."""
        start, stop = chunk.part.start, chunk.part.stop
        part = slice(max(start - 1, 0), min(stop + 1, n))
        q = model.frame.rooted(times(Chunk(design, part)), rows[part])
        steps = q[1:] - q[:-1]
        own, bends = steps[start - part.start :], steps[1:] - steps[:-1]
        ends = (start == 0) * (steps[0] @ steps[0]) + (stop == n) * (steps[-1] @ steps[-1])
        return np.append(own.T @ own, np.vdot(bends, bends) + ends)

    totals = reduce(np.add, design.map_chunks(sums, 3 * rank))
    inner = totals[:-1]
    first = 2 * (n - 1) - inner[:: rank + 1].sum()
    second = 2 * (3 * n - 4) - 2 * totals[-1] + inner @ inner
    return first / df, math.sqrt(2 * max(second - first**2 / df, 0.0) / (df * (df + 2)))


@needs(LocallyLinear)
def bgtest(
    model: LocallyLinear,
    /,
    order: int = 1,
    order_by: str | ArrayLike | None = None,
    type: str = "Chisq",
    fill: float | None = 0.0,
) -> HypothesisTest:
    """The Breusch-Godfrey test of correlation between each error and several before it.

    Parameters
    ----------
    model : LmResult or NlsResult
    order : int
        The number of lags.
    order_by : str or array_like, optional
        An R expression, or a value for each row of the data, by which to sort the rows.
    type : {"Chisq", "F"}
    fill : float or None
        The residual assumed before the first row. None or NaN leaves the first rows out.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> from lmpy import bgtest, datasets, lm
    >>> test = bgtest(lm("mpg ~ wt + hp", data=datasets.load("mtcars")), order=2)
    >>> round(test.statistic, 4), test.df
    (3.5336, 2)
    """
    check_choice("type", type, ("Chisq", "F"))
    check_count("order", order, 1)
    if not (fill is None or (isinstance(fill, Real) and not math.isinf(fill))):
        raise LmpyError(f"fill must be a number or None, not {fill!r}.")
    skipped = order if fill is None or math.isnan(fill) else 0
    check_residuals(model, "bgtest", order + skipped + 1)
    rows = _sequence(model, order_by)
    lags, weights = _lags(model, rows, order, 0.0 if skipped else fill), model.frame.weights
    if skipped:
        weights = np.ones(len(model.frame.y)) if weights is None else weights.copy()
        weights[rows[:skipped]] = 0.0
    solved, n = fit_residuals(model, lags, weights), len(rows) - skipped
    effects = solved.raw_effects
    explained = float(effects.dot(effects))
    df: int | tuple[int, int] = int(order)
    if type == "Chisq":
        statistic = n * explained / (explained + solved.rss)
    else:
        df = (int(order), n - solved.rank)
        statistic = explained / order / (solved.rss / df[1]) if solved.rss else math.inf
    method = f"Breusch-Godfrey test for serial correlation of order up to {order}"
    return HypothesisTest.referred(method, caller_name(model), "LM test", statistic, df)


def _lags(model: LocallyLinear, rows: Array, order: int, fill: Any) -> list[Array]:
    """Columns that become the lagged weighted residuals once the rows are weighted."""
    residuals = np.append(np.full(order, fill), model.weighted_residuals[rows])
    roots = np.sqrt(model.frame.every_weight[rows])
    lags = np.zeros((order, len(model.frame.y)))
    for lag, column in enumerate(lags, 1):
        column[rows] = residuals[order - lag : -lag] / roots
    return list(lags)


def tails_at_zero(weights: Array) -> tuple[float, float]:
    """The chances that a weighted sum of independent chi-squares of one df is below and above 0.

    The moment generating function is inverted along a vertical line through its saddle point, where
    the integrand does not cancel, so a small tail area keeps its relative accuracy. Substituting a
    hyperbolic sine makes the integrand decay exponentially, and the trapezoid rule converge as
    fast.
    """
    if weights.sum() < 0:
        above, below = tails_at_zero(-weights)
        return below, above
    below = _lower_tail(weights) if weights.min() < 0 else 0.0
    return below, 1 - below


def _lower_tail(weights: Array) -> float:
    candidates = _SHARES / (2 * weights.min())
    log_mgf = -0.5 * np.log1p(-2 * np.multiply.outer(candidates, weights)).sum(axis=1)
    best = (log_mgf - np.log(-candidates)).argmin()
    saddle = candidates[best]
    tilted = 2 * weights / (1 - 2 * saddle * weights)
    width = (tilted @ tilted / 2 + saddle**-2) ** -0.5
    total, start = 0.5 / saddle, 0.0  # the first node has half the weight of the others
    while True:
        u = start + _BLOCK
        t = width * np.sinh(u)
        scaled = np.multiply.outer(t, tilted)
        size = np.exp(-0.25 * np.log1p(scaled * scaled).sum(axis=1)) * np.cosh(u)
        terms = size * np.exp(0.5j * np.arctan(scaled).sum(axis=1)) / -(saddle + 1j * t)
        total += terms.real.sum()
        if not abs(terms[-1]) > 1e-13 * abs(total):
            return float(np.exp(log_mgf[best]) * total * width * _STEP / np.pi)
        start += len(_BLOCK) * _STEP
