"""The one style. Its colours are Okabe and Ito's, which colour-blind readers can tell apart.

Background and text follow the user's matplotlib theme; the marks are mid-tones that show on both
white and black.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F")
MAIN, ACCENT = PALETTE[:2]
MUTED = "#8C8C8C"
# Neither scale comes near white or black, where a point would be lost.
GRADED = ("#46327E", "#2A788E", "#35B779", "#D8C81E")
DIVERGING = (MAIN, "#D0D0D0", ACCENT)

TITLE_SIZE, LABEL_SIZE, SMALL_SIZE = 10.5, 9.5, 8.0

_MARKERS = "os^DvPX<>"
_DASHES = ("-", "--", ":", "-.")


def colour(group: int) -> str:
    """The colour of a group, counting from 0."""
    return PALETTE[group % len(PALETTE)]


def marker(group: int) -> str:
    """The marker of a group. With its colour it tells 63 groups apart."""
    return _MARKERS[group % len(_MARKERS)]


def dashes(group: int) -> str:
    """The line style of a group, which changes each time the colours run out."""
    return _DASHES[group // len(PALETTE) % len(_DASHES)]


def ink(ax: Axes) -> Any:
    """The colour of the axes' text, which stands out on its background."""
    return ax.xaxis.label.get_color()


def small_size(ax: Axes) -> float:
    """The size of legends and of the names of points, in proportion to the axes' own labels."""
    return float(ax.xaxis.label.get_fontsize()) * SMALL_SIZE / LABEL_SIZE


def restyle(ax: Axes) -> None:
    """Quieten an axes that lmpy made. The user's own keep their style and font sizes."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, length=3, labelsize=SMALL_SIZE)
    ax.title.set_fontsize(TITLE_SIZE)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_fontsize(LABEL_SIZE)
        axis.get_offset_text().set_fontsize(SMALL_SIZE)
