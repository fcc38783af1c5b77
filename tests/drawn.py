"""What a plot drew, read back from its axes."""

import io

import numpy as np
from matplotlib.collections import LineCollection, PathCollection


def points(ax):
    """The markers' places, or the tops of the stems."""
    first = next(c for c in ax.collections if isinstance(c, PathCollection | LineCollection))
    if isinstance(first, LineCollection):
        return np.array([segment[1] for segment in first.get_segments()])
    return np.asarray(first.get_offsets())


def lines(ax, role):
    """The vertices of each line that has this role."""
    return [line.get_xydata() for line in ax.lines if line.get_gid() == role]


def labels(ax):
    """The names beside points."""
    return [text.get_text() for text in ax.texts if text.get_gid() != "contour"]


def band(ax, role, x):
    """The lower and upper limits of the last band with this role, at one of its x."""
    outline = [c for c in ax.collections if c.get_gid() == role][-1].get_paths()[0].vertices
    heights = outline[outline[:, 0] == x, 1]
    return heights.min(), heights.max()


def rendered(figure, format="png"):
    """The bytes of the saved figure."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, dpi=50)
    return buffer.getvalue()


def drawn_ticks(axis):
    """The labels of the ticks in view. matplotlib keeps others that it never draws."""
    (low, high), along = sorted(axis.get_view_interval()), int(axis is axis.axes.yaxis)
    return [one for one in axis.get_majorticklabels() if low <= one.get_position()[along] <= high]
