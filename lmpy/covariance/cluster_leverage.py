"""Clusters' summed scores corrected for leverage: HC2 and HC3 for clustered rows.

A cluster's residuals are multiplied by a power of I - H, where H is its block of the hat matrix
(Bell and McCaffrey, 2002). With the cluster's rows of Q as U S V', that only rescales the
singular values, so H is never formed. Clusters of one size are decomposed together.
"""

from functools import reduce

import numpy as np

from lmpy.covariance.scores import Scores
from lmpy.design.matrix import Chunk
from lmpy.support.arrays import Array
from lmpy.support.threads import ordered_map

_BATCH_CELLS = 250_000
_LEVERAGE_NOISE = 1e-10


def corrected_products(scores: Scores, codes: Array, power: float) -> Array:
    """The sum of the corrected cluster sums' products, with I - H raised to `-power`."""
    frame = scores.model.frame
    roots = np.sqrt(frame.of_counted(frame.every_weight))
    times = scores.design.multiplier(scores.basis)

    def products(members: Array) -> Array:
        rows = members.ravel()
        q = times(Chunk(scores.design.take(rows), slice(0, len(rows)))) * roots[rows, None]
        u, s, vt = np.linalg.svd(q.reshape(*members.shape, q.shape[1]), full_matrices=False)
        along = np.einsum("gi,gij->gj", scores.values[members] / roots[members], u)
        # The residuals have no part along a direction that the cluster fits by itself.
        left = np.where(1 - s**2 > _LEVERAGE_NOISE, 1 - s**2, np.inf)
        sums = np.einsum("gj,gjk->gk", along * s / left**power, vt)
        return np.asarray(sums.T @ sums)

    return reduce(np.add, ordered_map(products, _equal_sized(codes, scores.design.p)))


def _equal_sized(codes: Array, p: int) -> list[Array]:
    """Batches of clusters, each a matrix with a cluster's positions in each row."""
    sizes = np.bincount(codes)
    order = np.lexsort((codes, sizes[codes]))
    batches, start = [], 0
    for size, count in zip(*np.unique(sizes, return_counts=True)):
        members = order[start : start + size * count].reshape(count, size)
        step = max(1, _BATCH_CELLS // (size * (p + 1)))
        batches += [members[i : i + step] for i in range(0, count, step)]
        start += size * count
    return batches
