"""Where the numbers go along an axis: only in view, and never so many that they run together."""

import itertools
from typing import Any

import numpy as np
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from lmpy.plots.canvas.style import SMALL_SIZE
from lmpy.plots.canvas.ticks import axis_length
from lmpy.support.arrays import Array

_STEPS = [1, 2, 5, 10]
_MAX_POWERS = 9
# In font sizes.
_DIGIT, _SPACE = 0.64, 0.8


class RoundNumbers(MaxNLocator):
    """Multiples of 1, 2 or 5 on a linear axis."""

    def __init__(self, bins: int) -> None:
        super().__init__(bins, steps=_STEPS, min_n_ticks=3)

    def set_params(self, **settings: Any) -> None:
        super().set_params(**settings)
        self._view: tuple[float, ...] = ()

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = view = tuple(sorted(axis.get_view_interval()))
        if view != self._view:  # one drawing asks several times
            self._view, self._finest = view, _within(self.tick_values(low, high), low, high)
            self._widest = _width(axis, self._finest)
        finest, scale = self._finest, axis_length(axis) / (high - low)
        if _apart(finest * scale, self._widest):
            return finest
        coarser = (_rounded(bins, low, high) for bins in range(len(finest) - 1, 1, -1))
        for choice in itertools.chain(coarser, [finest[[0, -1]]]):
            ticks = _within(choice, low, high)
            if len(ticks) > 1 and _apart(ticks * scale, _width(axis, ticks)):
                return ticks
        return finest[-1:]


class RoundPowers(Locator):
    """On a log axis: 1, 2 and 5 times the powers of ten, or those that there is room for."""

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high))
        choices = [np.outer(powers, leads).ravel() for leads in ([1, 2, 5], [1, 3])]
        choices += [powers[::step] for step in range(1, len(powers) + 1)]
        if len(_within(choices[0], low, high)) < 3:
            choices = [_rounded(bins, low, high) for bins in (6, 3, 1)]
        for choice in choices:
            ticks = _within(choice, low, high)
            places = np.log(ticks / low) / np.log(high / low) * axis_length(axis)
            if len(ticks) <= _MAX_POWERS and _apart(places, _width(axis, ticks)):
                break
        return ticks

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        usual = LogLocator()
        usual.set_axis(self.axis)
        return usual.nonsingular(v0, v1)


def _rounded(bins: int, low: float, high: float) -> Any:
    return MaxNLocator(bins, steps=_STEPS).tick_values(low, high)


def _within(ticks: Any, low: float, high: float) -> Array:
    slack = 1e-10 * (high - low)
    return np.asarray(ticks[(ticks >= low - min(slack, abs(low) / 2)) & (ticks < high + slack)])


def _width(axis: Any, ticks: Array) -> float:
    """The room that the longest of these numbers needs along the axis, in points."""
    size = 1.0
    if axis is axis.axes.xaxis:
        texts = axis.get_major_formatter().format_ticks(ticks)
        size = _DIGIT * max(map(len, texts), default=0)
    return (size + _SPACE) * SMALL_SIZE


def _apart(places: Array, width: float) -> bool:
    return bool((np.diff(places) >= width).all())
