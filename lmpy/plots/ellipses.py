"""Joint confidence regions of pairs of coefficients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.inference.ellipse import Ellipse, chosen_coefficients, outline
from lmpy.plots import canvas, marks
from lmpy.printing.table import notes_of
from lmpy.protocol import HasCovariance, needs
from lmpy.support.argument_types import ClusterLike, SeveralAxes
from lmpy.support.checks import check_level
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PLOTTED = 10


def draw_ellipse(region: Ellipse, ax: Axes | None = None) -> Figure:
    """The region, the estimate and, dashed, the two separate intervals."""
    panel = canvas.panel(ax)
    _draw(panel, region)
    canvas.titles(panel, _title(region.level), *region.columns[:2])
    return canvas.finish(panel, ax, region.cautions)


def _title(level: float) -> str:
    return f"{100 * level:g}% joint confidence region"


def _draw(ax: Axes, region: Ellipse) -> None:
    x, y = region.to_numpy().T[:2]
    ax.fill(x, y, color=marks.MAIN, alpha=0.18, linewidth=0)
    marks.line(ax, x, y, color=marks.MAIN)
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
    box = region.centre + corners * region.margins
    marks.line(ax, *box.T, color=marks.MUTED, linewidth=0.8, linestyle="--")
    marks.points(ax, *region.centre[:, None], color=marks.ACCENT, alpha=1)
    # Zero is marked when it is in view, but the view is never stretched to reach it.
    marks.guide(ax, x=0 if x.min() < 0 < x.max() else None, y=0 if y.min() < 0 < y.max() else None)


@needs(HasCovariance)
def ellipses(
    model: HasCovariance,
    /,
    which: Any = None,
    level: float = 0.95,
    *,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
    axes: SeveralAxes | None = None,
) -> Figure:
    """Plot the joint confidence region of every pair of coefficients.

    Parameters
    ----------
    model : fitted model
    which : list of str, optional
        Two to ten coefficients' names. All that are not aliased by default.
    level : float
        The level of each region by itself.
    vcov : str or matrix, optional
        A type's name, such as "HC3", or a matrix from `vcov`.
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.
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
    chosen, covariance = chosen_coefficients(model, which), resolve_vcov(model, vcov, cluster)
    if not 2 <= len(chosen) <= MAX_PLOTTED:
        raise LmpyError(f"Name 2 to {MAX_PLOTTED} coefficients in which=; there are {len(chosen)}.")
    side = len(chosen) - 1
    places = [(row, column) for row in range(side) for column in range(row + 1)]
    regions = [outline(covariance, chosen[[j, i + 1]], level, 100) for i, j in places]
    panels = _triangle(side) if axes is None else canvas.panels(len(places), axes)
    for ax, region, (row, column) in zip(panels, regions, places):
        _draw(ax, region)
        x, y = region.columns
        alone = axes is not None
        canvas.titles(
            ax, x=x if alone or row == side - 1 else None, y=y if alone or not column else None
        )
    legend = f"{_title(level)} of each pair; dashed, the separate intervals."
    return canvas.finish(panels[-1], axes, [legend, *(n for one in regions for n in notes_of(one))])


def _triangle(side: int) -> list[Axes]:
    """The lower triangle of a new square grid, row by row."""
    grid = canvas.panels(side**2, columns=side, size=None if side == 1 else (2.7, 2.2))
    kept = []
    for place, ax in enumerate(grid):
        if place % side > place // side:
            ax.remove()
        else:
            ax.locator_params(nbins=4)
            kept.append(ax)
    return kept
