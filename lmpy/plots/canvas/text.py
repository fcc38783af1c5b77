"""Titles, ticks, legends, notes and points' names, in which users' text is shown as it is."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.plots.canvas.style import MUTED, small_size
from lmpy.support.cautions import Note, cautions_among, note_texts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
_LONGEST = 22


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


def footnote(ax: Axes, notes: Iterable[Note], given: Any = None) -> None:
    """Small print under the figure. If the user has `given` the axes, the figure is theirs, so
    only the cautions are written, and under those axes."""
    look: dict[str, Any] = {"fontsize": small_size(ax), "alpha": 0.75, **PLAIN}
    room = ax.figure.bbox if given is None else ax.bbox
    width = max(30, int(room.width / ax.figure.dpi * 120 / small_size(ax)))
    lines = note_texts(notes if given is None else cautions_among(notes))
    if not (text := "\n".join(textwrap.fill(line, width) for line in lines[:_MOST_NOTES])):
        return
    if given is None:
        figure: Any = ax.figure
        # The figure grows, so that the panels keep their height.
        further = text.count("\n") * 1.2 * look["fontsize"] / 72
        figure.set_figheight(figure.get_figheight() + further)
        figure.supxlabel(text, **look)
    else:
        below = ("axes fraction", ax.xaxis.label)
        ax.annotate(text, (0.5, 0), (0, -4), below, "offset points", ha="center", va="top", **look)


def label_points(ax: Axes, x: Any, y: Any, names: Iterable[Any]) -> None:
    """Name each point. Labels keep clear of each other, and earlier ones get the better places.

    Each is an annotation in `ax.texts` whose `xy` is its point.
    """
    from lmpy.plots.canvas.placement import Placer  # it subclasses a matplotlib class

    placer = next((a for a in ax.artists if isinstance(a, Placer)), None)
    if placer is None:
        ax.add_artist(placer := Placer())
    texts = shortened(map(_text, names), _LONGEST)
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
