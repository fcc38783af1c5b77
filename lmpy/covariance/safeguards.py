"""What a default sandwich does for each combination, beyond what one matrix can say.

- A combination that rests on a single cluster or period has no standard error.
- One that many such clusters each add a little to, as a mean of one-unit cohorts, has its variance
  scaled up for their part.
- Under several ways of clustering, the variance is the largest of the multiway variance and the
  one-way variances (MacKinnon, Nielsen and Webb, 2024).
- Under HAC, it is divided by the share of itself that it is expected to show.

The rows that these classes take are combinations of the effects.
"""

from dataclasses import dataclass, replace

import numpy as np

from lmpy.support.arrays import Array, column_squares, quadratic_forms
from lmpy.support.saveable import saveable

MOST_HIDDEN = 0.15
"""An interval that misses this share of the variance still covers 93%."""
MOST_MADE_UP = 2 / 3
"""The largest share of a variance that the other clusters' noise may stand in for."""
LEAST_SHOWN = 0.1
"""Scaling up a smaller share of a variance than this would lean wholly on independent errors."""


@saveable
@dataclass(frozen=True, eq=False)
class BlindSpot:
    """The directions that single clusters fit by themselves, so that no residual shows their noise.

    They are the columns of `directions` and, if there is a `span`, all that lies outside it.
    `starts` has the first column of each cluster's. Without it they count as one cluster's.
    """

    directions: Array
    span: Array | None = None
    starts: Array | None = None

    @classmethod
    def of_clusters(cls, directions: Array, clusters: Array) -> "BlindSpot":
        """The blind spot of directions whose `clusters` are known, and come in runs."""
        return cls(directions, starts=np.flatnonzero(np.diff(clusters, prepend=-1)))

    def within(self, span: Array | None = None) -> "BlindSpot | None":
        """These directions in any `span`, outside which nothing shows; None if none is hidden."""
        if span is not None:
            return replace(self, directions=span @ self.directions, span=span)
        return self if self.directions.size else None

    def joined(self, other: "BlindSpot") -> "BlindSpot":
        """These directions and those of some other clusters. Both must know their clusters."""
        assert self.starts is not None and other.starts is not None
        starts = np.concatenate([self.starts, other.starts + self.directions.shape[1]])
        return BlindSpot(np.hstack([self.directions, other.directions]), starts=starts)

    def variances(self, rows: Array) -> tuple[Array, Array]:
        """The hidden part of each row's variance, and the most of it that one cluster has.

        Both are for independent errors of variance 1.
        """
        parts = np.square(rows @ self.directions)
        hidden = largest = parts.sum(axis=1)
        if self.starts is not None and len(self.starts):
            largest = np.add.reduceat(parts, self.starts, axis=1).max(axis=1)
        if self.span is None:
            return hidden, largest
        outside = column_squares(rows.T) - column_squares((rows @ self.span).T)
        return hidden + outside, largest + outside

    def largest_share(self, basis: Array) -> float:
        """The most that is hidden of any combination of some orthonormal rows."""
        along = basis @ self.directions
        hidden = along @ along.T
        if self.span is not None:
            if len(basis) > self.span.shape[1]:
                return 1.0
            inside = basis @ self.span
            hidden += np.eye(len(basis)) - inside @ inside.T
        return float(np.linalg.eigvalsh(hidden)[-1])


@saveable
@dataclass(frozen=True, eq=False)
class Safeguards:
    """The rules above, for one covariance. The matrices are for the scores, before any `bread`."""

    blind_spots: tuple[BlindSpot, ...] = ()
    one_way: tuple[Array, ...] = ()
    """Each way's own covariance, if there are several ways."""
    expected: Array | None = None
    """The mean of the estimate under independent errors of variance 1, which should be I."""
    bread: Array | None = None

    def judge(self, rows: Array) -> tuple[Array, Array]:
        """A mask of the rows that have no standard error, and the share of each row's variance
        that the plain sandwich cannot see."""
        hidden, missed = np.zeros(len(rows), dtype=bool), np.zeros(len(rows))
        whole = column_squares((rows := self._for_scores(rows)).T)
        for spot in self.blind_spots:
            together, largest = spot.variances(rows)
            hidden |= (largest > MOST_HIDDEN * whole) | (together > MOST_MADE_UP * whole)
            missed = np.maximum(missed, together / np.where(whole > 0, whole, np.inf))
        if self.expected is not None:
            hidden |= quadratic_forms(rows, self.expected) < LEAST_SHOWN * whole
        return hidden, missed

    def hides_any(self, rows: Array) -> bool:
        """Whether a joint test of these independent rows has no covariance."""
        if len(rows) == 1 or (not self.blind_spots and self.expected is None):
            return bool(self.judge(rows)[0].any())
        basis = np.linalg.qr(self._for_scores(rows).T)[0].T
        if any(spot.largest_share(basis) > MOST_HIDDEN for spot in self.blind_spots):
            return True
        if self.expected is None:
            return False
        return bool(np.linalg.eigvalsh(basis @ self.expected @ basis.T)[0] < LEAST_SHOWN)

    def variances(self, rows: Array, plain: Array) -> Array:
        """The variance of each row, given the one that the plain sandwich has."""
        along = self._for_scores(rows)
        for matrix in self.one_way:
            plain = np.maximum(plain, quadratic_forms(along, matrix))
        if self.expected is not None:
            shown = quadratic_forms(along, self.expected)
            plain = plain * column_squares(along.T) / np.where(shown > 0, shown, 1.0)
        hidden, missed = self.judge(rows)
        # The scaling sets in gradually, so that a harmless share leaves R's number alone.
        made_up = np.clip(2 * (missed - MOST_HIDDEN), 0, np.minimum(missed, MOST_MADE_UP))
        return np.where(hidden, np.nan, plain / (1 - made_up))

    def matrix(self, rows: Array, plain: Array) -> Array:
        """A covariance matrix with those variances, and the plain sandwich's correlations."""
        variances = self.variances(rows, plain.diagonal())
        errors, known = np.sqrt(np.maximum(variances, 0)), variances > 0
        block = np.ix_(known, known)
        scaled = plain[block] / np.outer(errors[known], errors[known])
        if self.one_way:  # a difference of matrices, which may have negative eigenvalues
            values, vectors = np.linalg.eigh(scaled)
            scaled = vectors * np.maximum(values, 0) @ vectors.T
        sizes = np.sqrt(np.where(scaled.diagonal() > 1e-12, scaled.diagonal(), np.inf))
        correlations = np.zeros_like(plain)
        correlations[block] = (scaled + scaled.T) / 2 / np.outer(sizes, sizes)
        np.fill_diagonal(correlations, 1.0)
        return np.asarray(correlations * np.outer(errors, errors))

    def for_joint_test(self, rows: Array, plain: Array) -> list[Array]:
        """The rows' covariance matrices, of which a test takes the one that gives the least F."""
        if self.hides_any(rows):
            return []
        if len(rows) == 1:
            return [self.variances(rows, plain[0])[None]]
        along = self._for_scores(rows)
        if self.expected is None:
            return [plain, *(along @ matrix @ along.T for matrix in self.one_way)]
        # Scaled among orthonormal rows, so that the test does not depend on how it is written.
        basis, triangle = np.linalg.qr(along.T)
        values, vectors = np.linalg.eigh(basis.T @ self.expected @ basis)
        scale = triangle.T @ (vectors / np.sqrt(values) @ vectors.T) @ np.linalg.inv(triangle.T)
        return [scale @ plain @ scale.T]

    def _for_scores(self, rows: Array) -> Array:
        return rows if self.bread is None else rows @ self.bread
