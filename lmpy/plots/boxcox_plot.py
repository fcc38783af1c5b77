"""The profile likelihood of the Box-Cox power."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.diagnostics.boxcox import BoxCox
from lmpy.diagnostics.boxcox import boxcox as profile_of
from lmpy.plots import canvas as draw
from lmpy.protocol import LeastSquares, require
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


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
    panel = draw.panel(ax)
    draw.line(panel, profile.index, profile, color=draw.MAIN, gid="profile")
    draw.guide(panel, x=best, y=model.cutoff(level))
    left, right = np.where(np.isfinite([lower, upper]), [lower, upper], panel.get_xlim())
    panel.axvspan(left, right, color=draw.ACCENT, alpha=0.15, linewidth=0)
    title = f"λ = {best:.3g}, {100 * level:g}% interval {lower:.3g} to {upper:.3g}"
    draw.titles(panel, title, "λ", "Log-likelihood")
    return draw.figure_of(panel)
