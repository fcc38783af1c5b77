"""The error strata of an experiment, and the fit of the treatments within each.

A stratum is what one term of Error() can fit beyond the terms before it. The design and the
responses are projected on it a chunk of rows at a time, and only their triangle is kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lmpy.design.matrix import DesignMatrix
from lmpy.design.spec import DesignSpec
from lmpy.experiments.projection import ErrorTerm, Projection, project
from lmpy.experiments.units import whole_data
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.householder import factor_dense, triangle
from lmpy.linalg.rank import RankRule
from lmpy.support.arrays import Array, column_squares
from lmpy.support.saveable import saveable
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_CELLS

WITHIN = "Within"
# A projection this much shorter than its column is rounding noise about zero.
_NOISE = 1e-13


@saveable
@dataclass(frozen=True, eq=False)
class Stratum:
    """A space of `size` dimensions, with the fit of each response in it.

    `products` are those of the residuals. `columns` counts the design's that reach the stratum.
    """

    name: str
    size: int
    columns: int
    fits: list[Factorization]
    products: Array

    @property
    def df(self) -> int:
        """The residual degrees of freedom."""
        return self.size - self.fits[0].rank

    def of_response(self, j: int) -> "Stratum":
        """The stratum with the fit of only one of the responses."""
        return replace(self, fits=[self.fits[j]], products=self.products[j : j + 1, j : j + 1])


def fit_strata(
    spec: DesignSpec, whole: DesignMatrix, terms: Sequence[ErrorTerm], tol: float
) -> dict[ErrorTerm, Stratum]:
    """The strata that are not empty. `whole` is the shifted design, followed by the responses."""
    n, intercept = whole.n, spec.terms.intercept
    each_row = ErrorTerm(WITHIN, frozenset([WITHIN]), np.arange(n), n)
    terms = [*([whole_data(n)] if intercept else []), *terms, each_row]
    parts = row_slices(n, max(4 * whole.p, CACHED_CELLS // whole.p))
    sums = {units: np.zeros((whole.p, units.count)) for units in terms if not units.is_each_row}
    for part in parts:
        columns = whole.dense(part).T
        for units, total in sums.items():
            units.add_up(columns, part, total)
    projections = [project(terms[: j + 1], sums) for j in range(len(terms))]
    sizes = np.diff([0, *(projection.rank for projection in projections)]).tolist()
    live = [j for j, size in enumerate(sizes) if size]
    steps = [projections[j] for j in live]
    triangles = [np.zeros((0, whole.p))] * len(live)
    for found in ordered_map(lambda part: _triangles(whole, steps, part), parts, "aov"):
        triangles = [_joined(a, b) for a, b in zip(triangles, found)]
    live, triangles = live[intercept:], triangles[intercept:]
    norms = np.sqrt(sum((column_squares(r) for r in triangles), np.zeros(whole.p)))
    floors = np.where(np.arange(whole.p) < spec.p, max(tol, 1e-11), 100 * _NOISE) * norms
    return {
        terms[j]: _fit(terms[j].label, sizes[j], r, floors, spec.p, tol)
        for j, r in zip(live, triangles)
    }


def _triangles(whole: DesignMatrix, projections: list[Projection], part: slice) -> list[Array]:
    """Each stratum's triangle for some rows. Most columns miss a stratum, and are passed over."""
    columns = whole.dense(part).T
    floors = _NOISE**2 * column_squares(columns.T)
    fits = [np.zeros(()), *(projection.fitted(columns, part) for projection in projections)]
    found = []
    for below, above in pairwise(fits):
        inside = above - below
        present = column_squares(inside.T) > floors
        small = triangle(inside[present].T)
        r = np.zeros((len(small), len(columns)))
        r[:, present] = small
        found.append(r)
    return found


def _joined(first: Array, second: Array) -> Array:
    return triangle(np.vstack([first, second])) if len(first) else second


def _fit(name: str, size: int, r: Array, floors: Array, p: int, tol: float) -> Stratum:
    present = np.sqrt(column_squares(r)) > floors
    used, k = np.flatnonzero(present[:p]), r.shape[1] - p
    chosen = np.concatenate([used, np.arange(p, p + k)])
    matrix = np.vstack([(r * present)[:, chosen], np.zeros(len(chosen))])
    rule = RankRule(max(tol, 1e-11), False, {})
    fits = factor_dense(matrix.copy(order="F"), np.zeros(len(chosen)), len(used), rule)[0]
    slopes = np.column_stack([fit.spread(fit.centred_coef) for fit in fits])
    residuals = (matrix[:, len(used) :] - matrix[:, : len(used)] @ slopes) * (size > fits[0].rank)
    products = residuals.T @ residuals
    wide = np.zeros((fits[0].rank, p))
    wide[:, used] = fits[0].r
    widened = [
        Factorization.solve(wide, used[fit.kept], fit.effects, float(rss), np.zeros(p), 0.0)
        for fit, rss in zip(fits, products.diagonal())
    ]
    return Stratum(name, size, len(used), widened, products)
