"""The wild bootstrap with the null hypothesis imposed, and the intervals that invert it.

Let a be the unit vector along which the responses move one estimate. Holding that at a null
value adds d a to the residuals, where d is the distance from the null to the estimate. So each
replicate's estimate is linear in d and its sandwich variance is quadratic, and five numbers give
its t statistic under every null (Roodman, MacKinnon, Nielsen and Webb, Stata Journal 19, 2019).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lmpy.covariance.scores import Scores
from lmpy.resampling.batched import along_rows
from lmpy.resampling.draws import DrawBatch
from lmpy.resampling.schemes import NoiseScheme
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups
from lmpy.support.threads import ordered_map, row_slices
from lmpy.support.tuning import LARGE_CELLS

# A draw that gives every unit the same weight repeats the data's own t, but for rounding.
_TIED = 1e-6
_NO_VARIANCE = 1e-13
_DOUBLINGS, _HALVINGS = 14, 28


@dataclass(eq=False)
class Restricted:
    """Symmetric t tests of each estimate. Distances are in the standard `errors`.

    `terms` has five arrays with a row for each replicate: the constant and the slope of its
    estimate, and the three coefficients of its variance. No p-value is below `floor`.
    """

    estimate: Array
    errors: Array
    terms: Array
    floor: float

    def _p_values(self, distance: Array) -> Array:
        level, slope, constant, linear, square = self.terms
        variances = constant + distance * (linear + distance * square)
        beyond = np.square(level + distance * slope) >= (1 - _TIED) * distance**2 * variances
        return np.asarray(np.maximum((1 + beyond.sum(axis=0)) / (len(beyond) + 1), self.floor))

    def tail(self, null: Array) -> Array:
        """Half the two-sided p-value."""
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = (self.estimate - null) / self.errors
        reach = 2.0**_DOUBLINGS
        p_values = self._p_values(np.clip(distance, -reach, reach))
        return np.where(np.isnan(distance), np.nan, p_values / 2)

    def limits(self, tails: Array) -> tuple[Array, Array]:
        """The nearest null on each side that is rejected, which is infinite if none is."""
        size = 2 * tails[0] * (1 + 1e-9)
        distances = np.array([self._edge(side, size) for side in (1.0, -1.0)])
        with np.errstate(invalid="ignore"):
            limits = self.estimate - np.where(self.errors == 0, 0.0, distances * self.errors)
        return limits, np.zeros(len(self.estimate), dtype=bool)

    def _edge(self, side: float, size: float) -> Array:
        inside, outside = np.zeros(len(self.estimate)), np.full(len(self.estimate), side)
        for _ in range(_DOUBLINGS):
            if not (accepted := self._p_values(outside) > size).any():
                break
            inside[accepted] = outside[accepted]
            outside[accepted] *= 2
        unbounded = accepted
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            accepted = self._p_values(middle) > size
            inside[accepted], outside[~accepted] = middle[accepted], middle[~accepted]
        return np.where(unbounded, side * np.inf, inside)


def restricted_rule(
    scheme: NoiseScheme, batches: list[DrawBatch], estimate: Array, loadings: Array
) -> Restricted:
    """The tests of the quantities whose rows of `loadings` give them in the basis Q."""
    model, count = scheme.model, scheme.units.count
    lengths = np.linalg.norm(loadings, axis=1)
    directions = loadings / np.where(lengths > 0, lengths, 1.0)[:, None]
    pulls = _unit_sums(scheme, model.weighted_residuals[None])[0]
    variances = np.square(directions @ pulls.T).sum(axis=1)
    # Residuals that cancel within every unit, as its own dummy makes them, show no variance.
    errors = np.sqrt(np.where(variances > _NO_VARIANCE * model.variance, variances, np.nan))
    terms = np.empty((5, batches[-1].stop, len(loadings)))
    # A unit's Q'Q serves any number of quantities, such as the predictions for many rows.
    shared = model.rank < len(loadings) and count * model.rank**2 <= LARGE_CELLS
    blocks = _unit_sums(scheme, along_rows(model, np.eye(model.rank))) if shared else None
    cells = (count if shared else len(model.frame.y)) + count * model.rank
    for part in row_slices(len(loadings), max(1, LARGE_CELLS // cells)):
        some = directions[part]
        if blocks is None:
            shares = _unit_sums(scheme, along_rows(model, some))
        else:
            shares = np.tensordot(some, blocks, 1)
        work = partial(_terms, scheme, some, pulls, shares, errors[part])
        terms[:, :, part] = np.concatenate(list(ordered_map(work, batches, "bootstrap")), axis=1)
    own = np.where(lengths > 0, lengths * errors, 0.0)
    return Restricted(estimate, own, terms, float(len(scheme.multipliers)) ** (1 - count))


def _terms(
    scheme: NoiseScheme,
    directions: Array,
    pulls: Array,
    shares: Array,
    errors: Array,
    batch: DrawBatch,
) -> Array:
    """`Restricted.terms` for one batch. `pulls` has each unit's Q'e, and `shares` its Q'a."""
    weights = scheme.unit_weights(batch)
    squares, moved = np.square(weights), weights @ pulls
    terms = np.empty((5, batch.size, len(directions)))
    for j, (direction, share, error) in enumerate(zip(directions, shares, errors)):
        # A unit's score is its weight times its own, less its share of how far the fit moved.
        own = (pulls @ direction / error, share @ direction)
        moves = (moved / error, weights @ share)
        across = [weights @ (share * score[:, None]) for score in own]
        spread = share.T @ share
        terms[:2, :, j] = [move @ direction for move in moves]
        for row, (a, b) in enumerate([(0, 0), (0, 1), (1, 1)], 2):
            mixed = (moves[a] @ spread - across[a]) * moves[b] - across[b] * moves[a]
            terms[row, :, j] = (1 + (a != b)) * (squares @ (own[a] * own[b]) + mixed.sum(axis=1))
    return terms


def _unit_sums(scheme: NoiseScheme, vectors: Array) -> Array:
    """For each row v of `vectors`, a matrix with each unit's Q'v."""
    model, units = scheme.model, scheme.units
    codes = np.arange(units.count) if units.codes is None else units.codes
    basis, vectors = model.factorization.to_orthonormal, model.frame.rooted(vectors.T).T
    scores = (Scores(model, model.centred_design, vector, basis) for vector in vectors)
    return np.array([one.group_sums(Groups(codes, units.count + 1))[:-1] for one in scores])
