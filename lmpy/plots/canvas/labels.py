"""Names beside points."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.plots.canvas.style import small_size
from lmpy.plots.canvas.text import PLAIN, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST = 22


def label_points(ax: Axes, x: Any, y: Any, names: Iterable[Any]) -> None:
    """Name each point. Labels keep clear of each other, and earlier ones get the better places.

    Each is an annotation in `ax.texts` whose `xy` is its point.
    """
    from lmpy.plots.canvas.placement import Placer  # it subclasses a matplotlib class

    placer = next((a for a in ax.artists if isinstance(a, Placer)), None)
    if placer is None:
        ax.add_artist(placer := Placer())
    texts = shortened(map(_text, names), _LONGEST)
    for at_x, at_y, text in zip(np.asarray(x, float), np.asarray(y, float), texts):
        if np.isfinite(at_x) and np.isfinite(at_y):
            label = ax.annotate(
                text,
                (at_x, at_y),
                xytext=(0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=small_size(ax),
                in_layout=False,
                **PLAIN,
            )
            placer.labels.append(label)


def _text(name: Any) -> str:
    if isinstance(name, tuple):
        return ", ".join(map(_text, name))
    return str(name).removesuffix(" 00:00:00") if isinstance(name, datetime) else str(name)
