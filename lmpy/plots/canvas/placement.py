"""Choose where point labels go.

Only at drawing time are the sizes of the axes and the text known, so the choice is made then, by
an artist that draws nothing. Labels therefore stay apart when a figure is resized or zoomed.
Each label in turn takes the cheapest of the places on some rings around its point.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.text import Annotation, Text

from lmpy.support.arrays import Array

# Distances are in points. The sides come first, since a label reads best there.
_GAPS = np.array([4.0, 10, 17, 25, 34, 44, 56, 70, 86, 104, 124])
_ANGLES = np.radians([0, 180, 90, 270, 45, 135, 315, 225, 20, 160, 340, 200, 70, 110, 290, 250])
_PADDING = 1.0
_MARKER_RADIUS, _STROKE_RADIUS = 2.0, 0.5
_MAX_OBSTACLES, _MAX_NEAR, _MAX_STEMS, _STEPS = 2000, 20, 80, 80
_ALONG_LEADER = np.linspace(0.05, 0.9, 18)[:, None]
_COST_OF_TEXT, _COST_OF_LEAVING, _COST_OF_CROSSING = 1e6, 1e4, 30.0
_COST_OF_MARKER, _COST_OF_DOUBT, _COST_OF_STROKE = 14.0, 50.0, 7.0


class Placer(Artist):
    """Moves its labels just before they are drawn."""

    zorder = -1

    def __init__(self) -> None:
        super().__init__()
        self.labels: list[Annotation] = []
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        scale = renderer.points_to_pixels(1.0)
        points = ax.transData.transform(np.reshape([a.xy for a in self.labels], (-1, 2))) / scale
        others = [text for text in ax.texts if text not in self.labels]
        others += [ax.get_legend()] if ax.get_legend() else []
        room = _Room(
            ax.bbox.extents / scale,
            np.vstack([_sample(_markers(ax)) / scale, points]),
            _boxes(_sample(_strokes(ax)) / scale, _STROKE_RADIUS),
            np.reshape([o.get_window_extent(renderer).extents / scale for o in others], (-1, 4)),
        )
        sizes = [Text.get_window_extent(label, renderer).size for label in self.labels]
        places = _arrange(room, points, np.reshape(sizes, (-1, 2)) / scale / 2 + _PADDING)
        for label, place in zip(self.labels, places):
            label.xyann = place.offset
            if label.arrow_patch is not None:
                label.arrow_patch.set_visible(place.needs_leader)


class _Place(NamedTuple):
    offset: tuple[float, float]
    needs_leader: bool
    cost: float


def _arrange(room: "_Room", points: Array, halves: Array) -> list[_Place]:
    """Place the labels in turn. If one comes off badly, also try taking them from each side."""
    across, tried = points[:, 0].argsort(), []
    for order in (np.arange(len(points)), across, across[::-1]):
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
        offsets, gaps = _candidates(half)
        boxes = np.hstack([point + offsets - half, point + offsets + half])
        leaders = point + offsets[:, None] * _ALONG_LEADER
        far = gaps > _GAPS[0]
        distances = np.abs(self.markers - point).max(axis=1)
        rivals = self.markers[distances > _MARKER_RADIUS]
        close = self.markers[(distances > _GAPS[0]) & (distances < _GAPS[3])]
        near = _boxes(close[:_MAX_NEAR], _MARKER_RADIUS + 1)
        outside = ((boxes[:, :2] < self.frame[:2]) | (boxes[:, 2:] > self.frame[2:])).any(axis=1)
        crossed = _overlaps(_boxes(leaders.reshape(-1, 2), 0), np.vstack([self.taken, near]))
        # Without a leader, a label must be plainly nearer to its own point than to any other.
        doubtful = ~far & (_overlaps(boxes, _boxes(rivals, _GAPS[0] + 2 * _MARKER_RADIUS)) > 0)
        costs = (
            gaps
            + _COST_OF_TEXT * _overlaps(boxes, self.taken)
            + _COST_OF_LEAVING * outside
            + _COST_OF_CROSSING * (far & crossed.reshape(len(boxes), -1).any(axis=1))
            + _COST_OF_MARKER * np.sqrt(_overlaps(boxes, _boxes(rivals, _MARKER_RADIUS)))
            + _COST_OF_DOUBT * doubtful
            + _COST_OF_STROKE * (_overlaps(boxes, self.strokes) > 0)
        )
        best = int(np.argmin(costs))
        self.taken = np.vstack([self.taken, boxes[best]])
        self.strokes = np.vstack([self.strokes, _boxes(leaders[best], _STROKE_RADIUS)])
        return _Place((offsets[best, 0], offsets[best, 1]), bool(far[best]), costs[best])


def _sample(centres: Array) -> Array:
    return centres[:: len(centres) // _MAX_OBSTACLES + 1]


def _boxes(centres: Array, radius: float) -> Array:
    return np.hstack([centres - radius, centres + radius])


def _markers(ax: Any) -> Array:
    """Where the markers are, in pixels."""
    drawn = [np.asarray(c.get_offsets()) for c in ax.collections if isinstance(c, PathCollection)]
    return np.asarray(ax.transData.transform(np.vstack([np.empty((0, 2)), *drawn])))


def _strokes(ax: Any) -> Array:
    """Points along the curves and the stems, in pixels."""
    paths = [line.get_xydata() for line in ax.lines if line.get_transform() is ax.transData]
    for stems in ax.collections:
        if isinstance(stems, LineCollection) and len(stems.get_paths()) <= _MAX_STEMS:
            paths += stems.get_segments()
    found = [np.empty((0, 2))]
    for path in filter(len, paths):
        corners = ax.transData.transform(path)
        steps = np.linspace(0, len(corners) - 1, _STEPS if len(corners) > 2 else _STEPS // 2)
        found.append(np.transpose([np.interp(steps, range(len(c)), c) for c in corners.T]))
    return np.vstack(found)


def _candidates(half: Array) -> tuple[Array, Array]:
    """Where the centre of a label may go, from its point, and the gap that each place leaves."""
    directions = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    to_edge = half * directions / np.abs(directions).max(axis=1, keepdims=True)
    offsets = to_edge + (_GAPS[:, None, None] - _PADDING) * directions
    return offsets.reshape(-1, 2), np.repeat(_GAPS, len(_ANGLES))


def _overlaps(boxes: Array, others: Array) -> Array:
    """For each box, how many of the others it touches."""
    left, bottom, right, top = boxes.T[:, :, None]
    across = (left < others[:, 2]) & (right > others[:, 0])
    return (across & (bottom < others[:, 3]) & (top > others[:, 1])).sum(axis=1)
