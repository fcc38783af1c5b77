"""The plots of a Box-Cox profile, a bootstrap, a smoother, the best subsets and a path."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.diagnostics.boxcox import BoxCox
from lmpy.diagnostics.boxcox import boxcox as profile_of
from lmpy.plots import canvas, marks
from lmpy.plots.columns import PlotColumn, as_column
from lmpy.plots.scatter import DrawnLine, Scatter, render, spline_curve, thinned
from lmpy.printing.numbers import format_numbers
from lmpy.protocol import LeastSquares, require
from lmpy.resampling.intervals import IntervalType, type_name
from lmpy.resampling.result import Bootstrap
from lmpy.selection.subsets import CRITERIA, Subsets
from lmpy.smoothers.lowess import Lowess
from lmpy.smoothers.points import Observations
from lmpy.smoothers.spline import SmoothSpline
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_BINS = 60
_MAX_PANELS = 12
_MAX_NAMED = 12
_MAX_MARKED = 25


def boxcox(
    model: Any, lambdas: Any = None, *, level: float = 0.95, ax: Axes | None = None
) -> Figure:
    """Plot the Box-Cox profile log-likelihood, with the best power and its interval.

    Parameters
    ----------
    model : LmResult, or the result of `lmpy.boxcox`
    lambdas : array_like, optional
        Where to evaluate a model's profile; from -2 to 2 by default.
    level : float
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("breaks ~ wool * tension", data=datasets.load("warpbreaks"))
    >>> plots.boxcox(m).axes[0].get_title()
    'λ = -0.0333, 95% interval -0.574 to 0.498'
    """
    if not isinstance(model, BoxCox):
        model = profile_of(require(model, LeastSquares, "boxcox()"), lambdas)
    elif lambdas is not None:
        raise LmpyError("lambdas= needs a model; this profile already has its own.")
    profile, best, (lower, upper) = model.profile.sort_index(), model.lambda_, model.confint(level)
    panel = canvas.panel(ax)
    marks.line(panel, profile.index, profile, color=marks.MAIN, gid="profile")
    marks.guide(panel, x=best, y=model.cutoff(level))
    left, right = np.where(np.isfinite([lower, upper]), [lower, upper], panel.get_xlim())
    panel.axvspan(left, right, color=marks.ACCENT, alpha=0.15, linewidth=0)
    title = f"λ = {best:.3g}, {100 * level:g}% interval {lower:.3g} to {upper:.3g}"
    canvas.titles(panel, title, "λ", "Log-likelihood")
    return canvas.finish(panel)


def _density(values: Array) -> tuple[Array, Array]:
    """The density and bin edges of the finite values."""
    known = values[np.isfinite(values)]
    if not len(known):
        return np.zeros(1), np.array([0.0, 1.0])
    low, high = known.min(), known.max()
    margin = 1e-9 * max(abs(low), abs(high)) or 0.5  # replicates may be equal but for rounding
    bins = int(np.clip(2 * len(known) ** (1 / 3), 5, _MAX_BINS))
    return np.histogram(known, bins, (low - margin, high + margin), density=True)


def draw_replicates(
    boot: Bootstrap,
    parm: Any = None,
    *,
    level: float = 0.95,
    type: IntervalType | None = None,
    ax: Any = None,
    axes: Any = None,
) -> Figure:
    """A histogram of each value's replicates, with its estimate and interval."""
    replicates, estimate, axes = boot.replicates, boot.estimate, canvas.one_of(ax, axes)
    varied = boot.se.dropna().index
    limits = boot.confint(list(varied[:_MAX_PANELS]) if parm is None else parm, level, type)
    hidden = len(varied) - len(limits) if parm is None else 0
    label = f"{100 * level:g}% {type_name(type, boot.run)} interval"
    if not len(limits):
        raise LmpyError("The bootstrap has no replicates to plot.")
    panels = canvas.panels(len(limits), axes)
    for ax, (name, ends) in zip(panels, limits.iterrows()):
        ax.stairs(*_density(replicates[name].to_numpy()), fill=True, color=marks.MAIN, alpha=0.45)
        centre = ax.axvline(estimate[name], color=marks.ACCENT, linewidth=1.5)
        bounds = [ax.axvline(end, color=marks.ACCENT, linewidth=1, linestyle="--") for end in ends]
        canvas.titles(ax, x=name, y="Density")
        if ax is panels[0]:
            ax.margins(y=0.25)
            canvas.legend(
                ax, [centre, bounds[0]], ["estimate", label], loc="upper right", framealpha=1
            )
    cut = [f"{hidden:,} more are not shown; choose them with parm=."] * bool(hidden)
    return canvas.finish(panels[0], axes, [*cut, *limits.cautions])


def draw_spline(spline: SmoothSpline, ax: Axes | None = None) -> Figure:
    """The points and the spline, with its degrees of freedom."""
    title = f"Smoothing spline, {spline.df:.3g} degrees of freedom"
    return _draw_smoother(spline._observations, *spline_curve(spline), title, ax)


def draw_lowess(smooth: Lowess, ax: Axes | None = None) -> Figure:
    """The points and the local lines' curve."""
    return _draw_smoother(smooth._observations, *thinned(*smooth._vertices), "Lowess", ax)


def _draw_smoother(
    given: Observations, at: Array, fit: Array, title: str, ax: Axes | None
) -> Figure:
    x, along = (as_column(given.names[0], given.x_type.counted(one)) for one in (given.x, at))
    y = PlotColumn(given.names[1], given.y)
    return render([Scatter(x, y, title, smooths=[DrawnLine(along.values, fit)])], ax)


def draw_subsets(found: Subsets, ax: Axes | None = None, *, scale: str = "bic") -> Figure:
    """A row for each subset, the best on top."""
    from matplotlib.colors import to_rgb

    order, names = found.ranking(scale)[::-1], list(found.full.spec.names)
    size = max(5.6, 1.5 + 0.2 * len(names)), max(4.0, 1.5 + 0.17 * len(order))
    ax = canvas.panel(ax, size=size)
    pixels = np.empty((len(order), len(names), 4))
    pixels[..., :3] = to_rgb(marks.MAIN)
    pixels[..., 3] = found.members[order] * np.linspace(1, 0.3, len(order))[::-1, None]
    edges = np.arange(len(names) + 1) - 0.5, np.arange(len(order) + 1) - 0.5
    ax.pcolormesh(*edges, pixels, edgecolors=ax.get_facecolor(), linewidth=0.5)
    canvas.name_ticks(ax, "x", names)
    canvas.name_ticks(ax, "y", format_numbers(found.criteria[scale][order], 3))
    response = found.full.spec.terms.variables[0].text
    canvas.titles(ax, f"Best subsets for {response}", y=CRITERIA[scale][0])
    return canvas.finish(ax)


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
    axes = canvas.panels(len(panels), ax, size=(5.6, 4.0))
    for curves, one in zip(panels, axes):
        if steps.dtype.kind == "i":
            one.locator_params(axis="x", integer=True)
        elif steps.min() > 0:
            canvas.log_scale(one, "x", steps.to_numpy())
        _draw_curves(curves, steps.to_numpy(), one)
        marks.guide(one, x=chosen, y=0 if curves.names else None)
        canvas.titles(one, curves.title, x=steps.name, y=curves.label)
    return canvas.finish(axes[0])


def _draw_curves(curves: Curves, steps: Array, ax: Axes) -> None:
    order = steps.argsort()
    x, values = steps[order], curves.values[order]
    dots: dict[str, Any] = {"marker": "o", "markersize": 3} if len(x) <= _MAX_MARKED else {}
    # Of many curves, only those that go furthest from zero get a colour and a name.
    named = np.sort(np.argsort(-np.abs(values).max(axis=0), kind="stable")[:_MAX_NAMED])
    lines = [
        marks.line(ax, x, values[:, j], color=marks.colour(i), linestyle=marks.dashes(i), **dots)
        for i, j in enumerate(named)
    ]
    ax.plot(x, np.delete(values, named, axis=1), color=marks.MUTED, linewidth=0.5, zorder=1)
    if curves.errors is not None:
        marks.band(ax, x, values[:, 0] - curves.errors[order], values[:, 0] + curves.errors[order])
    if curves.names:
        canvas.legend(ax, lines, [curves.names[j] for j in named])
