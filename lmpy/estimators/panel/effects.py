"""The effects of absorbed factors: fixef(), and their part in a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.design.grouping import Grouping
from lmpy.design.matrix import DesignMatrix
from lmpy.estimators.panel.absorption import Absorption, Within
from lmpy.estimators.panel.factors import in_level_order, places_among
from lmpy.linalg.factorization import Basis
from lmpy.linalg.level_columns import components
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
        absorption = within.absorption
        labels, weights = [g.labels for g in absorption.groupings], absorption.absorber.weights
        explained = within.effects_of(np.nan_to_num(solved.coef)[:, None])
        values = [whole - part[:, 0] for whole, part in zip(within.response.effects, explained)]
        plain = [i for i, one in enumerate(absorption.columns) if one.is_plain]
        _set_references([absorption.groupings[i] for i in plain], [values[i] for i in plain])
        null, probes = solved.null_space, _free_changes(absorption)
        total_weight = absorption.groupings[0].sums(weights).sum()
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

    def total(self, places: Sequence[Array], slopes: Sequence[Array | None]) -> Array:
        """The sum of each row's effects, times any slopes' variables; NaN at an unknown level."""
        return _summed([np.append(values, np.nan) for values in self.values], places, slopes)

    def not_estimable(
        self, places: Sequence[Array], slopes: Sequence[Array | None], design: DesignMatrix
    ) -> Array:
        """A mask of the rows of known levels whose mean depends on an arbitrary choice."""
        if not len(self.slack):
            return np.zeros(design.n, dtype=bool)
        moves = design.dot(self.directions) + _summed(self.checks, places, slopes)
        known = np.logical_and.reduce([p >= 0 for p in places])
        return np.asarray((np.abs(moves) > self.slack).any(axis=1) & known)


def _summed(
    tables: Sequence[Array], places: Sequence[Array], slopes: Sequence[Array | None]
) -> Array:
    """For each row, the sum of its levels' entries in the tables, times any slopes' variables."""
    terms = zip(tables, places, slopes)
    return np.asarray(sum(t[at] if x is None else (t[at].T * x).T for t, at, x in terms))


def _set_references(factors: Sequence[Grouping], values: list[Array]) -> None:
    """Make each later factor's first level zero, in each component that it forms with the first."""
    first = factors[0]
    for factor, effects in zip(factors[1:], values[1:]):
        parts, order = components(first, factor), in_level_order(factor.labels)[0]
        shifts = effects[order[np.unique(parts.codes[order], return_index=True)[1]]][parts.codes]
        effects -= shifts
        values[0] += shifts[first.example(factor.codes)]


def _free_changes(absorption: Absorption) -> list[Array]:
    """Random changes of the effects that move no row of the fit, unless only constants do that.

    Each is some random effects less those that the solver finds for their sum.
    """
    absorber, columns = absorption.absorber, absorption.columns
    most = sum(one.groups.count - one.is_plain for one in columns) + 1
    if absorber.rank_is_exact and absorber.rank == most:
        return [np.zeros((one.groups.count, 0)) for one in columns]
    generator, drawn = np.random.default_rng(0), []
    for groups, slope, contrasts in columns:
        table = generator.normal(size=(groups.count, _PROBES))
        table = table if contrasts is None else contrasts @ table[: contrasts.shape[1]]
        drawn.append(table if slope is None else table / (np.ptp(slope) or abs(slope[0]) or 1.0))
    sums = _summed(drawn, [one.groups.codes for one in columns], [one.slope for one in columns])
    found = absorber.sweep(list(sums.T.copy()))
    return [table - np.array([one.effects[i] for one in found]).T for i, table in enumerate(drawn)]
