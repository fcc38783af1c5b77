"""A covariance apart from its model: for the model's own cache, a labelled matrix, or a file."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lmpy.covariance.bell_mccaffrey import BellMcCaffrey
from lmpy.covariance.combinations import Covariance
from lmpy.covariance.cosines import CosineDf
from lmpy.covariance.freedom import DegreesOfFreedom, LeastDf
from lmpy.covariance.safeguards import Safeguards
from lmpy.design.sandwich_request import Sandwich
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note
from lmpy.support.saveable import saveable

MAX_SAVED_FORM = 24
MAX_SAVED_MOMENTS = 100_000
_LEAST = (
    "Without the rows, a combination of coefficients has the least of their degrees of freedom."
)


@saveable
class Fingerprint(NamedTuple):
    """Enough of a fit to tell it from any other."""

    rows: int
    numbers: Array

    @classmethod
    def of(cls, model: HasCovariance) -> "Fingerprint":
        solved = model.factorization
        numbers = [solved.coef, solved.effects, solved.pivots, np.array([model.variance])]
        return cls(model.counts.n_obs, np.concatenate(numbers))

    def matches(self, other: "Fingerprint") -> bool:
        """Whether they are equal, but for the rounding of another machine."""
        a, b = self.numbers, other.numbers
        if self.rows != other.rows or a.shape != b.shape:
            return False
        noise = 1e-14 * np.nanmax(np.abs(a), initial=0)
        return bool(np.allclose(a, b, rtol=1e-10, atol=noise, equal_nan=True))


@saveable
@dataclass(frozen=True, eq=False)
class StoredCovariance:
    """A `Covariance` without its model.

    If its degrees of freedom could not be saved whole, `least` has those of each coefficient and
    of the overall test.
    """

    freedom: DegreesOfFreedom
    middle: Array | None
    kind: str | None
    raw: bool
    span: Array | None
    cautions: tuple[Note, ...]
    sandwich: Sandwich | None = field(default=None, metadata={"per_row": True})
    least: tuple[Array, tuple[int, float, float]] | None = None
    safeguards: Safeguards | None = None

    @classmethod
    def of(cls, c: Covariance) -> "StoredCovariance":
        return cls(
            c.freedom, c.middle, c.kind, c.raw, c.span, c.cautions, c.sandwich, None, c.safeguards
        )

    def on(self, model: HasCovariance) -> Covariance:
        """The covariance again, for the same fit."""
        freedom, solved = self.freedom, model.factorization
        if self.least is not None:
            freedom = LeastDf(freedom.df, *self.least, solved.raw_r[:, solved.kept])
        rest = self.kind, self.raw, self.span, self.cautions, self.sandwich, self.safeguards
        return Covariance(model, freedom, self.middle, *rest)


@saveable
class KeptCovariance(NamedTuple):
    """The request of a model without rows, and its answer for one `fit` if that was known."""

    request: tuple[Any, Any]
    fit: Fingerprint
    answer: StoredCovariance | None

    def for_fit(self, model: HasCovariance) -> StoredCovariance | None:
        """The stored answer, or None for another fit, such as one that step() derived from it."""
        return self.answer if self.fit.matches(Fingerprint.of(model)) else None


def without_rows(covariance: Covariance) -> StoredCovariance:
    """What a file may keep: nothing of any one row or cluster."""
    kept = replace(StoredCovariance.of(covariance), sandwich=None)
    freedom, model = covariance.freedom, covariance.model
    if not isinstance(freedom, BellMcCaffrey | CosineDf):
        if kept.span is None or kept.middle is None:
            return kept
        # The directions may be the clusters' own sums, so they are turned to principal ones.
        span, sizes, turn = np.linalg.svd(kept.span, full_matrices=False)
        turn *= sizes[:, None]
        return replace(kept, span=span, middle=turn @ kept.middle @ turn.T)
    if isinstance(freedom, CosineDf):
        if freedom.moments.size <= MAX_SAVED_MOMENTS:
            return kept
    elif len(freedom.expected) <= MAX_SAVED_FORM and freedom.as_form is not None:
        return replace(kept, freedom=freedom.as_form)
    slopes = np.eye(model.rank)[int(model.spec.terms.intercept) :]
    least = freedom.of(model.factorization.inverse), (len(slopes), *freedom.joint(slopes))
    return replace(
        kept, freedom=DegreesOfFreedom(freedom.df), least=least, cautions=(*kept.cautions, _LEAST)
    )
