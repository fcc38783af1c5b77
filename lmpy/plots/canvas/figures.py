"""Make a figure or take the user's axes, and hand the figure back.

Figures belong to pyplot, so `plt.show()` opens them in a script and a notebook shows them at the
end of the cell. A figure that is also the cell's value leaves pyplot then, and so appears once.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.plots.canvas.style import restyle
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ALONE = (5.6, 4.0)
_IN_GRID = (4.0, 3.2)


def panel(ax: Axes | None = None, *, size: tuple[float, float] = _ALONE) -> Axes:
    """The user's axes, or the axes of a new figure of `size` inches."""
    return panels(1, ax, size=size)[0]


def panels(
    count: int,
    axes: Any = None,
    *,
    columns: int | None = None,
    size: tuple[float, float] | None = None,
    share: bool = False,
) -> list[Axes]:
    """`count` axes in reading order: the user's, or a new grid with `size` inches for each."""
    if axes is not None:
        return _given(axes, count)
    import matplotlib.pyplot as plt
    from matplotlib.colors import to_rgb

    columns = columns or (count if count <= 3 else math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    width, height = size or (_ALONE if count == 1 else _IN_GRID)
    # An opaque background keeps dark text readable in a dark notebook.
    paper = to_rgb(plt.rcParams["figure.facecolor"])
    figure = plt.figure(
        figsize=(width * columns, height * rows), layout="constrained", facecolor=paper
    )
    layout: Any = figure.get_layout_engine()
    layout.set(hspace=0.06, wspace=0.04)
    made: list[Axes] = []
    for place in range(count):
        first = made[0] if share and made else None
        made.append(figure.add_subplot(rows, columns, place + 1, sharex=first, sharey=first))
        restyle(made[-1])
    return made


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
