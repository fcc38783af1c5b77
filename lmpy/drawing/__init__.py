"""What every plot is built from: figures, one style, text, point labels and marks.

Nothing here imports matplotlib until it is called, and nothing changes rcParams.
"""

from lmpy.drawing.figures import figure_of, panel, panels
from lmpy.drawing.labels import label_points
from lmpy.drawing.marks import band, graded_points, grouped_points, guide, line, points, stems
from lmpy.drawing.style import ACCENT, MAIN, MUTED, PALETTE, colour, dashes, ink, marker
from lmpy.drawing.text import PLAIN, colour_bar, footnote, legend, name_ticks, titles

__all__ = [
    "ACCENT",
    "MAIN",
    "MUTED",
    "PALETTE",
    "PLAIN",
    "band",
    "colour",
    "colour_bar",
    "dashes",
    "figure_of",
    "footnote",
    "graded_points",
    "grouped_points",
    "guide",
    "ink",
    "label_points",
    "legend",
    "line",
    "marker",
    "name_ticks",
    "panel",
    "panels",
    "points",
    "stems",
    "titles",
]
