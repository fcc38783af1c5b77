"""Mark an axis with numbers, powers of ten, dates or names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from lmpy.plots.canvas.style import small_size
from lmpy.plots.canvas.text import PLAIN, shortened
from lmpy.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Which = Literal["x", "y"]

_SMALLEST_SIZE = 5.0
_SHORT = 5  # letters
_LETTER = 0.62  # the usual width, in font sizes
_NUMBER = {"x": 4.5, "y": 2.5}  # the room for one, in font sizes
_LONGEST = {"x": 20, "y": 36}


def _axis(ax: Axes, which: Which) -> Any:
    return ax.xaxis if which == "x" else ax.yaxis


def number_ticks(ax: Axes, which: Which) -> None:
    """Multiples of 1, 2 or 5: as many as there is room for even if the numbers are long."""
    from matplotlib.ticker import MaxNLocator

    axis = _axis(ax, which)
    room = axis_length(axis) / (_NUMBER[which] * small_size(ax))
    axis.set_major_locator(MaxNLocator(int(np.clip(room, 2, 8)), steps=[1, 2, 5, 10]))
    if which == "x" and room < 2.5:
        axis.set_tick_params(labelrotation=90)


def log_scale(ax: Axes, which: Which, values: Array) -> None:
    """Make an axis logarithmic, marked with plain numbers. Do this before drawing the values."""
    from matplotlib.ticker import LogLocator, NullLocator

    (ax.set_xscale if which == "x" else ax.set_yscale)("log")
    axis, decades = _axis(ax, which), np.log10(np.nanmax(values) / np.nanmin(values))
    if decades < 1:
        number_ticks(ax, which)
    else:
        leads = (1, 2, 5) if decades < 2.5 else (1, 3) if decades < 3.5 else (1,)
        axis.set_major_locator(LogLocator(subs=leads))
    axis.set_major_formatter(_plain_number)
    axis.set_minor_locator(NullLocator())


def _plain_number(value: float, _: Any) -> str:
    return f"{value:,.12g}"


def date_ticks(ax: Axes, which: Which, zone: str) -> None:
    """Dates in a time zone, for values in days since 1970."""
    from matplotlib import dates

    tz = pd.Timestamp(0, tz=zone).tzinfo
    fewest, most = (3, 7) if axis_length(_axis(ax, which)) > 160 else (1, 4)
    locator = dates.AutoDateLocator(tz, minticks=fewest, maxticks=most)
    _axis(ax, which).set_major_locator(locator)
    _axis(ax, which).set_major_formatter(dates.ConciseDateFormatter(locator, tz))


def name_ticks(ax: Axes, which: Which, names: Iterable[Any], at: Any = None) -> None:
    """Put names along an axis, at 0, 1, 2, ... unless `at` says where.

    Crowded names are turned upright, set in two tiers if they are short, and made smaller. Only
    then are they thinned out.
    """
    from matplotlib.transforms import ScaledTranslation

    axis, shown = _axis(ax, which), shortened(names, _LONGEST[which])
    places = np.arange(len(shown)) if at is None else np.asarray(at)
    size, longest = (
        axis.get_major_ticks(1)[0].label1.get_fontsize(),
        max(map(len, shown), default=0),
    )
    slot = axis_length(axis) / (1.1 * max(len(shown), 1))
    upright = which == "x" and (longest + 0.5) * _LETTER * size > 1.1 * slot
    tiers = 2 if upright and slot < _SMALLEST_SIZE + 1 and longest <= _SHORT else 1
    step = int(np.ceil(_SMALLEST_SIZE / (tiers * slot)))
    size = min(size, tiers * step * slot)
    ticks = axis.set_ticks(
        places[::step], shown[::step], fontsize=size, rotation=90 * upright, **PLAIN
    )
    for tick in ticks[1::2] if tiers == 2 else ():
        lower = ScaledTranslation(
            0, -(longest + 1) * _LETTER * size / 72, ax.figure.dpi_scale_trans
        )
        tick.label1.set_transform(tick.label1.get_transform() + lower)


def axis_length(axis: Any) -> float:
    """The length of an axis in points."""
    ax = axis.axes
    return float(ax.bbox.size[int(axis is ax.yaxis)] * 72 / ax.figure.dpi)
