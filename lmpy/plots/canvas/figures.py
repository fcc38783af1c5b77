"""Make a figure or take the user's axes, and hand the figure back.

Figures belong to pyplot, so `plt.show()` opens them in a script and a notebook shows them at the
end of the cell. A figure that is also the cell's value leaves pyplot then, and so appears once.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.plots.canvas.style import restyle
from lmpy.plots.canvas.ticks import number_ticks
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ALONE = (5.6, 4.0)
_IN_GRID = (4.0, 3.2)
_NAME, _BESIDE_NAMES, _WIDEST = 0.13, 0.8, 14.0  # inches


def panel(ax: Axes | None = None, *, size: tuple[float, float] = _ALONE, names: int = 0) -> Axes:
    """The user's axes, or the axes of a new figure of `size` inches, or wider for many `names`."""
    return panels(1, ax, size=size, names=[names])[0]


def panels(
    count: int,
    axes: Any = None,
    *,
    columns: int | None = None,
    size: tuple[float, float] | None = None,
    share: bool = False,
    names: Sequence[int] = (),
) -> list[Axes]:
    """`count` axes in reading order: the user's, or a new grid with `size` inches for each.

    `names` counts the names along each one's x axis. A panel with many gets a wider row to itself.
    """
    if axes is not None:
        return _given(axes, count)
    import matplotlib.pyplot as plt
    from matplotlib.colors import to_rgb

    from lmpy.plots.canvas.margins import Margins  # it subclasses a matplotlib class

    columns = columns or (count if count <= 3 else math.ceil(math.sqrt(count)))
    width, height = size or (_ALONE if count == 1 else _IN_GRID)
    needs = [min(_BESIDE_NAMES + _NAME * n, _WIDEST) for n in names]
    wide = [need > width for need in needs] or [False] * count
    if any(wide):
        columns = max(1, min(columns, wide.count(False), round(max(needs) / width)))
        width = max(width, max(needs) / columns)
    cells = _cells(wide, columns)
    rows = max(row for row, _ in cells) + 1
    # An opaque background keeps dark text readable in a dark notebook.
    paper = to_rgb(plt.rcParams["figure.facecolor"])
    figure = plt.figure(figsize=(width * columns, height * rows), layout="none", facecolor=paper)
    figure.set_layout_engine(Margins(figure))
    grid, made = figure.add_gridspec(rows, columns), list[Any]()
    for cell in cells:
        first = made[0] if share and made else None
        made.append(ax := figure.add_subplot(grid[cell], sharex=first, sharey=first))
        restyle(ax)
        for which in ("x", "y"):
            number_ticks(ax, which)
    return made


def _cells(wide: list[bool], columns: int) -> list[tuple[int, Any]]:
    """Each panel's row and column. The wide ones take whole rows, under the others."""
    narrow, below = itertools.count(), itertools.count(math.ceil(wide.count(False) / columns))
    return [(next(below), slice(None)) if w else divmod(next(narrow), columns) for w in wide]


def _given(axes: Any, count: int) -> list[Axes]:
    from matplotlib.axes import Axes

    given = list(np.ravel(np.asarray(axes, dtype=object)))
    for ax in given:
        if not isinstance(ax, Axes):
            raise LmpyError(f"A plot is drawn on matplotlib Axes, not on {type(ax).__name__}.")
    if len(given) < count:
        raise LmpyError(f"This plot has {count} panels, but only {len(given)} axes were given.")
    return given[:count]


def figure_of(ax: Axes) -> Figure:
    """The figure that a plot function returns."""
    figure: Any = ax.figure.figure  # the second step leaves a subfigure
    figure._repr_mimebundle_ = partial(_leave_pyplot, figure)
    return figure


def _leave_pyplot(figure: Figure, **_: Any) -> None:
    """IPython calls this as it displays the figure. Returning None lets it render as usual."""
    import matplotlib.pyplot as plt

    if "inline" in plt.get_backend():
        plt.close(figure)
