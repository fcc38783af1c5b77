"""Path and validation plots."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.plots import canvas as draw
from lmpy.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_NAMED = 12
_MAX_MARKED = 25


@dataclass
class Curves:
    """A column of `values` for each curve, with a row for each step of a path."""

    title: str
    label: str
    values: Array
    names: list[str]
    errors: Array | None = None


def plot_curves(panels: list[Curves], steps: pd.Index, chosen: float, ax: Any) -> Figure:
    """Draw each set of curves in its own panel, with a line at the chosen step."""
    axes = draw.panels(len(panels), ax, size=(5.6, 4.0))
    for curves, one in zip(panels, axes):
        if steps.dtype.kind == "i":
            one.locator_params(axis="x", integer=True)
        elif steps.min() > 0:
            draw.log_scale(one, "x", steps.to_numpy())
        _draw(curves, steps.to_numpy(), one)
        draw.guide(one, x=chosen, y=0 if curves.names else None)
        draw.titles(one, curves.title, x=steps.name, y=curves.label)
    return draw.figure_of(axes[0])


def _draw(curves: Curves, steps: Array, ax: Axes) -> None:
    order = steps.argsort()
    x, values = steps[order], curves.values[order]
    marks: dict[str, Any] = {"marker": "o", "markersize": 3} if len(x) <= _MAX_MARKED else {}
    # Of many curves, only those that go furthest from zero get a colour and a name.
    named = np.sort(np.argsort(-np.abs(values).max(axis=0), kind="stable")[:_MAX_NAMED])
    lines = [
        draw.line(ax, x, values[:, j], color=draw.colour(i), linestyle=draw.dashes(i), **marks)
        for i, j in enumerate(named)
    ]
    ax.plot(x, np.delete(values, named, axis=1), color=draw.MUTED, linewidth=0.5, zorder=1)
    if curves.errors is not None:
        draw.band(ax, x, values[:, 0] - curves.errors[order], values[:, 0] + curves.errors[order])
    if curves.names:
        draw.legend(ax, lines, [curves.names[j] for j in named])
