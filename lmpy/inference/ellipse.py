"""Joint confidence regions for pairs of coefficients."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance, whiten
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.inference.adjust import Adjustment
from lmpy.inference.estimates import Coefficients
from lmpy.inference.inference import Inference
from lmpy.inference.intervals import coefficient_positions
from lmpy.inference.wald import SINGULAR, selector
from lmpy.printing.table import BY_ROW, ResultTable
from lmpy.protocol import HasCovariance, OwnMethods, needs
from lmpy.support.argument_types import ClusterLike
from lmpy.support.arrays import Array
from lmpy.support.cautions import note_texts
from lmpy.support.checks import check_level
from lmpy.support.errors import LmpyError, listing
from lmpy.support.labels import float_frame, label_index

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Ellipse(ResultTable, OwnMethods):
    """The points of an ellipse's outline, with a column for each coefficient.

    Attributes
    ----------
    centre, margins : ndarray
        The two estimates, and the half-widths of their separate intervals.
    level : float
    """

    _metadata = [*ResultTable._metadata, "centre", "margins", "level"]
    _layout = BY_ROW
    centre: Array
    margins: Array
    level: float

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the region, the estimate and, dashed, the two separate intervals."""
        from lmpy.plots.ellipses import draw_ellipse

        return draw_ellipse(self, ax)


def chosen_coefficients(model: HasCovariance, which: Any) -> Array:
    """The positions of the named coefficients, or of all that are not aliased."""
    if which is None:
        return model.factorization.kept
    names = model.coef_names
    chosen = coefficient_positions(names, which)
    if model.rank < len(names) and len(aliased := chosen[model.factorization.aliased[chosen]]):
        raise LmpyError(f"{listing(names[aliased])} is aliased, so it has no confidence region.")
    if len(set(chosen.tolist())) < len(chosen):
        raise LmpyError(f"which names a coefficient twice: {listing(names[chosen])}.")
    return chosen


def outline(covariance: Covariance, pair: Array, level: float, npoints: int) -> Ellipse:
    model = covariance.model
    names = label_index(model.coef_names.values[pair].tolist())
    both = selector(pair, len(model.coef_array))
    separate = Inference(Coefficients(covariance, pair), level)
    if not separate.is_wald:
        causes = " ".join(note_texts(separate.cautions()))
        raise LmpyError(f"There is no ellipse for {listing(names)}. {causes}")
    (a, b), (_, c) = covariance.of(both).tolist()
    if not (a > 0 and c > 0 and b * b <= a * c * (1 + 1e-9)):
        raise LmpyError(f"The covariance of {listing(names)} is undefined or not positive.")
    errors, centre = np.sqrt([a, c]), model.coef_array[pair]
    phase = math.acos(max(-1.0, min(1.0, b / errors[0] / errors[1]))) / 2
    angles = np.arange(npoints)[:, None] * (2 * np.pi / (npoints - 1)) + [phase, -phase]
    factor, df = 1.0, covariance.freedom.df
    if covariance.freedom.varies:
        factor, df = covariance.freedom.joint(whiten(model.factorization, both))
    if math.isnan(factor):
        raise LmpyError(f"There is no joint region for {listing(names)}: {SINGULAR}.")
    radius = Adjustment("scheffe", 2, df, factor=factor).multiplier(level)
    points = centre + radius * errors * np.cos(angles)
    region = float_frame(points, pd.RangeIndex(npoints), names, Ellipse)
    region.margins = separate.limits[1] - centre
    region.notes, region.centre, region.level = separate.notes(with_df=False), centre, level
    return region


@needs(HasCovariance)
def ellipse(
    model: HasCovariance,
    /,
    which: Any = None,
    level: float = 0.95,
    *,
    npoints: int = 100,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> Ellipse:
    """The joint confidence region of two coefficients.

    Parameters
    ----------
    model : fitted model
    which : list of str, optional
        The two coefficients' names. The first two by default.
    level : float
    npoints : int
        The number of points on the outline. The last repeats the first.
    vcov : str or matrix, optional
        A type's name, such as "HC3", or a matrix from `vcov`.
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.

    Returns
    -------
    DataFrame
        The outline, with a column for each coefficient. Its ``plot(ax=None)`` draws it.

    Examples
    --------
    >>> from lmpy import datasets, ellipse, lm
    >>> m = lm("mpg ~ wt + hp", data=datasets.load("mtcars"))
    >>> region = ellipse(m, ["wt", "hp"])
    >>> region.max().round(3).to_dict()
    {'wt': -2.246, 'hp': -0.008}
    >>> figure = region.plot()
    """
    check_level(level)
    pair = chosen_coefficients(model, which)[: 2 if which is None else None]
    if len(pair) != 2:
        raise LmpyError(f"An ellipse needs two coefficients, not {len(pair)}.")
    if not (isinstance(npoints, int | np.integer) and 3 <= npoints <= 1_000_000):
        raise LmpyError(f"npoints must be a whole number from 3 to 1,000,000, not {npoints!r}.")
    return outline(resolve_vcov(model, vcov, cluster), pair, level, npoints)
