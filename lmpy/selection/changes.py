"""What deleting or adding each term's columns does to a fit, from its factorization alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmpy.design.spec import DesignSpec
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.householder import triangle
from lmpy.linalg.rank import RankRule, Sizes
from lmpy.selection.criteria import penalized
from lmpy.selection.scope import Term
from lmpy.selection.workspace import Located, Workspace
from lmpy.support.arrays import Array
from lmpy.support.threads import blas_for

_UNINVOLVED = 1e-11


class StepScores(NamedTuple):
    """Some models' ranks, residual sums of squares and criteria. The first is the current one."""

    ranks: Array
    rss: Array
    values: Array


@dataclass(eq=False)
class Changes:
    """A base fit and, for each candidate, its rank, its RSS and how far that is from the base's."""

    base: Factorization
    ranks: Array
    rss: Array
    squares: Array

    @classmethod
    def none(cls, base: Factorization, count: int) -> "Changes":
        """Candidates that are all equal to the base, until they are set."""
        return cls(base, np.full(count, base.rank), np.full(count, base.rss), np.zeros(count))

    def set_fit(self, i: int, fit: Factorization) -> None:
        """Record a candidate that was factored in full."""
        if fit.rank != self.base.rank:
            self.ranks[i], self.rss[i] = fit.rank, fit.rss
            self.squares[i] = abs(fit.rss - self.base.rss)

    def scores(self, n: int, scale: float, k: float) -> StepScores:
        """AIC or Cp on n rows, for the base and then for each candidate."""
        ranks = np.append(self.base.rank, self.ranks)
        rss = np.where(ranks == n, 0.0, np.append(self.base.rss, self.rss))
        return StepScores(ranks, rss, penalized(rss, ranks, n, scale, k))


def _spans(spec: DesignSpec, terms: Collection[Term]) -> tuple[Array, Array]:
    """The first column and the width of each term."""
    number = {term: t for t, term in enumerate(spec.terms.term_sets)}
    chosen, starts = np.array([number[term] for term in terms], dtype=int), np.array(spec.starts)
    return starts[chosen], starts[chosen + 1] - starts[chosen]


def deletions(design: Located, base: Factorization, terms: Collection[Term]) -> Changes:
    """Delete each term in turn from `base`, which is the fit to the whole design.

    A term's rows of the inverse factor span what it adds to the other columns.
    """
    changes, (starts, widths) = Changes.none(base, len(terms)), _spans(design.spec, terms)
    inverse, tangled = base.to_orthonormal, np.cumsum([0, *_in_dependence(base)])
    free = tangled[starts + widths] == tangled[starts]
    rows = inverse[starts[single := free & (widths == 1)]]
    changes.squares[single] = (rows @ base.effects) ** 2 / np.einsum("ij,ij->i", rows, rows)
    for i in np.flatnonzero(free & ~single).tolist():
        block = np.vstack([inverse[starts[i] : starts[i] + widths[i]], base.effects])
        along = triangle(block.T)[: widths[i], -1]
        changes.squares[i] = along @ along
    changes.ranks[free] -= widths[free]
    changes.rss += changes.squares
    for i in np.flatnonzero(~free).tolist():
        others = np.delete(np.arange(design.spec.p), slice(starts[i], starts[i] + widths[i]))
        changes.set_fit(i, design.fit(others))
    return changes


def _in_dependence(fit: Factorization) -> Array:
    """A mask of the aliased columns and of those they are made from."""
    if fit.rank == len(fit.coef):
        return fit.aliased
    norms = np.linalg.norm(fit.r, axis=0)
    shares = np.abs(fit.null_space) * norms[:, None]
    return np.asarray(fit.aliased | (shares > _UNINVOLVED * norms[fit.aliased]).any(axis=1))


def additions(
    space: Workspace, current: Sequence[Term], base: Factorization, terms: Sequence[Term]
) -> Changes:
    """Add each term in turn to `base`, which is the fit to the `current` terms.

    As in R, the terms are coded as in the formula that has them all. That can take columns from
    a current term whose margin is a candidate; each candidate is then coded by itself.
    """
    design = space.locate([*current, *terms])
    with blas_for(design.whole.rank * design.spec.p * base.rank):
        changes = _within(design, terms)
    if changes.base.rank != base.rank:
        changes = Changes.none(base, len(terms))
        for i, term in enumerate(terms):
            changes.set_fit(i, space.locate([*current, term]).fit())
    return changes


def _within(design: Located, terms: Sequence[Term]) -> Changes:
    """Add each of these terms of the design, in turn, to the fit of all its other terms."""
    starts, widths = _spans(design.spec, terms)
    wanted = set(terms)
    in_base = np.array([True, *(term not in wanted for term in design.spec.terms.term_sets)])
    columns = np.flatnonzero(in_base[design.spec.assign])
    base = design.fit(columns)
    left, floors = _remainders(design, columns[base.kept])
    changes, residuals = Changes.none(base, len(terms)), left[:, -1]
    norms = np.linalg.norm(left, axis=0)
    clear = (widths == 1) & (norms[starts] > floors[starts])
    units = left[:, starts[clear]] / norms[starts[clear]]
    along = residuals @ units
    changes.squares[clear] = along**2
    changes.rss[clear] = ((residuals[:, None] - units * along) ** 2).sum(axis=0)
    changes.ranks[clear] += 1
    for i in np.flatnonzero(~clear).tolist():
        width, own = widths[i], np.arange(starts[i], starts[i] + widths[i])
        r = triangle(np.asfortranarray(left[:, [*own, -1]]))
        if len(r) > width and (np.abs(r.diagonal()[:width]) > floors[own]).all():
            changes.ranks[i] += width
            changes.rss[i], changes.squares[i] = r[-1, -1] ** 2, r[:-1, -1] @ r[:-1, -1]
        else:
            changes.set_fit(i, design.fit(np.append(columns, own)))
    return changes


def _remainders(design: Located, pivots: Array) -> tuple[Array, Array]:
    """What the pivots leave of each column and of the response, which comes last; and the size
    under which a column's remainder needs the full rank rule."""
    rule = RankRule(design.tol, design.spec.terms.intercept, {})
    left, floors = rows_and_floors(design.whole, design.positions, rule)
    basis = np.linalg.qr(left[:, pivots])[0]
    for _ in range(2):  # the second pass removes what rounding left of the first
        left -= basis @ (basis.T @ left)
    return left, floors


def rows_and_floors(
    solved: Factorization, columns: Array | slice, rule: RankRule, kept: Array | None = None
) -> tuple[Array, Array]:
    """A few rows that have the cross-products of some columns and then the response, and the
    remainder at or below which each of those columns is aliased."""
    r = solved.r[:, columns]
    rows = np.zeros((len(r) + 1, r.shape[1] + 1))
    rows[:-1, :-1], rows[:-1, -1], rows[-1, -1] = r, solved.effects, np.sqrt(solved.rss)
    spread = np.linalg.norm(r[1:], axis=0)
    return rows, Sizes.measure(rule, rows[0, :-1], spread, solved.shift[columns]).floors(rule, kept)
