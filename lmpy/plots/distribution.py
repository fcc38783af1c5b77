"""The distribution of residuals, or of any numbers, beside the Gaussian of their mean and sd."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.plots import canvas as draw
from lmpy.plots import quantiles
from lmpy.plots.columns import PlotColumn
from lmpy.plots.panel_data import LabelCount, Scatter, extremes, is_constant, straight
from lmpy.plots.render import finish, render
from lmpy.plots.shown_rows import Rows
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
    panel = draw.panel(ax)
    # One outline with lines between the bins; a patch for each bar takes a millisecond.
    panel.stairs(heights, edges, fill=True, color=draw.MAIN, alpha=0.55)
    panel.vlines(
        edges[1:-1], 0, np.maximum(heights[1:], heights[:-1]), panel.get_facecolor(), lw=0.5
    )
    draw.line(panel, sample.mean + sample.sd * scores, density)
    draw.titles(panel, x=sample.column.name, y="Density")
    return finish(panel, ax, sample.notes)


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
    scatter = quantiles.against_gaussian(sample.column, sample.index, marked)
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
    rows, ranks, n = quantiles.ranked(sample.finite, np.empty(0, dtype=np.intp))
    x = PlotColumn("Expected probability", quantiles.plotting_positions(ranks, n))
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
    return quantiles.plotting_positions(ranks, n), *quantiles.envelope(ranks, n, level)
