"""A labelled set of means, trends or contrasts, before any test or interval is made of them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lmpy.covariance.request import resolve_vcov
from lmpy.inference.estimates import Combinations
from lmpy.marginal.averaging import Averaging
from lmpy.marginal.axes import Axis
from lmpy.marginal.grid import ReferenceGrid
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.cautions import Caution, Note
from lmpy.support.errors import listing
from lmpy.support.groups import Groups


@dataclass(frozen=True, eq=False)
class Family:
    """Combinations, labelled by any `contrasts` and then by their `codes` on some `axes`.

    The axes named in `by` split them into groups, each adjusted for multiplicity by itself.
    `kind` is "means", "trends", "contrasts" (whose coefficients sum to zero) or "other".
    """

    combinations: Combinations
    heading: str
    kind: str
    axes: dict[str, Axis]
    codes: dict[str, Array]
    by: list[str]
    averaged: list[str]
    notes: list[Note]
    contrasts: dict[str, list[str]] = field(default_factory=dict)
    all_pairs: bool = False

    @classmethod
    def of(
        cls, averaging: Averaging, matrix: Array, by: list[str], vcov: Any, trend: str | None = None
    ) -> "Family":
        """The means that an averaging gave, or the trends in the variable `trend`."""
        grid = averaging.grid
        covariance = resolve_vcov(grid.model, vcov)
        return cls(
            Combinations(covariance, matrix),
            "emmean" if trend is None else f"{trend}.trend",
            "means" if trend is None else "trends",
            {name: grid.axes[name] for name in averaging.names},
            averaging.cells,
            by,
            averaging.averaged,
            _notes(averaging, trend),
        )

    @property
    def model(self) -> HasCovariance:
        """The model that is being summarized."""
        return self.combinations.covariance.model

    @cached_property
    def groups(self) -> list[Array]:
        """The positions of the members of each group, with the first `by` varying fastest."""
        if not self.by:
            return [np.arange(len(self.combinations))]
        names = self.by[::-1]
        sizes = [self.axes[name].size for name in names]
        cell = np.ravel_multi_index([self.codes[name] for name in names], sizes)
        return Groups(np.unique(cell, return_inverse=True)[1]).members()

    def row_labels(self, names: list[str] | None = None, separator: str = ", ") -> list[str]:
        """Each member's contrast and its levels of the named axes, or of all, as one label."""
        columns = list(self.contrasts.values())
        for name in self.axes if names is None else names:
            labels = self.axes[name].labels
            columns.append([labels[code] for code in self.codes[name].tolist()])
        return [separator.join(row) for row in zip(*columns)] or ["overall"] * len(
            self.combinations
        )


def marginal_means(
    grid: ReferenceGrid, names: list[str], by: list[str], weights: str, offset: Any, vcov: Any
) -> Family:
    """The means for each combination of the named axes."""
    averaging = Averaging(grid, names, weights)
    matrix = averaging.matrix(lambda points, n: grid.design(points, n).dense)
    return Family.of(averaging, grid.with_offset(matrix, offset), by, vcov)


def _notes(averaging: Averaging, trend: str | None) -> list[Note]:
    grid, named = averaging.grid, set(averaging.names)
    notes: list[Note] = [
        f"{inner} is nested in {' and '.join(outers)}."
        for inner, outers in averaging.nesting.items()
    ]
    if grid.model.rows is None and (held := [n for n, a in grid.axes.items() if a.size == 1]):
        values = [f"{n} = {grid.axes[n].labels[0]}" for n in held]
        notes.append(f"The model does not hold its rows. It is evaluated at {listing(values)}.")
    others = set(grid.axes) if trend is None else set(averaging.averaged)
    others -= named | set(averaging.nesting)
    for label, term in zip(grid.model.spec.terms.labels, grid.model.spec.terms.terms):
        used = {name for v in term for name in grid.reads[v]}
        if len(term) > 1 and used & named and used & others:
            text = f"These results hide the interaction {label}, and so may mislead."
            return [*notes, Caution("interaction", text)]
    return notes
