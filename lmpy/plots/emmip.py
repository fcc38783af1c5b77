"""emmip(): the effects plot of one predictor, and the interaction plot of several."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.data.values import cells, with_cells
from lmpy.marginal.family import marginal_means
from lmpy.marginal.grid import ReferenceGrid
from lmpy.marginal.means import Specs
from lmpy.marginal.report import FamilyTable, Settings
from lmpy.plots import canvas as draw
from lmpy.plots.marginal_means import draw_means, level_names
from lmpy.plots.render import finish
from lmpy.protocol import HasCovariance, Linear, WholeMean, needs
from lmpy.support.argument_types import ClusterLike, SeveralAxes
from lmpy.support.cautions import cautions_among
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CURVE_POINTS = 100
MAX_PANELS = 36


@needs(HasCovariance, Linear, WholeMean)
def emmip(
    model: HasCovariance,
    /,
    formula: Any,
    *,
    at: Any = None,
    weights: str = "equal",
    type: str = "link",
    cis: bool | None = None,
    level: float = 0.95,
    offset: float | None = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
    ax: Axes | None = None,
    axes: SeveralAxes | None = None,
) -> Figure:
    """Plot marginal means: the effect of one predictor, or the interaction of several.

    Parameters
    ----------
    model : fitted model
    formula : str
        "x" for an effect; "trace ~ x" for a line at each level of `trace`; "trace ~ x | by"
        for a panel at each level of `by` as well. Unless `at` says otherwise, a covariate runs
        over its range as `x`, and takes its quartiles elsewhere in the formula.
    cis : bool, optional
        Draw confidence intervals. By default they are drawn, except around more than five curves.
    at, weights, type, level, offset, vcov, cluster
        As in `emmeans`.
    ax, axes : matplotlib Axes, optional
        Where to draw: one, or one for each panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, emmip, lm
    >>> m = lm("breaks ~ wool * tension", data=datasets.load("warpbreaks"))
    >>> emmip(m, "wool ~ tension").axes[0].get_xlabel()
    'tension'
    """
    vcov = resolve_vcov(model, vcov, cluster)
    asked = Specs.read(formula, None, model.spec.learned.columns)
    if not asked.names:
        raise LmpyError('The plot needs a predictor for its x axis, as in "trace ~ x".')
    asked = replace(asked, names=asked.names + asked.left)
    grid = ReferenceGrid.build(model, asked.names + asked.by, at)
    names, by = asked.on(grid)
    if len(names) == len(by):
        raise LmpyError(f"{by[0]} cannot be both the x axis and the panels.")
    held = {grid.find(name) for name in at or ()}
    for name in names:
        if name not in held:
            grid = _spread_out(grid, name, along=name == names[0])
    family = marginal_means(grid, names, by, weights, offset, vcov)
    if len(family.groups) > MAX_PANELS:
        raise LmpyError(f"That is {len(family.groups):,} panels; the limit is {MAX_PANELS}.")
    report = FamilyTable(family, Settings(cis is None or bool(cis), False, level, type=type))
    along, count = grid.axes[names[0]], len(family.groups)
    named = [0 if along.is_numeric else along.size] * count
    panels = draw.panels(count, axes if ax is None else ax, share=True, names=named)
    for panel, members in zip(panels, family.groups):
        draw_means(report, panel, members, tuple(by), bool(cis), key=panel is panels[-1])
        if by:
            levels = [f"{name} = {level_names(report, [name], members[0])}" for name in by]
            draw.titles(panel, ", ".join(levels))
    return finish(panels[0], axes if ax is None else ax, cautions_among(report.notes()))


def _spread_out(grid: ReferenceGrid, name: str, along: bool) -> ReferenceGrid:
    """A covariate over its range if it is the x axis, and otherwise at its quartiles."""
    axis = grid.axes[name]
    if axis.discrete or axis.size > 1 or cells(axis.values).ndim == 2:
        return grid
    rows = grid.model.frame.positions
    x = cells(axis.observed)[rows].astype(float)
    if along:
        values = np.linspace(np.nanmin(x), np.nanmax(x), _CURVE_POINTS)
    else:
        values = np.unique(np.nanquantile(x, [0.25, 0.5, 0.75]))
    return grid.replacing(replace(axis, values=with_cells(axis.values, values)))
