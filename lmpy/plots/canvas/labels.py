"""Names beside points."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.plots.canvas.style import MUTED, SMALL_SIZE
from lmpy.plots.canvas.text import PLAIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def label_points(ax: Axes, x: Any, y: Any, names: Iterable[Any]) -> None:
    """Name each point. Labels keep clear of each other, and earlier ones get the better places.

    Each is an annotation in `ax.texts` whose `xy` is its point.
    """
    from lmpy.plots.canvas.placement import Placer  # it subclasses a matplotlib class

    placer = next((a for a in ax.artists if isinstance(a, Placer)), None)
    if placer is None:
        ax.add_artist(placer := Placer())
    leader = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2}
    for at_x, at_y, name in zip(np.asarray(x, float), np.asarray(y, float), names):
        if np.isfinite(at_x) and np.isfinite(at_y):
            label = ax.annotate(
                ", ".join(map(str, name)) if isinstance(name, tuple) else str(name),
                (at_x, at_y),
                xytext=(0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=SMALL_SIZE,
                arrowprops=leader,
                bbox={"boxstyle": "square,pad=0.05", "visible": False},
                in_layout=False,
                **PLAIN,
            )
            placer.labels.append(label)
