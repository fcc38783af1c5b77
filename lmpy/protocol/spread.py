"""A screen for errors of unequal variance, which prediction limits do not allow for."""

from typing import TYPE_CHECKING

import numpy as np

from lmpy.support.distributions import chisq_p_value

if TYPE_CHECKING:
    from lmpy.protocol.capabilities import HasSquares

_SIGNIFICANCE = 0.01
# On long data, a change in variance by less than this share of it is significant but harmless.
_LEAST_CHANGE = 0.15


def spread_is_unequal(model: "HasSquares") -> bool:
    """Koenker's score tests, along the design's columns, the fitted values and the leverages."""
    frame, slack = model.frame, 1 - model.leverage
    used = (slack > 0) & (frame.every_weight > 0)
    if not model.variance > 0 or (n := np.count_nonzero(used)) < 3:
        return False
    excess = np.square(model.weighted_residuals) / model.variance / np.where(used, slack, np.inf)
    excess[used] = excess[used] / (excess[used].mean() or 1.0) - 1
    effects = model.score_design.cross(frame.rooted(excess)) @ model.factorization.to_orthonormal
    explained = [(effects @ effects, max(model.rank, 1))]
    for along in (model.fitted_array[used], slack[used]):
        if np.ptp(along) > 1e-10 * np.abs(along).max():
            along = (along - along.mean()) / np.ptp(along)
            explained.append(((along @ excess[used]) ** 2 / (along @ along), 1))
    return any(
        squares > n * _LEAST_CHANGE**2
        and chisq_p_value(n * squares / (excess @ excess), df) < _SIGNIFICANCE
        for squares, df in explained
    )
