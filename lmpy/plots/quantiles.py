"""Ordered values beside the Gaussian's."""

from typing import Any

import numpy as np
from scipy import special

from lmpy.plots.canvas.marks import MAX_POINTS
from lmpy.plots.columns import PlotColumn
from lmpy.plots.panel_data import Scatter
from lmpy.support.arrays import Array

_TAIL, _BULK = 500, 2000


def against_gaussian(y: PlotColumn, names: Any, marked: Array) -> Scatter:
    """The points of a normal Q-Q plot."""
    rows, ranks, n = ranked(y.values, marked)
    x = PlotColumn("Theoretical Quantiles", special.ndtri(plotting_positions(ranks, n)))
    labelled = rows.searchsorted(marked[np.isfinite(y.values[marked])])
    return Scatter(x, y.take(rows), None, names[rows], labelled)


def ranked(values: Array, marked: Array) -> tuple[Array, Array, int]:
    """The rows to draw, in their own order; their ranks from 1; and the count of finite values.

    Of long data, both tails are kept whole and the rest at steps too small to see.
    """
    finite = np.flatnonzero(np.isfinite(values))
    n = len(finite)
    order = finite[values[finite].argsort(kind="stable" if n <= MAX_POINTS else None)]
    ranks = np.zeros(len(values), dtype=np.intp)
    ranks[order] = np.arange(1, n + 1)
    if n <= MAX_POINTS:
        return finite, ranks[finite], n
    reach = -special.ndtri(_TAIL / n)
    by_score = special.ndtr(np.linspace(-reach, reach, _BULK)) * n
    by_value = values[order].searchsorted(np.linspace(values[order[0]], values[order[-1]], _BULK))
    steps = np.r_[:_TAIL, n - _TAIL : n, by_score, by_value, np.linspace(0, n - 1, _BULK)]
    rows = np.union1d(order[steps.astype(np.intp)], marked[ranks[marked] > 0])
    return rows, ranks[rows], n


def plotting_positions(ranks: Array, n: int) -> Array:
    """R's ppoints."""
    offset = 3 / 8 if n <= 10 else 1 / 2
    return np.asarray((ranks - offset) / (n + 1 - 2 * offset))


def envelope(ranks: Array, n: int, level: float) -> tuple[Array, Array]:
    """Pointwise limits for the ordered values of a Gaussian sample scaled by its mean and sd.

    The order statistics of a known Gaussian have exact limits, from the beta distribution.
    Estimating the mean and sd takes (1 + z^2 / 2) / n from their large-sample variance of
    p (1 - p) / (n density^2), and the limits are drawn in by that share.
    """
    tail = (1 - level) / 2
    lower, middle, upper = (
        special.ndtri(special.betaincinv(ranks, n + 1 - ranks, q)) for q in (tail, 0.5, 1 - tail)
    )
    p, squared_density = special.ndtr(middle), np.exp(-(middle**2)) / (2 * np.pi)
    share = np.sqrt(1 - (1 + middle**2 / 2) * squared_density / (p * (1 - p)))
    return middle + share * (lower - middle), middle + share * (upper - middle)
