"""The plot of a bootstrap."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.plots import canvas as draw
from lmpy.plots.render import finish
from lmpy.resampling.intervals import IntervalType, type_name
from lmpy.resampling.result import Bootstrap
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_BINS = 60
_MAX_PANELS = 12


def histogram(values: Array) -> tuple[Array, Array]:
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
    replicates, estimate, axes = boot.replicates, boot.estimate, axes if ax is None else ax
    varied = boot.se.dropna().index
    limits = boot.confint(list(varied[:_MAX_PANELS]) if parm is None else parm, level, type)
    hidden = len(varied) - len(limits) if parm is None else 0
    label = f"{100 * level:g}% {type_name(type, boot.run)} interval"
    if not len(limits):
        raise LmpyError("The bootstrap has no replicates to plot.")
    panels = draw.panels(len(limits), axes)
    for ax, (name, ends) in zip(panels, limits.iterrows()):
        ax.stairs(*histogram(replicates[name].to_numpy()), fill=True, color=draw.MAIN, alpha=0.45)
        centre = ax.axvline(estimate[name], color=draw.ACCENT, linewidth=1.5)
        marks = [ax.axvline(end, color=draw.ACCENT, linewidth=1, linestyle="--") for end in ends]
        draw.titles(ax, x=name, y="Density")
        if ax is panels[0]:
            ax.margins(y=0.25)
            draw.legend(
                ax, [centre, marks[0]], ["estimate", label], loc="upper right", framealpha=1
            )
    cut = [f"{hidden:,} more are not shown; choose them with parm=."] * bool(hidden)
    return finish(panels[0], axes, [*cut, *limits.cautions])
