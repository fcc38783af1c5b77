"""Choose a figure's margins, and where its point labels go.

Only at drawing time are the sizes of the axes and the text known, so the choices are made then.
So labels stay apart when a figure is resized or zoomed.
Each label in turn takes the cheapest of the places on some rings around its point.
"""

import heapq
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.path import Path
from matplotlib.text import Annotation
from matplotlib.transforms import Affine2D

from lmpy.plots.marks import MUTED
from lmpy.support.arrays import Array

# Distances are in points. The sides come first, since a label reads best there.
_GAPS = np.array([4.0, 10, 17, 25, 34, 44, 56, 70, 86, 104, 124])
_ANGLES = np.radians([0, 180, 90, 270, 45, 135, 315, 225, 20, 160, 340, 200, 70, 110, 290, 250])
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_TO_EDGE = _DIRECTIONS / np.abs(_DIRECTIONS).max(axis=1, keepdims=True)
# A place costs at least its gap, so outer rings are tried only while they could win.
_RINGS = (_GAPS[:1], _GAPS[1:4], _GAPS[4:])
_PADDING = 1.0
_MAX_MARKERS, _SQUARES = 500, 60
_MARKER_RADIUS, _STROKE_RADIUS = 2.0, 0.5
_MAX_OBSTACLES, _MAX_NEAR, _MAX_STEMS, _STEPS = 2000, 20, 80, 80
_ALONG_LEADER = np.linspace(0.05, 0.9, 18)[:, None]
_COST_OF_TEXT, _COST_OF_LEAVING, _COST_OF_CROSSING = 1e6, 1e4, 30.0
_COST_OF_MARKER, _COST_OF_DOUBT, _COST_OF_STROKE = 45.0, 50.0, 16.0
_SETTINGS = ("left", "bottom", "right", "top", "wspace", "hspace")


class Placer(Artist):
    """Moves its labels just before they are drawn, and itself draws only their leaders."""

    zorder = 2.9  # above the marks, and before any text

    def __init__(self) -> None:
        super().__init__()
        self.labels: list[Annotation] = []
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        scale = renderer.points_to_pixels(1.0)
        self.labels = [label for label in self.labels if label.axes is ax]  # not those removed
        points = ax.transData.transform(np.reshape([a.xy for a in self.labels], (-1, 2))) / scale
        others = [text for text in ax.texts if text not in self.labels]
        others += [ax.get_legend()] if ax.get_legend() else []
        room = _Room(
            ax.bbox.extents / scale,
            np.vstack([_markers(ax) / scale, points]),
            _boxes(_sample(_strokes(ax)) / scale, _STROKE_RADIUS),
            np.reshape([o.get_window_extent(renderer).extents / scale for o in others], (-1, 4)),
        )
        in_view = _overlaps(_boxes(points, 1e-6), room.frame[None]) > 0
        for label, is_seen in zip(self.labels, in_view):
            label.set_annotation_clip(not is_seen)  # which spares matplotlib asking for each
        sizes = [label.get_window_extent(renderer).size for label in self.labels]
        seen, halves = np.flatnonzero(in_view), np.reshape(sizes, (-1, 2)) / scale / 2 + _PADDING
        leaders = []
        for i, place in zip(seen, _arrange(room, points[seen], halves[seen])):
            self.labels[i].xyann = place.offset
            if place.needs_leader and self.labels[i].get_visible():
                leaders.append(points[i] + _leader(np.array(place.offset), halves[i]))
        if leaders:
            pen = renderer.new_gc()
            pen.set_foreground(MUTED)
            pen.set_linewidth(0.5)
            path = Path(np.vstack(leaders), [Path.MOVETO, Path.LINETO] * len(leaders))
            renderer.draw_path(pen, path, Affine2D().scale(scale))
            pen.restore()


def _leader(offset: Array, half: Array) -> Array:
    """The ends of a line from the edge of a marker to the edge of its label."""
    shares = [_MARKER_RADIUS / np.hypot(*offset), 1 - 1 / (np.abs(offset) / half).max()]
    return np.outer(shares, offset)


class _Place(NamedTuple):
    offset: tuple[float, float]
    needs_leader: bool
    cost: float


def _arrange(room: "_Room", points: Array, halves: Array) -> list[_Place]:
    """Place the labels in turn. If one comes off badly, also try other orders."""
    across, tried = points[:, 0].argsort(), []
    neighbours = _overlaps(_boxes(points, _GAPS[3]), _boxes(points, 0))
    for order in (np.arange(len(points)), neighbours.argsort()[::-1], across, across[::-1]):
        fresh = replace(room)
        places = {i: fresh.take(points[i], halves[i]) for i in order}
        tried.append([places[i] for i in range(len(points))])
        if all(place.cost < _COST_OF_CROSSING for place in tried[-1]):
            break
    return min(tried, key=lambda places: sum(place.cost for place in places))


@dataclass
class _Room:
    """An axes' frame and what is in it. A box is a row of left, bottom, right and top."""

    frame: Array
    markers: Array
    strokes: Array
    taken: Array

    def take(self, point: Array, half: Array) -> _Place:
        """The best place for a label of this half size, which is then no longer free."""
        best = _Place((0, 0), False, np.inf)
        for gaps in _RINGS:
            if best.cost > gaps[0]:
                best = min(best, self._cheapest(point, half, gaps), key=lambda place: place.cost)
        centre = point + best.offset
        self.taken = np.vstack([self.taken, [*centre - half, *centre + half]])
        leader = point + _ALONG_LEADER * best.offset
        self.strokes = np.vstack([self.strokes, _boxes(leader, _STROKE_RADIUS)])
        return best

    def _cheapest(self, point: Array, half: Array, rings: Array) -> _Place:
        offsets = half * _TO_EDGE + (rings[:, None, None] - _PADDING) * _DIRECTIONS
        offsets, gaps = offsets.reshape(-1, 2), rings.repeat(len(_ANGLES))
        boxes = _boxes(point + offsets, half)
        apart = np.abs(self.markers - point)
        distances = apart.max(axis=1)
        in_reach = (apart < 2 * half + rings[-1] + _GAPS[1]).all(axis=1)
        rivals = self.markers[in_reach & (distances > _MARKER_RADIUS)]
        outside = ((boxes[:, :2] < self.frame[:2]) | (boxes[:, 2:] > self.frame[2:])).any(axis=1)
        costs = (
            gaps
            + _COST_OF_TEXT * _overlaps(boxes, self.taken)
            + _COST_OF_LEAVING * outside
            + _COST_OF_MARKER * np.sqrt(_overlaps(boxes, _boxes(rivals, _MARKER_RADIUS)))
            + _COST_OF_STROKE * (_overlaps(boxes, self.strokes) > 0)
        )
        if far := bool(rings[0] > _GAPS[0]):
            close = self.markers[(distances > _GAPS[0]) & (distances < _GAPS[3])][:_MAX_NEAR]
            in_the_way = np.vstack([self.taken, _boxes(close, _MARKER_RADIUS + 1)])
            leaders = (point + offsets[:, None] * _ALONG_LEADER).reshape(-1, 2)
            crossed = _overlaps(_boxes(leaders, 0), in_the_way).reshape(len(boxes), -1)
            costs += _COST_OF_CROSSING * crossed.any(axis=1)
        else:  # without a leader, a label must be plainly nearer to its own point than to any other
            around = _boxes(rivals, _GAPS[0] + 2 * _MARKER_RADIUS)
            costs += _COST_OF_DOUBT * (_overlaps(boxes, around) > 0)
        best = costs.argmin()
        return _Place((offsets[best, 0], offsets[best, 1]), far, costs[best])


def _sample(centres: Array) -> Array:
    return centres[:: len(centres) // _MAX_OBSTACLES + 1]


def _boxes(centres: Array, radius: float | Array) -> Array:
    return np.concatenate([centres - radius, centres + radius], axis=1)


def _markers(ax: Any) -> Array:
    """Where the markers and the shaded cells are, in pixels; of many, one in each small square."""
    drawn = [np.asarray(c.get_offsets()) for c in ax.collections if isinstance(c, PathCollection)]
    found = [ax.transData.transform(np.vstack([np.empty((0, 2)), *drawn]))]
    for image in ax.images:
        if (pixels := image.get_array()).shape[2:] == (4,):
            left, right, bottom, top = image.get_extent()
            shares = (np.argwhere(pixels[..., 3].T) + 0.5) / pixels.shape[1::-1]
            cells = (left, bottom) + shares * (right - left, top - bottom)
            found.append(image.get_transform().transform(cells))
    centres = np.vstack(found)
    if len(centres) <= _MAX_MARKERS:
        return centres
    squares = np.floor((centres - ax.bbox.p0) / ax.bbox.size * _SQUARES) @ (1, 4 * _SQUARES)
    return np.asarray(centres[np.unique(squares, return_index=True)[1]])


def _strokes(ax: Any) -> Array:
    """Points along the curves and the stems, in pixels."""
    paths = [line.get_xydata() for line in ax.lines if line.get_transform() is ax.transData]
    for stems in ax.collections:
        if isinstance(stems, LineCollection):
            paths += heapq.nlargest(
                _MAX_STEMS, (path.vertices for path in stems.get_paths()), key=_height
            )
    found = [np.empty((0, 2))]
    for path in filter(len, paths):
        corners = ax.transData.transform(path)
        steps = np.linspace(0, len(corners) - 1, _STEPS if len(corners) > 2 else _STEPS // 2)
        found.append(np.transpose([np.interp(steps, np.arange(len(c)), c) for c in corners.T]))
    return np.vstack(found)


def _height(stem: Array) -> float:
    return float(abs(stem[-1, 1] - stem[0, 1]))


def _overlaps(boxes: Array, others: Array) -> Array:
    """For each box, how many of the others it touches."""
    left, bottom, right, top = boxes.T[:, :, None]
    across = (left < others[:, 2]) & (right > others[:, 0])
    return (across & (bottom < others[:, 3]) & (top > others[:, 1])).sum(axis=1)


class Margins(TightLayoutEngine):
    """Fits a figure's margins to its text at each drawing, until `subplots_adjust` is called."""

    def __init__(self, figure: Figure) -> None:
        # Given any rectangle, even the whole figure, matplotlib measures all the text twice.
        super().__init__(pad=0.5, h_pad=0.9, w_pad=0.9, rect=None)  # type: ignore[arg-type]
        self._chosen = _margins(figure)

    def execute(self, fig: Figure) -> None:
        if _margins(fig) == self._chosen:
            super().execute(fig)
            self._chosen = _margins(fig)


def _margins(figure: Figure) -> list[float]:
    return [getattr(figure.subplotpars, name) for name in _SETTINGS]
