"""Figures and their axes, with the titles, ticks, legends, notes and labels around the marks.

Figures belong to pyplot, so `plt.show()` opens them in a script and a notebook shows them at the
end of the cell. A figure that is also the cell's value leaves pyplot then, and so appears once.
Users' text is shown as it is. Nothing here imports matplotlib until it is called, and nothing
changes rcParams.
"""

from __future__ import annotations

import itertools
import math
import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from lmpy.plots.marks import MUTED
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note, at_most, cautions_among, note_texts
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Which = Literal["x", "y"]

_TITLE_SIZE, _LABEL_SIZE, SMALL_SIZE = 10.5, 9.5, 8.0
_ALONE = (5.6, 4.0)
_IN_GRID = (4.0, 3.2)
_NAME, _BESIDE_NAMES, _WIDEST = 0.13, 0.8, 14.0  # inches
# Keywords for any matplotlib text, so that `$` never starts mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

_LINE = 48
_MOST_NOTES = 6
_LEGEND: dict[str, Any] = {
    "edgecolor": MUTED,
    "framealpha": 0.8,
    "handletextpad": 0.4,
    "columnspacing": 0.6,
}
_LEGEND_INSIDE = 6
_LEGEND_COLUMN = 18
_LEGEND_NAME = 30
_LONGEST_LABEL = 22

_SMALLEST_SIZE = 5.0
_SHORT = 5  # letters
_LETTER = 0.62  # the usual width, in font sizes
_NUMBER = {"x": 4.5, "y": 2.5}  # the room for one, in font sizes
_LONGEST_TICK = {"x": 20, "y": 36}


# Figures and axes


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

    from lmpy.plots.placement import Margins  # it subclasses a matplotlib class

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
        _restyle(ax)
    return made


def ink(ax: Axes) -> Any:
    """The colour of the axes' text, which stands out on its background."""
    return ax.xaxis.label.get_color()


def small_size(ax: Axes) -> float:
    """The size of legends and of the names of points, in proportion to the axes' own labels."""
    return float(ax.xaxis.label.get_fontsize()) * SMALL_SIZE / _LABEL_SIZE


def _restyle(ax: Axes) -> None:
    """Quieten an axes that lmpy made. The user's own keep their style and font sizes."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, length=3, labelsize=SMALL_SIZE)
    ax.title.set_fontsize(_TITLE_SIZE)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_fontsize(_LABEL_SIZE)
        axis.get_offset_text().set_fontsize(SMALL_SIZE)
    number_ticks(ax, "x")
    number_ticks(ax, "y")


def _cells(wide: list[bool], columns: int) -> list[tuple[int, Any]]:
    """Each panel's row and column. The wide ones take whole rows, under the others."""
    narrow, below = itertools.count(), itertools.count(math.ceil(wide.count(False) / columns))
    return [(next(below), slice(None)) if w else divmod(next(narrow), columns) for w in wide]


def one_of(ax: Any, axes: Any) -> Any:
    """A plot of several panels takes its axes under either name."""
    if ax is not None and axes is not None:
        raise LmpyError("Pass ax= or axes=, not both.")
    return axes if ax is None else ax


def _given(axes: Any, count: int) -> list[Axes]:
    from matplotlib.axes import Axes

    given = list(np.ravel(np.asarray(axes, dtype=object)))
    for ax in given:
        if not isinstance(ax, Axes):
            raise LmpyError(f"A plot is drawn on matplotlib Axes, not on {type(ax).__name__}.")
    if len(given) < count:
        raise LmpyError(f"This plot has {count} panels, but only {len(given)} axes were given.")
    return given[:count]


def finish(ax: Axes, given: Any = None, notes: Iterable[Note] = ()) -> Figure:
    """The figure with its notes. Axes that were `given` by the user get only the cautions."""
    _footnote(ax, notes, given)
    figure: Any = ax.figure.figure  # the second step leaves a subfigure
    figure._repr_mimebundle_ = partial(_leave_pyplot, figure)
    return figure


def _leave_pyplot(figure: Figure, **_: Any) -> None:
    """IPython calls this as it displays the figure. Returning None lets it render as usual."""
    import matplotlib.pyplot as plt

    if "inline" in plt.get_backend():
        plt.close(figure)


# Text


def _wrapped(text: Any, width: int = _LINE) -> str:
    return textwrap.fill(str(text), width, max_lines=3, placeholder=" ...")


def shortened(names: Iterable[Any], width: int) -> list[str]:
    """Names with the middle of the long ones cut out, but never so far that two look alike."""
    whole = [str(name) for name in names]
    while True:
        tail = width // 3
        cut = [
            name if len(name) <= width else f"{name[: width - tail - 1].rstrip()}…{name[-tail:]}"
            for name in whole
        ]
        if len(set(cut)) == len(set(whole)):
            return cut
        width += 4


def titles(ax: Axes, title: Any = None, x: Any = None, y: Any = None) -> None:
    """Set the title and the axis labels that are given."""
    if title is not None:
        # A fixed height spares matplotlib measuring every tick again to place the title.
        ax.set_title(_wrapped(title), fontsize=ax.title.get_fontsize(), y=1.0, **PLAIN)
    if x is not None:
        ax.set_xlabel(_wrapped(x), **PLAIN)
    if y is not None:
        ax.set_ylabel(_wrapped(y), **PLAIN)


def legend(
    ax: Axes,
    handles: Sequence[Any],
    names: Iterable[Any],
    title: Any = None,
    *,
    beside: bool = False,
    **options: Any,
) -> None:
    """A legend for these artists; a long one goes beside the axes. Options go to matplotlib."""
    if beside or (len(handles) > _LEGEND_INSIDE and "loc" not in options):
        columns = -(-len(handles) // _LEGEND_COLUMN)
        options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": columns} | options
    # matplotlib drops an entry whose name starts with "_", so the names are put in afterwards.
    options = {"fontsize": small_size(ax), **_LEGEND, **options}
    box = ax.legend(handles, ["-"] * len(handles), **options)
    box.get_frame().set_linewidth(0.4)
    for text, name in zip(box.get_texts(), shortened(names, _LEGEND_NAME)):
        text.set(text=name, **PLAIN)
    if title is not None:
        box.set_title(str(title))
        box.get_title().set(fontsize=small_size(ax), **PLAIN)


def colour_bar(ax: Axes, coloured: Any, name: Any, **options: Any) -> Axes:
    """The key to an artist that is coloured by a number. Options go to matplotlib."""
    bar = ax.figure.colorbar(coloured, ax=ax, aspect=30, fraction=0.04, pad=0.03, **options)
    bar.set_label(_wrapped(name), fontsize=ax.xaxis.label.get_fontsize(), **PLAIN)
    bar.ax.tick_params(color=MUTED, length=3, labelsize=small_size(ax))
    bar.ax.spines[:].set_visible(False)
    return bar.ax


def _footnote(ax: Axes, notes: Iterable[Note], given: Any) -> None:
    """Small print under the figure. If the user has `given` the axes, the figure is theirs, so
    only the cautions are written, and under those axes."""
    look: dict[str, Any] = {"fontsize": small_size(ax), "alpha": 0.75, **PLAIN}
    room = ax.figure.bbox if given is None else ax.bbox
    width = max(30, int(room.width / ax.figure.dpi * 120 / small_size(ax)))
    distinct = {str(note): note for note in (notes if given is None else cautions_among(notes))}
    kept = note_texts(at_most(list(distinct.values()), _MOST_NOTES))
    lines = [textwrap.fill(line, width) for line in kept]
    if not (text := "\n".join(lines)):
        return
    if given is None:
        figure: Any = ax.figure
        # The figure grows, so that the panels keep their height.
        further = text.count("\n") * 1.2 * look["fontsize"] / 72
        figure.set_figheight(figure.get_figheight() + further)
        figure.supxlabel(text, **look)
    elif earlier := [one for one in ax.texts if one.get_gid() == "cautions"]:
        # A second fit on the same axes must not write over the first one's cautions.
        said = earlier[0].get_text()
        earlier[0].set_text("\n".join([said, *(line for line in lines if line not in said)]))
    else:
        below = ("axes fraction", ax.xaxis.label)
        look |= {"ha": "center", "va": "top", "gid": "cautions"}
        ax.annotate(text, (0.5, 0), (0, -4), below, "offset points", **look)


def label_points(ax: Axes, x: Any, y: Any, names: Iterable[Any]) -> None:
    """Name each point. Labels keep clear of each other, and earlier ones get the better places.

    Each is an annotation in `ax.texts` whose `xy` is its point.
    """
    from lmpy.plots.placement import Placer  # it subclasses a matplotlib class

    placer = next((a for a in ax.artists if isinstance(a, Placer)), None)
    if placer is None:
        ax.add_artist(placer := Placer())
    texts = shortened(map(_text, names), _LONGEST_LABEL)
    for at_x, at_y, text in zip(np.asarray(x, float), np.asarray(y, float), texts):
        if np.isfinite(at_x) and np.isfinite(at_y):
            label = ax.annotate(
                text,
                (at_x, at_y),
                xytext=(0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=small_size(ax),
                in_layout=False,
                **PLAIN,
            )
            placer.labels.append(label)


def _text(name: Any) -> str:
    if isinstance(name, tuple):
        return ", ".join(map(_text, name))
    return str(name).removesuffix(" 00:00:00") if isinstance(name, datetime) else str(name)


# Ticks


def _axis(ax: Axes, which: Which) -> Any:
    return ax.xaxis if which == "x" else ax.yaxis


def number_ticks(ax: Axes, which: Which) -> None:
    """Multiples of 1, 2 or 5: as many as there is room for even if the numbers are long."""
    from matplotlib.ticker import MaxNLocator

    axis = _axis(ax, which)
    room = _length(axis) / (_NUMBER[which] * small_size(ax))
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

    axis, tz = _axis(ax, which), pd.Timestamp(0, tz=zone).tzinfo
    fewest, most = (3, 7) if _length(axis) > 160 else (1, 4)
    locator = dates.AutoDateLocator(tz, minticks=fewest, maxticks=most)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz))


def name_ticks(ax: Axes, which: Which, names: Iterable[Any], at: Any = None) -> None:
    """Put names along an axis, at 0, 1, 2, ... unless `at` says where.

    Crowded names are turned upright, set in two tiers if they are short, and made smaller. Only
    then are they thinned out.
    """
    from matplotlib.transforms import ScaledTranslation

    axis, shown = _axis(ax, which), shortened(names, _LONGEST_TICK[which])
    places = np.arange(len(shown)) if at is None else np.asarray(at)
    size = axis.get_major_ticks(1)[0].label1.get_fontsize()
    longest = max(map(len, shown), default=0)
    slot = _length(axis) / (1.1 * max(len(shown), 1))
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


def unmark(ax: Axes, which: Which) -> None:
    """Take away an axis' title and ticks, and their format: that of dates fails with no ticks."""
    _axis(ax, which).set_ticks([], labels=[])
    _axis(ax, which).set_label_text("")


def _length(axis: Any) -> float:
    """The length of an axis in points."""
    ax = axis.axes
    return float(ax.bbox.size[int(axis is ax.yaxis)] * 72 / ax.figure.dpi)
