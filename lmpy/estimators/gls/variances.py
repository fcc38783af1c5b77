"""nlme's variance functions: how the spread of an error depends on its group or on a covariate."""

import re
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special

from lmpy.design.frame import ModelFrame
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.groups import Groups
from lmpy.support.saveable import saveable

FITTED = "fitted(.)"
PARAMETERS = {
    "varIdent": ("ratio",),
    "varPower": ("power",),
    "varExp": ("expon",),
    "varConstPower": ("const", "power"),
}
# The logarithm of the largest ratio of two rows' spreads that a search tries.
_WIDEST = 18.0
_LOG_OF_ZERO = -300.0


@saveable
class VarianceEstimates(NamedTuple):
    """A fitted variance function, apart from the rows.

    `values` has a row for each of the kind's `PARAMETERS`, and a column for each of the `groups`.
    Those that must be positive are held as logarithms. `free` marks the estimated ones.
    """

    kind: str
    form: str
    groups: tuple[str, ...]
    values: Array
    free: Array

    @property
    def names(self) -> list[str]:
        """The name of each value, as nlme gives it."""
        own = PARAMETERS[self.kind]
        if not self.groups or len(own) == 1:
            return list(self.groups or own)
        return [f"{name}.{group}" for name in own for group in self.groups]

    @property
    def free_names(self) -> list[str]:
        """The names of the estimated values."""
        return list(compress(self.names, self.free.ravel()))

    def can_become(self, other: "VarianceEstimates | None") -> bool:
        """Whether its free values can give all that another function can, or else equal spreads."""
        if other is None:
            return not self.values[-1][~self.free[-1]].any()
        (covariate, _, groups), (its_covariate, _, its_groups) = (
            one.form.partition(" | ") for one in (self, other)
        )
        widens = (self.kind, other.kind) == ("varConstPower", "varPower")
        if covariate != its_covariate or not (widens or self.kind == other.kind):
            return False
        if self.free.size - self.free.sum() == (self.kind == "varIdent"):  # nothing is held
            return set(re.split(r"\s*[*/:]\s*", its_groups)) - {""} <= set(
                re.split(r"\s*[*/:]\s*", groups)
            )
        if widens or groups != its_groups or self.groups != other.groups:
            return False
        return bool((self.free | (~other.free & (self.values == other.values))).all())

    @property
    def is_logged(self) -> Array:
        """A mask of the values that are held as logarithms."""
        logged = np.isin(PARAMETERS[self.kind], ("ratio", "const"))
        return np.repeat(logged, self.values.shape[1])

    @property
    def shown(self) -> Array:
        """The values as the user knows them, in the order of `names`."""
        values = self.values.flatten()
        return np.exp(values, out=values, where=self.is_logged)


@dataclass(eq=False)
class VarianceFunction:
    """A variance function on the rows of a fit. An error's standard deviation is sigma times g.

    With v the covariate, g is a ratio, |v|^power, exp(expon v) or const + |v|^power. `along` holds
    v for varExp and log |v| for the powers. A search moves a point, whose entries are all of one
    natural size; `basis` turns it into the free values.
    """

    estimates: VarianceEstimates
    groups: Groups
    along: Array
    follows_fit: bool

    def with_covariate(self, values: Array, frame: ModelFrame) -> "VarianceFunction":
        """The function of these values of its covariate."""
        kind = self.estimates.kind
        if kind == "varExp":
            return replace(self, along=values)
        if kind == "varPower" and len(zeros := np.flatnonzero(values == 0)):
            raise LmpyError(
                f"The covariate of varPower is 0 in {frame.name_rows(zeros)}, which would have no "
                "variance. Use varConstPower or varExp."
            )
        with np.errstate(divide="ignore"):
            return replace(self, along=np.maximum(np.log(np.abs(values)), _LOG_OF_ZERO))

    def at(self, point: Array) -> "VarianceFunction":
        """The function with its free values at a point of the search."""
        return replace(self, estimates=self.estimates._replace(values=self.values_at(point)))

    def values_at(self, point: Array) -> Array:
        """All the values, held or free, at a point of the search."""
        values = self.estimates.values.copy()
        values[self.estimates.free] = self.basis @ point
        return values

    def log_spreads(self, values: Array | None = None) -> Array:
        """Each row's log g, by default at the function's own values."""
        own = (self.estimates.values if values is None else values)[:, self.groups.codes]
        slope = own[-1] * self.along
        return np.asarray(slope if len(own) == 1 else np.logaddexp(own[0], slope))

    def gradient(self, point: Array, pulls: Array) -> Array:
        """The gradient at a point of anything whose derivative in each row's log g is `pulls`."""
        values, parts = self.values_at(point), [pulls * self.along]
        if len(values) == 2:
            const, power = values[:, self.groups.codes]
            share = special.expit(const - power * self.along)
            parts = [pulls * share, parts[0] * (1 - share)]
        sums = np.array([self.groups.sums(part) for part in parts])
        return np.asarray(sums[self.estimates.free] @ self.basis)

    @cached_property
    def _extent(self) -> tuple[float, float]:
        """The middle of `along`, and the most by which a slope of 1 sets two rows' log g apart."""
        seen = self.along
        if self.estimates.kind == "varConstPower":
            seen = seen[seen > _LOG_OF_ZERO]
        if not len(seen):
            return 0.0, 1.0
        is_level = self.estimates.kind == "varIdent" or not np.ptp(seen)
        return float(seen.mean()), 1.0 if is_level else float(np.ptp(seen))

    @cached_property
    def basis(self) -> Array:
        """The matrix that turns a point of the search into the free values."""
        (middle, width), free = self._extent, self.estimates.free
        block = np.array([[1 / width]])
        if len(free) == 2:  # the constant is measured against the power of a middling covariate
            block = np.array([[1.0, middle / width], [0.0, 1 / width]])
        chosen = free.ravel()
        return np.kron(block, np.eye(free.shape[1]))[np.ix_(chosen, chosen)]

    @property
    def limits(self) -> list[tuple[float, float]]:
        """The range of each entry of a point."""
        return [(-_WIDEST, _WIDEST)] * int(self.estimates.free.sum())

    def starts(self) -> list[Array]:
        """The points from which to search. With a constant there may be several peaks."""
        free = self.estimates.free
        pairs = [(0.0, 2.0), (-3.0, 1.0), (2.0, 8.0), (0.0, -2.0)] if len(free) == 2 else [(0.0,)]
        return [np.broadcast_to(np.array(pair)[:, None], free.shape)[free] for pair in pairs]
