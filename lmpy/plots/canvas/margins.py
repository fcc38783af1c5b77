"""Fit a figure's margins to its text, in the same pass that draws it.

Any of matplotlib's layout engines makes `savefig` draw twice, and its constrained one measures
every tick several times more. This artist draws nothing: it comes first, and measures once.
"""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D

from lmpy.plots.canvas.locators import RoundNumbers
from lmpy.support.arrays import Array

# In points. Boxes and overhangs are arrays of left, bottom, right and top.
_EDGE, _BETWEEN = 4.0, 9.0
_OUTWARD = np.array([-1, -1, 1, 1])
_USUAL_OVERHANG = np.array([38.0, 30, 4, 16])
_LEAST_SHARE = 0.2
_ROUNDS = 3
_SETTINGS = ("left", "bottom", "right", "top", "wspace", "hspace")


class Margins(Artist):
    """Sets the figure's subplot parameters, until the user sets them or chooses a layout engine."""

    zorder = -np.inf

    def __init__(self, axes: list[Axes]) -> None:
        super().__init__()
        self.set_in_layout(False)
        figure: Any = axes[0].figure
        self.set_figure(figure)
        self._shifts = {ax: (Affine2D(), Affine2D()) for ax in axes}
        for ax, (down, left) in self._shifts.items():
            ax.xaxis.set_label_coords(0.5, 0, ax.transAxes + down)
            ax.yaxis.set_label_coords(0, 0.5, ax.transAxes + left)
        self._grid = _cell(axes[0]).get_gridspec()
        self._adjust(dict.fromkeys(axes, _USUAL_OVERHANG), np.zeros(4), figure.dpi / 72)

    def draw(self, renderer: Any) -> None:
        # New margins may leave room for other ticks, which need other margins.
        for _ in range(_ROUNDS):
            before = self._ticks()
            self._fit(renderer)
            if self._ticks() == before:
                break

    def _ticks(self) -> list[list[float]]:
        kept = (ax for ax in self._shifts if ax.figure is not None)  # some may have been removed
        return [list(axis.get_majorticklocs()) for ax in kept for axis in (ax.xaxis, ax.yaxis)]

    def _fit(self, renderer: Any) -> None:
        figure: Any = self.figure
        scale, overhangs = renderer.points_to_pixels(1.0), {}
        for ax in figure.axes:
            cell = _cell(ax)
            if ax.get_visible() and cell is not None and cell.get_gridspec() is self._grid:
                inner = cell.get_position(figure).transformed(figure.transFigure).extents
                beyond = _OUTWARD * (self._extent(ax, renderer) - inner)
                overhangs[ax] = np.maximum(beyond, 0) / scale
        if overhangs and figure.get_layout_engine() is None and self._current() == self._chosen:
            self._adjust(overhangs, _captions(figure, renderer) / scale, scale)

    def _current(self) -> list[float]:
        figure: Any = self.figure
        return [getattr(figure.subplotpars, name) for name in _SETTINGS]

    def _extent(self, ax: Any, renderer: Any) -> Array:
        """The box around an axes and its text. Its labels are put just beyond its ticks."""
        if ax not in self._shifts:  # such as a colour bar
            return np.asarray(ax.get_tightbbox(renderer).extents)
        frame, scale = ax.bbox.extents, renderer.points_to_pixels(1.0)
        boxes = [frame]
        for side, axis, shift in zip((1, 0), (ax.xaxis, ax.yaxis), self._shifts[ax]):
            ticks = _union([frame, *_tick_boxes(axis, renderer)])
            side += 2 * (axis.get_label_position() in ("top", "right"))
            move = np.zeros(2)
            move[side % 2] = ticks[side] - frame[side % 2] + _OUTWARD[side] * axis.labelpad * scale
            shift.clear().translate(*move)
            boxes.append(ticks)
        legend = ax.get_legend()
        beside = legend is not None and legend.get_bbox_to_anchor() is not ax.bbox
        offsets = [axis.get_offset_text() for axis in (ax.xaxis, ax.yaxis)]
        texts = [ax.xaxis.label, ax.yaxis.label, ax.title, *ax.texts]
        others = [t for t in texts if t.get_text()] + [legend] * beside
        boxes += [
            other.get_window_extent(renderer).extents
            for other in others
            if other.get_visible() and other.get_in_layout()
        ]
        # A multiplier such as 1e6, or a title at one side, takes a line of its own.
        x_line, y_line = (
            1.5 * scale * text.get_fontsize() * bool(axis.get_major_formatter().get_offset())
            for text, axis in zip(offsets, (ax.xaxis, ax.yaxis))
        )
        if ax.get_title("left") or ax.get_title("right"):
            y_line = 20 * scale
        return _union([*boxes, boxes[1] - [0, x_line, 0, 0], frame + [0, 0, 0, y_line]])

    def _adjust(self, overhangs: dict[Any, Array], captions: Array, scale: float) -> None:
        figure: Any = self.figure
        rows, columns = self._grid.get_geometry()
        # What reaches into each gap from before and after it: rightwards, and downwards.
        across, down = np.zeros((2, columns + 1)), np.zeros((2, rows + 1))
        starts = {(_cell(ax).rowspan.start, _cell(ax).colspan.start) for ax in overhangs}
        for ax, (left, bottom, right, top) in overhangs.items():
            wide, tall = _cell(ax).colspan, _cell(ax).rowspan
            if wide.stop < columns and (tall.start, wide.stop) not in starts:
                right = 0  # the next cell is empty
            np.maximum.at(across, ([1, 0], [wide.start, wide.stop]), [left, right])
            np.maximum.at(down, ([1, 0], [tall.start, tall.stop]), [top, bottom])
        # The figure's own box is cropped while it is saved with bbox_inches="tight".
        width, height = np.ptp(figure.transFigure.transform([(0, 0), (1, 1)]), axis=0) / scale
        left, right, wspace = _shares(across.sum(axis=0), captions[[0, 2]], width)
        top, bottom, hspace = _shares(down.sum(axis=0), captions[[3, 1]], height)
        self._chosen = [left, bottom, 1 - right, 1 - top, wspace, hspace]
        if not np.allclose(self._chosen, self._current(), rtol=0, atol=1e-6):
            figure.subplots_adjust(*self._chosen)
        self._chosen = self._current()


def _cell(ax: Any) -> Any:
    place = ax.get_subplotspec()
    return None if place is None else place.get_topmost_subplotspec()


def _union(boxes: list[Array]) -> Array:
    return np.asarray(_OUTWARD * (_OUTWARD * np.array(boxes)).max(axis=0))


def _tick_boxes(axis: Any, renderer: Any) -> list[Array]:
    labels = axis.get_majorticklabels() if axis.get_visible() else []
    if isinstance(axis.get_major_locator(), RoundNumbers):
        labels = labels[:1] + labels[1:][-1:]  # the numbers at the ends are the longest
    else:
        low, high = sorted(axis.get_view_interval())
        along = axis is axis.axes.yaxis
        labels = [label for label in labels if low <= label.get_position()[along] <= high]
    return [label.get_window_extent(renderer).extents for label in labels]


def _captions(figure: Any, renderer: Any) -> Array:
    """The room that the figure's own title and labels take at each edge, in pixels."""
    whole, room = figure.transFigure.transform([(0, 0), (1, 1)]).ravel(), np.zeros(4)
    sides = {figure.get_supylabel(): 0, figure.get_supxlabel(): 1, figure.get_suptitle(): 3}
    for text in figure.texts:
        if text.get_text() and (side := sides.get(text.get_text())) is not None:
            room[side] = abs(text.get_window_extent(renderer).extents[side - 2] - whole[side])
    return room


def _shares(gaps: Array, captions: Array, length: float) -> tuple[float, float, float]:
    """The two margins as shares of the length, and the gap between panels as a share of one."""
    count = len(gaps) - 1
    first, last = gaps[[0, -1]] + captions + _EDGE
    between = gaps[1:-1].max(initial=0) + _BETWEEN
    taken = first + last + (count - 1) * between
    squeeze = min(1.0, (1 - _LEAST_SHARE) * length / taken)
    panel = (length - squeeze * taken) / count
    return squeeze * first / length, squeeze * last / length, squeeze * between / panel
