"""What a panel shows, as plain data, and the calculations that most panels share."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from lmpy.plots.canvas import PALETTE
from lmpy.plots.columns import PlotColumn
from lmpy.smoothers.lowess import lowess_curve
from lmpy.smoothers.spline import SmoothSpline, smooth_spline
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_count
from lmpy.support.errors import LmpyError

MAX_VERTICES = 2000
LEVEL_WIDTH = 0.3
_MAX_LABELS = 500
_SPLINE_VERTICES = 400

LabelCount: TypeAlias = int | Literal["all"] | None
Smooth: TypeAlias = bool | Literal["lowess", "spline"]


@dataclass
class DrawnLine:
    """A line through points; NaN breaks it. `group` is a level of the panel's colour."""

    x: Array
    y: Array
    group: int | None = None
    label: str = ""


@dataclass
class Scatter:
    """One panel. The rows at `marked` are labelled from `names`.

    `smooths` follow the points and `references` are what they are compared with. `contours` are
    labelled at the edge, and never widen the view. `dodged` sets the colours side by side
    within each level of x.
    """

    x: PlotColumn
    y: PlotColumn
    title: str | None = None
    names: Any = ()
    marked: Array = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    color: PlotColumn | None = None
    smooths: list[DrawnLine] = field(default_factory=list)
    references: list[DrawnLine] = field(default_factory=list)
    contours: list[DrawnLine] = field(default_factory=list)
    contour_name: str = ""
    band: tuple[Array, Array, Array] | None = None
    x_guides: tuple[float, ...] = ()
    y_guides: tuple[float, ...] = ()
    ticks: tuple[Any, list[str]] | None = None
    stems: bool = False
    dodged: bool = False

    @property
    def x_names(self) -> int:
        """The number of names along the x axis."""
        return len(self.x.levels if self.ticks is None else self.ticks[1])


def extremes(id_n: LabelCount, *measures: Array) -> Array:
    """The rows with the `id_n` largest magnitudes of each measure; ties go to the earlier row."""
    if id_n == "all" and len(measures[0]) > _MAX_LABELS:
        raise LmpyError(f"{len(measures[0]):,} labels could not be read. Give id_n a number.")
    id_n = len(measures[0]) if id_n == "all" else 0 if id_n is None else id_n
    check_count("id_n", id_n, 0)
    chosen: list[int] = []
    for values in measures if id_n else ():
        sizes = np.abs(values)
        sizes[np.isnan(sizes)] = -1.0
        least = np.partition(sizes, -id_n)[-id_n] if id_n < len(sizes) else 0.0
        rows = np.flatnonzero(sizes >= max(least, 0.0))
        chosen += rows[np.argsort(-sizes[rows], kind="stable")][:id_n].tolist()
    return np.array(list(dict.fromkeys(chosen)), dtype=np.intp)


def smooths(
    x: PlotColumn,
    y: PlotColumn,
    color: PlotColumn | None = None,
    iterations: int = 3,
    kind: Smooth = True,
) -> list[DrawnLine]:
    """A smoother through the points as drawn, or each level's mean; one for each of a few colours.

    `kind` is the user's ``smooth=``, for which True is lowess.
    """
    check_choice("smooth", kind, (True, False, None, "lowess", "spline"))
    if y.levels or not kind:
        return []
    usable = np.isfinite(x.values) & np.isfinite(y.values)
    groups: dict[int | None, Array] = {None: usable}
    if color is not None and 0 < len(color.levels) <= len(PALETTE):
        groups = {g: usable & (color.values == g) for g in range(len(color.levels))}
    curves, every = [], (x.scaled, y.scaled)
    for group, rows in groups.items():
        across, up = every if rows.all() else (every[0][rows], every[1][rows])
        if not len(across) or (not x.levels and is_constant(across)):
            continue
        if x.levels:
            across, up = level_means(across, up)
        else:
            across, up = (
                _spline(across, up) if kind == "spline" else _lowess(across, up, iterations)
            )
        curves.append(DrawnLine(x.unscaled(across), y.unscaled(up), group))
    return curves


def _lowess(x: Array, y: Array, iterations: int) -> tuple[Array, Array]:
    return thinned(*lowess_curve(x, y, iterations=iterations))


def _spline(x: Array, y: Array) -> tuple[Array, Array]:
    """With too few values of x for a spline, the curve joins their means."""
    if len(pd.unique(x)) >= 4:
        return spline_curve(smooth_spline(x, y))
    distinct, codes = np.unique(x, return_inverse=True)
    return distinct, np.bincount(codes, y) / np.bincount(codes)


def spline_curve(spline: SmoothSpline) -> tuple[Array, Array]:
    """A spline over the range of its points."""
    x = np.linspace(spline._distinct[0], spline._distinct[-1], _SPLINE_VERTICES)
    return x, spline.predict(x)


def is_constant(values: Array) -> bool:
    """Whether the values differ only by rounding."""
    low, high = values.min(), values.max()
    return bool(high - low <= 1e-12 * max(abs(low), abs(high)))


def level_means(codes: Array, y: Array) -> tuple[Array, Array]:
    """A short level line at the mean of each level."""
    codes = codes.astype(np.intp)
    counts = np.bincount(codes)
    present = np.flatnonzero(counts)
    means = np.bincount(codes, y)[present] / counts[present]
    return np.add.outer(present, [-LEVEL_WIDTH, LEVEL_WIDTH, np.nan]).ravel(), means.repeat(3)


def thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """A curve with increasing x, on no more vertices than can be told apart."""
    if len(x) <= MAX_VERTICES:
        return x, y
    after = x.searchsorted(np.linspace(x[0], x[-1], MAX_VERTICES // 2))
    kept = np.union1d(after, np.maximum(after - 1, 0))
    return x[kept], y[kept]


def straight(x: Array, intercept: float, slope: float) -> DrawnLine:
    """A line over the range of x."""
    ends = np.array([np.nanmin(x), np.nanmax(x)])
    return DrawnLine(ends, intercept + slope * ends)
