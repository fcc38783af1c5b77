"""What every plot is built from: figures, one style, text, point labels and marks.

Nothing here imports matplotlib until it is called, and nothing changes rcParams.
"""

from lmpy.plots.canvas.figures import figure_of, panel, panels
from lmpy.plots.canvas.marks import (
    MAX_BANDS,
    band,
    graded_points,
    grouped_points,
    guide,
    intervals,
    line,
    points,
    stems,
)
from lmpy.plots.canvas.style import ACCENT, MAIN, MUTED, PALETTE, colour, dashes, ink, marker
from lmpy.plots.canvas.text import PLAIN, colour_bar, footnote, label_points, legend, titles
from lmpy.plots.canvas.ticks import date_ticks, log_scale, name_ticks, number_ticks

__all__ = [
    "ACCENT",
    "MAIN",
    "MAX_BANDS",
    "MUTED",
    "PALETTE",
    "PLAIN",
    "band",
    "colour",
    "colour_bar",
    "dashes",
    "date_ticks",
    "figure_of",
    "footnote",
    "graded_points",
    "grouped_points",
    "guide",
    "ink",
    "intervals",
    "label_points",
    "legend",
    "line",
    "log_scale",
    "marker",
    "name_ticks",
    "number_ticks",
    "panel",
    "panels",
    "points",
    "stems",
    "titles",
]
