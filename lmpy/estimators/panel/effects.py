"""The effects of absorbed factors: fixef(), and their part in a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.design.grouping import Grouping
from lmpy.design.matrix import DesignMatrix
from lmpy.estimators.panel.factors import in_level_order, places_among
from lmpy.estimators.panel.within import Within
from lmpy.linalg.absorbing import Absorber
from lmpy.linalg.factorization import Basis
from lmpy.linalg.level_graph import components
from lmpy.support.arrays import Array
from lmpy.support.saveable import saveable

_PROBES = 2
_OFF = 1e-6


@saveable
@dataclass(eq=False)
class FactorEffects:
    """Each factor's labels and their effects, with what tells whether a row's sum is estimable.

    A column of `directions` and of the `checks` is a change of the slopes and of the effects that
    leaves every fitted value as it is. A row that it moves by more than `slack` is not estimable.
    """

    labels: list[pd.Index]
    values: list[Array]
    checks: list[Array]
    directions: Array
    slack: Array

    @classmethod
    def of(cls, within: Within, solved: Basis) -> "FactorEffects":
        """The effects that go with these slopes."""
        absorber, labels = (
            within.absorption.absorber,
            [g.labels for g in within.absorption.groupings],
        )
        explained = within.effects_of(np.nan_to_num(solved.coef)[:, None])
        values = [whole - part[:, 0] for whole, part in zip(within.response.effects, explained)]
        _set_references(absorber, labels, values)
        null, probes = solved.null_space, _free_changes(absorber)
        total_weight = absorber.factors[0].sums(absorber.weights).sum()
        typical = [_OFF * c.centred + 1e-12 * c.raw for c in within.columns] / np.sqrt(total_weight)
        count = probes[0].shape[1]
        return cls(
            labels,
            values,
            [np.hstack([-table, probe]) for table, probe in zip(within.effects_of(null), probes)],
            np.hstack([null, np.zeros((len(null), count))]),
            np.append(typical @ np.abs(null), np.full(count, _OFF)),
        )

    def places(self, groupings: Sequence[Grouping]) -> list[Array]:
        """Each row's level of each factor, or -1 if it is missing or was not in the fit."""
        return [places_among(known, one) for known, one in zip(self.labels, groupings)]

    def total(self, places: Sequence[Array]) -> Array:
        """The sum of each row's effects, NaN at an unknown level."""
        return np.asarray(sum(np.append(v, np.nan)[p] for v, p in zip(self.values, places)))

    def not_estimable(self, places: Sequence[Array], design: DesignMatrix) -> Array:
        """A mask of the rows of known levels whose mean depends on an arbitrary choice."""
        if not len(self.slack):
            return np.zeros(design.n, dtype=bool)
        moves = design.dot(self.directions) + sum(c[p] for c, p in zip(self.checks, places))
        known = np.logical_and.reduce([p >= 0 for p in places])
        return np.asarray((np.abs(moves) > self.slack).any(axis=1) & known)


def _set_references(absorber: Absorber, labels: Sequence[pd.Index], values: list[Array]) -> None:
    """Make each later factor's first level zero, in each component that it forms with the first."""
    first = absorber.factors[0]
    for factor, names, effects in zip(absorber.factors[1:], labels[1:], values[1:]):
        parts, order = components(first, factor), in_level_order(names)[0]
        shifts = effects[order[np.unique(parts.codes[order], return_index=True)[1]]][parts.codes]
        effects -= shifts
        values[0] += shifts[first.example(factor.codes)]


def _free_changes(absorber: Absorber) -> list[Array]:
    """Random changes of the effects that move no row of the fit, unless only constants do that.

    Each is some random effects less those that the solver finds for their sum.
    """
    factors = absorber.factors
    if absorber.rank_is_exact and absorber.rank == sum(f.count - 1 for f in factors) + 1:
        return [np.zeros((f.count, 0)) for f in factors]
    generator = np.random.default_rng(0)
    drawn = [generator.normal(size=(_PROBES, f.count)) for f in factors]
    sums = sum(table[:, f.codes] for table, f in zip(drawn, factors))
    found = absorber.sweep([row.view for row in np.asarray(sums)])
    return [(table - [one.effects[i] for one in found]).T for i, table in enumerate(drawn)]
