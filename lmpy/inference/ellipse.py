"""Joint confidence regions for pairs of coefficients, and their plots."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy import drawing as draw
from lmpy.arrays import Array
from lmpy.errors import LmpyError, check_level, listing
from lmpy.fit import Fit, generic
from lmpy.inference.covariance import Covariance, resolve_vcov
from lmpy.inference.intervals import coefficient_positions, simultaneous_multiplier
from lmpy.inference.noted import NotedTable
from lmpy.inference.wald import selector
from lmpy.quick import float_frame, label_index

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PLOTTED = 10


class Ellipse(NotedTable):
    """The points of an ellipse's outline, with a column for each coefficient.

    Attributes
    ----------
    centre, margins : ndarray
        The two estimates, and the half-widths of their separate intervals.
    level : float
    """

    _metadata = ["notes", "centre", "margins", "level"]
    centre: Array
    margins: Array
    level: float

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the region, the estimate and, dashed, the two separate intervals."""
        ax = draw.panel(ax)
        _draw(ax, self)
        draw.titles(ax, _title(self.level), *self.columns[:2])
        return draw.figure_of(ax)


def _title(level: float) -> str:
    return f"{100 * level:g}% joint confidence region"


def _draw(ax: Axes, region: Ellipse) -> None:
    x, y = region.to_numpy().T[:2]
    ax.fill(x, y, color=draw.MAIN, alpha=0.18, linewidth=0)
    draw.line(ax, x, y, color=draw.MAIN)
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
    box = region.centre + corners * region.margins
    draw.line(ax, *box.T, color=draw.MUTED, linewidth=0.8, linestyle="--")
    draw.points(ax, *region.centre[:, None], color=draw.ACCENT, alpha=1)
    # Zero is marked when it is in view, but the view is never stretched to reach it.
    draw.guide(ax, x=0 if x.min() < 0 < x.max() else None, y=0 if y.min() < 0 < y.max() else None)


def _chosen(model: Fit, which: Any) -> Array:
    """The positions of the named coefficients, or of all that are not aliased."""
    if which is None:
        return model.factorization.kept
    names = model.spec.names
    chosen = coefficient_positions(names, which)
    if model.rank < len(names) and len(aliased := chosen[model.factorization.aliased[chosen]]):
        raise LmpyError(f"{listing(names[aliased])} is aliased, so it has no confidence region.")
    if len(set(chosen.tolist())) < len(chosen):
        raise LmpyError(f"which names a coefficient twice: {listing(names[chosen])}.")
    return chosen


def _outline(covariance: Covariance, pair: Array, level: float, npoints: int) -> Ellipse:
    model = covariance.model
    names = label_index(model.spec.names.values[pair].tolist())
    (a, b), (_, c) = covariance.of(selector(pair, model.spec.p)).tolist()
    if not (a > 0 and c > 0 and b * b <= a * c * (1 + 1e-9)):
        raise LmpyError(f"The covariance of {listing(names)} is undefined or not positive.")
    errors, centre = np.sqrt([a, c]), model.coef_array[pair]
    phase = math.acos(max(-1.0, min(1.0, b / errors[0] / errors[1]))) / 2
    angles = np.arange(npoints)[:, None] * (2 * np.pi / (npoints - 1)) + [phase, -phase]
    radius = simultaneous_multiplier(level, model.df_residual, 2, "scheffe")
    points = centre + radius * errors * np.cos(angles)
    region = float_frame(points, pd.RangeIndex(npoints), names, Ellipse)
    margins = simultaneous_multiplier(level, model.df_residual, 1, None) * errors
    region.__dict__.update(notes=covariance.notes, centre=centre, margins=margins, level=level)
    return region


@generic
def ellipse(
    model: Fit, /, which: Any = None, level: float = 0.95, *, npoints: int = 100, vcov: Any = None
) -> Ellipse:
    """The joint confidence region of two coefficients.

    Parameters
    ----------
    model : LmResult
    which : list of str, optional
        The two coefficients' names. The first two by default.
    level : float
    npoints : int
        The number of points on the outline. The last repeats the first.
    vcov : str or matrix, optional
        A type's name, such as "HC3", or a matrix from `vcov`.

    Returns
    -------
    DataFrame
        The outline, with a column for each coefficient. Its ``plot(ax=None)`` draws it.

    Examples
    --------
    >>> from lmpy import datasets, ellipse, lm
    >>> m = lm("mpg ~ wt + hp", data=datasets.load("mtcars"))
    >>> region = ellipse(m, ["wt", "hp"])
    >>> region.max().round(3).to_dict()
    {'wt': -2.246, 'hp': -0.008}
    >>> figure = region.plot()
    """
    check_level(level)
    pair = _chosen(model, which)[: 2 if which is None else None]
    if len(pair) != 2:
        raise LmpyError(f"An ellipse needs two coefficients, not {len(pair)}.")
    if not (isinstance(npoints, int | np.integer) and 3 <= npoints <= 1_000_000):
        raise LmpyError(f"npoints must be a whole number from 3 to 1,000,000, not {npoints!r}.")
    return _outline(resolve_vcov(model, vcov), pair, level, npoints)


@generic
def ellipses(
    model: Fit, /, which: Any = None, level: float = 0.95, *, vcov: Any = None, axes: Any = None
) -> Figure:
    """Plot the joint confidence region of every pair of coefficients.

    Parameters
    ----------
    model : LmResult
    which : list of str, optional
        Two to ten coefficients' names. All that are not aliased by default.
    level : float
        The level of each region by itself.
    vcov : str or matrix, optional
        A type's name, such as "HC3", or a matrix from `vcov`.
    axes : sequence of Axes, optional
        One for each pair. By default the pairs form the lower triangle of a new figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> len(plots.ellipses(lm("mpg ~ wt + hp", data=datasets.load("mtcars"))).axes)
    3
    """
    check_level(level)
    chosen, covariance = _chosen(model, which), resolve_vcov(model, vcov)
    if not 2 <= len(chosen) <= MAX_PLOTTED:
        raise LmpyError(f"Name 2 to {MAX_PLOTTED} coefficients in which=; there are {len(chosen)}.")
    side = len(chosen) - 1
    places = [(row, column) for row in range(side) for column in range(row + 1)]
    regions = [_outline(covariance, chosen[[j, i + 1]], level, 100) for i, j in places]
    panels = _triangle(side) if axes is None else draw.panels(len(places), axes)
    for ax, region, (row, column) in zip(panels, regions, places):
        _draw(ax, region)
        x, y = region.columns
        alone = axes is not None
        draw.titles(
            ax, x=x if alone or row == side - 1 else None, y=y if alone or not column else None
        )
    if axes is None:
        lines = [f"{_title(level)} of each pair; dashed, the separate intervals."]
        draw.footnote(panels[0], [*lines, *covariance.notes])
    return draw.figure_of(panels[0])


def _triangle(side: int) -> list[Axes]:
    """The lower triangle of a new square grid, row by row."""
    grid = draw.panels(side**2, columns=side, size=None if side == 1 else (2.7, 2.2))
    kept = []
    for place, ax in enumerate(grid):
        if place % side > place // side:
            ax.remove()
        else:
            ax.locator_params(nbins=4)
            kept.append(ax)
    return kept
