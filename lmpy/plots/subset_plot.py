"""The best subsets, as a grid of the columns that each has."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lmpy.plots import canvas as draw
from lmpy.printing.numbers import format_numbers
from lmpy.selection.subsets.result import CRITERIA, Subsets

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw_subsets(found: Subsets, ax: Axes | None = None, *, scale: str = "bic") -> Figure:
    """A row for each subset, the best on top."""
    from matplotlib.colors import to_rgb

    order, names = found.ranking(scale)[::-1], list(found.full.spec.names)
    size = max(5.6, 1.5 + 0.2 * len(names)), max(4.0, 1.5 + 0.17 * len(order))
    ax = draw.panel(ax, size=size)
    pixels = np.empty((len(order), len(names), 4))
    pixels[..., :3] = to_rgb(draw.MAIN)
    pixels[..., 3] = found.members[order] * np.linspace(1, 0.3, len(order))[::-1, None]
    edges = np.arange(len(names) + 1) - 0.5, np.arange(len(order) + 1) - 0.5
    ax.pcolormesh(*edges, pixels, edgecolors=ax.get_facecolor(), linewidth=0.5)
    draw.name_ticks(ax, "x", names)
    draw.name_ticks(ax, "y", format_numbers(found.criteria[scale][order], 3))
    response = found.full.spec.terms.variables[0].text
    draw.titles(ax, f"Best subsets for {response}", y=CRITERIA[scale][0])
    return draw.figure_of(ax)
