"""Mark an axis with numbers, powers of ten, dates or names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from lmpy.plots.canvas.style import SMALL_SIZE
from lmpy.plots.canvas.text import PLAIN, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Which = Literal["x", "y"]

_SMALLEST_SIZE = 5.0
_LETTER = 0.62  # the usual width, in font sizes
_LONGEST = {"x": 20, "y": 36}


def _axis(ax: Axes, which: Which) -> Any:
    return ax.xaxis if which == "x" else ax.yaxis


def number_ticks(ax: Axes, which: Which) -> None:
    """Round numbers, as many as there is room for."""
    from lmpy.plots.canvas.locators import RoundNumbers  # it subclasses a matplotlib class

    _axis(ax, which).set_major_locator(RoundNumbers())


def log_scale(ax: Axes, which: Which) -> None:
    """Make an axis logarithmic, marked with plain numbers. Do this before drawing on it."""
    from matplotlib.ticker import NullLocator

    from lmpy.plots.canvas.locators import RoundPowers

    (ax.set_xscale if which == "x" else ax.set_yscale)("log")
    axis = _axis(ax, which)
    axis.set_major_locator(RoundPowers())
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

    Crowded names are turned upright, then made smaller, and only then thinned out.
    """
    names = list(names)
    places = np.arange(len(names)) if at is None else np.asarray(at)
    slot = axis_length(_axis(ax, which)) / (1.1 * max(len(names), 1))
    step = int(np.ceil(_SMALLEST_SIZE / slot))
    shown, look = shortened(names[::step], _LONGEST[which]), dict(PLAIN)
    if slot * step < SMALL_SIZE:
        look["fontsize"] = slot * step
    if which == "x":
        longest = max(map(len, shown), default=0)
        look["rotation"] = 90 if (longest + 0.5) * _LETTER * SMALL_SIZE > 1.1 * slot * step else 0
    _axis(ax, which).set_ticks(places[::step], shown, **look)


def axis_length(axis: Any) -> float:
    """In points."""
    ax = axis.axes
    return float(ax.bbox.size[int(axis is ax.yaxis)] * 72 / ax.figure.dpi)
