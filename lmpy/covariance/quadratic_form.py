"""Degrees of freedom as a quadratic form, whose cost does not grow with the number of clusters.

The total of a combination a is a polynomial of degree four in a. So it is a quadratic form in the
products a[i] a[j], of which those with i <= j suffice.
"""

from dataclasses import dataclass

import numpy as np

from lmpy.covariance.freedom import INVISIBLE, SatterthwaiteDf
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.saveable import saveable
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import CACHED_CELLS

_STRIPS, _MANY_SETS, _FEW_DF = 4, 1000, 10


def whitening(expected: Array) -> tuple[Array, Array]:
    """Combinations, as rows, whose expected covariance is I, and the matrix that leads to them."""
    values, vectors = np.linalg.eigh(expected)
    seen = values > INVISIBLE * values.max(initial=0)
    roots, vectors = np.sqrt(values[seen]), vectors[:, seen]
    return (vectors / roots).T, vectors * roots


def folded(matrices: Array) -> Array:
    """The upper triangles in the last two axes, with each mirror image added to its entry."""
    i, j = np.triu_indices(matrices.shape[-1])
    sums = matrices[..., i, j] + matrices[..., j, i]
    sums[..., i == j] /= 2
    return np.asarray(sums)


@saveable
@dataclass(frozen=True, eq=False)
class QuadraticFormDf(SatterthwaiteDf):
    """The total as a quadratic form, which holds nothing of any one cluster.

    Its argument is the upper triangle of the cross-products of the combinations times `whitener`.
    """

    whitener: Array
    form: Array

    @cached_property
    def _upper(self) -> Array:
        """A triangular matrix with the same quadratic form, which takes half the work."""
        return (np.triu(self.form) + np.triu(self.form.T, 1)).astype(np.float32)

    def totals(self, directions: Array, /) -> Array:
        size = max(256, CACHED_CELLS // (len(self.form) + 1))
        if len(directions) < _MANY_SETS:
            return self._exactly(directions)
        parts = [directions[part] for part in row_slices(len(directions), size)]
        return np.concatenate(list(ordered_map(self._quickly, parts)))

    def _exactly(self, sets: Array) -> Array:
        products = self._products(sets, np.float64)
        return np.asarray(np.einsum("ps,ps->s", self.form @ products, products))  # a dot a set

    def _quickly(self, sets: Array) -> Array:
        """Single precision gives t to seven digits, unless the degrees of freedom are few."""
        products, totals = self._products(sets, np.float32), np.zeros(len(sets))
        for strip in row_slices(len(products), len(products) // _STRIPS + 1):
            mixed = self._upper[strip, strip.start :] @ products[strip.start :]
            totals += np.einsum("ps,ps->s", mixed, products[strip])
        if (are_few := totals > 2 / _FEW_DF).any():
            totals[are_few] = self._exactly(sets[are_few])
        return totals

    def _products(self, sets: Array, dtype: type) -> Array:
        """The form's argument for each set of combinations, in a column."""
        k = self.whitener.shape[1]
        if sets.shape[1] > 1:
            stack = sets @ self.whitener
            return np.asarray((stack.swapaxes(1, 2) @ stack)[:, *np.triu_indices(k)].T, dtype)
        white: Array = (self.whitener.T @ sets[:, 0].T).astype(dtype)
        products, start = np.empty((len(self.form), len(sets)), white.dtype), 0
        for i in range(k):
            np.multiply(white[i], white[i:], out=products[start : start + k - i])
            start += k - i
        return products
