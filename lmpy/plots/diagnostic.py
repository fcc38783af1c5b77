"""plot(m): R's diagnostic panels."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.plots.diagnostic_panels import Panels
from lmpy.plots.marginal_means import draw_tables
from lmpy.plots.panel_data import LabelCount
from lmpy.plots.render import one_of, render
from lmpy.plots.shown_rows import Rows
from lmpy.printing.table import ResultTable
from lmpy.protocol import LeastSquares, LocallyLinear, OneResponse, needs, offers
from lmpy.support.argument_types import ColumnLike, SeveralAxes
from lmpy.support.checks import check_count
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USUAL = (1, 2, 3, 5)
_PANELS = {
    1: Panels.residuals_fitted,
    2: Panels.quantiles,
    3: Panels.scale_location,
    4: Panels.cook,
    5: Panels.residuals_leverage,
    6: Panels.cook_leverage,
}


@needs(OneResponse, also=ResultTable)
def plot(
    model: Any,
    /,
    which: Any = _USUAL,
    *,
    id_n: LabelCount = 3,
    labels_id: ColumnLike | None = None,
    add_smooth: bool = True,
    iter_smooth: int = 3,
    qqline: bool = True,
    cook_levels: Any = (0.5, 1.0),
    sub_caption: str | None = None,
    ax: Axes | None = None,
    axes: SeveralAxes | None = None,
) -> Figure:
    """Draw R's diagnostic panels for a fit, or any other result's own plot.

    Parameters
    ----------
    model : LmResult, or another result
        `rlm`, `lad`, `gls` and `nls` have panels 1 and 2, which need no leverage. `nls` draws
        the others on request.
    which : int or sequence of int
        1, residuals against fitted values; 2, Q-Q; 3, scale-location; 4, Cook's distances;
        5, residuals against leverage; 6, Cook's distance against leverage.
    id_n : int or "all"
        How many of the most extreme rows to label in each panel.
    labels_id : str or array, optional
        A column to label them with, in place of the data's index.
    add_smooth : bool
    iter_smooth : int
        The smoother's passes that take weight away from outliers.
    qqline : bool
    cook_levels : sequence of float
        The contours of Cook's distance in panel 5.
    sub_caption : str, optional
        The line under a new figure. The model's formula by default.
    ax, axes : Axes or sequence of Axes, optional
        Where to draw, one for each panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plot
    >>> figure = plot(lm("mpg ~ wt", data=datasets.load("mtcars")), which=[1, 4])
    >>> [text.get_text() for text in figure.axes[1].texts]
    ['Chrysler Imperial', 'Toyota Corolla', 'Fiat 128']
    """
    if isinstance(model, ResultTable):
        return draw_tables([model], one_of(ax, axes) if which is _USUAL else which)
    has_leverage = offers(model, LocallyLinear)
    usual = _USUAL if offers(model, LeastSquares) else (1, 2)
    numbers = _numbers(usual if which is _USUAL else which, 6 if has_leverage else 2)
    check_count("iter_smooth", iter_smooth, 0)
    rows = Rows.of(model, "plot()")
    names = rows.index if labels_id is None else rows.names("labels_id", labels_id)
    iterations = iter_smooth if add_smooth else None
    panels = Panels(rows, names, id_n, iterations, qqline, _levels(cook_levels))
    if not has_leverage:
        panels = replace(panels, scaling="pearson")
    scatters = [_PANELS[k](panels) for k in numbers]
    caption = f"{model.call.name}({model.formula})" if sub_caption is None else sub_caption
    return render(scatters, one_of(ax, axes), filter(None, [caption, *rows.notes]))


def _numbers(which: Any, last: int) -> list[int]:
    numbers = list(which) if pd.api.types.is_list_like(which) else [which]
    if not numbers or not all(isinstance(k, int | np.integer) and 0 < k <= last for k in numbers):
        raise LmpyError(f"which must hold panel numbers from 1 to {last}, not {which!r}.")
    return numbers


def _levels(given: Any) -> list[float]:
    levels = np.ravel(() if given is None else given)
    if levels.dtype.kind not in "fiu" or not (np.isfinite(levels) & (levels > 0)).all():
        raise LmpyError(f"cook_levels must be positive numbers, not {given!r}.")
    return list(levels)
