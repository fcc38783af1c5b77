"""Each row's influence, against its number and as bubbles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.diagnostics import deletion
from lmpy.plots import canvas, marks
from lmpy.plots.columns import PlotColumn, Rows, estimable
from lmpy.plots.diagnostic import plot
from lmpy.plots.scatter import LabelCount, Scatter, check_panels, decorate, extremes, render
from lmpy.protocol import LeastSquares, require
from lmpy.support.argument_types import Names, SeveralAxes
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.distributions import t_multiplier

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LARGEST_BUBBLE = 600.0
_MAX_BUBBLES = 200


def _by_row(rows: Rows, y: PlotColumn, id_n: LabelCount, guides: tuple[float, ...]) -> Scatter:
    marked = extremes(id_n, y.values)
    return Scatter(rows.order, y, None, rows.index, marked, y_guides=guides, stems=True)


def _high_leverage(model: LeastSquares) -> tuple[float, ...]:
    mean = model.rank / model.counts.n_obs
    return tuple(times * mean for times in (2, 3) if times * mean < 1)


def leverage(model: LeastSquares, *, id_n: LabelCount = 3, ax: Axes | None = None) -> Figure:
    """Plot each row's leverage, with lines at two and three times the mean.

    Parameters
    ----------
    model : LmResult
    id_n : int or "all"
        How many of the largest to label.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> plots.leverage(m).axes[0].texts[0].get_text()
    'Lincoln Continental'
    """
    rows = Rows.of(model, "leverage()", LeastSquares)
    hat = PlotColumn("Leverage", rows.shown(model.leverage))
    return render([_by_row(rows, hat, id_n, _high_leverage(model))], ax)


def rstudent(model: LeastSquares, *, id_n: LabelCount = 3, ax: Axes | None = None) -> Figure:
    """Plot each row's studentized residual, with lines at 2 and at the 5% Bonferroni limit.

    Parameters
    ----------
    model : LmResult
    id_n : int or "all"
        How many of the largest to label.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> plots.rstudent(m).axes[0].texts[0].get_text()
    'Fiat 128'
    """
    rows = Rows.of(model, "rstudent()", LeastSquares)
    y = rows.residuals("studentized")
    limit = t_multiplier(1 - 0.05 / np.count_nonzero(~np.isnan(y.values)), model.df_residual - 1)
    return render([_by_row(rows, y, id_n, (-limit, -2, 2, limit))], ax, rows.notes)


def cooks_distance(model: LeastSquares, *, id_n: LabelCount = 3, ax: Axes | None = None) -> Figure:
    """Plot each row's Cook's distance: the fourth panel of `plot`.

    Parameters
    ----------
    model : LmResult
    id_n : int or "all"
        How many of the largest to label.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> plots.cooks_distance(m).axes[0].texts[0].get_text()
    'Chrysler Imperial'
    """
    return plot(
        require(model, LeastSquares, "cooks_distance()"), 4, id_n=id_n, sub_caption="", ax=ax
    )


def dfbetas(
    model: LeastSquares,
    parm: Names | None = None,
    *,
    scaled: bool = True,
    id_n: LabelCount = 3,
    ax: Axes | None = None,
    axes: SeveralAxes | None = None,
) -> Figure:
    """Plot each row's effect on a coefficient: the estimate less that without the row.

    Parameters
    ----------
    model : LmResult
    parm : str or list of str, optional
        The coefficients, a panel for each. All but the intercept by default.
    scaled : bool
        In standard errors, with lines at 2 / sqrt(n); or else in the coefficient's own units.
    id_n : int or "all"
        How many of the largest to label.
    ax, axes : Axes or sequence of Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("mpg ~ wt + hp", data=datasets.load("mtcars"))
    >>> plots.dfbetas(m, "hp").axes[0].texts[0].get_text()
    'Maserati Bora'
    """
    rows = Rows.of(model, "dfbetas()", LeastSquares)
    places = estimable(model, parm)
    check_panels(len(places), "parm")
    if scaled:
        rows.scaled_fit("dfbetas()", deleted=True)
    cut = 2 / np.sqrt(model.counts.n_obs)
    scatters = []
    for place in places:
        changes = deletion.coefficient_changes(model, np.array([place]), scaled)[:, 0]
        changes[model.leverage == 1] = np.nan
        y = PlotColumn("Change in standard errors" if scaled else "Change", rows.shown(changes))
        scatters.append(_by_row(rows, y, id_n, (-cut, cut) if scaled else ()))
        scatters[-1].title = model.spec.names[model.factorization.kept[place]]
    rows.note_leverage_one(model)
    return render(scatters, canvas.one_of(ax, axes), rows.notes)


def sigma(model: LeastSquares, *, id_n: LabelCount = 3, ax: Axes | None = None) -> Figure:
    """Plot the residual standard error of the fit without each row, with a line at the model's.

    Parameters
    ----------
    model : LmResult
    id_n : int or "all"
        How many of the rows that change it most to label.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> plots.sigma(m).axes[0].texts[0].get_text()
    'Fiat 128'
    """
    rows = Rows.of(model, "sigma()", LeastSquares)
    deleted = deletion.deleted_sigmas(rows.scaled_fit("sigma()", deleted=True))
    y = PlotColumn(
        "Sigma without the row", rows.shown(np.where(model.leverage < 1, deleted, np.nan))
    )
    whole = float(np.sqrt(model.variance))
    marked = extremes(id_n, y.values - whole)
    scatter = Scatter(rows.order, y, None, rows.index, marked, y_guides=(whole,))
    return render([scatter], ax, rows.notes)


@one_call
def influence(model: LeastSquares, *, id_n: LabelCount = 2, ax: Axes | None = None) -> Figure:
    """Plot studentized residuals against leverage, as bubbles whose area is Cook's distance.

    Parameters
    ----------
    model : LmResult
    id_n : int or "all"
        How many rows to label for each of the three measures.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> [text.get_text() for text in plots.influence(m, id_n=1).axes[0].texts]
    ['Chrysler Imperial', 'Fiat 128', 'Lincoln Continental']
    """
    rows = Rows.of(model, "influence()", LeastSquares)
    y = rows.residuals("studentized")
    cook = rows.shown(deletion.cook_distances(model))
    x = PlotColumn("Leverage", np.where(np.isnan(y.values), np.nan, rows.shown(model.leverage)))
    largest = float(np.nan_to_num(cook).max())
    title = f"Area is Cook's distance, at most {largest:.2g}"
    scatter = Scatter(x, y, title, rows.index, extremes(id_n, cook, y.values, x.values))
    scatter.x_guides, scatter.y_guides = _high_leverage(model), (-2, 0, 2)
    panel = canvas.panel(ax)
    _bubbles(panel, x.values, y.values, cook / (largest or 1.0))
    decorate(panel, scatter)
    return canvas.finish(panel, ax, rows.notes)


def _bubbles(ax: Axes, x: Array, y: Array, shares: Array) -> None:
    """A dot for each row, so that none vanishes, and a bubble around it or around the largest."""
    shown = np.flatnonzero(np.isfinite(y * shares))
    if len(shown) > marks.MAX_POINTS:
        shown = extremes(_MAX_BUBBLES, shares)
    marks.points(ax, x, y, s=4)
    look: dict[str, Any] = {
        "facecolor": (marks.ACCENT, 0.12),
        "edgecolor": (marks.ACCENT, 0.7),
        "linewidths": 0.7,
    }
    ax.scatter(x[shown], y[shown], _LARGEST_BUBBLE * shares[shown], gid="bubbles", **look)
    ax.set_xmargin(0.08)
