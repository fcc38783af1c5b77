"""The distribution of residuals, or of any numbers, beside the Gaussian of their mean and sd."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.plots import canvas, marks
from lmpy.plots.columns import PlotColumn, Rows
from lmpy.plots.scatter import LabelCount, Scatter, extremes, is_constant, render, straight
from lmpy.protocol import LeastSquares, Model, offers
from lmpy.smoothers.points import read_vector
from lmpy.support.arrays import Array
from lmpy.support.checks import check_level
from lmpy.support.distributions import gaussian_density
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_BINS = 100
_MAX_LIMITS = 300
_TAIL, _BULK = 500, 2000


@dataclass
class _Sample:
    column: PlotColumn
    index: pd.Index
    notes: list[str]

    @classmethod
    def of(cls, given: Any, type: str | None, plot: str) -> _Sample:
        if isinstance(given, Model | Mapping) or not pd.api.types.is_list_like(given):
            rows = Rows.of(given, plot)
            usual = "standardized" if offers(given, LeastSquares) else "pearson"
            return cls(rows.residuals(type or usual), rows.index, rows.notes)
        if type is not None:
            raise LmpyError("type= chooses a model's residuals, so it needs a model.")
        values = read_vector("The sample", given)
        index = given.index if isinstance(given, pd.Series) else pd.RangeIndex(len(values))
        name = getattr(given, "name", None)
        return cls(PlotColumn("Sample" if name in (None, "") else str(name), values), index, [])

    def __post_init__(self) -> None:
        self.finite = self.column.values[np.isfinite(self.column.values)]
        if len(self.finite) < 2 or is_constant(self.finite):
            raise LmpyError(f"{self.column.name} must hold at least two different values.")
        self.mean, self.sd = float(self.finite.mean()), float(self.finite.std(ddof=1))


def histogram(
    model: Any, *, type: str | None = None, bins: Any = None, ax: Axes | None = None
) -> Figure:
    """Draw a histogram of the residuals, with the Gaussian density of the same mean and sd.

    Parameters
    ----------
    model : fitted model, or numbers
    type : str, optional
        As in `residuals`: standardized for `lm`, and Pearson's for other estimators, by default.
    bins : int, sequence or str, optional
        As in NumPy. By default the finer of Sturges' and Freedman and Diaconis' rules, up to 100.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("Hwt ~ Bwt", data=datasets.load("cats"))
    >>> len(plots.histogram(m, bins=12).axes[0].patches[0].get_data().values)
    12
    """
    sample = _Sample.of(model, type, "histogram()")
    values = sample.finite
    try:
        heights, edges = np.histogram(values, _bins(values) if bins is None else bins, density=True)
    except (TypeError, ValueError) as error:
        raise LmpyError(f"bins={bins!r} cannot be used: {error}") from error
    scores = np.linspace(-3.5, 3.5, 201)
    density = gaussian_density(scores) / sample.sd
    panel = canvas.panel(ax)
    # One outline with lines between the bins; a patch for each bar takes a millisecond.
    panel.stairs(heights, edges, fill=True, color=marks.MAIN, alpha=0.55)
    panel.vlines(
        edges[1:-1], 0, np.maximum(heights[1:], heights[:-1]), panel.get_facecolor(), lw=0.5
    )
    marks.line(panel, sample.mean + sample.sd * scores, density)
    canvas.titles(panel, x=sample.column.name, y="Density")
    return canvas.finish(panel, ax, sample.notes)


def _bins(values: Array) -> int:
    lower, upper = np.quantile(values, [0.25, 0.75])
    width = 2 * (upper - lower) / len(values) ** (1 / 3)
    by_width = np.ptp(values) / width if width else 0
    return int(np.ceil(min(max(np.log2(len(values)) + 1, by_width), _MAX_BINS)))


def qq(
    model: Any,
    *,
    type: str | None = None,
    envelope: float | None = 0.95,
    id_n: LabelCount = 3,
    ax: Axes | None = None,
) -> Figure:
    """Plot the ordered residuals against Gaussian quantiles, with a pointwise envelope.

    Parameters
    ----------
    model : fitted model, or numbers
    type : str, optional
        As in `histogram`.
    envelope : float or None
        The chance that any one point of a Gaussian sample lies within the envelope.
    id_n : int or "all"
        How many of the most extreme rows to label.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> plots.qq(m, id_n=1).axes[0].texts[0].get_text()
    'Fiat 128'
    """
    sample = _Sample.of(model, type, "qq()")
    marked = extremes(id_n, sample.column.values - sample.mean)
    scatter = against_gaussian(sample.column, sample.index, marked)
    scatter.references = [straight(scatter.x.values, sample.mean, sample.sd)]
    if envelope is not None:
        positions, lower, upper = _limits(len(sample.finite), envelope)
        lower, upper = sample.mean + sample.sd * np.array([lower, upper])
        scatter.band = (special.ndtri(positions), lower, upper)
    return render([scatter], ax, sample.notes)


def pp(
    model: Any, *, type: str | None = None, envelope: float | None = 0.95, ax: Axes | None = None
) -> Figure:
    """Plot the residuals' cumulative shares against the Gaussian's, with a pointwise envelope.

    Parameters
    ----------
    model : fitted model, or numbers
    type : str, optional
        As in `histogram`.
    envelope : float or None
        As in `qq`.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> plots.pp(lm("mpg ~ wt", data=datasets.load("mtcars"))).axes[0].get_xlabel()
    'Expected probability'
    """
    sample = _Sample.of(model, type, "pp()")
    rows, ranks, n = _ranked(sample.finite, np.empty(0, dtype=np.intp))
    x = PlotColumn("Expected probability", _plotting_positions(ranks, n))
    shares = special.ndtr((sample.finite[rows] - sample.mean) / sample.sd)
    y = PlotColumn("Observed probability", shares)
    scatter = Scatter(x, y, sample.column.name, references=[straight(np.array([0, 1]), 0, 1)])
    if envelope is not None:
        positions, lower, upper = _limits(n, envelope)
        scatter.band = (positions, special.ndtr(lower), special.ndtr(upper))
    return render([scatter], ax, sample.notes)


def _limits(n: int, level: float) -> tuple[Array, Array, Array]:
    """Plotting positions, spread evenly over a Q-Q plot, and the envelope's scores at them."""
    check_level(level)
    ranks = np.arange(1, n + 1)
    if n > _MAX_LIMITS:
        reach = -special.ndtri(0.5 / n)
        ranks = np.unique(np.rint(special.ndtr(np.linspace(-reach, reach, _MAX_LIMITS)) * n + 0.5))
    return _plotting_positions(ranks, n), *envelope_scores(ranks, n, level)


def against_gaussian(y: PlotColumn, names: Any, marked: Array) -> Scatter:
    """The points of a normal Q-Q plot."""
    rows, ranks, n = _ranked(y.values, marked)
    x = PlotColumn("Theoretical Quantiles", special.ndtri(_plotting_positions(ranks, n)))
    labelled = rows.searchsorted(marked[np.isfinite(y.values[marked])])
    return Scatter(x, y.take(rows), None, names[rows], labelled)


def _ranked(values: Array, marked: Array) -> tuple[Array, Array, int]:
    """The rows to draw, in their own order; their ranks from 1; and the count of finite values.

    Of long data, both tails are kept whole and the rest at steps too small to see.
    """
    finite = np.flatnonzero(np.isfinite(values))
    n = len(finite)
    order = finite[values[finite].argsort(kind="stable" if n <= marks.MAX_POINTS else None)]
    ranks = np.zeros(len(values), dtype=np.intp)
    ranks[order] = np.arange(1, n + 1)
    if n <= marks.MAX_POINTS:
        return finite, ranks[finite], n
    reach = -special.ndtri(_TAIL / n)
    by_score = special.ndtr(np.linspace(-reach, reach, _BULK)) * n
    by_value = values[order].searchsorted(np.linspace(values[order[0]], values[order[-1]], _BULK))
    steps = np.r_[:_TAIL, n - _TAIL : n, by_score, by_value, np.linspace(0, n - 1, _BULK)]
    rows = np.union1d(order[steps.astype(np.intp)], marked[ranks[marked] > 0])
    return rows, ranks[rows], n


def _plotting_positions(ranks: Array, n: int) -> Array:
    """R's ppoints."""
    offset = 3 / 8 if n <= 10 else 1 / 2
    return np.asarray((ranks - offset) / (n + 1 - 2 * offset))


def envelope_scores(ranks: Array, n: int, level: float) -> tuple[Array, Array]:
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
