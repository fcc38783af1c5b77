"""Least squares in every group of rows at once.

Modified Gram-Schmidt on the design and the response, which is as accurate as QR, with each inner
product a sum by group. So the number of array operations does not grow with that of the groups.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lmpy.linalg.factorization import Factorization
from lmpy.linalg.level_columns import LevelColumns
from lmpy.linalg.rank import NOISE, RankRule
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.groups import Groups
from lmpy.support.saveable import saveable
from lmpy.support.threads import ordered_map

# A remainder below this share of its column, and above noise, is left to the full rank rule.
_CLEARLY_KEPT = 1e-5


@saveable
@dataclass(eq=False)
class GroupedFactorization:
    """Each group's `Factorization`, with the groups along the last axis.

    `r` is p x (p + 1), and its last column is the effects. An aliased column's row is zero.
    `shift` also ends with that of the response.
    """

    r: Array
    rss: Array
    shift: Array

    @classmethod
    def empty(cls, p: int, groups: int) -> "GroupedFactorization":
        """The factorization of groups that have no rows."""
        return cls(np.zeros((p, p + 1, groups)), np.zeros(groups), np.zeros((p + 1, groups)))

    def store(self, group: int, solved: Factorization) -> None:
        """Replace one group's, before anything is read."""
        self.r[..., group] = 0.0
        self.r[solved.kept, :, group] = np.column_stack([solved.r, solved.effects])
        self.rss[group], self.shift[:, group] = solved.rss, np.append(solved.shift, solved.y_shift)

    def of_group(self, group: int) -> Factorization:
        """The factorization of one group's rows."""
        kept, shift = np.flatnonzero(self.kept[:, group]), self.shift[:, group]
        r = self.r[kept, :, group]
        triangle, rss = np.asfortranarray(r[:, :-1]), float(self.rss[group])
        return Factorization.solve(triangle, kept, r[:, -1], rss, shift[:-1], float(shift[-1]))

    @cached_property
    def kept(self) -> Array:
        """A mask of the columns that are not aliased."""
        return np.asarray(self.r.diagonal().T != 0)

    @cached_property
    def _centred_inverse(self) -> Array:
        p = len(self.r)
        inverse = np.zeros((p, p, len(self.rss)))
        for j in reversed(range(p)):
            row = -np.einsum("ig,ikg->kg", self.r[j, j + 1 : p], inverse[j + 1 :])
            row[j] = 1.0
            inverse[j] = row / np.where(self.kept[j], self.r[j, j], np.inf)
        return inverse

    @cached_property
    def centred_coef(self) -> Array:
        """The coefficients of the shifted columns, 0 where aliased."""
        return np.asarray(np.einsum("jkg,kg->jg", self._centred_inverse, self.r[:, -1]))

    @property
    def coef(self) -> Array:
        """The coefficients, NaN where aliased."""
        coef = self.centred_coef.copy()
        coef[:1] += self.shift[-1] - (self.shift[:-1] * coef).sum(axis=0)
        return np.where(self.kept, coef, np.nan)

    @property
    def unscaled_variances(self) -> Array:
        """The diagonals of the inverses of X'WX, NaN where aliased."""
        inverse = self._centred_inverse.copy()
        inverse[:1] -= np.einsum("jg,jkg->kg", self.shift[:-1], inverse)
        return np.where(self.kept, np.square(inverse).sum(axis=1), np.nan)


def factor_groups(
    columns: Array, groups: Groups, weights: Array | None, shifted: Array, rule: RankRule
) -> tuple[GroupedFactorization, Array]:
    """Factor the rows of `columns`, which end with the response and are overwritten.

    Those at `shifted` are measured from one of each group's own values. Also gives the groups whose
    rank is too close to call here.
    """
    p = len(columns) - 1
    found = GroupedFactorization.empty(p, groups.count)
    r, shift, doubtful = found.r, found.shift, np.zeros(groups.count, dtype=bool)
    example = groups.example(np.arange(columns.shape[1]))
    for j in shifted:
        shift[j] = columns[j, example]
        groups.subtract(columns[j], shift[j])
    for j in range(p):
        pivot = LevelColumns(groups, None if j == 0 and rule.intercept else columns[j])
        squares = pivot.squares(weights)
        remainder = np.sqrt(squares)
        centred = np.sqrt(squares + np.square(r[int(rule.intercept) : j, j]).sum(axis=0))
        raw = np.hypot(centred, r[0, j] + r[0, 0] * shift[j]) if rule.intercept else centred
        kept = remainder > NOISE * raw
        doubtful |= kept & (remainder <= max(_CLEARLY_KEPT, 10 * rule.tol) * centred)
        take_out = partial(pivot.take_out, weights=weights, squares=squares * kept)
        r[j, j] = remainder * kept
        r[j, j + 1 :] = np.array(list(ordered_map(take_out, list(columns[j + 1 :])))) * remainder
    found.rss[:] = LevelColumns(groups, columns[p]).squares(weights)
    return found, np.flatnonzero(doubtful)
