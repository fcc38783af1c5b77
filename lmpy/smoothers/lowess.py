"""Cleveland's robust locally weighted regression (JASA 74, 1979), with R's conventions.

A line is fitted at each of a few hundred anchors, so the cost is anchors times rows. Long data
avoids that without approximation. Between the places where some anchor's tricube changes form,
every sum that a local line needs is of a polynomial of degree 11 in x. Twelve nodes with the
right masses give such sums exactly, and so stand in for all the rows of that stretch.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lmpy.printing.table import BY_ROW, ResultTable
from lmpy.smoothers.points import Observations, Smoother
from lmpy.support.arrays import Array, interpolated_quantiles
from lmpy.support.checks import check_count
from lmpy.support.errors import LmpyError
from lmpy.support.labels import float_frame, label_index
from lmpy.support.threads import progress, row_slices
from lmpy.support.tuning import CACHED_CELLS, LARGE_CELLS

# Weights are 1 within this share of their radius, and 0 beyond the second.
_NEAR, _FAR = 0.001, 0.999
_NODES = np.cos(np.pi * (np.arange(12) + 0.5) / 12)
_MASSES_FROM_MOMENTS = np.linalg.inv(np.vander(_NODES, increasing=True))
_HALF = np.array([0.5])
_STRETCH_ROWS = 8192
_COLUMNS = label_index(["x", "y"])


class Lowess(Smoother, ResultTable):
    """The sorted ``x`` and the smooth ``y``.

    It has `predict(x)`, `fitted_values`, `residuals` and `plot()`.
    """

    _metadata = [*ResultTable._metadata, "_observations", "_vertices"]
    _layout = BY_ROW
    _vertices: tuple[Array, Array]

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the smooth among its points. With pandas' options, the plot is pandas' own."""
        from lmpy.plots.result_plots import draw_lowess

        return super().plot(ax=ax, **options) if options else draw_lowess(self, ax)

    def predict(self, x: Any = None) -> Any:
        """The smooth at `x`, which is NaN beyond the data. A Series gives a Series."""
        if x is None:
            return self["y"]
        if isinstance(x, Real):
            return float(self.predict([x])[0])
        places = self._observations.read_new(x)
        values = np.interp(places, *self._vertices, left=np.nan, right=np.nan)
        return pd.Series(values, x.index) if isinstance(x, pd.Series) else values


def lowess(
    x: Any, y: Any = None, f: float = 2 / 3, iter: int = 3, delta: float | None = None
) -> Lowess:
    """Smooth a scatterplot by robust local lines.

    Parameters
    ----------
    x, y : array_like
        The points; those with a missing value are left out. Without `y`, `x` is a table of
        two columns, or else values to smooth against 1, 2, 3 and so on.
    f : float
        The share of the points that each line uses.
    iter : int
        The number of passes that take weight away from outliers.
    delta : float, optional
        Points this close to the last fitted one are interpolated. The default is a hundredth
        of the range of `x`.

    Returns
    -------
    Lowess
        A DataFrame of ``x``, sorted, and the smooth ``y``, under the labels of their rows.
        `fitted` and `residuals` give values in the order of the rows, and `plot` draws it.

    Examples
    --------
    >>> from lmpy import datasets, lowess
    >>> mtcars = datasets.load("mtcars")
    >>> lowess(mtcars["wt"], mtcars["mpg"]).iloc[0].round(3).to_dict()
    {'x': 1.513, 'y': 31.507}
    """
    if not (isinstance(f, Real) and 0 < f < np.inf):
        raise LmpyError(f"f must be a positive share of the points, not {f!r}.")
    check_count("iter", iter, 0)
    if not (delta is None or (isinstance(delta, Real) and delta >= 0)):
        raise LmpyError(f"delta must be a number, 0 or more, not {delta!r}.")
    given = Observations.read(x, y)
    places, (x, y) = given.complete()
    if not len(x):
        raise LmpyError("lowess() needs at least one point with both x and y.")
    order = _order(x)
    vertices = (x := x[order]), _smooth(x, y[order], f, iter, delta)
    smooth = float_frame(np.array(vertices).T, given.sorted_index(places[order]), _COLUMNS, Lowess)
    smooth._observations, smooth._vertices = given, vertices
    return smooth


def lowess_curve(x: Array, y: Array, iterations: int = 3) -> tuple[Array, Array]:
    """Sorted x and the usual smooth at it, for finite float arrays of at least one point."""
    order = _order(x)
    return (x := x[order]), _smooth(x, y[order], 2 / 3, iterations, None)


def _order(x: Array) -> Array:
    return x.argsort(kind="stable" if len(x) <= _STRETCH_ROWS else None)


def _smooth(x: Array, y: Array, f: float, iterations: int, delta: float | None) -> Array:
    anchors = _anchors(x, float(0.01 * (x[-1] - x[0]) if delta is None else delta))
    centres, span = x[anchors], x[-1] - x[0]
    radii = _radii(x, centres, min(len(x), max(2, int(f * len(x) + 1e-7))))
    local_sums = _summation(x - x[0], centres - x[0], radii)
    masses = np.array([np.ones(len(x)), y])
    for remaining in range(iterations, -1, -1):
        smooth = np.interp(x, centres, _local_lines(local_sums(masses), radii, span, y[anchors]))
        if not remaining or (robust := _biweights(np.abs(y - smooth))) is None:
            break
        masses[0] = robust
        np.multiply(robust, y, out=masses[1])
    return np.asarray(smooth)


def _anchors(x: Array, delta: float) -> Array:
    """From each anchor, the next is the last point within delta, or else the next new value."""
    values, anchors = x.data, [0]  # a memoryview gives bisect plain floats, uncopied
    while (fresh := bisect_right(values, at := values[anchors[-1]], anchors[-1])) < len(x):
        anchors.append(max(fresh, bisect_right(values, at + delta, fresh) - 1))
    return np.array(anchors)


def _radii(x: Array, centres: Array, size: int) -> Array:
    """The distance from each centre to the farthest of its `size` nearest points."""
    first = (x[: len(x) - size] + x[size:]).searchsorted(2 * centres)
    return np.asarray(np.maximum(centres - x[first], x[first + size - 1] - centres))


def _biweights(sizes: Array) -> Array | None:
    """Tukey's weights, or None when most residuals are already zero."""
    cutoff = 6 * interpolated_quantiles(sizes, _HALF)[0]
    if cutoff <= 1e-7 * sizes.sum() / len(sizes):
        return None
    weights: Array = np.square(1 - np.square(sizes / cutoff))
    weights[sizes <= _NEAR * cutoff] = 1.0
    weights[sizes > _FAR * cutoff] = 0.0
    return weights


def _local_lines(sums: Array, radii: Array, span: float, fallback: Array) -> Array:
    """Each line's height at its anchor; a constant where x hardly varies among its points."""
    total = sums[0, :, 0]
    empty = total <= 0
    (_, level), (mean, cross), (square, _) = (sums / (total + empty)[:, None]).transpose(0, 2, 1)
    variance = square - mean * mean
    variance[variance <= (_NEAR * span / np.where(radii > 0, radii, 1.0)) ** 2] = np.inf
    return np.where(empty, fallback, level - mean * (cross - mean * level) / variance)


def _summation(x: Array, centres: Array, radii: Array) -> Callable[[Array], Array]:
    """A function from two masses for each point to their tricube-weighted sums at each centre.

    The sums are of the distance to the powers 0, 1 and 2, in an array of 3 x centres x 2.
    """
    if len(x) <= 4 * len(_NODES) * len(centres):
        return _direct_summation(x, centres, radii)
    edges = [x.searchsorted(centres - share * radii) for share in (_NEAR, _FAR)]
    edges += [x.searchsorted(centres + share * radii, "right") for share in (_NEAR, _FAR)]
    cuts = np.unique(np.concatenate([*edges, np.arange(0, len(x), _STRETCH_ROWS), [len(x)]]))
    low, high, counts = x[cuts[:-1]], x[cuts[1:] - 1], np.diff(cuts)
    middles, halves = (low + high) / 2, (high - low) / 2
    local = (x - middles.repeat(counts)) / np.where(halves > 0, halves, 1.0).repeat(counts)
    nodes = (middles[:, None] + halves[:, None] * _NODES[::-1]).ravel()
    on_nodes = _direct_summation(nodes, centres, radii)
    return lambda masses: on_nodes(_node_masses(local, masses, cuts))


def _node_masses(local: Array, masses: Array, cuts: Array) -> Array:
    """Masses on the nodes of each stretch that have the same moments as those on its rows."""
    moments = np.empty((2, len(cuts) - 1, len(_NODES)))
    groups = np.unique(cuts.searchsorted(np.arange(0, len(local), _STRETCH_ROWS)))
    for first, last in zip(groups, [*groups[1:], len(cuts) - 1]):
        rows, starts = slice(cuts[first], cuts[last]), cuts[first:last] - cuts[first]
        powers = masses[:, rows].copy()
        for degree in range(len(_NODES)):
            moments[:, first:last, degree] = np.add.reduceat(powers, starts, axis=1)
            powers *= local[rows]
    return np.asarray(moments @ _MASSES_FROM_MOMENTS[:, ::-1]).reshape(2, -1)


def _direct_summation(x: Array, centres: Array, radii: Array) -> Callable[[Array], Array]:
    batches = row_slices(len(centres), max(2, CACHED_CELLS // len(x)))

    def kernel(batch: slice) -> tuple[slice, Array]:
        at, reach = centres[batch], radii[batch]
        rows = slice(
            x.searchsorted((at - reach).min()), x.searchsorted((at + reach).max(), "right")
        )
        return rows, _tricubes(x[rows], at[:, None], reach[:, None])

    kept = list(map(kernel, batches)) if len(x) * len(centres) <= LARGE_CELLS else None

    def sums(masses: Array) -> Array:
        kernels: Iterable[Any] = kept or progress(map(kernel, batches), len(batches), "lowess")
        return np.concatenate([weights @ masses[:, rows].T for rows, weights in kernels], axis=1)

    return sums


def _tricubes(x: Array, centres: Array, radii: Array) -> Array:
    """The weights times the distance, in radii, to the powers 0, 1 and 2."""
    # The three results serve as scratch space: fresh memory costs more than the arithmetic.
    weights, sizes, distances = out = np.empty((3, len(centres), len(x)))
    np.abs(np.subtract(x, centres, out=distances), out=sizes)
    near, far = sizes <= _NEAR * radii, sizes > _FAR * radii
    distances /= np.where(radii > 0, radii, np.inf)
    np.abs(distances, out=sizes)
    sizes *= np.square(sizes, out=weights)
    base = np.subtract(1.0, sizes, out=sizes)
    base[near], base[far] = 1.0, 0.0
    np.square(base, out=weights)
    weights *= base
    distances *= np.multiply(weights, distances, out=out[1])
    return out
